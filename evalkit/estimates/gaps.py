"""How far side B is from side A, over all cases and by kind. docs/upgrades.md explains the method."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil

import numpy as np
from numpy.typing import NDArray
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.power import normal_sample_size_one_tail
from statsmodels.stats.weightstats import DescrStatsW

from evalkit.estimates.reruns import Counts, Floats, Groups, Noise, Reruns

ALPHA = 0.05
POWER = 0.8

Interval = tuple[float, float]


@dataclass(frozen=True, slots=True, kw_only=True)
class GapEstimate:
    """B less A on one group of cases; `records.comparisons.Gap` explains the fields."""

    difference: float
    interval: Interval | None
    rerun_interval: Interval | None
    plausible: Interval
    p_value: float

    @property
    def is_clear(self) -> bool:
        return self.p_value < ALPHA


@dataclass(frozen=True)
class Gaps:
    """Two sides' counts on the same cases, each of which both sides graded."""

    a: Counts
    b: Counts
    candidates: int = 1
    """How many sides are held against A. Intervals and p-values allow for that, by Bonferroni's rule."""

    def overall(self) -> GapEstimate:
        return self._estimates(self._reruns.everything, self._reruns.overall())[0]

    def by_kind(self, kinds: NDArray[np.intp]) -> list[GapEstimate]:
        """One estimate for each kind, numbered from 0, with p-values under Hochberg's correction."""
        groups = Groups(kinds)
        return self._estimates(groups, self._reruns.by_kind(groups))

    def runs_to_settle(self) -> int | None:
        """Runs a side that would show a gap of the size seen, four times in five."""
        variance = max(float(noise.variance[0]) for noise in self._reruns.overall())
        runs_now = 2 / (1 / self.a.repeats + 1 / self.b.repeats)
        return self._sample_size(np.sqrt(variance * runs_now))

    def cases_to_settle(self) -> int | None:
        """Cases that would show a gap of the size seen to hold on others, four times in five."""
        spread = float(np.std(self._differences, ddof=1)) if len(self._differences) > 1 else 0
        return self._sample_size(spread) if spread else None

    @property
    def _alpha(self) -> float:
        return ALPHA / self.candidates

    @cached_property
    def _reruns(self) -> Reruns:
        return Reruns(self.a, self.b)

    @cached_property
    def _differences(self) -> Floats:
        return self.b.rates - self.a.rates

    def _estimates(self, groups: Groups, noises: list[Noise]) -> list[GapEstimate]:
        gaps = groups.mean(self._differences).round(12) + 0.0  # moves that cancel give exactly zero
        paired = [paired_t(self._differences[rows], self._alpha) for rows in groups.rows()]
        margins = np.max([noise.margin(self._alpha) for noise in noises], axis=0)
        repeated = self.a.is_repeated and self.b.is_repeated
        if repeated:
            p_values = np.max([noise.p_value(gaps) for noise in noises], axis=0)
        else:
            # On its own the t test takes three cases that all flipped for proof, having no spread.
            p_values = np.maximum([p for _, p in paired], self._reruns.shuffling(groups).p_value(gaps))
        corrected = np.minimum(multipletests(p_values, method="simes-hochberg")[1] * self.candidates, 1)
        estimates = []
        for gap, margin, (interval, _), p_value in zip(gaps, margins, paired, corrected, strict=True):
            rerun = (max(float(gap - margin), -1.0), min(float(gap + margin), 1.0))
            estimates.append(
                GapEstimate(
                    difference=float(gap),
                    interval=interval,
                    rerun_interval=rerun if repeated else None,
                    plausible=rerun if repeated else _unless_thin(interval, rerun, clear=p_value < ALPHA),
                    p_value=float(p_value),
                )
            )
        return estimates

    def _sample_size(self, deviation: float) -> int | None:
        gap = abs(round(float(self._differences.mean()), 12))
        size = normal_sample_size_one_tail(gap, POWER, self._alpha / 2, std_null=deviation) if gap else None
        return None if size is None else ceil(size)


def paired_t(differences: Floats, alpha: float) -> tuple[Interval | None, float]:
    """The interval of the mean difference, and its p-value."""
    if len(differences) < 2:
        return None, 1.0
    if np.ptp(differences) < 1e-12:
        gap = float(differences[0])
        return (gap, gap), float(gap == 0)
    sample = DescrStatsW(differences)
    low, high = sample.tconfint_mean(alpha)
    return (float(low), float(high)), float(sample.ttest_mean()[1])


def _unless_thin(interval: Interval | None, rerun: Interval, *, clear: bool) -> Interval:
    """The t interval where it decided; otherwise it may be too narrow to rule anything out."""
    if interval is None:
        return rerun
    low, high = interval if clear else (min(interval[0], rerun[0]), max(interval[1], rerun[1]))
    return max(low, -1.0), min(high, 1.0)
