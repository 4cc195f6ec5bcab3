"""`python -m benchmarks.row_costs [long_rows|open_answers]` prints the tables of docs/costs.md for costs per row."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

import mcsx
from benchmarks.harness import print_tables, real_data
from mcsx.jobs.audit.outcome import NestedCV
from mcsx.jobs.audit.search import Search
from mcsx.jobs.audit.settings import AuditSettings
from mcsx.recommendation.api import build_recommendation
from mcsx.toolkit import ABSTAIN, overruled

# Assumed dollars per million output tokens, by the first pattern that a model's name matches. They are not quotes.
PRICES = {
    "o1-preview|opus|gpt-4-0314": 60,
    "gpt-4-turbo": 30,
    "haiku|gpt-3.5": 2,
    "4o-mini|flash|deepseek|8x7B|command-r$": 0.5,
    "Phi|Nemo": 0.1,
}
PRICE_PER_BILLION_PARAMETERS, OTHER_PRICE = 0.01, 10
PROMPT_DISCOUNT, CHARACTERS_PER_TOKEN = 0.25, 4
# The seeds of the random splits. The planner was developed on the seeds 0 to 9.
SPLITS = range(100, 120)
BUDGET_SHARES = (0.1, 0.3, 0.7)
# The two cheap models of a script and the model that settles their disagreements, or one model three times.
Script = tuple[int, int, int]


def _simulate(n_rows: int, rng: np.random.Generator) -> tuple[mcsx.Predictions, np.ndarray]:
    """Simulate three models, priced 1, 3 and 10. A quarter of the rows are hard, and three times as long."""
    y, is_hard = rng.integers(2, size=n_rows), rng.random(n_rows) < 0.25
    is_wrong = rng.random((n_rows, 3)) < np.where(is_hard[:, None], [0.45, 0.3, 0.1], 0.02)
    confidences = rng.random((n_rows, 3)) + 0.8 * ~is_hard[:, None]
    lengths = np.where(is_hard, 3, 1) * rng.lognormal(0, 0.5, n_rows)
    p = mcsx.Predictions.from_labels(y[:, None] ^ is_wrong, y, confidences=confidences)
    return p, np.outer(lengths / 1.7, [1, 3, 10])


def long_rows(n_audits: int = 60, n_rows: int = 1000, n_batches: int = 20, budget: float = 5) -> Iterator[str]:
    yield "| the audit is given | reported price | real cost | interval holds | batches over budget by 5% |"
    yield "|---|" + "---:|" * 4
    for title, by_row in ("each member's mean cost", False), ("each row's costs", True):
        records = []
        for seed in range(n_audits):
            rng = np.random.default_rng(seed)
            (p, costs), (new, new_costs) = _simulate(n_rows, rng), _simulate(n_rows * n_batches, rng)
            found = mcsx.audit(p, costs=costs if by_row else costs.mean(axis=0), budget=budget, folds=2)
            spent = (found.recommendation.consulted(new) * new_costs).reshape(n_batches, -1).sum(axis=1) / n_rows
            plan = found.pricing.recommended
            holds = (plan["price_low"] <= spent) & (spent <= plan["price_high"])
            records.append([plan["price"], spent.mean(), holds.mean(), np.mean(spent > 1.05 * budget)])
        yield "| {} | {:.2f} | {:.2f} | {:.0%} | {:.1%} |".format(title, *np.mean(records, axis=0))


def _price(name: str) -> float:
    for pattern, price in PRICES.items():
        if re.search(pattern, name, re.IGNORECASE):
            return price
    size = re.search(r"(?i)-(\d+)b", name)
    return PRICE_PER_BILLION_PARAMETERS * int(size[1]) if size else OTHER_PRICE


def _read_task(name: str) -> mcsx.Predictions:
    """Read the answers, with their costs in dollars per 1,000 questions."""
    p = mcsx.read_predictions(real_data(f"open-answers/zeroeval-{name}.csv.gz"), open=True, id="question")
    characters = pd.read_csv(real_data(f"open-answers/zeroeval-{name}-chars.csv.gz"), index_col="question").loc[p.ids]
    billed = characters[list(p.names)].fillna(0).add(PROMPT_DISCOUNT * characters["prompt_chars"], axis=0)
    return replace(p, costs=billed.to_numpy() / CHARACTERS_PER_TOKEN * [_price(model) / 1000 for model in p.names])


def _run_script(p: mcsx.Predictions, script: Script) -> tuple[float, float]:
    """Return the script's mean cost and its accuracy. No model is paid twice."""
    first, second, last = script
    agree = (p.codes[:, first] == p.codes[:, second]) & (p.codes[:, first] != ABSTAIN)
    spent = p.costs[:, list({first, second})].sum(axis=1) + (last not in script[:2]) * ~agree * p.costs[:, last]
    return spent.mean(), np.mean(np.where(agree, p.codes[:, first], p.codes[:, last]) == p.truth)


