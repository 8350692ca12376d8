"""One argument, judged as the Berkeley Function Calling Leaderboard judges its Python categories.

The rules are kept with their quirks, so that a score here can be read beside a published one.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from evalkit.suite.expectations.patterns import Difference, ExpectError, Path, as_json, listed, mismatch

OMITTED = ""
"""Among the allowed values, this says that the argument or key may be left out."""

TYPES: dict[str, type] = {
    "string": str,
    "integer": int,
    "number": float,
    "boolean": bool,
    "array": list,
    "object": dict,
}

_IGNORED = re.compile(r"[ ,./\-_*^]")


@dataclass(frozen=True, slots=True)
class BfclValue:
    allowed: list[Any]
    declared: type
    """The type that the tool's schema gives."""
    item: type | None
    """That of a list's items."""

    def differences(self, value: Any, path: Path = ()) -> Iterator[Difference]:
        if not self._accepts(value):
            yield mismatch(self, value, path)

    def example(self) -> Any:
        spelled = [_spelled_out(choice) for choice in self._choices()]
        return next(filter(self._accepts, [*spelled, *self.allowed]), OMITTED)

    def __str__(self) -> str:
        return " | ".join(as_json(_spelled_out(one)) for one in self._choices()) or as_json(OMITTED)

    def _choices(self) -> list[Any]:
        return [choice for choice in self.allowed if choice != OMITTED]

    def _accepts(self, value: Any) -> bool:
        if self.declared is float and type(value) is int and abs(value) < 1e308:
            value = float(value)
        written = _written_type(self.allowed)
        if type(value) not in (self.declared, written):
            return False
        if type(value) is self.declared and not self._items_are_typed(value):
            return False
        if written not in (None, self.declared):
            # An answer of another type than the schema's names a variable, and has to be given exactly.
            return value in self.allowed
        return any(self._same(value, choice) for choice in self.allowed)

    def _items_are_typed(self, value: Any) -> bool:
        return self.item is None or any(
            not isinstance(choice, list)
            or {type(item) for item in value} <= {self.item, _written_type(choice)}
            for choice in self.allowed
        )

    def _same(self, value: Any, choice: Any) -> bool:
        if self.declared is dict:
            return _same_object(value, choice)
        if self.declared is not list:
            return _same_loosely(value, choice)
        same_item = _same_object if self.item is dict else _same_loosely
        items = [] if choice == OMITTED else choice
        return isinstance(items, list) and len(value) == len(items) and all(map(same_item, value, items))


def parse_bfcl_value(raw: object, where: str) -> BfclValue:
    match raw:
        case {"allowed": list(allowed), "type": str(declared), **rest} if declared in TYPES:
            return BfclValue(allowed, TYPES[declared], TYPES.get(str(rest.get("items"))))
    raise ExpectError(f"{where} should hold a list of 'allowed' values, and a 'type': {', '.join(TYPES)}.")


def _written_type(allowed: list[Any]) -> type | None:
    return next((type(choice) for choice in allowed if choice != OMITTED), None)


def _same_loosely(value: object, choice: object) -> bool:
    if isinstance(value, str) and isinstance(choice, str):
        return _bare(value) == _bare(choice)
    return value == choice


def _bare(text: str) -> str:
    return _IGNORED.sub("", text).lower().replace("'", '"')


def _same_object(value: object, choice: object) -> bool:
    """In an allowed object, each key has its own list of allowed values."""
    if not isinstance(value, dict) or not isinstance(choice, dict) or not value.keys() <= choice.keys():
        return False
    return all(
        any(_same_loosely(value[key], one) for one in listed(allowed))
        if key in value
        else OMITTED in listed(allowed)
        for key, allowed in choice.items()
    )


def _spelled_out(choice: Any) -> Any:
    """An allowed value, with the first allowed value in place of each key's list."""
    if isinstance(choice, list):
        return [_spelled_out(item) for item in choice]
    if isinstance(choice, dict):
        given = {key: [one for one in listed(allowed) if one != OMITTED] for key, allowed in choice.items()}
        return {key: values[0] for key, values in given.items() if values}
    return choice
