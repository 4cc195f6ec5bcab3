"""An mcsx plugin that adds LightGBM and XGBoost as learners, and reads their fitted models stage by stage.

Each library is imported only when it is used.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

import mcsx


@dataclass
class _Booster(mcsx.SklearnLearner):
    example = {"n_estimators": 10}
    n_estimators: int = mcsx.option(100, "The number of trees in one member.", minimum=1)
    learning_rate: float = mcsx.option(0.1, "The factor that shrinks each tree's contribution.", above=0)
    max_depth: int = mcsx.option(6, "The maximum depth of each tree.", minimum=1)
    params: dict[str, Any] = mcsx.option({}, "Any other parameters to pass to the library's classifier.")

    def _parameters(self, **defaults: Any) -> dict[str, Any]:
        named = {name: getattr(self, name) for name in ("n_estimators", "learning_rate", "max_depth")}
        # Use one thread, because mcsx runs trials in parallel and results must not depend on the number of cores.
        return {"n_jobs": 1, **defaults, **named, **self.params}


@dataclass
class LightGBM(_Booster):
    """LightGBM's gradient-boosted trees."""

    name = "lightgbm"

    def estimator(self) -> Any:
        from lightgbm import LGBMClassifier

        return LGBMClassifier(**self._parameters(verbose=-1, deterministic=True, force_col_wise=True))


@dataclass
class XGBoost(_Booster):
    """XGBoost's gradient-boosted trees, on the CPU."""

    name = "xgboost"

    def estimator(self) -> Any:
        from xgboost import XGBClassifier

        return XGBClassifier(**self._parameters(tree_method="hist"))


@mcsx.hookimpl
def mcsx_learners() -> list[type]:
    return [LightGBM, XGBoost]


def _lightgbm_stages(model: Any, X: Any) -> np.ndarray:
    """Return the raw scores that each boosting round of a fitted LightGBM model adds."""
    rounds = model.best_iteration_ or model.booster_.current_iteration()
    added = [model.predict(X, raw_score=True, start_iteration=stage, num_iteration=1) for stage in range(rounds)]
    # For two classes, LightGBM multiplies the raw score by its `sigmoid` parameter to get the log-odds.
    scale = model.get_params().get("sigmoid", 1) if added[0].ndim == 1 else 1
    return np.stack(added, axis=1) * scale


def _xgboost_stages(model: Any, X: Any) -> np.ndarray:
    """Return the raw scores that each boosting round of a fitted XGBoost model adds."""

    def margin(first: int, last: int) -> np.ndarray:
        return model.predict(X, output_margin=True, iteration_range=(first, last)).astype(float)

    booster = model.get_booster()
    rounds = getattr(booster, "best_iteration", booster.num_boosted_rounds() - 1) + 1
    added = np.stack([margin(stage, stage + 1) for stage in range(rounds)], axis=1)
    # XGBoost includes the initial scores in every round's margin, but only the first stage should have them.
    if rounds > 1:
        initial_scores = (added.sum(axis=1) - margin(0, rounds)) / (rounds - 1)
        added[:, 1:] -= initial_scores[:, None]
    return added


@mcsx.hookimpl
def mcsx_stage_scores(estimator: Any, X: Any) -> np.ndarray | None:
    readers = {"LGBMClassifier": _lightgbm_stages, "XGBClassifier": _xgboost_stages}
    # Match by class name, so that neither library has to be imported.
    for cls in type(estimator).__mro__:
        if cls.__name__ in readers:
            return readers[cls.__name__](estimator, X)
    return None
