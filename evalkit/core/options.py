"""Options are fields of frozen dataclasses. The command's flags and suggested commands are made from them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from os import PathLike
from typing import TYPE_CHECKING, Any, TypeVar

from evalkit.core.errors import EvalkitError
from evalkit.core.plaintext import one_line

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Options = TypeVar("Options", bound="DataclassInstance")


@dataclass(frozen=True, slots=True)
class Flag:
    metavar: str | None
    help: str
    type: Any
    """What the command parses the value into. A list may be repeated."""
    name: str | None


def option(metavar: str, help: str, type: Any = str, *, flag: str | None = None) -> Any:
    """A field that is None unless given. Its flag is its name, unless `flag` says otherwise."""
    return field(default=None, metadata={"flag": Flag(metavar, help, type, flag)})


def switch(help: str) -> Any:
    """A field that is False unless its flag is given."""
    return field(default=False, metadata={"flag": Flag(None, help, bool, None)})


def flags_of(group: "type[DataclassInstance] | DataclassInstance") -> Iterator[tuple[str, str, Flag]]:
    """The field's name, the flag's name and the flag, for each field that has one."""
    for part in fields(group):
        if flag := part.metadata.get("flag"):
            yield part.name, flag.name or f"--{part.name.replace('_', '-')}", flag


def take(group: type[Options], given: dict[str, Any], *only: str) -> Options:
    """Remove a group's options, or only these, from a public function's keywords. The rest are settings."""
    names = only or [part.name for part in fields(group)]
    return group(**{name: given.pop(name) for name in names if name in given})


def keywords(options: "DataclassInstance") -> dict[str, Any]:
    """The options that were given, as a public function's keyword arguments."""
    values = ((part, getattr(options, part.name)) for part in fields(options))
    return {part.name: value for part, value in values if value is not part.default}


def as_arguments(options: "DataclassInstance") -> list[str]:
    """The options that were given, as the command's arguments. Objects, which no flag can name, stay out."""
    arguments = []
    for name, spelling, _ in flags_of(options):
        given = getattr(options, name)
        for value in given if isinstance(given, list | tuple) else [given]:
            if isinstance(value, bool):
                arguments += [spelling] * value
            elif isinstance(value, str | int | float | PathLike):
                arguments += [spelling, str(value)]
    return arguments


def parse_column(text: str) -> tuple[str, str]:
    """A value of `--column`, as our name and the file's own."""
    ours, _, theirs = map(str.strip, text.partition("="))
    if not (ours and theirs):
        cure = "Write OURS=THEIRS, as in input=question or case=scenario_id."
        raise EvalkitError(f"--column is '{one_line(text, 60)}'. {cure}")
    return ours, theirs
