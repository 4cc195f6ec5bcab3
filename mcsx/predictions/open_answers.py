"""Encode open answers, for which each row has its own possible answers.

A row's distinct answers get the codes 1, 2, … in the order of their texts. The codes therefore do not depend on the
true answer, and a tie is broken in the same way whichever other members are present. A code means nothing in another
row, so nothing may be learned about a code.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from mcsx.errors import counted, listing, warn
from mcsx.predictions import validation
from mcsx.predictions.labels import ABSTAIN, as_vector, factorize
from mcsx.predictions.limits import check_size
from mcsx.predictions.normalising import Normalise, answer_text, normaliser

# The code of the outcome "nobody is right": a true answer that no member gave. It is never predicted.
NOBODY = 0
# A small sample of ordinary classes may well have a few that occur only once.
MIN_LONE_ANSWERS = 10


def look_like_open_answers(n_rows_by_answer: Iterable[int]) -> bool:
    """Return whether most answers occur in only one row, given the number of rows in which each of them occurs."""
    counts = np.fromiter(n_rows_by_answer, int)
    n_lone = np.count_nonzero(counts == 1)
    return bool(n_lone >= MIN_LONE_ANSWERS and 2 * n_lone > len(counts))


def advise_open_answers(remedy: str) -> str:
    return (
        "Most of the answers occur in only one row. If each row has its own possible answers, such as a number or a "
        f"phrase, {remedy}. Reading such answers as classes gives wrong scores, and a rule that fails on new rows."
    )


def encode_answers(
    answers: Any, y: Any, names: Sequence[str] | None, normalise: Normalise, abstain: Any, confidences: Any
) -> dict[str, Any]:
    """Normalise and number the members' answers and the true answers, and return them as fields of `Predictions`."""
    columns, found_names, (n_rows, n_members) = validation.label_columns(_as_objects(answers))
    check_size(n_rows, n_members)
    names = validation.member_names(found_names if names is None else names, n_members)
    truth = np.full(n_rows, None) if y is None else as_vector(_as_objects(y), "y", n_rows)
    cells = np.column_stack([column.astype(object) for column in (*columns, truth)])
    texts = normalise_cells(cells, normalise, abstain)
    return {
        **number_table(texts[:, :-1], texts[:, -1]),
        "names": names,
        "reading": {"normalise": normalise, "abstain": _listed_marks(abstain) or None},
        "confidences": validation.confidence_array(confidences, names, n_rows),
    }


def _as_objects(values: Any) -> Any:
    """Keep NumPy from turning a list's long integers into floats."""
    if isinstance(values, dict):
        return {name: _as_objects(column) for name, column in values.items()}
    return np.array(values, dtype=object) if isinstance(values, list | tuple) else values


def _listed_marks(abstain: Any) -> list[str]:
    marks = list(filter(None, map(answer_text, np.ravel(np.array(abstain, dtype=object)))))
    return [] if marks == ["none"] else marks


def normalise_cells(cells: np.ndarray, normalise: Normalise, abstain: Any, rows: Any = None) -> np.ndarray:
    """Return the normalised text of each cell, or None for no answer, and report the spellings that this merges.

    `rows` holds each cell's row. By default it is the cell's index on the first axis.
    """
    normalised = normaliser(normalise)
    marks = set(map(normalised, _listed_marks(abstain)))
    positions, spellings = factorize(np.array([*map(answer_text, cells.ravel())], dtype=object))
    texts = np.array([None if text in marks else text for text in (*map(normalised, spellings), None)], dtype=object)
    rows = np.indices(cells.shape)[0].ravel() if rows is None else rows
    _report_merged(rows[positions >= 0], positions[positions >= 0], spellings, texts[:-1])
    return texts[positions].reshape(cells.shape)


def _report_merged(rows: np.ndarray, positions: np.ndarray, spellings: list[str], texts: np.ndarray) -> None:
    """Warn about the different spellings that count as one answer within a row. `positions` indexes `spellings`."""
    text_ids = factorize(texts)[0]
    rows, positions = np.divmod(np.unique(rows * len(spellings) + positions), max(1, len(spellings)))
    answers = rows * (len(spellings) + 1) + text_ids[positions]
    _, answer_of, n_spellings = np.unique(answers, return_inverse=True, return_counts=True)
    is_merged = (n_spellings[answer_of] > 1) & (text_ids[positions] >= 0)
    if is_merged.any():
        changed = [index for index in np.unique(positions[is_merged]) if spellings[index] != texts[index]]
        examples = listing((f"'{spellings[index][:40]}' as '{texts[index][:40]}'" for index in changed), 6)
        warn(
            f"Different spellings count as one answer in {counted(len(np.unique(rows[is_merged])), 'row')}: "
            f"{examples}. To keep them apart, run the audit or consensus with the option normalise set to 'none'."
        )


def number_answers(rows: np.ndarray, texts: np.ndarray, truth: np.ndarray) -> dict[str, Any]:
    """Give a code to each answer in a list, and to each row's true answer, which is None if it is unknown.

    `rows` and `texts` hold each answer's row and normalised text. The result holds fields of a `Panel`.
    """
    positions, distinct = factorize(texts)
    ranks = np.argsort(np.argsort(np.array(distinct, dtype=object)))
    pairs, pair_of = np.unique(rows * len(distinct) + ranks[positions], return_inverse=True)
    codes = pair_of - np.searchsorted(pairs, rows * len(distinct)) + 1
    answers = np.full((len(truth), codes.max(initial=1) + 1), None)
    answers[rows, codes] = texts
    true_codes = np.where(_is_text(truth), NOBODY, ABSTAIN)
    is_right = texts == truth[rows]
    true_codes[rows[is_right]] = codes[is_right]
    answers[true_codes == NOBODY, NOBODY] = truth[true_codes == NOBODY]
    return {"codes": codes, "truth": true_codes, "classes": np.arange(answers.shape[1]), "answers": answers}


def number_table(texts: np.ndarray, truth: np.ndarray) -> dict[str, Any]:
    """Do the same as `number_answers` for a table of rows × members, and return fields of `Predictions`."""
    rows, members = np.nonzero(_is_text(texts))
    fields = number_answers(rows, texts[rows, members], truth)
    codes = np.full(texts.shape, ABSTAIN)
    codes[rows, members] = fields["codes"]
    return fields | {"codes": codes}


def _is_text(texts: np.ndarray) -> np.ndarray:
    return texts.astype(bool)


def texts_of(answers: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Look up codes, whose first axis is the rows, in the rows' `answers`. The code -1 becomes None."""
    rows = np.arange(len(answers)).reshape(-1, *[1] * (codes.ndim - 1))
    return np.where(codes == ABSTAIN, np.array(None), answers[rows, codes])


def shared_codes(answers: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Renumber codes so that a text has the same code in every row. This shows how often a blind guess is right."""
    return factorize(texts_of(answers, codes).ravel())[0].reshape(codes.shape)


def given_mask(codes: np.ndarray, n_codes: int) -> np.ndarray:
    """Return a rows × codes mask of the answers that occur in `codes`, which has shape rows × members."""
    # An abstention marks the extra last column.
    is_given = np.zeros((len(codes), n_codes + 1), dtype=bool)
    is_given[np.arange(len(codes))[:, None], codes] = True
    return is_given[:, :-1]
