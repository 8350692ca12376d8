"""`check` and `baseline`: drawing a run and judging it, in one step."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from evalkit.core.config import Config
from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.history import MIN_BASELINE_RUNS, History, Method
from evalkit.core.measurements import declared_for
from evalkit.core.options import as_arguments, picked
from evalkit.core.plaintext import count
from evalkit.core.runs import Run
from evalkit.gating import recording
from evalkit.gating.band import could_miss_floor
from evalkit.gating.baseline import baseline_for
from evalkit.gating.judgement import Assessment, is_conclusive
from evalkit.gating.judging import judge_runs, open_history
from evalkit.gating.options import GateOptions
from evalkit.gating.requests import Request
from evalkit.gating.rules import is_open
from evalkit.gating.scores import unmeasured_budget
from evalkit.gating.verdicts import Verdict
from evalkit.results.loading import ConfigSource, HistorySource, RunSource, StrPath, settle
from evalkit.runner.drawing import draw_run
from evalkit.runner.options import RunOptions
from evalkit.runner.preparing import prepare_run

_OF_ONE_SUITE = ("--out", "--resume", "--failed", "--case", "--history")


def check(
    config: ConfigSource = None,
    *,
    filter: str | Sequence[str] | None = None,
    case: str | Sequence[str] | None = None,
    failed: RunSource | Sequence[RunSource] | None = None,
    seed: str | None = None,
    outage: float | None = None,
    out: StrPath | None = None,
    resume: bool = False,
    shard: str | tuple[int, int] | None = None,
    executor: Executor | None = None,
    progress: bool = True,
    history: HistorySource = None,
    record: bool = False,
    method: Method | None = None,
    baseline_model: str | None = None,
    base: StrPath | None = None,
    **settings: object,
) -> Verdict:
    """Run the suite and judge it, drawing further trials only until the evidence decides.

    With no baseline yet, or with `method="band"`, it draws `trials` a case and judges by the band.
    With `base`, a git ref or the folder of another checkout, it runs that agent beside this one.
    The options are those of `run` and `gate`; the run is `verdict.run`.
    """
    drawing, judging = picked(RunOptions, locals()), picked(GateOptions, locals())
    (verdict,) = check_suites([settle(config, **settings)], drawing, judging)
    return verdict


def check_suites(configs: Sequence[Config], drawing: RunOptions, judging: GateOptions) -> Iterator[Verdict]:
    """Check each suite in turn. Whatever can be refused, in any of them, is refused before the first call."""
    if len(configs) > 1:
        advice = "To finish a suite, repeat the command with its --config alone, and --resume."
        drawing = replace(drawing, advice=advice)
    with ExitStack() as bases:
        suites = [
            (config, history, _drawer(run, history, config, drawing, judging, bases))
            for config, history, run in _prepared(configs, drawing, judging)
        ]
        for config, history, draw in suites:
            with _naming(config, configs):
                run = draw()
                adaptive = run.adaptive and judging.method != "band"
                options = replace(judging, history=history, method="evidence" if adaptive else "band")
                (verdict,) = judge_runs([run], config, replace(options, base=None))
            asked = replace(judging, base=run.base.ref if run.base else None)  # a resumed run knows its own
            yield replace(verdict, request=Request.as_given(config, asked, drawn=True))


def _drawer(
    run: Run, history: History, config: Config, drawing: RunOptions, judging: GateOptions, bases: ExitStack
) -> Callable[[], Run]:
    """The function that draws a prepared run. A base that it needs stays ready until `bases` closes."""
    if judging.method != "band":
        run = planned_adaptively(run, history, config, judging)
    if judging.base is not None or run.base:
        from evalkit.gating.against_base import drawer_against_base

        return bases.enter_context(drawer_against_base(run, history, config, drawing, judging))
    adaptive = run.adaptive and judging.method != "band"
    return partial(
        draw_run, run, config, drawing, next_round_for(history, config, judging) if adaptive else None
    )


def baseline(
    config: ConfigSource = None,
    *,
    runs: int = 5,
    restart: str | None = None,
    seed: str | None = None,
    history: HistorySource = None,
    executor: Executor | None = None,
    progress: bool = True,
    on_verdict: Callable[[Verdict], None] | None = None,
    **settings: object,
) -> list[Verdict]:
    """Run and record the whole suite several times, so that a band exists on day one.

    Args:
        runs: How many. A band needs three.
        restart: The reason for setting this model's earlier nights aside, after an intended change.
        seed: Names the runs `SEED-1`, `SEED-2` and so on.
        on_verdict: Called as each run is recorded.

    The other options are those of `run` and `gate`.
    """
    drawing, judging = picked(RunOptions, locals()), picked(GateOptions, locals())
    configs = [settle(config, **settings)]
    return baseline_suites(configs, drawing, judging, runs=runs, restart=restart, on_verdict=on_verdict)


def baseline_suites(
    configs: Sequence[Config],
    drawing: RunOptions,
    judging: GateOptions,
    *,
    runs: int,
    restart: str | None,
    on_verdict: Callable[[Verdict], None] | None,
) -> list[Verdict]:
    if runs < 1:
        raise EvalkitError(f"--runs is {runs}, but it should be 1 or more. A band needs three runs.")
    reason = None if restart is None else recording.required_reason(restart, "--restart")
    judging, verdicts = replace(judging, record=True), []
    # A restart waits until the runs that replace the old baseline are there.
    held_back = min(runs, MIN_BASELINE_RUNS) if reason else 0
    unrecorded: list[list[Run]] = [[] for _ in configs]
    for number in range(1, runs + 1):
        recorded = number - 1 if number > held_back else 0
        advice = _how_to_go_on(runs - recorded, recorded, restarting=bool(reason), seeded=bool(drawing.seed))
        options = replace(drawing, seed=drawing.seed and f"{drawing.seed}-{number}", advice=advice)
        for (config, history, run), held in zip(
            _prepared(configs, options, judging), unrecorded, strict=True
        ):
            held.append(draw_run(run, config, options))
            if number <= held_back:
                _check_fit_to_restart(held[-1], config, advice)
            if reason and number == held_back:
                recording.restart(recording.path_of(history), run.model, reason, time=held[0].time)
            if number >= held_back:
                for verdict in judge_runs(held, config, judging):
                    verdicts.append(verdict)
                    if on_verdict:
                        on_verdict(verdict)
                held.clear()
    return verdicts


def _how_to_go_on(left: int, recorded: int, *, restarting: bool, seeded: bool) -> str:
    """`baseline` has no `--resume`: a run that was cut short is left, and whole ones are drawn."""
    done = f"{count(recorded, 'run')} recorded." if recorded else "Nothing is recorded."
    stands = " The old baseline stands." if restarting and not recorded else ""
    changes = [
        f"--runs {left}",
        *["a new --seed"] * seeded,
        *["no --restart"] * (restarting and recorded > 0),
    ]
    return f"{done}{stands} To go on, repeat the command with {' and '.join(changes)}."


def _check_fit_to_restart(run: Run, config: Config, advice: str) -> None:
    if not is_conclusive(run, config.thresholds):
        errors = f"{run.errors:,} of {count(len(run.trials), 'trial')} of {run.path} ended in errors"
        raise EvalkitError(f"{errors}, so it cannot begin a baseline. {advice}")


def _prepared(
    configs: Sequence[Config], drawing: RunOptions, judging: GateOptions
) -> list[tuple[Config, History, Run]]:
    if len(configs) > 1:
        _check_shareable(drawing, judging)
    suites: list[tuple[Config, History, Run]] = []
    for config in configs:
        with _naming(config, configs):
            history, run = open_history(config, judging), prepare_run(config, drawing)
            if "cost" in config.budgets and not (run.price or config.has_own_agent):
                raise unmeasured_budget("cost", run.model)
            if any(run.path == other.path for _, _, other in suites) and run.path and config.file:
                # Suites in one folder, under one --seed.
                own = run.path.with_suffix(f".{len(suites) + 1}-{config.file.stem}.jsonl")
                run = prepare_run(config, replace(drawing, out=own))
            if judging.record:
                recording.check_recordable(run, history)
                _check_has_its_own(recording.path_of(history), run, suites)
        suites.append((config, history, run))
    return suites


@contextmanager
def _naming(config: Config, configs: Sequence[Config]) -> Iterator[None]:
    """Among several suites, a fault says whose it is."""
    try:
        yield
    except EvalkitError as error:
        if len(configs) > 1 and not isinstance(error, FileError):
            raise FileError(config.file or "a config", str(error)) from None
        raise


def _check_shareable(drawing: RunOptions, judging: GateOptions) -> None:
    given = {*as_arguments(drawing), *as_arguments(judging)}
    if flag := next((flag for flag in _OF_ONE_SUITE if flag in given), None):
        raise EvalkitError(f"{flag} belongs to one suite. Leave it out, or give one --config.")


def _check_has_its_own(path: Path, run: Run, others: Sequence[tuple[Config, History, Run]]) -> None:
    """Two models of one suite may share a history. Two suites may not."""
    for config, history, other in others:
        shared = recording.path_of(history).resolve() == path.resolve()
        if shared and (other.model == run.model or other.suite_name != run.suite_name):
            raise EvalkitError(
                f"records into {path}, as {config.file} does. Give each suite its own `history`."
            )


def first_round_trials(usual_rates: Sequence[float], config: Config) -> int:
    """Trials a case before any result is seen: `min_trials`, unless so few could miss the floor by chance.

    The floor is judged on this round alone, so its size may depend on the history but never on the run.
    """
    few = config.min_trials
    return max(config.trials, few) if could_miss_floor(usual_rates, few, config.floor) else few


def planned_adaptively(run: Run, history: History, config: Config, judging: GateOptions) -> Run:
    """With `check`'s first round as its plan. A resumed run keeps its own, as does one with no baseline."""
    baseline = baseline_for(run, history, config.window, judging.baseline_model)
    if not baseline.is_enough or (run.path and run.path.exists()):
        return run
    usual_rates = [mean for mean in baseline.case_means if mean is not None]
    # A recorded night is as precise as any other, whatever drew it.
    first = (
        max(config.trials, config.min_trials) if judging.record else first_round_trials(usual_rates, config)
    )
    planned = {case.id: config.trials if case.critical else first for case in run.cases}
    return replace(run, planned=planned, adaptive=True)


def next_round_for(history: History, config: Config, judging: GateOptions) -> Callable[[Run], dict[str, int]]:
    """Given a run so far, how many more trials to draw of which cases. None are drawn once it is decided."""
    from evalkit.gating.weighing import Scales

    scales: Scales | None = None

    def next_round(so_far: Run) -> dict[str, int]:
        nonlocal scales
        so_far = replace(so_far, finished=True)
        # The first round names the served model, and with it the baseline that the verdict will use.
        assessment = Assessment(so_far, history, config.thresholds, judging)
        budget = config.max_trials * len(so_far.cases) - len(so_far.trials)
        if not (assessment.baseline.is_enough and is_open(assessment.first_facts())):
            return {}
        if config.budgets:  # one that cannot be applied is refused before any more is spent
            assessment.score_check.costs()
        if budget <= 0 or so_far.copies:  # a cache would only give more copies
            return {}
        draws = Counter(
            assessment.score_check.next_draws(budget) if declared_for(so_far, config.scores) else {}
        )
        if so_far.rate is not None:
            scales = scales or Scales(assessment.baseline, so_far, recording=judging.record)
            draws |= Counter(scales.next_draws(so_far, budget))
        return dict(Counter(islice(draws.elements(), budget)))

    return next_round
