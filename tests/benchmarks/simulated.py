"""Simulated suites whose true rates are known."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit


@dataclass(frozen=True)
class Family:
    rates: Callable
    night_noise: float = 0
    """Standard deviation, in log-odds, of the shift that a whole night shares."""
    case_noise: float = 0
    """The same for each case's own nightly swing."""


def _settled(rng, cases):
    return rng.beta(rng.uniform(0.7, 1.2), rng.uniform(0.08, 0.15), cases)


def _tough(rng, cases):
    return rng.beta(rng.uniform(0.45, 0.8), rng.uniform(0.3, 0.45), cases)


def _flaky(rng, cases):
    return expit(rng.normal(rng.uniform(1.9, 2.5), 0.5, cases))


FAMILIES = {
    "settled": Family(_settled),
    "tough": Family(_tough),
    "flaky": Family(_flaky),
    "settled, noisy nights": Family(_settled, night_noise=0.3),
    "settled, swinging cases": Family(_settled, case_noise=1.1),
    "flaky, noisy nights": Family(_flaky, night_noise=0.3),
}


@dataclass
class Suite:
    """True rates for some nights and, in the last row, for the run being judged."""

    rng: np.random.Generator
    rates: np.ndarray
    kinds: list[str]
    calls: int = 0

    def history(self, trials=5):
        """Passes, trials and kinds, as a `Reference` takes them."""
        trials = np.broadcast_to(trials, self.rates[:-1].shape)
        return self.rng.binomial(trials, self.rates[:-1]), trials, self.kinds

    def draw(self, counts):
        self.calls += int(counts.sum())
        return self.rng.binomial(counts, self.rates[-1])

    def hurt(self, shape, rows=slice(-1, None)):
        """Lower these rows by about a sixteenth of all passes, or a twenty-fifth for `cases`."""
        rates, cases = self.rates[rows], len(self.kinds)
        if shape == "kind":
            rates[:, np.array(self.kinds) == self.kinds[0]] *= self.rng.uniform(0.65, 0.75)
        elif shape == "cases":
            sound = np.argsort(-self.rates[-1])[: cases // 2]
            rates[:, self.rng.choice(sound, max(1, cases // 20), replace=False)] *= self.rng.uniform(0.2, 0.4)
        elif shape == "diffuse":
            rates *= self.rng.uniform(0.925, 0.95)
        elif shape == "flakier":
            odds, goal = logit(rates), self.rng.uniform(0.925, 0.95) * rates.mean()
            rates[:] = expit(odds - brentq(lambda dip: expit(odds - dip).mean() - goal, 0, 40))
        else:
            raise ValueError(shape)
        return self


def simulate(family, seed, *, cases=None, nights=None):
    """An unchanged suite; where no size is given, 40 to 48 cases of four to six kinds over 8 to 12 nights."""
    rng, family = np.random.default_rng(seed), FAMILIES[family]
    cases, nights = cases or int(rng.integers(40, 49)), nights or int(rng.integers(8, 13))
    odds = logit(np.clip(family.rates(rng, cases), 1e-5, 1 - 1e-5))
    odds = odds + family.night_noise * rng.normal(size=(nights + 1, 1))
    odds += family.case_noise * rng.normal(size=odds.shape)
    kinds = int(rng.integers(4, 7))
    return Suite(rng, expit(odds), [f"kind {case % kinds}" for case in range(cases)])
