"""Checks on the text of a reply."""

import re
from dataclasses import dataclass
from typing import Protocol

from evalkit.suite.expectations.examples import regex_example
from evalkit.suite.expectations.patterns import ExpectError, as_json, shorten

WRONG_TEXT = "wrong text"


@dataclass(frozen=True, slots=True)
class Fault:
    reason: str
    detail: str


class TextCheck(Protocol):
    """As text, it is a phrase such as `text containing "30 days"`."""

    def fault(self, text: str) -> Fault | None:
        """What is wrong with the text, if anything is."""

    def example(self) -> str:
        """A text that is meant to pass."""


@dataclass(frozen=True, slots=True)
class Equals:
    text: str

    def fault(self, text: str) -> Fault | None:
        return None if text.strip() == self.text.strip() else _wrong(self, text)

    def example(self) -> str:
        return self.text

    def __str__(self) -> str:
        return f"the text {as_json(self.text)}"


@dataclass(frozen=True, slots=True)
class Contains:
    part: str

    def fault(self, text: str) -> Fault | None:
        return None if self.part in text else _wrong(self, text)

    def example(self) -> str:
        return self.part

    def __str__(self) -> str:
        return f"text containing {as_json(self.part)}"


@dataclass(frozen=True, slots=True)
class Regex:
    pattern: re.Pattern[str]

    def fault(self, text: str) -> Fault | None:
        return None if self.pattern.search(text) else _wrong(self, text)

    def example(self) -> str:
        return regex_example(self.pattern.pattern)

    def __str__(self) -> str:
        return f"text matching /{self.pattern.pattern}/"


def parse_text_checks(key: str, raw: object) -> list[TextCheck]:
    """The checks under `equals`, `contains` or `regex`. The last two may list several, all to hold."""
    if key == "equals":
        return [Equals(_text(key, raw))]
    texts = [_text(key, item) for item in (raw if isinstance(raw, list) else [raw])]
    if not texts or not all(texts):
        raise ExpectError(f"'expect.{key}' is empty, so every reply would pass. Give it some text.")
    return [Contains(text) if key == "contains" else Regex(_compile(text)) for text in texts]


def _text(key: str, raw: object) -> str:
    if isinstance(raw, str) or type(raw) is int:
        return str(raw)
    raise ExpectError(f"'expect.{key}' is {shorten(as_json(raw), 60)}, but should be text. Put it in quotes.")


def _compile(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        raise ExpectError(
            f"'expect.regex' is not a Python regular expression ({error}). Correct it."
        ) from None


def _wrong(check: TextCheck, text: str) -> Fault:
    return Fault(WRONG_TEXT, f"expected {shorten(str(check))}, got {shorten(as_json(text))}")
