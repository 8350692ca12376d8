"""Reads JSON Lines or a JSON list, whatever the file is called and however it is laid out."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from evalkit import limits
from evalkit.errors import FileError
from evalkit.reading import parse_json, read_text
from evalkit.suite.entries import Entry

_BETWEEN_ITEMS = re.compile(r"(?:[\s,\ufeff]+|(?://|#).*)*+")
_GAP_AND_END = re.compile(r"\s*\}")
_DECODER = json.JSONDecoder()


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
