"""Inspect's logs: a `.eval` archive, or the same content as one `.json` file."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from evalkit.core.cases import Case
from evalkit.core.errors import FileError
from evalkit.core.plaintext import count, one_line
from evalkit.core.runs import Run, Setup
from evalkit.core.trials import Reply, ToolCall
from evalkit.results.importers.documents import Amount, Documents, Part, checked, whole
from evalkit.results.importers.drafts import (
    Draft,
    NoResultsError,
    Options,
    id_from_content,
    kind_in,
    logged_time,
    warn_of_cache_hits,
)
from evalkit.results.importers.scores import Result, choose_scorer, read_scores
from evalkit.results.importers.scrubbing import LogScrubber

_STOPS: dict[str, Literal["truncated", "refused"]] = {
    "max_tokens": "truncated",
    "model_length": "truncated",
    "content_filter": "refused",
}
_LETTERS = {"C": "correct", "I": "incorrect", "N": "incorrect", "P": "0.5"}

# A log that is still being written, or whose process was killed, has only the second.
_HEADERS = ("header.json", "_journal/start.json")
_NO_GRADE = ("grader_failed", "scoring_failed")


class Call(Part):
    function: str = ""
    arguments: dict[str, Any] = Field(default_factory=dict)


class Block(Part):
    text: str = ""


class Message(Part):
    role: str = ""
    source: str = ""
    content: str | list[Block] = ""
    tool_calls: tuple[Call, ...] = ()

    @property
    def text(self) -> str:
        if isinstance(self.content, str):
            return self.content
        return "\n".join(block.text for block in self.content if block.text)


class Usage(Part):
    input_tokens: Amount = None
    """Cached ones left out."""
    output_tokens: Amount = None
    input_tokens_cache_read: Amount = None
    input_tokens_cache_write: Amount = None


class Choice(Part):
    message: Message = Message()
    stop_reason: str = ""


class Output(Part):
    model: str = ""
    choices: tuple[Choice, ...] = ()
    usage: Usage = Usage()
    time: Amount = None


class Score(Part):
    value: Any = None
    reason: str = ""
    explanation: str = ""


class Error(Part):
    message: str = ""


class Limit(Part):
    type: str = ""


class Event(Part):
    cache: Any = None


class Sample(Part):
    id: int | str
    epoch: int = 1
    input: str | list[Message] = ""
    target: str | list[str] = ""
    messages: tuple[Message, ...] = ()
    output: Output = Output()
    scores: dict[str, Score] = Field(default_factory=dict)
    metadata: dict[str, Any] = Field(default_factory=dict)
    model_usage: dict[str, Usage] = Field(default_factory=dict)
    events: tuple[Event, ...] = ()
    working_time: Amount = None
    error: Error | None = None
    limit: Limit | None = None
    invalidation: Any = None


class Dataset(Part):
    sample_ids: list[int | str] = Field(default_factory=list)
    shuffled: bool = False


class Revision(Part):
    commit: str | None = None


class Spec(Part):
    created: str
    task: str
    model: str
    dataset: Dataset = Dataset()
    revision: Revision = Revision()


class GenerateConfig(Part):
    temperature: Amount = None


class Plan(Part):
    config: GenerateConfig = GenerateConfig()


class Header(Part):
    status: str = "started"
    eval: Spec
    plan: Plan = Plan()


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


def read_archive(path: Path, options: Options) -> Run:
    from evalkit.results.importers.archives import open_archive

    with open_archive(path) as archive:
        if "[Content_Types].xml" in archive.names or "mimetype" in archive.names:
            raise NoResultsError(path, "is a workbook or a document. Save the sheet as CSV, in UTF-8.")
        header = next((name for name in _HEADERS if name in archive.names), None)
        if header is None:
            raise NoResultsError(
                path, "is a zip archive, but not an Inspect log. Unpack it, and name its files."
            )
        names = (name for name in archive.names if name.startswith("samples/") and name.endswith(".json"))
        return _read(path, archive.load(header), map(archive.load, names), options)


def read_json(path: Path, documents: Documents, options: Options) -> Run:
    _, log = next(documents)
    if second := next(documents, None):
        raise FileError(path, "starts a second log. Keep each in its own file.", second[0])
    samples = log.pop("samples", None)
    return _read(path, log, samples if isinstance(samples, list) else [], options)


def _read(path: Path, raw_header: Any, samples: Iterable[Any], options: Options) -> Run:
    header = checked(Header, raw_header, "its header", path)
    scrub = LogScrubber(path)
    scrub.learn([raw_header["eval"], raw_header.get("plan")])
    attempts = _attempts(path, header, samples, scrub)
    draft = _grade(path, attempts, options)
    warn_of_cache_hits(path, sum(attempt.cached for attempt in attempts), "Run the task without `cache`.")
    prompts = {attempt.system for attempt in attempts if attempt.reply}
    return draft.to_run(
        "inspect",
        name=path.stem,
        model=options.model or scrub.text(header.eval.model),
        time=options.time or logged_time(header.eval.created, path),
        finished=header.status == "success",
        # Samples are often just numbered, so two tasks must not share a history.
        suite_name=scrub.text(header.eval.task),
        setup=Setup(
            provider="inspect",
            system=prompts.pop() if len(prompts) == 1 else None,
            temperature=header.plan.config.temperature,
            commit=scrub.value(header.eval.revision.commit),
        ),
    )


def _attempts(path: Path, header: Header, samples: Iterable[Any], scrub: LogScrubber) -> list[Attempt]:
    """In the dataset's order, whatever order they finished in."""
    by_content = _numbered_after_shuffling(header.eval.dataset)
    attempts = [
        attempt_of(
            checked(Sample, sample, f"sample {number}", path), header.eval.model, scrub, by_content=by_content
        )
        for number, sample in enumerate(samples, 1)
    ]
    if not attempts:
        cure = "Run the task to its end, and without --no-log-samples."
        raise NoResultsError(path, f"has no samples (its status is '{one_line(header.status, 20)}'). {cure}")
    position = {sample_id: row for row, sample_id in enumerate(header.eval.dataset.sample_ids)}
    return sorted(attempts, key=lambda one: (position.get(one.sample_id, 0), one.case.id, one.epoch))


