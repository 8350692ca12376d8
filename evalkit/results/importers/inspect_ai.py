"""Inspect's logs: a `.eval` archive, or the same content as one `.json` file."""

import json
import re
from collections.abc import Iterable
from typing import Any

from evalkit.core import limits
from evalkit.core.archives import open_archive
from evalkit.core.cases import Case
from evalkit.core.cells import as_number, is_blank, word_of
from evalkit.core.plaintext import one_line
from evalkit.core.reading import check_nesting
from evalkit.core.runs import Run, Setup
from evalkit.core.trials import Reply
from evalkit.results.importers import attempts as logged
from evalkit.results.importers.attempts import GRADER_ERROR, Attempt, Ending, Mark, ending_of_fault
from evalkit.results.importers.drafts import Draft
from evalkit.results.importers.marking import marking_of
from evalkit.results.importers.sources import Amount, Documents, NoResultsError, Part, Source, at

_STOPS = {"max_tokens": "truncated", "model_length": "truncated", "content_filter": "refused"}
_LETTERS = {"C": "correct", "I": "incorrect", "N": "incorrect", "P": "0.5"}
# A log that is still being written, or whose process was killed, has only the second.
_HEADERS = ("header.json", "_journal/start.json")
_NO_GRADE = ("grader_failed", "scoring_failed")
_GRADE_NOT_FOUND = "Grade not found in model output"
"""Older versions mark such a sample as incorrect, and only this explanation tells."""
_IN_A_SCORER = re.compile(r"inspect_ai[/\\]scorer[/\\]|, in score$", re.MULTILINE)
_IN_SET_UP = re.compile(r", in (sandboxenv_context|init_sandbox_environments_sample)$", re.MULTILINE)


class Message(Part):
    role: str = ""
    source: str = ""
    content: str | list[dict[str, Any]] = ""
    tool_calls: tuple[Any, ...] = ()

    @property
    def text(self) -> str:
        if isinstance(self.content, str):
            return self.content
        return "\n".join(str(block["text"]) for block in self.content if block.get("text"))


class Usage(Part):
    input_tokens: Amount = None
    output_tokens: Amount = None
    total_tokens: Amount = None
    reasoning_tokens: Amount = None
    cached_tokens: Amount = at("input_tokens_cache_read")
    cache_write_tokens: Amount = at("input_tokens_cache_write")
    cost: Amount = at("total_cost")


class Score(Part):
    value: Any = None
    reason: str = ""
    explanation: str = ""


class Sample(Part):
    id: int | str
    epoch: int = 1
    input: str | list[Message] = ""
    choices: tuple[Any, ...] = ()
    target: str | list[str] = ""
    messages: tuple[Message, ...] = ()
    last_message: Message | None = at("output.choices.0.message")
    stop_reason: str = at("output.choices.0.stop_reason", default="")
    served_model: str = at("output.model", default="")
    last_usage: Usage = at("output.usage", default=Usage())
    model_usage: dict[str, Usage] = at("model_usage", default={})
    scores: dict[str, Score] = at("scores", default={})
    metadata: dict[str, Any] = at("metadata", default={})
    events: tuple[dict[str, Any], ...] = ()
    working_time: Amount = None
    output_time: Amount = at("output.time")
    error_message: str | None = at("error.message")
    traceback: str = at("error.traceback", default="")
    limit_type: str = at("limit.type", default="")
    invalidation: Any = None


class Scorer(Part):
    name: str = ""
    options: dict[str, Any] = at("options", default={})


class Header(Part):
    status: str = "started"
    created: str = at("eval.created", default=...)
    task: str = at("eval.task", default=...)
    model: str = at("eval.model", default=...)
    sample_ids: list[int | str] = at("eval.dataset.sample_ids", default=[])
    shuffled: bool = at("eval.dataset.shuffled", default=False)
    commit: str | None = at("eval.revision.commit")
    scorers: tuple[Scorer, ...] = at("eval.scorers", default=())
    model_roles: dict[str, Any] = at("eval.model_roles", default={})
    temperature: Amount = at("plan.config.temperature")


