"""Keeps keys out of every message and file, wherever a server or an agent echoes them."""

import base64
import copy
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from evalkit.core.cases import Case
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
_DOTENV_LINE = re.compile(r"""^\s*(?:export +)?(\w+) *= *["']?([^\s"']+)""", re.MULTILINE)

# A key that an agent reads from a vault, or that another tool's log holds, is in no variable. It is known
# only by its shape, or by the name that it goes under.
_PREFIXES = (
    "sk-|[sr]k_live_|gsk_|xai-|hf_|pplx-|tvly-|gh[pousr]_|github_pat_|glpat-|xox[abp]-|AIza|A[KS]IA|eyJ"
)
_NAMES = (
    r"api[-_ ]?key|(?:access|secret|private|subscription)[-_]?key|secret|password|authorization|cookie|token"
)
_SHAPED = re.compile(
    rf"(?:(?<![A-Za-z0-9])|(?<=\\[nt]))(?:{_PREFIXES})"
    r"(?=[\w*.-]{,80}[\dA-Z*])(?=[\w*.-]{,80}[A-Za-z0-9*]{10})[\w*.-]{15,}[\w*]"
    r"|(?<=://)[^\s/:@]{1,100}:[^\s/@]{1,200}(?=@)"
    r"|(?<=PRIVATE KEY-----)[A-Za-z0-9+/=\s\\]{40,}",
    re.ASCII,
)
_LABELLED = re.compile(
    rf"""(?:(?:{_NAMES}|\bkey|\bsig)(?: provided)?[\\"' ]{{,3}}[:=][\\"' ]{{,3}}(?:bearer |basic )?"""
    r"|bearer |api key )((?=[\w+/.~*-]{,80}\d)[\w+/.~*-]{11,}[\w*]=*)",
    re.IGNORECASE,
)
_MAY_HOLD_KEY = re.compile(r"[\w+/.~*-]{12}")
"""Several times quicker than the two above, and most prose does not match it."""
_DATA_URL = re.compile(r"data:[\w/.+-]+;base64,[A-Za-z0-9+/=]+")
"""Among a picture's bytes, some look like a key by chance."""
_KEY_FIELD = re.compile(rf"(?:{_NAMES})$", re.IGNORECASE)
_WORD = re.compile(r"[a-z_ -]{,15}|[A-Z_]+|[\[<].*[]>]|.{,7}")
"""A placeholder such as `not-needed`, or the name of a variable. Hiding one would hide ordinary text."""
_MOST_LEARNT = 200


def is_variable_name(text: str) -> bool:
    """As against a key that was pasted in its place, which mixes digits with lower case."""
    return re.fullmatch(r"[A-Z_][A-Z0-9_]*|[A-Za-z_]+", text) is not None


