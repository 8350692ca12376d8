"""OpenAI's Responses API."""

from collections.abc import Iterator

from evalkit.core.trials import Reply
from evalkit.runner.providers import wire
from evalkit.runner.providers.wire import NATIVE, Json, NoAnswer, Prompt, Stop, Wire


def _write(prompt: Prompt) -> Json:
    body: Json = {"input": [item for message in prompt.messages for item in _items(message)], "store": False}
    if prompt.system:
        body["instructions"] = prompt.system
    if prompt.tools:
        # Left to itself the server tries strict mode, in which the model fills in every optional argument.
        body["tools"] = [
            {"type": "function", **wire.describe(tool, "parameters"), "strict": False}
            for tool in prompt.tools
        ]
    if prompt.forced:
        body["tool_choice"] = {"type": "function", "name": prompt.forced}
    return body


def _items(message: Json) -> Iterator[Json]:
    if NATIVE in message:
        yield from message[NATIVE]
        return
    role, content = message["role"], message.get("content")
    if role == "tool":
        output = list(map(_part, content)) if isinstance(content, list) else content or ""
        yield {"type": "function_call_output", "call_id": message["tool_call_id"], "output": output}
    elif role != "assistant" and isinstance(content, list):
        yield {"role": role, "content": [_part(part) for part in content]}
    elif content or not message.get("tool_calls"):
        yield {"role": role, "content": wire.text_of(content)}
    for call in message.get("tool_calls") or ():
        yield {"type": "function_call", "call_id": call["id"], **call["function"]}


def _part(part: Json) -> Json:
    if part["type"] == "image_url":
        image = part["image_url"]
        return {"type": "input_image", "image_url": image["url"], "detail": image.get("detail", "auto")}
    return part | {"type": "input_text"} if part["type"] == "text" else part


def _read(body: Json) -> Reply:
    if body.get("status") not in ("completed", "incomplete", None):
        raise NoAnswer
    output = body["output"]
    messages = [item for item in output if item["type"] == "message"]
    parts = [part for item in messages for part in item["content"]]
    answer = [part for item in messages if item.get("phase") != "commentary" for part in item["content"]]
    refusal = "".join(part["refusal"] for part in parts if part["type"] == "refusal")
    calls = (item for item in output if item["type"] == "function_call")
    return Reply(
        text=refusal or wire.text_of(answer),
        calls=tuple(wire.read_call(call["name"], call.get("arguments")) for call in calls),
        stop="refused" if refusal else _stop(body),
        model=wire.label(body, "model"),
        id=wire.label(body, "id"),
        **wire.openai_usage(body.get("usage"), "input", "output"),
    )


def _stop(body: Json) -> Stop | None:
    if body.get("status") != "incomplete":
        return None
    reason = (body.get("incomplete_details") or {}).get("reason")
    return "refused" if reason == "content_filter" else "truncated"


def _echo(body: Json) -> tuple[list[str], list[Json]]:
    """Nothing is stored on the server, so reasoning items travel back with their encrypted content.

    The API sends that unasked. Asking for it with `include` is a 400 from a model that does not reason.
    """
    return [item["call_id"] for item in body["output"] if item["type"] == "function_call"], body["output"]


WIRE = Wire(
    base_url="https://api.openai.com/v1",
    url_variable="OPENAI_BASE_URL",
    path="/responses",
    key_variable="OPENAI_API_KEY",
    headers={},
    write=_write,
    read=_read,
    echo=_echo,
)
