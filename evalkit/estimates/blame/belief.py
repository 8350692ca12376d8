"""How likely each story of a fall is, given the trials so far, and which trials would tell most.

A story gives each variant a level: 0 where it is well, 1 where it is broken. The cases that follow the story
share two unknown rates, one at each level. Any case may instead be steady at a rate of its own, or be
borderline, so no single case can force a name.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaln, entr, expit, logit, softmax

Floats = NDArray[np.float64]

_WELL = {0.995: 0.42, 0.96: 0.32, 0.88: 0.16, 0.75: 0.07, 0.55: 0.03}
"""The rate before the fall, with its prior. Cases that are seen to fall mostly used to pass."""
_KEPT = {0.01: 0.32, 0.12: 0.15, 0.3: 0.2, 0.5: 0.17, 0.7: 0.16}
"""The share of its passes that a broken variant keeps, with its prior."""
_BEFORE = np.repeat(list(_WELL), len(_KEPT))
_AFTER = np.outer(list(_WELL), list(_KEPT)).ravel()
_RATES_PRIOR = np.log(np.outer(list(_WELL.values()), list(_KEPT.values())).ravel())

_FOLLOWS = 0.75
_OWN = np.array([0.35, 0.35, 0.2, 0.1])
"""A case that follows no story is steady. Or it is borderline: it is flipped by any edit, is flipped by one,
or is erratic, with a rate of its own on every variant. Without that last, the least bad story would win."""
_OWN_AS_WRITTEN = np.array([0.99, 0.008, 1e-9, 0.002])
"""The same, for a case that cannot be reworded. Only many variants can then show that it is borderline, and
with a few it is judged as written, as the gate judges it."""
_LITERAL, _LITERAL_RATE = 0.03, 0.005
"""The share of cases that every variant fails in other words, and which are therefore judged as written."""
_SHAPE = 0.5
"""Of the beta prior on a rate that is a case's own."""
_FLIPPING = ((0.97, 0.85), (0.93, 0.55), (0.8, 0.3), (0.67, 0.67), (0.65, 0.05), (0.45, 0.2), (0.2, 0.02))
_WAVERING = ((0.67, 0.67), (0.75, 0.4))
_TIPPING = np.array(
    [[(0.99, kept), (0.03, tipped)] for kept, tipped in _FLIPPING]
    + [[(0.99, kept), (0.55, tipped)] for kept, tipped in _WAVERING]
)
"""Sorts of borderline case × (kept, tipped) × (as written, reworded): its rate on a variant. As written it
nearly always passes until it is tipped. Reworded, it is unsure either way."""
_TIPPED_SHARES = np.array([0.15, 0.5])[:, None, None, None]
"""Where any edit flips a case, the share of variants on which it is tipped."""


