"""Describe a page's figures and tables as plain data, independently of how they are drawn."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Numbers = Sequence[float] | np.ndarray

MEMBERS = "members (round)"
ERROR = "error (share of rows)"
BANDS = "The shaded bands show ± one standard deviation over the trials (train/test splits)."


@dataclass
class Line:
    """One line of a chart. Lines with the same label share a colour.

    A `reference` line is grey and dashed, whereas a `dashed` line keeps its colour. `names` label the points in
    tooltips, and `tags` are short names that are written beside them. If `joined` is false, the points are drawn
    without a line.
    """

    label: str
    x: Numbers
    y: Numbers
    spread: Numbers | None = None
    dashed: bool = False
    reference: bool = False
    joined: bool = True
    names: Sequence[str] = ()
    tags: Sequence[str] = ()


@dataclass
class Lines:
    """A line chart. If `x_names` is given, the x axis shows names: the value x = i is labelled `x_names[i]`."""

    lines: list[Line]
    x_label: str
    y_label: str
    title: str = ""
    x_names: Sequence[str] = ()


@dataclass
class Bars:
    """A horizontal bar chart. Bars listed in `kept` are highlighted, and `kept_suffix` is added to their labels.

    `baselines` has a value for each bar to be compared with, such as a chance level. It is drawn as a diamond.
    """

    labels: list[str]
    values: Numbers
    x_label: str
    kept: Sequence[str] = ()
    title: str = ""
    intervals: Sequence[tuple[float, float]] = ()
    kept_suffix: str = " (kept)"
    baselines: Sequence[float] = ()


@dataclass
class Map:
    """A heat map of a square matrix."""

    matrix: np.ndarray
    names: list[str]
    unit: str
    row_label: str = ""
    column_label: str = ""
    title: str = ""
    # The value that gets the brightest colour. By default it is the largest value in the matrix.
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
    """A surface z over a grid of x and y. The three arrays have one shape, and y is constant along each row."""

    x: np.ndarray
    y: np.ndarray
    z: np.ndarray
    labels: tuple[str, str, str]
    title: str = ""


@dataclass
class Ranks:
    """A chart of each method's mean rank over several data sets (a critical-difference diagram).

    `ranks` lists the best method first. Ranks closer than `critical_difference` do not differ significantly.
    """

    ranks: dict[str, float]
    critical_difference: float
    title: str = ""


Panel = Lines | Bars | Map | Scatter | Surface | Ranks


@dataclass
class Figure:
    """A titled figure with one or more subplots.

    `name` is its image's file name without the extension, `reading` is its caption, and `numbers` is the file that
    holds its data. `labels` lists the lines' labels in the order in which they get colours, so that a method can have
    the same colour in several figures.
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
    """A titled table. `reading` is its caption, and `numbers` is the file that holds its data."""

    title: str
    reading: str
    rows: list[dict[str, Any]]
    numbers: str = ""


@dataclass
class Advice:
    """A section that says what to do next, with the command that does it."""

    title: str
    reading: str
    command: str


Block = Figure | Listing | Advice


def clustered_map(matrix: np.ndarray, names: Sequence[str], numbers: str) -> Figure:
    """Build a heat map of the mutual information between members, with similar members side by side."""
    from scipy.cluster.hierarchy import leaves_list, linkage

    # The diagonal holds the entropies. H(X) + H(Y) - 2 I(X; Y) is the variation of information, which is a metric.
    distances = np.maximum(np.add.outer(np.diag(matrix), np.diag(matrix)) - 2 * matrix, 0)
    order = leaves_list(linkage(distances[np.triu_indices(len(names), 1)], "average"))
    shown = np.where(np.eye(len(names), dtype=bool), np.nan, matrix)[np.ix_(order, order)]
    return Figure(
        "redundancy_map",
        "Which members give similar answers",
        "Each cell shows how much information two members' answers share. Similar members are placed side by side. "
        "A bright block can be a group of near-copies, but accurate members are bright too, because they agree "
        "wherever both are right. Members that nearly always give one class are dark, even if they are copies.",
        [Map(shown, [names[member] for member in order], "mutual information (bits)", top=float(matrix.max()))],
        numbers,
    )
