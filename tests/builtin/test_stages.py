"""Gradient boosting, and other generators that set their members' targets."""

from dataclasses import dataclass

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from support import check_stages_multiply_to

import mcsx
from mcsx import McsxError, Predictions, toolkit
from mcsx.fitting.members import generate, is_sequential, predictions_to_learn_from

TABLES = {2: load_breast_cancer(return_X_y=True), 3: load_wine(return_X_y=True)}


@pytest.mark.parametrize(
    ("model", "classes"),
    [
        *(
            (kind(), classes)
            for kind in (GradientBoostingClassifier, HistGradientBoostingClassifier)
            for classes in TABLES
        ),
        (GradientBoostingClassifier(loss="exponential", n_estimators=20), 2),
        (GradientBoostingClassifier(learning_rate=1, n_iter_no_change=3, random_state=0), 3),
        (mcsx.EnsembleClassifier("gradient_boosting", "product", size=10), 3),
    ],
)
def test_the_product_of_the_stages_is_the_model(model, classes):
    check_stages_multiply_to(model, *TABLES[classes])


def training(classes=2):
    return mcsx.Training(*TABLES[classes], classes, toolkit.build(mcsx.Learner, "stump"), 0)


def test_each_stage_matches_the_newton_step_of_xgboost():
    xgboost = pytest.importorskip("xgboost")
    X, y = TABLES[2]
    stages = generate(toolkit.build(mcsx.Ensemble, "gradient_boosting", size=10, max_depth=1), training())
    plain = {"reg_lambda": 0, "min_child_weight": 0, "tree_method": "exact", "base_score": y.mean(), "n_jobs": 1}
    peer = xgboost.XGBClassifier(n_estimators=10, max_depth=1, learning_rate=0.1, **plain).fit(X, y)
    assert sum(stage.training_scores for stage in stages) == pytest.approx(
        peer.predict(X, output_margin=True), abs=1e-4
    )


def test_the_error_falls_by_round_and_other_combiners_get_a_note():
    options = {"ensemble": {"name": "gradient_boosting", "size": 20}, "dataset": "wine", "protocol": "holdout"}
    product, usual, vote = (mcsx.run(combiner=rule, **options) for rule in ("product", "usual", "vote"))
    errors = product.curves["test/error"].mean
    assert len(errors) == 20
    assert errors[-1] < 0.1 < errors[0]
    assert usual.curves["test/error"].mean[-1] == errors[-1]
    assert [any("stages" in note for note in run.notes) for run in (product, usual, vote)] == [False, False, True]


@dataclass
class Flipping(mcsx.Ensemble):
    name = "flipping"
    size: int = 4
    share: float = 1.0

    def generate(self, training):
        for index in range(self.size):
            flipped = training.rng(index).random(len(training.y)) < self.share
            yield training.member(index, labels=np.where(flipped, 1 - training.y, training.y))


@dataclass
class Prefitted(mcsx.Ensemble):
    name = "prefitted"
    size: int = 2

    def generate(self, training):
        for index in range(self.size):
            model = LogisticRegression().fit(training.features[:, [index]], training.y)
            yield training.member(index, view=np.array([index]), model=model)


def test_members_and_their_inner_fold_clones_fit_the_labels_that_they_are_given():
    members, y = generate(Flipping(), training()), TABLES[2][1]
    clones = predictions_to_learn_from(Flipping(), members, np.arange(2), True, None)
    assert np.mean(members[0].training_codes == y) < 0.15
    assert clones.correct.mean() < 0.15


@pytest.mark.parametrize(
    ("ensemble", "sequential"),
    [(Flipping(), False), (Prefitted(), True), (toolkit.build(mcsx.Ensemble, "gradient_boosting", size=3), True)],
)
def test_generators_whose_targets_or_models_can_leak_labels_are_sequential(ensemble, sequential):
    assert is_sequential(ensemble, generate(ensemble, training())) == sequential


def test_a_generator_may_fit_its_own_models():
    assert mcsx.run(ensemble=Prefitted(), combiner="stacking", protocol="holdout").metrics["test/error"] < 0.2


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        ({"labels": np.full(178, 0.5)}, "labels=.*0 to 2.*scores="),
        ({"scores": np.zeros(178)}, r"shape \(178, 3\)"),
        ({"labels": np.zeros(178), "scores": np.zeros((178, 3))}, "labels=, scores= and model="),
    ],
)
def test_unusable_targets_get_a_message(targets, message):
    with pytest.raises(McsxError, match=message):
        training(3).member(0, **targets)


def test_stage_scores_that_do_not_reproduce_the_model_are_refused(install):
    X, y = TABLES[2]
    install(mcsx_stage_scores=lambda estimator, X: np.zeros((len(X), 3)))
    with pytest.raises(McsxError, match="LogisticRegression.*stages"):
        Predictions.from_estimator(LogisticRegression().fit(X[:, :2], y), X[:, :2], y)
