"""The base class of `Recommendation`, which applies a saved rule to new predictions from the same members."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.components import Combiner, Plan
from mcsx.components.objective import best_decisions
from mcsx.components.options import build_settings
from mcsx.errors import McsxError, counted, listing, warn
from mcsx.predictions import ABSTAIN, Predictions
from mcsx.predictions.frames import named_columns
from mcsx.predictions.labels import as_array
from mcsx.predictions.normalising import Normalise, normalise_name
from mcsx.predictions.panel import Panel
from mcsx.predictions.samples import count_drawn
from mcsx.predictions.validation import member_names
from mcsx.readers.answers import build_predictions, read_answers, read_sheets
from mcsx.readers.member_columns import Expected
from mcsx.readers.open_answers import normalise_option
from mcsx.readers.schema import Schema
from mcsx.readers.settings import RatingArguments, TableSettings
from mcsx.recommendation.baseline import Baseline
from mcsx.recommendation.fallbacks import Fallbacks, Routing
from mcsx.recommendation.guarantee import DEFERS_EVERY_ROW, Guarantee

# A member's missing answers are reported if it answers this much less often than in the audit, beyond chance.
_NOTABLE_DROP = 0.1
_SIGNIFICANCE = 0.001


def _answers_less_often(n_given: np.ndarray, n_needed: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Return a mask of the members that give clearly less than the share `rates` of the answers that are needed."""
    from scipy.special import bdtr

    is_rarer = n_given < (rates - _NOTABLE_DROP) * n_needed
    return is_rarer & (bdtr(n_given, n_needed, rates) < _SIGNIFICANCE / len(rates))


def _lacks_an_answer(panel: Panel, is_required: np.ndarray) -> np.ndarray:
    """Return a mask of the rows that some of the members in the mask `is_required` do not answer."""
    return np.bincount(panel.rows, is_required[panel.members], len(panel.truth)) < is_required.sum()


