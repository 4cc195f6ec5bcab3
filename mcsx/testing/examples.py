"""Small synthetic inputs for the conformance checks, and functions that run each kind of component on them."""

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
from mcsx.components.protocol import Trial, make_trials
from mcsx.components.registry import build, construct
from mcsx.fitting.members import FittedMembers, generate
from mcsx.jobs.run.trials import checked_measurements, measure
from mcsx.jobs.stress.attacks import checked_curve
from mcsx.maths.pooling.voting import softmax, tally
from mcsx.predictions import Predictions

# The size of the synthetic predictions. The training split and the test split each have N_ROWS rows.
N_ROWS = 150
_N_MEMBERS = 7


class Skipped(SkipTest):
    """The exception raised when a check cannot be run on a component. pytest reports it as a skipped test."""


def make_instance(cls: type[Any], **options: Any) -> Any:
    """Build a component from `cls.example`, overridden by `options`. Raise `Skipped` if a required option is unset."""
    options = cls.example | options
    for name, spec in options_of(cls).items():
        if spec.default == REQUIRED and name not in options:
            raise Skipped(f"The option '{name}' has no default. Give it a value in the class attribute `example`.")
    return construct({cls.name: cls}, cls.kind, cls.name, **options)


@dataclass
class Inputs:
    """Synthetic inputs for a check: training and test predictions, and the training rows' features and labels.

    `X` and `y` are writable, so that a check can detect a component that modifies them.
    """

    train: Predictions
    test: Predictions
    X: np.ndarray
    y: np.ndarray

    @classmethod
    def for_component(cls, component: Component, everything: bool = False) -> "Inputs":
        """Build synthetic inputs for a component.

        Optional parts, such as probabilities and features, are included only if the component lists them in `needs`.
        Set `everything` to include all optional parts.
        """
        rng = np.random.default_rng(0)
        needs = component.needs
        n_classes = 2 if "two_classes" in needs else 3
        truth = rng.permutation(np.arange(2 * N_ROWS) % n_classes)
        X = rng.normal(size=(2 * N_ROWS, 5)) + np.eye(5)[truth] * 1.5
        signal = np.eye(n_classes)[truth][:, None] * np.linspace(0.5, 2, _N_MEMBERS)[:, None]
        p = Predictions.from_probabilities(
            softmax(signal + rng.normal(size=signal.shape)),
            truth,
            weights=np.linspace(1, 1.7, _N_MEMBERS) ** 0.5,
            features=X if everything or "features" in needs else None,
            slices=np.arange(2 * N_ROWS) % 2 if everything or "slices" in needs else None,
        )
        if everything or "out_of_bag" in needs:
            p = replace(p, in_bag=np.random.default_rng(1).random(p.codes.shape) < 0.6)
        if not (everything or "probabilities" in needs):
            p = replace(p, probabilities=None)
        return cls(
            p.take_rows(np.arange(N_ROWS)),
            p.take_rows(np.arange(N_ROWS, 2 * N_ROWS)),
            X[:N_ROWS].copy(),
            truth[:N_ROWS],
        )

    def arrays(self) -> list[np.ndarray]:
        inside = [value for p in (self.train, self.test) for value in vars(p).values() if isinstance(value, np.ndarray)]
        return [self.X, self.y, *inside]


def fit_learner(learner: Learner, inputs: Inputs, weights: np.ndarray | None = None) -> Any:
    return learner.fit(learner.prepare(inputs.X, inputs.y, inputs.train.n_classes), weights, 7)


def run_metric(metric: Metric, inputs: Inputs) -> dict[str, Any]:
    """Run a metric and return its results by name: a list of rows for a table, and an array for any other result."""
    test = inputs.test
    metric.check(replace(Plan.of(test), fixed_test_set=True))
    case = Evaluation(test, build(Combiner, "vote"), inputs.train, seed=7)
    results = checked_measurements(measure(metric, case), metric)
    if "fixed_test_set" in metric.needs:
        reversed_members = test.take_members(range(test.n_members)[::-1])
        results |= checked_measurements(metric.across_trials([test, reversed_members]), metric)
    return {name: _comparable(value) for name, value in results.items()}


def _comparable(result: float | Curve | Table) -> Any:
    if isinstance(result, Table):
        return result.rows
    return np.array(result.points if isinstance(result, Curve) else result)


