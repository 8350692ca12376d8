"""The grid of pass rates on which every belief about a case is held."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

# Log-odds, from a case that passes once in 400 trials to one that fails once in 3,000.
STEP = 0.35
ODDS = np.arange(-6, 8.1, STEP)
# More trials than this in one night would tell rates apart more finely than the grid can.
MOST_TRIALS = 100


def rate_of(odds: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-odds)))


RATES = rate_of(ODDS)


def normalised(weights: Floats) -> Floats:
    """Scaled to sum to one along the last axis."""
    total: Floats = weights.sum(axis=-1, keepdims=True)
    return weights / total


def from_logs(logs: Floats) -> Floats:
    """Probabilities along the last axis, from their logarithms up to a constant."""
    return normalised(np.exp(logs - logs.max(axis=-1, keepdims=True)))


def likelihood(passes: Ints, trials: Ints, rates: Floats) -> Floats:
    """How well each rate explains the counts, where the best possible rate scores one."""
    scale = MOST_TRIALS / np.maximum(trials, MOST_TRIALS)
    hits, misses = passes * scale, (trials - passes) * scale
    seen = np.clip(passes / np.maximum(trials, 1), 1e-12, 1 - 1e-12)
    best = hits * np.log(seen) + misses * np.log1p(-seen)
    return np.asarray(np.exp(hits * np.log(rates) + misses * np.log1p(-rates) - best))


def blur(spread: float) -> Floats:
    """Row g: where a case at grid point g lands after normal noise in its log-odds."""
    return normalised(np.exp(-0.5 * ((ODDS[:, None] - ODDS) / spread) ** 2))


def shrink(kept: float) -> Floats:
    """Row g: where a case at grid point g lands when it keeps only this share of its passes."""
    points = np.arange(len(RATES))
    place = np.interp(kept * RATES, RATES, points)
    return np.asarray(np.maximum(0, 1 - np.abs(place[:, None] - points)))


def beta_shape(passes: float, fails: float) -> Floats:
    """A beta distribution on the grid, with its two tails folded into the end points."""
    mass = from_logs(passes * np.log(RATES) + fails * np.log1p(-RATES))
    # Past the ends, the density in log-odds falls off geometrically.
    mass[0] /= -np.expm1(-passes * STEP)
    mass[-1] /= -np.expm1(-fails * STEP)
    return normalised(mass)
