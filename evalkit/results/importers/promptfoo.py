"""promptfoo's output, as `.json` or `.jsonl`. Each provider and prompt is one run."""

import json
import re
from collections import Counter, defaultdict
from contextlib import suppress
from datetime import datetime
from itertools import chain
from typing import Any

from evalkit.core.cases import Case, digest
from evalkit.core.plaintext import listing
from evalkit.core.reading import check_nesting
from evalkit.core.runs import Run, Setup
from evalkit.core.times import TimeError, parse_times
from evalkit.core.trials import Reply
from evalkit.results.importers import attempts as logged
from evalkit.results.importers.attempts import GRADER_ERROR, Attempt, Mark
from evalkit.results.importers.drafts import UNKNOWN_MODEL, Draft
from evalkit.results.importers.marking import marking_of
from evalkit.results.importers.promptfoo_rows import Prompt, Row, Summary
from evalkit.results.importers.sources import Documents, NoResultsError, Source

# A prompt from a file is labelled `[label: ]path: text`, or `path[:function]`.
_FILE_LABEL = re.compile(
    r"(?:([^:\n{]{1,80}): )?(?:[^\s{]{0,300}[/\\])?([\w.-]{1,80}\.[a-z]\w{0,5}(?::\w+)?)(?:: |$)"
)
_STOPS = {"length": "truncated", "content_filter": "refused"}


def read_json(source: Source, documents: Documents) -> list[Run]:
    first = next(documents)
    summary, documents = Summary(), chain([first], documents)
    if "results" in first[1]:
        summary = source.parse(Summary, source.only(documents))
        source.scrub.learn(first[1].get("config"))
        documents = ((0, raw) for raw in summary.rows)
    rows = []
    for line, raw in documents:
        rows.append(row := source.parse(Row, raw, line))
        check_nesting([row.vars_of_test, row.test_case.asserts, row.output], source.path, line)
        source.scrub.learn([raw.get(part) for part in ("provider", "prompt", "vars", "testCase", "metadata")])
    # In the config's order, whatever order they finished in.
    return runs_of(summary, sorted(rows, key=lambda row: (row.test_idx, row.prompt_idx or 0)), source)


def runs_of(summary: Summary, rows: list[Row], source: Source) -> list[Run]:
    attempts = logged.with_short_ids([_attempt(row, summary, source) for row in rows])
    marking = marking_of(attempts, source)
    of_model = defaultdict[str, list[int]](list)
    for at, model in enumerate(_models(rows, summary, source)):
        of_model[model].append(at)
    drafts = {model: Draft(marking, [attempts[at] for at in own]) for model, own in of_model.items()}
    if not (models := [model for model in drafts if drafts[model].trials]):
        raise NoResultsError(source.path, "has no results. Name a file that `promptfoo eval --output` wrote.")
    if numbered := [model for model in models if re.search(r" #\d+]$", model)]:
        cure = "Give each a label, or keep their order."
        source.warn(f"has prompts that go by their position ({listing(numbered, most=2)}). {cure}")
    given = source.options.model
    if not (chosen := [one for one in models if given in (None, one) or one.startswith(f"{given} [")]):
        source.warn(f"has several providers, and --model names none of them ({listing(models)}).")
    time = source.options.given_time or _first_reply_time(summary, rows) or source.time(summary.timestamp)
    finished, runs = not _was_cut_short(summary, rows), []
    templates = {at: prompt.raw for at, prompt in enumerate(summary.prompts)}
    for model in chosen or models:
        own, draft = [rows[at] for at in of_model[model]], drafts[model]
        draft.note_yardstick("judge", (judge for row in own for judge in row.judges(summary)))
        # A test's own thresholds come and go with the test. These hold for them all.
        draft.note_yardstick("threshold of every test", [summary.default_test.threshold])
        for check in summary.default_test.assertions:
            draft.note_yardstick(f"threshold of {check.metric or check.type}", [check.threshold])
        last = own[-1]
        template = last.prompt.label if last.prompt_idx is None else templates.get(last.prompt_idx)
        setup = Setup(provider="promptfoo", system=template or last.prompt.label or None)
        runs.append(draft.to_run("promptfoo", model, time, finished=finished, setup=setup))
    return runs


