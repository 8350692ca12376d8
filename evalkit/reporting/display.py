"""Makes results show as HTML in a notebook cell. Records may not import reporting, so it is attached here."""

from evalkit.analysis.blame.results import Blame
from evalkit.analysis.calibration import Calibration
from evalkit.analysis.comparisons import Comparison, Shortlist
from evalkit.analysis.reviews import HistoryReview
from evalkit.core.history import History
from evalkit.core.runs import Run
from evalkit.gating.verdicts import Verdict

Displayed = Run | Verdict | Comparison | Shortlist | Calibration | History | HistoryReview | Blame


def attach() -> None:
    for record_type in Displayed.__args__:
        record_type._repr_html_ = as_html


def as_html(record: Displayed) -> str:
    """The top of the record's report."""
    from evalkit.reporting.sections import blame, calibration, candidates, comparison, history, run  # slow

    if isinstance(record, Run):
        top = run.overview(record)
    elif isinstance(record, History):
        top = history.overview(record)
    elif isinstance(record, Verdict):
        top = run.summary(record, linked=False) + run.control_chart(record)
    elif isinstance(record, Comparison):
        top = comparison.summary(record, linked=False)
    elif isinstance(record, Shortlist):
        top = candidates.summary(record)
    elif isinstance(record, Blame):
        top = blame.summary(record)
    elif isinstance(record, Calibration):
        top = calibration.summary(record)
    else:
        top = history.summary(record) + history.control_chart(record)
    return top._repr_html_()[0]
