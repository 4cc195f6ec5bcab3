"""A dataclass's options as command-line flags."""

import argparse
import csv
import shlex
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mcsx.components.options import Option, T, options_of, with_options
from mcsx.readers.settings import AuditedSettings
from mcsx.results.publish import Progress, Request, TrackingSettings, experiment_name, silent


@dataclass(kw_only=True)
class FileFlags(AuditedSettings):
    def spell(self, name: str, value: object) -> str:
        if isinstance(value, bool):
            return _flag(name if value else f"no_{name}")
        return f"{_flag(name)} {shlex.quote(','.join(map(str, value)) if isinstance(value, list) else str(value))}"


@dataclass(kw_only=True)
class PanelFlags(FileFlags):
    allows_gaps = may_lack_truth = True


def _comma_list(text: str) -> list[str]:
    """A name that holds a comma goes in double quotes."""
    return [name.strip() for name in next(csv.reader([text], skipinitialspace=True), [])]


def add_flags(parser: argparse.ArgumentParser, cls: type, title: str, omit: Collection[str] = ()) -> None:
    group = parser.add_argument_group(title)
    for name, spec in options_of(cls).items():
        if name == "path":
            parser.add_argument(
                "path",
                nargs="+",
                type=Path,
                metavar="FILE",
                help="predictions: one table, wide or long, or one file a model",
            )
        elif name not in omit:
            group.add_argument(_flag(name), default=argparse.SUPPRESS, **_how(spec))


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _how(spec: Option) -> dict[str, Any]:
    if spec.annotation is bool:
        return {"action": argparse.BooleanOptionalAction, "help": spec.help}
    default = f" Default: {spec.default}." if isinstance(spec.default, int | str) else ""
    many = {"action": "extend", "type": _comma_list, "metavar": "A,B"} if spec.list_depth else {}
    return {"help": spec.help + default, **many}


def request_of(flags: argparse.Namespace, command: str, progress: Progress = silent) -> Request:
    """Build the request that the flags of `Parser.add_result_options` describe."""
    tracking = TrackingSettings(not flags.no_tracking, flags.uri, experiment_name(flags.experiment))
    return Request(flags.out.expanduser(), tracking, command, progress)


def given(flags: argparse.Namespace, cls: type[T], **defaults: Any) -> T:
    values = {name: value for name, value in vars(flags).items() if name in options_of(cls)}
    return with_options(cls, "--", **{**defaults, **values})
