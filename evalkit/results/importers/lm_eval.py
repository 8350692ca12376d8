"""The samples that lm-evaluation-harness writes under `--log_samples`: one task to a file."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field

from evalkit.core.cases import Case, digest
from evalkit.core.cells import as_number, number_of
from evalkit.core.errors import FileError
from evalkit.core.runs import Run
from evalkit.core.trials import Reply
from evalkit.results.importers.attempts import Attempt, Mark, Marking, spelt_as
from evalkit.results.importers.documents import Documents, Part, checked, only, read_documents
from evalkit.results.importers.drafts import NoResultsError, Source
from evalkit.results.options import ImportOptions

_FILE_NAME = re.compile(
    r"samples_(?P<task>.+)_(?P<stamp>(?P<day>\d{4}-\d\d-\d\d)T(?P<clock>\d\d-\d\d-\d\d(\.\d+)?))"
)
_UNFILTERED = "none"


class Sample(Part):
    """One document under one filter. Each metric's value is a further key."""

    model_config = ConfigDict(extra="allow")

    doc_id: int
    doc: Any = None
    target: Any = ""
    arguments: Any = None
    filtered_resps: list[Any] = Field(default_factory=list)
    filter: str = ""
    metrics: list[str] | None = None

    @property
    def values(self) -> dict[str, object]:
        """A metric of the whole corpus, such as BLEU, has only its inputs here, and stays out."""
        others = self.model_extra or {}
        names = (
            [name for name in others if isinstance(others[name], int | float)]
            if self.metrics is None
            else self.metrics
        )
        return {name: others.get(name) for name in names if not isinstance(others.get(name), list | dict)}


def read_json(source: Source, documents: Documents) -> list[Run]:
    path, options = source.path, source.options
    samples = [
        checked(Sample, one, "a sample", path, line)
        for line, document in documents
        for one in (document if isinstance(document, list) else [document])
    ]
    named = _FILE_NAME.fullmatch(path.stem)
    task = named["task"] if named else ""
    attempts = _attempts(samples, task)
    if not any(attempt.marks for attempt in attempts):
        raise NoResultsError(path, "has no metric with a value for each sample. Choose a task that has one.")
    leading = options.scorer or _leading_metric(attempts, options)
    marking = Marking.of(
        attempts, replace(source, options=replace(options, scorer=leading)), may_lack_outcomes=True
    )
    summary = _summary(path.parent, named["stamp"]) if named else {}
    counted = _dig(summary, "n-samples", task, "effective")
    run = marking.draft(attempts).to_run(
        "lm-eval",
        model=options.model or str(summary.get("model_name") or ""),
        time=source.time(f"{named['day']}T{named['clock'].replace('-', ':')}" if named else ""),
        finished=len(attempts) >= (number_of(counted) or 0),
        # Documents are just numbered, so two tasks must not share a history.
        suite_name=task,
    )
    return [run]


def _attempts(samples: list[Sample], task: str) -> list[Attempt]:
    """A document is listed once for each filter, and is still one trial."""
    several = len({sample.filter for sample in samples}) > 1
    attempts: dict[tuple[int, int], Attempt] = {}
    seen: dict[tuple[int, str], int] = {}
    for sample in samples:
        repeat = seen[sample.doc_id, sample.filter] = seen.get((sample.doc_id, sample.filter), -1) + 1
        if (sample.doc_id, repeat) not in attempts:
            case = Case(
                id=str(sample.doc_id),
                input=_prompt(sample),
                expect={"target": str(sample.target)},
                kind=task,
                content_hash=digest(sample.doc or _prompt(sample)),  # the prompt may be what was changed
            )
            attempts[sample.doc_id, repeat] = Attempt(case, {}, reply=_reply(sample))
        suffix = f",{sample.filter}" if several and sample.filter != _UNFILTERED else ""
        attempts[sample.doc_id, repeat].marks.update(
            {name + suffix: Mark(value) for name, value in sample.values.items()}
        )
    return [attempts[key] for key in sorted(attempts)]


def _leading_metric(attempts: list[Attempt], options: ImportOptions) -> str | None:
    """The first that is just right or wrong, such as `acc`. A threshold is for the first of all."""
    for name in attempts[0].marks:
        values = {as_number(attempt.marks[name].value) for attempt in attempts if name in attempt.marks}
        is_declared = spelt_as(name, options.declared) in options.declared
        if options.threshold is not None or (values - {None} and values <= {0, 1, None} and not is_declared):
            return name
    return None


def _prompt(sample: Sample) -> str:
    first = _dig(sample.arguments, "gen_args_0", "arg_0") or _dig(sample.arguments, 0, 0)
    if first is None and isinstance(sample.doc, dict):
        return "\n".join(f"{name}: {value}" for name, value in sample.doc.items())
    return str(first or "")


def _reply(sample: Sample) -> Reply | None:
    """A multiple-choice task has a likelihood for each choice, and no text."""
    text = _dig(sample.filtered_resps, 0)
    return Reply(text) if isinstance(text, str) else None


def _summary(folder: Path, stamp: str) -> dict[str, Any]:
    """The file beside the samples that alone names the model. `--output_path` may replace its `results`."""
    for path in sorted(folder.glob(f"*_{stamp}.json")):
        with suppress(FileError):
            if isinstance(summary := only(read_documents(path), path), dict) and "configs" in summary:
                return summary
    return {}


def _dig(value: Any, *keys: str | int) -> Any:
    with suppress(LookupError, TypeError):
        for key in keys:
            value = None if isinstance(value, str) else value[key]
        return value
    return None
