"""The checks. Each takes a component's class, and fails with a sentence that says what to mend."""

import pickle
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from mcsx.cli.hydra.schema import through_hydra
from mcsx.components import Attack, Combiner, Component, Learner, Metric, Objective, Protocol, Selector
from mcsx.components.options import REQUIRED, options_of
from mcsx.components.registry import construct
from mcsx.errors import McsxError
from mcsx.maths.pooling.voting import softmax, winners
from mcsx.predictions import Predictions
from mcsx.predictions.edits import overruled, with_probabilities
from mcsx.recommendation.api import decoded_state, encoded_state
from mcsx.testing.examples import (
    ROWS,
    Inputs,
    Skipped,
    attacked,
    exercise,
    fit,
    instance,
    measured,
    outcomes_of,
    rows_for,
    split_up,
    victim_for,
)


def _same(one: Any, other: Any) -> bool:
    try:
        np.testing.assert_equal(one, other)
    except AssertionError:
        return False
    return True


@contextmanager
def _errors_as_failures() -> Iterator[None]:
    """Turn an `McsxError` into a failed check with the same message."""
    try:
        yield
    except McsxError as error:
        raise AssertionError(str(error)) from None


def options_survive_hydra(cls: type[Any]) -> None:
    placeholders = {name: "x" for name, spec in options_of(cls).items() if spec.default == REQUIRED}
    try:
        component = instance(cls, **{name: value for name, value in placeholders.items() if name not in cls.example})
    except McsxError:
        component = instance(cls)
    try:
        rebuilt = construct({cls.name: cls}, cls.kind, through_hydra(component))
    except Exception as error:
        raise AssertionError(
            f"options must be numbers, texts, paths, lists or dicts ({error})".splitlines()[0]
        ) from None
    assert rebuilt.config() == component.config(), f"{component.config()} comes back as {rebuilt.config()}"
    if "<locals>" in cls.__qualname__:
        raise Skipped("a class defined inside a function cannot be pickled for workers; move it to the top of a module")
    assert pickle.loads(pickle.dumps(component)).config() == component.config(), "it does not survive pickling"


def one_seed_gives_one_result(cls: type[Any]) -> None:
    component = instance(cls)
    results = [
        exercise(used, Inputs.suiting(component, everything=True)) for used in (component, component, instance(cls))
    ]
    assert all(_same(results[0], other) for other in results[1:]), (
        "the same input and seed gave two results; draw from the seed or generator that you are given"
    )


def inputs_are_untouched(cls: type[Any]) -> None:
    component = instance(cls)
    inputs = Inputs.suiting(component, everything=True)
    before = [array.copy() for array in inputs.arrays()]
    try:
        exercise(component, inputs)
    except ValueError as error:
        assert "read-only" not in str(error), "it writes into its input; work on a copy"
        raise
    assert _same(inputs.arrays(), before), "it changed its input; work on a copy"


def global_random_state_is_untouched(cls: type[Any]) -> None:
    def state() -> Any:
        return random.getstate(), np.random.get_state()  # noqa: NPY002

    component = instance(cls)
    inputs = Inputs.suiting(component, everything=True)
    exercise(component, inputs)  # A library may draw a number as it loads.
    np.random.random()  # noqa: NPY002 (so that seeding again shows)
    random.random()
    before = state()
    exercise(component, inputs)
    assert _same(state(), before), "it used or seeded the global random state; use np.random.default_rng(seed)"


def declared_needs_suffice(cls: type[Any]) -> None:
    component = instance(cls)
    exercise(component, Inputs.suiting(component, everything=True))  # A failure here is not about needs.
    try:
        exercise(component, Inputs.suiting(component))
    except (TypeError, AttributeError, ValueError, IndexError) as error:
        raise AssertionError(
            f"it fails when given only its needs, {component.needs}; declare the rest ({error!r})"
        ) from None


def learner_capabilities_are_true(cls: type[Learner]) -> None:
    learner = instance(cls)
    inputs = Inputs.suiting(learner)
    n_classes = inputs.train.n_classes
    model = fit(learner, inputs)
    assert set(np.asarray(model.predict(inputs.X)).tolist()) <= set(range(n_classes)), "predict must give class codes"
    if learner.gives_probabilities:
        # With a class missing, as in a bootstrap sample, its column must still be there.
        for fitted in (model, fit(learner, replace(inputs, y=np.maximum(inputs.y, n_classes - 2)))):
            assert hasattr(fitted, "predict_proba"), "it declares probabilities, but its model has no predict_proba"
            shares = fitted.predict_proba(inputs.X)
            assert shares.shape == (ROWS, n_classes), "predict_proba must give a column for every class"
            assert np.allclose(shares.sum(axis=1), 1, atol=1e-5), "each row of predict_proba must sum to 1"
    if learner.takes_weights:
        said = fit(learner, inputs, (inputs.y == 1).astype(float)).predict(inputs.X)
        assert (said == 1).all(), "it declares that it takes weights, but rows of weight zero have an effect"


