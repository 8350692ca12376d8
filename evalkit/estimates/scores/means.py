"""The test on means: a normal model of each night's mean residual, over all cases and in each kind."""

from dataclasses import dataclass

import numpy as np

from evalkit.estimates.scores import constants as c
from evalkit.estimates.scores.samples import TINY, Floats, Groups, Mask, Sample
from evalkit.estimates.spells import Spell, ended_spell


class Residuals:
    """Each night and case's distance from the case's usual score, with the variance that chance gives it."""

    def __init__(self, sample: Sample, correlation: float) -> None:
        counts = sample.counts
        self.seen: Mask = (counts > 0) & ((counts > 0).sum(axis=0) > 1)
        spread = sample.value - sample.usual[sample.case]
        squares, cubes = (sample.total(spread**power).sum(axis=0) for power in (2, 3))
        freedom = np.maximum(counts.sum(axis=0) - 1, 0)
        pooled = max(squares.sum() / max(freedom.sum(), 1), c.LEAST_DEVIATION**2)
        self.deviation = float(np.sqrt(pooled))
        """Of one trial about its case's mean."""
        own = squares / np.maximum(freedom, 1)
        variance = c.VARIANCE_SHRINKAGE * pooled + (1 - c.VARIANCE_SHRINKAGE) * own
        design = correlation + (1 - correlation) / np.maximum(counts, 1)
        self.precision: Floats = self.seen / (variance * design)
        usual = (self.precision * sample.means).sum(axis=0) / (self.precision.sum(axis=0) + TINY)
        self.values: Floats = self.seen * (sample.means - usual)
        self.third_moment: Floats = cubes / np.maximum(freedom, 1) * design**2

    @property
    def standardised(self) -> Floats:
        """The run's residuals, in standard errors."""
        return np.asarray(self.values[-1] * np.sqrt(self.precision[-1]))


class NightMeans:
    """Each group's mean residual on each night. Arrays run: the nights' spread, night, group."""

    def __init__(self, residuals: Residuals, groups: Groups) -> None:
        self._deviation = residuals.deviation
        precision = groups.total(residuals.precision) + TINY
        self._mean = mean = groups.total(residuals.precision * residuals.values) / precision
        variance = 1 / precision
        # A change that moves cases both ways, as a new prompt does, makes the run's mean less certain.
        about_group = residuals.values[-1] - mean[-1, groups.of_case]
        freedom = max(residuals.seen[-1].sum() - len(groups.kinds), 1)
        variance[-1] *= max(1, (residuals.precision[-1] * about_group**2).sum() / freedom)
        # Rare, deep lapses give a mean a long lower tail: widen it as Bernstein's inequality does.
        third_cumulant = groups.total(residuals.precision**3 * residuals.third_moment) / precision**3
        variance += np.minimum(third_cumulant, 0) * precision * np.minimum(mean, 0) / 3
        self._weights = 1 / (variance + (self._deviation * c.NIGHT_SPREADS[:, None, None]) ** 2)

    def step_log_factors(self) -> Floats:
        """Nights × groups: the log Bayes factor of a lasting fall that begins on that night, against none."""
        weights = self._weights
        gaps, log_likelihood = _fit_level(self._mean, weights)
        later, score = (values[:, ::-1].cumsum(axis=1)[:, ::-1] for values in (weights, weights * gaps))
        information = later * (1 - later / weights.sum(axis=1, keepdims=True))
        log_likelihood[:, 1:] = log_likelihood[:, 1:].sum(axis=1, keepdims=True)  # kinds share one spread
        unit = self._deviation * np.maximum(1, c.NIGHT_SPREADS / c.CALM_SPREAD)
        sizes = np.outer(c.FALL_SIZES, unit)[..., None, None]
        prior = np.array([c.FALL_PRIOR_ALL, *[c.FALL_PRIOR_KIND] * (gaps.shape[-1] - 1)]).T
        logs = _log_posterior(log_likelihood)[:, None] - sizes * score - sizes**2 * information / 2
        logs += np.log(prior / prior.sum(axis=0) + TINY)[:, None, None]
        top = logs.max(axis=(0, 1))
        return np.asarray(top + np.log(np.exp(logs - top).sum(axis=(0, 1))))

    def ended_spell(self) -> Spell | None:
        return ended_spell(self._mean[:-1], self._weights[0, :-1])

    def chance_calm(self) -> float:
        """The posterior probability that past nights differ little, as a whole and kind by kind."""
        _, by_group = _fit_level(self._mean[:-1], self._weights[:, :-1])
        logs = np.c_[by_group[:, 0], by_group[:, 1:].sum(axis=1)][:, : by_group.shape[1]]
        return float(np.exp(_log_posterior(logs))[c.NIGHT_SPREADS <= c.CALM_SPREAD].sum(axis=0).min())


