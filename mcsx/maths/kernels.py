"""All the loops in mcsx that are compiled with Numba.

Terms used in this module:

- A *symbol* is a member's answer as an integer from 0. An abstention is a symbol too.
- A *partition* groups the rows into *cells*. Splitting it by a member separates the rows of each cell by that member's
  symbol. A `bounds` array gives the position at which each cell, or each true class, starts and ends.
- An *n·log n sum* adds n·log₂n over the cells of a partition, where n is a cell's number of rows. It determines the
  partition's entropy. `nlogn` is the table of these values, scaled to integers (see `entropy.FixedPoint`).
- A *bit plane* has one bit per row, packed into 64-bit words. The bit is set if a member gives a certain symbol.

Integer sums are exact, so no entropy depends on the order of the rows or on the number of threads.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numba
import numpy as np
from numba.extending import intrinsic

T = TypeVar("T")
Array = np.ndarray
# With an unsigned index, Numba skips its check for negative indices. That check would dominate the tightest loops.
index = np.uint64

# Below this many elementary steps, starting threads costs more than it saves.
_THREADED_WORK = 4_000_000


def in_threads(task: Callable[[Any], T], items: Iterable[Any], work: float) -> list[T]:
    """Apply `task` to each item and return the results. Use threads if `work`, the number of steps, is large enough.

    The kernels release the GIL, so ordinary Python threads run them in parallel. Unlike Numba's thread pool, these
    threads are safe to fork and to nest.
    """
    threads = numba.config.NUMBA_NUM_THREADS
    if threads == 1 or work < _THREADED_WORK:
        return [task(item) for item in items]
    pool = ThreadPoolExecutor(threads)
    try:
        return list(pool.map(task, items))
    finally:
        pool.shutdown(cancel_futures=True)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function with Numba so that it releases the GIL, and cache the machine code on disk if possible."""
    try:
        return numba.njit(nogil=True, cache=True, error_model="numpy")(function)
    except RuntimeError:  # A read-only install has nowhere to cache.
        return numba.njit(nogil=True, error_model="numpy")(function)


@intrinsic
def _popcount(context: Any, word: Any) -> Any:
    return numba.int64(numba.uint64), lambda context, builder, signature, args: builder.ctpop(args[0])


@kernel
def _copy(source: Array, target: Array) -> None:
    """Copy `source` to the start of `target`.

    A slice assignment would do the same, but Numba takes seconds to compile its error message.
    """
    for position in range(len(source)):
        target[position] = source[position]


@kernel
def sort_symbols(codes: Array, order: Array, shift: int, symbols: Array, totals: Array) -> None:
    """Copy one member's answers from `codes` to `symbols`, reordering the rows by `order` and adding `shift`.

    The answers are class indices, with -1 for no answer, so a shift of 1 makes them all non-negative. `totals[v]`
    counts how often the value v is written.
    """
    for position in range(len(order)):
        symbol = codes[order[position]] + shift
        symbols[position] = symbol
        totals[symbol] += 1


