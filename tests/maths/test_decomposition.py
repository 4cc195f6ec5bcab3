from collections import Counter
from functools import cache
from itertools import combinations, product

import numpy as np
import pytest
from support import labelled, literal_entropy

import mcsx
from mcsx import McsxError, Predictions
from mcsx.maths.information.decomposition import Interactions
from mcsx.maths.information.entropy import joint_by_round


def dit_distribution(p):
    import dit

    counts = Counter(map(tuple, (np.column_stack([p.codes, p.truth]) + 1).tolist()))
    return dit.Distribution(list(counts), [count / p.n_rows for count in counts.values()])


@pytest.mark.parametrize(("members", "classes", "abstain"), [(8, 2, 0), (8, 3, 0.1), (5, 12, 0.1)])
def test_each_order_agrees_with_dit(members, classes, abstain):
    from dit.shannon import entropy

    p = labelled(150, members, classes, abstain=abstain)
    joint, result = dit_distribution(p), mcsx.decompose(p, None)
    h = cache(lambda subset: entropy(joint, list(subset)))

    def interaction(subset, given):
        parts = (part for size in range(1, len(subset) + 1) for part in combinations(subset, size))
        return -sum(
            (-1) ** (len(subset) - len(part)) * (h(part + given) - (h(given) if given else 0)) for part in parts
        )

    for order in range(2, members + 1):
        for term, given in ((result.redundancy, ()), (result.conditional_redundancy, (members,))):
            expected = sum(interaction(subset, given) for subset in combinations(range(members), order))
            assert term[order] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(("classes", "abstain"), [(2, 0), (3, 0.1)])
def test_triples_counted_by_popcount_exactly_equal_those_counted_by_row(classes, abstain, monkeypatch):
    p, result = labelled(700, 9, classes, abstain=abstain), []
    for popcounts_allowed in (0, np.inf):
        monkeypatch.setattr("mcsx.maths.information.decomposition._WORDS_PER_ROW", popcounts_allowed)
        result.append(Interactions(p).exact(3))
    assert np.array_equal(*result)
    assert result[0][:, -1, 3].all()


def test_the_sign_of_the_interaction_information_matches_dit():
    from dit.multivariate import interaction_information

    p = labelled(100, 3, 2)
    expected = interaction_information(dit_distribution(p), [[0], [1], [2]])
    assert mcsx.decompose(p).redundancy[3] == pytest.approx(expected, abs=1e-9)


def test_xor_and_copies():
    bits = np.array(list(product([0, 1], repeat=2)))
    xor = bits[:, 0] ^ bits[:, 1]
    independent = mcsx.decompose(Predictions.from_labels(bits, xor))
    assert (independent.relevancy, independent.diversity[2], independent.joint) == (0, 1, 1)
    assert mcsx.decompose(Predictions.from_labels(np.column_stack([bits, xor]), xor)).redundancy[3] == 1
    assert mcsx.decompose(Predictions.from_labels(bits[:, [0, 0, 0]], xor)).redundancy[3] == -1


def test_twenty_members_add_up_to_the_joint_information():
    p = labelled(285, 20, 2)
    result = mcsx.decompose(p, None)
    assert abs(result.residual) < 1e-6
    assert not any(result.standard_error.values())
    assert result.joint == pytest.approx(
        literal_entropy(p.y) + literal_entropy(*p.codes.T) - literal_entropy(*p.codes.T, p.y), abs=1e-12
    )


def test_each_order_of_twenty_copies_survives_the_cancellation():
    from math import comb

    p = labelled(285, 1, 3)
    result = mcsx.decompose(Predictions.from_labels(np.tile(p.codes, 20), p.y), None)
    for order, value in result.redundancy.items():
        assert value == pytest.approx((-1) ** order * comb(20, order) * literal_entropy(p.codes[:, 0]), abs=1e-9)


def test_every_round_equals_a_fresh_decomposition():
    p = labelled(120, 7, 3, abstain=0.1)
    staged, joint = Interactions(p).exact(4), joint_by_round(p)
    for size in range(4, 8):
        fresh = mcsx.decompose(p.first(size), 4)
        assert staged[1, size - 1, 2:].tolist() == pytest.approx(list(fresh.conditional_redundancy.values()))
        assert joint.bits[size - 1] == pytest.approx(fresh.joint)
        assert joint.patterns[size - 1] == len(np.unique(p.codes[:, :size], axis=0))


def test_an_order_over_the_budget_is_sampled_with_a_valid_standard_error():
    p = labelled(200, 40, 2)
    exact = mcsx.decompose(p)
    with pytest.warns(mcsx.McsxWarning, match="sampled"):
        sampled = mcsx.decompose(p, budget=1e6)
    assert 0 < abs(sampled.diversity[3] - exact.diversity[3]) < 4 * sampled.standard_error[3]
    assert sampled.standard_error[3] < 0.2 * abs(exact.diversity[3])


def test_an_order_too_costly_even_to_sample_raises_an_error():
    with pytest.raises(McsxError, match="max_order.*budget"):
        mcsx.decompose(labelled(200, 100, 2), None)


def test_counting_noise_is_flagged_and_matched_by_the_baseline():
    rng = np.random.default_rng(0)
    p = Predictions.from_labels(rng.integers(10, size=(1000, 5)), rng.integers(10, size=1000))
    with pytest.warns(mcsx.McsxWarning, match="noise.*baseline"):
        result = mcsx.decompose(p, 2)
    assert result.diversity[2] / 10 == pytest.approx(0.6, abs=0.05)
    assert result.baseline["diversity"] == pytest.approx(result.diversity[2], rel=0.08)


def test_the_plug_in_value_saturates_and_says_so():
    rng = np.random.default_rng(0)
    result = mcsx.decompose(Predictions.from_labels(rng.integers(2, size=(300, 50)), np.arange(300) % 2), 2)
    assert result.joint == pytest.approx(1)
    assert result.saturated


def test_error_bounds():
    assert mcsx.error_bounds(0.4, 2) == pytest.approx((0.079, 0.2), abs=5e-4)
    assert mcsx.error_bounds(0.4, 2, form="printed").lower == pytest.approx(-0.6)
    assert mcsx.error_bounds(0, 5) == (0, 0)
    assert mcsx.error_bounds(2, 4) == (0.75, 0.75)
    error = mcsx.error_bounds(1.5, 10).lower
    assert -error * np.log2(error / 9) - (1 - error) * np.log2(1 - error) == pytest.approx(1.5)
    with pytest.raises(McsxError, match=r"1\.000.*1\.2"):
        mcsx.error_bounds(1.2, 2)
