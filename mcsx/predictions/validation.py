"""Validate the arrays and tables that users pass to `Predictions`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from mcsx.errors import McsxError, listing, suggestion
from mcsx.predictions.alignment import by_class, check_same_columns
from mcsx.predictions.frames import check_same_rows, check_unique_names, named_columns
from mcsx.predictions.labels import Vocabulary, as_array, as_vector, factorize, label_key
from mcsx.predictions.limits import check_size

# Probabilities saved with two decimals miss a sum of one by about this much.
SUM_TOLERANCE = 0.03


def label_columns(labels: Any) -> tuple[Iterator[np.ndarray], list[str] | None, tuple[int, int]]:
    if (named := named_columns(labels)) is not None:
        rows = len(next(iter(named.values()), ()))
        _check_not_empty(rows, len(named))
        return (as_vector(column, f"'{name}'", rows) for name, column in named.items()), list(named), (rows, len(named))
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
    check_unique_names(texts)
    return texts


def check_rows_agree(table: Any, **by_row: Any) -> None:
    if isinstance(table, list | tuple) and table and all(hasattr(part, "iloc") for part in table):
        raise McsxError("A list is read as rows. Give the members in a dict, by name.")
    parts = {f"'{name}'": part for name, part in table.items()} if isinstance(table, Mapping) else {"the table": table}
    check_same_rows(parts | by_row)


def without_marks(y: np.ndarray, abstain: Any) -> np.ndarray:
    """What is said to mean no answer means no true label too."""
    marks = Vocabulary([]).abstention_marks(abstain) if abstain is not None else ()
    positions, distinct = factorize(y) if marks else (None, [])
    marked = [place for place, label in enumerate(distinct) if label_key(label) in marks]
    return np.where(np.isin(positions, marked), None, y) if marked else y  # type: ignore[arg-type, call-overload]


def vocabulary(y: np.ndarray | None, classes: Any) -> Vocabulary:
    of_target = None if y is None else Vocabulary.of_target(y, gaps=True)
    if classes is not None:
        return Vocabulary(as_vector(classes, "classes"))
    if of_target is None or not of_target.keys:
        raise McsxError("Give the true labels y, or classes= where they are unknown.")
    return of_target


def member_numbers(
    given: Any, vocabulary: Vocabulary, order: np.ndarray, absent: float
) -> tuple[np.ndarray, list[str] | None]:
    """Rows × members, or × classes too, and any names. `absent` is for a class that a member has no column for."""
    try:
        if (members := named_columns(given)) is None:
            return np.asarray(given, dtype=float), None
        check_same_columns(members, vocabulary)
        arrays = [by_class(name, values, vocabulary, order, absent) for name, values in members.items()]
        return np.stack(arrays, axis=1), list(members)
    except McsxError:
        raise
    except (TypeError, ValueError) as error:
        raise McsxError(f"Give numbers, rows × members × classes ({error}).") from None


def softmax_of(values: np.ndarray) -> np.ndarray:
    """Rows × members × classes probabilities, from such logits or from the second class's log-odds."""
    from scipy.special import expit, softmax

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


def probability_array(values: np.ndarray) -> np.ndarray:
    if values.ndim == 2:
        in_pairs = values.shape[1] % 2 == 0 and np.allclose(values[:, ::2] + values[:, 1::2], 1)
        if (
            values.shape[1] > 1
            and len(values) > 1
            and (in_pairs or np.allclose(values.sum(axis=1), 1))
            and np.ptp(values)
        ):
            raise McsxError(
                "Columns sum to 1, so these look like a model's probabilities for each class. Give rows × "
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


def confidence_array(given: Any, names: Sequence[str], n_rows: int) -> np.ndarray | None:
    """Rows × members; None if there is no confidence at all."""
    if given is None:
        return None
    try:
        if (columns := named_columns(given)) is None:
            values = np.array(given, dtype=float)
        else:
            by_member = {name.removesuffix(":confidence"): column for name, column in columns.items()}
            if unknown := [name for name in by_member if name not in names]:
                raise McsxError(
                    f"The confidences name '{unknown[0]}', which is no member. {suggestion(unknown[0], names)}"
                )
            values = np.column_stack([np.array(by_member.get(name, [np.nan] * n_rows), dtype=float) for name in names])
    except McsxError:
        raise
    except (TypeError, ValueError) as error:
        raise McsxError(f"Confidences must be numbers, one for each row and member, or NaN ({error}).") from None
    if values.shape != (n_rows, len(names)):
        raise McsxError(f"The confidences have shape {values.shape}, where the labels have {(n_rows, len(names))}.")
    return None if np.isnan(values).all() else values


def by_row(values: Any, what: str, n_rows: int) -> np.ndarray | None:
    return None if values is None else as_vector(values, what, n_rows).copy()


def are_weights(values: np.ndarray) -> bool:
    """Finite numbers, none negative and not all zero."""
    are_finite = values.dtype.kind in "biuf" and np.isfinite(values).all()
    return bool(are_finite and values.min() >= 0 and values.max() > 0)


def _weights(values: np.ndarray) -> np.ndarray:
    try:
        weights = values.astype(float)
    except (TypeError, ValueError) as error:
        raise McsxError(f"Row weights must be numbers ({error}).") from None
    unusable = ~np.isfinite(weights) | (weights < 0)
    if unusable.any():
        row = unusable.argmax()
        raise McsxError(f"Row {row + 1} has the weight {weights[row]}. Give every row a number, none negative.")
    if not weights.any():
        raise McsxError("Every row has the weight 0. Give some rows more.")
    return weights


def _texts(values: np.ndarray) -> np.ndarray:
    """One spelling for each value, so that 1 and 1.0 are one fold or slice. A gap becomes the empty text."""
    positions, distinct = factorize(values)
    keys = [label_key(value) for value in distinct]
    return np.array(["" if key is None else str(key) for key in (*keys, None)], dtype=object)[positions]


def _folds(values: np.ndarray) -> np.ndarray:
    folds = _texts(values)
    if (folds == "").any():
        raise McsxError(f"Row {(folds == '').argmax() + 1} has no fold. Give every row one.")
    return folds


def _times(values: np.ndarray) -> np.ndarray:
    import pandas as pd

    given = pd.Series(values).infer_objects()
    if pd.api.types.is_numeric_dtype(given):
        times = given
    else:
        # Other spellings of a date leave the order of day and month open.
        times = pd.to_datetime(given, format="ISO8601", utc=True, errors="coerce").dt.tz_localize(None)
    if times.isna().any():
        row = int(times.isna().argmax())
        raise McsxError(
            f"Row {row + 1} has the time '{values[row]}'. Give every row a number, or a date such as 2024-01-31."
        )
    return times.to_numpy(copy=True)


ROW_CHECKS = {"row_weights": _weights, "folds": _folds, "times": _times, "slices": _texts}
