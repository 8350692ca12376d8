"""Reads tool definitions: bare, or as written for OpenAI, Anthropic or MCP."""

import logging
from collections.abc import Iterable
from dataclasses import replace

from evalkit.plaintext import one_line
from evalkit.reading import suggest
from evalkit.records import Tool
from evalkit.suite.entries import Entry

log = logging.getLogger(__name__)

_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
_UNSENT_KEYS = ("type", "strict", "cache_control", "defer_loading", "title", "annotations", "outputSchema")
_KEYS = ("name", "description", *_SCHEMA_KEYS)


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
