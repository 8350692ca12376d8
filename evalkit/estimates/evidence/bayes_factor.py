"""Equations (6) and (8): a run's Bayes factor of H1, "worse", to H0, "unchanged", and what to draw next.

A dip is −u, by which the run's night effect lowers every case's log-odds. A good night counts as a dip of
zero, so that cases which improved are never evidence against those which did not.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import erfc

import numpy as np

from evalkit.estimates.evidence import constants as c
from evalkit.estimates.evidence.change_points import Hypothesis
from evalkit.estimates.evidence.drops import DropPrior
from evalkit.estimates.evidence.grid import Floats, Ints, binomial_likelihood, expit, normalised
from evalkit.estimates.evidence.rates import NightEffects

# Dips × knots: polynomial interpolation takes log likelihoods out, and linear weights bring posteriors back.
TO_DIPS = np.vander(c.DIPS, len(c.DIP_KNOTS)) @ np.linalg.inv(np.vander(c.DIP_KNOTS))
TO_KNOTS = np.array([np.interp(c.DIPS, c.DIP_KNOTS, knot) for knot in np.eye(len(c.DIP_KNOTS))]).T
# Knots × (no drop, then each retention) × grid: the pass rate of equation (1).
RUN_RATES = np.r_[1, c.RETENTIONS][:, None] * expit(c.LOG_ODDS - c.DIP_KNOTS[:, None, None])


class RunPrior:
    """All that is known before the run: the hypotheses about main, and the priors of H0 and H1."""

    def __init__(self, hypotheses: Sequence[Hypothesis], nights: NightEffects, drops: DropPrior) -> None:
        self.drops = drops
        self.predictive = np.stack([hypothesis.predictive for hypothesis in hypotheses], axis=1)
        """Cases × hypotheses × grid."""
        self.log_hypotheses = np.log([hypothesis.posterior for hypothesis in hypotheses])
        self.log_usual_dips = np.log(nights.weights @ _normal_dips(np.zeros(1), nights.sds) + c.TINY)
        flakier = _normal_dips(c.FLAKIER_DIPS, np.sqrt([nights.variance]))
        self.log_flakier_dips = np.log(c.FLAKIER_SHARE * (c.FLAKIER_WEIGHTS @ flakier + c.TINY))
        none = np.zeros_like(drops.prior)
        self.h0_drops = np.array([[none if h.minor_drops is None else h.minor_drops] for h in hypotheses])
        self.h1_drops = (1 - c.FLAKIER_SHARE) * drops.prior


def _normal_dips(means: Floats, sds: Floats) -> Floats:
    """Normal distributions on the grid of dips, with their tails folded into its ends."""
    edges = np.r_[-np.inf, (c.DIPS[1:] + c.DIPS[:-1]) / 2, np.inf]
    z = (edges - means[:, None]) / sds[:, None]
    # Importing scipy for this one distribution function would slow every check.
    return np.asarray(np.diff(np.reshape([erfc(-one / 2**0.5) / 2 for one in z.ravel().tolist()], z.shape)))


@dataclass(frozen=True, slots=True)
class Posterior:
    """Within H0 or within H1, given the run. The two arrays together sum to one."""

    dip_only: Floats
    """Hypotheses × knots."""
    with_drop: Floats
    """Hypotheses × knots × retentions × groups."""
    log_marginal_likelihood: float

    @classmethod
    def of(cls, log_dip_only: Floats, log_with_drop: Floats, drop_prior: Floats) -> "Posterior":
        """From the logarithms of prior × likelihood at every dip, which lack only the drop's prior."""
        log_with_drop = log_with_drop + np.log(drop_prior + c.TINY**3)
        top = max(log_dip_only.max(), log_with_drop.max())
        dip_only, with_drop = (
            np.exp(np.maximum(logs - top, np.log(c.TINY))) for logs in (log_dip_only, log_with_drop)
        )
        total = dip_only.sum() + with_drop.sum()
        hypotheses, dips, *rest = with_drop.shape
        with_drop = (TO_KNOTS.T @ with_drop.reshape(hypotheses, dips, -1)).reshape(hypotheses, -1, *rest)
        return cls(dip_only @ TO_KNOTS / total, with_drop / total, float(top + np.log(total)))

    @property
    def by_hypothesis(self) -> Floats:
        return np.asarray(self.dip_only.sum(axis=1) + self.with_drop.sum(axis=(1, 2, 3)))


