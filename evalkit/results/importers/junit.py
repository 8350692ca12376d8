"""JUnit XML, as pytest and most other test runners write it."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from evalkit.core import limits
from evalkit.core.cases import WHOLE_GROUP, Case
from evalkit.core.cells import amount_of, number_of
from evalkit.core.errors import FileError
from evalkit.core.plaintext import one_line
from evalkit.core.reading import open_bytes
from evalkit.core.runs import Run
from evalkit.core.spreadsheet import column_name
from evalkit.results.ids import TestName, name_of, without_repeat_numbers
from evalkit.results.importers.attempts import Attempt, Ending, Mark, with_short_ids
from evalkit.results.importers.columns import may_be_a_score, reply_in
from evalkit.results.importers.drafts import Draft
from evalkit.results.importers.junit_problems import TAG_OF_WORD, Problem, ending_of, gos_ending
from evalkit.results.importers.marking import marking_of
from evalkit.results.importers.sources import NoResultsError, Source

_SUITES = ("testsuites", "testsuite")
_IN_TEARDOWN = "failed on teardown"
# What Go, Jest, Vitest, Playwright, Mocha, JUnit, unittest and pytest list in place of tests that never ran.
_NO_TEST = re.compile(
    r"\[(build|setup) failed]|Test suite failed to run|^\S*\.(spec|test)\.[cm]?[jt]sx?$"
    r'|^initializationError$|"before (all|each)" hook|^setUp(Class|Module)\b|^TestMain$'
)
_NO_TEST_MESSAGES = ("collection failure", "internal error", "Test suite failed to run")
_SKIPPED_GROUP = ("collection skipped", "got empty parameter set")
_RERUN = re.compile("(?:flaky|rerun)(Failure|Error)")
_UNNAMED = "(unnamed)"


class Entry(NamedTuple):
    """One attempt at a test. Most `testcase` elements hold one."""

    group: str
    """Its class or module, or else its suite."""
    name: str
    problems: tuple[Problem, ...] = ()
    """Several where subtests failed."""
    seconds: str = ""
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


def read_report(source: Source) -> list[Run]:
    root = _parse(source.path)
    properties = dict(reversed(_properties(root)))
    source.scrub.learn(properties)
    entries, whole = _entries_under(root)
    tests, all_repeats_ran = without_repeat_numbers([name_of(entry.name, entry.group) for entry in entries])
    attempts = with_short_ids(list(map(_attempt, _with_gos_parents(entries), tests)))
    # After a panic, Go neither runs nor lists the package's other tests.
    stopped = any(one.stands_for_tests or any(each.is_gos_panic for each in one.problems) for one in entries)
    model = source.options.model or properties.get("model", "")
    draft, finished = Draft(marking_of(attempts, source), attempts), whole and all_repeats_ran and not stopped
    return [draft.to_run("junit", model, source.time(_start(root)), finished=finished)]


def _parse(path: Path) -> Element:
    """The tree, with no namespaces in its tags."""
    with open_bytes(path, limits.RESULTS_BYTES) as file:
        data = file.read()
    if data.count(b"<") - data.count(b"</") > limits.EXPANDED_VALUES:
        raise FileError(path, f"is over the limit of {limits.EXPANDED_VALUES:,} elements. Split it.")
    try:
        root: Element = fromstring(data)
    except DefusedXmlException:
        raise FileError(
            path, "declares XML entities, which are never expanded. Delete its DOCTYPE."
        ) from None
    except (ParseError, LookupError, ValueError) as error:
        problem = f"is not well-formed XML, or was cut short ({one_line(str(error), 80)})."
        raise FileError(path, f"{problem} Export it again, or restore it.") from None
    level = [root]
    for _ in range(limits.NESTING):
        for element in level:
            element.tag = element.tag.rpartition("}")[2]
        level = [child for element in level for child in element]
    if root.tag not in _SUITES:
        problem = f"is XML, but not JUnit's: it starts with <{one_line(root.tag, 40)}>."
        raise NoResultsError(path, f"{problem} Name a file that `pytest --junitxml` wrote.")
    if level:
        raise FileError(path, f"is nested more than {limits.NESTING} levels deep. Flatten it.")
    return root


def _start(root: Element) -> str:
    """The earliest time. A suite that never started is dated at its clock's zero."""
    stamps = (suite.get("timestamp", "") for suite in root.iter("testsuite"))
    return min((one for one in stamps if not re.match("$|1970-01-01|1969-12-31|0001-01-01", one)), default="")


