"""Turn each kind of panel (subplot) into Vega-Lite layers, with a colour and a dash pattern for each line.

Users' text is passed as data or as a quoted literal. It is never used as a field name, because Vega parses those.
"""

import colorsys
import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np

from mcsx.errors import listing
from mcsx.results.html.charts import Bars, Figure, Lines, Map, Numbers, Panel, Ranks, Scatter, Surface

# These colours are legible on white and on black. The first six are Okabe and Ito's, which people with the common
# kinds of colour blindness can tell apart.
PALETTE = ("#1380C2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#9A77DD", "#999933", "#A9745B", "#E0457B")
GREY = "#888888"
_SOLID, _DASHED = [1, 0], [5, 4]
_DASHES = (_SOLID, [9, 3], [2, 2])
# Stepping round the colour wheel by the golden angle keeps further colours far apart.
_GOLDEN_TURN = 0.381966


class Style(NamedTuple):
    label: str
    colour: str
    dashes: list[int]


def _colour(index: int) -> str:
    if index < len(PALETTE):
        return PALETTE[index]
    channels = colorsys.hls_to_rgb(index * _GOLDEN_TURN % 1, 0.42 + 0.08 * (index % 3), 0.65)
    return "#" + "".join(f"{round(255 * channel):02X}" for channel in channels)


