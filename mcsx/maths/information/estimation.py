"""Estimate, by cross-fitting, how much information the members' answers carry about the true labels.

A *decoder* is a model that predicts the true label from the members' answers. The estimate is the entropy of the labels
minus a decoder's held-out log-loss. On average, it is at most the true information. Several decoders are mixed, because
each suits a different kind of ensemble.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from mcsx.errors import McsxError, counted, warn
from mcsx.maths.diversity.dependence import distinct_members
from mcsx.maths.information.entropy import ErrorBounds, class_counts, entropy, error_bounds, joint_by_round
from mcsx.maths.pooling import models
from mcsx.maths.pooling.pools import LogLinearPool, fit_linear_pool, mixture_weights
from mcsx.maths.pooling.voting import tally
from mcsx.maths.stats.folds import stratified_folds
from mcsx.maths.stats.losses import log_losses, margin_of_error
from mcsx.maths.stats.reproducibility import derive_seed, one_thread
from mcsx.predictions import Predictions, check_predictions
from mcsx.predictions.edits import take_block
from mcsx.predictions.frames import Tabular

if TYPE_CHECKING:
    import pandas as pd

# A fitted model. It returns rows × classes probabilities for the rows that it is given.
Predictor = Callable[[Predictions], np.ndarray]
# A function that fits a Predictor on training rows.
Decoder = Callable[[Predictions], Predictor]

# The maximum number of knots in the piecewise linear function of the `vote_count` decoder.
_MAX_KNOTS = 13
# The `log_pool` decoder uses at most this many members: those that are most informative alone.
_MAX_POOLED_MEMBERS = 64
# The convergence tolerance of the softmax fits, in nats per row. It is far smaller than the estimate's interval.
_TOLERANCE = 1e-5
# The `confusions` decoder falls back to the class prior if members × classes² exceeds this.
_MAX_CONFUSION_CELLS = 20_000_000


def _class_prior(training: Predictions) -> np.ndarray:
    """Return the class proportions, smoothed with a pseudo-count of one half per class."""
    counts = class_counts(training) + 0.5
    return counts / counts.sum()


def prior(training: Predictions) -> Predictor:
    """Fit a model that always predicts the class proportions. It suits members that carry no information."""
    proportions = _class_prior(training)
    return lambda p: np.tile(proportions, (p.n_rows, 1))


def _fit_softmax(
    training: Predictions,
    design: Callable[[Predictions], list[Any]],
    ridges: list[float],
    training_blocks: list[Any] | None = None,
) -> Predictor:
    """Fit a softmax regression with a bias for each class.

    `design` builds blocks of feature columns from the answers, and `ridges` holds each block's L2 penalty. If
    `training_blocks` is given, the fit uses it in place of `design(training)`.
    """
    from scipy import sparse

    def design_matrix(blocks: list[Any], p: Predictions) -> Any:
        cells = np.arange(p.n_classes * p.n_rows)
        bias = sparse.csc_array((np.ones(len(cells)), cells, p.n_rows * np.arange(p.n_classes + 1)))
        return sparse.hstack([*map(sparse.csc_array, blocks), bias], format="csc")

    blocks = training_blocks or design(training)
    ridge = np.repeat([*ridges, 0.5], [*(block.shape[1] for block in blocks), training.n_classes])
    weights = models.fit_softmax(design_matrix(blocks, training), training.truth, ridge, tolerance=_TOLERANCE)
    return lambda p: models.design_probabilities(design_matrix(design(p), p), weights, p.n_classes).T


def linear(training: Predictions) -> Predictor:
    """Fit a weighted vote whose weights are shrunk towards a common value.

    This model suits members of unequal skill, and members that are near copies of each other.
    """

    def design(p: Predictions) -> list[Any]:
        votes = models.vote_design(p)
        return [votes.sum(axis=1)[:, None] / np.sqrt(p.n_members), votes]

    return _fit_softmax(training, design, [0.01, 8.0])


def confusions(training: Predictions) -> Predictor:
    """Fit naive Bayes on the members' confusion matrices, with temperature scaling.

    This model suits independent members, and members whose mistakes depend on the true class.
    """
    if training.n_members * training.n_classes**2 > _MAX_CONFUSION_CELLS:
        return prior(training)
    counts = models.confusion_counts(training) + 1 / training.n_classes
    totals = counts.sum(axis=1, keepdims=True)
    log_likelihoods = np.log(counts / totals)

    def centred_column(evidence: np.ndarray) -> list[Any]:
        return [(evidence - evidence.mean(axis=1, keepdims=True)).T.reshape(-1, 1) / np.sqrt(training.n_members)]

    # Fit the temperature on leave-one-out scores, so that no row is scored with counts that include the row itself.
    rows, truth = np.arange(training.n_rows), training.truth
    left_out = np.log(np.maximum(counts - 1, 1e-9) / np.maximum(totals - 1, 1e-9))
    evidence = models.summed_over_members(log_likelihoods, training)
    evidence[rows, truth] = models.summed_over_members(left_out, training)[rows, truth]
    return _fit_softmax(
        training,
        lambda p: centred_column(models.summed_over_members(log_likelihoods, p)),
        [0.01],
        centred_column(evidence),
    )


def vote_count(training: Predictions) -> Predictor:
    """Predict the true label by fitting a piecewise linear function of the number of votes for each class.

    This model suits members that tend to be wrong on the same rows.
    """
    from scipy import sparse

    knots = min(_MAX_KNOTS, training.n_members + 1)

    def design(p: Predictions) -> list[Any]:
        position = tally(p, np.ones(p.n_members)).T.ravel() * (knots - 1) / p.n_members
        low = np.minimum(position.astype(int), knots - 2)
        values = np.column_stack([low + 1 - position, position - low]).ravel()
        columns = np.column_stack([low, low + 1]).ravel()
        starts = np.arange(0, len(values) + 1, 2)
        class_columns = columns + knots * np.repeat(np.arange(p.n_classes), 2 * p.n_rows)
        shared = sparse.csr_array((values, columns, starts), shape=(len(low), knots), copy=True)
        by_class = sparse.csr_array((values, class_columns, starts), shape=(len(low), knots * p.n_classes))
        # A class with no votes lies exactly on the first knot, so with many classes nearly half the values are zero.
        shared.eliminate_zeros()
        by_class.eliminate_zeros()
        return [(position / (knots - 1))[:, None], shared, by_class]

    return _fit_softmax(training, design, [0.01, 0.1, 0.1 * training.n_classes])


def pattern_table(training: Predictions) -> Predictor:
    """Fit a lookup table of the true classes seen with each combination of all the members' answers.

    This model suits a few members that interact, as when the true label is the parity of their answers.
    """
    patterns, counts = models.pattern_counts(training)
    proportions = _class_prior(training)

    def left_out_likelihood(smoothing: float) -> float:
        seen = np.maximum(counts - 1, 0) + smoothing * proportions
        return float((counts * np.log(seen / (counts.sum(axis=1, keepdims=True) - 1 + smoothing))).sum())

    smoothing = max((0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 100.0), key=left_out_likelihood)

    def predict(p: Predictions) -> np.ndarray:
        smoothed = models.look_up_patterns(patterns, counts, p) + smoothing * proportions
        return smoothed / smoothed.sum(axis=1, keepdims=True)

    return predict


def log_pool(training: Predictions) -> Predictor:
    """Fit a weighted sum of the members' log-probabilities.

    This model suits members whose probabilities are independent pieces of evidence.
    """
    pool = LogLinearPool(training)
    best_members = np.argsort(-pool.lone_gains, kind="stable")[:_MAX_POOLED_MEMBERS]
    return pool.fit(best_members.tolist()).probabilities


def linear_pool(training: Predictions) -> Predictor:
    """Fit a weighted mean of the members' probabilities.

    This model suits members whose probabilities are noisy versions of the same evidence.
    """
    weights = fit_linear_pool(training, steps=50)
    return lambda p: np.einsum("rmk,m->rk", p.known_probabilities(), weights)


def decoders_for(p: Predictions) -> list[Decoder]:
    """Return the kinds of model that can be fitted to `p` to predict the true label from the members' answers.

    The first is always `prior`, which ignores the answers and predicts the class proportions.
    """
    label_decoders: list[Decoder] = [prior, linear, confusions, vote_count, pattern_table]
    return label_decoders if p.probabilities is None else [*label_decoders, log_pool, linear_pool]


MIN_ROWS = 20
# If rows × (members + classes) exceeds this, the information is estimated on a random sample of the rows.
_MAX_CELLS = 5_000_000


@dataclass(frozen=True)
class InformationEstimate(Tabular):
    """An estimate of how much the members' answers tell about the true label, from `estimate_information`.

    Information and entropy are in bits.

    Attributes
    ----------
    bits : float
        The estimate of I(X₁…X_M; Y), the mutual information between all the answers and the true label. In
        expectation it is a lower bound.
    low, high : float
        The ends of the estimate's 95% interval, which covers the random variation over the rows.
    plug_in : float
        The same information computed from raw counts of the members' labels, without their probabilities.
    saturated : bool
        True if there are too few rows per distinct combination of answers to trust `plug_in`.
    entropy : float
        H(Y), the entropy of the true labels. No ensemble can have more information than this.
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
        """The bounds on the best possible combiner's error rate, from the estimated information about the true label.

        The estimated information is biased downward, so the upper bound is valid, but the lower bound may be too high.
        """
        return error_bounds(max(0.0, self.entropy - self.bits), self.n_classes)

    def to_frame(self) -> "pd.DataFrame":
        """Return the attributes as a DataFrame with one row."""
        import pandas as pd

        return pd.DataFrame([vars(self)])

    def _caption(self) -> str:
        return (
            f"The members' answers carry about {self.bits:.3f} bits of information about the true label, and this "
            f"estimate tends to be too low. Perfect answers would carry {self.entropy:.3f} bits."
        )


