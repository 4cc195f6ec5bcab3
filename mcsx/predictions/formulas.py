"""Keep text in a CSV file from being run as a formula by a spreadsheet, and undo that when the file is read."""

import re

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
# An open answer such as -15 is text, but no formula, and a program that reads it back expects the number.
_NEGATIVE_NUMBER = re.compile(r"-(0|[1-9][0-9]*)([.][0-9]+)?")


def looks_like_formula(text: str) -> bool:
    return text.startswith(_FORMULA_STARTS)


def guarded(text: str) -> str:
    """Put an apostrophe before a text that a spreadsheet would run, or that looks as if it were already guarded."""
    if _NEGATIVE_NUMBER.fullmatch(text):
        return text
    return f"'{text}" if looks_like_formula(text) or unguarded(text) != text else text


def unguarded(text: str) -> str:
    """Remove the apostrophe that `guarded` adds. A text between two apostrophes is quoted, not guarded, and is kept."""
    is_guarded = text.startswith("'") and looks_like_formula(text.lstrip("'")) and not text.endswith("'")
    return text[1:] if is_guarded else text
