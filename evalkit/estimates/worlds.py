"""Suites that could have given a history, from which more nights can be drawn.

A case's log-odds on a night are its own level, plus a shift that the night shares, plus a swing of its
own. A history leaves all three uncertain, so each world is one draw from what it does allow.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

LEVELS = np.arange(-8, 9.1, 0.2)
"""Log-odds, from one pass in 3,000 trials to one failure in 8,000."""
SWINGS = np.array([0, 0.4, 0.8, 1.2, 1.8])
SWING_PRIOR = np.array([0.5, 0.2, 0.15, 0.1, 0.05])
SHIFTS = np.arange(0, 2.01, 0.05)
SHIFT_PRIOR = special.softmax(-SHIFTS / 0.15)

_NODES, _WEIGHTS = special.roots_hermitenorm(21)
_RATES = special.expit(LEVELS[:, None] + SWINGS[:, None, None] * _NODES)
"""Swings × levels × nodes: the nightly rates that a case at each level may have."""
_CHANCES = _WEIGHTS / _WEIGHTS.sum()
_FITTING_ROUNDS = 25


@dataclass(frozen=True)
class World:
    """One suite's true levels, and the standard deviations of its two kinds of nightly noise."""

    levels: Floats
    shift: float
    swing: float

    def nightly_rates(self, rng: np.random.Generator, nights: int) -> Floats:
        """Nights × cases."""
        shared, own = rng.normal(size=(nights, 1)), rng.normal(size=(nights, len(self.levels)))
        return np.asarray(special.expit(self.levels + self.shift * shared + self.swing * own))


class Worlds:
    """What a history allows. The counts are shaped (nights, cases), and each case has a graded trial."""

    def __init__(self, passes: Ints, trials: Ints) -> None:
        fits = [_fit_levels(_log_likelihoods(passes, trials, rates)) for rates in _RATES]
        beliefs = np.array([belief for belief, _ in fits])
        self._swings = special.softmax(np.log(SWING_PRIOR) + [score for _, score in fits])
        self._cumulative = beliefs.cumsum(axis=-1)
        slopes = (beliefs.mean(axis=1) * ((_RATES * (1 - _RATES)) @ _CHANCES)).sum(axis=1)
        self._shifts = _fit_shifts(passes, trials, float(self._swings @ slopes))

    def draw(self, rng: np.random.Generator, rows: Ints) -> World:
        """A world of these cases. A row that is given twice stands for another case like it."""
        swing = rng.choice(len(SWINGS), p=self._swings)
        places = (self._cumulative[swing, rows, :-1] < rng.random((len(rows), 1))).sum(axis=1)
        return World(LEVELS[places], float(rng.choice(SHIFTS, p=self._shifts)), float(SWINGS[swing]))


def _log_likelihoods(passes: Ints, trials: Ints, rates: Floats) -> Floats:
    """Cases × levels. Each distinct count is worked out once."""
    counts, index = np.unique(np.stack([passes.ravel(), trials.ravel()]), axis=1, return_inverse=True)
    logs = special.logsumexp(stats.binom.logpmf(*counts[..., None, None], rates), b=_CHANCES, axis=-1)
    return np.asarray(sum(logs[night] for night in index.reshape(passes.shape)))


def _fit_levels(logs: Floats) -> tuple[Floats, float]:
    """Each case's belief about its level, and how well that explains the counts.

    The prior is the suite's own spread of levels, found by expectation-maximisation. One imagined case
    that could be anywhere keeps every level possible.
    """
    top = logs.max(axis=1, keepdims=True)
    likelihoods = np.exp(logs - top)
    prior = np.full(len(LEVELS), 1 / len(LEVELS))
    for _ in range(_FITTING_ROUNDS):
        cases_at_level = prior * (likelihoods.T @ (1 / (likelihoods @ prior)))
        prior = (cases_at_level + 1 / len(LEVELS)) / (len(logs) + 1)
    fits = likelihoods @ prior
    return likelihoods * prior / fits[:, None], float(np.log(fits).sum() + top.sum())


def _fit_shifts(passes: Ints, trials: Ints, slope: float) -> Floats:
    """The chance of each shift, from how far the nights' rates outspread cases that move on their own.

    `slope` is how much the suite's rate moves with one unit of log-odds.
    """
    graded = trials > 0
    rates = passes / np.maximum(trials, 1)
    moves = (rates - rates.sum(axis=0) / graded.sum(axis=0)) * graded
    nights, cases = moves.shape
    apart = (moves**2).sum() / cases**2 / (nights - 1)
    variances = apart + (SHIFTS * slope) ** 2 * (1 - 1 / cases) + 1e-12
    misfit = (nights - 1) * np.log(variances) + (moves.mean(axis=1) ** 2).sum() / variances
    return np.asarray(special.softmax(np.log(SHIFT_PRIOR) - misfit / 2)) if apart else SHIFT_PRIOR
