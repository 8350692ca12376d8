"""What a suite can detect and at what cost: chooses what to simulate, and puts the plan together."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np
from threadpoolctl import threadpool_limits

from evalkit.analysis.drift import nights_of, tracked_nights
from evalkit.analysis.plans import Growth, Outlook, Plan, PlanMethod, SuitePlan
from evalkit.analysis.reviews import last_whole_night
from evalkit.analysis.simulation import Scope, simulate
from evalkit.core.cases import Case
from evalkit.core.config import Config
from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.history import History, Night
from evalkit.core.plaintext import count, one_line
from evalkit.core.reading import suggest
from evalkit.core.tally import Tally
from evalkit.estimates.suite_model import Ints, SuitePosterior
from evalkit.gating.band import MIN_BASELINE_RUNS
from evalkit.results.loading import ConfigSource, HistorySource, load_history, settle

log = logging.getLogger(__name__)

FIXED_METHODS: tuple[PlanMethod, ...] = ("band", "evidence")
FILTERS_BY_DEFAULT = 2
FEWEST_SIMULATIONS, USUAL_SIMULATIONS, MOST_SIMULATIONS = 80, 600, 100_000
CASES_AT_FULL_EFFORT = 100
"""Each verdict on a larger suite takes longer, so by default it gets fewer."""


def plan(
    config: ConfigSource = None,
    *,
    history: HistorySource = None,
    model: str | None = None,
    filter: str | Iterable[str] | None = None,
    trials: int | None = None,
    simulations: int | None = None,
    seed: int = 0,
    **settings: object,
) -> Plan:
    """Simulate each gate on nights like the history's: its false alarms, the drop it catches, and its calls.

    It calls no model and writes nothing. Progress goes to the `evalkit` logger.

    Args:
        config: Gives the suite, the history's path and the gate's settings.
        history: A history or its path; by default the config's.
        model: Whose nights to read; by default the config's model, or else the newest night's.
        filter: Suites or kinds to plan beside the full suite; by default `smoke`, where there is one.
        trials: Trials a case, in place of the config's. Half and twice as many are tried too.
        simulations: Unchanged runs behind each figure; by default 600, and fewer for a large suite.
        seed: The same seed gives the same plan.
        **settings: Config keys to replace, such as `floor=0.8`.

    Raises:
        EvalkitError: The history has under three usable nights, or a filter matches nothing.
    """
    if simulations is not None and not FEWEST_SIMULATIONS <= simulations <= MOST_SIMULATIONS:
        allowed = f"from {FEWEST_SIMULATIONS} to {MOST_SIMULATIONS:,}"
        raise EvalkitError(f"--simulations is {simulations:,}, but it should be {allowed}.")
    if seed < 0:
        raise EvalkitError(f"--seed is {seed}, but it should be 0 or more.")
    settled = settle(config, trials=trials, **settings)
    loaded = load_history(history, config=settled)
    if model is None and any(night.model == settled.model for night in loaded.nights):
        model = settled.model

    from evalkit.suite.loading import load_suite

    return make_plan(
        loaded,
        load_suite(settled).cases if settled.cases.exists() else (),
        settled,
        model=model,
        filters=None if filter is None else [filter] if isinstance(filter, str) else list(filter),
        trials=trials,
        simulations=simulations,
        seed=seed,
    )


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
        posterior=SuitePosterior(past.passes, past.trials),
        nights=len(past.nights),
        config=config,
        simulations=simulations or _usual_simulations(sum(scope.size for scope in scopes.values())),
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


@dataclass(frozen=True, kw_only=True)
class Past:
    """Today's baseline, in the cases that it graded. The counts are shaped (nights, cases)."""

    nights: tuple[Night, ...]
    cases: tuple[Case, ...]
    new_cases: tuple[str, ...]
    passes: Ints
    trials: Ints
    is_the_suites: bool
    """Whether the cases are those of the config's suite, and not just the history's own."""

    def scope(self, filter: str | None) -> Scope:
        rates = (self.passes / np.maximum(self.trials, 1)).sum(axis=0) / (self.trials > 0).sum(axis=0)
        critical = np.array([case.critical for case in self.cases])
        full = Scope(np.arange(len(self.cases)), tuple(case.kind for case in self.cases), critical, rates)
        if filter is None:
            return full
        if rows := [row for row, case in enumerate(self.cases) if filter and case.matches(filter)]:
            return full.only(rows)
        known = {label for case in self.cases for label in (case.kind, *case.suite) if label}
        cure = one_line(suggest(filter, known), 400) if known else "No case has a suite or a kind."
        raise EvalkitError(f"--filter '{one_line(filter, 80)}' matches no case that has a history. {cure}")

    def usual_filters(self) -> list[str]:
        """The first few suites that the cases name, `smoke` before the others."""
        names = {name: None for case in self.cases for name in case.suite}
        partial = [name for name in names if not all(case.matches(name) for case in self.cases)]
        return sorted(partial, key=lambda name: name != "smoke")[:FILTERS_BY_DEFAULT]


