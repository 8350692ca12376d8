"""Finds the loss that is caught four times in five, by trying one loss after another."""

from math import exp, log

import numpy as np
from statsmodels.stats.weightstats import DescrStatsW

MISSES_TO_CATCHES = 4
"""A miss steps up this many times further than a catch steps down, which balances at four in five."""
WARM_UP = 40
"""Tries that only find the neighbourhood, with steps that start long."""
STEP = 0.035
BATCHES = 8

_LOWEST, _HIGHEST = log(1e-4), log(1.5)


class Staircase:
    """A weighted up-and-down search on the logarithm of a loss, which is a share from 0 to 1."""

    def __init__(self) -> None:
        self._level = log(0.2)
        self._levels: list[float] = []

    @property
    def loss(self) -> float:
        """The one to try next."""
        return min(exp(self._level), 1)

    def record(self, *, caught: bool) -> None:
        self._levels.append(self._level)
        step = STEP + 0.3 * max(0, 1 - len(self._levels) / WARM_UP) ** 1.5
        moved = self._level + (-step if caught else MISSES_TO_CATCHES * step)
        self._level = min(max(moved, _LOWEST), _HIGHEST)

    def estimate(self) -> tuple[float, tuple[float, float]] | None:
        """The loss and its 95% interval; None where even a total loss is not caught that often.

        Each try is near the last, so the interval comes from the means of long batches of them.
        """
        means = [batch.mean() for batch in np.array_split(np.array(self._levels[WARM_UP:]), BATCHES)]
        level, (low, high) = float(np.mean(means)), DescrStatsW(means).tconfint_mean()
        return (exp(level), (exp(low), min(exp(high), 1))) if level <= 0 else None
