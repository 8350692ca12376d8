"""Inspect's logs: a `.eval` archive, or the same content as one `.json` file."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

from pydantic import Field

from evalkit.core import limits
from evalkit.core.cases import Case
from evalkit.core.cells import as_number, is_blank, word_of
from evalkit.core.plaintext import count, one_line
from evalkit.core.reading import check_nesting
from evalkit.core.runs import Run, Setup
from evalkit.core.trials import Reply, ToolCall
from evalkit.results.importers.attempts import GRADER_ERROR, Attempt, Mark, Marking, ending_of_fault
from evalkit.results.importers.documents import Amount, Documents, Part, checked, only, parse_documents
from evalkit.results.importers.drafts import Draft, Ending, NoResultsError, Source, kind_in
from evalkit.results.importers.tokens import billed

_STOPS: dict[str, Literal["truncated", "refused"]] = {
    "max_tokens": "truncated",
    "model_length": "truncated",
    "content_filter": "refused",
}
_LETTERS = {"C": "correct", "I": "incorrect", "N": "incorrect", "P": "0.5"}

# A log that is still being written, or whose process was killed, has only the second.
_HEADERS = ("header.json", "_journal/start.json")
_NO_GRADE = ("grader_failed", "scoring_failed")
_GRADE_NOT_FOUND = "Grade not found in model output"
"""Older versions mark such a sample as incorrect, and only this explanation tells."""
_IN_A_SCORER = re.compile(r"inspect_ai[/\\]scorer[/\\]|, in score$", re.MULTILINE)
_IN_SET_UP = re.compile(r", in (sandboxenv_context|init_sandbox_environments_sample)$", re.MULTILINE)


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
    output_tokens: Amount = None
    total_tokens: Amount = None
    reasoning_tokens: Amount = None
    cached_tokens: Amount = Field(default=None, validation_alias="input_tokens_cache_read")
    cache_write_tokens: Amount = Field(default=None, validation_alias="input_tokens_cache_write")
    cost: Amount = Field(default=None, validation_alias="total_cost")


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
    traceback: str = ""


class Limit(Part):
    type: str = ""


class Event(Part):
    cache: Any = None


class Sample(Part):
    id: int | str
    epoch: int = 1
    input: str | list[Message] = ""
    choices: list[Any] = Field(default_factory=list)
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


class Scorer(Part):
    name: str = ""
    options: dict[str, Any] = Field(default_factory=dict)


class Spec(Part):
    created: str
    task: str
    model: str
    dataset: Dataset = Dataset()
    revision: Revision = Revision()
    scorers: tuple[Scorer, ...] = ()
    model_roles: dict[str, Any] = Field(default_factory=dict)


class GenerateConfig(Part):
    temperature: Amount = None


class Plan(Part):
    config: GenerateConfig = GenerateConfig()


class Header(Part):
    status: str = "started"
    eval: Spec
    plan: Plan = Plan()


@dataclass(frozen=True, slots=True, kw_only=True)
class _Kept:
    """A sample without its transcript, so that a long log need not fit in memory."""

    sample_id: int | str
    epoch: int
    choices: tuple[str, ...]
    system: str | None
    attempt: Attempt


def read_archive(source: Source) -> list[Run]:
    from evalkit.core.archives import open_archive

    def load(name: str) -> Any:
        path = source.path / one_line(name, 80)
        return only(parse_documents(archive.read(name), path), path)

    with open_archive(source.path, limits.RESULTS_BYTES) as archive:
        header = next((name for name in _HEADERS if name in archive.names), None)
        if header is None:
            cure = "Unpack it, and name its files. A workbook's name should end in .xlsx."
            raise NoResultsError(source.path, f"is a zip archive, but not an Inspect log. {cure}")
        names = (name for name in archive.names if name.startswith("samples/") and name.endswith(".json"))
        return [_read(source, load(header), map(load, names))]


def read_json(source: Source, documents: Documents) -> list[Run]:
    log = only(documents, source.path)
    samples = log.pop("samples", None)
    return [_read(source, log, samples if isinstance(samples, list) else [])]


def _read(source: Source, raw_header: Any, samples: Iterable[Any]) -> Run:
    path = source.path
    header = checked(Header, raw_header, "its header", path)
    source.scrub.learn([raw_header["eval"], raw_header.get("plan")])
    kept = _samples(source, header, samples)
    attempts = [one.attempt for one in kept]
    if not any(attempt.marks for attempt in attempts) and not all(attempt.fault for attempt in attempts):
        problem = f"is unscored: none of its {count(len(attempts), 'sample')} has a score."
        raise NoResultsError(path, f"{problem} Score it with `inspect score`, or run it without --no-score.")
    marking = Marking.of(attempts, source)
    draft = marking.draft(attempts)
    if not draft.trials:
        raise NoResultsError(path, "has no trials: its scorer excluded every sample. Choose another scorer.")
    if header.status == "success" and not _numbered_after_shuffling(header.eval.dataset):
        draft.skipped += map(str, header.eval.dataset.sample_ids)
    _note_graders(draft, header.eval, [*filter(None, [marking.scorer]), *marking.declared], source)
    replays = sum(attempt.reply.replayed for attempt in attempts if attempt.reply)
    source.warn_of_replays(replays, "Run the task without `cache`.")
    prompts = {one.system for one in kept if one.attempt.reply}
    return draft.to_run(
        "inspect",
        model=source.options.model or header.eval.model,
        time=source.time(header.eval.created),
        finished=header.status == "success",
        # Samples are often just numbered, so two tasks must not share a history.
        suite_name=header.eval.task,
        setup=Setup(
            provider="inspect",
            system=prompts.pop() if len(prompts) == 1 else None,
            temperature=header.plan.config.temperature,
            commit=header.eval.revision.commit,
        ),
    )


def _note_graders(draft: Draft, spec: Spec, read: list[str], source: Source) -> None:
    """The judge and the settings of each scorer that the verdict rests on."""
    judges = []
    for scorer in spec.scorers:
        name = scorer.name.rpartition("/")[2]
        if len(spec.scorers) > 1 and name not in {one.partition(".")[0] for one in read}:
            continue
        settings = dict(scorer.options)
        judge = settings.pop("model", None) or spec.model_roles.get(str(settings.pop("model_role", "grader")))
        for one in judge if isinstance(judge, list) else [judge]:
            judges.append(one.get("model") if isinstance(one, dict) else one)
        if name.startswith("model_graded") and not judge:
            judges.append("the model under test")
        check_nesting(settings, source.path)
        shown = json.dumps(source.scrub.value(settings), sort_keys=True) if settings else "its defaults"
        draft.note_yardstick(
            f"settings of {name}", [source.id_from(shown, shown) if len(shown) > 60 else shown]
        )
    draft.note_yardstick("judge", judges)


def _samples(source: Source, header: Header, samples: Iterable[Any]) -> list[_Kept]:
    """In the dataset's order, whatever order they finished in."""
    by_content = _numbered_after_shuffling(header.eval.dataset)
    kept = [
        _keep(checked(Sample, sample, f"sample {number}", source.path), header.eval.model, source, by_content)
        for number, sample in enumerate(samples, 1)
    ]
    if not kept:
        cure = "Run the task to its end, and without --no-log-samples."
        problem = f"has no samples (its status is '{one_line(header.status, 20)}')."
        raise NoResultsError(source.path, f"{problem} {cure}")
    if by_content:
        kept = _told_apart_by_choices(kept, source)
    position = {sample_id: row for row, sample_id in enumerate(header.eval.dataset.sample_ids)}
    return sorted(kept, key=lambda one: (position.get(one.sample_id, 0), one.attempt.case.id, one.epoch))


