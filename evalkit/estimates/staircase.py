"""Finds the loss that is caught four times in five, by a Bayesian adaptive staircase (as in QUEST)."""

import numpy as np
from scipy.special import ndtr, ndtri

POWER = 0.8
# The candidates for that loss. They run past 1, which stands for "not even a total loss".
LOSSES = np.geomspace(1e-4, 4, 531)
# The chance of a catch is taken to be Φ(z + slope × (tried / loss − 1)), where Φ(z) is the power.
SLOPES = np.geomspace(0.8, 16, 8)[:, None]
# However far a try is from the loss, a floor or a critical case can turn its result.
LAPSE = 0.005


class Staircase:
    """A posterior over the loss, which is a share from 0 to 1. Each try is at its median."""

    def __init__(self) -> None:
        self._posterior = np.ones((len(SLOPES), len(LOSSES)))

    @property
    def loss(self) -> float:
        """The one to try next."""
        return min(self._quantile(0.5), 1)

    def record(self, *, caught: bool) -> None:
        chance = np.clip(ndtr(ndtri(POWER) + SLOPES * (self.loss / LOSSES - 1)), LAPSE, 1 - LAPSE)
        self._posterior *= chance if caught else 1 - chance
        self._posterior /= self._posterior.max()

    def estimate(self) -> tuple[float, tuple[float, float]] | None:
        """The loss and its 95% interval; None where even a total loss is not caught that often."""
        loss = self._quantile(0.5)
        return (loss, (self._quantile(0.025), min(self._quantile(0.975), 1))) if loss <= 1 else None

    def _quantile(self, share: float) -> float:
        mass = self._posterior.sum(axis=0)
        return float(np.interp(share * mass.sum(), mass.cumsum() - mass / 2, LOSSES))
