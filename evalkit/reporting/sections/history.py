"""The sections of a history's report. Each takes the HistoryReview."""

from collections import Counter

from evalkit.analysis.findings import events_frame, regressions_frame, weak_cases_frame
from evalkit.analysis.frames import nights_frame
from evalkit.analysis.reviews import HistoryReview
from evalkit.core.history import History
from evalkit.core.plaintext import count, listing, percent
from evalkit.reporting import plots
from evalkit.reporting.charts import chart
from evalkit.reporting.markup import Section, moment, part
from evalkit.reporting.summaries.history import condition, put_in_words, track_value
from evalkit.reporting.summaries.layout import model_name, signed, signed_range
from evalkit.reporting.tables import table

_TONES = {"bad": "fail", "steady": "pass", "unknown": "undecided"}


def summary(review: HistoryReview) -> Section:
    """Whether the model drifts or has regressed, and what to do next."""
    about, tiles = ["History"], []
    if own := [night for night in review.nights if night.model == review.model]:
        newest, trend, verdicts = own[-1], review.drift, Counter(map(review.verdict_on, own))
        model = model_name(newest.model, scripted=newest.scripted)
        about = [
            f"History of {model}",
            newest.suite_name or "",
            f"{moment(own[0].time)} to {moment(newest.time)} UTC",
        ]
        flaky, never = len(review.flaky), len(review.never_pass)
        tiles = [
            ("Newest night", percent(newest.rate), review.verdict_on(newest)),
            (
                "Nights",
                f"{len(own):,}",
                listing([f"{times:,} {verdict}" for verdict, times in verdicts.items()]),
            ),
            ("Trend, in points", signed(trend.change), signed_range(trend.interval))
            if trend
            else ("Trend", "not known", "too few nights with a rate"),
            ("Weak cases", f"{flaky + never:,}", f"{flaky:,} flaky, {never:,} never passing"),
        ]
        tiles = tiles if any(night.rate is not None for night in own) else tiles[1:2]
    for name, track in [item for item in review.scores.items() if item[1].declared][:8]:
        tiles.append((name, track_value(track, track.means[-1]), "on the newest usable night"))
    return Section(part("summary", about, _TONES[condition(review)], put_in_words(review), tiles))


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
    return chart(plots.heat_map, review, title="Cases by night")


def weak_cases(review: HistoryReview) -> Section:
    """The flakiest cases, and those that never pass."""
    return table(weak_cases_frame(review), "Weak cases")


def overview(history: History) -> Section:
    """A history that has not been reviewed: its nights, the newest first."""
    nights = nights_frame(history)[["run", "model", "time", "rate", "lower_limit", "verdict", "excluded"]]
    about = model_name(
        f"A history of {count(len(nights), 'night')}", scripted=any(n.scripted for n in history.nights)
    )
    return Section(part("aside", about)) + table(nights[::-1])
