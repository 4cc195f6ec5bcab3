"""Ways to choose a few members. Each builds its choice one member at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcsx import Combiner, Objective, Outcomes, Plan, Predictions, Selection, Selector, option
from mcsx.toolkit import (
    LogLinearPool,
    PoolFit,
    balancing_weights,
    build,
    count_pairs,
    folds_of,
    member_scores,
    tied_for_best,
)


@dataclass
class _Forward(Selector):
    tried_by_default = False
    keep: int = option(5, "The most members to keep.", minimum=1)

    def _grow(self, candidates: list[int], merit: Callable[[list[int], list[int]], np.ndarray]) -> Selection:
        """Add the candidate of most merit, given those chosen, until there are enough."""
        chosen: list[int] = []
        while candidates and len(chosen) < self.keep:
            chosen.append(candidates[int(np.argmax(merit(chosen, candidates)))])
            candidates = [member for member in candidates if member != chosen[-1]]
        return Selection(chosen)


def _with_own_labels(p: Predictions) -> list[int]:
    """To a selector that reads labels, members that differ in their probabilities alone are copies."""
    first_with: dict[bytes, int] = {}
    for member, codes in enumerate(p.codes.T):
        first_with.setdefault(codes.tobytes(), member)
    return list(first_with.values())


def _silence(p: Predictions, members: Sequence[int]) -> np.ndarray:
    """In nats, the charge for each row that none of them answers: a pool would read it, but it counts as wrong."""
    return np.log(p.n_classes) * p.relative_weights * (p.codes[:, list(members)] < 0).all(axis=1)


def _loss(p: Predictions, fit: PoolFit) -> float:
    return fit.loss + float(_silence(p, fit.members).sum())


@dataclass
class Stepwise(_Forward):
    """Adds the member that most improves the pooled probabilities' log-loss, until none does by enough."""

    name = "stepwise"
    tried_by_default = True
    least_gain: float = option(0.5, "What a member must take off the log-loss, in nats summed over the rows.")
    fill_to: int = option(
        0, "Then add others whose probabilities tell anything, up to so many: they steady a blend.", minimum=0
    )

    def select(self, p: Predictions, seed: int) -> Selection:
        pool = LogLinearPool(p)
        informative = pool.informative()
        candidates, fit = np.flatnonzero(informative).tolist(), pool.fit([])
        if not candidates:
            return Selection([int(pool.lone_gains.argmax())])
        while candidates and len(fit.members) < self.keep:
            longer = self._extended(p, pool, fit, candidates)
            gain = _loss(p, fit) - _loss(p, longer)
            if fit.members and gain < self.least_gain * (len(longer.members) - len(fit.members)):
                break
            fit, candidates = longer, [member for member in candidates if member not in longer.members]
        # A later member may have made an earlier one needless.
        useful = [member for member, weights in zip(fit.members, fit.weights, strict=True) if weights.any()]
        chosen = useful if useful and _silence(p, useful).sum() == _silence(p, fit.members).sum() else list(fit.members)
        if p.probabilities is not None:
            ranked = np.argsort(-pool.lone_gains, kind="stable").tolist()
            others = [member for member in ranked if member not in chosen and informative[member]]
            chosen += others[: max(0, min(self.keep, self.fill_to) - len(chosen))]
        return Selection(chosen)

    def _extended(self, p: Predictions, pool: LogLinearPool, fit: PoolFit, candidates: list[int]) -> PoolFit:
        """One Newton step ranks the candidates: roughly at first, and later so well that several may join at once."""
        size = len(fit.members)
        gains = pool.gains(fit, candidates) if size else pool.lone_gains[candidates]
        silence = _silence(p, fit.members)
        answering = silence[silence > 0] @ (p.codes[silence > 0][:, candidates] >= 0)
        gains = gains + answering - (0 if size else answering.min())
        ranked = [candidates[place] for place in np.argsort(-gains, kind="stable")]
        if size < 3:
            close = int(np.count_nonzero(gains >= 0.8 * gains.max()))
            fits = [pool.fit([*fit.members, member], fit if size else None) for member in ranked[: min(3, close)]]
            return min(fits, key=lambda longer: _loss(p, longer))
        joining = min(size // 8, self.keep - size, int(np.count_nonzero(gains >= self.least_gain)))
        return pool.fit([*fit.members, *ranked[: max(1, joining)]], fit)


@dataclass
class _ByObjective(_Forward):
    objective: Any = option("accuracy", "An objective: its name, or a dict of its name and options.")

    def check(self, plan: Plan) -> None:
        build(Objective, self.objective).check(plan)


@dataclass
class TopK(_ByObjective):
    """The members that are best alone, whatever they share."""

    name = "top_k"
    tuned: bool = option(False, "Judge each once it is calibrated and has the objective's thresholds.")

    def select(self, p: Predictions, seed: int) -> Selection:
        objective = build(Objective, self.objective)
        merit = np.nan_to_num(objective.sign * member_scores(p, objective, self.tuned), nan=-np.inf)
        reads_labels = objective.reads == "decisions" and not self.tuned
        candidates = _with_own_labels(p) if reads_labels else list(range(p.n_members))
        return self._grow(candidates, lambda chosen, candidates: merit[candidates])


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
                return pairs.relevancy[candidates]
            cells = np.ix_(candidates, chosen)
            shared = pairs.mutual_information[cells], pairs.conditional_mutual_information[cells]
            return pairs.relevancy[candidates] - self._penalty(*shared)

        return self._grow(_with_own_labels(p), merit)


@dataclass
class Mrmr(_Criterion):
    """Relevancy less the mean redundancy with the members chosen."""

    name = "mrmr"

    def _penalty(self, redundancy: np.ndarray, conditional: np.ndarray) -> np.ndarray:
        return redundancy.mean(axis=1)


@dataclass
class Jmi(_Criterion):
    """Joint mutual information: the member that tells most about the truth when paired with each of those chosen."""

    name = "jmi"
    # For members that tell the truth only together, which no pool can read.
    tried_by_default = True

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
    loss: Any = option("log_loss", "The objective that it is judged by; log_loss is the least noisy guide.")
    shortlist: int = option(4, "How many candidates are tried a step: those that add most to a log pool.", minimum=1)

    def check(self, plan: Plan) -> None:
        build(Combiner, self.combiner).check(plan)
        build(Objective, self.loss).check(plan)

    def select(self, p: Predictions, seed: int) -> Selection:
        rule, objective, pool = build(Combiner, self.combiner), build(Objective, self.loss), LogLinearPool(p)
        everything = np.arange(p.n_rows)
        folds = folds_of(p, 2, seed) if rule.trained else [(everything, everything)]
        parts = [(p.take_rows(training), p.take_rows(held_out)) for training, held_out in folds]
        fit = None

        def held_out_merit(members: list[int]) -> float:
            total = 0.0
            for training, held_out in parts:
                fitted, test = rule.fitted(training.take_members(members)), held_out.take_members(members)
                outcomes = Outcomes.of(test, fitted.probabilities(test), fitted.decide(test))
                total += test.n_rows * objective.merit(outcomes)
            return total

        chosen: list[int] = []
        while len(chosen) < min(self.keep, p.n_members):
            fit, candidates = pool.fit(chosen, fit), np.setdiff1d(range(p.n_members), chosen)
            shortlist = candidates[np.argsort(-pool.gains(fit, candidates.tolist()), kind="stable")[: self.shortlist]]
            ranked = sorted(shortlist.tolist(), key=lambda member: -held_out_merit([*chosen, member]))
            # Among many, one more changes little, so the runners-up join with it.
            chosen += ranked[: max(1, len(chosen) // 4)]
        return Selection(chosen[: self.keep])


@dataclass
class Caruana(_ByObjective):
    """Forward selection with replacement (Caruana et al. 2004); the counts become the members' weights."""

    name = "caruana"
    steps: int = option(4, "Steps for each member kept; the last must add new members if too few are in.", minimum=1)

    def select(self, p: Predictions, seed: int) -> Selection:
        keep, rows, objective = min(self.keep, p.n_members), np.arange(p.n_rows), build(Objective, self.objective)
        balanced = objective.name == "balanced_accuracy"
        weights = balancing_weights(p.truth, p.row_weights) if balanced else p.relative_weights
        counts: dict[int, int] = {}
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
            shares = (summed + 1e-6) / (summed.sum(axis=1, keepdims=True) + 1e-6 * p.n_classes)
            log_loss = -weights @ np.log(shares[rows, p.truth])
            if objective.name == "log_loss":
                return log_loss, 0.0
            if not (balanced or objective.name == "accuracy"):
                return -objective.merit(Outcomes.of(p, shares)), log_loss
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
