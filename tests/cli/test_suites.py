"""`check` and `baseline` on several suites, and a restart that cannot cost the old baseline."""

import json
import re
from pathlib import Path
from xml.etree.ElementTree import parse

import pytest

import evalkit

AGENT = """
import os, evalkit
def answer(case):
    if os.environ.get("DOWN"):
        raise evalkit.ProviderError("busy", status=503)
    if case.id.startswith(os.environ.get("STOP", "-")):
        raise evalkit.SetupError("the key is spent")
    return "no" if case.id.startswith(os.environ.get("BROKEN", "-")) else "yes"
"""
BOTH = ("--config", "billing.toml", "--config", "search.toml")


@pytest.fixture
def suites(folder):
    Path("two_suites.py").write_text(AGENT)
    shared = 'provider = "python"\ntarget = "two_suites:answer"\nmodel = "bot"\nretries = 0\n'
    Path("shared.toml").write_text(shared)
    for name in ("billing", "search"):
        cases = ({"id": f"{name}{n}", "input": "q", "expect": {"equals": "yes"}} for n in range(4))
        Path(f"{name}.jsonl").write_text("\n".join(map(json.dumps, cases)))
        own = f'extends = "shared.toml"\ncases = "{name}.jsonl"\nhistory = "history/{name}.jsonl"\n'
        Path(f"{name}.toml").write_text(own)


def test_several_suites_give_one_summary_and_the_worst_exit_code(suites, cli, monkeypatch):
    assert cli("baseline", *BOTH, "--runs", "3", "--seed", "night").out.count("Recorded 3 runs") == 2
    passed = cli("check", *BOTH, "--seed", "same")
    assert (passed.code, passed.out.splitlines()[-1]) == (0, "Pass: both suites.")

    monkeypatch.setenv("BROKEN", "billing")
    failed = cli("check", *BOTH, "--json", "--markdown", "s.md", "--junit", "j.xml", "--csv", "c.csv")
    verdicts = [(line["config"], line["verdict"]) for line in failed.lines]
    assert (failed.code, verdicts) == (1, [("billing.toml", "fail"), ("search.toml", "pass")])
    assert Path("s.md").read_text().startswith("### Fail: 1 of 2 suites failed")
    assert [suite.get("name") for suite in parse("j.xml").getroot()] == [f"evalkit {n}" for n in BOTH[1::2]]
    assert Path("c.csv").read_text().count("search.toml") == 4


def test_the_summary_keeps_the_direction_and_the_warnings_of_a_suite_that_passed(suites, cli, monkeypatch):
    cli("baseline", *BOTH, "--runs", "3")
    Path("search.toml").write_text(Path("search.toml").read_text() + "trials = 1\n")
    monkeypatch.setenv("BROKEN", "billing")
    cli("check", *BOTH, "--method", "band", "--markdown", "s.md")
    page = Path("s.md").read_text()
    assert re.search("Warning: .search.toml:. This run has 1 trial a case", page)
    assert re.findall(r"\| (same|worse.*) \|", page) == ["same", "worse, 4 broke"]


@pytest.mark.parametrize(
    ("command", "said"),
    [
        (["check", "--out", "run.jsonl"], "--out belongs to one suite"),
        (["baseline", "--history", "h.jsonl"], "--history belongs to one suite"),
        (["check", "--config", "shared.toml"], "cases.jsonl"),
        (["check", "--config", "unpriced.toml"], "unpriced.toml: there is a budget on cost"),
        (["baseline", "--config", "twin.toml"], "Give each suite its own `history`"),
    ],
)
def test_what_several_suites_cannot_share_is_refused_before_any_call(suites, cli, command, said):
    Path("twin.toml").write_text('extends = "search.toml"\n')
    stub = 'model = "stub-2026-06-01"\ncases = "search.jsonl"\n'
    Path("unpriced.toml").write_text(f"{stub}[budgets]\ncost = 0.1\n")
    result = cli(command[0], *BOTH, *command[1:])
    assert (result.code, said in result.err, Path("runs").exists()) == (3, True, False)


def test_a_fault_in_a_later_suite_keeps_the_earlier_verdicts(suites, cli, monkeypatch):
    monkeypatch.setenv("STOP", "search")
    stopped = cli("check", *BOTH, "--floor", "0.5", "--markdown", "s.md")
    assert (stopped.code, stopped.out.splitlines()[-1]) == (3, "Stopped, with no verdict on search.toml.")
    assert "billing.toml: Pass" in stopped.out
    assert "search.toml: " in stopped.err
    assert not Path("s.md").exists()
    as_json = cli("check", *BOTH, "--floor", "0.5", "--json")
    assert (as_json.code, as_json.lines[0]["config"]) == (3, "billing.toml")


@pytest.mark.parametrize("sound_runs", [0, 2])
def test_a_restart_in_an_outage_leaves_the_old_baseline(suites, cli, monkeypatch, sound_runs):
    assert cli("baseline", *BOTH[:2], "--runs", "3").code == 0
    before, draw, drawn = Path("history/billing.jsonl").read_bytes(), evalkit.gating.checking.draw_run, []

    def draw_into_an_outage(*arguments):
        if len(drawn) == sound_runs:
            monkeypatch.setenv("DOWN", "1")
        drawn.append(draw(*arguments))
        return drawn[-1]

    monkeypatch.setattr("evalkit.gating.checking.draw_run", draw_into_an_outage)
    result = cli("baseline", *BOTH[:2], "--restart", "new prompt")
    assert (result.code, Path("history/billing.jsonl").read_bytes()) == (3, before)
    assert "The earlier nights stand" in result.err


def test_a_baseline_that_is_stopped_does_not_advise_a_flag_that_it_lacks(suites, cli, monkeypatch):
    stop_after_two = iter([lambda: None, lambda: monkeypatch.setenv("STOP", "billing")])
    with pytest.raises(evalkit.SetupError, match=r"2 runs recorded\. To go on, .* --runs 3") as stop:
        evalkit.baseline("billing.toml", progress=False, on_verdict=lambda _: next(stop_after_two)())
    assert "--resume" not in str(stop.value)


def test_chosen_cases_are_checked_alone_and_the_pass_says_so(suites, cli, monkeypatch):
    cli("baseline", *BOTH[:2], "--runs", "3")
    monkeypatch.setenv("BROKEN", "billing2")
    red = evalkit.check("billing.toml", progress=False)
    monkeypatch.delenv("BROKEN")
    green = cli("check", *BOTH[:2], "--failed", red.run.path, "--case", "billing0", "--json")
    assert (red.verdict, green.code) == ("fail", 0)
    assert "on 2 of 4 cases" in green.json["headline"]
