"""Define `Recommendation`: the rule that an audit or a consensus saves, and that can be applied without pickle."""

import base64
import io
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.components import Combiner, Objective, Plan, Selection
from mcsx.components.options import with_options
from mcsx.components.registry import build
from mcsx.errors import McsxError, listing
from mcsx.fitting.combination import Combination
from mcsx.predictions import ABSTAIN, Predictions
from mcsx.predictions.frames import named_columns
from mcsx.predictions.labels import Vocabulary, as_array
from mcsx.predictions.validation import member_names
from mcsx.readers.answers import KEPT_OPTIONS, predictions_of, read_answers
from mcsx.readers.member_columns import Expected
from mcsx.readers.schema import Survey
from mcsx.readers.settings import PredictionArguments
from mcsx.readers.sheet import Sheet
from mcsx.recommendation.call_members import asked, kept_members
from mcsx.results.files import json_text, read_json, write_atomically

FORMAT = 2
FILE = "recommendation.json"
_SINCE_FORMAT_2 = ("logits", "slices", "abstain", "gains", "scored_by_probabilities", "left_out")


@dataclass(frozen=True, eq=False, repr=False)
class Recommendation:
    """Members by name, their weights and a fitted combiner, as `Audit.recommendation` holds them.

    Attributes
    ----------
    members, weights, classes, combiner
        What decides.
    soft : bool
        Whether the members gave probabilities.
    positive, logits, slices, abstain
        How the audit's files were read, and so how new ones are.
    gains : ndarray or None
        The thresholds: a row goes to the class of the highest probability times gain. A matrix holds the worth of each
        decision (column) under each truth (row).
    scored_by_probabilities : bool
        Whether the objective reads probabilities, which a submission should then hold.
    left_out : tuple of str
        The audit's other members.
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
        return predictions_of(Survey([Sheet.of_frame(columns, settings)], settings, self.expected, labelled=False))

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

    def ask(self, members: Mapping[str, Any], X: Any, slices: Any = None) -> Predictions:
        """Call each member on the rows that need it, and on no others. Give the result to `predict`.

        A member that raises an error abstains on the rows of that call, with a warning.

        Parameters
        ----------
        members : dict of str to function or classifier
            By name. A function takes some rows of X and returns their labels, a tuple of labels and confidences (or
            such a pair for each row), or rows × `classes` probabilities.
        X : array, data frame or list
            The rows, as the members take them.
        slices : array-like of shape (rows,), optional
            Needed only if the weights differ by slice.

        Returns
        -------
        Predictions
            With an abstention wherever a member was not asked.
        """
        return asked(self, kept_members(self, members), X, slices)

    def to_classifier(self, models: Mapping[str, Any]) -> Any:
        """One fitted scikit-learn classifier that asks the kept models where needed, and combines their answers.

        Parameters
        ----------
        models : dict of str to classifier
            The fitted models by member name. Those that are not kept are ignored.

        Returns
        -------
        classifier
            With `predict`, `predict_proba`, `score` and `classes_`.
        """
        from mcsx.recommendation.estimator import RecommendedClassifier

        return RecommendedClassifier(self, kept_members(self, models))

    def __repr__(self) -> str:
        return f"Recommendation({self.combiner.title()} of {', '.join(self.members)})"

    def to_json(self) -> str:
        """The text that `save` writes."""
        return json_text(
            {
                "format": FORMAT,
                "members": self.members,
                "weights": self.weights,
                "classes": self.classes,
                "soft": self.soft,
                "positive": self.positive,
                **{name: getattr(self, name) for name in _SINCE_FORMAT_2},
                "combiner": self.combiner.config(),
                "learned": encoded_state(self.combiner),
            }
        )

    def save(self, path: str | Path) -> None:
        """Write it as JSON, without pickle.

        Parameters
        ----------
        path : str or Path
            The file.
        """
        write_atomically(Path(path), self.to_json())

    @classmethod
    def load(cls, path: str | Path) -> "Recommendation":
        """Read a saved recommendation.

        Parameters
        ----------
        path : str or Path
            The file, or the folder of the audit that wrote it.
        """
        path = Path(path) / FILE if Path(path).is_dir() else Path(path)
        content = read_json(path, f"an audit's {FILE}", FORMAT)
        if "unsaved" in content:
            raise McsxError(f"'{path}' holds no recommendation. {content['unsaved']}")
        try:
            combiner = build(Combiner, content["combiner"])
            combiner.set_state(decoded_state(content["learned"]))
            weights = np.array(content["weights"], dtype=float).reshape(len(content["members"]))
            classes = Vocabulary(content["classes"]).classes
            saved = cls(tuple(content["members"]), weights, classes, combiner, content["soft"], content["positive"])
            if content["format"] < 2:
                return replace(saved, abstain=[])
            later = {name: content[name] for name in _SINCE_FORMAT_2}
            gains = None if later["gains"] is None else np.array(later["gains"], dtype=float)
            if gains is not None and (set(gains.shape) != {len(classes)} or not np.isfinite(gains).all()):
                raise ValueError("its gains do not fit its classes")
            later.update(gains=gains, left_out=tuple(later["left_out"]))
            return replace(saved, **later)
        except McsxError as error:
            raise McsxError(f"'{path}' cannot be used; install the plugin that made it. {error}") from None
        except (KeyError, TypeError, ValueError, AttributeError, EOFError) as error:
            raise McsxError(f"'{path}' is not an audit's {FILE}, or is damaged ({error}).") from None


def recommending(winner: Combination, p: Predictions, objective: Objective) -> Recommendation:
    chosen = winner.selection.apply(p.take_rows(slice(1)))
    return Recommendation(
        chosen.names,
        chosen.weights,
        p.classes,
        winner.combiner,
        soft=p.probabilities is not None,
        gains=winner.gains,
        scored_by_probabilities=objective.reads == "probabilities",
        left_out=tuple(name for name in p.names if name not in chosen.names),
        **{name: p.reading[name] for name in (*KEPT_OPTIONS, "abstain") if name in p.reading},
    )


def encoded_state(combiner: Combiner) -> dict[str, str]:
    texts = {}
    for name, value in combiner.get_state().items():
        buffer = io.BytesIO()
        try:
            np.save(buffer, np.asarray(value), allow_pickle=False)
        except ValueError:
            raise McsxError(
                f"The combiner '{combiner.name}' cannot be saved: its attribute '{name}' is not a number, a text or an "
                "array. Its author can implement get_state and set_state."
            ) from None
        texts[name] = base64.b64encode(buffer.getvalue()).decode()
    return texts


def decoded_state(texts: Mapping[str, str]) -> dict[str, Any]:
    state = {}
    for name, text in texts.items():
        content = base64.b64decode(text, validate=True)
        array = np.load(io.BytesIO(content), allow_pickle=False)
        state[name] = array if array.ndim else array.item()
    return state
