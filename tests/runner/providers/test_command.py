import json
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import evalkit
from evalkit.core import limits
from evalkit.core.errors import EvalkitError
from evalkit.core.trials import ToolCall
from tests.runner.providers.programs import (
    CALL,
    HOSTILE,
    PYTHON,
    TURNS,
    all_ended,
    eventually,
    noted_pids,
    start_evalkit,
)

RIGHT = f"print(json.dumps({{'calls': [{CALL}]}}))"
WITH_A_CHILD = """
child = subprocess.Popen(["sleep", "60"])
print(os.getpid(), child.pid, file=open("pids", "a"), flush=True)
"""


@pytest.fixture
def program(shop):
    """Makes these lines the agent. They find its input in `given`."""

    def write(source, **settings):
        opening = "import json, os, subprocess, sys, time\ngiven = json.load(sys.stdin)\n"
        Path("agent.py").write_text(opening + source)
        shop.set(provider="command", command=[*PYTHON, "agent.py"], **settings)

    return write


def test_it_gets_the_case_on_its_input_and_never_the_answer(shop, program):
    program("print(json.dumps({'text': json.dumps([sys.argv, given])}))", temperature=0.5)
    shop.cases(1, input=HOSTILE, metadata={"plan": "gold"}, reference="The secret answer")
    words, given = json.loads(shop.trial().reply.text)
    assert (words, Path("owned").exists()) == (["agent.py"], False)
    assert given.pop("tools")[0]["name"] == "find_order"
    assert given == {
        "id": "c0",
        "input": HOSTILE,
        "kind": "",
        "metadata": {"plan": "gold"},
        "tool_results": None,
        "model": "pinned-2026-06-01",
        "system": "Help with orders.",
        "temperature": 0.5,
        "params": {},
        "trial": 0,
    }


@pytest.mark.parametrize(
    ("output", "text", "called"),
    [
        ("Hello\nthere\n", "Hello\nthere", False),
        ("\ufeffnaïve\r\n", "naïve", False),
        ("42", "42", False),
        ('{"label": "spam"}', '{"label": "spam"}', False),
        (json.dumps({"text": "Done", "calls": [CALL]}, indent=2), "Done", True),
        (json.dumps(CALL), "", True),
        (json.dumps({"calls": [{"function": {"name": "find_order", "arguments": '{"id": 1}'}}]}), "", True),
        ("[dotenv] loaded 2 variables\n" + json.dumps({"text": "Done", "calls": [CALL]}), "Done", True),
    ],
)
def test_its_output_is_text_or_a_reply(shop, program, output, text, called):
    program(f"sys.stdout.buffer.write({output.encode()!r}); print('a log', file=sys.stderr)")
    reply = shop.trial().reply
    assert (reply.text, reply.calls) == (text, (ToolCall("find_order", {"id": 1}),) * called)


@pytest.mark.parametrize("reply", [{"text": "a", "tool_calls": []}, {"text": "a", "cost": -1}, {"text": 3}])
def test_a_misshapen_reply_fails(shop, program, reply):
    program(f"print({json.dumps(reply)!r})")
    assert shop.trial().reason == "unreadable answer"


def test_a_conversation_runs_it_once_a_turn_and_adds_up_the_tokens_and_the_cost(shop, program):
    program(f"""
calls = [{CALL}] * (len(given["input"]) > 1)
said = "|".join(message["content"] for message in given["input"])
print(json.dumps(dict(text=said, calls=calls, input_tokens=10, output_tokens=2, cost=0.25)))
""")
    Path("cases.jsonl").write_text(json.dumps({"id": "talk", "turns": TURNS}))
    trial = shop.trial()
    assert (trial.outcome, trial.reply.text) == ("pass", "Hello|Hello|Order 1")
    assert (trial.reply.input_tokens, trial.reply.output_tokens, trial.reply.cost) == (20, 4, 0.5)


