"""A Bayesian model of likely regressions. It picks the cases and the stakes, and so sets the power alone.

Arrays run state × effect × case. A state is one candidate for the base's rates today, and an effect is one
way in which a case's rate may fall.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import betainc, expit, logit

from evalkit.estimates.evidence import DropPrior, Shape
from evalkit.estimates.evidence.grid import Floats, Ints, normalised
from evalkit.estimates.paired import constants as c

TINY = 1e-100
"""Keeps logarithms finite, and a ratio of two likelihoods within a float."""
RATES: Floats = expit(c.LOG_ODDS)
# Row 0 is the base's rate, and each further row is the change's under one effect.
AFFECTED: Floats = np.vstack([RATES, np.outer(c.KEPT, RATES), expit(c.LOG_ODDS - c.SHIFTS[:, None])])


def log_sum(logs: Floats) -> float:
    top = logs.max()
    return float(top + np.log(np.exp(logs - top).sum()))


def _beta(mean: float, strength: float) -> Floats:
    edges = np.r_[0, expit((c.LOG_ODDS[1:] + c.LOG_ODDS[:-1]) / 2), 1]
    return np.diff(betainc(mean * strength, (1 - mean) * strength, edges))


def _moved(log_odds: Floats, spread: float) -> Floats:
    """Row g: where on the grid a case lands that moves to `log_odds[g]`, with normal noise."""
    ends = np.clip(log_odds, c.LOG_ODDS[0], c.LOG_ODDS[-1])
    return normalised(np.exp(-0.5 * ((ends[:, None] - c.LOG_ODDS) / spread) ** 2))


BROAD = _beta(*c.BROAD_BETA)
SUITES = c.ODD_SHARE * BROAD + (1 - c.ODD_SHARE) * np.array(
    [_beta(mean, strength) for mean in c.SUITE_MEANS for strength in c.SUITE_STRENGTHS]
)
SWINGS = np.array([_moved(c.LOG_ODDS, spread) for spread in c.SWINGS])
DAYS = np.array([_moved(logit(kept * expit(c.LOG_ODDS - dip)), c.SWINGS[0]) for dip, kept in c.DAYS])


def likelihood(passes: Ints, trials: Ints, rates: Floats) -> Floats:
    """The binomial likelihood of each count at each rate, over that of the best possible rate."""
    seen = np.clip(passes / np.maximum(trials, 1), 1e-12, 1 - 1e-12)
    best = passes * np.log(seen) + (trials - passes) * np.log1p(-seen)
    logs = np.multiply.outer(passes, np.log(rates)) + np.multiply.outer(trials - passes, np.log1p(-rates))
    return np.asarray(np.exp(logs - best.reshape(best.shape + (1,) * rates.ndim)))


@dataclass(frozen=True, slots=True)
class Prior:
    """What the base's rates may be today."""

    states: Floats
    """The chance of each state."""
    rates: Floats
    """Cases × grid × states. One row serves all cases where nothing tells them apart."""


UNINFORMED = Prior(normalised(np.ones(len(SUITES))), SUITES.T[None])
"""With no history, a state is a distribution from which the suite's rates are drawn."""


def prior_from(passes: Ints, trials: Ints) -> Prior:
    """With a history (nights × cases), a state is a sort of day: usual, a little off, or bad."""
    nightly = likelihood(passes, trials, RATES)
    fits = np.array([(nightly @ swing.T + c.LEAST_LIKELIHOOD) for swing in SWINGS])
    logs = np.log(fits).sum(axis=1)
    fits = np.exp(logs - logs.max(axis=(0, 2), keepdims=True))
    scores = np.log(fits @ SUITES.T + TINY).sum(axis=1)
    posterior = np.exp(scores - log_sum(scores))
    swing = int(posterior.sum(axis=1).argmax())
    usual = normalised(fits[swing] * (posterior.sum(axis=0) @ SUITES) + TINY) @ SWINGS[swing]
    today = (1 - c.MOVED_SHARE) * usual + c.MOVED_SHARE * BROAD
    return Prior(normalised(c.DAY_PRIOR), (today @ DAYS).transpose(1, 2, 0))


def drop_prior(kinds: Sequence[str]) -> DropPrior:
    """The evidence method's groups of cases, with this model's effects."""
    return DropPrior(
        kinds, {shape: weight * normalised(c.EFFECT_PRIOR[shape]) for shape, weight in c.SHAPE_PRIOR.items()}
    )


def log_weights(drops: DropPrior, ratios: Floats) -> Floats:
    """Prior × Bayes factor of each effect and group, from each case's likelihood ratio of hurt to unhurt."""
    return np.asarray(drops.log_bayes_factors(ratios) + np.log(drops.prior + TINY**3))


