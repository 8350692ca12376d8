"""The `*.evalset_result.json` files of Google's Agent Development Kit, read as a trials table."""

from evalkit.core.runs import Run
from evalkit.results.importers.documents import CamelPart, Documents, Number, checked, only
from evalkit.results.importers.drafts import Source
from evalkit.results.importers.table import table_of
from evalkit.results.importers.table_rows import read_trials

_PASSED, _FAILED = 1, 2


class Metric(CamelPart):
    metric_name: str
    score: Number = None


class Result(CamelPart):
    eval_id: str
    final_eval_status: int
    overall_eval_metric_results: tuple[Metric, ...] = ()

    @property
    def outcome(self) -> str:
        """A case whose inference raised is saved as failed, with no metric and no word of the cause."""
        if self.final_eval_status == _PASSED:
            return "pass"
        return "fail" if self.final_eval_status == _FAILED and self.overall_eval_metric_results else "error"


class Results(CamelPart):
    eval_case_results: tuple[Result, ...]
    creation_timestamp: Number = None


def read_json(source: Source, documents: Documents) -> list[Run]:
    saved = checked(Results, only(documents, source.path), "its result", source.path)
    time = None if source.options.time else saved.creation_timestamp or None
    records = (
        {"case": one.eval_id, "outcome": one.outcome, "time": time}
        | {"scores": {metric.metric_name: metric.score for metric in one.overall_eval_metric_results}}
        for one in saved.eval_case_results
    )
    return read_trials(table_of(((0, record) for record in records), source.path), source, "adk")
