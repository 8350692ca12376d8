"""Every sort of report, opened in real Chromium."""

import shutil
from dataclasses import dataclass, field
from functools import cache

import pytest
from playwright.sync_api import sync_playwright

from evalkit.reporting.markup import case_anchor
from tests.reporting import scenes
from tests.reporting.pages import page_of

SUBJECTS = {
    f"{report}/{name}": subject
    for report, subjects in (
        ("run", scenes.verdicts()),
        ("compare", scenes.comparisons()),
        ("candidates", scenes.shortlists()),
        ("history", scenes.reviews()),
        ("markup", scenes.marked_up()),
    )
    for name, subject in subjects.items()
}
ROWS = "#every-case tbody tr:visible"


@cache
def html_of(name):
    return page_of(SUBJECTS[name])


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


@pytest.fixture(scope="module")
def tab(browser):
    """One for all the tests, since a new one costs more than most of them."""
    seen = Visit(browser.new_page())
    seen.page.on("request", lambda request: request.is_navigation_request() or seen.requests.append(request))
    for event in ("console", "pageerror", "dialog"):
        seen.page.on(event, lambda what: seen.complaints.append(what))
    return seen


@pytest.fixture
def visit(tab, tmp_path):
    """Opens a page. The test fails if that page ever loads anything, or complains."""

    def opened(name, anchor="", page=tab.page):
        file = tmp_path / f"{name.replace('/', '-')}.html"
        file.write_text(html_of(name), encoding="utf-8")
        page.set_viewport_size({"width": 1280, "height": 900})
        page.emulate_media(media="screen", color_scheme="light")
        page.goto(file.as_uri() + anchor)
        return page

    del tab.requests[:], tab.complaints[:]
    yield opened
    assert (tab.requests, tab.complaints) == ([], [])


def unfold(page):
    page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")


def cases_shown(page):
    return page.locator(f"{ROWS} td:first-child").all_inner_texts()