def read_archive(source: Source) -> list[Run]:
    with open_archive(source.path, limits.RESULTS_BYTES) as (names, read):
        if not (header := [name for name in _HEADERS if name in names]):
            cure = "Unpack it, and name its files. A workbook's name should end in .xlsx."
            raise NoResultsError(source.path, f"is a zip archive, but not an Inspect log. {cure}")
        samples = (name for name in names if name.startswith("samples/") and name.endswith(".json"))
        values = (source.only(source.documents(read(name))) for name in (header[0], *samples))
        return [_read(source, next(values), values)]


def read_json(source: Source, documents: Documents) -> list[Run]:
    log = source.only(documents)
    samples = log.pop("samples", None)
    return [_read(source, log, samples if isinstance(samples, list) else [])]


def _read(source: Source, raw_header: Any, raw_samples: Iterable[Any]) -> Run:
    header = source.parse(Header, raw_header)
    source.scrub.learn([raw_header.get("eval"), raw_header.get("plan")])
    position = {sample_id: row for row, sample_id in enumerate(header.sample_ids, 1)}
    # Inspect numbers samples that have no id by their position, which a shuffle changes every night.
    by_content = header.shuffled and len(position) > 2 and list(position) == list(position.values())
    placed, prompts = [], set()
    for sample in (source.parse(Sample, raw) for raw in raw_samples):  # transcripts need not fit in memory
        attempt = _attempt(sample, header.model, source, by_content)
        placed.append(((position.get(sample.id, 1), attempt.case.id, sample.epoch), attempt))
        if attempt.reply:
            prompts.add("\n".join(one.text for one in sample.messages if one.role == "system") or None)
    # In the dataset's order, whatever order they finished in.
    attempts = logged.with_short_ids([attempt for _, attempt in sorted(placed, key=lambda one: one[0])])
    if not attempts:
        problem = f"has no samples (its status is '{one_line(header.status, 20)}')."
        raise NoResultsError(source.path, f"{problem} Run the task to its end, without --no-log-samples.")
    if not any(attempt.marks for attempt in attempts) and not all(attempt.fault for attempt in attempts):
        raise NoResultsError(source.path, "is unscored. Score it with `inspect score`, or drop --no-score.")
    draft = Draft(marking_of(attempts, source), attempts)
    if header.status == "success" and not by_content:
        draft.skipped += map(str, header.sample_ids)
    _note_graders(draft, header, source)
    system = prompts.pop() if len(prompts) == 1 else None
    return draft.to_run(
        "inspect",
        source.options.model or header.model,
        source.time(header.created),
        finished=header.status == "success",
        suite_name=header.task,  # samples are often just numbered, so two tasks must not share a history
        setup=Setup(provider="inspect", system=system, temperature=header.temperature, commit=header.commit),
    )


def _note_graders(draft: Draft, header: Header, source: Source) -> None:
    """The judge and the settings of each scorer that the verdict rests on."""
    read = {name.partition(".")[0] for name in (draft.marking.scorer, *draft.marking.declared) if name}
    judges = []
    for scorer in header.scorers:
        name, settings = scorer.name.rpartition("/")[2], dict(scorer.options)
        if len(header.scorers) > 1 and name not in read:
            continue
        judge = settings.pop("model", None) or header.model_roles.get(
            str(settings.pop("model_role", "grader"))
        )
        for one in judge if isinstance(judge, list) else [judge]:
            judges.append(one.get("model") if isinstance(one, dict) else one)
        if name.startswith("model_graded") and not judge:
            judges.append("the model under test")
        check_nesting(settings, source.path)
        shown = json.dumps(source.scrub.value(settings), sort_keys=True) if settings else "its defaults"
        shown = source.id_from(shown, shown) if len(shown) > 60 else shown
        draft.note_yardstick(f"settings of {name}", [shown])
    draft.note_yardstick("judge", judges)


