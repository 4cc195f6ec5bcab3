"""`Component`, the base class that gives combiners, metrics and so on a name, options and input requirements."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from mcsx.components.options import changed_options, option_values, title_of, validate
from mcsx.errors import McsxError
from mcsx.predictions import Predictions

NEEDS = ("probabilities", "training", "two_classes", "features", "slices", "fixed_test_set", "out_of_bag", "baselines")
# The error for each need that can be unmet. Each text continues a sentence such as "The combiner 'sum' …".
_UNMET_NEED_MESSAGES = {
    "probabilities": "needs probabilities, but the members give only predicted classes. Use members that give "
    "probabilities, or choose another {kind} that does not need them",
    "two_classes": "needs two classes, but there are {n_classes}. Choose another {kind}",
    "features": "needs the rows' features, but these predictions have none. Pass features=, or choose another {kind}",
    "slices": "needs to know each row's slice, but these predictions have no slices. Name the column that holds the "
    "slices, or pass slices=",
    "fixed_test_set": "needs several trials that share one test set. Add protocol=resample",
    "out_of_bag": "needs out-of-bag rows: training rows that a member was not fitted on. Use bagging or a random "
    "forest, without a selector",
}


@dataclass(frozen=True)
class Plan:
    """A description of the predictions that a component will receive, available before anything is fitted.

    `Component.check` uses it to reject an impossible configuration early.

    Parameters
    ----------
    n_members, n_rows, n_classes : int
        The numbers of members, rows and classes.
    probabilities : bool
        Whether the members give probabilities, and not only predicted classes.
    features : bool
        Whether the predictions include the rows' features.
    fixed_test_set : bool, default False
        Whether several trials share one test set.
    slices : bool, default False
        Whether each row belongs to a slice, such as a language or a topic.
    out_of_bag : bool, default False
        Whether it is known which training rows each member was fitted on (`Predictions.in_bag`).
    stages : bool, default False
        Whether the members are the stages of a gradient-boosted model.
    confidences : bool, default False
        Whether the members give a confidence with each label.
    label_noise : float, default 0.0
        The fraction of the training labels that the evaluation protocol changes to another class.
    open : bool, default False
        Whether each row has its own possible answers (`Predictions.open`).
    samples : bool, default False
        Whether the members answered each row several times (`Predictions.samples`).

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
    open: bool = False
    samples: bool = False

    @classmethod
    def of(cls, p: Predictions) -> "Plan":
        """Describe existing predictions: their size, and which optional parts they have."""
        return cls(
            n_members=p.n_members,
            n_rows=p.n_rows,
            n_classes=p.n_classes,
            probabilities=p.probabilities is not None,
            features=p.features is not None,
            slices=p.slices is not None,
            out_of_bag=p.in_bag is not None,
            stages=p.stages,
            confidences=p.confidences is not None,
            open=p.open,
            samples=p.samples is not None,
        )


class Component:
    """The base class of every kind of component.

    Do not extend it directly. Extend one of the kinds, such as `Combiner`, as a dataclass. The fields of the dataclass
    are the component's options.

    Attributes
    ----------
    name : str
        The name that users type to choose the component. Set `name`, `needs` and `example` without a type annotation,
        because an annotation would turn them into options.
    needs : tuple of str
        What the component requires. Choose from "probabilities", "training", "two_classes", "features", "slices",
        "fixed_test_set" and "out_of_bag". A metric may also list "baselines": see `Evaluation`.
    needs_classes : bool, default True
        Whether the component needs classes that all rows share. Set it to False if it also works on open answers. It
        must then learn nothing about a particular code, and predict only what `Predictions.eligible` allows.
    example : dict
        Option values for the conformance checks to use. Give them for options that have no default, or whose default
        makes the checks too slow.
    """

    kind: ClassVar[str]
    name: ClassVar[str]
    needs: ClassVar[tuple[str, ...]] = ()
    needs_classes: ClassVar[bool] = True
    example: ClassVar[dict[str, Any]] = {}

    def __post_init__(self) -> None:
        validate(self, self.option_prefix())

    @classmethod
    def option_prefix(cls) -> str:
        """Return the prefix of this component's options in a configuration, such as "combiner."."""
        return f"{cls.kind}."

    @classmethod
    def description(cls) -> str:
        """Return the component's help text, which is the docstring of its class."""
        doc = inspect.cleandoc(cls.__doc__ or "")
        # Python gives a dataclass without a docstring its signature as the docstring, which is useless as help.
        return "" if doc.startswith(f"{cls.__name__}(") else doc

    def config(self) -> dict[str, Any]:
        """Return the name and option values from which this component can be built again."""
        return {"name": self.name, **option_values(self)}

    def title(self) -> str:
        """Return the name with the options that differ from their defaults, such as "bagging(size=20)"."""
        return title_of(*self.title_parts(changed_options(type(self), option_values(self))))

    @classmethod
    def title_parts(cls, options: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        """Return the name and options that a title shows, given the `options` that differ from their defaults.

        Override it to shorten a long title. Different options should still give different titles.
        """
        return cls.name, dict(options)

    def code_modules(self) -> list[str]:
        """Return the names of the modules whose code determines this component's results.

        Editing the package of any of these modules invalidates the cached results.
        """
        return [cls.__module__ for cls in type(self).__mro__ if issubclass(cls, Component)]

    def unmet_need(self, plan: Plan) -> str | None:
        """Return an error message if the component needs something, such as probabilities, that the data lacks.

        `plan` describes the data. Only the first unmet entry of `needs` is reported. Return None if all are met.
        """
        if plan.open and self.needs_classes:
            return (
                f"The {self.kind} '{self.name}' needs classes that all rows share, but with open answers each row has "
                f"its own. Choose another {self.kind}, or use the default."
            )
        is_met = {
            "probabilities": plan.probabilities,
            "two_classes": plan.n_classes == 2,
            "features": plan.features,
            "slices": plan.slices,
            "fixed_test_set": plan.fixed_test_set,
            "out_of_bag": plan.out_of_bag,
        }
        for need in self.needs:
            if not is_met.get(need, True):
                message = _UNMET_NEED_MESSAGES[need].format(kind=self.kind, n_classes=plan.n_classes)
                return f"The {self.kind} '{self.name}' {message}."
        return None

    def check(self, plan: Plan) -> None:
        """Raise `McsxError` if this component cannot work on the predictions that `plan` describes.

        By default it checks the requirements listed in `needs`, such as "probabilities". Extend it to check others.
        """
        if reason := self.unmet_need(plan):
            raise McsxError(reason)

    def check_fully(self, plan: Plan) -> None:
        """Call `check`, and refuse open answers even if an override of `check` knows nothing about them."""
        if plan.open:
            Component.check(self, plan)
        self.check(plan)