@kernel
def pack_symbols(symbols: Array, bounds: Array, word_bounds: Array, planes: Array, margins: Array) -> None:
    """Convert one member's answers, the integers in `symbols`, to bit masks with one bit per row.

    For each answer a > 0, `planes[a - 1]` marks the rows with that answer. The rows are sorted by true class, and each
    class starts on a new 64-bit word. `margins[c, a]` receives the number of rows of true class c with answer a.
    """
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
    symbol_map: Array,
    shift: int,
    nlogn: Array,
    first: int,
    last: int,
    out: Array,
) -> None:
    """Compute agreement statistics for each pair of members (i, j) with `first` <= i < `last` and j <= i.

    `out[:, i, j]` receives four values. The first is the sum of n·log n, where n is the number of rows with each
    combination of the two members' answers. The second is that sum with the rows also grouped by true class. The last
    two are the numbers of rows on which both members are right, and on which they agree.

    `planes` holds a bit mask of rows for each member and answer. Each member's answers are renumbered there:
    `symbol_map[member, answer]` is the new number, or −1 if the member never gives that answer.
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
                if min(symbol_map[i, label + shift], symbol_map[j, label + shift]) >= 0:
                    both_right += cells[symbol_map[i, label + shift] * size + symbol_map[j, label + shift]]
                for cell in range(size * size):
                    conditional += nlogn[cells[cell]]
                    joint[cell] += cells[cell]
            for symbol in range(symbol_map.shape[1]):
                if min(symbol_map[i, symbol], symbol_map[j, symbol]) >= 0:
                    same += joint[symbol_map[i, symbol] * size + symbol_map[j, symbol]]
            for cell in range(size * size):
                total += nlogn[joint[cell]]
                joint[cell] = 0
            out[0, i, j], out[1, i, j], out[2, i, j], out[3, i, j] = total, conditional, both_right, same


@kernel
def count_pairs_direct(
    symbols: Array, bounds: Array, size: int, shift: int, nlogn: Array, first: int, last: int, out: Array
) -> None:
    """Compute agreement statistics for pairs of members, from a histogram of each pair's answers.

    `out` receives the same values as in `count_pairs_packed`, which uses bit masks and is slower with many classes.
    """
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
                # If the histogram has more cells than there are rows, visit only the cells that the rows fall in.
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
    """Return a histogram of the number of members that are right, for the rows from `first` to `last`.

    Entry [m, k] counts the rows on which exactly k of members 0 to m are right.
    """
    histogram = np.zeros((len(codes), len(codes) + 1), np.int64)
    right = np.zeros(last - first, np.uint16)
    truth = truth[first:last]
    for member in range(len(codes)):
        answers, counts = codes[member, first:last], histogram[member]
        for row in range(len(right)):
            right[row] += answers[row] == truth[row]
        for row in range(len(right)):
            counts[right[row]] += 1
    return histogram


@kernel
def tally_votes(codes: Array, weights: Array, first: int, last: int, tally: Array) -> None:
    """Add each member's weight to the class that it votes for in `tally`, for the rows from `first` to `last`."""
    block = tally[first:last]
    for member in range(len(codes)):
        answers = codes[member, first:last]
        for row in range(len(answers)):
            if answers[row] >= 0:
                block[row, index(answers[row])] += weights[member]


@kernel
def stage_votes(codes: Array, weights: Array, n_classes: int, tie: float, first: int, last: int, out: Array) -> None:
    """Set `out[m, row]` to the class that wins the weighted vote of members 0 to m, for rows `first` to `last`.

    Only the class that has just received a vote can overtake the leader, so no other class is checked. Vote totals
    within the relative tolerance `tie` are tied, and the class with the lower index wins.
    """
    tally = np.zeros((last - first, n_classes))
    leader, lead, votes = np.zeros(last - first, out.dtype), np.zeros(last - first), np.zeros(last - first)
    for member in range(len(codes)):
        answers, winners, weight = codes[member, first:last], out[member, first:last], weights[member]
        # Adding the votes and choosing the winners are separate loops, so that the second loop can be vectorised.
        for row in range(index(len(answers))):
            cell = index(max(answers[row], 0))
            votes[row] = tally[row, cell] + weight * (answers[row] >= 0)
            tally[row, cell] = votes[row]
        for row in range(index(len(answers))):
            label, best, old_leader = answers[row], lead[row], leader[row]
            ahead = votes[row] * (1 - tie) > best
            tied = (votes[row] >= best * (1 - tie)) & (label < old_leader)
            winners[row] = leader[row] = label if (ahead | tied) & (label >= 0) else old_leader
            lead[row] = max(best, votes[row])


@kernel
def _refine(
    rows: Array,
    bounds: Array,
    column: Array,
    weights: Array,
    nlogn: Array,
    slots: Array,
    new_rows: Array,
    new_bounds: Array,
) -> tuple[int, int]:
    """Split each group of rows into smaller groups in which one member's answer, `column[row]`, is the same.

    `rows` lists the rows group by group, and `bounds` says where each group starts. The new groups are written to
    `new_rows` and `new_bounds`. A group of one row cannot be split again, so it is dropped. Return the number of groups
    kept, and the sum of w·log w over the dropped rows' weights w. `slots` is scratch space, which is all zero on entry
    and on exit.
    """
    cells = dropped_sum = 0
    new_bounds[0] = 0
    for cell in range(len(bounds) - 1):
        low, high = index(bounds[cell]), index(bounds[cell + 1])
        for position in range(low, high):
            slots[index(column[rows[position]] + 1)] -= 1
        for position in range(low, high):
            row = rows[position]
            symbol = index(column[row] + 1)
            slot = slots[symbol]
            if slot == -1:
                dropped_sum += nlogn[weights[row]]
                continue
            # A negative slot is minus the size of a new cell. From here on, it holds the cell's next free position.
            if slot < 0:
                new_bounds[cells + 1] = new_bounds[cells] - slot
                slot = new_bounds[cells]
                cells += 1
            new_rows[index(slot)] = row
            slots[symbol] = slot + 1
        if index(len(slots)) < high - low:
            for position in range(index(len(slots))):
                slots[position] = 0
        else:
            for position in range(low, high):
                slots[index(column[rows[position]] + 1)] = 0
    return cells, dropped_sum


