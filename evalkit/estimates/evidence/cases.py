"""What the history says of each case's rate, and of how much cases swing from night to night."""

from dataclasses import dataclass

import numpy as np

from evalkit.estimates.evidence.grid import (
    ODDS,
    Floats,
    Ints,
    beta_shape,
    blur,
    from_logs,
    likelihood,
    normalised,
    rate_of,
)

# Standard deviations of a case's own nightly swing in log-odds; the least is about the grid's resolution.
SWINGS = np.array([blur(spread) for spread in (0.2, 0.5, 0.85, 1.25, 1.8, 2.6)])
SWING_PRIOR = normalised(np.array([0.45, 0.25, 0.15, 0.1, 0.04, 0.01]))
# Suites range from every case near 0 or 1 to every case near one rate; none is without its odd case.
BROAD = beta_shape(0.4, 0.2)
ODD_SHARE = 0.03
SUITE_SHAPES = ODD_SHARE * BROAD + (1 - ODD_SHARE) * np.array(
    [
        beta_shape(mean * strength, (1 - mean) * strength)
        for mean in rate_of(np.arange(-2.4, 4.9, 0.3))
        for strength in (0.25, 0.5, 1, 2, 4, 10, 30, 90)
    ]
)
# The fitted shape counts as this many cases beside the suite's own, so a large suite speaks for itself.
SHAPE_STRENGTH = 60
# A few cases were broken or mended on main by themselves: on any night, such a case may jump to a new rate.
RESTLESS_SHARE = 0.02
JUMP = 0.1
# No single night may rule a rate out; thirty such factors also still fit in a float.
LEAST_LIKELIHOOD = 1e-9


class Cells:
    """The history's counts, with each likelihood worked out once for all cases that share a night's count."""

    def __init__(self, passes: Ints, trials: Ints, shifts: Floats) -> None:
        base = int(trials.max()) + 1
        keys = (np.arange(len(trials))[:, None] * base + trials) * base + passes
        distinct, index = np.unique(keys, return_inverse=True)
        self.index: Ints = index.reshape(trials.shape)
        self._passes, self._trials = distinct[:, None] % base, distinct[:, None] // base % base
        self._rates = rate_of(ODDS + shifts[distinct // base**2, None])

    def likelihoods(self, swing: Floats, kept: float = 1) -> Floats:
        """Distinct counts × grid; `index` gives the row of each night and case."""
        return likelihood(self._passes, self._trials, kept * self._rates) @ swing.mT + LEAST_LIKELIHOOD

    def log_likelihood(self, swing: Floats) -> Floats:
        """Cases × grid, over all nights."""
        logs = np.log(self.likelihoods(swing))
        return np.asarray(sum(logs[..., night, :] for night in self.index))


@dataclass(frozen=True, slots=True)
class CaseFit:
    """Beliefs (cases × grid) about each case's usual rate, if it has held steady and if it has jumped."""

    swing: Floats
    steady: Floats
    restless: Floats
    restless_midway: Floats
    """As `restless` stood halfway through the history."""
    restless_log_odds: Floats


def fit_cases(cells: Cells, calm: Cells | None = None) -> CaseFit:
    """Read each case against the suite's shape and swing, which are fitted to `calm` where it is given."""
    restless, midway, log_restless = _follow_jumps(cells)
    shape, swing = _fit_suite(calm, _follow_jumps(calm)[2]) if calm else _fit_suite(cells, log_restless)
    logs = cells.log_likelihood(swing)
    top = logs.max(axis=1)
    fit = np.exp(logs - top[:, None])
    own = normalised(fit * shape)
    # Each case's prior comes from the other cases, so that its own nights count once.
    steady = fit * normalised(SHAPE_STRENGTH * shape + own.sum(axis=0) - own)
    log_odds = log_restless - top - np.log(steady.sum(axis=1))
    return CaseFit(swing, normalised(steady), restless, midway, log_odds)


def _fit_suite(cells: Cells, log_restless: Floats) -> tuple[Floats, Floats]:
    logs = cells.log_likelihood(SWINGS)
    top = np.maximum(logs.max(axis=(0, 2)), log_restless)
    fits = np.exp(logs - top[:, None]) @ SUITE_SHAPES.T + np.exp(log_restless - top)[:, None]
    scores = np.log(fits + 1e-300).sum(axis=1) + np.log(SWING_PRIOR)[:, None]
    belief = from_logs(scores.ravel()).reshape(scores.shape)
    return belief.sum(axis=0) @ SUITE_SHAPES, np.tensordot(belief.sum(axis=1), SWINGS, axes=1)


def _follow_jumps(cells: Cells) -> tuple[Floats, Floats, Floats]:
    nights, cases = cells.index.shape
    likelihoods = cells.likelihoods(SWINGS[1])
    belief = midway = np.tile(BROAD, (cases, 1))
    log_fit = np.full(cases, np.log(RESTLESS_SHARE / (1 - RESTLESS_SHARE)))
    for night, rows in enumerate(cells.index):
        belief = ((1 - JUMP) * belief + JUMP * BROAD) * likelihoods[rows]
        fit = belief.sum(axis=1)
        belief /= fit[:, None]
        log_fit += np.log(fit)
        if night < nights / 2:
            midway = belief
    return belief, midway, log_fit