def _numbered_after_shuffling(dataset: Dataset) -> bool:
    """Inspect numbers samples that have no id by their position, which a shuffle changes every night."""
    ids = dataset.sample_ids
    return dataset.shuffled and len(ids) > 2 and ids == list(range(1, len(ids) + 1))


def _told_apart_by_choices(kept: list[_Kept], source: Source) -> list[_Kept]:
    """Choices join an id only where it needs them, so that the others keep the ids that histories hold."""
    choices = defaultdict[str, set[tuple[str, ...]]](set)
    for one in kept:
        choices[one.attempt.case.id].add(one.choices)

    def apart(one: _Kept) -> _Kept:
        case = one.attempt.case
        case = replace(case, id=source.id_from(case.id.rpartition("#")[0], [case.id, one.choices]))
        return replace(one, attempt=one.attempt._replace(case=case))

    return [apart(one) if len(choices[one.attempt.case.id]) > 1 else one for one in kept]


def _keep(sample: Sample, model: str, source: Source, by_content: bool) -> _Kept:
    system = [message.text for message in sample.messages if message.role == "system"]
    marks = _marks(sample)
    return _Kept(
        sample_id=sample.id,
        epoch=sample.epoch,
        choices=tuple(sorted(map(str, sample.choices))),
        system="\n".join(system) or None,
        attempt=Attempt(
            case=_case(sample, source, by_content),
            fault=_fault(sample, marks),
            marks=marks,
            reply=_reply(sample, model),
            latency=sample.working_time or sample.output.time,
        ),
    )


