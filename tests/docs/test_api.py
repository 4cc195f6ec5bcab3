"""The public API documents itself, and its examples are true."""

import doctest
import inspect
import re
import runpy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import FunctionType

import docstring_parser
import numpy as np
import pytest
from support import ROOT

import mcsx

WRITER = runpy.run_path(str(ROOT / "docs" / "write_api.py"))
EXPORTED = {
    name: value for module in (mcsx, mcsx.toolkit, mcsx.testing) for name, value in WRITER["exported"](module).items()
}
CLASSES = {name: value for name, value in EXPORTED.items() if inspect.isclass(value)}
METHODS = {
    f"{title}.{name}": getattr(cls, name)
    for title, cls in CLASSES.items()
    for name, member in WRITER["own_members"](cls).items()
    if not name.startswith("_") and isinstance(member, FunctionType | classmethod | property | cached_property)
}


def documented(value):
    entries = docstring_parser.parse(inspect.getdoc(value), docstring_parser.Style.NUMPYDOC).params
    return {name.strip("* ") for entry in entries for name in entry.arg_name.split(",")}


def test_every_function_and_method_documents_itself_and_its_parameters():
    for name, value in (EXPORTED | METHODS).items():
        assert inspect.getdoc(value), name
        if inspect.isroutine(value) and callable(value):
            parameters = set(inspect.signature(value).parameters) - {"self"}
            # A single parameter can be described in the summary, without a block of its own.
            if len(parameters) > 1 or documented(value):
                assert documented(value) == parameters, name


def test_every_field_of_a_public_class_is_documented():
    for name, cls in CLASSES.items():
        fields = {field for field in getattr(cls, "__dataclass_fields__", ()) if field.islower() and field[0] != "_"}
        assert fields <= documented(cls), name


@pytest.mark.parametrize(
    "name", [name for name, value in (EXPORTED | METHODS).items() if ">>>" in (value.__doc__ or "")]
)
def test_the_example_is_true(name):
    assumed = {
        "mcsx": mcsx,
        "toolkit": mcsx.toolkit,
        "np": np,
        "dataclass": dataclass,
        "Path": Path,
        "__name__": "__main__",
    }
    example = doctest.DocTestParser().get_doctest(inspect.getdoc((EXPORTED | METHODS)[name]), assumed, name, None, 0)
    assert doctest.DocTestRunner().run(example).failed == 0


def test_every_function_has_an_example():
    assert [name for name, value in EXPORTED.items() if name not in CLASSES and ">>>" not in value.__doc__] == []


def test_the_api_page_is_the_docstrings():
    assert "\n\n".join(WRITER["page"]()) + "\n" == (ROOT / "docs" / "api.md").read_text(), "run make docs"


def test_the_reference_is_the_registry_s(cli):
    assert cli("plugins", "--markdown", "mcsx").out == (ROOT / "docs" / "reference.md").read_text()


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_manual_s_links_lead_to_a_file_and_a_heading():
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md"), *ROOT.glob("plugins/*/README.md")):
        for file, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                assert anchor.removesuffix("-1") in anchors(target), (page.name, file, anchor)


def test_the_readme_lists_every_page_of_the_manual():
    manual = (ROOT / "README.md").read_text().partition("## Manual")[2]
    assert sorted(re.findall(r"\(docs/(.*?)\)", manual)) == sorted(page.name for page in ROOT.glob("docs/*.md"))
