"""Define the built-in selectors. Each chooses a subset of the members by forward selection."""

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
    keep: int = option(5, "The maximum number of members to keep.", minimum=1)

    def _add_greedily(self, candidates: list[int], score: Callable[[list[int], list[int]], np.ndarray]) -> Selection:
        """Add the candidate with the highest `score(chosen, candidates)`, repeatedly, until `keep` are chosen."""
        chosen: list[int] = []
        while candidates and len(chosen) < self.keep:
            best = candidates[int(np.argmax(score(chosen, candidates)))]
            chosen.append(best)
            candidates = [member for member in candidates if member != best]
        return Selection(chosen)


def _members_with_distinct_labels(p: Predictions) -> list[int]:
    """Return the members' indices, leaving out any member whose labels all equal those of an earlier member.

    Such a member adds nothing for a selector that reads only predicted classes, even if its probabilities differ.
    """
    first_with: dict[bytes, int] = {}
    for member, codes in enumerate(p.codes.T):
        first_with.setdefault(codes.tobytes(), member)
    return list(first_with.values())


def _abstention_penalty(p: Predictions, members: Sequence[int]) -> np.ndarray:
    """Return a penalty to add to each row's log-loss, in nats. It is zero unless all of `members` abstain on the row.

    mcsx counts a row that no member answers as wrong. The log-loss alone would miss this, because the model that
    combines the members still gives class probabilities for that row.
    """
    all_abstain = (p.codes[:, list(members)] < 0).all(axis=1)
    return np.log(p.n_classes) * p.relative_weights * all_abstain


def _penalised_loss(p: Predictions, fit: PoolFit) -> float:
    return fit.loss + float(_abstention_penalty(p, fit.members).sum())


def _step_reasons(p: Predictions, before: PoolFit, after: PoolFit) -> dict[str, str]:
    """Say what one step of forward selection gained, for each member that the step added."""
    added = after.members[len(before.members) :]
    fall = 1 - _penalised_loss(p, after) / _penalised_loss(p, before)
    reason = f"lowered the log-loss by {fall:.2%}" if before.members else "has the lowest log-loss alone"
    if len(added) > 1:
        reason = f"one of {len(added)} members that together {reason}"
    return {p.names[member]: reason for member in added}