def _case(sample: Sample, source: Source, by_content: bool) -> Case:
    asked: str | list[dict[str, Any]]
    if isinstance(sample.input, str):
        asked = label = sample.input
    else:
        asked = [{"role": message.role, "content": message.text} for message in sample.input]
        label = sample.input[-1].text if sample.input else ""
    name = source.id_from(label, [asked, sample.target]) if by_content else str(sample.id)
    return Case(
        id=name,
        input=asked,
        expect={"target": sample.target} if sample.target else None,
        kind=kind_in(sample.metadata),
    )


def _reply(sample: Sample, model: str) -> Reply | None:
    if not sample.output.choices:
        return None  # and `output.model` is then the name asked for, not one that answered
    last = sample.output.choices[0]
    turns = [turn for turn in sample.messages if turn.role == "assistant" and turn.source != "input"]
    calls = (call for turn in turns or [last.message] for call in turn.tool_calls)
    usage = sample.model_usage.get(model, sample.output.usage)
    # Where no total shows otherwise, Inspect's input leaves the cache's tokens out.
    parts = (usage.input_tokens, usage.output_tokens, usage.cached_tokens, usage.cache_write_tokens)
    return billed(
        last.message.text,
        **dict(usage) | {"total_tokens": usage.total_tokens or sum(filter(None, parts))},
        calls=tuple(ToolCall(call.function, call.arguments) for call in calls),
        stop=_STOPS.get(last.stop_reason),
        # A solver that writes its own output leaves the name asked for here.
        model=None if sample.output.model in ("", model) else sample.output.model,
        replayed=any(event.cache == "read" for event in sample.events),
    )


def _marks(sample: Sample) -> dict[str, Mark]:
    """A scorer that returns a dict is one scorer for each key."""
    marks = {}
    for scorer, score in sample.scores.items():
        reason = "grader_failed" if score.explanation.startswith(_GRADE_NOT_FOUND) else score.reason
        named = score.value.items() if isinstance(score.value, dict) else [(None, score.value)]
        for key, value in named:
            plain = _LETTERS.get(str(value).strip().upper(), value)
            marks[scorer if key is None else f"{scorer}.{key}"] = Mark(
                "skip" if reason == "excluded" else None if reason in _NO_GRADE else plain,
                reason or (f"{sample.limit.type} limit" if sample.limit else ""),
                score.explanation,
            )
    return marks


def _fault(sample: Sample, marks: dict[str, Mark]) -> Ending | None:
    if sample.invalidation is not None:
        return Ending("error", "invalidated")
    if sample.error is None:
        return None
    message = sample.error.message
    named = re.match(r"RetryError\(.* raised (\w{1,60})>", message) or re.match(r"(\w{1,60})\(", message)
    ending = ending_of_fault(named[1] if named else "", message)
    if ending == Ending("error", "error", message):  # the message names no exception, and the traceback does
        ending = ending_of_fault("", f"{message}\n{sample.error.traceback}")._replace(detail=message)
    if ending.result == "fail" and _IN_A_SCORER.search(sample.error.traceback):
        ending = Ending("error", GRADER_ERROR, message)
    elif ending.result == "fail" and _IN_SET_UP.search(sample.error.traceback):
        ending = Ending("error", "sandbox error", message)
    # `score_on_error` scores what there was. After an outage that is nothing, and a zero is no evidence.
    given = [mark.value for mark in marks.values() if not is_blank(mark.value)]
    earned = any(word_of(value) == "pass" or (sample.output.choices and as_number(value)) for value in given)
    is_outage = ending.result == "error" and ending.reason not in (GRADER_ERROR, "error")
    return None if given and (earned or not is_outage) else ending
