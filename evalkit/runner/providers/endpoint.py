"""Calls a model's API, in whichever of the three wire formats."""

import json
import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial

from evalkit.core import limits
from evalkit.core.cases import Case
from evalkit.core.config import Config, Judge
from evalkit.core.errors import EvalkitError
from evalkit.core.faults import sort_response
from evalkit.core.plaintext import one_line
from evalkit.core.runs import Setup
from evalkit.core.trials import Reply, ToolCall
from evalkit.runner.providers.access import WIRES, headers_for, web_address
from evalkit.runner.providers.agent import Agent, Provider
from evalkit.runner.providers.client import Client, encoded, open_client
from evalkit.runner.providers.wire import (
    NATIVE,
    Json,
    NoAnswer,
    Prompt,
    ToolNames,
    Unsendable,
    as_messages,
    assistant_message,
    without_reasoning,
)

log = logging.getLogger(__name__)

_SAMPLING = ("temperature", "top_p", "top_k")
_RESERVED_PARAMS = ("model", "messages", "input", "stream")
_MOST_KEPT = 16 * limits.MB
_NO_ANSWER = (NoAnswer, ValueError, LookupError, TypeError, AttributeError, RecursionError)
_CACHE_HEADERS = (
    "x-openrouter-cache-status",
    "cf-aig-cache-status",
    "helicone-cache",
    "x-portkey-cache-status",
)
_tool_names = lru_cache(maxsize=256)(ToolNames)


@dataclass(frozen=True, slots=True)
class Request:
    body: Json
    prompt: Prompt
    names: ToolNames


class Endpoint:
    """One model behind one API. Only `open` connects, so a dry run can show what would be sent.

    Args:
        access: The address, the key, the headers and the parameters, which a `Setup` holds only with
            their keys hidden.
        forced: A tool that the model has to call.
    """

    def __init__(
        self, model: str, setup: Setup, access: Config | Judge, *, forced: str | None = None
    ) -> None:
        self.wire = WIRES[setup.provider]
        stated = access.base_url or os.environ.get(self.wire.url_variable, "").strip() or self.wire.base_url
        self._base = web_address(stated, "`base_url`" if access.base_url else self.wire.url_variable)
        self._model, self._setup, self._access, self._forced = model, setup, access, forced
        self._kept: dict[str, tuple[Case, Request, bytes]] = {}
        """Each case's first request, which most of its trials repeat."""
        self._kept_bytes = 0
        for name in _RESERVED_PARAMS:
            if access.params.get(name):
                raise EvalkitError(f"`params` sets `{name}`, which evalkit has to set itself. Remove it.")

    @property
    def is_vendors(self) -> bool:
        return self._base.geturl() == self.wire.base_url

    @property
    def address(self) -> str:
        """The URL without credentials or query, fit to show."""
        root = self._base.path.rstrip("/").removesuffix(self.wire.path)
        if self.wire.path.startswith("/v1/"):
            root = root.removesuffix("/v1")
        return f"{self._base.scheme}://{self._base.netloc.rpartition('@')[2]}{root}{self.wire.path}"

    def headers(self) -> dict[str, str]:
        return headers_for(self._base, self._setup.provider, self._access, self.wire.headers)

    def request(self, case: Case) -> Request:
        try:
            prompt, names = self._prompt(case)
            body = {"model": self._model, **self.wire.write(prompt)}
        except Unsendable as error:
            raise EvalkitError(f"A message of case '{one_line(case.id, 80)}' {error}") from None
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            problem = f"lacks {error}" if isinstance(error, KeyError) else f"is misshapen ({error})"
            raise EvalkitError(
                f"A message of case '{one_line(case.id, 80)}' {problem}. "
                "Write messages as OpenAI's Chat Completions takes them, whatever the provider."
            ) from None
        if self._setup.temperature is not None:
            body["temperature"] = self._setup.temperature
        return Request(body | self._access.params, prompt, names)

    def _prompt(self, case: Case) -> tuple[Prompt, ToolNames]:
        messages = as_messages(case.input)
        tools = self._setup.tools if case.tools is None else case.tools
        called = [call["function"]["name"] for message in messages for call in _calls(message)]
        names = _tool_names((*[tool.name for tool in tools], *called))
        prompt = Prompt(
            system=self._setup.system,
            messages=[_with_sent_names(message, names) for message in messages],
            tools=[
                tool if (sent := names.sent(tool.name)) == tool.name else replace(tool, name=sent)
                for tool in tools
            ],
            goes_on=bool(case.turns) or case.tool_results is not None,
            forced=self._forced,
        )
        return prompt, names

    @asynccontextmanager
    async def open(self, timeout: float) -> AsyncIterator[Callable[[Case, int], Awaitable[Reply]]]:
        url = f"{self.address}?{self._base.query}" if self._base.query else self.address
        async with open_client(url, self.headers(), timeout) as client:
            yield partial(self._answer, client)

    async def _answer(self, client: Client, case: Case, index: int) -> Reply:
        request, body = self._encoded(case)
        response, text = await client.post(body)
        reply = self._read(text, request) if response.status < 300 else None
        if reply is None:
            raise sort_response(response.status, text, response.headers)
        replayed = any("HIT" in response.headers.get(name, "").upper() for name in _CACHE_HEADERS)
        return replace(reply, replayed=True) if replayed else reply

    def _encoded(self, case: Case) -> tuple[Request, bytes]:
        if (kept := self._kept.get(case.id)) and kept[0] == case:
            return kept[1:]
        request = self.request(case)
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
            reply = self.wire.read(body)
            silent = not (reply.text or reply.calls or reply.stop)
            if silent and reply.input_tokens == reply.output_tokens == 0:  # a gateway reached no model
                return None
            answer = without_reasoning(reply.text, request.prompt)
            calls = tuple(ToolCall(request.names.own(c.tool), c.args, c.malformed) for c in reply.calls)
            if (answer, calls) != (reply.text, reply.calls):
                reply = replace(reply, text=answer, calls=calls)
            if not request.prompt.goes_on:
                return reply
            ids, native = self.wire.echo(body)
            message = assistant_message(answer, zip(ids, calls, strict=True)) | {NATIVE: native}
            return replace(reply, messages=(message,))
        except _NO_ANSWER:
            return None


