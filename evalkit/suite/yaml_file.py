"""Reads YAML as JSON values: `no`, `007`, `12:30` and `2026-06-01` all stay text."""

import re
from collections.abc import Callable, Collection
from functools import cache
from itertools import chain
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
_TAGS = ("!", "plain", *(f"tag:yaml.org,2002:{name}" for name in ("seq", "map", "str")))
_CHARACTERS_PER_VALUE = 20
_INVALID = "is not valid YAML"
_CURE = "Check the indents, and put quotes around text that holds ': ' or starts with *, ! or {."


class _Loader(_LOADER):  # type: ignore[misc, valid-type]
    """Marks an unquoted scalar, for `_scalar` to read."""

    def resolve(self, kind: type, value: str, implicit: Any) -> str:
        return "plain" if kind is yaml.ScalarNode and implicit[0] else "!"


def read_yaml(
    path: Path, records_among: Callable[[list[Any]], list[Any]], texts: Collection[str]
) -> list[Entry]:
    """The records that are picked from the documents, with the values of `texts` as they were written."""
    text, nodes = read_text(path, limits.YAML_BYTES), dict[int, Any]()
    try:
        documents = [_value(node, nodes) for node in _compose(text, path) if node.value != ""]
    except RecursionError:  # an alias inside its own anchor
        raise FileError(path, TOO_DEEP) from None
    except yaml.MarkedYAMLError as error:
        # The scanner reads ahead, and can meet its own limit before ours.
        problem = TOO_DEEP if "nesting depth" in str(error) else f"{_INVALID} ({error.problem}). {_CURE}"
        raise FileError(path, problem, error.problem_mark.line + 1 if error.problem_mark else None) from None
    except yaml.YAMLError as error:
        raise FileError(path, f"{_INVALID} ({str(error).splitlines()[0]}). Remove that character.") from None
    return [
        Entry(path, node.start_mark.line + 1, _mapping(node, {}, (*_TEXT_KEYS, *texts)))
        if (node := nodes.get(id(record)))
        else Entry(path, None, record)
        for record in records_among(documents)
    ]


def _compose(text: str, path: Path) -> list[Any]:
    """Each document's nodes, once the file is known to be within the limits."""

    @cache
    def size(node: Any) -> int:
        if node.id == "scalar":
            return 1 + len(node.value) // _CHARACTERS_PER_VALUE
        return 1 + sum(map(size, chain.from_iterable(node.value) if node.id == "mapping" else node.value))

    depth = 0
    event: Any
    for event in yaml.parse(text, Loader=_LOADER):  # composing recurses, in C
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > limits.NESTING:
            raise FileError(path, TOO_DEEP, event.start_mark.line + 1)
    documents = list(yaml.compose_all(text, Loader=_Loader))
    if sum(map(size, documents)) > limits.EXPANDED_VALUES:
        problem = f"holds over {limits.EXPANDED_VALUES:,} values once its aliases are expanded."
        raise FileError(path, f"{problem} Use fewer.")
    return documents


def _value(node: Any, nodes: dict[int, Any]) -> Any:
    """`nodes` gains the node of each object that is made, by the object's identity."""
    if node.tag not in _TAGS:
        raise _fault(f"it has the tag {one_line(node.tag, 60)}", node)
    if node.id == "mapping":
        return _mapping(node, nodes)
    if node.id == "sequence":
        return [_value(item, nodes) for item in node.value]
    return _scalar(node.value) if node.tag == "plain" else node.value


def _scalar(text: str) -> Any:
    if number := _NUMBER.fullmatch(text):
        return parse_decimal(text) if number["fraction"] else int(text)
    return _WORDS.get(text, text)


def _mapping(node: Any, nodes: dict[int, Any], texts: tuple[str, ...] = ()) -> dict[str, Any]:
    own, merged = dict[str, Any](), dict[str, Any]()
    for key, value in node.value:
        if key.id != "scalar" or key.value in own:
            raise _fault("this key stands twice" if key.id == "scalar" else "this key is not text", key)
        if key.value == "<<" and key.tag == "plain":
            for source in value.value if value.id == "sequence" else [value]:
                if source.id != "mapping":
                    raise _fault("'<<' should name a mapping, such as *defaults", key)
                merged = _mapping(source, {}, texts) | merged
        else:
            is_text = key.value in texts and value.id == "scalar" and _scalar(value.value) is not None
            own[key.value] = value.value if is_text else _value(value, nodes)
    nodes[id(whole := merged | own)] = node
    return whole


def _fault(problem: str, node: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
