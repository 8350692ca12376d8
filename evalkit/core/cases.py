"""What a suite is made of."""

import hashlib
import json
from dataclasses import dataclass, field
from typing import Any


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
    reference: str | None = None
    """A right answer, shown to the judge and never to the agent."""
    turns: tuple[Turn, ...] = ()
    """A conversation. Each turn is sent after the agent's own earlier replies."""
    tool_results: dict[str, Any] | None = None
    """Scripted results by tool name, with which an HTTP provider runs the tool loop."""
    max_steps: int | None = None
    """Replaces the config's limit on that loop."""

    @property
    def fingerprint(self) -> str:
        """With the id, the case's identity in history, so that an edited case starts afresh."""
        return digest([self.input, self.expect])

    def matches(self, name: str) -> bool:
        """Whether `--filter NAME` selects this case."""
        return name == self.kind or name in self.suite
