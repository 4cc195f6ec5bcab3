"""Define mcsx's errors and warnings, collect warnings as notes, and format parts of messages."""

import difflib
import logging
import threading
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib.util import find_spec
from typing import Any

# The list that `collecting_notes` is filling in this thread, if there is one.
_NOTES: ContextVar[list[str] | None] = ContextVar("mcsx_notes", default=None)


class McsxError(ValueError):
    """Raised for bad input or an impossible request. The message names the cause and the fix.

    Examples
    --------
    >>> mcsx.error_bounds(0.5, n_classes=1)
    Traceback (most recent call last):
    mcsx.errors.McsxError: n_classes must be a whole number of at least 2, not 1.
    """


class LaterFormatError(McsxError):
    """A file was written by a later release of mcsx."""


class McsxWarning(UserWarning):
    """A warning about something to check before trusting a result.

    During a job such as `mcsx.run` or `mcsx.audit`, it becomes one of the result's notes instead of being shown.

    Examples
    --------
    >>> import warnings
    >>> warnings.simplefilter("ignore", mcsx.McsxWarning)
    """


def warn(message: str) -> None:
    """Add a warning to the report of the current run or audit. If none is running, issue an `McsxWarning`.

    Write the message as a whole sentence, and name the fix if there is one.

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
    """Tell the user what a long wait is for. The commands print this; in Python it goes to the "mcsx" logger."""
    logging.getLogger("mcsx").info(message)


@contextmanager
def collecting_notes(notes: list[str] | None = None) -> Iterator[list[str]]:
    """Collect the warnings raised inside a `with` block as text, without repeats, in `notes` or in a new list.

    The list receives every call of `warn`, and every `UserWarning` from a plugin or a library. Other categories, such
    as `FutureWarning`, are shown, once each. Each thread collects its own notes, and other threads' warnings are left
    alone, which `warnings.catch_warnings` cannot do.
    """
    notes = [] if notes is None else notes
    token = _NOTES.set(notes)
    try:
        with _ROUTER.installed():
            yield notes
    finally:
        _NOTES.reset(token)


class _MatchesWhileCollecting(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return _NOTES.get() is not None and issubclass(category, UserWarning)


class _Collected(UserWarning, metaclass=_MatchesWhileCollecting):
    """A warning category for filters. It matches any `UserWarning` raised inside a `collecting_notes` block."""


class _WarningRouter:
    """Captures warnings for a result's report, with one warnings filter and `showwarning` hook for all threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open_blocks = 0
        self._show_otherwise: Callable[..., None] = warnings.showwarning
        # A job fits hundreds of members, and each may raise the same warning. It is shown once per job.
        self._already_shown: set[str] = set()

    def __call__(self, message: Warning | str, category: type[Warning], *location: Any, **options: Any) -> None:
        text = warning_text(message, category)
        if issubclass(category, _Collected):
            warn(text)
        elif _NOTES.get() is None or text not in self._already_shown:
            self._already_shown.add(text)
            self._show_otherwise(message, category, *location, **options)

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Keep the warnings filter and `showwarning` hook installed until no thread is collecting warnings."""
        with self._lock:
            self._open_blocks += 1
            # A result's notes must not depend on the user's filters, or on which warnings were shown before.
            warnings.simplefilter("always", _Collected)
            if warnings.showwarning is not self:
                self._show_otherwise = warnings.showwarning
                warnings.showwarning = self
        try:
            yield
        finally:
            with self._lock:
                self._open_blocks -= 1
                if not self._open_blocks:
                    self._uninstall()

    def _uninstall(self) -> None:
        self._already_shown.clear()
        warnings.filters[:] = [entry for entry in warnings.filters if entry[2] is not _Collected]  # type: ignore[index]
        if warnings.showwarning is self:
            warnings.showwarning = self._show_otherwise


_ROUTER = _WarningRouter()


@cache
def is_installed(package: str) -> bool:
    """Return whether a package can be imported. A light install has only those in requirements-apply.txt."""
    return find_spec(package) is not None


def warning_text(message: Warning | str, category: type[Warning]) -> str:
    """Return mcsx's own warning whole, and another library's as its category and first line."""
    if issubclass(category, McsxWarning):
        return str(message)
    first_line = str(message).strip().partition("\n")[0]
    return f"{category.__name__}: {first_line}"


def error_text(error: BaseException) -> str:
    """Describe an error in one line. An unexpected error also gets its type, file and line."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith("<")]
    where = f" in {frames[-1].filename}, line {frames[-1].lineno}" if frames else ""
    return str(error) if isinstance(error, McsxError) else f"{type(error).__name__}{where}: {error}"


def counted(count: int, noun: str) -> str:
    """Return a count with its noun in the singular or the regular plural, such as "1 row" or "1,200 rows"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def listing(items: Iterable[object], most: int = 8) -> str:
    """Join items with commas. After the first `most` items, the rest are only counted: "a, b and 3 more"."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def closest_match(wrong: str, choices: Iterable[str]) -> str | None:
    """Return the choice that is most like `wrong`, ignoring case, or None if no choice is close."""
    folded = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(wrong.casefold(), folded, n=1)
    return folded[close[0]] if close else None


def suggestion(wrong: str, choices: Iterable[str]) -> str:
    """Build the hint that follows an error about an unknown name.

    Parameters
    ----------
    wrong : str
        The unknown name that the user gave.
    choices : iterable of str
        The valid names.

    Returns
    -------
    str
        The closest valid name, if one is close, and then the list of valid names.

    Examples
    --------
    >>> toolkit.suggestion("summ", ["sum", "vote"])
    "Did you mean 'sum'? Choose from: sum, vote."
    """
    choices = list(choices)
    close = closest_match(wrong, choices)
    guess = f"Did you mean '{close}'? " if close else ""
    if close and len(choices) == 1:
        return guess.strip()
    return f"{guess}Choose from: {listing(choices, 20)}." if choices else "There is nothing to choose from."
