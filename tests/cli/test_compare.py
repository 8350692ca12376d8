import shlex

import pytest

from evalkit.results.run_file import write_run
from tests.builders import run_of, spread


@pytest.fixture
def compare(cli, folder):
    """Saves each side's results and compares them. The text comes back on one line."""

    def run(a, b, *flags, **b_fields):
        write_run(run_of(a), folder / "a.jsonl")
        write_run(run_of(b, **{"model": "m2"} | b_fields), folder / "b.jsonl")
        result = cli("compare", "a.jsonl", "b.jsonl", *flags)
        result.text = " ".join(result.out.split())
        return result

    return run


def test_the_new_stub_is_worse_on_refunds_and_only_the_way_back_is_offered(cli, project):
    models = "stub-2026-06-01", "stub-2026-09-15"
    for model in models:
        for seed in "abc":
            cli("run", "--model", model, "--seed", seed)
    result = cli("compare", *(f"runs/{model}" for model in models), "--json")
    found = result.json
    assert (result.code, found["cases"], found["day_to_day"]) == (0, 40, True)
    assert [gap["kind"] for gap in found["kinds"] if gap["verdict"] == "worse"] == ["refund"]
    assert found["difference"] == pytest.approx(found["rate_b"] - found["rate_a"])
    assert not (project / "history" / "main.jsonl").exists()

    assert found["adopt"] == []
    (project / "evalkit.toml").rename(project / "other.toml")
    back = cli("compare", *(f"runs/{model}" for model in models[::-1]), "--config", "other.toml", "--json")
    assert cli(*shlex.split(back.json["adopt"][0])[1:]).code == 0
    assert cli("history", "--json").json["model"] == models[0]


def test_a_much_worse_side_still_exits_0_and_says_whether_the_gap_would_generalise(compare):
    result = compare(spread(190), spread(120))
    assert result.code == 0
    assert "Worse: m2 is 35.0 points below m1" in result.text
    assert "It should hold on other cases" in result.text
    assert "day-to-day variation is not in the rerun interval" in result.text


def test_a_gap_that_rests_on_two_cases_is_worse_here_but_may_not_hold_elsewhere(compare):
    text = compare(spread(200), spread(200) | {"case-00": "FFFFF", "case-01": "FFFFF"}).text
    assert "Worse: m2 is 5.0 points below m1" in text
    assert "From always passing to never: case-00, case-01." in text
    assert "It may not hold on other cases" in text


def test_an_undecided_gap_says_what_is_ruled_out_and_what_would_settle_it(compare):
    text = compare(spread(180), spread(175)).text
    assert "Undecided" in text
    assert "rules out a loss of more than" in text
    assert "runs a side would show it" in text


def test_the_headline_names_a_critical_case_that_newly_fails(compare):
    found = compare(spread(200), spread(199), "--json", critical=["case-00"]).json
    assert found["verdict"] == "undecided"
    assert "Critical and newly failing: case-00." in found["headline"]


def test_too_many_errors_are_a_warning_beside_the_text_and_the_json(compare, cli):
    assert "m2 is missing evidence: 50.0%" in compare({"a": "PPPP"}, {"a": "PPEE"}).err
    assert "m2 is missing evidence" in cli("compare", "a.jsonl", "b.jsonl", "--json").err
    assert "warning" not in cli("compare", "a.jsonl", "b.jsonl", "--max-error-share", "0.5").err


def test_the_markdown_and_the_step_summary_are_the_same_page(compare, folder, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(folder / "summary"))
    result = compare(spread(190), spread(120), "--markdown", "comment.md", "--json")
    page = (folder / "comment.md").read_text()
    assert page.startswith(f"### {result.json['headline']}")
    assert (folder / "summary").read_text().strip() == page.strip()


def test_the_markdown_never_overwrites_a_run_that_was_compared(compare, cli):
    assert compare({"a": "PP"}, {"a": "PF"}, "--markdown", "a.jsonl").code == 3
    assert cli("stats", "a.jsonl").code == 0


def test_hostile_case_ids_stay_text(compare):
    ids = ["::error::x-1", "##[group]y-1", "\x1b[31mz-1"]
    out = compare(dict.fromkeys(ids, "PPP"), dict.fromkeys(ids, "FFF")).out
    assert "error::x" in out
    assert "\x1b" not in out
    assert "##[" not in out
    assert not any(line.lstrip().startswith("::") for line in out.splitlines())


def test_a_side_that_mixes_models_is_refused(compare, cli):
    compare({"a": "P"}, {"a": "P"})
    result = cli("compare", ".", "b.jsonl")
    assert result.code == 3
    assert "side A holds runs of 2 models (m1, m2)" in result.err
