"""List the registered components, or show the description, options and package of one."""

import json
from collections.abc import Iterator

from mcsx import __version__
from mcsx.cli import terminal
from mcsx.components import Metric
from mcsx.errors import McsxError, suggestion
from mcsx.experiment.protocols import PROTOCOLS
from mcsx.experiment.settings import SETTINGS
from mcsx.options import REQUIRED, options_of
from mcsx.registry import KINDS, Entry, registry


def _entries() -> list[Entry]:
    registered = [entry for kind in KINDS for entry in registry().entries(kind).values()]
    return registered + [Entry(cls, "mcsx", __version__) for cls in PROTOCOLS.values()]


def _selector(entry: Entry) -> str:
    return f"{'metrics' if issubclass(entry.cls, Metric) else entry.cls.kind}={entry.cls.name}"


def _option_rows(entry: Entry) -> list[tuple[str, str, str]]:
    def shown(default: object) -> str:
        return (
            "required"
            if default == REQUIRED
            else json.dumps(default, separators=(",", ":"), default=str).replace('"', "")
        )

    return [(entry.cls.option_prefix() + name, shown(o.default), o.help) for name, o in options_of(entry.cls).items()]


def _facts(entry: Entry) -> list[str]:
    cls = entry.cls
    facts = [f"Needs: {', '.join(cls.needs)}."] if isinstance(cls.needs, tuple) and cls.needs else []
    if issubclass(cls, Metric) and cls.sets:
        facts.append(f"Part of: {', '.join(f'metrics={title}' for title in cls.sets)}.")
    return facts


def reference(package: str) -> Iterator[str]:
    """The lines of a Markdown reference of one package's components."""
    yield f"# Reference\n\nWritten from the registry by `mcsx plugins --markdown {package}`."
    settings = [Entry(cls, "mcsx", __version__) for cls in SETTINGS]
    kind = None
    for entry in (entry for entry in [*_entries(), *settings] if entry.package == package):
        general = entry in settings
        if kind != (kind := "general option" if general else entry.cls.kind):
            yield f"\n## {kind.capitalize()}s"
        if not general:
            yield f"\n### `{_selector(entry)}`\n\n{' '.join([entry.cls.description(), *_facts(entry)])}"
        if rows := _option_rows(entry):
            yield "\n| option | default | meaning |\n|---|---|---|"
            yield from (f"| `{key}` | `{default}` | {text} |" for key, default, text in rows)


def run(arguments: list[str]) -> int:
    parser = terminal.Parser("plugins", __doc__)
    parser.add_argument("name", nargs="?", help="a component, or a package")
    parser.add_argument("--markdown", action="store_true", help="print a package's reference as Markdown")
    flags = parser.parse_args(arguments)
    entries = _entries()
    if flags.name in registry().failures:
        raise McsxError(f"The plugin '{flags.name}' does not load. {registry().failures[flags.name]}")
    named = [entry for entry in entries if flags.name in (entry.cls.name, _selector(entry))]
    listed = [entry for entry in entries if flags.name in (None, entry.package, entry.cls.kind)]
    if not named and not listed:
        known = dict.fromkeys(name for entry in entries for name in (entry.cls.name, entry.package))
        raise McsxError(f"There is no component or package '{flags.name}'. {suggestion(flags.name, known)}")
    if flags.markdown:
        terminal.say("\n".join(reference((named or listed)[0].package)))
    elif named:
        for entry in named:
            terminal.say(f"{_selector(entry)}, from {entry.package} {entry.version}")
            terminal.say("\n".join([entry.cls.description(), *_facts(entry), ""]))
            if rows := _option_rows(entry):
                terminal.show_table(("option", "default", "meaning"), rows)
    else:
        rows = [(_selector(entry), entry.package, entry.cls.description().partition("\n")[0]) for entry in listed]
        terminal.show_table(("component", "package", "description"), rows)
        terminal.say("mcsx plugins NAME shows a component's options.")
    return 0
