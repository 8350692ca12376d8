"""JUnit XML, as pytest and most other test runners write it. The file is streamed, with no entities."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from evalkit.core import limits
from evalkit.core.cases import WHOLE_GROUP, Case
from evalkit.core.cells import number_of
from evalkit.core.errors import FileError
from evalkit.core.plaintext import one_line
from evalkit.core.reading import open_bytes
from evalkit.core.runs import Run
from evalkit.core.spreadsheet import column_name
from evalkit.results.importers.attempts import Attempt, Mark, Marking
from evalkit.results.importers.columns import may_be_a_score, reply_in
from evalkit.results.importers.drafts import Ending, NoResultsError, Source
from evalkit.results.importers.junit_problems import TAG_OF_WORD, Problem, ending_of, gos_ending
from evalkit.results.importers.repeats import TestName, name_of, without_repeat_numbers
from evalkit.results.importers.times import TimeError, parse_time

_IN_TEARDOWN = "failed on teardown"
# What Go, Jest, Vitest, Playwright, Mocha, JUnit, unittest and pytest list in place of tests that never ran.
_NO_TEST = re.compile(
    r"\[(build|setup) failed]|Test suite failed to run|^\S*\.(spec|test)\.[cm]?[jt]sx?$"
    r'|^initializationError$|"before (all|each)" hook|^setUp(Class|Module)\b|^TestMain$'
)
_NO_TEST_MESSAGES = ("collection failure", "internal error", "Test suite failed to run")
_SKIPPED_GROUP = ("collection skipped", "got empty parameter set")
_TAG_OF_RERUN = {
    **dict.fromkeys(("flakyFailure", "rerunFailure"), "failure"),
    **dict.fromkeys(("flakyError", "rerunError"), "error"),
}
_PLACEHOLDER_TIME = re.compile(r"(1970-01-01|1969-12-31|0001-01-01)")
_UNNAMED = "(unnamed)"


@dataclass(frozen=True, slots=True)
class Entry:
    """One attempt at a test. Most `testcase` elements hold one."""

    group: str
    """Its class or module, or else its suite."""
    name: str
    seconds: str = ""
    problems: tuple[Problem, ...] = ()
    """Several where subtests failed."""
    properties: tuple[tuple[str, str], ...] = ()

    @property
    def stands_for_tests(self) -> bool:
        """Whether it is no test, but word of a file that did not load or a suite that did not start."""
        failed = [problem for problem in self.problems if problem.tag != "skipped"]
        return bool(failed) and (
            _NO_TEST.search(self.name) is not None
            or "_FailedTest" in self.group
            # Surefire lists a class whose @BeforeAll raised under no name, or under its own.
            or (self.name in (_UNNAMED, self.group) and failed[0].tag == "error" and "." in failed[0].type)
            or any(problem.message.lstrip("● ").startswith(_NO_TEST_MESSAGES) for problem in failed)
        )

    @property
    def ends_the_run(self) -> bool:
        """After a panic, Go neither runs nor lists the package's other tests."""
        return any(one.is_gos_panic for one in self.problems)


@dataclass
class Report:
    entries: list[Entry] = field(default_factory=list)
    timestamps: list[str] = field(default_factory=list)
    properties: dict[str, str] = field(default_factory=dict)
    stopped: bool = False


def read_report(source: Source) -> list[Run]:
    report = _parse(source.path)
    source.scrub.learn(report.properties)
    tests, all_repeats_ran = without_repeat_numbers(
        [name_of(entry.name, entry.group) for entry in report.entries]
    )
    cases = _cases(tests)
    entries = _with_gos_parents(report.entries)
    attempts = [_attempt(entry, cases[test]) for entry, test in zip(entries, tests, strict=True)]
    draft = Marking.of(attempts, source).draft(attempts)
    if not draft.trials:
        raise NoResultsError(source.path, "has no test that ran. Run the tests again, and see why none did.")
    stopped = report.stopped or any(entry.stands_for_tests or entry.ends_the_run for entry in entries)
    model = source.options.model or report.properties.get("model", "")
    time = source.time(_start(report.timestamps))
    return [draft.to_run("junit", model=model, time=time, finished=all_repeats_ran and not stopped)]


def _start(timestamps: list[str]) -> str:
    """The earliest. A suite that never started is dated at its clock's zero."""
    real = [stamp for stamp in timestamps if not _PLACEHOLDER_TIME.match(stamp)]
    times = {}
    for stamp in set(real):
        with suppress(TimeError):
            times[stamp] = parse_time(stamp)
    return min(times, key=times.__getitem__) if times else min(real, default="")


def _attempt(entry: Entry, case: Case) -> Attempt:
    endings = [ending_of(problem) for problem in entry.problems] or [Ending("pass")]
    # One subtest's outage or skip does not excuse another's failure.
    result, reason, detail = min(
        endings, key=lambda one: ("fail", "error", "skip", "pass").index(str(one.result))
    )
    if entry.stands_for_tests:
        result, reason = "error", "tests did not start"
    ending = Ending(result, reason, detail)
    return Attempt(
        case=case,
        verdict=ending,
        fault=ending if result in ("error", "skip") else None,
        marks={name: Mark(value) for name, value in entry.properties if may_be_a_score(column_name(name))},
        reply=reply_in(dict(entry.properties)) if entry.properties else None,
        latency=_seconds(entry),
    )


