"""A suggested command runs as printed, and does what it is said to do."""

import re
import shlex
from pathlib import Path
from unittest.mock import patch

import pytest

import evalkit
from evalkit.gating.options import GateOptions
from evalkit.gating.requests import Request
from evalkit.results.run_file import write_run
from tests.builders import run_of, spread

AWAY = ("--history", "old nights/h.jsonl")


def suggested(result, command):
    steps = " ".join(result.json["next_steps"])
    return [shlex.split(found) for found in re.findall(rf"`evalkit ({command}[^`]*)`", steps)]


def table(name, day, low):
    rows = (f"{name},2026-03-0{day},c{n},1,{0.2 if n < low else 0.9}" for n in range(20) for _ in range(5))
    Path(f"{name}.csv").write_text("run,time,id,safety,quality\n" + "\n".join(rows))
    return f"{name}.csv"


@pytest.mark.parametrize("method", ["band", "evidence"])
def test_the_report_and_accept_keep_every_flag_that_the_verdict_needed(folder, cli, method):
    Path("my team.toml").write_text("sigma = 3\n")
    flags = [*AWAY, "--config", "my team.toml", "--scorer", "quality", "--threshold", "0.5", "--model", "a b"]
    flags += ["--column", "case=id", "--floor", "0.4", "--max-error-share", "0.2", "--min-coverage", "0.5"]
    assert cli("gate", *(table(f"n{day}", day, 0) for day in (1, 2, 3, 4)), "--record", *flags).code == 0
    judging = ["gate", table("pr", 5, 3), *flags, "--strict", "--method", method, "--json"]
    failed = cli(*judging)
    with patch("evalkit.report", return_value="page"):
        shown = cli(*suggested(failed, "report")[0], "--json").json
    assert shown == failed.json | {"report": "page"}
    assert (failed.code, cli(*suggested(failed, "accept")[0]).code, cli(*judging).code) == (1, 0, 0)


def test_excluding_the_named_nights_lets_the_band_fail_the_run(folder, cli):
    nights = (run_of(spread(0 if day in (1, 3) else 180), day=day, name="nightly") for day in range(7))
    evalkit.gate_all(nights, history=AWAY[1], record=True)
    write_run(run_of(spread(100), day=7), Path("pr.jsonl"))
    judging = ("gate", "pr.jsonl", *AWAY, "--method", "band")
    doubted = cli(*judging, "--json")
    assert [cli(*command).code for command in suggested(doubted, "history")] == [0, 0]
    assert (doubted.code, cli(*judging).code) == (2, 1)


def test_a_recorded_run_that_is_judged_again_is_not_sent_to_its_stored_verdict(folder, cli):
    write_run(run_of(spread(150)), Path("night.jsonl"))
    assert cli("gate", "night.jsonl", "--record").code == 0
    (command,) = suggested(cli("gate", "night.jsonl", "--floor", "0.9", "--json"), "gate")
    with patch("evalkit.report") as report:
        assert cli(*command).code == 1
    assert report.call_args.args[0].reasons == ("floor",)


def test_resuming_and_recording_keep_the_config_the_model_and_the_history(folder, cli):
    evalkit.init("evals")
    flags = ["--config", "evals/evalkit.toml", "--model", "stub-2026-09-15", "--floor", "0.1", *AWAY]
    outage = cli("check", *flags, "--trials", "3", "--outage", "0.4", "--json")
    resumed = cli(*suggested(outage, "check")[0], "--json")
    assert (outage.code, resumed.code, resumed.json["floor"]) == (2, 0, 0.1)
    assert cli(*suggested(resumed, "baseline")[0]).code == 0
    assert {night.model for night in evalkit.load_history(AWAY[1]).nights} == {"stub-2026-09-15"}


def test_a_github_jobs_own_copies_are_not_suggested_to_its_reader(folder, monkeypatch):
    for name, value in {"GITHUB_ACTIONS": "true", "RUNNER_TEMP": "/job", "GITHUB_BASE_REF": "main"}.items():
        monkeypatch.setenv(name, value)
    history = evalkit.History(path=Path("/job/review/history.jsonl"))
    request = Request.as_given(evalkit.Config(), GateOptions(history=history, base="/job/review/control"))
    assert request.arguments("judging") == ["--base", "origin/main"]


def test_a_flag_is_kept_even_where_it_repeats_the_config(folder, cli):
    Path("evalkit.toml").write_text("floor = 0.9\nsigma = 3\n")
    write_run(run_of(spread(100)), Path("pr.jsonl"))
    (command,) = suggested(cli("gate", "pr.jsonl", "--floor", "0.9", "--strict", "--json"), "report")
    assert command == ["report", "pr.jsonl", "--floor", "0.9", "--strict"]


def test_tables_given_from_python_are_suggested_as_flags():
    config = evalkit.Config().with_settings(scores={"tone": {"range": [1, 5]}}, budgets={"cost": 0.25})
    flags = Request.as_given(config, GateOptions()).arguments("limits")
    assert flags == ["--score", "tone=1..5", "--budget", "cost=0.25"]
