"""Infer the classes from the members' answers."""

from collections import Counter
from typing import Any

import numpy as np

from mcsx.errors import McsxError
from mcsx.predictions.labels import Vocabulary, plain_key, plainest_spellings
from mcsx.predictions.ratings import whole_scale
from mcsx.readers.joining import metadata_kind, named_like_id
from mcsx.readers.keys import ANSWER_NAME
from mcsx.readers.long import LongLayout
from mcsx.readers.roles import METADATA_NAME
from mcsx.readers.settings import PredictionSettings
from mcsx.readers.sheet import Column, Sheet


def classes_from_answers(
    columns: list[Column], known: Vocabulary, settings: PredictionSettings, layouts: dict[Sheet, LongLayout]
) -> np.ndarray:
    """Infer the classes from the members' answers, because some classes may be missing from the true labels.

    An answer counts as a class if at least two members give it. One member is enough if it is a labelling rule: a
    member that always either gives that one answer or abstains.
    """
    member_counts: Counter[object] = Counter()
    cell_counts: Counter[object] = Counter()
    marks = known.abstention_marks(settings.abstain)
    # A labelling rule gives one class or abstains. In a panel of rules, a class may well have only one rule.
    rules = [c for c in columns if len(set(c.distinct_labels) - marks) == 1 and c.counts.max() < len(c.positions)]
    for column in columns:
        labels = column.distinct_labels
        layout = layouts.get(column.sheet)
        is_rule = column in rules and len(rules) > 2
        is_discrete = not (column.fractions or column.is_nested)
        is_only_column = layout is not None and sum(other.sheet is column.sheet for other in columns) == 1
        if is_only_column or (layout and ANSWER_NAME.fullmatch(column.name)):
            holds_answers = is_discrete and not metadata_kind(column)
        else:
            is_metadata = METADATA_NAME.fullmatch(column.name) or named_like_id(column) or metadata_kind(column)
            repeats = is_discrete and len(set(column.plain_labels)) <= max(2, column.counts.sum() // 2)
            fits = len(known.keys) < 2 or 2 * column.counts[known.unknown_places(labels)].sum() < column.counts.sum()
            holds_answers = is_discrete and repeats and (fits or is_rule) and not is_metadata
        if (holds_answers or column.name in settings.forced_columns()) and column.name not in settings.listed("drop"):
            if layout:
                member_counts.update(layout.count_members_by_label(column))
            else:
                member_counts.update(set(column.plain_labels))
                if is_rule or ANSWER_NAME.fullmatch(column.name):
                    # Count the column twice, so that its answers are classes even if no other member gives them.
                    member_counts.update(set(column.plain_labels))
            cell_counts.update(dict(zip(labels, column.counts.tolist(), strict=True)))
    answers = [label for label, _ in cell_counts.most_common() if member_counts[plain_key(label)] > 1]
    classes = _without_abstentions(answers, known, settings)
    if any(settings.holds_ratings(column.name) for column in columns):
        # A rating on the scale is no typo, even if only one member gives it.
        scale = whole_scale([*known.keys, *classes], cell_counts.keys() - marks)
        return np.array([step for step in scale if step not in known.abstention_marks(settings.abstain or [])], object)
    return classes


def _without_abstentions(answers: list[Any], known: Vocabulary, settings: PredictionSettings) -> np.ndarray:
    """Remove the values that mean "no answer" from `answers`, and merge different spellings of the same class.

    For example, ["cat", "Cat.", "dog"] becomes ["cat", "dog"].
    """
    # Without true labels, nothing shows whether -1 beside 0 and 1 is an abstention or a third class.
    if settings.abstain is None and len(known.keys) < 2 and {-1, 0, 1} <= set(answers):
        raise McsxError(
            "The answers include -1, 0 and 1, so -1 could be a class or could mean no answer. If it means no answer, "
            f"give {settings.spell('abstain', -1)}. If it is a class, give {settings.spell('abstain', 'none')}."
        )
    marks = known.abstention_marks(settings.abstain) if known.keys or settings.abstain else set()
    spellings = plainest_spellings(label for label in answers if not known.is_abstention(label, marks))
    return np.array(list(spellings.values()), dtype=object)
