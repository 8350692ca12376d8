"""The band's rules, each a small function of counts and rates."""

from collections.abc import Sequence
from math import fsum, sqrt
from statistics import median_high, median_low
from typing import Any

from evalkit.core.history import MIN_BASELINE_RUNS as MIN_BASELINE_RUNS, Band
from evalkit.core.tally import is_under

MIN_TRIALS = 3
"""Under this many trials a case the gate warns, and no case can count as collapsed."""
COLLAPSE_BASELINE_TRIALS = 15
FLOOR_MARGIN = 3.1
"""Standard errors between the usual rate and the floor that keep chance failures under 1 in 1,000."""
LEAST_MISSES, LEAST_MISS_RATE = 2, 0.03
"""Nights that seldom miss are taken to miss so many of a run's trials, or this share if that is fewer."""
OUTLYING = 4
"""Robust standard deviations from the median night."""
_MAD_TO_SD = 1.4826


def is_under_floor(rate: float | None, floor: float | None) -> bool:
    return rate is not None and floor is not None and is_under(rate, floor)


def could_miss_floor(usual_rates: Sequence[float], trials: int, floor: float | None) -> bool:
    """Whether an unchanged run of cases with these rates, at so many trials each, could miss it by chance."""
    if not (floor and usual_rates):
        return False
    cases = len(usual_rates)
    error = sqrt(fsum(rate * (1 - rate) for rate in usual_rates) / trials) / cases
    return fsum(usual_rates) / cases - FLOOR_MARGIN * error < floor


def sample_deviation(rates: Sequence[float]) -> float:
    """Of two or more rates. `statistics.stdev` works in exact fractions, too slowly for 5,000 cases."""
    mean = fsum(rates) / len(rates)
    return sqrt(fsum((rate - mean) ** 2 for rate in rates) / (len(rates) - 1))


def band_of(rates: Sequence[float], graded: int, sigma: float) -> Band | None:
    """The band around the baseline runs' rates, for a run of `graded` trials; None on too little data."""
    return _band(rates, graded, sigma) if len(rates) >= MIN_BASELINE_RUNS and graded else None


def _band(rates: Sequence[float], graded: int, sigma: float) -> Band:
    runs = len(rates)
    mean, sd = fsum(rates) / runs, sample_deviation(rates) if runs > 1 else 0
    noise = max(sd, _sampling_error(mean, graded)) * sqrt(1 + 1 / runs)
    return Band(runs=runs, mean=mean, sd=sd, noise=noise, lower_limit=mean - sigma * noise)


def _sampling_error(rate: float, graded: int) -> float:
    """Of a run's rate. It is never zero at the top: nights without a miss do not show that none can come."""
    rate = min(rate, 1 - min(LEAST_MISSES / graded, LEAST_MISS_RATE))
    return sqrt(rate * (1 - rate) / graded)


def outliers_that_hide(rate: float, rates: Sequence[float], graded: int, sigma: float) -> list[int]:
    """The places of the outlying nights, if they double the band's width and the others would fail `rate`."""
    band = band_of(rates, graded, sigma)
    if band is None:
        return []
    middle = median_high(rates)
    spread = max(_MAD_TO_SD * median_low(abs(one - middle) for one in rates), _sampling_error(middle, graded))
    far = [place for place, one in enumerate(rates) if abs(one - middle) > OUTLYING * spread]
    # Where most nights are dead, it is the living ones that lie far from the median.
    dead = [place for place, one in enumerate(rates) if one < max(rates) / 2 and band.lower_limit <= 0]
    for outlying in (far, dead):
        others = [one for place, one in enumerate(rates) if place not in outlying]
        narrow = _band(others, graded, sigma)
        if outlying and band.noise >= 2 * narrow.noise and is_under(rate, narrow.lower_limit):
            return outlying
    return []


def has_collapsed(
    *, passes: Any, fails: Any, baseline_passes: Any, baseline_trials: Any, baseline_runs: Any
) -> Any:
    """Whether a case that never missed now never passes, or each in arrays. Runs are those that graded it."""
    always = (baseline_passes == baseline_trials) & (baseline_trials >= COLLAPSE_BASELINE_TRIALS)
    return always & (baseline_runs >= MIN_BASELINE_RUNS) & (passes == 0) & (fails >= MIN_TRIALS)
