"""The errors that name the cause, and ask the user, when a table's layout cannot be read without more information."""

import re
from itertools import combinations

from mcsx.errors import McsxError, listing
from mcsx.maths.stats.significance import agreement_z
from mcsx.predictions.labels import Key, Vocabulary
from mcsx.readers.keys import (
    candidate_keys,
    count_combinations,
    determines,
    find_item_key,
    fixes_true_label,
    named_like_members,
    plainly_names_members,
    repeats_often,
)
from mcsx.readers.member_columns import MemberColumns
from mcsx.readers.roles import PREDICTIVE_Z, is_spelled_like_marks
from mcsx.readers.settings import AuditedSettings, PredictionSettings
from mcsx.readers.sheet import Column, Sheet

# The fewest lines needed to suspect that a table is long. With fewer, two members' answers may by chance form a
# different pair on every line, as an item column and a member column do.
_MIN_LONG_LINES = 30
# The number of columns that are tried as the one that says who answered, and that are compared with one another.
_MAX_MEMBER_COLUMNS = 3
_MAX_COMPARED_COLUMNS = 20
# A list as pandas writes it into a text file, such as ['cat', 'dog'].
_LIST_TEXT = re.compile(r"\[.*\]", re.DOTALL)


def advise_samples(settings: PredictionSettings) -> str:
    """Return a sentence that suggests the option `samples`, or "" if it is already given or does not exist."""
    if not isinstance(settings, AuditedSettings) or settings.samples:
        return ""
    return f" If a model's lines about one item are repeated samples, give {settings.spell('samples', True)}."


def advise_item_key(member: Column, truth: Column | None, settings: PredictionSettings) -> str:
    """Return sentences with the options that tell a member's lines apart, or "" if no columns do so."""
    key = find_item_key(member, truth)
    if not key:
        return ""
    names = [column.name for column in key]
    options = [settings.spell("id", names), settings.spell("member", member.name)]
    sentences = ""
    repeated = next((column for column in key if truth and fixes_true_label([column], truth)), None)
    if repeated and len(key) > 1 and not settings.may_lack_truth and not settings.groups:
        options.append(settings.spell("groups", repeated.name))
        repeats = listing(f"'{name}'" for name in names if name != repeated.name)
        sentences = (
            f" Each '{repeated.name}' is repeated for several values of {repeats}. The option 'groups' keeps "
            "these repeats together, so that they do not count as independent rows."
        )
    return (
        f" To read one row for each {listing(repr(name) for name in names)} ({count_combinations(key):,} rows), give "
        f"{' '.join(options)}.{sentences}"
    )


def check_is_not_long(
    columns: list[Column], members: list[MemberColumns], truth: Column | None, settings: PredictionSettings
) -> None:
    """Raise an error if a table seems to have one line per answer, although it was not read that way.

    `columns` are the table's columns that have no other role. `members` are the members that were found in all the
    files by reading this table as wide.
    """
    answers = {column for member in members for column in member.columns}
    named = [c for c in columns if plainly_names_members(c) or (named_like_members(c) and c not in answers)]
    named.sort(key=lambda column: not plainly_names_members(column))
    for member in named[:_MAX_MEMBER_COLUMNS]:
        is_doubtful = not _are_convincing(members, member, truth)
        advice = ""
        if is_doubtful or len(member.cells) >= _MIN_LONG_LINES:
            advice = advise_item_key(member, truth, settings)
        if truth and not members and not advice:
            # The column that was taken for the true labels may hold the answers.
            advice = advise_item_key(member, None, settings)
        if not advice and is_doubtful and members and member not in answers:
            advice = (
                " No column identifies the item that was answered. Add a column of item ids, and make sure that each "
                f"'{member.name}' answers an item only once. Then give {settings.spell('id', 'COLUMN')} "
                f"{settings.spell('member', member.name)}."
            )
        if advice:
            raise McsxError(
                f"'{member.sheet.path}' seems to have one line per answer, with column '{member.name}' saying who "
                f"answered.{advice}{advise_samples(settings)} If '{member.name}' does not say who answered, give "
                f"{settings.spell('member', 'none')}."
            )
    if settings.may_lack_truth and columns and len(columns[0].cells) >= _MIN_LONG_LINES:
        _check_has_no_unnamed_keys(columns, members, truth, settings)


