"""Convert a table with text columns and missing values to the numeric matrix that learners need."""

from typing import Any

import numpy as np

from mcsx.errors import McsxError

# The maximum number of one-hot features for a text column. If it has more categories, the rarest share one feature.
_MAX_CATEGORIES = 100
# The largest feature value that is accepted, because trees work in single precision.
_MAX_VALUE = float(np.finfo(np.float32).max)


def _column_medians(values: np.ndarray) -> np.ndarray:
    """Return each column's median, ignoring NaN; 0 for an empty column.

    SimpleImputer gives the same values, but its overhead is a large part of fitting an ensemble on a small table.
    """
    medians = np.median(values, axis=0)
    for column in np.flatnonzero(np.isnan(medians)):
        present = values[~np.isnan(values[:, column]), column]
        medians[column] = np.median(present) if len(present) else 0
    return medians


class Encoder:
    """A feature encoder that is fitted on the training rows only.

    It fills missing numbers with the column's median, and one-hot encodes text columns. In a text column, a missing
    value is a separate category.
    """

    def __init__(self, training: Any) -> None:
        from sklearn.preprocessing import OneHotEncoder

        numeric = np.array([dtype.kind in "biuf" for dtype in training.dtypes], dtype=bool)
        self._numeric = np.flatnonzero(numeric)
        self._text = np.flatnonzero(~numeric)
        self._medians = _column_medians(self._numbers(training))
        names = [str(name) for name in training.columns]
        self.columns = [names[index] for index in self._numeric]
        if len(self._text):
            self._one_hot = OneHotEncoder(handle_unknown="ignore", max_categories=_MAX_CATEGORIES, sparse_output=False)
            self._one_hot.fit(self._texts(training))
            for index, categories in zip(self._text, self._one_hot.categories_, strict=True):
                self.columns += [names[index]] * min(len(categories), _MAX_CATEGORIES)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_imputer" in state:  # Older pickles hold a SimpleImputer, or None if no column is numeric.
            imputer = state.pop("_imputer")
            state["_medians"] = np.zeros(0) if imputer is None else imputer.statistics_
        vars(self).update(state)

    def _numbers(self, table: Any) -> np.ndarray:
        values = table.take(self._numeric, axis=1).to_numpy(dtype=float, na_value=np.nan)
        if (too_large := np.abs(values) > _MAX_VALUE).any():
            name = table.columns[self._numeric[too_large.any(axis=0).argmax()]]
            raise McsxError(
                f"Column '{name}' holds a value that is infinite or above 3e38. Fix the value, or rescale the column."
            )
        return values

    def _texts(self, table: Any) -> np.ndarray:
        return table.iloc[:, self._text].to_numpy(dtype=object, na_value="").astype(str)

    def __call__(self, table: Any) -> np.ndarray:
        values = self._numbers(table)
        values = np.where(np.isnan(values), self._medians, values)
        return np.hstack([values, self._one_hot.transform(self._texts(table))]) if len(self._text) else values
