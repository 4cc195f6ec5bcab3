from itertools import combinations

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score, mutual_info_score
from support import labelled

import mcsx
from mcsx import Predictions
from mcsx.maths import kernels
from mcsx.maths.diversity.classical import diversity_by_round, right_counts
from mcsx.maths.diversity.pairs import count_pairs


# The first two cases use bit planes. The last two use histograms, with fewer and with more cells than rows.
@pytest.mark.parametrize(("rows", "classes", "abstain"), [(333, 2, 0), (700, 3, 0.1), (3000, 12, 0), (400, 150, 0.1)])
def test_pairwise_measures_agree_with_scikit_learn(rows, classes, abstain):
    p = labelled(rows, 10, classes, abstain=abstain)
    result = mcsx.pairwise(p)
    for i, j in [(0, 1), (9, 2), (4, 4)]:
        one, other = p.codes[:, i], p.codes[:, j]
        given = sum(np.mean(p.y == c) * mutual_info_score(one[p.y == c], other[p.y == c]) for c in p.classes)
        assert result["mutual_information"][i, j] == pytest.approx(mutual_info_score(one, other) / np.log(2), abs=1e-11)
        assert result["conditional_mutual_information"][i, j] == pytest.approx(given / np.log(2), abs=1e-11)
        assert result["kappa"][i, j] == pytest.approx(cohen_kappa_score(one, other))
        assert result["label_disagreement"][i, j] == pytest.approx(np.mean(one != other))
        assert result["double_fault"][i, j] == pytest.approx(np.mean((one != p.truth) & (other != p.truth)))


def test_members_that_give_few_of_many_classes_are_counted_correctly():
    rng = np.random.default_rng(0)
    y, answers = rng.integers(20, size=4000), rng.integers(-1, 4, (8, 2))
    codes = np.where((y[:, None] < 10) ^ (rng.random((4000, 8)) < 0.2), answers[:, 0], answers[:, 1])
    p = Predictions.from_labels(np.where(codes < 0, np.nan, codes), y)
    result = count_pairs(p)
    for i, j in combinations(range(8), 2):
        assert result.mutual_information[i, j] == pytest.approx(
            mutual_info_score(*codes.T[[i, j]]) / np.log(2), abs=1e-11
        )
        assert result.both_right[i, j] == np.sum(p.correct[:, i] & p.correct[:, j])
        assert result.same_label[i, j] == np.sum(codes[:, i] == codes[:, j])


def test_correctness_measures_agree_with_deslib():
    from deslib.util import diversity as peer

    p = labelled(200, 4, 3)
    result = mcsx.pairwise(p)
    for name, measure in [
        ("q", peer.Q_statistic),
        ("rho", peer.correlation_coefficient),
        ("disagreement", peer.disagreement_measure),
    ]:
        assert result[name][0, 3] == pytest.approx(measure(p.truth, p.codes[:, 0], p.codes[:, 3]))


@pytest.mark.parametrize("members", [2, 5, 6])
def test_ensemble_measures_agree_with_their_definitions(members):
    p = labelled(150, members, 3, abstain=0.1)
    right, m, mean = p.correct.sum(axis=1), members, p.correct.mean()
    ita = np.mean([mutual_info_score(codes, p.y) for codes in p.codes.T]) / np.log(2)
    itd = np.log(2) / np.mean([mutual_info_score(a, b) for a, b in combinations(p.codes.T, 2)])
    failures = np.bincount(m - right, minlength=m + 1) / p.n_rows
    counts = np.arange(m + 1)
    expected = {
        "kohavi_wolpert": np.mean(right * (m - right)) / m**2,
        "interrater_agreement": 1 - np.mean(right * (m - right)) / (m * (m - 1) * mean * (1 - mean)),
        "entropy": np.minimum(right, m - right).mean() / (m // 2),
        "difficulty": np.var(right / m),
        "generalized": 1 - (failures @ (counts * (counts - 1)) / (m * (m - 1))) / (failures @ counts / m),
        "coincident_failure": np.mean(right[right < m] / (m - 1)),
        "disagreement": np.mean([np.mean(a != b) for a, b in combinations(p.correct.T, 2)]),
        "ita": ita,
        "itd": itd,
        "its": (1 + ita) ** 3 * (1 + itd),
    }
    result = mcsx.diversity(p)
    assert {name: result[name] for name in expected} == pytest.approx(expected)


def test_every_round_equals_a_fresh_measure():
    p = labelled(100, 9, 3)
    curves = diversity_by_round(count_pairs(p), right_counts(p))
    for size in (1, 2, 6):
        at_round = {name: curve[size - 1] for name, curve in curves.items()}
        assert at_round == pytest.approx(mcsx.diversity(p.first(size)), nan_ok=True)


def test_undefined_pairs_are_left_out_and_counted():
    p = labelled(100, 2, 2)
    with pytest.warns(mcsx.McsxWarning, match="2 for q"):
        result = mcsx.diversity(Predictions.from_labels(np.column_stack([p.codes, p.y]), p.y))
    assert result["q"] == mcsx.diversity(p)["q"]
    assert result.undefined_pairs == {"q": 2, "rho": 2}
    perfect = mcsx.diversity(Predictions.from_labels(np.column_stack([p.y, p.y]), p.y))
    assert perfect["coincident_failure"] == 0
    assert np.isnan(perfect["generalized"])
    assert np.isnan(mcsx.diversity(p.first(1))["disagreement"])


def test_order_of_rows_members_and_classes_changes_nothing():
    p, rng = labelled(300, 6, 4, abstain=0.1), np.random.default_rng(1)
    rows, members, names = rng.permutation(300), rng.permutation(6), np.array(["z", "a", "m", "c", None])
    other = Predictions.from_labels(names[p.codes[rows][:, members]], names[p.truth[rows]])
    assert mcsx.diversity(other) == pytest.approx(mcsx.diversity(p), abs=1e-12)
    assert mcsx.decompose(other, None).diversity == pytest.approx(mcsx.decompose(p, None).diversity, abs=1e-12)
    one, two = mcsx.estimate_information(p), mcsx.estimate_information(other)
    assert one.plug_in == two.plug_in
    assert one.low < two.bits < one.high


def test_threads_give_identical_results(monkeypatch):
    p = labelled(70_000, 20, 3)

    def everything():
        return dict(mcsx.pairwise(p)), dict(mcsx.diversity(p)), mcsx.decompose(p).diversity, mcsx.combine(p)

    monkeypatch.setattr(kernels, "_THREADED_WORK", 0)
    threaded = everything()
    monkeypatch.setattr(kernels, "_THREADED_WORK", np.inf)
    np.testing.assert_equal(everything(), threaded)


def test_results_convert_and_display_with_names_as_text():
    p = labelled(names=["<script>", "b", "c", "d", "e"])
    assert len(mcsx.pairwise(p).to_frame()) == 10
    assert "&lt;script&gt;" in mcsx.pairwise(p)._repr_html_()
    for result in (mcsx.diversity(p), mcsx.decompose(p), mcsx.estimate_information(p)):
        assert "<table" in result._repr_html_()
