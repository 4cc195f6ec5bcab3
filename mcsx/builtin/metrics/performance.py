"""Measure how often and how confidently the ensemble is right, on test rows and on out-of-bag rows."""

from dataclasses import dataclass, replace

import numpy as np

from mcsx.components import Curve, Evaluation, Meaning, Metric, Plan
from mcsx.components.metric import Measurements
from mcsx.components.options import option
from mcsx.errors import McsxError, warn
from mcsx.maths.diversity.pac_bayes import vote_bounds
from mcsx.maths.pooling.voting import members_asked, tally, tied_for_best
from mcsx.maths.rounds import log_rounds
from mcsx.maths.stats.losses import area_under_roc, balancing_weights, brier_scores, log_losses
from mcsx.predictions import ABSTAIN, Predictions
from mcsx.predictions.edits import overruled


def _undecided_until_answered(staged: np.ndarray, p: Predictions) -> np.ndarray:
    if p.codes[:, 0].min() != ABSTAIN:
        return staged
    return np.where(np.logical_or.accumulate(p.answered, axis=1), staged, ABSTAIN)


def decisions_by_round(case: Evaluation) -> tuple[np.ndarray | None, np.ndarray]:
    """The rounds (None for all) and the rounds × rows decisions at them."""
    staged = None if case.rule.trained else case.combiner.staged(case.predictions)
    if staged is not None:
        return None, _undecided_until_answered(staged, case.predictions).T
    rounds = log_rounds(case.predictions.n_members)
    return np.array(rounds), np.array([case.at_round(size).decisions for size in rounds])


@dataclass
class Error(Metric):
    """The error of the ensemble, its average and best members and the oracle; the share of ties. Always measured."""

    name = "error"
    unit, direction = "share of rows", "lower"
    meanings = {"tie_share": Meaning("share of rows")}
    by_round = False
    sets = ("default", "stress", "study")
    headline = ("*/error", "test/member_error", "test/oracle_error")

    def measure(self, case: Evaluation) -> Measurements:
        p, shares = case.predictions, case.right_counts
        rounds, decisions = decisions_by_round(case)
        right = np.arange(p.n_members + 1)
        tied = tied_for_best(case.combiner.checked_support(p)).sum(axis=1) > 1
        ties = float(np.mean(tied & ~p.unanswered))
        if ties > 0.1:
            warn(
                "Over a tenth of the rows are ties (see tie_share), so the error says much about the order of the "
                "classes. Few members, or probabilities of exactly 0 and 1 as full trees give, cause this."
            )
        best = case.training.correct.sum(axis=0).argmax()
        return {
            "best_member_error": float(np.mean(p.codes[:, best] != p.truth)),
            "error": Curve([np.count_nonzero(decided != p.truth) / p.n_rows for decided in decisions], rounds),
            "member_error": Curve(1 - (shares * right).sum(axis=1) / right[1:]),
            "oracle_error": Curve(shares[:, 0]),
            "tie_share": ties,
        }


@dataclass
class Scores(Metric):
    """Balanced accuracy, log-loss, Brier score and AUC. The last three read the combiner's support as probabilities."""

    name = "scores"
    unit, direction = "share", "higher"
    meanings = {"log_loss": Meaning("bits", "lower"), "brier": Meaning("squared probability", "lower")}
    splits = ("test",)
    sets = ("study",)

    def measure(self, case: Evaluation) -> Measurements:
        truth = case.predictions.truth
        probabilities = case.combiner.probabilities(case.predictions)
        return {
            "balanced_accuracy": float(np.mean(balancing_weights(truth) * (case.decisions == truth))),
            "log_loss": float(log_losses(probabilities, truth).mean()),
            "brier": float(brier_scores(probabilities, truth).mean()),
            "auc": area_under_roc(probabilities, truth),
        }


@dataclass
class EarlyStopping(Metric):
    """How many members the vote asks, on average, if it stops as soon as the rest cannot change it."""

    name = "early_stopping"
    unit, direction = "members", "lower"
    by_round = False
    splits = ("test",)
    sets = ("default", "study")

    def measure(self, case: Evaluation) -> Measurements:
        p = case.predictions
        weights = case.combiner.vote_weights(p)
        return {} if p.stages else {"members_asked": Curve(members_asked(p, p.weights if weights is None else weights))}


@dataclass
class Margins(Metric):
    """The distribution of the voting margin: the true class's share of the weighted vote less its best rival's."""

    name = "margins"
    unit, direction = "share of the vote", "higher"
    meanings = {"margin_distribution": Meaning("share of rows")}
    by_round = False
    sets = ("study",)
    headline = ("test/mean_margin",)

    def measure(self, case: Evaluation) -> Measurements:
        p = case.predictions
        shares, rows = tally(p, p.weights / p.weights.sum()), np.arange(p.n_rows)
        for_truth = shares[rows, p.truth]
        shares[rows, p.truth] = 0
        margins = np.sort(for_truth - shares.max(axis=1))
        grid = np.arange(-20, 21) / 20
        at_most = np.searchsorted(margins, grid + 1e-9) / p.n_rows
        return {"margin_distribution": Curve(at_most, grid, "margin"), "mean_margin": float(margins.mean())}


class _OutOfBag(Metric):
    """Other generators get a note, not an error, so that one sweep can hold both."""

    unit, direction = "share of rows", "lower"
    splits = ("train",)
    sets = ("vote_bounds",)

    def measure(self, case: Evaluation) -> Measurements:
        try:
            case.predictions.out_of_bag()
        except McsxError as error:
            warn(f"The out-of-bag error and the bounds are not measured. {error}")
            return {}
        return self._measure(case)

    def _measure(self, case: Evaluation) -> Measurements:
        raise NotImplementedError


@dataclass
class OutOfBagError(_OutOfBag):
    """The error on training rows when each is decided by the members that were fitted without it."""

    name = "out_of_bag"
    by_round = False

    def _measure(self, case: Evaluation) -> Measurements:
        p = case.predictions
        rounds, decisions = decisions_by_round(replace(case, predictions=overruled(p, ~p.out_of_bag(), ABSTAIN)))
        has_judges = np.logical_or.accumulate(p.out_of_bag(), axis=1).T[slice(None) if rounds is None else rounds - 1]
        errors = ((decisions != p.truth) & has_judges).sum(axis=1) / has_judges.sum(axis=1)
        return {"oob/error": Curve(errors, rounds)}


@dataclass
class VoteBounds(_OutOfBag):
    """The first-order and tandem PAC-Bayes bounds on the vote's error, from out-of-bag rows (Masegosa et al. 2020)."""

    name = "vote_bounds"
    delta: float = option(0.05, "The chance that a bound fails.", above=0, below=1)

    def check(self, plan: Plan) -> None:
        super().check(plan)
        if plan.label_noise:
            warn("With label noise, the bounds hold for rows as noisy as the training rows, not for the test rows.")

    def _measure(self, case: Evaluation) -> Measurements:
        weights = case.combiner.vote_weights(case.predictions)
        if weights is None:
            warn(f"The bounds are on the vote of these members; they promise nothing for {case.rule.title()}.")
        found = vote_bounds(case.predictions, weights, delta=self.delta)
        return {"bound/first_order": found.first_order, "bound/tandem": found.tandem}
