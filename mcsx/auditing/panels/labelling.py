"""Which rows to label next, and which of those already labelled are a random sample."""

from collections.abc import Collection
from typing import Any

import numpy as np

from mcsx.errors import McsxError, warn
from mcsx.measures.inference import looks_random
from mcsx.measures.panels import Panel
from mcsx.predictions.labels import label_key

# This many random labels put an accuracy within about ten points.
ENOUGH_RANDOM = 100
_DOUBTFUL_ROWS = 20
_NO_LABEL = ("unknown", "unlabeled", "unlabelled", "tbd", "todo", "none", "missing", "-")


def row_ids(panel: Panel) -> np.ndarray:
    """Rows without ids are counted from 1."""
    return np.arange(1, len(panel.truth) + 1) if panel.ids is None else panel.ids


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


def random_sample(panel: Panel, chosen: Collection[Any] | str) -> np.ndarray:
    """A mask of the known rows that can stand for the rest: not those that were chosen, nor any that look chosen."""
    known = panel.truth >= 0
    if isinstance(chosen, str):
        if chosen != "all":
            raise McsxError(f"chosen takes the rows' ids, or 'all', not '{chosen}'.")
        return np.zeros_like(known)
    picked, ids = set(map(label_key, chosen)), [*map(label_key, row_ids(panel))] if len(chosen) else []
    if strangers := picked - set(ids):
        raise McsxError(f"No row has the id '{next(iter(strangers))}', which is among those chosen. Check the ids.")
    sampled = known & ~np.array([key in picked for key in ids]) if picked else known
    if looks_random(panel, sampled):
        return sampled
    warn(
        "The known rows are no random sample: the members agree more on them than on the rest, or less. So there are "
        "no intervals. If some were picked on purpose, name those with --chosen (in Python, chosen=)."
    )
    return np.zeros_like(known)


def next_rows(panel: Panel, probabilities: np.ndarray, n_random: int, seed: int) -> list[dict[str, Any]]:
    """Random rows until there are enough, and then those most in doubt."""
    unknown = np.random.default_rng(seed).permutation(np.flatnonzero(panel.truth < 0))
    drawn, rest = np.split(unknown, [max(0, ENOUGH_RANDOM - n_random)])
    doubtful = rest[np.argsort(probabilities[rest].max(axis=1), kind="stable")[:_DOUBTFUL_ROWS]]
    ids = row_ids(panel).tolist()
    return [{"id": ids[row], "kind": kind} for kind, rows in (("random", drawn), ("chosen", doubtful)) for row in rows]
