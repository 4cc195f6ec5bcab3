"""Measure how often and how confidently the ensemble is right, on test rows and on out-of-bag rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mcsx.components import Curve, Evaluation, Meaning, Metric, Plan, Table
from mcsx.components.metric import Measurements
from mcsx.components.options import option
from mcsx.errors import McsxError, warn
from mcsx.maths.diversity.pac_bayes import vote_bounds
from mcsx.maths.information.entropy import class_counts
from mcsx.maths.pooling.voting import members_asked, tally, tied_for_best
from mcsx.maths.rounds import log_rounds
from mcsx.maths.stats.losses import area_under_roc, balancing_weights, brier_scores, log_losses
from mcsx.predictions import ABSTAIN, Predictions
from mcsx.predictions.edits import overruled


def _undecided_until_answered(staged: np.ndarray, p: Predictions) -> np.ndarray:
    """Mark the ensemble's decision as ABSTAIN (no answer) wherever none of its members gave an answer.

    `staged[row, m]` is the decision of the ensemble that consists of members 0 to m.
    """
    if p.codes[:, 0].min() != ABSTAIN:
        return staged
    return np.where(np.logical_or.accumulate(p.answered, axis=1), staged, ABSTAIN)


def decisions_by_round(case: Evaluation) -> tuple[np.ndarray | None, np.ndarray]:
    """Return the decisions of the ensemble of the first m members, for a range of sizes m.

    The result is `(sizes, decisions)`, where `decisions` has the shape sizes × rows. `sizes` is None if every size from
    1 to the number of members is included.
    """
    staged = None if case.rule.trained else case.combiner.staged(case.predictions)
    if staged is not None:
        return None, _undecided_until_answered(staged, case.predictions).T
    rounds = log_rounds(case.predictions.n_members)
    return np.array(rounds), np.array([case.at_round(size).decisions for size in rounds])


@dataclass
class Error(Metric):
    """The error rate of the ensemble, of its average member and of its best member. Always measured.

    Also reports the proportion of rows on which no member is right (the oracle error), and the proportion on which
    several classes tie for the combiner's highest score.
    """

    name = "error"
    unit, direction = "share of rows", "lower"
    meanings = {"tie_share": Meaning("share of rows")}
    by_round = False
    sets = ("default", "stress", "study")
    headline = ("*/error", "test/member_error", "test/oracle_error")

    def measure(self, case: Evaluation) -> Measurements:
        p, right_proportions = case.predictions, case.right_counts
        rounds, decisions = decisions_by_round(case)
        n_right = np.arange(p.n_members + 1)
        tied = tied_for_best(case.combiner.checked_support(p)).sum(axis=1) > 1
        ties = float(np.mean(tied & ~p.unanswered))
        if ties > 0.1:
            warn(
                "The combiner's highest score is a tie between classes on more than 10% of the training or test rows, "
                "in at least one train/test split. By default the first class wins, so the error depends on the order "
                "of the classes. To break ties at random, set combiner.ties=random. Ties are common with few members, "
                "or with probabilities of exactly 0 and 1, as from fully grown trees. The metric tie_share gives the "
                "mean share of ties."
            )
        best_member = case.training.correct.sum(axis=0).argmax()
        results: dict[str, float | Curve | Table] = {
            "best_member_error": float(np.mean(p.codes[:, best_member] != p.truth)),
            "error": Curve([np.count_nonzero(decided != p.truth) / p.n_rows for decided in decisions], rounds),
            "member_error": Curve(1 - (right_proportions * n_right).sum(axis=1) / n_right[1:]),
            "oracle_error": Curve(right_proportions[:, 0]),
            "tie_share": ties,
        }
        if case.split == "test":
            results["classes"] = Table(list(_errors_by_class(case)), merge=("class",))
        return results


def _errors_by_class(case: Evaluation) -> Iterator[dict[str, Any]]:
    p = case.predictions
    counts = class_counts(p)
    mistakes = np.bincount(p.truth, case.decisions != p.truth, p.n_classes)
    for code in np.flatnonzero(counts):
        yield {
            "class": str(p.classes[code]),
            "share_of_rows": float(counts[code] / p.n_rows),
            "error": float(mistakes[code] / counts[code]),
        }


@dataclass
class Scores(Metric):
    """Balanced accuracy, log-loss, Brier score and AUC. The last three use the combiner's normalised class scores."""

    name = "scores"
    unit, direction = "share", "higher"
    meanings = {
        **dict.fromkeys(("balanced_accuracy", "auc"), Meaning(unit, direction)),
        "log_loss": Meaning("bits", "lower"),
        "brier": Meaning("squared probability", "lower"),
    }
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
    """How many members are needed per row on average, if they vote in turn until the rest cannot change the winner."""

    name = "early_stopping"
    unit, direction = "members", "lower"
    by_round = False
    splits = ("test",)
    sets = ("default", "study")

    def measure(self, case: Evaluation) -> Measurements:
        p = case.predictions
        weights = case.combiner.vote_weights(p)
        if p.stages:
            return {}
        return {"members_asked": Curve(members_asked(p, p.weights if weights is None else weights))}


