"""A reply as lines, one for each message or call, with what differs from another reply marked."""

import json
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from evalkit.core.cases import Case
from evalkit.core.trials import ToolCall, Trial
from evalkit.reporting.diffs import Span, compared
from evalkit.suite.grading import wrong_argument

_PLACEHOLDER = "\0the differing argument\0"
_LONGEST_ARGUMENT = 200


class Line(NamedTuple):
    """A message or a call."""

    spans: list[Span]
    is_call: bool = False
    role: str = ""
    turn: int | None = None

    @property
    def label(self) -> str:
        return f"turn {self.turn}, {self.role}" if self.turn else self.role

    @property
    def text(self) -> str:
        return "".join(text for _, text in self.spans)


def lines_of(case: Case, trial: Trial) -> list[Line]:
    if (reply := trial.reply) is None:
        return []
    if reply.messages:
        return list(_transcript(reply.messages, [_user_messages(turn.input) for turn in case.turns]))
    wrong = wrong_argument(case, reply) if trial.outcome == "fail" else None
    lines = [Line([("", reply.text)])] if reply.text else []
    for position, call in enumerate(reply.calls):
        lines.append(
            Line(_call(call, wrong.difference.path if wrong and wrong.call == position else None), True)
        )
    return lines


def marked_against(lines: list[Line], others: list[Line], *, is_control: bool = False) -> Iterator[Line]:
    """Each line is set against the next of the others that has its turn, its role and its form."""
    rest: dict[object, list[str]] = {}
    for other in others:
        rest.setdefault(other[1:], []).append(other.text)
    for line in lines:
        twin = (rest.get(line[1:]) or [""]).pop(0)
        # The grader's own mark says more, unless the argument is so long that it needs comparing too.
        if any(mark and len(text) <= _LONGEST_ARGUMENT for mark, text in line.spans):
            yield line
        else:
            spans = compared(line.text, twin)[0] if is_control else compared(twin, line.text)[1]
            yield line._replace(spans=spans)


def input_text(asked: str | list[dict[str, Any]]) -> str:
    if isinstance(asked, str):
        return asked
    return "\n".join(f"{line.label}: {line.text}" for line in _transcript(asked, []))


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def _transcript(messages: Sequence[Any], user_messages_by_turn: list[int]) -> Iterator[Line]:
    ends, asked = list(accumulate(user_messages_by_turn)), 0
    for message in messages:
        role, content = str(message.get("role", "message")), message.get("content")
        asked += role == "user"
        turn = next((number for number, end in enumerate(ends, 1) if asked <= end), None)
        if content:
            yield Line([("", content if isinstance(content, str) else as_json(content))], False, role, turn)
        for call in message.get("tool_calls") or ():
            called = call.get("function") if isinstance(call, dict) else None
            text = (
                f"{called.get('name')}({called.get('arguments')})" if isinstance(called, dict) else str(call)
            )
            yield Line([("", text)], True, role, turn)


def _user_messages(asked: str | list[dict[str, Any]]) -> int:
    return 1 if isinstance(asked, str) else sum(message.get("role") == "user" for message in asked)


def _call(call: ToolCall, path: Sequence[str | int] | None) -> list[Span]:
    if call.malformed is not None:
        return [("", f"{call.tool}("), ("mark", call.malformed), ("", ")")]
    if path is None:
        return [("", f"{call.tool}({as_json(call.args) if call.args else ''})")]
    emptied, value = _taken_out(call.args, path)
    before, _, after = as_json(emptied).partition(as_json(_PLACEHOLDER))
    return [("", f"{call.tool}({before}"), ("mark", as_json(value)), ("", f"{after})")]


def _taken_out(value: Any, path: Sequence[str | int]) -> tuple[Any, Any]:
    """A copy with a placeholder at `path`, and what stood there. For a missing key, its object stands in."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    if not path or path[0] not in keys:
        return _PLACEHOLDER, value
    emptied = value.copy()
    emptied[path[0]], taken = _taken_out(value[path[0]], path[1:])
    return emptied, taken