def _numbered_after_shuffling(dataset: Dataset) -> bool:
    """Inspect numbers samples that have no id by their position, which a shuffle changes every night."""
    ids = dataset.sample_ids
    return dataset.shuffled and len(ids) > 2 and ids == list(range(1, len(ids) + 1))


def _grade(path: Path, attempts: list[Attempt], options: Options) -> Draft:
    offered = dict.fromkeys(name for attempt in attempts for name in attempt.marks)
    if not offered and not all(attempt.error for attempt in attempts):
        problem = f"is unscored: none of its {count(len(attempts), 'sample')} has a score."
        raise NoResultsError(path, f"{problem} Score it with `inspect score`, or run it without --no-score.")
    scorer = choose_scorer(offered, options.scorer, path) if offered else ""
    marks = [attempt.marks.get(scorer) for attempt in attempts]
    results = read_scores(
        (mark.value for mark in marks if mark and mark.value), scorer, options.threshold, path
    )
    draft = Draft()
    for attempt, mark in zip(attempts, marks, strict=True):
        reason, detail = (mark.reason, mark.explanation) if mark else ("", "")
        result: Result
        if attempt.error:
            result, (reason, detail) = "error", attempt.error
        elif reason == "excluded":
            continue
        elif mark is None or not mark.value or reason in _NO_GRADE:
            result, reason = "error", reason or "unscored"
        else:
            result = results[mark.value]
            reason = reason or attempt.limit or one_line(f"failed {scorer}", 80)
        if result != "skip":
            draft.add(
                attempt.case,
                result,
                reason=reason,
                detail=detail,
                reply=attempt.reply,
                latency=attempt.latency,
            )
    if not draft.trials:
        raise NoResultsError(path, "has no trials: its scorer excluded every sample. Choose another scorer.")
    return draft
