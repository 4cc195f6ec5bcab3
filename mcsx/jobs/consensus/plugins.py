"""Fit the plugins' combiners that need no true labels, so that they can join the mixture of a consensus."""

from dataclasses import replace

import numpy as np

from mcsx.components import Combiner, Plan
from mcsx.components.registry import usable
from mcsx.errors import warn
from mcsx.maths.pooling.consensus import ExternalModel
from mcsx.predictions.panel import Panel
from mcsx.recommendation.api import encoded_state

# A combiner receives a full table of rows × members, which may have at most this many cells.
_MAX_CELLS = 100_000_000


def fit_combiners(panel: Panel) -> dict[str, Combiner]:
    """Return the fitted combiners, keyed by their names in the mixture. Warn of any that fails, and leave it out.

    The true labels are hidden from them, so that the labels can judge them fairly. The built-in combiners that need no
    true labels are not `listed`, and the mixture already has their models.
    """
    n_rows, n_members, n_classes = panel.shape
    plan = Plan(n_members=n_members, n_rows=n_rows, n_classes=n_classes, probabilities=False, features=False)
    fitted = {}
    for name, combiner in usable(Combiner, plan).items():
        if combiner.needs_truth or not (combiner.listed and combiner.tried_by_default):
            continue
        if n_rows * n_members > _MAX_CELLS:
            warn(f"The combiner '{name}' was left out of the consensus, because a full table of answers is too large.")
            continue
        p = replace(panel, truth=np.full(n_rows, -1)).to_predictions()
        try:
            candidate = combiner.fitted(p)
            encoded_state(candidate)  # This raises an error if the combiner cannot be saved.
            if not np.isfinite(candidate.probabilities(p)).all():
                raise ValueError("its probabilities are not finite")
        except Exception as error:  # The user did not ask for this plugin, so its faults must not stop the consensus.
            warn(f"The combiner '{name}' was left out of the consensus, because it failed: {error}")
        else:
            fitted[f"plugin:{name}"] = candidate
    return fitted


def as_model(combiner: Combiner) -> ExternalModel:
    """Wrap a fitted combiner as a model that a mixture can hold."""
    return ExternalModel(lambda panel: combiner.probabilities(panel.to_predictions()))
