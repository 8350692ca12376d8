"""A real HTTP server on loopback that speaks all three wire formats, and a small project that calls it."""

import asyncio
import json
import os
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from aiohttp import web

from evalkit.runner import pacing
from evalkit.runner.running import run

KEY = "sk-test-4f9a1c7e2b8d6035e1a7"
SERVED = "served-2026-06-01"
PATHS = {
    "openai-chat": "/v1/chat/completions",
    "openai-responses": "/v1/responses",
    "anthropic": "/v1/messages",
}
TOOL = {
    "name": "find_order",
    "description": "Look an order up.",
    "parameters": {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]},
}


@dataclass
class Says:
    """An answer, which the server puts in the format that was asked for. Arguments are JSON text."""

    text: str = ""
    calls: list[tuple[str, str]] = field(default_factory=list)
    stop: str | None = None
    id: str | None = None
    """By default, every response has the same one, as on some real servers."""


RIGHT = Says(calls=[("find_order", '{"id": 1}')])
WRONG = Says("Which order?")


def fault(status, message="Something went wrong.", headers=None, **error):
    return web.json_response({"error": {"message": message, **error}}, status=status, headers=headers)


@dataclass
class Received:
    body: dict
    raw: web.BaseRequest
    time: float
    number: int
    """Counts the server's requests from 0."""

    @property
    def case(self):
        return self.messages[-1]["content"]

    @property
    def messages(self):
        return self.body.get("messages") or self.body["input"]


