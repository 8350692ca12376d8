"""The sections of a history's report. Each takes the HistoryReview."""

from evalkit.analysis.findings import events_frame, regressions_frame, weak_cases_frame
from evalkit.analysis.frames import nights_frame
from evalkit.analysis.reviews import HistoryReview
from evalkit.core.history import History
from evalkit.core.plaintext import count
from evalkit.reporting import plots
from evalkit.reporting.charts import chart
from evalkit.reporting.markup import Section
from evalkit.reporting.sections import shared
from evalkit.reporting.summaries.history import history_summary
from evalkit.reporting.summaries.layout import model_name
from evalkit.reporting.summary import summarised
from evalkit.reporting.tables import table


def summary(review: HistoryReview) -> Section:
    """Whether the model drifts or has regressed, and what to do next."""
    return summarised(history_summary(review, in_report=True))


def changes(review: HistoryReview) -> Section:
    """The edits, settings and commits that were new on each night on which a lasting move began."""
    return shared.changes(review, "What was new on each night on which a lasting move began.", "")


def control_chart(review: HistoryReview) -> Section:
    """Every night with its limits, and the snapshot changes, restarts, exclusions and outages."""
    return chart(plots.history_chart, review, title="Control chart") + table(events_frame(review)[::-1])


def drift(review: HistoryReview) -> Section:
    """The nights' rates over today's cases, with their trend. Too few nights have no such section."""
    note = "The usable nights, each over today's cases, so that a changed suite does not move the line."
    return chart(plots.drift, review, title="Drift", note=note) if review.drift else Section()


def regressions(review: HistoryReview) -> Section:
    """When each standing regression began, and what was new that night."""
    return table(regressions_frame(review), "Regressions", empty="No lasting fall was found.")


def heat_map(review: HistoryReview) -> Section:
    """Each case's rate on each night."""
    note = "A coloured row is a hard case, a coloured column is a bad night, and hatching means no rate. "
    note += "It has at most the newest 90 nights, and the 50 cases that vary most."
    return chart(plots.heat_map, review, title="Cases by night", note=note)


def weak_cases(review: HistoryReview) -> Section:
    """The flakiest cases, and those that never pass."""
    return table(weak_cases_frame(review), "Weak cases")


def overview(history: History) -> Section:
    """A history that has not been reviewed: its nights, the newest first."""
    nights = nights_frame(history)[["run", "model", "time", "rate", "lower_limit", "verdict", "excluded"]]
    about = model_name(count(len(nights), "night"), scripted=any(one.scripted for one in history.nights))
    return table(nights[::-1], note=about, empty=about)
