"""Inspect's logs: a `.eval` archive, or the same content as one `.json` file."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from evalkit.errors import FileError
from evalkit.importers.documents import Documents, checked
from evalkit.importers.drafts import Draft, NoResultsError, Options, logged_time, warn_of_cache_hits
from evalkit.importers.inspect_ai.samples import Attempt, attempt_of
from evalkit.importers.inspect_ai.schema import Dataset, Header, Sample
from evalkit.importers.scores import Result, choose_scorer, read_scores
from evalkit.importers.scrubbing import LogScrubber
from evalkit.plaintext import count, one_line
from evalkit.records import Run, Setup

# A log that is still being written, or whose process was killed, has only the second.
_HEADERS = ("header.json", "_journal/start.json")
_NO_GRADE = ("grader_failed", "scoring_failed")


def read_archive(path: Path, options: Options) -> Run:
    from evalkit.importers.archives import open_archive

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
