"""The base class of each kind of component, and the options, hooks and registry that components use."""

from mcsx.components.attack import Attack, AttackCurve, Victim
from mcsx.components.base import Component, Plan
from mcsx.components.combiner import Combiner
from mcsx.components.dataset import Data, Dataset
from mcsx.components.ensemble import Ensemble, Member, Pool, Training
from mcsx.components.learner import Learner, SklearnLearner
from mcsx.components.metric import Curve, Evaluation, Meaning, Metric, Table
from mcsx.components.objective import Objective, Outcomes
from mcsx.components.protocol import Protocol, Rows
from mcsx.components.selector import Selection, Selector

__all__ = [
    "Attack",
    "AttackCurve",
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
    "Objective",
    "Outcomes",
    "Plan",
    "Pool",
    "Protocol",
    "Rows",
    "Selection",
    "Selector",
    "SklearnLearner",
    "Table",
    "Training",
    "Victim",
]
