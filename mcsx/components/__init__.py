"""One small base class for each kind of component. A component is a dataclass that extends one."""

from mcsx.components.base import Component, Plan
from mcsx.components.combining import Combiner, Selection, Selector
from mcsx.components.data import Data, Dataset
from mcsx.components.generating import Ensemble, Member, Pool, Training
from mcsx.components.learning import Learner, SklearnLearner
from mcsx.components.measuring import Curve, Evaluation, Meaning, Metric, Table

__all__ = [
    "Combiner",
    "Component",
    "Curve",
    "Data",
    "Dataset",
    "Ensemble",
    "Evaluation",
    "Learner",
    "Meaning",
    "Member",
    "Metric",
    "Plan",
    "Pool",
    "Selection",
    "Selector",
    "SklearnLearner",
    "Table",
    "Training",
]
