"""How large a drop a run of this size could miss, by a normal approximation that costs no simulation."""

import numpy as np

from evalkit.estimates.evidence.grid import Floats, Ints
from evalkit.estimates.evidence.nights import NightNoise

# The gate catches a drop of this many standard errors about four times in five or more, in simulation.
STANDARD_ERRORS = 3.5
# A case that has never missed still counts as one that misses this often.
LEAST_MISS_RATE = 0.03


def unseen_drop(rates: Floats, trials: Ints, past_trials: Ints, noise: NightNoise) -> float | None:
    """The fall in the mean rate, when every case loses the same share. None if losing all is too little."""
    misses = 1 - rates + LEAST_MISS_RATE
    # The cases that seldom miss say most about a loss, so each is weighted by its odds of passing.
    weights = trials * rates / misses
    sampling = (weights * (1 + trials / past_trials)).sum() / weights.sum() ** 2
    nightly = (noise.weights @ noise.spreads**2) * np.average(1 - rates, weights=weights) ** 2
    lost = STANDARD_ERRORS * np.sqrt(sampling + nightly)
    return float(lost * rates.mean()) if lost < 1 else None
