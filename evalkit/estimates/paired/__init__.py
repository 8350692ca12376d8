"""The paired test: whether a change is worse than its base. docs/methods.md states the guarantee.

constants   every constant, with its meaning
model       likely regressions, from which come the stakes and the cases to draw
measures    outcomes and scores as questions with a yes or a no
sequential  the bets and the rounds of `check --base`
finished    the permutation test of `gate --base`
"""

from evalkit.estimates.paired.constants import FALSE_ALARMS, FEWEST_PAIRS, FIRST_PAIRS, THRESHOLD
from evalkit.estimates.paired.finished import Shuffled, compare_finished
from evalkit.estimates.paired.measures import Difference, Draws
from evalkit.estimates.paired.sequential import PairedTest

__all__ = [
    "FALSE_ALARMS",
    "FEWEST_PAIRS",
    "FIRST_PAIRS",
    "THRESHOLD",
    "Difference",
    "Draws",
    "PairedTest",
    "Shuffled",
    "compare_finished",
]
