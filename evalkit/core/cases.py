"""What a suite is made of."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

WHOLE_GROUP = " (all its tests)"
"""Ends the name of a skipped file or function."""


def digest(value: object) -> str:
    """A short hash of a JSON value, the same in any key order. Histories hold these: never change it."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]


@dataclass(frozen=True, slots=True, kw_only=True)
class Tool:
    """A function that the model may call; `parameters` is a JSON Schema."""

    name: str
    description: str = ""
    parameters: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class Turn:
    """One message of a conversation, and what the agent's answer to it has to meet."""

    input: str | list[dict[str, Any]]
    expect: dict[str, Any] | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Case:
    """One question for the agent, and the answer that passes. An imported case may have only an id."""

    id: str
    input: str | list[dict[str, Any]] = ""
    """Text, or a list of chat messages."""
    expect: dict[str, Any] | None = None
    """As the suite wrote it; the graders give it meaning."""
    kind: str = ""
    suite: tuple[str, ...] = ()
    critical: bool = False
    tools: tuple[Tool, ...] | None = None
    """Replaces the suite's tools for this case."""
    metadata: dict[str, Any] = field(default_factory=dict, hash=False)
    """Anything else about the case. The agent, the template, the graders and the judge see it."""
    reference: str | None = None
    """A right answer, shown to the judge and never to the agent."""
    turns: tuple[Turn, ...] = ()
    """A conversation. Each turn is sent after the agent's own earlier replies."""
    tool_results: dict[str, Any] | None = None
    """Scripted results by tool name, with which an HTTP provider runs the tool loop."""
    max_steps: int | None = None
    """Replaces the config's limit on that loop."""
    content_hash: str = ""
    """The fingerprint of another tool's case whose id may be only its position. Others match by id alone."""

    @property
    def fingerprint(self) -> str:
        """With the id, the case's identity in history, so that an edited case starts afresh.

        It covers what is asked and what passes. Tools and limits are the set-up, which is being judged.
        """
        expects = [self.expect, *(turn.expect for turn in self.turns)]
        judged = any(isinstance(expect, dict) and "judge" in expect for expect in expects)
        further = {
            "turns": [[turn.input, turn.expect] for turn in self.turns],
            "tool_results": self.tool_results,
            # With no `expect` the case is another tool's, whose metadata may differ in every run.
            "metadata": any(expects) and self.metadata,
            "reference": judged and self.reference,
        }
        further = {name: part for name, part in further.items() if part}
        return digest([self.input, self.expect, further] if further else [self.input, self.expect])

    def matches(self, name: str) -> bool:
        """Whether `--filter NAME` selects this case."""
        return plain_name(name) in map(plain_name, (self.kind, *self.suite))


def cases_under(skipped: Iterable[str], cases: Iterable[str]) -> list[str]:
    """The cases that were skipped with their whole file or function, which pytest does not list.

    An id that names no file, as a JUnit test's parameters do, may belong to any.
    """
    groups = [name.removesuffix(WHOLE_GROUP) for name in skipped if name.endswith(WHOLE_GROUP)]
    starts = tuple(group + mark for group in groups for mark in ":./[")
    return [case for case in cases if "::" not in case or case.startswith(starts)] if groups else []


def after_last_question(messages: Sequence[dict[str, Any]]) -> Sequence[dict[str, Any]]:
    """The messages of a transcript's latest answer. An agent may return the whole, or only that part."""
    asked = [at for at, message in enumerate(messages) if message.get("role") == "user"]
    return messages[asked[-1] + 1 :] if asked else messages


def plain_name(name: str) -> str:
    """What the spellings of one kind or suite share: `Smoke` is `smoke`."""
    return name.strip().casefold()


def with_one_spelling(cases: Sequence[Case]) -> tuple[Case, ...]:
    """The cases, with each kind and each suite spelt as most of them spell it."""
    kinds = _respellings(case.kind for case in cases)
    suites = _respellings(name for case in cases for name in case.suite)
    if not (kinds or suites):
        return tuple(cases)
    return tuple(
        replace(
            case,
            kind=kinds.get(case.kind, case.kind),
            suite=tuple(dict.fromkeys(suites.get(name, name) for name in case.suite)),
        )
        for case in cases
    )


def _respellings(names: Iterable[str]) -> dict[str, str]:
    usual: dict[str, str] = {}
    spellings = {name: usual.setdefault(plain_name(name), name) for name, _ in Counter(names).most_common()}
    return {name: spelling for name, spelling in spellings.items() if name != spelling}
