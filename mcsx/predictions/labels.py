"""Encode true labels and members' answers as small integers, and recognise the values that mean "no answer"."""

import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from mcsx.errors import McsxError, is_installed, listing, warn
from mcsx.predictions.decoration import undecorated_forms
from mcsx.predictions.limits import check_limit

# The code for an abstention, and for a true label that is unknown.
ABSTAIN = -1

# A label in normalised form. Labels with equal keys are the same class.
Key = int | float | str
_WHOLE = re.compile(r"([+-]?(?:0|[1-9][0-9]*))(?:\.0*)?")
_NUMBER = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,2})?")
_BOOLEANS = {"false": 0, "true": 1}
_BINARY_CODINGS = ({0, 1}, {-1, 1})


def normalise_text(text: str) -> str:
    """Remove invisible differences from text: outer spaces, no-break spaces and the Unicode form of accents."""
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ").strip()


def label_key(label: Any) -> Key | None:
    """Normalise a label, so that `1`, `1.0`, `"1"` and `True` compare equal. Return None for a missing label."""
    if isinstance(label, np.generic) and label.dtype.kind not in "mM":
        label = label.item()
    if isinstance(label, bytes):
        label = label.decode(errors="backslashreplace")
    if label is None or (isinstance(label, float) and math.isnan(label)):
        return None
    if isinstance(label, int) or (isinstance(label, float) and label.is_integer()):
        return int(label)
    if isinstance(label, float):
        return label
    text = normalise_text(str(label))
    if whole := _WHOLE.fullmatch(text):
        return int(whole[1])
    # "01" and "1.10" stay as text, because they may be different classes from "1" and "1.1".
    if _NUMBER.fullmatch(text) and repr(float(text)) == text:
        return float(text)
    return text or None


def loose_key(key: Key) -> Key:
    """Simplify a normalised label for approximate matching: "Big Cat" becomes "bigcat", and "01" or "True" 1."""
    if not isinstance(key, str):
        return key
    text = "".join(key.casefold().split())
    return float(text) if _NUMBER.fullmatch(text) else _BOOLEANS.get(text, text)


def _plainer_keys(key: Key) -> list[Key]:
    """Return a normalised label, followed by its forms with ever less decoration: "*Yes.*", "Yes." and "Yes"."""
    forms = undecorated_forms(key) if isinstance(key, str) else ()
    return [key, *(form for form in map(label_key, forms) if form is not None)]


def plain_key(label: Any) -> Key | None:
    """Reduce a label to what all its spellings share: "Yes.", "**yes**" and "YES" become "yes"."""
    key = label_key(label)
    return None if key is None else loose_key(_plainer_keys(key)[-1])


def plainest_spellings(labels: Iterable[Any]) -> dict[Key | None, Any]:
    """Choose one spelling for each `plain_key` among the labels: the first of those with the least decoration."""
    spellings: dict[Key | None, Any] = {}
    for label in sorted(labels, key=lambda label: len(_plainer_keys(label))):
        spellings.setdefault(plain_key(label), label)
    return spellings


def code_type(n_classes: int) -> type[np.signedinteger]:
    return np.int8 if n_classes < 127 else np.int16


def factorize(values: Any) -> tuple[np.ndarray, list[Any]]:
    """Return each value's position in the list of distinct values (-1 if it is missing), and that list."""
    positions, distinct = factorize_array(values)
    return positions, list(distinct)


def factorize_array(values: Any) -> tuple[np.ndarray, np.ndarray]:
    """Do the same as `factorize`, but return the distinct values as an array. pandas is optional, and only faster."""
    try:
        if is_installed("pandas"):
            import pandas as pd

            return pd.factorize(values)
        seen: dict[Any, int] = {}
        # NaN is the only value that differs from itself.
        positions = [
            -1 if cell is None or cell != cell else seen.setdefault(cell, len(seen)) for cell in values.tolist()
        ]
        return np.array(positions, dtype=np.intp), np.fromiter(seen, values.dtype)
    except TypeError as error:
        raise McsxError(f"Each label must be a single number or string ({error}).") from None


