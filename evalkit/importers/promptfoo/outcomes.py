"""Whether each promptfoo row passed, failed or met an outage, and why."""

import re
from pathlib import Path

from evalkit.importers.drafts import Options
from evalkit.importers.promptfoo.schema import Check, Row
from evalkit.importers.scores import Result, choose_scorer, read_scores

_ERROR = 2
_NO_OUTPUT = "No output"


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
