"""Numbers as people write them."""

import math
import re

CURRENCY_SIGNS = "$€£¥"
_CURRENCY = re.compile(rf"^[{CURRENCY_SIGNS}]\s*|\s*[{CURRENCY_SIGNS}]$")
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[ \u00a0\u202f'’](?=\d{3}(?!\d))")


def _pattern(mark: str, separator: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{separator}]\d{{3}})+|\d+)"
    return re.compile(rf"[+-]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?", re.ASCII)


_STYLES = {"point": (_pattern(".", ","), ".", ","), "comma": (_pattern(",", "."), ",", ".")}


def parse(text: str, decimal: str) -> float:
    """The value under a decimal "point" or "comma"; NaN if the text is no number in that style."""
    pattern, mark, separator = _STYLES[decimal]
    scale = 1
    if not pattern.fullmatch(text):
        text = _SPACED_THOUSANDS.sub("", _CURRENCY.sub("", text.replace("−", "-")))
        if text.endswith("%"):
            text, scale = text[:-1].rstrip(), 100
        if not pattern.fullmatch(text):
            return math.nan
    return float(text.replace(separator, "").replace(mark, ".")) / scale


def is_numeral(text: str) -> bool:
    return not (math.isnan(parse(text, "point")) and math.isnan(parse(text, "comma")))


def style_shown(text: str) -> str | None:
    """The decimal mark that this text proves; "either" if it reads differently under each; else None."""
    if "," not in text and "." not in text:
        return None
    point, comma = not math.isnan(parse(text, "point")), not math.isnan(parse(text, "comma"))
    return "either" if point and comma else "point" if point else "comma" if comma else None
