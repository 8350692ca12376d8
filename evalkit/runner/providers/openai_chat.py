"""OpenAI's Chat Completions, which vLLM, Ollama, OpenRouter and most other servers also speak."""

from evalkit.core.trials import Reply
from evalkit.runner.providers import wire
from evalkit.runner.providers.wire import Json, NoAnswer, Prompt, Stop, Wire

_STOPS: dict[str | None, Stop] = {"length": "truncated", "content_filter": "refused"}


def _write(prompt: Prompt) -> Json:
    system = [{"role": "system", "content": prompt.system}] if prompt.system else []
    body: Json = {"messages": system + prompt.messages}
    if prompt.tools:
        body["tools"] = [
            {"type": "function", "function": wire.describe(tool, "parameters")} for tool in prompt.tools
        ]
    return body


def _read(body: Json) -> Reply:
    choice, usage = body["choices"][0], body.get("usage")
    finish = choice.get("finish_reason")
    if choice.get("error") or finish == "error":
        raise NoAnswer
    stop = _STOPS.get(finish)
    message = (choice.get("message") or {}) if stop else choice["message"]
    functions = [call["function"] for call in message.get("tool_calls") or ()]
    if not functions and message.get("function_call"):
        functions = [message["function_call"]]
    return Reply(
        text=wire.text_of(message.get("refusal") or message.get("content")),
        calls=tuple(wire.read_call(function["name"], function.get("arguments")) for function in functions),
        stop="refused" if message.get("refusal") else stop,
        model=wire.served_model(body),
        input_tokens=wire.tokens(usage, "prompt_tokens"),
        output_tokens=wire.tokens(usage, "completion_tokens"),
        cached_tokens=wire.tokens(usage, "prompt_tokens_details", "cached_tokens"),
    )


WIRE = Wire(
    base_url="https://api.openai.com/v1",
    path="/chat/completions",
    key_variable="OPENAI_API_KEY",
    headers={},
    write=_write,
    read=_read,
)
