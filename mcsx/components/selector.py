"""The base class of selectors, which choose the members to keep."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from mcsx.components.base import Component, Plan
from mcsx.errors import McsxError
from mcsx.maths.diversity.dependence import distinct_members
from mcsx.predictions import Predictions


@dataclass(frozen=True)
class Selection:
    """The result of a selector: the members to keep, and optionally new weights for them.

    Parameters
    ----------
    members : sequence of int
        The indices of the chosen members, without repeats. The most useful member comes first.
    weights : sequence of float, optional
        A new voting weight for each chosen member. By default the members keep their current weights.
    reasons : dict of str to str, optional
        Why the selector took or left each member, by the member's name. An audit shows these in its table of members.

    Examples
    --------
    >>> p = mcsx.Predictions.from_labels({"a": [0, 1, 1, 0], "b": [0, 1, 0, 0], "c": [1, 1, 1, 0]}, [0, 1, 1, 0])
    >>> mcsx.Selection([2, 0]).apply(p).names
    ('c', 'a')
    """

    members: Sequence[int]
    weights: Sequence[float] | None = None
    reasons: Mapping[str, str] | None = field(default=None, repr=False, compare=False)

    def apply(self, p: Predictions) -> Predictions:
        """Return the predictions of the chosen members only, with the new weights if there are any."""
        keeps_all = list(self.members) == list(range(p.n_members))
        chosen = p if keeps_all else p.take_members(self.members)
        return chosen if self.weights is None else replace(chosen, weights=np.array(self.weights, dtype=float))


class Selector(Component):
    """The base class of selectors, which choose the members to keep.

    Give the subclass an option `keep`, the maximum number of members to choose, and implement `select`.

    An audit (`mcsx audit`, which recommends members and a combiner) passes its own `keep` to the selector. If the
    selector has an option `objective`, the audit passes its objective too. Values that the user set on the selector
    take precedence.

    Attributes
    ----------
    tried_by_default : bool, default True
        Whether an audit tries this selector when the user names no selectors.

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
            Held-out predictions of at least two members. Duplicate members have already been removed.
        seed : int
            The seed for any random numbers that the selector needs.

        Returns
        -------
        Selection
            The chosen members, as indices into the members of `p`.
        """
        raise NotImplementedError

    def choose(self, p: Predictions, seed: int) -> Selection:
        """Remove duplicate members, call `select` on the rest, and return its validated selection.

        Parameters
        ----------
        p : Predictions
            The members' held-out predictions. The result's indices refer to these members.
        seed : int
            The seed to pass to `select`.
        """
        self.check_fully(Plan.of(p))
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
