"""Keeps the keys that a log may hold, in its configs, headers and error bodies, out of a run."""

import math
import re
from pathlib import Path
from typing import Any

from evalkit.core import limits
from evalkit.core.cases import digest
from evalkit.core.plaintext import one_line
from evalkit.core.reading import check_nesting
from evalkit.core.secrets import HIDDEN, Scrubber

_MOST_KEYS = 200
_NAMES = (
    r"api[-_ ]?key|(?:access|secret|private|subscription)[-_]?key|secret|password|authorization|cookie|token"
)
_SECRET_NAME = re.compile(rf"(?:{_NAMES})$", re.IGNORECASE)
_WORD = re.compile(r"[a-z_ -]{,15}|[A-Z_]+|\[REDACTED]|.{,7}")
"""A placeholder such as `not-needed`, or the name of a variable. Hiding one would hide ordinary text."""
_KNOWN_SHAPE = re.compile(
    r"\b(?:sk-|gsk_|xai-|hf_|pplx-|gh[pousr]_|github_pat_|AIza|AKIA|eyJ)(?=[\w*.-]{0,80}[\dA-Z*])[\w*.-]{15,}[\w*]"
    r"|(?<=://)[^\s/:@]{1,100}:[^\s/@]{1,200}(?=@)"
)
_LABELLED = re.compile(
    rf"((?:{_NAMES}|\bkey|\bsig)(?: provided)?[\\\"' ]{{,3}}[:=][\\\"' ]{{,3}}"
    r"(?:bearer |basic )?|bearer |api key )"
    r"(?=[\w+/.~*-]{0,80}\d)[\w+/.~*-]{11,}[\w*]=*",
    re.IGNORECASE,
)
_MAY_HOLD_KEY = re.compile(r"[\w+/.~*-]{12}|://")
"""Several times quicker than the two above, and most prose does not match it."""


class LogScrubber(Scrubber):
    """The keys in a log are seldom in this environment, so it also goes by their names and shapes."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        self._learnt: set[str] = set()

    def learn(self, settings: object) -> None:
        """Note the keys in a config, so as to know them where an error message echoes one."""
        pending = [settings]
        while pending:
            value = pending.pop()
            if isinstance(value, list):
                pending.extend(value)
            elif isinstance(value, dict):
                pending.extend(value.values())
                for name, item in value.items():
                    if _is_key(name, item) and item not in self._learnt and len(self._learnt) < _MOST_KEYS:
                        self._learnt.add(item)
                        self.add([re.sub(r"(?i)^(bearer|basic) ", "", item.strip())])

    def text(self, text: str) -> str:
        """Also cuts the text at the limit of a reply, and replaces half a surrogate pair."""
        text = super().text(text)[: limits.REPLY_BYTES].encode(errors="replace").decode()
        if _MAY_HOLD_KEY.search(text):
            return _LABELLED.sub(rf"\1{HIDDEN}", _KNOWN_SHAPE.sub(HIDDEN, text))
        return text

    def line(self, text: str) -> str:
        """For a short label, such as a reason or a kind."""
        return one_line(self.text(text), 80)

    def name(self, text: str) -> str:
        """For an id. Two that differ only in what is hidden stay apart."""
        shown = self.text(text)
        return shown if shown == text else f"{shown} #{digest(text)[:8]}"

    def json(self, value: Any) -> Any:
        """A JSON value from the log, of any depth."""
        check_nesting(value, self._path)
        return self.value(value)

    def value(self, value: Any) -> Any:
        if isinstance(value, dict):
            value = {name: HIDDEN if _is_key(name, item) else item for name, item in value.items()}
        if isinstance(value, float) and not math.isfinite(value):
            return None  # a run file is strict JSON
        return super().value(value)


def _is_key(name: str, value: object) -> bool:
    return isinstance(value, str) and _SECRET_NAME.search(name) is not None and not _WORD.fullmatch(value)
