"""Keeps the keys that a log may hold, in its configs, headers and error bodies, out of a run."""

import os
import re
from pathlib import Path
from typing import Any, TypeVar, cast

from evalkit import limits
from evalkit.reading import check_nesting

T = TypeVar("T")

_MARK = "[redacted]"
_SHORTEST = 8
_MOST = 200
_NAMES = (
    r"api[-_ ]?key|(?:access|secret|private|subscription)[-_]?key|secret|password|authorization|cookie|token"
)
_SECRET_NAME = re.compile(rf"(?:{_NAMES})$", re.IGNORECASE)
_KNOWN_SHAPE = re.compile(
    r"\b(?:sk-|gsk_|xai-|hf_|pplx-|gh[pousr]_|github_pat_|AIza|AKIA|eyJ)(?=[\w*.-]{0,80}[\dA-Z*])[\w*.-]{15,}[\w*]"
    r"|(?<=://)[^\s/:@]{1,100}:[^\s/@]{1,200}(?=@)"
)
_LABELLED = re.compile(
    rf"((?:{_NAMES}|[?&]key|[?&]sig|bearer)(?: provided)?[\\\"':= ]{{1,8}}(?:bearer |basic )?)"
    r"(?=[\w+/.~*-]{0,80}\d)[\w+/.~*-]{11,}[\w*]=*",
    re.IGNORECASE,
)


def is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


class Scrubber:
    """Masks what looks like a key, and each value that the log or the environment files under a key's name."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._known: list[str] = []
        self.learn(dict(os.environ))

    def learn(self, settings: object) -> None:
        """Note the keys in a config, so as to know them when an error message echoes one."""
        pending = [settings]
        while pending and len(self._known) < _MOST:
            value = pending.pop()
            if isinstance(value, list):
                pending.extend(value)
            elif isinstance(value, dict):
                pending.extend(value.values())
                for name, item in value.items():
                    if isinstance(item, str) and is_secret_name(name):
                        self._add(re.sub(r"(?i)^(bearer|basic) ", "", item.strip()))

    def text(self, text: str) -> str:
        """Also cuts the text at the limit of a reply, and replaces half a surrogate pair."""
        for secret in self._known:
            text = text.replace(secret, _MARK)
        text = text[: limits.REPLY_BYTES].encode(errors="replace").decode()
        return _LABELLED.sub(rf"\1{_MARK}", _KNOWN_SHAPE.sub(_MARK, text))

    def value(self, value: T) -> T:
        """A JSON value with each text in it scrubbed."""
        check_nesting(value, self._path)
        return cast(T, self._walk(value))

    def _add(self, secret: str) -> None:
        # A placeholder such as `password` or `not-needed` would mask ordinary words.
        is_word = re.fullmatch(r"[a-z_ -]{,15}|[A-Z_]+|\[REDACTED]", secret)
        if len(secret) >= _SHORTEST and not is_word and secret not in self._known:
            self._known = sorted([*self._known, secret], key=len, reverse=True)

    def _walk(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {
                self.text(name): _MARK if isinstance(item, str) and is_secret_name(name) else self._walk(item)
                for name, item in value.items()
            }
        if isinstance(value, list):
            return [self._walk(item) for item in value]
        return self.text(value) if isinstance(value, str) else value
