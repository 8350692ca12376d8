"""Asking a case in other words: what is sent, what is graded, and what it may never reach."""

import json
import sys
from dataclasses import replace

import pytest
from aiohttp import web

import evalkit
from evalkit.core.config import load_config
from evalkit.core.measurements import Measurements
from evalkit.results.run_file import read_run
from evalkit.runner.base_drawing import open_sides
from evalkit.runner.drawing import draw_run
from evalkit.runner.ledger import Draw
from evalkit.runner.options import RunOptions
from evalkit.runner.preparing import prepare_run
from evalkit.runner.running import scheduler_executor
from evalkit.runner.wordings import rewordable
from tests.loopback import PATHS, Says
from tests.repositories import commit, write

ASKED = "Is it so?"
PYTHON = 'provider = "python"\ntarget = "agent:answer"\nmodel = "m"\ncases = "cases.jsonl"\ntrials = 1\n'
LITERAL = f"""
import evalkit
def answer(case):
    written = case.input == {ASKED!r}
    return evalkit.Reply("yes" if written else "no", output_tokens=1 if written else 1000)
"""


def cases(*rows):
    return "\n".join(json.dumps({"id": "a", "expect": {"contains": "yes"}} | row) for row in rows)


def drawn(times=4, **options):
    """A run in which each case is asked as written, and then in other words until it has been so often."""
    config, options = load_config(), RunOptions(progress=False, **options)

    def more(run):
        missing = times - len(run.reworded.trials) // len(run.cases)
        return [Draw(case, reworded=True) for case in run.cases if case.id in rewordable(run)] * missing

    run = replace(prepare_run(config, options), adaptive=True)
    return read_run(draw_run(run, config, options, more).path)


def test_reworded_trials_reach_no_count_cost_or_choice_of_cases(folder):
    write(folder, {"evalkit.toml": PYTHON, "agent.py": LITERAL, "cases.jsonl": cases({"input": ASKED})})
    run = drawn()
    assert (run.rate, run.passes, run.fails, run.failures, run.copies) == (1, 1, 0, {}, 0)
    assert Measurements.of(run, follow_ups=True) == Measurements.of(run.as_written, follow_ups=True)
    assert (len(run.trials), len(run.as_written.trials), run.reworded.fails) == (5, 1, 4)
    assert run.as_written.as_written is run.as_written
    with pytest.raises(evalkit.EvalkitError, match="no case that failed"):
        evalkit.run(failed=run.path)


def test_an_error_counts_however_the_case_was_asked(folder):
    write(folder, {"evalkit.toml": PYTHON, "agent.py": LITERAL, "cases.jsonl": cases({"input": ASKED})})
    run = drawn()
    lost = replace(run.trials[-1], outcome="error", reason="timed out")
    run = replace(run, trials=(*run.trials[:-1], lost))
    assert (run.errors, run.outages) == (1, {"timed out": 1})


@pytest.mark.parametrize(("setting", "expected"), [("", {"prose", "chat"}), ("wordings = false", set())])
def test_only_a_persons_words_can_be_reworded_and_never_a_critical_cases(folder, setting, expected):
    inputs = {
        "prose": ASKED,
        "json": '{"order": 7}',
        "id": "ORD-1234",
        "number": "4 5",
        "markup": "<a> b</a>",
    }
    rows = [{"id": name, "input": text} for name, text in inputs.items()]
    rows += [{"id": "chat", "input": [{"role": "user", "content": ASKED}]}]
    rows += [{"id": "vital", "input": ASKED, "critical": True}]
    write(folder, {"evalkit.toml": PYTHON + setting, "agent.py": LITERAL, "cases.jsonl": cases(*rows)})
    assert rewordable(read_run(evalkit.run(progress=False).path)) == expected


def sent_for(wording, template="{}"):
    return template.format((wording or "{{ input }}").replace("{{ input }}", ASKED))


def echoing(shop, server, provider):
    """An agent that answers with the last words that reached it."""
    shop.set(provider=provider, tools=None)
    server.respond = lambda request: Says(request.case)
    if provider == "python":
        shop.agent("def answer(case): return case.input")
    elif provider == "command":
        echo = "import json, sys; print(json.dumps({'text': json.load(sys.stdin)['input']}))"
        shop.set(command=[sys.executable, "-IS", "-c", echo], base_url=None)
    elif provider == "http":
        shop.set(url=server.root, base_url=None)
        server.respond = lambda request: web.json_response({"text": request.body["input"]})


@pytest.mark.parametrize("provider", [*PATHS, "python", "command", "http"])
def test_every_provider_is_sent_the_wording_that_its_trial_records_inside_the_template(
    shop, server, provider
):
    echoing(shop, server, provider)
    shop.set(template="template.j2")
    write(
        shop.folder, {"template.j2": "A customer says: {{ input }}", "cases.jsonl": cases({"input": ASKED})}
    )
    trials = drawn().trials
    assert len({trial.wording for trial in trials}) == 5
    assert [t.reply.text for t in trials] == [sent_for(t.wording, "A customer says: {}") for t in trials]


