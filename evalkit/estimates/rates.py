"""The interval of a suite's rate."""

from collections.abc import Sequence

import numpy as np
from scipy import stats
from statsmodels.stats.proportion import proportion_confint


def rate_interval(rates: Sequence[float], graded: int) -> tuple[float, float]:
    """A 95% interval for the mean rate of cases like these, from their rates and their trials in all.

    Trials of one case are not independent, so this is Wilson's interval on an effective number of trials
    (after Korn and Graubard). That number is read from the spread between cases, and lies between one a
    case and all of them. Cases that all pass count once each, so the interval is never zero wide.
    """
    cases, mean = len(rates), float(np.mean(rates))
    effective = float(cases)
    if cases > 1 and 0 < mean < 1:
        thin_data = (stats.t.ppf(0.975, cases - 1) / stats.norm.ppf(0.975)) ** 2
        variance = max(float(np.var(rates, ddof=1)) / cases, mean * (1 - mean) / graded) * thin_data
        effective = max(effective, mean * (1 - mean) / variance)
    low, high = proportion_confint(mean * effective, effective, method="wilson")
    return min(float(low), mean), max(float(high), mean)
