"""The conformance kit for plugin authors. In a test file:

@parametrize_with_checks("mcsx-example")
def test_conformance(check):
    check()
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mcsx.components import Component
from mcsx.components.registry import registry
from mcsx.errors import McsxError, collecting_notes, suggestion
from mcsx.testing import checks
from mcsx.testing.examples import Skipped

__all__ = ["Check", "Skipped", "checks_for", "parametrize_with_checks"]


@dataclass(frozen=True)
class Check:
    """One check of one component, as `checks_for` returns it.

    Calling it raises AssertionError if the component fails, and `Skipped` if it cannot be tried.

    Attributes
    ----------
    component : type
        The class under test.
    function : callable
        The check, which takes that class.
    """

    component: type[Component]
    function: Callable[[type[Any]], None]

    @property
    def name(self) -> str:
        """The check's name."""
        return self.function.__name__

    def __call__(self) -> None:
        with collecting_notes():
            self.function(self.component)

    def __repr__(self) -> str:
        return f"{self.component.kind}={self.component.name} {self.name}"


def checks_for(plugin: str | type[Component]) -> list[Check]:
    """The conformance checks that apply.

    `plugin`: An installed package, a registered name, or a component's class.

    Returns
    -------
    list of Check
        To be called.

    Examples
    --------
    >>> [check() for check in mcsx.testing.checks_for("iris")]
    [None, None, None, None, None]
    """
    if isinstance(plugin, Component):
        raise McsxError(f"Give the class, {type(plugin).__name__}, not an instance; its `example` holds the options.")
    classes = [plugin] if isinstance(plugin, type) else _registered(plugin)
    return [Check(cls, function) for cls in classes for function in checks.applicable(cls)]


def _registered(plugin: str) -> list[type[Component]]:
    def normal(name: str) -> str:
        return name.casefold().replace("_", "-")

    for package, failure in registry().failures.items():
        if normal(package) == normal(plugin):
            raise McsxError(f"The plugin '{package}' does not load. {failure}")
    entries = registry().all_entries()
    classes = [entry.cls for entry in entries if normal(plugin) in (normal(entry.package), normal(entry.cls.name))]
    if not classes:
        packages = dict.fromkeys(entry.package for entry in entries)
        raise McsxError(f"No installed plugin or component is named '{plugin}'. {suggestion(plugin, packages)}")
    return classes


def parametrize_with_checks(plugin: str | type[Component]) -> Any:
    """A pytest mark that gives a test the argument `check`.

    `plugin`: As for `checks_for`.

    Examples
    --------
    >>> @mcsx.testing.parametrize_with_checks("vote")
    ... def test_conformance(check):
    ...     check()
    """
    import pytest

    return pytest.mark.parametrize("check", checks_for(plugin), ids=repr)
