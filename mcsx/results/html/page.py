"""Render a page of findings, figures and tables as one HTML file that works offline."""

import base64
import hashlib
import html
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any

from mcsx.results.html import drawing
from mcsx.results.html.charts import Block, Figure
from mcsx.results.html.marks import styles

REPORT = "report.html"
_MAX_ROWS = 1000
_MAX_CELL_LENGTH = 1500


def number(value: Any) -> str:
    """Format a table cell as text."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "–"
    if isinstance(value, float):
        return f"{value:,.0f}" if value.is_integer() or abs(value) >= 1e4 else f"{value:.4g}"
    text = str(value)
    return text if len(text) <= _MAX_CELL_LENGTH else f"{text[:_MAX_CELL_LENGTH]}…"


def _source(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


@cache
def _template() -> Any:
    import jinja2

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    script = f"{drawing.chart_script()};\n{_source('page.js')}"
    constants = {
        "script": script,
        # The page's security policy allows only the script with this hash, so users' text can never run as code.
        "digest": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        "css": _source("page.css"),
        "most_rows": _MAX_ROWS,
    }
    functions = {"number": number, "specification": drawing.specification, "styles": styles}
    return environment.from_string(_source("page.html"), constants | functions)


@dataclass
class Page:
    """The content of a report. The first of the `findings` is the report's main conclusion."""

    title: str
    subtitle: str
    findings: list[str]
    blocks: Sequence[Block]
    notes: list[str] = field(default_factory=list)
    command: str = ""
    versions: dict[str, str] = field(default_factory=dict)

    def files(self, figure_formats: Sequence[str] = ()) -> dict[str, str | bytes]:
        """Return report.html, and each figure in the requested formats, by relative path."""
        figures = [block for block in self.blocks if isinstance(block, Figure) and figure_formats]
        images = {
            f"figures/{figure.name}.{kind}": image
            for figure in figures
            for kind, image in drawing.render(figure, figure_formats).items()
        }
        return {REPORT: _template().render(page=self, beside_files=True, formats=figure_formats), **images}

    def notebook_html(self) -> str:
        """Return the page inside an iframe, so that its styles and the notebook's do not affect each other."""
        document = html.escape(_template().render(page=self, beside_files=False, formats=()))
        style = "width:100%;height:720px;border:0"
        return f'<iframe srcdoc="{document}" title="{html.escape(self.title)}" style="{style}"></iframe>'
