"""Reads a YAML list as JSON values: `no`, `007`, `12:30` and `2026-06-01` all stay text."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import yaml

from evalkit.core import limits
from evalkit.core.errors import FileError
from evalkit.core.plaintext import one_line
from evalkit.core.reading import TOO_DEEP, parse_decimal, read_text
from evalkit.suite.cases import Entry

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_WORDS = {"": None, "~": None} | {
    spelling: value
    for word, value in (("true", True), ("false", False), ("null", None))
    for spelling in (word, word.title(), word.upper())
}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(?P<fraction>\.[0-9]+(?:[eE][-+]?[0-9]+)?)?")
_TEXT_KEYS = ("id", "kind", "suite", "input", "name", "description", "reference")
"""At the top of a case or a tool these are text as written, so that the id `1.10` is not `1.1`."""
_TAGS = (None, "!", *(f"tag:yaml.org,2002:{name}" for name in ("seq", "map")))
_STRING_TAG = "tag:yaml.org,2002:str"
_CHARACTERS_PER_VALUE = 20


def read_yaml(
    path: Path, wrapper: str | None, *, among_others: bool, as_text: Collection[str]
) -> Iterator[Entry]:
    """Each item with its first line: of a list, of a list under the key `wrapper`, or one to a document."""
    text = read_text(path, limits.YAML_BYTES)
    try:
        _check_size(text, path)
        for document in yaml.compose_all(text, Loader=_Loader):
            for node in _items(document, wrapper, among_others):
                value = (
                    _mapping(node, path, (*_TEXT_KEYS, *as_text))
                    if node.id == "mapping"
                    else _value(node, path)
                )
                yield Entry(path, _line(node), value)
    except yaml.MarkedYAMLError as error:
        problem = (
            TOO_DEEP  # the scanner reads ahead, and can meet its own limit before ours
            if "nesting depth" in str(error.problem)
            else f"is not valid YAML ({error.problem}). Check the indents, and quote text that holds ': '."
        )
        raise FileError(path, problem, error.problem_mark.line + 1 if error.problem_mark else None) from None
    except yaml.YAMLError as error:
        cause = str(error).partition("\n")[0]
        raise FileError(path, f"is not valid YAML ({cause}). Remove that character.") from None


class _Loader(_LOADER):  # type: ignore[misc, valid-type]
    """Leaves an unquoted scalar untagged, for `_scalar` to read."""

    def resolve(self, kind: type, value: str, implicit: Any) -> str:
        return "plain" if kind is yaml.ScalarNode and implicit[0] else _STRING_TAG


def _check_size(text: str, path: Path) -> None:
    """Measure the file as if its aliases were expanded, before anything is built."""
    anchors: dict[str, tuple[int, int]] = {}
    opened: list[tuple[str, int]] = []
    deepest = [0]
    values = 0
    event: Any
    for event in yaml.parse(text, Loader=_LOADER):
        line = event.start_mark.line + 1
        if getattr(event, "tag", None) not in (*_TAGS, _STRING_TAG):
            problem = (
                f"has the tag {one_line(event.tag, 60)}. Remove it, or put text that starts with ! in quotes."
            )
            raise FileError(path, problem, line)
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor or "", values))
            deepest.append(0)
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            (anchor, before), depth = opened.pop(), deepest.pop() + 1
            anchors[anchor], deepest[-1] = (values - before, depth), max(deepest[-1], depth)
        elif isinstance(event, yaml.ScalarEvent):
            size = 1 + len(event.value) // _CHARACTERS_PER_VALUE
            anchors[event.anchor or ""], values = (size, 0), values + size
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                problem = (
                    "has an alias with no finished anchor above it. Put text that starts with * in quotes."
                )
                raise FileError(path, problem, line)
            size, depth = anchors[event.anchor]
            values, deepest[-1] = values + size, max(deepest[-1], depth)
        if len(opened) + deepest[-1] > limits.NESTING:
            raise FileError(path, TOO_DEEP, line)
        if values > limits.EXPANDED_VALUES:
            problem = (
                f"holds over {limits.EXPANDED_VALUES:,} values once its aliases are expanded. Use fewer."
            )
            raise FileError(path, problem, line)


def _items(node: Any, wrapper: str | None, among_others: bool) -> list[Any]:
    if node.id == "mapping" and (among_others or len(node.value) == 1):
        node = next((value for key, value in node.value if key.value == wrapper), node)
    if node.id == "sequence":
        return list(node.value)
    return [] if node.value == "" else [node]


def _value(node: Any, path: Path) -> Any:
    if node.id == "mapping":
        return _mapping(node, path)
    if node.id == "sequence":
        return [_value(item, path) for item in node.value]
    return _scalar(node.value) if node.tag == "plain" else node.value


def _scalar(text: str) -> Any:
    if number := _NUMBER.fullmatch(text):
        return parse_decimal(text) if number["fraction"] else int(text)
    return _WORDS.get(text, text)


def _mapping(node: Any, path: Path, text_keys: tuple[str, ...] = ()) -> dict[str, Any]:
    own: dict[str, Any] = {}
    merged: dict[str, Any] = {}
    for key, value in node.value:
        if key.id != "scalar":
            raise FileError(
                path, "has a key that is not text. Put text that starts with { in quotes.", _line(key)
            )
        if key.value in own:
            raise FileError(path, f"has the key '{one_line(key.value, 60)}' twice. Keep one.", _line(key))
        if key.value == "<<" and key.tag == "plain":
            for source in value.value if value.id == "sequence" else [value]:
                if source.id != "mapping":
                    raise FileError(path, "'<<' should name a mapping, such as *defaults.", _line(key))
                merged = _mapping(source, path, text_keys) | merged
        elif key.value in text_keys and value.id == "scalar" and _scalar(value.value) is not None:
            own[key.value] = value.value
        else:
            own[key.value] = _value(value, path)
    return merged | own


def _line(node: Any) -> int:
    return int(node.start_mark.line) + 1
