"""What the wire formats share: the request before it takes an API's shape, and the reading of replies."""

import json
import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from evalkit.core.cases import Case, Tool, digest
from evalkit.core.reading import too_deep
from evalkit.core.trials import Reply, ToolCall, billed_tokens

Json = dict[str, Any]
Stop = Literal["truncated", "refused"]

NATIVE = "_native"
"""A key of an assistant's message: the answer in its API's own shape, which goes back unchanged."""

_LONGEST = 64
_REFUSED = re.compile(r"[^A-Za-z0-9_-]")
_REASONING = {
    **{f"<{tag}>": f"</{tag}>" for tag in ("think", "thinking", "thought", "reasoning", "seed:think")},
    "[think]": "[/think]",
    "◁think▷": "◁/think▷",
    "<|start_thinking|>": "<|end_thinking|>",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis": "<|channel|>final<|message|>",
}
"""How models open and close their reasoning, which a server with no parser for it leaves in the text."""
_OPENING = re.compile(rf"\s*({'|'.join(map(re.escape, _REASONING))})", re.IGNORECASE | re.ASCII)
_OPENED_BY_TEMPLATES = (("<think>", "</think>"), ("[THINK]", "[/THINK]"))


@dataclass(frozen=True, slots=True, kw_only=True)
class Prompt:
    """One case as the model sees it. Messages are in the Chat Completions form, and names are as sent."""

    system: str | None
    messages: list[Json]
    tools: list[Tool]
    goes_on: bool = False
    """Whether the answer may be sent back, in a later step."""
    forced: str | None = None
    """A tool that the model has to call, where the API can be told so."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Wire:
    """One API's address and shapes."""

    base_url: str
    url_variable: str
    """Replaces `base_url`, as it does in the vendor's SDK."""
    path: str
    key_variable: str
    headers: Mapping[str, str]
    write: Callable[[Prompt], Json]
    """The request's body, less the model and the sampling settings."""
    read: Callable[[Json], Reply]
    """Raises `NoAnswer`, or a lookup or type error, for a body that holds no answer."""
    echo: Callable[[Json], tuple[list[str], Any]]
    """The ids of an answer's calls, and what `write` finds under `NATIVE` in the next step."""


class NoAnswer(Exception):
    """A well-formed body says that the model did not get to answer."""


class Unsendable(Exception):
    """This API cannot take a message as it stands. The words follow "A message of case X"."""


def describe(tool: Tool, schema_key: str) -> Json:
    """A tool's name, description and schema. The APIs want an object's schema even for no arguments."""
    described = {"description": tool.description} if tool.description else {}
    schema = {"type": "object", "properties": {}} | tool.parameters
    return {"name": tool.name, **described, schema_key: schema}


def read_call(name: object, arguments: object) -> ToolCall:
    """A call whose arguments came as JSON text or as a value. Anything but one object is kept, unrepaired."""
    if not isinstance(name, str):
        raise TypeError("a call has no name")
    if arguments is None or arguments == "":  # how some servers write a call without arguments
        return ToolCall(name)
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    try:
        args = _ARGUMENTS.decode(text)
    except (ValueError, RecursionError):
        args = None
    if not isinstance(args, dict) or too_deep(args):
        return ToolCall(name, malformed=text)
    return ToolCall(name, args)


def text_of(content: str | list[Json] | None) -> str:
    """A message's text, which may come in parts among others."""
    if isinstance(content, str):
        return content
    return "".join(part["text"] for part in content or () if part["type"] in ("text", "output_text"))


def without_reasoning(text: str, prompt: Prompt) -> str:
    """The text, less any reasoning that opens it. Tags that the prompt asks for stay."""
    for opening, closing in _OPENED_BY_TEMPLATES:
        if closing in text and opening not in text:
            return without_reasoning(opening + text, prompt).removeprefix(opening)
    while opened := _OPENING.match(text):
        closing = _REASONING[opening := opened[1].lower()]
        asked = repr([prompt.system, *(one for one in prompt.messages if one["role"] != "assistant")]).lower()
        if opening in asked or closing in asked:
            break
        closed = re.search(re.escape(closing), text, re.IGNORECASE)
        text = text[closed.end() :].lstrip() if closed else ""
    return text


