"""A reader of a consensus's page, in a real browser, takes each decision from the page alone and runs its commands."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from panels import long_table, panel
from results.test_pages import page, show  # noqa: F401

from mcsx.results.html.charts import Listing
from mcsx.results.html.page import Page

# The fixture `page` is imported, so its uses look like redefinitions.
# ruff: noqa: F811
pytestmark = pytest.mark.slow


def section(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title))


def table(page, title):
    rows = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    header, *cells = section(page, title).locator("tr").evaluate_all(rows)
    return pd.DataFrame(cells, columns=header)


def run_every_command(page, cli):
    for command in page.locator("pre").all_inner_texts():
        cli(*shlex.split(command)[1:])


def test_a_reader_labels_rows_and_finds_the_judge_that_agreement_hides(cli, page):
    p = panel([0.95], rows=500, copies=6)
    good, truth = p.names[0], dict(zip(p.ids, p.y, strict=True))
    questions = [f"<b>Is {key}</b> about cats, or is it about something else?" for key in p.ids]
    p.to_frame()[list(p.names)].assign(id=p.ids, question=questions).to_csv("my answers.csv", index=False)
    cli("consensus", "--no-tracking", "my answers.csv", "--out=my out")
    show(page, "my out")
    assert all(fact in page.locator("#findings li").first.inner_text() for fact in ("100 random rows", "agreement"))
    assert not re.search(r"\bbest\b", page.locator("body").inner_text())
    assert not any("ccuracy" in text for text in page.locator("h2, th, .chart text").all_text_contents())
    assert table(page, "Each member").member.tolist() == list(p.names)
    run_every_command(page, cli)

    # The reader knows a row only by its text, as a person would.
    listed = pd.read_csv("my out/to_label.csv")
    assert table(page, "Rows to label next")["text:question"].tolist() == listed["text:question"].tolist()
    labels = listed["text:question"].str.extract(r"(r\d+)")[0].map(truth)
    listed.assign(label=labels).to_csv("my out/to_label.csv", index=False)
    command = shlex.split(section(page, "Add true labels").locator("pre").inner_text())
    cli(*command[1:])
    show(page, command[command.index("--out") + 1])
    assert "100 labelled rows" in page.locator("#findings li").first.inner_text()
    members = table(page, "Each member")
    assert members.member[0] == good
    assert float(members.accuracy[0].strip("%")) == pytest.approx(95, abs=5)
    run_every_command(page, cli)
    assert Path("my out-3/report.html").is_file()


def test_a_reader_finds_the_guessing_workers_and_the_wrong_labels_of_a_crowd(cli, page):
    p = panel([0.9] * 38 + [0.5] * 2, rows=700, silent=0.8)
    guessers, wrong = set(p.names[38:]), set(p.ids[:20])
    long_table(p).to_csv("crowd.csv", index=False)
    given = p.classes[np.where(np.arange(700) < 20, 1 - p.truth, p.truth)]
    pd.DataFrame({"task": p.ids, "gold": given})[:250].to_csv("gold.csv", index=False)
    cli("consensus", "crowd.csv", "gold.csv", "--target", "gold", "--out", "out", "--no-tracking")
    show(page)
    near_chance = table(page, "Members near chance")
    assert set(near_chance.member) == guessers
    assert near_chance.chance.str.strip("%").astype(float).tolist() == pytest.approx([50, 50], abs=2)
    assert all(name in page.locator("#findings").inner_text() for name in guessers)
    assert all(f"{name} (near chance)" in page.locator("#members .chart").text_content() for name in guessers)
    section(page, "Each member").get_by_role("button", name="accuracy", exact=True).click()
    assert set(section(page, "Each member").locator("td:first-child:visible").all_inner_texts()[:2]) == guessers

    assert len(set(table(page, "Disputed labels").id[:20]) & wrong) >= 18
    assert set(table(page, "the same errors").evidence) == {"may be chance"}
    run_every_command(page, cli)


@pytest.mark.parametrize("width", [1100, 390])
def test_any_table_sorts_numbers_as_numbers_and_keeps_gaps_last(page, width):
    ascending = {
        "count": [-3, 9, 20000.0, None],
        "share": ["9.5% to 12%", "10.0% to 11%", "100.0% to 100%", ""],
        "change": ["−0.20 points", "-0.10 points", 1e-5, "+0.17 points"],
        "name": ["7b", "70b", "w9", "w10"],
    }
    first_order = [2, 3, 0, 1]
    rows = [{column: cells[index] for column, cells in ascending.items()} for index in first_order]
    Path("report.html").write_text(Page("", "", [], [Listing("Table", "", rows)]).files()["report.html"], "utf-8")
    show(page, ".", width)
    for column in ascending:
        descending = [2, 1, 0, 3] if column in ("count", "share") else [3, 2, 1, 0]
        for order in [0, 1, 2, 3], descending, first_order:
            page.get_by_role("button", name=column).click()
            assert table(page, "Table")["name"].tolist() == [ascending["name"][index] for index in order]
