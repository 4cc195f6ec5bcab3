"""Objectives that wrap the user's own scoring code: a scikit-learn scorer or a function."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np

from mcsx import McsxError, Outcomes, option
from mcsx.builtin.objectives.standard import PositiveClassObjective
from mcsx.components.options import load_function
from mcsx.errors import collecting_notes, error_text


def _fill_undecided(outcomes: Outcomes) -> np.ndarray:
    """Return the predicted classes, with each abstention replaced by a wrong class so that any scorer accepts it."""
    return np.where(outcomes.decisions < 0, (outcomes.truth + 1) % len(outcomes.classes), outcomes.decisions)


@dataclass
class _ExternalObjective(PositiveClassObjective):
    def _call(self, function: Callable[..., Any], outcomes: Outcomes, *arguments: Any) -> float:
        """Call the scoring function, passing `sample_weight` only if the rows' weights are not all equal."""
        weighted = {"sample_weight": outcomes.weights} if np.ptp(outcomes.weights) else {}
        try:
            # Silence warnings: the search for thresholds tries extreme decisions, for which scores can be undefined.
            with collecting_notes(), np.errstate(all="ignore"):
                return float(function(*arguments, **weighted))
        except Exception as error:
            raise McsxError(
                f"The objective '{self.label()}' failed on these predictions. {error_text(error)}"
            ) from error


@dataclass(kw_only=True)
class Scorer(_ExternalObjective):
    """Any scikit-learn scorer. You can also give the scorer's name directly, as in `--objective f1_weighted`."""

    name = "scorer"
    example = {"scorer": "f1_weighted"}
    scorer: Any = option(help="The name of a scikit-learn scorer, or a scorer created by sklearn.metrics.make_scorer.")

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

        return self.scorer if isinstance(self.scorer, str) else _function_name(score_function(self._scorer))

    def score(self, outcomes: Outcomes) -> float:
        from mcsx.builtin.objectives.sklearn_scorers import StoredPredictions

        labels = outcomes.classes
        if isinstance(self.scorer, str):
            # scikit-learn's named scorers treat the label 1 as positive, so renumber the classes to match.
            labels = np.arange(len(labels))
            if len(labels) == 2 and self._positive_index(outcomes.classes) == 0:
                labels = labels[::-1]
        order = np.argsort(labels)
        model = StoredPredictions(labels[order], labels[_fill_undecided(outcomes)], outcomes.probabilities[:, order])
        return self._call(self._scorer, outcomes, model, outcomes.probabilities, labels[outcomes.truth])


@dataclass(kw_only=True)
class Function(_ExternalObjective):
    """Your own scoring function, which takes the true labels and the predictions, like those in sklearn.metrics."""

    name = "function"
    example = {"function": "sklearn.metrics:accuracy_score"}
    function: Any = option(help="The scoring function itself, or its location as module:name or file.py:name.")
    takes: Literal["labels", "probabilities"] | None = option(
        None,
        "Whether the function's second argument is predicted labels or probabilities. By default it is probabilities "
        "if the argument's name contains 'prob' or 'score'.",
    )
    better: Literal["higher", "lower"] | None = option(
        None,
        "Whether a higher or a lower value is better. By default, `mcsx audit` calls the function on correct "
        "predictions and on wrong ones, and compares the two values.",
    )

    @cached_property
    def _function(self) -> Callable[..., Any]:
        return load_function(self.function)

    @property
    def direction(self) -> str:  # type: ignore[override]
        return self.better or "higher"

    @cached_property
    def reads(self) -> str:  # type: ignore[override]
        parameters = list(inspect.signature(self._function).parameters)
        if self.takes:
            takes_probabilities = self.takes == "probabilities"
        else:
            takes_probabilities = len(parameters) > 1 and bool(re.search("prob|score", parameters[1]))
        return "probabilities" if takes_probabilities else "decisions"

    def label(self) -> str:
        return _function_name(self._function)

    def score(self, outcomes: Outcomes) -> float:
        if self.reads == "decisions":
            predicted = outcomes.classes[_fill_undecided(outcomes)]
        elif len(outcomes.classes) == 2:
            predicted = outcomes.probabilities[:, self._positive_index(outcomes.classes)]
        else:
            predicted = outcomes.probabilities
        function = self._function
        if len(outcomes.classes) == 2 and "pos_label" in inspect.signature(function).parameters:
            positive = outcomes.classes[self._positive_index(outcomes.classes)]
            # If the user already fixed pos_label with functools.partial, the user's value wins.
            keywords = {"pos_label": positive} | getattr(function, "keywords", {})
            function = partial(function, **keywords)
        return self._call(function, outcomes, outcomes.classes[outcomes.truth], predicted)


def _function_name(function: Any) -> str:
    """Return a function's name for use in metric names, or "score" if it has no plain name, as with a lambda."""
    unwrapped = getattr(function, "func", function)  # A functools.partial keeps its function in `func`.
    name = getattr(unwrapped, "__name__", "")
    return name if name.isidentifier() and name.isascii() else "score"
