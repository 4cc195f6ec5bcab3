"""Brown's decomposition of an ensemble's information about the truth."""

from dataclasses import dataclass
from math import comb, fsum
from typing import TYPE_CHECKING

import numpy as np

from mcsx.errors import McsxError, warn
from mcsx.maths.diversity.pairs import NOISE_WARNING, count_pairs, noise_dominates, pair_sums, permutation_baseline
from mcsx.maths.information.entropy import joint_by_round
from mcsx.maths.information.orders import Interactions, plan_orders
from mcsx.predictions import Predictions, checked
from mcsx.predictions.frames import Tabular

if TYPE_CHECKING:
    import pandas as pd

# The baseline is a mean over pairs, which this many members pin down.
_BASELINE_MEMBERS = 32


@dataclass(frozen=True)
class Decomposition(Tabular):
    """What `decompose` returns: sums over members and subsets, in bits.

    Attributes
    ----------
    n_members : int
        The number of members.
    relevancy : float
        The sum of each member's I(X; Y).
    redundancy, conditional_redundancy, diversity : dict of int to float
        By order; diversity is the second less the first.
    standard_error : dict of int to float
        That of `diversity`; zero for an exact order.
    baseline : dict of str to float
        What shuffled answers read as the three terms at order 2.
    joint : float
        The plug-in joint information: the identity's left-hand side.
    saturated : bool
        Whether rows are too few for `joint` to be an estimate.
    """

    n_members: int
    relevancy: float
    redundancy: dict[int, float]
    conditional_redundancy: dict[int, float]
    diversity: dict[int, float]
    standard_error: dict[int, float]
    baseline: dict[str, float]
    joint: float
    saturated: bool

    @property
    def residual(self) -> float:
        """What the orders not computed add up to."""
        return self.joint - fsum([self.relevancy, *self.diversity.values()])

    @property
    def eq8(self) -> float:
        """Brown's pairwise approximation. It is no estimate of the joint information."""
        return self.relevancy + self.diversity.get(2, 0.0)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each order."""
        import pandas as pd

        terms = ("redundancy", "conditional_redundancy", "diversity", "standard_error")
        frame = pd.DataFrame({term: getattr(self, term) for term in terms}).rename_axis("order")
        frame["diversity_per_subset"] = [value / comb(self.n_members, k) for k, value in self.diversity.items()]
        return frame

    def _caption(self) -> str:
        return (
            f"{self.n_members} members: relevancy {self.relevancy:.4g} bits, plug-in joint information "
            f"{self.joint:.4g}{' (saturated)' if self.saturated else ''}, residual {self.residual:.4g}."
        )


def decompose(
    p: Predictions, max_order: int | None = 3, *, budget: float | None = None, seed: int = 0
) -> Decomposition:
    """Brown's decomposition: split I(X₁…X_M; Y) into relevancy and the diversity of each order.

    Parameters
    ----------
    p : Predictions
        The members' answers.
    max_order : int or None, default 3
        The highest order; None for all.
    budget : float, optional
        Subsets × rows, past which an order is sampled; one too costly even for that is refused. By default 2e9, or
        2.2e10 up to 20 members.
    seed : int, default 0
        Decides every draw.

    Returns
    -------
    Decomposition
        The terms, in bits.

    Examples
    --------
    >>> xor = mcsx.Predictions.from_labels([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])
    >>> terms = mcsx.decompose(xor)
    >>> terms.relevancy, terms.diversity[2]
    (0.0, 1.0)
    """
    members = checked(p).n_members
    if max_order is not None and (max_order < 1 or max_order != int(max_order)):
        raise McsxError(f"max_order must be a whole number of at least 1, or None for all, not {max_order}.")
    top = members if max_order is None else min(int(max_order), members)
    # Each order's redundancy, conditional redundancy and standard error.
    terms = _higher_orders(p, top, budget, seed) if top > 2 else {}
    pairs = count_pairs(p)
    baseline = {}
    if top > 1:
        matrices = (pairs.mutual_information, pairs.conditional_mutual_information)
        redundancy, conditional = (float(pair_sums(matrix)[-1]) for matrix in matrices)
        terms = {2: (redundancy, conditional, 0.0), **terms}
        baseline = _baseline(p, seed)
        if noise_dominates((conditional - redundancy) / comb(members, 2), baseline["diversity"] / comb(members, 2)):
            warn(NOISE_WARNING)
    joint = joint_by_round(p)
    return Decomposition(
        n_members=members,
        relevancy=fsum(pairs.relevancy),
        redundancy={order: term[0] for order, term in terms.items()},
        conditional_redundancy={order: term[1] for order, term in terms.items()},
        diversity={order: term[1] - term[0] for order, term in terms.items()},
        standard_error={order: term[2] for order, term in terms.items()},
        baseline=baseline,
        joint=float(joint.bits[-1]),
        saturated=joint.saturated,
    )


def _higher_orders(p: Predictions, top: int, budget: float | None, seed: int) -> dict[int, tuple[float, ...]]:
    interactions = Interactions(p)
    plan = plan_orders(p.n_members, len(interactions.rows.table), top, budget)
    terms: dict[int, tuple[float, ...]] = {}
    if plan.exact > 2:
        sums = interactions.exact(plan.exact, p.n_members)[:, -1]
        terms = {order: (*sums[:, order].tolist(), 0.0) for order in range(3, plan.exact + 1)}
    rng = np.random.default_rng(seed)
    for order, samples in plan.samples.items():
        means, errors = interactions.sampled(p.n_members, order, samples, rng) * float(comb(p.n_members, order))
        terms[order] = (float(means[0]), float(means[1]), float(errors[2]))
    if sampled := [order for order, term in terms.items() if term[2]]:
        warn(f"Orders from {sampled[0]} up are sampled: see standard_error, or raise budget for exact values.")
    return terms


def _baseline(p: Predictions, seed: int) -> dict[str, float]:
    some = np.unique(np.linspace(0, p.n_members - 1, _BASELINE_MEMBERS).round().astype(int))
    scale = comb(p.n_members, 2) / comb(len(some), 2)
    labels_alone = Predictions(p.codes, p.truth, p.classes, p.names, p.weights).take_members(some)
    redundancy, conditional = (float(pair_sums(m)[-1] * scale) for m in permutation_baseline(labels_alone, seed))
    return {
        "redundancy": redundancy,
        "conditional_redundancy": conditional,
        "diversity": conditional - redundancy,
    }
