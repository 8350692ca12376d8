"""How a run's cost, tokens or latency compare with past runs of the same cases."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats

Floats = NDArray[np.float64]

# A rise is clear when an unchanged run would show one as large less often than this.
ALPHA = 0.005
# A smaller rise is never called clear: it is true, perhaps, but no news.
LEAST_RISE = 0.02
# Standard deviations of the logarithm of a night's total. The prior is flat over these, and fades past the
# spread that public nightly runs of unchanged agents reach: 15% for tokens and 25% for latency.
NIGHT_SPREADS = np.geomspace(0.003, 3, 40)
TOKEN_SPREAD = 0.15
LATENCY_SPREAD = 0.25
# Latency is never steadier than this, however calm a few nights look.
LEAST_LATENCY_SPREAD = 0.03


@dataclass(frozen=True, slots=True)
class CostChange:
    """One cost's mean for a trial, over the cases that the run and its baseline both measured."""

    mean: float
    baseline_mean: float
    cases: int
    clear_rise: bool
    """Whether the run is higher than sampling and the nights' own noise explain."""
    since: int | None = None
    """Where the newest nights had already risen and the run is no higher: the first such night's index."""


def compare_costs(
    nights: ArrayLike, run: ArrayLike, *, is_latency: bool = False, shared_minutes: bool = False
) -> CostChange | None:
    """Compare a run with its baseline; None where they measured no case in common.

    Args:
        nights: Nights × cases, oldest first: the case's mean for a trial, or NaN.
        run: The same for the run.
        is_latency: Latency moves more from night to night than tokens do.
        shared_minutes: The baseline is one run, drawn beside this one, so no night's noise parts them.
    """
    table = np.vstack([np.asarray(nights, dtype=float), np.asarray(run, dtype=float)])
    table = table[:, ~np.isnan(table[-1]) & ~np.isnan(table[:-1]).all(axis=0)]
    if not table.size:
        return None
    measured = np.flatnonzero(~np.isnan(table).all(axis=1))
    table = table[measured]
    noise = _Noise(is_latency, shared_minutes)
    mean, usual = float(table[-1].mean()), float(np.nanmean(table[:-1], axis=0).mean())
    # A lasting rise on main is no noise. Find the night that it began, and read the run against both sides.
    rises = [night for night in range(2, len(table) - 1) if noise.all_rose(table[:night], table[night:-1])]
    if not rises:
        return CostChange(mean, usual, table.shape[1], noise.rose(table[:-1], table[-1]))
    start = rises[0]
    if noise.rose(table[:-1], table[-1], step=start):
        return CostChange(mean, usual, table.shape[1], True)
    still_up = noise.rose(table[:start], table[-1])
    return CostChange(mean, usual, table.shape[1], still_up, int(measured[start]) if still_up else None)


@dataclass(frozen=True, slots=True)
class _Noise:
    """A normal model of the logarithm of each night's total, with an unknown spread."""

    is_latency: bool
    shared_minutes: bool

    def all_rose(self, before: Floats, after: Floats) -> bool:
        return all(self.rose(before, night) for night in after)

    def rose(self, nights: Floats, run: Floats, step: int = 0) -> bool:
        """Whether the run is clearly above the nights' level, or above their level since a step."""
        common = ~np.isnan(run) & ~np.isnan(nights[step:]).all(axis=0)
        nights, run = nights[:, common], run[common]
        if not run.sum() > 0:
            return False
        usual = np.nanmean(nights[step:], axis=0)
        if not usual.sum() > 0:
            return True
        rise = run.sum() / usual.sum()
        if rise < 1 + LEAST_RISE:
            return False
        # The ratio estimator's variance, so that one runaway case is not taken for a rise in all.
        freedom = max(len(run) - 1, 1)
        sampling = ((run - rise * usual) ** 2).sum() / run.sum() ** 2 * len(run) / freedom
        if self.shared_minutes:
            return len(run) > 1 and bool(stats.t.sf(np.log(rise) / np.sqrt(sampling + 1e-12), freedom) < ALPHA)
        levels = [_levels(part, usual) for part in (nights[:step], nights[step:])]
        # The nights' spread includes their own sampling, so the larger of the two stands for both.
        variance = np.maximum(NIGHT_SPREADS**2 * (1 + 1 / max(len(levels[1]), 1)), sampling)
        return bool(self._posterior(levels) @ stats.norm.sf(np.log(rise) / np.sqrt(variance)) < ALPHA)

    def _posterior(self, levels: list[Floats]) -> Floats:
        prior = 1 / (1 + (NIGHT_SPREADS / (LATENCY_SPREAD if self.is_latency else TOKEN_SPREAD)) ** 6)
        if self.is_latency:
            prior *= NIGHT_SPREADS >= LEAST_LATENCY_SPREAD
        squares = sum(part.var() * len(part) for part in levels if len(part))
        freedom = sum(len(part) - 1 for part in levels if len(part))
        logs = np.log(prior + 1e-300) - freedom * np.log(NIGHT_SPREADS) - squares / (2 * NIGHT_SPREADS**2)
        weights = np.exp(logs - logs.max())
        return np.asarray(weights / weights.sum())


def _levels(nights: Floats, usual: Floats) -> Floats:
    """The logarithm of each night's total, over what the cases that it measured usually cost."""
    totals, expected = np.nansum(nights, axis=1), ~np.isnan(nights) @ usual
    positive = (totals > 0) & (expected > 0)
    return np.asarray(np.log(totals[positive] / expected[positive]))
