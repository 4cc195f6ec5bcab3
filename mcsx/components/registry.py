"""Find the plugins, and build their components by name."""

import dataclasses
import functools
import importlib
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib.metadata import entry_points
from typing import Any, TypeVar

import pluggy

from mcsx.components import hooks
from mcsx.components.attack import Attack
from mcsx.components.base import NEEDS, Component, Plan
from mcsx.components.combiner import Combiner
from mcsx.components.dataset import Dataset
from mcsx.components.ensemble import Ensemble
from mcsx.components.learner import Learner
from mcsx.components.metric import DIRECTIONS, Metric
from mcsx.components.objective import Objective
from mcsx.components.options import REQUIRED, options_of, validate
from mcsx.components.protocol import Protocol
from mcsx.components.selector import Selector
from mcsx.errors import McsxError, listing, located, suggestion, warn
from mcsx.predictions import estimators

C = TypeVar("C", bound=Component)
# A registered name, a mapping of "name" and options, or the component itself.
Spec = str | Mapping[str, Any] | Component

KINDS: dict[str, type[Component]] = {
    base.kind: base for base in (Dataset, Learner, Ensemble, Combiner, Selector, Metric, Protocol, Attack, Objective)
}
# Plugins that ship inside a package and load before all others, as (module, package, version).
BUNDLED: list[tuple[str, str, str]] = []
# When mcsx was imported, in nanoseconds. A source file that is newer may differ from the code that this process runs.
STARTED_AT = time.time_ns()


@dataclasses.dataclass(frozen=True)
class Entry:
    cls: type[Component]
    package: str
    version: str


class Registry:
    def __init__(self) -> None:
        self._manager = pluggy.PluginManager("mcsx")
        self._manager.add_hookspecs(hooks)
        self._entries: dict[str, dict[str, list[Entry]]] = {kind: defaultdict(list) for kind in KINDS}
        self._packages: dict[int, str] = {}
        # Why each plugin that could not be loaded was left out, by package.
        self.failures: dict[str, str] = {}

    def load_installed(self) -> None:
        for module, package, version in BUNDLED:
            self.add(importlib.import_module(module), package, version)
        # pluggy's own loader stops at the first plugin that fails, and skips a second of the same name.
        for point in sorted(entry_points(group="mcsx"), key=lambda point: point.value):
            package, version = (point.dist.name, point.dist.version) if point.dist else (point.module, "")
            try:
                self.add(point.load(), package, version)
            except (Exception, SystemExit) as error:
                self.failures[package] = located(error)
                warn(f"The plugin '{package}' is left out; mend or uninstall it. {self.failures[package]}")

    def add(self, plugin: object, package: str, version: str = "") -> None:
        """Register all of a plugin, or none of it."""
        if self._manager.is_registered(plugin):
            return
        try:
            self._manager.register(plugin, f"{package}:{id(plugin)}")
            self._check_hook_names(plugin)
            found = [
                _checked(cls, base)
                for kind, base in KINDS.items()
                for hook in self._implementations(f"mcsx_{kind}s")
                if hook.plugin is plugin
                for cls in hook.function() or ()
            ]
        except BaseException:
            self._manager.unregister(plugin)
            raise
        self._packages[id(plugin)] = package
        for cls in found:
            self._entries[cls.kind][cls.name].append(Entry(cls, package, version))

    def _implementations(self, hook: str) -> list[Any]:
        return getattr(self._manager.hook, hook).get_hookimpls()

    def _check_hook_names(self, plugin: object) -> None:
        known = [name for name in vars(hooks) if name.startswith("mcsx_")]
        marked = [caller.name for caller in self._manager.get_hookcallers(plugin) or ()]
        for name in marked:
            if name not in known:
                raise McsxError(f"'{name}' is not a hook. {suggestion(name, known)}")
        for name in known:
            if hasattr(plugin, name) and name not in marked:
                raise McsxError(f"'{name}' must be decorated with @mcsx.hookimpl.")

    def entries(self, kind: str) -> dict[str, Entry]:
        """Every component of a kind, by name."""
        for name, claims in self._entries[kind].items():
            if len(claims) > 1:
                raise McsxError(
                    f"The {kind} '{name}' is registered by both {claims[0].package} and {claims[1].package}. "
                    "Uninstall one of the packages, or rename one of the components."
                )
        return {name: claims[0] for name, claims in self._entries[kind].items()}

    def all_entries(self) -> list[Entry]:
        return [entry for kind in KINDS for entry in self.entries(kind).values()]

    def knows(self, component: Component) -> bool:
        return any(entry.cls is type(component) for entry in self.all_entries())

    def classes(self, base: type[C]) -> dict[str, type[C]]:
        return {name: entry.cls for name, entry in self.entries(base.kind).items() if issubclass(entry.cls, base)}

    def declares(self, base: type[Component], name: str, capability: str) -> bool:
        """Return whether the component that a stored result names has a capability. False if it is not installed."""
        return bool(getattr(self.classes(base).get(name), capability, False))

    def metric_sets(self) -> dict[str, list[str]]:
        """The metrics that each value of `metrics=` stands for."""
        sets: dict[str, list[str]] = defaultdict(list)
        for name, cls in self.classes(Metric).items():
            for title in dict.fromkeys((*cls.sets, name)):
                sets[title].append(name)
        return dict(sets)

    def stage_scores(self, estimator: Any, X: Any) -> Any:
        return self._manager.hook.mcsx_stage_scores(estimator=estimator, X=X)

    def notify(self, hook: str, **arguments: Any) -> None:
        """Tell each observer in turn; one that fails costs a warning, never the run."""
        for observer in self._implementations(hook):
            try:
                observer.function(*(arguments[name] for name in observer.argnames))
            except Exception as error:
                source = f"The plugin '{self._packages[id(observer.plugin)]}' failed in {hook}: "
                warn(str(error) if isinstance(error, McsxError) else f"{source}{located(error)}")


