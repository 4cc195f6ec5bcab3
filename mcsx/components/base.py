"""What all components share: a name, validated options and declared needs."""

import inspect
from dataclasses import dataclass
from typing import Any, ClassVar

from mcsx.components.options import changed_options, option_values, title_of, validate
from mcsx.errors import McsxError
from mcsx.predictions import Predictions

NEEDS = ("probabilities", "training", "two_classes", "features", "slices", "fixed_test_set", "out_of_bag")
_LACKING = {
    "probabilities": "needs probabilities, but the members give labels alone. Use members that give probabilities, "
    "or a {kind} that reads labels",
    "two_classes": "needs two classes, but there are {n_classes}. Choose another {kind}",
    "features": "needs the rows' features, which these predictions lack. Give features=, or another {kind}",
    "slices": "needs each row's slice, which these predictions lack. Name their column, or give slices=",
    "fixed_test_set": "needs several trials that share one test set. Add protocol=resample",
    "out_of_bag": "needs the members' out-of-bag rows. Use bagging or a random forest, with no selector",
}


@dataclass(frozen=True)
class Plan:
    """What a component will be given, known before anything is fitted.

    Parameters
    ----------
    n_members, n_rows, n_classes : int
        The shape of the predictions.
    probabilities, features : bool
        Whether they come with these.
    fixed_test_set : bool, default False
        Whether several trials share one test set.
    slices : bool, default False
        Whether the rows come with slices.
    out_of_bag : bool, default False
        Whether the training rows come with `Predictions.in_bag`.
    stages : bool, default False
        Whether the members are a boosted model's stages.
    confidences : bool, default False
        Whether their labels come with confidences.
    label_noise : float, default 0.0
        The share of the training labels that the protocol changes to another class.

    Examples
    --------
    >>> p = mcsx.Predictions.from_labels({"a": [0, 1, 1, 0], "b": [0, 1, 0, 0], "c": [1, 1, 1, 0]}, [0, 1, 1, 0])
    >>> mcsx.Plan.of(p).n_members
    3
    """

    n_members: int
    n_rows: int
    n_classes: int
    probabilities: bool
    features: bool
    fixed_test_set: bool = False
    slices: bool = False
    out_of_bag: bool = False
    stages: bool = False
    confidences: bool = False
    label_noise: float = 0.0

    @classmethod
    def of(cls, p: Predictions) -> "Plan":
        """The plan that predictions fulfil."""
        soft, featured, sliced, bagged = (
            part is not None for part in (p.probabilities, p.features, p.slices, p.in_bag)
        )
        return cls(
            p.n_members,
            p.n_rows,
            p.n_classes,
            soft,
            featured,
            False,
            sliced,
            bagged,
            p.stages,
            p.confidences is not None,
        )


class Component:
    """What all kinds of component share. Extend one of the kinds, as a dataclass whose fields are the options.

    Attributes
    ----------
    name : str
        What users type. Like the next two it takes no annotation, which would make it an option.
    needs : tuple of str
        Drawn from probabilities, training, two_classes, features, slices, fixed_test_set and out_of_bag.
    example : dict
        Options for the conformance checks to use, where the defaults are missing or too slow.
    """

    kind: ClassVar[str]
    name: ClassVar[str]
    needs: ClassVar[tuple[str, ...]] = ()
    example: ClassVar[dict[str, Any]] = {}

    def __post_init__(self) -> None:
        validate(self, self.option_prefix())

    @classmethod
    def option_prefix(cls) -> str:
        """What leads an option's name in the configuration."""
        return f"{cls.kind}."

    @classmethod
    def description(cls) -> str:
        """The class's docstring, which is its help."""
        doc = inspect.cleandoc(cls.__doc__ or "")
        # A dataclass without a docstring is given its signature as one.
        return "" if doc.startswith(f"{cls.__name__}(") else doc

    def config(self) -> dict[str, Any]:
        """The name and options that build this component again."""
        return {"name": self.name, **option_values(self)}

    def title(self) -> str:
        """The name, with the options that differ from their defaults."""
        return title_of(self.name, changed_options(type(self), option_values(self)))

    def code_modules(self) -> list[str]:
        """Modules whose source decides this component's results; editing their packages renews the cache."""
        return [cls.__module__ for cls in type(self).__mro__ if issubclass(cls, Component)]

    def unmet_need(self, plan: Plan) -> str | None:
        """Why the plan does not meet `needs`; None if it does."""
        met = {
            "probabilities": plan.probabilities,
            "two_classes": plan.n_classes == 2,
            "features": plan.features,
            "slices": plan.slices,
            "fixed_test_set": plan.fixed_test_set,
            "out_of_bag": plan.out_of_bag,
        }
        for need in self.needs:
            if not met.get(need, True):
                why = _LACKING[need].format(kind=self.kind, n_classes=plan.n_classes)
                return f"The {self.kind} '{self.name}' {why}."
        return None

    def check(self, plan: Plan) -> None:
        """Refuse an impossible combination with `McsxError`. Extend it for conditions beyond `needs`."""
        if reason := self.unmet_need(plan):
            raise McsxError(reason)
