from dataclasses import dataclass, field

import numpy as np
import pytest

import mcsx
from mcsx.builtin.learners import Stump
from mcsx.builtin.objectives.standard import Accuracy
from mcsx.testing import checks_for, parametrize_with_checks


@parametrize_with_checks("mcsx")
def test_every_built_in_conforms(check):
    check()


@dataclass
class Sound(mcsx.Combiner):
    name = "sound"

    def predict(self, p):
        return p.codes[:, 0].clip(0)


@dataclass
class Exotic(Sound):
    scale: np.dtype = field(default_factory=lambda: np.dtype(float))


@dataclass
class Plain(mcsx.Metric):
    name = "plain"


@dataclass
class Thrifty(mcsx.Selector):
    name = "thrifty"
    keep: int = 3


@dataclass
class Forgetful(Sound):
    needs = ("training",)
    learned_attributes = ("best",)

    def fit(self, p):
        self.best, self.shift = p.correct.mean(axis=0).argmax(), 0

    def predict(self, p):
        return p.codes[:, self.best].clip(0) + self.shift


@dataclass
class Split(mcsx.Protocol):
    name = "split"


@dataclass
class Harm(mcsx.Attack):
    name = "harm"


def splitting(train, test, **members):
    return broken(Split, split=lambda self, rows, seed, repeat: [(train, test)], **members)


def broken(base, **members):
    return type("Broken", (base,), members)


def metric(function):
    return broken(Plain, measure=lambda self, case: {"value": function(case.predictions)})


def scribble(self, X, y, n_classes):
    X *= 2
    return Stump.prepare(self, X, y, n_classes)


BROKEN = [
    ("learned_state_survives_saving", Forgetful),
    ("learned_state_survives_saving", broken(Forgetful, get_state=lambda self: {"best": object()})),
    ("rows_are_held_out", splitting(np.arange(100), np.arange(99, 150))),
    ("rows_are_held_out", splitting(np.arange(150) < 100, np.arange(150) >= 100)),
    ("rows_are_held_out", splitting(np.arange(0, 150, 2), np.arange(1, 150, 2), uses_groups=True)),
    ("curve_starts_from_the_clean_error", broken(Harm, run=lambda self, victim, rng: victim.curve("x", [1], [30]))),
    ("curve_starts_from_the_clean_error", broken(Harm, run=lambda self, victim, rng: victim.curve("x", [0], [0.1]))),
    ("the_truth_scores_best", broken(Accuracy, direction="lower")),
    ("reads_what_it_declares", broken(Accuracy, reads="probabilities")),
    ("options_survive_hydra", Exotic),
    ("one_seed_gives_one_result", metric(lambda p: np.random.default_rng().random())),
    ("inputs_are_untouched", broken(Stump, prepare=scribble)),
    ("inputs_are_untouched", metric(lambda p: p.weights.sort() or 0)),
    ("global_random_state_is_untouched", metric(lambda p: np.random.seed(0) or 0)),  # noqa: NPY002
    ("declared_needs_suffice", broken(Sound, predict=lambda self, p: p.probabilities.sum(axis=1).argmax(axis=1))),
    ("learner_capabilities_are_true", broken(Stump, fit=lambda self, rows, w, seed: Stump.fit(self, rows, None, seed))),
    ("combiner_capabilities_are_true", broken(Sound, unanimous=True, predict=lambda self, p: 0 * p.truth)),
    ("combiner_capabilities_are_true", broken(Sound, staged=lambda self, p: p.codes)),
    ("combiner_capabilities_are_true", broken(Sound, fit=lambda self, p: None)),
    ("labels_are_valid_whatever_the_batch", broken(Sound, predict=lambda self, p: p.codes[:, 0])),
    ("labels_are_valid_whatever_the_batch", broken(Sound, predict=lambda self, p: np.arange(p.n_rows) % 2)),
    ("labels_are_valid_whatever_the_batch", broken(Sound, predict=lambda self, p: p.truth.clip(0))),
    ("row_order_changes_nothing", metric(lambda p: p.correct[:10].mean())),
    ("survives_one_member", metric(lambda p: 1 / (p.n_members - 1))),
    ("survives_identical_members", metric(lambda p: 1 / float(np.ptp(p.codes, axis=1).sum() + (p.n_members == 1)))),
    ("survives_perfect_members", metric(lambda p: 1 / float((~p.correct).sum()))),
    ("stays_within_its_budget", broken(Thrifty, select=lambda self, p, seed: mcsx.Selection(range(3)))),
    ("stays_within_its_budget", broken(Thrifty, select=lambda self, p, seed: mcsx.Selection([0] * self.keep))),
]


@pytest.mark.parametrize(("name", "cls"), BROKEN)
def test_each_check_catches_a_broken_plugin(name, cls):
    (check,) = [check for check in checks_for(cls) if check.name == name]
    with pytest.raises(AssertionError):
        check()


def test_no_check_is_without_a_broken_plugin():
    assert {check.name for check in checks_for("mcsx")} == {name for name, _ in BROKEN}


def test_the_command_passes_a_sound_plugin_and_fails_a_broken_one(cli, install):
    install(Sound, package="fine")
    install(metric(lambda p: 1 / (p.n_members - 1)), package="flawed")
    assert "8 ok, 0 failed" in cli("check", "fine").out
    assert "FAILED   metric=plain survives_one_member" in cli("check", "flawed", status=1).out
    assert "No installed plugin" in cli("check", "absent", status=2).err


def test_a_combiner_that_declares_no_state_and_cannot_be_saved_is_skipped_not_failed():
    opaque = broken(Forgetful, learned_attributes=None, fit=lambda self, p: setattr(self, "model", object()))
    (check,) = [check for check in checks_for(opaque) if check.name == "learned_state_survives_saving"]
    with pytest.raises(mcsx.testing.Skipped, match="get_state"):
        check()
