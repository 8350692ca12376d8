"""A score's mean with its interval, and how far side B is from side A on it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.weightstats import DescrStatsW

from evalkit.estimates.gaps import ALPHA, Interval, paired_t
from evalkit.estimates.rates import rate_interval
from evalkit.estimates.reruns import Floats


@dataclass(frozen=True, slots=True, kw_only=True)
class ScoreGapEstimate:
    """B less A, over the cases that both sides scored."""

    cases: int
    mean_a: float
    mean_b: float
    difference: float
    interval: Interval | None
    p_value: float


def mean_interval(means: Sequence[float], ends: Interval) -> Interval:
    """A 95% t interval for the mean score of cases like these, inside the score's range.

    Cases that all agree give it no width, so they get the interval that a rate would have there.
    """
    low, high = ends
    shares = np.clip((np.array(means) - low) / (high - low), 0, 1)
    if np.ptp(shares) < 1e-12:
        first, last = rate_interval(shares.tolist(), len(shares))
    else:
        first, last = DescrStatsW(shares).tconfint_mean(ALPHA)
    return low + max(float(first), 0) * (high - low), low + min(float(last), 1) * (high - low)


def score_gap(a: ArrayLike, b: ArrayLike, candidates: int = 1) -> ScoreGapEstimate | None:
    """From each side's mean scores, shaped runs × cases with NaN for none. None if they share no case.

    The interval is the paired t interval, at a level that allows for the number of candidates.
    """
    sides = [np.asarray(side, dtype=float) for side in (a, b)]
    shared = np.logical_and(*(~np.isnan(side).all(axis=0) for side in sides))
    if not shared.any():
        return None
    sides = [side[:, shared] for side in sides]
    means_a, means_b = (np.nanmean(side, axis=0) for side in sides)
    differences = (means_b - means_a).round(12)
    interval, p_value = paired_t(differences, ALPHA / candidates)
    # On its own the t test takes three cases that all moved alike for proof. Flipping their signs does not.
    flipped = abs(differences.sum()) / (np.sqrt((differences**2).sum()) or 1)
    p_value = max(p_value, 2 * stats.norm.sf(flipped), _allowing_for_days(differences, sides))
    return ScoreGapEstimate(
        cases=len(differences),
        mean_a=float(means_a.mean()),
        mean_b=float(means_b.mean()),
        difference=float(differences.mean()) + 0.0,
        interval=interval,
        p_value=min(1.0, float(p_value) * candidates),
    )


def corrected(p_values: Sequence[float]) -> list[float]:
    """Hochberg's correction, for scores or kinds that are tested together."""
    return [float(p) for p in multipletests(p_values, method="simes-hochberg")[1]] if p_values else []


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
