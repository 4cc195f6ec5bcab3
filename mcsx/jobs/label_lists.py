"""Write the list of rows for the user to label, to_label.csv, and protect it once it has been filled in."""

import csv
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.errors import McsxError, counted, listing
from mcsx.predictions.panel import Panel, row_ids
from mcsx.readers.panels import ANSWERS_COLUMN, TEXT_PREFIX, is_written_by_mcsx
from mcsx.results.files import read_records

TO_LABEL_FILE = "to_label.csv"
# The number of random rows that the user is asked to label. It measures an accuracy to within about ten points.
TARGET_SAMPLE_SIZE = 100
# A row's answers name at most this many of the members that gave each class.
_MAX_NAMED_MEMBERS = 5


def with_context(records: list[dict[str, Any]], panel: Panel, texts: Mapping[str, np.ndarray]) -> list[dict[str, Any]]:
    """Add what a person needs to judge each listed row: its text, and the members' answers.

    Each record has a row's "id". `texts` maps the name of each of the input's columns of text to a value per row.
    """
    row_by_id = {key: row for row, key in enumerate(row_ids(panel).tolist())}
    rows = np.array([row_by_id[record["id"]] for record in records], dtype=int)
    listed = panel.take_rows(rows)
    voters: list[dict[int, list[str]]] = [{} for _ in records]
    for place, member, code in zip(listed.rows.tolist(), listed.members.tolist(), listed.codes.tolist(), strict=True):
        voters[place].setdefault(code, []).append(panel.names[member])
    described = []
    for record, row, names_by_code in zip(records, rows, voters, strict=True):
        text = {f"{TEXT_PREFIX}{name}": values[row] for name, values in texts.items()}
        described.append(record | text | {ANSWERS_COLUMN: _describe_answers(names_by_code, panel.row_labels(row))})
    return described


def _describe_answers(names_by_code: dict[int, list[str]], classes: np.ndarray) -> str:
    """Describe one row's answers with the most common first, as in "2 votes for cat (ana, ben); …"."""
    by_count = sorted(names_by_code.items(), key=lambda item: (-len(item[1]), item[0]))
    return "; ".join(
        f"{counted(len(names), 'vote')} for {classes[code]} ({listing(names, _MAX_NAMED_MEMBERS)})"
        for code, names in by_count
    )


def next_folder(out: Path) -> Path:
    """Return a folder beside `out` for the next round of labelling: out-2 follows out, and out-3 follows out-2."""
    if out.name in ("", ".."):
        return out / "round-2"
    numbered = re.fullmatch(r"(.+)-([1-9]\d?)", out.name)
    return out.with_name(f"{numbered[1]}-{int(numbered[2]) + 1}" if numbered else f"{out.name}-2")


def is_blank_list(path: Path) -> bool:
    """Return whether a to_label.csv file can be read and has text only in the columns that mcsx fills in."""
    with suppress(OSError, ValueError, IndexError, csv.Error):
        return not any(cell for row in read_records(path) for name, cell in row.items() if not is_written_by_mcsx(name))
    return False


def check_list_is_blank(out: Path) -> None:
    """Raise an error if the folder `out` has a to_label.csv that the user has edited."""
    to_label = out / TO_LABEL_FILE
    if to_label.is_file() and not is_blank_list(to_label):
        raise McsxError(
            f"'{to_label}' has been edited, and saving the result in '{out}' would overwrite it. Choose another output "
            f"folder, such as '{next_folder(out)}'. To use the labels in the edited file, pass it as another input, "
            "after the file of the members' answers."
        )
