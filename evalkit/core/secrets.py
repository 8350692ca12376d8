"""Keeps keys out of every message and file, wherever a server or an agent echoes them."""

import base64
import json
import os
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Any
from urllib.parse import quote, unquote

from evalkit.core.trials import Reply, ToolCall

HIDDEN = "[hidden]"

_SECRET_NAME = re.compile(
    r"(KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL)S?(_|\d|$)|_(AUTH|PAT|PASS|PASSWD|CONNECTION_STRING)$",
    re.IGNORECASE,
)
_USER_INFO = re.compile(r"^(?:[\w+.-]+://)?([^/\s]+)@")
_URL_WITH_PASSWORD = re.compile(r"[\w+.-]+://[^/\s:]*:[^/\s]+@")
_QUERY = re.compile(r"[?&]([^=&]+)=([^&#]+)")
_ORDINARY = re.compile(r"[A-Za-z_]{,19}|\d{,11}|.{,7}|[/~].*/.*\.\w+")
"""Words, numbers and paths: what SORT_KEY, MAX_TOKENS and KEY_FILE hold."""
_PLACEHOLDER = re.compile(r"[A-Za-z]{,6}|.{,3}")
"""Keys such as `x`, `EMPTY` and `ollama`, which local servers ignore and ordinary text is full of."""
_KEY_PARAM = re.compile(
    r"(api[-_ ]?key|(access|secret|private|subscription|auth)[-_]?(key|token)|secret|password"
    r"|auth(orization)?|credentials?|cookie|^key|^token|(api|bearer|session|hf)[-_]token)$",
    re.IGNORECASE,
)
_VENDORS_PREFIXES = ("sk-", "gsk_", "xai-", "hf_", "pplx-", "tvly-", "ghp_", "ghs_", "github_pat_", "AIza")
_VENDORS_KEY = re.compile(
    rf"(?:(?<![A-Za-z0-9])|(?<=\\[nt]))(?:{'|'.join(_VENDORS_PREFIXES)})"
    r"(?=[\w-]{,80}\d)(?=[\w-]{,80}[A-Za-z0-9]{12})[\w-]{16,}",
    re.ASCII,
)
"""For a key that an agent reads from a file or a vault, and so is in no variable."""


def is_variable_name(text: str) -> bool:
    """As against a key that was pasted in its place, which mixes digits with lower case."""
    return re.fullmatch(r"[A-Z_][A-Z0-9_]*|[A-Za-z_]+", text) is not None


class Scrubber:
    """Hides the API key, credentials in URLs, variables that are named as secrets, and vendors' keys."""

    def __init__(self, key_variable: str | None = None, base_url: str | None = None) -> None:
        self._secrets: list[str] = []
        self.add([os.environ.get(key_variable or "", "").strip(), *_credentials(base_url or "")])
        self.read_environment()

    def read_environment(self) -> None:
        """Worth repeating once the user's code has run, since it may have loaded keys of its own."""
        self.add(_secrets_among(tuple(os.environ.items())))

    def add(self, secrets: Iterable[str]) -> None:
        spellings = {
            spelling
            for secret in secrets
            if not _PLACEHOLDER.fullmatch(secret)
            for spelling in (secret, json.dumps(secret)[1:-1], quote(secret, safe="", errors="replace"))
        }
        self._secrets = sorted(spellings.union(self._secrets), key=len, reverse=True)

    def text(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, HIDDEN)
        return _VENDORS_KEY.sub(HIDDEN, text) if _has_prefix(text) else text

    def message(self, text: str, length: int = 600) -> str:
        """Scrubbed before it is cut, or half a key would stay. A traceback's last lines matter most."""
        text = self.text(text)
        return text if len(text) <= length else f"{text[: length // 2]} … {text[-length // 2 :]}"

    def found_in(self, reply: Reply) -> list[str]:
        whole = repr(reply)
        # As JSON spells a secret, so does `repr`, and `add` has noted that spelling.
        known = [secret for secret in self._secrets if secret in whole]
        return known + _VENDORS_KEY.findall(whole) if _has_prefix(whole) else known

    def reply(self, reply: Reply) -> Reply:
        """The very same object if it holds no secret."""
        if not self.found_in(reply):
            return reply
        calls = (ToolCall(*self.value([call.tool, call.args, call.malformed])) for call in reply.calls)
        return replace(
            reply,
            text=self.text(reply.text),
            calls=tuple(calls),
            model=self.value(reply.model),
            id=self.value(reply.id),
            messages=tuple(map(self.value, reply.messages)),
            turns=tuple(map(self.reply, reply.turns)),
        )

    def value(self, value: Any) -> Any:
        """A JSON value, scrubbed at every depth."""
        if isinstance(value, dict):
            return {self.text(key): self.value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item) for item in value]
        return self.text(value) if isinstance(value, str) else value


def keys_among(params: Any, name: str = "") -> list[str]:
    """The values, at any depth of a request's parameters, whose names say that they are keys."""
    if isinstance(params, dict):
        return [key for name, item in params.items() for key in keys_among(item, name)]
    if isinstance(params, list):
        return [key for item in params for key in keys_among(item, name)]
    if not isinstance(params, str):
        return []
    return [params, without_scheme(params)] if _KEY_PARAM.search(name) else _credentials(params)


def without_keys(params: dict[str, Any]) -> dict[str, Any]:
    """A request's parameters, fit to save."""
    scrubber = Scrubber()
    scrubber.add(keys_among(params))
    return dict(scrubber.value(params))


def without_scheme(header: str) -> str:
    return re.sub(r"(?i)^(bearer|basic|token) +", "", header.strip())


@lru_cache(maxsize=1)
def _secrets_among(variables: tuple[tuple[str, str], ...]) -> tuple[str, ...]:
    found = []
    for name, value in variables:
        if name.lower().endswith(("_proxy", "_url")):
            found += _credentials(value)
            continue
        if _SECRET_NAME.search(name) and not _ORDINARY.fullmatch(value.strip()):
            found.append(value.strip())
        if _URL_WITH_PASSWORD.match(value):
            found += _credentials(value)
    return tuple(found)


def _has_prefix(text: str) -> bool:
    """Many times quicker than the search that it spares."""
    return any(prefix in text for prefix in _VENDORS_PREFIXES)


def _credentials(url: str) -> list[str]:
    """A URL's password as typed, as meant and as a header carries it, and any key in its query."""
    found = [value for name, value in _QUERY.findall(url) if _SECRET_NAME.search(name)]
    if match := _USER_INFO.match(url):
        user, _, password = match[1].partition(":")
        basic = base64.b64encode(unquote(f"{user}:{password}").encode(errors="replace")).decode()
        found += [match[1], password or user, unquote(password or user), basic]
    return found
