"""Align and reorder predictions: match columns to classes by name, recode classes, and select or sort rows."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from mcsx.errors import McsxError, listing
from mcsx.predictions.frames import named_columns
from mcsx.predictions.labels import ABSTAIN, Key, Vocabulary, as_vector


def split_at_class(name: str, vocabulary: Vocabulary) -> Iterator[tuple[str, Key, str]]:
    """Yield every way to split a column's name into a prefix, a class and a suffix.

    For example, "rf_cat", "rf[cat]", ".pred_cat_rf" and "p1" each name a class. Splits with no suffix come first.
    """
    stem = name[:-1] if name.endswith(("]", ")")) else name
    cuts = [separator.start() for separator in re.finditer(r"[\W_]", stem)]
    for end in (len(stem), *cuts[::-1]):
        for start in (-1, *cuts):
            if start < end and (key := vocabulary.find_undecorated(stem[start + 1 : end])) is not None:
                yield stem[: max(0, start)], key, stem[end:]
    if stem != name and (key := vocabulary.find_undecorated(name)) is not None:
        yield "", key, ""
    # A class number can follow "p", "prob" or "proba" with no separator.
    numbered = re.fullmatch(r"(?i)(.*\b(?:p|prob|proba))(\d+)", name)
    if numbered and vocabulary.find_undecorated(numbered[2]) is not None:
        yield numbered[1], int(numbered[2]), ""


def class_named_by(name: str, vocabulary: Vocabulary) -> Key | None:
    """Return the class that a column's name mentions anywhere, if any."""
    return next((key for _, key, _ in split_at_class(name, vocabulary)), None)


def _class_ending(name: str, vocabulary: Vocabulary) -> Key | None:
    """Return the class at the end of a column's name, such as "cat" for "proba_cat", or None if there is none."""
    if re.fullmatch(r"column_\d+", name):
        return None  # polars gives such names to unnamed columns, so the number is not a class.
    # All the columns belong to one member, so the number in "rf_p1" or "class1" must be a class, not a model's number.
    separated = re.sub(r"(?i)(p|proba?|class)(?=\d)", r"\1_", name)
    splits = (*split_at_class(name, vocabulary), *split_at_class(separated, vocabulary))
    return next((key for _, key, suffix in splits if not suffix), None)


def class_order(classes: Any, vocabulary: Vocabulary) -> np.ndarray:
    """Return the class code (the index in `vocabulary`) for each column of the user's probabilities or logits.

    `classes` lists the columns' classes. If it is None, they are assumed to be in scikit-learn's order.
    """
    if classes is None:
        classes = vocabulary.in_numpy_order
    return vocabulary.encode(as_vector(classes, "classes"), "classes")


def align_class_columns(name: str, values: Any, vocabulary: Vocabulary, order: np.ndarray, fill: float) -> np.ndarray:
    """Return one member's probabilities or logits as an array.

    If `values` is a data frame whose columns are named after classes, the columns are put in the order that `order`
    gives as a list of class indices. A class that has no column gets the value `fill`.
    """
    columns = None if getattr(values, "ndim", 2) == 1 else named_columns(values)
    if columns is None:
        return np.asarray(values, dtype=float)
    array = np.column_stack([_as_floats(column) for column in columns.values()])
    keys = [_class_ending(title, vocabulary) for title in columns]
    has_default_names = list(columns) == [str(index) for index in range(len(columns))]
    if has_default_names or all(key is None for key in keys):
        return array
    if None in keys or len(set(keys)) < len(keys):
        raise McsxError(
            f"The member '{name}' has the columns {listing(columns)}, but the classes are {listing(vocabulary.keys)}. "
            "Name each column after one class, and remove any other columns."
        )
    aligned = np.full((len(array), len(vocabulary.keys)), fill)
    aligned[np.isnan(array[:, 0])] = np.nan  # An abstention is NaN for every class.
    aligned[:, vocabulary.codes_of(keys)[:-1]] = array
    return aligned[:, order]


def _as_floats(column: Any) -> np.ndarray:
    return column.to_numpy(float, na_value=np.nan) if hasattr(column, "iloc") else np.asarray(column, dtype=float)


def check_same_columns(members: Mapping[str, Any], vocabulary: Vocabulary) -> None:
    """Raise an error if two members' data frames list the same columns in different orders.

    Columns that are named after classes can be matched by name, so they may come in any order.
    """
    orders = {name: [*map(str, values.columns)] for name, values in members.items() if hasattr(values, "columns")}
    by_position = {name: titles for name, titles in orders.items() if _class_ending(titles[0], vocabulary) is None}
    for name, titles in by_position.items():
        first_name, first_titles = next(iter(by_position.items()))
        if titles != first_titles and set(titles) == set(first_titles):
            raise McsxError(
                f"The members '{name}' and '{first_name}' have their columns in different orders, and the names do not "
                f"say which class each column is for. Name the columns after the classes: {listing(vocabulary.keys)}."
            )


def recode(
    codes: np.ndarray, truth: np.ndarray, probabilities: np.ndarray | None, old: np.ndarray, new: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Renumber the classes in the members' answers, the true labels and the probabilities.

    `codes` and `truth` hold indices into the class list `old`, and are returned as indices into the class list `new`.
    `new` must include every class that the answers, true labels or probabilities use.
    """
    vocabulary = Vocabulary(new)
    new_codes = vocabulary.codes_of(vocabulary.match(list(old)))
    known = new_codes[:-1] != ABSTAIN
    used = np.isin(np.arange(len(old)), np.union1d(codes, truth))
    new_probabilities = None
    if probabilities is not None:
        used |= probabilities.any(axis=(0, 1))
        new_probabilities = np.zeros((*codes.shape, len(new)))
        old_codes = np.flatnonzero(known)
        targets, firsts = np.unique(new_codes[old_codes], return_index=True)
        new_probabilities[:, :, targets] = probabilities[:, :, old_codes[firsts]]
        # Several old classes may be spellings of one new class.
        for code in np.delete(old_codes, firsts):
            new_probabilities[:, :, new_codes[code]] += probabilities[:, :, code]
    if (used & ~known).any():
        raise McsxError(
            f"The predictions contain {listing(old[used & ~known])}, but the classes are {listing(new)}. Correct "
            "these labels, or leave their cells empty."
        )
    vocabulary.report_spellings({"the predictions": old[used]})
    return new_codes[codes], new_codes[truth], new_probabilities


def canonical_order(codes: np.ndarray, truth: np.ndarray, probabilities: np.ndarray | None) -> np.ndarray:
    """Return the order that sorts the rows by their true labels, then their answers, then their probabilities."""
    keys = [truth, *codes.T]
    if probabilities is not None:
        keys.append(np.einsum("rmk,rmk,m->r", probabilities, probabilities, np.arange(codes.shape[1]) + 1.0))
    return np.lexsort(keys[::-1])


def as_indices(selection: Any, length: int, what: str) -> np.ndarray | slice:
    """Convert a list of indices or a boolean mask to an array of indices. A slice is returned unchanged."""
    if isinstance(selection, slice):
        return selection
    array = np.asarray(selection)
    if array.dtype != bool:
        return array.astype(int, copy=False)
    if array.shape != (length,):
        raise McsxError(f"The mask has {array.size} values for {length} {what}. Give one value for each of the {what}.")
    return np.flatnonzero(array)