class ApiAgent(Agent):
    """A prompt and tools, sent to a model behind one of the APIs."""

    @cached_property
    def _endpoint(self) -> Endpoint:
        return Endpoint(self.run.model, self.setup, self.config)

    @property
    def destination(self) -> str:
        return self._endpoint.address

    def check(self, *, dry: bool) -> None:
        bodies = (self.request(_in_outline(case)) for case in self.run.cases)
        sampling = {name for body in bodies for name in _SAMPLING if name in body}
        if not dry:
            self._endpoint.headers()
        if self._endpoint.is_vendors and sampling and self.setup.provider == "anthropic":
            log.warning("Anthropic's API has dropped `%s`, and may refuse these requests.", min(sampling))

    def open(self) -> AbstractAsyncContextManager[Provider]:
        return self._endpoint.open(self.config.timeout)

    def request(self, case: Case) -> Json:
        return self._endpoint.request(case).body

    def loop_limit(self, case: Case) -> int | None:
        return None if case.tool_results is None else case.max_steps or self.config.max_steps


def _in_outline(case: Case) -> Case:
    """A conversation as its last request would have it, with a stand-in for each of the agent's answers."""
    said = [message for turn in case.turns for message in (*as_messages(turn.input), assistant_message("…"))]
    return replace(case, input=said[:-1]) if said else case


def _calls(message: Json) -> list[Json]:
    return [] if NATIVE in message else message.get("tool_calls") or []


def _with_sent_names(message: Json, names: ToolNames) -> Json:
    def renamed(call: Json) -> Json:
        name, arguments = call["function"]["name"], call["function"].get("arguments", {})
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        return {"type": "function", **call, "function": {"name": names.sent(name), "arguments": text}}

    return message | {"tool_calls": list(map(renamed, calls))} if (calls := _calls(message)) else message
