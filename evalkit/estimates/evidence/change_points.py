"""Equation (5): main may have had a drop, from one change point to another or to its newest night."""

from dataclasses import dataclass

import numpy as np

from evalkit.estimates.evidence import constants as c
from evalkit.estimates.evidence.drops import DropPrior
from evalkit.estimates.evidence.grid import (
    RATES,
    Floats,
    Ints,
    Mask,
    blocks,
    expit,
    normalised,
    retention_kernel,
    softmax,
)
from evalkit.estimates.evidence.rates import (
    CaseRates,
    Likelihood,
    NightEffects,
    fit_case_rates,
    fit_night_effects,
)

# An ongoing drop is excused halfway to the next retention, or the gap between two would pass for a new drop.
EXCUSED = [retention_kernel(r) for r in (c.RETENTIONS + np.r_[c.RETENTIONS[1:], 0]) / 2]


@dataclass(frozen=True, slots=True)
class Hypothesis:
    """One hypothesis h about the history: no drop, or one drop over some nights."""

    posterior: float
    predictive: Floats
    """Cases × grid: θ + e in a run that is unchanged."""
    switching: Floats
    """Each case's probability of being a switching case."""
    affected: Floats
    """Each case's probability of being in the drop."""
    nights: range = range(0)
    kind: str | None = None
    minor_drops: Floats | None = None
    """With no drop, retentions × groups: the odds of ongoing drops too improbable to be hypotheses.

    Each is slight, but on a thin history they add up, and without them a bad night is blamed on the run.
    """


def fit_history(
    passes: Ints, trials: Ints, drops: DropPrior, *, excuse: bool
) -> tuple[list[Hypothesis], NightEffects]:
    """The most probable hypotheses, best first, and the night effects."""
    night_effects = fit_night_effects(passes, trials)
    history = Likelihood(passes, trials, night_effects)
    hypotheses = _ChangePoints(history, fit_case_rates(history), drops, excuse).hypotheses()
    best = hypotheses[0]
    in_drop = np.outer(np.isin(np.arange(len(trials)), best.nights), best.affected > 0.5)
    changed = in_drop | (best.switching > 0.5)
    if changed.any():
        # A real drop passes for noise, which would blunt the test: fit the noise again without it.
        rest = passes * ~changed, trials * ~changed
        night_effects = fit_night_effects(*rest)
        history = Likelihood(passes, trials, night_effects)
        rates = fit_case_rates(history, Likelihood(*rest, night_effects))
        hypotheses = _ChangePoints(history, rates, drops, excuse).hypotheses()
    return hypotheses, night_effects


