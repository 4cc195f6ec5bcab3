import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from mcsx import EnsembleClassifier, McsxError


@pytest.mark.parametrize(
    "estimator",
    [EnsembleClassifier(), EnsembleClassifier("bagging", "log_odds", 4, learner="tree", selector="jmi", keep=3)],
)
def test_the_classifier_passes_the_scikit_learn_checks(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert len(results) > 40
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


def test_the_classifier_works_in_a_pipeline_and_a_grid_search():
    X, y = load_wine(return_X_y=True)
    X[::9, 0] = np.nan
    pipeline = make_pipeline(StandardScaler(), EnsembleClassifier(random_state=0))
    grid = {"ensembleclassifier__size": [1, 30], "ensembleclassifier__combiner": ["vote", "stacking"]}
    search = GridSearchCV(pipeline, grid, cv=2).fit(X, y)
    assert search.best_params_["ensembleclassifier__size"] == 30
    assert search.best_score_ > 0.85


def test_a_scikit_learn_classifier_serves_as_the_learner():
    X, y = load_wine(return_X_y=True)
    given, named = (
        EnsembleClassifier(size=5, learner=learner, random_state=0).fit(X, y)
        for learner in (GaussianNB(), "naive_bayes")
    )
    np.testing.assert_array_equal(given.predict_proba(X), named.predict_proba(X))


def test_a_misspelt_component_gets_a_suggestion():
    with pytest.raises(McsxError, match="Did you mean 'bagging'"):
        EnsembleClassifier("baging").fit([[0], [1]], [0, 1])
