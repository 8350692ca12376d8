"""JUnit XML, as pytest and most other test runners write it. The file is streamed, with no entities."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from evalkit.core import limits
from evalkit.core.cases import Case
from evalkit.core.errors import FileError
from evalkit.core.plaintext import one_line
from evalkit.core.reading import open_bytes
from evalkit.core.runs import Run
from evalkit.results.importers.drafts import UNKNOWN_MODEL, Draft, NoResultsError, Options, logged_time
from evalkit.results.importers.scores import Result
from evalkit.results.importers.scrubbing import LogScrubber

_EXCEPTION = re.compile(r'(?:failed on \w+ with ")?(?:[\w$]{1,80}\.){0,12}(\w{1,80})(?::|"?$)')
_ASSERTION = re.compile(r"Assert|Expectation|Comparison|^Failed$")
# From Python's standard library, httpx, requests, aiohttp, botocore, Java, and the model vendors' SDKs.
_OUTAGE = re.compile(
    r"Connect(ion|or)?(Refused|Reset|Aborted|Closed)?(Error|Exception)$|Disconnected|Timeout(Error|Exception)?$"
    r"|RateLimit|Throttling|TooManyRequests|ResourceExhausted|DeadlineExceeded|Overloaded|ServiceUnavailable"
    r"|ServerError$|BadGateway|^(Provider|Authentication|PermissionDenied|Network|Proxy|SSL|URL)Error$"
    r"|^(RemoteProtocolError|ReadError|ChunkedEncodingError|IncompleteRead|gaierror)$"
)
_HTTP_ERROR = re.compile(r"^(HTTP|API|Client|Model)\w*(Error|Exception)$")
_OUTAGE_STATUS = re.compile(r"\b(40[138]|429|5\d\d)\b")

_PARAMETRISED = re.compile(r"(\w+)\[(.*)](?:@[\w.-]+)?", re.DOTALL)  # pytest-xdist adds `@group`
_REPEAT = re.compile(r"(?:(.*)-)?([1-9]\d{0,4})-([1-9]\d{0,4})", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Problem:
    """A `failure`, `error` or `skipped` element."""

    tag: str
    type: str
    message: str
    text: str


@dataclass(frozen=True, slots=True)
class Entry:
    """A `testcase` element."""

    group: str
    """Its class or module, or else its suite."""
    name: str
    seconds: str
    problem: Problem | None


@dataclass
class Report:
    entries: list[Entry] = field(default_factory=list)
    timestamps: list[str] = field(default_factory=list)
    properties: dict[str, str] = field(default_factory=dict)


def parse_report(path: Path) -> Report:
    report = Report()
    suites: list[tuple[str, list[Entry]]] = [("", report.entries)]
    for event, tag, element in _events(path):
        if tag == "testsuite" and event == "start":
            suites.append((element.get("name", ""), []))
        elif event == "start":
            continue
        elif tag == "testsuite":
            report.entries += _last_attempts(suites.pop()[1], element.get("tests", ""))
            report.timestamps += filter(None, [element.get("timestamp")])
            element.clear()
        elif tag == "testcase":
            suite, entries = suites[-1]
            entries.append(_entry(element, suite))
            element.clear()
        elif tag == "property":
            report.properties.setdefault(element.get("name", ""), element.get("value", ""))
    return report


def _events(path: Path) -> Iterator[tuple[str, str, Element]]:
    depth = elements = 0
    with open_bytes(path, limits.RESULTS_BYTES) as file:
        try:
            for event, element in iterparse(file, events=("start", "end")):
                if not elements and _tag(element) not in ("testsuites", "testsuite"):
                    problem = f"is XML, but not JUnit's: it starts with <{one_line(_tag(element), 40)}>."
                    raise NoResultsError(path, f"{problem} Name a file that `pytest --junitxml` wrote.")
                depth += 1 if event == "start" else -1
                elements += event == "start"
                if depth > limits.NESTING or elements > limits.EXPANDED_VALUES:
                    limit = f"{limits.EXPANDED_VALUES:,} elements, nested {limits.NESTING} levels deep"
                    raise FileError(path, f"is over the limit of {limit}. Split it, or flatten it.")
                yield event, _tag(element), element
        except DefusedXmlException:
            raise FileError(
                path, "declares XML entities, which are never expanded. Delete its DOCTYPE."
            ) from None
        except (ParseError, LookupError, ValueError) as error:
            problem = f"is not well-formed XML, or was cut short ({one_line(str(error), 80)})."
            raise FileError(path, f"{problem} Export it again, or restore it.") from None


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _entry(element: Element, suite: str) -> Entry:
    problems = (
        Problem(tag, child.get("type", ""), child.get("message", ""), child.text or "")
        for tag in ("failure", "error", "skipped")
        for child in element
        if _tag(child) == tag
    )
    return Entry(
        element.get("classname") or suite,
        element.get("name", ""),
        element.get("time", ""),
        next(problems, None),
    )


def _last_attempts(entries: list[Entry], declared: str) -> list[Entry]:
    """A repeated name is another trial, unless the suite counts fewer tests than it lists.

    Then it is pytest's: a failed attempt that pytest-rerunfailures lists as if it had passed, or a test that
    failed and whose teardown failed too.
    """
    if not (declared.isdecimal() and len(declared) < 10 and int(declared) < len(entries)):
        return entries
    kept: dict[tuple[str, str], Entry] = {}
    for entry in entries:
        earlier = kept.get((entry.group, entry.name))
        if earlier is None or earlier.problem is None:
            kept[entry.group, entry.name] = entry
    return list(kept.values())


def outcome_of(problem: Problem | None) -> tuple[Result, str]:
    """The outcome and its reason."""
    if problem is None:
        return "pass", ""
    if problem.tag == "skipped":
        return ("fail", "expected failure") if problem.type == "pytest.xfail" else ("skip", "")
    said = (problem.message or problem.text).strip().partition("\n")[0][:400]
    exception = _exception_name(problem.type, said)
    if _ASSERTION.search(exception) or re.match(r'(failed on \w+ with ")?assert ', said):
        return "fail", "timed out" if said.startswith("Failed: Timeout") else "failed assertion"
    is_outage = _OUTAGE.search(exception) or (
        _HTTP_ERROR.match(exception) and _OUTAGE_STATUS.search(said[:120])
    )
    if is_outage or problem.tag == "error":
        return "error", exception or "error"
    return "fail", f"crashed: {exception}" if exception.endswith(
        ("Error", "Exception")
    ) else "failed assertion"


def _exception_name(declared: str, said: str) -> str:
    """pytest opens the message with the exception's type; most other tools have an attribute for it."""
    match = _EXCEPTION.match(declared) or _EXCEPTION.match(said)
    return match[1] if match else ""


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
