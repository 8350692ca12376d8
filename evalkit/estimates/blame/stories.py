"""The explanations of a fall that are weighed, and the variants that could tell them apart."""

from collections.abc import Collection, Iterable
from math import comb
from typing import Literal, NamedTuple

import numpy as np

from evalkit.estimates.blame.belief import Floats

Variant = frozenset[int]
"""The candidates that are applied to the old version."""
How = Literal["no story", "all well", "all broken", "adding", "either", "together"]


class Story(NamedTuple):
    culprits: frozenset[int]
    how: How = "adding"
    """With several culprits: each does part of the harm, each does all of it, or only all of them do any."""


_NOBODY: dict[How, float] = {"no story": 0.35, "all well": 0.05, "all broken": 0.15}
_SOMEBODY = 0.45
_MOST = 3
"""The culprits of one story. With more, some story fits any case that edits flip at random."""
_ONE_MORE = 0.03
"""The odds of a further culprit, for each way in which it could act."""


class Stories:
    """Every story with one culprit or none, and those that add a culprit to a story that has led.

    Args:
        any_subset: Any candidates can be applied, as edits can. Otherwise only the first few, as commits.
        unbuildable: Variants that cannot be tried. Candidates that no other variant parts count as one.
        drawn: Variants that have trials. They come first in `variants`.
    """

    def __init__(
        self,
        candidates: int,
        leaders: Collection[Story],
        unbuildable: Collection[Variant],
        drawn: Iterable[Variant],
        *,
        any_subset: bool,
    ) -> None:
        self._candidates, everything = candidates, frozenset(range(candidates))
        chain = [frozenset(range(length)) for length in range(candidates + 1)]
        singles = [frozenset([one]) for one in range(candidates)] if any_subset else []
        plain = [
            one for one in (*chain, *singles, *(everything - s for s in singles)) if one not in unbuildable
        ]
        parted: dict[bytes, list[int]] = {}
        for candidate, column in enumerate(self._matrix(plain).T):
            parted.setdefault(column.tobytes(), []).append(candidate)
        self.ranges = {members[0]: frozenset(members) for members in parted.values()}
        """The candidates that cannot be parted, by the first of them, which stands for all in a story."""

        led = [story.culprits for story in leaders if story.culprits <= self.ranges.keys()]
        ways: tuple[How, ...] = ("adding", "either", "together") if any_subset else ("adding",)
        # Without its parts, a story with one culprit too many would have no rival.
        parts = [*led, *(culprits - {one} for culprits in led for one in culprits if len(culprits) > 1)]
        wider = [
            part | {one} for part in parts for one in self.ranges if one not in part and len(part) < _MOST
        ]
        wider += [part for part in parts if len(part) > 1]
        self.all = [
            *(Story(frozenset(), how) for how in _NOBODY),
            *(Story(frozenset([one])) for one in self.ranges),
            *(Story(culprits, how) for culprits in dict.fromkeys(wider) for how in ways),
        ]
        self.prior = np.array([self._prior(story) for story in self.all])
        self.accused = self._matrix([story.culprits for story in self.all])
        """Stories × candidates."""

        for culprits in led if any_subset else ():
            whole = frozenset[int]().union(*(self.ranges[one] for one in culprits))
            plain += [variant for first in chain for variant in (first - whole, first | whole)]
        self.variants = [one for one in dict.fromkeys([*drawn, *plain]) if one not in unbuildable]
        self.levels = self._levels()
        """Stories × variants: 0 where the story says that the variant is well, and 1 where it is broken."""

    def _prior(self, story: Story) -> float:
        if not (size := len(story.culprits)):
            return _NOBODY[story.how]
        if size == 1:
            return _SOMEBODY * len(self.ranges[min(story.culprits)]) / self._candidates
        return _SOMEBODY * _ONE_MORE ** (size - 1) / comb(len(self.ranges), size)

    def _levels(self) -> Floats:
        share = (
            self.accused @ self._matrix(self.variants).T / np.maximum(self.accused.sum(axis=1), 1)[:, None]
        )
        how = np.array([story.how for story in self.all])[:, None]
        ways = [how == "all broken", how == "either", how == "together"]
        return np.select(ways, [1.0, np.ceil(share), np.floor(share)], share)

    def _matrix(self, sets: list[frozenset[int]]) -> Floats:
        matrix = np.zeros((len(sets), self._candidates))
        for row, members in zip(matrix, sets, strict=True):
            row[list(members)] = 1
        return matrix
