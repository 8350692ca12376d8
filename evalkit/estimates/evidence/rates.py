"""Equations (1) to (3): what a history with no drop says of its noise and of each case's usual rate."""

from dataclasses import dataclass

import numpy as np

from evalkit.estimates.evidence import constants as c
from evalkit.estimates.evidence.grid import (
    Floats,
    Ints,
    beta,
    binomial_likelihood,
    blocks,
    expit,
    normal_kernel,
    normalised,
    softmax,
)
from evalkit.estimates.spells import Spell, ended_spell

CASE_KERNELS = np.array([normal_kernel(sd) for sd in c.CASE_SDS])
SWITCHING_KERNEL = normal_kernel(c.SWITCHING_CASE_SD)
VAGUE = beta(*c.VAGUE_BETA)
POPULATIONS = c.OUTLIER_SHARE * VAGUE + (1 - c.OUTLIER_SHARE) * np.array(
    [
        beta(mean * concentration, (1 - mean) * concentration)
        for mean in expit(c.POPULATION_MEANS)
        for concentration in c.POPULATION_CONCENTRATIONS
    ]
)


@dataclass(frozen=True, slots=True)
class NightEffects:
    """The night effects u of equation (1)."""

    past: Floats
    """Each past night's posterior mean."""
    weights: Floats
    sds: Floats
    """The next night's u is a mixture of normals, with these weights and SDs."""
    spell: Spell | None
    """Nights that are lower than any night effect explains, and that main has left behind."""

    @property
    def variance(self) -> float:
        return float(self.weights @ self.sds**2)


def fit_night_effects(passes: Ints, trials: Ints) -> NightEffects:
    """A normal random-effects model of the nights' estimates, with a posterior over its SD τ."""
    estimates, precision = _estimate_each_night(passes, trials)
    tau_squared = c.NIGHT_SDS[:, None] ** 2
    weights = precision / (1 + precision * tau_squared)
    total = weights.sum(axis=1) + 1  # a unit prior keeps the mean finite where no case ever varied
    residuals = estimates - (weights @ estimates / total)[:, None]
    deviance = (np.log1p(precision * tau_squared) + weights * residuals**2).sum(axis=1) + np.log(total)
    posterior = softmax(np.log(c.NIGHT_SD_WEIGHTS) - deviance / 2)
    # The next night is held against an average of past ones, which has noise of its own.
    nights = max(1, int(trials.any(axis=1).sum()))
    spell = ended_spell(estimates[:, None], weights[0][:, None])
    return NightEffects(
        posterior @ (tau_squared * weights * residuals),
        posterior,
        c.NIGHT_SDS * np.sqrt(1 + 1 / nights),
        spell,
    )


def _estimate_each_night(passes: Ints, trials: Ints) -> tuple[Floats, Floats]:
    """Each night's u and its precision, by one Newton step from the cases' pooled rates."""
    rates = passes.sum(axis=0) / np.maximum(trials.sum(axis=0), 1)
    information = (trials * rates * (1 - rates)).sum(axis=1) + 1e-9
    estimates = (passes - trials * rates).sum(axis=1) / information
    return np.clip(estimates, -c.MAX_NIGHT_EFFECT, c.MAX_NIGHT_EFFECT), information


class Likelihood:
    """Equation (1) as a function of θ, worked out once for all cases that share a night's counts."""

    def __init__(self, passes: Ints, trials: Ints, night_effects: NightEffects) -> None:
        base = int(trials.max()) + 1
        keys = (np.arange(len(trials))[:, None] * base + trials) * base + passes
        distinct, rows = np.unique(keys, return_inverse=True)
        self.rows: Ints = rows.reshape(trials.shape)
        """Nights × cases: the row of `table` for each."""
        self.seen = trials > 0
        self._passes, self._trials = distinct[:, None] % base, distinct[:, None] // base % base
        self._rates = expit(c.LOG_ODDS + night_effects.past[distinct // base**2, None])

    def table(self, case_kernel: Floats, retention: float = 1) -> Floats:
        """Distinct counts × grid, with the case effect integrated out."""
        given_effect = binomial_likelihood(self._passes, self._trials, retention * self._rates)
        return given_effect @ case_kernel.mT + c.MIN_LIKELIHOOD


@dataclass(frozen=True, slots=True)
class CaseRates:
    """Each case's posterior for θ (cases × grid), if it is stationary (2) and if it is switching (3)."""

    case_kernel: Floats
    """Adds a case effect, averaged over the posterior of σ."""
    stationary: Floats
    switching: Floats
    switching_midway: Floats
    """As `switching` stood halfway through the history."""
    switching_log_odds: Floats


def fit_case_rates(history: Likelihood, without_drop: Likelihood | None = None) -> CaseRates:
    """Empirical Bayes: G and σ come from the whole suite, or from `without_drop` where it is given."""
    switching, midway, log_switching = _filter_switching(history)
    if without_drop is None:
        population, case_kernel = _fit_population(history, log_switching)
    else:
        population, case_kernel = _fit_population(without_drop, _filter_switching(without_drop)[2])
    table = np.log(history.table(case_kernel))
    logs = np.asarray(sum(table[night] for night in history.rows))
    top = logs.max(axis=1)
    likelihood = np.exp(logs - top[:, None])
    first_pass = normalised(likelihood * population)
    # In thousands of cases a slight misfit of the beta would pass for a drop, so the cases correct it. Each
    # one's prior leaves that case out, so that its own nights count once.
    joint = likelihood * normalised(c.POPULATION_WEIGHT * population + first_pass.sum(axis=0) - first_pass)
    log_odds = log_switching - top - np.log(joint.sum(axis=1))
    return CaseRates(case_kernel, normalised(joint), switching, midway, log_odds)


def _fit_population(history: Likelihood, log_switching: Floats) -> tuple[Floats, Floats]:
    """The posterior means of G and of the case effect's kernel, over every pair of candidates."""
    table = np.log(history.table(CASE_KERNELS))
    log_posterior = np.log(c.CASE_SD_WEIGHTS)[:, None] + np.zeros(len(POPULATIONS))
    for block in blocks(len(log_switching)):
        logs = table[:, history.rows[:, block]].sum(axis=1)
        top = np.maximum(logs.max(axis=(0, 2)), log_switching[block])[:, None]
        marginals = np.exp(logs - top) @ POPULATIONS.T + np.exp(log_switching[block, None] - top)
        log_posterior += np.log(marginals + 1e-300).sum(axis=1)
    posterior = softmax(log_posterior.ravel()).reshape(log_posterior.shape)
    return posterior.sum(axis=0) @ POPULATIONS, np.tensordot(posterior.sum(axis=1), CASE_KERNELS, axes=1)


def _filter_switching(history: Likelihood) -> tuple[Floats, Floats, Floats]:
    """The forward algorithm for (3): θ at the end, θ halfway, and log(prior odds × marginal likelihood)."""
    nights, cases = history.rows.shape
    table = history.table(SWITCHING_KERNEL)
    posterior = midway = np.tile(VAGUE, (cases, 1))
    log_marginal = np.full(cases, np.log(c.SWITCHING_SHARE / (1 - c.SWITCHING_SHARE)))
    for night, rows in enumerate(history.rows):
        posterior = ((1 - c.SWITCH_CHANCE) * posterior + c.SWITCH_CHANCE * VAGUE) * table[rows]
        marginal = posterior.sum(axis=1)
        posterior /= marginal[:, None]
        log_marginal += np.log(marginal)
        if night < nights / 2:
            midway = posterior
    return posterior, midway, log_marginal