@dataclass
class Margins(Metric):
    """The distribution of the margin: the true class's share of the weighted vote minus the best other class's."""

    name = "margins"
    unit, direction = "share of the vote", "higher"
    meanings = {"margin_distribution": Meaning("share of rows")}
    by_round = False
    sets = ("study",)
    headline = ("test/mean_margin",)

    def measure(self, case: Evaluation) -> Measurements:
        p = case.predictions
        vote_shares = tally(p, p.weights / p.weights.sum())
        rows = np.arange(p.n_rows)
        true_class_share = vote_shares[rows, p.truth]
        vote_shares[rows, p.truth] = 0
        margins = np.sort(true_class_share - vote_shares.max(axis=1))
        grid = np.arange(-20, 21) / 20
        cumulative = np.searchsorted(margins, grid + 1e-9) / p.n_rows
        return {"margin_distribution": Curve(cumulative, grid, "margin"), "mean_margin": float(margins.mean())}


class _OutOfBag(Metric):
    """The base class of metrics that need out-of-bag rows.

    An ensemble without such rows gets a warning and not an error, so that one sweep can include both bagging, which has
    them, and boosting, which does not.
    """

    unit, direction = "share of rows", "lower"
    splits = ("train",)
    sets = ("vote_bounds",)

    def measure(self, case: Evaluation) -> Measurements:
        try:
            case.predictions.out_of_bag()
        except McsxError as error:
            warn(f"The out-of-bag error and the bounds on the vote's error are not measured. {error}")
            return {}
        return self._measure(case)

    def _measure(self, case: Evaluation) -> Measurements:
        raise NotImplementedError


@dataclass
class OutOfBagError(_OutOfBag):
    """The error on the training rows, when each row is decided only by the members that were fitted without it."""

    name = "out_of_bag"
    by_round = False

    def _measure(self, case: Evaluation) -> Measurements:
        p = case.predictions
        out_of_bag_only = overruled(p, ~p.out_of_bag(), ABSTAIN)
        rounds, decisions = decisions_by_round(replace(case, predictions=out_of_bag_only))
        # At each round, score only the rows that are out of bag for at least one of the members so far.
        is_scored = np.logical_or.accumulate(p.out_of_bag(), axis=1).T
        if rounds is not None:
            is_scored = is_scored[rounds - 1]
        errors = ((decisions != p.truth) & is_scored).sum(axis=1) / is_scored.sum(axis=1)
        return {"oob/error": Curve(errors, rounds)}


@dataclass
class VoteBounds(_OutOfBag):
    """The first-order and tandem PAC-Bayes bounds on the vote's error, from out-of-bag rows (Masegosa et al. 2020).

    The first-order bound uses each member's error rate. The tandem bound uses how often two members are both wrong.
    """

    name = "vote_bounds"
    delta: float = option(
        0.05,
        "The probability that a bound on the vote's error does not hold. 0.05 gives 95% confidence.",
        above=0,
        below=1,
    )

    def check(self, plan: Plan) -> None:
        super().check(plan)
        if plan.label_noise:
            warn(
                "The bounds on the vote's error do not hold for the test rows. They were computed from training "
                "labels with added noise, so they hold only for rows with the same label noise."
            )

    def _measure(self, case: Evaluation) -> Measurements:
        weights = case.combiner.vote_weights(case.predictions)
        if weights is None:
            warn(
                "The PAC-Bayes error bounds apply to a vote of these members. They give no guarantee for the combiner "
                f"{case.rule.title()}."
            )
        bounds = vote_bounds(case.predictions, weights, delta=self.delta)
        return {"bound/first_order": bounds.first_order, "bound/tandem": bounds.tandem}
