"""How far side B is from side A, in a rate or a score. docs/upgrades.md explains the method."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from statsmodels.stats.multitest import multipletests

from evalkit.estimates.gap_estimate import ALPHA, GapEstimate, Interval
from evalkit.estimates.reruns import Counts, Floats, Groups, Noise, Reruns

POWER = 0.8

K = TypeVar("K")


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
        estimates = []
        for gap, margin, (interval, _), p_value in zip(
            gaps, margins, paired, _hochberg(p_values * self.candidates), strict=True
        ):
            rerun = (max(float(gap - margin), -1.0), min(float(gap + margin), 1.0))
            estimates.append(
                GapEstimate(
                    difference=float(gap),
                    interval=interval,
                    rerun_interval=rerun if repeated else None,
                    plausible=rerun if repeated else _unless_thin(interval, rerun, clear=p_value < ALPHA),
                    p_value=p_value,
                )
            )
        return estimates

    def _sample_size(self, deviation: float) -> int | None:
        gap = abs(round(float(self._differences.mean()), 12))
        distance = stats.norm.isf(self._alpha / 2) + stats.norm.ppf(POWER)
        return ceil((distance * deviation / gap) ** 2) if gap else None


def score_gap(a: Floats, b: Floats, candidates: int = 1) -> GapEstimate:
    """From each side's mean scores, shaped runs × cases with NaN for none, in cases that both have."""
    differences = (np.nanmean(b, axis=0) - np.nanmean(a, axis=0)).round(12)
    interval, p_value = paired_t(differences, ALPHA / candidates)
    # On its own the t test takes three cases that all moved alike for proof. Flipping their signs does not.
    flipped = abs(differences.sum()) / (np.sqrt((differences**2).sum()) or 1)
    p_value = max(p_value, 2 * stats.norm.sf(flipped), _allowing_for_days(differences, (a, b)))
    gap, p_value = float(differences.mean()) + 0.0, min(1.0, float(p_value) * candidates)
    return GapEstimate(difference=gap, interval=interval, plausible=interval, p_value=p_value)


def tested_together(estimates: Mapping[K, GapEstimate]) -> dict[K, GapEstimate]:
    """With p-values that allow for their number."""
    p_values = _hochberg([estimate.p_value for estimate in estimates.values()])
    return {key: replace(estimates[key], p_value=p) for key, p in zip(estimates, p_values, strict=True)}


def paired_t(differences: Floats, alpha: float) -> tuple[Interval | None, float]:
    """The interval of the mean difference, and its p-value."""
    if len(differences) < 2:
        return None, 1.0
    if np.ptp(differences) < 1e-12:
        gap = float(differences[0])
        return (gap, gap), float(gap == 0)
    test = stats.ttest_1samp(differences, 0)
    low, high = test.confidence_interval(1 - alpha)
    return (float(low), float(high)), float(test.pvalue)


def _hochberg(p_values: Sequence[float] | Floats) -> list[float]:
    return [float(p) for p in multipletests(p_values, method="simes-hochberg")[1]] if len(p_values) else []


def _unless_thin(interval: Interval | None, rerun: Interval, *, clear: bool) -> Interval:
    """The t interval where it decided; otherwise it may be too narrow to rule anything out."""
    if interval is None:
        return rerun
    low, high = interval if clear else (min(interval[0], rerun[0]), max(interval[1], rerun[1]))
    return max(low, -1.0), min(high, 1.0)


def _allowing_for_days(differences: Floats, sides: Sequence[Floats]) -> float:
    """The p-value with the variance that whole runs show beyond their cases', on Satterthwaite's freedom."""
    cases, between, within, freedom, weight = len(differences), 0.0, 0.0, 0, 0.0
    for side in sides:
        whole = side[(~np.isnan(side)).mean(axis=1) > 0.5]  # a shard or a smoke run is no repeat
        weight += 1 / max(len(whole), 1)
        if len(whole) > 1:
            whole = whole[:, ~np.isnan(whole).all(axis=0)]
            residuals = np.nan_to_num(whole - np.nanmean(whole, axis=0))
            days = residuals.mean(axis=1, keepdims=True)
            between += float((days**2).sum())
            within += float(((residuals - days) ** 2).sum()) / max(cases * (cases - 1), 1)
            freedom += len(whole) - 1
    if cases < 2 or between <= within:
        return 0.0
    day, sampling = weight * (between - within) / freedom, float(differences.var(ddof=1)) / cases
    spread = (weight * between / freedom) ** 2 / freedom + sampling**2 / (cases - 1)
    distance = abs(differences.mean()) / np.sqrt(day + sampling)
    return float(2 * stats.t.sf(distance, max((day + sampling) ** 2 / spread, freedom)))
