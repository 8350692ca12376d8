"""Puts a history's review together."""

from collections.abc import Sequence

from evalkit.drift.events import events_of, red_spells
from evalkit.drift.regressions import regressions_in
from evalkit.errors import EvalkitError
from evalkit.estimates.trends import trend_of
from evalkit.gating import rules
from evalkit.gating.baseline import Baseline
from evalkit.plaintext import one_line
from evalkit.reading import suggest
from evalkit.records import History, Night
from evalkit.records.reviews import CaseRecord, Drift, HistoryReview


def review(history: History, *, window: int, model: str | None = None) -> HistoryReview:
    """Review one model's nights, by default those of the newest night's model. A pure function."""
    ours = nights_of(history, model)
    tracked = tracked_nights(history, ours)
    rates = tracked.rates_over(range(tracked.size))
    recent = Baseline(tracked.nights[-window:], tracked.tallies[-window:], tracked.size)
    regressions = regressions_in(tracked) if tracked.nights else ()
    fallen = {regression.name for regression in regressions if regression.scope == "case"}
    flaky = [
        row
        for row, nightly in enumerate(recent.case_rates)
        if rules.is_flaky(nightly) and recent.tallies[-1].ids[row] not in fallen
    ]
    never = [
        row
        for row, nightly in enumerate(recent.case_rates)
        if len(nightly) >= rules.MIN_BASELINE_RUNS and not any(nightly)
    ]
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
    """All the nights that the model's next run could be read against, in the newest one's cases."""
    served = next((night.served_model for night in reversed(ours) if night.served_model), None)
    usable = history.usable_nights(ours[-1].model, served_model=served) if ours else []
    aligned = [(night, night.cases.aligned_to(usable[-1].cases)) for night in usable]
    sharing = [(night, tally) for night, tally in aligned if any(tally.passes) or any(tally.fails)]
    return Baseline(
        nights=tuple(night for night, _ in sharing),
        tallies=tuple(tally for _, tally in sharing),
        size=len(usable[-1].cases.ids) if usable else 0,
    )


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
            sd=rules.sample_deviation(recent.case_rates[row]),
        )
        for row in rows
    )
