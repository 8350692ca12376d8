"""Reads cases from a spreadsheet: one row a case, with a column for each key of a case or of its `expect`."""

import difflib
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evalkit import limits
from evalkit.errors import FileError
from evalkit.expectations.forms import EXPECT_KEYS
from evalkit.plaintext import listing, one_line
from evalkit.reading import parse_json
from evalkit.spreadsheet import Row, read_rows
from evalkit.suite.cases import CASE_KEYS, parse_flag
from evalkit.suite.entries import Entry

log = logging.getLogger(__name__)

_COLUMNS = (*CASE_KEYS, *EXPECT_KEYS)
_JSON_COLUMNS = ("expect", "tools", "args", "calls", "schema", "with")
_ALIASES = {"case": "id", "case_id": "id", "notes": "note", "arguments": "args"} | {
    f"{prefix}{key}": key for key in EXPECT_KEYS for prefix in ("expect.", "expect_", "expected_")
}
_MESSAGES = re.compile(r'\[\s*\{\s*"(role|content)"')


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
