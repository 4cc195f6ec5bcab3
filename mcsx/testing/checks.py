"""The conformance checks. Each check takes a component class, and fails with a message that says what to fix.

Users see the checks' function names in the output of `mcsx check` and in their test ids, so do not rename them.
"""

import pickle
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from mcsx.cli.hydra.schema import round_trip_through_hydra
from mcsx.components import Attack, Combiner, Component, Learner, Metric, Objective, Protocol, Selector
from mcsx.components.options import REQUIRED, options_of
from mcsx.components.registry import construct
from mcsx.errors import McsxError
from mcsx.maths.pooling.voting import softmax, winners
from mcsx.predictions import Predictions
from mcsx.predictions.edits import overruled, with_probabilities
from mcsx.recommendation.api import decoded_state, encoded_state
from mcsx.testing.examples import (
    N_ROWS,
    Inputs,
    Skipped,
    fit_learner,
    make_instance,
    outcomes_of,
    rows_for,
    run_attack,
    run_component,
    run_metric,
    run_on_open_answers,
    run_protocol,
    victim_for,
)


def _equal(one: Any, other: Any) -> bool:
    """Return whether two values are equal, comparing nested arrays and treating NaNs as equal."""
    try:
        np.testing.assert_equal(one, other)
    except AssertionError:
        return False
    return True


def _instance_and_inputs(cls: type[Any]) -> tuple[Any, Inputs]:
    """Build the component, and synthetic inputs that have every optional part, such as probabilities and features."""
    component = make_instance(cls)
    return component, Inputs.for_component(component, everything=True)


@contextmanager
def _errors_as_failures() -> Iterator[None]:
    try:
        yield
    except McsxError as error:
        raise AssertionError(str(error)) from None


def options_survive_hydra(cls: type[Any]) -> None:
    required = [name for name, spec in options_of(cls).items() if spec.default == REQUIRED]
    placeholders = {name: "x" for name in required if name not in cls.example}
    try:
        component = make_instance(cls, **placeholders)
    except McsxError:
        component = make_instance(cls)
    try:
        rebuilt = construct({cls.name: cls}, cls.kind, round_trip_through_hydra(component))
    except Exception as error:
        reason = str(error).partition("\n")[0]
        raise AssertionError(f"Options must be numbers, strings, paths, lists or dicts ({reason}).") from None
    assert rebuilt.config() == component.config(), (
        f"Passing through Hydra changes the options from {component.config()} to {rebuilt.config()}."
    )
    if "<locals>" in cls.__qualname__:
        raise Skipped(
            "A class defined inside a function cannot be pickled for worker processes. Move it to the top level of "
            "a module."
        )
    unpickled = pickle.loads(pickle.dumps(component))
    assert unpickled.config() == component.config(), "Pickling and unpickling changes the component's options."


def one_seed_gives_one_result(cls: type[Any]) -> None:
    component = make_instance(cls)
    results = [
        run_component(used, Inputs.for_component(component, everything=True))
        for used in (component, component, make_instance(cls))
    ]
    assert all(_equal(results[0], other) for other in results[1:]), (
        "The same input and seed gave different results. Draw random numbers only from the seed or random generator "
        "that mcsx passes in."
    )


def inputs_are_untouched(cls: type[Any]) -> None:
    component, inputs = _instance_and_inputs(cls)
    before = [array.copy() for array in inputs.arrays()]
    try:
        run_component(component, inputs)
    except ValueError as error:
        assert "read-only" not in str(error), "The component writes to a read-only input. Work on a copy."
        raise
    assert _equal(inputs.arrays(), before), "The component changed its input. Work on a copy."


def global_random_state_is_untouched(cls: type[Any]) -> None:
    def state() -> Any:
        return random.getstate(), np.random.get_state()  # noqa: NPY002

    component, inputs = _instance_and_inputs(cls)
    # Run once first, because a library may draw a random number when it is imported.
    run_component(component, inputs)
    # Advance the global state, so that a component that always sets the same seed is detected.
    np.random.random()  # noqa: NPY002
    random.random()
    before = state()
    run_component(component, inputs)
    assert _equal(state(), before), (
        "The component used or seeded the global random state. Use np.random.default_rng(seed) instead."
    )


