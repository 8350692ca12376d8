"""Reads a history as a whole: its events, its drift, its weak cases and when each fell."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from evalkit.analysis.reviews import (
    CaseRecord,
    Drift,
    Event,
    HistoryReview,
    RedSpell,
    Regression,
    last_whole_night,
)
from evalkit.analysis.score_history import tracks_of
from evalkit.core.errors import EvalkitError
from evalkit.core.history import MIN_BASELINE_RUNS, Acceptance, History, Night, Restart
from evalkit.core.plaintext import count, listing, one_line
from evalkit.core.reading import suggest
from evalkit.core.scores import Score
from evalkit.core.tally import has_too_many_errors
from evalkit.estimates.flakiness import is_flaky
from evalkit.estimates.steps import Floats, standing_falls
from evalkit.estimates.trends import trend_of
from evalkit.gating.band import sample_deviation
from evalkit.gating.baseline import Baseline, new_grader_parts, split_by_grader
from evalkit.results import measures
from evalkit.results.loading import ConfigSource, HistorySource, load_history, settle

# A case has always erred once it has done so on this many nights.
ERRING_NIGHTS = 2


def review_history(
    history: HistorySource = None, *, config: ConfigSource = None, model: str | None = None
) -> HistoryReview:
    """Read a history as a whole: its nights, events, drift, weak cases, regressions, scores and costs.

    Args:
        history: A history or its path; by default the config's.
        config: Gives the history's path, `window` and the declared scores.
        model: The model to review; by default that of the newest night.
    """
    settled = settle(config)
    return review(
        load_history(history, config=settled), window=settled.window, model=model, scores=settled.scores
    )


def review(
    history: History, *, window: int, model: str | None = None, scores: Mapping[str, Score] | None = None
) -> HistoryReview:
    """Review one model's nights, by default those of the newest night's model. A pure function."""
    ours = nights_of(history, model)
    tracked = tracked_nights(history, ours)
    rates = tracked.rates_over(range(tracked.size))
    recent = Baseline(tracked.nights[-window:], tracked.tallies[-window:], tracked.size)
    regressions = regressions_in(tracked) if rates else ()
    fallen = {regression.name for regression in regressions if regression.scope == "case"}
    flaky = [
        row
        for row, nightly in enumerate(recent.case_rates)
        if is_flaky(nightly, recent.case_passes[row] + recent.case_fails[row])
        and recent.tallies[-1].ids[row] not in fallen
    ]
    never = [
        row
        for row, nightly in enumerate(recent.case_rates)
        if len(nightly) >= MIN_BASELINE_RUNS and not any(nightly)
    ]
    score_tracks, cost_tracks = tracks_of(tracked.nights, scores or {})
    return HistoryReview(
        history=history,
        events=events_of(history),
        model=ours[-1].model if ours else None,
        tracked=tracked.nights,
        rates=rates,
        window=window,
        drift=_drift(tracked, rates),
        flaky=tuple(sorted(_records(recent, flaky), key=lambda record: -round(record.sd, 9))),
        never_pass=_records(recent, never),
        regressions=regressions,
        red_spells=red_spells(ours),
        always_err=always_erring(ours[-window:]),
        scores=score_tracks,
        costs=cost_tracks,
    )


def nights_of(history: History, model: str | None) -> list[Night]:
    """All the nights of this model, or of the newest night's."""
    models = {night.model for night in history.nights}
    if not models:
        return []
    if model is not None and model not in models:
        cure = one_line(suggest(model, models), 400)
        raise EvalkitError(f"the history has no night of the model '{one_line(model, 80)}'. {cure}")
    return [night for night in history.nights if night.model == (model or history.nights[-1].model)]


def tracked_nights(history: History, ours: Sequence[Night]) -> Baseline:
    """All the nights that the model's next run could be read against, in today's cases."""
    served = next((night.served_model for night in reversed(ours) if night.served_model), None)
    usable = history.usable_nights(ours[-1].model, served_model=served) if ours else []
    usable, _ = split_by_grader(usable, next((n.graded_by for n in reversed(usable) if n.graded_by), {}))
    if not usable:
        return Baseline(nights=(), tallies=(), size=0)
    cases = last_whole_night(usable).cases
    aligned = [(night, night.cases.aligned_to(cases)) for night in usable]
    sharing = [
        (night, tally)
        for night, tally in aligned
        if any(tally.passes) or any(tally.fails) or any(tally.scored)
    ]
    return Baseline(
        nights=tuple(night for night, _ in sharing),
        tallies=tuple(tally for _, tally in sharing),
        size=len(cases.ids),
    )


