"""Every compiled loop in mcsx.

Entropies are carried as sums of n·log₂n over a partition's cells, in fixed point (see `entropy`).
Integer sums are exact, so no result depends on the order of rows or the number of threads.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numba
import numpy as np
from numba.extending import intrinsic

T = TypeVar("T")
Array = np.ndarray
# An unsigned index spares Numba the test for a negative one, which dominates the tightest loops.
index = np.uint64

# Below this many elementary steps, starting threads costs more than it saves.
_THREADED_WORK = 4_000_000


def in_threads(task: Callable[[Any], T], items: Iterable[Any], work: float) -> list[T]:
    """Plain threads over kernels that release the GIL: unlike Numba's own pool they are safe to fork and nest."""
    threads = numba.config.NUMBA_NUM_THREADS
    if threads == 1 or work < _THREADED_WORK:
        return [task(item) for item in items]
    pool = ThreadPoolExecutor(threads)
    try:
        return list(pool.map(task, items))
    finally:
        pool.shutdown(cancel_futures=True)


def kernel(function: Callable[..., Any]) -> Any:
    try:
        return numba.njit(nogil=True, cache=True, error_model="numpy")(function)
    except RuntimeError:  # A read-only install has nowhere to cache.
        return numba.njit(nogil=True, error_model="numpy")(function)


@intrinsic
def _popcount(context: Any, word: Any) -> Any:
    return numba.int64(numba.uint64), lambda context, builder, signature, args: builder.ctpop(args[0])


@kernel
def _copy(source: Array, target: Array) -> None:
    """Assigning an array to a slice takes Numba seconds to compile, for the sake of its error message."""
    for place in range(len(source)):
        target[place] = source[place]


@kernel
def sort_symbols(codes: Array, order: Array, shift: int, symbols: Array, totals: Array) -> None:
    """One member's codes in the given row order, shifted to start at zero, and each symbol's count."""
    for place in range(len(order)):
        symbol = codes[order[place]] + shift
        symbols[place] = symbol
        totals[symbol] += 1