def _check_has_no_unnamed_keys(
    columns: list[Column], members: list[MemberColumns], truth: Column | None, settings: PredictionSettings
) -> None:
    """Raise an error if two columns look like a long table's item and member, although their names do not say so."""
    sheet = columns[0].sheet
    # In a table of few columns, the item and member columns may themselves have been read as two members.
    is_narrow = len(sheet.columns) <= 4
    for item, member in candidate_keys(columns, settings, lambda item: is_narrow or repeats_often(item)):
        if is_narrow or not _are_convincing(members, member, truth):
            member, item = sorted((item, member), key=lambda column: len(column.distinct))
            raise McsxError(
                f"'{sheet.path}' seems to have one line per answer, but it is not clear whether '{item.name}' or "
                f"'{member.name}' says who answered. Name that column, as in {settings.spell('member', member.name)}. "
                f"If each column is a member, give {settings.spell('member', 'none')}."
            )
        return


def _are_convincing(members: list[MemberColumns], who: Column, truth: Column | None) -> bool:
    """Return whether the members of a wide reading seem real, and are not just a long table's metadata.

    With no true labels to judge them by, two of them must agree more often than chance. Columns that only describe
    `who`, the column that may say who answered, do not count.
    """
    if len(members) < 2:
        return False
    columns = [member.labels for member in members if member.labels and member.labels.sheet is who.sheet]
    if truth or len(columns) < len(members) or len(who.cells) < _MIN_LONG_LINES:
        return True
    columns = [column for column in columns[:_MAX_COMPARED_COLUMNS] if not determines(who, column)]
    vocabulary = Vocabulary(label for column in columns for label in column.distinct_labels)
    codes = [vocabulary.codes_of(vocabulary.match(column.distinct_labels))[column.positions] for column in columns]
    return any(agreement_z(first, second) > PREDICTIVE_Z for first, second in combinations(codes, 2))


def check_has_no_lists(sheet: Sheet, columns: list[Column]) -> None:
    """Raise an error if some of `columns` hold lists. Call this when the other columns give too few members."""
    names = [column.name for column in columns if column.is_nested or _holds_lists_as_text(column)]
    if not names:
        return
    parse = "" if sheet.cells.nested else " Parse each cell with ast.literal_eval first."
    raise McsxError(
        f"'{sheet.path}' has lists in the cells of {listing(names)}, and mcsx reads only one value from a cell. If the "
        f"lists hold several members' answers, save one line per answer. In pandas, frame.explode({names}) does "
        f"that.{parse} If they hold a model's probabilities, save a column for each class."
    )


def _holds_lists_as_text(column: Column) -> bool:
    if column.is_typed or not len(column.distinct):
        return False
    return all(map(_LIST_TEXT.fullmatch, column.distinct[:50])) and any("," in text for text in column.distinct)


def check_has_no_marks(sheet: Sheet, settings: PredictionSettings) -> None:
    """Raise an error if a table in which no true labels were found seems to say only which models were right."""
    marks = [column.name for column in sheet.columns.values() if is_spelled_like_marks(column)]
    if len(marks) > 1 and list(sheet.columns)[-1] in marks:
        raise McsxError(
            f"'{sheet.path}' has no column named like the true labels, and the columns {listing(marks)} look like "
            "right/wrong marks. mcsx needs each model's answer and the true label, because marks do not show whether "
            "two wrong models agree. If the columns do hold answers, name the column of true labels with "
            f"{settings.spell('target', 'COLUMN')}. The columns are {listing(sheet.columns, 12)}."
        )


def check_members_share_classes(
    members: list[MemberColumns], vocabulary: Vocabulary, settings: PredictionSettings
) -> None:
    """Raise an error if the members fall into groups that have no answer in common, such as yes/no and True/False."""
    columns = dict.fromkeys(member.labels for member in members if member.labels)
    keys_by_column = {column: set(vocabulary.match(column.distinct_labels)) - {None} for column in columns}
    if any(len(keys) < 2 for keys in keys_by_column.values()):
        return  # Labelling rules give one class each, so they need not have any in common.
    groups: list[tuple[set[Key | None], list[Column]]] = []
    for column, keys in keys_by_column.items():
        group = []
        for other_keys, others in groups:
            if not other_keys.isdisjoint(keys):
                keys |= other_keys
                group += others
        groups = [other for other in groups if other[0].isdisjoint(keys)]
        groups.append((keys, [*group, column]))
    if len(groups) < 2:
        return
    first, second, *_ = sorted((group for _, group in groups), key=len, reverse=True)
    classes = list(dict.fromkeys(str(label) for column in first for label in column.distinct_labels))
    raise McsxError(
        f"The columns {listing(column.name for column in first)} hold {listing(classes)}, but the columns "
        f"{listing(column.name for column in second)} hold other values ({listing(second[0].distinct_labels)}), so "
        f"they do not answer the same question. List the classes, as in {settings.spell('classes', classes)}."
    )
