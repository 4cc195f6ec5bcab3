from types import SimpleNamespace
from urllib.error import URLError

import pytest
from scipy.sparse import csr_array
from sklearn.datasets import load_iris
from support import SMALL, UNTRACKED

import mcsx
from mcsx.components.registry import build


@pytest.mark.parametrize(("name", "shape"), [("breast_cancer", (569, 30)), ("wine", (178, 13)), ("digits", (1797, 64))])
def test_bundled_sets(name, shape):
    assert build(mcsx.Dataset, name).load().features.shape == shape


@pytest.mark.parametrize(("given", "asked"), [("61", {"data_id": 61}), ("iris", {"name": "iris", "version": "active"})])
def test_openml_by_number_or_name(cli, monkeypatch, given, asked):
    def fetch(**arguments):
        assert asked.items() <= arguments.items()
        iris = load_iris(as_frame=True)
        iris.data["size"] = (iris.data.iloc[:, 0] > 6).map({True: "big", False: None}).astype("category")
        return SimpleNamespace(data=iris.data, target=iris.target.astype(str).astype("category"))

    monkeypatch.setattr("sklearn.datasets.fetch_openml", fetch)
    cli(*SMALL, UNTRACKED, "dataset=openml", f"dataset.id={given}", "out=out")
    result = mcsx.Result.load("out")
    assert result.data["features"] == 5
    assert result.metrics["test/error"] < 0.15


def test_openml_without_a_network_gets_a_message(cli, monkeypatch, tmp_path):
    def refuse(*arguments, **options):
        raise URLError("no route")

    monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path))
    monkeypatch.setattr("sklearn.datasets._openml.urlopen", refuse)
    assert "network" in cli("dataset=openml", "dataset.id=61", status=2).err


def test_a_sparse_openml_set_loads_and_a_version_with_a_numeric_id_is_refused(cli, monkeypatch):
    def fetch(as_frame, **arguments):
        if as_frame is True:
            raise ValueError("Sparse ARFF datasets cannot be loaded with as_frame=True.")
        iris = load_iris()
        return SimpleNamespace(data=csr_array(iris.data), target=iris.target, feature_names=iris.feature_names)

    monkeypatch.setattr("sklearn.datasets.fetch_openml", fetch)
    cli(*SMALL, UNTRACKED, "dataset=openml", "dataset.id=61", "out=out")
    assert mcsx.Result.load("out").data["features"] == 4
    assert "dataset.version" in cli("dataset=openml", "dataset.id=61", "dataset.version=2", status=2).err
