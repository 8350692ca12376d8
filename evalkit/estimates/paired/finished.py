"""The test for two finished runs: a permutation test, with the model's Bayes factor as its statistic."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, logsumexp

from evalkit.estimates.evidence import DropPrior
from evalkit.estimates.evidence.grid import Floats, Ints, softmax
from evalkit.estimates.paired import constants as c
from evalkit.estimates.paired.measures import Difference, Draws, Measure, blame, measures_of
from evalkit.estimates.paired.model import (
    RATES,
    SUITES,
    TINY,
    UNINFORMED,
    Counts,
    Posterior,
    drop_prior,
    likelihood,
    log_weights,
)

_BLOCK = 200_000
"""About how many trials are shuffled at once."""


@dataclass(frozen=True, slots=True)
class Shuffled:
    """What a permutation test found."""

    difference: Difference | None
    """Where the change is worse, if the test says that it is."""
    could_fail: bool
    """Whether these trials would have sufficed, had the change missed every one."""


def compare_finished(kinds: Sequence[str], draws: Draws) -> Shuffled:
    """Deal each case's trials out to the sides again, and see how seldom the change looks this bad.

    Each entry of `draws` is one trial of one side. If the sides are alike, the deal that happened is as
    likely as any other, so it is among the worst `FALSE_ALARMS` of them at most that often.
    """
    drops = drop_prior(kinds)
    measures = measures_of(draws, len(kinds), usual_from=np.ones(len(draws.rows), dtype=bool))
    lines = [_Statistic(measure, draws, drops) for measure in measures]
    if not any(line.could_fail() for line in lines):
        return Shuffled(None, could_fail=False)
    order = np.argsort(draws.rows, kind="stable")
    rows, is_change = draws.rows[order], ~np.isnan(draws.change[order]).all(axis=1)

    def by_measure(deals: Ints) -> Floats:
        return np.array([line.of(rows[is_change], order[deals][:, is_change]) for line in lines])

    observed = by_measure(np.arange(len(rows))[None])
    bar = logsumexp(observed) - 1e-9
    rng, left, as_bad = np.random.default_rng(0), c.PERMUTATIONS, 1
    while left:
        block = min(left, max(1, min(100, _BLOCK // len(rows))))
        deals = np.argsort(rows + rng.random((block, len(rows))) / 2, axis=1)
        as_bad += int((logsumexp(by_measure(deals), axis=0) >= bar).sum())
        if as_bad > c.FALSE_ALARMS * (c.PERMUTATIONS + 1):
            return Shuffled(None, could_fail=True)
        left -= block
    worst = lines[int(observed.argmax())]
    return Shuffled(blame(worst.measure, Posterior(UNINFORMED, drops, worst.counts)), could_fail=True)


class _Statistic:
    """One measure's log Bayes factor, for any deal of the trials."""

    def __init__(self, measure: Measure, draws: Draws, drops: DropPrior) -> None:
        self.measure, self._drops = measure, drops
        change, base = measure.read(draws)
        self.counts = counts = Counts.of(drops.cases, draws.rows, change, base)
        self._values = np.fmax(change, base)
        self._passes, self._trials = counts.passes + counts.base_passes, counts.trials + counts.base_trials
        # Fitted to both sides together, so that it is the same for every deal.
        fits = likelihood(self._passes, self._trials, RATES) @ SUITES.T
        self._prior = softmax(np.log(fits + TINY).sum(axis=0)) @ SUITES
        _, self._sort = np.unique(self._trials * (self._trials.max() + 1) + self._passes, return_inverse=True)

    def could_fail(self) -> bool:
        """The chance that a deal gives the base all its own passes, were they the only ones."""
        own, passes = self.counts.base_trials, self.counts.base_passes
        log_chance = (_log_falling(own, passes) - _log_falling(self._trials, passes)).sum()
        return bool(log_chance <= np.log(c.FALSE_ALARMS))

    def of(self, rows: Ints, entries: Ints) -> Floats:
        """`entries` is deals × places: the trials that a deal gives the change. `rows` has their cases."""
        deals, cases = len(entries), self._drops.cases
        cells, values = np.arange(deals)[:, None] * cases + rows, self._values[entries]
        passes = np.bincount(cells[values == 1], minlength=deals * cases)
        trials = np.bincount(cells[~np.isnan(values)], minlength=deals * cases)
        # Few distinct counts occur, so each is worked out once.
        radix = self._trials.max() + 1
        keys = (np.tile(self._sort, deals) * radix + trials) * radix + passes
        _, first, index = np.unique(keys, return_index=True, return_inverse=True)
        passes, trials, case = passes[first], trials[first], first % cases
        counts = Counts(passes, trials, self._passes[case] - passes, self._trials[case] - trials)
        marginal = counts.likelihoods() @ self._prior
        ratios = (marginal[:, 1:] / marginal[:, :1])[index].reshape(deals, cases, -1).swapaxes(1, 2)
        weights = log_weights(self._drops, np.ascontiguousarray(ratios))
        return np.asarray(logsumexp(weights, axis=(1, 2)) + np.log(self.measure.share))


def _log_falling(n: Ints, k: Ints) -> Floats:
    """log of n (n − 1) … (n − k + 1)."""
    return np.asarray(gammaln(n + 1) - gammaln(n - k + 1))
