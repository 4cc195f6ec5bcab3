"""Check the answers and true labels, find which labelled rows are a random sample, and suggest rows to label next."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mcsx.errors import McsxError, warn
from mcsx.jobs.consensus import history
from mcsx.maths.stats.prediction_powered import looks_random
from mcsx.predictions.labels import as_vector, label_key
from mcsx.predictions.panel import Panel, row_ids
from mcsx.predictions.ratings import Ratings
from mcsx.readers.panels import chosen_ids, read_label_list

# The number of rows with the least certain consensus that the user is asked to label, after the random rows.
_N_UNCERTAIN_ROWS = 20
# Words that probably mean "the member gave no answer" or "the true label is unknown", and are not class names.
_NO_ANSWER_WORDS = ("abstain", "abstained", "abstention", "skip", "skipped", "error", "refused", "invalid", "timeout")
_NO_LABEL_WORDS = ("unknown", "unlabeled", "unlabelled", "tbd", "todo", "none", "missing", "-")


def check_label_placeholders(panel: Panel, ratings: Ratings | None) -> None:
    """Raise an error if a true label looks like a placeholder for "not labelled", and warn if it looks like a typo."""
    n_classes = len(panel.classes)
    fractions = np.bincount(panel.truth + 1, minlength=n_classes + 1)[1:] / len(panel.truth)
    answered = np.bincount(panel.codes, minlength=n_classes) > 0
    if ratings:
        # Any rating between the members' lowest and highest is plausible.
        answered |= (ratings.answers.min() <= ratings.classes) & (ratings.classes <= ratings.answers.max())
    keys = [label_key(label) for label in panel.classes]
    for key, fraction, is_answered in zip(keys, fractions, answered, strict=True):
        is_mostly_minus_one = key == -1 and {0, 1} <= set(keys) and fraction > 0.5
        is_never_an_answer = fraction > 0 and not is_answered
        is_placeholder_word = str(key).casefold() in _NO_LABEL_WORDS
        if is_mostly_minus_one or (is_never_an_answer and (fraction > 0.3 or is_placeholder_word)):
            raise McsxError(
                f"'{key}' is the true label of {fraction:.0%} of the rows, but it looks like a placeholder for an "
                f"unknown label. If '{key}' is a placeholder, leave those cells empty, or pass --abstain={key} (in "
                f"Python, abstain=). If '{key}' is a real class, pass --abstain none, which means that there is no "
                "placeholder."
            )
        if is_never_an_answer:
            warn(
                f"'{key}' appears as a true label, but no member ever gives it as an answer. It is treated as a class. "
                f"If '{key}' is a typo, correct it."
            )


def check_answer_placeholders(panel: Panel) -> None:
    """Raise an error or warn if an answer that is never a true label looks like a placeholder for "no answer"."""
    true_codes = panel.truth[panel.truth >= 0]
    fractions = np.bincount(panel.codes, minlength=len(panel.classes)) / len(panel.codes)
    for code in np.setdiff1d(np.flatnonzero(fractions), true_codes):
        key, fraction = label_key(panel.classes[code]), fractions[code]
        word = str(key).casefold()
        fix = (
            f"If '{key}' means that the member gave no answer, pass --abstain={key} (in Python, abstain=). If '{key}' "
            "is a real class, pass --abstain none, which means that every answer is a class."
        )
        if word in _NO_ANSWER_WORDS:
            raise McsxError(f"'{key}' makes up {fraction:.0%} of the answers, but does not look like a class. {fix}")
        is_placeholder = word in (*_NO_LABEL_WORDS, "unsure") or (key == -1 and fraction > 0.6)
        # A real class that is this common among the answers would almost certainly appear among the true labels.
        is_suspiciously_absent = len(set(true_codes)) > 1 and (1 - fraction) ** len(true_codes) < 0.001
        if is_placeholder or is_suspiciously_absent:
            warn(f"'{key}' makes up {fraction:.0%} of the answers, and is treated as a class. {fix}")


def chosen_rows(panel: Panel, chosen: Any) -> np.ndarray:
    """Convert the user's `chosen` argument to a mask of the rows picked for labelling on purpose, not at random."""
    if isinstance(chosen, str) and chosen in ("all", "none"):
        return (panel.truth >= 0) & (chosen == "all")
    values = _read_chosen(panel, chosen)
    if values and all(isinstance(value, bool | np.bool_) for value in values):
        return as_vector(values, "The mask of chosen rows", len(panel.truth))
    chosen_keys = set(map(label_key, values))
    if not chosen_keys:
        return np.zeros(len(panel.truth), dtype=bool)
    keys = [label_key(row_id) for row_id in row_ids(panel)]
    if unknown := chosen_keys - set(keys):
        raise McsxError(
            f"--chosen (in Python, chosen=) lists the id '{next(iter(unknown))}', but no row of the answers has that "
            "id. Correct or remove it."
        )
    return np.array([key in chosen_keys for key in keys])


