"""Print the commands' text, tables, errors and progress bars, and parse their flags.

Text from the user's files, such as a column name, is always printed literally and never interpreted as markup.
"""

import argparse
import errno
import logging
import re
import shlex
import sys
import textwrap
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

from mcsx.errors import McsxError, McsxWarning, closest_match, error_text, is_installed, warning_text
from mcsx.results.configs import redacted

_MAX_NOTES = 12


def _printable(text: object) -> str:
    """Replace every control character except newline with a space, so that text cannot control the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", str(text))


def say(text: str = "", file: Any = None) -> None:
    """Print text at once, replacing any character that the output's encoding does not have."""
    file = file or sys.stdout
    encoding = file.encoding or "utf-8"
    print(_printable(text).encode(encoding, "replace").decode(encoding), file=file, flush=True)


def show_error(text: str) -> None:
    say(f"Error: {text}", sys.stderr)


def warning_printer() -> Callable[..., None]:
    """Return a replacement for `warnings.showwarning` that prints each text only once.

    It prints mcsx's own warnings, and those that announce a future change in a library. It ignores the others.
    """
    printed: set[str] = set()

    def show(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
        text = warning_text(message, category)
        if issubclass(category, McsxWarning | FutureWarning | DeprecationWarning) and text not in printed:
            printed.add(text)
            say(f"Warning: {text}", sys.stderr)

    return show


def show_notes(notes: Sequence[str]) -> None:
    for note in notes[:_MAX_NOTES]:
        say(f"Note: {note}")
    if len(notes) > _MAX_NOTES:
        say(f"Note: See the saved results for the remaining notes ({len(notes) - _MAX_NOTES} more).")


def describe_error(error: BaseException) -> str:
    """Return the message to show the user for an exception, with advice on what to do."""
    if isinstance(error, McsxError):
        return str(error)
    if isinstance(error, ModuleNotFoundError) and error.name and not is_installed(error.name.partition(".")[0]):
        return f"This needs the Python module '{error.name}', which is not installed. Install its package with pip."
    if isinstance(error, MemoryError):
        return "The memory ran out. Use fewer rows or members, or a lower n_jobs."
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        location = f", at {error.filename}" if error.filename else ""
        return f"The disk is full{location}. Free some space, and run the command again."
    return f"{error_text(error)}. This is a bug in mcsx or a plugin. Set MCSX_TRACEBACK=1 to see the full traceback."


def show_table(columns: Sequence[str], rows: Iterable[Sequence[object]], right: Sequence[int] = ()) -> None:
    """Print a table. `right` lists the indices of the columns to align to the right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for index, column in enumerate(columns):
        table.add_column(Text(_printable(column)), justify="right" if index in right else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(_printable(cell)) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else 200)
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()), end="\n\n")


def show_records(rows: Sequence[dict[str, Any]], limit: int, file: str, right: Sequence[int] = ()) -> None:
    """Print the first `limit` rows as a table. If there are more rows, say that they are in `file`."""
    if rows:
        show_table(list(rows[0]), [list(row.values()) for row in rows[:limit]], right)
    if len(rows) > limit:
        say(f"See {file} for {len(rows) - limit} more.\n")


@contextmanager
def progress_bar(unit: str, shown: bool = True) -> Iterator[Callable[[int, int], None]]:
    """Yield a function `(done, total)` that updates a progress bar, drawn only if standard error is a terminal."""
    if not (shown and sys.stderr.isatty()):
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = (unit, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=None)

        def advance(done: int, total: int) -> None:
            bar.update(task, completed=done, total=total)
            if done == total:
                bar.stop()

        yield advance


class _StatusLines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage(), sys.stderr)


@contextmanager
def showing_status() -> Iterator[None]:
    """Print mcsx's status messages, such as "Starting 4 jobs", on standard error while the block runs."""
    logger = logging.getLogger("mcsx")
    handler = _StatusLines()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.setLevel(logging.NOTSET)
        logger.removeHandler(handler)


def new_folder() -> Path:
    """Return a unique path under outputs/ for a result. The folder is not created."""
    return Path("outputs", f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{uuid.uuid4().hex[:4]}")


def command_line(*arguments: str) -> str:
    """Return an `mcsx` command quoted for the shell, with any password hidden."""
    return redacted(shlex.join(["mcsx", *arguments]))


class Parser(argparse.ArgumentParser):
    """The argument parser of a subcommand. Its help ends with an example, and a bad flag raises `McsxError`."""

    def __init__(self, command: str, description: str | None, example: str = "") -> None:
        super().__init__(
            prog=f"mcsx {command}".strip(),
            description=textwrap.fill(description or "", 100),
            epilog=f"example:\n  {example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )

    def error(self, message: str) -> NoReturn:
        # argparse reports an unknown flag only as text, so the flag is read back from its message.
        unknown = re.match(r"unrecognized arguments: (--[\w-]+)", message)
        close = unknown and closest_match(unknown[1], re.findall(r"--[\w-]+", self.format_usage()))
        hint = f" Did you mean {close}?" if close else ""
        raise McsxError(f"{message}.{hint} See {self.prog} --help.")

    def add_store_options(self) -> None:
        self.add_argument(
            "--uri",
            help="where MLflow stores runs: a tracking URI or an SQLite file (default: MLFLOW_TRACKING_URI if it is "
            "set, or else ./mlflow.db)",
        )
        self.add_argument("--experiment", help="the name of the MLflow experiment")

    def add_out_option(self) -> None:
        self.add_argument(
            "--out", type=Path, default=new_folder(), help="the folder to write to (default: a new one under outputs/)"
        )

    def add_result_options(self) -> None:
        self.add_out_option()
        self.add_store_options()
        self.add_argument("--no-tracking", action="store_true", help="do not log the result to MLflow")
