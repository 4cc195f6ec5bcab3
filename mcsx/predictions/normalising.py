"""Decide when two open answers are the same, by rewriting their text. No answer is ever evaluated."""

import re
from collections.abc import Callable
from itertools import accumulate
from typing import Any

import numpy as np

from mcsx.errors import McsxError, error_text
from mcsx.predictions.labels import label_key, normalise_text

# The name of a built-in way to normalise, or the user's function.
Normalise = str | Callable[[str], Any]

# In each pattern, the group "inner" is the answer and the rest is decoration.
_WRAPPERS = tuple(
    re.compile(pattern)
    for pattern in (
        r"(?P<inner>.*[^.])[.]",
        r"\\(?:boxed|text) ?\{(?P<inner>.+)\}",
        r"(\$\$?)(?P<inner>[^$]+)\1",
        r"\\\((?P<inner>(?:(?!\\\)).)+)\\\)",
        r"\*\*(?P<inner>[^*]+)\*\*",
    )
)
# A whole part with a leading zero, as in 007, does not match, because it may be a code and not a number.
_NUMBER = re.compile(
    r"(?:\\?\$ ?)?(?P<sign>[+-]?)(?:\\?\$)?(?=[.]?[0-9])"
    r"(?P<whole>0|[1-9][0-9]*|[1-9][0-9]{0,2}(?:,[0-9]{3})+)?(?:[.](?P<fraction>[0-9]+))?"
)
# Three letters in a row are a word, unless they are a LaTeX command or a function that is being called.
_WORD = re.compile(r"(?<![\\\w])[^\W\d_]{3,}(?![\w(])")
# The space in "1, 234" stays, because without it the list would be a number.
_SPACE_IN_FORMULA = re.compile(r" (?=[-+*/=^<>(){}\[\],])|(?<=[-+*/=^<>(){}\[\]]) |(?<=,) (?![0-9]{3})")
# A longer text is not a decorated final answer, and removing its layers one by one could take long.
_MAX_LENGTH = 1000


def normalise_answer(text: str) -> str:
    """Rewrite an answer in its plainest spelling, changing only what cannot change its meaning.

    Numbers are rewritten as text, so they keep all their digits. Case, units and fractions stay as they are.
    """
    text = " ".join(normalise_text(text).replace("\u2212", "-").split())
    if len(text) > _MAX_LENGTH:
        return text
    while (plainer := _plainer(text)) != text:
        text = plainer
    return text


def _plainer(text: str) -> str:
    """Make one of the changes of `normalise_answer`, or return the text if none applies."""
    for pattern in _WRAPPERS:
        if (match := pattern.fullmatch(text)) and match["inner"].strip() and _closes_no_outer_brace(match["inner"]):
            return match["inner"].strip()
    if number := _NUMBER.fullmatch(text):
        whole, fraction = (number["whole"] or "0").replace(",", ""), (number["fraction"] or "").rstrip("0")
        digits = f"{whole}.{fraction}" if fraction else whole
        return f"-{digits}" if number["sign"] == "-" and digits != "0" else digits
    return text if _WORD.search(text) else _SPACE_IN_FORMULA.sub("", text)


def _closes_no_outer_brace(text: str) -> bool:
    return min(accumulate((character == "{") - (character == "}") for character in text)) >= 0


BUILT_IN: dict[str, Callable[[str], str]] = {"standard": normalise_answer, "none": str.strip}
# What a saved rule records in place of the user's function, because loading a rule must never run code.
CUSTOM = "custom"


def normalise_name(normalise: Normalise) -> str:
    return normalise if isinstance(normalise, str) else CUSTOM


def answer_text(cell: Any) -> str | None:
    """Return an answer as text, or None if there is no answer. The texts "None" and "NA" are answers."""
    if isinstance(cell, str):
        return str(cell) if cell.strip() else None
    if isinstance(cell, bool | np.bool_):
        return str(cell)
    # pandas has missing values of its own, which are recognised by name because pandas is optional.
    key = None if type(cell).__name__ in ("NAType", "NaTType") else label_key(cell)
    return None if key is None else str(key)


def normaliser(normalise: Normalise) -> Callable[[Any], str | None]:
    """Return a function that turns any cell into a normalised answer, or into None if it holds no answer."""
    if normalise == CUSTOM:
        raise McsxError(
            "This recommendation compares answers with a function of yours, which is not saved. Give it again, as "
            "--normalise file.py:name or Recommendation.load(path, normalise=function)."
        )
    function = BUILT_IN.get(normalise) if isinstance(normalise, str) else normalise
    if not callable(function):
        raise McsxError(f"normalise must be 'standard', 'none' or a function from text to text, not {normalise!r}.")

    def normalised(cell: Any) -> str | None:
        if (text := answer_text(cell)) is None:
            return None
        try:
            return answer_text(function(text))
        except Exception as error:
            raise McsxError(
                f"Your function for normalising failed on the answer {text[:80]!r}: {error_text(error)}. Make it "
                "return a text for every answer, or None for no answer."
            ) from error

    return normalised
