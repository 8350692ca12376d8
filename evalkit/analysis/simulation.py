"""Plays simulated histories and runs through the gates, and sums up how they fare."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil

import numpy as np
from numpy.typing import NDArray
from statsmodels.stats.proportion import proportion_confint
from statsmodels.stats.weightstats import DescrStatsW

from evalkit.analysis.plans import Estimate, Outlook, PlanMethod
from evalkit.core.config import Config
from evalkit.core.tally import is_under
from evalkit.estimates.evidence.reference import Reference, play_sequential
from evalkit.estimates.rates import rate_interval
from evalkit.estimates.staircase import WARM_UP, Staircase
from evalkit.estimates.worlds import Floats, Ints, World
from evalkit.gating.band import band_of, has_collapsed, is_under_floor
from evalkit.gating.checking import first_round_trials
from evalkit.gating.rules import holding

Mask = NDArray[np.bool_]

STAND_IN_KINDS = 5

Draw = Callable[[Ints], Ints]
"""Runs so many more trials of each case, and returns the passes of each."""

UNCHANGED_RUNS = 4
"""For each simulated history, since fitting one costs more than judging a run against it."""
HURT_RUNS = 2
"""Likewise, for each of the two shapes of drop."""


@dataclass(frozen=True)
class Scope:
    """Columns with one entry a case."""

    rows: Ints
    """Its column in the baseline."""
    kinds: tuple[str, ...]
    critical: Mask
    rates: Floats

    @property
    def size(self) -> int:
        return len(self.rows)

    def only(self, places: Sequence[int]) -> "Scope":
        at = list(places)
        return Scope(self.rows[at], tuple(self.kinds[p] for p in at), self.critical[at], self.rates[at])

    def doubled(self) -> "Scope":
        """With one more case like each. None of those is critical, which would add false alarms."""
        critical = np.concatenate([self.critical, np.zeros_like(self.critical)])
        return Scope(np.tile(self.rows, 2), self.kinds * 2, critical, np.tile(self.rates, 2))

    @cached_property
    def exposed(self) -> Mask:
        """The cases that a drop touches. One miss of a critical case fails, which would flatter a method."""
        return self.critical if self.critical.all() else ~self.critical

    @property
    def exposed_rate(self) -> float:
        """What the suite's rate would lose if those cases never passed."""
        return float(np.mean(self.rates * self.exposed))

    @property
    def has_kinds(self) -> bool:
        return len(self._exposed_kinds) > 1

    def one_kind(self, rng: np.random.Generator) -> Mask:
        """The exposed cases of a kind picked at random, or with no kinds a random fifth of them."""
        if self.has_kinds:
            return np.asarray(self.exposed & (self._kind_numbers == rng.choice(self._exposed_kinds)))
        places = np.flatnonzero(self.exposed)
        picked = rng.choice(places, ceil(len(places) / STAND_IN_KINDS), replace=False)
        return np.isin(np.arange(self.size), picked)

    @cached_property
    def _kind_numbers(self) -> Ints:
        return np.unique(self.kinds, return_inverse=True)[1]

    @cached_property
    def _exposed_kinds(self) -> Ints:
        return np.unique(self._kind_numbers[self.exposed])


@dataclass(frozen=True, slots=True)
class Ruling:
    reasons: list[str]
    """Empty on a pass."""
    calls: int


class Gates:
    """Each method, ready to judge runs against one history of `config.trials` a case and night."""

    def __init__(self, passes: Ints, scope: Scope, config: Config) -> None:
        self._config, self._critical = config, scope.critical
        self._nights, self._passes = len(passes), passes.sum(axis=0)
        self.trials = np.full(scope.size, config.trials)
        rates = passes / config.trials
        self._band = band_of(rates.mean(axis=1).tolist(), scope.size * config.trials, config.sigma)
        self._reference = Reference(passes, np.full_like(passes, config.trials), scope.kinds)
        self._first_round = first_round_trials(rates.mean(axis=0).tolist(), config)

    def judge(self, method: PlanMethod, passes: Ints, draw: Draw) -> Ruling:
        """Judge a run with these passes out of `trials`. `check` keeps only those of the critical cases."""
        if method == "check":
            return self._check(passes, draw)
        found = self._by_band(passes) if method == "band" else self._by_evidence(passes)
        return Ruling(self._own_failures(passes, self.trials) + found, int(self.trials.sum()))

    def _own_failures(self, passes: Ints, trials: Ints) -> list[str]:
        return holding(
            floor=is_under_floor(float(np.mean(passes / trials)), self._config.floor),
            critical=bool((passes < trials)[self._critical].any()),
        )

    def _by_band(self, passes: Ints) -> list[str]:
        trials = self._config.trials
        collapses = (
            has_collapsed(
                passes=0,
                fails=trials,
                baseline_passes=int(before),
                baseline_trials=self._nights * trials,
                baseline_runs=self._nights,
            )
            for before in self._passes[passes == 0]
        )
        rate = float(passes.mean()) / trials
        under = self._band is not None and is_under(rate, self._band.lower_limit)
        return holding(band=under, collapsed=any(collapses))

    def _by_evidence(self, passes: Ints) -> list[str]:
        return holding(evidence=self._reference.weigh(passes, self.trials, sequential=False).regressed)

    def _check(self, drawn: Ints, draw: Draw) -> Ruling:
        first = np.where(self._critical, self._config.trials, self._first_round)
        passes = np.where(self._critical, drawn, draw(first))
        if failures := self._own_failures(passes, first):
            return Ruling(failures, int(first.sum()))
        rounds: list[int] = []

        def draw_after_the_first(counts: Ints) -> Ints:
            rounds.append(int(counts.sum()))
            return passes if len(rounds) == 1 else draw(counts)

        evidence = play_sequential(
            self._reference,
            draw_after_the_first,
            min_trials=self._first_round,
            max_trials=self._config.max_trials,
            critical=self._critical,
            critical_trials=self._config.trials,
        )
        return Ruling(holding(evidence=evidence.regressed), sum(rounds))


