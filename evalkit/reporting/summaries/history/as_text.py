"""A history's review for a terminal or a CI log."""

from collections import Counter
from pathlib import Path

from evalkit.gating.rules import is_under
from evalkit.plaintext import count, one_line, percent, wrapped
from evalkit.records import Exclusion, Night
from evalkit.records.reviews import HistoryReview
from evalkit.reporting.summaries import layout
from evalkit.reporting.summaries.history.wording import describe_event, put_in_words

NIGHTS_SHOWN = 30
EVENTS_SHOWN = 10


def history_text(review: HistoryReview) -> str:
    words = put_in_words(review)
    return layout.paragraphs(
        _title(review),
        _nights(review),
        _events(review),
        [wrapped(note) for note in words.notes],
        layout.ending(words),
    )


def exclusion_text(exclusion: Exclusion, path: Path) -> str:
    night = f"{one_line(exclusion.run, 80)} ({exclusion.time:%Y-%m-%d})"
    done = f"Night {night} of {one_line(exclusion.model, 80)} is excluded from every later baseline."
    return f"{wrapped(done)}\n{wrapped(f'Commit {one_line(str(path))}.', first='Next: ')}"


def _title(review: HistoryReview) -> list[str]:
    title = f"History {one_line(str(review.history.path or ''))}".rstrip()
    if review.model is None:
        return [title]
    scripted = any(night.scripted for night in review.nights if night.model == review.model)
    verdicts = Counter(night.verdict for night in review.nights)
    tally = ", ".join(f"{times:,} {verdict}" for verdict, times in verdicts.most_common())
    return [
        wrapped(f"{title}: {count(len(review.nights), 'night')} ({tally})"),
        wrapped(f"Model {layout.model_name(review.model, scripted=scripted)}"),
    ]


def _nights(review: HistoryReview) -> list[str]:
    nights = [night for night in review.nights if night.model == review.model]
    if not nights:
        return []
    excluded = {exclusion.identity for exclusion in review.history.exclusions}
    rows = [
        (
            f"{night.time:%Y-%m-%d %H:%M}",
            night.run,
            layout.rate_of(night.rate, sum(night.cases.passes), night.cases.graded),
            f"{sum(night.cases.errors):,}",
            _limit(night),
            night.verdict
            + (f" ({', '.join(night.reasons)})" if night.verdict != "pass" else "")
            + (", excluded" if night.identity in excluded else ""),
        )
        for night in nights[-NIGHTS_SHOWN:]
    ]
    header = ("time", "run", "rate", "errors", "limit", "verdict")
    lines = layout.table([header, *rows], right=(2, 3, 4), elastic=1)
    if any(_limit(night).startswith("*") for night in nights[-NIGHTS_SHOWN:]):
        lines.append("  * This limit was for the cases that had a history, and the rate is of all of them.")
    return [*lines, *_earlier(len(nights), NIGHTS_SHOWN)]


def _limit(night: Night) -> str:
    """Starred where the rate beside it would seem to belie the verdict."""
    if night.baseline is None or night.rate is None or night.method != "band" or not night.conclusive:
        return ""
    limit = night.baseline.lower_limit
    return ("*" if is_under(night.rate, limit) != ("band" in night.reasons) else "") + percent(limit)


def _events(review: HistoryReview) -> list[str]:
    shown = review.events[-EVENTS_SHOWN:]
    lines = [wrapped(describe_event(event), first=f"  {event.time:%Y-%m-%d %H:%M}  ") for event in shown]
    return [*lines, *_earlier(len(review.events), EVENTS_SHOWN)]


def _earlier(total: int, shown: int) -> list[str]:
    return layout.left_out(total, shown, "before these; --json and --report have them all")
