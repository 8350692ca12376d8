"""How a run's cost, tokens or latency compare with past runs of the same cases."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr, softmax, stdtr

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

# A rise is clear when an unchanged run would show one as large less often than this.
ALPHA = 0.005
# A smaller rise is never called clear: it may be true, but it is no news.
LEAST_RISE = 0.02
# Nor is a rise in latency of fewer seconds, which a busy machine gives an agent that answers at once.
LEAST_SECONDS = 0.01
# The standard deviation of the logarithm of a night's total. Its prior is flat in the logarithm from a least
# value, and fades past the most that public nightly runs of unchanged agents show.
NIGHT_SPREADS = 0.003 * 1.2 ** np.arange(40)
TOKEN_SPREADS = (0.003, 0.15)
LATENCY_SPREADS = (0.04, 0.25)
# A night that is this many times the median night, or as small a part of it, is an accident and not noise.
TOKEN_OUTLIER = 2
LATENCY_OUTLIER = 3
# With this many trials, a case shows whether one of them ran away or all of them cost more.
FEWEST_REPEATS = 3
# After so many nights, a fall on main is the level that a run is held to.
SETTLED_NIGHTS = 3


@dataclass(frozen=True, slots=True)
class CostChange:
    """One cost's mean for a trial, over the cases that the run and the nights both measured."""

    mean: float
    baseline_mean: float
    """The level that the run is held to. It is never a blend of the nights before and after a rise."""
    cases: int
    nights: int
    clear_rise: bool
    """Whether the run is higher than sampling and the nights' own noise explain."""
    since: int | None = None
    """Where the newest nights had already risen and the run is no higher: the first such night's index."""


def compare_costs(
    nights: ArrayLike,
    run: ArrayLike,
    *,
    is_latency: bool = False,
    shared_minutes: bool = False,
    recording: bool = False,
    trials_of: Callable[[int], Sequence[float] | Floats] | None = None,
) -> CostChange | None:
    """Compare a run with its control; None where they measured no case in common.

    Args:
        nights: Nights × cases, oldest first: each case's mean for a trial, or NaN.
        run: The same for the run.
        is_latency: Latency moves more from night to night than tokens do.
        shared_minutes: The control is one run, drawn beside this one, so no night's noise parts them.
        recording: A rise that the nights show is then no excuse, until it fills more than half of them.
        trials_of: The run's cost on each trial of a case.
    """
    now = np.asarray(run, dtype=float)
    past = np.where(np.isnan(now), np.nan, np.asarray(nights, dtype=float).reshape(-1, len(now)))
    measured = np.flatnonzero(~np.isnan(past).all(axis=1))
    if not measured.size:
        return None
    spreads = LATENCY_SPREADS if is_latency else TOKEN_SPREADS
    kept = _standing(past, measured, _Noise(spreads, 0), LATENCY_OUTLIER if is_latency else TOKEN_OUTLIER)
    usual = _case_means(past[kept])
    rows = np.flatnonzero(~np.isnan(usual))
    past, now, usual = past[:, rows], now[rows], usual[rows]

    # The ratio estimator's variance, so that one runaway trial is not taken for a rise in all.
    misfits, mean = _misfits(now, usual), float(now.mean())
    misfit, freedom = misfits.sum(), max(len(rows) - 1, 1)
    # A case that costs more on every trial is no runaway, unless whole cases ran away on a past night.
    # A provider's stall slows a case's trials together, so their agreement says nothing of latency.
    if trials_of and not is_latency and mean > usual.mean():
        within = sum(
            np.var(own, ddof=1) / len(own) / mean**2 if len(own := trials_of(row)) >= FEWEST_REPEATS else gap
            for row, gap in zip(rows.tolist(), misfits, strict=True)
        )
        strayed = within if shared_minutes else _misfits(past[measured], usual).sum(axis=1).max()
        misfit = min(misfit, within + strayed)
    noise = _Noise(spreads, float(misfit / len(rows) / freedom))

    level, since = float(usual.mean()), None
    if not (level and mean):
        clear = mean > level
    elif shared_minutes:
        clear = (
            len(rows) > 1 and stdtr(freedom, -np.log(mean / level) / np.sqrt(noise.sampling + 1e-12)) < ALPHA
        )
    else:
        levels = _levels(past[kept], usual)
        kept, levels = kept[np.isfinite(levels)], levels[np.isfinite(levels)]
        clear, held, start = noise.judge(levels, np.log(mean / level), recording=recording)
        level *= float(np.exp(levels[held]).mean() / np.exp(levels).mean())
        since = None if start is None else int(kept[start])
    clear = bool(clear and mean - level > max(LEAST_RISE * level, LEAST_SECONDS * is_latency))
    return CostChange(mean, level, len(rows), len(measured), clear, since if clear else None)