def simulate(
    draw_world: Callable[[], World],
    scope: Scope,
    config: Config,
    methods: Sequence[PlanMethod],
    *,
    nights: int,
    simulations: int,
    rng: np.random.Generator,
) -> list[Outlook]:
    """Each method's outlook at `config.trials`. The nights are drawn anew, at that many trials too."""
    scorecards = [_Scorecard(method, scope, rng) for method in methods]
    warm_up = WARM_UP // HURT_RUNS
    for number in range(warm_up + ceil(simulations / UNCHANGED_RUNS)):
        world = draw_world()
        gates = Gates(rng.binomial(config.trials, world.nightly_rates(rng, nights)), scope, config)
        # Every method meets the same days and runs, so that the luck of the draw does not rank them.
        unchanged, spread, in_a_kind = (
            world.nightly_rates(rng, runs) for runs in (UNCHANGED_RUNS, HURT_RUNS, HURT_RUNS)
        )
        unchanged_passes = rng.binomial(config.trials, unchanged)
        for scorecard in scorecards:
            scorecard.play_hurt(gates, spread, in_a_kind)
            if number >= warm_up:
                scorecard.play_unchanged(gates, unchanged, unchanged_passes)
    return [scorecard.outlook(config.trials) for scorecard in scorecards]


class _Scorecard:
    """One method's results so far."""

    def __init__(self, method: PlanMethod, scope: Scope, rng: np.random.Generator) -> None:
        self._method, self._scope, self._rng = method, scope, rng
        self._by_history: list[list[Ruling]] = []
        self._spread, self._in_a_kind = Staircase(), Staircase()

    def play_unchanged(self, gates: Gates, days: Floats, passes: Ints) -> None:
        runs = zip(days, passes, strict=True)
        self._by_history.append([self._judge(gates, rates, drawn) for rates, drawn in runs])

    def play_hurt(self, gates: Gates, spread: Floats, in_a_kind: Floats) -> None:
        tries = [
            *((self._spread, rates, self._scope.exposed) for rates in spread),
            *((self._in_a_kind, rates, self._scope.one_kind(self._rng)) for rates in in_a_kind),
        ]
        for staircase, rates, hurt in tries:
            lowered = rates * (1 - staircase.loss * hurt)
            ruling = self._judge(gates, lowered, self._rng.binomial(gates.trials, lowered))
            staircase.record(caught=bool(ruling.reasons))

    def outlook(self, trials: int) -> Outlook:
        rulings = [ruling for history in self._by_history for ruling in history]
        reasons = Counter(reason for ruling in rulings for reason in ruling.reasons)
        return Outlook(
            method=self._method,
            trials=trials,
            false_alarms=_share([[bool(run.reasons) for run in history] for history in self._by_history]),
            false_alarms_by_reason={reason: times / len(rulings) for reason, times in reasons.most_common()},
            drop=_found(self._spread, self._scope.exposed_rate),
            kind_loss=_found(self._in_a_kind, 1),
            calls=_mean([[run.calls for run in history] for history in self._by_history]),
        )

    def _judge(self, gates: Gates, rates: Floats, passes: Ints) -> Ruling:
        return gates.judge(self._method, passes, lambda counts: self._rng.binomial(counts, rates))


def _share(by_history: list[list[bool]]) -> Estimate:
    """Runs against one history are alike, as the trials of one case are, so the same interval serves."""
    shares, runs = np.mean(by_history, axis=1), np.size(by_history)
    if not shares.any():
        return Estimate(0.0, (0.0, float(proportion_confint(0, runs, method="wilson")[1])))
    return Estimate(float(shares.mean()), rate_interval(shares.tolist(), runs))


def _mean(by_history: list[list[int]]) -> Estimate:
    sample = DescrStatsW(np.mean(by_history, axis=1))
    low, high = sample.tconfint_mean()
    return Estimate(float(sample.mean), (float(low), float(high)))


def _found(staircase: Staircase, scale: float) -> Estimate | None:
    if (found := staircase.estimate()) is None or not scale:
        return None
    loss, (low, high) = found
    return Estimate(loss * scale, (low * scale, high * scale))
