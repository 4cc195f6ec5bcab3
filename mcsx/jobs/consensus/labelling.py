"""Which rows to label next, and which of those already labelled are a random sample."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.errors import McsxError, warn
from mcsx.maths.stats.prediction_powered import looks_random
from mcsx.predictions.labels import as_vector, label_key
from mcsx.predictions.panel import Panel, row_ids
from mcsx.readers.panels import chosen_ids, read_list

# This many random labels put an accuracy within about ten points.
ENOUGH_RANDOM = 100
_DOUBTFUL_ROWS = 20
_NO_ANSWER = ("abstain", "abstained", "abstention", "skip", "skipped", "error", "refused", "invalid", "timeout")
_NO_LABEL = ("unknown", "unlabeled", "unlabelled", "tbd", "todo", "none", "missing", "-")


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
        if share and not is_answered:
            warn(f"'{key}' is a true label that no member ever gives, and counts as a class. Mend it if it is a slip.")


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
        if is_mark or (len(set(known)) > 1 and (1 - share) ** len(known) < 0.001):
            warn(f"'{key}' is taken as a class, since it is {share:.0%} of the answers. {mend}")


def chosen_rows(panel: Panel, chosen: Any) -> np.ndarray:
    """A mask of the rows that were picked on purpose."""
    if isinstance(chosen, str) and chosen in ("all", "none"):
        return (panel.truth >= 0) & (chosen == "all")
    given = _listed_ids(panel, chosen)
    if given and all(isinstance(flag, bool | np.bool_) for flag in given):
        return as_vector(given, "The mask of chosen rows", len(panel.truth))
    if not (picked := set(map(label_key, given))):
        return np.zeros(len(panel.truth), dtype=bool)
    ids = [*map(label_key, row_ids(panel))]
    if strangers := picked - set(ids):
        raise McsxError(f"No row has the id '{next(iter(strangers))}', which is among those chosen. Check the ids.")
    return np.array([key in picked for key in ids])


def _listed_ids(panel: Panel, chosen: Any) -> list[Any]:
    """Of a table, the ids that it does not call random."""
    if isinstance(chosen, str | Path):
        if not Path(chosen).expanduser().is_file():
            raise McsxError(f"The chosen rows are all, none or a table of their ids, and there is no file '{chosen}'.")
        return chosen_ids(panel, read_list(Path(chosen).expanduser()))
    rows = chosen.to_dict("records") if hasattr(chosen, "columns") else list(chosen)
    if not any(isinstance(row, Mapping) for row in rows):
        return rows
    if any("id" not in row for row in rows):
        raise McsxError("A table of the chosen rows needs their ids in a column 'id'.")
    return [row["id"] for row in rows if row.get("kind") != "random"]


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
