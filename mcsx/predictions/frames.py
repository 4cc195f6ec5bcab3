"""Read the names and index of data frames, and show results as data frames in a notebook."""

from collections import Counter
from collections.abc import Iterable, Mapping
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from mcsx.errors import McsxError, listing

if TYPE_CHECKING:
    import pandas as pd


def check_unique_names(names: Iterable[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise McsxError(f"Several members are named {listing(repeated)}. Give each member a different name.")


def named_columns(table: Any) -> dict[str, Any] | None:
    """Of a mapping or of any library's data frame; None for anything else."""
    if getattr(getattr(table, "columns", None), "nlevels", 1) == 2:
        return {str(name): table[name] for name in table.columns.unique(0)}
    if hasattr(table, "items"):
        named = [(str(name), column) for name, column in table.items()]
        check_unique_names(name for name, _ in named)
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


class Tabular:
    def to_frame(self) -> "pd.DataFrame":
        raise NotImplementedError

    def _caption(self) -> str:
        return type(self).__name__

    def _shown(self) -> "pd.DataFrame":
        return self.to_frame()

    def _repr_html_(self) -> str:
        return f"<p>{escape(self._caption())}</p>{self._shown().to_html(max_rows=40, escape=True)}"
