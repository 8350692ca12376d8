"""promptfoo's output, as `.json` or `.jsonl`. Each provider and prompt is one run."""

import json
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, AliasPath, BeforeValidator, ConfigDict, Field
from pydantic.alias_generators import to_camel

from evalkit.core.cases import Case, digest
from evalkit.core.errors import FileError
from evalkit.core.plaintext import listing
from evalkit.core.reading import too_deep
from evalkit.core.runs import Run, Setup
from evalkit.core.trials import Reply, ToolCall
from evalkit.results.importers.documents import Amount, Documents, Part, checked, whole
from evalkit.results.importers.drafts import (
    UNKNOWN_MODEL,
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
from evalkit.results.importers.times import TimeError, parse_times

Text = Annotated[str, BeforeValidator(str)]
"""YAML gives a description such as `404` as a number, and a custom provider's error may be an object."""

log = logging.getLogger(__name__)

_RUNTIME_VARS = ("__evalId", "__evalStepId", "__repeatIndex", "_conversation", "sessionId")

# A prompt from a file is labelled `[label: ]path: text`, or `path[:function]`.
_FILE_LABEL = re.compile(
    r"(?:([^:\n{]{1,80}): )?(?:[^\s{]{0,300}[/\\])?([\w.-]{1,80}\.[a-z]\w{0,5}(?::\w+)?)(?:: |$)"
)

_ERROR = 2
_NO_OUTPUT = "No output"

_STOPS: dict[str, Literal["truncated", "refused"]] = {"length": "truncated", "content_filter": "refused"}


class _Part(Part):
    model_config = ConfigDict(alias_generator=to_camel)


class Provider(_Part):
    id: Text = ""
    label: Text = ""


class Prompt(_Part):
    raw: Text = ""
    label: Text = Field(default="", validation_alias=AliasChoices("label", "display"))


class Tokens(_Part):
    prompt: Amount = None
    completion: Amount = None
    cache_read: Amount = Field(
        default=None, validation_alias=AliasPath("completionDetails", "cacheReadInputTokens")
    )


class Response(_Part):
    output: Any = None
    error: Text = ""
    cached: Any = False
    finish_reason: Text = ""
    token_usage: Tokens = Tokens()
    date: Text = Field(default="", validation_alias=AliasPath("metadata", "http", "headers", "date"))


class Check(_Part):
    passed: Any = Field(default=True, validation_alias="pass")
    type: Text = Field(default="", validation_alias=AliasPath("assertion", "type"))
    grader_error: Any = Field(default=False, validation_alias=AliasPath("metadata", "graderError"))


class Grading(_Part):
    reason: Text = ""
    component_results: tuple[Check | None, ...] = ()


class Test(_Part):
    description: Text = ""
    vars: dict[str, Any] | None = None
    asserts: list[Any] = Field(default_factory=list, validation_alias="assert")
    metadata: dict[str, Any] = Field(default_factory=dict)


class Row(_Part):
    """One test, put once to one prompt and provider."""

    success: bool
    provider: Provider
    prompt: Prompt = Prompt()
    prompt_idx: int | None = None
    test_idx: int = 0
    test_case: Test = Test()
    vars: dict[str, Any] = Field(default_factory=dict)
    response: Response = Response()
    grading_result: Grading | None = None
    error: Text = ""
    failure_reason: int | None = None
    score: float = 0
    named_scores: dict[str, float | None] = Field(default_factory=dict)
    latency_ms: Amount = None


def _in_results(*keys: str) -> Any:
    """The command wraps in `results` what the Node package gives bare."""
    return AliasChoices(AliasPath("results", *keys), AliasPath(*keys))


class Summary(_Part):
    """A `.json` file. A `.jsonl` file has only the rows."""

    rows: list[Any] = Field(default_factory=list, validation_alias=_in_results("results"))
    timestamp: Text = Field(default="", validation_alias=_in_results("timestamp"))
    prompts: tuple[Prompt, ...] = Field(
        default=(),
        validation_alias=AliasChoices(
            *_in_results("prompts").choices, *_in_results("table", "head", "prompts").choices
        ),
    )
    """One for each provider and prompt, with the template as `raw`."""
    default_vars: Any = Field(default=None, validation_alias=AliasPath("config", "defaultTest", "vars"))


def read_output(path: Path, documents: Documents, options: Options) -> list[Run]:
    scrub = LogScrubber(path)
    summary, rows = _parse(path, documents, scrub)
    models = _models(rows, summary, options.model, scrub)
    drafts: defaultdict[str, Draft] = defaultdict(Draft)
    cases, outcomes = cases_of(rows, summary, scrub), outcomes_of(rows, options, path)
    for row, model, case, (result, reason) in zip(rows, models, cases, outcomes, strict=True):
        if result != "skip":
            drafts[model].add(
                case,
                result,
                reason=scrub.line(reason),
                detail=scrub.text(row.error),
                reply=reply_of(row, scrub),
                latency=None if row.latency_ms is None or row.response.cached else row.latency_ms / 1000,
            )
    if not drafts:
        raise NoResultsError(path, "has no results. Name a file that `promptfoo eval --output` wrote.")
    warn_of_cache_hits(path, sum(bool(row.response.cached) for row in rows), "Run promptfoo with --no-cache.")
    time = options.time or _first_reply_time(summary, rows) or logged_time(summary.timestamp, path)
    if numbered := [model for model in drafts if re.search(r" #\d+]$", model)]:
        log.warning(
            "%s has prompts that go by their position (%s). Give each a label, or keep their order.",
            *(path, listing(numbered, most=2)),
        )
    row_of = dict(zip(models, rows, strict=True))
    return [
        drafts[model].to_run(
            "promptfoo",
            name=path.stem,
            model=model,
            time=time,
            setup=Setup(provider="promptfoo", system=scrub.text(_template(row_of[model], summary)) or None),
        )
        for model in _chosen(list(drafts), options.model, path)
    ]


def _parse(path: Path, documents: Documents, scrub: LogScrubber) -> tuple[Summary, list[Row]]:
    """The rows come in the config's order, whatever order they finished in."""
    line, first = next(documents)
    raw_rows: Iterable[tuple[int | None, Any]]
    if "results" in first:
        summary = checked(Summary, first, "its summary", path)
        if second := next(documents, None):
            raise FileError(path, "starts a second eval. Keep each in its own file.", second[0])
        scrub.learn(first.get("config"))
        raw_rows = ((None, raw) for raw in summary.rows)
    else:
        summary, raw_rows = Summary(), chain([(line, first)], documents)
    rows = []
    for number, (at, raw) in enumerate(raw_rows, 1):
        rows.append(checked(Row, raw, f"result {number}", path, at))
        scrub.learn([raw.get(part) for part in ("provider", "prompt", "vars", "testCase", "metadata")])
    return summary, sorted(rows, key=lambda row: (row.test_idx, row.prompt_idx or 0))


def _models(rows: list[Row], summary: Summary, given: str | None, scrub: LogScrubber) -> list[str]:
    """Each row's provider, followed by its prompt's name where that provider had several prompts."""
    # Files from before `promptIdx` tell their prompts apart by label.
    labels = dict.fromkeys(prompt.label for prompt in (*summary.prompts, *(row.prompt for row in rows)))
    position = {label: number for number, label in enumerate(labels)}
    columns = [
        (
            row.provider.label or row.provider.id,
            position[row.prompt.label] if row.prompt_idx is None else row.prompt_idx,
        )
        for row in rows
    ]
    prompts = defaultdict[str, dict[int, Prompt]](dict)
    for (provider, number), row in zip(columns, rows, strict=True):
        prompts[provider][number] = row.prompt
    models = {}
    for provider, own in prompts.items():
        model = given if given and len(prompts) == 1 else scrub.text(provider) or UNKNOWN_MODEL
        numbers = sorted(own)
        for number, name in zip(numbers, prompt_names([own[number] for number in numbers]), strict=True):
            models[provider, number] = model if len(own) == 1 else f"{model} [{scrub.text(name)}]"
    return [models[column] for column in columns]


def _chosen(models: list[str], given: str | None, path: Path) -> list[str]:
    """In a file of several providers, `--model` picks one."""
    chosen = [model for model in models if given in (None, model) or model.startswith(f"{given} [")]
    if not chosen:
        log.warning("%s has several providers, and --model names none of them (%s).", path, listing(models))
    return chosen or models


def _template(row: Row, summary: Summary) -> str:
    if row.prompt_idx is not None and 0 <= row.prompt_idx < len(summary.prompts):
        return summary.prompts[row.prompt_idx].raw
    return row.prompt.label


def _first_reply_time(summary: Summary, rows: list[Row]) -> datetime | None:
    """A `.jsonl` file has no time of its own, but it keeps the Date header of each reply."""
    dates = {row.response.date for row in rows if row.response.date and not row.response.cached}
    if not summary.timestamp:
        with suppress(TimeError):
            return min(parse_times(dates).values(), default=None)
    return None


def cases_of(rows: list[Row], summary: Summary, scrub: LogScrubber) -> list[Case]:
    """The case of each row."""
    ids = _ids(rows, summary.default_vars, scrub)
    cases: dict[str, Case] = {}
    for case_id, row in zip(ids, rows, strict=True):
        if case_id not in cases:
            asked = [
                f"{name}: {value}" for name, value in scrub.json(_own_vars(row, summary.default_vars)).items()
            ]
            cases[case_id] = Case(
                id=case_id,
                input=scrub.text("\n".join(asked) or row.prompt.raw),
                expect=_expectation(row, scrub),
                kind=scrub.line(kind_in(row.test_case.metadata)),
            )
    return [cases[case_id] for case_id in ids]


def _ids(rows: Sequence[Row], defaults: object, scrub: LogScrubber) -> list[str]:
    """Each row's description, with a hash of its variables, then of its assertions, where that is needed."""
    tests = []
    var_sets: defaultdict[str, set[str]] = defaultdict(set)
    assert_sets: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for row in rows:
        description, variables = row.test_case.description.strip(), _own_vars(row, defaults)
        vars_hash, asserts_hash = digest(variables), digest(row.test_case.asserts)
        var_sets[description].add(vars_hash)
        assert_sets[description, vars_hash].add(asserts_hash)
        label = description or ", ".join(str(variables[name]) for name in sorted(variables))
        tests.append((description, label, vars_hash, asserts_hash))
    ids = {}
    for test in set(tests):
        description, label, vars_hash, asserts_hash = test
        if len(assert_sets[description, vars_hash]) > 1:
            ids[test] = id_from_content(scrub.text(label), [description, vars_hash, asserts_hash])
        elif not description or len(var_sets[description]) > 1:
            ids[test] = id_from_content(scrub.text(label), [description, vars_hash])
        else:
            ids[test] = scrub.name(description)
    return [ids[test] for test in tests]


def _own_vars(row: Row, defaults: object) -> dict[str, Any]:
    """The variables that make this test the test it is. A shared default may hold the system prompt."""
    shared = defaults if isinstance(defaults, dict) else {}
    given = row.vars if row.test_case.vars is None else row.test_case.vars
    return {
        name: value
        for name, value in given.items()
        if name not in _RUNTIME_VARS and not (name in shared and shared[name] == value)
    }


def _expectation(row: Row, scrub: LogScrubber) -> dict[str, object] | None:
    """Each assertion without its grader's settings."""
    checks = [
        {key: check[key] for key in ("type", "value", "threshold") if key in check}
        for check in row.test_case.asserts
        if isinstance(check, dict)
    ]
    return {"assert": scrub.json(checks)} if checks else None


def prompt_names(prompts: Sequence[Prompt]) -> list[str]:
    """For one provider's prompts: a label or a file name, with a number where that is not enough."""
    names = [_given_name(prompt) for prompt in prompts]
    totals, seen = Counter(names), Counter[str]()
    numbered = []
    for name in names:
        seen[name] += 1
        numbered.append(name if name and totals[name] == 1 else f"{name or 'prompt'} #{seen[name]}")
    return numbered


def _given_name(prompt: Prompt) -> str:
    """With no label, promptfoo uses the prompt's own text, which changes with every edit."""
    label = prompt.label
    if match := _FILE_LABEL.match(label):
        return match[1] or match[2]
    is_text = label == prompt.raw or len(label) > 80 or re.search(r"[{\n]|=>|^Prompt \d+ - ", label)
    return "" if is_text else label.strip()


def outcomes_of(rows: list[Row], options: Options, path: Path) -> list[tuple[Result, str]]:
    """Each row's outcome and reason: promptfoo's own, unless a named metric or a threshold is asked for."""
    metric = None
    if options.scorer and not all(map(_outage, rows)):
        metric = choose_scorer(
            dict.fromkeys(name for row in rows for name in row.named_scores), options.scorer, path
        )
    if metric is None and options.threshold is None:
        graded: list[tuple[Result, str]] = [
            ("pass", "") if row.success else ("fail", _failure(row)) for row in rows
        ]
    else:
        graded = _by_score(rows, metric, options.threshold, path)
    return [
        ("error", outage) if (outage := _outage(row)) else own for row, own in zip(rows, graded, strict=True)
    ]


def _by_score(
    rows: list[Row], metric: str | None, threshold: float | None, path: Path
) -> list[tuple[Result, str]]:
    """A test that the metric does not measure is no trial."""
    name = metric or "score"
    scores = [
        0 if row.error == _NO_OUTPUT else row.named_scores.get(metric) if metric else row.score
        for row in rows
    ]
    results = read_scores((str(score) for score in scores if score is not None), name, threshold, path)
    return [("skip" if score is None else results[str(score)], f"low {name}") for score in scores]


def _outage(row: Row) -> str | None:
    """Why the row is no evidence, if so. `error` does not tell: a failed assertion sets it too."""
    if row.success:
        return None
    # Files from before `failureReason` show an outage as an error that was never graded.
    ungraded = row.failure_reason is None and row.grading_result is None and row.error not in ("", _NO_OUTPUT)
    if row.failure_reason == _ERROR or ungraded:
        status = re.search(r"(?:API error|status(?: code)?|HTTP):? ([45]\d\d)\b", row.error[:200])
        return f"HTTP {status[1]}" if status else "provider error"
    failed = _failed_checks(row)
    return "grader error" if failed and all(check.grader_error is True for check in failed) else None


def _failure(row: Row) -> str:
    """The first assertion that failed, by its type."""
    if row.error == _NO_OUTPUT:
        return "no output"
    types = (check.type for check in _failed_checks(row) if check.type and not check.grader_error)
    return f"failed {next(types, 'assertion')}"


def _failed_checks(row: Row) -> list[Check]:
    checks = row.grading_result.component_results if row.grading_result else ()
    return [check for check in checks if check and not check.passed]


def reply_of(row: Row, scrub: LogScrubber) -> Reply | None:
    output, tokens = row.response.output, row.response.token_usage
    if output is None:
        return None
    text, calls = _text_and_calls(output, scrub)
    return Reply(
        text=text,
        calls=calls,
        stop=_STOPS.get(row.response.finish_reason),
        # A label is an alias: the gate should notice when the provider behind it changes.
        model=scrub.text(row.provider.id) if row.provider.label else None,
        input_tokens=whole(tokens.prompt),
        output_tokens=whole(tokens.completion),
        cached_tokens=whole(tokens.cache_read) or None,
    )


def _text_and_calls(output: Any, scrub: LogScrubber) -> tuple[str, tuple[ToolCall, ...]]:
    """An output is text, a list of OpenAI's tool calls, a message with both, or any other JSON."""
    if isinstance(output, str):
        return scrub.text(output), ()
    output = scrub.json(output)
    text, calls = (
        (output.get("content"), output.get("tool_calls")) if isinstance(output, dict) else ("", output)
    )
    if calls and isinstance(calls, list) and all(_is_call(call) for call in calls):
        return str(text or ""), tuple(_call(call["function"], scrub) for call in calls)
    return json.dumps(output, ensure_ascii=False), ()


def _is_call(value: object) -> bool:
    return isinstance(value, dict) and isinstance(value.get("function"), dict) and "name" in value["function"]


def _call(function: dict[str, Any], scrub: LogScrubber) -> ToolCall:
    name, raw = str(function["name"]), function.get("arguments") or {}
    try:
        args = json.loads(raw) if isinstance(raw, str) else raw
    except (ValueError, RecursionError):
        args = None
    if isinstance(args, dict) and not too_deep(args):
        return ToolCall(name, scrub.json(args))
    return ToolCall(name, malformed=str(raw))
