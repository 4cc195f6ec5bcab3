"""Define the numbers and decisions that an audit produces."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from mcsx.components import Objective
from mcsx.jobs.audit.pricing import Pricing
from mcsx.maths.information.estimation import InformationEstimate
from mcsx.recommendation.api import Recommendation

if TYPE_CHECKING:
    pass

Verdict = Literal["shown", "likely", "none"]


@dataclass(repr=False)
class AuditOutcome:
    """What the nested cross-validation found. `Audit` adds the report, and documents each field."""

    selected: list[str]
    combiner: str
    recommendation: Recommendation
    verdict: Verdict
    best_ensemble: list[str]
    selector: str
    best_single: str
    objective: str
    goal: Objective
    n_rows: int
    n_scored: int
    keep: int
    scores: dict[str, float]
    held_out: dict[str, float]
    gain: dict[str, float]
    by_size: dict[int, float]
    more_members: dict[str, float]
    members: list[dict[str, Any]]
    duplicates: list[list[str]]
    redundancy: tuple[np.ndarray, tuple[str, ...]]
    slices: list[dict[str, Any]]
    information: InformationEstimate
    combiners: list[dict[str, Any]]
    notes: list[str]
    alike: list[dict[str, Any]] = field(default_factory=list)
    descriptions: dict[str, str] = field(default_factory=dict)
    pricing: Pricing | None = None

    @property
    def use_ensemble(self) -> bool:
        """Whether an ensemble is recommended, rather than the best single member."""
        return len(self.selected) > 1

    @property
    def reasons(self) -> dict[str, str]:
        """Why each member that is not kept was left out. `members` has a reason for those kept too."""
        return {record["member"]: record["reason"] for record in self.members if record["kept"] == "no"}
