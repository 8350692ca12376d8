"""The posterior of a suite's true rates and noise, from which `plan` simulates more nights.

A case's log-odds on a night are its usual level, plus a night effect that all cases share, plus a case effect
of its own. This is fitted apart from the evidence method, with other grids and priors, so that a plan does
not just repeat that method's assumptions. Only the sizes of an edit and of a wording are the gate's own.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from evalkit.estimates.edits.margins import EDIT_SIZES, WORDING_SIZE

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Draw = Callable[..., Ints]
"""`draw(counts, reworded=False)` runs so many more trials of each case, and gives the passes of each."""

# A polite prefix. A suite that passes more often than this is taken to have lost its hardest cases, so that
# an edit can still break some.
HARMLESS_EDIT, UNTUNED_RATE = EDIT_SIZES[2], 0.84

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
        return np.asarray(special.expit(self.levels + self._noise(rng, nights)))

    def day(self, rng: np.random.Generator, *, spared: NDArray[np.bool_]) -> "Day":
        """One more day, and a harmless edit that moves all but the `spared` cases."""
        sizes, cases = HARMLESS_EDIT * ~spared, len(self.levels)
        return Day(
            self, self._noise(rng, 1)[0], sizes, _shifts(rng, cases), WORDING_SIZE * _shifts(rng, cases)
        )

    def moved(self, cases: Ints, shifts: Floats, variance: Floats) -> Floats:
        """These cases' levels once their margins have shifted.

        A level cannot tell a case that always passes by a hair from one that passes by a mile. So the cases
        are ranked on a ladder, whose rungs are normal margins, and a shift takes a case to another's level.
        The margins keep their spread whatever the shifts' `variance`, or more cases would fall than rise.
        """
        margins, rungs, levels = self._ladder
        return np.asarray(np.interp((margins[cases] + shifts) / np.sqrt(1 + variance), rungs, levels))

    @cached_property
    def _ladder(self) -> tuple[Floats, Floats, Floats]:
        lost = max(round(special.expit(self.levels).sum() / UNTUNED_RATE) - len(self.levels), 0)
        levels = np.r_[self.levels, np.full(lost, LEVELS[0])]
        rungs = special.ndtri((np.arange(len(levels)) + 0.5) / len(levels))
        return rungs[levels.argsort().argsort()], rungs, np.sort(levels)

    def _noise(self, rng: np.random.Generator, nights: int) -> Floats:
        shared, own = rng.normal(size=(nights, 1)), rng.normal(size=(nights, len(self.levels)))
        return self.night_sd * shared + self.case_sd * own


@dataclass(frozen=True)
class Day:
    """The base branch and an edit of it, which meet the same noise."""

    suite: TrueSuite
    noise: Floats
    edit_sizes: Floats
    edit: Floats
    """Each case's shift, in units of its size."""
    as_written: Floats
    """The shift that each case's own wording gives it, and which any other replaces."""

    def base(self, rng: np.random.Generator) -> Draw:
        return replace(self, edit_sizes=0 * self.edit_sizes).change(rng)

    def change(self, rng: np.random.Generator, kept: Floats | float = 1.0) -> Draw:
        """It keeps this share of each case's passes."""

        def draw(counts: Ints, reworded: bool = False) -> Ints:
            cases = np.repeat(np.arange(len(counts)), counts)
            shifts, variance = (self.edit_sizes * self.edit)[cases], self.edit_sizes[cases] ** 2
            if reworded:
                shifts += WORDING_SIZE * _shifts(rng, len(cases)) - self.as_written[cases]
                variance += 2 * WORDING_SIZE**2
            rates = special.expit(self.suite.moved(cases, shifts, variance) + self.noise[cases])
            passed = rng.random(len(cases)) < rates * np.broadcast_to(kept, len(counts))[cases]
            return np.bincount(cases[passed], minlength=len(counts))

        return draw


def _shifts(rng: np.random.Generator, size: int) -> Floats:
    """Mostly small and now and then large: Student's t with five degrees, and a variance of one."""
    return np.asarray(np.sqrt(3 / 5) * rng.standard_t(5, size))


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