def _attempt(row: Row, summary: Summary, source: Source) -> Attempt:
    """A case goes by its description, with a hash of its variables, then of its assertions, where needed."""
    # A shared default may hold the system prompt, so it is no part of what makes a test the test it is.
    shared = (summary.default_test.vars or {}).items()
    variables = {name: value for name, value in row.vars_of_test.items() if (name, value) not in shared}
    description, asserts = row.test_case.description.strip(), row.test_case.asserts
    label = description or ", ".join(str(variables[name]) for name in sorted(variables))
    content = [description, digest(variables)]
    # Scrubbed here, while a variable's name can still show that it is a key.
    asked = "\n".join(f"{name}: {value}" for name, value in source.scrub.value(variables).items())
    checks = [
        {key: check[key] for key in ("type", "value", "threshold") if key in check}  # no grader's settings
        for check in asserts
        if isinstance(check, dict)
    ]
    case = Case(
        id=source.id_from(label, [*content, digest(asserts)]),
        input=asked or row.prompt.raw,
        expect={"assert": checks} if checks else None,
        kind=logged.kind_in(row.test_case.metadata),
        content_hash="" if asked else digest(""),  # its input is then the prompt, which may be what changed
    )
    scores = row.scores.items()
    marks = {name: Mark(value, GRADER_ERROR if value is None else "", row.error) for name, value in scores}
    verdict, fault = (ending and ending._replace(detail=row.error) for ending in (row.verdict, row.fault))
    latency = None if row.latency_ms is None or row.cached else row.latency_ms / 1000
    short_ids = (description, source.id_from(label, content))
    return Attempt(case, marks, verdict, fault, _reply(row), latency, short_ids)


def _reply(row: Row) -> Reply | None:
    """An output is text, a list of OpenAI's tool calls, a message with both, or any other JSON."""
    if (output := row.output) is None:
        return None
    calls: Any
    text, calls = (
        (output.get("content"), output.get("tool_calls")) if isinstance(output, dict) else ("", output)
    )
    functions = (
        [isinstance(one, dict) and one.get("function") for one in calls] if type(calls) is list else []
    )
    if not (functions and all(isinstance(one, dict) and "name" in one for one in functions)):
        text, functions = output if isinstance(output, str) else json.dumps(output, ensure_ascii=False), []
    # A cost of 0 means that it knows no price. For a replay, `cached` counts promptfoo's own cache.
    unbilled = {"cached_tokens": None} if row.cached else {"cost": row.cost or None}
    return logged.billed(
        str(text or ""),
        dict(row.tokens) | unbilled,
        calls=logged.calls_among(functions, "name", "arguments"),
        stop=_STOPS.get(row.finish_reason),
        # A label is an alias: the gate should notice when the provider behind it changes.
        model=row.provider_id if row.provider_label else None,
        replayed=bool(row.cached),
    )


def _was_cut_short(summary: Summary, rows: list[Row]) -> bool:
    """promptfoo saves an interrupted eval like any other, so this goes by what is missing."""
    repeats = Counter((row.test_case.description, digest(row.vars_of_test), row.prompt_idx) for row in rows)
    if any(row.was_aborted for row in rows) or min(repeats.values()) < (summary.repeat or 1):
        return True
    if summary.failures and all(row.success for row in rows):
        return True
    # A filter leaves tests out too, but such an eval has ended.
    listed = len(summary.tests) if isinstance(summary.tests, list) else 0
    return bool(summary.repeat) and summary.duration is None and len({key[:2] for key in repeats}) < listed


def _first_reply_time(summary: Summary, rows: list[Row]) -> datetime | None:
    """A `.jsonl` file has no time of its own, but it keeps the Date header of each reply."""
    dates = {row.date for row in rows if row.date and not row.cached and not summary.timestamp}
    with suppress(TimeError):
        return min(parse_times(dates).values(), default=None)
    return None


def _models(rows: list[Row], summary: Summary, source: Source) -> list[str]:
    """Each row's provider, followed by its prompt's name where that provider had several prompts."""
    # Files from before `promptIdx` tell their prompts apart by label.
    labels = dict.fromkeys(prompt.label for prompt in (*summary.prompts, *(row.prompt for row in rows)))
    position = {label: number for number, label in enumerate(labels)}
    prompts, columns = defaultdict[str, dict[int, Prompt]](dict), []
    for row in rows:
        provider = row.provider_label or row.provider_id
        number = position[row.prompt.label] if row.prompt_idx is None else row.prompt_idx
        prompts[provider][number] = row.prompt
        columns.append((provider, number))
    models, given = {}, source.options.model
    for provider, own in prompts.items():
        model = given if given and len(prompts) == 1 else source.scrub.text(provider) or UNKNOWN_MODEL
        names = {number: _given_name(own[number]) for number in sorted(own)}
        uses, seen = Counter(names.values()), Counter[str]()
        for number, name in names.items():
            seen[name] += 1
            unique = name if name and uses[name] == 1 else f"{name or 'prompt'} #{seen[name]}"
            models[provider, number] = model if len(own) == 1 else f"{model} [{unique}]"
    return [models[column] for column in columns]


def _given_name(prompt: Prompt) -> str:
    """With no label, promptfoo uses the prompt's own text, which changes with every edit."""
    if match := _FILE_LABEL.match(label := prompt.label):
        return match[1] or match[2]
    is_text = label == prompt.raw or len(label) > 80 or re.search(r"[{\n]|=>|^Prompt \d+ - ", label)
    return "" if is_text else label.strip()
