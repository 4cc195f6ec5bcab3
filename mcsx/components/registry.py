"""The registry, which loads the installed plugins and builds their components by name."""

import dataclasses
import functools
import importlib
import re
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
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
from mcsx.errors import McsxError, error_text, listing, suggestion, warn
from mcsx.predictions import estimators

C = TypeVar("C", bound=Component)
# The ways to specify a component: its registered name, a mapping of "name" and options, or an instance.
Spec = str | Mapping[str, Any] | Component

KINDS: dict[str, type[Component]] = {
    base.kind: base for base in (Dataset, Learner, Ensemble, Combiner, Selector, Metric, Protocol, Attack, Objective)
}
# The plugins that ship with mcsx, as (module, package, version). They load before the installed plugins.
BUNDLED: list[tuple[str, str, str]] = []
# When mcsx was imported, in nanoseconds. A source file changed after this time may differ from the running code.
STARTED_AT = time.time_ns()


@dataclasses.dataclass(frozen=True)
class Entry:
    cls: type[Component]
    package: str
    version: str


class Registry:
    """The loaded plugins, and their components by kind and name."""

    def __init__(self) -> None:
        self._manager = pluggy.PluginManager("mcsx")
        self._manager.add_hookspecs(hooks)
        self._entries: dict[str, dict[str, list[Entry]]] = {kind: defaultdict(list) for kind in KINDS}
        self._packages: dict[int, str] = {}
        # The error message of each plugin that failed to load, by package name.
        self.failures: dict[str, str] = {}

    def load_installed(self) -> None:
        """Load the built-in plugin and every installed plugin. Skip a plugin that fails, with a warning."""
        for module, package, version in BUNDLED:
            self.add(importlib.import_module(module), package, version)
        # pluggy's loader is not used, because it stops at the first failure and skips entry points with repeated names.
        for point in sorted(entry_points(group="mcsx"), key=lambda point: point.value):
            package, version = (point.dist.name, point.dist.version) if point.dist else (point.module, "")
            try:
                self.add(point.load(), package, version)
            except (Exception, SystemExit) as error:
                self.failures[package] = error_text(error)
                warn(f"The plugin '{package}' failed to load and is left out. Fix or uninstall it. {error_text(error)}")

    def add(self, plugin: object, package: str, version: str = "") -> None:
        """Register a plugin's hooks and components. If any of them is invalid, register nothing and raise."""
        if self._manager.is_registered(plugin):
            return
        try:
            self._manager.register(plugin, f"{package}:{id(plugin)}")
            self._check_hook_names(plugin)
            classes = [
                _validated_class(cls, base)
                for kind, base in KINDS.items()
                for hook in self._implementations(f"mcsx_{kind}s")
                if hook.plugin is plugin
                for cls in hook.function() or ()
            ]
        except BaseException:
            self._manager.unregister(plugin)
            raise
        self._packages[id(plugin)] = package
        for cls in classes:
            self._entries[cls.kind][cls.name].append(Entry(cls, package, version))

    def _implementations(self, hook: str) -> list[Any]:
        return getattr(self._manager.hook, hook).get_hookimpls()

    def _check_hook_names(self, plugin: object) -> None:
        known = [name for name in vars(hooks) if name.startswith("mcsx_")]
        decorated = [caller.name for caller in self._manager.get_hookcallers(plugin) or ()]
        for name in decorated:
            if name not in known:
                raise McsxError(f"'{name}' is not the name of an mcsx hook. {suggestion(name, known)}")
        for name in known:
            if hasattr(plugin, name) and name not in decorated:
                raise McsxError(f"The hook '{name}' must be decorated with @mcsx.hookimpl.")

    def entries(self, kind: str) -> dict[str, Entry]:
        """Return all components of one kind, by name. Raise `McsxError` if two of them share a name."""
        for name, entries in self._entries[kind].items():
            if len(entries) > 1:
                raise McsxError(
                    f"The {kind} '{name}' is registered by both {entries[0].package} and {entries[1].package}. "
                    "Uninstall one of the packages, or rename one of the components."
                )
        return {name: entries[0] for name, entries in self._entries[kind].items()}

    def all_entries(self) -> list[Entry]:
        return [entry for kind in KINDS for entry in self.entries(kind).values()]

    def knows(self, component: Component) -> bool:
        """Return whether the component's class is registered by a plugin."""
        return any(entry.cls is type(component) for entry in self.all_entries())

    def classes(self, base: type[C]) -> dict[str, type[C]]:
        return {name: entry.cls for name, entry in self.entries(base.kind).items() if issubclass(entry.cls, base)}

    def declares(self, base: type[Component], name: str, capability: str) -> bool:
        """Return whether the component of this name sets a boolean class attribute, such as "is_vote".

        Return False if the component is not installed, which can happen when the name comes from a stored result.
        """
        return bool(getattr(self.classes(base).get(name), capability, False))

    def metric_sets(self) -> dict[str, list[str]]:
        """Map each value that `metrics=` accepts to the names of the metrics that it selects."""
        sets: dict[str, list[str]] = defaultdict(list)
        for name, cls in self.classes(Metric).items():
            for set_name in dict.fromkeys((*cls.sets, name)):
                sets[set_name].append(name)
        return dict(sets)

    def stage_scores(self, estimator: Any, X: Any) -> Any:
        """Return the class scores that each boosting round adds, or None if no plugin supports this estimator."""
        return self._manager.hook.mcsx_stage_scores(estimator=estimator, X=X)

    def stage_count(self, estimator: Any) -> int | None:
        """Return the most boosting rounds that an unfitted estimator will have, or None if no plugin supports it."""
        return self._manager.hook.mcsx_stage_count(estimator=estimator)

    def notify(self, hook: str, **arguments: Any) -> None:
        """Call an observer hook in every plugin. An observer that fails causes a warning, and the run continues."""
        for observer in self._implementations(hook):
            try:
                observer.function(*(arguments[name] for name in observer.argnames))
            except McsxError as error:
                warn(str(error))
            except Exception as error:
                warn(f"The plugin '{self._packages[id(observer.plugin)]}' failed in {hook}: {error_text(error)}")


