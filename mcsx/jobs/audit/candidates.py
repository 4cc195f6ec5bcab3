"""The selectors (which choose members) and combiners (which merge their answers) that an audit tries."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, TypeVar

import numpy as np

from mcsx.components import Combiner, Component, Objective, Plan, Selector
from mcsx.components.options import changed_options, option_values, options_of
from mcsx.components.registry import Spec, build, usable
from mcsx.errors import McsxError, error_text, warn
from mcsx.jobs.audit.settings import AuditSettings
from mcsx.predictions import Predictions
from mcsx.predictions.edits import sample_rows, take_block

C = TypeVar("C", bound=Component)
DEFAULT_SELECTOR = "stepwise"
DEFAULT_COMBINER = "blend"
# A selector or combiner that the user did not ask for must beat the default by this many standard errors.
_Z_FOR_UNREQUESTED = 1.5
# A method that may select chance-level members must beat the default by this many standard errors.
_Z_FOR_CHANCE_LEVEL = 3.0
# With `--keep all`, the ensemble is filled up to this size with members that add nothing measurable.
_FILL_TO = 32


@dataclass(frozen=True)
class Method:
    """One way to build an ensemble: a selector and a combiner, each given by its name and non-default options.

    With `allows_chance_level`, the selector may also pick members that alone are no better than chance.
    """

    selector: str
    combiner: str
    allows_chance_level: bool = False


@dataclass
class Candidates:
    """The selectors and combiners that an audit may use.

    Each dict's keys are names, followed by any non-default options. The first entry of `selectors` and of `combiners`
    is the default, which is used unless another entry scores better. `compared` holds the combiners for which the
    report shows how much information about the true label is lost by combining the members' answers.
    """

    selectors: dict[str, Selector]
    combiners: dict[str, Combiner]
    compared: dict[str, Combiner]
    settings: AuditSettings

    @classmethod
    def collect(cls, p: Predictions, settings: AuditSettings, objective: Objective, keep: int) -> "Candidates":
        """Build the selectors and combiners that the user named, or else the installed ones that work on `p`."""
        plan = Plan.of(p)
        kept_plan = replace(plan, n_members=keep)
        sample = take_block(p, sample_rows(np.arange(p.n_rows), 300), range(min(8, p.n_members)))

        selectors = {}
        for spec in settings.selectors or _names_to_try(_working_components(Selector, plan, sample), DEFAULT_SELECTOR):
            title = build(Selector, spec).title()
            selectors[title] = _configure_selector(spec, keep, objective, unlimited=settings.max_members is None)

        if settings.combiners:
            requested = [build(Combiner, spec) for spec in settings.combiners]
            combiners = compared = {combiner.title(): combiner for combiner in requested}
        else:
            compared = _working_components(Combiner, kept_plan, sample)
            combiners = {name: compared[name] for name in _names_to_try(compared, DEFAULT_COMBINER)}

        for selector in selectors.values():
            selector.check_fully(plan)
        for combiner in combiners.values():
            combiner.check_fully(kept_plan)
        return cls(selectors, combiners, compared, settings)

    def descriptions(self, chosen: Combiner) -> dict[str, str]:
        """Map the name of each selector and combiner, including `chosen`, to the first paragraph of its help."""
        components = {"vote": build(Combiner, "vote"), **self.selectors, **self.compared, chosen.title(): chosen}
        descriptions = {}
        for title, component in components.items():
            first_paragraph = component.description().partition("\n\n")[0]
            descriptions[title] = " ".join(first_paragraph.split())
        return descriptions

    def required_z_scores(self) -> dict[Method, float]:
        """Return how many standard errors better than the default each method must score in order to be chosen.

        A method is a selector with a combiner. The default method is the first key of the returned dict.
        """
        required = {}
        for allows_chance_level, selector, combiner in product((False, True), self.selectors, self.combiners):
            is_unrequested_selector = not self.settings.selectors and selector != DEFAULT_SELECTOR
            is_unrequested_combiner = not self.settings.combiners and combiner != DEFAULT_COMBINER
            if allows_chance_level:
                z_score = _Z_FOR_CHANCE_LEVEL
            elif is_unrequested_selector or is_unrequested_combiner:
                z_score = _Z_FOR_UNREQUESTED
            else:
                z_score = 0.0
            required[Method(selector, combiner, allows_chance_level)] = z_score
        return required


def _names_to_try(components: Mapping[str, Selector] | Mapping[str, Combiner], default: str) -> list[str]:
    others = [name for name, component in components.items() if component.tried_by_default and name != default]
    return [default, *others]


def _working_components(base: type[C], plan: Plan, sample: Predictions) -> dict[str, C]:
    """Return the installed selectors or combiners that suit the predictions, by name.

    A plugin's component is first run on a small sample, and is left out with a warning if it fails. A broken plugin
    that the user did not ask for therefore cannot stop the audit.
    """
    working = {}
    for name, component in usable(base, replace(plan, features=False, out_of_bag=False)).items():
        if not getattr(component, "listed", True):
            continue
        try:
            if not type(component).__module__.startswith("mcsx."):
                _smoke_test(component, sample)
            working[name] = component
        except Exception as error:
            warn(
                f"The {component.kind} '{name}' is left out of the audit, because it failed a test: {error_text(error)}"
            )
    return working


def _smoke_test(component: Component, sample: Predictions) -> None:
    if isinstance(component, Selector):
        component.choose(sample, 0)
    elif isinstance(component, Combiner):
        fitted = component.fitted(sample)
        fitted.decide(sample)
        fitted.probabilities(sample)


def _configure_selector(spec: Spec, keep: int, objective: Objective, unlimited: bool) -> Selector:
    """Build a selector with the audit's maximum ensemble size and objective, unless the user set those options.

    `unlimited` means that the user set no limit on the ensemble size.
    """
    selector = build(Selector, spec)
    declared = options_of(selector)
    changed = changed_options(type(selector), option_values(selector))
    set_by_user = spec if isinstance(spec, Mapping) else changed
    has_no_options = objective.config() == {"name": objective.name}
    objective_spec = objective.name if has_no_options else objective
    audit_options: dict[str, Any] = {
        "keep": keep,
        "tuned": True,
        "fill_to": _FILL_TO if unlimited else 0,
        "objective": objective_spec,
        "loss": objective_spec,
    }
    for name, value in audit_options.items():
        if name in declared and name not in set_by_user:
            # A selector that accepts only certain objective names may refuse this one. It then keeps its default.
            with suppress(McsxError):
                selector = build(Selector, selector, **{name: value})
    return selector


def accepts(combiner: Combiner, plan: Plan) -> bool:
    """Return whether the combiner supports the predictions that `plan` describes, such as labels of three classes."""
    try:
        combiner.check_fully(plan)
    except McsxError:
        return False
    return True


@contextmanager
def naming_failures(component: Component) -> Iterator[None]:
    """Turn an unexpected error inside the block into an `McsxError` that names the component that failed."""
    try:
        yield
    except (McsxError, MemoryError):
        raise
    except Exception as error:
        raise McsxError(
            f"The {component.kind} '{component.name}' failed: {error_text(error)}. Fix its code, or choose other "
            f"{component.kind}s for the audit."
        ) from error
