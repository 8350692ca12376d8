"""`check` and `baseline`: drawing a run and judging it, in one step."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from evalkit.core.config import Config
from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.history import MIN_BASELINE_RUNS, History
from evalkit.core.options import as_arguments, take
from evalkit.core.plaintext import count
from evalkit.core.runs import Run
from evalkit.gating import recording
from evalkit.gating.costs import unmeasured_budget
from evalkit.gating.judge import is_conclusive
from evalkit.gating.judging import judge_runs, open_history
from evalkit.gating.options import GateOptions
from evalkit.gating.requests import Request
from evalkit.gating.rounds import Rounds
from evalkit.gating.verdicts import Verdict
from evalkit.results.history_file import read_history
from evalkit.results.loading import ConfigSource, settle
from evalkit.runner.base_drawing import open_sides, skipped_run
from evalkit.runner.drawing import draw_run
from evalkit.runner.options import RunOptions
from evalkit.runner.preparing import prepare_run

_OF_ONE_SUITE = ("--out", "--resume", "--failed", "--case", "--history")


def check(config: ConfigSource = None, **options: Any) -> Verdict:
    """Run the suite and judge it, drawing further trials only until the evidence decides.

    With no history yet, or with `method="band"`, it draws `trials` a case and no more.
    With `base`, a git ref or the folder of another checkout, it runs that agent beside this one.
    The options are those of `run` and `gate`; the run is `verdict.run`.
    """
    drawing, judging = take(RunOptions, options), take(GateOptions, options)
    (verdict,) = check_suites([settle(config, **options)], drawing, judging)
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
                # A resumed run knows its own base.
                asked = replace(judging, base=run.base.ref if run.base else None)
                request = Request.as_given(config, asked, drawn=True)
                (verdict,) = judge_runs(
                    [run], config, replace(judging, history=history, base=None), request=request
                )
            yield verdict


def _drawer(
    run: Run, history: History, config: Config, drawing: RunOptions, judging: GateOptions, bases: ExitStack
) -> Callable[[], Run]:
    """The function that draws a prepared run. A base that it needs stays ready until `bases` closes."""
    if run.base and run.base.skipped:
        return lambda: run
    rounds = Rounds(history, config, judging)
    run = rounds.planned(run)
    if judging.base is None and run.base is None:
        return partial(draw_run, run, config, drawing, rounds.next_draws if run.adaptive else None)
    if judging.record or judging.method == "band":
        flag = "--record" if judging.record else "--method band"
        raise EvalkitError(
            f"{run.path} was begun with --base, which does not go with {flag}. Drop that flag."
        )
    if run.shard:
        raise EvalkitError("--shard does not go with --base, since each round reads all cases. Drop one.")

    def accepted(their_history: Path) -> set[str]:
        known = read_history(their_history).acceptances
        lines = [line for line in history.acceptances if line.model == run.model and line not in known]
        return {case for line in lines for case in line.cases}

    ref = run.base.ref if run.base and judging.base is None else str(judging.base)
    sides = bases.enter_context(open_sides(run, ref, config, drawing, accepted))
    if rounds.control(sides.run).was_not_run:
        return sides.finish
    return partial(sides.draw, rounds.first_pairs(sides.run), rounds.next_draws)


def baseline(
    config: ConfigSource = None,
    *,
    runs: int = 5,
    restart: str | None = None,
    on_verdict: Callable[[Verdict], None] | None = None,
    **options: Any,
) -> list[Verdict]:
    """Run and record the whole suite several times, so that there is a history on day one.

    Args:
        runs: How many. A comparison needs three.
        restart: The reason for setting this model's earlier nights aside, after an intended change.
        seed: Names the runs `SEED-1`, `SEED-2` and so on.
        on_verdict: Called as each run is recorded.

    It also takes `history`, `executor`, `progress` and keys of the config, as `check` does.
    """
    drawing, judging = (
        take(RunOptions, options, "seed", "executor", "progress"),
        take(GateOptions, options, "history"),
    )
    configs = [settle(config, **options)]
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
        raise EvalkitError(f"--runs is {runs}, but it should be 1 or more. A comparison needs three runs.")
    reason = None if restart is None else recording.required_reason(restart, "--restart")
    judging, verdicts = replace(judging, record=True), []
    # A restart waits until the runs that replace the earlier nights are there.
    held_back = min(runs, MIN_BASELINE_RUNS) if reason else 0
    unrecorded: list[list[Run]] = [[] for _ in configs]
    for number in range(1, runs + 1):
        recorded = number - 1 if number > held_back else 0
        advice = _how_to_go_on(runs - recorded, recorded, restarting=bool(reason), seeded=bool(drawing.seed))
        options = replace(drawing, seed=drawing.seed and f"{drawing.seed}-{number}", advice=advice)
        suites = _prepared(configs, options, judging, built=number > 1)
        for (config, history, run), held in zip(suites, unrecorded, strict=True):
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
    stands = " The earlier nights stand." if restarting and not recorded else ""
    changes = [
        f"--runs {left}",
        *["a new --seed"] * seeded,
        *["no --restart"] * (restarting and recorded > 0),
    ]
    return f"{done}{stands} To go on, repeat the command with {' and '.join(changes)}."


def _check_fit_to_restart(run: Run, config: Config, advice: str) -> None:
    if not is_conclusive(run, config.thresholds):
        errors = f"{run.errors:,} of {count(len(run.trials), 'trial')} of {run.path} ended in errors"
        raise EvalkitError(f"{errors}, so it cannot begin a history. {advice}")


def _prepared(
    configs: Sequence[Config], drawing: RunOptions, judging: GateOptions, *, built: bool = False
) -> list[tuple[Config, History, Run]]:
    """`built` says that this command has run `setup` already."""
    if len(configs) > 1:
        _check_shareable(drawing, judging)
    suites: list[tuple[Config, History, Run]] = []
    for config in configs:
        with _naming(config, configs):
            history, run = open_history(config, judging), _new_run(config, drawing, judging, built=built)
            if "cost" in config.budgets and not (run.price or config.has_own_agent):
                raise unmeasured_budget("cost", run.model)
            if any(run.path == other.path for _, _, other in suites) and run.path and config.file:
                # Suites in one folder, under one --seed.
                own = run.path.with_suffix(f".{len(suites) + 1}-{config.file.stem}.jsonl")
                run = _new_run(config, replace(drawing, out=own), judging, built=True)
            if judging.record:
                recording.check_recordable(run, history)
                _check_has_its_own(recording.path_of(history), run, suites)
        suites.append((config, history, run))
    return suites


def _new_run(config: Config, drawing: RunOptions, judging: GateOptions, *, built: bool) -> Run:
    may_skip = judging.base is not None and config.watch
    skipped = skipped_run(config, drawing, str(judging.base)) if may_skip else None
    return skipped or prepare_run(config, drawing, built=built)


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
