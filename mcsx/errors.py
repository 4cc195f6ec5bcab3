"""The one error, the one warning and the lines of status that mcsx addresses to its users."""

import difflib
import logging
import traceback
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class McsxError(ValueError):
    """Bad input or an impossible request. The message names the cause and the mend.

    Examples
    --------
    >>> mcsx.error_bounds(0.5, n_classes=1)
    Traceback (most recent call last):
    mcsx.errors.McsxError: n_classes must be a whole number of at least 2, not 1.
    """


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
    warnings.warn(message, McsxWarning, stacklevel=3)


def status(message: str) -> None:
    """Say what a long wait is for. The commands print it; in Python it goes to the logger "mcsx"."""
    logging.getLogger("mcsx").info(message)


@contextmanager
def collecting_notes() -> Iterator[list[str]]:
    """Gather the block's warnings as distinct sentences; the list fills when the block ends."""
    notes: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", UserWarning)
        yield notes
    notes.extend(dict.fromkeys(_sentence(warning) for warning in caught))


def _sentence(warning: warnings.WarningMessage) -> str:
    if issubclass(warning.category, McsxWarning):
        return str(warning.message)
    first_line = str(warning.message).strip().partition("\n")[0]
    return f"{warning.category.__name__}: {first_line}"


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
