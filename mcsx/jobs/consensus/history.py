"""Check a run of `mcsx consensus` against earlier results on disk, and the to_label.csv files that users filled in."""

import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.errors import McsxError, collecting_notes, listing, warn
from mcsx.jobs.label_lists import TO_LABEL_FILE, check_list_is_blank, is_blank_list, next_folder
from mcsx.predictions.labels import label_key
from mcsx.predictions.panel import Panel, row_ids
from mcsx.readers import panels
from mcsx.results.files import read_json
from mcsx.results.result import Result

# The format version and the name of the JSON file that marks a folder as a consensus result.
FORMAT = 1
FILE = "consensus.json"


def check_no_labels_are_lost(out: Path) -> None:
    """Raise an error if saving a consensus in the folder `out` would overwrite labels that a user may have entered."""
    check_list_is_blank(out)
    labels = out / "labels.csv"
    if labels.is_file() and not (out / FILE).is_file():
        raise McsxError(
            f"'{labels}' was not written by mcsx consensus, and saving the result in '{out}' would overwrite it. "
            f"Choose another output folder, such as '{next_folder(out)}'."
        )


def _has_same_members(panel: Panel, stored: dict[str, Any]) -> bool:
    """Return whether more than half of a stored consensus's members also appear in `panel`, the current answers."""
    return 2 * len(set(stored["members"]) & set(panel.names)) > len(stored["members"])


def saved_chosen_ids(path: Path) -> list[Any]:
    """Return the ids of the rows that an earlier result's consensus.json lists as picked for a reason."""
    chosen = read_json(path, "a consensus", FORMAT).get("chosen")
    if not isinstance(chosen, list):
        raise McsxError(f"'{path}' has no list of chosen rows. Give a file that mcsx consensus wrote.")
    return chosen


def earlier_results(panel: Panel, out: Path) -> dict[Path, list[Any]]:
    """Find results that `mcsx consensus` saved earlier, in the folder `out` and its sibling folders.

    They are used only for warnings, so that the same input and options always give the same numbers. A result counts
    only if most of its members are also in `panel`, the current table of answers. Return a dict that maps each result's
    folder to the ids of its chosen rows: those picked for labelling for a reason, not at random.
    """
    chosen_ids = {}
    for path in sorted({out / FILE, *out.parent.glob(f"*/{FILE}")}):
        with suppress(McsxError, KeyError):
            stored = read_json(path, "a consensus", FORMAT)
            if _has_same_members(panel, stored):
                chosen_ids[path.parent] = stored["chosen"]
    return chosen_ids


def warn_of_rows_chosen_earlier(panel: Panel, earlier: dict[Path, list[Any]], has_known_kind: np.ndarray) -> None:
    """Warn if an earlier result lists some labelled rows as picked for a reason, but this one is not told so.

    Rows where `has_known_kind` is True are left out, because the user's to_label.csv file already says whether they
    were drawn at random. If every row is labelled, it does not matter how they were picked.
    """
    is_labelled = panel.truth >= 0
    if not earlier or is_labelled.all():
        return
    unexplained = set(map(label_key, row_ids(panel)[is_labelled & ~has_known_kind]))
    counts = {folder: len(unexplained & set(map(label_key, ids))) for folder, ids in earlier.items()}
    folder = max(counts, key=counts.__getitem__)
    if counts[folder]:
        warn(
            f"The earlier result in '{folder}' says that you or mcsx picked {counts[folder]:,} of the labelled rows "
            "for a reason, such as an uncertain label. Such rows can bias the measured accuracy, and this result does "
            f"not set them aside. To do so, pass --chosen {shlex.quote(str(folder / FILE))} (in Python, chosen=). If "
            "you picked them at random, pass --chosen none."
        )


def warn_of_unused_labels(panel: Panel, earlier: dict[Path, list[Any]]) -> None:
    """Warn if the user wrote true labels in an earlier result's to_label.csv, but the current input lacks them."""
    unused = []
    for folder in earlier:
        path = folder / TO_LABEL_FILE
        if is_blank_list(path):
            continue
        with suppress(McsxError), collecting_notes():
            filled = panels.FilledList.of(panel, panels.read_label_list(path, panel.classes))
            if np.any((filled.codes >= 0) & (panel.truth[filled.rows] < 0)):
                unused.append(path)
    if unused:
        warn(
            f"This result does not use some of the true labels in {listing(unused)}. To use them, pass each such file "
            "as another input, after the file of the members' answers."
        )


def warn_of_mismatched_lists(panel: Panel, fingerprint: str, lists: list[panels.FilledList]) -> None:
    """Warn if a to_label.csv that the user filled in was made for different answers than those in `panel`.

    `fingerprint`, a hash of the current answers, is compared with the hash saved in that file's folder.
    """
    for filled in lists:
        path = filled.sheet.path
        with suppress(McsxError, KeyError):
            stored = read_json(path.parent / FILE, "a consensus", FORMAT)
            stored_fingerprint = Result.load(path.parent, tables=False).data["fingerprint"]
            if not _has_same_members(panel, stored):
                warn(
                    f"'{path}' was written by an earlier mcsx consensus, whose input had different members from the "
                    "current input. Check that each row id means the same row in both inputs."
                )
            elif panel.ids is None and stored_fingerprint != fingerprint:
                warn(
                    f"The members' answers have changed since '{path}' was made. The rows have no ids, so its labels "
                    "are matched to rows by position. If rows were sorted or removed, the labels are now on the wrong "
                    "rows: restore the original order of the answers."
                )
