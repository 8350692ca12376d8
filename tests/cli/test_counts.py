"""The counts above a verdict account for every call."""

import re

from tests.repositories import commit, write
from tests.runner.test_sides import CASES, PYTHON, YES


def test_the_calls_are_the_rate_the_follow_ups_the_wordings_and_the_base(folder, cli):
    commit(folder, {"evalkit.toml": PYTHON, "cases.jsonl": CASES, "agent.py": YES})
    write(folder, {"agent.py": "def answer(case): return 'yes' if case.id == 'a' else 'no'\n"})
    said = cli("check", "--base", "main").out
    rows = re.findall(r"(\d+) passed, (\d+) failed, (\d+) errors", said)
    calls, to_base = map(int, re.search(r"Calls +(\d+), of which (\d+)", said).groups())
    assert "Reworded" in said
    assert sum(int(number) for row in rows for number in row) == calls - to_base