def _entries_under(element: Element, suite: str = "") -> tuple[list[Entry], bool]:
    """The entries at any depth, and whether nothing shows that some are missing."""
    suite = element.get("name", "") if element.tag == "testsuite" else suite
    inner, own, whole = list[Entry](), list[Entry](), True
    for child in element:
        if child.tag != "testcase":
            entries, is_whole = _entries_under(child, suite)
            inner += entries
            whole = whole and is_whole and child.tag not in ("error", "failure")
        # pytest leaves an entry with no name when it is interrupted. Jest lets a test's name be empty.
        elif child.get("name") or ("name" in child.attrib and suite != "pytest"):
            own += _entries(child, suite)
        else:
            whole = False
    entries = inner + _with_pytests_reruns(own, element)
    counts_failures = any(number_of(element.get(name)) for name in ("errors", "failures"))
    lists_some = any(problem.tag != "skipped" for entry in entries for problem in entry.problems)
    return entries, whole and (lists_some or not counts_failures)


def _entries(element: Element, suite: str) -> Iterator[Entry]:
    """Surefire lists a test's other attempts inside it."""
    problems = [_problem(tag, child) for child in element if (tag := TAG_OF_WORD.get(child.tag.lower()))]
    statuses = [element.get(name, "").lower() for name in ("status", "result")]
    statuses += ["ignored"] * (element.get("ignored") == "true")
    problems = problems or [Problem(TAG_OF_WORD[status]) for status in statuses if status in TAG_OF_WORD]
    group, name = element.get("classname") or suite, element.get("name") or _UNNAMED
    if any(one.tag == "skipped" and one.message.startswith(_SKIPPED_GROUP) for one in problems):
        group, name = element.get("classname", ""), name.partition("[")[0] + WHOLE_GROUP
    for child in element:
        if rerun := _RERUN.fullmatch(child.tag):
            yield Entry(group, name, (_problem(rerun[1].lower(), child),))
    numbers = tuple(
        (key, value) for key, value in _properties(element) if key and number_of(value) is not None
    )
    yield Entry(group, name, tuple(problems), element.get("time", ""), numbers)


def _problem(tag: str, element: Element) -> Problem:
    text = element.findtext("stackTrace") or element.text or ""
    return Problem(tag, element.get("type", ""), element.get("message", ""), text)


def _properties(element: Element) -> list[tuple[str, str]]:
    return [(one.get("name", ""), one.get("value", "")) for one in element.iter("property")]


def _with_pytests_reruns(entries: list[Entry], suite: Element) -> list[Entry]:
    """A repeated name is another trial. Where the suite's own count differs from its list, it is pytest's.

    pytest-rerunfailures lists a failed attempt as if it had passed. A failed test whose teardown fails too is
    listed twice, and subtests raise the count.
    """
    declared = number_of(suite.get("tests"))
    if declared in (None, len(entries)) or (len(entries) < (declared or 0) and suite.get("name") != "pytest"):
        return entries
    kept: list[Entry] = []
    latest: dict[tuple[str, str], int] = {}
    for entry in entries:
        if (at := latest.get(entry[:2])) is not None:
            if not kept[at].problems:
                kept[at] = kept[at]._replace(problems=(Problem("rerun"),))
            elif any(_IN_TEARDOWN in one.message for one in entry.problems):
                continue
        latest[entry[:2]] = len(kept)
        kept.append(entry)
    return kept


def _with_gos_parents(entries: list[Entry]) -> Iterator[Entry]:
    """Go fails a test whenever a subtest fails. Where outages did that, it has erred as they have."""
    failed = [one for one in entries if one.problems and one.problems[0].is_gos]
    parents = {test for one in failed for test in _parents(one)}
    mirrors = {one for one in failed if one[:2] in parents and not gos_ending(one.problems[0].text)}
    wrong = (one for one in failed if one not in mirrors and ending_of(one.problems[0]).result == "fail")
    fails = Counter(test for one in wrong for test in _parents(one))
    for entry in entries:
        fails[entry[:2]] -= entry in mirrors  # under `-count`, a subtest's fail accounts for one repeat
        erred = entry in mirrors and fails[entry[:2]] < 0
        yield (
            entry._replace(problems=(Problem("error", text="A subtest met an outage."),)) if erred else entry
        )


def _parents(subtest: Entry) -> list[tuple[str, str]]:
    return [(subtest.group, subtest.name[: slash.start()]) for slash in re.finditer("/", subtest.name[:1000])]


def _attempt(entry: Entry, test: TestName) -> Attempt:
    """A parametrised test goes by its parameters' id, unless another function has the same one."""
    endings = [ending_of(problem) for problem in entry.problems] or [Ending("pass")]
    # One subtest's outage or skip does not excuse another's failure.
    ending = min(endings, key=lambda one: ("fail", "error", "skip", "pass").index(str(one.result)))
    if entry.stands_for_tests:
        ending = Ending("error", "tests did not start", ending.detail)
    return Attempt(
        case=Case(id=test.in_full, kind=one_line(test.function if test.parameters else test.group, 80)),
        marks={name: Mark(value) for name, value in entry.properties if may_be_a_score(column_name(name))},
        verdict=ending,
        fault=ending if ending.result in ("error", "skip") else None,
        reply=reply_in(dict(entry.properties)),
        latency=amount_of(entry.seconds),
        short_ids=(test.parameters,),
    )
