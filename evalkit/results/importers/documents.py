"""Parses the JSON that tools write, and checks the parts of it that we read."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from evalkit.core import limits
from evalkit.core.cells import number_of
from evalkit.core.errors import FileError
from evalkit.core.reading import describe_invalid, read_text

Documents = Iterator[tuple[int, Any]]
"""JSON values, each with the line that it starts on."""

_NEXT_VALUE = re.compile(r"[^\s\ufeff]")
_AGAIN = "Export it again, or restore it."


def _number(value: object) -> float | None:
    return float(value) if isinstance(value, bool) else number_of(value)


def _amount(value: object) -> object:
    number = _number(value)
    return number if number is not None and 0 <= number < 1e15 else None


Number = Annotated[float | None, BeforeValidator(_number)]
Amount = Annotated[float | None, BeforeValidator(_amount)]
"""Tokens or time. Custom providers put anything here, and that is no cause to refuse a log."""

Text = Annotated[str, BeforeValidator(str)]
"""YAML gives a description such as `404` as a number, and users' code may put an object anywhere."""


class Part(BaseModel):
    """A part of another tool's log. Keys that we do not read are dropped, and null counts as absent."""

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {key: item for key, item in value.items() if item is not None}


class CamelPart(Part):
    """One whose keys may be in camel case. Some tools differ in this from version to version."""

    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)


P = TypeVar("P", bound=Part)


def read_documents(path: Path) -> Documents:
    """The one value of a JSON file, or each value of a JSON Lines file."""
    return parse_documents(read_text(path, limits.RESULTS_BYTES), path)


def parse_documents(text: str, path: Path) -> Documents:
    """Unlike a person's JSON, a tool's may hold NaN, read as null, and nest deeply where we do not look."""
    if text.count("{") + text.count("[") > limits.EXPANDED_VALUES:
        raise FileError(path, f"is over the limit of {limits.EXPANDED_VALUES:,} lists and objects. Split it.")
    decode = json.JSONDecoder(parse_constant=lambda _: None).raw_decode
    line, start, end = 1, 0, 0
    while found := _NEXT_VALUE.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        try:
            value, end = decode(text, start)
        except json.JSONDecodeError as error:
            problem = f"is not valid JSON, or was cut short ({error.msg}: column {error.colno})."
            raise FileError(path, f"{problem} {_AGAIN}", error.lineno) from None
        except (ValueError, RecursionError):
            raise FileError(path, f"is nested too deeply, or has too long a number. {_AGAIN}", line) from None
        yield line, value


def checked(part: type[P], value: object, what: str, path: Path, line: int | None = None) -> P:
    try:
        return part.model_validate(value)
    except ValidationError as error:
        problem = describe_invalid(error).removesuffix(" Add it.")
        raise FileError(path, f"{what} is not as the tool writes it: {problem} {_AGAIN}", line) from None


def only(documents: Documents, path: Path) -> Any:
    """The value of a file that should hold just one."""
    _, first = next(documents, (1, None))
    if second := next(documents, None):
        raise FileError(path, "starts a second log. Keep each in its own file.", second[0])
    return first