def _with_gos_parents(entries: list[Entry]) -> list[Entry]:
    """Go fails a test whenever a subtest fails. Where outages did that, it has erred as they have."""
    failed = {at: one for at, one in enumerate(entries) if one.problems and one.problems[0].is_gos}
    above = {
        at: [(one.group, one.name[: slash.start()]) for slash in re.finditer("/", one.name[:1000])]
        for at, one in failed.items()
    }
    parents = {test for tests in above.values() for test in tests}
    mirrors = {
        at: (one.group, one.name)
        for at, one in failed.items()
        if (one.group, one.name) in parents and not gos_ending(one.problems[0].text)
    }
    wrong = (at for at in failed if at not in mirrors and ending_of(failed[at].problems[0]).result == "fail")
    fails, kept = Counter(test for at in wrong for test in above[at]), list(entries)
    for at, test in mirrors.items():
        fails[test] -= 1  # under `-count`, a subtest's fail accounts for one repeat
        if fails[test] < 0:
            kept[at] = replace(kept[at], problems=(Problem("error", text="A subtest met an outage."),))
    return kept


def _parse(path: Path) -> Report:
    report = Report()
    suites = [("", report.entries, 0)]  # each open one's name, its own entries, and where they will start
    for event, tag, element in _events(path):
        if tag == "testsuite" and event == "start":
            suites.append((element.get("name", ""), [], len(report.entries)))
        elif event == "start":
            continue
        elif tag == "testsuite":
            _, entries, start = suites.pop()
            report.entries += _with_pytests_reruns(entries, element)
            report.timestamps += filter(None, [element.get("timestamp")])
            report.stopped |= _hides_failures(element, report.entries[start:])
            element.clear()
        elif tag == "testsuites":
            report.stopped |= _hides_failures(element, report.entries)
        elif tag == "testcase":
            suite, entries, _ = suites[-1]
            # pytest leaves an entry with no name when it is interrupted. Jest lets a test's name be empty.
            if "name" not in element.attrib or (suite == "pytest" and not element.get("name")):
                report.stopped = True
            else:
                entries += _entries(element, suite)
            element.clear()
        elif tag == "property":
            report.properties.setdefault(element.get("name", ""), element.get("value", ""))
    return report


def _hides_failures(suite: Element, entries: list[Entry]) -> bool:
    """It has an error of its own, or counts failures and lists none."""
    counted = any(re.match("0*[1-9]", suite.get(name, "")) for name in ("errors", "failures"))
    listed = any(problem.tag != "skipped" for entry in entries for problem in entry.problems)
    return any(_tag(child) in ("error", "failure") for child in suite) or (counted and not listed)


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


def _entries(element: Element, suite: str) -> list[Entry]:
    """Surefire lists a test's other attempts inside it."""
    children = [(_tag(child), child) for child in element]
    problems = [_problem(kind, child) for tag, child in children if (kind := TAG_OF_WORD.get(tag.lower()))]
    statuses = [element.get(name, "").lower() for name in ("status", "result")]
    statuses += ["ignored"] * (element.get("ignored") == "true")
    problems = problems or [Problem(TAG_OF_WORD[status]) for status in statuses if status in TAG_OF_WORD]
    numbers = (
        (child.get("name", ""), child.get("value", ""))
        for child in element.iter()
        if _tag(child) == "property" and child.get("name") and number_of(child.get("value")) is not None
    )
    test = Entry(element.get("classname") or suite, element.get("name") or _UNNAMED)
    if any(one.tag == "skipped" and one.message.startswith(_SKIPPED_GROUP) for one in problems):
        test = Entry(element.get("classname", ""), test.name.partition("[")[0] + WHOLE_GROUP)
    others = [
        replace(test, problems=(_problem(_TAG_OF_RERUN[tag], child),))
        for tag, child in children
        if tag in _TAG_OF_RERUN
    ]
    return [
        *others,
        replace(test, seconds=element.get("time", ""), problems=tuple(problems), properties=tuple(numbers)),
    ]


def _problem(tag: str, element: Element) -> Problem:
    traces = (child.text for child in element if _tag(child) == "stackTrace")
    text = next(traces, element.text) or ""
    return Problem(tag, element.get("type", ""), element.get("message", ""), text)


def _with_pytests_reruns(entries: list[Entry], suite: Element) -> list[Entry]:
    """A repeated name is another trial. Where the suite's own count differs from its list, it is pytest's.

    pytest-rerunfailures lists a failed attempt as if it had passed. A failed test whose teardown fails too is
    listed twice, and subtests raise the count.
    """
    declared = suite.get("tests", "")
    surplus = len(entries) - int(declared) if declared.isdecimal() and len(declared) < 10 else 0
    if not (surplus > 0 or (surplus and suite.get("name") == "pytest")):
        return entries
    kept: list[Entry] = []
    latest: dict[tuple[str, str], int] = {}
    for entry in entries:
        at = latest.get((entry.group, entry.name))
        if (
            at is not None
            and kept[at].problems
            and any(_IN_TEARDOWN in one.message for one in entry.problems)
        ):
            continue
        if at is not None and not kept[at].problems:
            kept[at] = replace(kept[at], problems=(Problem("rerun"),))
        latest[entry.group, entry.name] = len(kept)
        kept.append(entry)
    return kept


def _cases(tests: list[TestName]) -> dict[TestName, Case]:
    """A parametrised test goes by its parameters' id, unless another function has the same one."""
    distinct = dict.fromkeys(tests)
    uses = Counter(test.parameters for test in distinct)
    cases = {}
    for test in distinct:
        name = "::".join(filter(None, test[:2]))
        if test.parameters:
            name = test.parameters if uses[test.parameters] == 1 else f"{name}[{test.parameters}]"
        cases[test] = Case(id=name, kind=one_line(test.function if test.parameters else test.group, 80))
    return cases


def _seconds(entry: Entry) -> float | None:
    with suppress(ValueError):
        if 0 <= (seconds := float(entry.seconds)) < 1e9:
            return seconds
    return None
