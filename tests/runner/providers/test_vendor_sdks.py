"""The vendors' own SDKs vouch for the loopback server's replies and for our requests."""

import anthropic
import openai
import pytest
from aiohttp import web
from pydantic import TypeAdapter

from evalkit.core.faults import sort_exception, sort_response
from tests.loopback import KEY, RIGHT, SERVED, TOOL, Says, fault

MODEL, SYSTEM = "pinned-2026-06-01", "Help with orders."
PICTURE = "data:image/png;base64,aGk="
CALLS = [
    {"id": f"call_{n}", "type": "function", "function": {"name": "find_order", "arguments": f'{{"id": {n}}}'}}
    for n in (1, 2)
]
CONVERSATION = [
    {"role": "system", "content": "Be brief."},
    {
        "role": "user",
        "content": [{"type": "text", "text": "These?"}, {"type": "image_url", "image_url": {"url": PICTURE}}],
    },
    {"role": "assistant", "content": "Looking.", "tool_calls": CALLS},
    {"role": "tool", "tool_call_id": "call_1", "content": "Shipped"},
    {"role": "tool", "tool_call_id": "call_2", "content": "Lost"},
    {"role": "user", "content": "And the first?"},
]


def ask_chat(server):
    with openai.OpenAI(base_url=f"{server.root}/v1", api_key=KEY, max_retries=0) as client:
        reply = client.chat.completions.with_raw_response.create(
            model=MODEL,
            messages=[{"role": "system", "content": SYSTEM}, *CONVERSATION],
            tools=[{"type": "function", "function": TOOL}],
        )
    parsed = openai.types.chat.ChatCompletion.model_validate_json(reply.text)
    return parsed.model, [call.function.name for call in parsed.choices[0].message.tool_calls or ()]


def ask_responses(server):
    picture = {"type": "input_image", "image_url": PICTURE, "detail": "auto"}
    items = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "input_text", "text": "These?"}, picture]},
        {"role": "assistant", "content": "Looking."},
        {"type": "function_call", "call_id": "call_1", "name": "find_order", "arguments": '{"id": 1}'},
        {"type": "function_call", "call_id": "call_2", "name": "find_order", "arguments": '{"id": 2}'},
        {"type": "function_call_output", "call_id": "call_1", "output": "Shipped"},
        {"type": "function_call_output", "call_id": "call_2", "output": "Lost"},
        {"role": "user", "content": "And the first?"},
    ]
    tools = [{"type": "function", **TOOL, "strict": False}]
    with openai.OpenAI(base_url=f"{server.root}/v1", api_key=KEY, max_retries=0) as client:
        reply = client.responses.with_raw_response.create(
            model=MODEL, instructions=SYSTEM, input=items, tools=tools, store=False
        )
    parsed = openai.types.responses.Response.model_validate_json(reply.text)
    return parsed.model, [item.name for item in parsed.output if item.type == "function_call"]


def ask_anthropic(server):
    picture = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "aGk="}}
    uses = [{"type": "tool_use", "id": f"call_{n}", "name": "find_order", "input": {"id": n}} for n in (1, 2)]
    results = [
        {"type": "tool_result", "tool_use_id": "call_1", "content": "Shipped"},
        {"type": "tool_result", "tool_use_id": "call_2", "content": "Lost"},
    ]
    with anthropic.Anthropic(base_url=server.root, api_key=KEY, max_retries=0) as client:
        reply = client.messages.with_raw_response.create(
            model=MODEL,
            max_tokens=4096,
            system=f"{SYSTEM}\n\nBe brief.",
            messages=[
                {"role": "user", "content": [{"type": "text", "text": "These?"}, picture]},
                {"role": "assistant", "content": [{"type": "text", "text": "Looking."}, *uses]},
                {"role": "user", "content": [*results, {"type": "text", "text": "And the first?"}]},
            ],
            tools=[
                {"name": TOOL["name"], "description": TOOL["description"], "input_schema": TOOL["parameters"]}
            ],
        )
    parsed = anthropic.types.Message.model_validate_json(reply.http_response.text)
    return parsed.model, [block.name for block in parsed.content if block.type == "tool_use"]


ASK = {"openai-chat": ask_chat, "openai-responses": ask_responses, "anthropic": ask_anthropic}


def test_the_sdk_sends_the_same_request_as_we_do(shop, server, provider):
    shop.cases(1, input=CONVERSATION)
    shop.run()
    ASK[provider](server)
    ours, theirs = server.requests
    assert (ours.raw.path, ours.body) == (theirs.raw.path, theirs.body)
    for header in ("Authorization", "Content-Type", "anthropic-version", "x-api-key"):
        assert ours.raw.headers.get(header) == theirs.raw.headers.get(header)


def test_our_conversation_fits_the_sdks_own_types(shop, server, provider):
    """An SDK sends whatever it is given, so equal bodies alone would not show that they are right."""
    item_type, key = {
        "openai-chat": (openai.types.chat.ChatCompletionMessageParam, "messages"),
        "openai-responses": (openai.types.responses.ResponseInputItemParam, "input"),
        "anthropic": (anthropic.types.MessageParam, "messages"),
    }[provider]
    shop.cases(1, input=CONVERSATION)
    shop.run()
    sent, adapter = server.requests[0].body[key], TypeAdapter(list[item_type])
    assert _unrolled(adapter.validate_python(sent)) == sent


def _unrolled(value):
    """The SDKs type their lists as iterables, which pydantic checks only as they are read."""
    if isinstance(value, dict):
        return {key: _unrolled(item) for key, item in value.items()}
    return value if isinstance(value, str | int | None) else [_unrolled(item) for item in value]


@pytest.mark.parametrize("says", [RIGHT, Says("Hi"), Says("I", stop="truncated"), Says("No", stop="refused")])
def test_the_sdk_validates_the_servers_replies(server, provider, says):
    server.plays(says)
    assert ASK[provider](server) == (SERVED, [name for name, _ in says.calls])


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (429, "Slow down."),
        (429, "insufficient_quota"),
        (401, "Who?"),
        (400, "prompt is too long"),
        (529, "Busy."),
    ],
)
def test_an_sdks_exception_is_sorted_as_the_response_would_be(server, provider, status, message):
    server.plays(fault(status, message, headers={"Retry-After": "7"}))
    with pytest.raises((openai.APIError, anthropic.APIError)) as raised:
        ASK[provider](server)
    theirs, ours = sort_exception(raised.value), sort_response(status, message, {"Retry-After": "7"})
    assert type(theirs) is type(ours)
    assert vars(theirs) | {"detail": None} == vars(ours) | {"detail": None}


def test_an_sdks_connection_error_is_an_outage(server, provider):
    server.respond = lambda request: request.raw.transport.abort() or web.Response()
    with pytest.raises((openai.APIError, anthropic.APIError)) as raised:
        ASK[provider](server)
    assert type(sort_exception(raised.value)).__name__ == "ProviderError"
