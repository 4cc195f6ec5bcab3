"""Data sets: features and true labels for an ensemble to learn from."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mcsx.components.base import Component
from mcsx.errors import McsxError


@dataclass(frozen=True)
class Data:
    """Features and true labels, for an ensemble to learn from.

    Parameters
    ----------
    features : DataFrame or array-like of shape (rows, columns)
        May hold text and gaps.
    y : array-like of shape (rows,)
        The true labels.
    groups : array-like of shape (rows,), optional
        Rows with equal values stay in one fold.
    views : dict of str to list of str, optional
        Named groups of columns, for `ensemble=multiview`.
    name : str, optional
        What results call the data, when it is given to `run` or `sweep`.

    Examples
    --------
    >>> data = mcsx.Data(np.arange(40)[:, None], np.arange(40) // 20, name="halves")
    >>> mcsx.run(dataset=data, protocol="holdout", metrics="error").name
    'adaboost/stump/vote on halves'
    """

    features: Any
    y: Any
    groups: Any = None
    views: dict[str, list[str]] = field(default_factory=dict)
    name: str | None = None


class Dataset(Component):
    """A source of `Data`. Implement `load`.

    Examples
    --------
    >>> @dataclass
    ... class Halves(mcsx.Dataset):
    ...     name = "halves"
    ...     def load(self):
    ...         return mcsx.Data(np.arange(40)[:, None], np.arange(40) // 20)
    >>> mcsx.run(dataset=Halves(), protocol="holdout", metrics="error").data["rows"]
    40
    """

    kind = "dataset"

    def load(self) -> Data:
        """Read the data.

        Returns
        -------
        Data
            All rows.
        """
        raise NotImplementedError

    def load_test(self, paths: list[Path], like: Data) -> Data:
        """Further rows, for `protocol=test_file`.

        Parameters
        ----------
        paths : list of Path
            The test files.
        like : Data
            What `load` returned, whose columns the rows must have.
        """
        raise McsxError(f"The dataset '{self.name}' cannot read a test file. Use dataset=file, or another protocol.")

    def label(self) -> str:
        """What runs and tables call this data."""
        return self.name
