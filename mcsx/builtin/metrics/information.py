"""Metrics of how much the members' answers tell about the true label, separately, in subsets and all together."""

from collections import defaultdict
from dataclasses import dataclass
from math import comb

import numpy as np

from mcsx.components import Curve, Evaluation, Meaning, Metric, Plan
from mcsx.components.metric import Measurements
from mcsx.components.options import option
from mcsx.errors import McsxError, collecting_notes, warn
from mcsx.maths.diversity.pairs import (
    NOISE_WARNING,
    noise_dominates,
    pair_means,
    pair_sums,
    running_mean,
    shuffled_pairs,
)
from mcsx.maths.information.decomposition import MAX_SAMPLES, Interactions, plan_orders
from mcsx.maths.information.entropy import (
    class_counts,
    entropy,
    fano,
    hellman_raviv,
    joint_by_round,
    mutual_information,
)
from mcsx.maths.information.estimation import MIN_ROWS, estimate_information
from mcsx.maths.rounds import log_rounds

_TERMS = ("redundancy", "conditional_redundancy", "diversity")


def _pair_terms(redundancy: np.ndarray, conditional: np.ndarray) -> dict[str, np.ndarray]:
    """Return the mean redundancy, conditional redundancy and diversity per pair of members, at each ensemble size."""
    mean_redundancy, mean_conditional = pair_means(redundancy), pair_means(conditional)
    return dict(zip(_TERMS, (mean_redundancy, mean_conditional, mean_conditional - mean_redundancy), strict=True))


def _eq8(case: Evaluation) -> np.ndarray:
    """Approximate the mutual information between all members' answers and the true label, at each ensemble size.

    The approximation sums what each member tells about the label (relevancy), and what each pair tells beyond its two
    members separately (diversity). It is equation 8 of Brown (2009).
    """
    pairs = case.pairs
    return np.cumsum(pairs.relevancy) + pair_sums(pairs.conditional_mutual_information - pairs.mutual_information)


@dataclass
class PairwiseTerms(Metric):
    """How much each member tells about the true label (relevancy), and how much pairs of members overlap.

    Also reports the overlap of shuffled answers, as a noise baseline. The information that all members together have
    about the true label is reported in two ways: approximated from single members and pairs (Brown's equation 8, eq8),
    and computed from raw counts, with the error bounds that this count-based value implies.
    """

    name = "decomposition"
    meanings = {
        "relevancy": Meaning("bits per member", "higher"),
        "diversity": Meaning("bits per pair", "higher"),
        "*redundancy*": Meaning("bits per pair"),
        "diversity_*": Meaning("bits per pair"),
        "*_bound_plug_in": Meaning("share of rows"),
        "pattern_share": Meaning("patterns per row"),
    }
    unit = "bits"
    by_round = False
    sets = ("default", "study")
    headline = ("*/relevancy", "*/diversity", "test/diversity_independent", "train/*redundancy")
    baseline: bool = option(
        True,
        "Whether to also measure the members' answers after shuffling them, to show what sampling noise alone "
        "gives and what independent members would give. This triples the computing time.",
    )

    def measure(self, case: Evaluation) -> Measurements:
        p, pairs = case.predictions, case.pairs
        joint, eq8 = joint_by_round(p), _eq8(case)
        conditional_entropy = np.maximum(entropy(class_counts(p)) - joint.bits, 0)
        curves = {
            "relevancy": running_mean(pairs.relevancy),
            **_pair_terms(pairs.mutual_information, pairs.conditional_mutual_information),
            "eq8": eq8,
            "eq8_residual": joint.bits - eq8,
            "joint_information_plug_in": joint.bits,
            "pattern_share": joint.patterns / p.n_rows,
            "fano_bound_plug_in": fano(conditional_entropy, p.n_classes),
            "hellman_raviv_bound_plug_in": hellman_raviv(conditional_entropy, p.n_classes),
        }
        if self.baseline:
            unrelated, independent = shuffled_pairs(p, case.seed)
            noise = _pair_terms(unrelated.mutual_information, independent.conditional_mutual_information)
            reference = _pair_terms(independent.mutual_information, independent.conditional_mutual_information)
            curves |= {f"{term}_independent": values for term, values in reference.items()}
            curves |= {f"{term}_baseline": values for term, values in noise.items()}
            if noise_dominates(curves["diversity"][-1], noise["diversity"][-1]):
                warn(NOISE_WARNING)
        return {name: Curve(values) for name, values in curves.items()}


