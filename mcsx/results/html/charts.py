"""What a figure shows, as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Numbers = Sequence[float] | np.ndarray

MEMBERS = "members (round)"
ERROR = "error (share of rows)"
BANDS = "Bands are ± one standard deviation over the trials."


@dataclass
class Line:
    """Lines of one label share a colour. A `reference` is grey and dashed; `dashed` keeps its colour.

    `names` tell its points apart, which stand alone unless `joined`.
    """

    label: str
    x: Numbers
    y: Numbers
    spread: Numbers | None = None
    dashed: bool = False
    reference: bool = False
    joined: bool = True
    names: Sequence[str] = ()


@dataclass
class Lines:
    """With `x_names`, x counts those from 0."""

    lines: list[Line]
    x_label: str
    y_label: str
    title: str = ""
    x_names: Sequence[str] = ()


@dataclass
class Bars:
    labels: list[str]
    values: Numbers
    x_label: str
    kept: Sequence[str] = ()
    title: str = ""
    intervals: Sequence[tuple[float, float]] = ()


@dataclass
class Map:
    matrix: np.ndarray
    names: list[str]
    unit: str
    row_label: str = ""
    column_label: str = ""
    title: str = ""
    # The value of the brightest colour; by default the largest.
    top: float | None = None


@dataclass
class Scatter:
    x: Numbers
    y: Numbers
    x_label: str
    y_label: str
    names: Sequence[str] = ()
    title: str = ""


@dataclass
class Surface:
    """Grids of equal shape, in which y is constant along a row."""

    x: np.ndarray
    y: np.ndarray
    z: np.ndarray
    labels: tuple[str, str, str]
    title: str = ""


@dataclass
class Ranks:
    """A critical-difference diagram; `ranks` is sorted, the best first."""

    ranks: dict[str, float]
    critical_difference: float
    title: str = ""


Panel = Lines | Bars | Map | Scatter | Surface | Ranks


@dataclass
class Figure:
    """`name` is its file's stem, `reading` says how to read it, and `numbers` is the file that holds them.

    `labels` fixes the lines' colours, where several figures show the same methods.
    """

    name: str
    title: str
    reading: str
    panels: Sequence[Panel]
    numbers: str = ""
    share_y: bool = False
    labels: Sequence[str] = ()


@dataclass
class Listing:
    """A table; `numbers` is the file that holds it."""

    title: str
    reading: str
    rows: list[dict[str, Any]]
    numbers: str = ""


@dataclass
class Advice:
    """What to do next, with the command that does it."""

    title: str
    reading: str
    command: str


Block = Figure | Listing | Advice


def clustered_map(matrix: np.ndarray, names: Sequence[str], numbers: str) -> Figure:
    """The members' mutual information, with similar members side by side."""
    from scipy.cluster.hierarchy import leaves_list, linkage

    # The diagonal holds entropies, so this is the variation of information: a true distance.
    distances = np.maximum(np.add.outer(np.diag(matrix), np.diag(matrix)) - 2 * matrix, 0)
    order = leaves_list(linkage(distances[np.triu_indices(len(names), 1)], "average"))
    shown = np.where(np.eye(len(names), dtype=bool), np.nan, matrix)[np.ix_(order, order)]
    return Figure(
        "redundancy_map",
        "Which members say the same",
        "Each cell is the information that two members' answers share, with similar members side by side. "
        "The brightest colour is what exact copies would share, so a bright block is a family that repeats itself.",
        [Map(shown, [names[member] for member in order], "mutual information (bits)", top=float(matrix.max()))],
        numbers,
    )
