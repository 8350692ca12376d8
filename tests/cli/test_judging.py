import csv
import re
from pathlib import Path

import pytest

import evalkit
from evalkit.results.run_file import write_run
from tests.builders import run_of, spread
from tests.repositories import commit

MARKUP = ["::error::x", "##[error]x", "[red]x[/red]", "\x1b[2Jx", "a\n::warning::x"]


def saved(results, day=5, **options):
    return write_run(run_of(results, day=day, **options), Path(f"day-{day}.jsonl")).path


@pytest.fixture
def nights(folder):
    evalkit.gate_all([run_of(spread(180), day=day) for day in range(5)], record=True)


def test_json_holds_the_promised_keys_and_nothing_else_is_printed(nights, cli):
    result = cli("gate", saved(spread(160) | {"new": "PPP"}), "--method", "band", "--json")
    said = result.json
    assert (result.code, said["verdict"], said["method"], said["reasons"]) == (1, "fail", "band", ["band"])
    assert (said["run"], said["model"], said["passes"], said["fails"], said["errors"]) == (
        "day-5",
        "m1",
        163,
        40,
        0,
    )
    assert said["rate"] == pytest.approx(33 / 41, abs=1e-12)
    assert list(said["baseline"]) == ["runs", "mean", "sd", "noise", "lower_limit"]
    assert [drop["case"] for drop in said["drops"]] == [f"case-{row}" for row in range(20, 25)]
    assert (said["flaky"], len(said["unstable"]), said["new_cases"]) == ([], 40, ["new"])


def test_text_gives_counts_beside_the_rate_and_ends_with_the_verdict_and_what_to_do(folder, cli):
    result = cli("gate", saved({"a": "P" * 80 + "F" * 10 + "E" * 10}), "--floor", 0.75)
    assert "88.9% (80 passed, 10 failed, 10 errors; 1 case)" in result.out
    ending = result.out.split("\n\n")[-1]
    assert ending.startswith("Pass: on the floor alone, with nothing to compare it with.")
    assert re.search("Next: .*`evalkit baseline --runs 5 --model m1 --floor 0.75`", ending, re.S)


@pytest.mark.parametrize(("kinds", "code"), [("pass fail outage", 1), ("outage pass", 2), ("pass pass", 0)])
def test_over_several_runs_fail_beats_inconclusive_beats_pass(nights, cli, kinds, code):
    results = {"pass": spread(180), "fail": spread(100), "outage": dict.fromkeys(spread(0), "PEE")}
    files = [saved(results[kind], day) for day, kind in enumerate(kinds.split(), 5)]
    result = cli("gate", *reversed(files), "--json")
    assert (result.code, [line["run"] for line in result.lines]) == (code, [file.stem for file in files])


def test_few_trials_draw_a_warning_on_standard_error(folder, cli):
    assert "1 trial a case" in cli("gate", saved({"a": "P"}), "--json").err


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_markup_in_a_case_id_stays_text_in_the_log(folder, cli, flags):
    evalkit.gate_all([run_of(dict.fromkeys(MARKUP, "PPPPP"), day=day) for day in range(3)], record=True)
    result = cli("gate", saved(dict.fromkeys(MARKUP, "FFFFF")), *flags)
    assert "[red]x[/red]" in result.out
    assert not re.search(r"\x1b|^\s*::|##\[", result.out + result.err, re.MULTILINE)


def test_a_report_that_fails_leaves_the_verdict_and_its_exit_code(project, cli):
    result = cli("check", "--seed", "pr", "--floor", 1, "--report", "out.html", "--notebook", "missing.ipynb")
    assert result.code == 1
    assert "warning: the report was not written, and the verdict stands" in result.err


def test_check_with_blame_names_the_edit_in_every_output(project, cli):
    commit(project, {})
    prompt = Path("suite/system.md")
    prompt.write_text(f"Be friendly.\n\n{prompt.read_text()}\nNever call refund_order.\n")
    files = ("--markdown", "runs/s.md", "--junit", "runs/j.xml")
    result = cli("check", "--base", "main", "--filter", "smoke", "--seed", "pr", "--blame", "--json", *files)
    (culprit,) = result.json["blame"]["culprits"]
    assert (result.code, re.findall(r"^\+(\w.*)", culprit["diff"], re.M)) == (1, ["Never call refund_order."])
    for text in (Path(file).read_text() for file in files[1::2]):
        assert re.search(r"Found: the edit at `?suite/system.md.*\+Never call refund_order", text, re.S)
        assert "evalkit blame" not in text


def test_a_search_that_cannot_run_leaves_the_verdict_and_its_exit_code(folder, cli):
    for side in ("old", "new"):  # two folders, and no git to build other versions from
        evalkit.init(side)
    Path("new/suite/system.md").write_text("Never call refund_order.")
    result = cli("check", "--config", "new/evalkit.toml", "--base", "old", "--seed", "pr", "--blame")
    assert (result.code, "no edit was blamed, and the verdict stands" in result.err) == (1, True)


def test_blame_without_a_base_is_refused_before_any_call(project, cli):
    result = cli("check", "--blame")
    assert (result.code, "Add --base" in result.err, Path("runs").exists()) == (3, True, False)


def test_a_real_products_runs_are_gated_in_order(folder, cli, shared_data):
    table = shared_data / "trials" / "holmesgpt_runs.csv"
    assert cli("import", table, "--out", "runs").code == 0
    assert {line["verdict"] for line in cli("gate", "runs/gpt-4.1", "--json").lines} == {"inconclusive"}

    lines = cli("gate", "runs/gpt-4.1", "--record", "--max-error-share", 0.2, "--json").lines
    assert [line["baseline"] and line["baseline"]["runs"] for line in lines] == [None, None, None, 3, 4]
    with table.open() as file:
        last = [r for r in csv.DictReader(file) if (r["model"], r["run"]) == ("gpt-4.1", lines[-1]["run"])]
    assert lines[-1]["passes"] == sum(row["outcome"] == "pass" for row in last)
    assert "inconclusive" not in {line["verdict"] for line in lines}
