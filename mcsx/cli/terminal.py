"""Everything that the commands print. Users' text is never read as markup."""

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

from mcsx.errors import McsxError, McsxWarning, located, warning_text
from mcsx.results.configs import redacted

_MOST_NOTES = 12


def _printable(text: object) -> str:
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", str(text))


def say(text: str = "", file: Any = None) -> None:
    file = file or sys.stdout
    print(
        _printable(text).encode(file.encoding or "utf-8", "replace").decode(file.encoding or "utf-8"),
        file=file,
        flush=True,
    )


def complain(text: str) -> None:
    say(f"Error: {text}", sys.stderr)


def show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    """Print mcsx's own warnings, and libraries' warnings of coming changes."""
    if issubclass(category, McsxWarning | FutureWarning | DeprecationWarning):
        say(f"Warning: {warning_text(message, category)}", sys.stderr)


def show_notes(notes: Sequence[str]) -> None:
    for note in notes[:_MOST_NOTES]:
        say(f"Note: {note}")
    if len(notes) > _MOST_NOTES:
        say(f"Note: and {len(notes) - _MOST_NOTES} more, in the results.")


def explained(error: BaseException) -> str:
    if isinstance(error, McsxError):
        return str(error)
    if isinstance(error, MemoryError):
        return "The memory ran out. Use fewer rows or members, or a lower n_jobs."
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"The disk is full{f', at {error.filename}' if error.filename else ''}. Make room, and run it again."
    return f"{located(error)}. This is a fault in mcsx or a plugin; MCSX_TRACEBACK=1 shows more."


def show_table(columns: Sequence[str], rows: Iterable[Sequence[object]], right: Sequence[int] = ()) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for place, column in enumerate(columns):
        table.add_column(Text(_printable(column)), justify="right" if place in right else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(_printable(cell)) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else 200)
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()), end="\n\n")


def show_records(rows: Sequence[dict[str, Any]], most: int, file: str, right: Sequence[int] = ()) -> None:
    if rows:
        show_table(list(rows[0]), [list(row.values()) for row in rows[:most]], right)
    if len(rows) > most:
        say(f"{len(rows) - most} more are in {file}.\n")


@contextmanager
def progress_bar(unit: str, shown: bool = True) -> Iterator[Callable[[int, int], None]]:
    """On standard error, and only at a terminal."""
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
    logger, handler = logging.getLogger("mcsx"), _StatusLines()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.setLevel(logging.NOTSET)
        logger.removeHandler(handler)


def new_folder() -> Path:
    return Path("outputs", f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{uuid.uuid4().hex[:4]}")


def command_line(*arguments: str) -> str:
    return redacted(shlex.join(["mcsx", *arguments]))


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str | None, example: str = "") -> None:
        super().__init__(
            prog=f"mcsx {command}".strip(),
            description=textwrap.fill(description or "", 100),
            epilog=f"example:\n  {example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )

    def error(self, message: str) -> NoReturn:
        raise McsxError(f"{message}. See {self.prog} --help.")

    def add_store_options(self) -> None:
        self.add_argument(
            "--uri", help="a tracking URI or an SQLite file; by default MLFLOW_TRACKING_URI, then ./mlflow.db"
        )
        self.add_argument("--experiment", help="the MLflow experiment")

    def add_out_option(self) -> None:
        self.add_argument("--out", type=Path, default=new_folder(), help="by default a new folder under outputs/")

    def add_result_options(self) -> None:
        self.add_out_option()
        self.add_store_options()
        self.add_argument("--no-tracking", action="store_true", help="do not log it to MLflow")