def as_array(values: Any) -> np.ndarray:
    """Convert values to an array. Unlike `np.asarray`, do not turn NaN in a list of strings into the string "nan"."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise McsxError("The rows differ in length: give one value for each member in every row.") from None
    if array.dtype.kind in "US" and not isinstance(values, np.ndarray):
        return np.asarray(values, dtype=object)
    return array


def as_vector(values: Any, what: str, length: int | None = None) -> np.ndarray:
    """Convert values to a one-dimensional array and check its length. `what` names the input in errors."""
    array = as_array(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise McsxError(f"{what} must be one-dimensional, but has shape {array.shape}.")
    if length is not None and len(array) != length:
        raise McsxError(f"{what} has {len(array)} values, but must have {length}.")
    return array


class Vocabulary:
    """The set of classes, with the rules that match a member's differently spelled label to a class.

    `is_complete` says that the user listed every class, so that a member's answer cannot add one.
    """

    def __init__(self, labels: Iterable[Any], is_complete: bool = False) -> None:
        self.is_complete = is_complete
        # The classes by their normalised label, by their `loose_key` and by their `plain_key`.
        self._spelling: dict[Key, Any] = {}
        self._loose: dict[Key, list[Key]] = {}
        self._plain: dict[Key | None, list[Key]] = {}
        for label in labels:
            self._add(label)
        check_limit("classes", len(self._spelling), "Check that the target holds classes, not measurements or ids.")

    def _add(self, label: Any) -> Key | None:
        """Add a class, unless the label is missing or already known. Return the normalised label."""
        key = label_key(label)
        if key is not None and key not in self._spelling:
            self._spelling[key] = label
            self._loose.setdefault(loose_key(key), []).append(key)
            self._plain.setdefault(plain_key(key), []).append(key)
        return key

    @classmethod
    def of_target(cls, y: np.ndarray, gaps: bool = False) -> "Vocabulary":
        """Collect the classes that occur in the true labels `y`.

        Raise an error if the labels look continuous, or if some are missing and `gaps` is False.
        """
        positions, distinct = factorize(y)
        keys = [label_key(label) for label in distinct]
        missing = np.array([key is None for key in keys] + [True])[positions]
        if missing.any() and not gaps:
            raise McsxError(
                f"The true label is missing in {missing.sum()} rows, first in row {missing.argmax() + 1}. "
                "Fill them in or remove those rows."
            )
        if sum(isinstance(key, float) for key in keys) > min(20, max(2, len(y) // 2)):
            raise McsxError(
                f"The target looks continuous ({len(keys)} distinct numbers, such as {listing(keys[:3])}). "
                "mcsx is for classification: choose a column of classes, or bin this column into classes."
            )
        # A missing value turns a column of integers into floats. The keys have the original integers.
        if missing.any() and np.asarray(y).dtype.kind == "f":
            return cls(keys)
        return cls(distinct)

    @property
    def keys(self) -> list[Key]:
        """The normalised class labels, sorted with numbers before strings. A class's index here is its code."""
        return sorted(self._spelling, key=lambda key: (isinstance(key, str), key))

    @property
    def classes(self) -> np.ndarray:
        """The class labels as the user spelled them. Item i is the label of the class that is encoded as i."""
        labels = [self._spelling[key] for key in self.keys]
        has_mixed_types = len({isinstance(label, str) for label in labels}) > 1
        return np.array(labels, dtype=object if has_mixed_types else None)

    @property
    def in_numpy_order(self) -> np.ndarray:
        """The classes as scikit-learn orders them: "10" comes before "2"."""
        return self.classes if self.classes.dtype == object else np.sort(self.classes)

    @property
    def positive_key(self) -> Key | None:
        """The normalised label of the positive class, such as 1 for 0/1 or "yes" for no/yes.

        It is None unless there are two classes that follow such a convention.
        """
        for coding in ((0, 1), (-1, 1), ("no", "yes"), ("negative", "positive")):
            if set(self._plain) == set(coding) and len(self._spelling) == 2:
                return self._plain[coding[1]][0]
        return None

    def _candidates(self, key: Key) -> list[Key]:
        """Return the classes that a normalised label could name.

        The closest spelling wins, so classes that differ only in case or in decoration stay apart.
        """
        for form in _plainer_keys(key):
            if form in self._spelling:
                return [form]
            if (loose := loose_key(form)) in self._loose:
                return self._loose[loose]
        return self._plain.get(loose, [])

    def find(self, label: Any) -> Key | None:
        """Return the normalised label of the class that `label` names, or None if no class or several match."""
        key = label_key(label)
        if key is None or key in self._spelling:
            return key
        candidates = self._candidates(key)
        return candidates[0] if len(candidates) == 1 else None

    def find_undecorated(self, label: Any) -> Key | None:
        """Find a class like `find`, but ignore only case and spaces. In a column's name, punctuation has a meaning."""
        key = label_key(label)
        if key in self._spelling:
            return key
        return self.find(key) if key is not None and loose_key(key) in self._loose else None

    def match(self, labels: Sequence[Any]) -> list[Key | None]:
        """Return the class that each of one member's distinct labels stands for, as the class's key.

        A label that matches no class gives None. Unlike `find`, this method also matches a member's 0/1 or -1/+1 to two
        classes such as no/yes.
        """
        keys = [plain_key(label) for label in labels]
        used = set(keys) - {None}
        if used in _BINARY_CODINGS and used != set(self._plain) and (positive := self.positive_key) is not None:
            (negative,) = (key for key in self._spelling if key != positive)
            class_of: dict[Key | None, Key | None] = {1: positive, 0: negative, -1: negative, None: None}
            return [class_of[key] for key in keys]
        return [self.find(label) for label in labels]

    def abstention_marks(self, given: Any) -> set[Key | None]:
        """Return the normalised labels that mean "this member gave no answer".

        They are the labels in `given`. If `given` is None, the default is 0 when the classes are -1 and +1, and -1 when
        the classes are non-negative integers. The caller must check that no member uses this default to mean a class.
        """
        if given is not None:
            named = {label_key(mark) for mark in np.ravel(np.array(given, dtype=object))}
            return set() if named == {"none"} else named
        if set(self._loose) == {-1, 1}:
            return {0}
        return {-1} if all(isinstance(key, int) and key >= 0 for key in self._loose) else set()

    def is_abstention(self, label: Any, marks: Collection[Key | None]) -> bool:
        """Return whether a label is one of `marks`, or is another spelling of one and names no class."""
        key = label_key(label)
        if key is None or not marks:
            return False
        return key in marks or (not self._candidates(key) and plain_key(key) in map(plain_key, marks))

    def unknown_places(self, labels: Sequence[Any], marks: Collection[Key | None] = ()) -> list[int]:
        """Return the indices of the labels that are no spelling of a class, or of one of the abstention `marks`."""
        unmatched = (index for index, matched in enumerate(self.match(labels)) if matched is None)
        return [
            index
            for index in unmatched
            if (key := label_key(labels[index])) is not None
            and not self._candidates(key)
            and not self.is_abstention(key, marks)
        ]

    def report_spellings(self, labels_by_source: Mapping[str, Iterable[Any]]) -> None:
        """Warn about the labels that are read as a class from which they differ by more than case and spaces."""
        classes: dict[Key, Key] = {}
        sources = []
        for source, labels in labels_by_source.items():
            keys = (key for key in map(label_key, labels) if key is not None and loose_key(key) not in self._loose)
            if found := {key: match for key in keys if (match := self.find(key)) is not None}:
                classes |= found
                sources.append(source)
        if classes:
            examples = listing((f"'{key}' as '{match}'" for key, match in classes.items()), 6)
            warn(
                f"Some labels in {listing(sources, 6)} are read as the class that they spell: {examples}. If one of "
                "them is a separate class, include it when you list the classes."
            )

    def admit(self, labels_by_source: Mapping[str, Sequence[Any]], verb: str = "predicts") -> list[list[Key | None]]:
        """Return the class of each distinct label of each source, which is usually a member.

        An unknown label is added as a new class, or gives None (an abstention) if the classes are complete. A source
        and `verb` start the sentence of an error, such as "'tree'" and "predicts".
        """
        matches = {source: self.match(labels) for source, labels in labels_by_source.items()}
        unknown = {
            source: self._check_unmatched(labels, matches[source], source[0].upper() + source[1:], verb)
            for source, labels in labels_by_source.items()
        }
        sources = [source for source, labels in unknown.items() if labels]
        new = plainest_spellings(label for labels in unknown.values() for label in labels.values())
        if new:
            outcome = "an abstention, because the classes were listed" if self.is_complete else "a new class"
            warn(
                f"Some labels in {listing(sources, 6)} are not among the known classes: {listing(new.values(), 4)}. "
                f"Each of them counts as {outcome}."
            )
        if new and not self.is_complete:
            for source, labels in unknown.items():
                for index, label in labels.items():
                    matches[source][index] = self._add(new[plain_key(label)])
            check_limit("classes", len(self._spelling), f"Check that there are only labels in {listing(sources, 3)}.")
        self.report_spellings(labels_by_source)
        return list(matches.values())

    def _check_unmatched(self, labels: Sequence[Any], keys: list[Key | None], source: str, verb: str) -> dict[int, Any]:
        """Return the labels that matched no class, by index. Raise an error if they cannot be new labels."""
        unknown = {
            index: key
            for index, label in enumerate(labels)
            if keys[index] is None and (key := label_key(label)) is not None
        }
        for key in unknown.values():
            if len(candidates := self._candidates(key)) > 1:
                raise McsxError(
                    f"{source} {verb} '{key}', which could be {listing(candidates)}. Spell it exactly as one of these "
                    "classes."
                )
        if unknown and all(key is None for key in keys):
            raise McsxError(
                f"{source} {verb} {listing(unknown.values(), 4)}, but the classes are {listing(self.keys)}. "
                "Spell these labels like the classes. If the values are probabilities, pass them as probabilities."
            )
        if sum(isinstance(key, float) for key in unknown.values()) > 1:
            raise McsxError(
                f"{source} holds fractions, not labels. If the values are probabilities, pass them as probabilities."
            )
        return {index: labels[index] for index in unknown}

    def codes_of(self, keys: Iterable[Key | None]) -> np.ndarray:
        """Convert normalised labels to an array of integer class codes, and append `ABSTAIN` (-1, no answer).

        `factorize` gives a missing value the index -1. Because of the appended item, that index selects `ABSTAIN`.
        """
        code_of = {key: code for code, key in enumerate(self.keys)}
        codes = [ABSTAIN if key is None else code_of[key] for key in keys]
        return np.array([*codes, ABSTAIN], dtype=code_type(len(code_of)))

    def encode(self, values: np.ndarray, what: str) -> np.ndarray:
        """Convert labels to class codes. A missing label becomes `ABSTAIN`, and an unknown label raises an error."""
        positions, distinct = factorize(values)
        keys = [self.find(label) for label in distinct]
        unmatched = [label for label, key in zip(distinct, keys, strict=True) if key is None]
        if unknown := [label for label in unmatched if label_key(label) is not None]:
            raise McsxError(f"{what} holds {listing(unknown, 4)}, but the classes are {listing(self.keys)}.")
        return self.codes_of(keys)[positions]


