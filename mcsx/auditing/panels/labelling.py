"""Which rows to label next, and which of those already labelled are a random sample."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.errors import McsxError, warn
from mcsx.files.writing import read_json
from mcsx.measures.inference import looks_random
from mcsx.measures.panels import Panel
from mcsx.predictions.labels import label_key

FORMAT = 1
FILE = "consensus.json"
# This many random labels put an accuracy within about ten points.
ENOUGH_RANDOM = 100
_DOUBTFUL_ROWS = 20
_NO_ANSWER = ("abstain", "abstained", "abstention", "skip", "skipped", "error", "refused", "invalid", "timeout")
_NO_LABEL = ("unknown", "unlabeled", "unlabelled", "tbd", "todo", "none", "missing", "-")


def row_ids(panel: Panel) -> np.ndarray:
    """Rows without ids are counted from 0."""
    return np.arange(len(panel.truth)) if panel.ids is None else panel.ids


def check_unknown_is_no_class(panel: Panel) -> None:
    """A mark for "not labelled" must not pass for a class."""
    shares = np.bincount(panel.truth + 1, minlength=len(panel.classes) + 1)[1:] / len(panel.truth)
    keys, answered = [*map(label_key, panel.classes)], np.bincount(panel.codes, minlength=len(panel.classes)) > 0
    for key, share, is_answered in zip(keys, shares, answered, strict=True):
        is_mark = key == -1 and {0, 1} <= set(keys)
        if (share > 0.5 and is_mark) or (
            not is_answered and (share > 0.3 or (share and str(key).casefold() in _NO_LABEL))
        ):
            raise McsxError(
                f"'{key}' is the true label of {share:.0%} of the rows, and seems to mean that it is unknown. If so, "
                f"leave those cells empty, or give --abstain={key} (in Python, abstain=). If it is a class, give "
                "--abstain none."
            )


def check_silence_is_no_class(panel: Panel) -> None:
    """Nor may a mark for "no answer", which no known row has as its truth."""
    known = panel.truth[panel.truth >= 0]
    shares = np.bincount(panel.codes, minlength=len(panel.classes)) / len(panel.codes)
    for code in np.setdiff1d(np.flatnonzero(shares), known):
        key, share = label_key(panel.classes[code]), shares[code]
        mend = f"If it means no answer, give --abstain={key} (in Python, abstain=); if not, --abstain none."
        if str(key).casefold() in _NO_ANSWER:
            raise McsxError(f"'{key}' is {share:.0%} of the answers, and seems to be no class. {mend}")
        is_mark = str(key).casefold() in (*_NO_LABEL, "unsure") or (key == -1 and share > 0.6)
        if is_mark or (1 - share) ** len(known) < 0.001:
            warn(f"'{key}' is taken as a class, since it is {share:.0%} of the answers. {mend}")


def suggested_earlier(panel: Panel, out: Path) -> list[Any]:
    """By results for the same members, in or beside `out`. Nobody should have to remember which rows were picked."""
    chosen: list[Any] = []
    for path in sorted({out / FILE, *out.parent.glob(f"*/{FILE}")}):
        with suppress(McsxError, KeyError):
            earlier = read_json(path, "a consensus", FORMAT)
            is_same_panel = 2 * len(set(earlier["members"]) & set(panel.names)) > len(earlier["members"])
            chosen += earlier["chosen"] if is_same_panel else []
    ids = set(map(label_key, row_ids(panel))) if chosen else set()
    return [row for row in dict.fromkeys(chosen) if label_key(row) in ids]


def chosen_rows(panel: Panel, chosen: Collection[Any] | str) -> np.ndarray:
    """A mask of the rows that were picked on purpose."""
    if isinstance(chosen, str):
        if chosen not in ("all", "none"):
            raise McsxError(f"chosen takes the rows' ids, 'all' or 'none', not '{chosen}'.")
        return (panel.truth >= 0) & (chosen == "all")
    if not (picked := set(map(label_key, chosen))):
        return np.zeros(len(panel.truth), dtype=bool)
    ids = [*map(label_key, row_ids(panel))]
    if strangers := picked - set(ids):
        raise McsxError(f"No row has the id '{next(iter(strangers))}', which is among those chosen. Check the ids.")
    return np.array([key in picked for key in ids])


def random_sample(panel: Panel, is_chosen: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """A mask of the known rows that can stand for the rest: not those that were chosen, nor any that look chosen."""
    known = panel.truth >= 0
    sampled = known & (~is_chosen | known.all())
    if looks_random(panel, sampled, probabilities):
        return sampled
    warn(
        "The known rows are no random sample: they differ from the rest in their classes, or in how far the members "
        "agree. So there are no intervals, and the probabilities may lean to their classes. If some were picked on "
        "purpose, name those with --chosen (in Python, chosen=)."
    )
    return np.zeros_like(sampled)


def next_rows(panel: Panel, probabilities: np.ndarray, n_random: int, seed: int) -> list[dict[str, Any]]:
    """Random rows until there are enough, and then those most in doubt."""
    unknown = np.random.default_rng(seed).permutation(np.flatnonzero(panel.truth < 0))
    drawn, rest = np.split(unknown, [max(0, ENOUGH_RANDOM - n_random)])
    doubtful = rest[np.argsort(probabilities[rest].max(axis=1), kind="stable")[:_DOUBTFUL_ROWS]]
    ids = row_ids(panel).tolist()
    return [{"id": ids[row], "kind": kind} for kind, rows in (("random", drawn), ("chosen", doubtful)) for row in rows]
