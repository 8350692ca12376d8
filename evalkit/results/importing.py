"""Brings in results that evalkit did not draw."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.plaintext import listing
from evalkit.core.runs import Run
from evalkit.results.importers.drafts import Options
from evalkit.results.importers.formats import Found, distinct_runs, read_results
from evalkit.results.loading import StrPath, logs_among, result_files
from evalkit.results.run_file import is_run_file, save_runs

if TYPE_CHECKING:
    import pandas as pd

_FRAME_NAME = "frame"


def import_results(
    sources: "StrPath | Iterable[StrPath] | pd.DataFrame",
    out: StrPath | None = None,
    *,
    model: str | None = None,
    time: str | datetime | None = None,
    scorer: str | None = None,
    threshold: float | None = None,
) -> list[Run]:
    """Turn trials tables, Inspect logs, promptfoo output and JUnit XML into runs, in time order.

    Args:
        sources: Files, folders to search for them, or a DataFrame with one row a trial.
        out: A folder to save the runs in, as `MODEL/NAME.jsonl`. Either all are saved or none is, and
            importing the same results again changes nothing.
        model: The model of table rows that name none. For a log it replaces the logged name, or picks one
            of several providers.
        time: The time of table runs that have none. For a log it replaces the logged time.
        scorer: The Inspect scorer, promptfoo metric or table column to read.
        threshold: The least score that passes, where scores are not just 0 and 1.

    Raises:
        EvalkitError: A file cannot be read as results. The message names the cause and the cure.
    """
    given: dict[str, Any] = {"model": model, "time": time, "scorer": scorer, "threshold": threshold}
    if hasattr(sources, "columns"):
        runs = sorted(_frame_runs(sources, _FRAME_NAME, Options.checked(**given)), key=lambda run: run.time)
    else:
        paths = [sources] if isinstance(sources, str | PathLike) else sources
        runs = distinct_runs(found for path in paths for found in _read(Path(path), given))
    return runs if out is None else save_runs(runs, Path(out))


def from_frame(
    frame: "pd.DataFrame",
    *,
    name: str = _FRAME_NAME,
    model: str | None = None,
    time: str | datetime | None = None,
    scorer: str | None = None,
    threshold: float | None = None,
) -> Run:
    """One run from a DataFrame with one row a trial. `import_results` takes a frame of several.

    Args:
        frame: It has the columns `case` and `outcome`, and may have the trials table's others.
        name: The run's name, where the frame has no `run` column.
        model: The model, where it has no `model` column.
        time: The run's time, where it has no `time` column. The default is now.
        scorer: The column to read in place of `outcome`.
        threshold: The least score that passes, where scores are not just 0 and 1.
    """
    runs = _frame_runs(
        frame, name, Options.checked(model=model, time=time, scorer=scorer, threshold=threshold)
    )
    if len(runs) > 1:
        names = listing([f"{run.model}/{run.name}" for run in runs], most=4)
        cure = "Pass the rows of one, or get them all from `evalkit.import_results(frame)`."
        raise EvalkitError(f"the frame holds {len(runs)} runs ({names}). {cure}")
    return runs[0]


def _frame_runs(frame: Any, name: str, options: Options) -> list[Run]:
    from evalkit.results.importers.frame import read_frame

    return read_frame(frame, name, options)


def _read(source: Path, given: dict[str, Any]) -> Iterator[Found]:
    """A file that is named must hold results. In a folder, one that holds none is passed over."""
    if not source.is_dir():
        yield from ((source, run) for run in read_results(source, **given))
        return
    found = list(logs_among((path for path in result_files(source) if not is_run_file(path)), given))
    if not found:
        raise FileError(source, "holds no results to import. Check the path.")
    yield from found
