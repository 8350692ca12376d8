"""Plays simulated histories and runs through the gate's own tests, and sums up how each method fares."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from math import ceil
from typing import NamedTuple

import numpy as np
from statsmodels.stats.weightstats import DescrStatsW

from evalkit.analysis.plans import Estimate, Outlook, PlanMethod
from evalkit.core.cases import Case
from evalkit.core.config import Config
from evalkit.core.panel import Counts, Floats, Mask
from evalkit.core.tally import is_under
from evalkit.estimates import edits
from evalkit.estimates.rates import rate_interval, wilson
from evalkit.estimates.staircase import Staircase
from evalkit.estimates.suite_model import Draw, TrueSuite
from evalkit.gating.band import band_of, has_collapsed, is_under_floor
from evalkit.gating.rounds import first_round_trials
from evalkit.runner.wordings import can_reword

STAND_IN_KINDS = 5
RUNS_A_HISTORY = 8
# For each history, the runs that are no worse and the runs for each shape of drop. A check is slow to play.
RUNS = {"band": (8, 8), "evidence": (8, 3), "check": (4, 2), "base": (4, 2)}


@dataclass(frozen=True)
class Scope:
    """Columns with one entry a case."""

    rows: Counts
    """Its column in the history."""
    kinds: np.ndarray
    critical: Mask
    rewordable: Mask
    rates: Floats

    @classmethod
    def of(cls, cases: Sequence[Case], rates: Floats, config: Config) -> "Scope":
        """A case that only the nights know is taken to be in a person's words."""
        worded = [can_reword(c, config) if c.input or c.turns else bool(config.wordings) for c in cases]
        kinds, critical = np.array([c.kind for c in cases]), np.array([c.critical for c in cases])
        return cls(np.arange(len(cases)), kinds, critical, worded & ~critical, rates)

    @property
    def size(self) -> int:
        return len(self.rows)

    def only(self, places: list[int]) -> "Scope":
        return Scope(*(column[places] for column in astuple(self)))

    def doubled(self) -> "Scope":
        """With one more case like each. None of those is critical, which would add false alarms."""
        critical = np.r_[self.critical, np.zeros_like(self.critical)]
        return replace(self.only([*range(self.size)] * 2), critical=critical)

    @cached_property
    def exposed(self) -> Mask:
        """The cases that a drop touches. One miss of a critical case fails, which would flatter a method."""
        return self.critical if self.critical.all() else ~self.critical

    @cached_property
    def exposed_kinds(self) -> list[str]:
        return sorted(set(self.kinds[self.exposed]))

    def one_kind(self, rng: np.random.Generator) -> Mask:
        """The exposed cases of a kind picked at random, or with no kinds a random fifth of them."""
        if len(self.exposed_kinds) > 1:
            return np.asarray(self.exposed & (self.kinds == rng.choice(self.exposed_kinds)))
        places = np.flatnonzero(self.exposed)
        picked = rng.choice(places, ceil(len(places) / STAND_IN_KINDS), replace=False)
        return np.isin(np.arange(self.size), picked)


class Ruling(NamedTuple):
    failures: tuple[str, ...]
    """The reasons for a fail; empty on any other verdict."""
    calls: int


class Gate:
    """One method, against one simulated history of nights × cases."""

    def __init__(
        self, method: PlanMethod, passes: Counts, scope: Scope, config: Config, *, edited: bool
    ) -> None:
        self._method, self._config, self._critical, self._nights = method, config, scope.critical, passes
        rates, adaptive = passes / config.trials, method in ("check", "base")
        first = first_round_trials(rates.mean(0).tolist(), config) if adaptive else config.trials
        self._first = np.where(scope.critical, config.trials, first)
        self._band = band_of(rates.mean(1).tolist(), scope.size * config.trials, config.sigma)
        self._scales = edits.Scales(
            scope.kinds.tolist(),
            None if method == "band" else edits.Counts.of(passes, np.full_like(passes, config.trials)),
            adaptive=adaptive,
            edited=edited,
            strict=config.strict,
            rewordable=scope.rewordable,
            max_trials=config.max_trials,
        )

    def judge(self, draw: Draw, draw_base: Draw, *, heed_critical: bool = True) -> Ruling:
        config, method = self._config, self._method
        first = edits.Counts.of(draw(self._first), self._first)
        change, base, rate = edits.Side.of(first), None, float(first.means.mean())
        failed = {
            "floor": is_under_floor(rate, config.floor),
            "critical": heed_critical and bool((first.total < first.trials)[self._critical].any()),
        }
        if method in ("check", "base") and not any(failed.values()):
            drawn = [first.total]  # its first round is the one above
            change, base = edits.play(
                self._scales,
                lambda counts, **how: drawn.pop() if drawn else draw(counts, **how),
                draw_base if method == "base" else None,
                min_trials=self._first,
                drawable=~self._critical,
            )
        if method == "band":
            failed["band"] = self._band is not None and is_under(rate, self._band.lower_limit)
        else:
            failed["base" if base else "evidence"] = self._scales.fails(change, base)
        if config.strict and not base:
            written, nights = change.written, len(self._nights)
            failed["collapsed"] = has_collapsed(
                passes=written.total,
                fails=written.trials - written.total,
                baseline_passes=self._nights.sum(0),
                baseline_trials=nights * config.trials,
                baseline_runs=nights,
            ).any()
        calls = change.calls.sum() + (base.calls.sum() if base else 0)
        return Ruling(tuple(reason for reason in failed if failed[reason]), int(calls))


