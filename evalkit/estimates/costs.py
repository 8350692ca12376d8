"""How a run's cost, tokens or latency compare with past runs of the same cases.

Every verdict reads this, so it is plain Python: loading numpy would take longer than the band does.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from math import exp, fsum, log, sqrt
from statistics import NormalDist, fmean, median_low

# A rise is clear when an unchanged run would show one as large less often than this.
ALPHA = 0.005
# A smaller rise is never called clear: it may be true, but it is no news.
LEAST_RISE = 0.02
# Nor is a rise in latency of fewer seconds, which a busy machine gives an agent that answers at once.
LEAST_SECONDS = 0.01
# The standard deviation of the logarithm of a night's total. Its prior is flat in the logarithm from a least
# value, and fades past the most that public nightly runs of unchanged agents show.
NIGHT_SPREADS = [0.003 * 1.2**step for step in range(40)]
TOKEN_SPREADS = (0.003, 0.15)
LATENCY_SPREADS = (0.04, 0.25)
# A night that is this many times the median night, or as small a part of it, is an accident and not noise.
TOKEN_OUTLIER = 2
LATENCY_OUTLIER = 3
# With this many trials, a case shows whether one of them ran away or all of them cost more.
FEWEST_REPEATS = 3
# After so many nights, a fall on main is the level that a run is held to.
SETTLED_NIGHTS = 3

Column = Sequence[float | None]
"""Each case's mean for a trial, or None where it was not measured."""


@dataclass(frozen=True, slots=True)
class CostChange:
    """One cost's mean for a trial, over the cases that the run and its baseline both measured."""

    mean: float
    baseline_mean: float
    cases: int
    nights: int
    clear_rise: bool
    """Whether the run is higher than sampling and the nights' own noise explain."""
    since: int | None = None
    """Where the newest nights had already risen and the run is no higher: the first such night's index."""


def compare_costs(
    nights: Sequence[Column],
    run: Column,
    *,
    is_latency: bool = False,
    shared_minutes: bool = False,
    trials_of: Callable[[int], Sequence[float]] | None = None,
) -> CostChange | None:
    """Compare a run with its baseline; None where they measured no case in common.

    Args:
        nights: Oldest first.
        run: In the same rows.
        is_latency: Latency moves more from night to night than tokens do.
        shared_minutes: The baseline is one run, drawn beside this one, so no night's noise parts them.
        trials_of: The run's cost on each trial of the case in a row.
    """
    usual, levels = _usual(nights, run)
    if not usual:
        return None
    measured = sum(any(night[row] is not None for row in usual) for night in nights)
    spreads = LATENCY_SPREADS if is_latency else TOKEN_SPREADS
    settled = dict([*levels.items()][_Nights(spreads, 0).last_fall([*levels.values()]) :])
    outliers = _outliers(settled, LATENCY_OUTLIER if is_latency else TOKEN_OUTLIER)
    if left_out := outliers | (levels.keys() - settled.keys()):
        kept = [[None] * len(run) if index in left_out else night for index, night in enumerate(nights)]
        usual, levels = _usual(kept, run)
    mean, baseline_mean = fmean(run[row] or 0 for row in usual), fmean(usual.values())
    clear, since = False, None
    if mean - baseline_mean > max(LEAST_RISE * baseline_mean, LEAST_SECONDS * is_latency):
        # The ratio estimator's variance, so that one runaway trial is not taken for a rise in all.
        rise, freedom = mean / (baseline_mean or mean), max(len(usual) - 1, 1)
        misfits = _misfits(run, usual)
        misfit = fsum(misfits.values())
        # A case that costs more on every trial is no runaway, unless whole cases ran away on a past night.
        # A provider's stall slows a case's trials together, so their agreement says nothing of latency.
        if trials_of and not is_latency:
            within = fsum(_variance_of_mean(trials_of(row), mean, misfits[row]) for row in usual)
            past = within if shared_minutes else max(fsum(_misfits(one, usual).values()) for one in nights)
            misfit = min(misfit, within + past)
        sampling = misfit / len(usual) / freedom
        if not baseline_mean:
            clear = True
        elif shared_minutes:
            from scipy.special import stdtr

            clear = len(usual) > 1 and bool(stdtr(freedom, -log(rise) / sqrt(sampling + 1e-12)) < ALPHA)
        else:
            clear, start = _Nights(spreads, sampling).judge([*levels.values()], log(rise))
            since = None if start is None else [*levels][start]
    return CostChange(mean, baseline_mean, len(usual), measured, clear, since)


