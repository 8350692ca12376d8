"""The `*.evalset_result.json` files of Google's Agent Development Kit."""

from evalkit.core.cases import Case
from evalkit.core.runs import Run
from evalkit.results.importers.attempts import Attempt, Ending, Mark
from evalkit.results.importers.drafts import Draft
from evalkit.results.importers.marking import marking_of
from evalkit.results.importers.sources import Documents, Number, Part, Source, Text

_PASSED, _FAILED = 1, 2


class Metric(Part):
    metric_name: str
    score: Number = None
    threshold: Number = None


class Result(Part):
    eval_id: str
    final_eval_status: int
    overall_eval_metric_results: tuple[Metric, ...] = ()


class Log(Part):
    eval_case_results: tuple[Result, ...]
    creation_timestamp: Text = ""


def read_json(source: Source, documents: Documents) -> list[Run]:
    saved = source.parse(Log, source.only(documents))
    attempts = list(map(_attempt, saved.eval_case_results))
    draft = Draft(marking_of(attempts, source), attempts)
    for metric in (metric for one in saved.eval_case_results for metric in one.overall_eval_metric_results):
        draft.note_yardstick(f"threshold of {metric.metric_name}", [metric.threshold])
    return [draft.to_run("adk", source.options.model or "", source.time(saved.creation_timestamp))]


def _attempt(result: Result) -> Attempt:
    """A case whose inference raised is saved as failed, with no metric and no word of the cause."""
    marks = {metric.metric_name: Mark(metric.score) for metric in result.overall_eval_metric_results}
    status = result.final_eval_status
    verdict = Ending("pass" if status == _PASSED else "fail" if status == _FAILED and marks else "error")
    return Attempt(Case(id=result.eval_id), marks, verdict)
