"""JUnit XML, as pytest and most other test runners write it. The file is one run."""

import re
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from evalkit.importers.drafts import UNKNOWN_MODEL, Draft, NoResultsError, Options, logged_time
from evalkit.importers.junit.elements import Entry, parse_report
from evalkit.importers.junit.outcomes import outcome_of
from evalkit.importers.scrubbing import LogScrubber
from evalkit.records import Case, Run

_PARAMETRISED = re.compile(r"(\w+)\[(.*)](?:@[\w.-]+)?", re.DOTALL)  # pytest-xdist adds `@group`
_REPEAT = re.compile(r"(?:(.*)-)?([1-9]\d{0,4})-([1-9]\d{0,4})", re.DOTALL)


class _Test(NamedTuple):
    group: str
    function: str
    parameters: str


def read_report(path: Path, options: Options) -> Run:
    report = parse_report(path)
    scrub = LogScrubber(path)
    scrub.learn(report.properties)
    entries = [entry for entry in report.entries if entry.name]
    tests, all_repeats_ran = _without_repeat_numbers([_test(entry) for entry in entries])
    cases = _cases(tests, scrub)
    draft = Draft()
    for entry, test in zip(entries, tests, strict=True):
        result, reason = outcome_of(entry.problem)
        if result != "skip":
            detail = (
                scrub.text(entry.problem.text.strip() or entry.problem.message) if entry.problem else None
            )
            draft.add(cases[test], result, reason=scrub.line(reason), detail=detail, latency=_seconds(entry))
    if not draft.trials:
        raise NoResultsError(path, "has no test that ran. Run the tests again, and see why none did.")
    return draft.to_run(
        "junit",
        name=path.stem,
        model=options.model or scrub.text(report.properties.get("model", "")) or UNKNOWN_MODEL,
        time=options.time or logged_time(min(report.timestamps, default=""), path),
        finished=all_repeats_ran and not any(map(_shows_a_stop, report.entries)),
    )


def _test(entry: Entry) -> _Test:
    match = _PARAMETRISED.fullmatch(entry.name)
    return _Test(entry.group, match[1], match[2]) if match else _Test(entry.group, entry.name, "")


def _without_repeat_numbers(tests: list[_Test]) -> tuple[list[_Test], bool]:
    """Take pytest-repeat's `-<n>-<of>` off each name, and say whether every test has all of its repeats.

    A case's own id may end in two numbers as well. They are a repeat only where all of a function's names
    end in the same total, and some test has every number up to it.
    """
    repeats: dict[_Test, tuple[_Test, int]] = {}
    numbers: defaultdict[tuple[_Test, int], set[int]] = defaultdict(set)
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


def _cases(tests: list[_Test], scrub: LogScrubber) -> dict[_Test, Case]:
    """A parametrised test goes by its parameters' id, unless another function has the same one."""
    distinct = dict.fromkeys(tests)
    uses = Counter(test.parameters for test in distinct)
    cases = {}
    for test in distinct:
        name = "::".join(filter(None, test[:2]))
        if test.parameters:
            name = test.parameters if uses[test.parameters] == 1 else f"{name}[{test.parameters}]"
        cases[test] = Case(
            id=scrub.name(name), kind=scrub.line(test.function if test.parameters else test.group)
        )
    return cases


def _shows_a_stop(entry: Entry) -> bool:
    """pytest leaves a nameless entry when it is interrupted, and an error when it cannot load a module."""
    message = entry.problem.message if entry.problem else ""
    return not entry.name or message in ("collection failure", "internal error")


def _seconds(entry: Entry) -> float | None:
    with suppress(ValueError):
        if 0 <= (seconds := float(entry.seconds)) < 1e9:
            return seconds
    return None
