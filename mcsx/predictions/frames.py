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
    """Return the columns of a mapping or of any library's data frame, by name. Return None for any other object."""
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
    if isinstance(frame, narwhals.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, narwhals.DataFrame):
        return None
    return {name: frame[name].to_numpy() for name in frame.columns}


def check_same_rows(inputs: Mapping[str, Any]) -> None:
    """Raise an error if the indexes of pandas inputs show that their rows do not line up.

    mcsx matches rows by position, not by index. If two inputs have the same index values in different orders, it would
    otherwise pair the wrong rows without warning.
    """
    indexes = {name: values.index for name, values in inputs.items() if hasattr(values, "iloc")}
    reference_name = next((name for name, index in indexes.items() if not _is_default_index(index)), None)
    if reference_name is None:
        return
    reference = indexes[reference_name]
    for name, index in indexes.items():
        if index.equals(reference):
            continue
        n_shared = len(index.unique().intersection(reference.unique()))
        is_reordered = n_shared == index.nunique() == reference.nunique()
        if is_reordered or (n_shared and not _is_default_index(index)):
            raise McsxError(
                f"{reference_name} and {name} have the same index in different orders, or indexes that only partly "
                "overlap. To match rows by index, use .loc or .sort_index() on every input. To match rows by "
                "position, use .to_numpy()."
            )


def index_ids(frame: Any) -> np.ndarray | None:
    """Return a pandas data frame's index if it can identify the rows, and None otherwise."""
    index = frame.index if hasattr(frame, "iloc") else None
    return index.to_numpy() if index is not None and index.is_unique and index.nlevels == 1 else None


def _is_default_index(index: Any) -> bool:
    return index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))


class Tabular:
    """A base class for results that a notebook displays as a table with a caption."""

    def to_frame(self) -> "pd.DataFrame":
        raise NotImplementedError

    def _caption(self) -> str:
        return type(self).__name__

    def _shown(self) -> "pd.DataFrame":
        return self.to_frame()

    def _repr_html_(self) -> str:
        return f"<p>{escape(self._caption())}</p>{self._shown().to_html(max_rows=40, escape=True)}"