def _case_means(nights: Floats) -> Floats:
    """NaN for a case that no night measured."""
    counts = (~np.isnan(nights)).sum(axis=0)
    return np.asarray(np.nansum(nights, axis=0) / np.where(counts, counts, np.nan))


def _totals(nights: Floats, usual: Floats) -> tuple[Floats, Floats]:
    """Each night's total, and what the cases that it measured usually cost."""
    return np.nansum(nights, axis=-1), np.nansum(np.where(np.isnan(nights), 0, usual), axis=-1)


def _levels(nights: Floats, usual: Floats) -> Floats:
    """The logarithm of each night's total over the usual one. It is not finite where either is zero."""
    total, expected = _totals(nights, usual)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(total / expected)


def _misfits(nights: Floats, usual: Floats) -> Floats:
    """Each case's squared gap from an even rise in all, over its night's mean."""
    total, expected = (np.where(sums, sums, np.nan)[..., None] for sums in _totals(nights, usual))
    cases = (~np.isnan(nights)).sum(axis=-1, keepdims=True)
    return np.asarray(np.nan_to_num(((nights / total - usual / expected) * cases) ** 2))


def _standing(past: Floats, measured: Ints, noise: "_Noise", factor: float) -> Ints:
    """The nights since the last lasting fall, less any so far from the rest that it would hide a rise."""
    levels = _levels(past[measured], _case_means(past))
    nights, levels = measured[np.isfinite(levels)], levels[np.isfinite(levels)]
    start = noise.last_fall(levels)
    nights, levels = nights[start:], levels[start:]
    if len(nights) < 3:
        return measured
    gaps = (levels - np.quantile(levels, 0.5, method="lower")) / np.log(factor)
    still_up = np.logical_and.accumulate(gaps[::-1] > 1)[::-1]
    return np.asarray(nights[(np.abs(gaps) <= 1) | still_up])


@dataclass(frozen=True, slots=True)
class _Noise:
    """A normal model of the nights' levels, with an unknown spread."""

    spreads: tuple[float, float]
    sampling: float
    """The variance that the run's own cases give its level."""

    def judge(self, levels: Floats, run: float, *, recording: bool) -> tuple[bool, slice, int | None]:
        """Whether the run rose, the nights that it is held to, and the first of a rise that it shares."""
        # A lasting rise on main is no noise, and must neither hide a further rise nor be blamed on the run.
        for start in range(2, len(levels)):
            before, after = levels[:start], levels[start:]
            if self._is_above(after.min(), before):
                further = self._is_above(run, after, before)
                if len(after) > len(before) if recording else further:
                    return further, slice(start, None), None
                return self._is_above(run, before), slice(start), None if further else start
        return self._is_above(run, levels), slice(None), None

    def last_fall(self, levels: Floats) -> int:
        """The first night since a lasting fall, or 0. Else a change could undo a saving, and pass."""
        for start in range(len(levels) - SETTLED_NIGHTS, SETTLED_NIGHTS - 1, -1):
            before, after = levels[:start], levels[start:]
            lowest = before[-SETTLED_NIGHTS:].min()
            if lowest > after.max() and self._is_above(lowest, after, before):
                return start
        return 0

    def _is_above(self, level: float, nights: Floats, *others: Floats) -> bool:
        """Whether the level is clearly above these nights. `others` show the spread, not the level."""
        gap = level - nights.mean()
        if gap < np.log1p(LEAST_RISE):
            return False
        squares = sum(part.var() * len(part) for part in (nights, *others))
        freedom = sum(len(part) - 1 for part in (nights, *others))
        least, most = self.spreads
        spreads = NIGHT_SPREADS[least <= NIGHT_SPREADS]
        logs = -np.log1p((spreads / most) ** 6) - freedom * np.log(spreads) - squares / (2 * spreads**2)
        # The nights' spread includes their own sampling, so the larger of the two stands for both.
        errors = np.sqrt(np.maximum(spreads**2 * (1 + 1 / len(nights)), self.sampling))
        return bool(softmax(logs) @ ndtr(-gap / errors) < ALPHA)
