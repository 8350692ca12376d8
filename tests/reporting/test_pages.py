"""Every sort of report, opened in real Chromium."""

import shutil
from dataclasses import dataclass, field

import pytest
from playwright.sync_api import sync_playwright

from tests.reporting import scenes
from tests.reporting.pages import page_of

SUBJECTS = {
    f"{report}/{name}": subject
    for report, subjects in (
        ("run", scenes.verdicts()),
        ("compare", scenes.comparisons()),
        ("history", scenes.reviews()),
        ("markup", scenes.marked_up()),
    )
    for name, subject in subjects.items()
}


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium")
    if not program:
        pytest.skip("needs Chromium on the PATH, as Debian's `chromium` package puts it")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@dataclass
class Visit:
    page: object
    requests: list = field(default_factory=list)
    complaints: list = field(default_factory=list)


@pytest.fixture
def visit(browser, tmp_path):
    context = browser.new_context(viewport={"width": 1280, "height": 900})

    def opened(name):
        file = tmp_path / "report.html"
        file.write_text(page_of(SUBJECTS[name]), encoding="utf-8")
        seen = Visit(context.new_page())
        seen.page.on("request", lambda request: request.url == file.as_uri() or seen.requests.append(request))
        for event in ("console", "pageerror", "dialog"):
            seen.page.on(event, lambda what: seen.complaints.append(what))
        seen.page.goto(file.as_uri())
        seen.page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
        return seen

    yield opened
    context.close()


@pytest.mark.parametrize("name", SUBJECTS)
def test_a_page_stands_alone_and_fits_a_desktop_and_a_phone(visit, name):
    seen = visit(name)
    page = seen.page
    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 900})
        page.wait_for_function("() => [...document.images].every(image => image.complete)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate("[...document.images].every(image => image.naturalWidth && image.alt)")
    assert page.locator("h1").count() == 1
    dead_links = "[...document.links].map(link => link.hash).filter(hash => !document.querySelector(hash))"
    assert page.evaluate(dead_links) == []
    assert (seen.requests, seen.complaints) == ([], [])


@pytest.mark.parametrize(
    ("name", "banner", "charts", "tables"),
    [
        ("run/band", "fail", {"control-chart": 1, "largest-drops": 1}, ["rates-by-kind", "every-case"]),
        ("run/errors", "inconclusive", {"control-chart": 1}, ["failure-reasons", "every-case"]),
        ("compare/worse", "worse", {"gap-by-kind": 1, "case-movement": 2}, ["gap-by-kind", "every-case"]),
        (
            "history/eventful",
            "refund",
            {"control-chart": 1, "drift": 1, "cases-by-night": 1},
            ["regressions"],
        ),
    ],
)
def test_a_page_has_its_verdict_figures_and_tables(visit, name, banner, charts, tables):
    page = visit(name).page
    assert banner in page.locator(".banner").inner_text().lower()
    assert {anchor: page.locator(f"#{anchor} img").count() for anchor in charts} == charts
    assert [anchor for anchor in tables if not page.locator(f"#{anchor} tbody tr").count()] == []


@pytest.mark.parametrize("name", [name for name in SUBJECTS if name.startswith("markup")])
def test_markup_is_shown_as_text(visit, name):
    page = visit(name).page
    text = page.locator("body").text_content()
    assert [markup for markup in scenes.MARKUP if markup not in text] == []
    assert "\x1b" not in text
    assert page.locator("script, img:not(.chart), b:text-is('m1')").count() == 0
