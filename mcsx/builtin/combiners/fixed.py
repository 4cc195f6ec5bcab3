"""The base class of all built-in combiners, and the combiners that need no training, such as the majority vote.

On each row, these combiners leave out the members that gave no answer.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from mcsx import Combiner, Predictions, option
from mcsx.toolkit import row_draws, softmax, staged_vote, tally, tied_for_best, winners

# To limit memory, `predict` works on blocks of rows with about this many array cells. A row has members × classes cells
# if there are probabilities, and otherwise one cell per class.
_BLOCK_CELLS = 2**23


@dataclass(kw_only=True)
class Rule(Combiner):
    tried_by_default = False
    ties: Literal["first", "random"] = option(
        "first", "How to break a tie between classes: take the first class in sorted order, or a random tied class."
    )
    seed: int = option(0, "The seed for breaking ties at random.", minimum=0)

    def predict(self, p: Predictions) -> np.ndarray:
        cells_per_row = p.n_classes if p.probabilities is None else p.n_members * p.n_classes
        block_size = max(1, _BLOCK_CELLS // cells_per_row)
        codes = np.empty(p.n_rows, dtype=np.intp)
        for first in range(0, p.n_rows, block_size):
            rows = slice(first, first + block_size)
            block = p.take_rows(rows) if block_size < p.n_rows else p
            codes[rows] = self._break_ties(tied_for_best(block.eligible(self.support(block))), block)
        return codes

    def _break_ties(self, tied: np.ndarray, p: Predictions) -> np.ndarray:
        if self.ties == "first":
            return tied.argmax(axis=1)
        draws = row_draws(p, self.seed) * tied.sum(axis=1)
        return (tied.cumsum(axis=1) > draws[:, None]).argmax(axis=1)


@dataclass(kw_only=True)
class _Weighted(Rule):
    unanimous = True
    weighted: bool = option(
        True, "Use the member weights set by the method that built the ensemble, such as AdaBoost's α."
    )

    def _weights(self, p: Predictions) -> np.ndarray:
        return p.weights if self.weighted else np.ones(p.n_members)


@dataclass(kw_only=True)
class Vote(_Weighted):
    """Majority vote: predicts the class that gets the most votes from the members."""

    name = "vote"
    needs_classes = False
    is_vote = True

    def support(self, p: Predictions) -> np.ndarray:
        return tally(p, self._weights(p))

    def staged(self, p: Predictions) -> np.ndarray | None:
        return staged_vote(p, self._weights(p)) if self.ties == "first" else None

    def vote_weights(self, p: Predictions) -> np.ndarray | None:
        return self._weights(p)


@dataclass(kw_only=True)
class _Additive(_Weighted):
    """A base for combiners that score each class by a weighted mean, over members, of `_term(probabilities)`."""

    needs = ("probabilities",)

    def _term(self, probabilities: np.ndarray, p: Predictions) -> np.ndarray:
        return probabilities

    def _finish(self, total: np.ndarray, weight: np.ndarray, p: Predictions) -> np.ndarray:
        """Convert each row's weighted sum over the members into class scores. `weight` is the row's total weight."""
        return total / np.where(weight > 0, weight, 1)[:, None]

    def support(self, p: Predictions) -> np.ndarray:
        weights = p.answered * self._weights(p)
        total = np.einsum("rm,rmk->rk", weights, self._term(p.known_probabilities(), p))
        return self._finish(total, weights.sum(axis=1), p)

    def staged(self, p: Predictions) -> np.ndarray | None:
        if self.ties != "first":
            return None
        decisions = np.empty_like(p.codes)
        total = np.zeros((p.n_rows, p.n_classes))
        weight = np.zeros(p.n_rows)
        for member, member_weight in enumerate(self._weights(p)):
            weight_if_answered = member_weight * (p.codes[:, member] >= 0)
            total += weight_if_answered[:, None] * self._term(p.known_probabilities()[:, member], p)
            weight += weight_if_answered
            decisions[:, member] = winners(self._finish(total, weight, p))
        return decisions


@dataclass(kw_only=True)
class Sum(_Additive):
    """Predicts the class with the highest mean probability over the members."""

    name = "sum"


@dataclass(kw_only=True)
class Product(_Additive):
    """Predicts the class with the highest product of the members' probabilities.

    The product is computed with logarithms. If each member is one boosting iteration of a gradient-boosted model, this
    combiner gives the same predictions as the whole model.
    """

    name = "product"
    suits_stages = True
    floor: float = option(
        1e-15,
        "Smaller probabilities are raised to this value. Otherwise one member's zero would make a class's product "
        "zero, and that could happen to every class.",
        above=0,
        maximum=1e-4,
    )

    def _term(self, probabilities: np.ndarray, p: Predictions) -> np.ndarray:
        # Boosting stages get almost no floor, because a later stage may cancel an earlier stage's extreme probability.
        floor = np.finfo(float).tiny if p.stages else self.floor
        return np.log(np.maximum(probabilities, floor))

    def _finish(self, total: np.ndarray, weight: np.ndarray, p: Predictions) -> np.ndarray:
        # Boosting stages are parts of one model, so their log-probabilities are summed. Ordinary members each estimate
        # the whole probability, so their log-probabilities are averaged, which gives the geometric mean.
        return softmax(total if p.stages else super()._finish(total, weight, p))


@dataclass(kw_only=True)
class Usual(Rule):
    """Combines the members in the way that is standard for the method that created them.

    It uses `product` for gradient boosting, `sum` for a method that averages probabilities (such as a forest from
    scikit-learn, with ensemble=sklearn), and `vote` for any other. So one sweep can cover methods of all these kinds.
    """

    name = "usual"
    needs_classes = False
    is_vote = True
    listed = False
    suits_stages = True

    def _rule(self, p: Predictions) -> Rule:
        if p.stages:
            return Product(ties=self.ties, seed=self.seed)
        return (Sum if p.soft_voting else Vote)(ties=self.ties, seed=self.seed)

    def support(self, p: Predictions) -> np.ndarray:
        return self._rule(p).support(p)

    def staged(self, p: Predictions) -> np.ndarray | None:
        return self._rule(p).staged(p)

    def vote_weights(self, p: Predictions) -> np.ndarray | None:
        return self._rule(p).vote_weights(p)


@dataclass(kw_only=True)
class Borda(_Additive):
    """Borda count: each member ranks the classes by probability, and the class with the best mean rank wins.

    Classes with equal probabilities share the mean of their ranks.
    """

    name = "borda"

    def _term(self, probabilities: np.ndarray, p: Predictions) -> np.ndarray:
        n_classes = probabilities.shape[-1]
        if n_classes > 16:
            from scipy.stats import rankdata

            return rankdata(probabilities, axis=-1) - 1
        # For few classes, comparing all pairs of classes is several times faster than sorting.
        lead = sum(np.sign(probabilities - probabilities[..., [rival]]) for rival in range(n_classes))
        return (lead + n_classes - 1) / 2


@dataclass(kw_only=True)
class _OrderStatistic(Rule):
    """A base for combiners that sort the members' probabilities for each class, and average a range of the sorted list.

    The members' weights are ignored.
    """

    needs = ("probabilities",)
    unanimous = True

    def _range(self, n_voters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the slice of the sorted probabilities to average, as arrays `start` and `stop` with one entry per row.

        `n_voters` is the number of members that answered each row. The median of five members is the slice [2:3].
        """
        raise NotImplementedError

    def support(self, p: Predictions) -> np.ndarray:
        # An abstention gets the value 2, so that it sorts after every probability and is never inside the range.
        ranked = np.where(p.answered[:, None, :], p.known_probabilities().transpose(0, 2, 1), 2.0).copy()
        ranked.sort(axis=2)
        start, stop = self._range(np.maximum(p.answered.sum(axis=1), 1))
        positions = np.arange(p.n_members)
        inside = (positions >= start[:, None]) & (positions < stop[:, None])
        return np.einsum("rkm,rm->rk", ranked, inside / (stop - start)[:, None])


