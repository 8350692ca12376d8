"""The nights on which a rate stepped up or down, and stayed there for a while."""

import numpy as np
from numpy.typing import NDArray
from scipy import special

Floats = NDArray[np.float64]

LEVEL = 0.01
"""For all the series that are tested side by side, and all their nights."""
FEWEST_OTHERS = 2
"""The nights that a step or a spell must be held against."""
WILDEST_NIGHTS = 0.5
"""More than the nights of an unchanged agent commonly scatter, as a standard deviation in log-odds."""


def steps_of(
    rates: Floats, trials: Floats, *, series: int = 1, spells: bool = True
) -> list[NDArray[np.int64]]:
    """The nights of each level, in order. Each part is cut at its clearest step, until all are level.

    A spell that has ended can leave both of its ends unclear as steps, so with `spells` it is sought whole.
    A single night that is far from both its neighbours belongs to no level, and nor does one with no trials.
    `series` is how many are tested side by side.
    """
    parts, levels, level = [np.flatnonzero(trials)], [], LEVEL / series / len(rates)
    while parts:
        nights, span = parts.pop(), None
        if (size := len(nights)) > FEWEST_OTHERS and np.ptp(rates[nights]) > 1e-12:
            own, starts = (rates[nights], trials[nights]), np.arange(FEWEST_OTHERS, size)
            span = _clear_span(*own, starts, np.full(len(starts), size), level)
            if spells and not span:
                starts, stops = np.triu_indices(size, 1)
                span = _clear_span(*own, starts[starts > 0], stops[starts > 0], 2 * level / size)
        if not span:
            levels.append(nights)
        elif span[0] + 1 == span[1] < size:
            parts.append(np.delete(nights, span[0]))
        else:
            parts += [part for part in np.split(nights, span)[::-1] if len(part)]
    return levels


def _clear_span(
    rates: Floats, trials: Floats, starts: NDArray[np.intp], stops: NDArray[np.intp], level: float
) -> tuple[int, int] | None:
    """Of these spans, the one that differs most from the other nights, if chance does not explain it."""
    sums = np.cumsum([np.r_[0, rates * trials], np.r_[0, trials]], axis=1)
    inside, whole = sums[:, stops] - sums[:, starts], sums[:, -1:]
    gains = _log_likelihood(*inside) + _log_likelihood(*(whole - inside)) - _log_likelihood(*whole)
    best = gains.argmax()
    distance = np.sqrt(2 * max(gains[best], 0))
    if special.ndtr(-distance) >= level:
        return None

    # It stands clear of trial noise, and must also stand clear of how much these nights really scatter.
    within = np.isin(np.arange(len(rates)), range(starts[best], stops[best]))
    fitted = np.where(within, *(np.average(rates[part], weights=trials[part]) for part in (within, ~within)))
    freedom = len(rates) - 2
    scatter = (trials * (rates - fitted) ** 2 / (fitted * (1 - fitted) + 1e-12)).sum() / freedom + 1e-12
    # A few nights measure that so loosely that nothing would be clear, so it is enough to beat wild ones.
    mean = whole[0, 0] / whole[1, 0]
    wildest = max(scatter, 1 + trials.mean() * mean * (1 - mean) * WILDEST_NIGHTS**2)
    chance = min(
        special.stdtr(freedom, -distance / np.sqrt(scatter)), special.ndtr(-distance / np.sqrt(wildest))
    )
    return (int(starts[best]), int(stops[best])) if chance < level else None


def _log_likelihood(passes: Floats, trials: Floats) -> Floats:
    rate = (passes / trials).clip(0, 1)
    return np.asarray(-trials * (special.entr(rate) + special.entr(1 - rate)))
