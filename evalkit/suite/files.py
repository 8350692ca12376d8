"""Reads a cases or tools file into entries: JSON Lines, a JSON or YAML list, or a spreadsheet."""

import difflib
import json
import logging
import re
from collections.abc import Collection, Container, Iterator
from pathlib import Path
from typing import Any

from evalkit.core import limits
from evalkit.core.cells import list_in, number_of
from evalkit.core.errors import FileError
from evalkit.core.plaintext import listing, one_line
from evalkit.core.reading import (
    check_nesting,
    json_values,
    parse_decimal,
    parse_json,
    read_text,
    without_repeats,
)
from evalkit.core.records import all_are, records_in
from evalkit.core.spreadsheet import WORKBOOK_SUFFIXES, named_rows, read_table
from evalkit.suite.cases import CASE_KEYS, Entry, parse_flag
from evalkit.suite.expectations.forms import EXPECT_KEYS, FLAG_KEYS

_STRING = r'"(?:[^"\\\n]++|\\.)*+"?'
_BRACE_OR_BREAK = re.compile(rf'(?:{_STRING}|[^"{{}}\n]++)*+(.?)', re.DOTALL)
_COMMENT = r"(?://|#).*"
_NOT_JSON = re.compile(rf"((?:{_STRING}|[^\"/#,]++|,(?!(?:\s|{_COMMENT})*+[]}}]))++)|{_COMMENT}|,")
"""Comments, and commas before a closing bracket. What stands between them is the first group."""

log = logging.getLogger(__name__)

KEYS = (*CASE_KEYS, *EXPECT_KEYS)
ANSWER_KEYS = ("reference", "expect", *EXPECT_KEYS)
_EVERYDAY_WORDS = ("reference", "metadata", "turns", "judge", "tool_results", "max_steps")
"""A sheet's own `references` or `judged` is no slip."""
_JSON_CELLS = ("expect", "tools", "args", "calls", "schema", "with", "metadata", "turns", "tool_results")
_JSON_OR_TEXT_CELLS = ("includes_calls", "never_calls", "judge", "not_contains")
_OPENS_JSON = re.compile(r'[\[{]\s*["{]')
_ALIASES = {"case": "id", "case_id": "id", "notes": "note", "arguments": "args"} | {
    f"{prefix}{key}": key for key in EXPECT_KEYS for prefix in ("expect.", "expect_", "expected_")
}
_MESSAGES = re.compile(r'\[\s*\{\s*"(role|content)"')
_FORMULA_ERRORS = ("#N/A", "#REF!", "#NAME?", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "#ERROR!")


def is_sheet(path: Path) -> bool:
    if path.suffix.lower() == ".numbers":
        raise FileError(path, "is a Numbers document. Export it as an Excel workbook, or as CSV.")
    return path.suffix.lower() in (".csv", ".tsv", *WORKBOOK_SUFFIXES)


