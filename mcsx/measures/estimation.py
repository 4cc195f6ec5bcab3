"""A cross-fitted estimate of what an ensemble's answers say about the truth."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from mcsx.errors import McsxError, warn
from mcsx.measures.bounds import ErrorBounds, error_bounds
from mcsx.measures.copies import distinct_members
from mcsx.measures.decoders import Reader, decoders_for
from mcsx.measures.entropy import class_counts, entropy, joint_by_round
from mcsx.measures.folds import stratified_folds
from mcsx.measures.losses import log_losses, margin_of_error
from mcsx.measures.pooling import mixture_weights
from mcsx.measures.seeds import derive_seed
from mcsx.measures.tabular import Tabular
from mcsx.measures.threads import one_thread
from mcsx.predictions import Predictions, checked
from mcsx.predictions.edits import part

if TYPE_CHECKING:
    import pandas as pd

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
