"""`python -m benchmarks.runtime [ensembles|cascades|latency]` prints the tables of docs/runtime.md."""

import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

import mcsx
from benchmarks.costs import TASKS
from benchmarks.harness import print_tables, real_data
from mcsx.jobs.audit.fallbacks import with_fallbacks
from mcsx.toolkit import ABSTAIN, build, overruled


def _cpu_time(work: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[float, Any]:
    start = time.process_time()
    result = work(*arguments, **options)
    return time.process_time() - start, result


def _without(p: mcsx.Predictions, names: tuple[str, ...]) -> mcsx.Predictions:
    return overruled(p, np.broadcast_to(np.isin(p.names, names), p.codes.shape), ABSTAIN)


def _log_loss(probabilities: np.ndarray, p: mcsx.Predictions) -> float:
    return float(-np.log(probabilities[np.arange(p.n_rows), p.truth].clip(1e-15)).mean())


def _losses_without(
    rule: mcsx.Recommendation, train: mcsx.Predictions, test: mcsx.Predictions, down: tuple[str, ...]
) -> list[float]:
    """Return the test log-loss with no fallback, with the saved one, and of the same combiner refitted to the rest."""
    rest = [name for name in rule.members if name not in down]
    refit = build(mcsx.Combiner, rule.combiner.config()).fitted(train.aligned(rest, train.classes))
    blanked = _without(test, down)
    ways = (replace(rule, fallbacks=None).predict_proba(blanked), rule.predict_proba(blanked))
    return [_log_loss(way, test) for way in (*ways, refit.probabilities(test.aligned(rest, train.classes)))]


def ensembles() -> Iterator[str]:
    """Take down the first kept member, and then each pair among the first three."""
    yield (
        "| data | members | all up | one down: no fallback | fallback | refit | two down: no fallback | fallback "
        "| refit | added time | file |"
    )
    yield "|---|" + "---:|" * 10
    for path in sorted(real_data("pools").glob("*.npz")):
        pool = np.load(path)
        train = mcsx.Predictions.from_probabilities(pool["probabilities"], pool["y"])
        test = mcsx.Predictions.from_probabilities(pool["test_probabilities"], pool["test_y"], train.classes)
        audit_time, audit = _cpu_time(mcsx.audit, train, objective="log_loss")
        rule = audit.recommendation
        if len(rule.members) < 3:
            continue
        one = _losses_without(rule, train, test, rule.members[:1])
        two = np.mean([_losses_without(rule, train, test, pair) for pair in combinations(rule.members[:3], 2)], axis=0)
        losses = " | ".join(f"{loss:.3f}" for loss in (_log_loss(rule.predict_proba(test), test), *one, *two))
        added, _ = _cpu_time(with_fallbacks, rule, train)
        sizes = [len(saved.to_json()) / 1000 for saved in (replace(rule, fallbacks=None), rule)]
        yield (
            f"| {path.stem} | {len(rule.members)} | {losses} | {added / (audit_time - added):.0%} "
            f"| {sizes[0]:.0f} → {sizes[1]:.0f} kB |"
        )


def cascades() -> Iterator[str]:
    """Take down the cascade's last member, and compare the test accuracies."""
    yield "| task | steps | all up | no fallback | fallback | added time | file |"
    yield "|---|" + "---:|" * 6
    for name in TASKS:
        p = mcsx.read_predictions(real_data(f"priced/{name}.csv.gz"))
        costs = pd.read_csv(real_data(f"priced/{name}-costs.csv"), index_col=0)["cost"].to_dict()
        train, test = p.take_rows(slice(p.n_rows // 2)), p.take_rows(slice(p.n_rows // 2, None))
        audit_time, audit = _cpu_time(mcsx.audit, train, costs=costs)
        rule = audit.recommendation
        plain, blanked = replace(rule, fallbacks=None), _without(test, rule.members[-1:])
        ways = (rule.predict(test), plain.predict(blanked), rule.predict(blanked))
        accuracies = " | ".join(f"{np.mean(labels == test.y):.1%}" for labels in ways)
        added, _ = _cpu_time(with_fallbacks, rule, train)
        steps = f"{len(rule.members)}{' and a standby' if rule.fallbacks.standby else ''}"
        yield (
            f"| {name} | {steps} | {accuracies} | {added / (audit_time - added):.0%} "
            f"| {len(plain.to_json()) / 1000:.0f} → {len(rule.to_json()) / 1000:.0f} kB |"
        )


def _time_per_row(classifier: Any, rows: list[Any]) -> tuple[float, float]:
    """Return the median time of the members that a row needs, and of the classifier, in milliseconds."""
    rule, models = classifier.recommendation, classifier.models
    times = []
    for row in rows:
        answers = rule.ask(models, row)
        needed = [models[name] for name, answered in zip(answers.names, answers.answered[0], strict=True) if answered]
        own = sum(_cpu_time(model.predict_proba, row)[0] for model in needed)
        times.append((own, _cpu_time(classifier.predict, row)[0] - own))
    own, extra = 1000 * np.median(times, axis=0)
    return own, own + extra


def latency() -> Iterator[str]:
    """Predict 200 rows of spambase one at a time, from a data frame and from an array."""
    from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier, RandomForestClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import train_test_split
    from sklearn.naive_bayes import BernoulliNB
    from sklearn.tree import DecisionTreeClassifier

    table = pd.read_csv(real_data("tables/spambase.csv.gz"))
    frame, y = np.log1p(table.drop(columns="class")), table["class"]
    yield "| rule | input | members' time | classifier's time | ratio | extra | target |"
    yield "|---|---|---:|---:|---:|---:|---|"
    for form, X in {"data frame": frame, "array": frame.to_numpy()}.items():
        X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=0)
        fast = {
            "linear": LogisticRegression(max_iter=500),
            "bayes": BernoulliNB(),
            "tree": DecisionTreeClassifier(min_samples_leaf=10, random_state=0),
        }
        slow = {
            "forest": RandomForestClassifier(random_state=0),
            "extra": ExtraTreesClassifier(random_state=0),
            "boosted": HistGradientBoostingClassifier(random_state=0),
        }
        models = {name: model.fit(X_train, y_train) for name, model in (fast | slow).items()}
        costs = dict.fromkeys(fast, 1) | dict.fromkeys(slow, 30)
        cases = {"ensemble": (models, {}), "ensemble of fast models": (fast, {}), "cascade": (models, {"costs": costs})}
        for case, (members, options) in cases.items():
            p = mcsx.Predictions.from_estimator(members, X_test, y_test)
            rule = mcsx.audit(p, objective="log_loss", folds=2, **options).recommendation
            own, total = _time_per_row(rule.to_classifier(members), [X_test[row : row + 1] for row in range(200)])
            verdict = "met" if total <= max(1.2 * own, own + 1) else "**missed**"
            yield (
                f"| {case}, {len(rule.members)} members | {form} | {own:.2f} ms | {total:.2f} ms | {total / own:.2f}× "
                f"| {total - own:.2f} ms | {verdict} |"
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore", mcsx.McsxWarning)
    print_tables(ensembles, cascades, latency)
