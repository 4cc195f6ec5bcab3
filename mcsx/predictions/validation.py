"""Validate the arrays and tables that users pass to `Predictions`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from mcsx.errors import McsxError, listing, suggestion
from mcsx.predictions.alignment import align_class_columns, check_same_columns
from mcsx.predictions.frames import check_same_rows, check_unique_names, named_columns
from mcsx.predictions.labels import Vocabulary, as_array, as_vector, factorize, label_key
from mcsx.predictions.limits import check_size

# How far the sum of a row's probabilities may be from 1. Rounding to two decimals causes errors of about this size.
SUM_TOLERANCE = 0.03


def label_columns(labels: Any) -> tuple[Iterator[np.ndarray], list[str] | None, tuple[int, int]]:
    """Return each member's column of labels, the members' names if there are any, and the shape (rows, members)."""
    if (named := named_columns(labels)) is not None:
        n_rows = len(next(iter(named.values()), ()))
        _check_not_empty(n_rows, len(named))
        columns = (as_vector(column, f"'{name}'", n_rows) for name, column in named.items())
        return columns, list(named), (n_rows, len(named))
    matrix = as_array(labels)
    if matrix.ndim != 2:
        raise McsxError(
            f"Labels must be rows × members, but have shape {matrix.shape}. "
            "For probabilities use Predictions.from_probabilities."
        )
    _check_not_empty(*matrix.shape)
    return _matrix_columns(matrix), None, (matrix.shape[0], matrix.shape[1])


def _matrix_columns(matrix: np.ndarray) -> Iterator[np.ndarray]:
    """Yield each column of a matrix as a contiguous array.

    The matrix is transposed in tiles that fit the CPU cache, which is far faster than reading one column at a time.
    """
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
    """Check the members' names and return them as strings. The default names are m1, m2, …"""
    if names is None:
        return tuple(f"m{member + 1}" for member in range(n_members))
    texts = tuple(str(name) for name in names)
    if len(texts) != n_members:
        raise McsxError(f"There are {len(texts)} names for {n_members} members. Give one name per member.")
    check_unique_names(texts)
    return texts


def check_rows_agree(table: Any, **by_row: Any) -> None:
    """Raise an error if the pandas indexes of the members' table and of the other per-row inputs do not line up."""
    if isinstance(table, list | tuple) and table and all(hasattr(part, "iloc") for part in table):
        raise McsxError(
            "You gave a list of pandas objects, but mcsx reads each element of a list as one row, not as one member. "
            "Give a dict that maps each member's name to its predictions."
        )
    parts = {f"'{name}'": part for name, part in table.items()} if isinstance(table, Mapping) else {"the table": table}
    check_same_rows(parts | by_row)


def blank_abstentions(y: np.ndarray, abstain: Any) -> np.ndarray:
    """Return the true labels, with None (unknown) in place of each value that the user listed in `abstain`."""
    marks = set() if abstain is None else Vocabulary([]).abstention_marks(abstain)
    if not marks:
        return y
    positions, distinct = factorize(y)
    marked = [index for index, label in enumerate(distinct) if label_key(label) in marks]
    return np.where(np.isin(positions, marked), None, y) if marked else y  # type: ignore[call-overload]


def build_vocabulary(y: Any, classes: Any) -> Vocabulary:
    """Check the true labels `y`, and return the set of classes: `classes` if given, or else those found in `y`.

    A list of `classes` is complete. To let the answers add to some known classes, give a `Vocabulary` instead.
    """
    from_labels = None if y is None else Vocabulary.of_target(as_vector(y, "y"), gaps=True)
    if classes is not None:
        is_complete = not isinstance(classes, Vocabulary)
        vocabulary = Vocabulary(as_vector(classes, "classes") if is_complete else classes.classes, is_complete)
        vocabulary.report_spellings({"the true labels": from_labels.keys if from_labels else []})
        return vocabulary
    if from_labels is None or not from_labels.keys:
        raise McsxError("The classes are unknown. Give the true labels y, or list the classes in classes=.")
    return from_labels


