"""The night on which a rate stepped down and stayed down, for many series at once."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

Floats = NDArray[np.float64]

LEVEL = 0.01
"""For all the series and all the nights of one call together."""
MIN_NIGHTS_BEFORE = 3


@dataclass(frozen=True, slots=True, kw_only=True)
class Fall:
    series: int
    start: int
    """The first night of the level that it fell from."""
    night: int
    """The first night of the level that it is at now."""


def standing_falls(passes: Floats, trials: Floats, *, series: int | None = None) -> list[Fall]:
    """The series whose latest step is a fall. The counts are shaped (nights, series).

    Each series is cut at its clearest step, and what follows is cut again, until the rest is level. So a
    fall that was since mended ends in a rise, and is not listed. `series` is how many share the level, where
    that is more than are given here.
    """
    nights, size = passes.shape
    falls: dict[int, Fall] = {}
    starts = np.zeros(size, dtype=np.intp)
    active = np.arange(size if nights > MIN_NIGHTS_BEFORE else 0)
    while active.size:
        kept = np.arange(nights)[:, None] >= starts[active]
        cuts, fell, p_values = _clearest_steps(passes[:, active] * kept, trials[:, active] * kept)
        clear = p_values * nights * (series or size) < LEVEL
        active = active[clear]
        for column, cut, is_fall in zip(active.tolist(), cuts[clear].tolist(), fell[clear], strict=True):
            falls.pop(column, None)
            if is_fall:
                falls[column] = Fall(series=column, start=int(starts[column]), night=cut)
            starts[column] = cut
    return sorted(falls.values(), key=lambda fall: fall.series)


def _clearest_steps(passes: Floats, trials: Floats) -> tuple[NDArray[np.intp], NDArray[np.bool_], Floats]:
    """For each series: the first night after its clearest step, whether that is a fall, and its p-value."""
    all_passes, all_trials = passes.sum(axis=0), trials.sum(axis=0)
    passes_before, trials_before = passes.cumsum(axis=0) - passes, trials.cumsum(axis=0) - trials
    gain = (
        _log_likelihood(passes_before, trials_before)
        + _log_likelihood(all_passes - passes_before, all_trials - trials_before)
        - _log_likelihood(all_passes, all_trials)
    )
    graded_nights = (trials > 0).cumsum(axis=0)
    gain[(trials == 0) | (graded_nights <= MIN_NIGHTS_BEFORE)] = 0
    cuts = gain.argmax(axis=0)
    after = np.arange(len(passes))[:, None] >= cuts
    old, new = (_rate((passes * part).sum(axis=0), (trials * part).sum(axis=0)) for part in (~after, after))

    # The step must stand clear both of trial noise and of how much these nights really scatter.
    distance = np.sqrt(2 * gain.max(axis=0).clip(0))
    level = np.where(after, new, old)
    freedom = np.maximum(graded_nights[-1] - 2, 1)
    scatter = _rate((passes - trials * level) ** 2, trials * level * (1 - level)).sum(axis=0) / freedom
    p_values = np.maximum(stats.norm.sf(distance), stats.t.sf(distance / np.sqrt(scatter + 1e-12), freedom))
    return cuts, new < old, p_values


def _rate(part: Floats, whole: Floats) -> Floats:
    return part / np.maximum(whole, 1e-12)


def _log_likelihood(passes: Floats, trials: Floats) -> Floats:
    rate = _rate(passes, trials).clip(0, 1)
    return np.asarray(-trials * (special.entr(rate) + special.entr(1 - rate)))
