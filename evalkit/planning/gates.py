"""The gate's own rules, put to counts instead of runs, so that thousands of verdicts take seconds."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from evalkit.checking import first_round_trials
from evalkit.config import Config
from evalkit.estimates.evidence import Reference, play_sequential
from evalkit.estimates.worlds import Ints
from evalkit.gating import rules
from evalkit.gating.reasons import holding
from evalkit.planning.scopes import Scope
from evalkit.records.plans import PlanMethod

Draw = Callable[[Ints], Ints]
"""Runs so many more trials of each case, and returns the passes of each."""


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
        self._band = rules.band_of(rates.mean(axis=1).tolist(), scope.size * config.trials, config.sigma)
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
            floor=rules.is_under_floor(float(np.mean(passes / trials)), self._config.floor),
            critical=bool((passes < trials)[self._critical].any()),
        )

    def _by_band(self, passes: Ints) -> list[str]:
        trials = self._config.trials
        collapses = (
            rules.has_collapsed(
                passes=0,
                fails=trials,
                baseline_passes=int(before),
                baseline_trials=self._nights * trials,
                baseline_runs=self._nights,
            )
            for before in self._passes[passes == 0]
        )
        rate = float(passes.mean()) / trials
        under = self._band is not None and rules.is_under(rate, self._band.lower_limit)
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
