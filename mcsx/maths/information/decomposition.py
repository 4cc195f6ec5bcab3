"""Split the mutual information between the members' answers and the true label into a sum of terms.

There is a term for single members, one for pairs, one for triples, and so on (Brown 2009).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import combinations, pairwise
from math import comb, fsum
from typing import TYPE_CHECKING, Any

import numpy as np

from mcsx.errors import McsxError, warn
from mcsx.maths.diversity.pairs import (
    NOISE_WARNING,
    count_pairs,
    noise_dominates,
    pair_sums,
    renumber_answers,
    shuffled_pairs,
)
from mcsx.maths.information.entropy import FixedPoint, bounds_of, class_counts, joint_by_round
from mcsx.predictions import Predictions, check_predictions
from mcsx.predictions.frames import Tabular

if TYPE_CHECKING:
    import pandas as pd

# The default limit on the work, measured as subsets of members × distinct rows.
_DEFAULT_BUDGET = 2e9
# An ensemble of up to this many members gets a larger default budget, enough to compute all its orders exactly.
_SMALL_ENSEMBLE_SIZE = 20
_SMALL_ENSEMBLE_BUDGET = 2.2e10
# The limits on the number of random subsets that estimate an order which is too costly to compute exactly.
MAX_SAMPLES = 1000
_MIN_SAMPLES = 30
# The fixed cost of visiting a subset, in rows. It matters for tables with only a few rows.
_SUBSET_OVERHEAD = 16
# Visiting one row in `kernels.walk_subsets` costs about as much as this many popcounts of a 64-bit word.
_WORDS_PER_ROW = 2


@dataclass(frozen=True)
class OrderPlan:
    """The plan of which subsets of members to measure: all subsets of the small sizes, and samples of the larger.

    Every subset of up to `exact` members is measured. `samples` maps each larger size to the number of subsets to draw.
    """

    exact: int
    samples: dict[int, int]


def plan_orders(
    n_members: int, n_rows: int, max_order: int, budget: float | None, option_prefix: str = ""
) -> OrderPlan:
    """Decide for which sizes to measure every subset of members, and for which to sample subsets.

    `budget` limits the number of subsets × rows. Raise an error if even sampling exceeds it. The message puts
    `option_prefix` before the option names.
    """
    if budget is None:
        budget = _SMALL_ENSEMBLE_BUDGET if n_members <= _SMALL_ENSEMBLE_SIZE else _DEFAULT_BUDGET
    subset_cost = n_rows + _SUBSET_OVERHEAD
    exact = 2
    while exact < max_order and _count_subsets(n_members, exact + 1) * subset_cost <= budget:
        exact += 1
    samples = {}
    for order in range(exact + 1, max_order + 1):
        affordable = int(budget) // (2**order * subset_cost * (max_order - exact))
        samples[order] = min(MAX_SAMPLES, affordable, comb(n_members, order))
        if samples[order] < min(_MIN_SAMPLES, comb(n_members, order)):
            raise McsxError(
                f"Measuring subsets of up to {max_order} of the {n_members} members on {n_rows:,} distinct rows would "
                f"exceed the budget of {budget:.0e} subsets × rows, even with sampling. "
                f"Lower {option_prefix}max_order, use fewer members, or raise {option_prefix}budget."
            )
    return OrderPlan(min(exact, max_order), samples)


def _count_subsets(n_members: int, max_size: int) -> int:
    return sum(comb(n_members, size) for size in range(max_size + 1))


@dataclass(frozen=True)
class DistinctRows:
    """The members' answers, with rows merged if they have the same answers and the same true class.

    `table` is a rows × members array of predicted class indices, with its rows sorted by true class. `weights` counts
    the original rows behind each merged row. The rows of true class c are `class_bounds[c]:class_bounds[c + 1]`.
    """

    table: np.ndarray
    weights: np.ndarray
    class_bounds: np.ndarray

    @classmethod
    def of(cls, p: Predictions) -> "DistinctRows":
        rows = np.ascontiguousarray(np.column_stack([p.known_truth(), p.codes]))
        row_bytes = rows.view(f"V{rows[0].nbytes}").ravel()
        _, first, weights = np.unique(row_bytes, return_index=True, return_counts=True)
        order = np.argsort(p.truth[first], kind="stable")
        kept = first[order]
        return cls(
            np.ascontiguousarray(p.codes[kept]),
            weights[order].astype(np.uint32),
            bounds_of(np.bincount(p.truth[kept])),
        )


def _bit_planes(p: Predictions, distinct_rows: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Pack the answers into bit masks, so that the answer combinations of three members can be counted quickly.

    Each member has one mask per possible answer, with a bit set for each row on which it gives that answer. The rows
    are sorted by true class. Return the masks, as members × answers × 64-bit words, and the index of the word at which
    each true class starts. Return None if counting row by row would be faster.
    """
    counts = class_counts(p)
    word_bounds = bounds_of(-(-counts // 64))
    symbol_map = renumber_answers(p, 1)
    n_symbols = symbol_map.max() + 1
    if n_symbols**3 * (word_bounds[-1] + p.n_classes) > _WORDS_PER_ROW * distinct_rows:
        return None
    order = np.argsort(p.truth, kind="stable")
    padding = 64 * word_bounds[:-1] - bounds_of(counts)[:-1]
    positions = np.arange(p.n_rows) + np.repeat(padding, counts)
    planes = np.zeros((p.n_members, n_symbols, word_bounds[-1]), np.uint64)
    bits = np.zeros(64 * word_bounds[-1], bool)
    for member, codes in enumerate(p.codes.T):
        symbols = symbol_map[member, codes[order] + 1]
        for symbol in range(n_symbols):
            bits[positions] = symbols == symbol
            planes[member, symbol] = np.packbits(bits).view(np.uint64)
    return planes, word_bounds


class Interactions:
    """A calculator of the interaction information among subsets of one ensemble's members.

    For each subset size (order), it sums the interaction information I({T}) over the subsets T, which gives the
    redundancy. The same sum given the true label Y, I({T} | Y), is the conditional redundancy.
    """

    def __init__(self, p: Predictions) -> None:
        self.rows = DistinctRows.of(p)
        self._p, self._n_classes = p, p.n_classes
        self._fixed = FixedPoint(p.n_rows)
        # The two partitions that the members' answers split further, each with its sum of n·log n: all rows in one
        # cell (for the redundancy), and one cell per true class (for the conditional redundancy).
        self._start_partitions = [
            (np.array([0, len(self.rows.weights)]), int(self._fixed.nlogn[-1])),
            (self.rows.class_bounds, self._fixed.total(class_counts(p))),
        ]

    def exact(self, depth: int, first_round: int = 2) -> np.ndarray:
        """Compute the redundancy (the information that members share) from every subset of up to `depth` members.

        `result[0, m - 1, k]` is the redundancy summed over all subsets of k of the first m members. `result[1, m - 1,
        k]` is that sum conditional on the true label. Entries with m below `first_round` are left at zero.
        """
        members = self._p.n_members
        planes = _bit_planes(self._p, len(self.rows.table)) if depth == 3 else None
        by_term = self._sums_by_rows(depth) if planes is None else self._sums_by_popcount(*planes)
        result = np.zeros((2, members, depth + 1))
        for term, (parts, (_, start_total)) in enumerate(zip(by_term, self._start_partitions, strict=True)):
            sums = _join_parts(np.cumsum(parts, axis=0))
            for size in range(first_round, members + 1):
                for order in range(2, min(size, depth) + 1):
                    result[term, size - 1, order] = self._interaction_sum(sums[size - 1], start_total, size, order)
        return result

    def _sum_in_threads(self, walk: Callable[[int, int], np.ndarray], work: int) -> np.ndarray:
        """Run `walk` over all subsets of members in parallel threads, and add up its results.

        Each call `walk(start, end)` handles the subsets whose lowest member index is in `range(start, end)`.
        """
        from mcsx.maths import kernels

        members = self._p.n_members
        # Most subsets start with one of the first members, so each of those gets a task. Later members share tasks.
        spaced = np.linspace(0, members, 2 + min(members, work // 10**6)).astype(int).tolist()
        cuts = sorted({*range(min(members, 4)), *spaced})
        return np.sum(kernels.in_threads(lambda span: walk(*span), pairwise(cuts), work), axis=0)

    def _sums_by_rows(self, depth: int) -> list[np.ndarray]:
        """Compute the sums Σ n·log n that give the entropy of each subset of up to `depth` members.

        Each n is the number of rows on which the subset gives one particular combination of answers. Return two arrays:
        one counts all the rows together, and the other counts the rows of each true class separately.
        """
        n_rows, members = self.rows.table.shape
        walk = self._make_walk(self.rows.table, depth)
        work = _count_subsets(members, depth) * n_rows
        return [self._sum_in_threads(partial(walk, start), work) for start, _ in self._start_partitions]

    def _sums_by_popcount(self, planes: np.ndarray, word_bounds: np.ndarray) -> list[np.ndarray]:
        """Compute the sums Σ n·log n that give the entropy of each subset of up to three members.

        Each n is the number of rows with one particular combination of answers. It is found by counting the set bits in
        `planes`, which holds one bit mask of rows for each member and answer.
        """
        from mcsx.maths import kernels

        walk = partial(kernels.walk_triples, planes, word_bounds, self._fixed.nlogn)
        sums = self._sum_in_threads(walk, comb(len(planes), 3) * planes[0].size)
        return [sums[:, :, 0], sums[:, :, 1]]

    def sampled(self, members: int, order: int, samples: int, rng: np.random.Generator) -> np.ndarray:
        """Estimate the redundancy and diversity of an average subset of `order` members, from random subsets.

        With `members` = 10, the subsets are drawn from the first 10 members. Return a 2 × 3 array. Its rows are the
        mean and its standard error. Its columns are the redundancy, the conditional redundancy and the diversity.
        """
        from mcsx.maths import kernels

        is_exhaustive = comb(members, order) <= samples
        subsets: list[Any]
        if is_exhaustive:
            subsets = list(combinations(range(members), order))
        else:
            subsets = [rng.choice(members, order, replace=False) for _ in range(samples)]

        def interaction(subset: np.ndarray) -> list[float]:
            walk = self._make_walk(np.ascontiguousarray(self.rows.table[:, subset]), order)
            return [
                self._interaction_sum(_join_parts(walk(start, 0, order).sum(axis=0)), start_total, order, order)
                for start, start_total in self._start_partitions
            ]

        values = np.array(kernels.in_threads(interaction, subsets, 100 * 2**order * len(self.rows.table)))
        values = np.column_stack([values, values[:, 1] - values[:, 0]])
        error = np.zeros(3) if is_exhaustive else values.std(axis=0, ddof=1) / np.sqrt(samples)
        return np.array([values.mean(axis=0), error])

    def _make_walk(self, table: np.ndarray, depth: int) -> Callable[[np.ndarray, int, int], np.ndarray]:
        """Return a function that computes the entropy sums (Σ n·log n) of subsets of the members (columns) of `table`.

        The function takes `(start, first, last)`. `start` holds the boundaries of the groups of rows to count
        separately, such as the true classes. Only subsets whose lowest member index is in `range(first, last)` are
        visited.
        """
        from mcsx.maths import kernels

        weights, nlogn = self.rows.weights, self._fixed.nlogn
        bits = len(nlogn).bit_length()
        packed = np.empty((0, 0), np.uint64)
        # The kernel is faster if the counts of all possible answers fit side by side in one 64-bit word.
        if bits * (self._n_classes + 1) <= 64:
            packed = weights[:, None].astype(np.uint64) << ((table + 1) * bits).astype(np.uint64)
        return lambda start, first, last: kernels.walk_subsets(
            table, packed, bits, weights, start, self._n_classes, depth, first, last, nlogn
        )

    def _interaction_sum(self, sums: np.ndarray, start_total: int, members: int, order: int) -> float:
        """Return the interaction information summed over all subsets of k = `order` of the M = `members` members.

        It equals −Σⱼ (−1)^(k−j) C(M−j, k−j) Sⱼ, where Sⱼ sums the entropies of the subsets of size j.
        """
        total = 0
        for size in range(1, order + 1):
            entropy_sum = comb(members, size) * start_total - sums[size]
            total += (-1) ** (order - size) * comb(members - size, order - size) * entropy_sum
        return -total / self._fixed.unit


def _join_parts(parts: np.ndarray) -> np.ndarray:
    """Convert integers that are stored as (high, low) pairs to Python integers, as high × 2³¹ + low.

    Python integers cannot overflow.
    """
    exact = parts.astype(object)
    return exact[..., 0] * 2**31 + exact[..., 1]


# The maximum number of members that are shuffled for the noise baseline. Their pairs are enough to estimate a mean.
_BASELINE_MEMBERS = 32


@dataclass(frozen=True)
class Decomposition(Tabular):
    """The information in an ensemble, split into relevancy and diversity terms, as returned by `decompose`.

    All terms are in bits. They are sums over the members or over subsets of members, not means. An *order* is the size
    of the subsets: order 2 is pairs.

    Attributes
    ----------
    n_members : int
        The number of members.
    relevancy : float
        The sum over the members of I(X; Y): how much one member's answers X tell about the true label Y.
    redundancy, conditional_redundancy, diversity : dict of int to float
        Each term, by order. Redundancy is the information that the members' answers share. Conditional redundancy is
        the same within each true class. Diversity is conditional redundancy minus redundancy.
    standard_error : dict of int to float
        The standard error of `diversity`, by order. It is zero if the order was computed exactly, without sampling.
    baseline : dict of str to float
        The redundancy, conditional redundancy and diversity of pairs after the answers are shuffled. They show what
        sampling noise alone gives.
    joint : float
        I(X₁…X_M; Y): how much all the members together tell about the true label, computed from raw counts (the
        plug-in estimate). It equals the relevancy plus the diversity of all orders.
    saturated : bool
        True if there are too few rows per distinct combination of answers to trust `joint`.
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
        """The part of the members' total information about the true label that the computed terms miss, in bits.

        It comes from the subsets of members that are larger than the `max_order` given to `decompose`.
        """
        return self.joint - fsum([self.relevancy, *self.diversity.values()])

    @property
    def eq8(self) -> float:
        """An approximation of the members' information about the true label, from single members and pairs only.

        It is `relevancy + diversity[2]`, and is named after equation 8 of Brown (2009). It ignores interactions among
        three or more members, so it is not a reliable estimate of what all the members tell together.
        """
        return self.relevancy + self.diversity.get(2, 0.0)

    def to_frame(self) -> "pd.DataFrame":
        """Return the redundancy and diversity terms as a DataFrame with one row per subset size (order)."""
        import pandas as pd

        terms = ("redundancy", "conditional_redundancy", "diversity", "standard_error")
        frame = pd.DataFrame({term: getattr(self, term) for term in terms}).rename_axis("order")
        frame["diversity_per_subset"] = [value / comb(self.n_members, k) for k, value in self.diversity.items()]
        return frame

    def _caption(self) -> str:
        caveat = (
            " There are too few rows for each combination of answers, so that value is saturated (too high)."
            if self.saturated
            else ""
        )
        return (
            f"Measured one at a time and summed, the {self.n_members} members give {self.relevancy:.4g} bits of "
            "information about the true label (relevancy). Measured together, from raw counts, they give "
            f"{self.joint:.4g} bits.{caveat} Subsets of members that are larger than those in this table contribute "
            f"{self.residual:.4g} bits to that value."
        )


def decompose(
    p: Predictions, max_order: int | None = 3, *, budget: float | None = None, seed: int = 0
) -> Decomposition:
    """Split the information that an ensemble has about the true label into relevancy and diversity.

    This is Brown's decomposition of I(X₁…X_M; Y), the mutual information between the members' answers and the true
    label. Relevancy is what the members tell separately. The diversity of order k is what subsets of k members add to
    that, and it can be negative.

    Parameters
    ----------
    p : Predictions
        The members' answers and the true labels.
    max_order : int or None, default 3
        The size of the largest subsets of members to measure. None measures all sizes.
    budget : float, optional
        The limit on the work, measured as subsets × distinct rows. A subset size that exceeds it is estimated from
        random subsets, and an error is raised if even that costs too much. The default is 2e9, or 2.2e10 for up to 20
        members.
    seed : int, default 0
        The random seed for sampling subsets and for shuffling the answers, which gives a noise baseline.

    Returns
    -------
    Decomposition
        The relevancy, and the redundancy and diversity of each subset size, in bits.

    Examples
    --------
    >>> xor = mcsx.Predictions.from_labels([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])
    >>> terms = mcsx.decompose(xor)
    >>> terms.relevancy, terms.diversity[2]
    (0.0, 1.0)
    """
    members = check_predictions(p).n_members
    if max_order is not None and (max_order < 1 or max_order != int(max_order)):
        raise McsxError(f"max_order must be a whole number of at least 1, or None for all, not {max_order}.")
    highest_order = members if max_order is None else min(int(max_order), members)
    terms = _higher_orders(p, highest_order, budget, seed) if highest_order > 2 else {}
    pairs = count_pairs(p)
    baseline = {}
    if highest_order > 1:
        matrices = (pairs.mutual_information, pairs.conditional_mutual_information)
        redundancy, conditional = (float(pair_sums(matrix)[-1]) for matrix in matrices)
        terms = {2: (redundancy, conditional, 0.0), **terms}
        baseline = _shuffled_baseline(p, seed)
        n_pairs = comb(members, 2)
        if noise_dominates((conditional - redundancy) / n_pairs, baseline["diversity"] / n_pairs):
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


def _higher_orders(p: Predictions, highest_order: int, budget: float | None, seed: int) -> dict[int, tuple[float, ...]]:
    """Measure the subsets of 3 to `highest_order` members.

    Return a dict from subset size to (redundancy, conditional redundancy, standard error of their difference).
    """
    interactions = Interactions(p)
    plan = plan_orders(p.n_members, len(interactions.rows.table), highest_order, budget)
    terms: dict[int, tuple[float, ...]] = {}
    if plan.exact > 2:
        sums = interactions.exact(plan.exact, p.n_members)[:, -1]
        terms = {order: (*sums[:, order].tolist(), 0.0) for order in range(3, plan.exact + 1)}
    rng = np.random.default_rng(seed)
    for order, samples in plan.samples.items():
        means, errors = interactions.sampled(p.n_members, order, samples, rng) * float(comb(p.n_members, order))
        terms[order] = (float(means[0]), float(means[1]), float(errors[2]))
    if sampled := [order for order, term in terms.items() if term[2]]:
        warn(
            f"Subsets of {sampled[0]} or more members were only sampled, so their redundancy and diversity are "
            "estimates. standard_error gives their precision. For exact values, raise the argument budget."
        )
    return terms


def _shuffled_baseline(p: Predictions, seed: int) -> dict[str, float]:
    """Measure the redundancy and diversity that chance alone gives, by shuffling each member's answers.

    Return the redundancy, the conditional redundancy and the diversity, each summed over all pairs of members.
    """
    chosen = np.unique(np.linspace(0, p.n_members - 1, _BASELINE_MEMBERS).round().astype(int))
    scale = comb(p.n_members, 2) / comb(len(chosen), 2)
    labels_only = Predictions(p.codes, p.truth, p.classes, p.names, p.weights).take_members(chosen)
    unrelated, independent = shuffled_pairs(labels_only, seed)
    redundancy = float(pair_sums(unrelated.mutual_information)[-1] * scale)
    conditional = float(pair_sums(independent.conditional_mutual_information)[-1] * scale)
    return {"redundancy": redundancy, "conditional_redundancy": conditional, "diversity": conditional - redundancy}
