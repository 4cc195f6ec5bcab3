"""Turn true labels and members' answers into small integer codes, and tell abstentions from classes."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from mcsx.errors import McsxError, listing, warn
from mcsx.predictions.limits import check_limit

ABSTAIN = -1

Key = int | float | str
_WHOLE = re.compile(r"([+-]?(?:0|[1-9][0-9]*))(?:\.0*)?")
_NUMBER = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,2})?")
_BOOLEANS = {"false": 0, "true": 1}
_BINARY_CODINGS = ({0, 1}, {-1, 1})


def tidy(text: str) -> str:
    """Without the differences that nobody can see: outer spaces, no-break spaces, accents composed or not."""
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ").strip()


def label_key(label: Any) -> Key | None:
    """What makes two labels one: `1`, `1.0`, `"1"` and `True` share a key. None for no label."""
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
    text = tidy(str(label))
    if whole := _WHOLE.fullmatch(text):
        return int(whole[1])
    # "01" and "1.10" stay text: as true labels they may well differ from "1" and "1.1".
    if _NUMBER.fullmatch(text) and repr(float(text)) == text:
        return float(text)
    return text or None


def loose_key(key: Key) -> Key:
    """The key without regard to case, spaces or the spelling of a number."""
    if not isinstance(key, str):
        return key
    text = "".join(key.casefold().split())
    return float(text) if _NUMBER.fullmatch(text) else _BOOLEANS.get(text, text)


def code_type(n_classes: int) -> type[np.signedinteger]:
    return np.int8 if n_classes < 127 else np.int16


def factorize(values: Any) -> tuple[np.ndarray, list[Any]]:
    """Each value's position among the distinct values (-1 where missing), and those values."""
    import pandas as pd

    try:
        positions, distinct = pd.factorize(values)
    except TypeError as error:
        raise McsxError(f"Labels must be single numbers or texts ({error}).") from None
    return positions, list(distinct)


