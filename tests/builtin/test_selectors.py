import numpy as np
import pytest
from support import labelled, literal_entropy

import mcsx
from mcsx.components.registry import build


def information(columns, y, given=()):
    h = literal_entropy
    return h(*columns, *given) + h(y, *given) - h(*columns, y, *given) - (h(*given) if given else 0)


# Each criterion is written as in its original paper. The code uses a different form that all the criteria share.
CRITERIA = {
    "top_k": lambda x, chosen, y: np.mean(x == y),
    "mrmr": lambda x, chosen, y: information([x], y) - np.mean([information([x], other) for other in chosen] or [0]),
    "jmi": lambda x, chosen, y: sum(information([x, other], y) for other in chosen) or information([x], y),
    "cmim": lambda x, chosen, y: min([information([x], y, [other]) for other in chosen] or [information([x], y)]),
    "eq8": lambda x, chosen, y: mcsx.decompose(mcsx.Predictions.from_labels(np.array([*chosen, x]).T, y), 2).eq8,
}


@pytest.mark.parametrize("name", CRITERIA)
def test_criteria_agree_with_their_definitions(name):
    p, chosen = labelled(300, 9, 3), []
    for _ in range(4):
        scores = {m: CRITERIA[name](p.codes[:, m], list(p.codes.T[chosen]), p.y) for m in range(9) if m not in chosen}
        chosen.append(max(scores, key=scores.get))
    assert build(mcsx.Selector, name, keep=4).choose(p, 0).members == chosen


@pytest.mark.parametrize("name", ["greedy", "caruana", "cmim", "jmi"])
def test_independent_members_are_preferred_to_near_copies_of_the_best(name):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=3000)
    labels = np.where(rng.random((3000, 3)) < [0.7, 0.62, 0.62], y[:, None], rng.integers(3, size=(3000, 3)))
    near_copies = np.where(rng.random((3000, 3)) < 0.99, labels[:, :1], rng.integers(3, size=(3000, 3)))
    p = mcsx.Predictions.from_labels(np.hstack([near_copies, labels]), y)
    assert {4, 5} < set(build(mcsx.Selector, name, keep=3).choose(p, 0).members)


def test_caruana_repeats_a_dominant_member_and_still_keeps_as_many_as_asked():
    p = labelled(300, 6, 3)
    p = mcsx.Predictions.from_labels(np.column_stack([p.codes, p.y]), p.y)
    selection = build(mcsx.Selector, "caruana", keep=4).choose(p, 0)
    assert (selection.members[0], len(set(selection.members)), selection.weights) == (6, 4, [13, 1, 1, 1])
