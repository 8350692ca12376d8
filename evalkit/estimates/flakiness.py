"""Whether a case's rate moves from night to night. Pure Python, since the band's gate loads no numpy."""

from collections.abc import Sequence
from itertools import accumulate
from math import fsum

FLAKY_SD = 0.20
# One step accounts for the spread where it explains this share of the variance, and chance did not make it:
# it is this high, or its chi-squared is this large: four standard errors, as many cases and nights are tried.
STEP_SHARE = 0.7
STEP_HEIGHT = 0.75
STEP_CHI_SQUARED = 16


def is_flaky(nightly_rates: Sequence[float], trials: int) -> bool:
    """Whether the rates' standard deviation is over `FLAKY_SD`, other than by one step that stayed.

    A case that broke on one night, or was mended on one, has a wide spread and is not flaky. `trials` are
    its graded trials on all the nights.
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
        explained = surplus * height
        chi_squared = explained * trials / nights / (mean * (1 - mean))
        if explained >= STEP_SHARE * squares and (
            abs(height) >= STEP_HEIGHT or chi_squared >= STEP_CHI_SQUARED
        ):
            return False
    return True
