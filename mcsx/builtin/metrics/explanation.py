"""Measure the baselines that explain an ensemble's error: guessing, one model, independent members, other combiners."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mcsx.builtin.metrics.performance import decisions_by_round
from mcsx.components import Combiner, Curve, Evaluation, Metric, Plan, Table
from mcsx.components.metric import Measurements
from mcsx.components.options import option
from mcsx.components.registry import build
from mcsx.errors import McsxError, collecting_notes
from mcsx.maths.information.entropy import class_counts
from mcsx.maths.stats.losses import standard_error
from mcsx.predictions.edits import made_independent, take_rows_capped

# A small test set is shuffled several times, until the shuffles hold this many rows together.
_SHUFFLED_ROWS = 1000
_MAX_SHUFFLES = 10
# To keep a large run fast, the other combiners are trained on a sample of the rows that holds this many numbers.
_TRAINING_CELLS = 1_000_000


@dataclass
class Explanation(Metric):
    """The error of guessing, of one model, of the same members with independent errors, and of other combiners.

    A run's report explains the ensemble's error by comparing it with these baselines.
    """

    name = "explanation"
    unit, direction = "share of rows", "lower"
    by_round = False
    splits = ("test",)
    sets = ("default", "study")
    needs = ("baselines",)
    headline = ("test/*_error",)
    combiners: list[str] = option(
        ["vote", "sum", "product", "log_pool", "bks"],
        "The other combiners to try on the same members. One that does not suit the members is skipped.",
    )

    def check(self, plan: Plan) -> None:
        super().check(plan)
        for name in self.combiners:
            build(Combiner, name)

    def measure(self, case: Evaluation) -> Measurements:
        p = case.predictions
        # With only one class in the test rows, guessing that class would be unbeatable.
        guess = class_counts(p if np.ptp(p.truth) else case.training).argmax()
        guessing = _baseline(case, "guess", p.truth != guess, str(p.classes[guess]))
        baselines = [guessing]
        results: dict[str, float | Curve | Table] = {"guess_error": Curve(np.full(p.n_members, guessing["error"]))}
        # A stage of a boosted model only corrects the earlier stages, so its own errors mean nothing.
        if not p.stages:
            single_model = _single_model(case)
            results["single_model_error"] = single_model["error"]
            results["independent_error"], independent = _if_independent(case)
            baselines += [single_model, _baseline(case, "average_member", 1 - p.correct.mean(axis=1)), independent]
        for combiner in self._other_combiners(case):
            baselines.append(_baseline(case, "combiner", combiner.decide(p) != p.truth, combiner.name))
        return {
            **results,
            "abstention_share": float(1 - p.answered.mean()),
            "unanswered_share": float(p.unanswered.mean()),
            "baselines": Table(baselines, merge="stack"),
        }

    def _other_combiners(self, case: Evaluation) -> list[Combiner]:
        """Fit the listed combiners that suit these members. A trained combiner needs held-out predictions."""
        training = case.training
        if case.held_out is not None:
            training = take_rows_capped(case.held_out, np.arange(case.held_out.n_rows), _TRAINING_CELLS)
        fitted = []
        for rule in (build(Combiner, name) for name in self.combiners):
            lacks_training_rows = rule.trained and case.held_out is None
            misreads_stages = training.stages and not rule.suits_stages
            if rule.title() == case.rule.title() or lacks_training_rows or misreads_stages:
                continue
            # The user did not choose this combiner, so its warnings and unmet needs are not reported.
            with collecting_notes(), suppress(McsxError):
                fitted.append(rule.fitted(training))
        return fitted


def _baseline(case: Evaluation, kind: str, errors: np.ndarray, name: str = "") -> dict[str, Any]:
    """Describe one baseline, given its error on each test row, as a row of the table of baselines."""
    p = case.predictions
    differences = errors.astype(float) - (case.decisions != p.truth)
    return {
        "baseline": kind,
        "name": name,
        "error": float(errors.mean()),
        "difference": float(differences.mean()),
        "standard_error": standard_error(differences, p.groups),
    }


def _single_model(case: Evaluation) -> dict[str, Any]:
    """Describe the model that a user would deploy instead of the ensemble, as a row of the table of baselines.

    A member may have memorised its training rows, so the best member is chosen only on held-out predictions.
    """
    if case.learner_alone is not None:
        kind, models, index = "learner", case.learner_alone, 0
    elif case.held_out is not None:
        kind, models, index = "best_member", case.predictions, int(case.held_out.correct.sum(axis=0).argmax())
    else:
        kind, models, index = "first_member", case.predictions, 0
    return _baseline(case, kind, models.codes[:, index] != models.truth, models.names[index])


def _if_independent(case: Evaluation) -> tuple[Curve, dict[str, Any]]:
    """Measure the ensemble with its members made independent. Return its error by round, and its baseline row."""
    # With the rows sorted, the random shuffles do not depend on the order in which the rows came.
    case = replace(case, predictions=case.predictions.in_canonical_order())
    p, rng = case.predictions, np.random.default_rng(case.seed)
    n_shuffles = min(_MAX_SHUFFLES, math.ceil(_SHUFFLED_ROWS / p.n_rows))
    if not case.rule.trained and case.rule.vote_weights(p) is not None:
        # A vote ignores the probabilities, which take most of the time to shuffle.
        p = replace(p, probabilities=None)
    shuffled = made_independent(p.take_rows(np.tile(np.arange(p.n_rows), n_shuffles)), rng)
    independent = replace(case, predictions=shuffled)
    if case.rule.trained:
        # The combiner has learned how the real members depend on each other, so it must learn again.
        training = made_independent(case.training.in_canonical_order(), rng)
        independent = replace(independent, training=training, fits={})
    with collecting_notes():
        rounds, decisions = decisions_by_round(independent)
    wrong = decisions != shuffled.truth
    errors_by_row = wrong[-1].reshape(n_shuffles, -1).mean(axis=0)
    return Curve(wrong.mean(axis=1), rounds), _baseline(case, "independent", errors_by_row)