def tokens(usage: Any, *path: str) -> int | None:
    """A count in a reply's `usage`. Servers leave out any part of it, and that is no fault."""
    for key in path:
        usage = usage.get(key) if isinstance(usage, dict) else None
    return usage if type(usage) is int and usage >= 0 else None


def openai_usage(usage: Any, sent: str, written: str) -> dict[str, Any]:
    """`Reply`'s counts of tokens, given what one of OpenAI's two APIs calls the input and the output."""
    details = f"{sent}_tokens_details"
    counts = {
        "input_tokens": tokens(usage, f"{sent}_tokens"),
        "output_tokens": tokens(usage, f"{written}_tokens"),
        "reasoning_tokens": tokens(usage, f"{written}_tokens_details", "reasoning_tokens"),
        "total_tokens": tokens(usage, "total_tokens"),
        # DeepSeek, and gateways to Anthropic, have names of their own.
        "cached_tokens": tokens(usage, "prompt_cache_hit_tokens") or tokens(usage, details, "cached_tokens"),
        "cache_write_tokens": tokens(usage, "cache_creation_input_tokens")
        or tokens(usage, details, "cache_write_tokens"),
    }
    return billed_tokens(counts)


def label(body: Json, key: str) -> str | None:
    return text if isinstance(text := body.get(key), str) and text else None


def assistant_message(text: str, calls: Iterable[tuple[str, ToolCall]] = ()) -> Json:
    """An answer as a transcript holds it. Each call comes with its id."""
    made = [
        {"id": name, "type": "function", "function": {"name": call.tool, "arguments": _arguments(call)}}
        for name, call in calls
    ]
    if not made:
        return {"role": "assistant", "content": text}
    return {"role": "assistant", "content": text or None, "tool_calls": made}


def tool_message(call_id: str | None, result: object) -> Json:
    """A scripted result. It is sent as JSON, unless it is text, or a message's parts with an image."""
    kinds = (
        [part.get("type") for part in result if isinstance(part, dict)] if isinstance(result, list) else []
    )
    content = (
        result if isinstance(result, str) or "image_url" in kinds else json.dumps(result, ensure_ascii=False)
    )
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def as_messages(sent: str | list[Json]) -> list[Json]:
    return [{"role": "user", "content": sent}] if isinstance(sent, str) else sent


def first_turn(case: Case) -> Case:
    """A case as its first call has it."""
    return replace(case, input=as_messages(case.turns[0].input)) if case.turns else case


def _arguments(call: ToolCall) -> str:
    return json.dumps(call.args, ensure_ascii=False) if call.malformed is None else call.malformed


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a JSON number")
    return number


_ARGUMENTS = json.JSONDecoder(parse_constant=_finite, parse_float=_finite)


class ToolNames:
    """`math.gcd` travels as `math_gcd`. A name that is then too long, or taken, ends in a hash."""

    def __init__(self, names: Iterable[str]) -> None:
        unique = set(names)
        refused = {name for name in unique if len(name) > _LONGEST or _REFUSED.search(name)}
        self._own = {name: name for name in unique - refused}
        for name in sorted(refused):
            sent = _REFUSED.sub("_", name)
            while len(sent) > _LONGEST or sent in self._own:
                suffix = f"_{digest([name, sent])}"
                sent = sent[: _LONGEST - len(suffix)] + suffix
            self._own[sent] = name
        self._sent = {own: sent for sent, own in self._own.items()}

    def sent(self, name: str) -> str:
        return self._sent[name]

    def own(self, sent: str) -> str:
        """A name that the model made up is left as it is."""
        return self._own.get(sent, sent)
