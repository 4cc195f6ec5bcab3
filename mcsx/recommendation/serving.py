"""The table that a served classifier returns, with the columns of `mcsx apply`."""

from typing import Any

import numpy as np


def decision_frame(
    X: Any, labels: np.ndarray, probabilities: np.ndarray, classes: np.ndarray, **marks: np.ndarray
) -> Any:
    """Return a data frame with a row for each row of X: its label, a column for each mark, and its probabilities."""
    import pandas as pd

    # With types that allow gaps, a row without an answer changes no column's type, and is null (not NaN) in JSON.
    # Open answers have no classes, and are text.
    columns = {"prediction": pd.array(labels, dtype=pd.array(classes.tolist() or [""]).dtype), **marks}
    for label, values in zip(classes, probabilities.T, strict=True):
        columns[f"probability:{label}"] = pd.array(values, dtype="Float64")
    return pd.DataFrame(columns, index=X.index if isinstance(X, pd.DataFrame) else None)