def _validated_class(cls: Any, base: type[Component]) -> type[Component]:
    if not (isinstance(cls, type) and issubclass(cls, base) and dataclasses.is_dataclass(cls)):
        raise McsxError(f"{cls!r} must be a dataclass that extends mcsx.{base.__name__}.")
    if "name" in options_of(cls) or not re.fullmatch(r"[A-Za-z][\w-]*", str(getattr(cls, "name", "")), re.ASCII):
        raise McsxError(
            f'{cls.__name__} must set name = "…", without a type annotation. The name must start with a letter, and '
            "may contain only letters, digits, _ and -."
        )
    needs = () if isinstance(cls.needs, property) else cls.needs
    if "needs" in options_of(cls) or isinstance(needs, str) or set(needs) - set(NEEDS):
        raise McsxError(
            f"{cls.__name__}.needs must be a tuple without a type annotation. Its allowed values are {listing(NEEDS)}."
        )
    if issubclass(cls, Metric) and cls.direction not in DIRECTIONS:
        raise McsxError(f"{cls.__name__}.direction must be one of {listing(DIRECTIONS)}.")
    if issubclass(cls, Selector) and "keep" not in options_of(cls):
        raise McsxError(f"{cls.__name__} must have an option 'keep', the maximum number of members to choose.")
    return cls


@functools.cache
def registry() -> Registry:
    """Return this process's registry, building it on first use.

    Worker processes inherit no global state, so each worker builds its own registry.
    """
    loaded = Registry()
    loaded.load_installed()
    return loaded


# Let `Predictions.from_estimator` read the boosted models that plugins support.
estimators.STAGE_SCORE_READERS.append(lambda estimator, X: registry().stage_scores(estimator, X))


def _check_option_names(cls: type[Component], names: Iterable[str]) -> None:
    known = options_of(cls)
    for name in names:
        if name not in known:
            raise McsxError(f"The {cls.kind} '{cls.name}' has no option '{name}'. {suggestion(name, known)}")


def _check_is_dataclass(cls: type[Component]) -> None:
    if any(isinstance(value, dataclasses.Field) for base in cls.__mro__ for value in vars(base).values()):
        raise McsxError(f"{cls.__name__} has options, so it must be decorated with @dataclass.")


