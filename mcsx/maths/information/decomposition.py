"""Compute Brown's decomposition of an ensemble's information into interactions among subsets of each size."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import combinations, pairwise
from math import comb, fsum
from typing import TYPE_CHECKING

import numpy as np

from mcsx.errors import McsxError, warn
from mcsx.maths.diversity.pairs import (
    NOISE_WARNING,
    count_pairs,
    noise_dominates,
    own_symbols,
    pair_sums,
    permutation_baseline,
)
from mcsx.maths.information.entropy import FixedPoint, bounds_of, class_counts, joint_by_round
from mcsx.predictions import Predictions, checked
from mcsx.predictions.frames import Tabular

if TYPE_CHECKING:
    import pandas as pd

# Budgets are in subsets × rows. Small ensembles get enough for all their orders.
BUDGET = 2e9
SMALL_ENSEMBLE, SMALL_BUDGET = 20, 2.2e10
MOST_SAMPLES, FEWEST_SAMPLES = 1000, 30
# A row of the walk costs about as much as this many popcounts.
_WORDS_PER_ROW = 2


@dataclass(frozen=True)
class OrderPlan:
    """Orders up to `exact` are walked in full; each higher one is given a number of sampled subsets."""

    exact: int
    samples: dict[int, int]


def plan_orders(n_members: int, n_rows: int, max_order: int, budget: float | None, option: str = "") -> OrderPlan:
    """`option` prefixes the names of max_order and budget in the refusal."""
    if budget is None:
        budget = SMALL_BUDGET if n_members <= SMALL_ENSEMBLE else BUDGET
    exact = 2
    # Even a table of a few rows costs something for each subset.
    while exact < max_order and sum(comb(n_members, k) for k in range(exact + 2)) * (n_rows + 16) <= budget:
        exact += 1
    samples = {}
    for order in range(exact + 1, max_order + 1):
        affordable = int(budget) // (2**order * (n_rows + 16) * (max_order - exact))
        samples[order] = min(MOST_SAMPLES, affordable, comb(n_members, order))
        if samples[order] < min(FEWEST_SAMPLES, comb(n_members, order)):
            raise McsxError(
                f"Orders up to {max_order} of {n_members} members on {n_rows:,} distinct rows are past the budget of "
                f"{budget:.0e} subsets × rows, even when sampled. Lower {option}max_order, "
                f"use fewer members, or raise {option}budget."
            )
    return OrderPlan(min(exact, max_order), samples)


@dataclass(frozen=True)
class DistinctRows:
    """Rows × members codes sorted by class, each distinct row of a class once, with its count."""

    table: np.ndarray
    weights: np.ndarray
    class_bounds: np.ndarray

    @classmethod
    def of(cls, p: Predictions) -> "DistinctRows":
        rows = np.ascontiguousarray(np.column_stack([p.known_truth(), p.codes]))
        _, first, weights = np.unique(rows.view(f"V{rows[0].nbytes}").ravel(), return_index=True, return_counts=True)
        order = np.argsort(p.truth[first], kind="stable")
        kept = first[order]
        return cls(
            np.ascontiguousarray(p.codes[kept]),
            weights[order].astype(np.uint32),
            bounds_of(np.bincount(p.truth[kept])),
        )


def _bit_planes(p: Predictions, distinct_rows: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Members × symbols × words, and where each class's words start; None if the walk would be quicker."""
    counts = class_counts(p)
    word_bounds = bounds_of(-(-counts // 64))
    own = own_symbols(p, 1)
    size = own.max() + 1
    if size**3 * (word_bounds[-1] + p.n_classes) > _WORDS_PER_ROW * distinct_rows:
        return None
    order = np.argsort(p.truth, kind="stable")
    places = np.arange(p.n_rows) + np.repeat(64 * word_bounds[:-1] - bounds_of(counts)[:-1], counts)
    planes, bits = np.zeros((p.n_members, size, word_bounds[-1]), np.uint64), np.zeros(64 * word_bounds[-1], bool)
    for member, codes in enumerate(p.codes.T):
        symbols = own[member, codes[order] + 1]
        for symbol in range(size):
            bits[places] = symbols == symbol
            planes[member, symbol] = np.packbits(bits).view(np.uint64)
    return planes, word_bounds


class Interactions:
    """Σ I({T}) and Σ I({T} | Y) over subsets T of one ensemble's members."""

    def __init__(self, p: Predictions) -> None:
        self.rows = DistinctRows.of(p)
        self._p, self._n_classes = p, p.n_classes
        self._fixed = FixedPoint(p.n_rows)
        self._starts = [
            (np.array([0, len(self.rows.weights)]), int(self._fixed.nlogn[-1])),
            (self.rows.class_bounds, self._fixed.of(class_counts(p))),
        ]

    def exact(self, depth: int, first_round: int = 2) -> np.ndarray:
        """[unconditional or conditional, round, order], for the rounds from `first_round` and orders up to `depth`."""
        members = self._p.n_members
        planes = _bit_planes(self._p, len(self.rows.table)) if depth == 3 else None
        by_side = self._walked(depth) if planes is None else self._counted(*planes)
        result = np.zeros((2, members, depth + 1))
        for side, (parts, (_, uncut)) in enumerate(zip(by_side, self._starts, strict=True)):
            sums = _whole(np.cumsum(parts, axis=0))
            for size in range(first_round, members + 1):
                for order in range(2, min(size, depth) + 1):
                    result[side, size - 1, order] = self._order(sums[size - 1], uncut, size, order)
        return result

    def _summed(self, walk: Callable[[int, int], np.ndarray], work: int) -> np.ndarray:
        """Over all lowest members. The first head the most subsets, so they get a task each and later ones share."""
        from mcsx.maths import kernels

        members = self._p.n_members
        spaced = np.linspace(0, members, 2 + min(members, work // 10**6)).astype(int).tolist()
        cuts = sorted({*range(min(members, 4)), *spaced})
        return np.sum(kernels.in_threads(lambda roots: walk(*roots), pairwise(cuts), work), axis=0)

    def _walked(self, depth: int) -> list[np.ndarray]:
        n_rows, members = self.rows.table.shape
        walk, work = self._walker(self.rows.table, depth), sum(comb(members, k) for k in range(depth + 1)) * n_rows
        return [self._summed(partial(walk, start), work) for start, _ in self._starts]

    def _counted(self, planes: np.ndarray, word_bounds: np.ndarray) -> list[np.ndarray]:
        from mcsx.maths import kernels

        walk = partial(kernels.walk_triples, planes, word_bounds, self._fixed.nlogn)
        sums = self._summed(walk, comb(len(planes), 3) * planes[0].size)
        return [sums[:, :, 0], sums[:, :, 1]]

    def sampled(self, members: int, order: int, samples: int, rng: np.random.Generator) -> np.ndarray:
        """[mean or standard error, unconditional, conditional or their difference], per subset."""
        from mcsx.maths import kernels

        everything = comb(members, order) <= samples
        subsets = (
            list(combinations(range(members), order))
            if everything
            else [rng.choice(members, order, replace=False) for _ in range(samples)]
        )

        def interaction(subset: np.ndarray) -> list[float]:
            walk = self._walker(np.ascontiguousarray(self.rows.table[:, subset]), order)
            return [
                self._order(_whole(walk(start, 0, order).sum(axis=0)), uncut, order, order)
                for start, uncut in self._starts
            ]

        values = np.array(kernels.in_threads(interaction, subsets, 100 * 2**order * len(self.rows.table)))
        values = np.column_stack([values, values[:, 1] - values[:, 0]])
        error = np.zeros(3) if everything else values.std(axis=0, ddof=1) / np.sqrt(samples)
        return np.array([values.mean(axis=0), error])

    def _walker(self, table: np.ndarray, depth: int) -> Callable[[np.ndarray, int, int], np.ndarray]:
        """The walk over this table's subsets, given the starting partition and a range of lowest members."""
        from mcsx.maths import kernels

        weights, nlogn = self.rows.weights, self._fixed.nlogn
        bits, packed = len(nlogn).bit_length(), np.empty((0, 0), np.uint64)
        if bits * (self._n_classes + 1) <= 64:
            packed = weights[:, None].astype(np.uint64) << ((table + 1) * bits).astype(np.uint64)
        return lambda start, first, last: kernels.walk_subsets(
            table, packed, bits, weights, start, self._n_classes, depth, first, last, nlogn
        )

    def _order(self, sums: np.ndarray, uncut: int, members: int, order: int) -> float:
        """−Σⱼ (−1)^(k−j) C(M−j, k−j) Sⱼ, where Sⱼ sums the entropies of the subsets of size j."""
        total = sum(
            (-1) ** (order - size) * comb(members - size, order - size) * (comb(members, size) * uncut - sums[size])
            for size in range(1, order + 1)
        )
        return -total / self._fixed.unit


def _whole(parts: np.ndarray) -> np.ndarray:
    """The kernel's two-part sums as Python integers."""
    exact = parts.astype(object)
    return exact[..., 0] * 2**31 + exact[..., 1]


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
    return {"redundancy": redundancy, "conditional_redundancy": conditional, "diversity": conditional - redundancy}
