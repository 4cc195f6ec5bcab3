"""List the registered components, or show the description, options and package of one."""

import itertools
import json
from collections.abc import Iterator

from mcsx.cli import terminal
from mcsx.components import Component, Metric
from mcsx.components.options import REQUIRED, options_of
from mcsx.components.registry import Entry, registry
from mcsx.errors import McsxError, suggestion
from mcsx.jobs.run.config import SETTINGS


def run(arguments: list[str]) -> int:
    parser = terminal.Parser("plugins", __doc__, example="mcsx plugins adaboost")
    parser.add_argument("name", nargs="?", help="a component, a kind of component, or a package")
    parser.add_argument("--markdown", action="store_true", help="print a package's reference as Markdown")
    flags = parser.parse_args(arguments)
    failures, entries = registry().failures, registry().all_entries()
    if flags.name in failures:
        raise McsxError(f"The plugin '{flags.name}' does not load. {failures[flags.name]}")
    named = [entry for entry in entries if flags.name in (entry.cls.name, _choice(entry.cls))]
    listed = [entry for entry in entries if flags.name in (None, entry.package, entry.cls.kind)]
    if not named and not listed:
        known = dict.fromkeys(name for entry in entries for name in (entry.cls.name, entry.package))
        raise McsxError(f"There is no component or package '{flags.name}'. {suggestion(flags.name, known)}")
    if flags.markdown:
        package = (named or listed)[0].package
        terminal.say("\n".join(_reference(package)))
    elif named:
        for entry in named:
            _show_one(entry)
    else:
        _show_list(listed)
    return 0


def _show_one(entry: Entry) -> None:
    terminal.say(f"{_choice(entry.cls)}, from {entry.package} {entry.version}")
    terminal.say("\n".join(_description(entry.cls)) + "\n")
    if rows := _option_rows(entry.cls):
        terminal.show_table(("option", "default", "meaning"), rows)


def _show_list(entries: list[Entry]) -> None:
    rows = []
    for entry in entries:
        first_line = entry.cls.description().partition("\n")[0]
        rows.append((_choice(entry.cls), entry.package, first_line))
    terminal.show_table(("component", "package", "description"), rows)
    terminal.say("mcsx plugins NAME shows a component's options.")


def _reference(package: str) -> Iterator[str]:
    """The lines of a Markdown reference of one package's components."""
    yield f"# Reference\n\nWritten from the registry by `mcsx plugins --markdown {package}`."
    classes = [entry.cls for entry in registry().all_entries() if entry.package == package]
    for kind, of_kind in itertools.groupby(classes, key=lambda cls: cls.kind):
        yield f"\n## {kind.capitalize()}s"
        for cls in of_kind:
            yield f"\n### `{_choice(cls)}`\n\n{' '.join(_description(cls))}"
            yield from _option_table(cls)
    if package == "mcsx":
        yield "\n## General options"
        for cls in SETTINGS:
            yield from _option_table(cls)


def _choice(cls: type[Component]) -> str:
    """What a user types to choose the component."""
    spellings = {"metric": "metrics={}", "attack": "metrics.attacks.attacks=[{}]", "objective": "--objective {}"}
    return spellings.get(cls.kind, f"{cls.kind}={{}}").format(cls.name)


def _description(cls: type[Component]) -> list[str]:
    sentences = [cls.description()]
    if isinstance(cls.needs, tuple) and cls.needs:
        sentences.append(f"Needs: {', '.join(cls.needs)}.")
    if issubclass(cls, Metric) and cls.sets:
        sets = ", ".join(f"metrics={title}" for title in cls.sets)
        sentences.append(f"Part of: {sets}.")
    return sentences


def _option_table(cls: type[Component]) -> Iterator[str]:
    if rows := _option_rows(cls):
        yield "\n| option | default | meaning |\n|---|---|---|"
        for key, default, meaning in rows:
            yield f"| `{key}` | `{default}` | {meaning} |"


def _option_rows(cls: type[Component]) -> list[tuple[str, str, str]]:
    return [(cls.option_prefix() + name, _as_typed(spec.default), spec.help) for name, spec in options_of(cls).items()]


def _as_typed(default: object) -> str:
    if default == REQUIRED:
        return "required"
    return json.dumps(default, separators=(",", ":"), default=str).replace('"', "")
