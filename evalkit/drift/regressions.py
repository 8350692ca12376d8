"""When the suite, a kind or a case fell to the level that it is at now."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from evalkit import measures
from evalkit.estimates.steps import Floats, standing_falls
from evalkit.gating.baseline import Baseline
from evalkit.records import Night
from evalkit.records.reviews import Regression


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
