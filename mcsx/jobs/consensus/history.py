"""What earlier results on disk say of a panel, and the labels that people have put among them."""

import csv
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.errors import McsxError, collecting_notes, listing, warn
from mcsx.predictions.labels import label_key
from mcsx.predictions.panel import Panel, row_ids
from mcsx.readers import panels
from mcsx.results.files import read_json, read_records
from mcsx.results.result import Result

FORMAT = 1
FILE = "consensus.json"
_LIST = "to_label.csv"


def check_no_labels_are_lost(out: Path) -> None:
    """Labels cost somebody's time, so no result replaces a file that may hold them."""
    to_label, labels = out / _LIST, out / "labels.csv"
    mend = f"Choose another folder, such as '{out.resolve().name}-2'"
    if to_label.is_file() and not _is_blank_list(to_label):
        raise McsxError(
            f"'{to_label}' has been edited, and a result in '{out}' would replace it. {mend}, and give that file "
            "after the members' answers."
        )
    if labels.is_file() and not (out / FILE).is_file():
        raise McsxError(f"'{labels}' is not from a consensus, and a result in '{out}' would replace it. {mend}.")


def _is_blank_list(path: Path) -> bool:
    with suppress(OSError, ValueError, IndexError, csv.Error):
        return not any(
            cell for row in read_records(path) for name, cell in row.items() if name not in panels.LIST_COLUMNS[:2]
        )
    return False


def _is_of(panel: Panel, stored: dict[str, Any]) -> bool:
    return 2 * len(set(stored["members"]) & set(panel.names)) > len(stored["members"])


def earlier_results(panel: Panel, out: Path) -> dict[Path, list[Any]]:
    """The ids that each result for the same members, in or beside `out`, has as chosen."""
    found = {}
    for path in sorted({out / FILE, *out.parent.glob(f"*/{FILE}")}):
        with suppress(McsxError, KeyError):
            if _is_of(panel, stored := read_json(path, "a consensus", FORMAT)):
                found[path.parent] = stored["chosen"]
    return found


def suggested_earlier(panel: Panel, earlier: dict[Path, list[Any]], is_settled: np.ndarray) -> np.ndarray:
    """A mask of the rows that were picked, so that nobody has to remember them."""
    ids = [*map(label_key, row_ids(panel))] if earlier else []
    is_chosen = np.zeros_like(is_settled)
    for folder, chosen in earlier.items():
        picked = set(map(label_key, chosen))
        is_new = np.array([key in picked for key in ids]) & ~is_settled & ~is_chosen
        if count := np.count_nonzero(is_new & (panel.truth >= 0)):
            warn(
                f"The result in '{folder}' has {count:,} of the known rows as picked on purpose, so they are no part "
                "of the random sample. If that is wrong, give --chosen none (in Python, chosen=)."
            )
        is_chosen |= is_new
    return is_chosen


def point_out_unused_labels(panel: Panel, earlier: dict[Path, list[Any]]) -> None:
    unused = []
    for path in (folder / _LIST for folder in earlier if not _is_blank_list(folder / _LIST)):
        with suppress(McsxError), collecting_notes():
            listed = panels.FilledList.of(panel, panels.read_list(path))
            if np.any((listed.codes >= 0) & (panel.truth[listed.rows] < 0)):
                unused.append(path)
    if unused:
        warn(f"There are labels in {listing(unused)} that this result lacks. Give each list after the answers.")


def check_lists_fit(panel: Panel, fingerprint: str, lists: list[panels.FilledList]) -> None:
    """Against the result beside each. Rows without ids are known by their place alone."""
    for path in (listed.sheet.path for listed in lists):
        with suppress(McsxError, KeyError):
            stored = read_json(path.parent / FILE, "a consensus", FORMAT)
            made_for = Result.load(path.parent, tables=False).data["fingerprint"]
            if not _is_of(panel, stored):
                warn(f"'{path}' was made for other members. Check that its ids mean the same rows here.")
            elif panel.ids is None and made_for != fingerprint:
                warn(
                    f"The answers have changed since '{path}' was made, and their rows have no ids. If they were "
                    "sorted or some removed, its labels are on the wrong rows: give the answers in their first order."
                )
