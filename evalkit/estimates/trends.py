"""A slow slide in a nightly rate, tested so that it can be looked at every night."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, log2

import numpy as np

MIN_NIGHTS = 14
SPAN = 28
"""The nights of the shortest slide that is tried. Each further one is twice as long."""
LEVEL = 0.007
"""For one look. Set by simulation, so that a month of nightly looks stays under 5%."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Trend:
    """A line through the newest nights."""

    fitted: tuple[float, ...]
    interval: tuple[float, float]
    """At 95%, for the change from the line's first night to its last."""
    p_value: float
    """One-sided, for a fall."""
    flagged: bool


def trend_of(rates: Sequence[float], trials: Sequence[float], *, series: int = 1) -> Trend | None:
    """The clearest slide up to the newest night, or else the trend of the last `SPAN` nights.

    Args:
        rates: Each night's rate, oldest first.
        trials: Each night's graded trials, by which it is weighed.
        series: How many such series are tested side by side, and share the level.
    """
    nights = len(rates)
    if nights < MIN_NIGHTS:
        return None
    spans = [SPAN * 2**doubling for doubling in range(max(1, ceil(log2(nights / SPAN))))]
    # Older nights pin down the starting level, and what that gains pays for a stricter test.
    level = LEVEL * min(1, SPAN / nights * len(spans)) ** 2 / len(spans) / series
    trends = [_fit(rates[-2 * span :], trials[-2 * span :], span, level) for span in spans]
    return min((t for t in trends if t.flagged), key=lambda trend: trend.p_value, default=trends[0])


def _fit(rates: Sequence[float], trials: Sequence[float], span: int, level: float) -> Trend:
    """Fit a rate that is level at first, and slides through the last `span` nights."""
    # Slow to import, and every report loads this module.
    from scipy import stats
    from statsmodels.regression.linear_model import WLS

    span = min(span, len(rates))
    if np.ptp(rates) < 1e-12:
        return Trend(fitted=tuple(rates[-span:]), interval=(0.0, 0.0), p_value=1.0, flagged=False)
    progress = np.concatenate([np.zeros(len(rates) - span), np.linspace(0, 1, span)])
    fit = WLS(np.array(rates), np.column_stack([np.ones(len(rates)), progress]), weights=trials).fit()
    low, high = fit.conf_int()[1]
    p_value = float(stats.t.cdf(fit.params[1] / max(fit.bse[1], 1e-12), fit.df_resid))
    return Trend(
        fitted=tuple(np.clip(fit.fittedvalues[-span:], 0, 1).tolist()),
        interval=(float(low), float(high)),
        p_value=p_value,
        flagged=p_value < level,
    )
