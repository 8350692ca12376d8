"""Turns the entries of a cases file and a tools file into cases and tools."""

import json
import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from evalkit.core.cases import Case, Tool, Turn, after_last_question
from evalkit.core.cells import result_of
from evalkit.core.errors import FileError
from evalkit.core.plaintext import one_line
from evalkit.core.reading import Spelt, suggest
from evalkit.suite.expectations.forms import EXPECT_KEYS, with_shared
from evalkit.suite.expectations.patterns import as_json, shorten

CASE_KEYS = (
    *("id", "input", "expect", "kind", "suite", "critical", "tools", "note"),
    *("metadata", "reference", "turns", "tool_results", "max_steps"),
)
_TURN_KEYS = ("input", "expect", "note")
_MOST_STEPS = 1000

JUDGE_CURE = (
    'To have a model compare replies with it, set judge = "Agrees with the reference" under [expect].'
)
_ROLES = ("system", "developer", "user", "assistant", "tool")
_TICKS = {"x": True, "on": True, "off": False, "": False}
_TEXT_CHECKS = ("equals", "contains", "not_contains")

log = logging.getLogger(__name__)

_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
_UNSENT_KEYS = ("type", "strict", "cache_control", "defer_loading", "title", "annotations", "outputSchema")
_KEYS = ("name", "description", *_SCHEMA_KEYS)


@dataclass(frozen=True, slots=True)
class Entry:
    path: Path
    line: int | None
    value: Any

    def __post_init__(self) -> None:
        # Such values parse, and would then be changed on their way to a run file or an API.
        try:
            json.dumps(self.value, allow_nan=False, ensure_ascii=False).encode()
        except UnicodeEncodeError:
            raise self.refusal("holds half of a \\u surrogate pair. Write the whole character.") from None
        except ValueError:
            raise self.refusal("holds NaN, or a number that is too large. Put it in quotes.") from None

    def refusal(self, problem: str) -> FileError:
        return FileError(self.path, problem, self.line)


def parse_case(entry: Entry, shared: dict[str, Any]) -> Case:
    """Every part but `expect` is checked here. `shared` is the config's `[expect]`."""
    raw = entry.value
    if not isinstance(raw, dict):
        raise entry.refusal(f"a case should be an object with an id, input and expect, not {_shown(raw)}.")
    _check_keys(entry, CASE_KEYS, "case")
    turns, expect = _turns(entry), _with_answers_as_text(raw.get("expect"))
    if shared and isinstance(expect, dict | None):
        expect = with_shared(expect or {}, shared)
    needed = {"id": raw.get("id"), "input": turns or raw.get("input"), "expect": turns or expect}
    for key, value in needed.items():
        if value is None:
            unchecked = key == "expect" and raw.get("reference") is not None
            cure = f"A 'reference' is no check. {JUDGE_CURE}" if unchecked else "Add it."
            raise entry.refusal(f"'{key}' is missing from this case. {cure}")
    if not isinstance(critical := parse_flag(raw.get("critical")), bool):
        raise _invalid(entry, "critical", "true or false")
    if not (case_id := _name(entry, "id", raw["id"])):
        raise entry.refusal("'id' is empty. Give the case a name that will not change.")
    if (steps := raw.get("max_steps")) is not None and not (type(steps) is int and 1 <= steps <= _MOST_STEPS):
        raise _invalid(entry, "max_steps", f"a whole number from 1 to {_MOST_STEPS:,}")
    if not isinstance(tools := raw.get("tools"), list | None):
        raise _invalid(entry, "tools", "a list of tool definitions")
    suites = raw["suite"] if isinstance(raw.get("suite"), list) else [raw.get("suite")]
    return Case(
        id=case_id,
        input="" if turns else _input(entry),
        expect=expect,
        kind=_name(entry, "kind", raw.get("kind")),
        suite=tuple(filter(None, (_name(entry, "suite", name) for name in suites))),
        critical=critical,
        tools=None if tools is None else parse_tools(replace(entry, value=tool) for tool in tools),
        metadata=_object(entry, "metadata", 'an object, such as {"plan": "pro"}') or {},
        reference=as_text(raw.get("reference")) or None,
        turns=turns,
        tool_results=_object(entry, "tool_results", "an object with a result for each tool's name"),
        max_steps=steps,
    )


def parse_flag(value: object) -> object:
    """True or false as people write them; any other value comes back as it is."""
    text = "" if value is None else str(value).strip().lower()
    return {"pass": True, "fail": False}.get(result_of(text) or "", _TICKS.get(text, value))


def as_text(value: object) -> str:
    """A dataset's answer, which may be a number, an object or several lines."""
    if isinstance(value, list) and all(isinstance(item, str | float) for item in value):
        return "\n".join(map(as_text, value)).strip()
    if isinstance(value, Spelt):
        return value.text
    return "" if value is None else value.strip() if isinstance(value, str) else as_json(value)


def _with_answers_as_text(expect: Any) -> Any:
    """`"contains": 4.50` looks for `4.50`."""

    def spelt(value: object) -> object:
        if isinstance(value, list):
            return list(map(spelt, value))
        return as_text(value) if isinstance(value, float) else value

    if not isinstance(expect, dict):
        return expect
    return {key: spelt(value) if key in _TEXT_CHECKS else value for key, value in expect.items()}


def _check_keys(entry: Entry, known: tuple[str, ...], noun: str) -> None:
    for key in entry.value:
        if key in EXPECT_KEYS:
            raise entry.refusal(f"unknown key '{key}' in a {noun}. Move it inside 'expect'.")
        if key not in known:
            raise entry.refusal(f"unknown key '{shorten(key, 60)}' in a {noun}. {suggest(key, known)}")


def _turns(entry: Entry) -> tuple[Turn, ...]:
    if (raw := entry.value.get("turns")) is None:
        return ()
    if not isinstance(raw, list) or not raw or not all(isinstance(turn, dict | str) for turn in raw):
        raise _invalid(entry, "turns", 'a list of {"input": ..., "expect": ...}')
    if entry.value.get("input") is not None:
        raise entry.refusal("has both 'input' and 'turns'. Make the input the first turn.")
    turns = []
    for number, turn in enumerate(raw, 1):
        part = replace(entry, value={"input": None} | (turn if isinstance(turn, dict) else {"input": turn}))
        try:
            _check_keys(part, _TURN_KEYS, "turn")
            turns.append(Turn(input=_input(part), expect=_with_answers_as_text(part.value.get("expect"))))
        except FileError as error:
            raise entry.refusal(f"turn {number}: {error.problem}") from None
    return tuple(turns)


def _object(entry: Entry, key: str, wanted: str) -> dict[str, Any] | None:
    if not isinstance(value := entry.value.get(key), dict | None):
        raise _invalid(entry, key, wanted)
    return value


def _name(entry: Entry, key: str, value: object) -> str:
    """A number counts as it was spelt."""
    if isinstance(value, dict | list | bool):
        raise _invalid(entry, key, "text. Put it in quotes")
    return as_text(value)


def _input(entry: Entry) -> str | list[dict[str, Any]]:
    value = entry.value["input"]
    if isinstance(value, str):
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
    # A chat log ends in the agent's own answer, which it is now to give afresh.
    answer = after_last_question(value) if value[-1]["role"] == "assistant" else ()
    if len(answer) == len(value):
        raise entry.refusal("'input' ends in the agent's message, and has none of the user's. Add one.")
    return value[: len(value) - len(answer)]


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
