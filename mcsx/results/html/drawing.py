"""Turn a figure into one Vega-Lite specification, which serves both the HTML report and the image files."""

import pickle
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.errors import McsxError, status
from mcsx.results.files import write_atomically
from mcsx.results.html.charts import Figure, Lines, Map
from mcsx.results.html.marks import PALETTE, Spec, draw_panel, printable, styles

_WIDTH = 720
# Text follows the page's light or dark theme. In an image file it is black.
_TEXT_COLOUR = "currentColor"
_TEXT = {
    "labelColor": _TEXT_COLOUR,
    "titleColor": _TEXT_COLOUR,
    "labelFontSize": 12,
    "titleFontSize": 12,
    "titleFontWeight": "normal",
}
_CONFIG = {
    "font": "Liberation Sans, Arial, Helvetica, sans-serif",
    "aria": False,
    "view": {"stroke": None},
    "mark": {"color": PALETTE[0]},
    "text": {"color": _TEXT_COLOUR, "fontSize": 12},
    "title": {"color": _TEXT_COLOUR, "fontSize": 13, "anchor": "start", "frame": "group"},
    "axis": {**_TEXT, "labelLimit": 260, "gridColor": "#888888", "gridOpacity": 0.18, "labelSeparation": 4},
    "axisQuantitative": {"tickCount": 6},
    "legend": {**_TEXT, "orient": "bottom", "labelLimit": _WIDTH, "titleLimit": _WIDTH, "symbolType": "stroke"}
    | {"symbolSize": 500, "symbolStrokeWidth": 2, "symbolOpacity": 1, "symbolLimit": 0},
}


class DrawingError(McsxError):
    """vl-convert failed. The message is a sentence that gives the cause."""


def _y_range(panels: Iterable[Lines]) -> list[float]:
    """Return the range of y that covers the lines and shaded error bands of all the subplots."""
    ends = [
        np.asarray(line.y, float) + sign * np.nan_to_num(0 if line.spread is None else line.spread)
        for panel in panels
        for line in panel.lines
        for sign in (-1, 1)
    ]
    finite = np.concatenate(ends)
    finite = finite[np.isfinite(finite)]
    return [float(finite.min()), float(finite.max())] if len(finite) else [0, 1]


def specification(figure: Figure) -> Spec:
    """Build a figure's Vega-Lite specification, laid out for an image file.

    In an HTML report, a script lays out the subplots again to fit the screen, and adds the interactive layers, which
    are stored under the specification's key `usermeta`.
    """
    legend = styles(figure)
    count = len(figure.panels)
    columns = 2 if count == 4 else min(count, 3)
    panels, live = [], []
    for panel in figure.panels:
        marks = draw_panel(panel, legend)
        if figure.share_y:
            shared = _y_range(panel for panel in figure.panels if isinstance(panel, Lines))
            marks.layers[0]["encoding"]["y"]["scale"] |= {"domain": shared, "nice": True}
        width = marks.height if isinstance(panel, Map) else _WIDTH // columns - 20 * columns
        title = {"title": {"text": printable(panel.title), "limit": width}} if panel.title else {}
        size = {"width": width, "height": marks.height}
        panels.append({**title, **size, "data": marks.data, "transform": marks.transform, "layer": marks.layers})
        live.append(marks.live)
    longest_label = max((len(style.label) for style in legend), default=0)
    legend_columns = max(1, 110 // (8 + longest_label))
    return {
        "concat": panels,
        "columns": columns,
        "params": [{"name": "isolated", "value": -1}],
        "config": {**_CONFIG, "legend": _CONFIG["legend"] | {"columns": legend_columns}},  # type: ignore[operator]
        "usermeta": {"live": live, "square": isinstance(figure.panels[0], Map)},
    }


def render(figures: Iterable[Figure], formats: Iterable[str]) -> dict[str, bytes]:
    """Draw each figure in each of the formats, and return the images by file name."""
    return _convert("images", {figure.name: specification(figure) for figure in figures}, list(formats))


def _convert(function: str, *arguments: Any) -> Any:
    """Call a function of converter.py in a process of its own.

    vl-convert's JavaScript engine reserves about 64 GB of address space, and aborts its whole process if it cannot.
    """
    command = [sys.executable, "-P", str(Path(__file__).with_name("converter.py"))]
    try:
        ended = subprocess.run(command, input=pickle.dumps((function, arguments)), capture_output=True, check=False)
    except OSError as error:
        raise DrawingError(f"vl-convert, which draws them, could not be started ({error.strerror}).") from None
    if ended.returncode == 0:
        return pickle.loads(ended.stdout)
    complaint = ended.stderr.decode(errors="replace").strip()
    if "out of memory" in complaint:
        raise DrawingError(
            "vl-convert, which draws them, could not reserve memory. It uses little, but reserves about 64 GB of "
            "address space, which a limit such as `ulimit -v` forbids."
        )
    errors = [line.strip() for line in complaint.splitlines() if "error" in line.lower()]
    reason = errors[-1][:200] if errors else f"exit status {ended.returncode}"
    raise DrawingError(f"vl-convert, which draws them, failed ({reason}).")


def script_places() -> list[Path]:
    """List the places where Vega's JavaScript may be cached: beside the package, and then the user's cache folder."""
    from platformdirs import user_cache_path

    name = f"vega-{version('vl-convert-python')}.js"
    return [Path(__file__).with_name("__pycache__") / name, user_cache_path("mcsx") / name]


@cache
def chart_script() -> str:
    """Return Vega and Vega-Lite as one script. Building it takes seconds, so it is cached on disk."""
    places = script_places()
    for place in places:
        with suppress(OSError):
            return place.read_text(encoding="utf-8")
    status("Building the script that draws the charts. This is needed once after installing …")
    script = _convert("script")
    for place in places:
        with suppress(McsxError, OSError):
            write_atomically(place, script)
            break
    return script
