"""Draw figures with Matplotlib, without pyplot or any global state."""

import io
import warnings
from collections.abc import Iterable
from functools import singledispatch
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import MaxNLocator

from mcsx.report.charts import Bars, Figure, Lines, Map, Panel, Ranks, Scatter, Surface

# Okabe and Ito's palette, which survives the common kinds of colour blindness. Later lines differ by dashes.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ("-", "-.", ":", (0, (6, 1, 1, 1, 1, 1)))
_MOST_POINTS, _MOST_NAMES, _LONGEST_NAME = 250, 45, 48
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.alpha": 0.25,
    "legend.frameon": False,
    # Users' names are text, never TeX.
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "mcsx",
    "pdf.fonttype": 42,
}


def _short(name: str) -> str:
    name = "".join(character if character.isprintable() else " " for character in name)
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 15]}…{name[-14:]}"


@singledispatch
def _draw(panel: Panel, axes: Any) -> None:
    raise NotImplementedError


@_draw.register
def _(panel: Lines, axes: Any) -> None:
    for place, line in enumerate(panel.lines):
        x, y = np.asarray(line.x), np.asarray(line.y, dtype=float)
        shown = np.arange(len(x))
        if len(x) > _MOST_POINTS:
            shown = np.union1d(shown[:50], np.linspace(0, len(x) - 1, _MOST_POINTS - 50).astype(int))
        turn, colour = divmod(place if line.colour is None else line.colour, len(PALETTE))
        dashes, marker = "--" if line.dashed else _DASHES[turn % len(_DASHES)], "o" if len(x) <= 20 else ""
        axes.plot(
            x[shown],
            y[shown],
            color=PALETTE[colour],
            ls=dashes,
            lw=1.4,
            marker=marker,
            ms=3,
            label=f" {_short(line.label)}",
        )
        if line.spread is not None:
            spread = np.asarray(line.spread)[shown]
            axes.fill_between(x[shown], y[shown] - spread, y[shown] + spread, color=PALETTE[colour], alpha=0.16, lw=0)
    if all(np.asarray(line.x).dtype.kind == "i" for line in panel.lines):
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axes.set(xlabel=panel.x_label, ylabel=panel.y_label)
    axes.grid(True)


@_draw.register
def _(panel: Bars, axes: Any) -> None:
    colours = [PALETTE[label in panel.highlighted] for label in panel.labels]
    bars = axes.barh(range(len(panel.labels)), panel.values, color=colours, height=0.7)
    for bar, label in zip(bars, panel.labels, strict=True):
        bar.set_hatch("//" if label in panel.highlighted else "")
    axes.bar_label(bars, fmt="%.3f", padding=3, fontsize=8)
    axes.set_yticks(range(len(panel.labels)), [_short(label) for label in panel.labels])
    axes.set(xlabel=panel.x_label, ylim=(len(panel.labels) - 0.4, -0.6), xmargin=0.1)


@_draw.register
def _(panel: Map, axes: Any) -> None:
    size = len(panel.names)
    # Cell for cell while that is small; a larger map is averaged down to the figure's pixels.
    image = axes.imshow(panel.matrix, cmap="cividis", interpolation="none" if size <= 300 else "antialiased", vmin=0)
    axes.figure.colorbar(image, ax=axes, shrink=0.75, label=panel.unit)
    axes.set(ylabel=panel.row_label, xlabel=panel.column_label)
    if size <= _MOST_NAMES:
        names = [_short(name) for name in panel.names]
        axes.set_xticks(range(size), names, rotation=90, fontsize=8)
        axes.set_yticks(range(size), names, fontsize=8)
    else:
        axes.set(xticks=[], yticks=[], xlabel=f"{size:,} members, clustered")


@_draw.register
def _(panel: Scatter, axes: Any) -> None:
    axes.scatter(panel.x, panel.y, s=8, alpha=0.5, lw=0, color=PALETTE[0], rasterized=len(panel.x) > 500)
    axes.set(xlabel=panel.x_label, ylabel=panel.y_label)
    axes.grid(True)


