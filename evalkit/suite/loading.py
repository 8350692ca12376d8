"""Loads the files that a config names, and checks them against each other before any call is paid for."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from evalkit.core import limits
from evalkit.core.cases import Case, Tool
from evalkit.core.config import Config
from evalkit.core.errors import FileError
from evalkit.core.plaintext import count, one_line
from evalkit.core.reading import read_text, suggest
from evalkit.suite.bfcl import from_bfcl, is_bfcl
from evalkit.suite.cases import Entry, parse_case, parse_tools
from evalkit.suite.expectations.forms import Expectation, parse_expect
from evalkit.suite.expectations.patterns import ExpectError
from evalkit.suite.files import read_csv, read_json
from evalkit.suite.template import read_template

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Suite:
    cases: tuple[Case, ...]
    system: str | None = None
    """The system prompt's text."""
    tools: tuple[Tool, ...] = ()
    template: str | None = None
    """The template's text."""


def load_suite(config: Config) -> Suite:
    """Read the cases, tools and system prompt.

    Raises:
        FileError: One of them cannot be used. The message has the file, the line and the cure.
    """
    tools = parse_tools(_entries(config.tools, "tools")) if config.tools else ()
    system = read_text(config.system, limits.SUITE_BYTES).strip() if config.system else None
    lines: dict[str, int] = {}
    cases, unoffered = [], []
    for entry in _case_entries(config.cases):
        case = parse_case(entry)
        if case.id in lines:
            problem = f"duplicate case id '{one_line(case.id, 80)}', first used on line {lines[case.id]}."
            raise entry.refusal(f"{problem} Give each case its own.")
        lines[case.id] = entry.line
        cases.append(case)
        offered = tools if case.tools is None else case.tools
        if missing := _unoffered_tool(_expectation(entry, case), offered):
            unoffered.append((entry, missing, offered))
    if unoffered:
        _report_unoffered(unoffered, config)
    template = read_template(config.template, cases) if config.template else None
    return Suite(tuple(cases), system or None, tools, template)


def _entries(path: Path, wrapper: str) -> Iterator[Entry]:
    if path.suffix.lower() in (".yaml", ".yml"):
        from evalkit.suite.yaml_file import read_yaml

        return read_yaml(path, wrapper)
    return read_json(path, wrapper)


def _case_entries(path: Path) -> Iterator[Entry]:
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise FileError(path, "is a workbook. Save the sheet of cases as CSV, in UTF-8.")
    entries = read_csv(path) if path.suffix.lower() in (".csv", ".tsv") else _entries(path, "cases")
    if (first := next(entries, None)) is None:
        example = '{"id": "hours", "input": "When do you open?", "expect": {"contains": "9"}}'
        raise FileError(path, f"holds no cases. Add one, such as {example}.")
    return from_bfcl(chain([first], entries), path) if is_bfcl(first) else chain([first], entries)


def _expectation(entry: Entry, case: Case) -> Expectation:
    try:
        return parse_expect(case.expect)
    except ExpectError as error:
        raise entry.refusal(f"case '{one_line(case.id, 80)}': {error}") from None


def _unoffered_tool(expectation: Expectation, offered: tuple[Tool, ...]) -> str | None:
    names = {tool.name for tool in offered}
    return next((call.tool for call in expectation.calls or () if call.tool not in names), None)


def _report_unoffered(found: list[tuple[Entry, str, tuple[Tool, ...]]], config: Config) -> None:
    """A model behind an API cannot call a tool that it was not given, while an agent may have its own."""
    behind_api = config.provider not in (None, "stub", "python")
    found = [item for item in found if item[2] or behind_api]
    if not found:
        return
    entry, missing, offered = found[0]
    cure = suggest(missing, [tool.name for tool in offered]) if offered else "Set 'tools' in the config."
    others = f" The same goes for {count(len(found) - 1, 'more case')}." if len(found) > 1 else ""
    problem = f"expects a call of '{one_line(missing, 80)}', which is not among the tools offered."
    error = entry.refusal(f"{problem} {one_line(cure, 300)}{others}")
    if behind_api and offered:
        raise error
    log.warning("%s", error)
