"""Each score and cost night by night, with its drift and the step that it stands on."""

from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from evalkit.analysis.reviews import Drift, Step, Track, last_whole_night
from evalkit.core.history import Night
from evalkit.core.measurements import Measurements
from evalkit.core.scores import COSTS, CostName, Score, likely_score
from evalkit.estimates.costs import LEAST_SECONDS
from evalkit.estimates.steps import Floats, standing_falls
from evalkit.estimates.trends import trend_of
from evalkit.results.measures import changes_between

# A cost has no range to set its noise by, so a move counts from this share of its level.
LEAST_COST_RISE = 0.1
# With so many trials, the nights' own scatter alone decides whether a step is clear.
UNBOUNDED_TRIALS = 1e9


def tracks_of(
    nights: Sequence[Night], settings: Mapping[str, Score]
) -> tuple[dict[str, Track], dict[CostName, Track]]:
    """The scores and costs of the last whole night, over its cases. `settings` are the declared scores."""
    if not nights:
        return {}, {}
    whole = last_whole_night(nights)
    newest, cases = whole.measurements, whole.cases
    declared = newest.declared | dict(settings)
    measured = [
        night.measurements
        if (night.cases.ids, night.cases.fingerprints) == (cases.ids, cases.fingerprints)
        else night.measurements_for(cases)
        for night in nights
    ]
    measured = [one.priced_at(newest.price) for one in measured]
    series = len(newest.scores) + len(newest.costs)
    answered = [sum(night.cases.answered_by_case) for night in nights] if series else []

    def score_track(name: str) -> Track:
        score = declared.get(name) or likely_score(chain.from_iterable(newest.scores[name]))
        means = _nightly([_case_means(one, name, score, len(cases.ids)) for one in measured])
        drift, step = _findings(nights, means, answered, (score.worst, score.best), series=series)
        return Track(
            name=name, score=score, declared=name in declared, means=_or_none(means), drift=drift, step=step
        )

    def cost_track(name: CostName) -> Track:
        blank = [None] * len(cases.ids)
        means = _nightly([np.array(one.costs.get(name, blank), dtype=float) for one in measured])
        least = max(LEAST_COST_RISE * np.nanmin(means), LEAST_SECONDS if name == "latency" else 0)
        scale = (2 * float(np.nanmax(means)) or 1, 0.0)
        trials = [UNBOUNDED_TRIALS * count for count in answered]
        drift, step = _findings(nights, means, trials, scale, series=series, least=least)
        return Track(name=name, score=None, declared=False, means=_or_none(means), drift=drift, step=step)

    return (
        {name: score_track(name) for name in sorted(newest.scores, key=lambda name: name not in declared)},
        {name: cost_track(name) for name in COSTS if any(v is not None for v in newest.costs.get(name, ()))},
    )


def _findings(
    nights: Sequence[Night],
    means: Floats,
    trials: Sequence[float],
    scale: tuple[float, float],
    *,
    series: int,
    least: float = 0,
) -> tuple[Drift | None, Step | None]:
    """The rate's own tests, on a scale from the worst value to the best. All the series share their level."""
    places = np.flatnonzero(~np.isnan(means))
    means, weights = means[places], np.array(trials, dtype=float)[places]
    worst, width = scale[0], scale[1] - scale[0]
    shares = (means - worst) / width
    drift = step = None
    if trend := trend_of(shares.tolist(), weights.tolist(), series=series):
        fitted = tuple(worst + width * share for share in trend.fitted)
        low, high = sorted(width * end for end in trend.interval)
        drift = Drift(
            flagged=trend.flagged and bool(abs(fitted[-1] - fitted[0]) >= least),
            nights=tuple(nights[place] for place in places[-len(fitted) :]),
            fitted=fitted,
            interval=(low, high),
            p_value=trend.p_value,
        )
    for fall in standing_falls((shares * weights)[:, None], weights[:, None], series=series):
        before, after = float(means[fall.start : fall.night].mean()), float(means[fall.night :].mean())
        if abs(after - before) >= least:
            since, previous = nights[places[fall.night]], nights[places[fall.night - 1]]
            step = Step(
                since=since, before=before, after=after, changes=changes_between(previous.setup, since.setup)
            )
    return drift, step


def _case_means(measured: Measurements, name: str, score: Score, cases: int) -> Floats:
    """NaN where a case has no value in range. A night that had another scale has none at all."""
    column = () if measured.other_scale(name, score) else measured.scores.get(name, ())
    rows = np.repeat(np.arange(len(column)), np.fromiter(map(len, column), dtype=int))
    values = np.fromiter(chain.from_iterable(column), dtype=float)
    kept = (score.range[0] <= values) & (values <= score.range[1])
    return _mean(np.bincount(rows[kept], values[kept], cases), np.bincount(rows[kept], minlength=cases))


def _nightly(by_night: Sequence[Floats]) -> Floats:
    """As for the rate, a case's own mean stands in on a night that lacks it."""
    values = np.array(by_night)
    known = ~np.isnan(values)
    usual = _mean(np.nansum(values, axis=0), known.sum(axis=0))
    totals = np.nansum(np.where(known, values, usual), axis=1)
    return _mean(totals, known.any(axis=1) * known.any(axis=0).sum())


def _mean(totals: ArrayLike, counts: ArrayLike) -> Floats:
    return np.asarray(np.divide(totals, np.where(counts, counts, np.nan)))


def _or_none(means: Floats) -> tuple[float | None, ...]:
    return tuple(None if np.isnan(mean) else mean for mean in means.tolist())
