"""Data sets: features and true labels for an ensemble to learn from."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mcsx.components.base import Component
from mcsx.errors import McsxError


@dataclass(frozen=True)
class Data:
    """`features` is a DataFrame or an array, and may hold text and gaps. `views` names groups of its columns."""

    features: Any
    y: Any
    groups: Any = None
    views: dict[str, list[str]] = field(default_factory=dict)


class Dataset(Component):
    kind = "dataset"

    def load(self) -> Data:
        raise NotImplementedError

    def load_test(self, paths: list[Path], like: Data) -> Data:
        """Further rows with the columns of `like`, for `protocol=test_file`."""
        raise McsxError(f"The dataset '{self.name}' cannot read a test file. Use dataset=file, or another protocol.")

    def label(self) -> str:
        """What runs and tables call this data."""
        return self.name
