"""Every measure on pairs of members, from one pass of counting."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from mcsx.errors import listing, warn
from mcsx.maths.information.entropy import FixedPoint, bounds_of, class_counts
from mcsx.predictions import Predictions, checked
from mcsx.predictions.frames import Tabular

if TYPE_CHECKING:
    import pandas as pd

# Members counted together, so that each other member's data is fetched once for all of them.
_BLOCK = 8
# The fixed-point tables' rounding stays far below this; independent members then read exactly zero.
_ROUNDING = 1e-13

T = TypeVar("T")
_NEED_NO_TRUTH = ("mutual_information", "label_disagreement", "kappa", "itd")


def ratio(numerator: Any, denominator: Any) -> np.ndarray:
    """NaN where the denominator is zero."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(denominator == 0, np.nan, np.true_divide(numerator, denominator))


@dataclass(frozen=True)
class PairCounts:
    """What `count_pairs` returns. Information is in bits.

    Attributes
    ----------
    n_rows : int
        The number of rows.
    relevancy : ndarray of shape (members,)
        Each member's I(X; Y).
    mutual_information, conditional_mutual_information : ndarray of shape (members, members)
        I(Xᵢ; Xⱼ) and I(Xᵢ; Xⱼ | Y).
    both_right, same_label : ndarray of shape (members, members)
        Counts of rows.
    label_totals : ndarray
        How often each member gives each answer.
    """

    n_rows: int
    relevancy: np.ndarray
    mutual_information: np.ndarray
    conditional_mutual_information: np.ndarray
    both_right: np.ndarray
    same_label: np.ndarray
    label_totals: np.ndarray

    @property
    def accuracy(self) -> np.ndarray:
        """Each member's share of right answers."""
        return np.diag(self.both_right) / self.n_rows

    @cached_property
    def measures(self) -> dict[str, np.ndarray]:
        """The matrices that `mcsx.pairwise` gives, by name."""
        n = float(self.n_rows)
        a = self.both_right.astype(float)
        right = np.diag(a)
        b, c = right[:, None] - a, right[None, :] - a
        d = n - a - b - c
        concordant, discordant = a * d, b * c
        spread = np.sqrt(right * (n - right))
        totals = self.label_totals.astype(float)
        chance = totals @ totals.T
        return {
            "mutual_information": self.mutual_information,
            "conditional_mutual_information": self.conditional_mutual_information,
            "q": ratio(concordant - discordant, concordant + discordant),
            "rho": ratio(concordant - discordant, np.outer(spread, spread)).clip(-1, 1),
            "disagreement": (b + c) / n,
            "double_fault": d / n,
            "label_disagreement": 1 - self.same_label / n,
            "kappa": ratio(self.same_label * n - chance, n * n - chance),
        }


def count_pairs(p: Predictions) -> PairCounts:
    """Every count and information term on pairs of members, in one pass.

    Examples
    --------
    >>> p = mcsx.Predictions.from_labels({"a": [0, 1, 1, 0], "b": [0, 1, 0, 0], "c": [1, 1, 1, 0]}, [0, 1, 1, 0])
    >>> toolkit.count_pairs(p).relevancy.round(2).tolist()
    [1.0, 0.31, 0.31]
    """
    counts, fixed = class_counts(p), FixedPoint(p.n_rows)
    out, totals = _count(p, counts, fixed.nlogn)
    joint, conditional, both_right, same_label = (matrix + np.tril(matrix, -1).T for matrix in out)
    alone, with_truth = np.diag(joint), np.diag(conditional)
    everything, truth = fixed.nlogn[-1], fixed.of(counts)

    def bits(difference: np.ndarray) -> np.ndarray:
        values = fixed.bits(difference)
        return np.where(values < _ROUNDING, 0.0, values)

    return PairCounts(
        p.n_rows,
        relevancy=bits(with_truth - alone - truth + everything),
        mutual_information=bits(joint - alone[:, None] - alone + everything),
        conditional_mutual_information=bits(conditional - with_truth[:, None] - with_truth + truth),
        both_right=both_right,
        same_label=same_label,
        label_totals=totals,
    )


def own_symbols(p: Predictions, shift: int) -> np.ndarray:
    """Members × (codes + shift): each member's answers numbered from 0, with −1 for those that it never gives.

    Entropy does not care which labels a member gives, so a stump has two symbols however many classes there are.
    """
    given = np.array([np.bincount(codes + shift, minlength=p.n_classes + shift) > 0 for codes in p.codes.T])
    return np.where(given, given.cumsum(axis=1) - 1, -1)