class BayesFactor:
    """Equation (6) for one run's counts. Axes run hypothesis, dip, retention, then group or case."""

    def __init__(self, prior: RunPrior, passes: Ints, trials: Ints) -> None:
        self._drops, self._predictive = prior.drops, prior.predictive
        base = int(trials.max()) + 1
        distinct, rows = np.unique(trials * base + passes, return_inverse=True)
        self._cases_by_count = np.split(np.argsort(rows, kind="stable"), np.bincount(rows).cumsum()[:-1])
        counts = distinct[:, None, None, None]
        self._likelihoods = binomial_likelihood(counts % base, counts // base, RUN_RATES) + c.TINY
        self._marginals = self._integrate(self._likelihoods)
        self._ratios = self._marginals[:, :, 1:] / self._marginals[:, :, :1]

        no_drop = np.log(self._marginals[:, :, 0]).sum(axis=-1) @ TO_DIPS.T + prior.log_hypotheses[:, None]
        usual_night = no_drop + prior.log_usual_dips
        at_knots = np.stack([self._drops.log_bayes_factors(ratios) for ratios in self._ratios])
        at_dips = TO_DIPS @ at_knots.reshape(*at_knots.shape[:2], -1)
        with_drop = at_dips.reshape(*no_drop.shape, *self._drops.prior.shape) + usual_night[..., None, None]
        self.h0 = Posterior.of(usual_night, with_drop, prior.h0_drops)
        self.h1 = Posterior.of(no_drop + prior.log_flakier_dips, with_drop, prior.h1_drops)

    @property
    def value(self) -> float:
        log_factor = self.h1.log_marginal_likelihood - self.h0.log_marginal_likelihood
        return float(np.exp(min(log_factor, np.log(c.MAX_BAYES_FACTOR))))

    @property
    def broad_share(self) -> float:
        """The posterior probability, within H1, of a fall in every case."""
        return float(self.h1.dip_only.sum() + self.h1.with_drop[..., -1].sum())

    def divergences(self) -> Floats:
        """D of equation (8): how far H1 and H0 disagree about each case's next trial."""
        passing = self._integrate(self._likelihoods * RUN_RATES) / self._marginals
        if_spared, if_affected = passing[:, :, 0], passing[:, :, 1:]
        h0, h1 = self.h0, self.h1
        # H0 holds no scattered drop.
        lost = np.einsum(
            "hdrc,hdrc->c", self._drops.affected_as_a_group(h0.with_drop), if_spared[:, :, None] - if_affected
        )
        unchanged = np.tensordot(h0.dip_only + h0.with_drop.sum(axis=(2, 3)), if_spared) - lost
        # Falls in every case look like each other and like a bad night, so they share one forecast.
        broad = np.tensordot(h1.dip_only, if_spared) + np.einsum(
            "hdr,hdrc->c", h1.with_drop[..., -1], if_affected
        )
        of_broad = self.broad_share * _hellinger(unchanged, broad / self.broad_share)
        # A drop in a few cases counts by itself: however improbable, it is quickly settled.
        narrow = self._drops.affected(h1.with_drop * (1 - self._drops.has_shape("diffuse")), self._ratios)
        dips = h1.with_drop.sum(axis=(2, 3))
        by_retention = np.einsum("hd,hdrc->rc", dips / dips.sum(), if_affected)
        of_narrow = narrow.sum(axis=(0, 1)) * _hellinger(unchanged, by_retention)
        return np.asarray(of_broad + of_narrow.sum(axis=0))

    def by_case(self) -> tuple[Floats, Floats]:
        """Within H1: each case's probability of being affected, and its mean log likelihood ratio if so."""
        affected = self._drops.affected(self.h1.with_drop, self._ratios).reshape(-1, self._drops.cases)
        weights = normalised(affected.T + c.TINY)
        return affected.sum(axis=0), (weights * np.log(self._ratios).reshape(affected.shape).T).sum(axis=1)

    def _integrate(self, by_count: Floats) -> Floats:
        """Average over the grid, by each hypothesis's predictive distribution for each case."""
        cases, hypotheses, grid = self._predictive.shape
        averages = np.empty((cases, hypotheses, RUN_RATES.size // grid))
        for values, own in zip(by_count, self._cases_by_count, strict=True):
            flat = self._predictive[own].reshape(-1, grid) @ values.reshape(-1, grid).T
            averages[own] = flat.reshape(len(own), hypotheses, -1)
        return np.ascontiguousarray(averages.transpose(1, 2, 0)).reshape(
            hypotheses, *RUN_RATES.shape[:2], cases
        )


def _hellinger(unchanged: Floats, worse: Floats) -> Floats:
    """Twice the squared Hellinger distance of two chances of passing; zero where H1 expects more."""
    worse = np.clip(worse, 0, unchanged)
    return np.asarray(
        (np.sqrt(unchanged) - np.sqrt(worse)) ** 2 + (np.sqrt(1 - unchanged) - np.sqrt(1 - worse)) ** 2
    )


def share_round(values: Floats, trials: Ints, budget: int) -> Ints:
    """Further trials for each case, from the value of its next one; all zeros where that is too little."""
    values = values / (1 + (trials / c.SATURATION_TRIALS) ** 2)
    if values.max() < c.MIN_TRIAL_VALUE:
        return np.zeros_like(trials)
    # List every trial that the round could hold. Each further one of a case is worth less than the last.
    room = np.maximum(trials // 2, c.MIN_CASE_STEP)
    cases = np.repeat(np.arange(len(trials)), room)
    earlier = np.arange(len(cases)) - np.repeat(room.cumsum() - room, room)
    listed = values[cases] / (1 + earlier / room[cases])
    size = min(budget, max(c.MIN_CASE_STEP, int(c.ROUND_GROWTH * trials.sum())))
    best = np.argsort(-listed, kind="stable")[:size]
    best = best[listed[best] >= max(c.NEAR_BEST * values.max(), c.MIN_TRIAL_VALUE / 2)]
    return np.bincount(cases[best], minlength=len(trials))