class _ChangePoints:
    """The posterior over (span of nights, retention, group), and the hypotheses that sum it up."""

    def __init__(self, history: Likelihood, rates: CaseRates, drops: DropPrior, excuse: bool) -> None:
        self.rates, self.drops, self.excuse = rates, drops, excuse
        self.rows, self.nights, self.seen = history.rows, len(history.rows), history.seen
        self.points = np.unique(np.maximum(self.nights - c.CHANGE_POINT_AGES, 0))
        no_drop = history.table(rates.case_kernel)
        self.night_ratios = np.stack([history.table(rates.case_kernel, r) / no_drop for r in c.RETENTIONS])
        """Retentions × distinct counts × grid: one night's likelihood with a drop, over that without."""
        log_odds = np.clip(rates.switching_log_odds, -c.MAX_LOG_ODDS, c.MAX_LOG_ODDS)
        self.switching, self.stationary = expit(log_odds), expit(-log_odds)

    def hypotheses(self) -> list[Hypothesis]:
        first, last = np.triu_indices(len(self.points), 1)
        partial = self.points[last] - self.points[first] < self.nights  # a drop on every night is no drop
        first, last = first[partial], last[partial]
        starts, stops = self.points[first], self.points[last]
        ongoing = stops == self.nights
        prior_odds = np.where(ongoing, c.ONGOING_ODDS / (self.nights - starts), c.ENDED_ODDS / len(starts))
        ratios = self._span_ratios(first, last)
        logs = np.stack([self.drops.log_bayes_factors(span) for span in ratios])
        logs += np.log(prior_odds[:, None, None] * self.drops.prior + 1e-300)
        posterior = softmax(np.r_[logs.ravel(), 0])[:-1].reshape(logs.shape)

        # Drops that differ only in their dates predict much the same, so the likeliest stands for all.
        pooled = np.stack([posterior[~ongoing].sum(axis=0), posterior[ongoing].sum(axis=0)])
        # Pooling loses which scattered cases fell, and another few must not be excused in their place.
        minor = pooled[1] * (1 - self.drops.has_shape("cases")) * self.excuse
        hypotheses = []
        for place in np.argsort(-pooled, axis=None)[: c.MAX_HYPOTHESES]:
            if pooled.flat[place] < c.MIN_POSTERIOR:
                break
            is_ongoing, size, group = map(int, np.unravel_index(place, pooled.shape))
            span = np.argmax(posterior[:, size, group] * (ongoing == is_ongoing))
            nights = range(starts[span], stops[span])
            hypotheses.append(self._drop(pooled.flat[place], nights, size, group, ratios[span, size]))
            if is_ongoing:
                minor[size, group] = 0
        no_drop = 1 - posterior.sum()
        if no_drop >= c.MIN_POSTERIOR or not hypotheses:
            hypotheses.append(self._no_drop(max(no_drop, c.MIN_POSTERIOR), minor))
        return sorted(hypotheses, key=lambda hypothesis: -hypothesis.posterior)

    def _span_ratios(self, first: Ints, last: Ints) -> Floats:
        """Spans × retentions × cases: the marginal likelihood with a drop between two points, over none."""
        ratios = np.empty((len(first), len(c.RETENTIONS), self.drops.cases))
        for block in blocks(self.drops.cases):
            posterior, rows = self.rates.stationary[block], self.rows[:, block]
            for size, night_ratios in enumerate(self.night_ratios):
                up_to = np.ones((len(self.points), *posterior.shape))
                for point in range(1, len(self.points)):
                    between = night_ratios[rows[self.points[point - 1] : self.points[point]]]
                    np.multiply(up_to[point - 1], between.prod(axis=0), out=up_to[point])
                with np.errstate(
                    over="ignore"
                ):  # only where the first point is the later, which is never read
                    pairs = (posterior / up_to).transpose(1, 0, 2) @ up_to.transpose(1, 2, 0)
                ratios[:, size, block] = pairs[:, first, last].T
        # A switching case explains its own falls.
        ratios *= self.stationary
        ratios += self.switching
        return ratios

    def _no_drop(self, posterior: float, minor: Floats) -> Hypothesis:
        predictive = self._predictive(self.rates.stationary @ self.rates.case_kernel, self.switching)
        nobody = np.zeros_like(self.switching)
        return Hypothesis(posterior, predictive, self.switching, nobody, minor_drops=minor / posterior)

    def _drop(self, posterior: float, nights: range, size: int, group: int, ratios: Floats) -> Hypothesis:
        rates = self.rates
        in_group = np.minimum(self.drops.affected(np.eye(1, len(self.drops.shapes), group)[0], ratios), 1)
        span_ratio = self.night_ratios[size][self.rows[nights.start : nights.stop]].prod(axis=0)
        if_affected = normalised(rates.stationary * span_ratio + 1e-300) @ rates.case_kernel
        if nights.stop == self.nights:
            # By each case's own nights: one that is new, or newly accepted, has had no better days.
            fills_half = self.seen[nights.start :].sum(axis=0) > self.seen.sum(axis=0) / 2
            excused = (fills_half | self.excuse)[:, None]
            if_affected = np.where(excused, if_affected @ EXCUSED[size], if_affected)
        affected = in_group * np.maximum(1 - self.switching / ratios, 0)
        spared = (1 - in_group) * self.stationary
        switching = np.maximum(1 - affected - spared, 0)
        mixed = affected[:, None] * if_affected + spared[:, None] * (rates.stationary @ rates.case_kernel)
        predictive = self._predictive(normalised(mixed + 1e-300), switching)
        return Hypothesis(posterior, predictive, switching, affected, nights, self.drops.kinds[group])

    def _predictive(self, if_stationary: Floats, switching: Floats) -> Floats:
        latest, midway = self.rates.switching, self.rates.switching_midway
        if not self.excuse:
            latest = np.where((latest @ RATES < midway @ RATES)[:, None], midway, latest)
        return (1 - switching[:, None]) * if_stationary + switching[:, None] * (
            latest @ self.rates.case_kernel
        )