def estimate_information(p: Predictions, *, folds: int = 5, seed: int = 0) -> InformationEstimate:
    """Estimate how much the members' answers together tell about the true label, in bits.

    A model learns to predict the true label from the answers, under cross-validation. The estimate is the entropy of
    the true labels minus that model's held-out log-loss.

    Parameters
    ----------
    p : Predictions
        The members' answers and the true labels. The members' probabilities are used too, if there are any.
    folds : int, default 5
        The number of cross-validation folds.
    seed : int, default 0
        The random seed for the folds, and for sampling the rows of a large table.

    Returns
    -------
    InformationEstimate
        The estimated information, its 95% interval and, for comparison, the value computed from raw counts.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y = np.arange(200) % 2
    >>> p = mcsx.Predictions.from_probabilities(0.3 * y[:, None] + 0.7 * rng.random((200, 5)), y)
    >>> 0.5 < mcsx.estimate_information(p).bits < 1
    True
    """
    if check_predictions(p).n_rows < MIN_ROWS or folds < 2:
        raise McsxError(
            f"Estimating the members' information about the true label needs at least {MIN_ROWS} rows and 2 folds, "
            "but got "
            f"{counted(p.n_rows, 'row')} and folds={folds}."
        )
    joint, label_entropy = joint_by_round(p), entropy(class_counts(p))
    if joint.saturated:
        warn(
            "Too many rows have a unique combination of the members' answers, so plug_in, the information computed "
            "from raw counts, is saturated (too high). Use bits, the cross-validated estimate, instead."
        )
    used = _subsample(p, seed).in_canonical_order()
    gains = np.log2(used.n_rows / class_counts(used)[used.truth])
    # The decoders' matrices are so small that more BLAS threads would not make them faster.
    with one_thread():
        for fold, (training, held_out) in enumerate(stratified_folds(used.truth, folds, seed, used.groups)):
            predict = _fit_decoder_mixture(used.take_rows(training), derive_seed(seed, fold=fold))
            gains[held_out] -= log_losses(predict(used.take_rows(held_out)), used.truth[held_out])
    margin = margin_of_error(gains, used.groups)
    bits, low, high = np.clip(gains.mean() + np.array([0, -margin, margin]), 0, label_entropy).tolist()
    return InformationEstimate(bits, low, high, float(joint.bits[-1]), joint.saturated, label_entropy, p.n_classes)


