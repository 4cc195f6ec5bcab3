"""What a panel's agreement says of how sure it may be, where no truth is known."""

from collections.abc import Callable

import numpy as np

from mcsx.measures.panels import Panel
from mcsx.measures.voting import softmax
from mcsx.predictions.edits import at_most

# One factor is settled by about this many answers × classes.
_MOST_CELLS = 400_000
_IMAGINED = 0.5


def _pairs_by_row(panel: Panel) -> tuple[np.ndarray, np.ndarray]:
    """Each row's ordered pairs of answers that agree, and all its pairs."""
    votes = panel.votes()
    answers = votes.sum(axis=1)
    return (votes**2).sum(axis=1) - answers, answers * (answers - 1)


def agreement_beyond_chance(panel: Panel) -> float:
    """In standard errors, against members that each answer by their own habit and ignore the row."""
    from scipy.sparse import csr_array

    n_rows, n_members, n_classes = panel.shape
    given = np.bincount(panel.members * n_classes + panel.codes, minlength=n_members * n_classes)
    habits = given.reshape(n_members, -1) / np.maximum(np.bincount(panel.members, minlength=n_members), 1)[:, None]
    answering = csr_array((np.ones(len(panel.rows)), (panel.rows, panel.members)), shape=(n_rows, n_members))
    by_chance = ((answering @ habits) ** 2).sum(axis=1) - answering @ (habits**2).sum(axis=1)
    excess = _pairs_by_row(panel)[0] - by_chance
    return float(excess.mean() * np.sqrt(n_rows) / max(excess.std(), 1e-9))


def common_accuracy(panel: Panel) -> float:
    """That of equal, independent members that agree as often as these; a little above chance at least."""
    (agreeing, pairs), size = _pairs_by_row(panel), len(panel.classes)
    rate = (agreeing.sum() + 1 + 1 / size) / (pairs.sum() + 2)
    return float(np.clip((1 + np.sqrt(max(0, (size - 1) * (size * rate - 1)))) / size, 1 / size + 0.005, 0.99))


def _best_factor(loss: Callable[[float], float]) -> float:
    from scipy.optimize import minimize_scalar

    return float(minimize_scalar(loss, bounds=(0.01, 1), method="bounded", options={"xatol": 0.005}).x)


def honest_factor(panel: Panel, logits: np.ndarray, offsets: np.ndarray) -> float:
    """What shrinks the logits of Dawid and Skene's model, whose matrices were fitted to the very rows that they judge.

    Each row is judged again by matrices counted without it, and softened until its answers best foretell one another.
    """
    n_rows, _, n_classes = panel.shape
    shares = softmax(logits)
    counts = panel.confusions(shares)
    rows = at_most(np.arange(n_rows), max(200, _MOST_CELLS * n_rows // (len(panel.rows) * n_classes)))
    some, logits = panel.take_rows(rows), logits[rows]
    own = shares[rows][some.rows]
    totals = counts.sum(axis=1)[some.members] - own + _IMAGINED * n_classes
    likelihoods = (counts[some.members, some.codes] - own + _IMAGINED) / totals
    left_out = np.tile(offsets, (len(rows), 1))
    np.add.at(left_out, some.rows, np.log(likelihoods))
    by_the_others = left_out[some.rows] - np.log(likelihoods)
    softening = _best_factor(lambda f: -np.log((softmax(f * by_the_others) * likelihoods).sum(axis=1)).sum())
    honest = softmax(softening * left_out)
    return _best_factor(lambda f: -np.sum(honest * np.log(softmax(f * logits) + 1e-12)))
