"""Reads expected arguments as a suite writes them: JSON, with a few `$` markers."""

import difflib
from typing import Any

from evalkit.suite.expectations.bfcl import parse_bfcl_value
from evalkit.suite.expectations.patterns import (
    Anything,
    ExpectError,
    Fields,
    Items,
    OneOf,
    Path,
    Pattern,
    Scalar,
    spell_path,
)

_MARKERS = ("$any", "$one_of", "$optional", "$literal", "$bfcl")
_SPELLINGS = {marker.replace("_", ""): marker for marker in _MARKERS} | {"$anyof": "$one_of"}


def parse_arguments(raw: object, path: Path) -> Pattern:
    """The pattern for a call's arguments, which are always an object."""
    pattern = _parse(raw, path)
    choices = pattern.choices if isinstance(pattern, OneOf) else (pattern,)
    if not all(isinstance(choice, Fields | Anything) for choice in choices):
        raise ExpectError(f'\'{spell_path(path)}\' should be an object, such as {{"order_id": "A1001"}}.')
    return pattern


def _parse(raw: object, path: Path, *, literal: bool = False) -> Pattern:
    if isinstance(raw, list):
        return Items(tuple(_parse(item, (*path, at), literal=literal) for at, item in enumerate(raw)))
    if isinstance(raw, str | int | float | None):
        return Scalar(raw)
    if not isinstance(raw, dict):
        raise ExpectError(f"'{spell_path(path)}' is not a JSON value. Write it as text.")
    if literal:
        return Fields({key: _parse(value, (*path, key), literal=True) for key, value in raw.items()})
    if marker := _marker_of(raw, path):
        return _parse_marker(marker, raw[marker], path)
    optional = {key for key, value in raw.items() if isinstance(value, dict) and set(value) == {"$optional"}}
    values = {key: value["$optional"] if key in optional else value for key, value in raw.items()}
    return Fields({key: _parse(value, (*path, key)) for key, value in values.items()}, frozenset(optional))


def _marker_of(raw: dict[str, Any], path: Path) -> str | None:
    """Other `$` keys, such as a query's `$gt`, are plain arguments, unless they look like a slip."""
    for key in raw:
        if not key.startswith("$"):
            continue
        escape = 'If the tool really takes that key, wrap the object in {"$literal": ...}.'
        if key in _MARKERS:
            if len(raw) > 1:
                raise ExpectError(
                    f"'{key}' at '{spell_path(path)}' should be its object's only key. {escape}"
                )
            return key
        if near := difflib.get_close_matches(key.lower().replace("_", ""), _SPELLINGS, n=1, cutoff=0.85):
            meant = _SPELLINGS[near[0]]
            raise ExpectError(
                f"unknown marker at '{spell_path((*path, key))}'. Did you mean '{meant}'? {escape}"
            )
    return None


def _parse_marker(marker: str, value: object, path: Path) -> Pattern:
    where = f"'{marker}' at '{spell_path(path)}'"
    match marker:
        case "$any" if value is True:
            return Anything()
        case "$any":
            raise ExpectError(f"{where} should be true. For a list of allowed values, use '$one_of'.")
        case "$one_of" if isinstance(value, list) and value:
            return OneOf(tuple(_parse(choice, (*path, marker, at)) for at, choice in enumerate(value)))
        case "$one_of":
            raise ExpectError(f"{where} should be a list of one or more allowed values.")
        case "$literal":
            return _parse(value, path, literal=True)
        case "$bfcl":
            return parse_bfcl_value(value, where)
    raise ExpectError(f'{where} should be the whole value of a key, such as "page": {{"$optional": 1}}.')
