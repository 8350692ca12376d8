"""promptfoo's output, as `.json` or `.jsonl`. Each provider and prompt is one run."""

import json
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Any, Literal

from evalkit.core.cases import Case, digest
from evalkit.core.plaintext import listing
from evalkit.core.reading import check_nesting, too_deep
from evalkit.core.runs import Run, Setup
from evalkit.core.trials import Reply, ToolCall
from evalkit.results.importers.attempts import GRADER_ERROR, Attempt, Mark, Marking
from evalkit.results.importers.documents import Documents, checked, only
from evalkit.results.importers.drafts import (
    UNKNOWN_MODEL,
    Draft,
    NoResultsError,
    Source,
    given_time,
    kind_in,
)
from evalkit.results.importers.promptfoo_rows import Prompt, Row, Summary
from evalkit.results.importers.times import TimeError, parse_times
from evalkit.results.importers.tokens import billed

log = logging.getLogger(__name__)


# A prompt from a file is labelled `[label: ]path: text`, or `path[:function]`.
_FILE_LABEL = re.compile(
    r"(?:([^:\n{]{1,80}): )?(?:[^\s{]{0,300}[/\\])?([\w.-]{1,80}\.[a-z]\w{0,5}(?::\w+)?)(?:: |$)"
)

_STOPS: dict[str, Literal["truncated", "refused"]] = {"length": "truncated", "content_filter": "refused"}


def read_json(source: Source, documents: Documents) -> list[Run]:
    return runs_of(*_parse(source, documents), source)


def runs_of(summary: Summary, rows: list[Row], source: Source) -> list[Run]:
    path, options = source.path, source.options
    attempts = list(map(_attempt, rows, _cases(rows, summary, source)))
    marking = Marking.of(attempts, source)
    of_model = defaultdict[str, list[int]](list)
    for at, model in enumerate(_models(rows, summary, source)):
        of_model[model].append(at)
    drafts = {model: marking.draft([attempts[at] for at in own]) for model, own in of_model.items()}
    drafts = {model: draft for model, draft in drafts.items() if draft.trials}
    if not drafts:
        raise NoResultsError(path, "has no results. Name a file that `promptfoo eval --output` wrote.")
    source.warn_of_replays(sum(bool(row.response.cached) for row in rows), "Run promptfoo with --no-cache.")
    time = given_time(options) or _first_reply_time(summary, rows) or source.time(summary.timestamp)
    if numbered := [model for model in drafts if re.search(r" #\d+]$", model)]:
        log.warning(
            "%s has prompts that go by their position (%s). Give each a label, or keep their order.",
            *(path, listing(numbered, most=2)),
        )
    finished = not _was_cut_short(summary, rows)
    runs = []
    for model in _chosen(list(drafts), options.model, path):
        own = [rows[at] for at in of_model[model]]
        _note_graders(drafts[model], own, summary)
        setup = Setup(provider="promptfoo", system=_template(own[-1], summary) or None)
        runs.append(drafts[model].to_run("promptfoo", model=model, time=time, finished=finished, setup=setup))
    return runs


def _attempt(row: Row, case: Case) -> Attempt:
    verdict, fault = (ending and ending._replace(detail=row.error) for ending in (row.verdict, row.fault))
    return Attempt(
        case=case,
        verdict=verdict,
        fault=fault,
        marks={
            name: Mark(value, "" if value is not None else GRADER_ERROR, row.error)
            for name, value in row.scores.items()
        },
        reply=_reply(row),
        latency=None if row.latency_ms is None or row.response.cached else row.latency_ms / 1000,
    )


def _note_graders(draft: Draft, rows: list[Row], summary: Summary) -> None:
    draft.note_yardstick("judge", (judge for row in rows for judge in row.judges(summary)))
    # A test's own thresholds come and go with the test. These hold for them all.
    draft.note_yardstick("threshold of every test", [summary.default_test.threshold])
    for check in summary.default_test.assertions:
        draft.note_yardstick(f"threshold of {check.metric or check.type}", [check.threshold])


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


def _parse(source: Source, documents: Documents) -> tuple[Summary, list[Row]]:
    """The rows come in the config's order, whatever order they finished in."""
    path, first = source.path, next(documents)
    summary, raw_rows = Summary(), chain([first], documents)
    if "results" in first[1]:
        summary = checked(Summary, only(raw_rows, path), "its summary", path)
        source.scrub.learn(first[1].get("config"))
        raw_rows = chain((0, raw) for raw in summary.rows)
    rows = []
    for number, (at, raw) in enumerate(raw_rows, 1):
        rows.append(checked(Row, raw, f"result {number}", path, at))
        check_nesting([rows[-1].vars_of_test, rows[-1].test_case.asserts, rows[-1].response.output], path, at)
        source.scrub.learn([raw.get(part) for part in ("provider", "prompt", "vars", "testCase", "metadata")])
    return summary, sorted(rows, key=lambda row: (row.test_idx, row.prompt_idx or 0))