def construct(classes: Mapping[str, type[C]], kind: str, spec: Spec, **options: Any) -> C:
    """Build a component from a name, a dict or an instance, looking up names in `classes`."""
    if isinstance(spec, Component) and spec.kind == kind:
        _check_is_dataclass(type(spec))
        if not options:
            return spec  # type: ignore[return-value]
        _check_option_names(type(spec), options)
        return dataclasses.replace(spec, **options)  # type: ignore[type-var, return-value]
    if isinstance(spec, type) and issubclass(spec, Component):
        raise McsxError(f"Pass an instance of the {kind}, such as {spec.__name__}(), not its class.")
    if not isinstance(spec, str | Mapping):
        raise McsxError(
            f"The {kind} must be a name, a dict of a name and options, or an mcsx.{kind.capitalize()}, not {spec!r}."
        )
    options = {"name": spec, **options} if isinstance(spec, str) else {**spec, **options}
    name = str(options.pop("name", ""))
    if name in ("", "None"):
        raise McsxError(f"Options are given for the {kind}, but no {kind} is chosen. {suggestion('', classes)}")
    if name not in classes:
        raise McsxError(f"There is no {kind} '{name}'. {suggestion(name, classes)}")
    cls = classes[name]
    unknown = [option for option in options if option not in options_of(cls)]
    for option in unknown:
        if owners := [other for other in classes if option in options_of(classes[other])]:
            raise McsxError(f"The {kind} '{name}' has no option '{option}'. That option belongs to {listing(owners)}.")
    _check_option_names(cls, options)
    for key, declared in options_of(cls).items():
        value = options.get(key, declared.default)
        if isinstance(value, str) and value == REQUIRED:
            raise McsxError(f"The {kind} '{name}' needs {cls.option_prefix()}{key}=…  {declared.help}".strip())
    component = cls(**options)
    # A subclass that overrides __post_init__ may have skipped the validation.
    if cls.__post_init__ is not Component.__post_init__:
        validate(component, cls.option_prefix())
    return component


def build(base: type[C], spec: Spec, **options: Any) -> C:
    """Build a registered component from its name and options.

    Parameters
    ----------
    base : type
        The base class of the kind of component, such as `mcsx.Combiner`.
    spec : str, dict or Component
        The component's name, a dict with the key "name" and any options, or an instance.
    **options
        Option values that override those in `spec`.

    Examples
    --------
    >>> toolkit.build(mcsx.Combiner, "vote", ties="random").title()
    'vote(ties=random)'
    """
    return construct(registry().classes(base), base.kind, spec, **options)


def build_with_defaults(base: type[C], spec: Spec, **defaults: Any) -> C:
    """Build a component, filling in from `defaults` any of its options that `spec` does not set.

    If `spec` is already an instance, it is returned unchanged.
    """
    component = build(base, spec)
    if isinstance(spec, Component):
        return component
    given = () if isinstance(spec, str) else spec
    unset = {name: value for name, value in defaults.items() if name in options_of(component) and name not in given}
    return build(base, component, **unset)


def as_list(specs: Any) -> list[Spec]:
    """Return `specs` as a list, whether it specifies one component or several."""
    return list(specs) if isinstance(specs, list | tuple) else [specs]


def usable(base: type[C], plan: Plan) -> dict[str, C]:
    """Build each registered component of one kind that, with default options, suits the data that `plan` describes."""
    components = {}
    for name in registry().classes(base):
        with suppress(McsxError):
            component = build(base, name)
            component.check_fully(plan)
            components[name] = component
    return components


def missing_result_hint(name: str, measured: Collection[str]) -> str:
    """Say how to get a result that no run has, such as "test/g_mean", given the names of those that were `measured`."""

    def declares(metric: type[Metric], result: str) -> bool:
        return any(fnmatchcase(result.partition("/")[2], pattern) for pattern in metric.meanings)

    for metric in registry().classes(Metric).values():
        if declares(metric, name) and not any(declares(metric, other) for other in measured):
            return f"To measure it, run with metrics=[default,{metric.name}]."
    return f"{suggestion(name, measured)} To measure more, set metrics."
