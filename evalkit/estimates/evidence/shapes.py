"""The shapes and sizes that a drop can take, whether in the run being judged or on main."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

import numpy as np

from evalkit.estimates.evidence.grid import Floats, normalised

Shape = Literal["cases", "kind", "diffuse"]

# The share of its passes that a hurt case keeps. Each loss is up to about twice the one before.
KEPT = np.array([0.97, 0.93, 0.86, 0.73, 0.53, 0.28, 0.04])
# How likely each size is. The fewer cases a drop touches, the deeper it must be to matter.
SIZES: dict[Shape, Floats] = {
    "cases": normalised(np.array([0, 0, 0, 0.3, 1, 2, 3])),
    "kind": normalised(np.array([0, 0, 1, 4, 3, 1, 1.0])),
    "diffuse": normalised(np.array([2, 10, 3, 1, 0.3, 0.1, 0.1])),
}
# Diffuse drops get the most weight, being the hardest to see.
WEIGHTS: dict[Shape, float] = {"cases": 0.35, "kind": 0.35, "diffuse": 0.3}
# Scattered drops hit about one case, or one of these shares of the suite.
SHARES = (0.06, 0.25)
SHARE_WEIGHTS = np.array([0.6, 0.25, 0.15])


class Groups:
    """Who may be hurt: cases scattered at each of a few shares, then each kind, then all cases."""

    def __init__(self, kinds: Sequence[str]) -> None:
        self.cases = len(kinds)
        self.shares = np.array([0.5 / max(self.cases, 1), *SHARES])
        members = defaultdict(list)
        for case, kind in enumerate(kinds):
            members[kind].append(case)
        # A kind of one case, or of every case, is one of the other shapes already.
        self._members = {kind: own for kind, own in members.items() if kind and 1 < len(own) < self.cases}
        self._order = np.array([case for own in self._members.values() for case in own], dtype=np.int64)
        self._sizes = np.array([len(own) for own in self._members.values()], dtype=np.int64)
        self.kinds: list[str | None] = [*[None] * len(self.shares), *self._members, None]
        self.shapes: list[Shape] = ["cases"] * len(self.shares)
        self.shapes += ["kind"] * len(self._members)
        self.shapes += ["diffuse"]
        self.is_everyone = np.array(self.shapes) == "diffuse"
        within = np.r_[SHARE_WEIGHTS, self._sizes / max(len(self._order), 1), 1]
        prior = np.array([WEIGHTS[shape] * SIZES[shape] for shape in self.shapes]).T * within
        self.prior: Floats = prior / prior.sum()
        """Sizes × groups."""

    def log_ratios(self, ratios: Floats) -> Floats:
        """From each case's likelihood ratio of hurt to unhurt (last axis) to each group's log ratio."""
        logs = np.log(ratios)
        scattered = [self._scattered(ratios, share) for share in self.shares]
        kinds = np.add.reduceat(logs[..., self._order], self._sizes.cumsum() - self._sizes, axis=-1)
        return np.concatenate([*scattered, kinds, logs.sum(axis=-1, keepdims=True)], axis=-1)

    def hurt(self, weights: Floats, ratios: Floats) -> Floats:
        """Each case's chance of being hurt, from the weight on each group (last axis) and its own ratio."""
        chance = np.zeros_like(ratios) + weights[..., -1:]
        chance[..., self._order] += np.repeat(weights[..., len(self.shares) : -1], self._sizes, axis=-1)
        for group, share in enumerate(self.shares):
            odds = ratios * (share / (1 - share))
            any_hurt = -np.expm1(-np.log1p(odds).sum(axis=-1, keepdims=True))
            chance += weights[..., group, None] * odds / (1 + odds) / any_hurt
        return chance

    def _scattered(self, ratios: Floats, share: float) -> Floats:
        """Each case is hurt with this chance, given that at least one is."""
        lift = np.log1p(ratios * (share / (1 - share))).sum(axis=-1, keepdims=True)
        spared = self.cases * np.log1p(-share)
        return np.asarray(lift + np.log(-np.expm1(-lift)) + spared - np.log(-np.expm1(spared)))
