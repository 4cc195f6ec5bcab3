"""Selectors, which choose the members to keep."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from mcsx.components.base import Component, Plan
from mcsx.errors import McsxError
from mcsx.maths.diversity.dependence import distinct_members
from mcsx.predictions import Predictions


@dataclass(frozen=True)
class Selection:
    """What a selector returns.

    Parameters
    ----------
    members : sequence of int
        Distinct members' places, the most useful first.
    weights : sequence of float, optional
        New voting weights for them; by default they keep their own.

    Examples
    --------
    >>> p = mcsx.Predictions.from_labels({"a": [0, 1, 1, 0], "b": [0, 1, 0, 0], "c": [1, 1, 1, 0]}, [0, 1, 1, 0])
    >>> mcsx.Selection([2, 0]).apply(p).names
    ('c', 'a')
    """

    members: Sequence[int]
    weights: Sequence[float] | None = None

    def apply(self, p: Predictions) -> Predictions:
        """The chosen members' predictions."""
        keeps_all = list(self.members) == list(range(p.n_members))
        chosen = p if keeps_all else p.take_members(self.members)
        return chosen if self.weights is None else replace(chosen, weights=np.array(self.weights, dtype=float))


class Selector(Component):
    """Chooses the members to keep. Give it an option `keep`, the most that it may choose, and implement `select`.

    An audit gives its own `keep`, and its objective to an option `objective`, unless the user set them.

    Attributes
    ----------
    tried_by_default : bool, default True
        Whether an audit tries it without being asked.

    Examples
    --------
    >>> @dataclass
    ... class Relevant(mcsx.Selector):
    ...     name = "relevant"
    ...     keep: int = 1
    ...     def select(self, p, seed):
    ...         return mcsx.Selection(np.argsort(-toolkit.count_pairs(p).relevancy)[: self.keep])
    >>> p = mcsx.Predictions.from_labels({"a": [0, 1, 1, 0], "b": [0, 1, 0, 0], "c": [1, 1, 1, 0]}, [0, 1, 1, 0])
    >>> Relevant().choose(p, seed=0).members
    [0]
    """

    kind = "selector"
    tried_by_default: ClassVar[bool] = True
    keep: int

    def select(self, p: Predictions, seed: int) -> Selection:
        """Choose up to `keep` members.

        Parameters
        ----------
        p : Predictions
            Held-out predictions of more than one member, none a copy of another.
        seed : int
            For any draw.

        Returns
        -------
        Selection
            By place in `p`.
        """
        raise NotImplementedError

    def choose(self, p: Predictions, seed: int) -> Selection:
        """`select` among the distinct members, checked.

        Parameters
        ----------
        p : Predictions
            The members' answers.
        seed : int
            For any draw.
        """
        self.check(Plan.of(p))
        distinct = distinct_members(p)
        if len(distinct) == 1:
            return Selection(distinct)
        selection = self.select(Selection(distinct).apply(p), seed)
        if not isinstance(selection, Selection):
            raise McsxError(f"The selector '{self.name}' must return mcsx.Selection(members), not {selection!r}.")
        members = [int(member) for member in selection.members]
        within_budget = 1 <= len(members) <= self.keep
        none_repeated = len(set(members)) == len(members)
        all_exist = all(0 <= member < len(distinct) for member in members)
        if not (within_budget and none_repeated and all_exist):
            raise McsxError(f"The selector '{self.name}' must choose 1 to {self.keep} distinct members, not {members}.")
        return replace(selection, members=[distinct[member] for member in members])
