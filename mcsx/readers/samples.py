"""Read tables in which a model answers the same item several times. All its samples make one member."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from mcsx.errors import McsxError, listing, warn
from mcsx.predictions import Predictions
from mcsx.predictions.samples import NOT_DRAWN, commonest
from mcsx.readers.keys import (
    ANSWER_NAME,
    MIN_DISTINCT_PAIRS,
    PLAIN_MEMBER_NAME,
    QUESTION_NAME,
    count_combinations,
    named_like_items,
    repeats_often,
)
from mcsx.readers.long import LongLayout
from mcsx.readers.member_columns import Expected, MemberColumns
from mcsx.readers.roles import METADATA_NAME
from mcsx.readers.settings import PredictionSettings
from mcsx.readers.sheet import Column

_SAMPLE_WORD = r"(sample|epoch|draw|attempt|trial|try|repeat|repetition|rep|run|seed|generation|rollout)"
_SAMPLE_NAME = re.compile(rf"(?i){_SAMPLE_WORD}([\W_]?(id|idx|index|no|num|number))?")
# The name of a wide table's column, such as "gpt_sample3". A number alone is not enough, as "gpt-4" shows.
_NUMBERED_SAMPLE = re.compile(rf"(?i)((?P<model>.*?)[\W_]+)?{_SAMPLE_WORD}[\W_]?[0-9]+")
# The name of a model that no column or file names.
ONLY_MODEL = "model"
# A column is a setting, such as the prompt, if nearly every item and member occurs with each of its values.
_MIN_CROSSING = 0.9


def find_sampled_layout(
    columns: list[Column],
    is_item: Callable[[Column], bool],
    title: str,
    settings: PredictionSettings,
    expected: Expected | None,
) -> LongLayout | None:
    """Return the layout of a table that has one line per sample, or None for any other table.

    Without the option `samples`, only open answers are read in this way, and only if nothing else explains the repeats.
    `title` names the model if no column does.
    """
    if not columns or not (settings.has_samples or (settings.is_open and settings.member != "none")):
        return None
    sheet = columns[0].sheet
    item = sheet.find(settings.id_name) if settings.id_name else _find_item(columns, is_item)
    if settings.member:
        named = [] if settings.member == "none" else [sheet.find(settings.member)]
    else:
        named = [c for c in columns if PLAIN_MEMBER_NAME.fullmatch(c.name) and not c.fractions and c is not item]
    member = named[0] if named else Column(sheet, ONLY_MODEL, np.full(sheet.n_rows, title, dtype=object))
    if item is None or member is None:
        return None
    layout = LongLayout(item, member, is_sampled=True)
    if not layout.has_repeats:
        # New rows for a saved rule may have one sample each, and even a single model.
        answers = expected.layout.get("answers") if expected and settings.has_samples else None
        return layout if answers and all(map(sheet.find, answers)) else None
    others = [column for column in columns if column not in (item, member)]
    n_pairs = count_combinations([item, member])
    varying = [column for column in others if count_combinations([item, member, column]) > n_pairs]
    layout.numbering = [column for column in varying if _SAMPLE_NAME.fullmatch(column.name)]
    if not settings.has_samples and not _are_plainly_samples(layout, varying, n_pairs):
        return None
    if rivals := [column.name for column in named if column in varying]:
        raise McsxError(
            f"Several columns of '{sheet.path}' could say which model answered: {listing([member.name, *rivals])}. "
            f"Choose one, as in {settings.spell('member', member.name)}."
        )
    layout.check_no_gaps()
    _check_numbering(layout, settings)
    return layout


def _find_item(columns: list[Column], is_item: Callable[[Column], bool]) -> Column | None:
    """Return the finest column that is named like an id and repeats. A name such as "sample" is the last choice."""
    named = [column for column in columns if named_like_items(column) or QUESTION_NAME.fullmatch(column.name)]
    items = [c for c in named if len(c.distinct) < len(c.cells) and not PLAIN_MEMBER_NAME.fullmatch(c.name)]
    return max(
        filter(is_item, items), key=lambda c: (not _SAMPLE_NAME.fullmatch(c.name), len(c.distinct)), default=None
    )


def _are_plainly_samples(layout: LongLayout, varying: list[Column], n_pairs: int) -> bool:
    """Return whether repeats are neither a few mistakes, nor different items or settings that share an id.

    `varying` holds the columns that differ between a member's lines about one item.
    """
    item, member, n_lines = layout.item, layout.member, len(layout.item.cells)
    # A wide table with repeated ids has neither a column of models nor a single column of answers.
    is_long = len(member.distinct) > 1 or any(ANSWER_NAME.fullmatch(column.name) for column in varying)
    if not layout.numbering and (not is_long or n_pairs >= MIN_DISTINCT_PAIRS * n_lines):
        return False
    for column in filter(repeats_often, varying):
        if ANSWER_NAME.fullmatch(column.name) or METADATA_NAME.fullmatch(column.name):
            continue
        is_item_itself = count_combinations([column, member]) >= MIN_DISTINCT_PAIRS * n_lines
        is_crossed = count_combinations([item, member, column]) >= _MIN_CROSSING * n_pairs * len(column.distinct)
        if is_item_itself or (column not in layout.numbering and (is_crossed or named_like_items(column))):
            return False
    return True


def _check_numbering(layout: LongLayout, settings: PredictionSettings) -> None:
    """Raise an error if a sample's number occurs twice, as when a file was appended to itself."""
    keys = [layout.item, layout.member, *layout.numbering]
    if layout.numbering and count_combinations(keys) < len(layout.item.cells):
        cells = np.column_stack([column.positions for column in keys])
        _, firsts, counts = np.unique(cells, axis=0, return_index=True, return_counts=True)
        names = [column.name for column in layout.numbering]
        raise McsxError(
            f"{layout.item.sheet.describe_row(int(firsts[counts > 1].min()))} has the same "
            f"{listing(repr(column.name) for column in keys if column.name in column.sheet.columns)} as a later line. "
            f"Remove the copies. If the lines are about different items, name the columns that identify an item, as in "
            f"{settings.spell('id', ['A', 'B'])}. If they are separate samples, give {settings.spell('drop', names)}."
        )


