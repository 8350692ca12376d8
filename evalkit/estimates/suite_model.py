"""The posterior of a suite's true rates and noise, from which `plan` simulates more nights.

A case's log-odds on a night are its usual level, plus a night effect that all cases share, plus a case effect
of its own. This is fitted apart from the evidence method, with other grids and priors, so that a plan does
not just repeat that method's assumptions.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

# Log-odds, from one pass in 3,000 trials to one failure in 8,000.
LEVELS = np.arange(-8, 9.1, 0.2)
CASE_SDS = np.array([0, 0.4, 0.8, 1.2, 1.8])
CASE_SD_PRIOR = np.array([0.5, 0.2, 0.15, 0.1, 0.05])
NIGHT_SDS = np.arange(0, 2.01, 0.05)
# False alarms grow quickly with the night effect, so a prior that hugs zero would forecast too few.
NIGHT_SD_PRIOR = special.softmax(-NIGHT_SDS / 0.3)
EM_ROUNDS = 25

_NODES, _NODE_WEIGHTS = special.roots_hermitenorm(21)
_NODE_WEIGHTS /= _NODE_WEIGHTS.sum()
# Case SDs × levels × quadrature nodes: the nightly rates that a case at each level may have.
_RATES = special.expit(LEVELS[:, None] + CASE_SDS[:, None, None] * _NODES)


@dataclass(frozen=True)
class TrueSuite:
    """One suite's true levels, and the standard deviations of its night and case effects."""

    levels: Floats
    night_sd: float
    case_sd: float

    def nightly_rates(self, rng: np.random.Generator, nights: int) -> Floats:
        """Nights × cases."""
        shared, own = rng.normal(size=(nights, 1)), rng.normal(size=(nights, len(self.levels)))
        return np.asarray(special.expit(self.levels + self.night_sd * shared + self.case_sd * own))


class SuitePosterior:
    """Given counts shaped (nights, cases), in which each case has a graded trial."""

    def __init__(self, passes: Ints, trials: Ints) -> None:
        fits = [_fit_levels(_log_likelihoods(passes, trials, rates)) for rates in _RATES]
        levels = np.array([posterior for posterior, _ in fits])
        self._case_sds = special.softmax(np.log(CASE_SD_PRIOR) + [log_marginal for _, log_marginal in fits])
        self._cumulative = levels.cumsum(axis=-1)
        slopes = (levels.mean(axis=1) * ((_RATES * (1 - _RATES)) @ _NODE_WEIGHTS)).sum(axis=1)
        self._night_sds = _fit_night_sd(passes, trials, float(self._case_sds @ slopes))

    def draw(self, rng: np.random.Generator, rows: Ints) -> TrueSuite:
        """A suite of these cases. A row that is given twice stands for another case like it."""
        case_sd = rng.choice(len(CASE_SDS), p=self._case_sds)
        places = (self._cumulative[case_sd, rows, :-1] < rng.random((len(rows), 1))).sum(axis=1)
        night_sd = float(rng.choice(NIGHT_SDS, p=self._night_sds))
        return TrueSuite(LEVELS[places], night_sd, float(CASE_SDS[case_sd]))


def _log_likelihoods(passes: Ints, trials: Ints, rates: Floats) -> Floats:
    """Cases × levels. Each distinct count is worked out once."""
    base = int(trials.max()) + 1
    distinct, rows = np.unique(trials * base + passes, return_inverse=True)
    counts = distinct[:, None, None]
    logs = special.logsumexp(
        stats.binom.logpmf(counts % base, counts // base, rates), b=_NODE_WEIGHTS, axis=-1
    )
    return np.asarray(sum(logs[night] for night in rows.reshape(passes.shape)))


def _fit_levels(logs: Floats) -> tuple[Floats, float]:
    """Each case's posterior for its level, and the log marginal likelihood of all the counts.

    The prior is the suite's own spread of levels, found by expectation-maximisation. One pseudo-case that
    could be anywhere keeps every level possible.
    """
    top = logs.max(axis=1, keepdims=True)
    likelihoods = np.exp(logs - top)
    prior = np.full(len(LEVELS), 1 / len(LEVELS))
    for _ in range(EM_ROUNDS):
        cases_at_level = prior * (likelihoods.T @ (1 / (likelihoods @ prior)))
        prior = (cases_at_level + 1 / len(LEVELS)) / (len(logs) + 1)
    marginals = likelihoods @ prior
    return likelihoods * prior / marginals[:, None], float(np.log(marginals).sum() + top.sum())


def _fit_night_sd(passes: Ints, trials: Ints, slope: float) -> Floats:
    """The posterior of the night effect's SD, from how far the nights' rates outspread independent cases.

    `slope` is how much the suite's rate moves with one unit of log-odds.
    """
    graded = trials > 0
    rates = passes / np.maximum(trials, 1)
    residuals = (rates - rates.sum(axis=0) / graded.sum(axis=0)) * graded
    nights, cases = residuals.shape
    independent = (residuals**2).sum() / cases**2 / (nights - 1)
    if not independent:
        return NIGHT_SD_PRIOR
    variances = independent + (NIGHT_SDS * slope) ** 2 * (1 - 1 / cases) + 1e-12
    deviance = (nights - 1) * np.log(variances) + (residuals.mean(axis=1) ** 2).sum() / variances
    return np.asarray(special.softmax(np.log(NIGHT_SD_PRIOR) - deviance / 2))
