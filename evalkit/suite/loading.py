"""Loads the files that a config names, and checks them against each other before any call is paid for."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from evalkit.core import limits
from evalkit.core.cases import Case, Tool, with_one_spelling
from evalkit.core.config import DEFAULT_FILE, Config
from evalkit.core.errors import FileError
from evalkit.core.plaintext import count, one_line
from evalkit.core.reading import read_text, suggest
from evalkit.suite.advice import columns_advice
from evalkit.suite.bfcl import from_bfcl, is_bfcl
from evalkit.suite.cases import Entry, parse_case, parse_tools
from evalkit.suite.datasets import case_columns, read_dataset
from evalkit.suite.expectations.calls import NeverCalls
from evalkit.suite.expectations.forms import Expectation, expectations_of, parse_partial_expect
from evalkit.suite.expectations.patterns import ExpectError
from evalkit.suite.files import is_sheet, read_items, read_sheet
from evalkit.suite.template import read_template

log = logging.getLogger(__name__)

_TELLING = ("id", "input", "turns")
"""The keys by which cases are told from whatever else a file holds."""


@dataclass(frozen=True, slots=True)
class Suite:
    cases: tuple[Case, ...]
    system: str | None = None
    """The system prompt's text."""
    tools: tuple[Tool, ...] = ()
    template: str | None = None
    """The template's text."""


class _Loaded(NamedTuple):
    entry: Entry
    case: Case
    expectations: list[Expectation]


def load_suite(config: Config) -> Suite:
    """Read the cases, tools, system prompt and template.

    Raises:
        FileError: One of them cannot be used. The message has the file, the line and the cure.
    """
    loaded = _load_cases(config.with_settings(columns=case_columns(config)))
    suite = load_agent_files(config, with_one_spelling([item.case for item in loaded]))
    _check_expected_tools(loaded, suite.tools, config)
    _check_named_tools(loaded, suite.tools)
    return suite


def load_agent_files(config: Config, cases: Sequence[Case]) -> Suite:
    """A config's tools, system prompt and template, for cases that may come from another."""
    tools = parse_tools(read_items(config.tools, ["name", "function"])) if config.tools else ()
    system = read_text(config.system, limits.SUITE_BYTES).strip() if config.system else None
    template = read_template(config.template, cases) if config.template else None
    return Suite(tuple(cases), system or None, tools, template)


def _load_cases(config: Config) -> list[_Loaded]:
    try:
        for rubric in parse_partial_expect(config.expect).rubrics:
            rubric.under(config.scores)
    except ExpectError as error:
        raise FileError(config.file or DEFAULT_FILE, str(error)) from None
    loaded: dict[str, _Loaded] = {}
    try:
        for entry in _entries(config):
            case = parse_case(entry, config.expect)
            if first := loaded.get(case.id):
                problem = (
                    f"duplicate case id '{one_line(case.id, 80)}', first used on line {first.entry.line}."
                )
                raise entry.refusal(f"{problem} Give each case its own.")
            loaded[case.id] = _Loaded(entry, case, _expectations(entry, case, config))
    except FileError as error:
        if loaded or config.columns or not (advice := columns_advice(config)):
            raise
        raise FileError(error.path, f"{error.problem}\n{advice}", error.line) from None
    # A template, or the user's own agent, may make the question out of the metadata.
    asked = (item.case.input or item.case.turns or item.case.metadata for item in loaded.values())
    if len(loaded) > 1 and not any(asked):
        cure = "Fill the inputs in. If formulas make them, save the file again from a spreadsheet program."
        raise FileError(config.cases, f"has a blank input in every case. {cure}")
    return list(loaded.values())


def _entries(config: Config) -> Iterator[Entry]:
    path = config.cases
    if config.columns:
        entries = read_dataset(config)
    elif is_sheet(path):
        entries = read_sheet(path, bool(config.expect))
    else:
        entries = iter(read_items(path, _TELLING))
    if (first := next(entries, None)) is None:
        example = '{"id": "hours", "input": "When do you open?", "expect": {"contains": "9"}}'
        raise FileError(path, f"holds no cases. Add one, such as {example}.")
    return from_bfcl(chain([first], entries), path) if is_bfcl(first) else chain([first], entries)


def _expectations(entry: Entry, case: Case, config: Config) -> list[Expectation]:
    try:
        expectations = list(expectations_of(case).values())
        for rubric in chain.from_iterable(expectation.rubrics for expectation in expectations):
            rubric.under(config.scores)
    except ExpectError as error:
        raise entry.refusal(f"case '{one_line(case.id, 80)}': {error}") from None
    return expectations


def _check_expected_tools(loaded: list[_Loaded], tools: tuple[Tool, ...], config: Config) -> None:
    """A model behind an API cannot call a tool that it was not given, while an agent may have its own."""
    found = []
    for item in loaded:
        offered = [tool.name for tool in (tools if item.case.tools is None else item.case.tools)]
        needed = (call.tool for expectation in item.expectations for call in expectation.needed_calls)
        if (offered or config.behind_api) and (
            missing := next((name for name in needed if name not in offered), None)
        ):
            found.append((item.entry, missing, offered))
    if not found:
        return
    entry, missing, offered = found[0]
    cure = suggest(missing, offered) if offered else "Set 'tools' in the config."
    others = f" The same goes for {count(len(found) - 1, 'more case')}." if len(found) > 1 else ""
    problem = f"expects a call of '{one_line(missing, 80)}', which is not among the tools offered."
    error = entry.refusal(f"{problem} {one_line(cure, 300)}{others}")
    if config.behind_api and offered:
        raise error
    log.warning("%s", error)


def _check_named_tools(loaded: list[_Loaded], tools: tuple[Tool, ...]) -> None:
    """A misspelt name under `never_calls` is a check that cannot fail."""
    known = {tool.name for tool in chain(tools, *(item.case.tools or () for item in loaded))}
    for item in loaded if known else ():
        checks = chain.from_iterable(expectation.of_type(NeverCalls) for expectation in item.expectations)
        named = {
            "never_calls": [check.call.tool for check in checks],
            "tool_results": item.case.tool_results or (),
        }
        unknown = [(key, name) for key in named for name in named[key] if name not in known]
        for key, name in unknown[:1]:
            problem = f"'{key}' names '{one_line(name, 80)}', which is not among the tools offered."
            log.warning("%s", item.entry.refusal(f"{problem} {one_line(suggest(name, known), 300)}"))
            return
