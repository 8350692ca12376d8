"""Distributions over the grid of log-odds on which every case's rate is held."""

import numpy as np
from numpy.typing import NDArray

from evalkit.estimates.evidence.constants import BLOCK, GRID_STEP, LOG_ODDS, MAX_TRIALS

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]


def expit(log_odds: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-log_odds)))


RATES = expit(LOG_ODDS)


def normalised(weights: Floats) -> Floats:
    """Scaled to sum to one along the last axis."""
    total: Floats = weights.sum(axis=-1, keepdims=True)
    return weights / total


def softmax(logs: Floats) -> Floats:
    """Probabilities along the last axis, from their logarithms up to a constant."""
    return normalised(np.exp(logs - logs.max(axis=-1, keepdims=True)))


def binomial_likelihood(passes: Ints, trials: Ints, rates: Floats) -> Floats:
    """The likelihood of each rate, over that of the best possible rate."""
    scale = MAX_TRIALS / np.maximum(trials, MAX_TRIALS)
    hits, misses = passes * scale, (trials - passes) * scale
    seen = np.clip(passes / np.maximum(trials, 1), 1e-12, 1 - 1e-12)
    best = hits * np.log(seen) + misses * np.log1p(-seen)
    return np.asarray(np.exp(hits * np.log(rates) + misses * np.log1p(-rates) - best))


def normal_kernel(sd: float) -> Floats:
    """Row g: where a case at grid point g lands after normal noise in its log-odds."""
    return normalised(np.exp(-0.5 * ((LOG_ODDS[:, None] - LOG_ODDS) / sd) ** 2))


def retention_kernel(retention: float) -> Floats:
    """Row g: where a case at grid point g lands when it retains only this share of its passes."""
    points = np.arange(len(RATES))
    place = np.interp(retention * RATES, RATES, points)
    return np.asarray(np.maximum(0, 1 - np.abs(place[:, None] - points)))


def beta(a: float, b: float) -> Floats:
    """A beta distribution of the rate, with its two tails folded into the grid's end points."""
    mass = softmax(a * np.log(RATES) + b * np.log1p(-RATES))
    # Past the ends, the density in log-odds falls off geometrically.
    mass[0] /= -np.expm1(-a * GRID_STEP)
    mass[-1] /= -np.expm1(-b * GRID_STEP)
    return normalised(mass)


def blocks(cases: int) -> list[slice]:
    return [slice(start, start + BLOCK) for start in range(0, cases, BLOCK)]
