"""Anthropic's Messages API."""

import json

from evalkit.core.faults import Misbehaved
from evalkit.core.trials import Reply
from evalkit.runner.providers import wire
from evalkit.runner.providers.wire import NATIVE, Json, NoAnswer, Prompt, Stop, Unsendable, Wire

MAX_TOKENS = 4096
"""The API requires a limit. `params.max_tokens` replaces this one."""

_SYSTEM_ROLES = ("system", "developer")
_STOPS: dict[str | None, Stop] = {
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "pause_turn": "truncated",
    "refusal": "refused",
}


def _write(prompt: Prompt) -> Json:
    system = [prompt.system] if prompt.system else []
    turns: list[Json] = []
    for message in prompt.messages:
        if message["role"] in _SYSTEM_ROLES and not turns:
            system.append(wire.text_of(message["content"]))
            continue
        turn = _turn(message)
        if NATIVE in message and not turn["content"]:  # the API refuses the empty answers that it gives
            continue
        if turns and turns[-1]["role"] == turn["role"]:  # the results of parallel calls belong in one turn
            turn["content"] = _blocks(turns.pop()["content"]) + _blocks(turn["content"])
        turns.append(turn)
    _check_system_turns(turns)
    body: Json = {"max_tokens": MAX_TOKENS, "messages": turns}
    if system:
        body["system"] = "\n\n".join(system)
    if prompt.tools:  # a forced one is only offered, since models that always think refuse `tool_choice`
        body["tools"] = [wire.describe(tool, "input_schema") for tool in prompt.tools]
    return body


def _check_system_turns(turns: list[Json]) -> None:
    roles = [turn["role"] for turn in turns]
    for before, role, after in zip(roles, roles[1:], [*roles[2:], "assistant"], strict=False):
        if role == "system" and (before, after) != ("user", "assistant"):
            raise Unsendable(
                "is a system message where Anthropic's API takes none. Put it first, "
                "or between a user's message and the assistant's answer."
            )


def _turn(message: Json) -> Json:
    role, content = message["role"], message.get("content")
    if NATIVE in message:
        return {"role": role, "content": message[NATIVE]}
    if role in _SYSTEM_ROLES:
        return {"role": "system", "content": wire.text_of(content)}
    if role == "tool":
        content = _blocks(content) if isinstance(content, list) else content or ""
        result = {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": content}
        return {"role": "user", "content": [result]}
    uses = [_tool_use(call["id"], **call["function"]) for call in message.get("tool_calls") or ()]
    plain = isinstance(content, str) and not uses
    return {"role": role, "content": content if plain else _blocks(content) + uses}


def _tool_use(call_id: str, name: str, arguments: str) -> Json:
    return {"type": "tool_use", "id": call_id, "name": name, "input": json.loads(arguments or "{}")}


def _blocks(content: str | list[Json] | None) -> list[Json]:
    if isinstance(content, list):
        return [_image(part["image_url"]["url"]) if part["type"] == "image_url" else part for part in content]
    return [{"type": "text", "text": content}] if content else []


def _image(url: str) -> Json:
    media_type, inline, data = url.removeprefix("data:").partition(";base64,")
    encoded = {"type": "base64", "media_type": media_type, "data": data}
    return {"type": "image", "source": encoded if inline else {"type": "url", "url": url}}


def _read(body: Json) -> Reply:
    content, usage = body["content"], body.get("usage")
    if body.get("stop_reason") == "schema_enforcement_failed":
        raise Misbehaved("malformed arguments", f"The output broke its schema: {json.dumps(content)}")
    if not content and body.get("stop_reason") not in (*_STOPS, "end_turn", "stop_sequence", None):
        raise NoAnswer
    uses = (block for block in content if block["type"] == "tool_use")
    fresh, cached = wire.tokens(usage, "input_tokens"), wire.tokens(usage, "cache_read_input_tokens")
    written = wire.tokens(usage, "cache_creation_input_tokens")
    return Reply(
        text=wire.text_of(content),
        calls=tuple(wire.read_call(use["name"], use.get("input")) for use in uses),
        stop=_STOPS.get(body.get("stop_reason")),
        model=wire.label(body, "model"),
        id=wire.label(body, "id"),
        input_tokens=None if fresh is None else fresh + (cached or 0) + (written or 0),
        output_tokens=wire.tokens(usage, "output_tokens"),
        cached_tokens=cached,
        cache_write_tokens=written,
    )


def _echo(body: Json) -> tuple[list[str], list[Json]]:
    """Thinking blocks are signed, and have to go back as they came."""
    blocks = [block for block in body["content"] if block["type"] != "text" or block["text"].strip()]
    return [block["id"] for block in blocks if block["type"] == "tool_use"], blocks


WIRE = Wire(
    base_url="https://api.anthropic.com",
    url_variable="ANTHROPIC_BASE_URL",
    path="/v1/messages",
    key_variable="ANTHROPIC_API_KEY",
    headers={"anthropic-version": "2026-10-21"},
    write=_write,
    read=_read,
    echo=_echo,
)
