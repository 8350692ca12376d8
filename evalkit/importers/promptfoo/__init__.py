"""promptfoo's output, as `.json` or `.jsonl`. Each provider and prompt in it is a run of its own."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Any

from evalkit.errors import FileError
from evalkit.importers.documents import Documents, checked
from evalkit.importers.drafts import (
    UNKNOWN_MODEL,
    Draft,
    NoResultsError,
    Options,
    logged_time,
    warn_of_cache_hits,
)
from evalkit.importers.promptfoo.cases import cases_of
from evalkit.importers.promptfoo.outcomes import outcomes_of
from evalkit.importers.promptfoo.prompts import prompt_names
from evalkit.importers.promptfoo.replies import reply_of
from evalkit.importers.promptfoo.schema import Prompt, Row, Summary
from evalkit.importers.scrubbing import LogScrubber
from evalkit.importers.times import TimeError, parse_times
from evalkit.plaintext import listing
from evalkit.records import Run, Setup

log = logging.getLogger(__name__)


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