def _checked(cls: Any, base: type[Component]) -> type[Component]:
    if not (isinstance(cls, type) and issubclass(cls, base) and dataclasses.is_dataclass(cls)):
        raise McsxError(f"{cls!r} must be a dataclass that extends mcsx.{base.__name__}.")
    if "name" in options_of(cls) or not re.fullmatch(r"[A-Za-z][\w-]*", str(getattr(cls, "name", "")), re.ASCII):
        raise McsxError(f'{cls.__name__} must set name = "…", with no annotation, in letters, digits, _ and -.')
    needs = () if isinstance(cls.needs, property) else cls.needs
    if "needs" in options_of(cls) or isinstance(needs, str) or set(needs) - set(NEEDS):
        raise McsxError(f"{cls.__name__}.needs must be a tuple, with no annotation, drawn from {listing(NEEDS)}.")
    if issubclass(cls, Metric) and cls.direction not in DIRECTIONS:
        raise McsxError(f"{cls.__name__}.direction must be one of {listing(DIRECTIONS)}.")
    if issubclass(cls, Selector) and "keep" not in options_of(cls):
        raise McsxError(f"{cls.__name__} must have an option 'keep'.")
    return cls


@functools.cache
def registry() -> Registry:
    """This process's registry. Workers inherit no globals, so each builds its own on first use."""
    found = Registry()
    found.load_installed()
    return found


estimators.READERS.append(lambda estimator, X: registry().stage_scores(estimator, X))


def _check_option_names(cls: type[Component], names: Iterable[str]) -> None:
    known = options_of(cls)
    for name in names:
        if name not in known:
            raise McsxError(f"The {cls.kind} '{cls.name}' has no option '{name}'. {suggestion(name, known)}")


def _check_declared(cls: type[Component]) -> None:
    if any(isinstance(value, dataclasses.Field) for base in cls.__mro__ for value in vars(base).values()):
        raise McsxError(f"{cls.__name__} has options, so put @dataclass above it.")


def construct(classes: Mapping[str, type[C]], kind: str, spec: Spec, **options: Any) -> C:
    if isinstance(spec, Component) and spec.kind == kind:
        _check_declared(type(spec))
        if not options:
            return spec  # type: ignore[return-value]
        _check_option_names(type(spec), options)
        return dataclasses.replace(spec, **options)  # type: ignore[type-var, return-value]
    if isinstance(spec, type) and issubclass(spec, Component):
        raise McsxError(f"Give an instance of the {kind}, {spec.__name__}(), not its class.")
    if not isinstance(spec, str | Mapping):
        raise McsxError(
            f"The {kind} is given as a name, a dict of name and options, or an mcsx.{kind.capitalize()}, not {spec!r}."
        )
    options = {"name": spec, **options} if isinstance(spec, str) else {**spec, **options}
    name = str(options.pop("name", ""))
    if name in ("", "None"):
        raise McsxError(f"Options are given for the {kind}, but none is chosen. {suggestion('', classes)}")
    if name not in classes:
        raise McsxError(f"There is no {kind} '{name}'. {suggestion(name, classes)}")
    cls = classes[name]
    for option in (option for option in options if option not in options_of(cls)):
        if owners := [other for other, found in classes.items() if option in options_of(found)]:
            raise McsxError(f"The {kind} '{name}' has no option '{option}'. It belongs to {listing(owners)}.")
    _check_option_names(cls, options)
    for key, declared in options_of(cls).items():
        value = options.get(key, declared.default)
        if isinstance(value, str) and value == REQUIRED:
            raise McsxError(f"The {kind} '{name}' needs {cls.option_prefix()}{key}=…  {declared.help}".strip())
    component = cls(**options)
    if cls.__post_init__ is not Component.__post_init__:
        validate(component, cls.option_prefix())
    return component


def build(base: type[C], spec: Spec, **options: Any) -> C:
    """A component, from its registered name.

    Parameters
    ----------
    base : type
        The kind, such as `mcsx.Combiner`.
    spec : str, dict or Component
        A name, a dict of "name" and options, or an instance.
    **options
        Options that override those in `spec`.

    Examples
    --------
    >>> toolkit.build(mcsx.Combiner, "vote", ties="random").title()
    'vote(ties=random)'
    """
    return construct(registry().classes(base), base.kind, spec, **options)


def with_defaults(base: type[C], spec: Spec, **defaults: Any) -> C:
    """`build`, with those of the defaults that the component has as options and that `spec` leaves open."""
    component = build(base, spec)
    if isinstance(spec, Component):
        return component
    given = () if isinstance(spec, str) else spec
    left_open = {name: value for name, value in defaults.items() if name in options_of(component) and name not in given}
    return build(base, component, **left_open)


def as_list(specs: Any) -> list[Spec]:
    """For arguments that take one component or several."""
    return list(specs) if isinstance(specs, list | tuple) else [specs]


def usable(base: type[C], plan: Plan) -> dict[str, C]:
    """Every registered component of a kind that works on such predictions with its default options."""
    found = {}
    for name in registry().classes(base):
        with suppress(McsxError):
            component = build(base, name)
            component.check(plan)
            found[name] = component
    return found
