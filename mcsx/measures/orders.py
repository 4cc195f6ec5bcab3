"""Interaction information summed over the subsets of each size, exactly or from a sample."""

from dataclasses import dataclass
from itertools import combinations
from math import comb

import numpy as np

from mcsx.errors import McsxError
from mcsx.measures.entropy import FixedPoint, bounds_of, class_counts
from mcsx.predictions import Predictions

# Budgets are in subsets × rows. Small ensembles get enough for all their orders.
BUDGET = 2e9
SMALL_ENSEMBLE, SMALL_BUDGET = 20, 5e10
MOST_SAMPLES, FEWEST_SAMPLES = 1000, 30


@dataclass(frozen=True)
class OrderPlan:
    """Orders up to `exact` are walked in full; each higher one is given a number of sampled subsets."""

    exact: int
    samples: dict[int, int]


def plan_orders(
    n_members: int, n_rows: int, max_order: int, budget: float | None, option: str = ""
) -> OrderPlan:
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
        _, first, weights = np.unique(
            rows.view(f"V{rows[0].nbytes}").ravel(), return_index=True, return_counts=True
        )
        order = np.argsort(p.truth[first], kind="stable")
        kept = first[order]
        return cls(np.ascontiguousarray(p.codes[kept]), weights[order], bounds_of(np.bincount(p.truth[kept])))


class Interactions:
    """Σ I({T}) and Σ I({T} | Y) over subsets T of one ensemble's members."""

    def __init__(self, p: Predictions) -> None:
        self.rows = DistinctRows.of(p)
        self._n_classes = p.n_classes
        self._fixed = FixedPoint(p.n_rows)
        self._starts = [
            (np.array([0, len(self.rows.weights)]), int(self._fixed.nlogn[-1])),
            (self.rows.class_bounds, self._fixed.of(class_counts(p))),
        ]

    def exact(self, depth: int) -> np.ndarray:
        """[unconditional or conditional, round, order], for every round and every order up to `depth`."""
        from mcsx.measures import kernels

        table = self.rows.table
        members = table.shape[1]
        work = sum(comb(members, size) for size in range(depth + 1)) * len(table)
        result = np.zeros((2, members, depth + 1))
        for side, (start, uncut) in enumerate(self._starts):
            parts = kernels.in_threads(
                lambda root, start=start: self._walk(table, start, depth, root, root + 1),  # type: ignore[misc]
                range(members),
                work,
            )
            sums = _whole(np.cumsum(np.sum(parts, axis=0), axis=0))
            for size in range(2, members + 1):
                for order in range(2, min(size, depth) + 1):
                    result[side, size - 1, order] = self._order(sums[size - 1], uncut, size, order)
        return result

    def sampled(self, members: int, order: int, samples: int, rng: np.random.Generator) -> np.ndarray:
        """[mean or standard error, unconditional, conditional or their difference], per subset."""
        from mcsx.measures import kernels

        everything = comb(members, order) <= samples
        subsets = (
            list(combinations(range(members), order))
            if everything
            else [rng.choice(members, order, replace=False) for _ in range(samples)]
        )

        def interaction(subset: np.ndarray) -> list[float]:
            table = np.ascontiguousarray(self.rows.table[:, subset])
            return [
                self._order(
                    _whole(self._walk(table, start, order, 0, order).sum(axis=0)), uncut, order, order
                )
                for start, uncut in self._starts
            ]

        values = np.array(kernels.in_threads(interaction, subsets, 100 * 2**order * len(self.rows.table)))
        values = np.column_stack([values, values[:, 1] - values[:, 0]])
        error = np.zeros(3) if everything else values.std(axis=0, ddof=1) / np.sqrt(samples)
        return np.array([values.mean(axis=0), error])

    def _walk(self, table: np.ndarray, start: np.ndarray, depth: int, first: int, last: int) -> np.ndarray:
        from mcsx.measures import kernels

        weights, nlogn = self.rows.weights, self._fixed.nlogn
        return kernels.walk_subsets(table, weights, start, self._n_classes, depth, first, last, nlogn)

    def _order(self, sums: np.ndarray, uncut: int, members: int, order: int) -> float:
        """−Σⱼ (−1)^(k−j) C(M−j, k−j) Sⱼ, where Sⱼ sums the entropies of the subsets of size j."""
        total = sum(
            (-1) ** (order - size)
            * comb(members - size, order - size)
            * (comb(members, size) * uncut - sums[size])
            for size in range(1, order + 1)
        )
        return -total / self._fixed.unit


def _whole(parts: np.ndarray) -> np.ndarray:
    """The kernel's two-part sums as Python integers."""
    exact = parts.astype(object)
    return exact[..., 0] * 2**31 + exact[..., 1]
