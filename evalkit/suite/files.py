"""Reads a cases or tools file into entries: JSON Lines, a JSON list or a spreadsheet."""

import difflib
import json
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evalkit.core import limits
from evalkit.core.errors import FileError
from evalkit.core.plaintext import listing, one_line
from evalkit.core.reading import parse_json, read_text
from evalkit.core.spreadsheet import Row, read_rows
from evalkit.suite.cases import CASE_KEYS, Entry, parse_flag
from evalkit.suite.expectations.forms import EXPECT_KEYS

_BETWEEN_ITEMS = re.compile(r"(?:[\s,\ufeff]+|(?://|#).*)*+")
_GAP_AND_END = re.compile(r"\s*\}")
_DECODER = json.JSONDecoder()

log = logging.getLogger(__name__)

_COLUMNS = (*CASE_KEYS, *EXPECT_KEYS)
_JSON_COLUMNS = ("expect", "tools", "args", "calls", "schema", "with")
_ALIASES = {"case": "id", "case_id": "id", "notes": "note", "arguments": "args"} | {
    f"{prefix}{key}": key for key in EXPECT_KEYS for prefix in ("expect.", "expect_", "expected_")
}
_MESSAGES = re.compile(r'\[\s*\{\s*"(role|content)"')


def read_json(path: Path, wrapper: str) -> Iterator[Entry]:
    """Each item with its first line. A list may be wrapped as `{wrapper: [...]}`.

    Comment lines and stray commas between items are passed over.
    """
    text = read_text(path, limits.SUITE_BYTES)
    line, counted = 1, 0
    for start, end in _spans(text, path, wrapper):
        line, counted = line + text.count("\n", counted, start), start
        try:
            value = parse_json(text[start:end].rstrip(), path, line)
        except FileError as error:
            raise FileError(path, error.problem, error.line or line) from None
        yield Entry(path, line, value)


def _spans(text: str, path: Path, wrapper: str) -> Iterator[tuple[int, int]]:
    opening = re.compile(rf'\[|\{{\s*"{wrapper}"\s*:\s*\[')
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


def read_csv(path: Path) -> Iterator[Entry]:
    rows = read_rows(path, required=("id", "input"), limit=limits.SUITE_BYTES, aliases=_ALIASES)
    for position, (line, row) in enumerate(rows):
        if position == 0:
            _check_columns(row, path)
        cells = {
            name: _cell(name, text, path, line) for name, text in row.items() if text and name in _COLUMNS
        }
        expect = {key: cells.pop(key) for key in EXPECT_KEYS if key in cells}
        if expect and "expect" in cells:
            raise FileError(path, f"fills both 'expect' and '{next(iter(expect))}'. Keep one.", line)
        yield Entry(path, line, (cells | {"expect": expect}) if expect else cells)


def _check_columns(row: Row, path: Path) -> None:
    """Sheets gather columns of their own, but a misspelt `critical` must not be passed over."""
    unknown = [name for name in row if name not in _COLUMNS]
    for name in unknown:
        if near := difflib.get_close_matches(name, set(_COLUMNS) - set(row), n=1, cutoff=0.8):
            raise FileError(path, f"unknown column '{one_line(name, 60)}'. Did you mean '{near[0]}'?")
    if not any(name in row for name in ("expect", *EXPECT_KEYS)):
        cure = "Add the columns tool and args, or equals, contains or regex, or expect with JSON in it."
        raise FileError(path, f"has no column for the expected answer among {listing(list(row))}. {cure}")
    if unknown:
        log.warning("%s: these columns mean nothing to evalkit, and are ignored: %s.", path, listing(unknown))


def _cell(name: str, text: str, path: Path, line: int) -> Any:
    if name in _JSON_COLUMNS or (name == "input" and _MESSAGES.match(text)):
        try:
            return parse_json(text, path)
        except FileError as error:
            raise FileError(path, f"the '{name}' cell: {error.problem}", line) from None
    if name == "suite":
        return [part for part in re.split(r"\s*[,;|]\s*", text) if part]
    if name == "ordered":
        return parse_flag(text)
    return text
