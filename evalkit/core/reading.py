"""Opens users' files within the stated limits, and words what is wrong with them."""

import difflib
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

from pydantic import ValidationError

from evalkit.core import limits
from evalkit.core.errors import FileError
from evalkit.core.plaintext import one_line

TOO_DEEP = f"is nested more than {limits.NESTING} levels deep. Flatten it."
_NEXT_VALUE = re.compile(r"[^\s,\ufeff]")


class Spelt(float):
    """A number that a person wrote otherwise than Python would, such as `4.50`. As an answer it is text."""

    text: str


def parse_decimal(text: str) -> float:
    if repr(float(text)) == text:
        return float(text)
    number = Spelt(text)
    number.text = text
    return number


@contextmanager
def open_bytes(path: Path, limit: int) -> Iterator[BinaryIO]:
    """Open a regular file of at most `limit` bytes."""
    try:
        size = path.stat().st_size
        if not path.is_file():
            raise FileError(path, "is a folder or a device, not a file. Name a file.")
        if size > limit:
            raise FileError(path, f"is over the limit of {limit // limits.MB:,} MB. Split it, or trim it.")
        file = path.open("rb")
    except FileNotFoundError:
        raise FileError(path, "no such file. Check the path.") from None
    except OSError as error:
        raise FileError(path, f"cannot be read ({error.strerror}). Check the path and its rights.") from None
    with file:
        yield file


def read_text(path: Path, limit: int) -> str:
    """A UTF-8 file's text, without its byte-order mark and with `\\n` ending each line."""
    with open_bytes(path, limit) as file:
        data = file.read()
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise FileError(path, "is not UTF-8 text. Save it again with the UTF-8 encoding.", line) from None


def parse_json(text: str, path: Path) -> Any:
    """Parse JSON that a person wrote: no repeated key, no NaN, and nesting within the limit."""
    line = None if "\n" in text.strip() else 1
    with _json_faults(path, line):
        value = json.loads(
            text,
            object_pairs_hook=without_repeats,
            parse_constant=_refuse_constant,
            parse_float=parse_decimal,
        )
    check_nesting(value, path, line)
    return value


def json_values(text: str, path: Path, decoder: json.JSONDecoder) -> Iterator[tuple[int, Any]]:
    """The one value of JSON, or each value of JSON Lines, with the line that it starts on."""
    line, start, end = 1, 0, 0
    with _json_faults(path):
        while found := _NEXT_VALUE.search(text, end):
            line, start = line + text.count("\n", start, found.start()), found.start()
            value, end = decoder.raw_decode(text, start)
            yield line, value


@contextmanager
def _json_faults(path: Path, line: int | None = None) -> Iterator[None]:
    try:
        yield
    except json.JSONDecodeError as error:
        if error.doc.startswith(("```", "//", "#"), error.pos):
            raise FileError(
                path, "has a comment or a code fence in its JSON. Delete it.", error.lineno
            ) from None
        # What is missing belongs after the last thing that was read, which may be on the line before.
        at = len(error.doc[: error.pos].rstrip()) if "delimiter" in error.msg else error.pos
        where = json.JSONDecodeError(error.msg, error.doc, at)
        problem = (
            f"is not valid JSON, or was cut short ({error.msg}: column {where.colno}). Correct it there."
        )
        raise FileError(path, problem, where.lineno) from None
    except (ValueError, RecursionError) as error:
        raise FileError(path, TOO_DEEP if isinstance(error, RecursionError) else str(error), line) from None


def too_deep(value: object) -> bool:
    """Whether lists and objects nest past the limit."""
    level = [value]
    for _ in range(limits.NESTING + 1):
        containers = [item for item in level if isinstance(item, dict | list | tuple)]
        if not containers:
            return False
        level = [
            child for item in containers for child in (item.values() if isinstance(item, dict) else item)
        ]
    return True


def check_nesting(value: object, path: Path, line: int | None = None) -> None:
    if too_deep(value):
        raise FileError(path, TOO_DEEP, line)


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or lists them all."""
    names = sorted(known)
    nearest = difflib.get_close_matches(word.lower(), names, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Use one of: {', '.join(names)}."


def describe_invalid(error: ValidationError, known_keys: Iterable[str] = ()) -> str:
    """The first thing that pydantic objects to, as a sentence or two."""
    unknown = ("extra_forbidden", "unexpected_keyword_argument")
    # A misspelt key also shows as a missing one, and the spelling is the cause.
    first = min(error.errors(), key=lambda item: item["type"] not in unknown)
    key = one_line(".".join(str(part) for part in first["loc"]), 80)
    if first["type"] in unknown:
        known = list(known_keys) if len(first["loc"]) == 1 else []
        return f"unknown key '{key}'. {suggest(key, known) if known else 'Remove it.'}"
    if first["type"] == "missing":
        return f"'{key}' is missing. Add it."
    message = first["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if "headers" in first["loc"]:  # their values are keys
        return f"'{key}' is wrong: {message}."
    return f"'{key}' is {one_line(repr(first['input']), 60)}, but {message}." if key else f"{message}."


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for key, value in pairs:
        if key in merged:
            raise ValueError(f"the key '{one_line(key, 60)}' appears twice in one object. Keep one.")
        merged[key] = value
    return merged


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value. Use a number, or null.")
