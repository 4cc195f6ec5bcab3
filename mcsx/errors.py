"""The one error, the one warning and the lines of status that mcsx addresses to its users."""

import difflib
import logging
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

# The list that `collecting_notes` is filling in this thread, if there is one.
_NOTES: ContextVar[list[str] | None] = ContextVar("mcsx_notes", default=None)


class McsxError(ValueError):
    """Bad input or an impossible request. The message names the cause and the mend.

    Examples
    --------
    >>> mcsx.error_bounds(0.5, n_classes=1)
    Traceback (most recent call last):
    mcsx.errors.McsxError: n_classes must be a whole number of at least 2, not 1.
    """


class LaterFormatError(McsxError):
    """A file was written by a later release of mcsx."""


class McsxWarning(UserWarning):
    """Something to know before trusting a result. In a run or an audit it becomes one of the result's notes.

    Examples
    --------
    >>> import warnings
    >>> warnings.simplefilter("ignore", mcsx.McsxWarning)
    """


def warn(message: str) -> None:
    """Warn with `McsxWarning`, which adds a note to a run's or an audit's report.

    Parameters
    ----------
    message : str
        A whole sentence, with the mend if there is one.

    Examples
    --------
    >>> toolkit.warn("Two members were left out.")
    """
    notes = _NOTES.get()
    if notes is None:
        warnings.warn(message, McsxWarning, stacklevel=3)
    elif message not in notes:
        notes.append(message)


def status(message: str) -> None:
    """Say what a long wait is for. The commands print it; in Python it goes to the logger "mcsx"."""
    logging.getLogger("mcsx").info(message)


@contextmanager
def collecting_notes(notes: list[str] | None = None) -> Iterator[list[str]]:
    """Collect the block's warnings as distinct sentences, in `notes` or in a new list.

    The list receives every call of `warn`, and each `UserWarning` from a library that the user's filters let through.
    Other categories, such as `FutureWarning`, are shown as usual. Each thread collects its own notes.
    """
    notes = [] if notes is None else notes
    if not isinstance(warnings.showwarning, _WarningsAsNotes):
        warnings.showwarning = _WarningsAsNotes(warnings.showwarning)
    # Python shows a warning once per line of code, but every result needs its own notes. Touching the filters resets
    # that memory, and this filter only repeats what Python does by default.
    warnings.filterwarnings("default", category=UserWarning, append=True)
    token = _NOTES.set(notes)
    try:
        yield notes
    finally:
        _NOTES.reset(token)


@dataclass(frozen=True)
class _WarningsAsNotes:
    """A `warnings.showwarning` hook that turns a `UserWarning` into a note while notes are being collected."""

    show_otherwise: Callable[..., None]

    def __call__(self, message: Warning | str, category: type[Warning], *location: Any, **options: Any) -> None:
        if _NOTES.get() is not None and issubclass(category, UserWarning):
            warn(warning_text(message, category))
        else:
            self.show_otherwise(message, category, *location, **options)


def warning_text(message: Warning | str, category: type[Warning]) -> str:
    """Return mcsx's own warning whole, and another library's as its category and first line."""
    if issubclass(category, McsxWarning):
        return str(message)
    first_line = str(message).strip().partition("\n")[0]
    return f"{category.__name__}: {first_line}"


def located(error: BaseException) -> str:
    """An unexpected error, with the place where it was raised."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith("<")]
    where = f" in {frames[-1].filename}, line {frames[-1].lineno}" if frames else ""
    return str(error) if isinstance(error, McsxError) else f"{type(error).__name__}{where}: {error}"


def listing(items: Iterable[object], most: int = 8) -> str:
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def suggestion(wrong: str, choices: Iterable[str]) -> str:
    """The sentences that follow "there is no such name" in an error.

    Parameters
    ----------
    wrong : str
        What the user typed.
    choices : iterable of str
        What would have been right.

    Returns
    -------
    str
        The nearest choice, if one is near, and the list.

    Examples
    --------
    >>> toolkit.suggestion("summ", ["sum", "vote"])
    "Did you mean 'sum'? Choose from: sum, vote."
    """
    choices = list(choices)
    folded = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(wrong.casefold(), folded, n=1)
    guess = f"Did you mean '{folded[close[0]]}'? " if close else ""
    if close and len(choices) == 1:
        return guess.strip()
    return f"{guess}Choose from: {listing(choices, 20)}." if choices else "There is none to choose from."
