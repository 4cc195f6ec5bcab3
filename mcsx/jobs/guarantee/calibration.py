"""Give a fitted rule a guarantee, by setting its threshold on rows that played no part in fitting it."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from mcsx.components import Selection
from mcsx.components.options import option
from mcsx.errors import McsxError, collecting_notes, listing, warn
from mcsx.fitting.combination import Combination
from mcsx.maths.stats import risk_control
from mcsx.maths.stats.reproducibility import derive_seed
from mcsx.maths.stats.risk_control import RiskTest, ScoredRows
from mcsx.predictions import Predictions
from mcsx.predictions.labels import Vocabulary, factorize
from mcsx.recommendation.api import Recommendation
from mcsx.recommendation.guarantee import Guarantee, decision_confidences

# The share of the rows, or of the groups, that chooses and fits the rule. The rest are the calibration rows. A rule has
# few parameters, so it needs fewer rows than the test of a small error rate does.
FITTING_SHARE = 1 / 3
# A rule is not fitted on fewer rows than this.
_MIN_FITTING_ROWS = 30
_DEFAULT_CONFIDENCE = 0.9


@dataclass(kw_only=True)
class GuaranteeSettings:
    max_error: float | None = option(
        None,
        "Save a rule that decides only the rows that it is sure of, and defers the others to a person. Its error on "
        "the decided rows is guaranteed to be at most this, such as 0.02.",
        above=0,
        below=1,
    )
    min_recall: float | None = option(
        None,
        "Save a rule that is guaranteed to find at least this share of the positive class, such as 0.95, with the best "
        "precision that it can.",
        above=0,
        below=1,
    )
    confidence: float = option(
        _DEFAULT_CONFIDENCE,
        "The probability with which the guarantee of --max-error or --min-recall holds. The default is 0.9.",
        minimum=0.5,
        below=1,
    )

    def promise(self) -> "Promise | None":
        """Return the guarantee that the options ask for, or None if they ask for none."""
        if self.max_error is not None and self.min_recall is not None:
            raise McsxError("--max-error and --min-recall both set the rule's threshold. Give only one.")
        if self.max_error is not None:
            return Promise("max_error", self.max_error, self.confidence)
        if self.min_recall is not None:
            return Promise("min_recall", self.min_recall, self.confidence)
        if self.confidence != _DEFAULT_CONFIDENCE:
            raise McsxError("--confidence is the confidence of a guarantee. Give --max-error or --min-recall with it.")
        return None


@dataclass(frozen=True)
class Promise:
    """A guarantee that was asked for. For "min_recall", `positive` is the index of the positive class."""

    kind: Literal["max_error", "min_recall"]
    limit: float
    confidence: float
    positive: int | None = None

    @property
    def flag(self) -> str:
        return f"--{self.kind.replace('_', '-')} {self.limit:g}"

    def check_answers(self, are_open: bool) -> None:
        if are_open and self.kind == "min_recall":
            raise McsxError("--min-recall is about one class, and open answers have no classes. Use --max-error.")

    def check_rows(self, p: Predictions) -> None:
        """Raise an error if the rows are known not to be a random sample of the new rows."""
        self.check_answers(p.open)
        if p.row_weights is not None and np.ptp(p.row_weights):
            raise McsxError(
                f"{self.flag} cannot be used with row weights (--weight). The guarantee needs rows that are a "
                "random sample of the new rows, each counted once. Leave the weights out, or give such a sample."
            )
        if p.times is not None:
            raise McsxError(
                f"{self.flag} cannot be used with --time. If the rows change over time, earlier rows guarantee "
                "nothing about later ones. If they do not change, leave --time out, and check new rows with "
                "`mcsx monitor`."
            )

    def for_classes(self, classes: np.ndarray, positive: str | None) -> "Promise":
        """Return the promise with its positive class set, if it needs one. `positive` is the class the user named."""
        if self.kind == "max_error":
            return self
        if positive is None and len(classes) > 2:
            raise McsxError(
                f"--min-recall is about one class, but there are {len(classes)}. Name it with --positive or, in "
                "Python, with the option 'positive' of the reader or of the objective."
            )
        vocabulary = Vocabulary(classes)
        key = vocabulary.find(positive or guess_positive_class(classes) or classes[1])
        if key not in vocabulary.keys:
            raise McsxError(f"The positive class '{positive}' is not one of the classes: {listing(classes)}.")
        return replace(self, positive=vocabulary.keys.index(key))

    def is_counted(self, truth: np.ndarray) -> np.ndarray:
        """Return a mask of the rows that can count towards the error or the recall."""
        return np.ones(len(truth), dtype=bool) if self.kind == "max_error" else truth == self.positive

    def test(self, truth: np.ndarray, groups: np.ndarray | None) -> RiskTest:
        """Build the test of this promise, from the true labels and the groups of the fitting rows."""
        risk = self.limit if self.kind == "max_error" else 1 - self.limit
        if groups is None:
            return RiskTest(risk, 1 - self.confidence)
        sizes = np.bincount(factorize(groups)[0], self.is_counted(truth))
        return RiskTest(risk, 1 - self.confidence, int(sizes.max(initial=1)))

    def fewest_rows(self, test: RiskTest, truth: np.ndarray) -> int:
        """Return how many labelled rows a faultless rule needs, if the classes are as common as in `truth`."""
        counted_share = max(int(self.is_counted(truth).sum()), 1) / max(len(truth), 1)
        n_counted = test.fewest_rows(test.first_delta if self.kind == "max_error" else test.delta)
        return math.ceil(max(n_counted / counted_share / (1 - FITTING_SHARE), _MIN_FITTING_ROWS / FITTING_SHARE))


def guess_positive_class(classes: np.ndarray) -> str | None:
    """Take the second of two classes as the positive class, and warn that this is a guess.

    Return None instead if there are more than two classes, or if the second is clearly positive, such as 1 or "yes".
    """
    if len(classes) > 2 or Vocabulary(classes).positive_key == Vocabulary(classes).keys[1]:
        return None
    warn(
        f"'{classes[1]}' is taken as the positive class. If it should be '{classes[0]}', give --positive or, in "
        "Python, set the objective's option 'positive'."
    )
    return str(classes[1])


def split_rows(groups: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Split whole groups at random, and return the indices of the fitting rows and of the calibration rows.

    The split ignores the labels, because the test needs a plain random sample.
    """
    numbers = _shuffled_numbers(groups, derive_seed(seed, guarantee="split"))
    is_fitting = numbers < int(FITTING_SHARE * (numbers.max(initial=0) + 1))
    return np.flatnonzero(is_fitting), np.flatnonzero(~is_fitting)


