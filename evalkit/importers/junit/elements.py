"""Streams the test cases out of a JUnit XML file, with no entities and within the limits."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from evalkit import limits
from evalkit.errors import FileError
from evalkit.importers.drafts import NoResultsError
from evalkit.plaintext import one_line
from evalkit.reading import open_bytes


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
