"""Brown's decomposition round by round, and what the ensemble knows."""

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
    permutation_baseline,
    running_mean,
)
from mcsx.maths.information.decomposition import MOST_SAMPLES, Interactions, plan_orders
from mcsx.maths.information.entropy import (
    class_counts,
    entropy,
    fano,
    hellman_raviv,
    joint_by_round,
    mutual_information,
)
from mcsx.maths.information.estimation import FEWEST_ROWS, estimate_information
from mcsx.maths.rounds import log_rounds

_TERMS = ("redundancy", "conditional_redundancy", "diversity")


def _pair_terms(redundancy: np.ndarray, conditional: np.ndarray) -> dict[str, np.ndarray]:
    means = pair_means(redundancy), pair_means(conditional)
    return dict(zip(_TERMS, (*means, means[1] - means[0]), strict=True))


def _eq8(case: Evaluation) -> np.ndarray:
    pairs = case.pairs
    return np.cumsum(pairs.relevancy) + pair_sums(pairs.conditional_mutual_information - pairs.mutual_information)


@dataclass
class PairwiseTerms(Metric):
    """Relevancy and the pairwise terms with their noise baseline; eq. 8; the plug-in information and its bounds."""

    name = "decomposition"
    meanings = {
        "relevancy": Meaning("bits per member", "higher"),
        "diversity": Meaning("bits per pair", "higher"),
        "*redundancy*": Meaning("bits per pair"),
        "diversity_baseline": Meaning("bits per pair"),
        "*_bound_plug_in": Meaning("share of rows"),
        "pattern_share": Meaning("patterns per row"),
    }
    unit = "bits"
    by_round = False
    sets = ("default", "study")
    headline = ("train/relevancy", *(f"train/{term}" for term in _TERMS))
    baseline: bool = option(True, "Also measure shuffled answers, which triples the cost.")

    def measure(self, case: Evaluation) -> Measurements:
        p, pairs = case.predictions, case.pairs
        joint, eq8 = joint_by_round(p), _eq8(case)
        unknown = np.maximum(entropy(class_counts(p)) - joint.bits, 0)
        curves = {
            "relevancy": running_mean(pairs.relevancy),
            **_pair_terms(pairs.mutual_information, pairs.conditional_mutual_information),
            "eq8": eq8,
            "eq8_residual": joint.bits - eq8,
            "joint_information_plug_in": joint.bits,
            "pattern_share": joint.patterns / p.n_rows,
            "fano_bound_plug_in": fano(unknown, p.n_classes),
            "hellman_raviv_bound_plug_in": hellman_raviv(unknown, p.n_classes),
        }
        if self.baseline:
            noise = _pair_terms(*permutation_baseline(p, case.seed))
            curves |= {f"{term}_baseline": values for term, values in noise.items()}
            if noise_dominates(curves["diversity"][-1], noise["diversity"][-1]):
                warn(NOISE_WARNING)
        return {name: Curve(values) for name, values in curves.items()}


@dataclass
class HigherOrders(Metric):
    """Redundancy, conditional redundancy and diversity of order 3 and up, as means per subset."""

    name = "orders"
    unit = "bits per subset"
    meanings = {"orders_residual": Meaning("bits")}
    by_round = False
    sets = ("default",)
    headline = ("train/diversity_order3",)
    max_order: int | None = option(3, "The highest order; null for all, which is exact up to 20 members.", minimum=2)
    budget: float | None = option(
        None,
        "Subsets × rows on each split, past which an order is sampled: 2e9, or 2.2e10 up to 20 members.",
        above=0,
    )

    def _top(self, n_members: int) -> int:
        return min(self.max_order or n_members, n_members)

    def check(self, plan: Plan) -> None:
        plan_orders(plan.n_members, plan.n_rows, self._top(plan.n_members), self.budget, self.option_prefix())

    def measure(self, case: Evaluation) -> Measurements:
        p, top = case.predictions, self._top(case.predictions.n_members)
        interactions = Interactions(p)
        plan = plan_orders(p.n_members, len(interactions.rows.table), top, self.budget, self.option_prefix())
        curves: dict[str, Curve] = {}
        if plan.exact > 2:
            curves |= self._exact(interactions, p.n_members, plan.exact)
        for order, samples in plan.samples.items():
            curves |= self._sampled(interactions, p.n_members, order, samples, case.seed)
        second = _pair_terms(case.pairs.mutual_information, case.pairs.conditional_mutual_information)
        orders = list(range(2, top + 1))
        final = defaultdict(list)
        for term in _TERMS:
            for order in orders:
                final[term].append(second[term][-1] if order == 2 else curves[f"{term}_order{order}"].y[-1])
        higher = sum(final["diversity"][order - 2] * comb(p.n_members, order) for order in orders[1:])
        return {
            **curves,
            **{f"{term}_by_order": Curve(values, orders, "order") for term, values in final.items()},
            "orders_residual": float(joint_by_round(p).bits[-1] - _eq8(case)[-1] - higher),
        }

    def _exact(self, interactions: Interactions, n_members: int, depth: int) -> dict[str, Curve]:
        sums, curves = interactions.exact(depth), {}
        for order in range(3, depth + 1):
            subsets = np.array([comb(size, order) or np.nan for size in range(1, n_members + 1)], dtype=float)
            redundancy, conditional = sums[:, :, order] / subsets
            for term, values in zip(_TERMS, (redundancy, conditional, conditional - redundancy), strict=True):
                curves[f"{term}_order{order}"] = Curve(values)
        return curves

    def _sampled(
        self, interactions: Interactions, n_members: int, order: int, samples: int, seed: int
    ) -> dict[str, Curve]:
        warn(
            f"Order {order} is past the budget, so it is sampled, at log-spaced rounds: see "
            f"diversity_order{order}_standard_error, or raise {self.option_prefix()}budget."
        )
        rounds, rng = log_rounds(n_members), np.random.default_rng(seed)
        # The earlier rounds share what the last one spends.
        earlier = max(min(samples, MOST_SAMPLES // 10), samples // len(rounds))
        values = np.full((len(rounds), 2, 3), np.nan)
        for place, size in enumerate(rounds):
            if size >= order:
                values[place] = interactions.sampled(size, order, samples if size == n_members else earlier, rng)
        curves = {f"{term}_order{order}": Curve(values[:, 0, place], rounds) for place, term in enumerate(_TERMS)}
        return {**curves, f"diversity_order{order}_standard_error": Curve(values[:, 1, 2], rounds)}


@dataclass
class Information(Metric):
    """The cross-fitted information in the members' labels, the error that it allows, and the combination loss."""

    name = "information"
    unit, direction = "bits", "higher"
    meanings = {
        "combination_loss": Meaning("bits", "lower"),
        "best_error_*": Meaning("share of rows", "lower"),
    }
    by_round = False
    splits = ("test",)
    headline = ("test/information", "test/combination_loss", "test/best_error_at_most")
    folds: int = option(5, "Folds of the cross-fitting, within the test rows.", minimum=2)

    def check(self, plan: Plan) -> None:
        if plan.n_rows < FEWEST_ROWS:
            raise McsxError(f"The metric 'information' needs {FEWEST_ROWS} test rows. Give more, or leave it out.")

    def measure(self, case: Evaluation) -> Measurements:
        # The plug-in value is not reported here, so its saturation is no news.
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
