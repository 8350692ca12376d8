"""The user's own agent, in this process."""

import json
import sys

import pytest

from evalkit.core.errors import EvalkitError
from evalkit.core.trials import Reply, ToolCall
from evalkit.results.run_file import read_run
from tests.loopback import KEY

PRELUDE = """
import asyncio, os, sys, threading, time, urllib.error
from evalkit import ProviderError
from evalkit import Reply, ToolCall
RIGHT = {"tool": "find_order", "args": {"id": 1}}
class ApiError(Exception):
    def __init__(self, status_code): self.status_code = status_code
def wrapped(error):
    outer = RuntimeError("step failed")
    outer.__cause__ = error
    return outer
"""
CALL = ToolCall("find_order", {"id": 1})
both_kinds = pytest.mark.parametrize("define", ["def", "async def"])


@pytest.mark.parametrize(
    ("answer", "reply"),
    [
        ("'Hello'", Reply("Hello")),
        ("RIGHT", Reply(calls=(CALL,))),
        ("[RIGHT, 'Done', {'tool': 'stop'}]", Reply("Done", (CALL, ToolCall("stop")))),
        ("[]", Reply()),
        ("Reply(None, [RIGHT], output_tokens=3.0)", Reply(calls=(CALL,), output_tokens=3)),
        ("Reply('Hi', None, cost=__import__('decimal').Decimal('0.5'))", Reply("Hi", cost=0.5)),
        ("{'tool': 'find_order', 'args': '{\"id\": 1}'}", Reply(calls=(CALL,))),
        ("{'tool': 'f', 'args': {'ids': (1, 2)}}", Reply(calls=(ToolCall("f", {"ids": [1, 2]}),))),
        ("Reply(calls=[RIGHT], model='m', input_tokens=3)", Reply(calls=(CALL,), model="m", input_tokens=3)),
    ],
)
def test_an_agent_may_answer_in_any_of_the_forms(shop, answer, reply):
    shop.agent(f"{PRELUDE}def answer(case): return {answer}")
    assert read_run(shop.run().path).trials[0].reply == reply


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ("None", "unreadable answer"),
        ("{'name': 'find_order'}", "unreadable answer"),
        ("{'tool': 'find_order', 'argz': {}}", "unreadable answer"),
        ("Reply(text=None)", "unreadable answer"),
        ("Reply(input_tokens='many')", "unreadable answer"),
        ("{'tool': 'find_order', 'args': {'id': object()}}", "malformed arguments"),
        ("{'tool': 'find_order', 'args': {'id': float('nan')}}", "malformed arguments"),
        ("'x' * 11_000_000", "reply too large"),
    ],
)
def test_any_other_answer_fails_its_trial(shop, answer, reason):
    shop.agent(f"{PRELUDE}def answer(case): return {answer}")
    assert read_run(shop.run().path).failures == {reason: 1}


def test_an_agent_gets_its_own_copy_of_the_case_with_the_tools_and_without_the_answer(shop):
    shop.cases(1, input=[{"role": "user", "content": "Hello"}])
    shop.agent(
        "def answer(case):\n"
        "    case.input.append({})\n"
        "    return f'{case.id} {len(case.input)} {case.tools[0].name} {case.expect}'"
    )
    assert {trial.reply.text for trial in shop.run(trials=3).trials} == {"c0 2 find_order None"}


@pytest.mark.parametrize(
    "source",
    [
        "gate = threading.Barrier(40)\ndef answer(case):\n    gate.wait()\n    return RIGHT",
        "gate = asyncio.Barrier(40)\nasync def answer(case):\n    await gate.wait()\n    return RIGHT",
        "gate = threading.Barrier(40)\ndef wait(): gate.wait(); return RIGHT\n"
        "answer = lambda case: asyncio.to_thread(wait)",
    ],
)
def test_agents_run_concurrently(shop, source):
    shop.agent(PRELUDE + source)
    assert shop.run(trials=40, concurrency=40, timeout=30, retries=0).passes == 40


def test_an_async_agent_keeps_one_event_loop_from_run_to_run(shop):
    shop.agent(f"{PRELUDE}async def answer(case): return str(id(asyncio.get_running_loop()))")
    assert shop.trial().reply == shop.trial().reply


@both_kinds
@pytest.mark.parametrize("error", ["KeyError", "SystemExit", "KeyboardInterrupt", "asyncio.CancelledError"])
def test_a_crash_is_a_failed_trial_with_its_traceback(shop, define, error):
    shop.agent(f"{PRELUDE}{define} answer(case):\n    raise {error}('oops')")
    trial = shop.trial()
    assert (trial.outcome, trial.reason, trial.attempts) == ("fail", f"crashed: {error.split('.')[-1]}", 1)
    assert 'agent.py", line' in trial.detail


