"""pytest's names for tests, in which pytest-repeat numbers each trial."""

import re
from collections import defaultdict
from typing import NamedTuple

_PARAMETRISED = re.compile(r"(\w+)\[(.*)](?:@[\w.-]+)?", re.DOTALL)  # pytest-xdist adds `@group`
_REPEAT = re.compile(r"(?:(.*)-)?([1-9]\d{0,4})-([1-9]\d{0,4})", re.DOTALL)


class TestName(NamedTuple):
    group: str
    function: str
    parameters: str


def name_of(name: str, group: str = "") -> TestName:
    match = _PARAMETRISED.fullmatch(name)
    return TestName(group, match[1], match[2]) if match else TestName(group, name, "")


def without_repeat_numbers(tests: list[TestName]) -> tuple[list[TestName], bool]:
    """Take pytest-repeat's `-<n>-<of>` off each name, and say whether every test has all of its repeats.

    A case's own id may end in two numbers as well. They are a repeat only where all of a function's names
    end in the same total, and some test has every number up to it.
    """
    repeats: dict[TestName, tuple[TestName, int]] = {}
    numbers: defaultdict[tuple[TestName, int], set[int]] = defaultdict(set)
    totals: defaultdict[tuple[str, str], set[int | None]] = defaultdict(set)
    for test in tests:
        match = _REPEAT.fullmatch(test.parameters)
        if match and int(match[2]) <= int(match[3]) > 1:
            repeats[test] = (test._replace(parameters=match[1] or ""), int(match[3]))
            numbers[repeats[test]].add(int(match[2]))
        totals[test[:2]].add(repeats[test][1] if test in repeats else None)
    proven = {total for (_, total), seen in numbers.items() if len(seen) == total}
    repeats = {
        test: (base, total)
        for test, (base, total) in repeats.items()
        if total in proven and totals[test[:2]] == {total}
    }
    complete = all(len(numbers[base, total]) == total for base, total in repeats.values())
    return [repeats[test][0] if test in repeats else test for test in tests], complete
