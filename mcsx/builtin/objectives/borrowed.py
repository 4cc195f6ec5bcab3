"""Objectives that the user brings: a scikit-learn scorer, or a function."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np

from mcsx import McsxError, Outcomes, option
from mcsx.builtin.objectives.standard import OfOneClass
from mcsx.errors import collecting_notes, located


def _decided(outcomes: Outcomes) -> np.ndarray:
    """Others' code knows no undecided row, so it is given a wrong class."""
    return np.where(outcomes.decisions < 0, (outcomes.truth + 1) % len(outcomes.classes), outcomes.decisions)


@dataclass
class _Borrowed(OfOneClass):
    def _call(self, function: Callable[..., Any], outcomes: Outcomes, *arguments: Any) -> float:
        weighted = {"sample_weight": outcomes.weights} if np.ptp(outcomes.weights) else {}
        try:
            # A search for thresholds passes through decisions on which scores are ill-defined.
            with collecting_notes(), np.errstate(all="ignore"):
                return float(function(*arguments, **weighted))
        except Exception as error:
            raise McsxError(f"The objective '{self.label()}' fails on these predictions. {located(error)}") from error


@dataclass(kw_only=True)
class Scorer(_Borrowed):
    """Any scikit-learn scorer. Its name alone will do for an objective, as in `--objective f1_weighted`."""

    name = "scorer"
    example = {"scorer": "f1_weighted"}
    scorer: Any = option(help="Its name, or what make_scorer returns.")

    @cached_property
    def _scorer(self) -> Any:
        from sklearn.metrics import get_scorer

        return get_scorer(self.scorer)

    @property
    def reads(self) -> str:  # type: ignore[override]
        from mcsx.builtin.objectives.sklearn_scorers import reads_decisions

        return "decisions" if reads_decisions(self._scorer) else "probabilities"

    def label(self) -> str:
        from mcsx.builtin.objectives.sklearn_scorers import score_function

        return self.scorer if isinstance(self.scorer, str) else _name_of(score_function(self._scorer))

    def score(self, outcomes: Outcomes) -> float:
        from mcsx.builtin.objectives.sklearn_scorers import Replay

        labels = outcomes.classes
        if isinstance(self.scorer, str):
            # A scorer by name looks for the class 1.
            labels = np.arange(len(labels))
            if len(labels) == 2 and self._positive(outcomes.classes) == 0:
                labels = labels[::-1]
        order = np.argsort(labels)
        model = Replay(labels[order], labels[_decided(outcomes)], outcomes.probabilities[:, order])
        return self._call(self._scorer, outcomes, model, outcomes.probabilities, labels[outcomes.truth])


@dataclass(kw_only=True)
class Function(_Borrowed):
    """A function of the true labels and the predicted ones, or the probabilities, like those of sklearn.metrics."""

    name = "function"
    example = {"function": "sklearn.metrics:accuracy_score"}
    function: Any = option(help="The function, or where it is: module:name or file.py:name.")
    takes: Literal["labels", "probabilities"] | None = option(
        None, "Its second argument; by default probabilities if that has prob or score in its name."
    )
    better: Literal["higher", "lower"] | None = option(
        None, "Which is better; by default an audit sees how it scores the truth itself."
    )

    @cached_property
    def _function(self) -> Callable[..., Any]:
        import pkgutil
        import runpy

        if callable(self.function):
            return self.function
        place, _, name = str(self.function).rpartition(":")
        try:
            return runpy.run_path(place)[name] if place.endswith(".py") else pkgutil.resolve_name(self.function)
        except (ImportError, OSError, KeyError, AttributeError, ValueError) as error:
            raise McsxError(
                f"The function '{self.function}' is not found ({error}). Give module:name or file.py:name."
            ) from None

    @property
    def direction(self) -> str:  # type: ignore[override]
        return self.better or "higher"

    @cached_property
    def reads(self) -> str:  # type: ignore[override]
        second = "".join(list(inspect.signature(self._function).parameters)[1:2])
        takes_probabilities = self.takes == "probabilities" if self.takes else re.search("prob|score", second)
        return "probabilities" if takes_probabilities else "decisions"

    def label(self) -> str:
        return _name_of(self._function)

    def score(self, outcomes: Outcomes) -> float:
        if self.reads == "decisions":
            said = outcomes.classes[_decided(outcomes)]
        elif len(outcomes.classes) == 2:
            said = outcomes.probabilities[:, self._positive(outcomes.classes)]
        else:
            said = outcomes.probabilities
        function = self._function
        if len(outcomes.classes) == 2 and "pos_label" in inspect.signature(function).parameters:
            chosen = {"pos_label": outcomes.classes[self._positive(outcomes.classes)]}
            function = partial(function, **chosen | getattr(function, "keywords", {}))
        return self._call(function, outcomes, outcomes.classes[outcomes.truth], said)


def _name_of(function: Any) -> str:
    name = getattr(getattr(function, "func", function), "__name__", "")
    return name if name.isidentifier() and name.isascii() else "score"
