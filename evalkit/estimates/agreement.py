"""How far two raters agree, beyond what chance would give."""

from collections.abc import Sequence

import numpy as np
from statsmodels.stats.inter_rater import cohens_kappa
from statsmodels.stats.proportion import proportion_confint

Table = Sequence[Sequence[int]]
"""Counts, with one rater's categories down and the other's across."""


def kappa_of(table: Table) -> tuple[float, tuple[float, float]] | None:
    """Cohen's kappa and its large-sample 95% interval; None where both raters only ever say one thing."""
    counts = np.array(table, dtype=float)
    if counts.diagonal().max(initial=0) == counts.sum():
        return None
    if counts.trace() == counts.sum():
        # That interval has no width here, so bound the agreement itself, as any other share.
        by_chance = float(((counts.diagonal() / counts.sum()) ** 2).sum())
        least = float(proportion_confint(counts.sum(), counts.sum(), method="wilson")[0])
        return 1.0, (max((least - by_chance) / (1 - by_chance), -1.0), 1.0)
    with np.errstate(all="ignore"):  # a variance of zero may come out just under it
        found = cohens_kappa(counts)
    kappa = float(found.kappa) + 0.0
    low, high = (
        float(np.clip(np.nan_to_num(end, nan=kappa), -1, 1)) for end in (found.kappa_low, found.kappa_upp)
    )
    return kappa, (low, high)


def weighted_kappa_of(table: Table, values: Sequence[float]) -> float:
    """Kappa for ratings, in which a miss counts by the square of its size."""
    places = np.array(values) / np.abs(values).max()
    weights = np.subtract.outer(places, places) ** 2
    return float(cohens_kappa(np.array(table, dtype=float), weights=weights, return_results=False))
