"""`python -m benchmarks.guarantees [NAME ...]` prints the tables of docs/guarantees.md.

The table `pools` needs `pip install mapie`, which nothing else does.
"""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from scipy import special

import mcsx
from benchmarks.harness import print_tables, real_data
from mcsx.jobs.audit.outcome import NestedCV
from mcsx.jobs.audit.search import Search
from mcsx.jobs.audit.settings import AuditSettings
from mcsx.jobs.consensus.guaranteeing import guarantee_rule
from mcsx.jobs.guarantee.calibration import Calibration, GuaranteeSettings, Promise, split_rows
from mcsx.maths.stats.uncertainty import risks
from mcsx.predictions.panel import Panel
from mcsx.recommendation.api import build_recommendation

N_DATA_SETS = 200
POOLS = ("credit-g", "ionosphere", "letter-H", "mfeat-mor", "satimage", "spambase", "vehicle", "vowel")
LIMITS = (0.01, 0.02, 0.05, 0.1)
N_SPLITS = 3


def _quietly(job: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    with warnings.catch_warnings(action="ignore"):
        return job(*arguments, **options)


@dataclass(frozen=True)
class Scenario:
    """Four members that see a row's true log-odds through noise, and the job that is asked for a guarantee."""

    title: str
    options: dict[str, Any]
    n_rows: int = 1500
    # A rule's true risk is its mean over this many new rows, each with a known chance of being positive.
    n_new_rows: int = 10_000
    labels_only: bool = False
    grouped: bool = False
    consensus: bool = False

    def draw(self, n_rows: int, rng: np.random.Generator) -> tuple[mcsx.Predictions, np.ndarray]:
        """Return predictions with true labels, and each row's chance of being positive."""
        # A group's rows are copies. Large groups are harder, so counting each group once would understate the risk.
        sizes = rng.choice([2, 8], n_rows) if self.grouped else np.ones(n_rows, dtype=int)
        log_odds = rng.normal(-1, np.where(sizes > 2, 4, 6))
        seen = log_odds[:, None] + rng.normal(size=(n_rows, 4)) * [2, 3, 3, 4]
        y = (rng.random(n_rows) < special.expit(log_odds)).astype(int)
        groups = np.repeat(np.arange(n_rows), sizes)[:n_rows]
        if self.labels_only:
            p = mcsx.Predictions.from_labels((seen[groups] > 0).astype(int), y[groups])
        else:
            p = mcsx.Predictions.from_probabilities(special.expit(seen[groups]), y[groups])
        return (replace(p, groups=groups) if self.grouped else p), special.expit(log_odds[groups])

    def saved_rule(self, p: mcsx.Predictions, seed: int) -> mcsx.Recommendation:
        """Take the job's own steps, but skip the cross-validation for its report, which takes most of the time."""
        if self.consensus:
            promise, sampled = GuaranteeSettings(**self.options).promise(), np.ones(p.n_rows, dtype=bool)
            return guarantee_rule(Panel.of(p), sampled, promise, seed, {}).recommended.rule
        audit = NestedCV(p, AuditSettings(seed=seed, **self.options))
        search = Search(audit.candidates, audit.objective, audit.p, seed)
        if audit.constraints:
            planner = search.build_planner(audit.constraints.row_costs(search.training), audit.keep)
            chosen = planner.to_combination(audit.constraints.choose_route(planner))
        else:
            chosen = search.recommend()
        return audit.calibration.outcome(build_recommendation(chosen, audit.p, audit.objective)).recommended.rule

    def trial(self, seed: int) -> tuple[bool, float]:
        """Return whether the saved rule breaks its guarantee, and its true share automated or its true precision."""
        rng = np.random.default_rng(seed)
        p, _ = self.draw(self.n_rows, rng)
        rule = _quietly(self.saved_rule, p, seed)
        new, chance = self.draw(self.n_new_rows, rng)
        is_accepted, is_flagged = rule.accepts(new), rule.predict(new, warn_deferred=False) == 1
        if not is_accepted.any():
            return False, 0.0
        if "min_recall" in self.options:
            return chance[is_flagged].sum() < self.options["min_recall"] * chance.sum(), chance[is_flagged].mean()
        error = np.where(is_flagged, 1 - chance, chance)[is_accepted].mean()
        return error > self.options["max_error"], is_accepted.mean()


SCENARIOS = (
    Scenario("error of 5%", {"max_error": 0.05}),
    Scenario("error of 5%, labels only (many ties)", {"max_error": 0.05}, labels_only=True),
    Scenario("error of 5%, with costs", {"max_error": 0.05, "costs": [8, 2, 2, 1]}),
    Scenario("error of 5%, consensus", {"max_error": 0.05}, labels_only=True, consensus=True),
    Scenario("error of 5%, groups", {"max_error": 0.05}, 6000, grouped=True),
    Scenario("recall of 90%", {"min_recall": 0.9}),
    # Only the positive groups tell the true recall, so it takes more new rows.
    Scenario("recall of 90%, groups", {"min_recall": 0.9}, 6000, 100_000, grouped=True),
)


def validity() -> Iterator[str]:
    yield "| guarantee | rows | fails on | mean share automated, or precision |\n|---|---:|---:|---:|"
    for scenario in SCENARIOS:
        failed, achieved = np.mean(Parallel(-1)(delayed(scenario.trial)(seed) for seed in range(N_DATA_SETS)), axis=0)
        yield f"| {scenario.title} | {scenario.n_rows:,} | {failed:.1%} | {achieved:.0%} |"


def _best_member(probabilities: np.ndarray, y: np.ndarray) -> int:
    """Return the member with the lowest area under its curve of error against share automated."""
    sure, is_right = probabilities.max(axis=2), probabilities.argmax(axis=2) == y[:, None]
    return int(np.argmin([risks(*member).mean() for member in zip(sure.T, is_right.T, strict=True)]))


def _mapie_share(data: Any, limit: float, method: str, choosing: np.ndarray, testing: np.ndarray) -> float:
    """Choose a member on some rows and calibrate it with MAPIE. Return the share of the test rows that it automates."""
    from mapie.risk_control import BinaryClassificationController

    probabilities, y = data["probabilities"].astype(float), np.unique(data["y"], return_inverse=True)[1]
    best = _best_member(probabilities[choosing], y[choosing])
    # The precision of "accept this row", as a prediction of "the member is right", is the accuracy on accepted rows.
    sure, is_right = probabilities[:, best].max(axis=1), probabilities[:, best].argmax(axis=1) == y
    scores = np.column_stack([1 - sure, sure])
    # MAPIE's default grid ends at 0.99, which is too low for a confident member.
    grid = np.unique(np.quantile(sure, np.arange(100) / 100, method="lower"))
    controller = BinaryClassificationController(
        lambda x: x, "precision", 1 - limit, list_predict_params=grid, fwer_method=method
    )
    if method == "split_fixed_sequence":
        controller.learn_fixed_sequence_order(scores[choosing], is_right[choosing], np.logspace(-25, 0, 200), True)
    _quietly(controller.calibrate, scores[testing], is_right[testing])
    threshold = min(controller.valid_predict_params, default=np.inf)
    return np.mean(data["test_probabilities"][:, best].astype(float).max(axis=1) >= threshold)


def _shares_automated(pool: str, seed: int) -> np.ndarray:
    """Return the share of the test rows that mcsx and three uses of MAPIE automate, as a mean over the limits."""
    data = dict(np.load(real_data(f"pools/{pool}.npz")))
    names, rows = data["names"].tolist(), np.arange(len(data["y"]))
    p = mcsx.Predictions.from_probabilities(data["probabilities"], data["y"], names=names)
    test = mcsx.Predictions.from_probabilities(data["test_probabilities"], None, p.classes, names=names)
    fitting, held_back = split_rows(rows, seed)
    # The limit changes only the threshold, so one audit serves them all.
    chosen = _quietly(mcsx.audit, p, max_error=max(LIMITS), seed=seed).recommendation
    shares = []
    for limit in LIMITS:
        calibration = Calibration(Promise("max_error", limit, 0.9), p.take_rows(fitting), p.take_rows(held_back), seed)
        shares.append(
            [
                calibration.outcome(chosen).recommended.rule.accepts(test).mean(),
                _mapie_share(data, limit, "bonferroni_holm", fitting, held_back),
                _mapie_share(data, limit, "split_fixed_sequence", fitting, held_back),
                # Choosing the member on its own calibration rows voids MAPIE's guarantee, but many users would do it.
                _mapie_share(data, limit, "bonferroni_holm", rows, rows),
            ]
        )
    return np.mean(shares, axis=0)


def pools() -> Iterator[str]:
    yield "| pool | mcsx | MAPIE, Holm | MAPIE, fixed sequence | MAPIE, Holm, no split |\n|---|---:|---:|---:|---:|"
    means = {}
    for pool in POOLS:
        trials = (delayed(_shares_automated)(pool, seed) for seed in range(N_SPLITS))
        means[pool] = np.mean(Parallel(-1)(trials), axis=0)
        yield f"| {pool} | {' | '.join(f'{share:.1%}' for share in means[pool])} |"
    yield f"| mean | {' | '.join(f'{share:.1%}' for share in np.mean(list(means.values()), axis=0))} |"


if __name__ == "__main__":
    print_tables(validity, pools)