@dataclass(frozen=True, slots=True)
class Counts:
    """Each side's passes and graded trials, one entry a case."""

    passes: Ints
    trials: Ints
    base_passes: Ints
    base_trials: Ints

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(
            self.passes + other.passes,
            self.trials + other.trials,
            self.base_passes + other.base_passes,
            self.base_trials + other.base_trials,
        )

    @classmethod
    def of(cls, cases: int, rows: Ints, change: Floats, base: Floats) -> "Counts":
        """From one entry a draw: its case's row, and 1 for a pass, 0 for a fail or NaN on each side."""
        chosen = (change == 1, ~np.isnan(change), base == 1, ~np.isnan(base))
        return cls(*(np.bincount(rows[mask], minlength=cases) for mask in chosen))

    def likelihoods(self) -> Floats:
        """Cases × (no effect, then each effect) × grid."""
        base = likelihood(self.base_passes, self.base_trials, RATES)
        return base[:, None] * likelihood(self.passes, self.trials, AFFECTED) + TINY


class Posterior:
    """The model after some trials: what it believes, what it would stake, and what a draw is worth."""

    def __init__(self, prior: Prior, drops: DropPrior, counts: Counts) -> None:
        self._drops, self.counts = drops, counts
        likelihoods = counts.likelihoods()

        def average(values: Floats) -> Floats:
            return np.ascontiguousarray((values @ prior.rates).T)

        marginal = average(likelihoods)
        self._passing = average(likelihoods * AFFECTED) / marginal
        self._only_base = average(likelihoods[:, 1:] * (RATES * (1 - AFFECTED[1:]))) / marginal[:, 1:]
        self._only_change = average(likelihoods[:, 1:] * ((1 - RATES) * AFFECTED[1:])) / marginal[:, 1:]
        edge = (self._only_base - self._only_change) / (self._only_base + self._only_change)
        self._stakes = np.clip(edge, 0, c.LARGEST_STAKE)  # Kelly's stake is the edge
        self._ratios = marginal[:, 1:] / marginal[:, :1]

        self._log_states = np.log(prior.states) + np.log(marginal[:, 0]).sum(axis=-1)
        logs = self._log_weights(self._ratios)
        self._log_worse = log_sum(logs)
        log_alike = log_sum(self._log_states)
        self._alike = np.exp(self._log_states - log_alike)
        self.chance_worse = float(expit(self._log_worse - log_alike + logit(c.CHANCE_WORSE)))
        self._groups = np.exp(logs - self._log_worse)
        self._hurt = drops.affected(self._groups, self._ratios)

    def log_payoff(self, only_base: Ints, only_change: Ints) -> float:
        """What a round's disagreeing pairs multiply the wealth by.

        Each hypothesis stakes a share s of its money on the base, so that a pair pays 1 + s or 1 − s. On a
        fair coin that averages one, and so does any mixture of products of such bets.
        """
        logs = only_base * np.log1p(self._stakes) + only_change * np.log1p(-self._stakes)
        paid = np.exp(np.clip(np.log(self._ratios) + logs, 2 * np.log(TINY), -2 * np.log(TINY)))
        return log_sum(self._log_weights(paid)) - self._log_worse

    def worth_of_pairs(self) -> Floats:
        """The expected growth of the log wealth from one more pair of each case."""
        growth = self._only_base * np.log1p(self._stakes) + self._only_change * np.log1p(-self._stakes)
        return np.asarray(self.chance_worse * (self._hurt * growth).sum(axis=(0, 1)))

    def worth_of_singles(self) -> Floats:
        """What one more trial of the change alone would tell, on the same scale."""
        hurt = self._hurt.sum(axis=0) + TINY
        usual = self._alike @ self._passing[:, 0]
        lower = np.minimum((self._hurt * self._passing[:, 1:]).sum(axis=0) / hurt, usual)
        hellinger = (np.sqrt(usual) - np.sqrt(lower)) ** 2 + (np.sqrt(1 - usual) - np.sqrt(1 - lower)) ** 2
        return np.asarray(self.chance_worse * (hurt * 2 * hellinger).sum(axis=0))

    def blame(self) -> tuple[Shape, str | None, Floats]:
        """If the change is worse: the likeliest shape and kind, and each case's chance of being hurt."""
        return *self._drops.likeliest(self._groups.sum(axis=(0, 1))), self._hurt.sum(axis=(0, 1))

    def _log_weights(self, ratios: Floats) -> Floats:
        return np.asarray(log_weights(self._drops, ratios) + self._log_states[:, None, None])
