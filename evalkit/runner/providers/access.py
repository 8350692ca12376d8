"""The address, the key and the headers of a request, as the config and the environment give them."""

import base64
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from itertools import pairwise
from typing import get_args
from urllib.parse import SplitResult, unquote, urlsplit

from evalkit.core.config import Api, Config, Judge
from evalkit.core.errors import SetupError
from evalkit.core.secrets import Scrubber, is_variable_name, keys_among, without_scheme
from evalkit.runner.providers.wire import Wire

WIRES: dict[str, Wire] = {
    api: import_module(f"{__package__}.{api.replace('-', '_')}").WIRE for api in get_args(Api)
}
"""Each API has a module of its name, beside this one."""

_KEY_HEADERS = {"authorization", "api-key", "x-api-key"}
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_VARIABLE = re.compile(r"\$\{(\w+)\}|\$([A-Za-z_]\w*)|\$\$")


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
            addresses = [os.path.expandvars(url) for url in (access.url, access.url_on_base) if url]
            scrubber.add(keys_among([addresses, access.body, dict(pairwise(access.command or ()))]))
            scrubber.read_dotenv(access.folder)
    return scrubber


def web_address(text: str, named: str) -> SplitResult:
    with suppress(ValueError):
        url = urlsplit(text.strip())
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return url
    raise SetupError(f'{named} is not a web address. Write it in full, as in "http://localhost:8000/v1".')


def headers_for(
    url: SplitResult, provider: str, access: Config | Judge, usual: Mapping[str, str]
) -> dict[str, str]:
    """Credentials in the address take the key's place, as they do in the vendors' SDKs."""
    headers = {"Content-Type": "application/json", "User-Agent": "evalkit", **usual}
    if url.username:
        login = unquote(f"{url.username}:{url.password or ''}")
        headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
    elif variable := key_variable(provider, access):
        headers["Authorization"] = f"Bearer {_read_key(variable)}"
    own = {name: _header(name, value) for name, value in access.headers.items()}
    replaced = {name.lower() for name in own}
    return {name: value for name, value in headers.items() if name.lower() not in replaced} | own


def expanded(text: str, named: str, variables: Mapping[str, str] = os.environ) -> str:
    """The text with the value of each `${NAME}` in it."""

    def filled(match: re.Match[str]) -> str:
        if not (variable := match[1] or match[2]):
            return "$"
        if value := variables.get(variable, "").strip():
            return value
        shown = variable if is_variable_name(variable) else "a variable"
        raise SetupError(
            f"{named} names {shown}, which is empty or not set. Set it, or write $$ for a dollar."
        )

    return _VARIABLE.sub(filled, text).strip()


def _header(name: str, value: str) -> str:
    if not _HEADER_NAME.fullmatch(name):
        raise SetupError("A name in `headers` has a space, a colon or the like. Write each as name = value.")
    text = expanded(_with_dollar(value), f"The header '{name}'")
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
