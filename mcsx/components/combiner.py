"""Combiners, which turn members' answers into one."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from mcsx.components.base import Component, Plan
from mcsx.components.options import options_of
from mcsx.errors import McsxError, listing
from mcsx.maths.pooling.voting import softmax, winners
from mcsx.maths.stats.folds import stratified_folds
from mcsx.maths.stats.losses import log_losses
from mcsx.predictions import ABSTAIN, Predictions
from mcsx.predictions.panel import Panel


class Combiner(Component):
    """Turns members' answers into one. Implement `support` or `predict`, and `fit` if it needs "training".

    Attributes
    ----------
    unanimous : bool, default False
        Whether a class that every member ranks strictly first always wins. It proves the No Panacea radius.
    learned_attributes : tuple of str, optional
        The attributes that `fit` sets, which a recommendation saves. By default, all that are no option.
    calibrated : bool, default False
        Whether its support is a probability fitted by log-loss. Thresholds then follow from theory, not from a search.
    tried_by_default : bool, default True
        Whether an audit tries it without being asked.
    needs_truth : bool, default True
        False if `fit` can do with rows whose truth is unknown, where `truth` is -1.
    listed : bool, default True
        Whether audits' tables and duels include it without being asked.
    suits_stages : bool, default False
        Whether it makes sense for a boosted model's stages. If not, using it on them earns a note.
    is_vote : bool, default False
        Whether it is the vote with the members' own weights. A run's report then says how early that vote is settled.
    without_slices : str, optional
        For a combiner that needs "slices": the name of the same model without them. An audit recommends the combiner
        only if it beats that one. By default it must beat the audit's usual combiner.

    Examples
    --------
    >>> @dataclass
    ... class Doubled(mcsx.Combiner):
    ...     name = "doubled"
    ...     def support(self, p):
    ...         return toolkit.tally(p, np.where(np.arange(p.n_members) == 0, 2.5, 1))
    >>> mcsx.combine(mcsx.Predictions.from_labels([[1, 0, 0], [0, 0, 1]], [1, 0]), Doubled()).tolist()
    [1, 0]
    """

    kind = "combiner"
    unanimous: ClassVar[bool] = False
    calibrated: ClassVar[bool] = False
    tried_by_default: ClassVar[bool] = True
    needs_truth: ClassVar[bool] = True
    listed: ClassVar[bool] = True
    suits_stages: ClassVar[bool] = False
    is_vote: ClassVar[bool] = False
    without_slices: ClassVar[str | None] = None
    learned_attributes: ClassVar[tuple[str, ...] | None] = None

    def fit(self, p: Predictions) -> None:
        """Learn, and keep the result in attributes. It runs on a copy.

        `p`: Held-out predictions, with their truth. For a combiner that needs "out_of_bag", the members' own training
        rows, with `in_bag`.
        """

    def support(self, p: Predictions) -> np.ndarray:
        """How much speaks for each class.

        Returns
        -------
        ndarray of shape (rows, classes)
            The highest wins.
        """
        if not self.implements("predict"):
            raise McsxError(f"The combiner '{self.name}' must implement support or predict.")
        return np.eye(p.n_classes)[self.predict(p)]

    def predict(self, p: Predictions) -> np.ndarray:
        """A class code for each row; by default the class of most support."""
        return winners(self.checked_support(p))

    def staged(self, p: Predictions) -> np.ndarray | None:
        """The decisions after each member, from a rule that can update them member by member.

        Returns
        -------
        ndarray of shape (rows, members) or None
            Class codes; None, the default, has the rule applied afresh at log-spaced rounds.
        """
        return None

    def consulted(self, p: Predictions) -> np.ndarray:
        """Rows × members: True where the decision needs the member's answer. By default everywhere.

        `p`: The members' answers. Whether one is needed may depend on those of the members before it alone.
        """
        return np.ones(p.codes.shape, dtype=bool)

    def panel_support(self, panel: Panel) -> np.ndarray:
        """Compute `support` from sparse answers. If you implement it, `mcsx apply` keeps a crowd's answers sparse."""
        raise NotImplementedError

    def implements(self, method: str) -> bool:
        """Return whether this combiner has its own version of an optional method.

        `method`: The method's name, such as "consulted".
        """
        return getattr(type(self), method) is not getattr(Combiner, method)

    def vote_weights(self, p: Predictions) -> np.ndarray | None:
        """The members' weights, from a rule that is a weighted vote; None, the default, from any other."""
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
        """Whether "training" is among the needs."""
        return "training" in self.needs

    def fitted(self, p: Predictions) -> Self:
        """A copy that is ready for use.

        `p`: Held-out predictions to learn from, like those that it will decide.
        """
        self.check(Plan.of(p))
        if not self.trained and self.implements("fit"):
            raise McsxError(f"The combiner '{self.name}' has a fit method. Add \"training\" to its needs.")
        ready = copy.deepcopy(self)
        if self.trained and self.needs_truth:
            p.known_truth()
        if self.trained:
            ready.fit(p)
        return ready

    def checked_support(self, p: Predictions) -> np.ndarray:
        """`support`, checked for its shape and for NaN."""
        support = np.asarray(self.support(p), dtype=float)
        if support.shape != (p.n_rows, p.n_classes) or np.isnan(support).any():
            found = f"shape {support.shape}" if support.shape != (p.n_rows, p.n_classes) else "NaN"
            raise McsxError(
                f"The support of the combiner '{self.name}' must be rows × classes numbers, here "
                f"{(p.n_rows, p.n_classes)}, but it has {found}."
            )
        return support

    def decide(self, p: Predictions) -> np.ndarray:
        """`predict`, checked. A row on which every member abstains stays undecided, and so counts as wrong.

        Returns
        -------
        ndarray of shape (rows,)
            Class codes, with -1 for an undecided row.
        """
        codes = np.asarray(self.predict(p))
        one_code_a_row = codes.shape == (p.n_rows,) and codes.dtype.kind in "iu"
        if not one_code_a_row or codes.min() < 0 or codes.max() >= p.n_classes:
            raise McsxError(
                f"The combiner '{self.name}' must give one class code from 0 to {p.n_classes - 1} for each row."
            )
        return np.where(p.unanswered, ABSTAIN, codes.astype(np.intp))

    def get_state(self) -> dict[str, Any]:
        """What `fit` learned, for saving. Override it and `set_state` if that is not in plain attributes.

        Returns
        -------
        dict
            Numbers, texts and arrays by name.
        """
        names = self.learned_attributes
        if names is None:
            names = tuple(name for name in vars(self) if name not in options_of(self))
        if lacking := [name for name in names if not hasattr(self, name)]:
            raise McsxError(f"The combiner '{self.name}' lists {listing(lacking)} as learned, but fit does not set it.")
        return {name: getattr(self, name) for name in names}

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Become the fitted combiner again.

        `state`: What `get_state` returned.
        """
        if self.learned_attributes is not None and set(state) != set(self.learned_attributes):
            raise ValueError(f"it holds {listing(state)}, where {listing(self.learned_attributes)} are learned")
        for name, value in state.items():
            if name.startswith("__") or callable(getattr(self, name, None)):
                raise ValueError(f"'{name}' is nothing that a combiner learns")
            object.__setattr__(self, name, value)

    def row_losses(self, p: Predictions, objective: str) -> np.ndarray:
        """Each row's log-loss in bits, or whether it is decided wrongly.

        Parameters
        ----------
        p : Predictions
            The members' answers.
        objective : str
            "log_loss" for the first; "accuracy" or "balanced_accuracy" for the second.
        """
        if objective == "log_loss":
            return log_losses(self.probabilities(p), p.known_truth())
        return (self.decide(p) != p.known_truth()).astype(float)

    def cross_fitted(self, p: Predictions, seed: int, n_folds: int = 5) -> np.ndarray:
        """Each row's decision by a copy that did not learn from its truth.

        Parameters
        ----------
        p : Predictions
            The members' answers.
        seed : int
            Decides the folds.
        n_folds : int, default 5
            Their number.
        """
        if not self.trained:
            return self.fitted(p).decide(p)
        if not self.needs_truth:
            return self.fitted(replace(p, truth=np.full(p.n_rows, ABSTAIN))).decide(p)
        codes = np.empty(p.n_rows, dtype=int)
        for training, held_out in stratified_folds(p.known_truth(), n_folds, seed, p.groups):
            codes[held_out] = self.fitted(p.take_rows(training)).decide(p.take_rows(held_out))
        return codes
