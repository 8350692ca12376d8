"""Every sort of report, opened in real Chromium."""

import shutil
from dataclasses import dataclass, field
from functools import cache

import nbformat
import pandas as pd
import pytest
from nbformat.v4 import new_code_cell, new_notebook, new_output
from playwright.sync_api import sync_playwright

import evalkit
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
} | {"run/buried": scenes.buried()}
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

    def opened(name, anchor="", page=tab.page, width=1280):
        file = tmp_path / f"{name.replace('/', '-')}.html"
        file.write_text(html_of(name), encoding="utf-8")
        page.set_viewport_size({"width": width, "height": 900})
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


def cut_off(page):
    """The cells that hold something, and are hidden or lie beyond the right edge of their place."""
    return page.evaluate(
        """() => [...document.querySelectorAll('tbody tr')].filter(row => row.checkVisibility())
            .flatMap(row => [...row.cells]).filter(cell => cell.textContent.trim() != '–')
            .filter(cell => !cell.checkVisibility() || cell.getBoundingClientRect().right >
                cell.closest('.table').getBoundingClientRect().right + 1).map(cell => cell.textContent)"""
    )


@pytest.mark.parametrize("name", SUBJECTS)
def test_a_page_stands_alone_and_loses_no_column_on_a_desktop_or_a_phone(visit, name):
    page = visit(name)
    unfold(page)
    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 900})
        page.evaluate("Promise.all([...document.images].map(one => one.decode().catch(() => one.decode())))")
        page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        assert (page.evaluate("document.documentElement.scrollWidth") <= width, cut_off(page)) == (True, [])
        assert page.evaluate("[...document.images].every(image => image.naturalWidth && image.alt)")
    assert page.locator("h1").count() == 1
    targets = page.evaluate("[...document.querySelectorAll('[id]')].map(one => '#' + one.id)")
    links = page.evaluate("[...document.links].map(link => decodeURIComponent(link.hash))")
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
            {"scores-by-night": 1},
            ["cases-behind-the-verdict", "cost-and-latency"],
        ),
        ("compare/worse", "worse", {"the-gap": 1, "case-movement": 2}, ["every-case"]),
        ("compare/scores-alone", "tone", {}, ["every-case"]),
        (
            "candidates/scores",
            "worse: cheap",
            {"quality-against-cost": 1},
            ["leader-against-runner-up", "cases-that-moved", "cheap", "dear"],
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


def test_a_calibrations_labels_and_replies_stay_text_and_fit_a_phone(tab, visit, tmp_path):
    rows = pd.DataFrame(dict.fromkeys(["case", "input", "reply"], scenes.MARKUP))
    grades = (scenes.MARKUP[:3] * 5)[: len(rows) + 1]
    rows.assign(label=grades[:-1], judge=grades[1:]).to_csv(tmp_path / "labels.csv", index=False)
    file = tmp_path / "page.html"
    file.write_text(page_of(evalkit.calibrate(tmp_path / "labels.csv")), encoding="utf-8")
    (page := tab.page).set_viewport_size({"width": 390, "height": 900})
    page.goto(file.as_uri())
    text = page.locator("#disagreements").text_content()
    assert [markup for markup in scenes.MARKUP if markup not in text] == []
    assert (page.locator("main script, img:not(.chart)").count(), cut_off(page)) == (0, [])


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


@pytest.mark.parametrize("name", ["markup/run", "markup/compare", "history/eventful"])
def test_no_column_runs_off_a_sheet_of_a4(visit, name):
    page = visit(name)
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 703, "height": 1000})  # 210 mm, less the margins
    assert (page.evaluate("document.documentElement.scrollWidth") <= 703, cut_off(page)) == (True, [])


def test_a_phone_shows_the_first_reply_on_its_first_screen_and_labels_each_figure(visit):
    page = visit("run/buried", width=390)
    assert page.locator(".reply").first.bounding_box()["y"] < 844
    page.get_by_text("Figures and next steps").click()
    assert page.locator(".figures dt").first.is_visible()
    row = visit("run/scores-alone", width=390).locator(ROWS).first
    labels = row.locator("td").evaluate_all("all => all.map(one => one.dataset.label)")
    assert {"tone before", "tone", "input"} <= set(labels)


def test_one_word_that_changed_deep_in_a_reply_a_prompt_or_a_template_is_on_show(visit):
    page = visit("run/buried")
    for place, edits in (("#the-clearest-case .card >> nth=0", 1), ("#what-changed", 2)):
        marked = [page.locator(place).locator(f"{mark}:visible").all_inner_texts() for mark in ("del", "ins")]
        assert marked == [["30"] * edits, ["90"] * edits]
    reply = page.locator(".reply").first
    assert "Clause 16 " not in reply.inner_text()
    reply.locator(".fold summary").first.click()
    assert "Clause 16 " in reply.inner_text()


def test_a_long_conversation_opens_at_its_failing_turn_which_the_judge_names(visit):
    reply = visit("run/buried", "#case-chat").locator(".card:has(:target) .reply.fail").inner_text()
    assert ("assistant 35" in reply, "assistant 20" in reply, "Judge at turn 35" in reply) == (
        True,
        False,
        True,
    )


def test_a_suspect_case_has_its_wordings_on_both_sides(visit):
    rows = visit("run/buried", "#case-a.b c").locator(".card:has(:target) tbody tr:visible").all_inner_texts()
    assert [row.split("\t") for row in rows] == [
        ["As written", "3/3", "0/3"],
        ["In all others", "3/3", "0/3"],
        ["Hello! {{ input }}", "1/1", "0/1"],
        ["{{ input }} <b>Thanks</b>", "1/1", "0/1"],
        ["1 more with the same result", "1/1", "0/1"],
    ]


def test_every_case_behind_a_verdict_is_listed_and_a_search_puts_the_very_id_first(visit):
    page = visit("run/buried")
    assert page.locator("#cases-behind-the-verdict tbody tr").count() == len(scenes.buried().blamed) > 8
    for place in ("#every-case", "#cases-in-full"):
        page.locator(f"{place} input").fill("sample_7")
        assert page.locator(f"{place} a:visible").first.inner_text() == "sample_7"


def test_a_summarys_long_table_says_how_many_rows_it_holds_back(visit):
    top = visit("compare/many-falls").locator("main > section").first
    shown = top.locator(".paged tr:visible").count()
    assert (shown < 20, top.get_by_role("status").inner_text()) == (True, f"{shown} of 61")
    top.get_by_role("button", name="Show all 61").click()
    assert top.locator(".paged tr:visible").count() == 61


def test_figures_sort_by_their_size_whatever_their_form(tab, tmp_path):
    frame = pd.DataFrame(
        {
            "passes": [9, 1, 2],
            "graded": [10, 2, 20],
            "latency": [1200, 1.5, 0.9],
            "difference": [0.1, -0.02, -0.3],
        }
    )
    output = new_output(
        "display_data", {"text/html": evalkit.table(frame.set_axis([*"cba"]))._repr_html_()[0]}
    )
    nbformat.write(new_notebook(cells=[new_code_cell("x", outputs=[output])]), tmp_path / "one.ipynb")
    tab.page.goto(evalkit.render(tmp_path / "one.ipynb", tmp_path / "one.html").as_uri())
    for heading in tab.page.locator("th button").all():
        for order in ("abc", "cba"):
            heading.click()
            assert "".join(tab.page.locator("td:first-child").all_inner_texts()) == order
