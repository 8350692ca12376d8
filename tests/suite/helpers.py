"""Small suites on disk, and evalkit's own checks without a run around them."""

import json
from pathlib import Path

from evalkit.core.trials import Grade
from evalkit.suite.expectations.forms import expectations_of
from evalkit.suite.grading import first_fault, parts_of


def checked(case, reply):
    found = first_fault(parts_of(case, reply, expectations_of(case)), 30)
    return found[0] if found else Grade(True)


def write_cases(*cases):
    """In the working folder. The cases are `c0`, `c1` and so on, and each is asked its id."""
    named = (
        {"id": f"c{n}"} | ({} if "turns" in case else {"input": f"c{n}"}) | case
        for n, case in enumerate(cases)
    )
    Path("cases.jsonl").write_text("".join(json.dumps(case) + "\n" for case in named))