def without_ended_spell(sample: Sample, groups: Groups) -> tuple[Sample, range]:
    """Less a group's low nights that main has left behind, and which those are. Each case keeps a night."""
    spell = NightMeans(Residuals(sample, sample.correlation), groups).ended_spell()
    if spell is None:
        return sample, range(0)
    low = np.isin(np.arange(sample.shape[0]), spell.nights)
    elsewhere = sample.counts[:-1][~low[:-1]].any(axis=0)
    return sample.where(~np.outer(low, groups.members(spell.series) & elsewhere)), spell.nights


def _fit_level(means: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The nights' gaps from one level, and the log likelihood with that level integrated out."""
    total = weights.sum(axis=1, keepdims=True)
    gaps = means - (weights * means).sum(axis=1, keepdims=True) / total
    return gaps, 0.5 * ((np.log(weights) - weights * gaps**2).sum(axis=1) - np.log(total[:, 0]))


def _log_posterior(log_likelihood: Floats) -> Floats:
    """Over the nights' spread, for each group."""
    logs = log_likelihood + np.log(c.NIGHT_SPREAD_PRIOR)[:, None]
    return np.asarray(logs - np.logaddexp.reduce(logs))


@dataclass(frozen=True, slots=True)
class MeanEvidence:
    log_bayes_factor: float
    group: int
    """The group in which the run most likely fell."""
    change_point: tuple[int, int] | None
    """The night and the group of a fall that main surely shows already."""
    chance_calm: float


def weigh_means(sample: Sample, groups: Groups, *, excuse_inherited: bool) -> MeanEvidence:
    """Weigh a fall that begins with the run, averaging over whether main had a change point before it."""
    whole = NightMeans(Residuals(sample, sample.correlation), groups)
    steps = whole.step_log_factors() + np.log(groups.prior)
    past = len(steps) - 1
    ages = past - np.arange(past)
    allowed = (ages < past) & (excuse_inherited | (ages > past / 2))
    change_points = np.where(
        allowed[:, None], steps[:-1] + np.log(c.CHANGE_POINT_ODDS / ages)[:, None], -np.inf
    )
    log_odds = np.logaddexp.reduce(change_points, axis=None)
    night, group = (int(index) for index in np.unravel_index(change_points.argmax(), change_points.shape))
    # The likeliest change point stands for them all. Given it, its cases' earlier nights say nothing.
    outdated = np.outer(np.arange(len(steps)) < night, groups.members(group))
    since = NightMeans(Residuals(sample.where(~outdated), sample.correlation), groups)
    further = since.step_log_factors()[-1] + np.log(groups.prior)
    by_group = np.logaddexp(steps[-1], log_odds + further) - np.logaddexp(0, log_odds)
    # A new fall also favours a change point just before it, so the change point must beat that too.
    sure = log_odds - np.logaddexp(0, np.logaddexp.reduce(steps[-1])) > np.log(c.SURE / (1 - c.SURE))
    ample = min(1, sample.counts[:-1].any(axis=1).sum() / c.AMPLE_NIGHTS)
    powers = [c.ALL_CASES_POWER if kind is None else 1 for kind in groups.kinds]
    return MeanEvidence(
        log_bayes_factor=float(np.logaddexp.reduce(by_group + np.log(ample) * np.array(powers))),
        group=int(by_group.argmax()),
        change_point=(night, group) if sure else None,
        chance_calm=(since if sure else whole).chance_calm(),
    )
