"""Reads what the user's own agent answered, whether a function, a command or a service gave it."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, replace
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, StrictBool, StrictStr, ValidationError

from evalkit.core import limits
from evalkit.core.cases import Case, after_last_question
from evalkit.core.faults import Misbehaved, too_large
from evalkit.core.reading import too_deep
from evalkit.core.trials import Reply, ToolCall
from evalkit.runner.providers.wire import Json, as_messages, assistant_message, read_call

REPLY_KEYS = tuple(part.name for part in fields(Reply) if part.name != "turns")

# As evalkit, OpenAI, Anthropic, LangChain and the AI SDK spell a call.
_TOOL_KEYS = ("tool", "name", "toolName")
_ARGS_KEYS = ("args", "arguments", "input")
_CALL_BLOCK = re.compile(r"(server_|mcp_)?tool_use|(function|mcp|tool)[_-]call")
_CALL_KEYS = ("toolUse", "functionCall", "function_call")
"""Bedrock and Gemini give a block no type, and keep its call under one of these."""
_ALLOWED = 'Give text, a {"tool", "args"} dict, a list of those, or an evalkit.Reply.'


class _Stated(BaseModel):
    """A dataclass takes anything, and the run file must stay readable. Counts may be numpy's, or 3.0."""

    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)

    stop: Literal["truncated", "refused", "too many steps"] | None = None
    model: StrictStr | None = None
    id: StrictStr | None = None
    replayed: StrictBool = False
    cost: Annotated[float, Field(ge=0)] | None = None
    input_tokens: NonNegativeInt | None = None
    output_tokens: NonNegativeInt | None = None
    cached_tokens: NonNegativeInt | None = None
    cache_write_tokens: NonNegativeInt | None = None


def as_reply(answer: object, case: Case) -> Reply:
    """A function's result as a reply of plain JSON values, whatever the agent put in it."""
    if isinstance(answer, Reply):
        return reply_of({name: getattr(answer, name) for name in REPLY_KEYS}, case)
    parts = _as_list(answer)
    text = "\n".join(part for part in parts if isinstance(part, str))
    return reply_of({"text": text, "calls": [part for part in parts if not isinstance(part, str)]}, case)


def reply_of(stated: Json, case: Case) -> Reply:
    """The reply that has these of `Reply`'s keys. None stands for a key that is left out."""
    stated = {name: value for name, value in stated.items() if value is not None}
    try:
        known = _Stated.model_validate(stated)
    except ValidationError as error:
        first = error.errors()[0]
        raise _unreadable(f"The Reply's `{first['loc'][0]}` cannot be {first['input']!r}.") from None
    calls = tuple(map(_as_call, _as_list(stated.get("calls", ()))))
    messages = _as_transcript(stated.get("messages"))
    text = stated.get("text", "" if calls or messages or known.stop else None)
    if not isinstance(text, str):
        raise _unreadable(f"The Reply's `text` cannot be {text!r}.")
    if len(text) + len(repr((calls, messages))) > limits.REPLY_BYTES:
        raise too_large()
    reply = Reply(text, calls, messages=messages, **vars(known))
    return _with_calls_of_transcript(reply, case) if messages else reply


def read_output(text: str, case: Case) -> Reply:
    """A command's output, or a service's: plain text, or a JSON object with `Reply`'s keys."""
    text = text.strip()
    # A library's banner may come first, and the calls would go unseen if the whole were taken for text.
    stated = reply_keys_in(json_in(text)) or reply_keys_in(json_in(text.rpartition("\n")[2]))
    return reply_of(stated or {"text": text}, case)


def json_in(text: str) -> Any:
    """None where the text is not JSON."""
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return None


def reply_keys_in(value: object) -> Json | None:
    """None for JSON that is itself the answer, as a classifier's is."""
    if value and all(isinstance(one, dict) and one.keys() == {"tool", "args"} for one in _as_list(value)):
        return {"calls": value}
    if not isinstance(value, dict) or not value.keys() & {"text", "calls", "messages"}:
        return None
    if "calls" not in value and (others := [key for key in value if re.search("(?i)tool.?(call|use)", key)]):
        raise _unreadable(f"The reply has the key '{others[0]}'. Its calls are read only from `calls`.")
    return value