def encode_members(
    columns: Iterable[np.ndarray], names: Sequence[str], n_rows: int, vocabulary: Vocabulary, y: Any, abstain: Any
) -> tuple[np.ndarray, list[str] | None]:
    """Encode the members' labels as a rows × members array of class codes.

    Also returns the values that were read as abstentions, or None if the user gave no `abstain` and no member used the
    default abstention value (usually -1). The labels are encoded one column at a time, so the whole table is never
    copied.
    """
    # Until the last step, `codes` holds each answer's position among its member's distinct labels.
    codes = np.empty((len(names), n_rows), dtype=np.int8)
    distinct_labels = {}
    for member, (name, column) in enumerate(zip(names, columns, strict=True)):
        positions, distinct = factorize(column)
        distinct_labels[name] = distinct
        codes = codes.astype(np.promote_types(codes.dtype, code_type(len(distinct))), copy=False)
        codes[member] = positions
    marks: set[Key | None] | None = vocabulary.abstention_marks(abstain)
    if abstain is None:
        marks = _infer_abstention_marks(marks, distinct_labels, codes, vocabulary, y) if marks else None
    elif clash := [mark for mark in marks or () if vocabulary.find_undecorated(mark) is not None]:
        raise McsxError(
            f"'{clash[0]}' is a true class, so it cannot also mean an abstention. Rename the class, or use another "
            "value for abstentions."
        )
    answers = {
        f"'{name}'": [None if vocabulary.is_abstention(label, marks or ()) else label for label in distinct]
        for name, distinct in distinct_labels.items()
    }
    keys = vocabulary.admit(answers)
    # Any member can add a class, so the class codes are known only after every member's labels have been admitted.
    codes = codes.astype(np.promote_types(codes.dtype, code_type(len(vocabulary.keys))), copy=False)
    for member, member_keys in enumerate(keys):
        codes[member] = vocabulary.codes_of(member_keys).take(codes[member])
    return codes.T, None if marks is None else sorted(map(str, marks))