@both_kinds
@pytest.mark.parametrize(
    "error",
    [
        "ProviderError('down')",
        "ApiError(429)",
        "wrapped(ApiError(503))",
        "ExceptionGroup('tasks', [ApiError(503)])",
        "ConnectionResetError()",
        "TimeoutError()",
        "urllib.error.HTTPError('', 502, 'Bad Gateway', {}, None)",
    ],
)
def test_an_outage_that_the_agent_lets_through_is_retried(shop, define, error):
    shop.agent(
        f"{PRELUDE}left = [{error}]\n{define} answer(case):\n    if left: raise left.pop()\n    return RIGHT"
    )
    trial = shop.trial()
    assert (trial.outcome, trial.attempts) == ("pass", 2)


def test_a_401_that_the_agent_lets_through_stops_the_run(shop):
    shop.agent(f"{PRELUDE}def answer(case): raise ApiError(401)")
    with pytest.raises(EvalkitError, match="key was refused"):
        shop.run()


@pytest.mark.parametrize(
    ("define", "hang"),
    [
        ("def", "time.sleep(0.01)"),
        ("def", "time.sleep(600)"),
        ("async def", "await asyncio.sleep(0.01)"),
        ("async def", "time.sleep(600)"),
    ],
)
def test_an_agent_that_hangs_on_4_cases_of_40_fails_them_as_timed_out(shop, define, hang):
    shop.cases(40)
    hangs = "case.id in ('c3', 'c4', 'c5', 'c6')"
    shop.agent(f"{PRELUDE}{define} answer(case):\n    while {hangs}: {hang}\n    return RIGHT")
    run = read_run(shop.run(trials=3, timeout=1, retries=0).path)
    assert (run.passes, run.failures, run.errors, run.finished) == (108, {"timed out": 12}, 0, True)


@pytest.mark.parametrize(("hangs", "trials"), [("True", 3), ("case.id == 'c0'", 2)])
def test_time_outs_stay_errors_when_nothing_answers_or_trials_are_few(shop, hangs, trials):
    shop.cases(3)
    shop.agent(f"{PRELUDE}def answer(case):\n    while {hangs}: time.sleep(0.01)\n    return RIGHT")
    run = shop.run(trials=trials, timeout=0.3, retries=0)
    assert run.fails == 0
    assert run.errors >= trials


@both_kinds
def test_an_agent_that_timed_out_is_stopped_and_spends_nothing_more(shop, define):
    shop.agent(
        f"{PRELUDE}stopped = threading.Event()\n{define} answer(case):\n"
        "    try:\n        while True: time.sleep(0.01)\n    finally: stopped.set()"
    )
    assert shop.trial(timeout=0.5, retries=0).reason == "timed out"
    assert sys.modules["agent"].stopped.wait(30)


@pytest.mark.parametrize(
    "source",
    [
        "def answer(case): raise ValueError(os.environ['OPENAI_API_KEY'])",
        "def answer(case): raise ProviderError(os.environ['OPENAI_API_KEY'])",
        "def answer(case): return os.environ['OPENAI_API_KEY']",
        "raise ValueError(os.environ['OPENAI_API_KEY'])",
    ],
)
def test_a_key_that_the_agent_leaks_is_written_nowhere(shop, cli, source):
    shop.agent(PRELUDE + source)
    result = cli("run")
    written = result.out + result.err + "".join(path.read_text() for path in shop.folder.glob("runs/*/*"))
    assert "[hidden]" in written
    assert KEY not in written


def test_an_agents_prints_stay_out_of_the_json(shop, cli):
    shop.agent(f"{PRELUDE}print('loading')\ndef answer(case):\n    print('thinking')\n    return RIGHT")
    result = cli("run", "--json")
    assert result.json["passes"] == 1
    assert "thinking" in result.err


@pytest.mark.parametrize(
    "source",
    [
        "def answer(case): os.environ['LATE_KEY'] = key = '7d1e' * 5; return f'Using {key}'",
        "def answer(case): os.environ['LATE_KEY'] = key = '7d1e' * 5; raise ValueError(key)",
        "def answer(case): return 'From a vault:\\nsk-proj-' + '7d1e' * 5",
        "def answer(case): return Reply(messages=[{'role': 'tool', 'content': 'gsk_' + '7d1e' * 5}])",
    ],
)
def test_a_key_that_the_agent_loads_during_its_call_is_written_nowhere(shop, cli, monkeypatch, source):
    monkeypatch.setenv("LATE_KEY", "")
    shop.agent(PRELUDE + source)
    result = cli("run")
    written = result.out + result.err + "".join(path.read_text() for path in shop.folder.glob("runs/*/*"))
    assert "[hidden]" in written
    assert "7d1e7d1e" not in written


