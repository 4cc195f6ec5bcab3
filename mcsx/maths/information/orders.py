"""Interaction information summed over the subsets of each size, exactly or from a sample."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import combinations, pairwise
from math import comb

import numpy as np

from mcsx.errors import McsxError
from mcsx.maths.diversity.pairs import own_symbols
from mcsx.maths.information.entropy import FixedPoint, bounds_of, class_counts
from mcsx.predictions import Predictions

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
