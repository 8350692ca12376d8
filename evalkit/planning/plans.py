"""Chooses what to simulate, and puts the plan together."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np

from evalkit.config import Config
from evalkit.estimates.worlds import Worlds
from evalkit.plaintext import count, one_line
from evalkit.planning.baselines import Past, past_of
from evalkit.planning.outlooks import simulate
from evalkit.planning.scopes import Scope
from evalkit.records import Case, History
from evalkit.records.plans import Growth, Outlook, Plan, PlanMethod, SuitePlan

log = logging.getLogger(__name__)

FIXED_METHODS: tuple[PlanMethod, ...] = ("band", "evidence")
USUAL_SIMULATIONS = 600
FEWEST_USUAL_SIMULATIONS = 160
CASES_AT_FULL_EFFORT = 100
"""Each verdict on a larger suite takes longer, so by default it gets fewer."""


def make_plan(
    history: History,
    suite: Sequence[Case],
    config: Config,
    *,
    model: str | None = None,
    filters: Sequence[str] | None = None,
    trials: int | None = None,
    simulations: int | None = None,
    seed: int = 0,
) -> Plan:
    """Simulate each method on the full suite and on each filter. The same arguments give the same plan."""
    past = past_of(history, suite, model=model, window=config.window)
    names = [None, *dict.fromkeys(past.usual_filters() if filters is None else filters)]
    scopes = {name: past.scope(name) for name in names}
    full = scopes[None]
    trials = trials or (config.trials if past.is_the_suites else int(np.median(past.trials[past.trials > 0])))
    counts = sorted({ceil(trials / 2), trials, 2 * trials})
    simulator = _Simulator(
        worlds=Worlds(past.passes, past.trials),
        nights=len(past.nights),
        config=config,
        simulations=simulations or _usual_simulations(full.size),
        seed=seed,
        steps=len(scopes) * len(counts) + 1,
    )

    def suite_plan(name: str | None, scope: Scope) -> SuitePlan:
        label = "the full suite" if name is None else f"'{one_line(name, 60)}'"
        outlooks = [
            outlook
            for each in counts
            for outlook in simulator.run(label, scope, each, with_check=each == trials)
        ]
        return SuitePlan(
            filter=name,
            cases=scope.size,
            critical=int(scope.critical.sum()),
            has_kinds=scope.has_kinds,
            rate=float(scope.rates.mean()),
            outlooks=tuple(sorted(outlooks, key=lambda one: (*FIXED_METHODS, "check").index(one.method))),
        )

    suites = [suite_plan(name, scope) for name, scope in scopes.items()]
    doubled = simulator.run("twice the cases", full.doubled(), trials, with_check=False)
    return Plan(
        nights=past.nights,
        trials=trials,
        floor=config.floor,
        simulations=simulator.simulations,
        seed=seed,
        suites=tuple(suites),
        growth=tuple(_growth(suites[0], outlook) for outlook in doubled),
        new_cases=past.new_cases,
        unfailed_critical_trials=_unfailed_critical_trials(past, full),
    )


@dataclass(kw_only=True)
class _Simulator:
    worlds: Worlds
    nights: int
    config: Config
    simulations: int
    seed: int
    steps: int
    step: int = 0

    def run(self, label: str, scope: Scope, trials: int, *, with_check: bool) -> list[Outlook]:
        self.step += 1
        size = f"{count(scope.size, 'case')} at {count(trials, 'trial')}"
        log.info("Simulating %d of %d: %s, %s.", self.step, self.steps, label, size)
        # Worlds have their own stream, so that each trial count is tried on the same ones.
        worlds_rng, rng = np.random.default_rng([self.seed, 0]), np.random.default_rng([self.seed, trials])
        return simulate(
            lambda: self.worlds.draw(worlds_rng, scope.rows),
            scope,
            self.config.model_copy(update={"trials": trials}),
            (*FIXED_METHODS, "check") if with_check else FIXED_METHODS,
            nights=self.nights,
            simulations=self.simulations,
            rng=rng,
        )


def _usual_simulations(cases: int) -> int:
    affordable = round(USUAL_SIMULATIONS * CASES_AT_FULL_EFFORT // cases, -1)
    return min(USUAL_SIMULATIONS, max(FEWEST_USUAL_SIMULATIONS, affordable))


def _growth(full: SuitePlan, doubled: Outlook) -> Growth:
    return Growth(
        method=doubled.method,
        now=full.outlook(doubled.method, doubled.trials).drop,
        more_cases=doubled.drop,
        more_trials=full.outlook(doubled.method, 2 * doubled.trials).drop,
    )


def _unfailed_critical_trials(past: Past, full: Scope) -> int:
    passes, trials = (int(counts[:, full.critical].sum()) for counts in (past.passes, past.trials))
    return trials if passes == trials else 0
