"""A dataclass's fields as options: declared once, then validated, documented and recorded from there."""

import dataclasses
import functools
import operator
import typing
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from mcsx.errors import McsxError, suggestion

T = typing.TypeVar("T")
REQUIRED = "???"
_RANGES = {"minimum": operator.ge, "maximum": operator.le, "above": operator.gt, "below": operator.lt}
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
    """A component's option: a dataclass field with help and, for a number, a range.

    Parameters
    ----------
    default : any, optional
        Without one the option is required. A list or dict is copied for each instance.
    help : str
        One sentence, shown by `mcsx plugins`.
    minimum, maximum : float, optional
        Limits that the value may reach.
    above, below : float, optional
        Limits that it may not.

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
    name: str
    annotation: Any
    default: Any
    metadata: Mapping[str, Any]

    @property
    def help(self) -> str:
        return self.metadata.get("help", "")

    @property
    def list_depth(self) -> int:
        """How deep one value's lists may be nested; 0 for an option that takes no list."""
        return _list_depth(self.annotation)

    @property
    def leaf_types(self) -> set[Any]:
        """The plain types inside unions and lists."""
        return _leaves(self.annotation) - {type(None)}


def _list_depth(annotation: Any) -> int:
    inner = max(map(_list_depth, typing.get_args(annotation)), default=0)
    return inner + (typing.get_origin(annotation) is list)


def _leaves(annotation: Any) -> set[Any]:
    origin, inside = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Literal:
        return {type(choice) for choice in inside}
    if origin is dict or not inside:
        return {origin or annotation}
    return {leaf for part in inside if part is not ... for leaf in _leaves(part)}


def options_of(owner: Any) -> dict[str, Option]:
    """Of a dataclass, or of an instance of one."""
    return _declared(owner if isinstance(owner, type) else owner.__class__)


@functools.cache
def _declared(cls: type) -> dict[str, Option]:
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
    """The value in the types that YAML and JSON have."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if dataclasses.is_dataclass(value) and hasattr(value, "config"):  # A component given as another's option.
        return value.config()
    if isinstance(value, PurePath):
        return str(value)
    return value.tolist() if hasattr(value, "tolist") else value


def option_values(instance: Any) -> dict[str, Any]:
    return {name: plain(getattr(instance, name)) for name in options_of(instance)}


def changed_options(cls: type, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of the values that are options of the class and differ from their defaults."""
    declared = options_of(cls)
    return {name: value for name, value in values.items() if name in declared and value != declared[name].default}


def option_text(name: str, value: Any) -> str:
    """Format an option as it appears in a component's title."""
    return f"{name}={value}".replace("'", "")


def title_of(name: str, options: Mapping[str, Any]) -> str:
    """Format a component's name with some of its options, as in "bagging(size=20)"."""
    listed = ", ".join(option_text(option, value) for option, value in options.items())
    return f"{name}({listed})" if options else name


@functools.cache
def _adapter(annotation: Any) -> Any:
    import pydantic

    config = pydantic.ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True, allow_inf_nan=False)
    return pydantic.TypeAdapter(annotation, config=None if dataclasses.is_dataclass(annotation) else config)


def validate(instance: Any, prefix: str) -> None:
    """Convert each field to its declared type and check its range. `prefix` leads the field's name in a message."""
    import pydantic

    for name, spec in options_of(instance).items():
        given = getattr(instance, name)
        try:
            value = _adapter(spec.annotation).validate_python(given)
        except pydantic.ValidationError as error:
            reason = error.errors()[0]["msg"].replace("Input should", "it should")
            reason = reason.replace("a valid list", f"a list, such as [{given}]")
            raise McsxError(f"{prefix}{name}={given} is not valid: {reason}.") from None
        for bound, holds in _RANGES.items():
            if bound in spec.metadata and isinstance(value, int | float) and not holds(value, spec.metadata[bound]):
                raise McsxError(
                    f"{prefix}{name}={given} is not valid: it should be {_RANGE_WORDS[bound]} {spec.metadata[bound]}."
                )
        object.__setattr__(instance, name, value)


def with_options(cls: type[T], prefix: str = "", /, **options: Any) -> T:
    """A validated instance of a dataclass that is no component."""
    known = options_of(cls)
    for name in options:
        if name not in known:
            raise McsxError(f"There is no option '{name}'. {suggestion(name, known)}")
    instance = cls(**options)
    validate(instance, prefix)
    return instance
