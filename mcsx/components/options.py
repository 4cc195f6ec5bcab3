"""Options, which are declared once as dataclass fields and then validated, documented and recorded from there."""

import dataclasses
import functools
import operator
import typing
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from mcsx.errors import McsxError, suggestion

T = typing.TypeVar("T")
# The default of an option that has no default. Hydra uses the same marker for a missing value.
REQUIRED = "???"
# For each kind of limit, the comparison that a valid value must pass, and its wording in an error.
_RANGE_TESTS = {"minimum": operator.ge, "maximum": operator.le, "above": operator.gt, "below": operator.lt}
_RANGE_WORDS = {"minimum": "at least", "maximum": "at most", "above": "above", "below": "below"}


def option(
    default: Any = dataclasses.MISSING,
    help: str = "",
    *,
    minimum: float | None = None,
    maximum: float | None = None,
    above: float | None = None,
    below: float | None = None,
) -> Any:
    """Declare a component's option: a dataclass field with help text and, for a number, an allowed range.

    Parameters
    ----------
    default : any, optional
        The default value. An option without a default is required. A list or dict is copied for each instance.
    help : str
        One sentence that describes the option. `mcsx plugins` shows it.
    minimum, maximum : float, optional
        Inclusive limits: the value may equal them.
    above, below : float, optional
        Exclusive limits: the value must be strictly above or below them.

    Examples
    --------
    >>> @dataclass
    ... class Mine(mcsx.Combiner):
    ...     name = "mine"
    ...     power: float = mcsx.option(2.0, "The exponent.", above=0)
    >>> Mine(power="3").power
    3.0
    """
    ranges = {"minimum": minimum, "maximum": maximum, "above": above, "below": below}
    metadata = {"help": help, **{name: limit for name, limit in ranges.items() if limit is not None}}
    if isinstance(default, list | dict):
        return dataclasses.field(default_factory=default.copy, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


@dataclasses.dataclass(frozen=True)
class Option:
    """The declaration of one option: its name, type and default, with its help and range in `metadata`."""

    name: str
    annotation: Any
    default: Any
    metadata: Mapping[str, Any]

    @property
    def help(self) -> str:
        return self.metadata.get("help", "")

    @property
    def list_depth(self) -> int:
        """How deeply lists can be nested in the option's value: 0 for `int`, 1 for `list[int]`, and so on."""
        return _list_depth(self.annotation)

    @property
    def leaf_types(self) -> set[Any]:
        """The basic types that the option accepts, such as `int` and `str` for `int | list[str] | None`."""
        return _leaf_types(self.annotation) - {type(None)}


def _list_depth(annotation: Any) -> int:
    inner = max(map(_list_depth, typing.get_args(annotation)), default=0)
    return inner + 1 if typing.get_origin(annotation) is list else inner


def _leaf_types(annotation: Any) -> set[Any]:
    origin = typing.get_origin(annotation)
    arguments = typing.get_args(annotation)
    if origin is typing.Literal:
        return {type(choice) for choice in arguments}
    if origin is dict or not arguments:
        return {origin or annotation}
    return {leaf for part in arguments if part is not ... for leaf in _leaf_types(part)}


def options_of(owner: Any) -> dict[str, Option]:
    """Return the options of a dataclass, or of a dataclass instance, by name."""
    return _declared_options(owner if isinstance(owner, type) else owner.__class__)


@functools.cache
def _declared_options(cls: type) -> dict[str, Option]:
    if not dataclasses.is_dataclass(cls):
        return {}
    hints = typing.get_type_hints(cls)
    return {
        field.name: Option(field.name, hints[field.name], _default(field), field.metadata)
        for field in dataclasses.fields(cls)
        if field.init
    }


def _default(field: dataclasses.Field) -> Any:
    if field.default_factory is not dataclasses.MISSING:
        return plain(field.default_factory())
    return REQUIRED if field.default is dataclasses.MISSING else plain(field.default)


def plain(value: Any) -> Any:
    """Convert a value to the types that YAML and JSON support."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if dataclasses.is_dataclass(value) and hasattr(value, "config"):  # The option's value is a component.
        return value.config()
    if isinstance(value, PurePath):
        return str(value)
    return value.tolist() if hasattr(value, "tolist") else value


def option_values(instance: Any) -> dict[str, Any]:
    return {name: plain(getattr(instance, name)) for name in options_of(instance)}


def changed_options(cls: type, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the entries of `values` that are options of the class and differ from their defaults."""
    declared = options_of(cls)
    return {name: value for name, value in values.items() if name in declared and value != declared[name].default}


def option_text(name: str, value: Any) -> str:
    """Format an option for a component's title, such as the "size=20" in "bagging(size=20)"."""
    return f"{name}={value}".replace("'", "")


def title_of(name: str, options: Mapping[str, Any]) -> str:
    """Format a component's name with some of its options, as in "bagging(size=20)"."""
    listed = ", ".join(option_text(option, value) for option, value in options.items())
    return f"{name}({listed})" if options else name


@functools.cache
def _adapter(annotation: Any) -> Any:
    """Return a pydantic validator that converts values to the annotated type."""
    import pydantic

    config = pydantic.ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True, allow_inf_nan=False)
    return pydantic.TypeAdapter(annotation, config=None if dataclasses.is_dataclass(annotation) else config)


def validate(instance: Any, prefix: str) -> None:
    """Convert each option of an instance to its declared type, in place, and check that it is in range.

    Error messages put `prefix`, such as "combiner.", before the option's name.
    """
    import pydantic

    for name, spec in options_of(instance).items():
        given = getattr(instance, name)
        spelling = prefix + (name.replace("_", "-") if prefix == "--" else name)
        try:
            value = _adapter(spec.annotation).validate_python(given)
        except pydantic.ValidationError as error:
            reason = error.errors()[0]["msg"].replace("Input should", "it should")
            reason = reason.replace("a valid list", f"a list, such as [{given}]")
            raise McsxError(f"{spelling}={given} is not valid: {reason}.") from None
        for bound, is_within in _RANGE_TESTS.items():
            limit = spec.metadata.get(bound)
            if limit is not None and isinstance(value, int | float) and not is_within(value, limit):
                raise McsxError(f"{spelling}={given} is not valid: it should be {_RANGE_WORDS[bound]} {limit}.")
        object.__setattr__(instance, name, value)


def build_settings(cls: type[T], prefix: str = "", /, **options: Any) -> T:
    """Build and validate a dataclass that has options but is not a component, such as a job's settings."""
    known = options_of(cls)
    for name in options:
        if name not in known:
            raise McsxError(f"There is no option '{name}'. {suggestion(name, known)}")
    instance = cls(**options)
    validate(instance, prefix)
    return instance


def load_function(function: Any) -> Any:
    """Return a function that an option gives either as itself, or by its location as module:name or file.py:name."""
    import pkgutil
    import runpy

    if callable(function):
        return function
    location, _, name = str(function).rpartition(":")
    try:
        if location.endswith(".py"):
            return runpy.run_path(location)[name]
        return pkgutil.resolve_name(function)
    except (ImportError, OSError, KeyError, AttributeError, ValueError) as error:
        raise McsxError(
            f"The function '{function}' was not found ({error}). Give it as module:name or file.py:name."
        ) from None
