"""The samples that lm-evaluation-harness writes under `--log_samples`: one task to a file."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import Any

from evalkit.core.cases import Case, digest
from evalkit.core.cells import as_number
from evalkit.core.errors import FileError
from evalkit.core.runs import Run
from evalkit.core.spreadsheet import spelt_as
from evalkit.core.trials import Reply
from evalkit.results.importers.attempts import Attempt, Mark
from evalkit.results.importers.drafts import Draft
from evalkit.results.importers.marking import marking_of
from evalkit.results.importers.sources import Documents, NoResultsError, Part, Source, Text, at
from evalkit.results.options import ImportOptions

_FILE_NAME = re.compile(r"samples_(.+)_((\d{4}-\d\d-\d\d)T(\d\d-\d\d-\d\d(?:\.\d+)?))")
_UNFILTERED = "none"


class Sample(Part, extra="allow"):
    """One document under one filter. Each metric's value is a further key."""

    doc_id: int
    doc: Any = None
    target: Text = ""
    prompt: Text = at("arguments.gen_args_0.arg_0", "arguments.0.0", default="")
    text: Any = at("filtered_resps.0")
    """A multiple-choice task has a likelihood for each choice here, and no text."""
    filter: str = ""
    metrics: list[str] | None = None

    @property
    def values(self) -> dict[str, object]:
        """A metric of the whole corpus, such as BLEU, has only its inputs here, and stays out."""
        others = self.model_extra or {}
        names = self.metrics or [name for name in others if isinstance(others[name], int | float)]
        return {name: others.get(name) for name in names if not isinstance(others.get(name), list | dict)}


class Summary(Part):
    """The file beside the samples, which alone names the model."""

    configs: dict[str, Any]
    model_name: Text = ""
    counts: dict[str, dict[str, int]] = at("n-samples", default={})


def read_json(source: Source, documents: Documents) -> list[Run]:
    path, options = source.path, source.options
    samples = [
        source.parse(Sample, one, line)
        for line, document in documents
        for one in (document if isinstance(document, list) else [document])
    ]
    task, stamp, day, clock = named.groups() if (named := _FILE_NAME.fullmatch(path.stem)) else [""] * 4
    attempts = _attempts(samples, task)
    if not any(attempt.marks for attempt in attempts):
        raise NoResultsError(path, "has no metric with a value for each sample. Choose a task that has one.")
    summary = Summary(configs={})
    for beside in path.parent.glob(f"*_{stamp}.json") if stamp else ():  # `--output_path` may rename it
        with suppress(FileError):
            summary = source.parse(Summary, source.only(replace(source, path=beside).documents()))
    leading = replace(options, scorer=options.scorer or _leading_metric(attempts, options))
    marking = marking_of(attempts, replace(source, options=leading), may_lack_outcomes=True)
    run = Draft(marking, attempts).to_run(
        "lm-eval",
        options.model or summary.model_name,
        source.time(day and f"{day}T{clock.replace('-', ':')}"),
        finished=len(attempts) >= summary.counts.get(task, {}).get("effective", 0),
        suite_name=task,  # documents are just numbered, so two tasks must not share a history
    )
    return [run]


def _attempts(samples: list[Sample], task: str) -> list[Attempt]:
    """A document is listed once for each filter, and is still one trial."""
    several = len({sample.filter for sample in samples}) > 1
    attempts: dict[tuple[int, int], Attempt] = {}
    seen = Counter[tuple[int, str]]()
    for sample in samples:
        seen[sample.doc_id, sample.filter] += 1
        if (key := (sample.doc_id, seen[sample.doc_id, sample.filter])) not in attempts:
            case = Case(
                id=str(sample.doc_id),
                input=sample.prompt or str(sample.doc or ""),
                expect={"target": sample.target},
                kind=task,
                content_hash=digest(sample.doc or sample.prompt),  # the prompt may be what was changed
            )
            attempts[key] = Attempt(
                case, {}, reply=Reply(sample.text) if isinstance(sample.text, str) else None
            )
        suffix = f",{sample.filter}" if several and sample.filter != _UNFILTERED else ""
        attempts[key].marks.update({name + suffix: Mark(value) for name, value in sample.values.items()})
    return [attempts[key] for key in sorted(attempts)]


def _leading_metric(attempts: list[Attempt], options: ImportOptions) -> str | None:
    """The first that is just right or wrong, such as `acc`. A threshold is for the first of all."""
    for name in attempts[0].marks:
        values = {as_number(attempt.marks[name].value) for attempt in attempts if name in attempt.marks}
        is_declared = spelt_as(name, options.declared) in options.declared
        if options.threshold is not None or (values - {None} and values <= {0, 1, None} and not is_declared):
            return name
    return None
