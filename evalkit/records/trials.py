"""One answer from the agent, and how it was graded."""

from dataclasses import dataclass, field
from typing import Any, Literal

Outcome = Literal["pass", "fail", "error"]


@dataclass(frozen=True, slots=True)
class ToolCall:
    tool: str
    args: dict[str, Any] = field(default_factory=dict)
    malformed: str | None = None
    """The arguments as the model wrote them, where they are not one JSON object."""


@dataclass(frozen=True, slots=True)
class Reply:
    """What the agent answered. A `python` target may return one, to report its tokens and served model."""

    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    stop: Literal["truncated", "refused"] | None = None
    """Why the answer ended early, if it did."""
    model: str | None = None
    """The model that the server says it used."""
    input_tokens: int | None = None
    """Cached ones included."""
    output_tokens: int | None = None
    cached_tokens: int | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Trial:
    """One draw of one case: a pass, a fail with a reason, or an error, which is missing evidence."""

    case: str
    index: int
    """Counts this case's draws from 0."""
    outcome: Outcome
    reason: str | None = None
    """Short and countable, such as `no tool call`."""
    detail: str | None = None
    """The particulars: the first differing path, a traceback, the server's message."""
    reply: Reply | None = None
    latency: float | None = None
    """Seconds taken by the last attempt."""
    attempts: int = 1
    follow_up: bool = False
    """Drawn because of earlier results. It counts as evidence and stays out of every rate."""
