"""Equation (4): which cases a drop may affect and by how much, in the run being judged or on main."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal, get_args

import numpy as np

from evalkit.estimates.evidence import constants as c
from evalkit.estimates.evidence.grid import Floats, normalised

Shape = Literal["cases", "kind", "diffuse"]
BY_SHAPE: Mapping[Shape, Floats] = {
    shape: c.SHAPE_WEIGHTS[shape] * normalised(c.RETENTION_WEIGHTS[shape]) for shape in get_args(Shape)
}


class DropPrior:
    """The prior over drops. Its groups are scattered cases at each share, then each kind, then all cases.

    `by_shape` weighs each size of drop for each shape; by default the sizes are `RETENTIONS`.
    The methods take `ratios`: along the last axis, each case's likelihood if affected over that if not.
    """

    def __init__(self, kinds: Sequence[str], by_shape: Mapping[Shape, Floats] | None = None) -> None:
        by_shape = by_shape or BY_SHAPE
        self.cases = len(kinds)
        self._shares = np.array([c.FEW_CASES / max(self.cases, 1), c.SCATTERED_SHARE])
        members = defaultdict(list)
        for case, kind in enumerate(kinds):
            members[kind].append(case)
        # A kind of one case, or of every case, is one of the other shapes already.
        groups = {kind: own for kind, own in members.items() if kind and 1 < len(own) < self.cases}
        self._by_kind = np.array([case for own in groups.values() for case in own], dtype=np.int64)
        self._kind_sizes = np.array([len(own) for own in groups.values()], dtype=np.int64)

        self.kinds: list[str | None] = [*[None] * len(self._shares), *groups, None]
        self.shapes: list[Shape] = ["cases"] * len(self._shares)
        self.shapes += ["kind"] * len(groups)
        self.shapes += ["diffuse"]
        self._group_of_case = np.full(self.cases, len(self.shapes) - 1)
        self._group_of_case[self._by_kind] = len(self._shares) + np.repeat(
            np.arange(len(groups)), self._kind_sizes
        )
        within_shape = np.r_[c.SCATTERED_WEIGHTS, self._kind_sizes / max(len(self._by_kind), 1), 1]
        prior = np.array([by_shape[shape] for shape in self.shapes]).T * within_shape
        self.prior: Floats = prior / prior.sum()
        """Sizes × groups."""

    def has_shape(self, shape: Shape) -> Floats:
        """One for each group of this shape, and zero for the others."""
        return np.asarray(np.array(self.shapes) == shape, dtype=float)

    def likeliest(self, weights: Floats) -> tuple[Shape, str | None]:
        """The shape with the most weight, given a weight on each group, and its heaviest kind if any."""
        shape = max(dict.fromkeys(self.shapes), key=lambda one: weights @ self.has_shape(one))
        return shape, self.kinds[int(np.argmax(weights * self.has_shape(shape)))]

    def log_bayes_factors(self, ratios: Floats) -> Floats:
        """For each group (last axis): a drop in it, against no drop."""
        logs = np.log(ratios)
        scattered = [self._log_scattered(ratios, share) for share in self._shares]
        starts = self._kind_sizes.cumsum() - self._kind_sizes
        kinds = np.add.reduceat(logs.take(self._by_kind, axis=-1), starts, axis=-1)
        return np.concatenate([*scattered, kinds, logs.sum(axis=-1, keepdims=True)], axis=-1)

    def affected(self, weights: Floats, ratios: Floats) -> Floats:
        """Each case's posterior probability of being affected, given a weight on each group (last axis)."""
        chance = self.affected_as_a_group(weights)
        for group, share in enumerate(self._shares):
            odds = ratios * (share / (1 - share))
            any_affected = -np.expm1(-np.log1p(odds).sum(axis=-1, keepdims=True))
            chance = chance + weights[..., group, None] / any_affected * (odds / (1 + odds))
        return chance

    def affected_as_a_group(self, weights: Floats) -> Floats:
        """The part of `affected` that comes from a drop in the case's kind or in every case."""
        with_everyone = weights + weights[..., -1:]
        with_everyone[..., -1] = weights[..., -1]
        return with_everyone.take(self._group_of_case, axis=-1)

    def _log_scattered(self, ratios: Floats, share: float) -> Floats:
        """log of [Π(1 − s + s·ratio) − (1 − s)ⁿ] / [1 − (1 − s)ⁿ]: at least one case is affected."""
        lift = np.log1p(ratios * (share / (1 - share))).sum(axis=-1, keepdims=True)
        log_none = self.cases * np.log1p(-share)
        return np.asarray(lift + np.log(-np.expm1(-lift)) + log_none - np.log(-np.expm1(log_none)))
