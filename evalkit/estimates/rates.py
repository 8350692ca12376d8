"""Where a suite's rate, or its mean score, would lie on other cases like these."""

from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

_Z = NormalDist().inv_cdf(0.975)


def wilson(share: float, trials: float) -> tuple[float, float]:
    """Wilson's 95% interval. `trials` need not be whole."""
    middle, reach = trials * share + _Z**2 / 2, _Z * (trials * share * (1 - share) + _Z**2 / 4) ** 0.5
    low, high = (middle - reach) / (trials + _Z**2), (middle + reach) / (trials + _Z**2)
    return float(np.clip(low, 0, share)), float(np.clip(high, share, 1))


def rate_interval(rates: ArrayLike, graded: int) -> tuple[float, float]:
    """A 95% interval for the mean rate of cases like these, from their rates and their trials in all.

    Trials of one case are not independent, so this is Wilson's interval on an effective number of trials
    (after Korn and Graubard). That number is read from the spread between cases, and lies between one a
    case and all of them. Cases that all pass count once each, so the interval is never zero wide.
    """
    cases, mean = np.size(rates), float(np.asarray(rates).mean())
    effective = float(cases)
    if cases > 1 and 0 < mean < 1:
        thin_data = (_t(cases - 1) / _Z) ** 2
        variance = max(float(np.asarray(rates).var(ddof=1)) / cases, mean * (1 - mean) / graded) * thin_data
        effective = max(effective, mean * (1 - mean) / variance)
    return wilson(mean, effective)


def mean_interval(means: ArrayLike, ends: tuple[float, float]) -> tuple[float, float]:
    """A 95% t interval for a mean that cannot leave `ends`.

    Cases that all agree give it no width, so they get the interval that a rate would have there.
    """
    low, high = ends
    shares = np.clip((np.asarray(means) - low) / (high - low), 0, 1)
    if np.ptp(shares) < 1e-12:
        first, last = rate_interval(shares, len(shares))
    else:
        margin = _t(len(shares) - 1) * shares.std(ddof=1) / len(shares) ** 0.5
        first, last = max(float(shares.mean() - margin), 0), min(float(shares.mean() + margin), 1)
    return low + first * (high - low), low + last * (high - low)


def _t(freedom: int) -> float:
    from scipy.special import stdtrit  # slow to import, and every run's summary loads this module

    return float(stdtrit(freedom, 0.975))
