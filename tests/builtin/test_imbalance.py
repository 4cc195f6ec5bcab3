from itertools import combinations

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, precision_score, recall_score

import mcsx
from mcsx.toolkit import build


def members(sizes, leans=0.0, n_members=4, seed=0):
    """Make noisy members for classes of these sizes. The larger `leans` is, the more they favour the first class."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    one_hot = np.eye(len(sizes))
    scores = np.exp(1.5 * one_hot[y, None] + leans * one_hot[0] + rng.normal(size=(len(y), n_members, len(sizes))))
    return mcsx.Predictions.from_probabilities(scores / scores.sum(axis=2, keepdims=True), y)


def measured(p, **options):
    return build(mcsx.Metric, "imbalance", **options).measure(mcsx.Evaluation(p, build(mcsx.Combiner, "sum"), p))


@pytest.mark.parametrize(("sizes", "minority"), [((180, 20), 1), ((20, 180), 0), ((100, 15, 60, 30), 1)])
def test_the_scores_agree_with_scikit_learn_at_every_round(sizes, minority):
    p = members(sizes, leans=1)
    curves = measured(p)
    for size in range(1, 5):
        scores = p.probabilities[:, :size].mean(axis=1)
        recalls = recall_score(p.y, scores.argmax(axis=1), average=None)
        expected = {
            "g_mean": recalls.prod() ** (1 / len(sizes)),
            "minority_recall": recalls[minority],
            "minority_precision": precision_score(p.y == minority, scores.argmax(axis=1) == minority),
            "average_precision": average_precision_score(p.y == minority, scores[:, minority]),
        }
        assert {name: curves[name].y[size - 1] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(("sizes", "leans"), [((180, 20), 1), ((100, 15, 60), 1), ((180, 20), 9)])
def test_the_g_mean_agrees_with_imbalanced_learn(sizes, leans):
    peer = pytest.importorskip("imblearn.metrics")
    p = members(sizes, leans)
    expected = peer.geometric_mean_score(p.y, p.probabilities.mean(axis=1).argmax(axis=1))
    assert measured(p)["g_mean"].y[-1] == pytest.approx(expected)


def test_diversity_is_measured_on_each_class_alone():
    p = members((100, 40, 60))
    results = measured(p)
    for code, row in enumerate(results["class_diversity"].rows):
        pairs = []
        for x, z in combinations(p.correct[p.y == code].T, 2):
            a, b, c, d = (x & z).mean(), (x & ~z).mean(), (~x & z).mean(), (~x & ~z).mean()
            pairs.append([(a * d - b * c) / (a * d + b * c), b + c, d])
        assert [row["q"], row["disagreement"], row["double_fault"]] == pytest.approx(np.mean(pairs, axis=0))
        assert row["role"] == ["majority", "minority", ""][code]
        assert not row["role"] or results[f"{row['role']}_q"].y[-1] == row["q"]


class Halves(mcsx.Protocol):
    name = "halves"

    def split(self, rows, seed, repeat):
        return [(np.arange(10, 30), np.arange(10)), (np.arange(10), np.arange(10, 30))]


def test_the_minority_is_the_same_class_in_every_fold():
    # Class 1 is the smaller one, but not in the first fold. The member always answers 1.
    p = mcsx.Predictions.from_labels({"a": [1] * 30}, [0] * 2 + [1] * 10 + [0] * 18)
    assert mcsx.run(ensemble=p, metrics="imbalance", protocol=Halves()).trials["test/minority_recall"] == [1, 1]


def test_the_user_can_name_the_minority():
    p = members((100, 15, 60))
    assert [row["role"] for row in measured(p, minority="0")["class_diversity"].rows] == ["minority", "", "majority"]
    with pytest.raises(mcsx.McsxError, match="minority=7 is not one of the classes"):
        measured(p, minority=7)


@pytest.mark.filterwarnings("ignore::mcsx.McsxWarning")
def test_a_fold_without_the_minority_is_left_out_with_a_note():
    y = [0] * 25 + [1] * 5
    result = mcsx.run(ensemble=mcsx.Predictions.from_labels({"a": y}, y), metrics="imbalance", protocol=Halves())
    assert result.trials["test/g_mean"] == pytest.approx([np.nan, 1], nan_ok=True)
    assert any("no test row of the minority class '1'" in note for note in result.notes)


def test_the_report_describes_the_minority():
    sentence = "'1', has 10.0% of the test rows. The ensemble finds 0% of them (recall)"
    result = mcsx.run(ensemble=members((180, 20), leans=9), metrics="imbalance", protocol={"repeats": 1})
    assert sentence in " ".join(result.findings)


def warnings_of(sizes, leans, metrics, metric="test/error", folder=None):
    """Compare two combiners of the same members, and return the warning about a rare class, or an empty string."""
    p = members(sizes, leans)
    runs = mcsx.sweep(ensemble=p, combiner=["sum", "product"], metrics=metrics, protocol={"repeats": 1}, out=folder)
    return "".join(text for text in mcsx.compare(folder or runs, metric).findings() if text.startswith("Warning"))


@pytest.mark.parametrize(
    ("sizes", "metrics", "metric", "advice"),
    [
        ((380, 20), "default", "test/error", "again with metrics=[default,imbalance] optimize=test/g_mean"),
        ((380, 20), "imbalance", "test/error", "--metric test/g_mean, or sweep with optimize=test/g_mean"),
        ((380, 20), "imbalance", "test/g_mean", "ensemble.undersample=true"),
        ((380, 20, 30), "error", "test/error", "metrics=[default,scores] optimize=test/balanced_accuracy"),
    ],
)
def test_a_comparison_warns_if_its_best_method_ignores_a_rare_class(sizes, metrics, metric, advice):
    warning = warnings_of(sizes, 9, metrics, metric)
    assert "misses 100% of the rare class '1'" in warning
    assert advice in warning


def test_the_warning_survives_saving(tmp_path):
    assert "misses 100%" in warnings_of((380, 20), 9, "error", folder=tmp_path / "sweep")


@pytest.mark.parametrize(("sizes", "leans"), [((200, 200), 9), ((200, 150, 170), 9), ((380, 20), 0)])
def test_there_is_no_warning_if_the_classes_are_balanced_or_the_rare_one_is_found(sizes, leans):
    assert not warnings_of(sizes, leans, "error")
