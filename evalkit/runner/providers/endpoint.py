"""Where a model API's requests go, the key that they carry, and the body that each case makes."""

import base64
import json
import os
from dataclasses import dataclass, replace
from urllib.parse import SplitResult, unquote, urlsplit

from evalkit.core.cases import Case
from evalkit.core.config import Config
from evalkit.core.errors import EvalkitError, SetupError
from evalkit.core.plaintext import one_line
from evalkit.core.runs import Setup
from evalkit.core.secrets import is_variable_name
from evalkit.runner.providers import anthropic, openai_chat, openai_responses
from evalkit.runner.providers.wire import Json, Prompt, ToolNames

WIRES = {
    "openai-chat": openai_chat.WIRE,
    "openai-responses": openai_responses.WIRE,
    "anthropic": anthropic.WIRE,
}

_RESERVED_PARAMS = ("model", "messages", "input", "stream")


@dataclass(frozen=True, slots=True)
class Request:
    body: Json
    names: ToolNames


class Endpoint:
    """One model behind one API. It makes no connection, so a dry run can show what would be sent."""

    def __init__(self, model: str, setup: Setup, config: Config) -> None:
        self.wire = WIRES[setup.provider]
        self.key_variable = self.wire.key_variable if config.api_key_env is None else config.api_key_env
        self._base = _split(config.base_url or self.wire.base_url)
        self._model, self._setup = model, setup
        for name in _RESERVED_PARAMS:
            if setup.params.get(name):
                raise EvalkitError(f"`params` sets `{name}`, which evalkit has to set itself. Remove it.")

    @property
    def address(self) -> str:
        """The URL without credentials or query, fit to show."""
        root = self._base.path.rstrip("/").removesuffix(self.wire.path)
        if self.wire.path.startswith("/v1/"):
            root = root.removesuffix("/v1")
        return f"{self._base.scheme}://{self._base.netloc.rpartition('@')[2]}{root}{self.wire.path}"

    @property
    def url(self) -> str:
        return f"{self.address}?{self._base.query}" if self._base.query else self.address

    def headers(self) -> dict[str, str]:
        """Credentials in `base_url` take the key's place, as they do in the vendors' SDKs."""
        headers = {"Content-Type": "application/json", "User-Agent": "evalkit", **self.wire.headers}
        if self._base.username:
            login = unquote(f"{self._base.username}:{self._base.password or ''}")
            headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
        elif self.key_variable:
            headers["Authorization"] = f"Bearer {_read_key(self.key_variable)}"
        return headers

    def request(self, case: Case) -> Request:
        try:
            prompt, names = self._prompt(case)
            body = {"model": self._model, **self.wire.write(prompt)}
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            problem = f"lacks {error}" if isinstance(error, KeyError) else f"is misshapen ({error})"
            raise EvalkitError(
                f"A message of case '{one_line(case.id, 80)}' {problem}. "
                "Write messages as OpenAI's Chat Completions takes them, whatever the provider."
            ) from None
        if self._setup.temperature is not None:
            body["temperature"] = self._setup.temperature
        return Request(body | self._setup.params, names)

    def _prompt(self, case: Case) -> tuple[Prompt, ToolNames]:
        messages = [{"role": "user", "content": case.input}] if isinstance(case.input, str) else case.input
        tools = self._setup.tools if case.tools is None else case.tools
        called = [call["function"]["name"] for message in messages for call in _calls(message)]
        names = ToolNames([tool.name for tool in tools] + called)
        prompt = Prompt(
            system=self._setup.system,
            messages=[_with_sent_names(message, names) for message in messages],
            tools=[
                tool if (sent := names.sent(tool.name)) == tool.name else replace(tool, name=sent)
                for tool in tools
            ],
        )
        return prompt, names


def _calls(message: Json) -> list[Json]:
    return message.get("tool_calls") or []


def _with_sent_names(message: Json, names: ToolNames) -> Json:
    def renamed(call: Json) -> Json:
        name, arguments = call["function"]["name"], call["function"].get("arguments", {})
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        return {"type": "function", **call, "function": {"name": names.sent(name), "arguments": text}}

    return message | {"tool_calls": list(map(renamed, calls))} if (calls := _calls(message)) else message


def _split(base_url: str) -> SplitResult:
    try:
        url = urlsplit(base_url.strip())
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return url
    except ValueError:
        pass
    raise SetupError('`base_url` is not a web address. Write it in full, as in "http://localhost:8000/v1".')


def _read_key(variable: str) -> str:
    # Neither message repeats a value, since a key is easily pasted where its variable's name belongs.
    if variable not in os.environ and not is_variable_name(variable):
        raise SetupError("`api_key_env` should be the name of an environment variable, never the key itself.")
    key = os.environ.get(variable, "").strip()
    if not key:
        state = "empty, as secrets are in pull requests from forks" if variable in os.environ else "not set"
        raise SetupError(
            f'{variable} is {state}. Set it to your API key, or set api_key_env = "" if none is needed.'
        )
    if not (key.isascii() and key.isprintable()):
        raise SetupError(f"{variable} holds a line break or another character that no key has. Set it again.")
    return key