class Server:
    """`respond` takes a `Received` and gives a `Says` or a response. It may be async."""

    def __init__(self, ssl_context=None):
        self.requests = []
        self.respond = lambda request: RIGHT
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.port = self._wait_for(self._start(ssl_context))
        self.root = f"{'https' if ssl_context else 'http'}://127.0.0.1:{self.port}"

    def plays(self, *answers):
        """Answer with these in turn, and then rightly."""
        left = iter(answers)
        self.respond = lambda request: next(left, RIGHT)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._wait_for(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _wait_for(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _start(self, ssl_context):
        self._runner = web.ServerRunner(
            web.Server(self._handle, handler_cancellation=True), shutdown_timeout=0.1
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=ssl_context, backlog=1024).start()
        return self._runner.addresses[0][1]

    async def _handle(self, raw):
        body = await raw.json()
        self.requests.append(request := Received(body, raw, time.monotonic(), len(self.requests)))
        answer = self.respond(request)
        if asyncio.iscoroutine(answer):
            answer = await answer
        if not isinstance(answer, Says):
            return answer
        return web.Response(text=RENDERERS[raw.path](answer), content_type="application/json")


def _chat(says):
    calls = [
        {"id": f"call_{number}", "type": "function", "function": {"name": name, "arguments": arguments}}
        for number, (name, arguments) in enumerate(says.calls)
    ]
    message = {"role": "assistant", "refusal" if says.stop == "refused" else "content": says.text or None}
    finish = "length" if says.stop == "truncated" else "tool_calls" if calls else "stop"
    choice = {"index": 0, "message": message | {"tool_calls": calls or None}, "finish_reason": finish}
    usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
    usage["prompt_tokens_details"] = {"cached_tokens": 60}
    head = {"id": says.id or "chatcmpl-1", "object": "chat.completion", "created": 1, "model": SERVED}
    return json.dumps(head | {"choices": [choice], "usage": usage})


def _responses(says):
    part = {"type": "output_text", "text": says.text, "annotations": []}
    if says.stop == "refused":
        part = {"type": "refusal", "refusal": says.text}
    message = {
        "type": "message",
        "id": "msg_1",
        "role": "assistant",
        "status": "completed",
        "content": [part],
    }
    output = [{"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "c2ln"}] + [
        message
    ] * bool(says.text)
    for number, (name, arguments) in enumerate(says.calls):
        output.append(
            {"type": "function_call", "call_id": f"call_{number}", "name": name, "arguments": arguments}
        )
    usage = {"input_tokens": 100, "output_tokens": 20, "total_tokens": 120}
    usage["input_tokens_details"] = {"cached_tokens": 60, "cache_write_tokens": 10}
    usage["output_tokens_details"] = {"reasoning_tokens": 5}
    head = {
        "id": says.id or "resp_1",
        "object": "response",
        "created_at": 1,
        "model": SERVED,
        "status": "completed",
    }
    if says.stop == "truncated":
        head |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    echoed = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "error": None}
    return json.dumps(head | echoed | {"output": output, "usage": usage})


def _messages(says):
    content = [{"type": "thinking", "thinking": "Let me see.", "signature": "c2ln"}]
    content += [{"type": "text", "text": says.text}] * bool(says.text)
    for number, (name, arguments) in enumerate(says.calls):
        content.append(
            {"type": "tool_use", "id": f"toolu_{number}", "name": name, "input": _as_value(arguments)}
        )
    stops = {"truncated": "max_tokens", "refused": "refusal", None: "tool_use" if says.calls else "end_turn"}
    usage = {"input_tokens": 30, "output_tokens": 20, "cache_read_input_tokens": 60}
    usage["cache_creation_input_tokens"] = 10
    head = {"id": says.id or "msg_1", "type": "message", "role": "assistant", "model": SERVED}
    return json.dumps(head | {"content": content, "stop_reason": stops[says.stop], "usage": usage})


def _as_value(arguments):
    """Gateways that imitate Anthropic pass on as text the arguments that they cannot parse."""
    try:
        return json.loads(arguments)
    except ValueError:
        return arguments


RENDERERS = dict(zip(PATHS.values(), (_chat, _responses, _messages), strict=True))


class Shop:
    """A project in the working folder. Each case's input is its id, and each expects `RIGHT`."""

    def __init__(self, **settings):
        self.folder = Path.cwd()
        self._settings = {
            "model": "pinned-2026-06-01",
            "trials": 1,
            "system": "system.md",
            "tools": "tools.json",
        }
        self.set(cases="cases.jsonl", **settings)
        Path("system.md").write_text("Help with orders.")
        self.tools(TOOL)
        self.cases(1)

    def set(self, **settings):
        self._settings |= settings
        lines = (
            f"{key} = {json.dumps(value)}\n" for key, value in self._settings.items() if value is not None
        )
        Path("evalkit.toml").write_text("".join(lines))

    def tools(self, *tools):
        Path("tools.json").write_text(json.dumps(tools))

    def cases(self, number, **fields):
        expect = {"tool": "find_order", "args": {"id": 1}}
        cases = ({"id": f"c{n}", "input": f"c{n}", "expect": expect} | fields for n in range(number))
        Path("cases.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))

    def agent(self, source):
        """Make `answer` in this source the agent."""
        Path("agent.py").write_text(source)
        self.set(provider="python", target="agent:answer")

    def run(self, **options):
        return run(**options)

    def trial(self, **options):
        (only,) = self.run(**options).trials
        return only


@pytest.fixture
def server(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith(("_proxy", "_base_url"))]:
        monkeypatch.delenv(name)
    with Server() as started:
        yield started


@pytest.fixture
def shop(folder, server, monkeypatch):
    """The project on `openai-chat`, with back-offs a hundredth of their length."""
    for variable in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(variable, KEY)
    monkeypatch.setattr(pacing, "FIRST_BACKOFF", pacing.FIRST_BACKOFF / 100)
    monkeypatch.setattr(pacing, "LONGEST_BACKOFF", pacing.LONGEST_BACKOFF / 100)
    return Shop(provider="openai-chat", base_url=f"{server.root}/v1")


@pytest.fixture(params=list(PATHS))
def provider(request, shop):
    """Puts the project on each wire format in turn."""
    shop.set(provider=request.param)
    return request.param
