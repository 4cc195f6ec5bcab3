"""Run a sweep's jobs."""

from dataclasses import dataclass, field
from pathlib import Path

from mcsx.results.result import Result


@dataclass
class Outcome:
    """What a sweep's job sends home. It never raises, since Hydra would report only the first failure."""

    label: str
    out: Path
    result: Result | None = None
    failure: str | None = None
    warnings: list[str] = field(default_factory=list)
