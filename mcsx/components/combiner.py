"""The base class of combiners, which turn the members' answers into one decision per row."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from mcsx.components.base import Component, Plan
from mcsx.components.options import options_of
from mcsx.errors import McsxError, listing
from mcsx.maths.pooling.voting import softmax, winners
from mcsx.maths.stats.folds import strata, stratified_folds
from mcsx.maths.stats.losses import log_losses
from mcsx.predictions import ABSTAIN, Predictions
from mcsx.predictions.panel import Panel


class Combiner(Component):
    """The base class of combiners, which turn the members' answers into one decision per row.

    Implement `support` or `predict`. A combiner that learns from data also implements `fit`, and lists "training" in
    its `needs`. In the methods below, `p` holds the members' predictions. An *audit* (`mcsx audit`) compares combiners
    and subsets of members on existing predictions, and saves the best as a *recommendation*.

    Attributes
    ----------
    unanimous : bool, default False
        Set it to True if a class always wins when every member ranks it strictly first. One of mcsx's stress tests
        constructs member outputs on which the combiner is wrong (the No Panacea test). With True, it can prove how far
        those outputs can move with the combiner still wrong, instead of checking this by sampling.
    learned_attributes : tuple of str, optional
        The names of the attributes that `fit` sets. A recommendation saves these attributes. By default it saves every
        attribute that is not an option.
    calibrated : bool, default False
        Set it to True if `support` returns probabilities that were fitted by minimising log-loss. Decision thresholds
        are then derived from theory where the objective allows it, instead of being searched for.
    tried_by_default : bool, default True
        Whether an audit tries this combiner when the user names no combiners.
    needs_truth : bool, default True
        Set it to False if `fit` accepts rows whose true label is unknown. Such rows have -1 in `truth`.
    listed : bool, default True
        Whether this combiner is included when the user names no combiners: in an audit's candidates and its table of
        combiners, and, unless it is trained, in stress tests and in pairwise comparisons of combiners (duels).
    suits_stages : bool, default False
        Whether the combiner makes sense when each member is one iteration of a gradient-boosted model. If not, using
        it on such members adds a note to the result.
    is_vote : bool, default False
        Whether the combiner is the plain vote, weighted by the members' weights. A run's report then says how many
        members must answer before the vote can no longer change.
    without_slices : str, optional
        For a combiner that needs "slices" (categories of rows, such as languages): the name of the combiner that fits
        the same model without slices. An audit recommends the sliced combiner only if it beats the named one. By
        default it must beat the audit's default combiner.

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
        """Learn from predictions, and store what was learned in attributes. mcsx calls this method on a copy.

        `p` holds held-out predictions with their true labels. If the combiner needs "out_of_bag", `p` instead holds the
        members' predictions on their training rows, and `p.in_bag` is set.
        """

    def support(self, p: Predictions) -> np.ndarray:
        """Compute a score for each class on each row.

        Returns
        -------
        ndarray of shape (rows, classes)
            The scores. In each row, the class with the highest score wins.
        """
        if not self.implements("predict"):
            raise McsxError(f"The combiner '{self.name}' must implement support or predict.")
        return np.eye(p.n_classes)[self.predict(p)]

    def predict(self, p: Predictions) -> np.ndarray:
        """Return each row's predicted class, as an index. By default it is the class that `support` scores highest."""
        return winners(p.eligible(self.checked_support(p)))

    def staged(self, p: Predictions) -> np.ndarray | None:
        """Return the combined prediction when only the first member is used, then the first two, and so on.

        Implement this method if the combiner can update its decisions one member at a time. It is not used for a
        trained combiner, which must be refitted for each number of members.

        Returns
        -------
        ndarray of shape (rows, members) or None
            The class codes after each member. The default is None, and mcsx then applies the combiner from scratch at
            log-spaced ensemble sizes.
        """
        return None

    def consulted(self, p: Predictions) -> np.ndarray:
        """Return a mask of shape (rows, members) that is True where the decision needs the member's answer.

        By default every answer is needed. The members are called in order, so whether the third is needed may depend
        only on the answers of the first two.
        """
        return np.ones(p.codes.shape, dtype=bool)

    def may_stop_after(self, member: int) -> bool:
        """Return whether the next member may be unneeded on a row that needs the member with the index `member`.

        If not, `Recommendation.ask_async` calls the two at the same time. By default, a combiner may stop after any
        member if it implements `consulted`, and otherwise after none.
        """
        return self.implements("consulted")

    def panel_support(self, panel: Panel) -> np.ndarray:
        """Score each class on each row, like `support`, but from a sparse table of answers (`toolkit.Panel`).

        If you implement this method, `mcsx apply` saves memory when each member answers only a few rows, as in
        crowdsourcing, because it builds no dense rows × members table.
        """
        raise NotImplementedError

    def implements(self, method: str) -> bool:
        """Return whether this combiner overrides the optional method of this name, such as "consulted"."""
        return getattr(type(self), method) is not getattr(Combiner, method)

    def vote_weights(self, p: Predictions) -> np.ndarray | None:
        """Return the members' weights if this combiner is a weighted vote. By default, return None."""
        return None

    def member_votes(self, p: Predictions) -> np.ndarray:
        """Return each member's number of votes on each row, in an array of shape (rows, members).

        Implement this method if the combiner chooses members for each row (dynamic selection), so that users can see
        its choices. A member that is not chosen has 0 votes.
        """
        raise McsxError(
            f"The combiner '{self.name}' does not report which members it chooses for each row. Use one that does, "
            "such as those of the plugin mcsx-dynamic."
        )

    def probabilities(self, p: Predictions) -> np.ndarray:
        """Return class probabilities, by scaling each row's class scores from `support` to sum to 1.

        If any score is negative, all the scores are read as logits and passed through a softmax.
        """
        support = self.checked_support(p)
        if support.min() < 0:
            return softmax(support)
        total = support.sum(axis=1, keepdims=True)
        return np.divide(support, total, out=np.full(support.shape, 1 / p.n_classes), where=total > 0)

    @property
    def trained(self) -> bool:
        """Whether the combiner learns from data, which it declares by listing "training" in `needs`."""
        return "training" in self.needs

    def fitted(self, p: Predictions) -> Self:
        """Return a copy of this combiner that is ready to use, fitted to `p` if the combiner is trained.

        `p` should hold held-out predictions that resemble those which the combiner will later receive.
        """
        self.check_fully(Plan.of(p))
        if not self.trained and self.implements("fit"):
            raise McsxError(f"The combiner '{self.name}' has a fit method, so add \"training\" to its needs.")
        combiner = copy.deepcopy(self)
        if self.trained:
            if self.needs_truth:
                p.known_truth()  # This raises an error if any true label is unknown.
            combiner.fit(p)
        return combiner

    def checked_support(self, p: Predictions) -> np.ndarray:
        """Return `support(p)`, raising `McsxError` if it has the wrong shape or contains NaN."""
        support = np.asarray(self.support(p), dtype=float)
        shape = (p.n_rows, p.n_classes)
        if support.shape != shape or np.isnan(support).any():
            found = f"the shape {support.shape}" if support.shape != shape else "NaN values"
            raise McsxError(
                f"The support method of the combiner '{self.name}' must return a number for each row and class, in an "
                f"array of shape {shape}. Its result has {found}."
            )
        return support

    def decide(self, p: Predictions) -> np.ndarray:
        """Call `predict`, validate its result, and return the decision for each row.

        A row on which every member abstains stays undecided, and so counts as wrong.

        Returns
        -------
        ndarray of shape (rows,)
            Class codes, with -1 for an undecided row.
        """
        codes = np.asarray(self.predict(p))
        one_code_per_row = codes.shape == (p.n_rows,) and codes.dtype.kind in "iu"
        if not one_code_per_row or codes.min() < 0 or codes.max() >= p.n_classes:
            raise McsxError(
                f"The combiner '{self.name}' must predict one class for each row, as an integer index from 0 to "
                f"{p.n_classes - 1}."
            )
        return np.where(p.unanswered, ABSTAIN, codes.astype(np.intp))

    def get_state(self) -> dict[str, Any]:
        """Return what `fit` learned, so that it can be saved.

        Override this method and `set_state` if the learned attributes are not plain numbers, strings or arrays.

        Returns
        -------
        dict
            A mapping from names to numbers, strings and arrays.
        """
        names = self.learned_attributes
        if names is None:
            names = tuple(name for name in vars(self) if name not in options_of(self))
        if missing := [name for name in names if not hasattr(self, name)]:
            raise McsxError(
                f"The fit method of the combiner '{self.name}' must set every attribute in learned_attributes, "
                f"but it does not set {listing(missing)}."
            )
        return {name: getattr(self, name) for name in names}

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Restore the fitted combiner from a dict that `get_state` returned."""
        if self.learned_attributes is not None and set(state) != set(self.learned_attributes):
            raise ValueError(
                f"the saved state holds {listing(state)}, but the combiner learns {listing(self.learned_attributes)}"
            )
        for name, value in state.items():
            if name.startswith("__") or callable(getattr(self, name, None)):
                raise ValueError(f"the saved state holds '{name}', which cannot be a learned attribute of a combiner")
            object.__setattr__(self, name, value)

    def row_losses(self, p: Predictions, objective: str) -> np.ndarray:
        """Return the loss of this fitted combiner on each row.

        Parameters
        ----------
        p : Predictions
            The members' predictions, with the true labels.
        objective : str
            With "log_loss", the loss is the log-loss in bits. With "accuracy" or "balanced_accuracy", it is 1 for a
            wrong decision and 0 for a correct one.
        """
        if objective == "log_loss":
            return log_losses(self.probabilities(p), p.known_truth())
        return (self.decide(p) != p.known_truth()).astype(float)

    def cross_fitted(self, p: Predictions, seed: int, n_folds: int = 5) -> np.ndarray:
        """Return a decision for each row, made by a copy of the combiner that did not see the row's true label.

        Parameters
        ----------
        p : Predictions
            The members' predictions, with the true labels.
        seed : int
            The random seed that assigns rows to folds.
        n_folds : int, default 5
            The number of cross-validation folds.
        """
        if not self.trained:
            return self.fitted(p).decide(p)
        if not self.needs_truth:
            return self.fitted(replace(p, truth=np.full(p.n_rows, ABSTAIN))).decide(p)
        codes = np.empty(p.n_rows, dtype=int)
        for training, held_out in stratified_folds(strata(p), n_folds, seed, p.groups):
            codes[held_out] = self.fitted(p.take_rows(training)).decide(p.take_rows(held_out))
        return codes
