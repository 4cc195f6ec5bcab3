"""Small inputs for the checks, and one way to exercise each kind of component."""

from dataclasses import dataclass, replace
from typing import Any
from unittest import SkipTest

import numpy as np

from mcsx.components import (
    Attack,
    AttackCurve,
    Combiner,
    Component,
    Curve,
    Data,
    Dataset,
    Ensemble,
    Evaluation,
    Learner,
    Metric,
    Objective,
    Outcomes,
    Plan,
    Pool,
    Protocol,
    Rows,
    Selector,
    Table,
    Training,
    Victim,
)
from mcsx.components.options import REQUIRED, options_of
from mcsx.components.protocol import Trial, trials_of
from mcsx.components.registry import build, construct
from mcsx.fitting.members import FittedMembers, generate
from mcsx.jobs.run.trials import checked_measurements, measure
from mcsx.jobs.stress.attacks import checked_curve
from mcsx.maths.pooling.voting import softmax
from mcsx.predictions import Predictions

ROWS = 150
_MEMBERS = 7


class Skipped(SkipTest):
    """The check cannot be tried on this component. pytest reports it as a skip."""


def instance(cls: type[Any], **options: Any) -> Any:
    if lacking := [
        n for n, spec in options_of(cls).items() if spec.default == REQUIRED and n not in cls.example | options
    ]:
        raise Skipped(f"give a value for '{lacking[0]}' in the class attribute `example`")
    return construct({cls.name: cls}, cls.kind, cls.name, **{**cls.example, **options})


@dataclass
class Inputs:
    """What a component declares that it needs, and no more. The arrays are writable, to catch one that writes."""

    train: Predictions
    test: Predictions
    X: np.ndarray
    y: np.ndarray

    @classmethod
    def suiting(cls, component: Component, everything: bool = False) -> "Inputs":
        rng, needs = np.random.default_rng(0), component.needs
        n_classes = 2 if "two_classes" in needs else 3
        truth = rng.permutation(np.arange(2 * ROWS) % n_classes)
        X = rng.normal(size=(2 * ROWS, 5)) + np.eye(5)[truth] * 1.5
        signal = np.eye(n_classes)[truth][:, None] * np.linspace(0.5, 2, _MEMBERS)[:, None]
        p = Predictions.from_probabilities(
            softmax(signal + rng.normal(size=signal.shape)),
            truth,
            weights=np.linspace(1, 1.7, _MEMBERS) ** 0.5,
            features=X if everything or "features" in needs else None,
            slices=np.arange(2 * ROWS) % 2 if everything or "slices" in needs else None,
        )
        if everything or "out_of_bag" in needs:
            p = replace(p, in_bag=np.random.default_rng(1).random(p.codes.shape) < 0.6)
        if not (everything or "probabilities" in needs):
            p = replace(p, probabilities=None)
        return cls(
            p.take_rows(np.arange(ROWS)),
            p.take_rows(np.arange(ROWS, 2 * ROWS)),
            X[:ROWS].copy(),
            truth[:ROWS],
        )

    def arrays(self) -> list[np.ndarray]:
        inside = [value for p in (self.train, self.test) for value in vars(p).values() if isinstance(value, np.ndarray)]
        return [self.X, self.y, *inside]


def fit(learner: Learner, inputs: Inputs, weights: np.ndarray | None = None) -> Any:
    return learner.fit(learner.prepare(inputs.X, inputs.y, inputs.train.n_classes), weights, 7)


def measured(metric: Metric, inputs: Inputs) -> dict[str, Any]:
    """Each result as an array, or a table's rows."""
    test = inputs.test
    metric.check(replace(Plan.of(test), fixed_test_set=True))
    results = checked_measurements(
        measure(metric, Evaluation(test, build(Combiner, "vote"), inputs.train, seed=7)), metric
    )
    if "fixed_test_set" in metric.needs:
        results |= checked_measurements(
            metric.across_trials([test, test.take_members(range(test.n_members)[::-1])]), metric
        )
    return {
        name: value.rows if isinstance(value, Table) else np.array(value.points if isinstance(value, Curve) else value)
        for name, value in results.items()
    }


def rows_for(protocol: Protocol, inputs: Inputs) -> Rows:
    groups = np.arange(ROWS) // 5 if protocol.uses_groups else None
    n_own = ROWS - 50 if protocol.test_paths else ROWS
    return Rows(inputs.y, inputs.train.classes, groups, n_own)


def split_up(protocol: Protocol, inputs: Inputs) -> list[Trial]:
    return trials_of(protocol, rows_for(protocol, inputs), 7)


def victim_for(inputs: Inputs) -> Victim:
    return Victim.of(build(Combiner, "vote"), inputs.test, inputs.train, ROWS, 7)


def attacked(attack: Attack, inputs: Inputs) -> AttackCurve:
    return checked_curve(attack, victim_for(inputs), np.random.default_rng(7))


def outcomes_of(p: Predictions) -> Outcomes:
    rule = build(Combiner, "vote" if p.probabilities is None else "sum")
    return Outcomes.of(p, rule.probabilities(p), rule.decide(p))


def exercise(component: Component, inputs: Inputs) -> Any:
    """Use the component as a run would, and return what it gave."""
    match component:
        case Combiner():
            return component.fitted(inputs.train).decide(inputs.test)
        case Selector():
            return vars(component.choose(inputs.train, 7))
        case Metric():
            return measured(component, inputs)
        case Objective():
            return component.merit(outcomes_of(inputs.test))
        case Learner():
            model = fit(component, inputs)
            X = inputs.X[::-1] + 0.1
            return model.predict(X), model.predict_proba(X) if component.gives_probabilities else None
        case Pool():
            return vars(component.load())
        case Ensemble():
            return _generated(component, inputs)
        case Protocol():
            return [(trial.train, trial.test) for trial in split_up(component, inputs)]
        case Attack():
            return vars(attacked(component, inputs))
        case Dataset():
            data = component.load()
            return np.asarray(data.features), np.asarray(data.y)
    raise Skipped("it is of no known kind")


def _generated(ensemble: Ensemble, inputs: Inputs) -> Any:
    import pandas as pd

    columns, classes = [f"x{place}" for place in range(inputs.X.shape[1])], inputs.train.classes
    training = Training(inputs.X, inputs.y, len(classes), build(Learner, "stump"), 7, columns)
    members, planned = (
        generate(ensemble, training),
        ensemble.n_members(Data(pd.DataFrame(inputs.X, columns=columns), inputs.y)),
    )
    assert len(members) <= planned, f"it declares {planned} members but yields {len(members)}"
    p = FittedMembers.of(members, classes, False).predict(inputs.X, inputs.y)
    return p.codes, p.weights
