"""The reports and MLflow's UI, in a real browser."""

import re
import shutil
import signal
from pathlib import Path

import psutil
import pytest
from support import SMALL, UNTRACKED, finish, labelled, start

import mcsx

_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]


@pytest.fixture
def page():
    """Every request for anything but a file or loopback is refused, and listed in `page.outside`."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=_OFFLINE)
        opened = browser.new_page(viewport={"width": 1500, "height": 1000})
        opened.outside = []
        opened.route(
            re.compile(r"^https?://(?!127\.0\.0\.1[:/])"),
            lambda route: (opened.outside.append(route.request.url), route.abort()),
        )
        opened.set_default_timeout(60_000)
        yield opened
        browser.close()


def test_a_run_s_report_works_offline_and_its_figures_can_be_saved(cli, page):
    cli(*SMALL, UNTRACKED, "metrics=[default,study,stress]", "out=out")
    page.goto(Path("out/report.html").resolve().as_uri())
    error = mcsx.Result.load("out").metrics["test/error"]
    assert f"errs on {error:.1%}" in page.locator("#findings li").first.inner_text()
    assert page.locator("pre").inner_text().startswith("mcsx dataset=iris")
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) == 11 and min(widths) > 500 and not page.outside
    for kind, signature in (("SVG", b"<?xml"), ("PDF", b"%PDF")):
        with page.expect_download() as download:
            page.get_by_role("link", name=kind).first.click()
        assert Path(download.value.path()).read_bytes().startswith(signature)


def test_hostile_names_stay_text_in_a_notebook_s_audit(page):
    names = [
        "<script>window.hacked = 1</script>",
        '"><img src=x onerror="window.hacked = 1">',
        "=1+1",
        "$\\frac{$",
        "e",
    ]
    page.set_content(mcsx.audit(labelled(names=names), 3, selectors="top_k", combiners="vote")._repr_html_())
    frame = page.frames[1]
    frame.wait_for_selector("td")
    assert set(names) <= set(frame.locator("td").all_inner_texts())
    assert frame.evaluate("window.hacked") is None and frame.evaluate("[...document.images].every(i => i.naturalWidth)")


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


def test_the_ui_overlays_two_runs_curves_and_opens_a_report(cli, page):
    cli("-m", *SMALL, "ensemble=adaboost,bagging")
    process = start("ui", "--port", 0)
    try:
        link = next(line for line in process.stdout if "http://" in line).split()[-1]
        assert link.startswith("http://127.0.0.1:")
        page.goto(link)
        overlaid = "plot => new Set(plot.data?.filter(line => line.x.length == 6).map(line => line.name)).size == 2"
        page.wait_for_function(f"[...document.querySelectorAll('.js-plotly-plot')].some({overlaid})")
        page.get_by_text("bagging(size=6)/stump/vote on iris").first.click()
        page.wait_for_url(re.compile(r"/runs/\w+"))
        page.goto(re.sub(r"(/runs/\w+).*", r"\1/artifacts/report.html", page.url))
        assert "The ensemble errs on" in page.frame_locator("iframe").locator("#findings").inner_text()
        children = psutil.Process(process.pid).children(recursive=True)
    finally:
        process.send_signal(signal.SIGTERM)
        finish(process)
    assert not [child for child in psutil.wait_procs(children, timeout=20)[1] if child.status() != "zombie"]