def always_erring(nights: Sequence[Night]) -> tuple[str, ...]:
    """The newest night's cases that had only errors, on each of these nights on which others answered."""
    if not nights or not any(nights[-1].cases.errors):
        return ()
    newest = nights[-1].cases
    erred = {row: 0 for row, answered in enumerate(newest.answered_by_case) if not answered}
    for night in nights:
        tally = night.cases.aligned_to(newest)
        if erred and any(answered := tally.answered_by_case):
            erred = {
                row: times + bool(tally.errors[row]) for row, times in erred.items() if not answered[row]
            }
    return tuple(newest.ids[row] for row, times in erred.items() if times >= ERRING_NIGHTS)


def _drift(tracked: Baseline, rates: Sequence[float]) -> Drift | None:
    trend = trend_of(rates, [tally.graded for tally in tracked.tallies])
    if trend is None:
        return None
    return Drift(
        flagged=trend.flagged,
        nights=tracked.nights[-len(trend.fitted) :],
        fitted=trend.fitted,
        interval=trend.interval,
        p_value=trend.p_value,
    )


def _records(recent: Baseline, rows: Sequence[int]) -> tuple[CaseRecord, ...]:
    return tuple(
        CaseRecord(
            case=recent.tallies[-1].ids[row],
            kind=recent.tallies[-1].kinds[row],
            nights=len(recent.case_rates[row]),
            passes=recent.case_passes[row],
            graded=recent.case_passes[row] + recent.case_fails[row],
            sd=sample_deviation(recent.case_rates[row]),
        )
        for row in rows
    )


def events_of(history: History) -> tuple[Event, ...]:
    events = [
        *_fresh_starts(history),
        *_snapshots(history.nights),
        *_graders(history.nights),
        *_lost_nights(history),
        *_exclusions(history),
    ]
    return tuple(sorted(events, key=lambda event: event.time))


def red_spells(nights: Sequence[Night]) -> tuple[RedSpell, ...]:
    spells = []
    red: list[Night] = []
    for night in nights:
        if night.verdict == "fail":
            red.append(night)
        elif night.verdict == "pass" and red:
            spells.append(RedSpell(nights=tuple(red), ended_by=night))
            red = []
    return (*spells, RedSpell(nights=tuple(red), ended_by=None)) if red else tuple(spells)


def _fresh_starts(history: History) -> Iterator[Event]:
    def first_night(line: Restart | Acceptance) -> Night | None:
        return next((n for n in history.nights if n.model == line.model and n.time >= line.time), None)

    for restart in history.restarts:
        yield Event(what="restart", time=restart.time, night=first_night(restart), detail=restart.reason)
    for line in history.acceptances:
        detail = f"{line.reason} ({count(len(line.cases), 'case')}: {listing(line.cases, 3)})"
        yield Event(what="acceptance", time=line.time, night=first_night(line), detail=detail)


def _graders(nights: Sequence[Night]) -> Iterator[Event]:
    graded_by: dict[str, dict[str, str]] = {}
    for night in nights:
        before = graded_by.get(night.model, {})
        if parts := new_grader_parts(before, night.graded_by):
            detail = "; ".join(f"{part} {before[part]} to {night.graded_by[part]}" for part in parts)
            yield Event(what="grader", time=night.time, night=night, detail=detail)
        graded_by[night.model] = before | night.graded_by


def _snapshots(nights: Sequence[Night]) -> Iterator[Event]:
    """A model's first night, and each change in what its name serves. Models may take turns unmarked."""
    served: dict[str, str | None] = {}
    for previous, night in zip((None, *nights), nights, strict=False):
        was, now = served.get(night.model), night.served_model
        if previous and night.model not in served:
            detail = f"{previous.model} to {night.model}"
            yield Event(what="snapshot", time=night.time, night=night, detail=detail)
        elif was and now and was != now:
            detail = f"{was} to {now}, both served as {night.model}"
            yield Event(what="snapshot", time=night.time, night=night, detail=detail)
        served[night.model] = now or was


