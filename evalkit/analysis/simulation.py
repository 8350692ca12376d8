"""Plays simulated histories and runs through the gate's own rules, and sums up how each method fares."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil

import numpy as np
from numpy.typing import NDArray
from statsmodels.stats.proportion import proportion_confint
from statsmodels.stats.weightstats import DescrStatsW

from evalkit.analysis.plans import Estimate, Outlook, PlanMethod
from evalkit.core.config import Config
from evalkit.estimates.evidence import Reference
from evalkit.estimates.rates import rate_interval
from evalkit.estimates.staircase import Staircase
from evalkit.estimates.suite_model import Floats, Ints, TrueSuite
from evalkit.gating.band import band_of, has_collapsed
from evalkit.gating.checking import first_round_trials
from evalkit.gating.rules import Facts, decide, is_open

Mask = NDArray[np.bool_]
Draw = Callable[[Ints], Ints]
"""Runs so many more trials of each case, and returns the passes of each."""

STAND_IN_KINDS = 5
# Unchanged runs for each simulated history, since fitting one costs more than judging a run against it.
RUNS_A_HISTORY = 8
# For each of the two shapes of drop: the cheaper a method is to simulate, the more.
HURT_RUNS_A_HISTORY = {"band": 8, "evidence": 3, "check": 2}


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


def simulate(
    draw_suite: Callable[[], TrueSuite],
    scope: Scope,
    config: Config,
    methods: Sequence[PlanMethod],
    *,
    nights: int,
    simulations: int,
    rng: np.random.Generator,
    rates_rng: np.random.Generator | None = None,
) -> list[Outlook]:
    """Each method's outlook at `config.trials`. The nights are drawn anew, at that many trials too."""
    rates_rng = rates_rng or rng
    scorecards = [_Scorecard(method, scope, rng) for method in methods]
    for _ in range(ceil(simulations / RUNS_A_HISTORY)):
        suite = draw_suite()
        gates = Gates(rng.binomial(config.trials, suite.nightly_rates(rates_rng, nights)), scope, config)
        # Every method meets the same days and runs, so that the luck of the draw does not rank them.
        unchanged, spread, in_a_kind = (suite.nightly_rates(rates_rng, RUNS_A_HISTORY) for _ in range(3))
        unchanged_passes = rng.binomial(config.trials, unchanged)
        for scorecard in scorecards:
            scorecard.play_unchanged(gates, unchanged, unchanged_passes)
            scorecard.play_hurt(gates, spread, in_a_kind)
    return [scorecard.outlook(config.trials) for scorecard in scorecards]


@dataclass(frozen=True, slots=True)
class Ruling:
    failures: tuple[str, ...]
    """The reasons for a fail; empty on any other verdict."""
    calls: int


class Gates:
    """Turns counts into the facts that the gate's rules read, against one simulated history."""

    def __init__(self, passes: Ints, scope: Scope, config: Config) -> None:
        self._config, self._thresholds, self._critical = config, config.thresholds, scope.critical
        self._nights, self._passes = len(passes), passes.sum(axis=0)
        self.trials = np.full(scope.size, config.trials)
        rates = passes / config.trials
        self._band = band_of(rates.mean(axis=1).tolist(), scope.size * config.trials, config.sigma)
        self._reference = Reference(passes, np.full_like(passes, config.trials), scope.kinds)
        first_round = first_round_trials(rates.mean(axis=0).tolist(), config)
        self._first_round = np.where(scope.critical, config.trials, first_round)

    def judge(self, method: PlanMethod, passes: Ints, draw: Draw) -> Ruling:
        """Judge a run with these passes out of `trials`. `check` keeps only those of the critical cases."""
        trials = self.trials
        if method == "check":
            passes, trials = np.where(self._critical, passes, draw(self._first_round)), self._first_round
        rate = float(np.mean(passes / trials))
        facts = Facts(
            thresholds=self._thresholds,
            method="band" if method == "band" else "evidence",
            rate=rate,
            compared_rate=rate,
            failed_critical=bool((passes < trials)[self._critical].any()),
            band=self._band,
        )
        if method == "check" and is_open(facts):
            passes, trials = self._reference.draw_until_decided(
                passes, trials, draw, max_trials=self._config.max_trials, drawable=~self._critical
            )
        if method == "band":
            facts = replace(facts, collapsed=self._any_collapsed(passes))
        else:
            facts = replace(
                facts, regressed=self._reference.has_regressed(passes, trials, sequential=method == "check")
            )
        status, reasons = decide(facts)
        return Ruling(reasons if status == "fail" else (), int(trials.sum()))

    def _any_collapsed(self, passes: Ints) -> bool:
        trials = self._config.trials
        return any(
            has_collapsed(
                passes=0,
                fails=trials,
                baseline_passes=before,
                baseline_trials=self._nights * trials,
                baseline_runs=self._nights,
            )
            for before in set(self._passes[passes == 0].tolist())
        )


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
        runs = HURT_RUNS_A_HISTORY[self._method]
        tries = [
            *((self._spread, rates, self._scope.exposed) for rates in spread[:runs]),
            *((self._in_a_kind, rates, self._scope.one_kind(self._rng)) for rates in in_a_kind[:runs]),
        ]
        for staircase, rates, hurt in tries:
            lowered = rates * (1 - staircase.loss * hurt)
            ruling = self._judge(gates, lowered, self._rng.binomial(gates.trials, lowered))
            staircase.record(caught=bool(ruling.failures))

    def outlook(self, trials: int) -> Outlook:
        rulings = [ruling for history in self._by_history for ruling in history]
        reasons = Counter(reason for ruling in rulings for reason in ruling.failures)
        return Outlook(
            method=self._method,
            trials=trials,
            false_alarms=_share([[bool(run.failures) for run in history] for history in self._by_history]),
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
