"""Equations (7) and (9): a suite's history, fitted once, and what follows from it for a run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from evalkit.estimates.evidence import constants as c
from evalkit.estimates.evidence.bayes_factor import BayesFactor, RunPrior, share_round
from evalkit.estimates.evidence.change_points import Inherited, find_inherited, fit_history
from evalkit.estimates.evidence.drops import DropPrior, Shape
from evalkit.estimates.evidence.grid import RATES, Floats, Ints, Mask


@dataclass(frozen=True, slots=True)
class Evidence:
    """What a run's counts say."""

    ratio: float
    """The Bayes factor: how many times as likely the counts are if the agent is worse than if unchanged."""
    threshold: float
    regressed: bool
    shape: Shape
    kind: str | None
    carriers: tuple[int, ...]
    """The cases that carry the evidence, strongest first; empty on a pass."""
    inherited: Inherited | None
    weights: tuple[float, ...] = ()
    """For each case, the log likelihood ratio of its being affected to its being spared; 0 with no counts."""


class Reference:
    """What a suite's history expects of an unchanged run.

    Args:
        passes: Nights × cases, oldest night first, at least three nights.
        trials: The graded trials, likewise. A case with none gives no evidence and is never drawn.
        kinds: One label a case, "" for none.
        excuse_inherited: Whether a drop that main already shows counts as unchanged. Without the excuse,
            a drop counts against each run until it fills more than half of the history.
    """

    def __init__(
        self, passes: ArrayLike, trials: ArrayLike, kinds: Sequence[str], *, excuse_inherited: bool = True
    ) -> None:
        passes, trials = _counts(passes, trials, (*np.shape(trials)[:1], len(kinds)))
        if len(trials) < c.MIN_NIGHTS:
            raise ValueError(f"a reference needs at least {c.MIN_NIGHTS} nights, not {len(trials)}")
        self.cases = len(kinds)
        self._known = np.flatnonzero(trials.any(axis=0))
        self._history = passes[:, self._known], trials[:, self._known]
        # A case's last result stands as the newest night's. Else any drop could be main's own, begun on
        # the nights that lacked the case, and no run could tell enough against that.
        self._last_seen = len(trials) - 1 - (self._history[1][::-1] > 0).argmax(axis=0)
        last = self._last_seen, np.arange(self._known.size)
        for counts in self._history:
            counts[last], counts[-1] = counts[-1].copy(), counts[last]
        self._latest: tuple[bytes, BayesFactor] | None = None
        if self._known.size:
            self._drops = DropPrior([kinds[case] for case in self._known.tolist()])
            self._hypotheses, self._nights = fit_history(*self._history, self._drops, excuse=excuse_inherited)
            if spell := self._nights.spell:
                # The night effects have absorbed it, where a drop should have.
                for counts in self._history:
                    counts[spell.nights] = 0
                self._hypotheses, self._nights = fit_history(
                    *self._history, self._drops, excuse=excuse_inherited
                )
            self._prior = RunPrior(self._hypotheses, self._nights, self._drops)

    @property
    def expected_rates(self) -> Floats:
        """Each case's chance of passing in an unchanged run; NaN for a case with no history."""
        rates = np.full(self.cases, np.nan)
        if self._known.size:
            rates[self._known] = self._hypotheses[0].predictive @ RATES
        return rates

    def bayes_factor(self, passes: ArrayLike, trials: ArrayLike, *, sequential: bool) -> float:
        """The `ratio` that `weigh` gives, without the work of explaining it."""
        run = self._known_counts(passes, trials)
        return self._discounted(self._factor(*run), sequential=sequential) if run[1].any() else 1.0

    def has_regressed(self, passes: ArrayLike, trials: ArrayLike, *, sequential: bool) -> bool:
        return self.bayes_factor(passes, trials, sequential=sequential) >= _threshold(sequential)

    def weigh(self, passes: ArrayLike, trials: ArrayLike, *, sequential: bool) -> Evidence:
        """Weigh a run by its final counts, one a case; `sequential` says that `next_draws` chose them."""
        threshold = _threshold(sequential)
        run = self._known_counts(passes, trials)
        if not run[1].any():
            return Evidence(1.0, threshold, False, "diffuse", None, (), None, (0.0,) * self.cases)
        factor = self._factor(*run)
        ratio = self._discounted(factor, sequential=sequential)
        regressed = self.has_regressed(passes, trials, sequential=sequential)
        shape, kind = self._likeliest_shape(factor)
        affected, weights = np.zeros((2, self.cases))
        affected[self._known], weights[self._known] = factor.by_case()
        carriers: tuple[int, ...] = ()
        if regressed:
            likely = (affected >= min(0.5, affected.max() / 2)) | (shape == "diffuse")
            rows = self._below_expected(factor, *run)
            carriers = tuple(sorted(rows[likely[rows]].tolist(), key=lambda case: -weights[case]))
        inherited = self._inherited(factor, run)
        return Evidence(
            ratio, threshold, regressed, shape, kind, carriers, inherited, tuple(weights.tolist())
        )

    def next_draws(self, passes: ArrayLike, trials: ArrayLike, *, budget: int, drawable: ArrayLike) -> Ints:
        """Further trials for each case, at most `budget` in all and only where `drawable`. Zeros: stop."""
        counts = np.zeros(self.cases, dtype=np.int64)
        passes, trials = self._known_counts(passes, trials)
        if budget <= 0 or not self._known.size:
            return counts
        factor = self._factor(passes, trials)
        if self._discounted(factor, sequential=True) < _threshold(sequential=True):
            # Undiscounted, or a thin history would stop the draws before a real fall could show.
            values = factor.value * factor.divergences() * np.asarray(drawable, dtype=bool)[self._known]
            counts[self._known] = share_round(values, trials, budget)
        return counts

    def draw_until_decided(
        self,
        passes: Ints,
        trials: Ints,
        draw: Callable[[Ints], ArrayLike],
        *,
        max_trials: int,
        drawable: Mask,
    ) -> tuple[Ints, Ints]:
        """The final passes and trials, from those of the first round. See `play_sequential`."""
        while True:
            budget = max_trials * self.cases - int(trials.sum())
            counts = self.next_draws(passes, trials, budget=budget, drawable=drawable)
            if not counts.any():
                return passes, trials
            passes, trials = passes + np.asarray(draw(counts)), trials + counts

    def unseen_drop(self, trials: ArrayLike, *, max_trials: int | None = None) -> float | None:
        """The smallest drop in the mean rate, spread evenly over the cases, caught four times in five.

        Args:
            trials: Those of a finished run, or with `max_trials` those of `check`'s first round.
            max_trials: `check`'s budget, as a mean per case.

        Returns:
            None where even the loss of every pass is caught less often.
        """
        _, trials = self._known_counts(trials, trials)
        if not trials.any():
            return None
        if max_trials is None:
            loss = self._visible_loss(trials, "fixed")
        else:
            budget = np.maximum(trials, max_trials * (trials > 0))
            loss = max(self._visible_loss(trials, "first round"), self._visible_loss(budget, "budget"))
        rates = self._hypotheses[0].predictive[trials > 0] @ RATES
        return float(loss * rates.mean()) if loss <= 1 else None

    def _visible_loss(self, trials: Ints, stage: str) -> float:
        """Equation (9): the least share of passes whose loss is far enough from any night effect."""
        predictive = self._hypotheses[0].predictive
        p = predictive @ RATES
        rho = c.UNSEEN_CASE_SHARE * (predictive @ RATES**2 - p**2) / (p * (1 - p))
        n = trials / (1 + (trials - 1) * rho)
        w = self._discount(sequential=stage == "budget")
        power = c.UNSEEN_DISCOUNT_POWER * max(1, c.UNSEEN_AMPLE_CASES / len(p)) ** 0.5
        night_variance = c.UNSEEN_NIGHT_SHARE[stage] * self._nights.variance / w**power
        losses = np.geomspace(0.002, 1, 48)
        # Arcsines give each case's rate a variance of one: d is how far a loss moves it, and g a unit dip.
        d = 2 * np.sqrt(n) * (np.arcsin(np.sqrt(p)) - np.arcsin(np.sqrt(p * (1 - losses[:, None]))))
        g = np.sqrt(n * p * (1 - p))
        z = np.sqrt((d**2).sum(axis=1) - (d @ g) ** 2 / (g @ g + 1 / night_variance))
        return c.UNSEEN_MARGIN + float(
            np.interp(c.UNSEEN_Z[stage], np.maximum.accumulate(z), losses, right=np.inf)
        )

    def _known_counts(self, passes: ArrayLike, trials: ArrayLike) -> tuple[Ints, Ints]:
        passes, trials = _counts(passes, trials, (self.cases,))
        return passes[self._known], trials[self._known]

    def _factor(self, passes: Ints, trials: Ints) -> BayesFactor:
        """The counts that ended the draws are the next to be weighed, so the latest is kept."""
        key = passes.tobytes() + trials.tobytes()
        if self._latest is None or self._latest[0] != key:
            self._latest = key, BayesFactor(self._prior, passes, trials)
        return self._latest[1]

    def _discounted(self, factor: BayesFactor, *, sequential: bool) -> float:
        """Equation (7): where the history is thin, only the share w of a fall in every case counts."""
        return factor.value * (1 - (1 - self._discount(sequential=sequential)) * factor.broad_share)

    def _discount(self, *, sequential: bool) -> float:
        trials = self._history[1]
        by_nights = (trials.any(axis=1).sum() / c.AMPLE_NIGHTS) ** (
            c.SEQUENTIAL_DISCOUNT_POWER if sequential else 1
        )
        return float(min(1, by_nights, trials.sum(axis=0).mean() / c.AMPLE_TRIALS))

    def _likeliest_shape(self, factor: BayesFactor) -> tuple[Shape, str | None]:
        by_group = factor.h1.with_drop.sum(axis=(0, 1, 2))
        by_group[-1] += factor.h1.dip_only.sum()
        return self._drops.likeliest(by_group)

    def _below_expected(self, factor: BayesFactor, passes: Ints, trials: Ints) -> Ints:
        expected = self._hypotheses[int(factor.h0.by_hypothesis.argmax())].predictive @ RATES
        return np.asarray(self._known[passes < expected * trials])

    def _inherited(self, factor: BayesFactor, run: tuple[Ints, Ints]) -> Inherited | None:
        posterior = factor.h1 if factor.value >= c.FIXED_THRESHOLD else factor.h0
        found = find_inherited(self._hypotheses, posterior.by_hypothesis, self._history, run)
        if found is None:
            return None
        since = min(found.since, int(self._last_seen[list(found.cases)].max()))
        return Inherited(tuple(self._known[list(found.cases)].tolist()), found.kind, since)


