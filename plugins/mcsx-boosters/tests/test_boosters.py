import numpy as np
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.model_selection import train_test_split
from xgboost import XGBClassifier

import mcsx
from mcsx.testing import parametrize_with_checks

X, Y = load_wine(return_X_y=True)


@parametrize_with_checks("mcsx-boosters")
def test_conformance(check):
    check()


def test_the_learners_give_the_same_probabilities_as_the_libraries():
    options = {"n_estimators": 15, "learning_rate": 0.1, "max_depth": 6}
    pool = {"name": "heterogeneous", "learners": [{"name": name, **options} for name in ("lightgbm", "xgboost")]}
    p = mcsx.Predictions.from_estimator(mcsx.EnsembleClassifier(pool, "sum").fit(X[::2], Y[::2]), X[1::2], Y[1::2])
    for member, model in enumerate(
        [LGBMClassifier(verbose=-1, n_jobs=1, **options), XGBClassifier(n_jobs=1, **options)]
    ):
        np.testing.assert_allclose(
            p.probabilities[:, member], model.fit(X[::2], Y[::2]).predict_proba(X[1::2]), atol=1e-6
        )


@pytest.mark.parametrize("name", ["lightgbm", "xgboost"])
def test_the_learners_can_be_bagged_when_a_sample_misses_a_class(name):
    y = np.where(np.arange(len(Y)) == 0, -1, Y)
    model = mcsx.EnsembleClassifier("bagging", "sum", 8, learner={"name": name, "n_estimators": 20}, random_state=0)
    p = mcsx.Predictions.from_estimator(model.fit(X[::2], y[::2]), X[1::2], y[1::2])
    assert not p.probabilities[:, :, 0].any(axis=0).all()
    assert model.score(X[1::2], y[1::2]) > 0.85


@pytest.mark.parametrize("y", [Y, Y % 2], ids=["three classes", "two"])
@pytest.mark.parametrize(
    "model",
    [
        LGBMClassifier(verbose=-1, n_jobs=1),
        LGBMClassifier(verbose=-1, n_jobs=1, early_stopping_round=2, learning_rate=0.5),
        XGBClassifier(n_jobs=1),
        XGBClassifier(n_jobs=1, early_stopping_rounds=2),
    ],
    ids=["lightgbm", "lightgbm stopped", "xgboost", "xgboost stopped"],
)
def test_the_product_of_the_stages_is_the_model(model, y):
    X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
    model = clone(model).fit(X_train, y_train, eval_set=[(X_test, y_test)])
    p = mcsx.Predictions.from_estimator(model, X_test, y_test)
    product = p.probabilities.prod(axis=1)
    assert p.stages
    assert p.n_members > 2
    np.testing.assert_allclose(product / product.sum(axis=1, keepdims=True), model.predict_proba(X_test), atol=1e-5)


@pytest.mark.parametrize("y", [Y, Y % 2], ids=["three classes", "two"])
@pytest.mark.parametrize(
    "model",
    [LGBMClassifier(n_estimators=5), XGBClassifier(n_estimators=5), CatBoostClassifier(iterations=5, depth=2)],
    ids=["lightgbm", "xgboost", "catboost"],
)
def test_as_a_generator_a_booster_gives_its_own_predictions_and_leaves_no_trace(model, y, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    wrapped = mcsx.EnsembleClassifier(model, "usual", random_state=0).fit(X[::2], y[::2])
    own = wrapped.members_.models[0].fitted.estimator
    assert wrapped.member_predictions(X, y).n_members == 5
    np.testing.assert_array_equal(wrapped.predict(X), own.predict(X).ravel())
    np.testing.assert_allclose(wrapped.predict_proba(X), own.predict_proba(X), atol=1e-5)
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")


def test_catboost_gets_a_seed_from_the_run():
    model = CatBoostClassifier(iterations=3, depth=2)
    fits = [mcsx.EnsembleClassifier(model, "usual", random_state=seed).fit(X, Y).predict_proba(X) for seed in (0, 0, 1)]
    assert np.array_equal(fits[0], fits[1])
    assert not np.array_equal(fits[0], fits[2])


def test_a_booster_that_is_not_a_sum_of_stages_is_refused_unless_it_is_kept_whole():
    params = {"objective": "multiclassova", "n_estimators": 3}
    booster = {"name": "sklearn", "path": "lightgbm.LGBMClassifier", "params": params}
    with pytest.raises(mcsx.McsxError, match="ensemble.whole=true"):
        mcsx.EnsembleClassifier(booster, "usual").fit(X, Y)
    assert mcsx.EnsembleClassifier(booster | {"whole": True}, "usual").fit(X, Y).score(X, Y) > 0.9
