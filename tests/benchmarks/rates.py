"""What the benchmarks of error rates share: their suites' size, and a table that holds rates to targets."""

import sys
from zlib import crc32

import numpy as np
from scipy.stats import binom

TRIALS = 5
KINDS = 5


def kinds_of(cases):
    return [f"kind-{case % KINDS}" for case in range(cases)]


class Table:
    """Each cell is the % of runs that fail, with their mean calls in brackets."""

    def __init__(self, suites, seed):
        self.suites, self.seed, self.missed = list(suites), seed, []
        print("| Change | " + " | ".join(suites) + " |\n|---|" + "--:|" * len(suites))

    def row(self, change, runs, play, targets):
        """`play(suite, seed)` gives a fail and its calls. A target is the least and the most share."""
        cells = []
        for suite in self.suites:
            seeds = ([self.seed, crc32(f"{suite} {change}".encode()), run] for run in range(runs))
            fails, calls = np.sum([play(suite, seed) for seed in seeds], axis=0)
            cells.append(f"{100 * fails / runs:.1f}" + f" ({calls / runs:.0f})" * bool(calls))
            least, most = targets.get(suite, (0, 1))
            # A gate that just met the target would do this badly under one time in 1,000.
            if min(binom.cdf(fails, runs, least), binom.sf(fails - 1, runs, most)) < 0.001:
                self.missed.append(f"{change} on {suite}")
        print(f"| {change} | " + " | ".join(cells) + " |", flush=True)

    def finish(self):
        if self.missed:
            sys.exit(f"MISSED: {', '.join(self.missed)}.")
