"""What all components share: a name, validated options and declared needs."""

import inspect
from dataclasses import dataclass
from typing import Any, ClassVar

from mcsx.errors import McsxError
from mcsx.options import option_values, options_of, validate
from mcsx.predictions import Predictions

NEEDS = ("probabilities", "training", "two_classes", "features", "fixed_test_set")


@dataclass(frozen=True)
class Plan:
    """What a component will be given, known before anything is fitted."""

    n_members: int
    n_rows: int
    n_classes: int
    probabilities: bool
    features: bool
    fixed_test_set: bool = False

    @classmethod
    def of(cls, p: Predictions) -> "Plan":
        return cls(p.n_members, p.n_rows, p.n_classes, p.probabilities is not None, p.features is not None)


class Component:
    kind: ClassVar[str]
    name: ClassVar[str]
    needs: ClassVar[tuple[str, ...]] = ()
    # Options for the conformance checks to use, where the defaults are missing or too slow.
    example: ClassVar[dict[str, Any]] = {}

    def __post_init__(self) -> None:
        validate(self, self.option_prefix())

    @classmethod
    def option_prefix(cls) -> str:
        return f"{cls.kind}."

    @classmethod
    def description(cls) -> str:
        doc = inspect.cleandoc(cls.__doc__ or "")
        # A dataclass without a docstring is given its signature as one.
        return "" if doc.startswith(f"{cls.__name__}(") else doc

    def config(self) -> dict[str, Any]:
        """The name and options that build this component again."""
        return {"name": self.name, **option_values(self)}

    def title(self) -> str:
        """The name, with the options that differ from their defaults."""
        changed = [
            f"{name}={value}".replace("'", "")
            for name, value in option_values(self).items()
            if value != options_of(self)[name].default
        ]
        return f"{self.name}({', '.join(changed)})" if changed else self.name

    def code_modules(self) -> list[str]:
        """Modules whose source decides this component's results; editing their packages renews the cache."""
        return [cls.__module__ for cls in type(self).__mro__ if issubclass(cls, Component)]

    def unmet_need(self, plan: Plan) -> str | None:
        lacking = {
            "probabilities": not plan.probabilities
            and "needs probabilities, but the members give labels alone. Use members that give "
            f"probabilities, or a {self.kind} that reads labels",
            "two_classes": plan.n_classes != 2
            and f"needs two classes, but there are {plan.n_classes}. Choose another {self.kind}",
            "features": not plan.features
            and f"needs the rows' features, which these predictions lack. Give features=, or another {self.kind}",
            "fixed_test_set": not plan.fixed_test_set
            and "needs several trials that share one test set. Add protocol=resample",
        }
        return next(
            (f"The {self.kind} '{self.name}' {why}." for need in self.needs if (why := lacking.get(need))),
            None,
        )

    def check(self, plan: Plan) -> None:
        """Refuse an impossible combination. Extend it for conditions beyond `needs`."""
        if reason := self.unmet_need(plan):
            raise McsxError(reason)