@dataclass
class HigherOrders(Metric):
    """The mean redundancy, conditional redundancy and diversity of subsets of three or more members."""

    name = "orders"
    unit = "bits per subset"
    meanings = {"orders_residual": Meaning("bits")}
    by_round = False
    sets = ("default",)
    headline = ("train/diversity_order3",)
    max_order: int | None = option(
        3,
        "The size of the largest subsets of members to measure. 'null' means all sizes. With the default budget and "
        "up to 20 members, every subset is then measured, and not just a random sample.",
        minimum=2,
    )
    budget: float | None = option(
        None,
        "The limit on the work for each training or test set, counted as subsets of members × distinct rows. "
        "Above it, only a random sample of the subsets is measured. The default is 2e9, or 2.2e10 for up to 20 "
        "members.",
        above=0,
    )

    def _highest_order(self, n_members: int) -> int:
        return min(self.max_order or n_members, n_members)

    def check(self, plan: Plan) -> None:
        plan_orders(plan.n_members, plan.n_rows, self._highest_order(plan.n_members), self.budget, self.option_prefix())

    def measure(self, case: Evaluation) -> Measurements:
        p, highest_order = case.predictions, self._highest_order(case.predictions.n_members)
        interactions = Interactions(p)
        plan = plan_orders(p.n_members, len(interactions.rows.table), highest_order, self.budget, self.option_prefix())
        curves: dict[str, Curve] = {}
        if plan.exact > 2:
            curves |= self._exact_curves(interactions, p.n_members, plan.exact)
        for order, samples in plan.samples.items():
            curves |= self._sampled_curves(interactions, p.n_members, order, samples, case.seed)
        pair_terms = _pair_terms(case.pairs.mutual_information, case.pairs.conditional_mutual_information)
        orders = list(range(2, highest_order + 1))
        by_order = defaultdict(list)
        for term in _TERMS:
            for order in orders:
                by_order[term].append(pair_terms[term][-1] if order == 2 else curves[f"{term}_order{order}"].y[-1])
        higher_diversity = sum(by_order["diversity"][order - 2] * comb(p.n_members, order) for order in orders[1:])
        return {
            **curves,
            **{f"{term}_by_order": Curve(values, orders, "order") for term, values in by_order.items()},
            "orders_residual": float(joint_by_round(p).bits[-1] - _eq8(case)[-1] - higher_diversity),
        }

    def _exact_curves(self, interactions: Interactions, n_members: int, depth: int) -> dict[str, Curve]:
        """Compute the redundancy and diversity curves for subset sizes 3 to `depth`, from every subset of members."""
        sums, curves = interactions.exact(depth), {}
        for order in range(3, depth + 1):
            subsets = np.array([comb(size, order) or np.nan for size in range(1, n_members + 1)], dtype=float)
            redundancy, conditional = sums[:, :, order] / subsets
            for term, values in zip(_TERMS, (redundancy, conditional, conditional - redundancy), strict=True):
                curves[f"{term}_order{order}"] = Curve(values)
        return curves

    def _sampled_curves(
        self, interactions: Interactions, n_members: int, order: int, samples: int, seed: int
    ) -> dict[str, Curve]:
        """Estimate redundancy and diversity from random subsets of size `order`, at log-spaced ensemble sizes."""
        warn(
            f"Measuring every subset of {order} members would exceed the budget, so their redundancy and diversity "
            "are estimated from "
            f"sampled subsets, and only at some ensemble sizes. See diversity_order{order}_standard_error for their "
            f"precision, or raise {self.option_prefix()}budget."
        )
        rounds, rng = log_rounds(n_members), np.random.default_rng(seed)
        # Together, the earlier rounds get about as many samples as the last round, but each keeps a minimum.
        earlier_samples = max(min(samples, MAX_SAMPLES // 10), samples // len(rounds))
        values = np.full((len(rounds), 2, 3), np.nan)
        for index, size in enumerate(rounds):
            if size >= order:
                n_samples = samples if size == n_members else earlier_samples
                values[index] = interactions.sampled(size, order, n_samples, rng)
        curves = {f"{term}_order{order}": Curve(values[:, 0, index], rounds) for index, term in enumerate(_TERMS)}
        return {**curves, f"diversity_order{order}_standard_error": Curve(values[:, 1, 2], rounds)}


@dataclass
class Information(Metric):
    """How much the members' answers together tell about the true label, estimated by cross-validation.

    Also reports the error bounds that this information implies, and how much of it the combiner loses.
    """

    name = "information"
    unit, direction = "bits", "higher"
    meanings = {
        "combination_loss": Meaning("bits", "lower"),
        "best_error_*": Meaning("share of rows", "lower"),
    }
    by_round = False
    splits = ("test",)
    headline = ("test/information", "test/combination_loss", "test/best_error_at_most")
    folds: int = option(5, "The number of cross-validation folds into which the test rows are split.", minimum=2)

    def check(self, plan: Plan) -> None:
        if plan.n_rows < MIN_ROWS:
            raise McsxError(
                f"The metric 'information' needs at least {MIN_ROWS} test rows. Use more rows, or remove this metric."
            )

    def measure(self, case: Evaluation) -> Measurements:
        # Discard the warning that the estimate from raw counts is saturated, because this metric does not report it.
        with collecting_notes():
            estimate = estimate_information(case.predictions, folds=self.folds, seed=case.seed)
        return {
            "information": estimate.bits,
            "information_low": estimate.low,
            "information_high": estimate.high,
            "best_error_at_most": estimate.error_bounds.upper,
            "best_error_indicative_floor": estimate.error_bounds.lower,
            "combination_loss": estimate.bits - mutual_information(case.decisions, case.predictions.truth),
        }