class Scrubber:
    """Hides the keys that it is told of, variables that are named as secrets, and whatever looks like one."""

    def __init__(self, key_variable: str | None = None, base_url: str | None = None) -> None:
        self._secrets: list[str] = []
        self._learnt: set[str] = set()
        self._spared = ""
        self.add([os.environ.get(key_variable or "", "").strip(), *_credentials(base_url or "")])
        self.read_environment()

    def read_environment(self) -> None:
        """Worth repeating once the user's code has run, since it may have loaded keys of its own."""
        self.add(_secrets_among(tuple(os.environ.items())))

    def read_dotenv(self, folder: Path) -> None:
        """A command or a service loads these files itself, so their keys never reach our environment."""
        for file in folder.glob(".env*"):
            if file.is_file() and file.suffix not in (".example", ".sample", ".template"):
                with suppress(OSError):
                    self.add(_secrets_among(tuple(_DOTENV_LINE.findall(file.read_text(errors="replace")))))

    def learn(self, settings: object) -> None:
        """Note the keys in another tool's config, so as to know them where an error message echoes one."""
        for name, text in _texts(settings):
            if _is_key(name, text) and text not in self._learnt and len(self._learnt) < _MOST_LEARNT:
                self._learnt.add(text)
                self.add([without_scheme(text)])

    def add(self, secrets: Iterable[str]) -> None:
        spellings = {
            spelling
            for secret in secrets
            if not _PLACEHOLDER.fullmatch(secret)
            for spelling in (secret, json.dumps(secret)[1:-1], quote(secret, safe="", errors="replace"))
        }
        self._secrets = sorted(spellings.union(self._secrets), key=len, reverse=True)

    def update(self, other: "Scrubber") -> None:
        self._secrets = sorted({*self._secrets, *other._secrets}, key=len, reverse=True)

    def text(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, HIDDEN)
        if ("://" in text or _MAY_HOLD_KEY.search(text)) and not _DATA_URL.fullmatch(text):
            return _LABELLED.sub(self._hide_labelled, _SHAPED.sub(HIDDEN, text))
        return text

    def _hide_labelled(self, said: re.Match[str]) -> str:
        return said[0] if said[1] in self._spared else said[0].removesuffix(said[1]) + HIDDEN

    def message(self, text: str, length: int = 600) -> str:
        """Scrubbed before it is cut, or half a key would stay. A traceback's last lines matter most."""
        text = self.text(text)
        return text if len(text) <= length else f"{text[: length // 2]} … {text[-length // 2 :]}"

    def found_in(self, reply: Reply) -> list[str]:
        """The known keys that it echoes. As JSON spells one, so does `repr`, and `add` has noted that."""
        whole = repr(reply)
        return [secret for secret in self._secrets if secret in whole]

    def reply(self, reply: Reply, case: Case | None = None) -> Reply:
        """The very same object if it holds no secret.

        Args:
            case: It is saved as it was typed, so a made-up token of its own stays, and can be graded again.
        """
        calls = [[call.tool, call.args, call.malformed] for call in reply.calls]
        parts = [reply.text, reply.model, reply.id, calls, list(reply.messages)]
        turns = tuple(self.reply(turn, case) for turn in reply.turns)
        if (hidden := self.value(parts)) != parts and case:
            sparing = copy.copy(self)
            sparing._spared = repr(case)
            hidden = sparing.value(parts)
        if hidden == parts and turns == reply.turns:
            return reply
        text, model, name, calls, messages = hidden
        made = tuple(ToolCall(*call) for call in calls)
        return replace(
            reply, text=text, model=model, id=name, calls=made, messages=tuple(messages), turns=turns
        )

    def value(self, value: Any) -> Any:
        """A JSON value, scrubbed at every depth."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if not isinstance(value, dict):
            return value
        return {
            self.text(name): HIDDEN if _is_key(name, item) and item not in self._spared else self.value(item)
            for name, item in value.items()
        }


def keys_among(params: object) -> list[str]:
    """The values, at any depth of a request's parameters, whose names say that they are keys."""
    return [
        key
        for name, text in _texts(params)
        for key in ([text, without_scheme(text)] if _KEY_PARAM.search(name) else _credentials(text))
    ]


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


def _is_key(name: str, value: object) -> bool:
    return isinstance(value, str) and _KEY_FIELD.search(name) is not None and not _WORD.fullmatch(value)


def _texts(value: object) -> Iterator[tuple[str, str]]:
    """Each text in a JSON value of any depth, with the name that it goes under."""
    pending = [("", value)]
    while pending:
        name, value = pending.pop()
        if isinstance(value, dict):
            pending += value.items()
        elif isinstance(value, list):
            pending += ((name, item) for item in value)
        elif isinstance(value, str):
            yield name, value


def _credentials(url: str) -> list[str]:
    """A URL's password as typed, as meant and as a header carries it, and any key in its query."""
    found = [value for name, value in _QUERY.findall(url) if _SECRET_NAME.search(name)]
    if match := _USER_INFO.match(url):
        user, _, password = match[1].partition(":")
        basic = base64.b64encode(unquote(f"{user}:{password}").encode(errors="replace")).decode()
        found += [match[1], password or user, unquote(password or user), basic]
    return found