@kernel
def refine_in_turn(codes: Array, order: Array, start: Array, n_classes: int, nlogn: Array) -> Array:
    """Group the rows by the first member's answer, then by the first two members' answers, and so on.

    `order` lists the rows in their initial groups, and `start` says where each of those groups begins. Return a 2 ×
    members array. Column m holds the sum of n·log n over the group sizes n, and the number of groups, after splitting
    by members 0 to m.
    """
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
    """Split groups of rows by each member's answers, and sum n·log n over the parts, for computing entropies.

    The rows are already in groups. Member `first + j` splits each group into one part per answer, and `totals[j]` is
    increased by n·log n for each part, where n is the part's total row weight.
    """
    width, offset, size = index(len(totals)), index(first), index(len(counts))
    for cell in range(len(bounds) - 1):
        low, high = index(bounds[cell]), index(bounds[cell + 1])
        for position in range(low, high):
            row = rows[position]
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
    """Split groups of rows by each member's answers, and add n·log n of each part's size n to that member's total.

    This is a faster form of `_score_splits`. A member's counts of all its possible answers share one 64-bit word, so
    one vector addition counts a row for all the members.
    """
    width, offset, mask = index(len(totals)), index(first), index((1 << bits) - 1)
    for cell in range(len(bounds) - 1):
        for position in range(index(bounds[cell]), index(bounds[cell + 1])):
            row = rows[position]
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
    """Compute the joint entropy of every subset of up to `depth` members, and add them up by subset size.

    Each entropy is represented by the sum of n·log n, where n counts the rows with one combination of answers. The
    search is depth-first, and visits only the subsets whose lowest member index is in range(first, last).

    `table` holds the answers, as rows × members. `packed` is an optional copy that is faster to count. In it, a 64-bit
    word has one counter of `bits` bits for each possible answer, and the row's weight is in its answer's counter.

    `result[m, k]` is the total over the subsets of k members whose highest member index is m. It would overflow one
    integer, so it is stored as two integers (high, low), which stand for high × 2³¹ + low.
    """
    n_rows, n_members = table.shape
    rows, bounds = np.empty((depth, n_rows), np.uint32), np.empty((depth, n_rows + len(start)), np.int64)
    cells, dropped_sum, next_member = (
        np.zeros(depth, np.int64),
        np.zeros(depth, np.int64),
        np.zeros(depth, np.int64),
    )
    counts, slots = np.zeros((n_classes + 1, n_members), np.uint32), np.zeros(n_classes + 1, np.int64)
    scratch, out = np.zeros(n_members, np.int64), np.zeros((n_members, depth + 1, 2), np.int64)
    _copy(np.arange(n_rows), rows[0])
    _copy(start, bounds[0])
    cells[0], next_member[0] = len(start) - 1, first
    sums = np.zeros(n_members, np.uint64)
    level, descended = 0, True
    while level >= 0:
        member, end = next_member[level], n_members if level else last
        level_bounds = bounds[level, : cells[level] + 1]
        if descended:
            totals = scratch[: end - member]
            totals[:] = dropped_sum[level]
            if len(packed):
                _score_packed_splits(
                    packed, bits, n_classes + 1, rows[level], level_bounds, member, nlogn, sums, totals
                )
            else:
                _score_splits(table, weights, rows[level], level_bounds, member, nlogn, counts, totals)
            for j in range(len(totals)):
                out[member + j, level + 1, 0] += totals[j] >> 31
                out[member + j, level + 1, 1] += totals[j] & (2**31 - 1)
        descended = level + 1 < depth and member < min(end, n_members - 1)
        if descended:
            cells[level + 1], dropped = _refine(
                rows[level], level_bounds, table[:, member], weights, nlogn, slots, rows[level + 1], bounds[level + 1]
            )
            dropped_sum[level + 1] = dropped_sum[level] + dropped
            next_member[level] = next_member[level + 1] = member + 1
        level += 1 if descended else -1
    return out


