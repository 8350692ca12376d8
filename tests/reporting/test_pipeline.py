"""Reports made by a real kernel."""

import json
import subprocess
import sys
from dataclasses import dataclass, replace

import nbformat
import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_markdown_cell

import evalkit
from tests.builders import run_of
from tests.conftest import ROOT
from tests.reporting import scenes
from tests.reporting.pages import cells, no_kernel, section

NOTEBOOKS = ROOT / "notebooks"
RUN = "runs/stub-2026-06-01/night-3.jsonl"


@pytest.fixture
def nights(project, cli):
    assert cli("baseline", "--runs", 3, "--seed", "night").code == 0
    return project


def edited(name, *added):
    notebook = nbformat.read(NOTEBOOKS / f"{name}.ipynb", 4)
    notebook.cells[4:] = added  # it keeps its parameters and its summary
    nbformat.write(notebook, "mine.ipynb")
    return len(notebook.cells)


def html_outputs(notebook):
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", []))
    return "".join(output.get("data", {}).get("text/html", "") for output in outputs)


@pytest.mark.parametrize("name", ["run", "compare", "candidates", "history", "calibrate", "explore", "blame"])
def test_shipped_notebooks_hold_no_outputs_and_reports_take_parameters(name):
    own = nbformat.read(NOTEBOOKS / f"{name}.ipynb", 4).cells
    assert not any(cell.get("outputs") for cell in own)
    assert sum("parameters" in cell.metadata.get("tags", []) for cell in own) == 1


@pytest.mark.parametrize(
    ("name", "command", "code"),
    [
        ("run", ["report", RUN, "--out"], "verdict.run.name"),
        ("compare", ["compare", RUN.replace("3.", "1."), RUN, "--report"], "comparison.b.runs[0].name"),
        ("history", ["history", "--report"], "review.nights[-1].run"),
    ],
)
def test_the_users_own_copy_is_rendered_with_the_same_parameters(nights, cli, name, command, code):
    edited(
        name,
        new_markdown_cell("## Our notes"),
        new_code_cell(f"import pandas\ntable(pandas.Series([{code}]), 'Ours')"),
    )
    with no_kernel():
        assert cli(*command, "page.html", "--notebook", "mine.ipynb").code == 0
    page = (nights / "page.html").read_text()
    assert ("Our notes" in page, cells(section(page, "ours"))[1]) == (True, ["night-3"])
    assert "scripted" in html_outputs(nbformat.read("page.ipynb", 4))


@pytest.mark.parametrize(
    ("command", "exit_code", "code", "said"),
    [
        (["report", RUN, "--out"], 3, "import sys; sys.exit(0)", "called sys.exit"),
        (["check", "--floor", 0.99, "--report"], 1, "1 / 0", "raised ZeroDivisionError"),
    ],
)
def test_a_failing_cell_is_named_and_its_notebook_and_verdict_are_kept(
    nights, cli, command, exit_code, code, said
):
    number = edited("run", new_code_cell(code))
    result = cli(*command, "page.html", "--notebook", "mine.ipynb")
    assert (result.code, (nights / "page.html").exists()) == (exit_code, False)
    assert f"cell {number} (`{code}`) {said}" in " ".join(result.err.split())
    assert "banner" in html_outputs(nbformat.read("page.ipynb", 4))


def test_a_report_never_replaces_the_users_notebook_and_its_kernel_has_no_key(nights, cli, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-for-the-kernel")
    edited("run", new_code_cell("import os; print(dict(os.environ))"))
    before = (nights / "mine.ipynb").read_bytes()
    assert cli("report", RUN, "--out", "mine.html", "--notebook", "mine.ipynb").code == 0
    assert (nights / "mine.ipynb").read_bytes() == before
    executed = (nights / "mine.executed.ipynb").read_text()
    assert "PATH" in executed
    assert "sk-not-for-the-kernel" not in executed


def test_a_file_that_is_no_notebook_is_refused(nights, cli):
    (nights / "mine.ipynb").write_text(json.dumps({"cells": 3}))
    result = cli("report", RUN, "--notebook", "mine.ipynb")
    assert (result.code, "is not a Jupyter notebook" in result.err) == (3, True)


def test_plain_papermill_judges_the_files_that_its_parameters_name(nights):
    command = [sys.executable, "-m", "papermill", NOTEBOOKS / "run.ipynb", "out.ipynb"]
    evalkit.run(out="007.jsonl", progress=False)
    subprocess.run([*command, "-r", "run", "007.jsonl", "-r", "floor", "0.99"], check=True)
    assert "under the floor" in html_outputs(nbformat.read("out.ipynb", 4))
    page = evalkit.render("out.ipynb", "out.html").read_text()
    assert ('class="banner fail"' in page, page.count("<style>"), 'id="by-kind"' in page) == (True, 1, True)
    with no_kernel():
        page = evalkit.render("out.ipynb", "out.html", parameters={"group": "status"}).read_text()
    assert ("under the floor" in page, 'id="by-status"' in page) == (True, True)


def test_a_users_subclass_of_reply_renders_and_a_parameter_changes_the_grouping(folder):
    @dataclass(frozen=True)
    class Traced(evalkit.Reply):
        trace: object = lambda: None

    run = run_of({"a": "PF", "b": "PP"})
    run = replace(
        run,
        cases=tuple(replace(case, metadata={"plan": f"plan {case.id}"}) for case in run.cases),
        trials=tuple(replace(trial, reply=Traced(text="as traced")) for trial in run.trials),
    )
    page = evalkit.report(scenes.judged(run), "page.html", parameters={"group": "metadata.plan"}).read_text()
    grouped = page.partition('id="by-metadata-plan"')[2].partition("</section>")[0]
    assert ("as traced" in page, "plan a" in grouped, "50.0%" in grouped) == (True, True, True)


def test_the_explore_notebook_runs_as_init_hands_it_out(project):
    notebook = nbformat.read(project / "notebooks" / "explore.ipynb", 4)
    NotebookClient(notebook, timeout=120, resources={"metadata": {"path": project / "notebooks"}}).execute()
    shown = {cell.source.splitlines()[-1]: json.dumps(cell.get("outputs")) for cell in notebook.cells}
    assert "banner fail" in shown["verdict"]
    assert "Found: the edit at suite/system.md" in shown["found"]
    assert "banner pass" in shown["fixed"]
    everything = "".join(shown.values())
    assert [text for text in ("The base: ", "call refund_order at once") if text not in everything] == []
    assert not (project / "history").exists()


def test_the_sections_load_without_the_statistics_packages():
    probe = "import sys, evalkit.reporting.sections.run, evalkit.reporting.parameters; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=True).stdout
    assert {"scipy", "statsmodels"} & set(loaded.split()) == set()


def test_a_changed_prompt_is_shown_though_no_night_shares_a_case(nights, cli):
    cases, prompt = nights / "suite" / "cases.jsonl", nights / "suite" / "system.md"
    cases.write_text(cases.read_text().replace('{"id": "', '{"id": "new-'))
    prompt.write_text(prompt.read_text() + "\nAnswer in rhyme.\n")
    html = evalkit.sections.run.changes(evalkit.gate(evalkit.run(progress=False))).body
    assert "Against the newest usable night, night-3." in html
