"""Define the fixed combining rules, which ignore abstentions, and the base class of all built-in combiners."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from mcsx import Combiner, Predictions, option
from mcsx.toolkit import row_draws, softmax, staged_vote, tally, tied_for_best, winners

# Support is computed for this many rows × members × classes, or without probabilities rows × classes, at a time.
_BLOCK_CELLS = 2**23


@dataclass(kw_only=True)
class Rule(Combiner):
    tried_by_default = False
    ties: Literal["first", "random"] = option("first", "A tie goes to the first class in sorted order, or to a draw.")
    seed: int = option(0, "The seed of that draw.", minimum=0)

    def predict(self, p: Predictions) -> np.ndarray:
        step = max(1, _BLOCK_CELLS // (p.n_classes if p.probabilities is None else p.n_members * p.n_classes))
        codes = np.empty(p.n_rows, dtype=np.intp)
        for first in range(0, p.n_rows, step):
            block = p.take_rows(slice(first, first + step)) if step < p.n_rows else p
            codes[first : first + step] = self._break_ties(tied_for_best(self.support(block)), block)
        return codes

    def _break_ties(self, tied: np.ndarray, p: Predictions) -> np.ndarray:
        if self.ties == "first":
            return tied.argmax(axis=1)
        passed_over = row_draws(p, self.seed) * tied.sum(axis=1)
        return (tied.cumsum(axis=1) > passed_over[:, None]).argmax(axis=1)


@dataclass(kw_only=True)
class _Weighted(Rule):
    unanimous = True
    weighted: bool = option(True, "Use the generator's member weights, such as AdaBoost's α.")

    def _weights(self, p: Predictions) -> np.ndarray:
        return p.weights if self.weighted else np.ones(p.n_members)


@dataclass(kw_only=True)
class Vote(_Weighted):
    """The class with the most votes."""

    name = "vote"
    is_vote = True

    def support(self, p: Predictions) -> np.ndarray:
        return tally(p, self._weights(p))

    def staged(self, p: Predictions) -> np.ndarray | None:
        return staged_vote(p, self._weights(p)) if self.ties == "first" else None

    def vote_weights(self, p: Predictions) -> np.ndarray | None:
        return self._weights(p)


@dataclass(kw_only=True)
class _Additive(_Weighted):
    """The weighted mean of a function of each member's probabilities."""

    needs = ("probabilities",)

    def _term(self, probabilities: np.ndarray, p: Predictions) -> np.ndarray:
        return probabilities

    def _finish(self, total: np.ndarray, weight: np.ndarray, p: Predictions) -> np.ndarray:
        return total / np.where(weight > 0, weight, 1)[:, None]

    def support(self, p: Predictions) -> np.ndarray:
        say = p.answered * self._weights(p)
        return self._finish(np.einsum("rm,rmk->rk", say, self._term(p.known_probabilities(), p)), say.sum(axis=1), p)

    def staged(self, p: Predictions) -> np.ndarray | None:
        if self.ties != "first":
            return None
        decisions = np.empty_like(p.codes)
        total = np.zeros((p.n_rows, p.n_classes))
        weight = np.zeros(p.n_rows)
        for member, member_weight in enumerate(self._weights(p)):
            say = member_weight * (p.codes[:, member] >= 0)
            total += say[:, None] * self._term(p.known_probabilities()[:, member], p)
            weight += say
            decisions[:, member] = winners(self._finish(total, weight, p))
        return decisions


@dataclass(kw_only=True)
class Sum(_Additive):
    """The class with the highest mean probability."""

    name = "sum"


@dataclass(kw_only=True)
class Product(_Additive):
    """The class with the highest product of probabilities, taken in logs. Of stages, it is the boosted model."""

    name = "product"
    suits_stages = True
    floor: float = option(1e-15, "The least probability, so that zeros cannot veto every class.", above=0, maximum=1e-4)

    def _term(self, probabilities: np.ndarray, p: Predictions) -> np.ndarray:
        # A later stage may undo an extreme one, which a floor would not allow.
        return np.log(np.maximum(probabilities, np.finfo(float).tiny if p.stages else self.floor))

    def _finish(self, total: np.ndarray, weight: np.ndarray, p: Predictions) -> np.ndarray:
        # Members each estimate the whole, so their product's root is taken. Stages add up to it.
        return softmax(total if p.stages else super()._finish(total, weight, p))


@dataclass(kw_only=True)
class Usual(Rule):
    """Each generator's usual rule, for sweeps: the product of a boosted model's stages, and otherwise the vote."""

    name = "usual"
    is_vote = True
    listed = False
    suits_stages = True

    def _rule(self, p: Predictions) -> Rule:
        return (Product if p.stages else Vote)(ties=self.ties, seed=self.seed)

    def support(self, p: Predictions) -> np.ndarray:
        return self._rule(p).support(p)

    def staged(self, p: Predictions) -> np.ndarray | None:
        return self._rule(p).staged(p)

    def vote_weights(self, p: Predictions) -> np.ndarray | None:
        return self._rule(p).vote_weights(p)


@dataclass(kw_only=True)
class Borda(_Additive):
    """The class with the best mean rank; equal probabilities share their ranks."""

    name = "borda"

    def _term(self, probabilities: np.ndarray, p: Predictions) -> np.ndarray:
        n_classes = probabilities.shape[-1]
        if n_classes > 16:
            from scipy.stats import rankdata

            return rankdata(probabilities, axis=-1) - 1
        # For few classes, comparing all pairs is several times faster than sorting.
        lead = sum(np.sign(probabilities - probabilities[..., [rival]]) for rival in range(n_classes))
        return (lead + n_classes - 1) / 2


@dataclass(kw_only=True)
class _OrderStatistic(Rule):
    """The mean of a run of each class's sorted probabilities. Member weights play no part."""

    needs = ("probabilities",)
    unanimous = True

    def _run(self, voters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where the run starts and stops, given each row's number of voters."""
        raise NotImplementedError

    def support(self, p: Predictions) -> np.ndarray:
        # An abstention sorts last, past the end of every run.
        ranked = np.where(p.answered[:, None, :], p.known_probabilities().transpose(0, 2, 1), 2.0).copy()
        ranked.sort(axis=2)
        start, stop = self._run(np.maximum(p.answered.sum(axis=1), 1))
        places = np.arange(p.n_members)
        inside = (places >= start[:, None]) & (places < stop[:, None])
        return np.einsum("rkm,rm->rk", ranked, inside / (stop - start)[:, None])


@dataclass(kw_only=True)
class Minimum(_OrderStatistic):
    """The class whose lowest probability is highest."""

    name = "min"

    def _run(self, voters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return 0 * voters, 0 * voters + 1


@dataclass(kw_only=True)
class Maximum(_OrderStatistic):
    """The class with the highest probability from any member."""

    name = "max"

    def _run(self, voters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return voters - 1, voters


@dataclass(kw_only=True)
class Median(_OrderStatistic):
    """The class with the highest median probability."""

    name = "median"

    def _run(self, voters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (voters - 1) // 2, voters // 2 + 1


@dataclass(kw_only=True)
class TrimmedMean(_OrderStatistic):
    """The class with the highest mean probability once its extremes are dropped."""

    name = "trimmed_mean"
    trim: float = option(0.2, "The share of members dropped at each end, rounded down.", minimum=0, below=0.5)

    def _run(self, voters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cut = (voters * self.trim + 1e-9).astype(int).clip(max=(voters - 1) // 2)
        return cut, voters - cut
