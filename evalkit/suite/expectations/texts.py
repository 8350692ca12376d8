"""Checks on the text of a reply."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from evalkit.core.cases import after_last_question
from evalkit.core.trials import Grade, Reply
from evalkit.suite.expectations.examples import regex_example
from evalkit.suite.expectations.matching import matches
from evalkit.suite.expectations.patterns import Check, ExpectError, as_json, listed, shorten

_PHRASES = {"equals": "the text", "contains": "text containing", "regex": "text matching"}


class TextCheck(Check):
    """A check that some text meets, and an empty reply may not."""

    def example(self) -> str:
        """A text that is meant to pass."""
        raise NotImplementedError


@dataclass(frozen=True)
class Matches(TextCheck):
    how: str
    """`equals`, `contains` or `regex`."""
    text: str
    ignore_case: bool

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return re.compile(self.text, re.IGNORECASE if self.ignore_case else 0)

    def fault(self, reply: Reply) -> Grade | None:
        return None if self.is_met_by(reply.text) else _failed("wrong text", self, reply.text)

    def is_met_by(self, text: str) -> bool:
        if self.how == "regex":
            return matches(self.pattern, text)
        wanted, got = (self.text.casefold(), text.casefold()) if self.ignore_case else (self.text, text)
        return wanted in got if self.how == "contains" else wanted.strip() == got.strip()

    def example(self) -> str:
        return regex_example(self.text) if self.how == "regex" else self.text

    def __str__(self) -> str:
        shown = f"/{self.text}/" if self.how == "regex" else as_json(self.text)
        return f"{_PHRASES[self.how]} {shown}{', in upper or lower case' * self.ignore_case}"


@dataclass(frozen=True)
class Forbidden(Check):
    """The opposite of a check, which every turn of a conversation and every step of a tool loop must meet."""

    text: Matches

    def fault(self, reply: Reply) -> Grade | None:
        steps = (
            one.get("content") for one in after_last_question(reply.messages) if one["role"] == "assistant"
        )
        said = dict.fromkeys([reply.text, *(step for step in steps if isinstance(step, str))])
        return next((_failed("forbidden text", self, one) for one in said if self.text.is_met_by(one)), None)

    def __str__(self) -> str:
        return f"no {self.text}"


def parse_texts(expect: dict[str, Any], key: str) -> list[Check]:
    """The checks under one of the keys for text. All but `equals` may list several, each to hold."""
    texts = [_text(key, item) for item in ([expect[key]] if key == "equals" else listed(expect[key]))]
    if key != "equals" and not (texts and all(texts)):
        result = "fail" if texts and key.startswith("not_") else "pass"
        raise ExpectError(f"'expect.{key}' is empty, so every reply would {result}. Give it some text.")
    checks = [Matches(key.removeprefix("not_"), text, expect.get("ignore_case", False)) for text in texts]
    try:
        _ = [check.pattern for check in checks if check.how == "regex"]
    except (re.error, RecursionError, OverflowError) as error:
        raise ExpectError(f"'expect.{key}' is not a Python regular expression ({error}). Mend it.") from None
    return [Forbidden(check) if key.startswith("not_") else check for check in checks]


def _text(key: str, raw: object) -> str:
    if isinstance(raw, str) or type(raw) is int:
        return str(raw)
    raise ExpectError(f"'expect.{key}' is {shorten(as_json(raw), 60)}, but should be text. Put it in quotes.")


def _failed(reason: str, check: Check, text: str) -> Grade:
    return Grade(False, reason, f"expected {shorten(str(check))}, got {shorten(as_json(text))}")
