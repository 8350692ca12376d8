"""An executed notebook holds all that is needed to run it again."""

import re
import shutil

import nbformat
import pytest

import evalkit
from tests.builders import history_of
from tests.reporting import scenes
from tests.reporting.pages import no_kernel


@pytest.fixture(autouse=True)
def _quickly(folder):
    with no_kernel():
        yield


def reading(page):
    """A page less its next steps, whose commands name the files that were read."""
    return re.sub("<dt>Next</dt>.*?</dd>", "", page.read_text(), flags=re.DOTALL)


def again(page):
    copy = shutil.copy(page.with_suffix(".ipynb"), "copy.ipynb")
    return reading(evalkit.render(copy, "again.html", execute=True))


@pytest.mark.parametrize(
    "subject",
    [
        lambda: scenes.verdicts()["base"],
        lambda: scenes.judged(
            scenes.rated(6, dollars=0.05), history_of(*map(scenes.rated, range(6))), budgets=["cost=0.25"]
        ),
        lambda: scenes.comparisons()["worse"],
        lambda: scenes.shortlists()["scores"],
        lambda: scenes.reviews()["scores-alone"],
    ],
    ids=["base", "budget", "compare", "candidates", "history"],
)
def test_a_result_that_was_only_in_memory_gives_the_same_page_again(subject):
    page = evalkit.report(subject(), "page.html")
    assert again(page).replace("page.inputs/base/run-1.jsonl", "day-8") == reading(page)  # the base's name


def test_tables_that_were_read_under_flags_give_the_same_page_again_once_the_project_has_moved(
    folder, cli, monkeypatch
):
    (home := folder / "home").mkdir()
    monkeypatch.chdir(home)
    for model, harm, cost in (("a", 1, 0.01), ("b", 4, 0.03)):
        rows = [f"{model},c{case},{harm + case % 2},{cost}" for case in range(12)]
        (home / f"{model}.csv").write_text("\n".join(["model,case,harm,cost", *rows]))
    flags = ["--score", "harm=1..5", "--budget", "cost=0.25", "--report", "page.html"]
    result = cli("compare", "a.csv", "b.csv", *flags)
    assert result.code < 3, result.err
    monkeypatch.chdir(moved := home.rename(folder / "moved"))
    assert again(moved / "page.html") == reading(moved / "page.html")
    assert "Over budget" in reading(moved / "page.html")


def test_a_judges_grades_are_kept_so_that_it_is_not_asked_again(project, cli):
    rows = ["a,yes,Hello,Good day to you", "b,no,Hello,Go away", "c,yes,Hello,Welcome"]
    (project / "labels.csv").write_text("\n".join(["case,label,input,reply", *rows]))
    with (project / "evalkit.toml").open("a") as config:
        config.write('\n[judge]\nprovider = "stub"\nmodel = "stub-judge"\n')
    result = cli("calibrate", "labels.csv", "--rubric", "Is it polite?", "--report", "page.html")
    assert result.code == 0, result.err
    assert again(project / "page.html") == reading(project / "page.html")


def test_a_verdicts_notebook_names_the_config_that_it_was_judged_under(folder):
    evalkit.init("shop")
    run = evalkit.run("shop/evalkit.toml", trials=1, progress=False)
    page = evalkit.report(evalkit.gate(run, config="shop/evalkit.toml", floor=0.999), "page.html")
    named = nbformat.read("page.ipynb", 4).metadata.papermill.parameters["config"]
    assert named == str(folder / "shop" / "evalkit.toml")
    assert again(page) == reading(page)


def test_a_run_that_was_judged_by_a_flags_score_gives_the_same_page_again(folder, cli):
    for name, tone in (("old", 4), ("new", 1)):
        rows = [f"m,c{case},{tone + case % 2}" for case in range(30)]
        (folder / f"{name}.csv").write_text("\n".join(["model,case,tone", *rows]))
    result = cli("gate", "new.csv", "--base", "old.csv", "--score", "tone=1..5", "--report", "page.html")
    assert result.code == 1, result.err
    page = again(folder / "page.html").replace("page.inputs/base/run-1.jsonl", "old.csv")
    assert page == reading(folder / "page.html")