def _models(rows: list[Row], summary: Summary, source: Source) -> list[str]:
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
    models, given = {}, source.options.model
    for provider, own in prompts.items():
        model = given if given and len(prompts) == 1 else source.scrub.text(provider) or UNKNOWN_MODEL
        numbers = sorted(own)
        for number, name in zip(numbers, _prompt_names([own[number] for number in numbers]), strict=True):
            models[provider, number] = model if len(own) == 1 else f"{model} [{name}]"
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


def _cases(rows: list[Row], summary: Summary, source: Source) -> list[Case]:
    """The case of each row."""
    ids = _ids(rows, summary.default_test.vars, source)
    cases: dict[str, Case] = {}
    for case_id, row in zip(ids, rows, strict=True):
        if case_id not in cases:
            # Scrubbed here, while a variable's name can still show that it is a key.
            variables = source.scrub.value(_own_vars(row, summary.default_test.vars))
            asked = [f"{name}: {value}" for name, value in variables.items()]
            cases[case_id] = Case(
                id=case_id,
                input="\n".join(asked) or row.prompt.raw,
                expect=_expectation(row),
                kind=kind_in(row.test_case.metadata),
            )
    return [cases[case_id] for case_id in ids]


def _ids(rows: Sequence[Row], defaults: object, source: Source) -> list[str]:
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
            ids[test] = source.id_from(label, [description, vars_hash, asserts_hash])
        elif not description or len(var_sets[description]) > 1:
            ids[test] = source.id_from(label, [description, vars_hash])
        else:
            ids[test] = description
    return [ids[test] for test in tests]


def _own_vars(row: Row, defaults: object) -> dict[str, Any]:
    """The variables that make this test the test it is. A shared default may hold the system prompt."""
    shared = defaults if isinstance(defaults, dict) else {}
    return {
        name: value
        for name, value in row.vars_of_test.items()
        if not (name in shared and shared[name] == value)
    }


def _expectation(row: Row) -> dict[str, object] | None:
    """Each assertion without its grader's settings."""
    checks = [
        {key: check[key] for key in ("type", "value", "threshold") if key in check}
        for check in row.test_case.asserts
        if isinstance(check, dict)
    ]
    return {"assert": checks} if checks else None


def _prompt_names(prompts: Sequence[Prompt]) -> list[str]:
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


def _reply(row: Row) -> Reply | None:
    output, tokens = row.response.output, row.response.token_usage
    if output is None:
        return None
    text, calls = _text_and_calls(output)
    return billed(
        text,
        # For a replay, `cached` counts promptfoo's own cache, and not the vendor's.
        **dict(tokens) | ({"cached_tokens": None} if row.response.cached else {}),
        calls=calls,
        stop=_STOPS.get(row.response.finish_reason),
        # A label is an alias: the gate should notice when the provider behind it changes.
        model=row.provider.id if row.provider.label else None,
        cost=None if row.response.cached else row.cost or None,  # it logs 0 where it knows no price
        replayed=bool(row.response.cached),
    )


def _text_and_calls(output: Any) -> tuple[str, tuple[ToolCall, ...]]:
    """An output is text, a list of OpenAI's tool calls, a message with both, or any other JSON."""
    if isinstance(output, str):
        return output, ()
    text, calls = (
        (output.get("content"), output.get("tool_calls")) if isinstance(output, dict) else ("", output)
    )
    if calls and isinstance(calls, list) and all(_is_call(call) for call in calls):
        return str(text or ""), tuple(_call(call["function"]) for call in calls)
    return json.dumps(output, ensure_ascii=False), ()


def _is_call(value: object) -> bool:
    return isinstance(value, dict) and isinstance(value.get("function"), dict) and "name" in value["function"]


def _call(function: dict[str, Any]) -> ToolCall:
    name, raw = str(function["name"]), function.get("arguments") or {}
    try:
        args = json.loads(raw) if isinstance(raw, str) else raw
    except (ValueError, RecursionError):
        args = None
    if isinstance(args, dict) and not too_deep(args):
        return ToolCall(name, args)
    return ToolCall(name, malformed=str(raw))
