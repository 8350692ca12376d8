"""What one Inspect sample says: its case, its reply and its scores."""

import math
import re
from dataclasses import dataclass
from typing import Any, Literal

from evalkit.importers.documents import whole
from evalkit.importers.drafts import id_from_content, kind_in
from evalkit.importers.inspect_ai.schema import Sample, Score
from evalkit.importers.scrubbing import LogScrubber
from evalkit.records import Case, Reply, ToolCall

_STOPS: dict[str, Literal["truncated", "refused"]] = {
    "max_tokens": "truncated",
    "model_length": "truncated",
    "content_filter": "refused",
}
_LETTERS = {"C": "correct", "I": "incorrect", "N": "incorrect", "P": "0.5"}


@dataclass(frozen=True, slots=True, kw_only=True)
class Mark:
    """One scorer's word on one sample."""

    value: str | None
    """None where the scorer gave no value."""
    reason: str
    explanation: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Attempt:
    """A sample without its transcript, so that a long log need not fit in memory."""

    sample_id: int | str
    epoch: int
    case: Case
    system: str | None
    reply: Reply | None
    latency: float | None
    marks: dict[str, Mark]
    error: tuple[str, str] | None
    """The reason and the particulars."""
    limit: str | None
    cached: bool


def attempt_of(sample: Sample, model: str, scrub: LogScrubber, *, by_content: bool) -> Attempt:
    system = [message.text for message in sample.messages if message.role == "system"]
    return Attempt(
        sample_id=sample.id,
        epoch=sample.epoch,
        case=_case(sample, scrub, by_content),
        system=scrub.text("\n".join(system)) or None,
        reply=_reply(sample, model, scrub),
        latency=sample.working_time or sample.output.time,
        marks={
            name: Mark(
                value=_plain(value),
                reason=scrub.line(score.reason),
                explanation=scrub.text(score.explanation),
            )
            for scorer, score in sample.scores.items()
            for name, value in _values(scorer, score).items()
        },
        error=_error(sample, scrub),
        limit=None if sample.limit is None else scrub.line(f"{sample.limit.type} limit"),
        cached=any(event.cache == "read" for event in sample.events),
    )


def _case(sample: Sample, scrub: LogScrubber, by_content: bool) -> Case:
    asked: str | list[dict[str, Any]]
    if isinstance(sample.input, str):
        asked = label = sample.input
    else:
        asked = [{"role": message.role, "content": message.text} for message in sample.input]
        label = sample.input[-1].text if sample.input else ""
    name = id_from_content(scrub.text(label), [asked, sample.target]) if by_content else str(sample.id)
    return Case(
        id=scrub.name(name),
        input=scrub.value(asked),
        expect={"target": scrub.value(sample.target)} if sample.target else None,
        kind=scrub.line(kind_in(sample.metadata)),
    )


def _reply(sample: Sample, model: str, scrub: LogScrubber) -> Reply | None:
    if not sample.output.choices:
        return None  # and `output.model` is then the name asked for, not one that answered
    last = sample.output.choices[0]
    turns = [turn for turn in sample.messages if turn.role == "assistant" and turn.source != "input"]
    calls = (call for turn in turns or [last.message] for call in turn.tool_calls)
    usage = sample.model_usage.get(model, sample.output.usage)
    cached = (usage.input_tokens_cache_read or 0) + (usage.input_tokens_cache_write or 0)
    return Reply(
        text=scrub.text(last.message.text),
        calls=tuple(ToolCall(scrub.text(call.function), scrub.json(call.arguments)) for call in calls),
        stop=_STOPS.get(last.stop_reason),
        # A solver that writes its own output leaves the name asked for here.
        model=None if sample.output.model in ("", model) else scrub.text(sample.output.model),
        input_tokens=None if usage.input_tokens is None else int(usage.input_tokens + cached),
        output_tokens=whole(usage.output_tokens),
        cached_tokens=whole(usage.input_tokens_cache_read),
    )


def _values(scorer: str, score: Score) -> dict[str, object]:
    """A scorer that returns a dict is one scorer for each key."""
    if isinstance(score.value, dict):
        return {f"{scorer}.{key}": value for key, value in score.value.items()}
    return {scorer: score.value}


def _plain(value: object) -> str | None:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    return _LETTERS.get(str(value), str(value))


def _error(sample: Sample, scrub: LogScrubber) -> tuple[str, str] | None:
    if sample.invalidation is not None:
        return "invalidated", ""
    if sample.error is None:
        return None
    message = scrub.text(sample.error.message)
    named = re.match(r"RetryError\(.* raised (\w{1,60})>", message) or re.match(r"(\w{1,60})\(", message)
    return named[1] if named else "error", message
