import json
from dataclasses import replace
from pathlib import Path

import pytest

import evalkit
from evalkit.core.errors import FileError
from evalkit.core.runs import Base
from evalkit.runner.regrading import regrade
from tests.loopback import Says, fault
from tests.suite.helpers import write_cases


def expecting(*words, **more):
    write_cases(*({"expect": {"contains": word}} | more for word in words))


def test_saved_replies_get_todays_checks_with_no_call_to_the_agent(shop, server, cli):
    expecting("red", "blue", "red")
    server.respond = lambda request: fault(503) if request.case == "c2" else Says("red")
    before = shop.run(retries=0, out="before.jsonl")
    expecting("green", "red", "red")
    result = cli("regrade", "before.jsonl", "--out", "after.jsonl", "--json")
    after = evalkit.load_run("after.jsonl")
    assert [trial.outcome for trial in after.trials] == ["fail", "pass", "error"]
    assert (after.name, after.time, after.regraded, len(server.requests)) == (
        before.name,
        before.time,
        True,
        3,
    )
    assert [(t.reply, t.latency) for t in after.trials] == [(t.reply, t.latency) for t in before.trials]
    changes = {
        "regraded": 2,
        "now_pass": 1,
        "now_fail": 1,
        "now_error": 0,
        "changed_cases": ["c0", "c1"],
        "left_out": [],
    }
    assert (result.code, result.json["regrade"]) == (0, changes)
    assert "never overwritten" in cli("regrade", "before.jsonl", "--out", "after.jsonl").err


def test_the_same_checks_change_nothing(project):
    run = evalkit.run(seed="a", outage=0.1)
    assert regrade(run).trials == run.trials


def test_a_reply_is_never_graded_against_another_question(shop, server, caplog):
    expecting("a", "b", metadata={"plan": "pro"})
    run = shop.run()
    cases = [{"expect": {"calls": []}, "metadata": {"plan": plan, "added": 1}} for plan in ("pro", "free")]
    write_cases(*cases)
    assert [case.id for case in regrade(run).cases] == ["c0"]
    assert "no longer asks what they answered: c1" in caplog.text
    expecting("a", "b", input="Something else")
    with pytest.raises(FileError, match="shares no case's id and input"):
        regrade(run)


def test_an_agents_crash_stays_a_failure(shop):
    shop.agent("def answer(case):\n    return 'ok' if case.id == 'c0' else 1 / 0\n")
    expecting("x", "x")
    run = shop.run()
    expecting("ok", "ok")
    assert [trial.reason for trial in regrade(run).trials] == [None, "crashed: ZeroDivisionError"]


def test_another_tools_replies_are_regraded_and_its_grades_never_kept(shop):
    Path("log.csv").write_text("case,outcome,reply\nc0,fail,red\nc1,pass,\n")
    expecting("red", "red")
    assert [trial.outcome for trial in regrade("log.csv").trials] == ["pass", "error"]


def test_recording_regraded_nights_carries_a_history_over_to_a_new_judge(project, cli):
    def judged_by(model):
        settings = {
            "extends": "evalkit.toml",
            "judge": {"provider": "stub", "model": model},
            "expect": {"judge": "Kind?"},
        }
        Path("judged.json").write_text(json.dumps(settings | {"history": "judged.jsonl", "floor": 0}))
        return evalkit.load_config("judged.json")

    old = judged_by("old")
    nights = [evalkit.run(old, seed=f"night-{n}") for n in range(3)]
    for night in nights:
        evalkit.gate(night, config=old, record=True)
    new = judged_by("new")
    today = evalkit.run(new, seed="night-0", out="today.jsonl")
    assert "new-grader" in evalkit.gate(today, config=new).reasons
    for night in nights:
        evalkit.gate(regrade(night, new), config=new, record=True)
    assert cli("gate", "today.jsonl", "--config", "judged.json").code == 0
    assert len(evalkit.load_history("judged.jsonl").nights) == 3


def test_a_log_needs_no_cases_file_where_the_config_has_checks(folder):
    Path("log.csv").write_text("case,outcome,reply\nc0,fail,red\nc1,pass,blue\n")
    assert [trial.outcome for trial in regrade("log.csv", expect={"equals": "red"}).trials] == [
        "pass",
        "fail",
    ]


def test_both_sides_of_a_check_against_the_base_get_the_new_checks(shop, server):
    expecting("red")
    server.respond = lambda request: Says("red")
    run = shop.run()
    paired = replace(
        run,
        base=Base(
            ref="main", model=run.model, setup=run.setup, trials=(replace(run.trials[0], on_base=True),)
        ),
    )
    expecting("blue")
    after = regrade(paired, out="after.jsonl")
    assert [trial.outcome for trial in (*after.trials, *after.base.trials)] == ["fail", "fail"]
