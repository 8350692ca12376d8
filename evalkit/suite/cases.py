"""Turns one entry of a cases file into a Case."""

from dataclasses import replace
from typing import Any

from evalkit.errors import FileError
from evalkit.expectations.forms import EXPECT_KEYS
from evalkit.expectations.patterns import as_json, shorten
from evalkit.reading import suggest
from evalkit.records import Case, Tool
from evalkit.suite.entries import Entry
from evalkit.suite.tools import parse_tools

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