def _count(p: Predictions, counts: np.ndarray, nlogn: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    from mcsx.maths import kernels

    members, shift = p.n_members, int(p.codes.min() < 0)
    size = p.n_classes + shift
    order = np.argsort(p.truth, kind="stable").astype(np.uint32)
    bounds, word_bounds = bounds_of(counts), bounds_of(-(-counts // 64))

    def packs_well(symbols: int) -> bool:
        # A pair costs (symbols − 1)² popcounts for each word when packed, and a step for each row when not.
        return (symbols - 1) ** 2 * (word_bounds[-1] + 4 * p.n_classes) <= p.n_rows

    renumbered = not packs_well(size)
    own = own_symbols(p, shift) if renumbered else np.tile(np.arange(size), (members, 1))
    own_size = max(2, own.max() + 1)
    packed = packs_well(own_size)
    totals = np.zeros((members, size), np.int64)
    out = np.zeros((4, members, members), np.int64)
    arguments: tuple[Any, ...]
    if packed:
        planes = np.zeros((members, own_size - 1, word_bounds[-1]), np.uint64)
        margins = np.zeros((members, p.n_classes, own_size), np.int64)
        count, arguments = kernels.count_pairs_packed, (planes, word_bounds, margins, own)
    else:
        symbols = np.empty((members, p.n_rows), p.codes.dtype)
        count, arguments = kernels.count_pairs_direct, (symbols, bounds, size)

    def prepare(first: int) -> None:
        for member in range(first, min(first + _BLOCK, members)):
            column = np.empty(p.n_rows, p.codes.dtype) if packed else symbols[member]
            kernels.sort_symbols(p.codes.T[member], order, shift, column, totals[member])
            if packed:
                column = own[member].astype(column.dtype)[column] if renumbered else column
                kernels.pack_symbols(column, bounds, word_bounds, planes[member], margins[member])

    blocks = range(0, members, _BLOCK)[::-1]
    kernels.in_threads(prepare, blocks, p.codes.size)
    kernels.in_threads(
        lambda first: count(*arguments, shift, nlogn, first, min(first + _BLOCK, members), out),
        blocks,
        members * p.codes.size / (64 if packed else 2),
    )
    return out, totals


def pair_sums(matrix: np.ndarray) -> np.ndarray:
    """For each round m, the sum over the pairs among the first m members."""
    return np.cumsum(np.tril(matrix, -1).sum(axis=1))


def pair_means(matrix: np.ndarray) -> np.ndarray:
    """For each round, the mean over the pairs that have a value."""
    defined = ~np.isnan(matrix)
    return ratio(pair_sums(np.where(defined, matrix, 0)), pair_sums(defined))


def running_mean(values: np.ndarray) -> np.ndarray:
    return np.cumsum(values) / np.arange(1, len(values) + 1)


def permutation_baseline(p: Predictions, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """What counting noise alone reads as I(Xᵢ; Xⱼ) and as I(Xᵢ; Xⱼ | Y), members × members.

    Each member's answers are shuffled over all rows for the first, and within each class for the second.
    They are sorted beforehand, so the rows' order has no say.
    """
    rng = np.random.default_rng(seed)
    order = np.argsort(p.known_truth(), kind="stable")

    def shuffled(bounds: np.ndarray) -> PairCounts:
        codes = p.codes.T[:, order]
        for low, high in zip(bounds[:-1], bounds[1:], strict=True):
            codes[:, low:high] = rng.permuted(np.sort(codes[:, low:high], axis=1, kind="stable"), axis=1)
        return count_pairs(replace(p, codes=codes.T, truth=p.truth[order]))

    return (
        shuffled(np.array([0, p.n_rows])).mutual_information,
        shuffled(bounds_of(class_counts(p))).conditional_mutual_information,
    )


def noise_dominates(diversity: float, baseline: float) -> bool:
    """Both are means per pair, in bits."""
    return baseline > max(0.01, abs(diversity) / 2)


NOISE_WARNING = (
    "Counting noise dominates the pairwise diversity: shuffled answers read over half as much. "
    "There are too few rows for this many classes; read the terms against their baseline."
)


class PairMatrices(dict[str, np.ndarray], Tabular):
    """What `pairwise` returns: a dict of members × members matrices. NaN marks a pair for which a measure is 0/0.

    Attributes
    ----------
    names : tuple of str
        The members, in the matrices' order.
    """

    names: tuple[str, ...] = ()

    def to_frame(self) -> "pd.DataFrame":
        """A row for each pair."""
        import pandas as pd

        first, second = np.triu_indices(len(self.names), 1)
        names = np.array(self.names, dtype=object)
        index = pd.MultiIndex.from_arrays([names[first], names[second]], names=["first", "second"])
        return pd.DataFrame({name: matrix[first, second] for name, matrix in self.items()}, index=index)

    def _caption(self) -> str:
        return f"Every pair of {len(self.names)} members; information is in bits."


def as_far_as_known(measure: Callable[[Predictions], dict[str, T]], p: Predictions) -> dict[str, T]:
    """Measures that need no truth are taken on all rows, and the others on those whose truth is known, if any."""
    known = p.truth >= 0
    if known.all():
        return measure(p)
    blind = measure(replace(p, truth=np.zeros(p.n_rows)))
    on_all = {name: value for name, value in blind.items() if name in _NEED_NO_TRUTH}
    rest = f"the others are taken on the {known.sum():,} known rows" if known.any() else "the others are left out"
    warn(f"The truth is unknown for {np.sum(~known):,} rows. {listing(on_all)} need none; {rest}.")
    return (measure(p.take_rows(known)) if known.any() else {}) | on_all


def pairwise(p: Predictions) -> PairMatrices:
    """Every measure on pairs of members.

    Returns
    -------
    PairMatrices
        mutual_information and conditional_mutual_information in bits, q, rho, disagreement, double_fault,
        label_disagreement and kappa. Those that need the truth are taken on the rows that have it.

    Examples
    --------
    >>> p = mcsx.Predictions.from_labels({"a": [0, 1, 1, 0], "b": [0, 1, 0, 0], "c": [1, 1, 1, 0]}, [0, 1, 1, 0])
    >>> mcsx.pairwise(p)["disagreement"][1].tolist()
    [0.25, 0.0, 0.5]
    """
    matrices = PairMatrices(as_far_as_known(lambda rows: count_pairs(rows).measures, checked(p)))
    matrices.names = p.names
    return matrices
