"""Results as tidy pandas frames. docs/jupyter.md lists the columns."""

from collections.abc import Iterable

import pandas as pd

from evalkit.api.loading import ConfigSource, HistorySource, RunSource, load_history, load_runs
from evalkit.records import History, Verdict
from evalkit.records.comparisons import Comparison
from evalkit.records.reviews import HistoryReview
from evalkit.reporting import frames

Runs = RunSource | Iterable[RunSource]


def trials_frame(source: Runs | Verdict | Comparison) -> pd.DataFrame:
    """A row for each trial, with its outcome, reply, tokens and latency.

    Args:
        source: A run, several, a file or folder of them, or the verdict or comparison that holds them.
    """
    if isinstance(source, Verdict):
        return frames.of_trials([source.run])
    if isinstance(source, Comparison):
        return frames.of_trials([*source.a.runs, *source.b.runs])
    return frames.of_trials(load_runs(source))


def cases_frame(source: Runs | Verdict | Comparison | History | HistoryReview) -> pd.DataFrame:
    """A row for each case, with its counts and its rate.

    Args:
        source: A verdict sets each case beside its history, and a comparison gives it on both sides.
            Runs, or a history, give a row for each case of each run.
    """
    if isinstance(source, Verdict):
        return frames.of_results(source)
    if isinstance(source, Comparison):
        return frames.of_moves(source)
    if isinstance(source, HistoryReview):
        return frames.of_counts(source.history)
    return frames.of_counts(source if isinstance(source, History) else load_runs(source))


def nights_frame(
    history: HistorySource | HistoryReview = None, *, config: ConfigSource = None
) -> pd.DataFrame:
    """A row for each night, with its verdict, counts and limits. The history is by default the config's."""
    source = history.history if isinstance(history, HistoryReview) else history
    return frames.of_nights(load_history(source, config=config))
