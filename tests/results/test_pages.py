"""The reports and MLflow's UI, in a real browser."""

import re
import shutil
import signal
from pathlib import Path

import psutil
import pytest
from support import SMALL, UNTRACKED, finish, labelled, query, start

import mcsx

pytestmark = pytest.mark.slow
_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]


@pytest.fixture
def page():
    """Every request for anything but a file or loopback is refused, and listed in `page.outside`."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=_OFFLINE)
        opened = browser.new_page(viewport={"width": 1500, "height": 1000}, has_touch=True)
        opened.outside = []
        opened.route(
            re.compile(r"^https?://(?!127\.0\.0\.1[:/])"),
            lambda route: (opened.outside.append(route.request.url), route.abort()),
        )
        opened.set_default_timeout(60_000)
        yield opened
        browser.close()


def show(page, folder="out", width=1100):
    page.set_viewport_size({"width": width, "height": 900})
    page.goto(Path(folder, "report.html").resolve().as_uri())
    page.wait_for_selector("body[data-drawn]")


def test_a_run_s_charts_are_live_offline_and_can_be_saved(cli, page):
    cli(*SMALL, UNTRACKED, "metrics=[default,study,stress]", "out=out")
    complaints = []
    page.on("console", lambda message: complaints.append(message.text))
    show(page)
    assert page.locator(".chart svg").count() == page.locator(".chart").count() > 20
    assert not page.outside
    assert not complaints
    assert all(
        Path("out", link.get_attribute("href")).is_file() for link in page.locator(".links a:not([data-save])").all()
    )

    figure, errors = page.locator("#error"), mcsx.Result.load("out").curves["test/error"].mean
    figure.get_by_role("button", name="test error").click()
    lines = figure.locator(".chart").first.locator(".mark-line path")
    assert [line.get_attribute("opacity") for line in lines.all()] == ["1", "0.08"]
    dot = figure.locator(".mark-symbol path").nth(2).bounding_box()
    page.mouse.move(dot["x"] + dot["width"] / 2, dot["y"] + dot["height"] / 2)
    tip = page.locator("#vg-tooltip-element.visible").inner_text()
    assert "test error\nmembers (round): 3\n" in tip
    assert f"{errors[2]:.5g} ±" in tip

    for kind, signature in (("SVG", b"training error</text>"), ("PNG", b"\x89PNG")):
        with page.expect_download() as download:
            figure.get_by_role("link", name=kind).click()
        assert signature in Path(download.value.path()).read_bytes()


def test_a_still_tap_shows_a_value_on_the_screen_but_not_on_paper(cli, page):
    from pypdf import PdfReader

    cli(*SMALL, UNTRACKED, "out=out")
    show(page, width=390)
    tip, chart = page.locator("#vg-tooltip-element"), page.locator("#error .chart").first
    chart.scroll_into_view_if_needed()
    for members in (2, 3, 4, 5):
        dot = chart.locator(".mark-symbol path").nth(members - 1).bounding_box()
        page.touchscreen.tap(dot["x"] + dot["width"] / 2, dot["y"] + dot["height"] / 2)
        tip.filter(has_text=f"(round): {members}").wait_for()
        box = tip.bounding_box()
        assert 0 <= box["x"] <= 390 - box["width"]
    page.locator("h1").tap()
    tip.wait_for(state="hidden")

    chart.tap()
    tip.wait_for()
    page.pdf(path="page.pdf")
    assert "(round):" not in "".join(sheet.extract_text() for sheet in PdfReader("page.pdf").pages)


@pytest.fixture
def audited():
    names = [f"a model with a rather long name, number {number}" for number in range(40)]
    mcsx.audit(labelled(150, 40, names=names), 3, selectors="jmi", combiners="stacking", folds=2, out="out")


def test_on_a_phone_nothing_is_tiny_or_off_the_screen(audited, page):
    show(page, width=1100)
    page.set_viewport_size({"width": 390, "height": 800})
    page.wait_for_selector("body[data-drawn='390']")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert (
        page.evaluate("Math.max(...[...document.querySelectorAll('td')].map(td => td.getBoundingClientRect().right))")
        <= 390
    )
    sizes = "[...document.querySelectorAll('.chart text')].map(t => t.getScreenCTM().a ** 2 + t.getScreenCTM().b ** 2)"
    assert 12 * min(page.evaluate(sizes)) ** 0.5 > 11


def test_long_tables_say_so_and_print_whole_beside_their_headings(audited, page):
    from pypdf import PdfReader

    page.emulate_media(color_scheme="dark")
    show(page)
    reasons = page.locator("table").first.locator("tbody tr:visible")
    assert reasons.count() == 15
    assert page.get_by_text("Show all 40 rows").is_visible()
    assert page.evaluate("getComputedStyle(document.querySelector('.chart text')).fill") == "rgb(228, 232, 236)"
    page.pdf(path="page.pdf")
    sheets = [" ".join(sheet.extract_text().split()) for sheet in PdfReader("page.pdf").pages]
    assert (
        len(re.findall("chosen by the selector|of the selector|most informative|than chance", " ".join(sheets))) == 40
    )
    for heading, axis in (
        ("What each further member is worth", "maximum ensemble size"),
        ("similar answers", "(bits)"),
    ):
        assert [axis in sheet for sheet in sheets if heading in sheet] == [True]


def test_hostile_names_stay_text_in_a_notebook_s_audit(page):
    names = [
        "<script>window.hacked = 1</script>",
        '"><img src=x onerror="window.hacked = 1">',
        "=1+1",
        "$\\frac{$",
        "__proto__'] \\ \x07",
    ]
    page.set_content(mcsx.audit(labelled(names=names), 3, selectors="top_k", combiners="vote")._repr_html_())
    frame = page.frames[1]
    frame.wait_for_selector("body[data-drawn]")
    assert set(names[:4]) <= set(frame.locator("td").all_inner_texts())
    assert all(name in frame.locator("#members .chart").text_content() for name in [*names[:4], "__proto__'] \\"])
    assert frame.evaluate("window.hacked") is None
    assert frame.locator(".chart svg").count() == frame.locator(".chart").count()


def test_reports_of_a_thousand_members_stay_small(cli):
    cli(
        *SMALL,
        UNTRACKED,
        "dataset=wine",
        "ensemble.size=1000",
        "metrics=[default,study]",
        "metrics.orders.max_order=2",
        "out=out",
    )
    assert Path("out/report.html").stat().st_size < 5e6
    found = mcsx.audit(labelled(100, 1000), selectors="top_k", combiners="vote", folds=2)
    assert len(found.page("Audit").files()["report.html"]) < 5e6


def test_the_ui_s_link_lands_on_the_runs_main_curves_and_opens_a_report(cli, page):
    cli("-m", *SMALL, "ensemble=adaboost,bagging", "metrics=default")
    mcsx.audit(labelled(), 2, selectors="top_k", combiners="vote", folds=2, tracking=True)
    process = start("ui", "--port", 0)
    try:
        link = next(line for line in process.stdout if "http://" in line).split()[-1]
        assert link.startswith("http://127.0.0.1:")
        page.set_viewport_size({"width": 1280, "height": 2000})
        page.goto(link)
        overlaid = "plot => new Set(plot.data?.filter(line => line.x?.length > 4).map(line => line.name)).size == 2"
        page.wait_for_function(f"[...document.querySelectorAll('.js-plotly-plot')].filter({overlaid}).length >= 3")
        assert page.locator(".js-plotly-plot").first.bounding_box()["width"] > 300
        headings = page.get_by_role("heading", name=re.compile("^(test|train)")).all()[:3]
        logged = {key for (key,) in query("select key from latest_metrics")}
        wanted = [name for name in ("test/error", "test/independent_error", "test/member_error") if name in logged]
        assert [heading.inner_text() for heading in headings][: len(wanted)] == wanted
        assert headings[0].bounding_box()["y"] < 500
        assert not page.get_by_text("audit of").count()
        assert next(process.stdout).startswith("The audits: ")
        page.get_by_text("1: bagging | bagging(size=6)/stump/vote on iris").first.click()
        page.wait_for_url(re.compile(r"/runs/\w+"))
        page.goto(re.sub(r"(/runs/\w+).*", r"\1/artifacts/report.html", page.url))
        page.frame_locator("iframe").locator("#error .chart svg").first.wait_for()
        children = psutil.Process(process.pid).children(recursive=True)
    finally:
        process.send_signal(signal.SIGTERM)
        finish(process)
    assert not [child for child in psutil.wait_procs(children, timeout=20)[1] if child.status() != "zombie"]
