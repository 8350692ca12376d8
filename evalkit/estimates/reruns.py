"""How much the gap between two sides would move if the same cases were run again.

A few runs say little about day-to-day noise, and a few trials say nothing of it. So the noise is read in
more than one way, and a gap is believed only where it stands clear of every reading.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import stats

Floats = NDArray[np.float64]

_TINY = 1e-30


@dataclass(frozen=True)
class Groups:
    """Cases in groups, numbered from 0 with none left out."""

    labels: NDArray[np.intp]

    @cached_property
    def sizes(self) -> NDArray[np.intp]:
        return np.bincount(self.labels)

    def rows(self) -> list[NDArray[np.intp]]:
        return np.split(np.argsort(self.labels, kind="stable"), np.cumsum(self.sizes)[:-1])

    def mean(self, values: Floats) -> Floats:
        return np.bincount(self.labels, values) / self.sizes

    def variance_of_mean(self, variances: Floats) -> Floats:
        return self.mean(variances) / self.sizes


@dataclass(frozen=True)
class Counts:
    """One side's passes and graded trials, shaped (runs, cases). A run may lack some cases."""

    passes: NDArray[np.int64]
    graded: NDArray[np.int64]

    @cached_property
    def trials(self) -> Floats:
        return np.asarray(self.graded.sum(axis=0), dtype=float)

    @cached_property
    def rates(self) -> Floats:
        return np.asarray(self.passes.sum(axis=0) / self.trials)

    @cached_property
    def repeats(self) -> int:
        """How many runs the typical case is in. Shards of one run, or a smoke run, add none."""
        return int(np.median((self.graded > 0).sum(axis=0)))

    @property
    def is_repeated(self) -> bool:
        return bool(self.trials.max() > 1)

    @cached_property
    def variances(self) -> Floats:
        """Of each case's rate, from its own trials."""
        return self.rates * (1 - self.rates) / np.maximum(self.trials - 1, 1)

    @cached_property
    def shares(self) -> Floats:
        """Each run's share of each case's trials."""
        return np.asarray(self.graded / self.trials)

    @cached_property
    def day_weight(self) -> float:
        """How much of one day's variance is left in the side's rate: 1/3 with three like runs."""
        return float((self.shares**2).sum(axis=0).mean())

    def day_variance(self, groups: Groups) -> Floats:
        """By how much the spread between runs exceeds what trials explain, for one run. It may be negative.

        The spread is the cluster-robust one, which for like runs is their rates' sample variance.
        """
        residuals = (self.passes - self.graded * self.rates) / self.trials
        pulls = residuals / np.sqrt(np.maximum(1 - self.shares, 1e-9))
        between = np.sum([groups.mean(run) ** 2 for run in pulls], axis=0)
        within = groups.variance_of_mean(self.variances * (self.shares.max(axis=0) < 1))
        return np.asarray((between - within) / self.day_weight)


@dataclass(frozen=True)
class Noise:
    """One reading of the noise in each group's gap."""

    variance: Floats
    freedom: float = np.inf
    """Its degrees of freedom."""
    slack: Floats | float = 0.0
    """A continuity correction."""

    def margin(self, alpha: float) -> Floats:
        return np.asarray(stats.t.isf(alpha / 2, self.freedom) * np.sqrt(self.variance) + self.slack)

    def p_value(self, gaps: Floats) -> Floats:
        distance = np.maximum(np.abs(gaps) - self.slack, 0) / np.sqrt(self.variance + _TINY)
        return np.asarray(2 * stats.t.sf(distance, self.freedom))


@dataclass(frozen=True)
class Reruns:
    """The readings of the noise between two sides."""

    a: Counts
    b: Counts

    @cached_property
    def everything(self) -> Groups:
        return Groups(np.zeros(len(self.a.trials), dtype=np.intp))

    def overall(self) -> list[Noise]:
        trials = self._from_trials(self.everything)
        return [trials, Noise(self._from_runs(self.everything), self._freedom)] if self._freedom else [trials]

    def by_kind(self, kinds: Groups) -> list[Noise]:
        """A kind's own few runs would leave it next to no power, so kinds borrow from each other."""
        trials = self._from_trials(kinds)
        if not self._freedom:
            return [trials]
        own, expected = self._from_runs(kinds), self._within(kinds) + _TINY
        weights = expected * kinds.sizes**2
        # Noise that kinds meet apart: each kind is one more look at how far runs outspread their trials.
        overspread = np.average(own / expected, weights=weights)
        looks = weights.sum() ** 2 / (weights**2).sum()
        apart = Noise(np.maximum(own, overspread * expected), self._freedom * looks)
        # Noise that a whole run shares: it moves a kind as much more than the suite as the kind is flakier.
        flakiness = (weights / kinds.sizes) / (weights.sum() / kinds.sizes.sum())
        together = Noise(self._from_runs(self.everything) * flakiness**2, self._freedom)
        return [trials, apart, together]

    def shuffling(self, groups: Groups) -> Noise:
        """The noise if nothing changed, when each case's trials could have fallen on either side.

        With one trial a side this is McNemar's test, which needs half the usual continuity correction to
        keep its level.
        """
        a, b = self.a, self.b
        trials = a.trials + b.trials
        rates = (a.rates * a.trials + b.rates * b.trials) / trials
        variances = rates * (1 - rates) * trials / (trials - 1) * (1 / a.trials + 1 / b.trials)
        return Noise(groups.variance_of_mean(variances), slack=sum(self._steps(groups)) / 4)

    @property
    def _freedom(self) -> int:
        return self.a.repeats + self.b.repeats - 2

    def _within(self, groups: Groups) -> Floats:
        return groups.variance_of_mean(self.a.variances + self.b.variances)

    def _steps(self, groups: Groups) -> list[Floats]:
        """For each side, how far one trial moves a group's rate."""
        return [groups.mean(1 / side.trials) / groups.sizes for side in (self.a, self.b)]

    def _from_trials(self, groups: Groups) -> Noise:
        variance = np.maximum(self.shuffling(groups).variance, self._within(groups))
        steps = self._steps(groups)
        # Trials that all agree could hide a rare miss, so each side gets the variance of one.
        return Noise(variance + steps[0] ** 2 + steps[1] ** 2, slack=(steps[0] + steps[1]) / 2)

    def _from_runs(self, groups: Groups) -> Floats:
        """A side with one run is taken to vary from day to day as the other does."""
        sides = (self.a, self.b)
        day = sum((side.repeats - 1) * side.day_variance(groups) for side in sides) / self._freedom
        return np.maximum(self._within(groups) + day * (self.a.day_weight + self.b.day_weight), 0)
