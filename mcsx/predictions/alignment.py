"""Align and reorder predictions: match columns to classes by name, recode classes, and select or sort rows."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from mcsx.errors import McsxError, listing
from mcsx.predictions.frames import named_columns
from mcsx.predictions.labels import ABSTAIN, Key, Vocabulary, as_vector


def split_at_class(name: str, vocabulary: Vocabulary) -> Iterator[tuple[str, Key, str]]:
    """Yield every way to split a column's name into a prefix, a class and a suffix. Those with no suffix come first.

    For example, "rf_cat", "rf[cat]", ".pred_cat_rf" and "p1" each name a class.
    """
    bare = name[:-1] if name.endswith(("]", ")")) else name
    cuts = [separator.start() for separator in re.finditer(r"[\W_]", bare)]
    for end in (len(bare), *cuts[::-1]):
        for start in (-1, *cuts):
            if start < end and (key := vocabulary.find(bare[start + 1 : end])) is not None:
                yield bare[: max(0, start)], key, bare[end:]
    if bare != name and (key := vocabulary.find(name)) is not None:
        yield "", key, ""
    if (glued := re.fullmatch(r"(?i)(.*\b(?:p|prob|proba))(\d+)", name)) and vocabulary.find(glued[2]) is not None:
        yield glued[1], int(glued[2]), ""


def class_named_by(name: str, vocabulary: Vocabulary) -> Key | None:
    """Return the class that a column's name mentions anywhere, if any."""
    return next((key for _, key, _ in split_at_class(name, vocabulary)), None)


def _class_ending(name: str, vocabulary: Vocabulary) -> Key | None:
    """Return the class that ends the name of a column in one member's data frame, if any."""
    if re.fullmatch(r"column_\d+", name):
        return None  # polars numbers unnamed columns like this.
    # All these columns are one member's, so the number in "rf_p1" or "class1" cannot be that of a model.
    separated = re.sub(r"(?i)(p|proba?|class)(?=\d)", r"\1_", name)
    splits = (*split_at_class(name, vocabulary), *split_at_class(separated, vocabulary))
    return next((key for _, key, suffix in splits if not suffix), None)


def class_order(classes: Any, vocabulary: Vocabulary) -> np.ndarray:
    """The code of each place on the last axis."""
    return vocabulary.encode(as_vector(vocabulary.in_numpy_order if classes is None else classes, "classes"), "classes")


def by_class(name: str, values: Any, vocabulary: Vocabulary, order: np.ndarray, absent: float) -> np.ndarray:
    """One member's numbers, with a frame's columns put in the order of the codes `order` by their names."""
    columns = None if getattr(values, "ndim", 2) == 1 else named_columns(values)
    if columns is None:
        return np.asarray(values, dtype=float)
    array = np.column_stack([_floats(column) for column in columns.values()])
    keys = [_class_ending(title, vocabulary) for title in columns]
    counted = list(columns) == [str(place) for place in range(len(columns))]
    if counted or all(key is None for key in keys):
        return array
    if None in keys or len(set(keys)) < len(keys):
        raise McsxError(
            f"'{name}' has the columns {listing(columns)}, but the classes are {listing(vocabulary.keys)}. Name each "
            "column after one class, and leave out the others."
        )
    aligned = np.full((len(array), len(vocabulary.keys)), absent)
    aligned[np.isnan(array[:, 0])] = np.nan  # An abstention is NaN for every class.
    aligned[:, vocabulary.codes_of(keys)[:-1]] = array
    return aligned[:, order]


def _floats(column: Any) -> np.ndarray:
    return column.to_numpy(float, na_value=np.nan) if hasattr(column, "iloc") else np.asarray(column, dtype=float)


def check_same_columns(members: Mapping[str, Any], vocabulary: Vocabulary) -> None:
    """Where the names tell no class, at least their order must be one."""
    orders = {name: [*map(str, values.columns)] for name, values in members.items() if hasattr(values, "columns")}
    unnamed = {name: titles for name, titles in orders.items() if _class_ending(titles[0], vocabulary) is None}
    for name, titles in unnamed.items():
        first, usual = next(iter(unnamed.items()))
        if titles != usual and set(titles) == set(usual):
            raise McsxError(
                f"'{name}' and '{first}' have their columns in different orders, and the names are no classes. Name "
                f"the columns {listing(vocabulary.keys)}."
            )


def recode(
    codes: np.ndarray, truth: np.ndarray, probabilities: np.ndarray | None, old: np.ndarray, new: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Convert codes, true codes and probabilities from the `old` classes to the `new`, which must have all in use."""
    vocabulary = Vocabulary(new)
    new_codes = vocabulary.codes_of(vocabulary.match(list(old)))
    known = new_codes[:-1] != ABSTAIN
    used = np.isin(np.arange(len(old)), np.union1d(codes, truth))
    new_probabilities = None
    if probabilities is not None:
        used |= probabilities.any(axis=(0, 1))
        new_probabilities = np.zeros((*codes.shape, len(new)))
        new_probabilities[:, :, new_codes[:-1][known]] = probabilities[:, :, known]
    if (used & ~known).any():
        raise McsxError(
            f"The predictions hold {listing(old[used & ~known])}, but the classes are {listing(new)}. Mend those "
            "labels, or leave their cells empty."
        )
    return new_codes[codes], new_codes[truth], new_probabilities


def canonical_order(codes: np.ndarray, truth: np.ndarray, probabilities: np.ndarray | None) -> np.ndarray:
    """Return the order that sorts the rows by their true labels, then their answers, then their probabilities."""
    keys = [truth, *codes.T]
    if probabilities is not None:
        keys.append(np.einsum("rmk,rmk,m->r", probabilities, probabilities, np.arange(codes.shape[1]) + 1.0))
    return np.lexsort(keys[::-1])


def index(chosen: Any, length: int, what: str) -> np.ndarray | slice:
    """Places, from places or from a mask."""
    if isinstance(chosen, slice):
        return chosen
    array = np.asarray(chosen)
    if array.dtype != bool:
        return array.astype(int, copy=False)
    if array.shape != (length,):
        raise McsxError(f"The mask has {array.size} values for {length} {what}. Give one for each.")
    return np.flatnonzero(array)