def declared_needs_suffice(cls: type[Any]) -> None:
    component, complete_inputs = _instance_and_inputs(cls)
    # Run on complete inputs first, so that an unrelated failure is not blamed on the declared needs.
    run_component(component, complete_inputs)
    try:
        run_component(component, Inputs.for_component(component))
    except (TypeError, AttributeError, ValueError, IndexError) as error:
        raise AssertionError(
            f"The component fails when it gets only the inputs that its class lists in needs = {component.needs}. Add "
            f"the other inputs that it uses to that attribute. The error was {error!r}."
        ) from None


def learner_capabilities_are_true(cls: type[Learner]) -> None:
    learner = make_instance(cls)
    inputs = Inputs.for_component(learner)
    n_classes = inputs.train.n_classes
    model = fit_learner(learner, inputs)
    predicted = set(np.asarray(model.predict(inputs.X)).tolist())
    assert predicted <= set(range(n_classes)), "The model's predict method must return class indices, counted from 0."
    if learner.gives_probabilities:
        # A bootstrap sample can lack a class, and predict_proba must still have a column for that class.
        fewer_classes = replace(inputs, y=np.maximum(inputs.y, n_classes - 2))
        for fitted in (model, fit_learner(learner, fewer_classes)):
            assert hasattr(fitted, "predict_proba"), "gives_probabilities is True, but the model has no predict_proba."
            probabilities = fitted.predict_proba(inputs.X)
            assert probabilities.shape == (N_ROWS, n_classes), "predict_proba must return a column for every class."
            assert np.allclose(probabilities.sum(axis=1), 1, atol=1e-5), "Each row of predict_proba must sum to 1."
    if learner.takes_weights:
        codes = fit_learner(learner, inputs, (inputs.y == 1).astype(float)).predict(inputs.X)
        assert (codes == 1).all(), (
            "The learner sets takes_weights = True, but rows of weight zero still affect its model."
        )


def combiner_capabilities_are_true(cls: type[Combiner]) -> None:
    rule, inputs = _instance_and_inputs(cls)
    assert rule.trained or cls.fit is Combiner.fit, (
        'The combiner has a fit method that will never be called. Add "training" to its needs.'
    )
    p = inputs.test
    fitted = rule.fitted(inputs.train)
    decisions = fitted.decide(p)
    assert _equal(winners(fitted.checked_support(p)), decisions), (
        "The combiner's predict method must return the class to which its support method gives the highest score, but "
        "it returns another class."
    )
    if not rule.trained and (staged := fitted.staged(p)) is not None:
        expected = np.column_stack([fitted.decide(p.first(size + 1)) for size in range(p.n_members)])
        assert _equal(staged, expected), (
            "Column m of the result of staged() must equal the result of predict() on the first m + 1 members."
        )
    if rule.unanimous:
        logits = np.random.default_rng(0).normal(size=p.known_probabilities().shape)
        logits[np.arange(p.n_rows), :, p.truth] = logits.max(axis=2) + 0.01
        assert _equal(fitted.decide(with_probabilities(p, softmax(logits))), p.truth), (
            "The combiner sets unanimous = True, but when all members predict one class, it can predict another."
        )