def _shuffled_numbers(groups: np.ndarray, seed: int) -> np.ndarray:
    positions, distinct = factorize(groups)
    return np.random.default_rng(seed).permutation(len(distinct))[positions]


@dataclass(frozen=True)
class Calibrated:
    """A rule with a guarantee, and how it does on the calibration rows.

    `measured` holds the share of those rows that is "automated". It also holds their "error", or else their "recall",
    their "precision" and the share that is "flagged" as positive. `curve` holds such shares at other thresholds. If no
    threshold passed but more rows may help, `more_rows` estimates by what factor their number must grow.
    """

    rule: Recommendation
    measured: dict[str, float]
    curve: list[dict[str, float]]
    more_rows: float | None = None

    @property
    def threshold(self) -> float | None:
        return self.rule.guarantee.threshold if self.rule.guarantee else None


@dataclass(frozen=True)
class Calibration:
    """The rows that fit a rule, the rows that then set its threshold, and the guarantee that is wanted."""

    promise: Promise
    fitting: Predictions
    held_back: Predictions
    seed: int

    @property
    def test(self) -> RiskTest:
        return self.promise.test(self.fitting.truth, self.fitting.groups)

    def outcome(self, recommended: Recommendation, single: Recommendation | None = None) -> "GuaranteeOutcome":
        """Calibrate the rule to save and, for comparison only, the best single member."""
        groups = self.held_back.groups
        return GuaranteeOutcome(
            self.promise,
            self.fitting.n_rows,
            self.held_back.n_rows,
            self._calibrate(recommended),
            self._calibrate(single) if single else None,
            None if groups is None else len(set(groups)),
            self.test.group_size,
        )

    def _calibrate(self, rule: Recommendation) -> Calibrated:
        """Set the threshold of a rule that was chosen and fitted on `fitting` alone."""
        # The rule's warnings are about new files, and these rows are not one.
        with collecting_notes():
            guarantee = self._guarantee_without_threshold(rule)
            rule = replace(rule, guarantee=guarantee)
            if self.promise.kind == "max_error":
                return self._limit_error(rule, guarantee)
            return self._limit_recall(rule, guarantee)

    def _guarantee_without_threshold(self, rule: Recommendation) -> Guarantee:
        """Build a guarantee with no threshold yet, which records how often the members answered."""
        p, promise = rule._prepare(self.fitting, {}), self.promise
        has_negative_score = rule.combiner.checked_support(p).min(axis=1) < 0
        if has_negative_score.any() and not has_negative_score.all():
            # `Combiner.probabilities` reads all of a batch's scores as logits if one of them is negative.
            raise McsxError(
                f"{promise.flag} cannot be used with the combiner '{rule.combiner.name}'. Only some rows get negative "
                "scores from it, so a row's probabilities depend on its batch. Make its `support` return probabilities."
            )
        with_confidences: tuple[int, ...] = ()
        if p.confidences is not None:
            without = rule.combiner.probabilities(replace(p, confidences=None))
            if not np.array_equal(without, rule.combiner.probabilities(p)):
                with_confidences = tuple(np.flatnonzero(np.isfinite(p.confidences).any(axis=0)).tolist())
        guarantee = Guarantee(
            promise.kind, promise.limit, promise.confidence, None, (), promise.positive, with_confidences
        )
        both = (p, rule._prepare(self.held_back, {}))
        n_needed = np.array([rule.combiner.consulted(rows).sum(axis=0) for rows in both])
        n_missing = np.array([_is_missing(rule, guarantee, rows).sum(axis=0) for rows in both])
        # A rate of 1 makes the rule defer every gap, so the fitting rows alone decide it. Any other rate serves only
        # to notice a change in new rows, and is best estimated from all the rows.
        rates = np.where(n_missing[0] == 0, 1, 1 - n_missing.sum(axis=0) / np.maximum(n_needed.sum(axis=0), 1))
        return replace(guarantee, answer_rates=tuple(rates.tolist()))

    def _sample(self, rule: Recommendation, guarantee: Guarantee, rows: Predictions) -> ScoredRows:
        """Score the rows. A row that would be deferred at any threshold gets the score -1."""
        p = rule._prepare(rows, {})
        probabilities = rule.combiner.probabilities(p)
        decisions = Combination(Selection(range(p.n_members)), rule.combiner, rule.gains).decide(p)
        if guarantee.positive is None:
            scores = decision_confidences(probabilities, decisions)
        else:
            scores = np.where(p.unanswered, -1, _positive_scores(probabilities, guarantee.positive))
        lacks_answer = _is_missing(rule, guarantee, p)[:, guarantee.is_required]
        groups = np.arange(p.n_rows) if rows.groups is None else rows.groups
        order = _shuffled_numbers(groups, derive_seed(self.seed, guarantee="order"))
        return ScoredRows(np.where(lacks_answer.any(axis=1), -1, scores), decisions != rows.truth, order)

    def _limit_error(self, rule: Recommendation, guarantee: Guarantee) -> Calibrated:
        fitting, held_back = (self._sample(rule, guarantee, rows) for rows in (self.fitting, self.held_back))
        threshold = risk_control.lowest_accepting_threshold(fitting, held_back, self.test)

        def measure(at: float | None) -> dict[str, float]:
            is_accepted = held_back.scores >= (np.inf if at is None else at)
            return {"automated": float(is_accepted.mean()), "error": _share(held_back.wrong, is_accepted)}

        thresholds = risk_control.candidate_thresholds(fitting.scores)
        return Calibrated(
            replace(rule, guarantee=replace(guarantee, threshold=threshold)),
            measure(threshold),
            [{"threshold": float(at), **measure(at)} for at in thresholds if at <= held_back.scores.max()],
            risk_control.growth_needed(held_back, thresholds, self.test) if threshold is None else None,
        )

    def _limit_recall(self, rule: Recommendation, guarantee: Guarantee) -> Calibrated:
        held_back = self._sample(rule, guarantee, self.held_back)
        is_positive, is_accepted = self.promise.is_counted(self.held_back.truth), held_back.scores >= 0
        positives = ScoredRows(*(column[is_positive] for column in held_back))
        # A threshold of zero would call every row positive, which decides nothing.
        threshold = risk_control.highest_recalling_threshold(positives, self.test) or None

        def measure(at: float) -> dict[str, float]:
            is_found = held_back.scores >= at
            return {"recall": _share(is_found, is_positive & is_accepted), "precision": _share(is_positive, is_found)}

        thresholds = risk_control.candidate_thresholds(positives.scores)
        curve = [{"threshold": float(at), **measure(at)} for at in thresholds]
        if threshold is None:
            shortfall = self.test.fewest_rows(self.test.delta) / max(int((is_positive & is_accepted).sum()), 1)
            # A threshold that misses no positive row passes once there are enough of them, unless it must be zero.
            return Calibrated(rule, {"automated": 0.0}, curve, 2 * shortfall if shortfall > 0.9 else None)
        gains = np.where(np.arange(len(rule.classes)) == guarantee.positive, 1 - threshold, threshold)
        rule = replace(rule, gains=gains, guarantee=replace(guarantee, threshold=threshold))
        shares = {"automated": float(is_accepted.mean()), "flagged": _share(held_back.scores >= threshold, is_accepted)}
        return Calibrated(rule, shares | measure(threshold), curve)


