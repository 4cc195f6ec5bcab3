"""`python docs/write_api.py` prints docs/api.md from the docstrings."""

import inspect
import re
from functools import cached_property

import docstring_parser

import mcsx

INTRODUCTION = """# Python API

This page lists every public function and class. `make docs` generates it from the docstrings, so `help()` shows the
same text. The examples assume these imports:

```python
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import mcsx
from mcsx import toolkit
```

If you already have predictions, start with [`audit`](#mcsxaudit-1). To fit and compare ensembles, start with
[`run`](#mcsxrun), [`sweep`](#mcsxsweep) and [`compare`](#mcsxcompare).

`@mcsx.hookimpl` marks a plugin's [hooks](plugins.md#components). `toolkit.ABSTAIN` is −1, the code of an
abstention. `toolkit.Fold` is the type of a pair of arrays: the training and the held-out row indices."""


def exported(module):
    """Return a module's public functions and classes, by full name."""
    names = sorted(sorted(module.__all__), key=str.casefold)
    values = {f"{module.__name__}.{name}": getattr(module, name) for name in names}
    return {name: value for name, value in values.items() if inspect.isfunction(value) or inspect.isclass(value)}


def own_members(cls):
    """Return what a class defines itself or inherits from mcsx's private classes, which have no entry of their own."""
    public = {*filter(inspect.isclass, exported(mcsx).values())} - {cls}
    inherited = {base for other in public if issubclass(cls, other) for base in other.__mro__}
    bases = [base for base in cls.__mro__ if base.__module__.startswith("mcsx.") and base not in inherited]
    return {name: member for base in reversed(bases) for name, member in vars(base).items()}


def methods(cls):
    """Return the public methods and properties to document under a class."""
    found = {}
    for name, member in own_members(cls).items():
        is_method = isinstance(member, classmethod | property | cached_property) or inspect.isfunction(member)
        is_own = is_method and not name.startswith("_")
        if is_own and getattr(cls, name).__doc__:
            found[name] = getattr(cls, name)
    return found


def signature(value):
    """Format a signature without annotations, because the table of parameters gives the types."""
    parameters = inspect.signature(value).parameters.values()
    plain = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return re.sub(r"<[^>]* at 0x\w+>", "…", str(inspect.Signature(plain)))


def cell(text):
    return " ".join((text or "").split()).replace("|", "\\|")


def section(heading, value):
    text = inspect.getdoc(value)
    parsed = docstring_parser.parse(text, docstring_parser.Style.NUMPYDOC)
    yield heading
    yield from filter(None, (parsed.short_description, parsed.long_description))
    for kind, title in (("param", "parameter"), ("attribute", "attribute")):
        entries = [entry for entry in parsed.params if entry.args[0] == kind]
        rows = [f"| `{e.arg_name}` | {cell(e.type_name)} | {cell(e.description)} |" for e in entries]
        if rows:
            yield "\n".join([f"| {title} | type | meaning |", "|---|---|---|", *rows])
    if parsed.returns:
        yield f"Returns `{parsed.returns.type_name}`. {' '.join(parsed.returns.description.split())}"
    if examples := re.search(r"^Examples\n-+\n(.*)", text, re.DOTALL | re.MULTILINE):
        yield f"```pycon\n{examples[1]}\n```"


def links(names):
    """Yield a link to each name. If two names differ only in case, such as Audit and audit, the second gets "-1"."""
    anchors = [name.replace(".", "").lower() for name in names]
    for place, (name, anchor) in enumerate(zip(names, anchors, strict=True)):
        suffix = "-1" if anchor in anchors[:place] else ""
        yield f"[{name.rpartition('.')[2]}](#{anchor}{suffix})"


def page():
    yield INTRODUCTION
    for module in (mcsx, mcsx.toolkit, mcsx.testing):
        names = exported(module)
        yield f"## `{module.__name__}`"
        yield ", ".join(links(names))
        for name, value in names.items():
            takes_arguments = inspect.isfunction(value) or "Parameters\n" in value.__doc__
            call = f"\n\n`{value.__name__}{signature(value)}`" if takes_arguments else ""
            yield from section(f"### `{name}`{call}", value)
            for method, member in methods(value).items() if inspect.isclass(value) else ():
                call = signature(member) if callable(member) else ""
                yield from section(f"#### `{value.__name__}.{method}{call}`", member)


if __name__ == "__main__":
    print("\n\n".join(page()))
