"""The classifiers are logged, registered and served with MLflow."""

import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import requests
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from support import ROOT, model_server

import mcsx
from mcsx.recommendation.guarantee import Guarantee
from mcsx.results.mlflow.store import Store

IRIS = load_iris(as_frame=True)
X, Y = IRIS.data, IRIS.target_names[IRIS.target]


def guaranteed_classifier(y=Y):
    """Average two models, and accept from a probability of 0.9. Both models refuse NaN."""
    models = {"bayes": GaussianNB().fit(X, y), "logistic": LogisticRegression(max_iter=500).fit(X, y)}
    rule = mcsx.Recommendation(tuple(models), np.ones(2), np.unique(y), mcsx.toolkit.build(mcsx.Combiner, "sum"), True)
    guarantee = Guarantee("max_error", 0.02, 0.9, threshold=0.9, answer_rates=(1, 1))
    return replace(rule, guarantee=guarantee, answer_rates=np.ones(2)).to_classifier(models)


def sure_unsure_and_broken_rows():
    rows = X.loc[[0, 70, 110]]
    rows.iloc[2, 0] = np.nan
    return rows


@pytest.fixture
def registry(monkeypatch):
    """A new store that is MLflow's current one. The search for requirements, which takes seconds, finds nothing."""
    store = Store(None)
    with store.opened():
        monkeypatch.setenv("MLFLOW_TRACKING_URI", store.uri)
    monkeypatch.setattr("mlflow.models.infer_pip_requirements", lambda *arguments, **options: [])


@pytest.mark.parametrize("y", [Y, IRIS.target.to_numpy(), Y == "setosa"], ids=["text", "numbers", "booleans"])
def test_the_table_holds_what_the_separate_methods_return(y):
    for classifier in (guaranteed_classifier(y), mcsx.EnsembleClassifier(size=5).fit(X, y)):
        rows = X[::-7]
        table = classifier.predict_frame(rows)
        assert table.index.equals(rows.index)
        assert repr(table.prediction.tolist()) == repr(classifier.predict(rows).tolist())
        probabilities = table[[f"probability:{label}" for label in classifier.classes_]].to_numpy(float)
        np.testing.assert_array_equal(probabilities, classifier.predict_proba(rows))


def test_what_cannot_be_served_is_refused_before_anything_is_logged():
    with pytest.raises(mcsx.McsxError, match="to_classifier"):
        mcsx.log_model(guaranteed_classifier().recommendation, X[:2])
    with pytest.raises(ValueError, match="not fitted"):
        mcsx.log_model(mcsx.EnsembleClassifier(), X[:2])
    assert not list(Path().iterdir())


def test_a_model_that_was_logged_by_an_earlier_release_answers_as_it_did():
    served = pickle.loads((ROOT / "tests" / "formats" / "2" / "served_classifier.pickle").read_bytes())
    assert served(X.to_numpy()[[0, 55, 110]]).prediction.tolist() == [0, 1, 2]


@pytest.mark.slow
def test_a_served_rule_marks_the_deferred_and_the_degraded_rows(registry):
    logged = mcsx.log_model(guaranteed_classifier(), X[:3], registered_model_name="iris")
    request = {"dataframe_records": json.loads(sure_unsure_and_broken_rows().to_json(orient="records"))}
    with model_server("-m", "models:/iris/1", "--env-manager", "local") as address:
        reply = requests.post(f"http://{address}/invocations", json=request, timeout=60)
    rows = reply.json()["predictions"]
    assert [(row["deferred"], row["degraded"]) for row in rows] == [(False, False), (True, False), (True, True)]
    assert [row["prediction"] for row in rows] == ["setosa", "virginica", None]
    assert rows[2]["probability:setosa"] is None, "NaN is not valid JSON"
    requirements = Path(logged.artifact_path.removeprefix("file://"), "requirements.txt").read_text()
    assert f"mcsx=={mcsx.__version__}" in requirements


@pytest.mark.slow
def test_a_served_ensemble_classifier_answers_as_it_does_in_python(registry):
    features = sure_unsure_and_broken_rows().to_numpy()
    classifier = mcsx.EnsembleClassifier("bagging", "stacking", 5, learner="tree").fit(X.to_numpy(), IRIS.target)
    logged = mcsx.log_model(classifier, features[:2])
    request = {"inputs": json.loads(pd.DataFrame(features).to_json(orient="values"))}
    with model_server("-m", logged.model_uri, "--env-manager", "local") as address:
        reply = requests.post(f"http://{address}/invocations", json=request, timeout=60)
    assert reply.json() == {"predictions": classifier.predict_frame(features).to_dict("records")}
