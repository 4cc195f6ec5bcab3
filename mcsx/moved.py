"""Keep old pickles loading after their classes have moved.

A pickle names each class by its module and name. When you move or rename a class that a pickled classifier can hold,
add its released location here.
"""

import importlib
import sys
from functools import partial
from types import ModuleType

# For each released module that no longer exists: where its classes are now, and their names.
_MOVED = {
    "auditing.estimator": ("recommendation.estimator", ["RecommendedClassifier"]),
    "auditing.recommendation": ("recommendation.api", ["Recommendation"]),
    "builtin.ensembles.boosting": ("builtin.ensembles", ["AdaBoost", "GradientBoosting"]),
    "builtin.ensembles.mixed": ("builtin.ensembles", ["Heterogeneous", "Multiview"]),
    "builtin.ensembles.randomised": (
        "builtin.ensembles",
        ["Bagging", "ExtraTrees", "RandomForest", "RandomSubspace", "Rotation", "RotationForest"],
    ),
    "builtin.learners.classifiers": ("builtin.learners", ["Imported", "Logistic", "NaiveBayes", "Neighbours", "Tree"]),
    "builtin.learners.stump": ("builtin.learners", ["Split", "Stump"]),
    "builtin.stump": ("builtin.learners", ["Split", "Stump"]),
    "components.learning": ("components.learner", ["_Aligned"]),
    "components.targets": ("components.ensemble", ["ScoreModel"]),
    "experiment.encoding": ("fitting.encoding", ["Encoder"]),
    "experiment.fitting": ("fitting.members", ["FittedMembers"]),
    # A plugin's combiner may keep these classes from `mcsx.toolkit`.
    "measures.answers": ("toolkit", ["AnswerPool", "AnswerScale"]),
    "measures.pairs": ("toolkit", ["PairCounts"]),
    "measures.panels": ("toolkit", ["Panel"]),
    "measures.pooling": ("toolkit", ["LogLinearPool", "PoolFit"]),
}


def _find_class(old_module: str, name: str) -> type:
    new_module, names = _MOVED[old_module]
    if name not in names:
        raise AttributeError(f"module 'mcsx.{old_module}' has no attribute '{name}'")
    return getattr(importlib.import_module(f"mcsx.{new_module}"), name)


def register_old_modules() -> None:
    """Add a stand-in for each old module. It imports nothing until one of its classes is asked for."""
    # Python imports a module's package first, so the packages that are gone need stand-ins too.
    for old_package in ("mcsx.auditing", "mcsx.experiment", "mcsx.measures"):
        sys.modules[old_package] = ModuleType(old_package)
    for old_module in _MOVED:
        stand_in = ModuleType(f"mcsx.{old_module}")
        vars(stand_in)["__getattr__"] = partial(_find_class, old_module)
        sys.modules[stand_in.__name__] = stand_in
