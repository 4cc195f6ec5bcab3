"""Ways to choose a few members. Each builds its choice one member at a time."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mcsx import Combiner, Plan, Predictions, Selection, Selector, option
from mcsx.toolkit import Objective, build, count_pairs, member_losses, row_weights, stratified_folds, tied_for_best


@dataclass
class _Forward(Selector):
    keep: int = option(5, "How many members to keep.", minimum=1)

    def _grow(self, p: Predictions, merit: Callable[[list[int], list[int]], np.ndarray]) -> Selection:
        """Add the candidate of most merit, given those chosen, until there are enough."""
        chosen: list[int] = []
        while len(chosen) < min(self.keep, p.n_members):
            candidates = [member for member in range(p.n_members) if member not in chosen]
            chosen.append(candidates[int(np.argmax(merit(chosen, candidates)))])
        return Selection(chosen)


@dataclass
class TopK(_Forward):
    """The most accurate members, whatever they share."""

    name = "top_k"
    objective: Objective = option("accuracy", "accuracy, balanced_accuracy or log_loss.")

    def select(self, p: Predictions, seed: int) -> Selection:
        merit = -member_losses(p, self.objective)
        return self._grow(p, lambda chosen, candidates: merit[candidates])


@dataclass
class _Criterion(_Forward):
    """Relevancy, less a penalty made of what a candidate shares with each chosen member."""

    def _penalty(self, redundancy: np.ndarray, conditional: np.ndarray) -> np.ndarray:
        """Both are candidates × chosen."""
        raise NotImplementedError

    def select(self, p: Predictions, seed: int) -> Selection:
        pairs = count_pairs(p)

        def merit(chosen: list[int], candidates: list[int]) -> np.ndarray:
            if not chosen:
                return pairs.relevancy
            cells = np.ix_(candidates, chosen)
            shared = pairs.mutual_information[cells], pairs.conditional_mutual_information[cells]
            return pairs.relevancy[candidates] - self._penalty(*shared)

        return self._grow(p, merit)


@dataclass
class Mrmr(_Criterion):
    """Relevancy less the mean redundancy with the members chosen."""

    name = "mrmr"

    def _penalty(self, redundancy: np.ndarray, conditional: np.ndarray) -> np.ndarray:
        return redundancy.mean(axis=1)


@dataclass
class Jmi(_Criterion):
    """Joint mutual information: relevancy plus the mean diversity with the members chosen."""

    name = "jmi"

    def _penalty(self, redundancy: np.ndarray, conditional: np.ndarray) -> np.ndarray:
        return (redundancy - conditional).mean(axis=1)


@dataclass
class Cmim(_Criterion):
    """The information that a member adds to the chosen one that it most resembles."""

    name = "cmim"

    def _penalty(self, redundancy: np.ndarray, conditional: np.ndarray) -> np.ndarray:
        return (redundancy - conditional).max(axis=1)


@dataclass
class Eq8(_Criterion):
    """The member that most raises Brown's eq. 8: relevancy plus the summed diversity."""

    name = "eq8"

    def _penalty(self, redundancy: np.ndarray, conditional: np.ndarray) -> np.ndarray:
        return (redundancy - conditional).sum(axis=1)


@dataclass
class Greedy(_Forward):
    """Forward selection: the member that most lowers a combiner's held-out loss."""

    name = "greedy"
    combiner: str = option("learned_vote", "The combiner that judges each candidate set.")
    loss: Objective = option("log_loss", "log_loss, which is the least noisy guide, accuracy or balanced_accuracy.")

    def check(self, plan: Plan) -> None:
        build(Combiner, self.combiner).check(plan)

    def select(self, p: Predictions, seed: int) -> Selection:
        rule, weights = build(Combiner, self.combiner), row_weights(self.loss, p.truth)
        everything = np.arange(p.n_rows)
        folds = stratified_folds(p.truth, 2, seed, p.groups) if rule.trained else [(everything, everything)]
        parts = [(p.take_rows(training), p.take_rows(held_out), weights[held_out]) for training, held_out in folds]

        def loss(members: list[int]) -> float:
            return sum(
                counts
                @ rule.fitted(training.take_members(members)).row_losses(held_out.take_members(members), self.loss)
                for training, held_out, counts in parts
            )

        return self._grow(p, lambda chosen, candidates: -np.array([loss([*chosen, member]) for member in candidates]))


@dataclass
class Caruana(_Forward):
    """Forward selection with replacement (Caruana et al. 2004); the counts become the members' weights."""

    name = "caruana"
    objective: Objective = option("accuracy", "accuracy, balanced_accuracy or log_loss.")
    steps: int = option(4, "Steps for each member kept; the last must add new members if too few are in.", minimum=1)

    def select(self, p: Predictions, seed: int) -> Selection:
        keep, rows = min(self.keep, p.n_members), np.arange(p.n_rows)
        weights, counts = row_weights(self.objective, p.truth), dict[int, int]()
        total = np.zeros((p.n_rows, p.n_classes), order="F")

        def with_member(member: int) -> np.ndarray:
            summed = total.copy(order="F")
            if p.probabilities is None:
                summed[rows, p.codes[:, member]] += p.codes[:, member] >= 0
            else:
                summed += p.probabilities[:, member]
            return summed

        def loss(member: int) -> tuple[float, float]:
            summed = with_member(member)
            share = (summed[rows, p.truth] + 1e-6) / (summed.sum(axis=1) + 1e-6 * p.n_classes)
            log_loss = -weights @ np.log(share)
            if self.objective == "log_loss":
                return log_loss, 0.0
            # A tie counts as the chance of winning it, and log-loss settles equal errors.
            tied = tied_for_best(summed)
            return round(-weights @ (tied[rows, p.truth] / tied.sum(axis=1)), 9), log_loss

        for steps_left in range(self.steps * keep, 0, -1):
            lacking = keep - len(counts)
            allowed = [
                member for member in range(p.n_members) if (lacking < steps_left if member in counts else lacking > 0)
            ]
            best = min(allowed, key=loss)
            total, counts[best] = with_member(best), counts.get(best, 0) + 1
        return Selection(list(counts), list(counts.values()))
