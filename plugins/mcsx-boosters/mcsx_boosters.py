"""An mcsx plugin that adds LightGBM and XGBoost as learners, and reads their models and CatBoost's by stage.

Each library is imported only when it is used.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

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


def _catboost_stages(model: Any, X: Any) -> np.ndarray:
    """Return the raw scores that each boosting round of a fitted CatBoost model adds."""
    totals = np.stack(list(model.staged_predict(X, prediction_type="RawFormulaVal", thread_count=1)), axis=1)
    return np.diff(totals, axis=1, prepend=0)


def _first_set(model: Any, names: tuple[str, ...], default: int) -> int:
    """Return the value of a parameter that has several names."""
    parameters = model.get_params()
    return next((parameters[name] for name in names if parameters.get(name) is not None), default)


def _lightgbm_rounds(model: Any) -> int:
    # Each of these aliases overrides n_estimators.
    aliases = ("num_iterations", "num_iteration", "n_iter", "num_tree", "num_trees", "num_round", "num_rounds")
    return _first_set(model, (*aliases, "nrounds", "num_boost_round", "max_iter"), model.n_estimators)


def _xgboost_rounds(model: Any) -> int:
    return model.get_num_boosting_rounds()


def _catboost_rounds(model: Any) -> int:
    return _first_set(model, ("iterations", "n_estimators", "num_boost_round", "num_trees"), 1000)


class _Reader(NamedTuple):
    stages: Callable[[Any, Any], np.ndarray]
    rounds: Callable[[Any], int]


_READERS = {
    "LGBMClassifier": _Reader(_lightgbm_stages, _lightgbm_rounds),
    "XGBClassifier": _Reader(_xgboost_stages, _xgboost_rounds),
    "CatBoostClassifier": _Reader(_catboost_stages, _catboost_rounds),
}


def _reader(estimator: Any) -> _Reader | None:
    # Match by class name, so that no library has to be imported.
    return next((_READERS[cls.__name__] for cls in type(estimator).__mro__ if cls.__name__ in _READERS), None)


@mcsx.hookimpl
def mcsx_stage_scores(estimator: Any, X: Any) -> np.ndarray | None:
    reader = _reader(estimator)
    return reader.stages(estimator, X) if reader else None


@mcsx.hookimpl
def mcsx_stage_count(estimator: Any) -> int | None:
    reader = _reader(estimator)
    return reader.rounds(estimator) if reader else None