def as_array(values: Any) -> np.ndarray:
    """An array that keeps a mixed list's values, where NumPy would turn NaN into the text "nan"."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise McsxError("The rows differ in length: give one value for each member in every row.") from None
    if array.dtype.kind in "US" and not isinstance(values, np.ndarray):
        return np.asarray(values, dtype=object)
    return array


def as_vector(values: Any, what: str, length: int | None = None) -> np.ndarray:
    array = as_array(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise McsxError(f"{what} must be one-dimensional, but has shape {array.shape}.")
    if length is not None and len(array) != length:
        raise McsxError(f"{what} has {len(array)} values where {length} are needed. Give one for each.")
    return array


class Vocabulary:
    """The true classes, and the rules by which a prediction is one of them."""

    def __init__(self, labels: Iterable[Any]) -> None:
        self._spelling: dict[Key, Any] = {}
        for label in labels:
            if (key := label_key(label)) is not None:
                self._spelling.setdefault(key, label)
        check_limit("classes", len(self._spelling), "Check that the target holds classes, not numbers or ids.")
        self._loose: dict[Key, list[Key]] = {}
        for key in self._spelling:
            self._loose.setdefault(loose_key(key), []).append(key)

    @classmethod
    def of_target(cls, y: np.ndarray, gaps: bool = False) -> "Vocabulary":
        """The classes of a target, which must not be continuous."""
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
                "mcsx is for classification: choose a column of classes, or cut this one into classes."
            )
        # A gap turns a column of whole numbers into floats.
        return cls(keys if missing.any() and np.asarray(y).dtype.kind == "f" else distinct)

    @property
    def keys(self) -> list[Key]:
        """Numbers by value, then texts."""
        return sorted(self._spelling, key=lambda key: (isinstance(key, str), key))

    @property
    def classes(self) -> np.ndarray:
        spelt = [self._spelling[key] for key in self.keys]
        mixed = len({isinstance(label, str) for label in spelt}) > 1
        return np.array(spelt, dtype=object if mixed else None)

    @property
    def in_numpy_order(self) -> np.ndarray:
        """The classes as scikit-learn orders them: "10" comes before "2"."""
        return self.classes if self.classes.dtype == object else np.sort(self.classes)

    @property
    def positive_key(self) -> Key | None:
        """Which of two classes is the positive one, where a convention says so."""
        for coding in ((0, 1), (-1, 1), ("no", "yes"), ("negative", "positive")):
            if set(self._loose) == set(coding) and len(self._spelling) == 2:
                return self._loose[coding[1]][0]
        return None

    def find(self, label: Any) -> Key | None:
        """The key of the one class that `label` spells, if there is one."""
        key = label_key(label)
        if key is None or key in self._spelling:
            return key
        candidates = self._loose.get(loose_key(key), [])
        return candidates[0] if len(candidates) == 1 else None

    def match(self, labels: Sequence[Any]) -> list[Key | None]:
        """`find` for one member's distinct labels, which may code two classes as 0/1 or as ±1."""
        keys = [None if (key := label_key(label)) is None else loose_key(key) for label in labels]
        used = set(keys) - {None}
        if used in _BINARY_CODINGS and used != set(self._loose) and (positive := self.positive_key) is not None:
            (negative,) = (key for key in self._spelling if key != positive)
            return [None if key is None else positive if key == 1 else negative for key in keys]
        return [self.find(label) for label in labels]

    def abstention_marks(self, given: Any) -> set[Key | None]:
        """Those that the user named; by default what is usual beside such classes, though it may be a class too."""
        if given is not None:
            named = {label_key(mark) for mark in np.ravel(np.array(given, dtype=object))}
            return set() if named == {"none"} else named
        if set(self._loose) == {-1, 1}:
            return {0}
        return {-1} if all(isinstance(key, int) and key >= 0 for key in self._loose) else set()

    def unknown_places(self, labels: Sequence[Any]) -> list[int]:
        """The places of the labels that resemble no class."""
        return [
            place
            for place, (label, found) in enumerate(zip(labels, self.match(labels), strict=True))
            if found is None and (key := label_key(label)) is not None and loose_key(key) not in self._loose
        ]

    def admit(self, labels: Sequence[Any], source: str, verb: str = "predicts") -> list[Key | None]:
        """The keys of one member's distinct labels; one that no row has as its truth becomes a class."""
        keys = self.match(labels)
        unknown = {
            place: key
            for place, label in enumerate(labels)
            if keys[place] is None and (key := label_key(label)) is not None
        }
        for key in unknown.values():
            if len(twins := self._loose.get(loose_key(key), [])) > 1:
                raise McsxError(f"{source} {verb} '{key}', which could be {listing(twins)}. Spell it exactly.")
        if unknown and all(key is None for key in keys):
            raise McsxError(
                f"{source} {verb} {listing(unknown.values(), 4)}, but the classes are {listing(self.keys)}. "
                "Spell its labels as the true ones, or pass probabilities as probabilities."
            )
        if sum(isinstance(key, float) for key in unknown.values()) > 1:
            raise McsxError(f"{source} holds fractions, not labels. Pass probabilities as probabilities.")
        new = [key for key in unknown.values() if key not in self._spelling]
        if new:
            warn(f"{source} {verb} {listing(new, 4)}, which is not among the known classes; it counts as one more.")
        for place, key in unknown.items():
            self._spelling.setdefault(key, labels[place])
            keys[place] = key
        check_limit("classes", len(self._spelling), f"Check that {source} holds labels.")
        return keys

    def codes_of(self, keys: Iterable[Key | None]) -> np.ndarray:
        """A look-up table for `factorize`'s positions; the last entry serves position -1."""
        code = {key: place for place, key in enumerate(self.keys)}
        codes = [ABSTAIN if key is None else code[key] for key in keys]
        return np.array([*codes, ABSTAIN], dtype=code_type(len(code)))

    def encode(self, values: np.ndarray, what: str) -> np.ndarray:
        """Codes of values that must all be known classes, or gaps."""
        positions, distinct = factorize(values)
        keys = [self.find(label) for label in distinct]
        if unknown := [
            label for label, key in zip(distinct, keys, strict=True) if key is None and label_key(label) is not None
        ]:
            raise McsxError(f"{what} holds {listing(unknown, 4)}, but the classes are {listing(self.keys)}.")
        return self.codes_of(keys)[positions]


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
