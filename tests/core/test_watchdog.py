"""Code that keeps the interpreter lock can only be ended from outside, so these run the real command."""

import subprocess
import sys
from pathlib import Path

from evalkit.results.loading import load_run
from tests.loopback import Shop

COMMAND = """
import sys
from evalkit.cli import main
from evalkit.core import watchdog
watchdog.GRACE_SECONDS = 2
sys.exit(main())
"""
AGENT = """
import re, time

def answer(case):
    with open("calls", "a") as calls:
        calls.write(case.id)
    return "a" * 60 + "!" if case.id == "c1" else "a"

def grade(case, reply):
    return bool(re.match("^(a+)+$", reply.text))

def sleep(case, reply):
    time.sleep(60)
"""


def evalkit(*arguments):
    command = [sys.executable, "-c", COMMAND, "run", "--out", "run.jsonl", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=100, check=False)


def shop_with(grader):
    shop = Shop(concurrency=1, timeout=1)
    shop.agent(AGENT)
    shop.cases(3, expect={"grader": grader})
    return shop


def test_a_grader_that_freezes_python_ends_the_command_and_loses_no_reply(folder):
    shop = shop_with("agent:grade")
    ended = evalkit()
    assert ended.returncode == 3
    assert "the grader agent:grade, on 'c1'." in ended.stderr
    assert "--resume --out run.jsonl" in ended.stderr
    assert [trial.outcome for trial in load_run("run.jsonl").trials] == ["pass", "error"]

    shop.agent(AGENT.replace("(a+)+", "a+"))
    assert [trial.outcome for trial in shop.run(out="run.jsonl", resume=True).trials] == [
        "pass",
        "fail",
        "pass",
    ]
    assert Path("calls").read_text() == "c0c1c2"
    assert len(Path("run.jsonl").read_text().splitlines()) == 5  # no draft is left


def test_graders_that_only_time_out_are_no_freeze(folder):
    shop_with("agent:sleep")
    ended = evalkit()
    assert "frozen" not in ended.stderr
    assert [trial.reason for trial in load_run("run.jsonl").trials] == ["grader timed out"] * 3
