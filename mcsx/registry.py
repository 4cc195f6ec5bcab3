"""Find the plugins, and build their components by name."""

import dataclasses
import functools
import importlib
import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from importlib.metadata import entry_points
from typing import Any, TypeVar

import pluggy

from mcsx import hookspecs
from mcsx.components import Combiner, Component, Dataset, Ensemble, Learner, Metric, Plan, Selector
from mcsx.components.base import NEEDS
from mcsx.components.measuring import DIRECTIONS
from mcsx.errors import McsxError, listing, located, suggestion, warn
from mcsx.options import REQUIRED, options_of, validate

C = TypeVar("C", bound=Component)
# A registered name, a mapping of "name" and options, or the component itself.
Spec = str | Mapping[str, Any] | Component

KINDS: dict[str, type[Component]] = {
    base.kind: base for base in (Dataset, Learner, Ensemble, Combiner, Selector, Metric)
}


@dataclasses.dataclass(frozen=True)
class Entry:
    cls: type[Component]
    package: str
    version: str


class Registry:
    def __init__(self) -> None:
        self._manager = pluggy.PluginManager("mcsx")
        self._manager.add_hookspecs(hookspecs)
        self._entries: dict[str, dict[str, list[Entry]]] = {kind: defaultdict(list) for kind in KINDS}
        self._packages: dict[int, str] = {}
        # Why each plugin that could not be loaded was left out, by package.
        self.failures: dict[str, str] = {}

    def load_installed(self) -> None:
        from mcsx import __version__

        self.add(importlib.import_module("mcsx.builtin"), "mcsx", __version__)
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
        known = [name for name in vars(hookspecs) if name.startswith("mcsx_")]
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

    def classes(self, base: type[C]) -> dict[str, type[C]]:
        return {name: entry.cls for name, entry in self.entries(base.kind).items() if issubclass(entry.cls, base)}

    def metric_sets(self) -> dict[str, list[str]]:
        """The metrics that each value of `metrics=` stands for."""
        sets: dict[str, list[str]] = defaultdict(list)
        for name, cls in self.classes(Metric).items():
            for title in dict.fromkeys((*cls.sets, name)):
                sets[title].append(name)
        return dict(sets)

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


def construct(classes: Mapping[str, type[C]], kind: str, spec: Spec, **options: Any) -> C:
    if isinstance(spec, Component) and spec.kind == kind:
        return dataclasses.replace(spec, **options) if options else spec  # type: ignore[type-var, return-value]
    if not isinstance(spec, str | Mapping):
        raise McsxError(
            f"A {kind} is given as a name, a dict of name and options, or an mcsx.{kind.capitalize()}, not {spec!r}."
        )
    options = {"name": spec, **options} if isinstance(spec, str) else {**spec, **options}
    name = str(options.pop("name", ""))
    if name not in classes:
        raise McsxError(f"There is no {kind} '{name}'. {suggestion(name, classes)}")
    cls = classes[name]
    known = options_of(cls)
    for key in options:
        if key not in known:
            raise McsxError(f"The {kind} '{name}' has no option '{key}'. {suggestion(key, known)}")
    for key, declared in known.items():
        if isinstance(value := options.get(key, declared.default), str) and value == REQUIRED:
            raise McsxError(f"The {kind} '{name}' needs {cls.option_prefix()}{key}=…  {declared.help}".strip())
    component = cls(**options)
    if cls.__post_init__ is not Component.__post_init__:
        validate(component, cls.option_prefix())
    return component


def build(base: type[C], spec: Spec, **options: Any) -> C:
    """The registered component of this kind that `spec` describes."""
    return construct(registry().classes(base), base.kind, spec, **options)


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
