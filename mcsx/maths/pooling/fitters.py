"""Choose the fitter of a consensus that suits the answers."""

import numpy as np

from mcsx.maths.pooling.consensus import ConsensusFitter
from mcsx.maths.pooling.open_consensus import OpenConsensusFitter
from mcsx.predictions.panel import Panel


def build_fitter(panel: Panel, seed: int) -> ConsensusFitter:
    return (OpenConsensusFitter if panel.open else ConsensusFitter)(panel, seed)


def fit_consensus(panel: Panel, seed: int = 0) -> list[tuple[float, np.ndarray, np.ndarray]]:
    """Fit the mixture of models that `mcsx.consensus` uses to label rows.

    Parameters
    ----------
    panel : Panel
        The members' answers, with any true labels that are known.
    seed : int, default 0
        The seed for the cross-validation folds and other random draws.

    Returns
    -------
    list of (share, table, offsets)
        One tuple per model: `share` is its weight in the mixture, `table` holds what each member's answer adds to each
        class's logit, and `offsets` holds each class's intercept. A row's class probabilities are the sum, over the
        models, of `share` times the softmax of `panel.logits(table, offsets)`.

    Examples
    --------
    >>> p = mcsx.Predictions.from_labels([[0, 0, 1], [1, 1, 0]], None, classes=[0, 1])
    >>> [share for share, table, offsets in toolkit.fit_consensus(toolkit.Panel.of(p))]
    [1.0]
    """
    return build_fitter(panel, seed).fit(np.flatnonzero(panel.truth >= 0)).parts()
