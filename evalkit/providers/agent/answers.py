"""Reads what an agent returned as a reply."""

from collections.abc import Mapping
from dataclasses import replace

from evalkit import limits
from evalkit.providers.base import Misbehaved
from evalkit.providers.wire import read_call
from evalkit.records import Reply, ToolCall

_ALLOWED = 'Return text, a {"tool", "args"} dict, a list of those, or an evalkit.Reply.'


def as_reply(answer: object) -> Reply:
    """A reply made of plain JSON values, whatever the agent put in it."""
    if isinstance(answer, Reply):
        _check_fields(answer)
        reply = replace(answer, calls=tuple(map(_as_call, _as_list(answer.calls))))
    else:
        parts = _as_list(answer)
        text = "\n".join(part for part in parts if isinstance(part, str))
        reply = Reply(text, tuple(_as_call(part) for part in parts if not isinstance(part, str)))
    if len(reply.text) + len(repr(reply.calls)) > limits.REPLY_BYTES:
        raise Misbehaved("reply too large", f"The limit is {limits.REPLY_BYTES // limits.MB} MB.")
    return reply


def _as_list(value: object) -> list[object]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _as_call(call: object) -> ToolCall:
    if isinstance(call, ToolCall):
        if isinstance(call.malformed, str) and isinstance(call.tool, str):
            return ToolCall(call.tool, malformed=call.malformed)
        call = {"tool": call.tool, "args": call.args}
    if not isinstance(call, Mapping):
        raise _unreadable(f"The agent returned {'None' if call is None else f'a {type(call).__name__}'}.")
    if not isinstance(call.get("tool"), str) or ("args" not in call and len(call) > 1):
        raise _unreadable(f"The agent returned a dict with the keys {list(call)}.")
    try:
        return read_call(call["tool"], call.get("args"))
    except (TypeError, ValueError, RecursionError) as error:
        return ToolCall(call["tool"], malformed=f"not JSON values: {error}")


def _check_fields(reply: Reply) -> None:
    """A dataclass takes anything, and the run file must stay readable."""
    counts = {name: getattr(reply, name) for name in ("input_tokens", "output_tokens", "cached_tokens")}
    sound = {
        "text": isinstance(reply.text, str),
        "stop": reply.stop in (None, "truncated", "refused"),
        "model": isinstance(reply.model, str | None),
        **{name: count is None or (type(count) is int and count >= 0) for name, count in counts.items()},
    }
    for name in sound:
        if not sound[name]:
            raise Misbehaved("unreadable answer", f"The Reply's `{name}` cannot be {getattr(reply, name)!r}.")


def _unreadable(problem: str) -> Misbehaved:
    return Misbehaved("unreadable answer", f"{problem} {_ALLOWED}")