def _subsample(p: Predictions, seed: int) -> Predictions:
    """Drop duplicate members and row weights, and sample the rows if there are too many to fit models on."""
    members, rows = distinct_members(p), np.arange(p.n_rows)
    max_rows = _MAX_CELLS // (len(members) + p.n_classes)
    if p.probabilities is not None:
        max_rows = min(max_rows, 2 * _MAX_CELLS // (len(members) * p.n_classes))
    if p.n_rows > max(2000, max_rows):
        rows = np.sort(np.random.default_rng(seed).choice(p.n_rows, max(2000, max_rows), replace=False))
    return take_block(replace(p, row_weights=None, features=None), rows, members)


def _fit_decoder_mixture(training: Predictions, seed: int) -> Predictor:
    """Fit several models that predict the true label from the members' answers, and return a weighted mixture.

    The mixture's weights are fitted on a held-out third of the rows.
    """
    several_groups = training.groups is not None and len(set(training.groups)) > 1
    groups = training.groups if several_groups else None
    fit_rows, validation_rows = stratified_folds(training.truth, 3, seed, groups)[0]
    fitting, validation = training.take_rows(fit_rows), training.take_rows(validation_rows)
    decoders = decoders_for(training)
    likelihoods = np.array([2 ** -log_losses(decoder(fitting)(validation), validation.truth) for decoder in decoders])
    weights = mixture_weights(likelihoods)
    # A small extra weight on the class prior limits the log-loss of one confident mistake.
    weights[0] += 2 / training.n_rows
    mixture = [
        (weight, decoder(training))
        for weight, decoder in zip(weights, decoders, strict=True)
        if weight > 1e-3 or decoder is decoders[0]
    ]
    total = sum(weight for weight, _ in mixture)
    return lambda p: np.sum([weight / total * predict(p) for weight, predict in mixture], axis=0)
