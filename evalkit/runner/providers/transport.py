"""Calls a model's API, and reads the answer in whichever of the three wire formats."""

import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from evalkit.core import limits
from evalkit.core.cases import Case
from evalkit.core.faults import sort_response
from evalkit.core.trials import Reply, ToolCall
from evalkit.runner.providers.client import Client, encoded, open_client
from evalkit.runner.providers.endpoint import Endpoint, Request
from evalkit.runner.providers.wire import NATIVE, NoAnswer, Prompt, assistant_message

_MOST_KEPT = 16 * limits.MB
_NO_ANSWER = (NoAnswer, ValueError, LookupError, TypeError, AttributeError, RecursionError)
_CACHE_HEADERS = (
    "x-openrouter-cache-status",
    "cf-aig-cache-status",
    "helicone-cache",
    "x-portkey-cache-status",
)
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


class _Model:
    def __init__(self, endpoint: Endpoint, client: Client) -> None:
        self._endpoint, self._client = endpoint, client
        self._kept: dict[str, tuple[Case, Request, bytes]] = {}
        """Each case's first request, which most of its trials repeat."""
        self._kept_bytes = 0

    async def answer(self, case: Case, index: int) -> Reply:
        request, body = self._request(case)
        response, text = await self._client.post(body)
        reply = self._read(text, request) if response.status < 300 else None
        if reply is None:
            raise sort_response(response.status, text, response.headers)
        replayed = any("HIT" in response.headers.get(name, "").upper() for name in _CACHE_HEADERS)
        return replace(reply, replayed=True) if replayed else reply

    def _request(self, case: Case) -> tuple[Request, bytes]:
        if (kept := self._kept.get(case.id)) and kept[0] == case:
            return kept[1:]
        request = self._endpoint.request(case)
        body = encoded(request.body)
        if not kept and self._kept_bytes < _MOST_KEPT:
            self._kept[case.id] = case, request, body
            self._kept_bytes += len(body)
        return request, body

    def _read(self, text: str, request: Request) -> Reply | None:
        """Where more steps may follow, the reply's one message is what the next request has to carry."""
        try:
            body = json.loads(text)
            if body.get("error"):
                return None
            reply = self._endpoint.wire.read(body)
            silent = not (reply.text or reply.calls or reply.stop)
            if silent and reply.input_tokens == reply.output_tokens == 0:  # a gateway reached no model
                return None
            answer = _without_reasoning(reply.text, request.prompt)
            calls = tuple(ToolCall(request.names.own(c.tool), c.args, c.malformed) for c in reply.calls)
            if (answer, calls) != (reply.text, reply.calls):
                reply = replace(reply, text=answer, calls=calls)
            if not request.prompt.goes_on:
                return reply
            ids, native = self._endpoint.wire.echo(body)
            message = assistant_message(answer, zip(ids, calls, strict=True)) | {NATIVE: native}
            return replace(reply, messages=(message,))
        except _NO_ANSWER:
            return None


@asynccontextmanager
async def connect(endpoint: Endpoint, timeout: float) -> AsyncIterator[_Model]:
    async with open_client(endpoint.url, endpoint.headers(), timeout) as client:
        yield _Model(endpoint, client)


def _without_reasoning(text: str, prompt: Prompt) -> str:
    """The text, less any reasoning that opens it. Tags that the prompt asks for stay."""
    for opening, closing in _OPENED_BY_TEMPLATES:
        if closing in text and opening not in text:
            return _without_reasoning(opening + text, prompt).removeprefix(opening)
    while opened := _OPENING.match(text):
        closing = _REASONING[opening := opened[1].lower()]
        asked = repr([prompt.system, *(one for one in prompt.messages if one["role"] != "assistant")]).lower()
        if opening in asked or closing in asked:
            break
        closed = re.search(re.escape(closing), text, re.IGNORECASE)
        text = text[closed.end() :].lstrip() if closed else ""
    return text