def combiner_capabilities_are_true(cls: type[Combiner]) -> None:
    rule = instance(cls)
    inputs = Inputs.suiting(rule, everything=True)
    assert rule.trained or cls.fit is Combiner.fit, (
        'it has a fit method, which is called only with "training" among its needs'
    )
    p, fitted = inputs.test, rule.fitted(inputs.train)
    decisions = fitted.decide(p)
    assert _same(winners(fitted.checked_support(p)), decisions), "predict and support disagree"
    if not rule.trained and (staged := fitted.staged(p)) is not None:
        afresh = np.column_stack([fitted.decide(p.first(size + 1)) for size in range(p.n_members)])
        assert _same(staged, afresh), "staged differs from predict on the first members"
    if rule.unanimous:
        logits = np.random.default_rng(0).normal(size=p.known_probabilities().shape)
        logits[np.arange(p.n_rows), :, p.truth] = logits.max(axis=2) + 0.01
        assert _same(fitted.decide(with_probabilities(p, softmax(logits))), p.truth), (
            "it declares itself unanimous, but overrules members that all agree"
        )


def labels_are_valid_whatever_the_batch(cls: type[Combiner]) -> None:
    rule = instance(cls)
    inputs = Inputs.suiting(rule, everything=True)
    silent = np.random.default_rng(0).random(inputs.test.codes.shape) < np.linspace(0, 1.2, ROWS)[:, None]
    fitted = rule.fitted(inputs.train)
    for p in (inputs.test, overruled(inputs.test, silent, -1)):
        try:
            whole = fitted.decide(p)
            batches: list[Any] = [
                np.arange(ROWS)[::-1],
                np.flatnonzero(p.truth == 0),
                *([row] for row in range(0, ROWS, 15)),
            ]
            agree = all(_same(fitted.decide(p.take_rows(rows)), whole[rows]) for rows in batches)
            blind = fitted.decide(replace(p, truth=np.full(ROWS, -1)))
        except McsxError as error:
            raise AssertionError(f"{error} Members may abstain, and the truth may be unknown.") from None
        assert agree, "a row's label depends on the other rows of its batch"
        assert _same(blind, whole), "it reads the true labels of the rows that it decides"


def learned_state_survives_saving(cls: type[Combiner]) -> None:
    rule = instance(cls)
    inputs = Inputs.suiting(rule, everything=True)
    fitted, restored = rule.fitted(inputs.train), instance(cls)
    try:
        saved = encoded_state(fitted)
    except McsxError as error:
        declares_state = cls.learned_attributes is not None or cls.get_state is not Combiner.get_state
        raise (AssertionError if declares_state else Skipped)(str(error)) from None
    try:
        restored.set_state(decoded_state(saved))
        support = restored.checked_support(inputs.test)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise AssertionError(f"it fails once saved and loaded; declare all that fit learns ({error!r})") from None
    assert _same(support, fitted.checked_support(inputs.test)), "it decides otherwise once saved and loaded"


def rows_are_held_out(cls: type[Protocol]) -> None:
    protocol = instance(cls)
    inputs = Inputs.suiting(protocol)
    if not protocol.holds_out:
        return
    groups = rows_for(protocol, inputs).groups
    with _errors_as_failures():
        trials = split_up(protocol, inputs)
    for trial in trials:
        assert not np.intersect1d(trial.train, trial.test).size, "a row is in both the training and the test rows"
        if groups is not None:
            shared = np.intersect1d(groups[trial.train], groups[trial.test])
            assert not shared.size, "it declares that it uses groups, but splits one"


def curve_starts_from_the_clean_error(cls: type[Attack]) -> None:
    attack = instance(cls)
    inputs = Inputs.suiting(attack, everything=True)
    for some in (inputs, replace(inputs, train=inputs.train.first(1), test=inputs.test.first(1))):
        with _errors_as_failures():
            curve = attacked(attack, some)
        start = (curve.severity[0], curve.error[0])
        assert np.allclose(start, (0, victim_for(some).error(some.test))), "build its curve with victim.curve"
        assert attack.searches or curve.evidence != "lower bound", "it gives a lower bound; set searches = True"


