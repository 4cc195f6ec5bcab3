"""A cross-fitted estimate of what an ensemble's labels say about the truth."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mcsx.errors import McsxError, warn
from mcsx.measures.bounds import ErrorBounds, error_bounds
from mcsx.measures.copies import distinct_members
from mcsx.measures.decoders import DECODERS, Reader
from mcsx.measures.entropy import class_counts, entropy, joint_by_round
from mcsx.measures.folds import stratified_folds
from mcsx.measures.losses import log_losses, margin_of_error
from mcsx.measures.seeds import derive_seed
from mcsx.measures.tabular import Tabular
from mcsx.predictions import Predictions, checked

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
        The value from counts.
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
        """For the best combiner of the labels. The upper bound is supported; the lower is only indicative."""
        return error_bounds(max(0.0, self.entropy - self.bits), self.n_classes)

    def to_frame(self) -> "pd.DataFrame":
        """The attributes, as one row."""
        import pandas as pd

        return pd.DataFrame([vars(self)])

    def _caption(self) -> str:
        return f"The members' labels carry at least about {self.bits:.3f} of the truth's {self.entropy:.3f} bits."


def estimate_information(p: Predictions, *, folds: int = 5, seed: int = 0) -> InformationEstimate:
    """What the members' labels say about the truth: H(Y) less a cross-fitted decoder's held-out log-loss.

    Parameters
    ----------
    p : Predictions
        The members' answers.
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
    >>> 0.3 < mcsx.estimate_information(p).bits < 0.7
    True
    """
    from threadpoolctl import threadpool_limits

    if checked(p).n_rows < FEWEST_ROWS or folds < 2:
        raise McsxError(f"The estimate needs {FEWEST_ROWS} rows and 2 folds, not {p.n_rows} and {folds}.")
    joint, truth_bits = joint_by_round(p), entropy(class_counts(p))
    if joint.saturated:
        warn(
            "The plug-in information has saturated: too many rows have a pattern of answers of their own. "
            "Read the cross-fitted estimate instead."
        )
    used = Predictions(p.codes, p.truth, p.classes, p.names, p.weights, groups=p.groups)
    used = used.take_members(distinct_members(p))
    most_rows = max(2000, _MOST_CELLS // (used.n_members + p.n_classes))
    if p.n_rows > most_rows:
        used = used.take_rows(np.sort(np.random.default_rng(seed).choice(p.n_rows, most_rows, replace=False)))
    used = used.in_canonical_order()
    gains = np.log2(used.n_rows / class_counts(used)[used.truth])
    # The decoders' matrices are too small for BLAS threads to pay.
    with threadpool_limits(1):
        for fold, (training, held_out) in enumerate(stratified_folds(used.truth, folds, seed, used.groups)):
            read = _chosen_decoder(used.take_rows(training), derive_seed(seed, fold=fold))
            gains[held_out] -= log_losses(read(used.take_rows(held_out)), used.truth[held_out])
    margin = margin_of_error(gains, used.groups)
    bits, low, high = np.clip(gains.mean() + np.array([0, -margin, margin]), 0, truth_bits).tolist()
    return InformationEstimate(bits, low, high, float(joint.bits[-1]), joint.saturated, truth_bits, p.n_classes)


def _chosen_decoder(training: Predictions, seed: int) -> Reader:
    """The decoders mixed in the shares that best explain a held-out part of the training rows."""
    several_groups = training.groups is not None and len(set(training.groups)) > 1
    fit, check = stratified_folds(training.truth, 3, seed, training.groups if several_groups else None)[0]
    fitting, checking = training.take_rows(fit), training.take_rows(check)
    likelihoods = np.array([2 ** -log_losses(decoder(fitting)(checking), checking.truth) for decoder in DECODERS])
    shares = np.full(len(DECODERS), 1 / len(DECODERS))
    for _ in range(200):  # Expectation-maximisation.
        shares *= (likelihoods / (shares @ likelihoods)).mean(axis=1)
    # A trace of the prior caps what one confident mistake can cost.
    shares[0] += 2 / training.n_rows
    mixture = [
        (share, decoder(training))
        for share, decoder in zip(shares, DECODERS, strict=True)
        if share > 1e-3 or decoder is DECODERS[0]
    ]
    total = sum(share for share, _ in mixture)
    return lambda p: np.sum([share / total * read(p) for share, read in mixture], axis=0)