@kernel
def pack_symbols(symbols: Array, bounds: Array, word_bounds: Array, planes: Array, margins: Array) -> None:
    """A bit plane for each symbol but the first; each class's rows start on a new word."""
    for label in range(len(bounds) - 1):
        rows = symbols[bounds[label] : bounds[label + 1]]
        margins[label, 0] = len(rows)
        for symbol in range(1, margins.shape[1]):
            for start in range(0, len(rows), 64):
                chunk = rows[start : start + 64]
                word = np.uint64(0)
                for bit in range(len(chunk)):
                    word |= np.uint64(chunk[bit] == symbol) << np.uint64(bit)
                planes[symbol - 1, word_bounds[label] + start // 64] = word
                margins[label, symbol] += _popcount(word)
            margins[label, 0] -= margins[label, symbol]


@kernel
def count_pairs_packed(
    planes: Array,
    word_bounds: Array,
    margins: Array,
    own: Array,
    shift: int,
    nlogn: Array,
    first: int,
    last: int,
    out: Array,
) -> None:
    """For members first..last against all before them: joint and conditional n·log n, both right, same label.

    `own[member, symbol]` is the number under which a member's planes hold that symbol; −1 if it never gives it.
    """
    size = margins.shape[2]
    cells, joint = np.zeros(size * size, np.int64), np.zeros(size * size, np.int64)
    for j in range(last):
        for i in range(max(first, j), last):
            conditional = both_right = same = total = 0
            for label in range(len(word_bounds) - 1):
                low, high = word_bounds[label], word_bounds[label + 1]
                for b in range(size):
                    cells[b] = margins[j, label, b]
                for a in range(1, size):
                    rest = margins[i, label, a]
                    one = planes[i, a - 1, low:high]
                    for b in range(1, size):
                        other = planes[j, b - 1, low:high]
                        count = 0
                        for word in range(len(one)):
                            count += _popcount(one[word] & other[word])
                        cells[a * size + b] = count
                        cells[b] -= count
                        rest -= count
                    cells[a * size] = rest
                    cells[0] -= rest
                if min(own[i, label + shift], own[j, label + shift]) >= 0:
                    both_right += cells[own[i, label + shift] * size + own[j, label + shift]]
                for cell in range(size * size):
                    conditional += nlogn[cells[cell]]
                    joint[cell] += cells[cell]
            for symbol in range(own.shape[1]):
                if min(own[i, symbol], own[j, symbol]) >= 0:
                    same += joint[own[i, symbol] * size + own[j, symbol]]
            for cell in range(size * size):
                total += nlogn[joint[cell]]
                joint[cell] = 0
            out[0, i, j], out[1, i, j], out[2, i, j], out[3, i, j] = total, conditional, both_right, same


@kernel
def count_pairs_direct(
    symbols: Array, bounds: Array, size: int, shift: int, nlogn: Array, first: int, last: int, out: Array
) -> None:
    """`count_pairs_packed` by a histogram of the rows, which is faster when the classes are many."""
    n_rows, n_cells = index(symbols.shape[1]), index(size * size)
    cells, joint, keys = np.zeros(n_cells, np.uint32), np.zeros(n_cells, np.uint32), np.empty(n_rows, np.uint32)
    for j in range(last):
        for i in range(max(first, j), last):
            conditional = both_right = same = total = 0
            for row in range(n_rows):
                keys[row] = symbols[i, row] * size + symbols[j, row]
                same += symbols[i, row] == symbols[j, row]
            for label in range(len(bounds) - 1):
                low, high = index(bounds[label]), index(bounds[label + 1])
                for row in range(low, high):
                    cells[keys[row]] += 1
                both_right += cells[(label + shift) * (size + 1)]
                # A table with more cells than there are rows is emptied by way of the rows.
                for step in range(min(high - low, n_cells)):
                    cell = index(keys[low + step]) if high - low < n_cells else step
                    conditional += nlogn[cells[cell]]
                    joint[cell] += cells[cell]
                    cells[cell] = 0
            for step in range(min(n_rows, n_cells)):
                cell = index(keys[step]) if n_rows < n_cells else step
                total += nlogn[joint[cell]]
                joint[cell] = 0
            out[0, i, j], out[1, i, j], out[2, i, j], out[3, i, j] = total, conditional, both_right, same


@kernel
def count_right(codes: Array, truth: Array, first: int, last: int) -> Array:
    """[m, l]: how many of the rows first..last have exactly l of the first m + 1 members right."""
    histogram = np.zeros((len(codes), len(codes) + 1), np.int64)
    right = np.zeros(last - first, np.uint16)
    truth = truth[first:last]
    for member in range(len(codes)):
        said, counts = codes[member, first:last], histogram[member]
        for row in range(len(right)):
            right[row] += said[row] == truth[row]
        for row in range(len(right)):
            counts[right[row]] += 1
    return histogram


@kernel
def tally_votes(codes: Array, weights: Array, first: int, last: int, tally: Array) -> None:
    block = tally[first:last]
    for member in range(len(codes)):
        said = codes[member, first:last]
        for row in range(len(said)):
            if said[row] >= 0:
                block[row, index(said[row])] += weights[member]


@kernel
def stage_votes(codes: Array, weights: Array, n_classes: int, tie: float, first: int, last: int, out: Array) -> None:
    """The vote's winner after each member. Only the class just voted for can overtake the leader."""
    tally = np.zeros((last - first, n_classes))
    leader, lead, votes = np.zeros(last - first, out.dtype), np.zeros(last - first), np.zeros(last - first)
    for member in range(len(codes)):
        said, winners, weight = codes[member, first:last], out[member, first:last], weights[member]
        # Counting apart from judging leaves the second loop free to be vectorised.
        for row in range(index(len(said))):
            cell = index(max(said[row], 0))
            votes[row] = tally[row, cell] + weight * (said[row] >= 0)
            tally[row, cell] = votes[row]
        for row in range(index(len(said))):
            label, best, held = said[row], lead[row], leader[row]
            ahead = votes[row] * (1 - tie) > best
            level = (votes[row] >= best * (1 - tie)) & (label < held)
            winners[row] = leader[row] = label if (ahead | level) & (label >= 0) else held
            lead[row] = max(best, votes[row])


@kernel
def _refine(
    rows: Array,
    bounds: Array,
    column: Array,
    weights: Array,
    nlogn: Array,
    slots: Array,
    to_rows: Array,
    to: Array,
) -> tuple[int, int]:
    """Split each cell by a member's symbol. A row alone in its cell can split no further, so it is dropped.

    Returns the number of cells left and the dropped rows' n·log n. `slots` is zero on entry and exit.
    """
    cells = settled = 0
    to[0] = 0
    for cell in range(len(bounds) - 1):
        low, high = index(bounds[cell]), index(bounds[cell + 1])
        for place in range(low, high):
            slots[index(column[rows[place]] + 1)] -= 1
        for place in range(low, high):
            row = rows[place]
            symbol = index(column[row] + 1)
            slot = slots[symbol]
            if slot == -1:
                settled += nlogn[weights[row]]
                continue
            if slot < 0:  # A new cell: its count gives way to its next free place.
                to[cells + 1] = to[cells] - slot
                slot = to[cells]
                cells += 1
            to_rows[index(slot)] = row
            slots[symbol] = slot + 1
        if index(len(slots)) < high - low:
            for place in range(index(len(slots))):
                slots[place] = 0
        else:
            for place in range(low, high):
                slots[index(column[rows[place]] + 1)] = 0
    return cells, settled


@kernel
def refine_in_turn(codes: Array, order: Array, start: Array, n_classes: int, nlogn: Array) -> Array:
    """After each member, the n·log n and the number of cells of the partition by all members so far."""
    n_rows = len(order)
    rows, bounds = np.empty((2, n_rows), np.uint32), np.empty((2, n_rows + len(start)), np.int64)
    _copy(order, rows[0])
    _copy(start, bounds[0])
    weights, slots = np.ones(n_rows, np.int64), np.zeros(n_classes + 1, np.int64)
    out = np.zeros((2, len(codes)), np.int64)
    cells = len(start) - 1
    for member in range(len(codes)):
        old, new = member % 2, 1 - member % 2
        cells, _ = _refine(
            rows[old], bounds[old, : cells + 1], codes[member], weights, nlogn, slots, rows[new], bounds[new]
        )
        for cell in range(cells):
            out[0, member] += nlogn[bounds[new, cell + 1] - bounds[new, cell]]
        out[1, member] = cells + n_rows - bounds[new, cells]
    return out


@kernel
def _score_splits(
    table: Array,
    weights: Array,
    rows: Array,
    bounds: Array,
    first: int,
    nlogn: Array,
    counts: Array,
    totals: Array,
) -> None:
    """Add to totals[j] the n·log n of the partition split by member first + j, for all j in one pass."""
    width, offset, size = index(len(totals)), index(first), index(len(counts))
    for cell in range(len(bounds) - 1):
        low, high = index(bounds[cell]), index(bounds[cell + 1])
        for place in range(low, high):
            row = rows[place]
            weight = weights[row]
            for j in range(width):
                counts[index(table[row, offset + j] + 1), j] += weight
        sparse = high - low < size
        for step in range(min(high - low, size)):
            for j in range(width):
                symbol = index(table[rows[low + step], offset + j] + 1) if sparse else step
                totals[j] += nlogn[counts[symbol, j]]
                counts[symbol, j] = 0


@kernel
def _score_packed_splits(
    packed: Array,
    bits: int,
    size: int,
    rows: Array,
    bounds: Array,
    first: int,
    nlogn: Array,
    sums: Array,
    totals: Array,
) -> None:
    """`_score_splits` where one word holds the counts of all symbols, so that one vector addition counts a row."""
    width, offset, mask = index(len(totals)), index(first), index((1 << bits) - 1)
    for cell in range(len(bounds) - 1):
        for place in range(index(bounds[cell]), index(bounds[cell + 1])):
            row = rows[place]
            for j in range(width):
                sums[j] += packed[row, offset + j]
        for j in range(width):
            word, total = sums[j], 0
            for _ in range(size):
                total += nlogn[word & mask]
                word >>= index(bits)
            totals[j] += total
            sums[j] = 0


@kernel
def walk_subsets(
    table: Array,
    packed: Array,
    bits: int,
    weights: Array,
    start: Array,
    n_classes: int,
    depth: int,
    first: int,
    last: int,
    nlogn: Array,
) -> Array:
    """Sum n·log n over the subsets of up to `depth` members whose lowest member is in first..last.

    `table` is rows × members, and `packed`, unless empty, its weights shifted by symbol · `bits`.
    The result is [highest member, size, part], where the sum is
    part 0 · 2³¹ + part 1, since it would overflow one integer.
    """
    n_rows, n_members = table.shape
    rows, bounds = np.empty((depth, n_rows), np.uint32), np.empty((depth, n_rows + len(start)), np.int64)
    cells, settled, following = (
        np.zeros(depth, np.int64),
        np.zeros(depth, np.int64),
        np.zeros(depth, np.int64),
    )
    counts, slots = np.zeros((n_classes + 1, n_members), np.uint32), np.zeros(n_classes + 1, np.int64)
    scratch, out = np.zeros(n_members, np.int64), np.zeros((n_members, depth + 1, 2), np.int64)
    _copy(np.arange(n_rows), rows[0])
    _copy(start, bounds[0])
    cells[0], following[0] = len(start) - 1, first
    sums = np.zeros(n_members, np.uint64)
    level, arrived = 0, True
    while level >= 0:
        member, end = following[level], n_members if level else last
        here = bounds[level, : cells[level] + 1]
        if arrived:
            totals = scratch[: end - member]
            totals[:] = settled[level]
            if len(packed):
                _score_packed_splits(packed, bits, n_classes + 1, rows[level], here, member, nlogn, sums, totals)
            else:
                _score_splits(table, weights, rows[level], here, member, nlogn, counts, totals)
            for j in range(len(totals)):
                out[member + j, level + 1, 0] += totals[j] >> 31
                out[member + j, level + 1, 1] += totals[j] & (2**31 - 1)
        arrived = level + 1 < depth and member < min(end, n_members - 1)
        if arrived:
            cells[level + 1], dropped = _refine(
                rows[level], here, table[:, member], weights, nlogn, slots, rows[level + 1], bounds[level + 1]
            )
            settled[level + 1] = settled[level] + dropped
            following[level] = following[level + 1] = member + 1
        level += 1 if arrived else -1
    return out


@kernel
def _score_planes(cells: Array, planes: Array, word_bounds: Array, nlogn: Array, out: Array) -> None:
    """Add to `out` the n·log n of the cells split by a member's planes: over all rows, and within the classes."""
    whole = by_class = 0
    for cell in range(index(len(cells))):
        for symbol in range(index(len(planes))):
            total = 0
            for label in range(index(len(word_bounds) - 1)):
                count = 0
                for word in range(index(word_bounds[label]), index(word_bounds[label + index(1)])):
                    count += _popcount(cells[cell, word] & planes[symbol, word])
                by_class += nlogn[index(count)]
                total += count
            whole += nlogn[index(total)]
    out[0, 0] += whole >> 31
    out[0, 1] += whole & (2**31 - 1)
    out[1, 0] += by_class >> 31
    out[1, 1] += by_class & (2**31 - 1)


@kernel
def walk_triples(planes: Array, word_bounds: Array, nlogn: Array, first: int, last: int) -> Array:
    """`walk_subsets` to depth 3 by popcount, with and without the classes: [highest member, size, which, part].

    `planes` is members × symbols × words, and each class's rows start on a new word.
    """
    n_members, size, n_words = planes.shape
    out, cells = np.zeros((n_members, 4, 2, 2), np.int64), np.zeros((size * size, n_words), np.uint64)
    for i in range(first, last):
        for j in range(i, n_members):
            # A member paired with itself is that member alone.
            _score_planes(planes[i], planes[j], word_bounds, nlogn, out[j, 1 + (j > i)])
            for cell in range(size * size):
                for word in range(n_words):
                    cells[cell, word] = planes[i, cell // size, word] & planes[j, cell % size, word]
            for k in range(j + 1, n_members if j > i else 0):
                _score_planes(cells, planes[k], word_bounds, nlogn, out[k, 3])
    return out


@kernel
def best_split(values: Array, order: Array, truth: Array, weights: Array, n_classes: int) -> tuple[int, float, Array]:
    """The Gini stump: feature, threshold and each side's class shares. `values` is features × sorted rows."""
    total, left = np.zeros(max(2, n_classes)), np.zeros(max(2, n_classes))
    for row in range(len(truth)):
        total[truth[row]] += weights[row]
    whole = total.sum()
    best, best_feature, threshold, best_place = -1.0, 0, np.inf, 0
    places = np.empty(len(truth), np.uint32)
    classes_present = 0
    for label in range(n_classes):
        classes_present += int(total[label] > 0)
    for feature in range(len(values) if classes_present > 1 else 0):
        # Rows of no weight are ignored, as in scikit-learn. Dropping them first leaves no branch to mispredict.
        used = 0
        for place in range(index(len(truth))):
            places[index(used)] = place
            used += weights[order[feature, place]] > 0
        left[:] = 0
        mass = 0.0
        for step in range(index(max(0, used - 1))):
            row = order[feature, places[step]]
            left[truth[row]] += weights[row]
            mass += weights[row]
            # With many classes, it pays to pass over equal values before the sums.
            if n_classes > 2 and values[feature, places[step]] == values[feature, places[step + index(1)]]:
                continue
            # The first two classes are written out, since for so few a loop costs more than its body.
            on_left, on_right = left[0] ** 2 + left[1] ** 2, (total[0] - left[0]) ** 2 + (total[1] - left[1]) ** 2
            for label in range(2, n_classes):
                on_left += left[label] * left[label]
                on_right += (total[label] - left[label]) * (total[label] - left[label])
            rest = whole - mass
            if on_left * rest + on_right * mass > best * mass * rest and rest > 0:
                below, above = values[feature, places[step]], values[feature, places[step + index(1)]]
                purity = on_left / mass + on_right / rest
                # scikit-learn takes values within 1e-7 as equal.
                if above > below + np.float32(1e-7) and purity > best:
                    best, best_feature, best_place = purity, feature, places[step + index(1)]
                    threshold = below / 2.0 + above / 2.0
    sides = np.zeros((2, n_classes))
    for place in range(values.shape[1]):
        row = order[best_feature, place]
        sides[int(best >= 0 and place >= best_place), truth[row]] += weights[row]
    if best < 0:
        _copy(sides[0], sides[1])
    for side in sides:
        mass = side.sum()
        for label in range(n_classes):
            side[label] /= mass
    return best_feature, threshold, sides
