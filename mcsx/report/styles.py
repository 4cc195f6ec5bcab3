"""The colour and dashes of each line in a figure."""

import colorsys
from typing import NamedTuple

from mcsx.report.charts import Figure, Lines

# Legible on white and on black. The first six are Okabe and Ito's, which survive the common kinds of colour blindness.
PALETTE = ("#1380C2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#9A77DD", "#999933", "#A9745B", "#E0457B")
GREY = "#888888"
_SOLID, _DASHED = [1, 0], [5, 4]
_DASHES = (_SOLID, [9, 3], [2, 2])
_GOLDEN_TURN = 0.381966


class Style(NamedTuple):
    label: str
    colour: str
    dashes: list[int]


def _colour(place: int) -> str:
    if place < len(PALETTE):
        return PALETTE[place]
    channels = colorsys.hls_to_rgb(place * _GOLDEN_TURN % 1, 0.42 + 0.08 * (place % 3), 0.65)
    return "#" + "".join(f"{round(255 * channel):02X}" for channel in channels)


def styles(figure: Figure) -> list[Style]:
    """One for each label. No two share a colour, but for the references; past the palette, dashes differ too."""
    lines = {line.label: line for panel in figure.panels if isinstance(panel, Lines) for line in panel.lines}
    labels = dict.fromkeys([*figure.labels, *(label for label, line in lines.items() if not line.reference)])
    coloured = [
        Style(label, _colour(place), _DASHED if lines[label].dashed else _DASHES[place // len(PALETTE) % len(_DASHES)])
        for place, label in enumerate(labels)
        if label in lines
    ]
    return coloured + [Style(label, GREY, _DASHED) for label, line in lines.items() if line.reference]