def labels_are_valid_whatever_the_batch(cls: type[Combiner]) -> None:
    rule, inputs = _instance_and_inputs(cls)
    # Abstentions become more common from row to row, until every member abstains on the last rows.
    abstains = np.random.default_rng(0).random(inputs.test.codes.shape) < np.linspace(0, 1.2, N_ROWS)[:, None]
    fitted = rule.fitted(inputs.train)
    for p in (inputs.test, overruled(inputs.test, abstains, -1)):
        try:
            decisions = fitted.decide(p)
            batches: list[Any] = [
                np.arange(N_ROWS)[::-1],
                np.flatnonzero(p.truth == 0),
                *([row] for row in range(0, N_ROWS, 15)),
            ]
            batches_agree = all(_equal(fitted.decide(p.take_rows(rows)), decisions[rows]) for rows in batches)
            without_truth = fitted.decide(replace(p, truth=np.full(N_ROWS, -1)))
        except McsxError as error:
            raise AssertionError(
                f"{error} A combiner must also work when members give no answer, and when true labels are unknown."
            ) from None
        assert batches_agree, (
            "The decision for a row depends on the other rows in the batch. Decide each row independently."
        )
        assert _equal(without_truth, decisions), (
            "The combiner reads the true labels of the rows that it decides. Read p.truth only in fit."
        )


def learned_state_survives_saving(cls: type[Combiner]) -> None:
    rule, inputs = _instance_and_inputs(cls)
    fitted = rule.fitted(inputs.train)
    restored = make_instance(cls)
    try:
        saved = encoded_state(fitted)
    except McsxError as error:
        declares_state = cls.learned_attributes is not None or cls.get_state is not Combiner.get_state
        if declares_state:
            raise AssertionError(str(error)) from None
        raise Skipped(str(error)) from None
    try:
        restored.set_state(decoded_state(saved))
        support = restored.checked_support(inputs.test)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise AssertionError(
            "The combiner fails after it is saved and loaded. Include everything that fit learns in learned_attributes "
            f"or get_state. The error was {error!r}."
        ) from None
    assert _equal(support, fitted.checked_support(inputs.test)), (
        "The combiner's support (its class scores) changes after it is saved and loaded. Include everything that "
        "fit learns in learned_attributes or get_state."
    )


def rows_are_held_out(cls: type[Protocol]) -> None:
    protocol = make_instance(cls)
    inputs = Inputs.for_component(protocol)
    if not protocol.holds_out:
        return
    groups = rows_for(protocol, inputs).groups
    with _errors_as_failures():
        trials = run_protocol(protocol, inputs)
    for trial in trials:
        assert not np.intersect1d(trial.train, trial.test).size, "A row is in both the training and the test rows."
        if groups is not None:
            shared = np.intersect1d(groups[trial.train], groups[trial.test])
            assert not shared.size, (
                "The protocol sets uses_groups = True, but it puts rows of one group in both the training and the test "
                "set."
            )


def curve_starts_from_the_clean_error(cls: type[Attack]) -> None:
    attack, inputs = _instance_and_inputs(cls)
    one_member = replace(inputs, train=inputs.train.first(1), test=inputs.test.first(1))
    for case in (inputs, one_member):
        with _errors_as_failures():
            curve = run_attack(attack, case)
        start = (curve.severity[0], curve.error[0])
        assert np.allclose(start, (0, victim_for(case).error(case.test))), (
            "The attack's curve of error against severity (attack strength) must start at severity 0, with the error "
            "of the unattacked ensemble. In the attack's run method, build the curve with victim.curve()."
        )
        assert attack.searches or curve.evidence != "lower bound", (
            "The attack marks its error rate as a 'lower bound', which means that it searches for the worst case and "
            "may miss it. Set searches = True on its class."
        )


def row_order_changes_nothing(cls: type[Metric]) -> None:
    metric, inputs = _instance_and_inputs(cls)
    order = np.random.default_rng(0).permutation(N_ROWS)
    before = run_metric(metric, inputs)
    after = run_metric(metric, replace(inputs, test=inputs.test.take_rows(order), train=inputs.train.take_rows(order)))
    assert before.keys() == after.keys(), "The metric returns different result names when the rows are shuffled."
    for name, values in before.items():
        if isinstance(values, np.ndarray):
            assert np.allclose(values, after[name], atol=1e-7, equal_nan=True), (
                f"The result '{name}' changes when the rows are shuffled. If the metric samples rows, sample them from "
                "predictions.in_canonical_order()."
            )


