"""A slow slide in a nightly rate, tested so that it can be looked at every night."""

from dataclasses import dataclass
from math import ceil, log2

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

MIN_NIGHTS = 14
SPAN = 28
"""The nights of the shortest slide that is tried. Each further one is twice as long."""
LEVEL = 0.007
"""For one look. Set by simulation, so that a month of nightly looks stays under 5%."""


@dataclass(frozen=True, kw_only=True)
class Trend:
    """A line through the newest nights."""

    fitted: tuple[float, ...]
    interval: tuple[float, float]
    """At 95%, for the change from the line's first night to its last."""
    p_value: float
    """One-sided, for a turn for the worse."""
    flagged: bool = False
    """Whether it is getting worse by more than chance explains, even when it is looked at every night."""
    improving: bool = False
    """Likewise, whether it is getting better."""


def trend_of(rates: Floats, trials: Floats, *, series: int = 1) -> Trend | None:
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
    clear = (trend for trend in trends if trend.flagged or trend.improving)
    return min(clear, key=lambda trend: trend.p_value, default=trends[0])


def _fit(rates: Floats, trials: Floats, span: int, level: float) -> Trend:
    """Fit a rate that is level at first, and slides through the last `span` nights."""
    from scipy import special  # slow to import, and a page that only shows a trend loads this module

    span = min(span, len(rates))
    if np.ptp(rates) < 1e-12:
        return Trend(fitted=tuple(rates[-span:].tolist()), interval=(0.0, 0.0), p_value=1.0)
    progress = np.concatenate([np.zeros(len(rates) - span), np.linspace(0, 1, span)])
    (change, start), covariance = np.polyfit(progress, rates, 1, w=np.sqrt(trials), cov=True)
    error, freedom = max(float(np.sqrt(covariance[0, 0])), 1e-12), len(rates) - 2
    margin, p_value = special.stdtrit(freedom, 0.975) * error, float(special.stdtr(freedom, change / error))
    return Trend(
        fitted=tuple(np.clip(start + change * progress[-span:], 0, 1).tolist()),
        interval=(float(change - margin), float(change + margin)),
        p_value=p_value,
        flagged=p_value < level,
        improving=1 - p_value < level,
    )