def _attempt(sample: Sample, model: str, source: Source, by_content: bool) -> Attempt:
    asked: str | list[dict[str, Any]]
    if isinstance(sample.input, str):
        asked = label = sample.input
    else:
        asked = [{"role": message.role, "content": message.text} for message in sample.input]
        label = sample.input[-1].text if sample.input else ""
    short = name = str(sample.id)
    if by_content:
        short = source.id_from(label, [asked, sample.target])
        name = source.id_from(short.rpartition("#")[0], [short, sorted(map(str, sample.choices))])
    expect, marks = {"target": sample.target} if sample.target else None, _marks(sample)
    case = Case(id=name, input=asked, expect=expect, kind=logged.kind_in(sample.metadata))
    latency = sample.working_time or sample.output_time
    return Attempt(case, marks, None, _fault(sample, marks), _reply(sample, model), latency, (short,))


def _reply(sample: Sample, model: str) -> Reply | None:
    if not sample.last_message:
        return None  # and `output.model` is then the name asked for, not one that answered
    turns = [turn for turn in sample.messages if turn.role == "assistant" and turn.source != "input"]
    calls = (call for turn in turns or [sample.last_message] for call in turn.tool_calls)
    usage = sample.model_usage.get(model, sample.last_usage)
    # Where no total shows otherwise, Inspect's input leaves the cache's tokens out.
    parts = (usage.input_tokens, usage.output_tokens, usage.cached_tokens, usage.cache_write_tokens)
    return logged.billed(
        sample.last_message.text,
        dict(usage) | {"total_tokens": usage.total_tokens or sum(filter(None, parts))},
        calls=logged.calls_among(calls, "function", "arguments"),
        stop=_STOPS.get(sample.stop_reason),
        # A solver that writes its own output leaves the name asked for here.
        model=None if sample.served_model in ("", model) else sample.served_model,
        replayed=any(event.get("cache") == "read" for event in sample.events),
    )


def _marks(sample: Sample) -> dict[str, Mark]:
    """A scorer that returns a dict is one scorer for each key."""
    marks = {}
    for scorer, score in sample.scores.items():
        reason = "grader_failed" if score.explanation.startswith(_GRADE_NOT_FOUND) else score.reason
        for key, value in score.value.items() if isinstance(score.value, dict) else [(None, score.value)]:
            plain = _LETTERS.get(str(value).strip().upper(), value)
            marks[scorer if key is None else f"{scorer}.{key}"] = Mark(
                "skip" if reason == "excluded" else None if reason in _NO_GRADE else plain,
                reason or (sample.limit_type and f"{sample.limit_type} limit"),
                score.explanation,
            )
    return marks


def _fault(sample: Sample, marks: dict[str, Mark]) -> Ending | None:
    if sample.invalidation is not None:
        return Ending("error", "invalidated")
    if (message := sample.error_message) is None:
        return None
    named = re.match(r"RetryError\(.* raised (\w{1,60})>", message) or re.match(r"(\w{1,60})\(", message)
    ending = ending_of_fault(named[1] if named else "", message)
    if ending == Ending("error", "error", message):  # the message names no exception, and the traceback does
        ending = ending_of_fault("", f"{message}\n{sample.traceback}")._replace(detail=message)
    if ending.result == "fail" and _IN_A_SCORER.search(sample.traceback):
        ending = Ending("error", GRADER_ERROR, message)
    elif ending.result == "fail" and _IN_SET_UP.search(sample.traceback):
        ending = Ending("error", "sandbox error", message)
    # `score_on_error` scores what there was. After an outage that is nothing, and a zero is no evidence.
    given = [mark.value for mark in marks.values() if not is_blank(mark.value)]
    earned = any(word_of(value) == "pass" or (sample.last_message and as_number(value)) for value in given)
    is_outage = ending.result == "error" and ending.reason not in (GRADER_ERROR, "error")
    return None if given and (earned or not is_outage) else ending