@pytest.mark.parametrize("parameters", ["case, context", "case, *, context", "case, n=1, context=None"])
@both_kinds
def test_an_agent_that_asks_gets_the_runs_settings_and_the_cases_metadata(shop, define, parameters):
    shop.cases(1, metadata={"plan": "pro"})
    shop.agent(
        f"{define} answer({parameters}):\n"
        "    context.params['n'] += 1\n"
        "    c = context\n"
        "    return f'{case.metadata} {c.model} {c.system} {c.temperature} {c.params} {c.trial}'"
    )
    run = shop.run(model="next", trials=2, temperature=0.5, params={"n": 1})
    told = "{'plan': 'pro'} next Help with orders. 0.5 {'n': 2}"
    assert [trial.reply.text for trial in run.trials] == [f"{told} 0", f"{told} 1"]


def test_an_agents_own_optional_argument_is_left_alone(shop):
    shop.agent("def answer(case, greeting='Hello'): return greeting")
    assert shop.trial().reply.text == "Hello"


def test_a_subclass_of_reply_is_kept_as_a_plain_one(shop):
    shop.agent(f"{PRELUDE}class Own(Reply): pass\ndef answer(case): return Own('Hello', cost=0.5)")
    assert shop.trial().reply == Reply("Hello", cost=0.5)


@pytest.mark.parametrize("when", ["import", "call"])
def test_an_agent_that_changes_folder_moves_nothing_of_ours(shop, cli, when):
    (elsewhere := shop.folder / "data").mkdir()
    (elsewhere / "order.json").write_text('{"id": 1}')
    move = f"os.chdir({str(elsewhere)!r})"
    shop.agent(
        f"{PRELUDE}{move if when == 'import' else ''}\n"
        f"def answer(case):\n    {move if when == 'call' else ''}\n"
        "    return {'tool': 'find_order', 'args': open('order.json').read()}"
    )
    assert cli("baseline", "--runs", 2).code == 0
    assert [read_run(path).passes for path in shop.folder.glob("runs/*/*")] == [1, 1]
    assert (shop.folder / "history/main.jsonl").exists()
    assert [path.name for path in elsewhere.iterdir()] == ["order.json"]


@pytest.mark.parametrize(
    "source",
    [
        "from wording import WORD\ndef answer(case): return WORD",
        "def answer(case):\n    import wording\n    return wording.WORD",
    ],
)
def test_a_module_that_is_edited_between_two_runs_is_imported_again(shop, monkeypatch, source):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    shop.agent(source)
    for word in ("one", "two", "six"):
        (shop.folder / "wording.py").write_text(f"WORD = {word!r}")
        assert shop.trial().reply.text == word


def test_a_module_that_was_not_edited_keeps_what_it_has_loaded(shop):
    shop.agent("calls = []\ndef answer(case): return calls.append(1) or str(len(calls))")
    assert [shop.trial().reply.text for _ in range(2)] == ["1", "2"]


def test_an_edit_is_seen_in_a_package_that_lies_outside_the_project(shop, monkeypatch, tmp_path_factory):
    (package := tmp_path_factory.mktemp("src") / "helpdesk").mkdir()
    monkeypatch.syspath_prepend(package.parent)
    for word in ("one", "two"):
        (package / "__init__.py").write_text(f"def answer(case): return {word!r}")
        assert shop.trial(provider="python", target="helpdesk:answer").reply.text == word


def test_a_key_that_an_agent_echoes_is_not_saved(shop):
    key = "AKIA" + "Q3EGRT5Y7UW2ZP4M"
    shop.agent(f"def answer(case): return [{key!r}, {{'tool': 'f', 'args': {{'password': 'Tr0ub4dor'}}}}]")
    saved = shop.run().path.read_text()
    assert key not in saved
    assert "Tr0ub4dor" not in saved


FORCED = {"how": [{"force": True, "note": "x"}], "id": 1}


@pytest.mark.parametrize(
    "step",
    [
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "1", "name": "refund", "input": FORCED}],
        },
        {
            "role": "assistant",
            "content": [{"toolUse": {"toolUseId": "1", "name": "refund", "input": FORCED}}],
        },
        {"role": "model", "parts": [{"functionCall": {"name": "refund", "args": FORCED}}]},
        {"type": "function_call", "call_id": "1", "name": "refund", "arguments": json.dumps(FORCED)},
        {"role": "assistant", "function_call": {"name": "refund", "arguments": json.dumps(FORCED)}},
    ],
)
def test_a_forbidden_call_fails_in_any_vendors_transcript_and_whatever_other_keys_it_has(shop, step):
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "ok"}]}
    shop.agent(f"import evalkit\ndef answer(case): return evalkit.Reply('Done', messages={[step, result]})")
    for force, reason in (({"$one_of": [{"force": True}]}, "called refund"), ({"force": False}, None)):
        shop.cases(1, expect={"never_calls": [{"tool": "refund", "args": {"how": [force]}}]})
        assert shop.trial(tools=None).reason == reason
