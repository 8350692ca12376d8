"""The samples that lm-evaluation-harness writes under `--log_samples`: one task to a file."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field

from evalkit.core.cases import Case
from evalkit.core.errors import FileError
from evalkit.core.runs import Run
from evalkit.core.trials import Reply
from evalkit.results.importers.attempts import Attempt, Mark, Marking
from evalkit.results.importers.documents import Documents, Part, checked, read_documents
from evalkit.results.importers.drafts import UNKNOWN_MODEL, NoResultsError, time_of
from evalkit.results.importers.scores import as_number, number_of, spelt_as
from evalkit.results.importers.scrubbing import LogScrubber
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


def read_json(path: Path, documents: Documents, options: ImportOptions) -> list[Run]:
    samples = [
        checked(Sample, one, "a sample", path, line)
        for line, document in documents
        for one in (document if isinstance(document, list) else [document])
    ]
    scrub = LogScrubber(path)
    named = _FILE_NAME.fullmatch(path.stem)
    task = scrub.line(named["task"]) if named else ""
    attempts = _attempts(samples, task, scrub)
    if not any(attempt.marks for attempt in attempts):
        raise NoResultsError(path, "has no metric with a value for each sample. Choose a task that has one.")
    leading = options.scorer or _leading_metric(attempts, options)
    marking = Marking(attempts, replace(options, scorer=leading), path, may_lack_outcomes=True)
    summary = _summary(path.with_name(f"results_{named['stamp']}.json")) if named else {}
    counted = _dig(summary, "n-samples", task, "effective")
    run = marking.draft(attempts).to_run(
        "lm-eval",
        options,
        name=path.stem,
        model=options.model or scrub.text(str(summary.get("model_name") or UNKNOWN_MODEL)),
        time=time_of(f"{named['day']}T{named['clock'].replace('-', ':')}" if named else "", path, options),
        finished=len(attempts) >= (number_of(counted) or 0),
        # Documents are just numbered, so two tasks must not share a history.
        suite_name=task or None,
    )
    return [run]


def _attempts(samples: list[Sample], task: str, scrub: LogScrubber) -> list[Attempt]:
    """A document is listed once for each filter, and is still one trial."""
    several = len({sample.filter for sample in samples}) > 1
    attempts: dict[tuple[int, int], Attempt] = {}
    seen: dict[tuple[int, str], int] = {}
    for sample in samples:
        repeat = seen[sample.doc_id, sample.filter] = seen.get((sample.doc_id, sample.filter), -1) + 1
        if (sample.doc_id, repeat) not in attempts:
            case = Case(
                id=str(sample.doc_id),
                input=scrub.text(_prompt(sample)),
                expect={"target": scrub.text(str(sample.target))},
                kind=task,
            )
            attempts[sample.doc_id, repeat] = Attempt(case=case, reply=_reply(sample, scrub))
        suffix = f",{sample.filter}" if several and sample.filter != _UNFILTERED else ""
        marks = attempts[sample.doc_id, repeat].marks
        marks |= {scrub.line(name + suffix): Mark(value) for name, value in sample.values.items()}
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


def _reply(sample: Sample, scrub: LogScrubber) -> Reply | None:
    """A multiple-choice task has a likelihood for each choice, and no text."""
    text = _dig(sample.filtered_resps, 0)
    return Reply(scrub.text(text)) if isinstance(text, str) else None


def _summary(path: Path) -> dict[str, Any]:
    """The results file beside the samples, which alone names the model."""
    with suppress(FileError):
        _, summary = next(read_documents(path), (1, None))
        return summary if isinstance(summary, dict) else {}
    return {}


def _dig(value: Any, *keys: str | int) -> Any:
    with suppress(LookupError, TypeError):
        for key in keys:
            value = None if isinstance(value, str) else value[key]
        return value
    return None