def join_sample_columns(members: list[MemberColumns]) -> list[MemberColumns]:
    """Rename the members of a wide table, such as "gpt_sample1" and "gpt_sample2", after their model."""
    matches = [_NUMBERED_SAMPLE.fullmatch(member.name) for member in members]
    return [
        replace(member, name=match["model"] or ONLY_MODEL) if match else member
        for member, match in zip(members, matches, strict=True)
    ]


def split_samples(members: Sequence[MemberColumns]) -> dict[str, list[MemberColumns]]:
    """Return each model's first samples, second samples and so on, as members that answer a row at most once."""
    by_model: dict[str, list[MemberColumns]] = defaultdict(list)
    for member in members:
        order = np.argsort(member.rows, kind="stable")
        places = np.arange(len(order)) - np.searchsorted(member.rows[order], member.rows[order])
        for place in range(places.max(initial=0) + 1):
            chosen = order[places == place]
            name = f"{member.name} (sample {len(by_model[member.name]) + 1})"
            by_model[member.name].append(
                replace(member, name=name, lines=member.lines[chosen], rows=member.rows[chosen], confidence=None)
            )
    return by_model


def check_can_vote(members: Sequence[MemberColumns]) -> None:
    if soft := [member.name for member in members if member.probabilities]:
        raise McsxError(
            f"Samples are combined by a vote, but '{soft[0]}' gives probabilities. Save each model's mean "
            "probabilities instead, once for each item."
        )
    if any(member.confidence for member in members):
        warn("The confidences are not used. The share of a model's samples that give an answer takes their place.")


def merge_samples(p: Predictions, by_model: dict[str, list[MemberColumns]]) -> Predictions:
    """Turn predictions whose members are those of `split_samples` into predictions with one member per model.

    A model's cost on a row is that of all its samples.
    """
    if p.costs is not None:
        by_sample = np.split(p.costs, np.cumsum([len(members) for members in by_model.values()])[:-1], axis=1)
        totals = [np.where(np.isnan(costs).all(axis=1), np.nan, np.nansum(costs, axis=1)) for costs in by_sample]
        p = replace(p, costs=np.column_stack(totals))
    samples = np.full((p.n_rows, len(by_model), max(map(len, by_model.values()))), NOT_DRAWN, p.codes.dtype)
    columns = iter(p.codes.T)
    for model, members in enumerate(by_model.values()):
        for place, member in enumerate(members):
            samples[member.rows, model, place] = next(columns)[member.rows]
    return replace(p, codes=commonest(samples), names=tuple(by_model), weights=np.ones(len(by_model)), samples=samples)
