"""Reads results without judging them: one run, two sides, a whole history, or what a suite can detect."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from evalkit import measures, recording
from evalkit.api.loading import (
    ConfigSource,
    HistorySource,
    RunSource,
    StrPath,
    load_history,
    load_runs,
    settle,
)
from evalkit.config import Config
from evalkit.errors import EvalkitError
from evalkit.plaintext import listing
from evalkit.records import Exclusion, Run
from evalkit.records.comparisons import Comparison
from evalkit.records.measurements import Stats
from evalkit.records.plans import Plan
from evalkit.records.reviews import HistoryReview

SideSource = RunSource | Iterable[RunSource]
"""A run, a file that holds one, a folder of one model's runs, or a list of those."""

FEWEST_SIMULATIONS, MOST_SIMULATIONS = 80, 100_000


def stats(
    run: RunSource, *, config: ConfigSource = None, scorer: str | None = None, threshold: float | None = None
) -> Stats:
    """Measure a run: its counts, its rate with an interval, pass^k and pass@k, cost and latency.

    Args:
        run: A run, a run file, or a folder or another tool's file that holds one run.
        config: Its `prices` price a run that was saved without any.
        scorer, threshold: As for `import_results`.
    """
    runs = load_runs(run, config=settle(config), scorer=scorer, threshold=threshold)
    if len(runs) > 1:
        files = listing([*dict.fromkeys(str(one.path or one.name) for one in runs)], most=3)
        raise EvalkitError(f"{run} holds {len(runs):,} runs, and `stats` measures one. Name one: {files}.")
    return measures.stats_of(runs)


def compare(
    a: SideSource,
    b: SideSource,
    *,
    config: ConfigSource = None,
    max_error_share: float | None = None,
    scorer: str | None = None,
    threshold: float | None = None,
) -> Comparison:
    """Tell whether B is better or worse than A, on the cases that both share. It writes nothing.

    Args:
        a: What you have now: a run, its file, a folder of one model's runs, or a list of those.
        b: The candidate, in any of the same forms.
        config: Gives `max_error_share` and `prices`.
        max_error_share: A side with a larger share of errors gets a warning.
        scorer, threshold: As for `import_results`.

    Raises:
        EvalkitError: A side mixes models, or the sides share no graded case.
    """
    settled = settle(config, max_error_share=max_error_share)
    runs_a, runs_b = (
        _load_side(name, side, settled, scorer, threshold) for name, side in (("A", a), ("B", b))
    )
    path_a, path_b = (Path(side) if isinstance(side, str | PathLike) else None for side in (a, b))
    from evalkit.comparison import compare_runs  # slow to import, so a wrong path is named first

    return compare_runs(runs_a, runs_b, max_error_share=settled.max_error_share, paths=(path_a, path_b))


def review_history(
    history: HistorySource = None, *, config: ConfigSource = None, model: str | None = None
) -> HistoryReview:
    """Read a history as a whole: its nights, events, drift, weak cases and standing regressions.

    Args:
        history: A history or its path; by default the config's.
        config: Gives the history's path and `window`.
        model: The model to review; by default that of the newest night.
    """
    settled = settle(config)
    loaded = load_history(history, config=settled)
    from evalkit import drift

    return drift.review(loaded, window=settled.window, model=model)


def exclude(run: str, *, why: str, history: StrPath | None = None, config: ConfigSource = None) -> Exclusion:
    """Set one night aside from every later baseline, by appending a line to the history.

    Args:
        run: The night's name. Where nights share a name, the error says how to tell them apart.
        why: The reason, which the history keeps.
        history: The history's path; by default the config's.
        config: Gives the history's path.
    """
    return recording.exclude_night(settle(config).history if history is None else Path(history), run, why)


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
    from evalkit.planning import make_plan
    from evalkit.suite import load_suite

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


def _load_side(
    name: str, side: SideSource, config: Config, scorer: str | None, threshold: float | None
) -> list[Run]:
    runs = load_runs(side, config=config, scorer=scorer, threshold=threshold)
    models = sorted({run.model for run in runs})
    if len(models) != 1:
        raise EvalkitError(
            f"side {name} holds runs of {len(models)} models ({listing(models, 4)}). Name one model's folder."
            if models
            else f"side {name} has no runs. Give it at least one."
        )
    # A copy of a run, or its shards beside it, would pass for a rerun that agreed.
    whole = {run.name for run in runs if not run.shard}
    distinct = {(run.time, run.name, run.tally): run for run in runs if not (run.shard and run.name in whole)}
    return sorted(distinct.values(), key=lambda run: (run.time, run.name))
