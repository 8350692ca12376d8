"""Whether a case's rate moves from night to night of its own accord."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

FLAKY_SD = 0.20
# One step accounts for the spread where it explains this share of the variance, and chance did not make it:
# it is this high, or its chi-squared is this large: four standard errors, as many cases and nights are tried.
STEP_SHARE = 0.7
STEP_HEIGHT = 0.75
STEP_CHI_SQUARED = 16
# A kind is down when it is `FLAKY_SD` under its good nights, by so many standard errors over its cases.
DOWN_ERRORS = 3


def sound_nights(rates: Floats, kinds: Sequence[str]) -> Mask:
    """Nights × cases, like the rates: where there is a rate, and neither the suite nor the kind was down."""
    known, by_kind = ~np.isnan(rates), defaultdict(list)
    for case in np.flatnonzero(known.any(0)).tolist():
        by_kind[kinds[case]].append(case)
    usual = np.nansum(rates, 0) / np.maximum(known.sum(0), 1)
    filled, sound = np.where(known, rates, usual), known.copy()
    for group in (list(chain(*by_kind.values())), *by_kind.values()):
        if len(group) > 2:  # fewer are never clearly down
            levels = filled[:, group].mean(1)
            fall = np.quantile(levels, 0.75, method="higher") - levels
            middle = levels + fall / 2
            is_clear = fall**2 * known[:, group].sum(1) > DOWN_ERRORS**2 * middle * (1 - middle)
            sound[np.ix_(is_clear & (fall > FLAKY_SD), group)] = False
    return sound


def flaky_cases(rates: Floats, trials: Ints, kinds: Sequence[str]) -> Mask:
    """From nights × cases. What a whole kind did, as under a broken release, is no flakiness of its cases."""
    sound, flaky = sound_nights(rates, kinds), np.zeros(len(kinds), bool)
    for case in np.flatnonzero((rates > 0).any(0) & (rates < 1).any(0)):
        flaky[case] = is_flaky(rates[sound[:, case], case], trials[sound[:, case], case].sum())
    return flaky


def is_flaky(nightly_rates: Sequence[float] | Floats, trials: int) -> bool:
    """Whether the rates' standard deviation is over `FLAKY_SD`, other than by one step that stayed.

    A case that broke on one night, or was mended on one, has a wide spread and is not flaky. `trials` are
    its graded trials on all the nights.
    """
    rates, nights = np.asarray(nightly_rates), len(nightly_rates)
    mean = rates.sum() / max(nights, 1)
    squares = (rates - mean) @ (rates - mean)
    if nights < 2 or squares / (nights - 1) <= FLAKY_SD**2 + 1e-9:
        return False
    before, surplus = np.arange(1, nights), (rates - mean).cumsum()[:-1]
    height = surplus * nights / (before * (nights - before))
    explained = surplus * height
    chi_squared = explained * trials / nights / (mean * (1 - mean))
    is_clear = (abs(height) >= STEP_HEIGHT) | (chi_squared >= STEP_CHI_SQUARED)
    return not (is_clear & (explained >= STEP_SHARE * squares)).any()
