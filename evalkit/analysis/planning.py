"""What a suite can detect and at what cost: chooses what to simulate, and puts the plan together."""

import logging
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import compress, product
from math import ceil

import numpy as np
from threadpoolctl import threadpool_limits

from evalkit.analysis.drift import nights_of, tracked_nights
from evalkit.analysis.plans import Growth, Outlook, Plan, PlanMethod, SuitePlan
from evalkit.analysis.reviews import last_whole_night
from evalkit.analysis.simulation import Scope, simulate
from evalkit.core.cases import Case
from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.history import MIN_BASELINE_RUNS, History, Night
from evalkit.core.moves import RATE
from evalkit.core.panel import Panel
from evalkit.core.plaintext import clip, count
from evalkit.core.reading import suggest
from evalkit.core.tally import Tally
from evalkit.estimates.suite_model import SuitePosterior
from evalkit.results.loading import ConfigSource, HistorySource, load_history, settle
from evalkit.suite.loading import load_suite

log = logging.getLogger(__name__)

FIXED_METHODS: tuple[PlanMethod, ...] = ("band", "evidence")
CHECKS: tuple[PlanMethod, ...] = ("check", "base")
FILTERS_BY_DEFAULT = 2
FEWEST_SIMULATIONS, USUAL_SIMULATIONS, MOST_SIMULATIONS = 80, 320, 100_000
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
        simulations: Unchanged runs behind each figure; by default 320, and fewer for a large suite.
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

    suite = load_suite(settled).cases if settled.cases.exists() else ()
    nights, cases, panel = _past(loaded, suite, model, settled.window)
    outcome = panel.outcome[:, (known := panel.outcome.known)]
    new_cases, cases = panel.ids(~known), list(compress(cases, known))
    full = Scope.of(cases, outcome.by_case, settled)
    names = _usual_filters(cases) if filter is None else [filter] if isinstance(filter, str) else filter
    scopes = {None: full} | {name: full.only(_matching(cases, name)) for name in names}
    usual_trials = int(np.median(outcome.count[outcome.count > 0]))
    trials = trials or (settled.trials if cases[0] in suite else usual_trials)
    affordable = round(USUAL_SIMULATIONS * CASES_AT_FULL_EFFORT // sum(s.size for s in scopes.values()), -1)
    simulations = simulations or min(USUAL_SIMULATIONS, max(FEWEST_SIMULATIONS, affordable))
    posterior = SuitePosterior(outcome.total.astype(np.int64), outcome.count)

    def outlook(scope: Scope, method: PlanMethod, trials: int) -> Outlook:
        draw, config = partial(posterior.draw, rows=scope.rows), settled.model_copy(update={"trials": trials})
        # The matrices are small, and further threads would spend more CPU waiting than working.
        with threadpool_limits(1, "blas"):
            return simulate(
                draw, scope, config, method, nights=len(nights), simulations=simulations, seed=seed
            )

    suites, tried = [], sorted({ceil(trials / 2), trials, 2 * trials})
    rows = [*product(FIXED_METHODS, tried), *product(CHECKS, [trials])]
    for number, (name, scope) in enumerate(scopes.items(), 1):
        log.info("Simulating %d of %d: %s.", number, len(scopes), count(scope.size, "case"))
        suites.append(
            SuitePlan(
                filter=name,
                cases=scope.size,
                critical=int(scope.critical.sum()),
                has_kinds=len(scope.exposed_kinds) > 1,
                rate=float(scope.rates.mean()),
                outlooks=tuple(outlook(scope, *row) for row in rows),
            )
        )
    growth = (
        Growth(
            method=method,
            now=suites[0].outlook(method, trials).drop,
            more_cases=outlook(full.doubled(), method, trials).drop,
            more_trials=suites[0].outlook(method, 2 * trials).drop,
        )
        for method in FIXED_METHODS
    )
    vital = RATE.level(outcome[:, full.critical])
    return Plan(
        nights=tuple(nights),
        trials=trials,
        floor=settled.floor,
        simulations=simulations,
        seed=seed,
        suites=tuple(suites),
        growth=tuple(growth),
        new_cases=new_cases,
        unfailed_critical_trials=vital.trials * (vital.passes == vital.trials),
    )


def _past(
    history: History, suite: Sequence[Case], model: str | None, window: int
) -> tuple[list[Night], Sequence[Case], Panel]:
    """The nights in the suite's cases; where they have none of them, in those of the last whole night."""
    ours, where = nights_of(history, model), history.path or "the history"
    nights = tracked_nights(history, ours)[-window:]
    if nights and not any(night.cases.graded for night in nights):
        cure = "To plan for a score, import the runs with --scorer and --threshold, into another history."
        raise FileError(where, f"has scores alone, and a plan needs passes and fails. {cure}")
    panel = Panel.of_nights(Tally.of(suite, (), imported=False), nights)
    if nights and not panel.outcome.known.any():
        whole = last_whole_night(nights)
        named = zip(whole.cases.ids, whole.cases.kinds, strict=True)
        suite = [Case(id=case, kind=kind, critical=case in whole.critical) for case, kind in named]
        panel = Panel.of_nights(whole.cases, nights)
    if len(graded := np.flatnonzero(panel.outcome.count.any(1))) >= MIN_BASELINE_RUNS:
        return [nights[place] for place in graded], suite, panel.only(graded)
    whose = f" of {clip(ours[-1].model)}" if ours else ""
    raise FileError(
        where,
        f"has {count(len(graded), 'usable night')}{whose}, and a plan needs {MIN_BASELINE_RUNS}. "
        "Run `evalkit baseline --runs 10`, or record runs that you have: `evalkit gate RUN... --record`.",
    )


def _usual_filters(cases: Sequence[Case]) -> list[str]:
    """The first few suites that the cases name, `smoke` before the others."""
    names = {name: None for case in cases for name in case.suite}
    parts = [name for name in names if not all(case.matches(name) for case in cases)]
    return sorted(parts, key=lambda name: name != "smoke")[:FILTERS_BY_DEFAULT]


def _matching(cases: Sequence[Case], name: str) -> list[int]:
    if rows := [row for row, case in enumerate(cases) if name and case.matches(name)]:
        return rows
    known = {label for case in cases for label in (case.kind, *case.suite) if label}
    cure = clip(suggest(name, known), 400) if known else "No case has a suite or a kind."
    raise EvalkitError(f"--filter '{clip(name)}' matches no case that has a history. {cure}")
