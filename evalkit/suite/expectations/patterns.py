"""What every check is, and the patterns that expected arguments are made of."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from evalkit.core.errors import EvalkitError
from evalkit.core.plaintext import one_line
from evalkit.core.reading import suggest
from evalkit.core.trials import Grade, Reply

Path = tuple[str | int, ...]

NOTHING = "nothing"

_OTHER_TOOLS_WORDS = {
    **dict.fromkeys(("name", "function"), "tool"),
    **dict.fromkeys(("rubric", "llm-rubric"), "judge"),
    "arguments": "args",
    "tool_calls": "calls",
}


class ExpectError(EvalkitError):
    """An `expect` that has no meaning. The message names the part and the cure."""


class Check:
    """One thing that a reply has to meet. As text, it is a phrase such as `text containing "30 days"`."""

    def fault(self, reply: Reply) -> Grade | None:
        """What is wrong with the reply, if anything is.

        Raises:
            TimeoutError: It needs more than `matching.seconds_allowed`.
        """
        raise NotImplementedError


@dataclass(frozen=True, slots=True)
class Difference:
    """One place where arguments are not the expected ones, with both sides as short text."""

    path: Path
    """Keys and list positions, from the top of the arguments."""
    expected: str
    got: str

    def __str__(self) -> str:
        return f"{spell_path(self.path) or 'arguments'}: expected {self.expected}, got {self.got}"


class Pattern(Protocol):
    """A set of right values. As text, it is JSON with `|` between choices and `?` after an optional key."""

    def differences(self, value: Any, path: Path = ()) -> Iterator[Difference]:
        """Each place where the value is wrong, in the order in which the case lists them."""

    def example(self) -> Any:
        """One right value."""


def accepts(pattern: Pattern, value: object) -> bool:
    return next(pattern.differences(value), None) is None


@dataclass(frozen=True, slots=True)
class Scalar:
    value: str | float | bool | None

    def differences(self, value: Any, path: Path = ()) -> Iterator[Difference]:
        # In Python True == 1; in JSON they differ, while 1 and 1.0 are one number.
        if value != self.value or isinstance(value, bool) != isinstance(self.value, bool):
            yield mismatch(self, value, path)

    def example(self) -> Any:
        return self.value

    def __str__(self) -> str:
        return as_json(self.value)


@dataclass(frozen=True, slots=True)
class Items:
    items: tuple[Pattern, ...]

    def differences(self, value: Any, path: Path = ()) -> Iterator[Difference]:
        if not isinstance(value, list | tuple) or len(value) != len(self.items):
            yield mismatch(self, value, path)
            return
        for position, item in enumerate(self.items):
            yield from item.differences(value[position], (*path, position))

    def example(self) -> Any:
        return [item.example() for item in self.items]

    def __str__(self) -> str:
        return f"[{', '.join(map(str, self.items))}]"


@dataclass(frozen=True, slots=True)
class Fields:
    fields: dict[str, Pattern]
    optional: frozenset[str] = frozenset()
    open: bool = False
    """Whether the value may have other keys too."""

    def differences(self, value: Any, path: Path = ()) -> Iterator[Difference]:
        if not isinstance(value, dict):
            yield mismatch(self, value, path)
            return
        for key, field in self.fields.items():
            if key in value:
                yield from field.differences(value[key], (*path, key))
            elif key not in self.optional:
                yield Difference((*path, key), shorten(str(field)), NOTHING)
        for key in value:
            if key not in self.fields and not self.open:
                yield Difference((*path, key), NOTHING, shorten(as_json(value[key])))

    def example(self) -> Any:
        return {key: field.example() for key, field in self.fields.items() if key not in self.optional}

    def __str__(self) -> str:
        parts = (
            f"{as_json(key)}{'?' * (key in self.optional)}: {field}" for key, field in self.fields.items()
        )
        return f"{{{', '.join(parts)}}}"


@dataclass(frozen=True, slots=True)
class OneOf:
    choices: tuple[Pattern, ...]

    def differences(self, value: Any, path: Path = ()) -> Iterator[Difference]:
        if not any(accepts(choice, value) for choice in self.choices):
            yield mismatch(self, value, path)

    def example(self) -> Any:
        return self.choices[0].example()

    def __str__(self) -> str:
        return " | ".join(map(str, self.choices))


@dataclass(frozen=True, slots=True)
class Anything:
    def differences(self, value: Any, path: Path = ()) -> Iterator[Difference]:
        return iter(())

    def example(self) -> Any:
        return "anything"

    def __str__(self) -> str:
        return "anything"


def opened(pattern: Pattern) -> Pattern:
    """The pattern, with other keys allowed at every depth."""
    match pattern:
        case Fields(fields, optional):
            return Fields({key: opened(field) for key, field in fields.items()}, optional, open=True)
        case Items(parts) | OneOf(parts):
            return type(pattern)(tuple(map(opened, parts)))
    return pattern


def mismatch(pattern: Pattern, value: object, path: Path) -> Difference:
    return Difference(path, shorten(str(pattern)), shorten(as_json(value)))


def listed(value: object) -> list[Any]:
    """Most keys take one value, or a list of them."""
    return value if isinstance(value, list) else [value]


def refuse_unknown(raw: dict[str, Any], known: Sequence[str], path: Path) -> None:
    for key in raw:
        if key not in known:
            cure = suggest(_OTHER_TOOLS_WORDS.get(key, key), known)
            raise ExpectError(f"unknown key '{spell_path((*path, key))}'. {cure}")


def spell_path(path: Path) -> str:
    """`order.items[0].sku`."""
    return one_line("".join(map(_spell_step, path)).removeprefix("."), 200)


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=repr)


def shorten(text: str, width: int = 200) -> str:
    return one_line(text[: width + 1], width)


def _spell_step(step: str | int) -> str:
    plain = isinstance(step, str) and step and not any(mark in step for mark in '.[]"')
    return f".{step}" if plain else f"[{as_json(step)}]"