def _misfits(night: Column, usual: dict[int, float]) -> dict[int, float]:
    """Each case's squared gap from an even rise in all, over the night's mean."""
    own = {row: value for row in usual if (value := night[row]) is not None}
    total, expected = fsum(own.values()), fsum(usual[row] for row in own)
    if not (total and expected):
        return dict.fromkeys(own, 0)
    return {row: ((value / total - usual[row] / expected) * len(own)) ** 2 for row, value in own.items()}


def _variance_of_mean(trials: Sequence[float], unit: float, otherwise: float) -> float:
    if len(trials) < FEWEST_REPEATS:
        return otherwise
    centre = fmean(trials)
    return fsum(((trial - centre) / unit) ** 2 for trial in trials) / (len(trials) - 1) / len(trials)


def _usual(nights: Sequence[Column], run: Column) -> tuple[dict[int, float], dict[int, float]]:
    """Each of the run's cases' mean over the nights, by row, and each night's level, by index."""
    usual = {}
    for row, past in enumerate(zip(*nights, strict=True)):
        if run[row] is not None and (known := [value for value in past if value is not None]):
            usual[row] = fsum(known) / len(known)
    levels = ((index, _level(night, usual)) for index, night in enumerate(nights))
    return usual, {index: level for index, level in levels if level is not None}


def _outliers(levels: dict[int, float], factor: float) -> set[int]:
    """Nights so far from the rest that they would hide any rise. One that main still shows is no outlier."""
    if len(levels) < 3:
        return set()
    middle = median_low(levels.values())
    outliers = {index for index, level in levels.items() if abs(level - middle) > log(factor)}
    still_up = set(takewhile(lambda index: levels[index] - middle > log(factor), [*levels][::-1]))
    return outliers - still_up


def _level(night: Column, usual: dict[int, float]) -> float | None:
    """The logarithm of a night's total, over what the cases that it measured usually cost."""
    total = expected = 0.0
    for row, own in usual.items():
        if (value := night[row]) is not None:
            total, expected = total + value, expected + own
    return log(total / expected) if total > 0 and expected > 0 else None


@dataclass(frozen=True, slots=True)
class _Nights:
    """A normal model of the nights' levels, with an unknown spread."""

    spreads: tuple[float, float]
    sampling: float
    """The variance that the run's own cases give its level."""

    def judge(self, levels: list[float], run: float) -> tuple[bool, int | None]:
        """Whether the run rose and, if only as far as main already had, the night on which that began."""
        # A lasting rise on main is no noise, and must neither hide a further rise nor be blamed on the run.
        for start in range(2, len(levels)):
            before, after = levels[:start], levels[start:]
            if self._is_above(min(after), before):
                if self._is_above(run, after, before):
                    return True, None
                return (True, start) if self._is_above(run, before) else (False, None)
        return self._is_above(run, levels), None

    def last_fall(self, levels: list[float]) -> int:
        """The first night since a lasting fall, or 0. Else a change could undo a saving, and pass."""
        for start in range(len(levels) - SETTLED_NIGHTS, SETTLED_NIGHTS - 1, -1):
            before, after = levels[:start], levels[start:]
            lowest = min(before[-SETTLED_NIGHTS:])
            if lowest > max(after) and self._is_above(lowest, after, before):
                return start
        return 0

    def _is_above(self, level: float, nights: list[float], others: Sequence[float] = ()) -> bool:
        """Whether the level is clearly above these nights. `others` show the spread, not the level."""
        gap = level - fmean(nights)
        if gap < log(1 + LEAST_RISE):
            return False
        parts = [(part, fmean(part)) for part in (nights, others) if part]
        squares = fsum((one - centre) ** 2 for part, centre in parts for one in part)
        freedom = sum(len(part) - 1 for part, _ in parts)
        least, most = self.spreads
        spreads = [spread for spread in NIGHT_SPREADS if spread >= least]
        logs = [-log(1 + (s / most) ** 6) - freedom * log(s) - squares / (2 * s**2) for s in spreads]
        top = max(logs)
        weights = [exp(one - top) for one in logs]
        # The nights' spread includes their own sampling, so the larger of the two stands for both.
        errors = [sqrt(max(s**2 * (1 + 1 / len(nights)), self.sampling)) for s in spreads]
        return fmean([NormalDist().cdf(-gap / error) for error in errors], weights) < ALPHA
