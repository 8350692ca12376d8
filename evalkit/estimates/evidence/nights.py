"""Noise that a whole night shares, as a shift in every case's log-odds."""

from dataclasses import dataclass

import numpy as np

from evalkit.estimates.evidence.grid import Floats, Ints, from_logs, normalised

# Standard deviations of the shift. Ten calm nights cannot rule out a few tenths, so the prior allows them.
SPREADS = np.array([0.1, 0.2, 0.3, 0.5, 0.8, 1.2])
SPREAD_PRIOR = normalised(np.array([0.3, 0.27, 0.35, 0.06, 0.015, 0.005]))
# The shift is estimated by one linear step, which overshoots beyond this.
LARGEST_SHIFT = 2.0


@dataclass(frozen=True, slots=True)
class NightNoise:
    """How far each past night was shifted, and how far the next may be: a mixture of normals."""

    shifts: Floats
    weights: Floats
    spreads: Floats


def fit_nights(passes: Ints, trials: Ints) -> NightNoise:
    """Estimate the shared noise, less what sampling and each case's own swings explain."""
    shifts, precision = _measure_shifts(passes, trials)
    weights = precision / (1 + precision * SPREADS[:, None] ** 2)
    total = weights.sum(axis=1) + 1  # the one keeps the level finite where no case ever varied
    gaps = shifts - (weights @ shifts / total)[:, None]
    misfit = np.log1p(precision * SPREADS[:, None] ** 2) + weights * gaps**2
    belief = from_logs(np.log(SPREAD_PRIOR) - 0.5 * (misfit.sum(axis=1) + np.log(total)))
    shrunk = belief @ (SPREADS[:, None] ** 2 * weights * gaps)
    # The next night is held against an average of past ones, which has noise of its own.
    nights = max(1, int(trials.any(axis=1).sum()))
    return NightNoise(shrunk, belief, SPREADS * np.sqrt(1 + 1 / nights))


def _measure_shifts(passes: Ints, trials: Ints) -> tuple[Floats, Floats]:
    totals = np.maximum(trials.sum(axis=0), 1)
    rates = passes.sum(axis=0) / totals
    variance = trials * rates * (1 - rates)
    information = variance.sum(axis=1) + 1e-9
    surplus = passes - trials * rates
    shifts = surplus.sum(axis=1) / information
    # Cases that swing on their own make a night's total noisier than sampling alone would.
    left = ((surplus - variance * shifts[:, None]) ** 2).sum()
    expected = (variance * (1 - (trials - 1) / totals) * (1 - variance / information[:, None])).sum()
    return np.clip(shifts, -LARGEST_SHIFT, LARGEST_SHIFT), information / max(1, left / (expected + 1e-9))