def play_sequential(
    reference: Reference,
    draw: Callable[[Ints], ArrayLike],
    *,
    min_trials: int = 3,
    max_trials: int = 30,
    critical: ArrayLike = False,
    critical_trials: int = 5,
) -> Evidence:
    """Draw round after round until the evidence decides or the budget is spent.

    Args:
        reference: The fitted history.
        draw: Runs so many more trials of each case, and returns the passes of each.
        min_trials: The first round, for each case.
        max_trials: The budget, as a mean per case.
        critical: A mask of the cases that are drawn in the first round alone.
        critical_trials: How often those are drawn.
    """
    drawable = ~np.broadcast_to(np.asarray(critical, dtype=bool), reference.cases)
    first = np.where(drawable, min_trials, critical_trials)
    counts = reference.draw_until_decided(
        np.asarray(draw(first)), first, draw, max_trials=max_trials, drawable=drawable
    )
    return reference.weigh(*counts, sequential=True)


def _threshold(sequential: bool) -> float:
    return c.SEQUENTIAL_THRESHOLD if sequential else c.FIXED_THRESHOLD


def _counts(passes: ArrayLike, trials: ArrayLike, shape: tuple[int, ...]) -> tuple[Ints, Ints]:
    passes, trials = np.asarray(passes, dtype=np.int64), np.asarray(trials, dtype=np.int64)
    if passes.shape != shape or trials.shape != shape:
        raise ValueError(f"passes and trials must have shape {shape}, not {passes.shape} and {trials.shape}")
    if ((passes < 0) | (passes > trials)).any():
        raise ValueError("passes must lie between zero and trials")
    return passes, trials
