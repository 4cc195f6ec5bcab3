"""Apply a saved decision rule to new predictions of the same members."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.components import Combiner, Plan, Selection
from mcsx.components.options import with_options
from mcsx.errors import McsxError, listing
from mcsx.fitting.combination import Combination
from mcsx.predictions import ABSTAIN, Predictions
from mcsx.predictions.frames import named_columns
from mcsx.predictions.labels import as_array
from mcsx.predictions.validation import member_names
from mcsx.readers.answers import predictions_of, read_answers
from mcsx.readers.member_columns import Expected
from mcsx.readers.schema import Schema
from mcsx.readers.settings import PredictionArguments
from mcsx.readers.sheet import Sheet


@dataclass(frozen=True, eq=False, repr=False)
class DecisionRule:
    """The members and the fitted combiner that decide new rows. `Recommendation` documents each field."""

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

    @property
    def expected(self) -> Expected:
        """What new files must be read as."""
        return Expected(self.members, self.classes, self.soft, self.left_out)

    @property
    def reading(self) -> dict[str, Any]:
        """The options with which new files are read, unless others are given."""
        slices = self.slices if "slices" in self.combiner.needs else None
        return {"positive": self.positive, "logits": self.logits, "slices": slices, "abstain": self.abstain}

    def _read(self, source: Any, options: dict[str, Any]) -> Predictions:
        in_files = isinstance(source, str | Path) or (
            isinstance(source, list | tuple) and all(isinstance(path, str | Path) for path in source)
        )
        path = source if in_files else Path("the DataFrame")
        settings = with_options(PredictionArguments, path=path, **self.reading | options)
        if in_files:
            return read_answers(settings, self.expected, labelled=False)
        columns = named_columns(source) or self._numbered(source)
        if any(np.ndim(values) == 2 for values in columns.values()):
            build = Predictions.from_logits if settings.logits else Predictions.from_probabilities
            return build(columns, None, self.classes)
        return predictions_of(Schema([Sheet.of_frame(columns, settings)], settings, self.expected, labelled=False))

    def _numbered(self, source: Any) -> dict[str, Any]:
        """An array's members are m1, m2, …, as they were if the audit was given one."""
        array, audited = as_array(source), {*self.members, *self.left_out}
        names = member_names(None, array.shape[1]) if array.ndim in (2, 3) else ()
        if not audited <= set(names) or (self.left_out and len(names) > len(audited)):
            raise McsxError(
                f"An array of shape {array.shape} does not say which member is where. Give a dict or a DataFrame "
                f"with {listing(self.members)}."
            )
        return {name: array[:, place] for place, name in enumerate(names)}

    def _prepared(self, source: Any, options: dict[str, Any]) -> Predictions:
        given = source if isinstance(source, Predictions) else self._read(source, options)
        # The new rows' truth is not needed, and may hold classes that the audit never saw.
        unlabelled = replace(given, truth=np.full(given.n_rows, ABSTAIN))
        p = replace(unlabelled.aligned(self.members, self.classes), weights=self.weights)
        # Out-of-bag rows are needed only for fitting.
        self.combiner.check(replace(Plan.of(p), out_of_bag=True))
        return p

    def predict(self, predictions: Any, **options: Any) -> np.ndarray:
        """A label for each row, by the tuned thresholds; None where every member abstains.

        Parameters
        ----------
        predictions : Predictions, data frame, dict, array or path
            New predictions by the same members.
        **options
            For reading a table, as for `read_predictions`.
        """
        p = self._prepared(predictions, options)
        return p.decode(Combination(Selection(range(p.n_members)), self.combiner, self.gains).decide(p))

    def predict_proba(self, predictions: Any, **options: Any) -> np.ndarray:
        """Rows × `classes`: the combiner's support, as shares. The thresholds play no part.

        Parameters
        ----------
        predictions : Predictions, data frame, dict, array or path
            New predictions by the same members.
        **options
            For reading a table, as for `read_predictions`.
        """
        return self.combiner.probabilities(self._prepared(predictions, options))

    def consulted(self, predictions: Any, **options: Any) -> np.ndarray:
        """Who is asked on each row. No decision depends on an answer for which this is False.

        Parameters
        ----------
        predictions : Predictions, data frame, dict, array or path
            New predictions by the same members.
        **options
            For reading a table, as for `read_predictions`.

        Returns
        -------
        ndarray of bool
            Rows × the members of `predictions`, in their order. A file's members are `members`.
        """
        p = self._prepared(predictions, options)
        by_name = dict(zip(p.names, self.combiner.consulted(p).T, strict=True))
        audited = (*self.members, *self.left_out)
        if isinstance(predictions, Predictions):
            names = list(predictions.names)
        elif isinstance(predictions, np.ndarray):
            names = list(self._numbered(predictions))
        else:
            names = [name for name in named_columns(predictions) or self.members if name in audited]
        return np.column_stack([by_name.get(name, np.zeros(p.n_rows, dtype=bool)) for name in names])