def _lost_nights(history: History) -> Iterator[Event]:
    """The nights that enter no baseline. Where cases that never answer are the cause, that is no outage."""
    lost = [night for night in history.nights if not night.conclusive]
    erring = {model: set(always_erring(nights_of(history, model))) for model in {n.model for n in lost}}
    for night in lost:
        tally = night.cases
        errors, answered = sum(tally.errors), sum(tally.answered_by_case)
        detail = f"{count(errors, 'error')} in {count(errors + answered, 'trial')}"
        usual = {
            case: n
            for case, n in zip(tally.ids, tally.errors, strict=True)
            if n and case in erring[night.model]
        }
        others = errors - sum(usual.values())
        if "incomplete" in night.reasons:
            yield Event(
                what="outage", time=night.time, night=night, detail=f"{detail}, and the run is unfinished"
            )
        elif "coverage" in night.reasons or (answered and not errors):
            detail = f"{count(sum(map(bool, tally.answered_by_case)), 'case')} answered, too few"
            yield Event(what="partial", time=night.time, night=night, detail=detail)
        elif usual and not has_too_many_errors(others, others + answered, night.thresholds.max_error_share):
            detail += f", {errors - others:,} of them from {listing([*usual], 3)}"
            yield Event(what="errors", time=night.time, night=night, detail=detail)
        else:
            yield Event(what="outage", time=night.time, night=night, detail=detail)


def _exclusions(history: History) -> Iterator[Event]:
    nights = {night.identity: night for night in history.nights}
    for exclusion in history.exclusions:
        night = nights.get(exclusion.identity)
        yield Event(what="exclusion", time=exclusion.time, night=night, detail=exclusion.reason)


@dataclass(frozen=True)
class _Series:
    """Nightly figures shaped (nights, names)."""

    scope: Literal["suite", "kind", "case"]
    names: Sequence[str]
    rates: Floats
    passes: Floats
    graded: Floats


def regressions_in(tracked: Baseline) -> tuple[Regression, ...]:
    cases = tracked.tallies[-1]
    passes = np.array([tally.passes for tally in tracked.tallies], dtype=float)
    graded = passes + np.array([tally.fails for tally in tracked.tallies], dtype=float)

    def grouped(scope: Literal["suite", "kind"], groups: dict[str, list[int]]) -> _Series:
        rates = [tracked.rates_over(rows) or [0.0] * len(passes) for rows in groups.values()]
        sums = ([counts[:, rows].sum(axis=1) for rows in groups.values()] for counts in (passes, graded))
        return _Series(scope, [*groups], np.transpose(rates), *map(np.transpose, sums))

    # A group of one case, or the only kind, would say the same thing twice.
    size = len(cases.ids)
    kinds = {k: rows for k, rows in measures.rows_by_kind(cases.kinds).items() if k and 1 < len(rows) < size}
    scopes = [
        *([grouped("suite", {"": [*range(size)]})] if size > 1 else []),
        *([grouped("kind", kinds)] if kinds else []),
        _Series("case", cases.ids, passes / np.maximum(graded, 1), passes, graded),
    ]
    return tuple(
        regression
        for series in scopes
        for regression in sorted(_falls(series, tracked.nights), key=lambda r: r.rate_after - r.rate_before)
    )


def _falls(series: _Series, nights: Sequence[Night]) -> Iterator[Regression]:
    for fall in standing_falls(series.rates * series.graded, series.graded):
        before, after = np.s_[fall.start : fall.night, fall.series], np.s_[fall.night :, fall.series]
        yield Regression(
            scope=series.scope,
            name=series.names[fall.series],
            since=nights[fall.night],
            nights=len(nights) - fall.night,
            rate_before=float(np.average(series.rates[before], weights=series.graded[before])),
            rate_after=float(np.average(series.rates[after], weights=series.graded[after])),
            passes_before=int(series.passes[before].sum()),
            graded_before=int(series.graded[before].sum()),
            passes_after=int(series.passes[after].sum()),
            graded_after=int(series.graded[after].sum()),
            changes=measures.changes_between(nights[fall.night - 1].setup, nights[fall.night].setup),
        )
