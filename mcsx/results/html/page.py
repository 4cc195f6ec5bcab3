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

from mcsx.errors import warn
from mcsx.results.files import REPORT
from mcsx.results.html import drawing
from mcsx.results.html.charts import Block, Figure
from mcsx.results.html.marks import styles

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
    constants = {"css": _source("page.css"), "most_rows": _MAX_ROWS}
    functions = {"number": number, "specification": drawing.specification, "styles": styles}
    return environment.from_string(_source("page.html"), constants | functions)


@cache
def _script() -> dict[str, str]:
    """Return the template's variables for the page's script, or the reason that the script cannot be built."""
    try:
        script = f"{drawing.chart_script()};\n{_source('page.js')}"
    except drawing.DrawingError as error:
        return {
            "why_no_charts": f"The report has no charts, but the results are complete. {error} The script that draws "
            "the charts is built only once: run any small mcsx job where vl-convert works, such as on a cluster's "
            "login node, and later reports will have charts."
        }
    # The page's security policy allows only the script with this hash, so users' text can never run as code.
    return {"script": script, "digest": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}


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
        """Return report.html, and each figure in the requested formats, by relative path.

        If vl-convert fails, warn and leave out what it would have drawn.
        """
        images = self._images(figure_formats)
        return {REPORT: self._html(beside_files=True, formats=figure_formats if images else ()), **images}

    def _images(self, formats: Sequence[str]) -> dict[str, bytes]:
        figures = [block for block in self.blocks if isinstance(block, Figure)]
        if not (figures and formats):
            return {}
        try:
            return {f"figures/{name}": image for name, image in drawing.render(figures, formats).items()}
        except drawing.DrawingError as error:
            warn(f"The figures were not saved as image files, but the results are complete. {error}")
            return {}

    def _html(self, beside_files: bool, formats: Sequence[str]) -> str:
        script = _script()
        if "why_no_charts" in script:
            warn(script["why_no_charts"])
        return _template().render(page=self, beside_files=beside_files, formats=formats, **script)

    def notebook_html(self) -> str:
        """Return the page inside an iframe, so that its styles and the notebook's do not affect each other."""
        document = html.escape(self._html(beside_files=False, formats=()))
        style = "width:100%;height:720px;border:0"
        return f'<iframe srcdoc="{document}" title="{html.escape(self.title)}" style="{style}"></iframe>'
