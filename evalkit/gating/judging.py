"""Judging runs that have been drawn already."""

from collections.abc import Iterable
from pathlib import Path
from typing import get_args

from evalkit.core.config import Config
from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.history import History, Method
from evalkit.core.plaintext import listing, one_line
from evalkit.core.reading import suggest
from evalkit.gating import recording
from evalkit.gating.recording import stored_verdict
from evalkit.gating.rules import judge
from evalkit.gating.verdicts import Verdict
from evalkit.results.loading import (
    ConfigSource,
    HistorySource,
    RunSource,
    load_history,
    load_run,
    load_runs,
    settle,
)


def gate(
    run: RunSource,
    *,
    config: ConfigSource = None,
    history: HistorySource = None,
    record: bool = False,
    method: Method = "band",
    baseline_model: str | None = None,
    **settings: object,
) -> Verdict:
    """Judge a run against the suite's history.

    Args:
        run: A run, or the path of a file that holds one.
        config: Settings or their file; by default `evalkit.toml`, if there is one.
        history: A history or its file; by default the config's.
        record: Also append the run and its verdict to the history. Doing so twice changes nothing.
        method: `band` reads the run's rate; `evidence` reads each case against its own history.
        baseline_model: Read this model's nights in place of the run's own, for a renamed snapshot.
        **settings: Config keys to replace, such as `floor=0.8`.
    """
    (verdict,) = gate_all(
        [load_run(run)],
        config=settle(config, **settings),
        history=history,
        record=record,
        method=method,
        baseline_model=baseline_model,
    )
    return verdict


def gate_all(
    runs: RunSource | Iterable[RunSource],
    *,
    config: ConfigSource = None,
    history: HistorySource = None,
    record: bool = False,
    method: Method = "band",
    baseline_model: str | None = None,
    **settings: object,
) -> list[Verdict]:
    """Judge several runs, or a folder of them, in time order. The options are those of `gate`."""
    settled = settle(config, **settings)
    loaded = load_runs(runs, config=settled)
    check_method(method)
    if record:
        path = history_path(history, settled)
        if baseline_model:
            check_baseline_model(baseline_model, load_history(path))
        return recording.record(
            loaded, path, settled.thresholds, method=method, baseline_model=baseline_model
        )
    past = load_history(history, config=settled)
    check_baseline_model(baseline_model, past)
    return [
        judge(run, past, settled.thresholds, method=method, baseline_model=baseline_model) for run in loaded
    ]


def explain(
    run: RunSource,
    *,
    config: ConfigSource = None,
    history: HistorySource = None,
    method: Method | None = None,
    baseline_model: str | None = None,
    **settings: object,
) -> Verdict:
    """The verdict that a run's report shows: the stored one if it was recorded, else as `gate` gives it.

    It writes nothing. By default a run drawn by `check` is read by the evidence, and others by the band.
    """
    settled = settle(config, **settings)
    loaded, past = load_run(run, config=settled), load_history(history, config=settled)
    return stored_verdict(loaded, past) or gate(
        loaded,
        config=settled,
        history=past,
        method=method or ("evidence" if loaded.adaptive else "band"),
        baseline_model=baseline_model,
    )


def history_path(history: HistorySource, config: Config) -> Path:
    """The file to record into."""
    if not isinstance(history, History):
        return config.history if history is None else Path(history)
    if history.path is None:
        raise EvalkitError("this history has no file to record into. Pass a path as `history`.")
    return history.path


def check_method(method: str) -> None:
    if method not in get_args(Method):
        raise EvalkitError(f"unknown method '{one_line(method, 60)}'. {suggest(method, get_args(Method))}")


def check_baseline_model(model: str | None, history: History) -> None:
    """A mistyped name must not pass for a history that is merely short."""
    known = sorted({night.model for night in history.nights})
    if model is not None and model not in known:
        cure = f"Name one of: {listing(known)}." if known else "It is empty: leave out --baseline-model."
        raise FileError(history.path or "the history", f"has no nights of '{one_line(model, 80)}'. {cure}")