@_draw.register
def _(panel: Surface, axes: Any) -> None:
    axes.plot_surface(
        panel.x,
        panel.y,
        panel.z,
        rstride=1,
        cstride=1,
        cmap="cividis",
        lw=0,
        antialiased=False,
        rasterized=True,
    )
    axes.set(xlabel=panel.labels[0], ylabel=panel.labels[1], zlabel=panel.labels[2])
    axes.view_init(28, -25)
    axes.set_box_aspect(None, zoom=0.88)


@_draw.register
def _(panel: Ranks, axes: Any) -> None:
    names, ranks, gap = list(panel.ranks), list(panel.ranks.values()), panel.critical_difference
    reach = [max(j for j, other in enumerate(ranks) if other - rank < gap) for rank in ranks]
    cliques = [(i, j) for i, j in enumerate(reach) if j > i and (i == 0 or j > reach[i - 1])]
    for level, (i, j) in enumerate(cliques):
        axes.plot(
            [ranks[i], ranks[j]],
            [0.4 + 0.4 * level] * 2,
            color=PALETTE[1],
            lw=4,
            solid_capstyle="round",
            zorder=3,
        )
    count, top, half = len(names), 0.9 + 0.4 * len(cliques), (len(names) + 1) // 2
    for place, (name, rank) in enumerate(panel.ranks.items()):
        left = place < half
        edge, depth = 0.9 if left else count + 0.1, top + (place if left else count - 1 - place)
        axes.plot([rank, rank, edge], [0, depth, depth], color="black", lw=0.8, clip_on=False)
        axes.text(edge, depth, f" {_short(name)} ({rank:.2f}) ", ha="right" if left else "left", va="center")
    axes.xaxis.tick_top()
    axes.xaxis.set_label_position("top")
    axes.xaxis.set_major_locator(MaxNLocator(12, integer=True))
    axes.set(
        xlim=(1, count),
        ylim=(top + half - 0.5, 0),
        yticks=[],
        xlabel=f"mean rank (critical difference {gap:.2f})",
    )
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.spines["top"].set_visible(True)


def _height(panel: Panel) -> float:
    """In inches."""
    match panel:
        case Bars():
            return 0.8 + 0.23 * len(panel.labels)
        case Map():
            return 7.0 if 15 < len(panel.names) <= _MOST_NAMES else 5.0
        case Ranks():
            return 1.4 + 0.18 * len(panel.ranks)
        case Surface():
            return 4.2
    return 3.0


def _canvas(figure: Figure) -> Canvas:
    count = len(figure.panels)
    columns = 2 if count == 4 else min(count, 3)
    rows = -(-count // columns)
    square = isinstance(figure.panels[0], Map)
    canvas = Canvas(layout="compressed" if square else "constrained")
    legend: dict[str, Any] = {}
    for place, panel in enumerate(figure.panels):
        shared = canvas.axes[0] if figure.share_y and place else None
        axes = canvas.add_subplot(
            rows, columns, place + 1, sharey=shared, projection="3d" if isinstance(panel, Surface) else None
        )
        _draw(panel, axes)
        axes.set_title(_short(panel.title))
        if isinstance(panel, Lines):
            legend |= {label: line for line in axes.lines if (label := str(line.get_label())).strip()}
    across = max(1, min(len(legend), 125 // (8 + max(map(len, legend), default=0))))
    if legend:
        canvas.legend(legend.values(), legend, loc="outside lower center", ncols=across)
    tall = _height(figure.panels[0]) * (rows if rows == 1 else 0.85 * rows)
    canvas.set_size_inches(9, tall + 0.2 * -(-len(legend) // across))
    return canvas


def render(figure: Figure, formats: Iterable[str]) -> dict[str, bytes]:
    images = {}
    # A glyph that the font lacks is drawn as a box; there is nothing for the user to do about it.
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
        canvas = _canvas(figure)
        # Lay out once, rather than again for each format.
        if engine := canvas.get_layout_engine():
            engine.execute(canvas)
        canvas.set_layout_engine(None)
        for kind in formats:
            undated = {"svg": {"Date": None, "Creator": None}, "pdf": {"CreationDate": None}}.get(kind)
            buffer = io.BytesIO()
            canvas.savefig(buffer, format=kind, dpi=130, metadata=undated)
            images[kind] = buffer.getvalue()
    return images
