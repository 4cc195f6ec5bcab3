"""Turn a dataclass's options into command-line flags, and the parsed flags back into the dataclass."""

import argparse
import csv
import shlex
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mcsx.components.options import Option, T, build_settings, options_of
from mcsx.readers.settings import AuditedSettings, PanelSettings
from mcsx.results.publish import Progress, Request, TrackingSettings, experiment_name, silent


@dataclass(kw_only=True)
class FileFlags(AuditedSettings):
    """The options for reading files of predictions. Error messages write them as flags, such as `--target`."""

    def spell(self, name: str, value: object) -> str:
        if isinstance(value, bool):
            return " ".join(boolean_arguments(name, value))
        text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
        return f"{_flag(name)} {shlex.quote(text)}"


@dataclass(kw_only=True)
class PanelFlags(FileFlags, PanelSettings):
    """The options for reading files in `mcsx consensus`, where some or all of the true labels may be missing."""


def boolean_arguments(name: str, value: bool) -> list[str]:
    """Spell a true or false option for reading files. One that may also be unset, such as `header`, takes a word."""
    if options_of(FileFlags)[name].annotation is bool:
        return [_flag(name if value else f"no_{name}")]
    return [_flag(name), str(value).lower()]


def _comma_list(text: str) -> list[str]:
    """Split a comma-separated list of names. A name that contains a comma must be in double quotes."""
    return [name.strip() for name in next(csv.reader([text], skipinitialspace=True), [])]


def add_flags(parser: argparse.ArgumentParser, cls: type, title: str, omit: Collection[str] = ()) -> None:
    group = parser.add_argument_group(title)
    for name, spec in options_of(cls).items():
        if name in omit:
            continue
        if name == "path":
            parser.add_argument(
                "path",
                nargs="+",
                type=Path,
                metavar="FILE",
                help="the predictions: one table (with columns for each model, or with one answer per row), or one "
                "file per model",
            )
        else:
            group.add_argument(_flag(name), default=argparse.SUPPRESS, **_argparse_keywords(spec))


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _argparse_keywords(spec: Option) -> dict[str, Any]:
    # argparse reads a single % in a help text as a format.
    keywords: dict[str, Any] = {"help": spec.help.replace("%", "%%")}
    if spec.annotation is bool:
        return keywords | {"action": argparse.BooleanOptionalAction}
    if isinstance(spec.default, int | str):
        keywords["help"] += f" Default: {spec.default}."
    if spec.list_depth:
        keywords |= {"action": "extend", "type": _comma_list, "metavar": "A,B"}
    return keywords


def request_from_flags(flags: argparse.Namespace, command: str, progress: Progress = silent) -> Request:
    """Build the `Request` that says where to save and track a result, from the flags of `add_result_options`."""
    tracked = not flags.no_tracking
    tracking = TrackingSettings(tracked, flags.uri, experiment_name(flags.experiment, flags.uri, tracked))
    return Request(flags.out.expanduser(), tracking, command, progress)


def settings_from_flags(flags: argparse.Namespace, cls: type[T], **defaults: Any) -> T:
    """Build the dataclass `cls` from the user's flags.

    An option that the user did not give takes its value from `defaults`, or else from the class.
    """
    values = {name: value for name, value in vars(flags).items() if name in options_of(cls)}
    return build_settings(cls, "--", **{**defaults, **values})
