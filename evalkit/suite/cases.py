"""Turns the entries of a cases file and a tools file into cases and tools."""

import json
import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from evalkit.core.cases import Case, Tool
from evalkit.core.errors import FileError
from evalkit.core.plaintext import one_line
from evalkit.core.reading import suggest
from evalkit.suite.expectations.forms import EXPECT_KEYS
from evalkit.suite.expectations.patterns import as_json, shorten

CASE_KEYS = ("id", "input", "expect", "kind", "suite", "critical", "tools", "note")

_OTHER_TOOLS_WORDS = {
    **dict.fromkeys(("prompt", "question", "messages", "vars"), "input"),
    **dict.fromkeys(("target", "ideal", "answer", "assert"), "expect"),
    **dict.fromkeys(("description", "comment", "metadata"), "note"),
    "tags": "suite",
    "category": "kind",
    "name": "id",
}
_ROLES = ("system", "developer", "user", "assistant", "tool")
_FLAGS = {
    **dict.fromkeys(("true", "yes", "y", "x", "1", "on"), True),
    **dict.fromkeys(("false", "no", "n", "0", "off", ""), False),
}

log = logging.getLogger(__name__)

_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
_UNSENT_KEYS = ("type", "strict", "cache_control", "defer_loading", "title", "annotations", "outputSchema")
_KEYS = ("name", "description", *_SCHEMA_KEYS)


@dataclass(frozen=True, slots=True)
class Entry:
    path: Path
    line: int
    value: Any

    def __post_init__(self) -> None:
        # Such values parse, and would then be changed on their way to a run file or an API.
        try:
            json.dumps(self.value, allow_nan=False, ensure_ascii=False).encode()
        except UnicodeEncodeError:
            raise self.refusal("holds half of a \\u surrogate pair. Write the whole character.") from None
        except ValueError:
            raise self.refusal("holds a number that is too large. Put it in quotes.") from None

    def refusal(self, problem: str) -> FileError:
        return FileError(self.path, problem, self.line)


def parse_case(entry: Entry) -> Case:
    """Every part but `expect` is checked here."""
    raw = entry.value
    if not isinstance(raw, dict):
        raise entry.refusal(f"a case should be an object with an id, input and expect, not {_shown(raw)}.")
    _check_keys(entry)
    if not isinstance(critical := parse_flag(raw.get("critical")), bool):
        raise _invalid(entry, "critical", "true or false")
    if not (case_id := _name(entry, "id", raw["id"])):
        raise entry.refusal("'id' is empty. Give the case a name that will not change.")
    suites = raw["suite"] if isinstance(raw.get("suite"), list) else [raw.get("suite")]
    return Case(
        id=case_id,
        input=_input(entry),
        expect=raw["expect"],
        kind=_name(entry, "kind", raw.get("kind")),
        suite=tuple(filter(None, (_name(entry, "suite", name) for name in suites))),
        critical=critical,
        tools=_tools(entry),
    )


def parse_flag(value: object) -> object:
    """True or false as people write them; any other value comes back as it is."""
    return False if value is None else _FLAGS.get(str(value).strip().lower(), value)


def _check_keys(entry: Entry) -> None:
    for key in entry.value:
        if key in EXPECT_KEYS:
            raise entry.refusal(f"unknown key '{key}' in a case. Move it inside 'expect'.")
        if key not in CASE_KEYS:
            cure = suggest(_OTHER_TOOLS_WORDS.get(key, key), CASE_KEYS)
            raise entry.refusal(f"unknown key '{shorten(key, 60)}' in a case. {cure}")
    for key in ("id", "input", "expect"):
        if entry.value.get(key) is None:
            raise entry.refusal(f"'{key}' is missing from this case. Add it.")


def _name(entry: Entry, key: str, value: object) -> str:
    """A whole number counts as its digits. `1.10` does not, since it has lost its last zero by now."""
    if value is None:
        return ""
    if isinstance(value, str) or type(value) is int:
        return str(value).strip()
    raise _invalid(entry, key, "text. Put it in quotes")


def _input(entry: Entry) -> str | list[dict[str, Any]]:
    value = entry.value["input"]
    if isinstance(value, str) and value.strip():
        return value
    if not isinstance(value, list) or not value or not all(isinstance(message, dict) for message in value):
        raise _invalid(entry, "input", 'some text, or a list of {"role": ..., "content": ...} messages')
    for number, message in enumerate(value, 1):
        if message.get("role") not in _ROLES:
            role = message.get("role")
            problem = "no 'role'" if role is None else f"the role {_shown(role)}"
            raise entry.refusal(f"message {number} of 'input' has {problem}. {suggest(str(role), _ROLES)}")
        if not isinstance(message.get("content"), str | list) and not message.get("tool_calls"):
            raise entry.refusal(f"message {number} of 'input' needs a 'content' of text. Add it, in quotes.")
    return value


def _tools(entry: Entry) -> tuple[Tool, ...] | None:
    tools = entry.value.get("tools")
    if tools is None:
        return None
    if not isinstance(tools, list):
        raise _invalid(entry, "tools", "a list of tool definitions")
    return parse_tools(replace(entry, value=tool) for tool in tools)


def _invalid(entry: Entry, key: str, wanted: str) -> FileError:
    return entry.refusal(f"'{key}' is {_shown(entry.value[key])}, but it should be {wanted}.")


def _shown(value: object) -> str:
    return shorten(as_json(value), 60)


def parse_tools(entries: Iterable[Entry]) -> tuple[Tool, ...]:
    tools: dict[str, Tool] = {}
    for entry in entries:
        tool = _parse_tool(entry)
        if tools.setdefault(tool.name, tool) is not tool:
            raise entry.refusal(f"a second tool is named '{one_line(tool.name, 80)}'. Rename or remove one.")
    return tuple(tools.values())


def _parse_tool(entry: Entry) -> Tool:
    raw = entry.value
    if isinstance(raw, dict) and isinstance(raw.get("function"), dict):
        return _parse_tool(replace(entry, value=raw["function"]))
    if not isinstance(raw, dict):
        raise entry.refusal("a tool should be an object with a name, a description and parameters.")
    if raw.get("type") not in (None, "function", "custom"):
        raise entry.refusal(
            f"a tool of type '{one_line(str(raw['type']), 60)}' is not a function. Remove it."
        )
    for key in raw:
        if key not in _KEYS + _UNSENT_KEYS:
            raise entry.refusal(f"unknown key '{one_line(key, 60)}' in a tool. {suggest(key, _KEYS)}")
    name, description = raw.get("name"), raw.get("description") or ""
    if not isinstance(name, str) or not name.strip():
        raise entry.refusal("a tool has no 'name'. Give it one, as text.")
    parameters: object = next((raw[key] for key in _SCHEMA_KEYS if raw.get(key) is not None), {})
    if not isinstance(description, str) or not isinstance(parameters, dict):
        cure = "Write its description as text, and its parameters as a JSON Schema object."
        raise entry.refusal(f"the tool '{one_line(name, 80)}' cannot be read. {cure}")
    if raw.get("strict") is True:
        log.warning("%s: the tool '%s' is sent without its 'strict' mode.", entry.path, one_line(name, 80))
    return Tool(name=name.strip(), description=description, parameters=parameters)