def member_values(
    given: Any, vocabulary: Vocabulary, order: np.ndarray, fill: float
) -> tuple[np.ndarray, list[str] | None]:
    """Return the members' probabilities or logits as one array, and the members' names if there are any.

    The array has shape (rows, members, classes) or (rows, members). If a member has no column for a class, that class
    gets the value `fill`.
    """
    try:
        if (members := named_columns(given)) is None:
            return np.asarray(given, dtype=float), None
        check_same_columns(members, vocabulary)
        arrays = [align_class_columns(name, values, vocabulary, order, fill) for name, values in members.items()]
        return np.stack(arrays, axis=1), list(members)
    except McsxError:
        raise
    except (TypeError, ValueError) as error:
        raise McsxError(
            f"The probabilities or logits cannot be read ({error}). Give numbers, as rows × members × classes."
        ) from None


def softmax_of(values: np.ndarray) -> np.ndarray:
    """Convert logits to probabilities of shape (rows, members, classes).

    A two-dimensional input is read as each member's log-odds for the second of two classes.
    """
    from scipy.special import expit, softmax

    if values.ndim == 2:
        return np.stack([expit(-values), expit(values)], axis=2)
    if values.ndim != 3:
        raise McsxError(f"Logits must be rows × members × classes, but have shape {values.shape}.")
    unusable = ~np.isfinite(values.max(axis=2)) & ~np.isnan(values).all(axis=2)
    if unusable.any():
        row, member = np.argwhere(unusable)[0]
        raise McsxError(
            f"Member {member + 1} has the logits {listing(values[row, member])} in row {row + 1}. Give a finite number "
            "for every class, or NaN for every class if the member abstains."
        )
    return softmax(values, axis=2)


def probability_array(values: np.ndarray) -> np.ndarray:
    """Check the shape of the probabilities, and return them as rows × members × classes.

    A two-dimensional input is read as each member's probability for the second of two classes.
    """
    if values.ndim == 2:
        if _columns_look_like_classes(values):
            raise McsxError(
                "In each row, the columns sum to 1, so they look like a model's probabilities for each class, not like "
                "one column per member. Give rows × members × classes, as np.stack([one, another], axis=1) or as a "
                "dict that maps each member's name to its probabilities."
            )
        values = np.stack([1 - values, values], axis=2)
    if values.ndim != 3:
        raise McsxError(f"Probabilities must be rows × members × classes, but have shape {values.shape}.")
    _check_not_empty(*values.shape[:2])
    check_size(*values.shape)
    return values


def _columns_look_like_classes(values: np.ndarray) -> bool:
    """Return whether a matrix seems to have one column per class, instead of one column per member.

    It does if every row sums to 1, or if in every row columns 1 and 2 sum to 1, as do columns 3 and 4, and so on. A
    constant matrix never counts.
    """
    n_rows, n_columns = values.shape
    if n_rows < 2 or n_columns < 2:
        return False
    pairs_sum_to_one = n_columns % 2 == 0 and np.allclose(values[:, ::2] + values[:, 1::2], 1)
    return bool((pairs_sum_to_one or np.allclose(values.sum(axis=1), 1)) and np.ptp(values))


