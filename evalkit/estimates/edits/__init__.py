"""Whether a change is better, the same or worse than its control, allowing for what any edit does.

docs/methods.md states the model and its measured error rates.

    records   what the engine reads, and what it answers
    margins   one case: the likelihood of its trials, by a latent margin that edits and wordings move
    falls     the suite: the odds that a few cases, some kinds or all cases got worse
    nights    the history: which nights still stand, what it already lost, and how far nights differ
    scales    the verdict on one measure, and the interface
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