def _check_degenerate_case(
    cls: type[Metric], description: str, degenerate: Callable[[Predictions], Predictions]
) -> None:
    """Check that a metric raises no error and is never infinite in an edge case, such as identical members.

    The function `degenerate` turns ordinary predictions into that edge case.
    """
    metric, inputs = _instance_and_inputs(cls)
    try:
        results = run_metric(metric, replace(inputs, train=degenerate(inputs.train), test=degenerate(inputs.test)))
    except Exception as error:
        raise AssertionError(
            f"The metric fails on {description}. Return NaN for an undefined result. The error was {error!r}."
        ) from None
    infinite = [name for name, values in results.items() if isinstance(values, np.ndarray) and np.isinf(values).any()]
    assert not infinite, f"The result '{infinite[0]}' is infinite on {description}. Return NaN if it is undefined."


def survives_one_member(cls: type[Metric]) -> None:
    _check_degenerate_case(cls, "one member", lambda p: p.first(1))


def survives_identical_members(cls: type[Metric]) -> None:
    _check_degenerate_case(cls, "identical members", lambda p: replace(p.take_members([0, 0, 0]), names=p.names[:3]))


def survives_perfect_members(cls: type[Metric]) -> None:
    _check_degenerate_case(cls, "perfect members", lambda p: overruled(p, p.answered, p.truth[:, None]))


def stays_within_its_budget(cls: type[Selector]) -> None:
    for keep in (1, 3, 7, 20):
        selector = make_instance(cls, keep=keep)
        p = Inputs.for_component(selector, everything=True).train
        with _errors_as_failures():
            chosen = selector.choose(p, 7).apply(p)
        assert chosen.weights.shape == (chosen.n_members,), "The selector must return one weight per chosen member."
        assert chosen.weights.min() >= 0, "The selector must not give a member a negative weight."


def the_truth_scores_best(cls: type[Objective]) -> None:
    objective, inputs = _instance_and_inputs(cls)
    p = inputs.test
    truth = p.truth[:, None]
    correct = outcomes_of(overruled(p, p.answered, truth))
    wrong = outcomes_of(overruled(p, p.answered, (truth + 1) % p.n_classes))
    with _errors_as_failures():
        assert objective.merit(correct) > objective.merit(wrong), (
            "The objective does not prefer correct answers to wrong ones. Check its direction attribute, which must "
            "be 'lower' for a loss and 'higher' otherwise."
        )


def reads_what_it_declares(cls: type[Objective]) -> None:
    objective, inputs = _instance_and_inputs(cls)
    outcomes = outcomes_of(inputs.test)
    unread = "probabilities" if objective.reads == "decisions" else "decisions"
    changed = replace(outcomes, **{unread: getattr(outcomes, unread)[::-1]})
    assert _equal(objective.merit(changed), objective.merit(outcomes)), (
        f"The objective's score changes when the {unread} change, but its class does not declare that it uses them. "
        f'Set the class attribute reads = "{unread}".'
    )


def numbering_of_answers_changes_nothing(cls: type[Any]) -> None:
    component = make_instance(cls)
    with _errors_as_failures():
        first, second = (run_on_open_answers(component, numbering) for numbering in (1, 2))
    is_same = first.shape == second.shape and np.allclose(first, second, atol=1e-4)
    assert is_same, (
        "The component sets needs_classes = False, but its result depends on how each row's open answers are numbered. "
        "A code means nothing in another row, so use only which members agree with each other and with the true answer."
    )


# A component gets the checks of every base class that it extends.
_CHECKS_BY_KIND: dict[type[Component], list[Callable[[type[Any]], None]]] = {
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


def applicable_checks(cls: type[Component]) -> list[Callable[[type[Any]], None]]:
    found = [check for base, checks in _CHECKS_BY_KIND.items() if issubclass(cls, base) for check in checks]
    if issubclass(cls, Combiner | Selector | Objective) and not cls.needs_classes:
        found.append(numbering_of_answers_changes_nothing)
    return found
