"""Compute all the measures on pairs of members, from one pass of counting over the rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from mcsx.errors import counted, listing, warn
from mcsx.maths.information.entropy import FixedPoint, bounds_of, class_counts
from mcsx.predictions import Predictions, check_predictions
from mcsx.predictions.frames import Tabular

if TYPE_CHECKING:
    import pandas as pd

# The number of members that one task counts together. The task reads every other member's data once for the block.
_BLOCK_MEMBERS = 8
# Information below this many bits is set to zero, so that independent members get exactly zero. The rounding error
# of the fixed-point arithmetic is far smaller.
_ZERO_TOLERANCE = 1e-13

T = TypeVar("T")
# The measures that can be computed without the true labels.
_LABEL_FREE_MEASURES = ("mutual_information", "label_disagreement", "kappa", "itd")
# The measures that need classes which all rows share.
_CLASS_MEASURES = ("mutual_information", "conditional_mutual_information", "kappa", "ita", "itd", "its")


def ratio(numerator: Any, denominator: Any) -> np.ndarray:
    """Divide element by element, and return NaN where the denominator is zero."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(denominator == 0, np.nan, np.true_divide(numerator, denominator))


@dataclass(frozen=True)
class PairCounts:
    """Counts and mutual information, in bits, for every pair of members, as returned by `count_pairs`.

    Attributes
    ----------
    n_rows : int
        The number of rows.
    relevancy : ndarray of shape (members,)
        I(Xᵢ; Y): how much each member's answers Xᵢ tell about the true label Y.
    mutual_information, conditional_mutual_information : ndarray of shape (members, members)
        The information that two members' answers share: overall, I(Xᵢ; Xⱼ), and within the true classes, I(Xᵢ; Xⱼ | Y).
    both_right, same_label : ndarray of shape (members, members)
        The number of rows on which both members are right, and on which both give the same answer.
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
        """The proportion of rows on which each member is right."""
        return np.diag(self.both_right) / self.n_rows

    @cached_property
    def measures(self) -> dict[str, np.ndarray]:
        """The members × members matrix of each measure, by name, as `mcsx.pairwise` returns them."""
        n = float(self.n_rows)
        # In Kuncheva and Whitaker's notation, a, b, c and d count the rows on which both members, only the first, only
        # the second and neither are right.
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
    """Count how often each pair of members agrees, and compute their mutual information, in one pass over `p`.

    Examples
    --------
    >>> p = mcsx.Predictions.from_labels({"a": [0, 1, 1, 0], "b": [0, 1, 0, 0], "c": [1, 1, 1, 0]}, [0, 1, 1, 0])
    >>> toolkit.count_pairs(p).relevancy.round(2).tolist()
    [1.0, 0.31, 0.31]
    """
    counts, fixed = class_counts(p), FixedPoint(p.n_rows)
    triangles, totals = _run_pair_kernels(p, counts, fixed.nlogn)
    joint, conditional, both_right, same_label = (matrix + np.tril(matrix, -1).T for matrix in triangles)
    # `joint`, `conditional` and the next four values are sums of n·log n. Their differences give entropies.
    single, with_truth = np.diag(joint), np.diag(conditional)
    all_rows, truth_only = fixed.nlogn[-1], fixed.total(counts)

    def bits(difference: np.ndarray) -> np.ndarray:
        values = fixed.bits(difference)
        return np.where(values < _ZERO_TOLERANCE, 0.0, values)

    if p.open:
        # Information and chance agreement are about classes that all rows share, so they are undefined.
        unknown = np.full(both_right.shape, np.nan)
        return PairCounts(p.n_rows, unknown[0], unknown, unknown, both_right, same_label, unknown[:, :1])
    return PairCounts(
        p.n_rows,
        relevancy=bits(with_truth - single - truth_only + all_rows),
        mutual_information=bits(joint - single[:, None] - single + all_rows),
        conditional_mutual_information=bits(conditional - with_truth[:, None] - with_truth + truth_only),
        both_right=both_right,
        same_label=same_label,
        label_totals=totals,
    )


def renumber_answers(p: Predictions, shift: int) -> np.ndarray:
    """Give each member's distinct answers consecutive codes, starting from 0.

    Entry [member, code + shift] of the result is the new code, or −1 if the member never gives that answer. `shift`
    makes room for the code of an abstention, which is −1. Entropy does not depend on how answers are numbered, so a
    decision stump needs only two numbers however many classes there are. That makes the counting faster.
    """
    given = np.array([np.bincount(codes + shift, minlength=p.n_classes + shift) > 0 for codes in p.codes.T])
    return np.where(given, given.cumsum(axis=1) - 1, -1)


def _run_pair_kernels(p: Predictions, counts: np.ndarray, nlogn: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute the contingency table of each pair of members, using packed bits or histograms, whichever is faster.

    Return the four lower-triangular matrices that `kernels.count_pairs_packed` describes, and how often each member
    gives each answer.
    """
    from mcsx.maths import kernels

    members = p.n_members
    # An abstention has the code -1. If there are any, add 1 to all codes so that they can be used as indices.
    shift = int(p.codes.min() < 0)
    n_symbols = p.n_classes + shift
    order = np.argsort(p.truth, kind="stable").astype(np.uint32)
    bounds, word_bounds = bounds_of(counts), bounds_of(-(-counts // 64))

    def packing_is_faster(symbols: int) -> bool:
        # A pair costs (symbols − 1)² popcounts per 64-bit word with bit planes, and one step per row without them.
        return (symbols - 1) ** 2 * (word_bounds[-1] + 4 * p.n_classes) <= p.n_rows

    renumbered = not packing_is_faster(n_symbols)
    symbol_map = renumber_answers(p, shift) if renumbered else np.tile(np.arange(n_symbols), (members, 1))
    n_mapped = max(2, symbol_map.max() + 1)
    packed = packing_is_faster(n_mapped)
    totals = np.zeros((members, n_symbols), np.int64)
    out = np.zeros((4, members, members), np.int64)
    arguments: tuple[Any, ...]
    if packed:
        planes = np.zeros((members, n_mapped - 1, word_bounds[-1]), np.uint64)
        margins = np.zeros((members, p.n_classes, n_mapped), np.int64)
        count, arguments = kernels.count_pairs_packed, (planes, word_bounds, margins, symbol_map)
    else:
        symbols = np.empty((members, p.n_rows), p.codes.dtype)
        count, arguments = kernels.count_pairs_direct, (symbols, bounds, n_symbols)

    def prepare(first: int) -> None:
        for member in range(first, min(first + _BLOCK_MEMBERS, members)):
            column = np.empty(p.n_rows, p.codes.dtype) if packed else symbols[member]
            kernels.sort_symbols(p.codes.T[member], order, shift, column, totals[member])
            if packed:
                if renumbered:
                    column = symbol_map[member].astype(column.dtype)[column]
                kernels.pack_symbols(column, bounds, word_bounds, planes[member], margins[member])

    blocks = range(0, members, _BLOCK_MEMBERS)[::-1]
    kernels.in_threads(prepare, blocks, p.codes.size)
    kernels.in_threads(
        lambda first: count(*arguments, shift, nlogn, first, min(first + _BLOCK_MEMBERS, members), out),
        blocks,
        members * p.codes.size / (64 if packed else 2),
    )
    return out, totals


def pair_sums(matrix: np.ndarray) -> np.ndarray:
    """Return the sum of a pairwise measure among the first m members, for each ensemble size m.

    `matrix` is members × members, and holds the measure for each pair.
    """
    return np.cumsum(np.tril(matrix, -1).sum(axis=1))


def pair_means(matrix: np.ndarray) -> np.ndarray:
    """Return the mean of a pairwise measure among the first m members, for each ensemble size m.

    `matrix` is members × members, and holds the measure for each pair. NaN is ignored.
    """
    defined = ~np.isnan(matrix)
    return ratio(pair_sums(np.where(defined, matrix, 0)), pair_sums(defined))


def running_mean(values: np.ndarray) -> np.ndarray:
    return np.cumsum(values) / np.arange(1, len(values) + 1)


def shuffled_pairs(p: Predictions, seed: int) -> tuple[PairCounts, PairCounts]:
    """Count the pairs after shuffling each member's answers: first over all rows, and then within each true class.

    The first count's I(Xᵢ; Xⱼ) and the second count's I(Xᵢ; Xⱼ | Y) show what sampling noise alone produces. The second
    count also describes members that are as accurate as the real ones, but independent.

    The answers are sorted before shuffling, so the result does not depend on the order of the rows.
    """
    rng = np.random.default_rng(seed)
    order = np.argsort(p.known_truth(), kind="stable")

    def shuffled(bounds: np.ndarray) -> PairCounts:
        codes = p.codes.T[:, order]
        for low, high in zip(bounds[:-1], bounds[1:], strict=True):
            codes[:, low:high] = rng.permuted(np.sort(codes[:, low:high], axis=1, kind="stable"), axis=1)
        return count_pairs(replace(p, codes=codes.T, truth=p.truth[order]))

    return shuffled(np.array([0, p.n_rows])), shuffled(bounds_of(class_counts(p)))


def noise_dominates(diversity: float, baseline: float) -> bool:
    """Return whether the measured `diversity` of the members is mostly sampling noise.

    `baseline` is the same measure on randomly shuffled answers. Both are means over pairs of members, in bits.
    """
    return baseline > max(0.01, abs(diversity) / 2)


NOISE_WARNING = (
    "The measured diversity between pairs of members is mostly sampling noise: randomly shuffled answers give more "
    "than half as much. There are too few rows for this many classes. Compare each measure with its baseline, which is "
    "its value on the shuffled answers."
)


class PairMatrices(dict[str, np.ndarray], Tabular):
    """A dict from the name of each pairwise measure to its members × members matrix, as returned by `pairwise`.

    An entry is NaN if the measure is 0/0 for that pair.

    Attributes
    ----------
    names : tuple of str
        The members' names, in the order of the matrices' rows and columns.
    """

    names: tuple[str, ...] = ()

    def to_frame(self) -> "pd.DataFrame":
        """Return the measures as a DataFrame with one row per pair of members."""
        import pandas as pd

        first, second = np.triu_indices(len(self.names), 1)
        names = np.array(self.names, dtype=object)
        index = pd.MultiIndex.from_arrays([names[first], names[second]], names=["first", "second"])
        return pd.DataFrame({name: matrix[first, second] for name, matrix in self.items()}, index=index)

    def _caption(self) -> str:
        return f"Measures for every pair of the {len(self.names)} members. Mutual information is in bits."


def measure_with_partial_labels(measure: Callable[[Predictions], dict[str, T]], p: Predictions) -> dict[str, T]:
    """Call `measure` on predictions in which some rows may have no true label.

    Measures that need no true labels use all the rows. The other measures use the labelled rows, and are omitted if no
    row is labelled. For open answers, the measures that need classes are omitted.
    """
    measures = _measure_labelled_and_all(measure, check_predictions(p, allow_open=True))
    return {name: value for name, value in measures.items() if not (p.open and name in _CLASS_MEASURES)}


def _measure_labelled_and_all(measure: Callable[[Predictions], dict[str, T]], p: Predictions) -> dict[str, T]:
    is_labelled = p.truth >= 0
    if is_labelled.all():
        return measure(p)
    with_dummy_labels = measure(replace(p, truth=np.zeros(p.n_rows)))
    names = set(_LABEL_FREE_MEASURES).difference(_CLASS_MEASURES if p.open else ())
    label_free = {name: value for name, value in with_dummy_labels.items() if name in names}
    notice = (
        f"The true label is missing for {counted(int(np.sum(~is_labelled)), 'row')}. "
        f"The measures {listing(label_free)} need no true labels, so they use all rows."
    )
    if not is_labelled.any():
        warn(f"{notice} The other measures are left out.")
        return label_free
    warn(f"{notice} The other measures use the {counted(int(is_labelled.sum()), 'labelled row')}.")
    return measure(p.take_rows(is_labelled)) | label_free


def pairwise(p: Predictions) -> PairMatrices:
    """Compute measures of agreement and shared information for every pair of members in `p`.

    Returns
    -------
    PairMatrices
        A members × members matrix for each of mutual_information and conditional_mutual_information (in bits), q, rho,
        disagreement, double_fault, label_disagreement and kappa. Measures that need true labels use only the labelled
        rows. Open answers have no kappa and no mutual information.

    Examples
    --------
    >>> p = mcsx.Predictions.from_labels({"a": [0, 1, 1, 0], "b": [0, 1, 0, 0], "c": [1, 1, 1, 0]}, [0, 1, 1, 0])
    >>> mcsx.pairwise(p)["disagreement"][1].tolist()
    [0.25, 0.0, 0.5]
    """
    matrices = PairMatrices(measure_with_partial_labels(lambda rows: count_pairs(rows).measures, p))
    matrices.names = p.names
    return matrices