class Belief:
    """The posterior over stories.

    Args:
        levels: Stories × variants. The first story is that no case follows any, and its row is not read.
        prior: Each story's weight.
        good: Variants × cases × (as written, reworded): how many trials went well.
        bad: How many did not.
        rewordable: For each case, whether it may be asked in other words.
    """

    def __init__(
        self, levels: Floats, prior: Floats, good: Floats, bad: Floats, rewordable: NDArray[np.bool_]
    ) -> None:
        pooled = good.sum(axis=(0, 2)), bad.sum(axis=(0, 2))
        self._steady = _own_rate(*pooled)
        fits = _borderline_fits(good, bad)
        kept, lost = np.log1p(-_TIPPED_SHARES) + fits[:, 0], np.log(_TIPPED_SHARES) + fits[:, 1]
        scattered = np.logaddexp(kept, lost).sum(axis=2) - np.log(len(_TIPPED_SHARES) * len(_TIPPING))
        self._scattered = softmax(scattered, axis=(0, 1))
        tipped = (1 - levels) @ fits[:, 0] + levels @ fits[:, 1]
        tipped += np.log(prior / prior.sum() / len(_TIPPING))[:, None]
        self._tipped = softmax(tipped, axis=(0, 1))
        shares = np.where(rewordable, _OWN[:, None], _OWN_AS_WRITTEN[:, None])
        each_kind = [
            _own_fit(*pooled),
            np.logaddexp.reduce(scattered, axis=(0, 1)),
            np.logaddexp.reduce(tipped, axis=(0, 1)),
            _own_fit(good, bad).sum(axis=(0, 2)),
        ]
        kinds = np.log(shares) + each_kind
        self._kinds, alone = softmax(kinds, axis=0), np.logaddexp.reduce(kinds, axis=0)
        own = np.log1p(-_FOLLOWS) + alone
        follows, literal = _following(levels, good, bad)
        each = np.logaddexp(follows, own)  # stories × rates × cases
        # A story that no case follows is the first story, so each of the others needs one case at least.
        some = -np.expm1(np.minimum((own - each).sum(axis=2), -1e-300))
        joint = each.sum(axis=2) + np.log(some) + _RATES_PRIOR - np.log1p(-((1 - _FOLLOWS) ** len(own)))
        evidence = np.logaddexp.reduce(joint, axis=1)
        evidence[0] = alone.sum()
        self.posterior: Floats = softmax(evidence + np.log(prior))

        weights = softmax(joint, axis=1)[..., None] * np.minimum(np.exp(follows - each) / some[..., None], 1)
        weights[0] = 0
        self.follows: Floats = weights.sum(axis=1)
        """Stories × cases: the chance that the case follows the story, if the story is true."""
        self.borderline: Floats = (1 - self._kinds[0]) * (self.posterior @ (1 - self.follows))
        """For each case, the chance that it is borderline."""
        # What following a story adds to a trial's chance, at each level: stories × cases × wordings.
        heeded = np.stack([weights, weights * (1 - literal)], axis=-1)
        self._well, self._broken = (np.einsum("srcw,r->scw", heeded, rate) for rate in (_BEFORE, _AFTER))

    def information(self, levels: Floats, good: Floats, bad: Floats) -> Floats:
        """Variants × cases × wordings: what one more trial there is expected to tell about the story."""
        steady, scattered, tipped, erratic = self._kinds[:, :, None]
        fits = _borderline_fits(good, bad)
        is_tipped = expit(logit(_TIPPED_SHARES) + fits[:, 1] - fits[:, 0])
        own = (
            steady * self._steady[:, None]
            + scattered
            * _borderline_rates(
                self._scattered.sum(0), np.einsum("qkc,qkvc->kvc", self._scattered, is_tipped)
            )
            + tipped * _borderline_rates(self._tipped.sum(1), levels.T @ self._tipped)
            + erratic * _own_rate(good, bad)
        )
        alive = self.posterior > 1e-4 * self.posterior.max()
        weights, level = self.posterior[alive] / self.posterior[alive].sum(), levels[alive, :, None, None]
        chance = (1 - level) * self._well[alive, None] + level * self._broken[alive, None]
        chance += (1 - self.follows[alive])[:, None, :, None] * own
        gain: Floats = _entropy(np.tensordot(weights, chance, 1)) - np.tensordot(weights, _entropy(chance), 1)
        return np.maximum(gain, 1e-12)


def _following(levels: Floats, good: Floats, bad: Floats) -> tuple[Floats, Floats]:
    """Stories × rates × cases: the log weight of following the story, and the chance that it is literal."""
    rates = _BEFORE[:, None] + levels[:, None, :] * (_AFTER - _BEFORE)[:, None]
    passing, failing = np.log(rates), np.log1p(-rates)
    written, reworded = (passing @ good[..., w] + failing @ bad[..., w] for w in (0, 1))
    lost = good[..., 1].sum(axis=0) * np.log(_LITERAL_RATE) + np.log(_LITERAL)
    either = np.logaddexp(reworded + np.log1p(-_LITERAL), lost)
    return np.log(_FOLLOWS) + written + either, np.exp(lost - either)


def _own_rate(good: Floats, bad: Floats) -> Floats:
    return (good + _SHAPE) / (good + bad + 2 * _SHAPE)


def _own_fit(good: Floats, bad: Floats) -> Floats:
    """The log likelihood of these trials, at one rate that is not known."""
    return np.asarray(betaln(good + _SHAPE, bad + _SHAPE) - betaln(_SHAPE, _SHAPE))


def _borderline_fits(good: Floats, bad: Floats) -> Floats:
    """Sorts × (kept, tipped) × variants × cases: the log likelihood of a borderline case's trials."""
    logs = np.log([_TIPPING, 1 - _TIPPING])
    return np.asarray(np.einsum("oktw,ovcw->ktvc", logs, np.array([good, bad])))


def _borderline_rates(sorts: Floats, tipped: Floats) -> Floats:
    """Variants × cases × wordings, from the chance of each sort, and of that sort and a tipped variant."""
    usual, fall = sorts.T @ _TIPPING[:, 0], _TIPPING[:, 0] - _TIPPING[:, 1]
    return np.asarray(usual - np.einsum("kvc,kw->vcw", tipped, fall))


def _entropy(chance: Floats) -> Floats:
    chance = np.clip(chance, 0, 1)
    return np.asarray(entr(chance) + entr(1 - chance))