def rows_for(protocol: Protocol, inputs: Inputs) -> Rows:
    groups = np.arange(N_ROWS) // 5 if protocol.uses_groups else None
    n_own = N_ROWS - 50 if protocol.test_paths else N_ROWS
    return Rows(inputs.y, inputs.train.classes, groups, n_own)


def run_protocol(protocol: Protocol, inputs: Inputs) -> list[Trial]:
    return make_trials(protocol, rows_for(protocol, inputs), 7)


def victim_for(inputs: Inputs) -> Victim:
    return Victim.of(build(Combiner, "vote"), inputs.test, inputs.train, N_ROWS, 7)


def run_attack(attack: Attack, inputs: Inputs) -> AttackCurve:
    return checked_curve(attack, victim_for(inputs), np.random.default_rng(7))


def outcomes_of(p: Predictions) -> Outcomes:
    rule = build(Combiner, "vote" if p.probabilities is None else "sum")
    return Outcomes.of(p, rule.probabilities(p), rule.decide(p))


def run_component(component: Component, inputs: Inputs) -> Any:
    """Run a component on test inputs as mcsx would, and return its output in a form that tests can compare."""
    match component:
        case Combiner():
            return component.fitted(inputs.train).decide(inputs.test)
        case Selector():
            return vars(component.choose(inputs.train, 7))
        case Metric():
            return run_metric(component, inputs)
        case Objective():
            return component.merit(outcomes_of(inputs.test))
        case Learner():
            model = fit_learner(component, inputs)
            X = inputs.X[::-1] + 0.1
            codes = model.predict(X)
            probabilities = model.predict_proba(X) if component.gives_probabilities else None
            return codes, probabilities
        case Pool():
            return vars(component.load())
        case Ensemble():
            return _run_generator(component, inputs)
        case Protocol():
            return [(trial.train, trial.test) for trial in run_protocol(component, inputs)]
        case Attack():
            return vars(run_attack(component, inputs))
        case Dataset():
            data = component.load()
            return np.asarray(data.features), np.asarray(data.y)
    raise Skipped("The class must inherit from one of mcsx's base classes, such as Combiner or Metric.")


def _open_predictions(numbering: int) -> Predictions:
    """Build open answers. The seed `numbering` changes only their texts, and so the order of each row's codes."""
    rng = np.random.default_rng(0)
    shape = (2 * N_ROWS, _N_MEMBERS)
    # Each row has four possible answers, and the first is the true one.
    given = np.where(rng.random(shape) < np.linspace(0.3, 0.8, _N_MEMBERS), 0, rng.integers(1, 4, shape))
    texts = np.random.default_rng(numbering).permutation(4 * len(given)).reshape(-1, 4)
    p = Predictions.from_answers(np.take_along_axis(texts, given, 1), texts[:, 0], slices=np.arange(len(given)) % 2)
    # A tied vote may go to the lowest code, so such rows are left out.
    votes = np.sort(tally(p, p.weights))
    return p.take_rows(np.flatnonzero(votes[:, -1] > votes[:, -2]))


def run_on_open_answers(component: Combiner | Selector | Objective, numbering: int) -> np.ndarray:
    """Run a component on open answers, and return numbers that should be the same for every `numbering`."""
    p = _open_predictions(numbering)
    if unmet := component.unmet_need(Plan.of(p)):
        raise Skipped(unmet)
    match component:
        case Combiner():
            # This is the score of each member's answer.
            return np.take_along_axis(component.fitted(p).checked_support(p), p.codes, 1)
        case Selector():
            chosen = component.choose(p, 7)
            return np.append(chosen.members, chosen.apply(p).weights)
    return np.array(component.merit(outcomes_of(p)))


def _run_generator(ensemble: Ensemble, inputs: Inputs) -> Any:
    import pandas as pd

    columns = [f"x{index}" for index in range(inputs.X.shape[1])]
    classes = inputs.train.classes
    training = Training(inputs.X, inputs.y, len(classes), build(Learner, "stump"), 7, columns)
    members = generate(ensemble, training)
    n_declared = ensemble.n_members(Data(pd.DataFrame(inputs.X, columns=columns), inputs.y))
    assert len(members) <= n_declared, f"The generator declares {n_declared} members, but yields {len(members)}."
    p = FittedMembers.of(members, classes, False).predict(inputs.X, inputs.y)
    return p.codes, p.weights