def _infer_abstention_marks(
    marks: set[Key | None],
    distinct_labels: dict[str, list[Any]],
    positions: np.ndarray,
    vocabulary: Vocabulary,
    y: Any,
) -> set[Key | None] | None:
    """Decide whether a label such as -1 (the only item in `marks`) means an abstention or the negative class.

    With the true classes 0 and 1, an answer of -1 may be an abstention, or it may come from a member that writes the
    classes as -1 and +1. An answer of 0 with the classes -1 and +1 is ambiguous in the same way.

    Returns `marks` if the value is an abstention, an empty set if it is a class, and None if no member uses it. Raises
    an error if the meaning is unclear.
    """
    (mark,) = marks
    used = {name: {label_key(label) for label in distinct} - {None} for name, distinct in distinct_labels.items()}
    using_mark = [name for name, keys in used.items() if mark in keys]
    if not using_mark:
        return None
    ambiguous = [name for name in using_mark if used[name] == {mark, 1} and vocabulary.positive_key is not None]
    if not ambiguous:
        warn(f"{mark} is not a class, so it is read as an abstention in the answers of {listing(using_mark, 4)}.")
        return marks
    others_abstain = len(ambiguous) < len(using_mark)
    truth = None if y is None or others_abstain else vocabulary.encode(y, "y")
    first_class = vocabulary.keys[0]
    for member, (name, distinct) in enumerate(distinct_labels.items()):
        if name in ambiguous:
            marked = positions[member] == [*map(label_key, distinct)].index(mark)
            if others_abstain or (truth is not None and _is_too_frequent_for_first_class(marked, truth)):
                raise McsxError(
                    f"The member '{name}' answers {mark} or 1, but the classes are {listing(vocabulary.keys)}. If "
                    f"{mark} is an abstention, give abstain={mark} (--abstain={mark}). If {mark} means the class "
                    f"{first_class}, give abstain='none' (--abstain none)."
                )
    warn(
        f"{mark} is read as the class {first_class} in the answers of {listing(ambiguous, 4)}. If {mark} means an "
        f"abstention, give abstain={mark}."
    )
    return set()