@dataclass(frozen=True, eq=False, repr=False)
class DecisionRule:
    """A saved way to label new rows: which members to use, and a fitted combiner for their answers.

    The fields are documented in the subclass `Recommendation`.
    """

    members: tuple[str, ...]
    weights: np.ndarray
    classes: np.ndarray
    combiner: Combiner
    soft: bool = False
    positive: str | None = None
    logits: bool = False
    slices: str | None = None
    gains: np.ndarray | None = None
    scored_by_probabilities: bool = False
    left_out: tuple[str, ...] = ()
    abstain: list[str] | None = None
    layout: dict[str, list[str]] | None = None
    answer_rates: np.ndarray | None = None
    guarantee: Guarantee | None = None
    fallbacks: Fallbacks | None = None
    gives_confidences: tuple[str, ...] | None = None
    baseline: Baseline | None = None
    normalise: Normalise | None = None
    n_samples: np.ndarray | None = None

    @property
    def open(self) -> bool:
        """Whether the rule is for open answers, where each row has its own possible answers."""
        return self.normalise is not None

    @property
    def expected(self) -> Expected:
        """The members, classes and kind of answers (labels or probabilities) to expect when reading new files."""
        return Expected(self.members, self.classes, self.soft, self.left_out, self.layout or {})

    @property
    def reading(self) -> dict[str, Any]:
        """The default options for reading new files, taken from the way that the audited files were read."""
        slices = self.slices if "slices" in self.combiner.needs else None
        options = {"positive": self.positive, "logits": self.logits, "slices": slices, "abstain": self.abstain}
        if self.n_samples is not None or "samples" in (self.layout or {}):
            options["samples"] = True
        if "ratings" in (self.layout or {}):
            options["ordinal"] = True
        return options | ({"open": True, "normalise": self.normalise} if self.open else {})

    def _read(self, source: Any, options: dict[str, Any]) -> Predictions:
        """Read new predictions from files, a data frame, a dict of columns or an array."""
        in_files = isinstance(source, str | Path) or (
            isinstance(source, list | tuple) and all(isinstance(path, str | Path) for path in source)
        )
        path = source if in_files else Path("the DataFrame")
        settings = build_settings(RatingArguments, path=path, **self.reading | options)
        if in_files:
            return read_answers(settings, self.expected, labelled=False)
        columns = named_columns(source) or self._name_array_columns(source)
        if not self.open and any(np.ndim(values) == 2 for values in columns.values()):
            build = Predictions.from_logits if settings.logits else Predictions.from_probabilities
            return build(columns, None, self.classes)
        sheets = read_sheets(settings, self.expected, {settings.paths[0]: columns})
        return build_predictions(Schema(sheets, settings, self.expected, labelled=False))

    def _name_array_columns(self, source: Any) -> dict[str, Any]:
        """Return an array's columns in a dict with the keys m1, m2, …, as `mcsx.audit` names them.

        Raise an error if the audited members had other names, or if the number of columns does not fit them.
        """
        array = np.array(source, dtype=object) if self.open else as_array(source)
        audited = {*self.members, *self.left_out}
        names = member_names(None, array.shape[1]) if array.ndim in (2, 3) else ()
        if not audited <= set(names) or (self.left_out and len(names) > len(audited)):
            raise McsxError(
                f"The columns of an array of shape {array.shape} cannot be matched to the audited members. Give a dict "
                f"or a DataFrame with the columns {listing(self.members)}."
            )
        return {name: array[:, index] for index, name in enumerate(names)}

    def _prepare(self, source: Any, options: dict[str, Any]) -> Predictions:
        """Read the new predictions if necessary, and put their members and classes in this rule's order."""
        given = source if isinstance(source, Predictions) else self._read(source, options)
        self._check_kind(given)
        # Drop any true labels: they are not needed, and may include classes that the audit never saw.
        has_true_labels = given.truth.max(initial=ABSTAIN) != ABSTAIN
        p = replace(given, truth=np.full(given.n_rows, ABSTAIN)) if has_true_labels else given
        if p.names != self.members or not np.array_equal(p.classes, self.classes):
            p = p.aligned(self.members, self.classes)
        p = replace(p, classes=p.classes if self.open else self.classes, weights=self.weights)
        self._check_needs(p)
        return p

    def _check_needs(self, p: Predictions) -> None:
        # Skip the check for out-of-bag rows, because a combiner needs them only while it is being fitted.
        self.combiner.check(replace(Plan.of(p), out_of_bag=True))

    def _check_kind(self, p: Predictions) -> None:
        """Raise an error unless new predictions are open answers if the audited ones were, and are normalised alike."""
        if p.open != self.open:
            kind, builder = ("open answers", "from_answers") if self.open else ("classes", "from_labels")
            raise McsxError(f"This recommendation is for {kind}. Build the predictions with Predictions.{builder}.")
        if "normalise" in p.reading:
            self._check_normalise(p.reading["normalise"])

    def _check_normalise(self, normalise: Normalise) -> None:
        saved, used = normalise_name(self.normalise or normalise), normalise_name(normalise)
        if saved != used:
            raise McsxError(
                f"This recommendation normalises answers with {saved!r}, but the option normalise is {used!r}. Give "
                "the same option or function as when the recommendation was made, or make a new recommendation."
            )

    def _check_files(self, files: TableSettings) -> None:
        """Raise an error if the user's options would read new files as another kind of answers than the rule's."""
        if files.is_open != self.open:
            raise McsxError("The recommendation says whether the answers are open. Leave out the option open.")
        if self.open:
            self._check_normalise(normalise_option(files))

    @property
    def _known_answer_rates(self) -> np.ndarray | None:
        """The members' answer rates. A rate is 1 only if the member also answered the guarantee's calibration rows."""
        if self.guarantee is None or self.answer_rates is None:
            return self.answer_rates
        return np.minimum(self.answer_rates, self.guarantee.answer_rates)

    def _route(self, source: Any, options: dict[str, Any]) -> Routing:
        """Read the new predictions if necessary, and assign each row to the combiner or to a fallback."""
        given = source if isinstance(source, Predictions) else self._read(source, options)
        return Routing(self._prepare(given, options), given, self.combiner, self.fallbacks, self._known_answer_rates)

    def _route_to_predict(self, source: Any, options: dict[str, Any]) -> Routing:
        routing = self._route(source, options)
        is_needed = routing.is_needed
        if (is_needed & ~routing.p.answered).any():
            self._warn_of_missing_answers((is_needed & routing.p.answered).sum(axis=0), is_needed.sum(axis=0))
        self._warn_of_other_sample_counts(self._has_other_sample_count(routing.p).sum(axis=0) > 0)
        return routing

    def _warn_of_other_sample_counts(self, differs: np.ndarray) -> None:
        """Warn about the members that the mask `differs` marks."""
        if differs.any():
            warn(
                f"The number of samples of {listing(np.array(self.members)[differs])} in the new rows is outside the "
                "range that the rule was made for. The rule still predicts, but its measured scores and any guarantee "
                "do not apply to those rows. With fewer samples, its confidence is too high."
            )

    def _is_other_sample_count(self, counts: np.ndarray | int, members: np.ndarray | slice) -> np.ndarray:
        """Return a mask of the `counts` that are below or above the numbers of samples that the rule was made for."""
        ranges = np.ones((len(self.members), 2), int) if self.n_samples is None else self.n_samples
        fewest, most = ranges[members].T
        return (counts < fewest) | (counts > most)

    def _has_other_sample_count(self, p: Predictions) -> np.ndarray:
        """Return a rows × members mask of the answers that come from fewer or more samples than any audited answer."""
        return p.answered & self._is_other_sample_count(1 if p.samples is None else count_drawn(p.samples), slice(None))

    def _warn_of_missing_answers(self, n_given: np.ndarray, n_needed: np.ndarray) -> None:
        """Warn about the members that give too few of the answers that the rule needs. Each count is per member."""
        if self.combiner.implements("consulted"):
            # A cascade is given only the answers that it asks for, so any gap may be a call that was skipped.
            is_lacking = n_given < n_needed
        elif self.answer_rates is None:
            is_lacking = n_given == 0
        else:
            is_lacking = _answers_less_often(n_given, n_needed, self.answer_rates)
        gaps = [
            f"{self.members[member]} on {n_needed[member] - n_given[member]:,} of {counted(n_needed[member], 'row')}"
            for member in np.flatnonzero(is_lacking)
        ]
        if gaps:
            warn(
                f"The recommendation needs answers that are missing: {listing(gaps)}. Those rows were labelled without "
                "them, so the labels may be much less accurate than measured. Supply the answers, or make a new "
                "recommendation without these members."
            )

    def predict(self, predictions: Any, *, warn_deferred: bool = True, **options: Any) -> np.ndarray:
        """Predict a label for each row, using the tuned decision thresholds if there are any.

        The label is None for a row on which every member abstains. Under a `guarantee`, a deferred row gets a best
        guess that the guarantee does not cover, and this causes a warning.

        Parameters
        ----------
        predictions : Predictions, data frame, dict, array or path
            The members' predictions for the new rows. Members are matched by name.
        warn_deferred : bool, default True
            Whether to warn if some rows are deferred. Set it to False if you check `accepts` yourself.
        **options
            Options for reading a file or a table, as in `read_predictions`.
        """
        return self._labels(self._route_to_predict(predictions, options), warn_deferred)

    def _labels(self, routing: Routing, warn_deferred: bool = True) -> np.ndarray:
        decisions = routing.decide(self.gains)
        if warn_deferred and self.guarantee and not self._accepts(routing, decisions).all():
            # The text holds no count, so that Python shows it once, and not for every batch.
            warn(
                "Some of these labels are only guesses: the rule defers those rows to a person, and its guarantee does "
                "not cover them. Find them with the recommendation's `accepts`, and pass warn_deferred=False to its "
                "`predict`. With a classifier, call `predict_frame`, which has the column 'deferred'."
            )
        return routing.p.decode(decisions)

    def predict_proba(self, predictions: Any, **options: Any) -> np.ndarray:
        """Predict class probabilities, with a row for each new row and a column for each class in `classes`.

        These are the combiner's class scores, scaled to sum to one. The decision thresholds do not affect them.
        They are NaN in a row that no member answers.

        Parameters
        ----------
        predictions : Predictions, data frame, dict, array or path
            The members' predictions for the new rows. Members are matched by name.
        **options
            Options for reading a file or a table, as in `read_predictions`.
        """
        return self._class_probabilities(self._route_to_predict(predictions, options))

    def _class_probabilities(self, routing: Routing) -> np.ndarray:
        if self.open:
            raise McsxError("Open answers have no classes to give probabilities for. Use the method confidence.")
        return routing.probabilities()

    def confidence(self, predictions: Any, **options: Any) -> np.ndarray:
        """Return the probability that the combiner gives to each row's prediction, or NaN if no member answers.

        For open answers, a trained combiner allows for the chance that no member gave the true answer.

        Parameters
        ----------
        predictions : Predictions, data frame, dict, array or path
            The members' predictions for the new rows. Members are matched by name.
        **options
            Options for reading a file or a table, as in `read_predictions`.
        """
        routing = self._route_to_predict(predictions, options)
        return routing.probabilities()[np.arange(routing.p.n_rows), routing.decide(self.gains)]

    def accepts(self, predictions: Any, **options: Any) -> np.ndarray:
        """Return True for each row that the rule may decide, and False for each row to send to a person.

        The `guarantee` is about the accepted rows only. A row is deferred if the rule is not confident enough, if it is
        `degraded`, or if it lacks an answer or a confidence that was never missing in the audit. The other rows of the
        batch play no part. A rule without a guarantee accepts every row that it can label.

        Parameters
        ----------
        predictions : Predictions, data frame, dict, array or path
            The members' predictions for the new rows. Members are matched by name.
        **options
            Options for reading a file or a table, as in `read_predictions`.
        """
        routing = self._route(predictions, options)
        return self._accepts(routing, routing.decide(self.gains))

    def _accepts(self, routing: Routing, decisions: np.ndarray) -> np.ndarray:
        if self.guarantee is None:
            return decisions != ABSTAIN
        is_needed, is_given = routing.is_needed, self.guarantee.is_given(routing.p)
        is_missing = is_needed & ~is_given
        # A degraded row is deferred anyway, so its gaps do not put the guarantee at risk.
        counted_rows = ~routing.degraded
        self._warn_of_void_guarantee((is_needed & is_given)[counted_rows].sum(0), is_needed[counted_rows].sum(0))
        is_complete = ~is_missing[:, self.guarantee.is_required].any(axis=1)
        is_complete &= ~(is_needed & self._has_other_sample_count(routing.p)).any(axis=1)
        return is_complete & ~routing.degraded & self.guarantee.is_sure(routing.probabilities(), decisions)

    def _decide_panel(self, panel: Panel) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the decisions, the probabilities and the accepted rows, from a sparse table of answers."""
        probabilities = self.combiner.panel_support(panel)
        best = panel.decide(probabilities) if self.gains is None else best_decisions(probabilities, self.gains)
        n_rows, n_members, _ = panel.shape
        decisions = np.where(np.bincount(panel.rows, minlength=n_rows) > 0, best, ABSTAIN)
        counts = 1 if panel.n_samples is None else panel.n_samples[panel.rows, panel.members]
        differs = self._is_other_sample_count(counts, panel.members)
        self._warn_of_other_sample_counts(np.bincount(panel.members[differs], minlength=n_members) > 0)
        if self.guarantee is None:
            return decisions, probabilities, decisions != ABSTAIN
        self._warn_of_void_guarantee(np.bincount(panel.members, minlength=n_members), np.full(n_members, n_rows))
        is_complete = ~_lacks_an_answer(panel, self.guarantee.is_required)
        is_complete[panel.rows[differs]] = False
        return decisions, probabilities, is_complete & self.guarantee.is_sure(probabilities, decisions)

    def _degraded_in_panel(self, panel: Panel) -> np.ndarray | None:
        rates = self._known_answer_rates
        return None if rates is None else _lacks_an_answer(panel, rates == 1)

    def _warn_of_void_guarantee(self, n_given: np.ndarray, n_needed: np.ndarray) -> None:
        """Warn if the guarantee covers no row, or if it covers gaps that have become common. Counts are per member."""
        assert self.guarantee is not None
        if self.guarantee.threshold is None:
            warn(DEFERS_EVERY_ROW)
        elif (n_given < n_needed).any():
            is_rarer = _answers_less_often(n_given, n_needed, np.array(self.guarantee.answer_rates))
            if names := [self.members[member] for member in np.flatnonzero(is_rarer & ~self.guarantee.is_required)]:
                warn(
                    f"The guarantee may not hold on these rows, because answers of {listing(names)} are missing far "
                    "more often than in the audit. Supply the answers, or audit again on rows like these."
                )

    def degraded(self, predictions: Any, **options: Any) -> np.ndarray:
        """Return True for each row on which a member that the rule needs is down.

        A member is down if its call in `ask` failed, or if it gives no answer although it answered every audited row.
        Such a row is decided by a fallback, so the audit's scores and the guarantee do not apply to it.

        Parameters
        ----------
        predictions : Predictions, data frame, dict, array or path
            The members' predictions for the new rows. Members are matched by name.
        **options
            Options for reading a file or a table, as in `read_predictions`.
        """
        return self._route(predictions, options).degraded

    def consulted(self, predictions: Any, **options: Any) -> np.ndarray:
        """Return a mask of the members whose answers are needed to predict each row.

        A cascade asks the members one at a time and stops once it is confident, so it may not need them all.
        A False entry means that the member in that column has no effect on that row's prediction.

        Parameters
        ----------
        predictions : Predictions, data frame, dict, array or path
            The members' predictions for the new rows. Members are matched by name.
        **options
            Options for reading a file or a table, as in `read_predictions`.

        Returns
        -------
        ndarray of bool
            One row per new row, and one column per member of `predictions`, in the same order. If `predictions` is a
            file, the columns are those of `self.members`.
        """
        routing = self._route(predictions, options)
        audited = (*self.members, *self.left_out)
        if isinstance(predictions, Predictions):
            names = list(predictions.names)
        elif isinstance(predictions, np.ndarray):
            names = list(self._name_array_columns(predictions))
        else:
            names = [name for name in named_columns(predictions) or self.members if name in audited]
        return np.column_stack([routing.needs(name) for name in names])
