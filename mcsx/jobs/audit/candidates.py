"""The selectors and combiners that an audit tries."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from mcsx.components import Combiner, Component, Objective, Plan, Selector
from mcsx.components.options import changed_options, option_values, options_of
from mcsx.components.registry import Spec, build, usable
from mcsx.errors import McsxError, located, warn
from mcsx.jobs.audit.settings import AuditSettings
from mcsx.predictions import Predictions
from mcsx.predictions.edits import at_most, part

C = TypeVar("C", bound=Component)
LEADING_SELECTOR, LEADING_COMBINER = "stepwise", "blend"
# By how many standard errors a method must beat the first: if nobody asked for it; if it takes seeming guessers.
_UNASKED, _ANY_MEMBER = 1.5, 3.0
# With no ceiling, members that add nothing measurable are kept too, up to this many.
_FILLED = 32


@dataclass(frozen=True)
class Method:
    """With `any_member` the selector may also take those that tell nothing alone."""

    selector: str
    combiner: str
    any_member: bool = False


@dataclass
class Candidates:
    """By title, the leading ones first. `compared` are the combiners whose combination loss is reported."""

    selectors: dict[str, Selector]
    combiners: dict[str, Combiner]
    compared: dict[str, Combiner]
    settings: AuditSettings

    @classmethod
    def suiting(cls, p: Predictions, settings: AuditSettings, objective: Objective, keep: int) -> "Candidates":
        plan = Plan.of(p)
        sample = part(p, at_most(np.arange(p.n_rows), 300), range(min(8, p.n_members)))
        selectors = {}
        for spec in settings.selectors or _leading_first(_working(Selector, plan, sample), LEADING_SELECTOR):
            selectors[build(Selector, spec).title()] = _instructed(spec, keep, objective, settings.ceiling is None)
        kept_plan = replace(plan, n_members=keep)
        named = [build(Combiner, spec) for spec in settings.combiners or ()]
        compared = {rule.title(): rule for rule in named} or _working(Combiner, kept_plan, sample)
        combiners = compared if named else {name: compared[name] for name in _leading_first(compared, LEADING_COMBINER)}
        for selector in selectors.values():
            selector.check(plan)
        for rule in combiners.values():
            rule.check(kept_plan)
        return cls(selectors, combiners, compared, settings)

    def descriptions(self, chosen: Combiner) -> dict[str, str]:
        """What each selector and combiner does, by title."""
        vote = build(Combiner, "vote")
        components = {"vote": vote, **self.selectors, **self.compared, chosen.title(): chosen}
        return {
            title: " ".join(found.description().partition("\n\n")[0].split()) for title, found in components.items()
        }

    def methods(self) -> dict[Method, float]:
        """Each, with the evidence that it needs to displace the first."""
        methods = {}
        for any_member in (False, True):
            for selector in self.selectors:
                for combiner in self.combiners:
                    unasked_selector = not self.settings.selectors and selector != LEADING_SELECTOR
                    unasked_combiner = not self.settings.combiners and combiner != LEADING_COMBINER
                    needed = _UNASKED * (unasked_selector or unasked_combiner)
                    methods[Method(selector, combiner, any_member)] = _ANY_MEMBER if any_member else needed
        return methods


def _leading_first(components: Mapping[str, Selector] | Mapping[str, Combiner], leader: str) -> list[str]:
    return [leader, *(name for name, found in components.items() if found.tried_by_default and name != leader)]


def _working(base: type[C], plan: Plan, sample: Predictions) -> dict[str, C]:
    """A plugin is tried on a few rows, so that one that nobody asked for cannot stop the audit."""
    found = {}
    for name, component in usable(base, replace(plan, features=False, out_of_bag=False)).items():
        if not getattr(component, "listed", True):
            continue
        try:
            if not type(component).__module__.startswith("mcsx."):
                _exercise(component, sample)
            found[name] = component
        except Exception as error:
            warn(f"The {component.kind} '{name}' is left out of the audit: {located(error)}")
    return found


def _exercise(component: Component, sample: Predictions) -> None:
    if isinstance(component, Selector):
        component.choose(sample, 0)
    elif isinstance(component, Combiner):
        fitted = component.fitted(sample)
        fitted.decide(sample)
        fitted.probabilities(sample)


def _instructed(spec: Spec, keep: int, objective: Objective, unlimited: bool) -> Selector:
    """The selector with the audit's ceiling and objective, wherever the user left those options open."""
    selector = build(Selector, spec)
    declared = options_of(selector)
    changed = changed_options(type(selector), option_values(selector))
    given = spec if isinstance(spec, Mapping) else changed
    # A selector that knows objectives by name alone may refuse this one, and then keeps its own.
    wishes: list[tuple[str, Any]] = [("keep", keep), ("tuned", True), ("fill_to", _FILLED * unlimited)]
    by_name = objective.config() == {"name": objective.name}
    wishes += [(name, objective.name if by_name else objective) for name in ("objective", "loss")]
    for name, value in wishes:
        if name in declared and name not in given:
            with suppress(McsxError):
                selector = build(Selector, selector, **{name: value})
    return selector


def accepts(rule: Combiner, plan: Plan) -> bool:
    try:
        rule.check(plan)
    except McsxError:
        return False
    return True


@contextmanager
def blaming(component: Component) -> Iterator[None]:
    """Say which component failed."""
    try:
        yield
    except (McsxError, MemoryError):
        raise
    except Exception as error:
        raise McsxError(
            f"The {component.kind} '{component.name}' failed: {located(error)}. Mend it, or name other "
            f"{component.kind}s."
        ) from error