def normalise(values: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """Check the probabilities, and rescale them in place to sum to 1. Return a mask of the members' abstentions."""
    abstains = np.isnan(values).all(axis=2)
    values[abstains] = 1 / values.shape[2]
    totals = values.sum(axis=2)
    invalid = ~(np.abs(totals - 1) <= SUM_TOLERANCE) | (values.min(axis=2) < -1e-6)
    if invalid.any():
        row, member = np.argwhere(invalid)[0]
        raise McsxError(
            f"The member '{names[member]}' has {listing(values[row, member].round(4))} in row {row + 1}. Probabilities "
            "must lie in [0, 1] and sum to 1 over the classes. Divide percentages by 100, and use from_logits for "
            "logits."
        )
    np.maximum(values, 0, out=values)
    rounded = np.abs(totals - 1) > 1e-12
    np.divide(values, totals[:, :, None], out=values, where=rounded[:, :, None])
    return abstains


def confidence_array(given: Any, names: Sequence[str], n_rows: int) -> np.ndarray | None:
    """Check the members' confidences and return them as rows × members. Return None if they are all missing."""
    if given is None:
        return None
    try:
        if (columns := named_columns(given)) is None:
            values = np.array(given, dtype=float)
        else:
            by_member = {name.removesuffix(":confidence"): column for name, column in columns.items()}
            if unknown := [name for name in by_member if name not in names]:
                raise McsxError(
                    f"Confidences are given for '{unknown[0]}', which is not a member. {suggestion(unknown[0], names)}"
                )
            values = np.column_stack([np.array(by_member.get(name, [np.nan] * n_rows), dtype=float) for name in names])
    except McsxError:
        raise
    except (TypeError, ValueError) as error:
        raise McsxError(f"Confidences must be numbers, one for each row and member, or NaN ({error}).") from None
    if values.shape != (n_rows, len(names)):
        raise McsxError(
            f"The confidences have shape {values.shape}, but need the labels' shape, {(n_rows, len(names))}."
        )
    return None if np.isnan(values).all() else values


def optional_row_vector(values: Any, what: str, n_rows: int) -> np.ndarray | None:
    """Check that an optional input has one value per row, and return a copy. `what` names the input in errors."""
    return None if values is None else as_vector(values, what, n_rows).copy()


def are_weights(values: np.ndarray) -> bool:
    """Return whether the values are valid weights: finite, non-negative and not all zero."""
    are_finite = values.dtype.kind in "biuf" and np.isfinite(values).all()
    return bool(are_finite and values.min() >= 0 and values.max() > 0)


def _parse_row_weights(values: np.ndarray) -> np.ndarray:
    try:
        weights = values.astype(float)
    except (TypeError, ValueError) as error:
        raise McsxError(f"Row weights must be numbers ({error}).") from None
    unusable = ~np.isfinite(weights) | (weights < 0)
    if unusable.any():
        row = unusable.argmax()
        raise McsxError(f"Row {row + 1} has the weight {weights[row]}. Give every row a finite, non-negative weight.")
    if not weights.any():
        raise McsxError("Every row has the weight 0. Give at least one row a positive weight.")
    return weights


def _as_strings(values: np.ndarray) -> np.ndarray:
    """Convert the rows' fold or subgroup names to strings. Both 1 and 1.0 give "1", and a missing value gives ""."""
    positions, distinct = factorize(values)
    keys = [label_key(value) for value in distinct]
    return np.array(["" if key is None else str(key) for key in (*keys, None)], dtype=object)[positions]


def _parse_folds(values: np.ndarray) -> np.ndarray:
    folds = _as_strings(values)
    if (folds == "").any():
        raise McsxError(f"Row {(folds == '').argmax() + 1} has no fold. Give every row a fold.")
    return folds


def _parse_times(values: np.ndarray) -> np.ndarray:
    import pandas as pd

    given = pd.Series(values).infer_objects()
    if pd.api.types.is_numeric_dtype(given):
        times = given
    else:
        # Only ISO 8601 dates are accepted, because in other formats the order of day and month is ambiguous.
        times = pd.to_datetime(given, format="ISO8601", utc=True, errors="coerce").dt.tz_localize(None)
    if times.isna().any():
        row = int(times.isna().argmax())
        raise McsxError(
            f"Row {row + 1} has the time '{values[row]}'. Give every row a number, or a date such as 2024-01-31."
        )
    return times.to_numpy(copy=True)


# The function that checks and converts each argument of `Predictions.with_rows`.
ROW_CHECKS = {"row_weights": _parse_row_weights, "folds": _parse_folds, "times": _parse_times, "slices": _as_strings}
