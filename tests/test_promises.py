"""What a release promises: its public names, its stored formats and a manual that matches it."""

import json
import pkgutil
import re
import shutil
from pathlib import Path

import pytest
from support import ROOT

import mcsx

FORMAT_1 = Path(__file__).parent / "formats" / "1"


def test_every_public_name_exists_and_no_module_shares_one():
    modules = {module.name.rpartition(".")[2] for module in pkgutil.walk_packages(mcsx.__path__, "mcsx.")}
    assert all(getattr(mcsx, name) for name in mcsx.__all__) and not modules & set(mcsx.__all__)


def test_a_result_of_format_1_opens_whole():
    result = mcsx.Result.load(FORMAT_1 / "run")
    summary = json.loads((FORMAT_1 / "run" / "summary.json").read_text())
    assert result.metrics == summary["metrics"] and result.to_frame().shape == (len(result.metrics), 3)
    assert result.curves["test/error"].mean[-1] == result.metrics["test/error"]
    assert result.curves["test/margin_distribution"].axis == "margin" and len(result.tables["test/kappa_error"]) == 3


def test_a_recommendation_of_format_1_decides_as_it_did():
    saved = mcsx.Recommendation.load(FORMAT_1 / "recommendation.json")
    assert saved.predict({"a": ["no", "yes", None], "b": ["yes", "no", "yes"]}).tolist() == ["no", "yes", "yes"]


def test_a_later_format_is_refused_by_name():
    shutil.copytree(FORMAT_1 / "run", "later")
    Path("later/summary.json").write_text('{"format": 99}')
    with pytest.raises(mcsx.McsxError, match="Upgrade mcsx"):
        mcsx.Result.load("later")


def test_the_reference_is_the_registry_s(cli):
    assert cli("plugins", "--markdown", "mcsx").out == (ROOT / "docs" / "reference.md").read_text()


def test_the_manual_s_links_lead_somewhere():
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)
