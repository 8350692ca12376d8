"""How far two raters agree, beyond what chance would give."""

from collections.abc import Sequence

import numpy as np
from statsmodels.stats.inter_rater import cohens_kappa

from evalkit.estimates.rates import wilson

Table = Sequence[Sequence[int]]
"""Counts, with one rater's categories down and the other's across."""


def kappa_of(table: Table) -> tuple[float, tuple[float, float] | None] | None:
    """Cohen's kappa and its large-sample 95% interval, unless that would have no width.

    None where the first rater only ever says one thing, since chance then explains any agreement.
    """
    counts = np.array(table, dtype=float)
    if counts.any(axis=1).sum() < 2:
        return None
    if counts.trace() == counts.sum():
        # That interval has no width here, so bound the agreement itself, as any other share.
        by_chance = float(((counts.diagonal() / counts.sum()) ** 2).sum())
        least = wilson(1, float(counts.sum()))[0]
        return 1.0, (max((least - by_chance) / (1 - by_chance), -1.0), 1.0)
    with np.errstate(all="ignore"):  # a variance of zero may come out just under it
        found = cohens_kappa(counts)
    kappa = float(found.kappa) + 0.0
    low, high = (
        float(np.clip(np.nan_to_num(end, nan=kappa), -1, 1)) for end in (found.kappa_low, found.kappa_upp)
    )
    return kappa, (low, high) if high - low > 1e-6 else None


def weighted_kappa_of(table: Table, values: Sequence[float]) -> float:
    """Kappa for ratings, in which a miss counts by the square of its size."""
    places = np.array(values) / np.abs(values).max()
    weights = np.subtract.outer(places, places) ** 2
    return float(cohens_kappa(np.array(table, dtype=float), weights=weights, return_results=False))
