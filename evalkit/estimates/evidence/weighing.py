"""The likelihood ratio of "this run is worse" to "it is unchanged", and what each expects next."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from evalkit.estimates.evidence.grid import ODDS, Floats, Ints, likelihood, normalised, rate_of
from evalkit.estimates.evidence.nights import NightNoise
from evalkit.estimates.evidence.shapes import KEPT, Groups
from evalkit.estimates.evidence.stories import Story

# How far a bad night lowers every case's log-odds. A good night counts as an ordinary one,
# so that cases which improved are never evidence against those which did not.
DIPS = np.r_[np.arange(0, 1, 0.04), np.arange(1, 3.01, 0.125)]
# Log likelihoods are smooth in the dip: they are worked out at these knots and interpolated.
KNOTS = np.array([0, 0.25, 0.7, 1.4, 2.3, 3])
TO_DIPS = np.vander(DIPS, len(KNOTS)) @ np.linalg.inv(np.vander(KNOTS))
TO_KNOTS = np.array([np.interp(DIPS, KNOTS, knot) for knot in np.eye(len(KNOTS))]).T
# Knots × (unhurt, then each size) × grid.
RUN_RATES = np.r_[1, KEPT][:, None] * rate_of(ODDS - KNOTS[:, None, None])
# A change may also make every case flakier: a dip like a bad night's, but deeper.
FLAKIER_WEIGHT = 0.22
FLAKIER_DIPS = np.array([1.0, 1.5, 2.4])
FLAKIER_SIZES = np.array([0.7, 0.22, 0.08])
FLAKIER_SPREAD = 0.1
# Keeps logarithms finite, and a ratio of two likelihoods within a float.
TINY = 1e-100


def dip_priors(noise: NightNoise) -> tuple[Floats, Floats]:
    """The chance of each dip for an unchanged run, and for one made flakier."""
    usual = noise.weights @ _on_dips(np.zeros(1), noise.spreads)
    spreads = np.hypot(np.sqrt(noise.weights @ noise.spreads**2), np.full(1, FLAKIER_SPREAD))
    return usual + TINY, FLAKIER_SIZES @ _on_dips(FLAKIER_DIPS, spreads) + TINY


def _on_dips(means: Floats, spreads: Floats) -> Floats:
    edges = np.r_[-np.inf, (DIPS[1:] + DIPS[:-1]) / 2, np.inf]
    return np.asarray(np.diff(ndtr((edges - means[:, None]) / spreads[:, None])))


@dataclass(frozen=True, slots=True)
class Account:
    """How one side, "unchanged" or "worse", explains the run: chances that together sum to one."""

    unhurt: Floats
    """Stories × knots: a dip alone."""
    hurt: Floats
    """Stories × knots × sizes × groups: a dip, and a group that lost passes."""
    log_likelihood: float

    @property
    def by_story(self) -> Floats:
        return np.asarray(self.unhurt.sum(axis=1) + self.hurt.sum(axis=(1, 2, 3)))


class Weighing:
    """One run's counts held against the stories of main. Axes run story, dip, size, then group or case."""

    def __init__(
        self,
        stories: Sequence[Story],
        dips: tuple[Floats, Floats],
        groups: Groups,
        passes: Ints,
        trials: Ints,
    ) -> None:
        self._groups = groups
        self._expected = np.stack([story.expected for story in stories], axis=-1)
        base = int(trials.max()) + 1
        distinct, self._index = np.unique(trials * base + passes, return_inverse=True)
        counts = distinct[:, None, None, None]
        self._likelihoods = likelihood(counts % base, counts // base, RUN_RATES) + TINY
        self._fits = self._average(self._likelihoods)
        self._ratios = self._fits[:, :, 1:] / self._fits[:, :, :1]

        chances = np.log([story.chance for story in stories])
        unhurt = np.log(self._fits[:, :, 0]).sum(axis=-1) @ TO_DIPS.T + chances[:, None]
        by_group = groups.log_ratios(self._ratios)
        hurt = (TO_DIPS @ by_group.reshape(*by_group.shape[:2], -1)).reshape(
            *unhurt.shape, *groups.prior.shape
        )
        usual, flakier = np.log(dips)
        hurt += (unhurt + usual)[..., None, None]
        none = np.zeros_like(groups.prior)
        suspected = np.array([none if story.suspected is None else story.suspected for story in stories])
        self.unchanged = _account(unhurt + usual, hurt, suspected[:, None])
        self.worse = _account(
            unhurt + flakier + np.log(FLAKIER_WEIGHT), hurt, (1 - FLAKIER_WEIGHT) * groups.prior
        )
        self.log_ratio = self.worse.log_likelihood - self.unchanged.log_likelihood

    @property
    def broad_share(self) -> float:
        """How much of "worse" is a fall in every case."""
        return float(self.worse.unhurt.sum() + (self.worse.hurt * self._groups.is_everyone).sum())

    def gains(self) -> Floats:
        """What one more trial of each case would tell: how far "worse" and "unchanged" disagree about it."""
        passing = self._average(self._likelihoods * RUN_RATES) / self._fits
        unhurt, hurt = passing[:, :, 0], passing[:, :, 1:]

        def forecast(dipped: Floats, groups: Floats) -> Floats:
            """Each case's chance of passing, from weights on a dip alone and on each group being hurt."""
            lost = (self._groups.hurt(groups, self._ratios) * (unhurt[:, :, None] - hurt)).sum(axis=(0, 1, 2))
            weights = dipped + groups.sum(axis=(2, 3))
            return np.asarray((np.tensordot(weights, unhurt) - lost) / weights.sum())

        expected = forecast(self.unchanged.unhurt, self.unchanged.hurt)
        # Drops in every case look like each other and like a bad night, so they share one forecast.
        broad = self.worse.hurt * self._groups.is_everyone
        gains = self.broad_share * _disagreement(expected, forecast(self.worse.unhurt, broad))
        # A drop in a few cases counts by itself: however unlikely, it is quickly settled.
        chances = self._groups.hurt(self.worse.hurt - broad, self._ratios).sum(axis=(0, 1))
        by_size = np.tensordot(normalised(self.worse.hurt.sum(axis=(2, 3)).ravel()), np.concatenate(hurt), 1)
        return np.asarray(gains + (chances * _disagreement(expected, by_size)).sum(axis=0))

    def blame(self) -> tuple[Floats, Floats]:
        """If the run is worse: each case's chance of being hurt, and its log ratio at the likely sizes."""
        chances = self._groups.hurt(self.worse.hurt, self._ratios)
        weights = normalised((chances + TINY).reshape(-1, self._groups.cases).T)
        own = (weights * np.log(self._ratios).reshape(-1, self._groups.cases).T).sum(axis=1)
        return chances.sum(axis=(0, 1, 2)), own

    def _average(self, values: Floats) -> Floats:
        """Average over the grid, by what each story expects of each case."""
        flat = values.reshape(len(values), -1, len(ODDS))
        averages = (flat[self._index] @ self._expected).T
        return np.ascontiguousarray(averages).reshape(len(averages), *RUN_RATES.shape[:2], -1)


def _disagreement(unchanged: Floats, worse: Floats) -> Floats:
    """The squared Hellinger distance of two chances of passing; none where "worse" expects more."""
    worse = np.clip(worse, 0, unchanged)
    return np.asarray(
        (np.sqrt(unchanged) - np.sqrt(worse)) ** 2 + (np.sqrt(1 - unchanged) - np.sqrt(1 - worse)) ** 2
    )


def _account(log_unhurt: Floats, log_hurt: Floats, hurt_prior: Floats) -> Account:
    log_hurt = log_hurt + np.log(hurt_prior + TINY**3)
    top = max(log_unhurt.max(), log_hurt.max())
    unhurt, hurt = (np.exp(np.maximum(logs - top, np.log(TINY))) for logs in (log_unhurt, log_hurt))
    total = unhurt.sum() + hurt.sum()
    stories, dips, *rest = hurt.shape
    hurt = (TO_KNOTS.T @ hurt.reshape(stories, dips, -1)).reshape(stories, len(KNOTS), *rest)
    return Account(unhurt @ TO_KNOTS / total, hurt / total, float(top + np.log(total)))
