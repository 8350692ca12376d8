"""The sections of a history's report. Each takes the HistoryReview."""

from collections import Counter
from functools import partial

from evalkit.analysis.reviews import HistoryReview
from evalkit.core.history import History
from evalkit.core.plaintext import count, listing, percent
from evalkit.reporting import breakdowns, plots, selection
from evalkit.reporting.markup import Section, section
from evalkit.reporting.pictures import picture
from evalkit.reporting.plots.histories import DRIFT_HEIGHT, HEAT_ROW, HISTORY_HEIGHT
from evalkit.reporting.plots.style import rows_height
from evalkit.reporting.summaries.history import condition, describe_event, put_in_words


def summary(review: HistoryReview) -> Section:
    """Whether the model drifts or has regressed, and what to do next."""
    own = [night for night in review.nights if night.model == review.model]
    return section(
        "history/summary.html",
        review=review,
        words=put_in_words(review),
        condition=condition(review),
        nights=own,
        verdicts=Counter(night.verdict for night in own),
    )


def control_chart(review: HistoryReview) -> Section:
    """Every night with its limits, and the snapshot changes, restarts, exclusions and outages."""
    if not review.nights:
        return Section()
    verdicts = Counter(night.verdict for night in review.nights)
    said = listing([f"{times:,} {verdict}" for verdict, times in verdicts.most_common()])
    return section(
        "history/control_chart.html",
        "Control chart",
        history=review.history,
        events=review.events,
        describe_event=describe_event,
        chart=picture(
            partial(plots.history_chart, review),
            height=HISTORY_HEIGHT,
            alt=f"Control chart of the pass rate over {count(len(review.nights), 'night')}: {said}.",
        ),
    )


def drift(review: HistoryReview) -> Section:
    """The nights' rates over today's cases, with their trend. Too few nights have no such section."""
    if review.drift is None:
        return Section()
    first, last = review.drift.fitted[0], review.drift.fitted[-1]
    alt = f"Chart of the pass rate by night, with a trend from {percent(first)} to {percent(last)}."
    chart = picture(partial(plots.drift, review), height=DRIFT_HEIGHT, alt=alt)
    return section("history/drift.html", "Drift", chart=chart)


def regressions(review: HistoryReview) -> Section:
    """When each standing regression began and what was new that night, and the spells of failed nights."""
    if not review.nights:
        return Section()
    return section(
        "history/regressions.html", "Regressions", review=review, onsets=breakdowns.by_onset(review)
    )


def heat_map(review: HistoryReview) -> Section:
    """Each case's rate on each night."""
    cells = selection.heat_map_cells(review)
    if not cells.cases:
        return Section()
    size = f"{count(len(cells.cases), 'case')} over {count(len(cells.nights), 'night')}"
    chart = picture(
        partial(plots.heat_map, review),
        height=rows_height(len(cells.cases), HEAT_ROW),
        alt=f"Heat map of the pass rates of {size}. The tables on this page name the cases that stand out.",
    )
    return section("history/heat_map.html", "Cases by night", cells=cells, chart=chart)


def weak_cases(review: HistoryReview) -> Section:
    """The flakiest cases, and those that never pass."""
    return section("history/weak_cases.html", "Weak cases", review=review) if review.tracked else Section()


def overview(history: History) -> Section:
    """A history that has not been reviewed: its nights, the newest first."""
    return section("history/overview.html", history=history)
