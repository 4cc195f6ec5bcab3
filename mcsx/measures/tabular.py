"""Notebook display for results that convert to a DataFrame."""

from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


class Tabular:
    def to_frame(self) -> "pd.DataFrame":
        raise NotImplementedError

    def _caption(self) -> str:
        return type(self).__name__

    def _shown(self) -> "pd.DataFrame":
        return self.to_frame()

    def _repr_html_(self) -> str:
        return f"<p>{escape(self._caption())}</p>{self._shown().to_html(max_rows=40, escape=True)}"