@kernel
def _score_planes(cells: Array, planes: Array, word_bounds: Array, nlogn: Array, out: Array) -> None:
    """Split groups of rows by one member's answers, and add n·log n of each part's size n to `out`.

    `cells` has a bit mask of rows for each group, and `planes` has one for each answer. `out[0]` gets this sum, and
    `out[1]` gets the sum when the parts are also split by true class.
    """
    overall = by_class = 0
    for cell in range(index(len(cells))):
        for symbol in range(index(len(planes))):
            total = 0
            for label in range(index(len(word_bounds) - 1)):
                count = 0
                for word in range(index(word_bounds[label]), index(word_bounds[label + index(1)])):
                    count += _popcount(cells[cell, word] & planes[symbol, word])
                by_class += nlogn[index(count)]
                total += count
            overall += nlogn[index(total)]
    out[0, 0] += overall >> 31
    out[0, 1] += overall & (2**31 - 1)
    out[1, 0] += by_class >> 31
    out[1, 1] += by_class & (2**31 - 1)


@kernel
def walk_triples(planes: Array, word_bounds: Array, nlogn: Array, first: int, last: int) -> Array:
    """Total the n·log n terms that give the joint entropy of the answers of each subset of up to three members.

    For one subset, n is the number of rows with each combination of its members' answers. `planes` holds bit masks of
    the rows, as members × answers × 64-bit words. The rows of each true class start on a new word.

    `result[m, k, 0]` is the total over the subsets of k members whose highest member index is m. `result[m, k, 1]` is
    that total with the rows also grouped by true class. Each total is two integers, high × 2³¹ + low.
    """
    n_members, size, n_words = planes.shape
    out, cells = np.zeros((n_members, 4, 2, 2), np.int64), np.zeros((size * size, n_words), np.uint64)
    for i in range(first, last):
        for j in range(i, n_members):
            # Pairing a member with itself (j == i) gives the subset of size 1.
            _score_planes(planes[i], planes[j], word_bounds, nlogn, out[j, 1 + (j > i)])
            for cell in range(size * size):
                for word in range(n_words):
                    cells[cell, word] = planes[i, cell // size, word] & planes[j, cell % size, word]
            for k in range(j + 1, n_members if j > i else 0):
                _score_planes(cells, planes[k], word_bounds, nlogn, out[k, 3])
    return out


@kernel
def best_split(values: Array, order: Array, truth: Array, weights: Array, n_classes: int) -> tuple[int, float, Array]:
    """Fit a decision stump by Gini impurity. Return its feature, its threshold and each side's class proportions.

    `values` is features × rows, with each feature sorted. `order` gives the original row of each sorted value.
    """
    total, left = np.zeros(max(2, n_classes)), np.zeros(max(2, n_classes))
    for row in range(len(truth)):
        total[truth[row]] += weights[row]
    total_weight = total.sum()
    best, best_feature, threshold, best_position = -1.0, 0, np.inf, 0
    positions = np.empty(len(truth), np.uint32)
    classes_present = 0
    for label in range(n_classes):
        classes_present += int(total[label] > 0)
    for feature in range(len(values) if classes_present > 1 else 0):
        # Rows of weight zero are ignored, as in scikit-learn. Dropping them first avoids a branch in the main loop.
        used = 0
        for position in range(index(len(truth))):
            positions[index(used)] = position
            used += weights[order[feature, position]] > 0
        left[:] = 0
        left_weight = 0.0
        for step in range(index(max(0, used - 1))):
            row = order[feature, positions[step]]
            left[truth[row]] += weights[row]
            left_weight += weights[row]
            # No split lies between equal values. With many classes, checking that before the sums is faster.
            if n_classes > 2 and values[feature, positions[step]] == values[feature, positions[step + index(1)]]:
                continue
            # The first two classes are unrolled, because a loop over so few would cost more than its body.
            on_left, on_right = left[0] ** 2 + left[1] ** 2, (total[0] - left[0]) ** 2 + (total[1] - left[1]) ** 2
            for label in range(2, n_classes):
                on_left += left[label] * left[label]
                on_right += (total[label] - left[label]) * (total[label] - left[label])
            right_weight = total_weight - left_weight
            if on_left * right_weight + on_right * left_weight > best * left_weight * right_weight and right_weight > 0:
                below, above = values[feature, positions[step]], values[feature, positions[step + index(1)]]
                purity = on_left / left_weight + on_right / right_weight
                # scikit-learn treats values within 1e-7 as equal.
                if above > below + np.float32(1e-7) and purity > best:
                    best, best_feature, best_position = purity, feature, positions[step + index(1)]
                    threshold = below / 2.0 + above / 2.0
    sides = np.zeros((2, n_classes))
    for position in range(values.shape[1]):
        row = order[best_feature, position]
        sides[int(best >= 0 and position >= best_position), truth[row]] += weights[row]
    if best < 0:
        _copy(sides[0], sides[1])
    for side in sides:
        side_weight = side.sum()
        for label in range(n_classes):
            side[label] /= side_weight
    return best_feature, threshold, sides