def _is_missing(rule: Recommendation, guarantee: Guarantee, p: Predictions) -> np.ndarray:
    return rule.combiner.consulted(p) & ~guarantee.is_given(p)


def _positive_scores(probabilities: np.ndarray, positive: int) -> np.ndarray:
    """Return the positive class's probability, as a share of the sum of it and of its strongest rival's.

    With two classes this is just its probability. A threshold on it is the same as a pair of gains.
    """
    own = probabilities[:, positive]
    return own / (own + np.delete(probabilities, positive, axis=1).max(axis=1))


def _share(is_true: np.ndarray, among: np.ndarray) -> float:
    return float(is_true[among].mean()) if among.any() else math.nan


@dataclass(frozen=True)
class GuaranteeOutcome:
    """Hold the results of calibrating a guarantee, for the report and the saved files.

    `recommended` is the result for the saved rule. `single` is the result for the best single member, which is
    calibrated to the same guarantee for comparison.
    """

    promise: Promise
    n_fitting: int
    n_calibration: int
    recommended: Calibrated
    single: Calibrated | None = None
    n_groups: int | None = None
    group_size: int | None = None
    # Set if there were too few rows to try any threshold.
    fewest_rows: int | None = None

    @property
    def rows_needed(self) -> int | None:
        """If no threshold passed but more rows may help, about how many labelled rows it would take."""
        if growth := self.recommended.more_rows:
            return int(float(f"{growth * (self.n_fitting + self.n_calibration):.2g}"))
        return self.fewest_rows

    @property
    def rules(self) -> dict[str, Calibrated]:
        return {"recommended": self.recommended} | ({"best_single": self.single} if self.single else {})

    def as_dict(self) -> dict[str, Any]:
        """Return the numbers that are stored as JSON."""
        sizes = {
            name: getattr(self, name)
            for name in ("n_fitting", "n_calibration", "n_groups", "group_size", "rows_needed")
        }
        measured = {name: {"threshold": rule.threshold, **rule.measured} for name, rule in self.rules.items()}
        return vars(self.promise) | sizes | measured
