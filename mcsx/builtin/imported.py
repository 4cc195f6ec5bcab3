"""Define the generator that refits an ensemble from scikit-learn or a compatible library."""

from dataclasses import dataclass
from typing import Any

from mcsx.components.options import option
from mcsx.components.wrapped import ImportedEstimator
from mcsx.fitting.estimator_ensemble import EstimatorEnsemble


@dataclass
class ImportedEnsemble(ImportedEstimator, EstimatorEnsemble):
    """An ensemble from scikit-learn, imbalanced-learn, LightGBM, XGBoost or CatBoost, by import path.

    It is refitted in every trial, with a seed derived from the run's. Use combiner=usual to get its own predictions.
    """

    name = "sklearn"
    example = {"path": "sklearn.ensemble.BaggingClassifier", "params": {"n_estimators": 3}}
    path: str = option(help="The ensemble's import path, such as imblearn.ensemble.RUSBoostClassifier.")
    params: dict[str, Any] = option(
        {},
        "The ensemble's parameters, such as {n_estimators:20}. Write an estimator inside it as "
        "{path:sklearn.svm.SVC,params:{C:10}}.",
    )
    whole: bool = option(False, "Whether to score the whole model as a single member, instead of splitting it.")
