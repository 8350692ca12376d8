"""Keeps keys out of every message and file, wherever a server or an agent echoes them."""

import base64
import json
import os
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any
from urllib.parse import quote, unquote

from evalkit.core.trials import Reply, ToolCall

HIDDEN = "[hidden]"

_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL)S?(_|\d|$)", re.IGNORECASE)
_USER_INFO = re.compile(r"^(?:[\w+.-]+://)?([^/\s]+)@")
_QUERY = re.compile(r"[?&]([^=&]+)=([^&#]+)")
_ORDINARY = re.compile(r"[A-Za-z_]{,19}|\d{,11}|.{,7}|[/~].*/.*\.\w+")
"""Words, numbers and paths: what SORT_KEY, MAX_TOKENS and KEY_FILE hold."""
_PLACEHOLDER = re.compile(r"[A-Za-z]{,6}|.{,3}")
"""Keys such as `x`, `EMPTY` and `ollama`, which local servers ignore and ordinary text is full of."""


def is_variable_name(text: str) -> bool:
    """As against a key that was pasted in its place, which mixes digits with lower case."""
    return re.fullmatch(r"[A-Z_][A-Z0-9_]*|[A-Za-z_]+", text) is not None


class Scrubber:
    """Hides the API key, credentials in URLs, and the environment's variables that are named as secrets."""

    def __init__(self, key_variable: str | None = None, base_url: str | None = None) -> None:
        known = [os.environ.get(key_variable or "", "").strip(), *_credentials(base_url or "")]
        for name, value in os.environ.items():
            if name.lower().endswith(("_proxy", "_url")):
                known += _credentials(value)
            elif _SECRET_NAME.search(name) and not _ORDINARY.fullmatch(value.strip()):
                known.append(value.strip())
        self._secrets: list[str] = []
        self.add(known)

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
        return text

    def reply(self, reply: Reply) -> Reply:
        """The very same object if it holds no secret."""
        whole = repr(reply)
        if not any(secret in whole for secret in self._secrets):
            return reply
        calls = (ToolCall(*self.value([call.tool, call.args, call.malformed])) for call in reply.calls)
        return replace(reply, text=self.text(reply.text), calls=tuple(calls), model=self.value(reply.model))

    def value(self, value: Any) -> Any:
        """A JSON value, scrubbed at every depth."""
        if isinstance(value, dict):
            return {self.text(key): self.value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item) for item in value]
        return self.text(value) if isinstance(value, str) else value


def _credentials(url: str) -> list[str]:
    """A URL's password as typed, as meant and as a header carries it, and any key in its query."""
    found = [value for name, value in _QUERY.findall(url) if _SECRET_NAME.search(name)]
    if match := _USER_INFO.match(url):
        user, _, password = match[1].partition(":")
        basic = base64.b64encode(unquote(f"{user}:{password}").encode(errors="replace")).decode()
        found += [match[1], password or user, unquote(password or user), basic]
    return found