def _with_calls_of_transcript(reply: Reply, case: Case) -> Reply:
    """Calls that only the transcript shows were still made, and `never_calls` has to see them."""
    if reply.calls:
        return reply
    given = after_last_question(as_messages(case.input))
    own = (message for message in after_last_question(reply.messages) if message not in given)
    made = (call["function"] for message in own for call in message.get("tool_calls") or ())
    return replace(reply, calls=tuple(read_call(one["name"], one.get("arguments")) for one in made))


def _as_transcript(messages: object) -> tuple[Json, ...]:
    """An SDK's own message objects may be among them, as they are in most tool loops."""
    if not messages:
        return ()
    try:
        text = json.dumps(messages, allow_nan=False, default=lambda one: one.model_dump(exclude_none=True))
        plain = [message for item in json.loads(text) for message in _in_chat_form(item)]
        called = [call["function"]["name"] for message in plain for call in message.get("tool_calls") or ()]
        names = [*called, *(message["role"] for message in plain)]
        if all(isinstance(name, str) for name in names) and not too_deep(plain):
            return tuple(plain)
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError):
        pass
    cure = 'Give a list of chat messages, such as {"role": "assistant", "content": "Hello"}.'
    raise _unreadable(f"The Reply's `messages` are no transcript. {cure}")


def _in_chat_form(item: Json) -> list[Json]:
    """Anthropic keeps calls and their results in a message's blocks, and Responses in items of their own."""
    blocks = next((item[key] for key in ("content", "parts") if isinstance(item.get(key), list)), [item])
    calls, results, others = [], [], []
    for block in (block for block in blocks if isinstance(block, dict)):
        kind, inner = block.get("type", ""), next(filter(None, map(block.get, _CALL_KEYS)), None)
        if inner or _CALL_BLOCK.fullmatch(kind):
            calls.append(
                (block.get("call_id") or block.get("id", ""), _as_call({"input": None} | (inner or block)))
            )
        elif kind in ("tool_result", "function_call_output"):
            name, result = (
                block.get("tool_use_id", block.get("call_id")),
                block.get("content", block.get("output")),
            )
            results.append({"role": "tool", "tool_call_id": name, "content": result})
        elif "toolResult" in block or "functionResponse" in block:  # from the user, yet no new question
            results.append({"role": "tool", "content": json.dumps(block)})
        elif kind in ("text", "output_text"):
            others.append(block["text"])
    if calls and not item.get("tool_calls"):
        return [assistant_message("".join(others), calls)]
    if item.get("role") == "assistant" and others:  # so that `not_contains` reads it
        return [item | {"content": "".join(others)}]
    return results or ([] if item.get("type") == "reasoning" else [item])


def _as_list(value: object) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _as_call(call: object) -> ToolCall:
    if isinstance(call, ToolCall):
        if isinstance(call.malformed, str) and isinstance(call.tool, str):
            return ToolCall(call.tool, malformed=call.malformed)
        call = {"tool": call.tool, "args": call.args}
    if not isinstance(call, Mapping):
        kind = "None" if call is None else f"a {type(call).__name__}"
        raise _unreadable(f"The agent returned {kind}. {_ALLOWED}")
    call = call["function"] if isinstance(call.get("function"), Mapping) else call
    tool = next((call[key] for key in _TOOL_KEYS if key in call), None)
    args = [call[key] for key in _ARGS_KEYS if key in call]
    if not isinstance(tool, str) or not (args or call.keys() == {"tool"}):
        raise _unreadable(f"The agent returned a dict with the keys {list(call)}. {_ALLOWED}")
    try:
        return read_call(tool, args[0] if args else None)
    except (TypeError, ValueError, RecursionError) as error:
        return ToolCall(tool, malformed=f"not JSON values: {error}")


def _unreadable(problem: str) -> Misbehaved:
    return Misbehaved("unreadable answer", problem)
