"""Turn a table with text and gaps into the numbers that learners take."""

from typing import Any

import numpy as np

from mcsx.errors import McsxError

# Rarer categories than a column's most common this many share one feature.
MOST_CATEGORIES = 100
_LARGEST = float(np.finfo(np.float32).max)


def _median_imputer(values: np.ndarray) -> Any:
    from sklearn.impute import SimpleImputer

    return SimpleImputer(strategy="median", keep_empty_features=True).set_output(transform="default").fit(values)


class Encoder:
    """Median imputation and one-hot categories, learned from the training rows alone. A gap is a category."""

    def __init__(self, training: Any) -> None:
        from sklearn.preprocessing import OneHotEncoder

        numeric = np.array([dtype.kind in "biuf" for dtype in training.dtypes], dtype=bool)
        self._numeric, self._text = np.flatnonzero(numeric), np.flatnonzero(~numeric)
        self._imputer = _median_imputer(self._numbers(training)) if len(self._numeric) else None
        names = [str(name) for name in training.columns]
        self.columns = [names[place] for place in self._numeric]
        if len(self._text):
            self._one_hot = OneHotEncoder(handle_unknown="ignore", max_categories=MOST_CATEGORIES, sparse_output=False)
            self._one_hot.fit(self._texts(training))
            for place, categories in zip(self._text, self._one_hot.categories_, strict=True):
                self.columns += [names[place]] * min(len(categories), MOST_CATEGORIES)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_medians" in state:  # As the first release pickled it.
            state["_imputer"] = _median_imputer(state.pop("_medians")[None])
        vars(self).update(state)

    def _numbers(self, table: Any) -> np.ndarray:
        values = table.iloc[:, self._numeric].to_numpy(dtype=float, na_value=np.nan)
        if (too_large := np.abs(values) > _LARGEST).any():
            name = table.columns[self._numeric[too_large.any(axis=0).argmax()]]
            raise McsxError(f"Column '{name}' holds a value that is infinite or above 3e38. Mend or rescale it.")
        return values

    def _texts(self, table: Any) -> np.ndarray:
        return table.iloc[:, self._text].to_numpy(dtype=object, na_value="").astype(str)

    def __call__(self, table: Any) -> np.ndarray:
        values = self._numbers(table)
        if self._imputer:
            values = self._imputer.transform(values)
        return np.hstack([values, self._one_hot.transform(self._texts(table))]) if len(self._text) else values
