"""Warn about members whose scores suggest a mistake in the input, such as a copy of the true labels."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from mcsx.errors import listing, warn
from mcsx.maths.pooling.pools import LogLinearPool
from mcsx.maths.stats.significance import agreement_z_by_member, ranking_z
from mcsx.predictions import Predictions
from mcsx.readers.member_columns import MemberColumns

# With fewer rows, a good model may well be right on all of them.
_MIN_PERFECT_ROWS = 50


def warn_about_suspect_members(p: Predictions, members: Sequence[MemberColumns] = ()) -> None:
    """Warn about members that are always right, are no better than chance, or seem to have their classes swapped.

    If the predictions were read from a table, `members` holds their columns, so that the advice can name an option.
    """
    is_long = len(members) > 1 and members[0].columns == members[-1].columns
    sources = {} if is_long else {member.name: member for member in members}
    if p.n_rows >= _MIN_PERFECT_ROWS:
        for name in compress(p.names, p.correct.mean(axis=0) == 1):
            warn(
                f"'{name}' is right on every row. If it is a copy of the true labels, or the model was trained on "
                f"these rows, leave it out{_how_to_drop(sources.get(name))}."
            )
    # A long table may have many members, each with too few answers to judge. A boosting stage is weak by design.
    if is_long or p.stages:
        return
    if weak := _chance_level_members(p):
        warn(
            f"Some members are right only about as often as chance: {listing(weak)}. Check that their rows line up "
            f"with the true labels. If '{weak[0]}' is not a model, leave it out{_how_to_drop(sources.get(weak[0]))}."
        )
    for index, name in enumerate(p.names):
        source = sources.get(name)
        has_one_probability = len(source.probabilities) == 1 if source else p.probabilities is not None
        if not has_one_probability or p.n_classes != 2:
            continue
        scores = p.codes[:, index] if p.probabilities is None else p.probabilities[:, index, 1]
        if ranking_z(scores.astype(float), p.truth) < -3:
            fix = "give 1 minus each probability"
            if source:
                fix = f"name that class with {source.columns[0].sheet.settings.spell('positive', 'CLASS')}"
            warn(f"'{name}' is mostly wrong. If its probabilities are for the other class, {fix}.")


def _chance_level_members(p: Predictions) -> list[str]:
    is_chance_level = np.abs(agreement_z_by_member(p)) < 3
    if is_chance_level.any() and p.probabilities is not None:
        # A good model may never make a rare class the most probable one, so check its probabilities too.
        is_chance_level &= ~LogLinearPool(p).informative()
    return [p.names[index] for index in np.flatnonzero(is_chance_level)]


def _how_to_drop(member: MemberColumns | None) -> str:
    """Return the end of a sentence that names the option to drop a member's columns, if it has columns of its own."""
    if member is None:
        return ""
    settings = member.columns[0].sheet.settings
    return f" with {settings.spell('drop', [column.name for column in member.columns])}"
