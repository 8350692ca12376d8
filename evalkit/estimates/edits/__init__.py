"""Whether a change is better, the same or worse than its control, allowing for what any edit does.

docs/methods.md states the model and its measured error rates.

    scales      the interface
    records     what the engine reads, and what it answers
    comparison  the trials so far, case by case, and what fails a run
    drawing     which trials to draw next
    findings    where a run fell or rose
    unseen      how large a fall a pass could have missed
    model       the priors that suit the control, and the allowance for edits
    falls       the suite: the odds that a few cases, some kinds or all cases got worse
    margins     one case: the likelihood of its trials, by a latent margin that edits and wordings move
    nights      the history: which nights still stand, what it already lost, and how far nights differ
    scores      scores, read as passes and misses
"""

from evalkit.estimates.edits.records import (
    Counts,
    Direction,
    Draws,
    Evidence,
    Level,
    Net,
    Shape,
    Shift,
    Side,
)
from evalkit.estimates.edits.scales import Scales, play

__all__ = [
    "Counts",
    "Direction",
    "Draws",
    "Evidence",
    "Level",
    "Net",
    "Scales",
    "Shape",
    "Shift",
    "Side",
    "play",
]
