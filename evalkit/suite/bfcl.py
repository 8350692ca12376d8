"""Reads the Berkeley Function Calling Leaderboard's files as they are published."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from evalkit.core.plaintext import one_line
from evalkit.suite.cases import Entry
from evalkit.suite.expectations.bfcl import OMITTED, TYPES
from evalkit.suite.files import read_items

_SCHEMA_TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}
_OTHER_RULES = re.compile(r"java|multi_turn|memory|web_search|(?<!ir)relevance|^(exec|rest|sql|chatable)")


def is_bfcl(entry: Entry) -> bool:
    raw = entry.value
    if not isinstance(raw, dict) or "expect" in raw:
        return False
    return set(raw) == {"id", "ground_truth"} or (isinstance(raw.get("question"), list) and "function" in raw)


def from_bfcl(entries: Iterable[Entry], path: Path) -> Iterator[Entry]:
    """Each question as an ordinary case, with its answer from `possible_answer/` beside the file."""
    answers_path = path.parent / "possible_answer" / path.name
    answers = _read_answers(answers_path) if answers_path.exists() else {}
    for entry in entries:
        case_id, messages, functions = _parts(entry)
        tools = [_tool(function) for function in functions]
        category = _category(case_id)
        if "irrelevance" in category:
            calls = []
        elif case_id in answers:
            calls = _expected_calls(answers[case_id], tools)
        else:
            cure = "Add it there." if answers else "Copy BFCL's possible_answer folder beside this file."
            raise entry.refusal(f"'{one_line(case_id, 80)}' has no answer in {answers_path}. {cure}")
        case = {
            "id": case_id,
            "kind": category,
            "input": messages,
            "tools": tools,
            "expect": {"calls": calls},
        }
        yield replace(entry, value=case)


def _category(case_id: str) -> str:
    return re.sub(r"_[\d-]+$", "", case_id)


def _parts(entry: Entry) -> tuple[str, list[Any], list[dict[str, Any]]]:
    match entry.value:
        case {"ground_truth": _}:
            raise entry.refusal("holds BFCL's answers. Name the file of questions, one folder up.")
        case {"id": str(case_id)} if _OTHER_RULES.search(_category(case_id)):
            raise entry.refusal(
                f"BFCL's category '{one_line(_category(case_id), 60)}' has rules that evalkit lacks. Use a "
                "single-turn Python one: simple, multiple, parallel, parallel_multiple or irrelevance."
            )
        case {"id": str(case_id), "question": [list(messages)], "function": list(functions)}:
            if all(isinstance(function, dict) for function in functions):
                return case_id, messages, functions
    raise entry.refusal(
        "a BFCL case should have an 'id', a 'question' of one turn and a list under 'function'."
    )


def _read_answers(path: Path) -> dict[str, Entry]:
    answers: dict[str, Entry] = {}
    for entry in read_items(path, ["id"]):
        match entry.value:
            case {"id": str(case_id), "ground_truth": list(calls)}:
                if case_id in answers:
                    raise entry.refusal(f"repeats the id on line {answers[case_id].line}. Keep one.")
                answers[case_id] = replace(entry, value=calls)
            case _:
                raise entry.refusal("a BFCL answer should have an 'id' and a list under 'ground_truth'.")
    return answers


def _tool(function: dict[str, Any]) -> dict[str, Any]:
    kept = {key: function.get(key) for key in ("name", "description")}
    return kept | {"parameters": _json_schema(function.get("parameters"))}


def _json_schema(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return schema
    converted = dict(schema)
    if isinstance(kind := schema.get("type"), str):
        converted["type"] = _SCHEMA_TYPES.get(kind, kind)
    if isinstance(properties := schema.get("properties"), dict):
        converted["properties"] = {name: _json_schema(part) for name, part in properties.items()}
    return converted | {
        key: _json_schema(schema[key]) for key in ("items", "additionalProperties") if key in schema
    }


def _expected_calls(answer: Entry, tools: list[dict[str, Any]]) -> list[dict[str, Any]]:
    calls = []
    for call in answer.value:
        match list(call.items()) if isinstance(call, dict) else None:
            case [(name, dict(arguments))] if all(
                isinstance(allowed, list) for allowed in arguments.values()
            ):
                schema = next((tool["parameters"] for tool in tools if tool["name"] == name), None)
                calls.append({"tool": name, "args": _expected_arguments(arguments, schema)})
            case _:
                raise answer.refusal("each call should be written as {tool: {argument: [allowed values]}}.")
    return calls


def _expected_arguments(arguments: dict[str, list[Any]], schema: Any) -> dict[str, Any]:
    required = _at(schema, "required")
    expected = {}
    for name, allowed in arguments.items():
        optional = OMITTED in allowed and not (isinstance(required, list) and name in required)
        kind, items = (_at(schema, "properties", name, *keys) for keys in (["type"], ["items", "type"]))
        if kind is None and optional:
            continue  # BFCL refuses an argument that the schema lacks.
        rule = {"type": kind if str(kind) in TYPES else "string", "allowed": allowed}
        value = {"$bfcl": rule | ({"items": items} if kind == "array" and items else {})}
        expected[name] = {"$optional": value} if optional else value
    return expected


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