def _choose_scripts(train: mcsx.Predictions, best: int, budgets: list[float]) -> list[Script]:
    """Choose the cheapest script that matches the best model, and then the most accurate one within each budget."""
    models = range(train.n_members)
    scripts = [*((model,) * 3 for model in models), *((*pair, best) for pair in combinations(models, 2))]
    costs, accuracies = np.array([_run_script(train, script) for script in scripts]).T
    chosen = [np.where(accuracies >= accuracies[best], costs, np.inf).argmin()]
    chosen += [np.lexsort((costs, -accuracies, costs > budget))[0] for budget in budgets]
    return [scripts[index] for index in chosen]


def _choose_rules(train: mcsx.Predictions, budgets: list[float]) -> Iterator[mcsx.Recommendation]:
    """Take the audit's own steps, but skip the cross-validation for its report, which takes most of the time."""
    audit = NestedCV(train, AuditSettings())
    search = Search(audit.candidates, audit.objective, train, 0, audit.keep)
    planner = search.build_planner(train.costs, audit.keep)
    for goal in ({}, {"cautious": True}, *({"budget": budget} for budget in budgets)):
        route = replace(audit.constraints, **goal).choose_route(planner)
        yield build_recommendation(planner.to_combination(route), train, audit.objective)


def _run_rule(p: mcsx.Predictions, rule: mcsx.Recommendation) -> tuple[float, float]:
    """Return the rule's mean cost and its accuracy, after blanking every answer that it did not ask for."""
    asked = rule.consulted(p)
    return (asked * p.costs).sum(axis=1).mean(), np.mean(rule.predict(overruled(p, ~asked, ABSTAIN)) == p.y)


def _compare(p: mcsx.Predictions, seed: int) -> list[tuple[float, float]]:
    """Return the held-out cost and accuracy of the best model, of each script and of each of the audit's rules."""
    train, test = map(p.take_rows, np.array_split(np.random.default_rng(seed).permutation(p.n_rows), 2))
    best = int(train.correct.mean(axis=0).argmax())
    budgets = [share * train.costs[:, best].mean() for share in BUDGET_SHARES]
    matching, *within_budgets = _choose_scripts(train, best, budgets)
    scripts = [(best,) * 3, matching, matching, *within_budgets]
    return [*(_run_script(test, s) for s in scripts), *(_run_rule(test, r) for r in _choose_rules(train, budgets))]


def open_answers() -> Iterator[str]:
    math = _read_task("math-l5")
    without_o1 = math.take_members([not name.startswith("o1") for name in math.names])
    goals = ["match the best model", "the same, `--cautious`", *(f"budget of {share:.0%}" for share in BUDGET_SHARES)]
    yield "| task | goal | best model alone | script | audit | audit − script, in points |"
    yield "|---|---|" + "---:|" * 4
    for name, p in {"MATH": math, "MATH without o1": without_o1, "GSM8K": _read_task("gsm")}.items():
        results = np.array([_compare(p, seed) for seed in SPLITS])
        alone, *cells = (f"{accuracy:.1%} for ${cost:.2f}" for cost, accuracy in results.mean(axis=0))
        for index, goal in enumerate(goals):
            gains = 100 * (results[:, 1 + len(goals) + index, 1] - results[:, 1 + index, 1])
            gain = f"{gains.mean():+z.1f} ({gains.min():+z.1f} to {gains.max():+z.1f})"
            yield f"| {name} | {goal} | {alone} | {cells[index]} | {cells[len(goals) + index]} | {gain} |"


if __name__ == "__main__":
    warnings.simplefilter("ignore", mcsx.McsxWarning)
    print_tables(long_rows, open_answers)