@pytest.mark.parametrize("name", SUBJECTS)
def test_a_page_stands_alone_and_fits_a_desktop_and_a_phone(visit, name):
    page = visit(name)
    unfold(page)
    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 900})
        page.wait_for_function("() => [...document.images].every(image => image.complete)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate("[...document.images].every(image => image.naturalWidth && image.alt)")
    assert page.locator("h1").count() == 1
    targets = page.evaluate("[...document.querySelectorAll('[id]')].map(one => '#' + one.id)")
    links = page.evaluate("[...document.links].map(link => link.getAttribute('href'))")
    assert (set(links) - set(targets), len(set(targets))) == (set(), len(targets))


@pytest.mark.parametrize(
    ("name", "banner", "charts", "tables"),
    [
        ("run/band", "fail", {"control-chart": 1}, ["cases-behind-the-verdict", "by-kind"]),
        ("run/errors", "inconclusive", {"control-chart": 1}, ["failure-reasons", "every-case"]),
        ("run/partial", "12 of 40 cases", {}, ["not-compared"]),
        (
            "run/scores-alone",
            "tone",
            {"scores": 1},
            ["cases-behind-the-verdict", "scores", "cost-and-latency"],
        ),
        ("compare/worse", "worse", {"the-gap": 1, "case-movement": 2}, ["by-kind", "every-case"]),
        ("compare/scores-alone", "tone", {}, ["scores", "every-case"]),
        (
            "candidates/scores",
            "worse: cheap",
            {"quality-against-cost": 1},
            ["the-candidates", "cheap", "dear"],
        ),
        (
            "history/eventful",
            "refund",
            {"control-chart": 1, "drift": 1, "cases-by-night": 1},
            ["regressions"],
        ),
        ("history/scores-alone", "", {"scores-and-costs": 1}, ["every-night", "every-case"]),
    ],
)
def test_a_page_has_its_verdict_figures_and_tables(visit, name, banner, charts, tables):
    page = visit(name)
    assert banner in page.locator(".banner").first.inner_text().lower()
    assert {anchor: page.locator(f"#{anchor} img").count() for anchor in charts} == charts
    assert [anchor for anchor in tables if not page.locator(f"#{anchor} tbody tr").count()] == []


def test_only_a_candidate_that_is_not_worse_is_offered_for_adoption(visit):
    commands = visit("candidates/rates").locator("code:has-text('--model')").all_inner_texts()
    assert {command.split("--model ")[1].split()[0] for command in commands} == {"m3"}


@pytest.mark.parametrize("name", [name for name in SUBJECTS if name.startswith("markup")])
def test_markup_is_shown_as_text_and_never_runs(visit, name):
    page = visit(name)
    unfold(page)
    text = page.locator("main").text_content()
    assert [markup for markup in scenes.MARKUP if markup not in text] == []
    assert "\x1b" not in text
    for markup in scenes.MARKUP:
        page.locator("#every-case input").fill(markup)
        assert markup in cases_shown(page)
    page.locator("#every-case input").fill("")
    for markup in scenes.MARKUP:
        page.locator("#every-case select").first.select_option(label=markup)
        assert cases_shown(page) == [markup]
    assert page.locator("main script, img:not(.chart), b:text-is('m1')").count() == 0
    names = page.evaluate("[...document.querySelectorAll('*')].flatMap(one => one.getAttributeNames())")
    assert [name for name in names if name.startswith("on") or name == "autofocus"] == []


def test_search_and_filters_narrow_a_table_together(visit):
    page = visit("run/band")
    page.locator("#every-case input").fill("REFUND question 3")
    assert "refund-03" in cases_shown(page)
    page.locator("#every-case input").fill("other-1")
    assert sorted(cases_shown(page)) == [f"other-{number}" for number in range(10, 20)]
    page.locator("#every-case input").fill("other-")
    page.locator("#every-case").get_by_label("Filter by status").select_option("unstable")
    assert sorted(cases_shown(page)) == [f"other-{number:02}" for number in range(10)]
    page.locator("#every-case").get_by_label("Filter by kind").select_option("refund")
    assert (cases_shown(page), page.locator("#every-case [role=status]").inner_text()) == ([], "0 of 40")


def test_a_column_sorts_by_its_numbers_from_the_keyboard(visit):
    page = visit("history/eventful")
    page.locator("#every-night .all").click()
    page.locator("#every-night").get_by_role("button", name="rate", exact=True).focus()
    for order in ("ascending", "descending"):
        page.keyboard.press("Enter")
        column = page.locator(f"#every-night th[aria-sort={order}]").evaluate("heading => heading.cellIndex")
        cells = page.locator(f"#every-night td:nth-child({column + 1})").all_inner_texts()
        rates = [float(cell.rstrip("%")) for cell in cells]
        assert (rates, max(rates)) == (sorted(rates, reverse=order == "descending"), 100)


def test_a_cases_link_is_the_same_in_every_report_and_opens_it(visit):
    for name in ("run/band", "run/new-cases", "compare/worse"):
        card = visit(name, "#case-other-31").locator("#case-other-31")
        assert card.is_visible()
        assert "The question for other-31" in card.inner_text()
    assert (
        "other-31"
        in visit("history/eventful", "#case-other-31").locator("tr:has(:target):visible").inner_text()
    )
    assert len({case_anchor(case) for case in ("a b", "a-b", "a/b", "A-b", "注", "文")}) == 6


def test_a_link_opens_a_case_that_a_search_had_hidden(visit):
    page = visit("run/band")
    page.locator("#cases-in-full input").fill("refund")
    page.locator("#every-case").get_by_role("link", name="other-05").click()
    page.locator("#case-other-05").wait_for(state="visible")


def test_without_scripts_every_row_shows_and_links_work(visit, browser):
    with browser.new_context(java_script_enabled=False) as context:
        page = visit("run/band", page=context.new_page())
        assert (len(cases_shown(page)), page.locator("input, select, button").count()) == (40, 0)
        page.locator("#every-case").get_by_role("link", name="other-05").click()
        assert page.locator("#case-other-05").is_visible()


def test_a_page_is_dark_where_asked_and_prints_light_and_whole(visit):
    page = visit("run/band")

    def is_dark():
        return page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0] < 64")

    assert (is_dark(), len(cases_shown(page))) == (False, 20)
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    page.emulate_media(media="print")
    assert (is_dark(), len(cases_shown(page))) == (False, 40)
    assert page.locator("nav:visible, input:visible").count() == 0


def test_only_the_rows_that_a_search_found_are_printed(visit):
    page = visit("run/band")
    page.locator("#every-case input").fill("other-")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    assert len(cases_shown(page)) == 32


def test_long_ids_leave_room_for_the_figures_on_a_phone(visit):
    page = visit("markup/run")
    page.set_viewport_size({"width": 375, "height": 800})
    assert page.locator(f"{ROWS} td:first-child").first.bounding_box()["width"] < 375 / 2
