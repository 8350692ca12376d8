"""Results as tidy pandas frames. docs/jupyter.md lists the columns."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from typing import Any

import pandas as pd

from evalkit.analysis.comparisons import Comparison
from evalkit.analysis.reviews import HistoryReview
from evalkit.core.history import History
from evalkit.core.runs import Run
from evalkit.core.tally import Tally
from evalkit.core.trials import Reply
from evalkit.gating.verdicts import Verdict
from evalkit.results.loading import ConfigSource, HistorySource, RunSource, load_history, load_runs

Runs = RunSource | Iterable[RunSource]

Row = Mapping[str, Any]

_TIME = "datetime64[us, UTC]"
_RUN = {"run": "str", "model": "str", "time": _TIME}
_COUNTS = {"passes": "int64", "fails": "int64", "errors": "int64", "rate": "float64"}
_TRIAL = {
    **dict.fromkeys(["case", "kind"], "str"),
    "trial": "int64",
    "outcome": "str",
    **dict.fromkeys(["reason", "detail", "text", "calls", "served_model"], "string"),
    **dict.fromkeys(["input_tokens", "output_tokens", "cached_tokens"], "Int64"),
    "latency": "float64",
    "attempts": "int64",
    "follow_up": "bool",
}
_RESULT = {
    **dict.fromkeys(["case", "kind"], "str"),
    **_COUNTS,
    **dict.fromkeys(["baseline_passes", "baseline_trials"], "int64"),
    **dict.fromkeys(["baseline_rate", "drop"], "float64"),
    **dict.fromkeys(["meets_pass_share", "critical", "unstable", "flaky", "collapsed", "new"], "bool"),
}
_MOVE = {
    **dict.fromkeys(["case", "kind"], "str"),
    "critical": "bool",
    **dict.fromkeys(["passes_a", "graded_a", "passes_b", "graded_b"], "int64"),
    **dict.fromkeys(["rate_a", "rate_b", "difference"], "float64"),
}
_NIGHT = {
    **dict.fromkeys(["verdict", "reasons", "method"], "str"),
    **dict.fromkeys(["conclusive", "excluded"], "bool"),
    "cases": "int64",
    **_COUNTS,
    **dict.fromkeys(["mean", "lower_limit", "floor"], "float64"),
    **dict.fromkeys(["served_model", "prompt", "tools", "commit"], "string"),
}


def trials_frame(source: Runs | Verdict | Comparison) -> pd.DataFrame:
    """A row for each trial, with its outcome, reply, tokens and latency.

    Args:
        source: A run, several, a file or folder of them, or the verdict or comparison that holds them.
    """
    if isinstance(source, Verdict):
        return of_trials([source.run])
    if isinstance(source, Comparison):
        return of_trials([*source.a.runs, *source.b.runs])
    return of_trials(load_runs(source))


def cases_frame(source: Runs | Verdict | Comparison | History | HistoryReview) -> pd.DataFrame:
    """A row for each case, with its counts and its rate.

    Args:
        source: A verdict sets each case beside its history, and a comparison gives it on both sides.
            Runs, or a history, give a row for each case of each run.
    """
    if isinstance(source, Verdict):
        return of_results(source)
    if isinstance(source, Comparison):
        return of_moves(source)
    if isinstance(source, HistoryReview):
        return of_counts(source.history)
    return of_counts(source if isinstance(source, History) else load_runs(source))


def nights_frame(
    history: HistorySource | HistoryReview = None, *, config: ConfigSource = None
) -> pd.DataFrame:
    """A row for each night, with its verdict, counts and limits. The history is by default the config's."""
    source = history.history if isinstance(history, HistoryReview) else history
    return of_nights(load_history(source, config=config))


def of_trials(runs: Iterable[Run]) -> pd.DataFrame:
    return _frame((row for run in runs for row in _trial_rows(run)), _RUN | _TRIAL)


def of_counts(source: History | Iterable[Run]) -> pd.DataFrame:
    """A row for each case of each night or run."""
    if isinstance(source, History):
        tallies = [((night.run, night.model, night.time), night.cases) for night in source.nights]
    else:
        tallies = [((run.name, run.model, run.time), run.tally) for run in source]
    rows = ((*identity, *counts) for identity, tally in tallies for counts in _count_rows(tally))
    return _frame(rows, _RUN | {"case": "str", "kind": "str"} | _COUNTS)


def of_results(verdict: Verdict) -> pd.DataFrame:
    return _frame(([getattr(result, name) for name in _RESULT] for result in verdict.cases), _RESULT)


def of_moves(comparison: Comparison) -> pd.DataFrame:
    return _frame(([getattr(move, name) for name in _MOVE] for move in comparison.moves), _MOVE)


def of_nights(history: History) -> pd.DataFrame:
    return _frame(_night_rows(history), _RUN | _NIGHT)


def _frame(rows: Iterable[Any], columns: Mapping[str, Any]) -> pd.DataFrame:
    """The same columns and types, however few the rows."""
    frame = pd.DataFrame(list(rows), columns=list(columns), dtype=object)
    if "time" in columns:
        frame["time"] = pd.to_datetime(frame["time"], utc=True)
    return frame.astype(columns)


def _count_rows(tally: Tally) -> Iterator[tuple[object, ...]]:
    return zip(tally.ids, tally.kinds, tally.passes, tally.fails, tally.errors, tally.rates, strict=True)


def _trial_rows(run: Run) -> Iterator[Row]:
    kinds = {case.id: case.kind for case in run.cases}
    for trial in run.trials:
        reply = trial.reply or Reply()
        calls = [
            {key: value for key, value in asdict(call).items() if value is not None} for call in reply.calls
        ]
        yield {
            "run": run.name,
            "model": run.model,
            "time": run.time,
            "case": trial.case,
            "kind": kinds[trial.case],
            "trial": trial.index,
            "outcome": trial.outcome,
            "reason": trial.reason,
            "detail": trial.detail,
            "text": trial.reply and reply.text,
            "calls": trial.reply and json.dumps(calls, ensure_ascii=False, sort_keys=True, default=str),
            "served_model": reply.model,
            "input_tokens": reply.input_tokens,
            "output_tokens": reply.output_tokens,
            "cached_tokens": reply.cached_tokens,
            "latency": trial.latency,
            "attempts": trial.attempts,
            "follow_up": trial.follow_up,
        }


def _night_rows(history: History) -> Iterator[Row]:
    excluded = {exclusion.identity for exclusion in history.exclusions}
    for night in history.nights:
        yield {
            "run": night.run,
            "model": night.model,
            "time": night.time,
            "verdict": night.verdict,
            "reasons": ", ".join(night.reasons),
            "method": night.method,
            "conclusive": night.conclusive,
            "excluded": night.identity in excluded,
            "cases": len(night.cases.ids),
            "passes": sum(night.cases.passes),
            "fails": sum(night.cases.fails),
            "errors": sum(night.cases.errors),
            "rate": night.rate,
            "mean": night.baseline and night.baseline.mean,
            "lower_limit": night.baseline and night.baseline.lower_limit,
            "floor": night.thresholds.floor,
            "served_model": night.served_model,
            **{part: night.setup.get(part) for part in ("prompt", "tools", "commit")},
        }
