"""Define `Recommendation`: the rule that an audit or a consensus gives, saved as JSON without pickle."""

import base64
import io
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.components import Combiner, Objective
from mcsx.components.registry import build
from mcsx.errors import McsxError
from mcsx.fitting.combination import Combination
from mcsx.predictions import Predictions
from mcsx.predictions.labels import Vocabulary
from mcsx.readers.answers import KEPT_OPTIONS
from mcsx.recommendation.call_members import asked, kept_members
from mcsx.recommendation.rule import DecisionRule
from mcsx.results.files import json_text, read_json, write_atomically

FORMAT = 2
FILE = "recommendation.json"
_SINCE_FORMAT_2 = ("logits", "slices", "abstain", "gains", "scored_by_probabilities", "left_out")


@dataclass(frozen=True, eq=False, repr=False)
class Recommendation(DecisionRule):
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
        """Write it as JSON, without pickle."""
        write_atomically(Path(path), self.to_json())

    @classmethod
    def load(cls, path: str | Path) -> "Recommendation":
        """Read a saved recommendation from its file, or from the folder of the audit that wrote it."""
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
