"""Scores against a paired run, by betting. If the sides are alike, no bet on a pair's difference can gain."""

from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp

from evalkit.estimates.scores import constants as c
from evalkit.estimates.scores.samples import (
    TINY,
    Fall,
    Floats,
    Groups,
    ScoreEvidence,
    ScoreTest,
    bayes_factor_of,
    locate,
)

Differences = Sequence[Sequence[float]]
"""For each case, each pair's score less the base's, scaled to 0..1 with higher better."""


def weigh_pairs(scores: Sequence[Differences], kinds: Sequence[str]) -> ScoreTest:
    """The wealth of a fixed mixture of bets on a fall: a martingale, however the pairs were chosen."""
    return ScoreTest(
        tuple(_weigh(differences, kinds) for differences in scores), c.PAIRED_THRESHOLD, c.PAIRED_DOUBT
    )


def _weigh(differences: Differences, kinds: Sequence[str]) -> ScoreEvidence:
    pairs = np.array([len(own) for own in differences])
    if not pairs.any():
        return ScoreEvidence(0.0, Fall("diffuse", None, ()), pairs.astype(float), c.MOST_TRIALS)
    case = np.repeat(np.arange(len(kinds)), pairs)
    values = np.fromiter((value for own in differences for value in own), np.float64)
    # The payoff is odd in the difference, so its mean is zero where either sign is as likely.
    payoffs = np.tanh(-values / c.PAYOFF_SCALES[:, None])
    # Bets × cases, in logarithms.
    wealth = np.array(
        [np.bincount(case, np.log1p(stake * row), len(kinds)) for row in payoffs for stake in c.STAKES],
        dtype=float,
    )
    priors = np.tile(c.STAKE_PRIORS, len(c.PAYOFF_SCALES)).T
    on_all, on_kind, on_case = np.log(priors / priors.sum(axis=0) + TINY).T

    # The mixture is fixed before any pair is drawn, so it covers every case, paired yet or not.
    groups = Groups(kinds, np.ones(len(kinds), dtype=bool))
    stakes = np.array([on_all, *[on_kind] * (len(groups.kinds) - 1)]).T
    together = np.logaddexp.reduce(groups.total(wealth) + stakes) + np.log(2 / 3 * groups.prior)
    own = np.logaddexp.reduce(wealth + on_case[:, None])
    shares = 0.5 / len(kinds), c.SCATTERED_SHARE
    scattered = logsumexp([_scattered(own, share) for share in shares]) + np.log(1 / 3 / len(shares))

    shortfall = np.bincount(case, -values, len(kinds)) / np.sqrt(np.maximum(pairs, 1))
    if scattered > together.max():
        fall = locate("cases", None, pairs > 0, np.maximum(own, 0))
    else:
        group = int(together.argmax())
        kind = groups.kinds[group]
        fall = locate("kind" if kind else "diffuse", kind, groups.members(group) & (pairs > 0), shortfall)
    total = bayes_factor_of(np.logaddexp.reduce(np.r_[together, scattered]))
    return ScoreEvidence(total, fall, pairs.astype(float), c.MOST_TRIALS)


def _scattered(log_wealth: Floats, share: float) -> float:
    """The log wealth of betting on each case with this chance, given that at least one is bet on."""
    lift = max(float(np.logaddexp(0, log_wealth + np.log(share / (1 - share))).sum()), TINY)
    spared = len(log_wealth) * np.log1p(-share)
    return float(lift + np.log(-np.expm1(-lift)) + spared - np.log(-np.expm1(spared)))
