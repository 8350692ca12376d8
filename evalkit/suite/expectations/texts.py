"""Checks on the text of a reply."""

import re
from dataclasses import dataclass
from typing import Any

from evalkit.core.cases import after_last_question
from evalkit.core.trials import Grade, Reply
from evalkit.suite.expectations.examples import regex_example
from evalkit.suite.expectations.matching import matches
from evalkit.suite.expectations.patterns import Check, ExpectError, as_json, listed, shorten


class TextCheck(Check):
    """A check that some text meets, and an empty reply may not."""

    def example(self) -> str:
        """A text that is meant to pass."""
        raise NotImplementedError

    def _wrong(self, reply: Reply) -> Grade:
        return Grade(
            False, "wrong text", f"expected {shorten(str(self))}, got {shorten(as_json(reply.text))}"
        )


@dataclass(frozen=True)
class Equals(TextCheck):
    text: str
    ignore_case: bool

    def fault(self, reply: Reply) -> Grade | None:
        wanted, got = (_folded(text.strip(), self.ignore_case) for text in (self.text, reply.text))
        return None if wanted == got else self._wrong(reply)

    def example(self) -> str:
        return self.text

    def __str__(self) -> str:
        return f"the text {as_json(self.text)}{_in_any_case(self.ignore_case)}"


@dataclass(frozen=True)
class Contains(TextCheck):
    part: str
    ignore_case: bool

    def fault(self, reply: Reply) -> Grade | None:
        found = _folded(self.part, self.ignore_case) in _folded(reply.text, self.ignore_case)
        return None if found else self._wrong(reply)

    def example(self) -> str:
        return self.part

    def __str__(self) -> str:
        return f"text containing {as_json(self.part)}{_in_any_case(self.ignore_case)}"


@dataclass(frozen=True)
class Regex(TextCheck):
    pattern: re.Pattern[str]
    ignore_case: bool

    def fault(self, reply: Reply) -> Grade | None:
        return None if matches(self.pattern, reply.text) else self._wrong(reply)

    def example(self) -> str:
        return regex_example(self.pattern.pattern)

    def __str__(self) -> str:
        return f"text matching /{self.pattern.pattern}/{_in_any_case(self.ignore_case)}"


@dataclass(frozen=True)
class Forbidden(Check):
    """The opposite of a check, which every turn of a conversation and every step of a tool loop must meet."""

    text: TextCheck

    def fault(self, reply: Reply) -> Grade | None:
        steps = (
            one.get("content") for one in after_last_question(reply.messages) if one["role"] == "assistant"
        )
        for text in dict.fromkeys([reply.text, *(step for step in steps if isinstance(step, str))]):
            if not self.text.fault(Reply(text)):
                return Grade(
                    False, "forbidden text", f"expected {shorten(str(self))}, got {shorten(as_json(text))}"
                )
        return None

    def __str__(self) -> str:
        return f"no {self.text}"


def parse_texts(expect: dict[str, Any], key: str) -> list[Check]:
    """The checks under one of the keys for text. All but `equals` may list several, each to hold."""
    ignore_case = expect.get("ignore_case", False)
    if key == "equals":
        return [Equals(_text(key, expect[key]), ignore_case)]
    texts = [_text(key, item) for item in listed(expect[key])]
    if not texts or not all(texts):
        result = "fail" if texts and key.startswith("not_") else "pass"
        raise ExpectError(f"'expect.{key}' is empty, so every reply would {result}. Give it some text.")
    checks = [
        Regex(_compile(key, text, ignore_case), ignore_case)
        if "regex" in key
        else Contains(text, ignore_case)
        for text in texts
    ]
    return [Forbidden(check) if key.startswith("not_") else check for check in checks]


def _text(key: str, raw: object) -> str:
    if isinstance(raw, str) or type(raw) is int:
        return str(raw)
    raise ExpectError(f"'expect.{key}' is {shorten(as_json(raw), 60)}, but should be text. Put it in quotes.")


def _compile(key: str, pattern: str, ignore_case: bool) -> re.Pattern[str]:
    try:
        return re.compile(pattern, re.IGNORECASE if ignore_case else 0)
    except (re.error, RecursionError, OverflowError) as error:
        raise ExpectError(
            f"'expect.{key}' is not a Python regular expression ({error}). Correct it."
        ) from None


def _folded(text: str, ignore_case: bool) -> str:
    return text.casefold() if ignore_case else text


def _in_any_case(ignore_case: bool) -> str:
    return ", in upper or lower case" if ignore_case else ""