def past_of(history: History, suite: Sequence[Case], *, model: str | None, window: int) -> Past:
    """The baseline in the suite's cases; where it has none of them, in those of its last whole night."""
    ours = nights_of(history, model)
    nights = tracked_nights(history, ours).nights[-window:]
    if nights and not any(night.cases.graded for night in nights):
        cure = "To plan for a score, import the runs with --scorer and --threshold, into another history."
        raise FileError(
            history.path or "the history", f"has scores alone, and a plan needs passes and fails. {cure}"
        )
    if len(nights) >= MIN_BASELINE_RUNS:
        past = _in_cases(nights, suite, Tally.of(suite, (), imported=False), is_the_suites=True)
        if not past.cases:
            whole = last_whole_night(nights)
            past = _in_cases(nights, _cases_of(whole), whole.cases, is_the_suites=False)
        if len(nights := past.nights) >= MIN_BASELINE_RUNS:
            return past
    whose = f" of {one_line(ours[-1].model, 80)}" if ours else ""
    raise FileError(
        history.path or "the history",
        f"has {count(len(nights), 'usable night')}{whose}, and a plan needs {MIN_BASELINE_RUNS}. "
        "Run `evalkit baseline --runs 10`, or record runs that you have: `evalkit gate RUN... --record`.",
    )


def _cases_of(night: Night) -> list[Case]:
    critical = set(night.critical)
    columns = zip(night.cases.ids, night.cases.kinds, strict=True)
    return [Case(id=case, kind=kind, critical=case in critical) for case, kind in columns]


def _in_cases(nights: Sequence[Night], cases: Sequence[Case], rows: Tally, *, is_the_suites: bool) -> Past:
    tallies = [night.cases.aligned_to(rows) for night in nights]
    passes = np.array([tally.passes for tally in tallies], dtype=np.int64)
    trials = np.array([tally.graded_by_case for tally in tallies], dtype=np.int64)
    sharing, known = trials.sum(axis=1) > 0, trials.sum(axis=0) > 0
    return Past(
        nights=tuple(night for night, shares in zip(nights, sharing, strict=True) if shares),
        cases=tuple(case for case, graded in zip(cases, known, strict=True) if graded),
        new_cases=tuple(case.id for case, graded in zip(cases, known, strict=True) if not graded),
        passes=passes[sharing][:, known],
        trials=trials[sharing][:, known],
        is_the_suites=is_the_suites,
    )


@dataclass(kw_only=True)
class _Simulator:
    posterior: SuitePosterior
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
        # True rates have their own stream, so that each trial count is tried on the same suites and nights.
        truth, rng = np.random.default_rng([self.seed, 0]), np.random.default_rng([self.seed, trials])
        # The matrices are small, and further threads would spend more CPU waiting than working.
        with threadpool_limits(1, "blas"):
            return simulate(
                lambda: self.posterior.draw(truth, scope.rows),
                scope,
                self.config.model_copy(update={"trials": trials}),
                (*FIXED_METHODS, "check") if with_check else FIXED_METHODS,
                nights=self.nights,
                simulations=self.simulations,
                rng=rng,
                rates_rng=truth,
            )


def _usual_simulations(cases: int) -> int:
    affordable = round(USUAL_SIMULATIONS * CASES_AT_FULL_EFFORT // cases, -1)
    return min(USUAL_SIMULATIONS, max(FEWEST_SIMULATIONS, affordable))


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
