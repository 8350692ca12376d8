"""A promptfoo row's reply."""

import json
from typing import Any, Literal

from evalkit.importers.documents import whole
from evalkit.importers.promptfoo.schema import Row
from evalkit.importers.scrubbing import LogScrubber
from evalkit.reading import too_deep
from evalkit.records import Reply, ToolCall

_STOPS: dict[str, Literal["truncated", "refused"]] = {"length": "truncated", "content_filter": "refused"}


def reply_of(row: Row, scrub: LogScrubber) -> Reply | None:
    output, tokens = row.response.output, row.response.token_usage
    if output is None:
        return None
    text, calls = _text_and_calls(output, scrub)
    return Reply(
        text=text,
        calls=calls,
        stop=_STOPS.get(row.response.finish_reason),
        # A label is an alias: the gate should notice when the provider behind it changes.
        model=scrub.text(row.provider.id) if row.provider.label else None,
        input_tokens=whole(tokens.prompt),
        output_tokens=whole(tokens.completion),
        cached_tokens=whole(tokens.cache_read) or None,
    )


def _text_and_calls(output: Any, scrub: LogScrubber) -> tuple[str, tuple[ToolCall, ...]]:
    """An output is text, a list of OpenAI's tool calls, a message with both, or any other JSON."""
    if isinstance(output, str):
        return scrub.text(output), ()
    output = scrub.json(output)
    text, calls = (
        (output.get("content"), output.get("tool_calls")) if isinstance(output, dict) else ("", output)
    )
    if calls and isinstance(calls, list) and all(_is_call(call) for call in calls):
        return str(text or ""), tuple(_call(call["function"], scrub) for call in calls)
    return json.dumps(output, ensure_ascii=False), ()


def _is_call(value: object) -> bool:
    return isinstance(value, dict) and isinstance(value.get("function"), dict) and "name" in value["function"]


def _call(function: dict[str, Any], scrub: LogScrubber) -> ToolCall:
    name, raw = str(function["name"]), function.get("arguments") or {}
    try:
        args = json.loads(raw) if isinstance(raw, str) else raw
    except (ValueError, RecursionError):
        args = None
    if isinstance(args, dict) and not too_deep(args):
        return ToolCall(name, scrub.json(args))
    return ToolCall(name, malformed=str(raw))
