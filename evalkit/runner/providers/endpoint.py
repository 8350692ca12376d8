"""Where a model API's requests go, the key that they carry, and the body that each case makes."""

import base64
import json
import logging
import os
import re
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from importlib import import_module
from pathlib import Path
from typing import get_args
from urllib.parse import SplitResult, unquote, urlsplit

from evalkit.core.cases import Case
from evalkit.core.config import Api, Config, Judge
from evalkit.core.errors import EvalkitError, SetupError
from evalkit.core.plaintext import one_line
from evalkit.core.runs import Setup
from evalkit.core.secrets import Scrubber, is_variable_name, keys_among, without_scheme
from evalkit.runner.providers.agent import Agent, Provider
from evalkit.runner.providers.wire import (
    NATIVE,
    Json,
    Prompt,
    ToolNames,
    Unsendable,
    Wire,
    as_messages,
    assistant_message,
)

log = logging.getLogger(__name__)

WIRES: dict[str, Wire] = {
    api: import_module(f"{__package__}.{api.replace('-', '_')}").WIRE for api in get_args(Api)
}
"""Each API has a module of its name, beside this one."""

_SAMPLING = ("temperature", "top_p", "top_k")
_RESERVED_PARAMS = ("model", "messages", "input", "stream")
_KEY_HEADERS = {"authorization", "api-key", "x-api-key"}
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_VARIABLE = re.compile(r"\$\{(\w+)\}|\$([A-Za-z_]\w*)|\$\$")
_tool_names = lru_cache(maxsize=256)(ToolNames)


@dataclass(frozen=True, slots=True)
class Request:
    body: Json
    prompt: Prompt
    names: ToolNames


class Endpoint:
    """One model behind one API. It makes no connection, so a dry run can show what would be sent.

    Args:
        access: The address, the key, the headers and the parameters, which a `Setup` holds only with
            their keys hidden.
        forced: A tool that the model has to call.
    """

    def __init__(
        self, model: str, setup: Setup, access: Config | Judge, *, forced: str | None = None
    ) -> None:
        self.wire = WIRES[setup.provider]
        self.key_variable = key_variable(setup.provider, access)
        self._base = _base_url(access.base_url, self.wire)
        self._model, self._setup, self._access, self._forced = model, setup, access, forced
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
        own = {name: _header(name, value) for name, value in self._access.headers.items()}
        replaced = {name.lower() for name in own}
        return {name: value for name, value in headers.items() if name.lower() not in replaced} | own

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

    def open(self, root: Path) -> AbstractAsyncContextManager[Provider]:
        from evalkit.runner.providers.transport import connect

        return connect(self._endpoint, self.config.timeout)

    def request(self, case: Case) -> Json:
        return self._endpoint.request(case).body

    def loop_limit(self, case: Case) -> int | None:
        return None if case.tool_results is None else case.max_steps or self.config.max_steps


def _in_outline(case: Case) -> Case:
    """A conversation as its last request would have it, with a stand-in for each of the agent's answers."""
    said = [message for turn in case.turns for message in (*as_messages(turn.input), assistant_message("…"))]
    return replace(case, input=said[:-1]) if said else case


def key_variable(provider: str, access: Config | Judge) -> str:
    """Where the key is, if one is sent. A gateway with a key among its `headers` never gets the vendor's."""
    if access.api_key_env is not None:
        return access.api_key_env
    has_own = any(name.lower() in _KEY_HEADERS for name in access.headers)
    return "" if has_own or provider not in WIRES else WIRES[provider].key_variable


def header_variables(access: Config | Judge) -> list[str]:
    """The environment's variables that `headers` names."""
    matches = (
        match for value in access.headers.values() for match in _VARIABLE.finditer(_with_dollar(value))
    )
    return list(dict.fromkeys(name for match in matches if (name := match[1] or match[2])))


def scrubber_of(*models: tuple[str, Config | Judge]) -> Scrubber:
    """Hides every key that these providers are given."""
    scrubber = Scrubber()
    for provider, access in models:
        variables = [key_variable(provider, access), *header_variables(access)]
        scrubber.add(os.environ.get(name, "").strip() for name in variables)
        scrubber.add(map(without_scheme, access.headers.values()))
        scrubber.add(keys_among([access.base_url, access.params]))
        if isinstance(access, Config):
            scrubber.add(keys_among([access.url, access.url_on_base, access.body]))
            scrubber.read_dotenv(access.folder)
    return scrubber


def _calls(message: Json) -> list[Json]:
    return [] if NATIVE in message else message.get("tool_calls") or []


def _with_sent_names(message: Json, names: ToolNames) -> Json:
    def renamed(call: Json) -> Json:
        name, arguments = call["function"]["name"], call["function"].get("arguments", {})
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        return {"type": "function", **call, "function": {"name": names.sent(name), "arguments": text}}

    return message | {"tool_calls": list(map(renamed, calls))} if (calls := _calls(message)) else message


def _base_url(stated: str | None, wire: Wire) -> SplitResult:
    try:
        url = urlsplit((stated or os.environ.get(wire.url_variable, "").strip() or wire.base_url).strip())
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return url
    except ValueError:
        pass
    named = "`base_url`" if stated else wire.url_variable
    raise SetupError(f'{named} is not a web address. Write it in full, as in "http://localhost:8000/v1".')


def _header(name: str, value: str) -> str:
    def filled(match: re.Match[str]) -> str:
        if not (variable := match[1] or match[2]):
            return "$"
        if text := os.environ.get(variable, "").strip():
            return text
        named = variable if is_variable_name(variable) else "a variable"
        raise SetupError(
            f"The header '{name}' names {named}, which is empty or not set. Set it, or write $$ for a dollar."
        )

    if not _HEADER_NAME.fullmatch(name):
        raise SetupError("A name in `headers` has a space, a colon or the like. Write each as name = value.")
    text = _VARIABLE.sub(filled, _with_dollar(value)).strip()
    if not (text.isascii() and text.isprintable()):
        raise SetupError(f"The header '{name}' holds a line break or a character outside ASCII. Remove it.")
    return text


def _with_dollar(value: str) -> str:
    """A value that is just the name of a variable means that variable, as it does in `api_key_env`."""
    return f"${value}" if re.fullmatch(r"[A-Z0-9]+_[A-Z0-9_]+", value) and value in os.environ else value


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