@dataclass
class Stepwise(_Forward):
    """Forward selection by the log-loss of the combined probabilities. It stops when no member helps enough."""

    name = "stepwise"
    needs_classes = False
    tried_by_default = True
    least_gain: float = option(
        0.5, "A member is added only if it lowers the total log-loss of all rows by at least this many nats."
    )
    fill_to: int = option(
        0,
        "If fewer members than this are selected, add the best of the others until there are this many. Only members "
        "whose probabilities beat chance are added. More members make the combiner 'blend' more stable.",
        minimum=0,
    )

    def select(self, p: Predictions, seed: int) -> Selection:
        pool = LogLinearPool(p)
        informative = pool.informative()
        candidates = np.flatnonzero(informative).tolist()
        fit = pool.fit([])
        if not candidates:
            return Selection([int(pool.lone_gains.argmax())])
        reasons = {p.names[member]: "others were estimated to lower the log-loss more" for member in candidates}
        while candidates and len(fit.members) < self.keep:
            extended = self._extend(p, pool, fit, candidates)
            gain = _penalised_loss(p, fit) - _penalised_loss(p, extended)
            if fit.members and gain < self.least_gain * (len(extended.members) - len(fit.members)):
                reasons |= {p.names[member]: "not expected to lower the log-loss enough" for member in candidates}
                break
            reasons |= _step_reasons(p, fit, extended)
            fit = extended
            candidates = [member for member in candidates if member not in fit.members]
        # Later members can make an earlier member redundant. Drop the members whose weights are zero, unless that would
        # leave more rows unanswered.
        chosen = list(fit.members)
        useful = [member for member, weights in zip(fit.members, fit.weights, strict=True) if weights.any()]
        if useful and _abstention_penalty(p, useful).sum() == _abstention_penalty(p, chosen).sum():
            reasons |= {p.names[member]: "made redundant by later choices" for member in chosen if member not in useful}
            chosen = useful
        if p.probabilities is not None:
            ranked = np.argsort(-pool.lone_gains, kind="stable").tolist()
            others = [member for member in ranked if member not in chosen and informative[member]]
            n_missing = max(0, min(self.keep, self.fill_to) - len(chosen))
            chosen += others[:n_missing]
            reasons |= {p.names[member]: "added only to steady the probabilities" for member in others[:n_missing]}
        return Selection(chosen, reasons=reasons)

    def _extend(self, p: Predictions, pool: LogLinearPool, fit: PoolFit, candidates: list[int]) -> PoolFit:
        """Add one or more of `candidates` to the ensemble in `fit`, and return the refitted ensemble.

        Candidates are ranked by how much they would lower the log-loss, estimated with one Newton step. For a small
        ensemble the estimates are rough, so up to three top candidates are fully fitted and the best is added. For a
        large ensemble they are accurate enough to add several top candidates at once.
        """
        size = len(fit.members)
        penalty = _abstention_penalty(p, fit.members)
        unanswered = penalty > 0
        penalty_removed = penalty[unanswered] @ (p.codes[unanswered][:, candidates] >= 0)
        if size:
            gains = pool.gains(fit, candidates) + penalty_removed
        else:
            # The first member is credited only for the rows that it answers beyond the candidate that answers fewest.
            gains = pool.lone_gains[candidates] + penalty_removed - penalty_removed.min()
        ranked = [candidates[index] for index in np.argsort(-gains, kind="stable")]
        if size < 3:
            n_close = int(np.count_nonzero(gains >= 0.8 * gains.max()))
            start = fit if size else None
            fits = [pool.fit([*fit.members, member], start) for member in ranked[: np.clip(n_close, 1, 3)]]
            return min(fits, key=lambda extended: _penalised_loss(p, extended))
        n_added = min(size // 8, self.keep - size, int(np.count_nonzero(gains >= self.least_gain)))
        return pool.fit([*fit.members, *ranked[: max(1, n_added)]], fit)


@dataclass
class _ByObjective(_Forward):
    objective: Any = option("accuracy", "The score to select by: an objective's name, or a dict of name and options.")

    def check(self, plan: Plan) -> None:
        build(Objective, self.objective).check_fully(plan)


@dataclass
class TopK(_ByObjective):
    """Keep the members with the best individual scores, even if they make the same mistakes."""

    name = "top_k"
    needs_classes = False
    tuned: bool = option(False, "Whether to calibrate each member and tune its decision thresholds before scoring it.")

    def select(self, p: Predictions, seed: int) -> Selection:
        objective = build(Objective, self.objective)
        scores = np.nan_to_num(objective.sign * member_scores(p, objective, self.tuned), nan=-np.inf)
        reads_labels = objective.reads == "decisions" and not self.tuned
        candidates = _members_with_distinct_labels(p) if reads_labels else list(range(p.n_members))
        return self._add_greedily(candidates, lambda chosen, candidates: scores[candidates])


@dataclass
class _InformationCriterion(_Forward):
    """A base class for selectors that score a candidate by its relevancy, minus a penalty for redundancy.

    Relevancy is the mutual information between a member's answers and the true label. Redundancy is the mutual
    information between two members' answers.
    """

    def _penalty(self, redundancy: np.ndarray, conditional: np.ndarray) -> np.ndarray:
        """Return how much to subtract from each candidate member's score for repeating the members already chosen.

        `redundancy` is the mutual information between each candidate and each chosen member. `conditional` is that
        mutual information given the true label. Both have shape (candidates, chosen members).
        """
        raise NotImplementedError

    def select(self, p: Predictions, seed: int) -> Selection:
        pairs = count_pairs(p)

        def score(chosen: list[int], candidates: list[int]) -> np.ndarray:
            if not chosen:
                return pairs.relevancy[candidates]
            cells = np.ix_(candidates, chosen)
            penalty = self._penalty(pairs.mutual_information[cells], pairs.conditional_mutual_information[cells])
            return pairs.relevancy[candidates] - penalty

        return self._add_greedily(_members_with_distinct_labels(p), score)


@dataclass
class Mrmr(_InformationCriterion):
    """Minimum redundancy, maximum relevance (mRMR): prefer informative members that differ from those already chosen.
    A candidate's score is its mutual information with the true label, minus its mean mutual information with the
    chosen members.
    """

    name = "mrmr"

    def _penalty(self, redundancy: np.ndarray, conditional: np.ndarray) -> np.ndarray:
        return redundancy.mean(axis=1)


@dataclass
class Jmi(_InformationCriterion):
    """Joint mutual information (JMI): prefer members that are informative together with those already chosen.
    A candidate is paired with each chosen member in turn. Its score is how much these pairs tell about the true label,
    on average.
    """

    name = "jmi"
    # Audits try JMI by default because it finds members that are informative only together, which a log pool misses.
    tried_by_default = True

    def _penalty(self, redundancy: np.ndarray, conditional: np.ndarray) -> np.ndarray:
        return (redundancy - conditional).mean(axis=1)


@dataclass
class Cmim(_InformationCriterion):
    """Conditional mutual information maximisation (CMIM): prefer members that add to what each chosen member tells.
    A candidate is paired with each chosen member in turn, to measure how much it adds to that member's information
    about the true label. Its score is the smallest of these gains.
    """

    name = "cmim"

    def _penalty(self, redundancy: np.ndarray, conditional: np.ndarray) -> np.ndarray:
        return (redundancy - conditional).max(axis=1)


@dataclass
class Eq8(_InformationCriterion):
    """Forward selection of the members that tell most about the true label, judged in pairs (Brown 2009, equation 8).
    A candidate's score is its mutual information with the true label. For each chosen member, the information that the
    two share is subtracted, and the information that they share given the true label is added.
    """

    name = "eq8"

    def _penalty(self, redundancy: np.ndarray, conditional: np.ndarray) -> np.ndarray:
        return (redundancy - conditional).sum(axis=1)


@dataclass
class Greedy(_Forward):
    """Forward selection that adds, at each step, the member that most lowers a combiner's held-out loss."""

    name = "greedy"
    combiner: str = option("learned_vote", "The combiner that is used to score each candidate set of members.")
    loss: Any = option(
        "log_loss", "The objective that scores each candidate set of members. 'log_loss' is the least noisy."
    )
    shortlist: int = option(
        4,
        "How many candidate members are tested with the combiner at each step. To save time, only the most promising "
        "are tested: those estimated to improve a weighted mean of the chosen members' log-probabilities most.",
        minimum=1,
    )

    def check(self, plan: Plan) -> None:
        build(Combiner, self.combiner).check(plan)
        build(Objective, self.loss).check(plan)

    def select(self, p: Predictions, seed: int) -> Selection:
        rule = build(Combiner, self.combiner)
        objective = build(Objective, self.loss)
        pool = LogLinearPool(p)
        all_rows = np.arange(p.n_rows)
        folds = folds_of(p, 2, seed) if rule.trained else [(all_rows, all_rows)]
        parts = [(p.take_rows(training), p.take_rows(held_out)) for training, held_out in folds]
        fit = None

        def held_out_score(members: list[int]) -> float:
            total = 0.0
            for training, held_out in parts:
                fitted = rule.fitted(training.take_members(members))
                test = held_out.take_members(members)
                outcomes = Outcomes.of(test, fitted.probabilities(test), fitted.decide(test))
                total += test.n_rows * objective.merit(outcomes)
            return total

        chosen: list[int] = []
        while len(chosen) < min(self.keep, p.n_members):
            fit = pool.fit(chosen, fit)
            candidates = np.setdiff1d(range(p.n_members), chosen)
            estimated_gains = pool.gains(fit, candidates.tolist())
            shortlist = candidates[np.argsort(-estimated_gains, kind="stable")[: self.shortlist]]
            ranked = sorted(shortlist.tolist(), key=lambda member: -held_out_score([*chosen, member]))
            # One more member changes a large ensemble very little, so several are added at once to save time.
            chosen += ranked[: max(1, len(chosen) // 4)]
        return Selection(chosen[: self.keep])


@dataclass
class Caruana(_ByObjective):
    """Forward selection with replacement (Caruana et al. 2004). A member's weight is how often it was picked."""

    name = "caruana"
    steps: int = option(
        4,
        "The number of picks for each member to keep: steps=4 with keep=5 makes 20 picks. A member can be picked "
        "again, which raises its weight. If needed, the last picks go to new members, so that the example still ends "
        "with 5 different members.",
        minimum=1,
    )

    def select(self, p: Predictions, seed: int) -> Selection:
        keep = min(self.keep, p.n_members)
        rows = np.arange(p.n_rows)
        objective = build(Objective, self.objective)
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
            probabilities = (summed + 1e-6) / (summed.sum(axis=1, keepdims=True) + 1e-6 * p.n_classes)
            log_loss = -weights @ np.log(probabilities[rows, p.truth])
            if objective.name == "log_loss":
                return log_loss, 0.0
            if not (balanced or objective.name == "accuracy"):
                return -objective.merit(Outcomes.of(p, probabilities)), log_loss
            # If k classes tie on a row and one is the true class, the row counts as 1/k correct. Log-loss then decides
            # between members with equal accuracy.
            tied = tied_for_best(summed)
            return round(-weights @ (tied[rows, p.truth] / tied.sum(axis=1)), 9), log_loss

        for steps_left in range(self.steps * keep, 0, -1):
            n_missing = keep - len(counts)
            if n_missing == 0:
                allowed = sorted(counts)
            elif n_missing < steps_left:
                allowed = list(range(p.n_members))
            else:
                allowed = [member for member in range(p.n_members) if member not in counts]
            best = min(allowed, key=loss)
            total = with_member(best)
            counts[best] = counts.get(best, 0) + 1
        return Selection(list(counts), list(counts.values()))
