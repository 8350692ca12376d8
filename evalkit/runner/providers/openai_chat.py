"""OpenAI's Chat Completions, which vLLM, Ollama, OpenRouter and most other servers also speak."""

import re
import secrets

from evalkit.core.faults import Misbehaved
from evalkit.core.trials import Reply
from evalkit.runner.providers import wire
from evalkit.runner.providers.wire import NATIVE, Json, NoAnswer, Prompt, Stop, Wire

# Gateways pass on the words of the vendor behind them, in `finish_reason` or `native_finish_reason`.
_TRUNCATED = re.compile("length|max_(output_)?tokens|context_window")
_REFUSED = re.compile(
    "content_filter|safety|prohibited|blocklist|recitation|spii|refusal|guardrail|sensitive|language"
)
_MALFORMED = re.compile("malformed|unexpected_tool_call|too_many_tool_calls")
_FAILED = re.compile("error|abort|cancel|timeout|insufficient_system_resource")
_ENDED = re.compile("stop|eos|end|complete|^none$")
_PASSED_BACK = (
    "content",
    "reasoning",
    "reasoning_content",
    "reasoning_details",
    "thinking_blocks",
    "extra_content",
)


def _write(prompt: Prompt) -> Json:
    system = [{"role": "system", "content": prompt.system}] if prompt.system else []
    body: Json = {"messages": system + [message.get(NATIVE, message) for message in prompt.messages]}
    if prompt.tools:
        body["tools"] = [
            {"type": "function", "function": wire.describe(tool, "parameters")} for tool in prompt.tools
        ]
    if prompt.forced:
        body["tool_choice"] = {"type": "function", "function": {"name": prompt.forced}}
    return body


def _read(body: Json) -> Reply:
    choice = body["choices"][0]
    stop = _stop(choice)
    message = (choice.get("message") or {}) if stop else choice["message"]
    functions = [call["function"] for call in _calls(message)]
    return Reply(
        text=wire.text_of(message.get("refusal") or message.get("content")),
        calls=tuple(wire.read_call(function["name"], function.get("arguments")) for function in functions),
        stop="refused" if message.get("refusal") else stop,
        model=wire.label(body, "model"),
        id=wire.label(body, "id"),
        **wire.openai_usage(body.get("usage"), "prompt", "completion"),
    )


def _stop(choice: Json) -> Stop | None:
    finish = str(choice.get("finish_reason"))
    said = f"{finish} {choice.get('native_finish_reason') or ''}".strip()
    message = choice.get("message") or {}
    empty = not (message.get("content") or message.get("refusal") or _calls(message))
    if said in ("stop", "tool_calls") and not (empty or choice.get("error")):
        return None
    if _MALFORMED.search(lower := said.lower()) or (empty and said == "tool_calls"):
        raise Misbehaved("malformed arguments", f"The model's call could not be read: {said}")
    if _REFUSED.search(lower):
        return "refused"
    if choice.get("error") or _FAILED.search(finish.lower()):
        raise NoAnswer
    if _TRUNCATED.search(lower):
        return "truncated"
    if empty and not _ENDED.search(finish.lower()):  # silence for an unknown cause must not pass `calls: []`
        raise NoAnswer
    return None


def _calls(message: Json) -> list[Json]:
    older = [{"function": message["function_call"]}] if message.get("function_call") else []
    return message.get("tool_calls") or older


def _echo(body: Json) -> tuple[list[str], Json]:
    message = body["choices"][0].get("message") or {}
    calls = [
        {"type": "function", **call, "id": call.get("id") or f"call_{secrets.token_hex(8)}"}
        for call in _calls(message)
    ]
    kept = {key: message[key] for key in _PASSED_BACK if message.get(key) is not None}
    blank: Json = {"content": None, "tool_calls": calls} if calls else {"content": ""}
    return [call["id"] for call in calls], {"role": "assistant", **blank, **kept}


WIRE = Wire(
    base_url="https://api.openai.com/v1",
    url_variable="OPENAI_BASE_URL",
    path="/chat/completions",
    key_variable="OPENAI_API_KEY",
    headers={},
    write=_write,
    read=_read,
    echo=_echo,
)
