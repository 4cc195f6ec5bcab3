"""Check the arrays and tables that users pass to `Predictions`, with messages in their terms."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mcsx.errors import McsxError, listing
from mcsx.predictions.labels import Vocabulary, as_array, as_vector
from mcsx.predictions.limits import check_size

# Probabilities saved with two decimals miss a sum of one by about this much.
SUM_TOLERANCE = 0.03


def label_columns(labels: Any) -> tuple[Iterator[np.ndarray], list[str] | None, tuple[int, int]]:
    if hasattr(labels, "items"):
        named = [(str(name), column) for name, column in labels.items()]
        rows = len(named[0][1]) if named else 0
        _check_not_empty(rows, len(named))
        for name, column in named[1:]:
            check_aligned(f"'{name}'", column, named[0][1])
        columns = (as_vector(column, f"'{name}'", rows) for name, column in named)
        return columns, [name for name, _ in named], (rows, len(named))
    matrix = as_array(labels)
    if matrix.ndim != 2:
        raise McsxError(
            f"Labels must be rows × members, but have shape {matrix.shape}. "
            "For probabilities use Predictions.from_probabilities."
        )
    _check_not_empty(*matrix.shape)
    return _matrix_columns(matrix), None, (matrix.shape[0], matrix.shape[1])


def _matrix_columns(matrix: np.ndarray) -> Iterator[np.ndarray]:
    """Transposes in tiles that fit the processor's cache; a strided pass for each column is far slower."""
    width = max(1, 64 // matrix.itemsize)
    for start in range(0, matrix.shape[1], width):
        block = matrix[:, start : start + width]
        columns = np.empty(block.shape[::-1], dtype=matrix.dtype)
        for row in range(0, len(block), 2048):
            columns[:, row : row + 2048] = block[row : row + 2048].T
        yield from columns


def _check_not_empty(rows: int, members: int) -> None:
    if not rows or not members:
        raise McsxError(f"There are {rows} rows and {members} members. Give at least one of each.")


def member_names(names: Any, n_members: int) -> tuple[str, ...]:
    if names is None:
        return tuple(f"m{member + 1}" for member in range(n_members))
    texts = tuple(str(name) for name in names)
    if len(texts) != n_members:
        raise McsxError(f"There are {len(texts)} names for {n_members} members. Give one name a member.")
    if repeated := [name for name, count in Counter(texts).items() if count > 1]:
        raise McsxError(f"Several members are named {listing(repeated)}. Give each its own name.")
    return texts


def target(y: Any, table: Any, n_rows: int) -> np.ndarray | None:
    if y is None:
        return None
    check_aligned("y", y, next(iter(table.values())) if isinstance(table, dict) else table)
    return as_vector(y, "y", n_rows)


def check_aligned(what: str, one: Any, other: Any) -> None:
    """Rows are matched by position, which is not what somebody with two orders of one pandas index means."""
    indexed = hasattr(one, "iloc") and hasattr(other, "iloc")
    if indexed and not one.index.equals(other.index) and set(one.index) == set(other.index):
        raise McsxError(
            f"{what} and the other columns have the same index in different orders. Use .sort_index() on all "
            "to match rows by index, or .to_numpy() to match them by position."
        )


def vocabulary(y: np.ndarray | None, classes: Any) -> Vocabulary:
    of_target = None if y is None else Vocabulary.of_target(y)
    if classes is not None:
        return Vocabulary(as_vector(classes, "classes"))
    if of_target is None:
        raise McsxError("Give the true labels y, or classes= where they are unknown.")
    return of_target


def _numbers(values: Any, what: str) -> np.ndarray:
    try:
        return np.asarray(np.stack(list(values.values()), axis=1) if isinstance(values, dict) else values, dtype=float)
    except (TypeError, ValueError) as error:
        raise McsxError(f"{what} must be numbers, rows × members × classes ({error}).") from None


def softmax_of(logits: Any) -> np.ndarray:
    """Rows × members × classes probabilities, from such logits or from the second class's log-odds."""
    from scipy.special import expit, softmax

    values = _numbers(logits, "Logits")
    if values.ndim == 2:
        return np.stack([expit(-values), expit(values)], axis=2)
    if values.ndim != 3:
        raise McsxError(f"Logits must be rows × members × classes, but have shape {values.shape}.")
    unusable = ~np.isfinite(values.max(axis=2)) & ~np.isnan(values).all(axis=2)
    if unusable.any():
        row, member = np.argwhere(unusable)[0]
        raise McsxError(
            f"Member {member + 1} has the logits {listing(values[row, member])} in row {row + 1}. Give a number for "
            "every class, or for none."
        )
    return softmax(values, axis=2)


def probability_array(probabilities: Any) -> np.ndarray:
    values = _numbers(probabilities, "Probabilities")
    if values.ndim == 2:
        if values.shape[1] > 1 and len(values) > 1 and np.allclose(values.sum(axis=1), 1) and np.ptp(values):
            raise McsxError(
                "Every row sums to 1, so these look like one model's probabilities for each class. Give rows × "
                "members × classes: np.stack([one, another], axis=1), or a dict of them by name."
            )
        values = np.stack([1 - values, values], axis=2)
    if values.ndim != 3:
        raise McsxError(f"Probabilities must be rows × members × classes, but have shape {values.shape}.")
    _check_not_empty(*values.shape[:2])
    check_size(*values.shape)
    return values


def normalise(values: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """Check the probabilities and mend their rounding, in place. Returns where members abstain."""
    silent = np.isnan(values).all(axis=2)
    values[silent] = 1 / values.shape[2]
    totals = values.sum(axis=2)
    wrong = ~(np.abs(totals - 1) <= SUM_TOLERANCE) | (values.min(axis=2) < -1e-6)
    if wrong.any():
        row, member = np.argwhere(wrong)[0]
        raise McsxError(
            f"'{names[member]}' has {listing(values[row, member].round(4))} in row {row + 1}. Probabilities "
            "lie in [0, 1] and sum to 1 over the classes: convert percentages first, and use from_logits for logits."
        )
    np.maximum(values, 0, out=values)
    rounded = np.abs(totals - 1) > 1e-12
    np.divide(values, totals[:, :, None], out=values, where=rounded[:, :, None])
    return silent


def by_row(values: Any, what: str, n_rows: int) -> np.ndarray | None:
    return None if values is None else as_vector(values, what, n_rows).copy()


def index(chosen: Any, length: int, what: str) -> np.ndarray | slice:
    """Places, from places or from a mask."""
    if isinstance(chosen, slice):
        return chosen
    array = np.asarray(chosen)
    if array.dtype != bool:
        return array.astype(int, copy=False)
    if array.shape != (length,):
        raise McsxError(f"The mask has {array.size} values for {length} {what}. Give one for each.")
    return np.flatnonzero(array)


def are_weights(values: np.ndarray) -> bool:
    """Finite numbers, none negative and not all zero."""
    are_finite = values.dtype.kind in "biuf" and np.isfinite(values).all()
    return bool(are_finite and values.min() >= 0 and values.max() > 0)
