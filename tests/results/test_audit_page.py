"""A reader of an audit's page, in a real browser, takes each decision from the page alone and runs its commands."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from results.test_pages import page, show  # noqa: F401

import mcsx

# ruff: noqa: F811
pytestmark = pytest.mark.slow
_QUICK = ("--no-tracking", "--folds", "2", "--selectors", "stepwise")


def table(rows=900, seed=0):
    """Simulate three good members, two weak ones and a guesser. 'maths' is nearly perfect on one topic."""
    rng = np.random.default_rng(seed)
    y, topic = rng.integers(3, size=rows), rng.choice(["sums", "words"], rows)
    accuracies = {"best": 0.85, "good": 0.75, "maths": np.where(topic == "sums", 0.99, 0.45)}
    accuracies |= {"weak": 0.45, "poor": 0.45, "guess": 1 / 3}
    classes = np.array(["ant", "bee", "cat"])
    columns = {
        name: classes[np.where(rng.random(rows) < accuracy, y, (y + rng.integers(1, 3, rows)) % 3)]
        for name, accuracy in accuracies.items()
    }
    return pd.DataFrame({**columns, "topic": topic, "truth": classes[y]})


def section(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title))


def members(page):
    cells = section(page, "Why each member").locator("tr").all()
    header, *rows = [row.locator("th, td").all_inner_texts() for row in cells]
    return pd.DataFrame(rows, columns=header).set_index("member")


def run_printed(cli, command):
    program, *arguments = shlex.split(command)
    assert program == "mcsx"
    cli(*arguments)
    return arguments


def test_the_page_says_what_to_keep_and_why_and_what_new_rows_need(cli, page):
    table(3000).to_csv("old.csv", index=False)
    cli("audit", "old.csv", "--slices", "topic", "--out", "out", *_QUICK)
    show(page)
    findings, shown = page.locator("#findings").inner_text(), members(page)
    kept = shown[shown.kept == "yes"]
    assert re.search(r"best single member \((\w+)\)", findings)[1] == "best"
    assert list(kept.index) == list(mcsx.Recommendation.load("out").members)
    assert [why.split(":")[0] for why in kept.why] == [f"choice {number + 1}" for number in range(len(kept))]
    assert "chance" in shown.why["guess"]
    weights = kept.weight.str.rstrip("%").astype(int)
    assert weights.sum() == pytest.approx(100, abs=2)
    assert weights["best"] > weights["weak"]
    assert re.search("clearly beats the best single member in 'sums'", findings)

    # The new file holds only what the page asks for.
    advice = section(page, "Use the recommendation")
    column = re.search("the column '(.+?)'", advice.inner_text())[1]
    new = table(seed=1)
    new[[*kept.index, column]].to_csv("new.csv", index=False)
    arguments = run_printed(cli, advice.locator("pre").inner_text().replace("old.csv", "new.csv"))
    assert (pd.read_csv(arguments[-1]).prediction == new.truth).mean() > (new.best == new.truth).mean()

    smaller = re.search(r"run the audit again with (--keep \d)", findings)[1]
    run_printed(cli, f"{page.locator('#command').inner_text()} {smaller}")
    show(page)
    assert set(members(page).query("kept == 'yes'").index) == {"best", "good", "maths"}


def test_after_keep_1_the_page_leads_to_a_larger_ensemble(cli, page):
    table().drop(columns="topic").to_csv("old.csv", index=False)
    cli("audit", "old.csv", "--keep", "1", "--objective", "log_loss", "--out", "out", *_QUICK)
    show(page)
    findings = page.locator("#findings li").all_inner_texts()
    assert re.search("best alone.*--keep 1", findings[0])
    larger = re.search(r"with (--keep \d)\) would add", " ".join(findings))[1]
    run_printed(cli, f"{page.locator('#command').inner_text()} {larger}")
    show(page)
    assert "beats the best single member" in page.locator("#findings").inner_text()


@pytest.mark.parametrize(
    ("name", "out", "flags"),
    [
        ("old.csv", "out", ["--slices", "topic"]),
        ("old.csv", "out", ["--slices", "topic", "--combiners", "log_pool"]),
        ("old.csv", "out", ["--id", "row key"]),
        ("old.csv", "out", ["--groups", "patient", "--weight", "importance"]),
        ("old.csv", "out", ["--time", "day", "--slices", "topic", "--id", "row key,patient"]),
        ("old.csv", "out", ["--drop", '"a, b"', "--missing=-x", "--delimiter", ","]),
        ("it's $HOME; *é <b>.csv", "my results (1)", ["--slices", "topic"]),
        ("./-old.csv", "./-out", []),
        ("labels.csv", ".", []),
    ],
)
def test_every_command_on_the_page_runs_as_printed(cli, page, name, out, flags):
    rows = np.arange(400)
    extra = {"row key": rows + 0.5, "patient": rows // 4, "importance": 1 + rows % 2, "day": rows // 10, "a, b": "ant"}
    named = {column: values for column, values in extra.items() if column in " ".join(flags)}
    old = table(400).assign(**named)
    old.to_csv(name, index=False)
    printed = cli("audit", name, *flags, f"--out={out}", *_QUICK).out
    show(page, out)
    apply, reproduce = page.locator("pre").all_inner_texts()
    assert apply in printed
    decided = pd.read_csv(run_printed(cli, apply)[-1])
    assert (decided.prediction == old.truth).mean() > 0.8
    assert ("id" in decided) == ("--id" in flags)
    for command in re.findall("mcsx plugins.*", page.locator("body").inner_text()):
        run_printed(cli, command)
    saved = Path(out, "recommendation.json").read_text()
    run_printed(cli, reproduce)
    assert Path(out, "recommendation.json").read_text() == saved


def test_the_command_of_an_audit_from_python_names_the_slices(cli, page, monkeypatch):
    old = table()
    p = mcsx.Predictions.from_labels(old[["best", "good", "maths"]], old.truth).with_rows(slices=old.topic)
    mcsx.audit(p, combiners="sliced_pool", folds=2, out="out")
    show(page)
    monkeypatch.chdir("out")
    old.rename(columns={"topic": "slice"}).to_csv("NEW_FILE", index=False)
    run_printed(cli, section(page, "Use the recommendation").locator("pre").inner_text())
    assert (pd.read_csv("labels.csv").prediction == old.truth).mean() > 0.85
