"""LightGBM and XGBoost as learners. Each library loads only when a member is fitted."""

from dataclasses import dataclass
from typing import Any

import mcsx


@dataclass
class _Booster(mcsx.SklearnLearner):
    example = {"n_estimators": 10}
    n_estimators: int = mcsx.option(100, "The number of trees in one member.", minimum=1)
    learning_rate: float = mcsx.option(0.1, "The shrinkage of each tree.", above=0)
    max_depth: int = mcsx.option(6, "The trees' depth limit.", minimum=1)
    params: dict[str, Any] = mcsx.option({}, "Any other parameters of the library's classifier.")

    def _parameters(self, **defaults: Any) -> dict[str, Any]:
        named = {name: getattr(self, name) for name in ("n_estimators", "learning_rate", "max_depth")}
        # One thread: mcsx runs trials in parallel, and its numbers must not depend on the cores.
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
