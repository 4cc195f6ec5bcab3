"""The base class of data sets, and the `Data` that a data set loads."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mcsx.components.base import Component
from mcsx.errors import McsxError


@dataclass(frozen=True, repr=False)
class Data:
    """The features and true labels that an ensemble learns from.

    Parameters
    ----------
    features : DataFrame or array-like of shape (rows, columns)
        The features. They may include text columns and missing values.
    y : array-like of shape (rows,)
        The true labels.
    groups : array-like of shape (rows,), optional
        The group of each row. With `protocol=grouped`, rows of the same group stay in the same fold.
    views : dict of str to list of str, optional
        Named sets of feature columns. `ensemble=multiview` trains its members on these sets.
    name : str, optional
        The name to show in results when this object is passed to `run` or `sweep`.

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

    def __repr__(self) -> str:
        # This text is saved in a run's configuration, which must not hold the user's rows.
        return "mcsx.Data(X, y)" if self.name is None else f"mcsx.Data(X, y, name={self.name!r})"


class Dataset(Component):
    """The base class of data sets, which supply features and true labels. Implement `load`.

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
        """Read the whole data set and return it as `Data`."""
        raise NotImplementedError

    def load_test(self, paths: list[Path], like: Data) -> Data:
        """Read the test rows for `protocol=test_file`.

        Parameters
        ----------
        paths : list of Path
            The test files.
        like : Data
            The data that `load` returned. The test rows must have the same columns.
        """
        raise McsxError(f"The dataset '{self.name}' cannot read a test file. Use dataset=file, or no test file.")

    def label(self) -> str:
        """Return the name of this data set as it appears in results and tables."""
        return self.name
