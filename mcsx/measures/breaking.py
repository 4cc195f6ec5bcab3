"""Where a combiner breaks under an attack."""

import math
from dataclasses import dataclass

import numpy as np

# A rule has broken once its error stands this far above its own clean error.
MARGIN = 0.1


@dataclass(frozen=True, eq=False)
class Break:
    """A rule's errors by severity, read for where it breaks: at a severity that was measured, never between two."""

    severities: np.ndarray
    errors: np.ndarray

    @property
    def severity(self) -> float:
        """Infinite if it breaks at none."""
        broken = self.severities[self.errors >= self.errors[0] + MARGIN - 1e-12]
        return float(broken[0]) if len(broken) else math.inf

    @property
    def breaks(self) -> bool:
        return math.isfinite(self.severity)

    @property
    def error(self) -> float:
        """Where it breaks, or else at the last severity."""
        return self.error_at(self.severity)

    def error_at(self, severity: float) -> float:
        return float(np.interp(severity, self.severities, self.errors))

    def is_frailer_than(self, other: "Break") -> bool:
        """It must also err more there: a rule that starts badly has further to go, and is no sturdier for that."""
        gap = MARGIN if self.severity == other.severity else MARGIN / 2
        return self.breaks and self.severity <= other.severity and self.error >= other.error_at(self.severity) + gap