@dataclass(frozen=True, slots=True)
class Inherited:
    """A drop that main's newest night still shows, and that the run shares."""

    cases: tuple[int, ...]
    kind: str | None
    since: int
    """The index of the night on which it began."""


def find_inherited(
    hypotheses: list[Hypothesis], posterior: Floats, history: tuple[Ints, Ints], run: tuple[Ints, Ints]
) -> Inherited | None:
    """Name the drop, given each hypothesis's posterior after this run. Counts are (passes, trials)."""
    passes, trials = history
    ongoing = np.array([hypothesis.nights.stop == len(trials) for hypothesis in hypotheses])
    # A case that was never seen before the drop is hard, and has not fallen.
    down = ongoing[:, None] * [h.affected * trials[: h.nights.start].any(axis=0) for h in hypotheses]
    best = int((ongoing * posterior).argmax())
    likeliest, members = hypotheses[best], down[best] > 0.5
    # A case's fall may be its own under one hypothesis and part of a group's under another.
    fell = posterior @ (down + np.array([h.switching for h in hypotheses]))
    if not members.any() and fell.max() <= c.NAMING_POSTERIOR:
        return None

    def pooled(counts: tuple[Ints, Ints], cases: Mask | Ints) -> tuple[Ints, Ints]:
        return counts[0][..., cases].sum(axis=-1, keepdims=True), counts[1][..., cases].sum(
            axis=-1, keepdims=True
        )

    group_is_down = _Falls(*pooled(history, members)).still_down(*pooled(run, members))[0]
    falls = _Falls(passes, trials)
    loss = (falls.before - falls.after) * (run[1] > 0)
    together = members & group_is_down & (ongoing @ posterior > c.NAMING_POSTERIOR)
    alone = (fell > c.NAMING_POSTERIOR) & falls.still_down(*run) & (loss >= c.NAMING_LOSS)
    if not group_is_down:
        # Of a group that has recovered, some cases miss by chance: the run itself must show the fall.
        alone &= ~members | (expit(falls.log_likelihood_ratio(*run)) > c.NAMING_POSTERIOR)
    named = np.flatnonzero(alone | (together & (loss > 0)))
    if not named.size:
        return None
    order = named[np.argsort(-loss[named], kind="stable")]
    since = _Falls(*pooled(history, named)).change_point[0]
    return Inherited(tuple(order.tolist()), likeliest.kind if together.any() else None, int(since))


class _Falls:
    """For each column of counts: the maximum-likelihood change point of a fall, and the rates around it."""

    def __init__(self, passes: Ints, trials: Ints) -> None:
        columns = np.arange(trials.shape[1])
        early = passes.cumsum(axis=0)[:-1], trials.cumsum(axis=0)[:-1]
        late = passes.sum(axis=0) - early[0], trials.sum(axis=0) - early[1]
        before, after = (hits / np.maximum(total, 1) for hits, total in (early, late))
        is_fall = (after < before) & (trials[1:] > 0)
        fit = _log_likelihood(*early, before) + _log_likelihood(*late, after)
        best = np.where(is_fall, fit, -np.inf).argmax(axis=0), columns
        self.change_point: Ints = best[0] + 1
        self.before: Floats = before[best]
        self.after: Floats = np.where(is_fall, after, before)[best]
        self._jeffreys = [(hits[best] + 0.5) / (total[best] + 1) for hits, total in (early, late)]
        self._newest = passes[-1], trials[-1]  # `Reference` has put each case's last result there

    def still_down(self, run_passes: Ints, run_trials: Ints) -> Mask:
        """Whether the newest night and the run both show the fall."""
        line = self.before - c.STILL_DOWN_SHARE * (self.before - self.after)
        passes, trials = self._newest
        return np.asarray(
            (self.after < self.before) & (passes < line * trials) & (run_passes < line * run_trials)
        )

    def log_likelihood_ratio(self, run_passes: Ints, run_trials: Ints) -> Floats:
        """Of the run at the rate since the fall, against the rate before it."""
        before, after = (_log_likelihood(run_passes, run_trials, rate) for rate in self._jeffreys)
        return np.asarray(np.clip(after - before, -c.MAX_LOG_ODDS, c.MAX_LOG_ODDS))


def _log_likelihood(passes: Ints, trials: Ints, rate: Floats) -> Floats:
    return np.asarray(passes * np.log(rate + c.TINY) + (trials - passes) * np.log(1 - rate + c.TINY))
