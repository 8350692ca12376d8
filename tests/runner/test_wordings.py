"""Asking a case in other words: what is sent, what is graded, and what it may never reach."""

import json
from dataclasses import replace

import pytest

import evalkit
from evalkit.core.config import load_config
from evalkit.core.measurements import Measurements
from evalkit.results.run_file import read_run
from evalkit.runner.drawing import draw_run
from evalkit.runner.ledger import Draw
from evalkit.runner.options import RunOptions
from evalkit.runner.preparing import prepare_run
from evalkit.runner.wordings import rewordable
from tests.repositories import write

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