def _read_chosen(panel: Panel, chosen: Any) -> list[Any]:
    """Read the user's `chosen` argument, and return the rows that were picked for labelling on purpose.

    The result holds row ids or a boolean mask. If `chosen` is a table, its entries with "random" in the column `kind`
    are skipped, because those rows were picked at random.
    """
    if isinstance(chosen, str | Path):
        path = Path(chosen).expanduser()
        if not path.is_file():
            raise McsxError(
                f"There is no file '{chosen}'. --chosen (in Python, chosen=) must be 'all', 'none', or the path of a "
                "table with the ids of the labelled rows that were not picked at random."
            )
        if path.name == history.FILE:
            return history.saved_chosen_ids(path)
        return chosen_ids(panel, read_label_list(path))
    rows = chosen.to_dict("records") if hasattr(chosen, "columns") else list(chosen)
    if not any(isinstance(row, Mapping) for row in rows):
        return rows
    if any("id" not in row for row in rows):
        raise McsxError("The table passed as chosen= has no column 'id'. Put the rows' ids in a column with that name.")
    return [row["id"] for row in rows if row.get("kind") != "random"]


def random_sample(panel: Panel, is_chosen: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Return a mask of the labelled rows that count as a random sample of all rows.

    `is_chosen` marks the rows that the user or mcsx picked for a reason. They would bias the measured accuracy, so they
    are left out, unless every row is labelled. If the remaining rows do not look random, warn and return a mask with no
    rows.
    """
    is_labelled = panel.truth >= 0
    sampled = is_labelled & (~is_chosen | is_labelled.all())
    if looks_random(panel, sampled, probabilities):
        return sampled
    warn(
        "The labelled rows do not look like a random sample: they differ from the other rows in their labels, or in "
        "how much the members agree. So accuracy is not measured on them, and anything learned from them may be "
        "biased. If you picked some rows for a reason, such as disagreement, list them with --chosen (in Python, "
        "chosen=). Accuracy is then measured on the other labelled rows."
    )
    return np.zeros_like(sampled)


def next_rows(panel: Panel, probabilities: np.ndarray, n_lacking: int, seed: int) -> list[dict[str, Any]]:
    """Suggest rows to label: random rows until the random sample is large enough, then the least certain rows.

    `n_lacking` is the number of rows that the random sample still needs.
    """
    unlabelled = np.random.default_rng(seed).permutation(np.flatnonzero(panel.truth < 0))
    random_rows, rest = np.split(unlabelled, [max(0, n_lacking)])
    uncertain_rows = rest[
        np.argsort(panel.eligible(probabilities)[rest].max(axis=1), kind="stable")[:_N_UNCERTAIN_ROWS]
    ]
    ids = row_ids(panel).tolist()
    return [
        *({"id": ids[row], "kind": "random"} for row in random_rows),
        *({"id": ids[row], "kind": "chosen"} for row in uncertain_rows),
    ]
