"""Estimate, by cross-fitting, how much information the members' answers carry about the true labels."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from mcsx.errors import McsxError, warn
from mcsx.maths.diversity.dependence import distinct_members
from mcsx.maths.information.entropy import ErrorBounds, class_counts, entropy, error_bounds, joint_by_round
from mcsx.maths.pooling import models
from mcsx.maths.pooling.pools import LogLinearPool, fit_linear_pool, mixture_weights
from mcsx.maths.pooling.voting import tally
from mcsx.maths.stats.folds import stratified_folds
from mcsx.maths.stats.losses import log_losses, margin_of_error
from mcsx.maths.stats.reproducibility import derive_seed, one_thread
from mcsx.predictions import Predictions, checked
from mcsx.predictions.edits import part
from mcsx.predictions.frames import Tabular

if TYPE_CHECKING:
    import pandas as pd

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
    shares = fit_linear_pool(training, steps=50)
    return lambda p: np.einsum("rmk,m->rk", p.known_probabilities(), shares)


def decoders_for(p: Predictions) -> list[Decoder]:
    """The prior comes first."""
    of_labels: list[Decoder] = [prior, linear, confusions, vote_count, pattern_table]
    return of_labels if p.probabilities is None else [*of_labels, log_pool, linear_pool]


FEWEST_ROWS = 20
# Rows × (members + classes) beyond which the rows are sampled.
_MOST_CELLS = 5_000_000


@dataclass(frozen=True)
class InformationEstimate(Tabular):
    """What `estimate_information` returns, in bits.

    Attributes
    ----------
    bits : float
        I(X₁…X_M; Y): a lower bound in expectation.
    low, high : float
        Its 95% interval over the rows.
    plug_in : float
        The value from counts of the labels alone.
    saturated : bool
        Whether rows are too few for `plug_in` to be an estimate.
    entropy : float
        H(Y).
    n_classes : int
        The number of classes.
    """

    bits: float
    low: float
    high: float
    plug_in: float
    saturated: bool
    entropy: float
    n_classes: int

    @property
    def error_bounds(self) -> ErrorBounds:
        """For the best combiner. The upper bound is supported; the lower is only indicative."""
        return error_bounds(max(0.0, self.entropy - self.bits), self.n_classes)

    def to_frame(self) -> "pd.DataFrame":
        """The attributes, as one row."""
        import pandas as pd

        return pd.DataFrame([vars(self)])

    def _caption(self) -> str:
        return f"The members' answers carry at least about {self.bits:.3f} of the truth's {self.entropy:.3f} bits."


def estimate_information(p: Predictions, *, folds: int = 5, seed: int = 0) -> InformationEstimate:
    """What the members say about the truth: H(Y) less a cross-fitted decoder's held-out log-loss.

    Parameters
    ----------
    p : Predictions
        The members' answers. Their probabilities are read too, where there are any.
    folds : int, default 5
        The folds of the cross-fitting.
    seed : int, default 0
        Decides every draw.

    Returns
    -------
    InformationEstimate
        With an interval, and the plug-in value beside it.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y = np.arange(200) % 2
    >>> p = mcsx.Predictions.from_probabilities(0.3 * y[:, None] + 0.7 * rng.random((200, 5)), y)
    >>> 0.5 < mcsx.estimate_information(p).bits < 1
    True
    """
    if checked(p).n_rows < FEWEST_ROWS or folds < 2:
        raise McsxError(f"The estimate needs {FEWEST_ROWS} rows and 2 folds, not {p.n_rows} and {folds}.")
    joint, truth_bits = joint_by_round(p), entropy(class_counts(p))
    if joint.saturated:
        warn(
            "The plug-in information has saturated: too many rows have a pattern of answers of their own. "
            "Read the cross-fitted estimate instead."
        )
    used = _sample(p, seed).in_canonical_order()
    gains = np.log2(used.n_rows / class_counts(used)[used.truth])
    # The decoders' matrices are too small for BLAS threads to pay.
    with one_thread():
        for fold, (training, held_out) in enumerate(stratified_folds(used.truth, folds, seed, used.groups)):
            read = _chosen_decoder(used.take_rows(training), derive_seed(seed, fold=fold))
            gains[held_out] -= log_losses(read(used.take_rows(held_out)), used.truth[held_out])
    margin = margin_of_error(gains, used.groups)
    bits, low, high = np.clip(gains.mean() + np.array([0, -margin, margin]), 0, truth_bits).tolist()
    return InformationEstimate(bits, low, high, float(joint.bits[-1]), joint.saturated, truth_bits, p.n_classes)


def _sample(p: Predictions, seed: int) -> Predictions:
    """The distinct members, on as many rows as are affordable; each row counts once."""
    members, rows = distinct_members(p), np.arange(p.n_rows)
    most_rows = _MOST_CELLS // (len(members) + p.n_classes)
    if p.probabilities is not None:
        most_rows = min(most_rows, 2 * _MOST_CELLS // (len(members) * p.n_classes))
    if p.n_rows > max(2000, most_rows):
        rows = np.sort(np.random.default_rng(seed).choice(p.n_rows, max(2000, most_rows), replace=False))
    return part(replace(p, row_weights=None, features=None), rows, members)


def _chosen_decoder(training: Predictions, seed: int) -> Reader:
    """The decoders mixed in the shares that best explain a held-out part of the training rows."""
    several_groups = training.groups is not None and len(set(training.groups)) > 1
    fit, check = stratified_folds(training.truth, 3, seed, training.groups if several_groups else None)[0]
    fitting, checking, decoders = training.take_rows(fit), training.take_rows(check), decoders_for(training)
    likelihoods = np.array([2 ** -log_losses(decoder(fitting)(checking), checking.truth) for decoder in decoders])
    shares = mixture_weights(likelihoods)
    # A trace of the prior caps what one confident mistake can cost.
    shares[0] += 2 / training.n_rows
    mixture = [
        (share, decoder(training))
        for share, decoder in zip(shares, decoders, strict=True)
        if share > 1e-3 or decoder is decoders[0]
    ]
    total = sum(share for share, _ in mixture)
    return lambda p: np.sum([share / total * read(p) for share, read in mixture], axis=0)
