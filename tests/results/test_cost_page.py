"""A reader picks a plan from an audit's page alone, runs the command that the page prints, and gets that plan."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from jobs.audit.test_costs import COSTS, services, table
from results.test_pages import page, show  # noqa: F401

import mcsx

pytestmark = pytest.mark.slow
# ruff: noqa: F811


def section(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title))


def rows_by_plan(page, title):
    cells = "row => Object.fromEntries([...row.cells].map(cell => [cell.dataset.column, cell.textContent]))"
    rows = [row.evaluate(cells) for row in section(page, title).locator("tbody tr").all()]
    return {row.pop("plan"): row for row in rows}


def run_printed(cli, command):
    """Run a command as the page prints it, and return the folder that it writes."""
    program, *arguments = shlex.split(command)
    assert program == "mcsx"
    cli(*arguments)
    return arguments[arguments.index("--out") + 1]


def price_of(folder):
    return np.mean(mcsx.Recommendation.load(folder).consulted(services(600)) @ list(COSTS.values()))


@pytest.fixture(params=[[], ["--budget=6"]], ids=["default", "budget"])
def report(request, cli, page):
    table(services(600)).to_csv("my answers.csv", index=False)
    Path("costs.csv").write_text("small,1\nmedium,8\nlarge,30\n")
    options = ["--costs", "costs.csv", "--folds", 2, "--no-tracking", "--out", "my plan", *request.param]
    cli("audit", "my answers.csv", *options)
    show(page, "my plan")
    return page


def test_a_point_of_the_chart_can_be_taken_home(cli, report):
    plans, commands = rows_by_plan(report, "Plans at each price"), rows_by_plan(report, "Save another plan")
    assert list(plans) == ["recommended", *commands]
    on_chart = [text for text in report.locator("#frontier svg text").all_text_contents() if text in plans]
    assert "recommended" in on_chart
    assert len(on_chart) > 0.7 * len(plans)

    # Pick a cascade, a fixed subset and a single member.
    for pattern in (r"if under", r"^ask \w+(; then ask \w+)+$", r"^ask \w+$"):
        name = next(name for name in on_chart if name in commands and re.search(pattern, plans[name]["steps"]))
        folder = run_printed(cli, commands[name]["command"])
        assert list(mcsx.Recommendation.load(folder).members) == re.findall(r"ask (\w+)", plans[name]["steps"])
        assert f"{price_of(folder):.3g}" == plans[name]["price"].split()[0]
        show(report, folder)
        assert next(iter(rows_by_plan(report, "Plans at each price").items())) == (f"{name} (chosen)", plans[name])
        cli("apply", folder, "my answers.csv", "--out", f"{name}.csv")
    assert f"{price_of('my plan'):.3g}" == plans["recommended"]["price"].split()[0]


def test_the_page_shows_how_to_set_a_budget(cli, report):
    command = section(report, "Plan for your own budget").locator("pre").inner_text()
    folder = run_printed(cli, re.sub(r"--budget \S+", "--budget 12", command))
    assert price_of("my plan") < price_of(folder) <= 12
