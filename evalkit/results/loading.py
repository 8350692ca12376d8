"""Turns what a caller has, a path or an object, into settings, a run or a history."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import Any

from evalkit.core.config import Config, load_config
from evalkit.core.errors import FileError
from evalkit.core.history import History
from evalkit.core.plaintext import listing
from evalkit.core.runs import Run
from evalkit.results.history_file import read_history
from evalkit.results.run_file import is_run_file, read_run

log = logging.getLogger(__name__)

StrPath = str | PathLike[str]
ConfigSource = Config | StrPath | None
"""Settings, the path of a config file, or None for `evalkit.toml` where there is one."""
RunSource = Run | StrPath
HistorySource = History | StrPath | None

_RESULT_SUFFIXES = (".jsonl", ".json", ".eval", ".xml", ".csv", ".tsv")


def settle(config: ConfigSource = None, **settings: object) -> Config:
    """The config with these keys replaced. None leaves a key as it is."""
    loaded = config if isinstance(config, Config) else load_config(None if config is None else Path(config))
    return loaded.with_settings(**settings)


def load_run(
    source: RunSource,
    *,
    config: Config | None = None,
    model: str | None = None,
    time: str | datetime | None = None,
    scorer: str | None = None,
    threshold: float | None = None,
) -> Run:
    """Open a run file, or a trials table or another tool's log that holds one run.

    Args:
        source: The file's path. A `Run` is passed through.
        config: Its `prices` price a run that was saved without any.
        model, time, scorer, threshold: As for `import_results`; a run file needs none of them.
    """
    if isinstance(source, Run):
        run = source
    elif is_run_file(path := Path(source)):
        run = read_run(path)
    else:
        from evalkit.results.importers.formats import read_results

        runs = read_results(path, model=model, time=time, scorer=scorer, threshold=threshold)
        run = replace(_only_run(runs, path), path=path)
    if run.price is None and config and run.model in config.prices:
        return replace(run, price=config.prices[run.model])
    return run


def load_runs(
    sources: RunSource | Iterable[RunSource], *, config: Config | None = None, **import_options: Any
) -> list[Run]:
    """Open runs, files and whole folders, in time order. The options are those of `load_run`."""
    found: list[RunSource] = []
    for source in _listed(sources):
        if isinstance(source, Run) or not Path(source).is_dir():
            found.append(source)
        else:
            found += _runs_in(Path(source), import_options)
    return sorted((load_run(one, config=config, **import_options) for one in found), key=lambda run: run.time)


def logs_among(paths: Iterable[Path], import_options: dict[str, Any]) -> Iterator[tuple[Path, Run]]:
    """The runs in other tools' files. One that holds no results is passed over, with a warning."""
    from evalkit.results.importers.drafts import NoResultsError
    from evalkit.results.importers.formats import read_results

    for path in paths:
        try:
            yield from ((path, run) for run in read_results(path, **import_options))
        except NoResultsError as error:
            log.warning("passed over %s", error)


def result_files(folder: Path) -> list[Path]:
    """The files under a folder that may hold results, hidden ones aside."""
    return [
        path
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() in _RESULT_SUFFIXES
        and path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]


def load_history(source: HistorySource = None, *, config: ConfigSource = None) -> History:
    """Open a history, by default the config's. One that does not exist yet is empty."""
    if isinstance(source, History):
        return source
    return read_history(settle(config).history if source is None else Path(source))


def _listed(sources: RunSource | Iterable[RunSource]) -> Iterable[RunSource]:
    return [sources] if isinstance(sources, Run | str | PathLike) else sources


def _runs_in(folder: Path, import_options: dict[str, Any]) -> list[Run]:
    ours = {path: is_run_file(path) for path in result_files(folder)}
    runs = [read_run(path) for path in ours if ours[path]]
    if logs := [path for path in ours if not ours[path]]:
        from evalkit.results.importers.formats import distinct_runs

        runs += distinct_runs(logs_among(logs, import_options))
    if not runs:
        raise FileError(folder, "holds no runs. Check the path.")
    return runs


def _only_run(runs: list[Run], path: Path) -> Run:
    if len(runs) != 1:
        names = listing([f"{run.model}/{run.name}" for run in runs], most=4)
        cure = "Split it with `evalkit import FILE --out DIR`, and name one of the files that it writes."
        raise FileError(path, f"holds {len(runs)} runs ({names}). {cure}")
    return runs[0]