def read_items(path: Path, known: Collection[str], texts: Collection[str] = ()) -> list[Entry]:
    """The records of a JSON or YAML file, each with its first line.

    Args:
        known: Names that a record's keys may have, by which the records are found inside an object.
        texts: Keys whose values are text, even where YAML would read a number.
    """

    def records_among(documents: list[Any]) -> list[Any]:
        for document in documents:
            check_nesting(document, path)
        if len(documents) != 1 or not isinstance(whole := documents[0], dict):
            return [item for one in documents for item in (one if isinstance(one, list) else [one])]
        lists = records_in(whole, known)
        others = [name for name in whole if name not in lists and isinstance(whole[name], dict | list)]
        if others and lists.keys() <= whole.keys():
            log.warning("%s: these keys stand outside its list, and are ignored: %s.", path, listing(others))
        return [record for records in lists.values() for record in records]

    if path.suffix.lower() in (".yaml", ".yml"):
        from evalkit.suite.yaml_file import read_yaml

        return read_yaml(path, records_among, texts)
    text, lines = _NOT_JSON.sub(r"\1", read_text(path, limits.SUITE_BYTES)), dict[int, int]()
    first_lines = _first_lines(text)

    def located(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        line = next(first_lines)
        try:
            lines[id(made := without_repeats(pairs))] = line
        except ValueError as error:
            raise FileError(path, str(error), line) from None
        return made

    found = list(
        json_values(text, path, json.JSONDecoder(object_pairs_hook=located, parse_float=parse_decimal))
    )
    lines |= {id(value): line for line, value in found}
    return [Entry(path, lines.get(id(one)), one) for one in records_among([value for _, value in found])]


def _first_lines(text: str) -> Iterator[int]:
    """The line on which each object opens, in the order in which they close, as the decoder meets them."""
    line, opened = 1, []
    for token in _BRACE_OR_BREAK.finditer(text):
        line += token[1] == "\n"
        if token[1] == "{":
            opened.append(line)
        elif token[1] == "}":
            yield opened.pop()


def read_sheet(path: Path, shared: bool) -> Iterator[Entry]:
    """The rows of a sheet whose columns have evalkit's names. `shared`: the config has checks too."""
    table = read_table(path, limits.SUITE_BYTES, {*KEYS, *_ALIASES})
    names = table.names(_ALIASES)
    for name in ("id", "turns" if "turns" in names else "input"):
        if name not in names:
            cure = "Give it a header row with the columns id and input."
            raise FileError(path, table.lacks(name, cure), table.line)
    _check_columns(list(filter(None, names)), path, shared)
    for line, row in named_rows(table, names):
        if not row.get("metadata", "{").startswith("{"):  # a sheet's own column of remarks
            del row["metadata"]
        entry = Entry(path, line, None)
        flat = {key: parse_cell(entry, key, text) for key, text in row.items() if text and key in KEYS}
        yield gathered(entry, flat, has_input="input" in row)


def gathered(entry: Entry, flat: dict[str, Any], *, has_input: bool) -> Entry:
    """The entry of a case whose checks stand beside its other keys, and whose blanks are left out.

    An input that is blank beside an answer is blank on purpose.
    """
    if has_input and "turns" not in flat and not flat.keys().isdisjoint(ANSWER_KEYS):
        flat = {"input": ""} | flat
    case = {key: value for key, value in flat.items() if key not in EXPECT_KEYS}
    expect = {key: flat[key] for key in EXPECT_KEYS if key in flat}
    if expect and "expect" in case:
        raise entry.refusal(f"fills both 'expect' and '{next(iter(expect))}'. Keep one.")
    return Entry(entry.path, entry.line, (case | {"expect": expect}) if expect else case)


def _check_columns(names: list[str], path: Path, shared: bool) -> None:
    """Sheets gather columns of their own, but a misspelt `critical` must not be passed over."""
    unknown = [name for name in names if name not in KEYS]
    for name in unknown:
        if near := misspelt(name, names):
            raise FileError(path, f"unknown column '{one_line(name, 60)}'. Did you mean '{near}'?")
    if not shared and not any(name in names for name in ("expect", "turns", *EXPECT_KEYS)):
        cure = "Add the columns tool and args, or equals, contains or regex, or expect with JSON in it."
        raise FileError(path, f"has no column for the expected answer among {listing(names)}. {cure}")
    if unknown:
        log.warning("%s: these columns mean nothing to evalkit, and are ignored: %s.", path, listing(unknown))


def misspelt(name: str, beside: Container[str]) -> str | None:
    """The absent key that this name looks like a slip for."""
    absent = [key for key in KEYS if key not in beside and key not in _EVERYDAY_WORDS]
    return next(iter(difflib.get_close_matches(name, absent, n=1, cutoff=0.8)), None)


def parse_cell(entry: Entry, key: str, text: str) -> Any:
    """The value that a cell's text stands for, under one of evalkit's keys."""
    if text in _FORMULA_ERRORS and key != "note" and is_sheet(entry.path):
        raise entry.refusal(f"the '{key}' cell holds {text}, a formula's error. Mend it, and save again.")
    if key == "input" and all_are(dict, said := list_in(text)) and all("role" in one for one in said):
        return said
    if (
        key in _JSON_CELLS
        or (key in _JSON_OR_TEXT_CELLS and _OPENS_JSON.match(text))
        or (key == "input" and _MESSAGES.match(text))
    ):
        try:
            return parse_json(text, entry.path)
        except FileError as error:
            raise entry.refusal(f"the '{key}' cell: {error.problem}") from None
    if key in ("suite", "includes_calls", "never_calls"):
        return [part for part in re.split(r"\s*[,;|]\s*", text) if part]
    if key in ("max_calls", "max_steps") and (number := number_of(text)) is not None:
        return int(number) if number.is_integer() else number
    return parse_flag(text) if key in FLAG_KEYS else text