def test_a_crash_fails_once_and_shows_the_end_of_its_standard_error_without_keys(shop, program, cli):
    Path(".env").write_text("SHOP_TOKEN=plum-4471-velvet\n")
    program("""
print("noise\\n" * 50_000 + "no stock for plum-4471-velvet or pear-9921-copper", file=sys.stderr, flush=True)
print("half an answer\\n" * 100)
sys.exit(2)
""")
    shop.set(command=[*PYTHON, "agent.py", "--api-key", "pear-9921-copper"])
    run = shop.run()
    (trial,) = run.trials
    assert (trial.outcome, trial.reason, trial.attempts) == ("fail", "crashed: exit 2", 1)
    assert trial.detail.endswith("no stock for [hidden] or [hidden]")
    assert "copper" not in run.path.read_text()
    assert cli("run").err.rstrip().endswith("no stock for [hidden] or [hidden]")


def test_exit_75_is_an_outage_that_is_retried_and_resumed(shop, program):
    program(
        f"if not os.path.exists('up'): print('429 Too Many Requests', file=sys.stderr); sys.exit(75)\n{RIGHT}"
    )
    trial = shop.trial(retries=1, out="run.jsonl")
    assert (trial.outcome, trial.reason, trial.attempts) == ("error", "rate limited", 2)
    Path("up").touch()
    assert shop.trial(resume=True, out="run.jsonl").outcome == "pass"


def test_shards_merge_and_another_command_cannot_resume(shop, program, cli):
    program(RIGHT)
    shop.cases(3)
    parts = [shop.run(seed="a", shard=f"{number}/2").path for number in (1, 2)]
    assert cli("merge", *parts, "--out", "whole.jsonl").code == 0
    assert evalkit.load_run("whole.jsonl").passes == 3
    shop.set(command=[*PYTHON, "agent.py", "--fast"])
    with pytest.raises(EvalkitError, match="cannot be resumed"):
        shop.run(resume=True, out="whole.jsonl")


def test_a_time_out_kills_its_whole_group(shop, program):
    program(WITH_A_CHILD + "time.sleep(60)", timeout=1.5, retries=0)
    assert shop.trial().reason == "timed out"
    assert all_ended()


def test_a_child_that_holds_its_pipes_neither_delays_the_answer_nor_stays(shop, program):
    program(WITH_A_CHILD + RIGHT, timeout=30, retries=0)
    assert shop.trial().outcome == "pass"
    assert all_ended()


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_evalkit(shop, program, sent):
    program(WITH_A_CHILD + "time.sleep(60)", trials=2)
    with start_evalkit("run") as process:
        started = eventually(lambda: len(noted_pids()) == 4)
        process.send_signal(sent)
    assert started
    assert all_ended()


def test_endless_output_is_cut_off(shop, program, monkeypatch):
    monkeypatch.setattr(limits, "REPLY_BYTES", 100_000)
    program("while True: print('y' * 1000)")
    assert shop.trial().reason == "reply too large"


def test_a_program_that_reads_no_input_may_still_answer(shop):
    shop.set(provider="command", command=["echo", "Hello"])
    shop.cases(1, input="long " * 100_000, expect={"contains": "Hello"})
    assert shop.trial().outcome == "pass"


@pytest.mark.parametrize(
    ("command", "said"),
    [
        (None, "needs a `command`"),
        ("node agent.js", "should be a list"),
        (["node agent.js"], "no program that can be run"),
        (["./system.md"], "no program that can be run"),
    ],
)
def test_a_command_that_cannot_run_is_refused(shop, cli, command, said):
    shop.set(provider="command", command=command)
    result = cli("run")
    assert (result.code, said in result.err) == (3, True), result.err


def test_an_executor_is_refused(shop, program):
    program(RIGHT)
    with ThreadPoolExecutor(1) as pool, pytest.raises(EvalkitError, match="--shard"):
        shop.run(executor=pool)