def _is_too_frequent_for_first_class(marked: np.ndarray, truth: np.ndarray) -> bool:
    """Return whether a label such as -1 is so frequent that it must mean an abstention, not the negative class.

    `marked` is True on the rows where the member gives that label. If the label means the first class, it should be
    about as frequent as that class is in `truth`. If it is far more frequent, it probably means an abstention, as
    with a rule that either answers the second class or abstains.
    """
    rate = np.mean(truth[truth >= 0] == 0) if truth.max() >= 0 else 0.5
    standard_error = np.sqrt(rate * (1 - rate) / len(truth))
    return bool(marked.mean() - rate > 2 * standard_error + 0.1 * (1 - rate))


def warn_if_miscoded(codes: np.ndarray, truth: np.ndarray, names: Sequence[str]) -> None:
    """Warn about members that are clearly worse than chance, because they probably number the classes differently.

    A large input is sampled, because 500 rows are enough to detect such a member.
    """
    step = max(1, len(truth) // 500)
    codes, truth = codes[::step], truth[::step]
    # The appended zero is for the code -1: an abstention is never correct.
    class_proportions = np.append(np.bincount(truth + 1, minlength=int(codes.max()) + 2)[1:], 0) / len(truth)
    chance = class_proportions[codes]
    correct = (codes == truth[:, None]) & (codes >= 0)
    shortfall = (chance - correct).sum(axis=0)
    miscoded = shortfall > 3.5 * np.sqrt((chance * (1 - chance)).sum(axis=0)) + 1
    if miscoded.any():
        warn(
            f"These members are right far less often than chance: {listing(np.array(names)[miscoded], 4)}. Check that "
            "they number the classes in the same way as the true labels. For example, one may count from 0 and the "
            "other from 1."
        )
