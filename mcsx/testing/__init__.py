"""Conformance checks, which test that a plugin's components behave as mcsx expects.

To run them with pytest, put this in a test file:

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
    """One conformance check of one component, as `checks_for` returns it.

    Call it to run the check. It raises AssertionError if the component fails, and `Skipped` if the check cannot be run
    on this component.

    Attributes
    ----------
    component : type
        The component class to test.
    function : callable
        The function that performs the check. It takes the component class as its argument.
    """

    component: type[Component]
    function: Callable[[type[Any]], None]

    @property
    def name(self) -> str:
        """The name of the check, such as "inputs_are_untouched"."""
        return self.function.__name__

    def __call__(self) -> None:
        with collecting_notes():
            self.function(self.component)

    def __repr__(self) -> str:
        return f"{self.component.kind}={self.component.name} {self.name}"


def checks_for(plugin: str | type[Component]) -> list[Check]:
    """List the conformance checks that apply to a plugin's components.

    `plugin` is the name of an installed package, the registered name of a component, or a component class.

    Returns
    -------
    list of Check
        The checks, which have not been run yet. Call each check to run it.

    Examples
    --------
    >>> [check() for check in mcsx.testing.checks_for("iris")]
    [None, None, None, None, None]
    """
    if isinstance(plugin, Component):
        raise McsxError(
            f"Pass the class {type(plugin).__name__}, not an instance of it. The checks build their own instance, with "
            "the options in the class attribute `example`."
        )
    classes = [plugin] if isinstance(plugin, type) else _registered_classes(plugin)
    return [Check(cls, function) for cls in classes for function in checks.applicable_checks(cls)]


def _registered_classes(plugin: str) -> list[type[Component]]:
    """Return the component classes that have this name, or that the package of this name provides."""

    def normalise(name: str) -> str:
        return name.casefold().replace("_", "-")

    wanted = normalise(plugin)
    for package, failure in registry().failures.items():
        if normalise(package) == wanted:
            raise McsxError(f"The plugin '{package}' failed to load. {failure}")
    entries = registry().all_entries()
    classes = [entry.cls for entry in entries if wanted in (normalise(entry.package), normalise(entry.cls.name))]
    if not classes:
        packages = dict.fromkeys(entry.package for entry in entries)
        raise McsxError(f"No installed plugin or component is named '{plugin}'. {suggestion(plugin, packages)}")
    return classes


def parametrize_with_checks(plugin: str | type[Component]) -> Any:
    """Return a pytest mark that runs a test once for each conformance check, passed as the argument `check`.

    `plugin` is the name of an installed package, the registered name of a component, or a component class.

    Examples
    --------
    >>> @mcsx.testing.parametrize_with_checks("vote")
    ... def test_conformance(check):
    ...     check()
    """
    import pytest

    return pytest.mark.parametrize("check", checks_for(plugin), ids=repr)