@dataclass(kw_only=True)
class Minimum(_OrderStatistic):
    """Scores each class by the lowest probability that any member gives it, and predicts the best-scoring class."""

    name = "min"

    def _range(self, n_voters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros_like(n_voters), np.ones_like(n_voters)


@dataclass(kw_only=True)
class Maximum(_OrderStatistic):
    """Scores each class by the highest probability that any member gives it, and predicts the best-scoring class."""

    name = "max"

    def _range(self, n_voters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return n_voters - 1, n_voters


@dataclass(kw_only=True)
class Median(_OrderStatistic):
    """Predicts the class with the highest median probability over the members."""

    name = "median"

    def _range(self, n_voters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (n_voters - 1) // 2, n_voters // 2 + 1


@dataclass(kw_only=True)
class TrimmedMean(_OrderStatistic):
    """Predicts the class with the highest mean probability, after dropping each class's highest and lowest values."""

    name = "trimmed_mean"
    trim: float = option(
        0.2,
        "The fraction of the members' probabilities for a class to drop at each end: with 10 members, 0.2 drops the 2 "
        "highest and the 2 lowest. The count is rounded down.",
        minimum=0,
        below=0.5,
    )

    def _range(self, n_voters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        n_dropped = (n_voters * self.trim + 1e-9).astype(int).clip(max=(n_voters - 1) // 2)
        return n_dropped, n_voters - n_dropped
