"""The sequential test: bets on pairs of trials, round after round, and where to draw the next round."""

from collections.abc import Sequence

import numpy as np

from evalkit.estimates.evidence.grid import Floats, Ints, Mask
from evalkit.estimates.paired import constants as c
from evalkit.estimates.paired.measures import Difference, Draws, Measure, blame, measures_of
from evalkit.estimates.paired.model import (
    UNINFORMED,
    Counts,
    Posterior,
    Prior,
    drop_prior,
    log_sum,
    prior_from,
)


class _Bettor:
    """The wealth won on one measure, from its share of a stake of one."""

    def __init__(self, measure: Measure, kinds: Sequence[str], prior: Prior) -> None:
        self.measure, self._prior, self._drops = measure, prior, drop_prior(kinds)
        self._counts = Counts(*np.zeros((4, len(kinds)), dtype=np.int64))
        self.posterior = Posterior(prior, self._drops, self._counts)
        self.log_wealth = float(np.log(measure.share))

    def settle(self, draws: Draws) -> None:
        """Pay out the stakes that stood before the round, and only then learn from it."""
        change, base = self.measure.read(draws)
        cases = self._drops.cases
        only_base = np.bincount(draws.rows[base > change], minlength=cases)
        only_change = np.bincount(draws.rows[change > base], minlength=cases)
        self.log_wealth += self.posterior.log_payoff(only_base, only_change)
        self._counts += Counts.of(cases, draws.rows, change, base)
        self.posterior = Posterior(self._prior, self._drops, self._counts)

    def worth(self) -> Floats:
        """What a call is worth in each case: if spent on the change alone (row 0), and on pairs (row 1)."""
        pairs = self.posterior.worth_of_pairs() / 2
        alone = self._prior is not UNINFORMED and self.posterior.chance_worse < c.PAIR_FROM
        singles = self.posterior.worth_of_singles() if alone else np.zeros_like(pairs)
        measured = self._counts.trials > 0
        hopeless = (self._counts.base_passes == 0) & (self._counts.base_trials >= c.HOPELESS_AFTER)
        worth: Floats = self.measure.share * (measured & ~hopeless) * np.array([singles, pairs])
        if self._prior is not UNINFORMED or self.measure.column or not measured.any():
            return worth
        rate = (self._counts.passes[measured] / self._counts.trials[measured]).mean()
        return worth * (c.EASY_RATE / max(float(rate), c.LOWEST_RATE)) ** 3


class PairedTest:
    """Whether a change is worse than its base. Its state depends on the rounds given to `settle` alone.

    Args:
        kinds: One label a case, "" for none.
        history: Past passes and graded trials, each nights × cases. It steers the drawing and the stakes.
    """

    def __init__(self, kinds: Sequence[str], history: tuple[Ints, Ints] | None = None) -> None:
        self._kinds = kinds
        self._known = history[1].any(axis=0) if history else np.zeros(len(kinds), dtype=bool)
        self._prior = prior_from(*history) if history and self._known.any() else UNINFORMED
        self._bettors: list[_Bettor] = []
        self.calls: Ints = np.zeros(len(kinds), dtype=np.int64)
        """So far, in each case, on both sides."""

    @property
    def wealth(self) -> float:
        if not self._bettors:
            return 1.0
        log_wealth = log_sum(np.array([bettor.log_wealth for bettor in self._bettors]))
        return float(np.exp(min(log_wealth, np.log(c.LARGEST_WEALTH))))

    @property
    def regressed(self) -> bool:
        return self.wealth >= c.THRESHOLD

    def first_pairs(self) -> Ints:
        """How many of each case's first trials to pair, for the sake of the pass rate."""
        return np.where(self._known, 0, c.FIRST_PAIRS)

    def settle(self, draws: Draws) -> None:
        """Take one round. The first fixes the measures, and none counts once the threshold is reached."""
        self.calls = self.calls + np.bincount(draws.rows.repeat(1 + draws.paired), minlength=len(self.calls))
        if not self._bettors:
            self._bettors = [
                _Bettor(measure, self._kinds, UNINFORMED if measure.column else self._prior)
                for measure in measures_of(draws, len(self._kinds), usual_from=draws.paired)
            ]
        if not self.regressed:
            for bettor in self._bettors:
                bettor.settle(draws)

    def next_round(self, *, budget: int, concurrency: int, drawable: Mask | bool = True) -> tuple[Ints, Ints]:
        """Further trials of the change alone, and further pairs, for each case. All zeros: stop.

        Args:
            budget: The most calls that the round may take.
            concurrency: The round is filled to a multiple of this, since an idle slot saves no time.
            drawable: A mask of the cases that may be drawn.
        """
        if self.regressed or not self._bettors:
            return np.zeros_like(self.calls), np.zeros_like(self.calls)
        singles, pairs = np.sum([bettor.worth() for bettor in self._bettors], axis=0) * drawable
        paired = pairs >= singles
        counts = _allocate(np.maximum(singles, pairs), 1 + paired, self.calls, budget, concurrency)
        return counts * ~paired, counts * paired

    def difference(self) -> Difference | None:
        """Where the change is worse, if the test says that it is."""
        if not self.regressed:
            return None
        richest = max(self._bettors, key=lambda bettor: bettor.log_wealth)
        return blame(richest.measure, richest.posterior)


def _allocate(worth: Floats, price: Ints, drawn: Ints, budget: int, concurrency: int) -> Ints:
    """The draws of each case, from what a call is worth there and how many calls a draw takes."""
    least = c.WORTH_A_CALL / max(len(worth), c.FEWEST_CASES)
    if worth.max() < least:
        return np.zeros_like(drawn)
    # List every draw that the round could hold, best first. Each further one of a case is worth less.
    step = np.maximum(drawn / 4, c.CASE_STEP)
    room = np.where(worth > 0, np.ceil(2 * step).astype(np.int64), 0)
    room[worth.argmax()] += concurrency
    cases = np.repeat(np.arange(len(worth)), room)
    earlier = np.arange(len(cases)) - np.repeat(room.cumsum() - room, room)
    values = worth[cases] / (1 + earlier / step[cases])
    order = np.argsort(-values, kind="stable")
    cases, values = cases[order], values[order]
    calls = price[cases].cumsum()
    wanted = min(calls[values >= max(least, c.NEAR_BEST * values[0])][-1], c.GROWTH * drawn.sum())
    size = min(budget, max(2, concurrency * np.ceil(wanted / concurrency)))
    return np.bincount(cases[calls <= size], minlength=len(worth))
