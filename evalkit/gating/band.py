"""The band's rules, each a small function of counts and rates."""

from collections.abc import Sequence
from math import fsum, sqrt

from evalkit.core.history import Band
from evalkit.core.tally import is_under as is_under

MIN_BASELINE_RUNS = 3
MIN_TRIALS = 3
"""Under this many trials a case the gate warns, and no case can count as collapsed."""
COLLAPSE_BASELINE_TRIALS = 15
FLAKY_SD = 0.20
DROPS_LISTED = 5


def is_under_floor(rate: float | None, floor: float | None) -> bool:
    return rate is not None and floor is not None and is_under(rate, floor)


def sample_deviation(rates: Sequence[float]) -> float:
    """Of two or more rates. `statistics.stdev` works in exact fractions, too slowly for 5,000 cases."""
    mean = fsum(rates) / len(rates)
    return sqrt(fsum((rate - mean) ** 2 for rate in rates) / (len(rates) - 1))


def band_of(rates: Sequence[float], graded: int, sigma: float) -> Band | None:
    """The band around the baseline runs' rates, for a run of `graded` trials; None on too little data."""
    runs = len(rates)
    if runs < MIN_BASELINE_RUNS or not graded:
        return None
    mean, sd = fsum(rates) / runs, sample_deviation(rates)
    noise = max(sd, sqrt(mean * (1 - mean) / graded)) * sqrt(1 + 1 / runs)
    return Band(runs=runs, mean=mean, sd=sd, noise=noise, lower_limit=mean - sigma * noise)


def has_collapsed(
    *, passes: int, fails: int, baseline_passes: int, baseline_trials: int, baseline_runs: int
) -> bool:
    """Whether a case that never missed now never passes. `baseline_runs` counts those that graded it."""
    return (
        baseline_runs >= MIN_BASELINE_RUNS
        and baseline_passes == baseline_trials >= COLLAPSE_BASELINE_TRIALS
        and passes == 0
        and fails >= MIN_TRIALS
    )


def is_flaky(nightly_rates: Sequence[float]) -> bool:
    return len(nightly_rates) > 1 and is_under(FLAKY_SD, sample_deviation(nightly_rates))
