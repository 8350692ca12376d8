"""`check` and `baseline`: drawing a run and judging it, in one step."""

from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from itertools import islice
from math import fsum, sqrt

from evalkit.core.config import Config
from evalkit.core.errors import EvalkitError
from evalkit.core.history import History, Method
from evalkit.core.measurements import declared_for
from evalkit.core.options import picked
from evalkit.core.runs import Run
from evalkit.gating import recording
from evalkit.gating.baseline import baseline_for
from evalkit.gating.judgement import Assessment
from evalkit.gating.judging import gate, judge_runs, open_history
from evalkit.gating.options import GateOptions
from evalkit.gating.requests import Request
from evalkit.gating.rules import worth_drawing
from evalkit.gating.verdicts import Verdict
from evalkit.results.loading import ConfigSource, HistorySource, StrPath, load_history, settle
from evalkit.runner.drawing import draw_run
from evalkit.runner.options import RunOptions
from evalkit.runner.preparing import prepare_run

FLOOR_MARGIN = 3.1
"""Standard errors between the usual rate and the floor that keep chance failures under 1 in 1,000."""


def check(
    config: ConfigSource = None,
    *,
    filter: str | None = None,
    seed: str | None = None,
    outage: float | None = None,
    out: StrPath | None = None,
    resume: bool = False,
    shard: str | tuple[int, int] | None = None,
    executor: Executor | None = None,
    progress: bool = True,
    history: HistorySource = None,
    record: bool = False,
    method: Method = "evidence",
    baseline_model: str | None = None,
    **settings: object,
) -> Verdict:
    """Run the suite and judge it, drawing further trials only until the evidence decides.

    With no baseline yet, or with `method="band"`, it draws `trials` a case and judges by the band.
    The options are those of `run` and `gate`; the run is `verdict.run`.
    """
    drawing, judging = picked(RunOptions, locals()), picked(GateOptions, locals())
    return check_suite(settle(config, **settings), drawing, judging)


def check_suite(config: Config, drawing: RunOptions, judging: GateOptions) -> Verdict:
    # Whatever can be refused is refused before the first paid call.
    history = open_history(config, judging)
    run = prepare_run(config, drawing)
    if judging.record:
        recording.path_of(history)
        recording.check_recordable(run, history)

    if judging.method == "band":
        run = draw_run(run, config, drawing)
    else:
        run = draw_until_decided(run, history, config, drawing, judging)
    by_evidence = run.adaptive and judging.method != "band"
    (verdict,) = judge_runs(
        [run], config, replace(judging, history=history, method="evidence" if by_evidence else "band")
    )
    return replace(verdict, request=Request.of(config, history, judging, drawn=True))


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
    if runs < 1:
        raise EvalkitError(f"--runs is {runs}, but it should be 1 or more. A band needs three runs.")
    if restart is not None:
        restart = recording.required_reason(restart, "--restart")
    settled = settle(config, **settings)
    path = recording.path_of(load_history(history, config=settled))
    verdicts = []
    for number in range(1, runs + 1):
        options = RunOptions(seed=seed and f"{seed}-{number}", executor=executor, progress=progress)
        run = prepare_run(settled, options)
        recording.check_recordable(run, load_history(path))
        run = draw_run(run, settled, options)
        if restart and number == 1:  # only now, so that a bad key does not cost the old baseline
            recording.restart(path, run.model, restart, time=run.time)
        verdicts.append(gate(run, config=settled, history=path, record=True))
        if on_verdict:
            on_verdict(verdicts[-1])
    return verdicts


def first_round_trials(usual_rates: Sequence[float], config: Config) -> int:
    """Trials a case before any result is seen: `min_trials`, unless so few could miss the floor by chance.

    The floor is judged on this round alone, so its size may depend on the history but never on the run.
    """
    if config.floor and usual_rates:
        cases = len(usual_rates)
        error = sqrt(fsum(rate * (1 - rate) for rate in usual_rates) / config.min_trials) / cases
        if fsum(usual_rates) / cases - FLOOR_MARGIN * error < config.floor:
            return max(config.trials, config.min_trials)
    return config.min_trials


def draw_until_decided(
    run: Run, history: History, config: Config, drawing: RunOptions, judging: GateOptions
) -> Run:
    """Draw a prepared run adaptively. With no baseline to read it against, draw it as planned."""
    run = planned_adaptively(run, history, config, judging)
    return draw_run(run, config, drawing, next_round_for(history, config, judging) if run.adaptive else None)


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
        if not (assessment.baseline.is_enough and worth_drawing(assessment.first_facts())):
            return {}
        if config.budgets:  # one that cannot be applied is refused before any more is spent
            assessment.score_check.costs()
        if budget <= 0:
            return {}
        draws = Counter(
            assessment.score_check.next_draws(budget) if declared_for(so_far, config.scores) else {}
        )
        if so_far.rate is not None:
            scales = scales or Scales(assessment.baseline, so_far, recording=judging.record)
            draws |= Counter(scales.next_draws(so_far, budget))
        return dict(Counter(islice(draws.elements(), budget)))

    return next_round
