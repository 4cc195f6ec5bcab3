"""Where a combiner breaks under an attack."""

import math
from typing import NamedTuple

import numpy as np

# A rule has broken once its error stands this far above its own clean error.
MARGIN = 0.1


class Break(NamedTuple):
    """Sorts the frailest first: by the severity at which it breaks (inf if at none), then by the harm done there."""

    severity: float
    accuracy: float
    clean_error: float

    @property
    def error(self) -> float:
        return 1 - self.accuracy

    @property
    def breaks(self) -> bool:
        return math.isfinite(self.severity)

    def is_frailer_than(self, other: "Break") -> bool:
        """At one severity, a difference within the margin ranks nothing."""
        if self.severity == other.severity:
            return self.breaks and self.error >= other.error + MARGIN
        return self.severity < other.severity


def break_point(severity: np.ndarray, error: np.ndarray) -> Break:
    """At a severity that was measured, never between two."""
    broken = np.flatnonzero(error >= error[0] + MARGIN - 1e-12)
    if not len(broken):
        return Break(math.inf, 1 - float(error.max()), float(error[0]))
    return Break(float(severity[broken[0]]), 1 - float(error[broken[0]]), float(error[0]))