def simulate(
    draw_suite: Callable[[np.random.Generator], TrueSuite],
    scope: Scope,
    config: Config,
    method: PlanMethod,
    *,
    nights: int,
    simulations: int,
    seed: int,
) -> Outlook:
    """The method's outlook at `config.trials`. The nights are drawn anew, at that many trials too."""
    # Every method and number of trials meets the same suites and days, so that luck does not rank them.
    rng, (runs, hurt_runs) = np.random.default_rng([seed, config.trials]), RUNS[method]
    unchanged: list[list[Ruling]] = []
    harmless: list[list[Ruling]] = []
    spread, in_a_kind = Staircase(), Staircase()
    for history in range(ceil(simulations / RUNS_A_HISTORY)):
        truth = np.random.default_rng([seed, 0, history])
        suite = draw_suite(truth)
        passes = rng.binomial(config.trials, suite.nightly_rates(truth, nights))
        same, edited = (Gate(method, passes, scope, config, edited=edited) for edited in (False, True))
        days = [suite.day(truth, spared=scope.critical) for _ in range(RUNS_A_HISTORY)]
        unchanged.append([same.judge(day.base(rng), day.base(rng)) for day in days[:runs]])
        harmless.append([edited.judge(day.change(rng), day.base(rng)) for day in days[:runs]])
        for day in days[-hurt_runs:]:
            for staircase, hurt in ((spread, scope.exposed), (in_a_kind, scope.one_kind(rng))):
                # A chance miss of a case that the drop spared is no catch.
                change = day.change(rng, kept=1 - staircase.loss * hurt)
                ruling = edited.judge(change, day.base(rng), heed_critical=bool(scope.critical.all()))
                staircase.record(caught=bool(ruling.failures))
    reasons = Counter(reason for rulings in unchanged for ruling in rulings for reason in ruling.failures)
    return Outlook(
        method=method,
        trials=config.trials,
        false_alarms=_share_failed(unchanged),
        false_alarms_by_reason={why: times / len(unchanged) / runs for why, times in reasons.most_common()},
        harmless_alarms=_share_failed(harmless),
        drop=_found(spread, float(np.mean(scope.rates * scope.exposed))),
        kind_loss=_found(in_a_kind, 1),
        calls=_calls(unchanged),
        harmless_calls=_calls(harmless),
    )


def _share_failed(by_history: list[list[Ruling]]) -> Estimate:
    """Runs against one history are alike, as the trials of one case are, so the same interval serves."""
    failed = np.array([[bool(ruling.failures) for ruling in rulings] for rulings in by_history])
    interval = rate_interval(failed.mean(1), failed.size) if failed.any() else wilson(0, failed.size)
    return Estimate(float(failed.mean()), interval)


def _calls(by_history: list[list[Ruling]]) -> Estimate:
    sample = DescrStatsW([np.mean([ruling.calls for ruling in rulings]) for rulings in by_history])
    low, high = sample.tconfint_mean()
    return Estimate(float(sample.mean), (float(low), float(high)))


def _found(staircase: Staircase, scale: float) -> Estimate | None:
    if (found := staircase.estimate()) is None or not scale:
        return None
    loss, (low, high) = found
    return Estimate(loss * scale, (low * scale, high * scale))
