"""Reads scores as passes and misses, so that one model serves both.

A score is stretched over the range that the suite really uses. A trial that varies less than a pass or a
fail with the same mean then counts as several: this is the quasi-binomial model.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from evalkit.estimates.edits.records import Counts, Floats

# The range in use reaches this many standard deviations from the mean, and at least this far. It also
# reaches half as far past every case's mean, so that each has room to move.
REACH = 4
LEAST_REACH = 0.1
# So a trial counts as twenty at most, even where a case gives the same score every time.
LEAST_DISPERSION = 0.05
# A case's own dispersion is drawn towards the suite's, by about the scatter of four trials.
OWN_DOUBT = 1.0


@dataclass(frozen=True, slots=True)
class Stretch:
    """The part of the range from 0 to 1 that is in use. Outcomes use all of it."""

    low: float = 0.0
    high: float = 1.0

    @classmethod
    def over(cls, scores: Counts) -> Self:
        if not (trials := scores.trials.sum()):
            return cls()
        mean = scores.total.sum() / trials
        reach = max(REACH * np.sqrt(max(scores.squares.sum() / trials - mean**2, 0)), LEAST_REACH)
        means = scores.means[scores.trials > 0]
        low, high = min(mean - reach, means.min() - reach / 2), max(mean + reach, means.max() + reach / 2)
        # A case that varies much for its mean must have gone at least this far (Bhatia and Davis).
        variances = scores.deviations[scores.trials > 0] ** 2
        lowest, highest = means - variances / (1 + 1e-9 - means), means + variances / (means + 1e-9)
        return cls(max(min(low, lowest.min()), 0), min(max(high, highest.max()), 1))

    def __call__(self, counts: Counts) -> Counts:
        if (width := self.high - self.low) == 1:
            return counts
        means = np.clip((counts.means - self.low) / width, 0, 1)
        squares = counts.trials * means**2 + counts.scatter / width**2
        return Counts(counts.trials * means, counts.trials, squares)


def dispersion(sides: Sequence[Counts]) -> Floats:
    """For each case: the variance of a trial, over that of a pass or a fail with the same mean.

    It is the suite's, unless the case's own trials vary more.
    """
    if (repeated := _repeated(sides)) is None:
        return np.ones(len(sides[0].trials))
    share = repeated.scatter.sum() / (_most_scatter(repeated).sum() + 1e-9)
    trials = repeated.trials.mean()
    common = share * trials / (trials - 1 + share)
    scatter, most = sum(side.scatter for side in sides), sum(map(_most_scatter, sides))
    own = (scatter + common * OWN_DOUBT) / (most + OWN_DOUBT)
    return np.asarray(np.clip(np.maximum(common, own), LEAST_DISPERSION, 1))


def _most_scatter(counts: Counts) -> Floats:
    """That of passes and fails with the same mean."""
    return counts.total * (1 - counts.means)


def stepped_share(sides: Sequence[Counts]) -> float:
    """Of the cases between the ends of the range, the share that always get the same score, as ratings do."""
    if (repeated := _repeated(sides)) is None:
        return 0.0
    between = (repeated.means > 0) & (repeated.means < 1)
    return float((between & (repeated.scatter < 1e-9)).sum() / max(between.sum(), 1))


def _repeated(sides: Sequence[Counts]) -> Counts | None:
    """Each case on each side, if it has two trials. Where few have, the sides stand as repeats."""
    stacked = Counts(*np.array([(side.total, side.trials, side.squares) for side in sides]).swapaxes(0, 1))
    pooled = stacked.pooled()
    few = np.maximum(stacked.trials - 1, 0).sum() < (pooled.trials > 0).sum() / 2
    groups = pooled if few else stacked
    return groups[groups.trials > 1] if (groups.trials > 1).any() else None
