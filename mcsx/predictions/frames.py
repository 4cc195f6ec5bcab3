"""Read the names and index of data frames, and show results as data frames in a notebook."""

import re
from collections import Counter
from collections.abc import Mapping
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from mcsx.errors import McsxError, listing
from mcsx.predictions.labels import Vocabulary

if TYPE_CHECKING:
    import pandas as pd

_BEFORE_CLASS = r"[\W_]|(?i:p|proba?|class)(?=\d)"


def named_columns(table: Any) -> dict[str, Any] | None:
    """Of a mapping or of any library's data frame; None for anything else."""
    if getattr(getattr(table, "columns", None), "nlevels", 1) == 2:
        return {str(name): table[name] for name in table.columns.unique(0)}
    if hasattr(table, "items"):
        named = [(str(name), column) for name, column in table.items()]
        if repeated := [name for name, count in Counter(name for name, _ in named).items() if count > 1]:
            raise McsxError(f"Several members are named {listing(repeated)}. Give each its own name.")
        return dict(named)
    if isinstance(table, np.ndarray | list | tuple):
        return None
    import narwhals

    frame = narwhals.from_native(table, pass_through=True)
    frame = frame.collect() if isinstance(frame, narwhals.LazyFrame) else frame
    return {name: frame[name].to_numpy() for name in frame.columns} if isinstance(frame, narwhals.DataFrame) else None


def check_same_rows(given: Mapping[str, Any]) -> None:
    """Rows are matched by position, which is not what somebody with two orders of one pandas index means."""
    indices = [(name, values.index) for name, values in given.items() if hasattr(values, "iloc")]
    other, saved = next((entry for entry in indices if not _only_counts(entry[1])), ("", None))
    if saved is None:
        return
    for name, index in indices:
        if index.equals(saved):
            continue
        shared = len(index.unique().intersection(saved.unique()))
        if shared == index.nunique() == saved.nunique() or (shared and not _only_counts(index)):
            raise McsxError(
                f"{other} and {name} have the same index in different orders, or for other rows. Use .loc or "
                ".sort_index() on all to match rows by index, or .to_numpy() to match them by position."
            )


def _only_counts(index: Any) -> bool:
    return index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))


def by_class(name: str, values: Any, vocabulary: Vocabulary, order: np.ndarray, absent: float) -> np.ndarray:
    """One member's numbers, with a frame's columns put in the order of the codes `order` by their names."""
    columns = None if getattr(values, "ndim", 2) == 1 else named_columns(values)
    if columns is None:
        return np.asarray(values, dtype=float)
    array = np.column_stack([_floats(column) for column in columns.values()])
    keys = [_class_in(title, vocabulary) for title in columns]
    counted = list(columns) == [str(place) for place in range(len(columns))]
    if counted or all(key is None for key in keys):
        return array
    if None in keys or len(set(keys)) < len(keys):
        raise McsxError(
            f"'{name}' has the columns {listing(columns)}, but the classes are {listing(vocabulary.keys)}. Name each "
            "column after one class, and leave out the others."
        )
    aligned = np.full((len(array), len(vocabulary.keys)), absent)
    aligned[np.isnan(array[:, 0])] = np.nan  # An abstention is NaN for every class.
    aligned[:, vocabulary.codes_of(keys)[:-1]] = array
    return aligned[:, order]


def _floats(column: Any) -> np.ndarray:
    return column.to_numpy(float, na_value=np.nan) if hasattr(column, "iloc") else np.asarray(column, dtype=float)


def _class_in(title: str, vocabulary: Vocabulary) -> Any:
    """The name is the class, or ends with it, as proba_cat does. polars' column_0 only counts."""
    starts = (
        [] if re.fullmatch(r"column_\d+", title) else [0, *(cut.end() for cut in re.finditer(_BEFORE_CLASS, title))]
    )
    return next((key for start in starts if (key := vocabulary.find(title[start:].rstrip("])"))) is not None), None)


def check_same_columns(members: Mapping[str, Any], vocabulary: Vocabulary) -> None:
    """Where the names tell no class, at least their order must be one."""
    orders = {name: [*map(str, values.columns)] for name, values in members.items() if hasattr(values, "columns")}
    unnamed = {name: titles for name, titles in orders.items() if _class_in(titles[0], vocabulary) is None}
    for name, titles in unnamed.items():
        first, usual = next(iter(unnamed.items()))
        if titles != usual and set(titles) == set(usual):
            raise McsxError(
                f"'{name}' and '{first}' have their columns in different orders, and the names are no classes. Name "
                f"the columns {listing(vocabulary.keys)}."
            )


class Tabular:
    def to_frame(self) -> "pd.DataFrame":
        raise NotImplementedError

    def _caption(self) -> str:
        return type(self).__name__

    def _shown(self) -> "pd.DataFrame":
        return self.to_frame()

    def _repr_html_(self) -> str:
        return f"<p>{escape(self._caption())}</p>{self._shown().to_html(max_rows=40, escape=True)}"
