"""Encode the members' labels, and tell an abstention from a class."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from mcsx.errors import McsxError, listing, warn
from mcsx.predictions.labels import Key, Vocabulary, code_type, factorize, label_key


def encode_members(
    columns: Iterable[np.ndarray], names: Sequence[str], n_rows: int, vocabulary: Vocabulary, y: Any, abstain: Any
) -> tuple[np.ndarray, list[str] | None]:
    """Rows × members codes, a column at a time so that no wide copy is made; and the abstentions, if they came up."""
    codes = np.empty((len(names), n_rows), dtype=np.int8)
    answers = []
    for member, column in enumerate(columns):
        positions, distinct = factorize(column)
        answers.append(distinct)
        codes = codes.astype(np.promote_types(codes.dtype, code_type(len(distinct))), copy=False)
        codes[member] = positions
    marks: set[Key | None] | None = vocabulary.abstention_marks(abstain)
    if abstain is None:
        marks = _settled(marks, dict(zip(names, answers, strict=True)), codes, vocabulary, y) if marks else None
    elif clash := [mark for mark in marks or () if vocabulary.find(mark) is not None]:
        raise McsxError(f"'{clash[0]}' is a true class, so it cannot be the abstention. Mend one of them.")
    keys = [
        vocabulary.admit([None if label_key(label) in (marks or ()) else label for label in distinct], f"'{name}'")
        for name, distinct in zip(names, answers, strict=True)
    ]
    # Only now is the class list complete, and with it each class's code.
    codes = codes.astype(np.promote_types(codes.dtype, code_type(len(vocabulary.keys))), copy=False)
    for member, member_keys in enumerate(keys):
        codes[member] = vocabulary.codes_of(member_keys).take(codes[member])
    return codes.T, None if marks is None else sorted(map(str, marks))


def _settled(
    marks: set[Key | None], answers: dict[str, list[Any]], positions: np.ndarray, vocabulary: Vocabulary, y: Any
) -> set[Key | None] | None:
    """-1 beside 0 and 1, or 0 beside ±1, is an abstention or the other coding of the first class."""
    (mark,) = marks
    used = {name: {label_key(label) for label in distinct} - {None} for name, distinct in answers.items()}
    marking = [name for name, keys in used.items() if mark in keys]
    if not marking:
        return None
    recoding = [name for name in marking if used[name] == {mark, 1} and vocabulary.positive_key is not None]
    if not recoding:
        warn(f"{mark} is no class, so it is read as an abstention, in {listing(marking, 4)}.")
        return marks
    is_mixed = len(recoding) < len(marking)
    truth = None if y is None or is_mixed else vocabulary.encode(y, "y")
    for member, (name, distinct) in enumerate(answers.items()):
        if name in recoding:
            marked = positions[member] == [*map(label_key, distinct)].index(mark)
            if is_mixed or (truth is not None and _may_abstain(marked, truth)):
                raise McsxError(
                    f"'{name}' answers {mark} or 1, where the classes are {listing(vocabulary.keys)}. If {mark} is an "
                    f"abstention, give abstain={mark} (--abstain={mark}); if it is the class {vocabulary.keys[0]}, "
                    "give abstain='none' (--abstain none)."
                )
    warn(f"{mark} is read as the class {vocabulary.keys[0]}, in {listing(recoding, 4)}; else give abstain={mark}.")
    return set()


def _may_abstain(marked: np.ndarray, truth: np.ndarray) -> bool:
    """A classifier names the first class about as often as it occurs. A rule for the second is silent far more."""
    rate = np.mean(truth[truth >= 0] == 0) if truth.max() >= 0 else 0.5
    return bool(marked.mean() - rate > 2 * np.sqrt(rate * (1 - rate) / len(truth)) + 0.1 * (1 - rate))


def point_out_miscoded(codes: np.ndarray, truth: np.ndarray, names: Sequence[str]) -> None:
    """A member that is surely worse than chance numbers the classes in another way. A sample of rows shows it."""
    step = max(1, len(truth) // 500)
    codes, truth = codes[::step], truth[::step]
    shares = np.append(np.bincount(truth + 1, minlength=int(codes.max()) + 2)[1:], 0) / len(truth)
    chance = shares[codes]
    shortfall = (chance - ((codes == truth[:, None]) & (codes >= 0))).sum(axis=0)
    if (miscoded := shortfall > 3.5 * np.sqrt((chance * (1 - chance)).sum(axis=0)) + 1).any():
        warn(
            f"Right far less often than chance: {listing(np.array(names)[miscoded], 4)}. Check that the classes are "
            "coded as in the truth, and are not off by one."
        )
