"""Combiners, which turn members' answers into one, and selectors, which choose the members."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from mcsx.components.base import Component, Plan
from mcsx.errors import McsxError
from mcsx.folds import stratified_folds
from mcsx.measures.objectives import Objective, surprise
from mcsx.measures.voting import softmax, winners
from mcsx.predictions import Predictions


class Combiner(Component):
    """Implement `support` or `predict`, and `fit` if "training" is among the `needs`."""

    kind = "combiner"
    # True if a class that every member ranks strictly first always wins. It proves the No Panacea ball's radius.
    unanimous: ClassVar[bool] = False

    def fit(self, p: Predictions) -> None:
        """Learn from held-out predictions. Keep the result in attributes that are numbers or arrays."""

    def support(self, p: Predictions) -> np.ndarray:
        """Rows × classes; the highest wins."""
        if type(self).predict is Combiner.predict:
            raise McsxError(f"The combiner '{self.name}' must implement support or predict.")
        return np.eye(p.n_classes)[self.predict(p)]

    def predict(self, p: Predictions) -> np.ndarray:
        """A class code for each row."""
        return winners(self.checked_support(p))

    def staged(self, p: Predictions) -> np.ndarray | None:
        """Rows × rounds decisions, from a rule that can update them member by member."""
        return None

    def probabilities(self, p: Predictions) -> np.ndarray:
        """The support as shares of a row's total; support that goes negative is read as logits."""
        support = self.checked_support(p)
        if support.min() < 0:
            return softmax(support)
        total = support.sum(axis=1, keepdims=True)
        return np.divide(support, total, out=np.full(support.shape, 1 / p.n_classes), where=total > 0)

    @property
    def trained(self) -> bool:
        return "training" in self.needs

    def fitted(self, p: Predictions) -> Self:
        """A copy that is ready for predictions like `p`."""
        self.check(Plan.of(p))
        if not self.trained and type(self).fit is not Combiner.fit:
            raise McsxError(f"The combiner '{self.name}' has a fit method. Add \"training\" to its needs.")
        ready = copy.deepcopy(self)
        if self.trained:
            p.known_truth()
            ready.fit(p)
        return ready

    def checked_support(self, p: Predictions) -> np.ndarray:
        support = np.asarray(self.support(p), dtype=float)
        if support.shape != (p.n_rows, p.n_classes) or np.isnan(support).any():
            found = f"shape {support.shape}" if support.shape != (p.n_rows, p.n_classes) else "NaN"
            raise McsxError(
                f"The support of the combiner '{self.name}' must be rows × classes numbers, here "
                f"{(p.n_rows, p.n_classes)}, but it has {found}."
            )
        return support

    def decide(self, p: Predictions) -> np.ndarray:
        """`predict`, checked, so that a faulty plugin cannot pass for a bad ensemble."""
        codes = np.asarray(self.predict(p))
        if (
            codes.shape != (p.n_rows,)
            or codes.dtype.kind not in "iu"
            or not 0 <= codes.min() <= codes.max() < p.n_classes
        ):
            raise McsxError(
                f"The combiner '{self.name}' must give one class code from 0 to {p.n_classes - 1} for each row."
            )
        return codes

    def row_losses(self, p: Predictions, objective: Objective) -> np.ndarray:
        """Each row's log-loss in bits, or whether it is decided wrongly."""
        if objective == "log_loss":
            return surprise(self.probabilities(p), p.known_truth())
        return (self.decide(p) != p.known_truth()).astype(float)

    def cross_fitted(self, p: Predictions, seed: int, n_folds: int = 5) -> np.ndarray:
        """Each row's decision by a combiner that did not learn from it."""
        if not self.trained:
            return self.fitted(p).decide(p)
        codes = np.empty(p.n_rows, dtype=int)
        for training, held_out in stratified_folds(p.known_truth(), n_folds, seed, p.groups):
            codes[held_out] = self.fitted(p.take_rows(training)).decide(p.take_rows(held_out))
        return codes


@dataclass(frozen=True)
class Selection:
    """Distinct members' indices, the most useful first, and perhaps new voting weights for them."""

    members: Sequence[int]
    weights: Sequence[float] | None = None

    def apply(self, p: Predictions) -> Predictions:
        chosen = p.take_members(self.members)
        return chosen if self.weights is None else replace(chosen, weights=np.array(self.weights, dtype=float))


class Selector(Component):
    """Has an option `keep`, the most members that it may choose, and implements `select`."""

    kind = "selector"
    keep: int

    def select(self, p: Predictions, seed: int) -> Selection:
        """`p` holds held-out predictions of more than one member, none a copy of another."""
        raise NotImplementedError

    def choose(self, p: Predictions, seed: int) -> Selection:
        """`select` among the distinct members, checked."""
        from mcsx.measures.copies import distinct_members

        self.check(Plan.of(p))
        distinct = distinct_members(p)
        if len(distinct) == 1:
            return Selection(distinct)
        selection = self.select(p.take_members(distinct), seed)
        if not isinstance(selection, Selection):
            raise McsxError(f"The selector '{self.name}' must return mcsx.Selection(members), not {selection!r}.")
        members = [int(member) for member in selection.members]
        if not 0 < len(members) == len(set(members) & set(range(len(distinct)))) <= self.keep:
            raise McsxError(f"The selector '{self.name}' must choose 1 to {self.keep} distinct members, not {members}.")
        return replace(selection, members=[distinct[member] for member in members])