def test_only_a_conversations_first_turn_is_reworded_and_its_graders_see_it_as_written(shop, server):
    seen = "def seen(case, reply):\n    return reply.messages[0]['content'] == case.turns[0].input"
    turns = [{"input": ASKED}, {"input": "And now?"}]
    row = {"turns": turns, "expect": {"grader": "graders:seen"}}
    write(shop.folder, {"graders.py": seen, "cases.jsonl": cases(row)})
    server.respond = lambda request: Says("yes")
    run = drawn(2)
    asked = [[one["content"] for one in r.messages if one["role"] == "user"] for r in server.requests]
    assert sorted(one for one in asked if len(one) == 2) == sorted(
        [sent_for(trial.wording), "And now?"] for trial in run.trials
    )
    assert [trial.outcome for trial in run.trials] == ["pass"] * 3


@pytest.mark.parametrize("asking", [{"input": ASKED}, {"turns": [{"input": ASKED}, {"input": "And now?"}]}])
def test_the_judge_sees_the_case_as_written(shop, server, asking):
    shop.set(wordings=["Ahoy! {{ input }}"])
    judge = f'[judge]\nprovider = "openai-chat"\nmodel = "judge-1"\nbase_url = "{server.root}/v1"\n'
    config = (shop.folder / "evalkit.toml").read_text() + judge
    row = asking | {"expect": {"judge": "Is it polite?"}}
    write(shop.folder, {"evalkit.toml": config, "cases.jsonl": cases(row)})
    server.respond = lambda request: Says(calls=[("grade", '{"reason": "It is.", "score": 1}')])
    drawn(1)
    bodies = {model: [] for model in ("judge-1", "pinned-2026-06-01")}
    for request in server.requests:
        bodies[request.body["model"]].append(json.dumps(request.body))
    assert any("Ahoy" in body for body in bodies["pinned-2026-06-01"])
    assert [(ASKED in body, "Ahoy" in body) for body in bodies["judge-1"]] == [(True, False)] * 2


def test_an_agents_own_transcript_holds_the_case_as_written(shop):
    shop.agent("""
import evalkit
def answer(case):
    asked = {"role": "user", "content": f"Notes: none. Question: {case.input}"}
    return evalkit.Reply("yes", messages=(asked, {"role": "assistant", "content": "yes"}))
""")
    write(shop.folder, {"cases.jsonl": cases({"input": ASKED})})
    assert {t.reply.messages[0]["content"] for t in drawn().trials} == {f"Notes: none. Question: {ASKED}"}


def test_both_sides_get_the_same_wordings_though_the_check_was_stopped_and_resumed(folder, monkeypatch):
    agent = """
import os, evalkit
def answer(case, context):
    if context.trial == 3 and os.environ.get("STOP") and "evalkit-base" in __file__:
        raise evalkit.SetupError("quota spent")
    return case.input
"""
    commit(folder, {"evalkit.toml": PYTHON, "agent.py": agent, "cases.jsonl": cases({"input": ASKED})})

    def more(run):
        missing = [6 - len(side.reworded.trials) for side in (run, run.base_run)]
        return [Draw(run.cases[0], side=side, reworded=True) for side in (0, 1) for _ in range(missing[side])]

    def check(**options):
        config, options = load_config(), RunOptions(progress=False, out="runs/run.jsonl", **options)
        with open_sides(prepare_run(config, options), "main", config, options, lambda _: set()) as sides:
            return read_run(sides.draw({"a": 1}, more).path)

    monkeypatch.setenv("STOP", "yes")
    with pytest.raises(evalkit.EvalkitError, match="quota spent"):
        check()
    monkeypatch.delenv("STOP")
    run = check(resume=True)
    ours, theirs = (sorted(t.reply.text for t in side.trials) for side in (run, run.base))
    assert (ours, len(set(ours))) == (theirs, 7)


def test_a_shard_gives_a_case_the_wordings_that_the_whole_run_does(folder):
    rows = [{"id": name, "input": ASKED} for name in "ab"]
    write(folder, {"evalkit.toml": PYTHON, "agent.py": LITERAL, "cases.jsonl": cases(*rows)})
    whole, shard = drawn(seed="one"), drawn(seed="one", shard="2/2")
    assert [t.wording for t in shard.trials] == [t.wording for t in whole.trials if t.case == "b"]


def test_a_dask_worker_is_sent_the_wording(shop, server):
    distributed = pytest.importorskip("distributed")
    echoing(shop, server, "python")
    write(shop.folder, {"cases.jsonl": cases({"input": ASKED})})
    local = {"n_workers": 1, "host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with (
        distributed.LocalCluster(processes=False, **local) as cluster,
        scheduler_executor(cluster.scheduler_address) as executor,
    ):
        trials = drawn(executor=executor).trials
    assert [trial.reply.text for trial in trials] == [sent_for(trial.wording) for trial in trials]
