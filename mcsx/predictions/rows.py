"""Check what users say about their rows: weights, folds, times and slices."""

import numpy as np

from mcsx.errors import McsxError
from mcsx.predictions.labels import factorize, label_key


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
