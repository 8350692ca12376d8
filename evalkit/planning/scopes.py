"""A set of cases to simulate, and the ways in which a change may hurt it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil

import numpy as np
from numpy.typing import NDArray

from evalkit.estimates.worlds import Floats, Ints

Mask = NDArray[np.bool_]

STAND_IN_KINDS = 5


@dataclass(frozen=True)
class Scope:
    """Columns with one entry a case."""

    rows: Ints
    """Its column in the baseline."""
    kinds: tuple[str, ...]
    critical: Mask
    rates: Floats

    @property
    def size(self) -> int:
        return len(self.rows)

    def only(self, places: Sequence[int]) -> "Scope":
        at = list(places)
        return Scope(self.rows[at], tuple(self.kinds[p] for p in at), self.critical[at], self.rates[at])

    def doubled(self) -> "Scope":
        """With one more case like each. None of those is critical, which would add false alarms."""
        critical = np.concatenate([self.critical, np.zeros_like(self.critical)])
        return Scope(np.tile(self.rows, 2), self.kinds * 2, critical, np.tile(self.rates, 2))

    @cached_property
    def exposed(self) -> Mask:
        """The cases that a drop touches. One miss of a critical case fails, which would flatter a method."""
        return self.critical if self.critical.all() else ~self.critical

    @property
    def exposed_rate(self) -> float:
        """What the suite's rate would lose if those cases never passed."""
        return float(np.mean(self.rates * self.exposed))

    @property
    def has_kinds(self) -> bool:
        return len(self._exposed_kinds) > 1

    def one_kind(self, rng: np.random.Generator) -> Mask:
        """The exposed cases of a kind picked at random, or with no kinds a random fifth of them."""
        if self.has_kinds:
            return np.asarray(self.exposed & (self._kind_numbers == rng.choice(self._exposed_kinds)))
        places = np.flatnonzero(self.exposed)
        picked = rng.choice(places, ceil(len(places) / STAND_IN_KINDS), replace=False)
        return np.isin(np.arange(self.size), picked)

    @cached_property
    def _kind_numbers(self) -> Ints:
        return np.unique(self.kinds, return_inverse=True)[1]

    @cached_property
    def _exposed_kinds(self) -> Ints:
        return np.unique(self._kind_numbers[self.exposed])
