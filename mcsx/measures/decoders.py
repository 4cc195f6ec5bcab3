"""Ways to read the truth's probabilities from the members' answers. Each suits one kind of ensemble."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mcsx.measures import models
from mcsx.measures.entropy import class_counts
from mcsx.measures.pooling import LogLinearPool, mixture_weights
from mcsx.measures.voting import tally
from mcsx.predictions import Predictions

# Fits on training rows; the result gives rows × classes probabilities for any others.
Reader = Callable[[Predictions], np.ndarray]
Decoder = Callable[[Predictions], Reader]

_MOST_KNOTS = 13
_MOST_POOLED = 64
# In nats a row: far below the estimate's interval.
_TOLERANCE = 1e-5
_MOST_CONFUSION_CELLS = 20_000_000


def _prior(training: Predictions) -> np.ndarray:
    counts = class_counts(training) + 0.5
    return counts / counts.sum()


def prior(training: Predictions) -> Reader:
    """For members that know nothing."""
    shares = _prior(training)
    return lambda p: np.tile(shares, (p.n_rows, 1))


def _softmax_reader(
    training: Predictions,
    design: Callable[[Predictions], list[Any]],
    ridges: list[float],
    fit_on: list[Any] | None = None,
) -> Reader:
    """A softmax over blocks of columns, each with its ridge, and a bias for each class."""
    from scipy import sparse

    def joined(blocks: list[Any], p: Predictions) -> Any:
        bias = sparse.kron(sparse.eye_array(p.n_classes), np.ones((p.n_rows, 1)))
        return sparse.hstack([*map(sparse.csc_array, blocks), bias], format="csc")

    blocks = fit_on or design(training)
    ridge = np.repeat([*ridges, 0.5], [*(block.shape[1] for block in blocks), training.n_classes])
    weights = models.fit_softmax(joined(blocks, training), training.truth, ridge, tolerance=_TOLERANCE)
    return lambda p: models.design_probabilities(joined(design(p), p), weights, p.n_classes).T


def linear(training: Predictions) -> Reader:
    """A weight for each member, drawn towards a common one: for members of unequal skill, and near copies."""

    def design(p: Predictions) -> list[Any]:
        votes = models.vote_design(p)
        return [votes.sum(axis=1)[:, None] / np.sqrt(p.n_members), votes]

    return _softmax_reader(training, design, [0.01, 8.0])


def confusions(training: Predictions) -> Reader:
    """Tempered naive Bayes: for independent members, and those that err in a class's own way."""
    if training.n_members * training.n_classes**2 > _MOST_CONFUSION_CELLS:
        return prior(training)
    counts = models.confusion_counts(training) + 1 / training.n_classes
    totals = counts.sum(axis=1, keepdims=True)
    table = np.log(counts / totals)

    def column(evidence: np.ndarray) -> list[Any]:
        return [(evidence - evidence.mean(axis=1, keepdims=True)).T.reshape(-1, 1) / np.sqrt(training.n_members)]

    # The temperature must be fitted on evidence to which a row has not contributed.
    rows, truth = np.arange(training.n_rows), training.truth
    left_out = np.log(np.maximum(counts - 1, 1e-9) / np.maximum(totals - 1, 1e-9))
    evidence = models.summed_over_members(table, training)
    evidence[rows, truth] = models.summed_over_members(left_out, training)[rows, truth]
    return _softmax_reader(training, lambda p: column(models.summed_over_members(table, p)), [0.01], column(evidence))


def vote_count(training: Predictions) -> Reader:
    """A piecewise linear function of each class's votes: for members that fail together."""
    from scipy import sparse

    knots = min(_MOST_KNOTS, training.n_members + 1)

    def design(p: Predictions) -> list[Any]:
        position = tally(p, np.ones(p.n_members)).T.ravel() * (knots - 1) / p.n_members
        low = np.minimum(position.astype(int), knots - 2)
        values = np.column_stack([low + 1 - position, position - low]).ravel()
        columns, starts = np.column_stack([low, low + 1]).ravel(), np.arange(0, len(values) + 1, 2)
        own_columns = columns + knots * np.repeat(np.arange(p.n_classes), 2 * p.n_rows)
        return [
            (position / (knots - 1))[:, None],
            sparse.csr_array((values, columns, starts), shape=(len(low), knots)),
            sparse.csr_array((values, own_columns, starts), shape=(len(low), knots * p.n_classes)),
        ]

    return _softmax_reader(training, design, [0.01, 0.1, 0.1 * training.n_classes])


def pattern_table(training: Predictions) -> Reader:
    """The classes seen with each whole pattern: for few members that interact, as in parity."""
    patterns, counts = models.pattern_counts(training)
    shares = _prior(training)

    def left_out_likelihood(smoothing: float) -> float:
        seen = np.maximum(counts - 1, 0) + smoothing * shares
        return float((counts * np.log(seen / (counts.sum(axis=1, keepdims=True) - 1 + smoothing))).sum())

    smoothing = max((0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 100.0), key=left_out_likelihood)

    def read(p: Predictions) -> np.ndarray:
        found = models.look_up_patterns(patterns, counts, p) + smoothing * shares
        return found / found.sum(axis=1, keepdims=True)

    return read


def log_pool(training: Predictions) -> Reader:
    """For probabilities that are independent evidence."""
    pool = LogLinearPool(training)
    return pool.fit(np.argsort(-pool.lone_gains, kind="stable")[:_MOST_POOLED].tolist()).probabilities


def linear_pool(training: Predictions) -> Reader:
    """For probabilities that are noisy readings of the same evidence."""
    for_truth = training.known_probabilities()[np.arange(training.n_rows), :, training.truth]
    shares = mixture_weights(for_truth.T + 1e-6, steps=50)
    return lambda p: np.einsum("rmk,m->rk", p.known_probabilities(), shares)


def decoders_for(p: Predictions) -> list[Decoder]:
    """The prior comes first."""
    of_labels: list[Decoder] = [prior, linear, confusions, vote_count, pattern_table]
    return of_labels if p.probabilities is None else [*of_labels, log_pool, linear_pool]
