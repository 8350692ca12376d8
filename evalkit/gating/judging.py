"""`gate` and `explain`: judging runs that have been drawn already."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from evalkit.core.config import Config
from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.history import History, Thresholds
from evalkit.core.measurements import declared_for
from evalkit.core.options import take
from evalkit.core.plaintext import listing, one_line
from evalkit.core.runs import Run
from evalkit.gating import recording
from evalkit.gating.judge import control_for, judge
from evalkit.gating.options import GateOptions
from evalkit.gating.requests import Request
from evalkit.gating.verdicts import Verdict
from evalkit.results.loading import (
    ConfigSource,
    RunSource,
    load_history,
    load_run,
    load_runs,
    open_runs,
    settle,
)
from evalkit.results.options import ImportOptions

_GATE_SETTINGS = {part.name for part in fields(Thresholds)} | {
    "prices",
    "columns",
    "strict",
    "commit_replies",
}


def gate(run: RunSource, *, config: ConfigSource = None, **given: Any) -> Verdict:
    """Judge a run against the suite's history.

    Args:
        run: A run, or the path of a file that holds one.
        config: Settings or their file; by default `evalkit.toml`, if there is one.

    Keyword Args:
        history: A history or its file; by default the config's.
        record: Also append the run and its verdict to the history. Doing so twice changes nothing.
        method: `band` reads the run's rate alone. By default each case is read against its own history.
        baseline_model: Read this model's nights in place of the run's own, for a renamed snapshot.
        base: A finished run of the same cases, to judge against in place of the history.
        **given: Any other keyword replaces one of the config's limits, such as `floor=0.8`.
    """
    options, settled = take(GateOptions, given), settle_limits(config, given)
    return judge_runs([load_run(run, config=settled)], settled, options)[0]


def gate_all(
    runs: RunSource | Iterable[RunSource], *, config: ConfigSource = None, **given: Any
) -> list[Verdict]:
    """Judge several runs, or a folder of them, in time order. The options are those of `gate`."""
    options, settled = take(GateOptions, given), settle_limits(config, given)
    return judge_runs(load_runs(runs, config=settled), settled, options)


def explain(run: RunSource, *, config: ConfigSource = None, **given: Any) -> Verdict:
    """The verdict that a run's report shows: the stored one if it was recorded, else as `gate` gives it.

    It writes nothing.
    """
    if given.get("method") == "base":  # a verdict's own method may be passed back
        del given["method"]
    options = take(GateOptions, given, "history", "method", "baseline_model", "base")
    settled = settle_limits(config, given)
    loaded, past = load_run(run, config=settled), load_history(options.history, config=settled)
    request = Request.as_given(settled, options)
    if options.base is None and (stored := recording.stored_verdict(loaded, past, request)):
        return stored
    return judge_runs([loaded], settled, replace(options, history=past), request=request)[0]


def judge_runs(
    runs: Sequence[Run],
    config: Config,
    options: GateOptions,
    reading: ImportOptions | None = None,
    *,
    request: Request | None = None,
) -> list[Verdict]:
    """Judge runs in their order, and record them if that is asked. `reading` opens the base's file."""
    if options.base == "":
        raise EvalkitError("--base is empty. Name the base's finished run, or leave the flag out.")
    history = open_history(config, options, with_base=all(run.base for run in runs))
    request = request or Request.as_given(config, options)
    if options.record:
        return recording.record(runs, recording.path_of(history), config, options, request)
    for run in runs:
        _check_judgeable(run, config)
    against = replace(options, base=options.base and _base_run(options.base, config, reading))
    return [judge(control_for(run, history, config.thresholds, against, request)) for run in runs]


def _base_run(source: RunSource, config: Config, reading: ImportOptions | None) -> Run:
    if not isinstance(source, Run) and not Path(source).exists():
        cure = "Name the base's finished run. To run a branch beside this tree, use `evalkit check --base`."
        raise FileError(source, f"no such file. {cure}")
    runs = open_runs(source, config, reading or ImportOptions())
    if len(runs) > 1:
        cure = "Split it with `evalkit import FILE --out DIR`, and name one of the files that it writes."
        raise FileError(str(source), f"holds {len(runs)} runs, and --base takes one. {cure}")
    return runs[0]


def _check_judgeable(run: Run, config: Config) -> None:
    if run.rate is None and run.tally.scored and not declared_for(run, config.scores):
        names = list(dict.fromkeys(name for trial in run.trials for name in trial.scores))
        raise FileError(
            run.path or f"run '{one_line(run.name, 80)}'",
            f"has scores ({listing(names, most=5)}) and no outcomes, and none is declared, so none gates. "
            "Pass --score NAME=LOW..HIGH, or add [scores.NAME] to the config."
            + " For passes and fails, pass --scorer NAME --threshold X."
            * bool(run.imported_from),
        )


def open_history(config: Config, options: GateOptions, *, with_base: bool = False) -> History:
    """The history that the options name. A mistyped model must not pass for one that is merely short."""
    history = load_history(options.history, config=config)
    if options.record and isinstance(options.history, History):
        history = load_history(recording.path_of(history))
    model, known = options.baseline_model, sorted({night.model for night in history.nights})
    if model is not None and model not in known and options.base is None and not with_base:
        cure = f"Name one of: {listing(known)}." if known else "It is empty: leave out --baseline-model."
        raise FileError(history.path or "the history", f"has no nights of '{one_line(model, 80)}'. {cure}")
    return history


def settle_limits(config: ConfigSource, settings: Mapping[str, object]) -> Config:
    """The config with these keys replaced. A key that judging never reads is refused."""
    given = [key for key, value in settings.items() if value is not None and key not in _GATE_SETTINGS]
    if for_reading := [key for key in given if key in {part.name for part in fields(ImportOptions)}]:
        key = for_reading[0]
        hint = " To read another model's nights, pass `baseline_model`." if key == "model" else ""
        raise EvalkitError(
            f"`{key}` has no effect on how a run is judged. To read another tool's log with it, pass "
            f"`evalkit.load_run(path, {key}=...)` as the run.{hint}"
        )
    settled = settle(config, **settings)
    if given:
        raise EvalkitError(f"`{given[0]}` has no effect on a run that is drawn already. Leave it out.")
    return settled
