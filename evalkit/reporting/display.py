"""Makes results show as HTML in a notebook cell. Records may not import reporting, so it is attached here."""

from evalkit.analysis.comparisons import Comparison
from evalkit.analysis.reviews import HistoryReview
from evalkit.core.history import History
from evalkit.core.runs import Run
from evalkit.gating.verdicts import Verdict

Displayed = Run | Verdict | Comparison | History | HistoryReview


def attach() -> None:
    for record_type in Displayed.__args__:
        record_type._repr_html_ = as_html


def as_html(record: Displayed) -> str:
    """The top of the record's report."""
    from evalkit.reporting import (
        markup,
        sections,  # these load matplotlib
    )

    if isinstance(record, Run):
        return markup.standalone(sections.run.overview(record))
    if isinstance(record, History):
        return markup.standalone(sections.history.overview(record))
    if isinstance(record, Verdict):
        return markup.standalone(
            sections.run.summary(record, linked=False), sections.run.control_chart(record)
        )
    if isinstance(record, Comparison):
        top = sections.comparison.summary(record, linked=False)
        return markup.standalone(top, sections.comparison.kinds(record, linked=False))
    return markup.standalone(sections.history.summary(record), sections.history.control_chart(record))
