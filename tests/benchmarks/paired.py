"""The paired test as `decide(passes, trials, kinds, draw, draw_base) -> bool`, where True is a fail."""

import numpy as np
from evalkit.gating.against_base import MOST_CALLS

from evalkit.core.config import Config
from evalkit.estimates.paired import Draws, PairedTest, compare_finished

DEFAULTS = Config()


def one_by_one(counts, draw):
    """The case and the outcome of each trial. A simulator gives sums, so it is asked for one a case."""
    turns = np.arange(counts.max())[:, None] < counts
    outcomes = np.array([draw(due.astype(np.int64)) for due in turns], dtype=float).reshape(turns.shape)
    return np.nonzero(turns)[1], outcomes[turns][:, None]


def drawn(singles, pairs, draw, draw_base):
    alone, outcomes = one_by_one(singles, draw)
    (rows, change), (_, base) = one_by_one(pairs, draw), one_by_one(pairs, draw_base)
    paired = np.arange(len(alone) + len(rows)) >= len(alone)
    return Draws(np.r_[alone, rows], paired, np.r_[outcomes, change], np.r_[outcomes * np.nan, base])


def against(passes, trials, kinds, draw, draw_base):
    """What `evalkit check --base` does, with the default settings."""
    test = PairedTest(kinds, (passes, trials))
    pairs = test.first_pairs()
    singles = DEFAULTS.min_trials - pairs
    while singles.any() or pairs.any():
        test.settle(drawn(singles, pairs, draw, draw_base))
        budget = MOST_CALLS * len(kinds) - test.calls.sum()
        singles, pairs = test.next_round(budget=budget, concurrency=DEFAULTS.concurrency)
    return test.regressed


def finished(passes, trials, kinds, draw, draw_base):
    """What `evalkit gate --base` does with five trials a case on each side."""
    counts = np.full(len(kinds), DEFAULTS.trials)
    (rows, change), (_, base) = one_by_one(counts, draw), one_by_one(counts, draw_base)
    alone = np.zeros(2 * len(rows), dtype=bool)
    draws = Draws(np.r_[rows, rows], alone, np.r_[change, base * np.nan], np.r_[change * np.nan, base])
    return compare_finished(kinds, draws).difference is not None
