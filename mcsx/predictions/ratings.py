"""Define `Ratings`, the numbers behind the answers of a panel whose classes are ordered."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mcsx.errors import McsxError, listing
from mcsx.predictions.labels import Vocabulary, label_key
from mcsx.predictions.panel import Panel

# The gaps in a scale are filled only if it is no longer than the scale from 0 to 100.
_MAX_SCALE_LENGTH = 100


def nearest_class(label: Any) -> Any:
    """Round a fractional rating to a whole number, with halves going up. Return any other label as it is."""
    return math.floor(label + 0.5) if isinstance(label, float) and math.isfinite(label) else label


def whole_scale(classes: list[Any], answers: Iterable[Any]) -> list[Any]:
    """Return every whole number from the lowest to the highest of the classes, if those are whole numbers.

    The scale is stretched to any of the `answers` that are a little beyond its ends, as a harsh judge's may be.
    """
    if not classes or not all(type(label) is int for label in classes):
        return classes
    low, high = min(classes), max(classes)
    slack = max(1, (high - low) / 4)
    steps = [*classes, *(answer for answer in answers if type(answer) is int and low - slack <= answer <= high + slack)]
    return list(range(min(steps), max(steps) + 1)) if max(steps) - min(steps) <= _MAX_SCALE_LENGTH else steps


@dataclass(frozen=True)
class Ratings:
    """The number of each class, answer and true label of a `Panel`, in its order. An unknown true rating is NaN."""

    classes: np.ndarray
    answers: np.ndarray
    truth: np.ndarray

    @classmethod
    def of(cls, panel: Panel, order: Sequence[str] = ()) -> "Ratings":
        """Read the panel's classes as numbers. Words are numbered 1, 2, 3, … in the given `order`."""
        if panel.open:
            raise McsxError("Ordinal ratings share one scale, so they cannot be open answers. Use only one of the two.")
        keys = [label_key(label) for label in panel.classes]
        words = [key for key in keys if isinstance(key, str)]
        if words and len(order) != len(keys):
            raise McsxError(
                f"Ordinal ratings must be numbers, but the answers include {listing(words, 5)}. If such a word means "
                "no answer, name it with --abstain (in Python, abstain=). If the ratings in a table are words, list "
                "them all from lowest to highest with --classes (in Python, classes=)."
            )
        if words:
            vocabulary = Vocabulary(panel.classes)
            ordered = [vocabulary.find(label) for label in order]
            keys = [ordered.index(key) + 1 for key in keys]
        numbers = np.array(keys, dtype=float)
        return cls(numbers, numbers[panel.codes], np.append(numbers, np.nan)[panel.truth])

    @property
    def scale(self) -> tuple[float, float]:
        """The lowest and the highest rating."""
        ratings = np.concatenate([self.classes, self.answers, self.truth])
        return float(np.nanmin(ratings)), float(np.nanmax(ratings))

    def with_exact(self, answers: np.ndarray, truth: np.ndarray) -> "Ratings":
        """Replace the known ratings by the given ones, except where those are NaN."""
        return replace(
            self,
            answers=np.where(np.isnan(answers), self.answers, answers),
            truth=np.where(np.isnan(truth) | np.isnan(self.truth), self.truth, truth),
        )


def rounded_with_ratings(panel: Panel) -> tuple[Panel, Ratings]:
    """Merge the panel's classes that round to the same whole number. Return that panel, and the exact ratings."""
    exact = Ratings.of(panel)
    classes, codes = np.unique([nearest_class(number) for number in exact.classes], return_inverse=True)
    if len(classes) < 2:
        raise McsxError(f"Every rating rounds to {classes[0]}. Multiply the ratings by 10, or by more.")
    rounded = replace(panel, classes=classes, codes=codes[panel.codes], truth=np.append(codes, -1)[panel.truth])
    return rounded, replace(exact, classes=classes.astype(float))
