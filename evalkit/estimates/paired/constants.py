"""Every constant of the paired test. The first group bounds its false alarms, and the rest set its power."""

import numpy as np

from evalkit.estimates.evidence import Shape

# The guarantee.
FALSE_ALARMS = 0.02
THRESHOLD = 1 / FALSE_ALARMS
"""By Ville's inequality, a fair game's wealth ever reaches this in at most `FALSE_ALARMS` of runs."""
FEWEST_PAIRS = int(np.ceil(np.log2(THRESHOLD)))
"""A pair at most doubles the wealth, so fewer cannot fail a change."""
LARGEST_WEALTH = 1e12
"""Past this, more digits tell a reader nothing."""
PERMUTATIONS = 999
"""Reshuffles of two finished runs. With the runs themselves they make a round number."""

# The base's rates. Chosen to span the public suites, and not tuned.
LOG_ODDS = np.arange(-5.0, 7.1, 0.4)
"""The grid: from a case that passes once in 150 trials to one that fails once in 1,100."""
SUITE_MEANS = (0.15, 0.35, 0.55, 0.7, 0.8, 0.87, 0.92, 0.96, 0.99)
SUITE_STRENGTHS = (0.7, 3.0, 25.0)
"""A suite's rates follow a beta distribution: from all near 0 or 1, to all near the mean."""
BROAD_BETA = (0.65, 0.8)
"""The mean and strength for a case of which nothing is known."""
ODD_SHARE = 0.02
"""The share of a suite's cases that are unlike the rest."""

# How today may differ from a history.
SWINGS = (0.25, 0.7, 1.2, 2.0)
"""Standard deviations of a case's nightly log-odds. The history picks one."""
DAYS = ((-0.3, 1.0), (0.0, 1.0), (0.35, 1.0), (0.9, 1.0), (1.8, 1.0), (0.0, 0.93), (0.0, 0.75))
"""What a day does to both sides: a dip in the log-odds, and the share of passes kept."""
DAY_PRIOR = np.array([0.15, 0.65, 0.15, 0.02, 0.005, 0.015, 0.01])
MOVED_SHARE = 0.01
"""The share of cases whose history does not hold today, because main or the world has moved."""
LEAST_LIKELIHOOD = 1e-6
"""No single night may rule a rate out."""

# Likely regressions. Set by simulation.
CHANCE_WORSE = 0.3
"""Before any trial. It steers the drawing alone."""
KEPT = np.array([0.94, 0.86, 0.7, 0.5, 0.27, 0.03])
"""Effects: the share of its passes that a hurt case keeps..."""
SHIFTS = np.array([0.5, 1.0, 1.9])
"""...or the fall in its log-odds, which makes a flaky case flakier."""
SHAPE_PRIOR: dict[Shape, float] = {"cases": 0.42, "kind": 0.24, "diffuse": 0.34}
EFFECT_PRIOR = {
    "cases": np.array([0, 0, 0, 0.5, 3, 3, 0, 0, 0]),
    "kind": np.array([0, 1, 5, 2, 1, 1, 0, 0, 0.0]),
    "diffuse": np.array([14, 1.5, 0.4, 0.2, 0.1, 0.1, 6.5, 2.5, 0.8]),
}
"""Over `KEPT`, then `SHIFTS`. The fewer cases a fall touches, the deeper it must be to matter."""
LARGEST_STAKE = 0.98
"""One pair never costs a hypothesis all its money."""

# Drawing. Set by simulation.
FIRST_PAIRS = 1
"""How many of a case's first trials are paired, where it has no history."""
WORTH_A_CALL = 0.047
"""Drawing stops when no call is worth this much, divided by the number of cases..."""
FEWEST_CASES = 40
"""...or by this, in a smaller suite."""
EASY_RATE = 0.96
LOWEST_RATE = 0.55
"""A hard suite has fewer passes to lose, so it is drawn for longer. With no history, that bar is multiplied
by the cube of the suite's rate over the first of these. A rate under the second counts as the second."""
HOPELESS_AFTER = 5
"""A case that the base has failed this often, and never passed, has nothing to lose."""
PAIR_FROM = 0.7
"""With a history, the change is drawn alone until it is this likely to be worse."""
GROWTH = 0.2
"""A round adds at most this share of the calls so far: few waits, and little spent past the deciding pair."""
CASE_STEP = 2
"""Within a round, a case's worth halves after this many draws, or after half of those that it has had."""
NEAR_BEST = 0.6
"""Draws worth under this share of the best wait for a later round, which may not need them."""

# Scores.
MARGINS = (0.02, 0.12, 0.3)
"""A trial is low when it is under its case's usual score by one of these shares of the range."""
USUAL_QUANTILE = 0.75
"""A case's usual score is this quantile of both sides' together, and so the better side's if they differ."""
