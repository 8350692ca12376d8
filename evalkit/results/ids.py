"""pytest's names for tests: the numbers that pytest-repeat adds, and the two ids that a case may have."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from evalkit.core.runs import Run
from evalkit.core.tally import Tally

_LONG_ID = re.compile(r"(?:[^\[]*::)?(\w+)\[(.*)]", re.DOTALL)
_PARAMETRISED = re.compile(r"(\w+)\[(.*)](?:@[\w.-]+)?", re.DOTALL)  # pytest-xdist adds `@group`
_REPEAT = re.compile(r"(?:(.*)-)?([1-9]\d{0,4})-([1-9]\d{0,4})", re.DOTALL)


class TestName(NamedTuple):
    group: str
    function: str
    parameters: str

    @property
    def in_full(self) -> str:
        return "::".join(filter(None, self[:2])) + (f"[{self.parameters}]" if self.parameters else "")


def name_of(name: str, group: str = "") -> TestName:
    match = _PARAMETRISED.fullmatch(name)
    return TestName(group, match[1], match[2]) if match else TestName(group, name, "")


def without_repeat_numbers(tests: list[TestName]) -> tuple[list[TestName], bool]:
    """Take pytest-repeat's `-<n>-<of>` off each name, and say whether every test has all of its repeats.

    A case's own id may end in two numbers as well. They are a repeat only where all of a function's names
    end in the same total, and some test has every number up to it.
    """
    repeats: dict[TestName, tuple[TestName, int]] = {}
    numbers = defaultdict[tuple[TestName, int], set[int]](set)
    totals = defaultdict[tuple[str, str], set[int | None]](set)
    for test in tests:
        match = _REPEAT.fullmatch(test.parameters)
        if match and int(match[2]) <= int(match[3]) > 1:
            repeats[test] = (test._replace(parameters=match[1] or ""), int(match[3]))
            numbers[repeats[test]].add(int(match[2]))
        totals[test[:2]].add(repeats[test][1] if test in repeats else None)
    proven = {total for (_, total), seen in numbers.items() if len(seen) == total}
    repeats = {test: one for test, one in repeats.items() if one[1] in proven and len(totals[test[:2]]) == 1}
    complete = all(len(numbers[base, total]) == total for base, total in repeats.values())
    return [repeats[test][0] if test in repeats else test for test in tests], complete


def with_known_ids(run: Run, known: Iterable[Tally]) -> Run:
    """The run, with each case under the id that the newest of these tallies gives it.

    A parametrised test goes by its parameters, until a second function shares them and both get their full
    names. One file cannot show which came first. The function is the case's kind, so the past can.
    """
    if run.imported_from != "junit":
        return run
    past: dict[tuple[str, str], str] = {}
    for ids, kinds in reversed(dict.fromkeys((tally.ids, tally.kinds) for tally in reversed(list(known)))):
        past |= _ids_by_test(ids, kinds)
    ids = tuple(case.id for case in run.cases)
    now = _ids_by_test(ids, tuple(case.kind for case in run.cases))
    renamed = {case: past[test] for test, case in now.items() if past.get(test, case) != case}
    taken = Counter(renamed.get(case, case) for case in ids)
    renamed = {case: old for case, old in renamed.items() if taken[old] == 1}
    skipped = (past.get(_test(case, None), case) for case in run.skipped)
    return replace(with_ids(run, renamed), skipped=tuple(case for case in skipped if not taken[case]))


def with_tests_apart(parts: Sequence[Run]) -> list[Run]:
    """The files of one run, with full names for the functions that share their parameters across files."""
    tests = {(case.id, case.kind) for part in parts if part.imported_from == "junit" for case in part.cases}
    uses = Counter(case for case, _ in tests)
    return [
        with_ids(part, {case.id: f"{case.kind}[{case.id}]" for case in part.cases if uses[case.id] > 1})
        for part in parts
    ]


def with_ids(run: Run, renamed: Mapping[str, str]) -> Run:
    if not renamed:
        return run
    return replace(
        run,
        cases=tuple(replace(case, id=renamed.get(case.id, case.id)) for case in run.cases),
        trials=tuple(replace(trial, case=renamed.get(trial.case, trial.case)) for trial in run.trials),
        skipped=tuple(renamed.get(case, case) for case in run.skipped),
    )


def _ids_by_test(ids: tuple[str, ...], kinds: tuple[str, ...]) -> dict[tuple[str, str], str]:
    """Two modules may have a function of one name. Such tests keep the ids that they have."""
    tests = list(map(_test, ids, kinds))
    uses = Counter(tests)
    return {test: case for test, case in zip(tests, ids, strict=True) if uses[test] == 1}


def _test(case: str, kind: str | None) -> tuple[str, str]:
    """The function and its parameters."""
    match = _LONG_ID.fullmatch(case)
    return (match[1], match[2]) if match and kind in (None, match[1]) else (kind or "", case)
