"""Reads a cases or tools file into entries: JSON Lines, a JSON or YAML list, or a spreadsheet."""

import difflib
import json
import logging
import re
from collections.abc import Collection, Container, Iterator
from pathlib import Path
from typing import Any

from evalkit.core import limits
from evalkit.core.errors import FileError
from evalkit.core.plaintext import listing, one_line
from evalkit.core.reading import parse_json, read_text
from evalkit.core.spreadsheet import WORKBOOK_SUFFIXES, named_rows, read_table
from evalkit.suite.cases import CASE_KEYS, Entry, parse_flag
from evalkit.suite.expectations.forms import EXPECT_KEYS, FLAG_KEYS

_BETWEEN_ITEMS = re.compile(r"(?:[\s,\ufeff]+|(?://|#).*)*+")
_GAP_AND_END = re.compile(r"\s*\}")
_DECODER = json.JSONDecoder()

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


def is_sheet(path: Path) -> bool:
    if path.suffix.lower() == ".numbers":
        raise FileError(path, "is a Numbers document. Export it as an Excel workbook, or as CSV.")
    return path.suffix.lower() in (".csv", ".tsv", *WORKBOOK_SUFFIXES)


def read_items(
    path: Path, wrapper: str | None, *, among_others: bool = False, as_text: Collection[str] = ()
) -> Iterator[Entry]:
    """The items of a JSON or YAML file.

    Args:
        wrapper: A key under which the list may stand.
        among_others: The file is one object, which has that key and others.
        as_text: Further keys whose unquoted YAML values are text as written.
    """
    if path.suffix.lower() in (".yaml", ".yml"):
        from evalkit.suite.yaml_file import read_yaml

        return read_yaml(path, wrapper, among_others=among_others, as_text=as_text)
    return _read_list_under(path, wrapper) if wrapper and among_others else read_json(path, wrapper)


def read_json(path: Path, wrapper: str | None) -> Iterator[Entry]:
    """Each item with its first line. A list may be wrapped as `{wrapper: [...]}`.

    Comment lines and stray commas between items are passed over.
    """
    return _read_json(read_text(path, limits.SUITE_BYTES), path, wrapper, 1)


def _read_json(text: str, path: Path, wrapper: str | None, line: int) -> Iterator[Entry]:
    counted = 0
    for start, end in _spans(text, path, wrapper):
        line, counted = line + text.count("\n", counted, start), start
        try:
            value = parse_json(text[start:end].rstrip(), path, line)
        except FileError as error:
            raise FileError(path, error.problem, error.line or line) from None
        yield Entry(path, line, value)


def _spans(text: str, path: Path, wrapper: str | None) -> Iterator[tuple[int, int]]:
    opening = re.compile(rf'\[|\{{\s*"{wrapper}"\s*:\s*\[' if wrapper else r"\[")
    at = 0
    while (at := _next_item(text, at)) < len(text):
        if not (opened := opening.match(text, at)):
            yield at, (at := _end_of_item(text, at))
            continue
        at = opened.end()
        while (at := _next_item(text, at)) < len(text) and text[at] != "]":
            yield at, (at := _end_of_item(text, at))
        if at == len(text):
            problem = "the list that opens here never closes. End it with ']'."
            raise FileError(path, problem, text.count("\n", 0, opened.start()) + 1)
        at += 1
        if opened[0] != "[":
            if not (closed := _GAP_AND_END.match(text, at)):
                problem = f"should end with '}}' after the list of {wrapper}. Remove any other keys."
                raise FileError(path, problem, text.count("\n", 0, at) + 1)
            at = closed.end()


def _next_item(text: str, at: int) -> int:
    gap = _BETWEEN_ITEMS.match(text, at)
    return gap.end() if gap else at


def _end_of_item(text: str, start: int) -> int:
    """A broken item ends before the next line that opens one, so that the fault is shown on its own line."""
    try:
        return _DECODER.raw_decode(text, start)[1]
    except (ValueError, RecursionError):
        following = text.find("\n{", start)
        return following if following >= 0 else len(text)


def _read_list_under(path: Path, key: str) -> Iterator[Entry]:
    """The items under one key of the object that a JSON file is known to be."""
    text = read_text(path, limits.SUITE_BYTES)
    at = _next_item(text, 0) + 1
    while True:
        name, at = _DECODER.raw_decode(text, _next_item(text, at))
        at = _next_item(text, text.index(":", at) + 1)
        end = _end_of_item(text, at)
        if name == key:
            return _read_json(text[at:end], path, None, text.count("\n", 0, at) + 1)
        at = end


def read_sheet(path: Path, shared: bool) -> Iterator[Entry]:
    """The rows of a sheet whose columns have evalkit's names. `shared`: the config has checks too."""
    table = read_table(path, limits.SUITE_BYTES, {*KEYS, *_ALIASES})
    names = table.names(_ALIASES)
    for name in ("id", "turns" if "turns" in names else "input"):
        if name not in names:
            cure = "Give it a header row with the columns id and input."
            raise FileError(path, f"{table.lacks(name)} {cure}", table.line)
    _check_columns(list(filter(None, names)), path, shared)
    for line, row in named_rows(names, table.rows()):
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
    if key in ("max_calls", "max_steps") and (whole := re.fullmatch(r"(\d{1,9})(?:[.,]0+)?", text)):
        return int(whole[1])
    return parse_flag(text) if key in FLAG_KEYS else text
