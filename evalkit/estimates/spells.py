"""A spell of low nights that has ended: main broke and was mended, or it got better.

Left in a history, such a spell passes for noise, and the change that brings it back passes too.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

LEVEL = 0.01
"""For all spans and series together."""
FEWEST_OTHERS = 3
"""The nights that must be left to judge by."""


@dataclass(frozen=True, slots=True)
class Spell:
    series: int
    nights: range


def ended_spell(levels: Floats, precision: Floats) -> Spell | None:
    """The clearest span of low nights, unless it reaches the newest. The arrays run nights × series.

    It must stand clear both of the stated precision and of how much the nights really scatter.
    """
    nights, series = levels.shape
    seen = precision > 1e-6
    total = precision.sum(axis=0) + 1e-12
    gaps = levels - (precision * levels).sum(axis=0) / total
    z, spell, ended = 0.0, None, False
    for start in range(nights):
        weight, shortfall = (values[start:].cumsum(axis=0) for values in (precision, -precision * gaps))
        others = seen.sum(axis=0) - seen[start:].cumsum(axis=0)
        scores = shortfall / np.sqrt(np.maximum(weight * (1 - weight / total), 1e-6)) * (others > 0)
        last, column = map(int, np.unravel_index(scores.argmax(), scores.shape))
        if scores[last, column] > z:
            z, spell = float(scores[last, column]), Spell(column, range(start, start + last + 1))
            ended = bool(others[last, column] >= FEWEST_OTHERS and seen[spell.nights.stop :, column].any())
    level = LEVEL / (series * nights * (nights + 1) / 2)
    if spell is None or not ended or NormalDist().cdf(-z) > level:
        return None
    from scipy.special import stdtr  # slow to import, and seldom needed

    freedom = seen[:, spell.series].sum() - 2
    scatter = max((precision * gaps**2)[:, spell.series].sum() - z**2, 1e-12) / freedom
    return spell if stdtr(freedom, -z / np.sqrt(scatter)) < level else None
