"""`python -m benchmarks.costs [services|pools|language_models]` prints the tables of docs/costs.md."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

import mcsx
from benchmarks.harness import best_time, print_tables, real_data
from mcsx.toolkit import ABSTAIN, overruled

TASKS = ("audiomnist", "ferplus", "digit", "shop", "imdb")
# Billions of active parameters, where the name does not give them. Those of the Gemini models are guesses.
SIZES = {"Mixtral": 13, "Phi-3": 3.8, "command-r": 35, "jamba": 94, "flash": 30, "pro": 200}


def _outcome(found: mcsx.Audit, test: mcsx.Predictions, costs: np.ndarray) -> tuple[float, float]:
    """Return the mean cost and the accuracy, after blanking every answer that the rule did not ask for."""
    asked = found.recommendation.consulted(test)
    blanked = overruled(test, ~asked, ABSTAIN)
    if test.confidences is not None:
        blanked = replace(blanked, confidences=np.where(asked, test.confidences, np.nan))
    labels = found.recommendation.predict(blanked)
    assert np.array_equal(labels, found.recommendation.predict(test))
    return float(np.mean(asked @ costs)), float(np.mean(labels == test.y))


def _sureness(p: mcsx.Predictions) -> np.ndarray:
    return p.confidences if p.probabilities is None else p.probabilities.max(axis=2)


def _by_hand(train: mcsx.Predictions, test: mcsx.Predictions, costs: np.ndarray, best: int) -> tuple[float, float]:
    """Find the cheapest simple cascade that matches the best member: one member, then the best if it is unsure."""

    def outcome(p: mcsx.Predictions, first: int, threshold: float) -> tuple[float, float]:
        goes_on = _sureness(p)[:, first] < threshold
        right = np.where(goes_on, p.correct[:, best], p.correct[:, first])
        return costs[first] + goes_on.mean() * costs[best] * (first != best), right.mean()

    rules = [
        (m, t) for m in range(train.n_members) for t in np.quantile(_sureness(train)[:, m], np.linspace(0, 1, 101))
    ]
    matching = [rule for rule in rules if outcome(train, *rule)[1] >= train.correct[:, best].mean()]
    return outcome(test, *min(matching, key=lambda rule: outcome(train, *rule)[0]))


def _table(tasks: dict[str, tuple[mcsx.Predictions, mcsx.Predictions, np.ndarray]]) -> Iterator[str]:
    yield "| task | saved | accuracy | the script: saved | accuracy | at the best's price: spent | accuracy |"
    yield "|---|" + "---:|" * 6
    rows = {}
    for name, (train, test, costs) in tasks.items():
        best = int(train.correct.mean(axis=0).argmax())
        matching, spending = (mcsx.audit(train, costs=costs, budget=budget, folds=2) for budget in (None, costs[best]))
        outcomes = _outcome(matching, test, costs), _by_hand(train, test, costs, best), _outcome(spending, test, costs)
        shares, gains = (np.array(outcomes) / [costs[best], 1] - [0, test.correct[:, best].mean()]).T
        rows[name] = np.column_stack([[1 - shares[0], 1 - shares[1], shares[2]], 100 * gains])
    for name, row in (rows | {"mean": np.mean(list(rows.values()), axis=0)}).items():
        yield f"| {name} | {' | '.join(f'{share:.0%} | {gain:+z.1f}' for share, gain in row)} |"


def services() -> Iterator[str]:
    tasks = {}
    for name in TASKS:
        p = mcsx.read_predictions(real_data(f"priced/{name}.csv.gz"))
        costs = pd.read_csv(real_data(f"priced/{name}-costs.csv"), index_col=0)["cost"][list(p.names)].to_numpy()
        tasks[name] = p.take_rows(slice(p.n_rows // 2)), p.take_rows(slice(p.n_rows // 2, None)), costs
    return _table(tasks)


def pools() -> Iterator[str]:
    """Price the models from 1 to 100 in equal ratios, with the best log-loss the most expensive."""
    tasks = {}
    for path in sorted(real_data("pools").glob("*.npz")):
        pool = np.load(path)
        train = mcsx.Predictions.from_probabilities(pool["probabilities"], pool["y"])
        test = mcsx.Predictions.from_probabilities(pool["test_probabilities"], pool["test_y"], train.classes)
        ranks = np.argsort(np.argsort(-mcsx.toolkit.member_scores(train, "log_loss")))
        tasks[path.stem] = train, test, np.geomspace(1, 100, train.n_members)[ranks]
    return _table(tasks)


def _size(name: str) -> float:
    known = [size for word, size in SIZES.items() if word in name]
    return known[0] if known else float(re.search(r"(?i)-(\d+)b", name)[1])


def language_models() -> Iterator[str]:
    p = mcsx.read_predictions(real_data("predictions/mmlu-pro-llm-answers.csv"))
    plain, _ = best_time(lambda: mcsx.audit(p), 2)
    priced, found = best_time(lambda: mcsx.audit(p, costs={name: _size(name) for name in p.names}), 2)
    yield from found.findings()[:3]
    yield f"It took {priced:.1f} s, {priced / plain:.2f} times the plain audit's {plain:.1f} s."


if __name__ == "__main__":
    warnings.simplefilter("ignore", mcsx.McsxWarning)
    print_tables(services, pools, language_models)
