from dataclasses import dataclass, field

import numpy as np
import pytest

import mcsx
from mcsx.builtin.combiners.trained import NaiveBayes
from mcsx.builtin.learners import Stump
from mcsx.builtin.objectives.standard import Accuracy, BalancedAccuracy
from mcsx.testing import checks_for, parametrize_with_checks


@parametrize_with_checks("mcsx")
def test_every_built_in_conforms(check):
    check()


@dataclass
class Valid(mcsx.Combiner):
    name = "valid"

    def predict(self, p):
        return p.codes[:, 0].clip(0)


@dataclass
class UnsupportedOption(Valid):
    scale: np.dtype = field(default_factory=lambda: np.dtype(float))


@dataclass
class BareMetric(mcsx.Metric):
    name = "plain"


@dataclass
class BareSelector(mcsx.Selector):
    name = "bare"
    keep: int = 3


@dataclass
class IncompleteState(Valid):
    needs = ("training",)
    learned_attributes = ("best",)

    def fit(self, p):
        self.best, self.shift = p.correct.mean(axis=0).argmax(), 0

    def predict(self, p):
        return p.codes[:, self.best].clip(0) + self.shift


@dataclass
class BareProtocol(mcsx.Protocol):
    name = "bare"


@dataclass
class BareAttack(mcsx.Attack):
    name = "bare"


def protocol_with_split(train, test, **attributes):
    return broken(BareProtocol, split=lambda self, rows, seed, repeat: [(train, test)], **attributes)


def broken(base, **attributes):
    return type("Broken", (base,), attributes)


def metric(function):
    return broken(BareMetric, measure=lambda self, case: {"value": function(case.predictions)})


def prepare_in_place(self, X, y, n_classes):
    X *= 2
    return Stump.prepare(self, X, y, n_classes)


# Each check's name, with a component that must fail that check.
BROKEN = [
    ("learned_state_survives_saving", IncompleteState),
    ("learned_state_survives_saving", broken(IncompleteState, get_state=lambda self: {"best": object()})),
    ("rows_are_held_out", protocol_with_split(np.arange(100), np.arange(99, 150))),
    ("rows_are_held_out", protocol_with_split(np.arange(150) < 100, np.arange(150) >= 100)),
    ("rows_are_held_out", protocol_with_split(np.arange(0, 150, 2), np.arange(1, 150, 2), uses_groups=True)),
    (
        "curve_starts_from_the_clean_error",
        broken(BareAttack, run=lambda self, victim, rng: victim.curve("x", [1], [30])),
    ),
    (
        "curve_starts_from_the_clean_error",
        broken(BareAttack, run=lambda self, victim, rng: victim.curve("x", [0], [0.1])),
    ),
    ("the_truth_scores_best", broken(Accuracy, direction="lower")),
    ("reads_what_it_declares", broken(Accuracy, reads="probabilities")),
    *(
        ("numbering_of_answers_changes_nothing", broken(base, needs_classes=False, **methods))
        for base, methods in [
            (Valid, {"predict": lambda self, p: p.codes.max(axis=1)}),
            (NaiveBayes, {}),
            (BalancedAccuracy, {}),
            (BareSelector, {"select": lambda self, p, seed: mcsx.Selection(p.codes[:9].sum(axis=0).argsort()[:3])}),
        ]
    ),
    ("options_survive_hydra", UnsupportedOption),
    ("one_seed_gives_one_result", metric(lambda p: np.random.default_rng().random())),
    ("inputs_are_untouched", broken(Stump, prepare=prepare_in_place)),
    ("inputs_are_untouched", metric(lambda p: p.weights.sort() or 0)),
    ("global_random_state_is_untouched", metric(lambda p: np.random.seed(0) or 0)),  # noqa: NPY002
    ("declared_needs_suffice", broken(Valid, predict=lambda self, p: p.probabilities.sum(axis=1).argmax(axis=1))),
    ("learner_capabilities_are_true", broken(Stump, fit=lambda self, rows, w, seed: Stump.fit(self, rows, None, seed))),
    ("combiner_capabilities_are_true", broken(Valid, unanimous=True, predict=lambda self, p: 0 * p.truth)),
    ("combiner_capabilities_are_true", broken(Valid, staged=lambda self, p: p.codes)),
    ("combiner_capabilities_are_true", broken(Valid, fit=lambda self, p: None)),
    ("labels_are_valid_whatever_the_batch", broken(Valid, predict=lambda self, p: p.codes[:, 0])),
    ("labels_are_valid_whatever_the_batch", broken(Valid, predict=lambda self, p: np.arange(p.n_rows) % 2)),
    ("labels_are_valid_whatever_the_batch", broken(Valid, predict=lambda self, p: p.truth.clip(0))),
    ("row_order_changes_nothing", metric(lambda p: p.correct[:10].mean())),
    ("survives_one_member", metric(lambda p: 1 / (p.n_members - 1))),
    ("survives_identical_members", metric(lambda p: 1 / float(np.ptp(p.codes, axis=1).sum() + (p.n_members == 1)))),
    ("survives_perfect_members", metric(lambda p: 1 / float((~p.correct).sum()))),
    ("stays_within_its_budget", broken(BareSelector, select=lambda self, p, seed: mcsx.Selection(range(3)))),
    ("stays_within_its_budget", broken(BareSelector, select=lambda self, p, seed: mcsx.Selection([0] * self.keep))),
]


@pytest.mark.parametrize(("name", "cls"), BROKEN)
def test_each_check_catches_a_broken_plugin(name, cls):
    (check,) = [check for check in checks_for(cls) if check.name == name]
    with pytest.raises(AssertionError):
        check()


def test_every_check_is_tested_with_a_broken_plugin():
    assert {check.name for check in checks_for("mcsx")} == {name for name, _ in BROKEN}


def test_the_command_passes_a_valid_plugin_and_fails_a_broken_one(cli, install):
    install(Valid, package="fine")
    install(metric(lambda p: 1 / (p.n_members - 1)), package="flawed")
    assert "8 ok, 0 failed" in cli("check", "fine").out
    assert "FAILED   metric=plain survives_one_member" in cli("check", "flawed", status=1).out
    assert "'absent'" in cli("check", "absent", status=2).err


def test_a_combiner_that_declares_no_state_and_cannot_be_saved_is_skipped_not_failed():
    opaque = broken(IncompleteState, learned_attributes=None, fit=lambda self, p: setattr(self, "model", object()))
    (check,) = [check for check in checks_for(opaque) if check.name == "learned_state_survives_saving"]
    with pytest.raises(mcsx.testing.Skipped, match="get_state"):
        check()