def styles(figure: Figure) -> list[Style]:
    """Choose a style for each line label in a figure.

    Reference lines are all grey, and every other line has its own colour. When the palette runs out, the dash pattern
    changes too.
    """
    lines = {line.label: line for panel in figure.panels if isinstance(panel, Lines) for line in panel.lines}
    labels = dict.fromkeys([*figure.labels, *(label for label, line in lines.items() if not line.reference)])
    coloured = []
    for index, label in enumerate(labels):
        if label in lines:
            dashes = _DASHED if lines[label].dashed else _DASHES[index // len(PALETTE) % len(_DASHES)]
            coloured.append(Style(label, _colour(index), dashes))
    return coloured + [Style(label, GREY, _DASHED) for label, line in lines.items() if line.reference]


Spec = dict[str, Any]
# Limits on the points drawn per curve, the cells per side of a heat map, and the names on a heat map's axis.
_MAX_POINTS = 200
_MAX_CELLS = 100
_MAX_NAMES = 45
_ROW_HEIGHT = 34
# A line chart whose points have tags is taller than others. The tags are placed to fit at this width.
_TAGGED_WIDTH, _TAGGED_HEIGHT = 600, 360
_TIP = {"tooltip": {"field": "tip"}}
_IS_SHOWN = "isolated < 0 || isolated == datum.series"


@dataclass
class PanelLayers:
    """A subplot's Vega-Lite layers and data. The `live` layers react to the pointer, so image files omit them."""

    layers: list[Spec]
    data: Spec
    height: int = 230
    transform: list[Spec] = field(default_factory=list)
    live: list[Spec] = field(default_factory=list)


def printable(text: str) -> str:
    """Replace control characters, which SVG cannot hold, with spaces."""
    return "".join(character if character.isprintable() else " " for character in text)


def lookup(texts: Iterable[str], index: str) -> str:
    """Return a Vega expression for `texts[index]`, where `index` is itself a Vega expression."""
    return f"{json.dumps([printable(text) for text in texts])}[{index}]"


def _rounded(values: Numbers) -> list[float | None]:
    return [float(f"{value:.6g}") if math.isfinite(value) else None for value in np.asarray(values, float).tolist()]


def _values(rows: Iterable[Spec]) -> Spec:
    return {"values": list(rows)}


def _axis(name: str, title: str | None, **axis: Any) -> Spec:
    return {"field": name, "type": "quantitative", "title": title and printable(title), "axis": axis}


def _integer_ticks(low: int, high: int) -> Spec:
    """Return axis settings with ticks at integers only. On a short range, Vega would also put ticks at halves."""
    return {"format": ",d", **({"values": list(range(low, high + 1))} if high - low < 8 else {})}


def _tooltip_line(title: str, name: str) -> str:
    """Return a Vega expression for one line of a tooltip."""
    return f"{json.dumps(f'{title}: ')} + format(datum.{name}, ',.5~r')"


def _tooltip(*lines: str) -> Spec:
    return {"calculate": " + '\\n' + ".join(lines), "as": "tip"}


def _nearest(encoding: Spec, transform: Sequence[Spec] = (), **mark: Any) -> Spec:
    """Build a layer that highlights the point nearest to the pointer and shows its tooltip."""
    select = {"type": "point", "on": "pointerover", "clear": "pointerout", "nearest": True, "fields": ["tip"]}
    opacity = {"condition": {"param": "near", "empty": False, "value": 1}, "value": 0}
    # Vega catches the pointer with a Voronoi cell, whose datum is the point's mark rather than the point's data.
    tooltip = {"value": {"expr": "datum.datum ? datum.datum.tip : datum.tip"}}
    return {
        "transform": list(transform),
        "params": [{"name": "near", "select": select}],
        "mark": {"type": "circle", "size": 70, **mark},
        "encoding": {**encoding, "tooltip": tooltip, "opacity": opacity},
    }


@singledispatch
def draw_panel(panel: Panel, styles: list[Style]) -> PanelLayers:
    """Convert a panel (one subplot of a figure) into Vega-Lite layers."""
    raise NotImplementedError


def _points_to_draw(count: int) -> np.ndarray:
    """Choose which points of a long curve to draw: all of the first points, then evenly spaced ones.

    The first points are all kept because curves change fastest there.
    """
    if count <= _MAX_POINTS:
        return np.arange(count)
    return np.union1d(np.arange(50), np.linspace(0, count - 1, _MAX_POINTS - 50).astype(int))


@draw_panel.register
def _draw_lines(panel: Lines, styles: list[Style]) -> PanelLayers:
    labels, rows = [style.label for style in styles], []
    for line_index, line in enumerate(panel.lines):
        shown = _points_to_draw(len(line.x))
        columns = {
            "x": line.x,
            "y": line.y,
            "spread": np.full(len(line.x), np.nan) if line.spread is None else line.spread,
        }
        points = {name: _rounded(np.asarray(values)[shown]) for name, values in columns.items()}
        style = {
            "series": labels.index(line.label),
            "joined": line.joined,
            "dotted": len(shown) <= 20 or not line.joined,
        }
        rows.append({"line": line_index, **style, **points, "name": list(line.names)})
    across = np.concatenate([line.x for line in panel.lines])
    ticks = _integer_ticks(across.min(), across.max()) if across.dtype.kind == "i" else {}
    at = _tooltip_line(panel.x_label, "x")
    if panel.x_names:
        ticks = {"values": list(range(len(panel.x_names))), "labelExpr": lookup(panel.x_names, "datum.value")}
        at = lookup((f"{panel.x_label}: {name}" for name in panel.x_names), "datum.x")
    x = _axis("x", panel.x_label, **ticks)
    position = {"x": x | {"scale": {"nice": False, "zero": False}}, "y": _axis("y", panel.y_label)}
    position["y"]["scale"] = {"zero": False}
    series = {"field": "series", "type": "nominal"}
    legend, domain = {"labelExpr": lookup(labels, "datum.value"), "title": None}, list(range(len(styles)))
    colour = {"color": series | {"legend": legend, "scale": {"domain": domain, "range": [s.colour for s in styles]}}}
    dashes = series | {"legend": legend, "scale": {"domain": domain, "range": [s.dashes for s in styles]}}
    each = {**position, **colour, "detail": {"field": "line"}}

    def opacity(shown: float, hidden: float) -> Spec:
        return {"opacity": {"condition": {"test": _IS_SHOWN, "value": shown}, "value": hidden}}

    floor = "-MAX_VALUE" if any((np.asarray(line.y) < 0).any() for line in panel.lines) else "0"
    band = {
        "transform": [
            {"filter": "isValid(datum.spread)"},
            {"calculate": "datum.y + datum.spread", "as": "high"},
            {"calculate": f"max(datum.y - datum.spread, {floor})", "as": "y"},
        ],
        "mark": "area",
        "encoding": {**each, "y2": {"field": "high"}, **opacity(0.16, 0)},
    }
    curve = {
        "transform": [{"filter": "datum.joined"}],
        "mark": {"type": "line", "strokeWidth": 1.8},
        "encoding": {**each, "strokeDash": dashes, **opacity(1, 0.08)},
    }
    dots = {
        "transform": [{"filter": "datum.dotted"}],
        "mark": {"type": "circle", "size": {"expr": "datum.joined ? 22 : 80"}},
        "encoding": {**each, **opacity(1, 0.08)},
    }
    spread = " + (isValid(datum.spread) ? ' ± ' + format(datum.spread, '.2~r') : '')"
    named = lookup(labels, "datum.series") + " + (datum.name ? ': ' + datum.name : '')"
    tip = _tooltip(named, at, _tooltip_line(panel.y_label, "y") + spread)
    flat: list[Spec] = [{"flatten": ["x", "y", "spread", "name"]}, {"filter": "isValid(datum.y)"}]
    hover = _nearest({**position, **colour}, [{"filter": _IS_SHOWN}, tip])
    layers = PanelLayers([band, curve, dots], _values(rows), transform=flat, live=[hover])
    if any(line.tags for line in panel.lines):
        layers.height = _TAGGED_HEIGHT
        layers.layers.append(_tag_layer(panel, labels, {**position, **colour, **opacity(1, 0.08)}))
    return layers


def _tag_layer(panel: Lines, labels: list[str], encoding: Spec) -> Spec:
    """Build a layer that writes each point's tag above or below it, wherever the tag covers no other tag or point.

    The last line's tags are placed first. A tag that fits in neither place is left out.
    """
    points: list[Spec] = [
        {"x": x, "y": y, "tag": printable(tag), "series": labels.index(line.label)}
        for line in reversed(panel.lines)
        for x, y, tag in zip(_rounded(line.x), _rounded(line.y), line.tags, strict=False)
        if x is not None and y is not None
    ]
    values = np.array([(point["x"], point["y"]) for point in points], dtype=float).reshape(-1, 2)
    # Estimate the positions in pixels. The real width is known only in the browser.
    spans = np.ptp(values, axis=0) if points else np.ones(2)
    pixels = values / np.where(spans > 0, spans, 1) * (_TAGGED_WIDTH, -0.85 * _TAGGED_HEIGHT)
    # Each box is the x and y of its centre, its width and its height.
    boxes = [(x, y, 6, 6) for x, y in pixels]
    placed: list[Spec] = []
    for point, (x, y) in zip(points, pixels, strict=True):
        width = 7 * len(point["tag"])
        for dy in (-12, 12):
            is_free = all(2 * abs(x - bx) > width + bw or 2 * abs(y + dy - by) > 11 + bh for bx, by, bw, bh in boxes)
            if is_free or not placed:
                boxes.append((x, y + dy, width, 11))
                placed.append(point | {"dy": dy})
                break
    mark = {"type": "text", "dy": {"expr": "datum.dy"}, "fontWeight": "bold"}
    return {"data": _values(placed), "mark": mark, "encoding": {**encoding, "text": {"field": "tag"}}}


def _rows(count: int, first: float = 0) -> Spec:
    """Build a Vega-Lite y encoding that places `count` chart rows, such as bars, one unit apart from the top down."""
    scale = {"domain": [count - 0.65, first - 0.65], "nice": False, "zero": False}
    return {"field": "row", "type": "quantitative", "scale": scale, "axis": None}


def _row_names(y: Spec) -> Spec:
    """Build a layer that writes each name above its bar or point, so that long names do not narrow the chart."""
    # A long name is shortened in the middle, because names often differ only at the end.
    # The signal `width` is zero in an image file, where the subplots are concatenated, so use the subplot's own width.
    shortened = {"expr": "truncate(datum.name, floor(item.mark.group.width / 6), 'center')"}
    mark = {"type": "text", "align": "left", "baseline": "bottom", "dy": -7, "text": shortened}
    return {"mark": mark, "encoding": {"x": {"value": 2}, "y": y, **_TIP}}


@draw_panel.register
def _draw_bars(panel: Bars, styles: list[Style]) -> PanelLayers:
    rows: list[Spec] = []
    for index, (label, value) in enumerate(zip(panel.labels, _rounded(panel.values), strict=True)):
        short_value, long_value = ("–", "undefined") if value is None else (f"{value:z.3f}", f"{value:.5g}")
        name = f"{short_value}  {label}"
        colour = GREY if panel.kept else PALETTE[0]
        if label in panel.kept:
            name += panel.kept_suffix
            colour = PALETTE[1]
        tip = f"{label}\n{panel.x_label}: {long_value}"
        rows.append({"row": index, "value": value, "name": printable(name), "tip": tip, "colour": colour})
    y = _rows(len(rows))
    encoding = {"x": _axis("value", panel.x_label), "x2": {"datum": 0}, "y": y, **_TIP}
    bars = {
        "mark": {"type": "rule", "strokeWidth": 10},
        "encoding": {**encoding, "color": {"field": "colour", "scale": None}},
    }
    for row, (low, high) in zip(rows, panel.intervals, strict=False):
        row |= {"low": low, "high": high, "tip": f"{row['tip']} ({low:.3g} to {high:.3g})"}
    spans = {"x": _axis("low", panel.x_label), "x2": {"field": "high"}, "y": y}
    whiskers = [{"mark": {"type": "rule", "color": "currentColor"}, "encoding": spans}] if panel.intervals else []
    for row, baseline in zip(rows, _rounded(panel.baselines), strict=False):
        row["baseline"] = baseline
    diamond = {"type": "point", "shape": "diamond", "filled": True, "color": "currentColor", "opacity": 1, "size": 70}
    places = {"x": _axis("baseline", panel.x_label), "y": y}
    baselines = [{"mark": diamond, "encoding": places}] if panel.baselines else []
    return PanelLayers([bars, *whiskers, *baselines, _row_names(y)], _values(rows), _ROW_HEIGHT * len(rows))


@draw_panel.register
def _draw_ranks(panel: Ranks, styles: list[Style]) -> PanelLayers:
    ranks, gap = list(panel.ranks.values()), panel.critical_difference
    # A clique is a run of methods whose ranks are closer than the critical difference. Only maximal ones are drawn.
    reach = [max(j for j, other in enumerate(ranks) if other - rank < gap) for rank in ranks]
    cliques = [(i, j) for i, j in enumerate(reach) if j > i and (i == 0 or j > reach[i - 1])]
    top = -0.3 * len(cliques) - 0.15
    y = _rows(len(ranks), top)
    x = _axis(
        "rank", f"mean rank (critical difference {gap:.2f})", orient="top", grid=False, **_integer_ticks(1, len(ranks))
    )
    x["scale"] = {"domain": [1, len(ranks)], "nice": False, "zero": False}
    joins = [
        {"rank": ranks[i], "to": ranks[j], "row": top - 0.45 + 0.3 * level} for level, (i, j) in enumerate(cliques)
    ]
    layers: list[Spec] = [
        {"mark": {"type": "rule", "color": GREY, "opacity": 0.25}, "encoding": {"x": x, "y": y, "y2": {"value": 0}}},
        {"mark": {"type": "rule", "color": GREY}, "encoding": {"x": x, "x2": {"value": 0}, "y": y}},
        {
            "data": _values(joins),
            "mark": {"type": "rule", "color": PALETTE[1], "strokeWidth": 5, "strokeCap": "round"},
            "encoding": {"x": x, "x2": {"field": "to"}, "y": y},
        },
        {"mark": {"type": "circle", "size": 80, "opacity": 1}, "encoding": {"x": x, "y": y, **_TIP}},
        _row_names(y),
    ]
    rows = [
        {"row": row, "rank": rank, "name": printable(f"{rank:.2f}  {name}"), "tip": f"{name}\nmean rank: {rank:.5g}"}
        for row, (name, rank) in enumerate(panel.ranks.items())
    ]
    return PanelLayers(layers, _values(rows), round(_ROW_HEIGHT * (len(ranks) - top)))


def _average_blocks(panel: Map) -> tuple[np.ndarray, list[str]]:
    """Shrink a large heat map by averaging blocks of neighbouring rows and columns."""
    if len(panel.names) <= _MAX_CELLS:
        return panel.matrix, panel.names
    runs = np.array_split(np.arange(len(panel.names)), _MAX_CELLS)
    inside = np.array([np.isin(np.arange(len(panel.names)), run) for run in runs], dtype=float)
    totals, counts = (inside @ cells @ inside.T for cells in (np.nan_to_num(panel.matrix), ~np.isnan(panel.matrix)))
    names = [listing((panel.names[member] for member in run), most=1) for run in runs]
    return totals / np.where(counts, counts, np.nan), names


@draw_panel.register
def _draw_heat_map(panel: Map, styles: list[Style]) -> PanelLayers:
    matrix, names = _average_blocks(panel)

    def side(name: str, title: str, **axis: Any) -> Spec:
        named = {"labelExpr": f"truncate({lookup(names, 'datum.value')}, 34, 'center')", "labelOverlap": True, **axis}
        shown = named if len(names) <= _MAX_NAMES else {"labels": False, "ticks": False}
        scale = {"domain": list(range(len(names)))}
        return {
            "field": name,
            "type": "ordinal",
            "title": title or None,
            "scale": scale,
            "axis": {"grid": False, **shown},
        }

    across = panel.column_label
    if not across and len(names) > _MAX_NAMES:
        across = f"{len(panel.names):,} members, clustered"
    colour = {
        "field": "value",
        "type": "quantitative",
        "title": panel.unit,
        "scale": {"scheme": "cividis", "zero": True},
    }
    if panel.top:
        colour["scale"] = {"scheme": "cividis", "domain": [0, panel.top]}
    encoding = {"x": side("column", across, labelAngle=-90), "y": side("row", panel.row_label), "color": colour, **_TIP}
    transform: list[Spec] = [
        {"calculate": f"sequence({len(names)})", "as": "column"},
        {"flatten": ["column", "value"]},
        {"filter": "isValid(datum.value)"},
        _tooltip(lookup(names, "datum.row"), lookup(names, "datum.column"), _tooltip_line(panel.unit, "value")),
    ]
    rows = ({"row": row, "value": _rounded(cells)} for row, cells in enumerate(matrix))
    height = int(np.clip(18 * len(names), 220, 520))
    return PanelLayers([{"mark": "rect", "encoding": encoding}], _values(rows), height, transform)


@draw_panel.register
def _draw_scatter(panel: Scatter, styles: list[Style]) -> PanelLayers:
    names = list(panel.names) or [""] * len(panel.x)
    tip = _tooltip("datum.name", _tooltip_line(panel.x_label, "x"), _tooltip_line(panel.y_label, "y"))
    free = {"scale": {"zero": False}}
    encoding = {"x": _axis("x", panel.x_label) | free, "y": _axis("y", panel.y_label) | free, **_TIP}
    dots = {"mark": {"type": "circle", "size": 24, "opacity": 0.5}, "encoding": encoding}
    data = _values([{"x": _rounded(panel.x), "y": _rounded(panel.y), "name": names}])
    return PanelLayers([dots], data, 300, [{"flatten": ["x", "y", "name"]}, tip])


@draw_panel.register
def _draw_surface(panel: Surface, styles: list[Style]) -> PanelLayers:
    """Draw a 3D surface as a ridge plot: one curve of height against x for each value of y.

    Each curve is shifted up according to its y, and the curves in front hide those behind.
    """
    lift = 0.3 * np.ptp(panel.y) / (panel.z.max() or 1)
    visible = panel.z > 1e-3 * panel.z.max()
    # Keep one more point on each side, so that a ridge comes down to zero.
    visible |= np.roll(visible, 1, axis=1) | np.roll(visible, -1, axis=1)
    heights = np.where(visible, panel.z, np.nan)
    rows = [
        {"depth": depth, "x": _rounded(panel.x[row]), "y": float(panel.y[row, 0]), "z": _rounded(heights[row])}
        for depth, row in enumerate(np.flatnonzero(visible.any(axis=1))[::-1])
    ]
    x, y = _axis("x", panel.labels[0]), _axis("top", f"{panel.labels[1]}, and {panel.labels[2]} in relief")
    y["scale"] = {"domain": [panel.y.min(), panel.y.max() + 0.25 * np.ptp(panel.y)], "nice": False}
    x["scale"] = {"domain": [panel.x.min(), panel.x.max()], "nice": False}
    ridges = {
        "mark": {"type": "area", "fill": "#BFE0F5", "stroke": PALETTE[0], "strokeWidth": 0.5, "opacity": 1},
        "encoding": {"x": x, "y": y, "y2": {"field": "y"}, "detail": {"field": "depth"}},
    }
    tip = _tooltip(*map(_tooltip_line, panel.labels, "xyz"))
    transform: list[Spec] = [
        {"flatten": ["x", "z"]},
        {"calculate": f"isValid(datum.z) ? datum.y + {lift} * datum.z : null", "as": "top"},
    ]
    return PanelLayers(
        [ridges],
        _values(rows),
        320,
        transform,
        [_nearest({"x": x, "y": y}, [{"filter": "isValid(datum.z)"}, tip], color=PALETTE[1])],
    )
