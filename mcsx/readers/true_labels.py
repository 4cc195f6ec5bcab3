"""Decide which file holds the true labels, when several have a column that is named like them."""

from collections import Counter

from mcsx.errors import McsxError
from mcsx.readers.joining import is_join_key, metadata_kind
from mcsx.readers.settings import TARGET_NAMES, stem
from mcsx.readers.sheet import Column, Sheet

# The usual names, without the suffix, of a file of true labels and of a file of training data.
TRUTH_FILES = (*TARGET_NAMES, "labels", "solution", "answers")
TRAINING_FILES = ("train", "training", "train_data")


def file_is_named(sheet: Sheet, stems: tuple[str, ...]) -> bool:
    return stem(sheet.path).casefold() in stems


def select_true_labels(targets: list[Column], sheets: list[Sheet]) -> list[Column]:
    """Return the columns in `targets` that really hold true labels, judging by their content and their files' names.

    In a competition's submission files, the column of predictions has the same name as the column of true labels.
    """
    if len(targets) < 2:
        return targets
    targets = [column for column in targets if not column.fractions] or targets
    in_truth_file = [column for column in targets if file_is_named(column.sheet, TRUTH_FILES)]
    if len(in_truth_file) == 1:
        (truth,) = in_truth_file
        targets = [column for column in targets if column is truth or not _must_be_prediction(column, truth)]
    # Find the columns that are alone in their file, apart from ids and metadata.
    lone = [
        column
        for column in targets
        if sum(not (metadata_kind(other) or is_join_key(other, sheets)) for other in column.sheet.columns.values()) == 1
    ]
    if len(lone) < 2:
        return targets
    selected = [column for column in lone if file_is_named(column.sheet, TRUTH_FILES)]
    selected = selected or [column for column in targets if file_is_named(column.sheet, TRAINING_FILES)]
    if len(selected) != 1:
        settings = sheets[0].settings
        message = (
            f"Several files hold only a column '{lone[0].name}', so it is not clear which file has the true labels. "
            "Rename that file to truth.csv, or give its column a name that the other files do not use."
        )
        if settings.may_lack_truth:
            message += f" If every file holds a member's answers, give {settings.spell('target', 'none')}."
        raise McsxError(message)
    return selected


def _must_be_prediction(column: Column, truth: Column) -> bool:
    """Return whether `column` holds a model's predictions, although it has a name such as "label".

    `truth` holds the real true labels. `column` could be a copy of them if it is shorter, if it has the same count of
    each class, or if another column in its file could hold the predictions. Otherwise the result is True.
    """
    classes = set(truth.distinct_labels)
    others = (other for other in column.sheet.columns.values() if other is not column and not other.fractions)
    if len(column.cells) < len(truth.cells) or any(set(other.distinct_labels) == classes for other in others):
        return False
    return Counter(column.labels()) != Counter(truth.labels())
