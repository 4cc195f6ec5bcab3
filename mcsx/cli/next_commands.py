"""Build the commands that a report offers as next steps. They run in the folder where the analysis was run."""

import csv
import io
from collections.abc import Sequence
from itertools import pairwise, takewhile
from pathlib import Path

from mcsx.cli import terminal
from mcsx.cli.flags import FileFlags, boolean_arguments
from mcsx.components.options import changed_options, option_values
from mcsx.jobs.label_lists import next_folder
from mcsx.readers.answers import KEPT_OPTIONS
from mcsx.results.files import RECOMMENDATION

# The options for reading files that only matter when learning from them.
AUDIT_ONLY_OPTIONS = ("target", "groups", "weight", "fold", "time", "cost_column")


def apply_command(files: FileFlags, paths: Sequence[Path], out: Path, *extra: str) -> str:
    """Build the command that applies the recommendation in `out` to `paths`, and reads them with `files`."""
    arguments = [path_argument(path) for path in (out / RECOMMENDATION, *paths)]
    # The recommendation itself holds KEPT_OPTIONS and `abstain`.
    not_needed = ("path", "abstain", "open", *KEPT_OPTIONS, *AUDIT_ONLY_OPTIONS)
    for name, value in changed_options(FileFlags, option_values(files)).items():
        if name not in not_needed:
            arguments += _flag_arguments(name, value)
    return terminal.command_line("apply", *arguments, *extra, "--out", path_argument(out / "decided.csv"))


def add_labels_command(command: str, arguments: list[str], out: Path) -> str:
    """Build the command that repeats this one with the filled-in to_label.csv, and writes to a new folder."""
    inputs = list(takewhile(lambda argument: not argument.startswith("-"), arguments))
    options = [
        argument
        for previous, argument in pairwise(["", *arguments[len(inputs) :]])
        if previous != "--out" and argument.partition("=")[0] != "--out"
    ]
    filled, next_out = path_argument(out / "to_label.csv"), path_argument(next_folder(out))
    # The list must not come before the other inputs, which may follow the options.
    ordered = [*inputs, filled, "--out", next_out, *options] if inputs else ["--out", next_out, *options, filled]
    return terminal.command_line(command, *ordered)


def path_argument(path: Path) -> str:
    return f"./{path}" if str(path).startswith("-") else str(path)


def _flag_arguments(name: str, value: object) -> list[str]:
    if isinstance(value, bool):
        return boolean_arguments(name, value)
    flag = name.replace("_", "-")
    if isinstance(value, list):
        line = io.StringIO()
        csv.writer(line, lineterminator="").writerow(value)
        value = line.getvalue()
    # After a space, a value that starts with a hyphen would be read as another flag.
    return [f"--{flag}={value}"] if str(value).startswith("-") else [f"--{flag}", str(value)]
