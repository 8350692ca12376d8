"""Whether a case's rate moves from night to night. Pure Python, since the band's gate loads no numpy."""

from collections.abc import Sequence
from itertools import accumulate
from math import fsum

FLAKY_SD = 0.20
# One step accounts for the spread where it is this high, and explains this share of the variance.
STEP_HEIGHT = 2 * FLAKY_SD
STEP_SHARE = 0.7


def is_flaky(nightly_rates: Sequence[float]) -> bool:
    """Whether the rates' standard deviation is over `FLAKY_SD`, other than by one step that stayed.

    A case that broke on one night, or was mended on one, has a wide spread and is not flaky.
    """
    nights = len(nightly_rates)
    if nights < 2:
        return False
    mean = fsum(nightly_rates) / nights
    deviations = [rate - mean for rate in nightly_rates]
    squares = fsum(deviation**2 for deviation in deviations)
    if squares / (nights - 1) <= FLAKY_SD**2 + 1e-9:
        return False
    for before, surplus in enumerate(accumulate(deviations[:-1]), start=1):
        height = surplus * nights / (before * (nights - before))
        if abs(height) > STEP_HEIGHT - 1e-9 and surplus * height >= STEP_SHARE * squares:
            return False
    return True