def row_order_changes_nothing(cls: type[Metric]) -> None:
    metric = instance(cls)
    inputs = Inputs.suiting(metric, everything=True)
    order = np.random.default_rng(0).permutation(ROWS)
    before = measured(metric, inputs)
    after = measured(metric, replace(inputs, test=inputs.test.take_rows(order), train=inputs.train.take_rows(order)))
    assert before.keys() == after.keys(), "it gives other results when the rows are shuffled"
    for name, values in before.items():
        if isinstance(values, np.ndarray):
            assert np.allclose(values, after[name], atol=1e-7, equal_nan=True), (
                f"'{name}' changes when the rows are shuffled; if it draws rows, start from "
                "predictions.in_canonical_order()"
            )


def _survives(cls: type[Metric], members: str, degenerate: Callable[[Predictions], Predictions]) -> None:
    metric = instance(cls)
    inputs = Inputs.suiting(metric, everything=True)
    try:
        results = measured(metric, replace(inputs, train=degenerate(inputs.train), test=degenerate(inputs.test)))
    except Exception as error:
        raise AssertionError(f"it fails on {members}; give NaN for what is undefined ({error!r})") from None
    infinite = [name for name, values in results.items() if isinstance(values, np.ndarray) and np.isinf(values).any()]
    assert not infinite, f"'{infinite[0]}' is infinite on {members}; give NaN for what is undefined"


def survives_one_member(cls: type[Metric]) -> None:
    _survives(cls, "one member", lambda p: p.first(1))


def survives_identical_members(cls: type[Metric]) -> None:
    _survives(cls, "identical members", lambda p: replace(p.take_members([0, 0, 0]), names=p.names[:3]))


def survives_perfect_members(cls: type[Metric]) -> None:
    _survives(cls, "perfect members", lambda p: overruled(p, p.answered, p.truth[:, None]))


def stays_within_its_budget(cls: type[Selector]) -> None:
    for keep in (1, 3, 7, 20):
        selector = instance(cls, keep=keep)
        p = Inputs.suiting(selector, everything=True).train
        with _errors_as_failures():
            chosen = selector.choose(p, 7).apply(p)
        assert chosen.weights.shape == (chosen.n_members,), "it must give one weight for each member chosen"
        assert chosen.weights.min() >= 0, "it must not give a member a negative weight"


def the_truth_scores_best(cls: type[Objective]) -> None:
    objective = instance(cls)
    p = Inputs.suiting(objective, everything=True).test
    flawless, wrong = (outcomes_of(overruled(p, p.answered, (p.truth[:, None] + by) % p.n_classes)) for by in (0, 1))
    with _errors_as_failures():
        assert objective.merit(flawless) > objective.merit(wrong), "it prefers wrong answers; set its direction"


def reads_what_it_declares(cls: type[Objective]) -> None:
    objective = instance(cls)
    outcomes = outcomes_of(Inputs.suiting(objective, everything=True).test)
    unread = "probabilities" if objective.reads == "decisions" else "decisions"
    changed = replace(outcomes, **{unread: getattr(outcomes, unread)[::-1]})
    assert _same(objective.merit(changed), objective.merit(outcomes)), f'it reads the {unread}; set reads = "{unread}"'


_BY_KIND: dict[type[Component], list[Callable[[type[Any]], None]]] = {
    Component: [
        options_survive_hydra,
        one_seed_gives_one_result,
        inputs_are_untouched,
        global_random_state_is_untouched,
        declared_needs_suffice,
    ],
    Learner: [learner_capabilities_are_true],
    Combiner: [combiner_capabilities_are_true, labels_are_valid_whatever_the_batch, learned_state_survives_saving],
    Metric: [
        row_order_changes_nothing,
        survives_one_member,
        survives_identical_members,
        survives_perfect_members,
    ],
    Selector: [stays_within_its_budget],
    Objective: [the_truth_scores_best, reads_what_it_declares],
    Protocol: [rows_are_held_out],
    Attack: [curve_starts_from_the_clean_error],
}


def applicable(cls: type[Component]) -> list[Callable[[type[Any]], None]]:
    return [check for base, checks in _BY_KIND.items() if issubclass(cls, base) for check in checks]
