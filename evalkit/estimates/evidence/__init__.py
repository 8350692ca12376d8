"""The evidence method: a Bayes factor of "this run is worse" against "it is unchanged".

docs/methods.md states the model, and the numbers in brackets here and in the code are its equations.

    constants      every constant, with its meaning and how it was set
    grid           distributions over a grid of log-odds
    rates          (1) to (3): night effects, case effects and each case's usual rate
    drops          (4): the prior over which cases a drop affects, and by how much
    change_points  (5): hypotheses about drops inside the history
    bayes_factor   (6) and (8): the run's Bayes factor, and what one more trial would tell
    reference      (7) and (9): the decision, what it could have missed, and the interface
"""

from evalkit.estimates.evidence.change_points import Inherited
from evalkit.estimates.evidence.constants import FIXED_THRESHOLD, RETENTIONS, SEQUENTIAL_THRESHOLD
from evalkit.estimates.evidence.drops import DropPrior, Shape
from evalkit.estimates.evidence.reference import Evidence, Reference, play_sequential

__all__ = [
    "FIXED_THRESHOLD",
    "RETENTIONS",
    "SEQUENTIAL_THRESHOLD",
    "DropPrior",
    "Evidence",
    "Inherited",
    "Reference",
    "Shape",
    "play_sequential",
]
