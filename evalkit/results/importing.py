"""Brings in results that evalkit did not draw."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from evalkit.core.config import Config
from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.plaintext import listing, one_line
from evalkit.core.runs import Run
from evalkit.core.scores import Score
from evalkit.results.importers.formats import Found, distinct_runs, read_results, results_among
from evalkit.results.importers.table import read_frame
from evalkit.results.lines import collector_paused
from evalkit.results.loading import ConfigSource, StrPath, check_directions, result_files, settle, several
from evalkit.results.options import ImportOptions
from evalkit.results.run_file import is_run_file, save_runs

if TYPE_CHECKING:
    import pandas as pd

Declarations = Mapping[str, Score] | list[str] | None

_FRAME_NAME = "frame"


@collector_paused()
def import_results(
    sources: "StrPath | Iterable[StrPath] | pd.DataFrame",
    out: StrPath | None = None,
    *,
    scores: Declarations = None,
    config: ConfigSource = None,
    **reading: Any,
) -> list[Run]:
    """Turn tables and the logs of other tools, such as promptfoo and Inspect, into runs, in time order.

    Args:
        sources: Files, folders to search for them, or a DataFrame with one row a trial.
        out: A folder to save the runs in, as `MODEL/NAME.jsonl`. Either all are saved or none is, and
            importing the same results again changes nothing.
        model: The model of table rows that name none. For a log it replaces the logged name, or picks one
            of several providers.
        time: The time of table runs that have none. For a log it replaces the logged time.
        scorer: The scorer, metric or column that says whether a trial passed.
        threshold: The least score that passes, where scores are not just 0 and 1.
        columns: A table's own names for its columns, such as `{"case": "scenario_id"}`.
        scores: Scores to gate on, such as `["tone=1..5"]`. The runs keep these declarations. They keep the
            values of every score, declared or not.
        config: Gives further `scores` and `columns`.

    Raises:
        EvalkitError: A file cannot be read as results. The message names the cause and the cure.
    """
    options = ImportOptions(**reading).under(settle(config, scores=scores))
    if hasattr(sources, "columns"):
        runs = read_frame(cast("pd.DataFrame", sources), _FRAME_NAME, options)
        runs.sort(key=lambda run: run.time)
    else:
        paths = [sources] if isinstance(sources, str | PathLike) else sources
        runs = distinct_runs(found for path in paths for found in _read(Path(path), options))
    runs = [replace(run, read_with=options.arguments) for run in _declaring(scores, runs)]
    for run in runs:
        check_directions(run, options.declared)
    return runs if out is None else save_runs(runs, Path(out))


def from_frame(
    frame: "pd.DataFrame",
    *,
    name: str = _FRAME_NAME,
    scores: Declarations = None,
    **reading: Any,
) -> Run:
    """One run from a DataFrame with one row a trial. `import_results` takes a frame of several.

    Args:
        frame: It has a `case` column, an `outcome` or scores, and perhaps the trials table's others.
        name: The run's name, where the frame has no `run` column.
        model: The model, where it has no `model` column.
        time: The run's time, where it has no `time` column. The default is now.
        scorer: The column to read in place of `outcome`.
        threshold, columns, scores: As for `import_results`.
    """
    options = ImportOptions(**reading).under(settle(Config(), scores=scores))
    runs = _declaring(scores, read_frame(frame, name, options))
    if len(runs) > 1:
        cure = "Pass the rows of one, or get them all from `evalkit.import_results(frame)`."
        raise EvalkitError(f"the frame holds {several(runs)}. {cure}")
    return runs[0]


def _read(source: Path, options: ImportOptions) -> list[Found]:
    """A file that is named must hold results. In a folder, one that holds none is passed over."""
    if not source.is_dir():
        return [(source, run) for run in read_results(source, options)]
    found = results_among((path for path in result_files(source) if not is_run_file(path)), options)
    if not found:
        raise FileError(source, "holds no results to import. Check the path.")
    return found


def _declaring(scores: Declarations, runs: list[Run]) -> list[Run]:
    """A run that lost every value of a score still declares it, so that the gate sees the loss."""
    declared = settle(Config(), scores=scores).scores
    for name in declared:
        if not any(name in run.scores for run in runs):
            held = list({score: 0 for run in runs for trial in run.trials for score in trial.scores})
            problem = f"--score names '{one_line(name, 60)}', of which the results hold no value."
            cure = f"Name one of: {listing(held, most=30)}." if held else "They have no scores at all."
            raise EvalkitError(f"{problem} {cure}")
    return [replace(run, scores=run.scores | declared) for run in runs] if declared else runs
