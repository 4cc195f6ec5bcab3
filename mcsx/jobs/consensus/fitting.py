"""Fit a consensus to a panel of answers."""

from typing import Any

import numpy as np

from mcsx.components import Combiner
from mcsx.components.registry import build
from mcsx.jobs.consensus.plugins import as_model, fit_combiners
from mcsx.maths.pooling.consensus import ConsensusFitter, Mixture
from mcsx.maths.pooling.fitters import build_fitter
from mcsx.predictions.panel import Panel
from mcsx.recommendation.api import Recommendation, build_panel_recommendation


def fit_consensus_rule(
    panel: Panel, seed: int, reading: dict[str, Any]
) -> tuple[ConsensusFitter, Mixture, Recommendation]:
    """Fit the consensus to the panel. Return the fitter, the fitted mixture of models, and the same as a saved rule."""
    labelled_rows = np.flatnonzero(panel.truth >= 0)
    fitter = build_fitter(panel, seed)
    plugins = fit_combiners(panel) if fitter.can_learn(labelled_rows) and not panel.open else {}
    fitter.external = {name: as_model(plugin) for name, plugin in plugins.items()}
    mixture = fitter.fit(labelled_rows)
    combiner = build(Combiner, "consensus", seed=seed)
    combiner.parts = mixture.parts()  # type: ignore[attr-defined]
    combiner.plugins = tuple(  # type: ignore[attr-defined]
        (mixture.weights[name], plugins[name], model.factor, model.offsets)
        for name, model in mixture.external().items()
    )
    return fitter, mixture, build_panel_recommendation(combiner, panel, reading)
