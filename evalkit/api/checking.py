"""Drawing a run and judging it, in one step."""

from collections.abc import Callable
from concurrent.futures import Executor

from evalkit import checking, recording
from evalkit.api.judging import check_baseline_model, check_method, gate, history_path
from evalkit.api.loading import ConfigSource, HistorySource, StrPath, load_history, settle
from evalkit.errors import EvalkitError
from evalkit.records import Method, Verdict
from evalkit.runner import RunOptions, draw_run, prepare_run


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
    settled = settle(config, **settings)
    options = RunOptions(
        filter=filter,
        seed=seed,
        outage=outage,
        out=out,
        resume=resume,
        shard=shard,
        executor=executor,
        progress=progress,
    )
    # Whatever can be refused is refused before the first paid call.
    check_method(method)
    past = load_history(history_path(history, settled) if record else history, config=settled)
    check_baseline_model(baseline_model, past)
    run = prepare_run(settled, options)
    if record:
        recording.check_recordable(run, past)

    if method == "evidence":
        run = checking.draw_until_decided(
            run, past, settled, options, baseline_model=baseline_model, recording=record
        )
    else:
        run = draw_run(run, settled, options)
    return gate(
        run,
        config=settled,
        history=past,
        record=record,
        method=method if run.adaptive else "band",
        baseline_model=baseline_model,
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
    if runs < 1:
        raise EvalkitError(f"--runs is {runs}, but it should be 1 or more. A band needs three runs.")
    if restart is not None:
        restart = recording.required_reason(restart, "--restart")
    settled = settle(config, **settings)
    path = history_path(history, settled)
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
