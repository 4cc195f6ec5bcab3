"""A page of findings, figures and tables, rendered as one HTML file that needs no network and no script."""

import base64
import html
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

from mcsx.report.charts import Figure, Listing

REPORT = "report.html"
_MEDIA_TYPES = {"svg": "image/svg+xml", "pdf": "application/pdf"}
_MOST_ROWS = 1000
_LONGEST_CELL = 1500


def number(value: Any) -> str:
    """A table cell as text."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "–"
    if isinstance(value, float):
        return f"{value:,.0f}" if value.is_integer() or abs(value) >= 1e4 else f"{value:.4g}"
    text = str(value)
    return text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}…"


@dataclass
class Page:
    title: str
    subtitle: str
    findings: list[str]
    blocks: Sequence[Figure | Listing]
    notes: list[str] = field(default_factory=list)
    command: str = ""
    versions: dict[str, str] = field(default_factory=dict)

    def files(self, figure_formats: Sequence[str] = ()) -> dict[str, str | bytes]:
        """The report, and its figures in the formats asked for, by relative path."""
        from mcsx.report.drawing import render

        formats = dict.fromkeys([*_MEDIA_TYPES, *figure_formats])
        images = {block.name: render(block, formats) for block in self.blocks if isinstance(block, Figure)}
        saved = {f"figures/{name}.{kind}": drawn[kind] for name, drawn in images.items() for kind in figure_formats}
        return {REPORT: self._html(images), **saved}

    def _html(self, images: dict[str, dict[str, bytes]]) -> str:
        import jinja2

        def address(figure: Figure, kind: str) -> str:
            return f"data:{_MEDIA_TYPES[kind]};base64,{base64.b64encode(images[figure.name][kind]).decode()}"

        source = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
        template = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True).from_string(source)
        return template.render(page=self, address=address, number=number, most_rows=_MOST_ROWS)

    def notebook_html(self) -> str:
        """In a frame, so that the page's styles and the notebook's keep apart."""
        document = html.escape(str(self.files()[REPORT]))
        style = "width:100%;height:720px;border:0"
        return f'<iframe srcdoc="{document}" title="{html.escape(self.title)}" style="{style}"></iframe>'
