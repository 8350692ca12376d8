"""Turns what a caller has, a path or an object, into settings, a run or a history."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Any

from evalkit.core.config import Config, load_config
from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.history import History
from evalkit.core.plaintext import listing, one_line
from evalkit.core.runs import Run
from evalkit.core.scores import Score
from evalkit.core.spreadsheet import WORKBOOK_SUFFIXES, column_name
from evalkit.results.history_file import read_history
from evalkit.results.options import ImportOptions
from evalkit.results.run_file import imported_with, is_run_file, read_run

StrPath = str | PathLike[str]
ConfigSource = Config | StrPath | None
"""Settings, the path of a config file, or None for `evalkit.toml` where there is one."""
RunSource = Run | StrPath
HistorySource = History | StrPath | None

_RESULT_SUFFIXES = (".jsonl", ".json", ".eval", ".xml", ".csv", ".tsv", *WORKBOOK_SUFFIXES)


def settle(config: ConfigSource = None, **settings: object) -> Config:
    """The config with these keys replaced. None leaves a key as it is."""
    loaded = config if isinstance(config, Config) else load_config(None if config is None else Path(config))
    return loaded.with_settings(**settings)


def load_run(source: RunSource, *, config: Config | None = None, **reading: Any) -> Run:
    """Open a run file, or a trials table or another tool's log that holds one run.

    Args:
        source: The file's path. A `Run` is passed through.
        config: Its `prices` price a run that was saved without any. Its `scores` and `columns` help to read
            another tool's file.
        model, time, scorer, threshold, columns: As for `import_results`; a run file needs none of them.
    """
    options = ImportOptions(**reading)
    run = _open(source, options.under(config))
    _refuse_idle_options([source], [run], options)
    return run


def load_runs(
    sources: RunSource | Iterable[RunSource], *, config: Config | None = None, **import_options: Any
) -> list[Run]:
    """Open runs, files and whole folders, in time order. The options are those of `load_run`."""
    listed, options = _listed(sources), ImportOptions(**import_options)
    runs = open_runs(listed, config, options)
    _refuse_idle_options(listed, runs, options)
    return runs


def open_runs(
    sources: RunSource | Iterable[RunSource], config: Config | None, options: ImportOptions
) -> list[Run]:
    """As `load_runs`, for a caller that may have the same options read other files too."""
    options = options.under(config)
    found: list[RunSource] = []
    for source in _listed(sources):
        if isinstance(source, Run) or not Path(source).is_dir():
            found.append(source)
        else:
            found += _runs_in(Path(source), options)
    return sorted((_open(one, options) for one in found), key=lambda run: run.time)


def result_files(folder: Path) -> list[Path]:
    """The files under a folder that may hold results, less hidden ones and Excel's locks."""
    return [
        path
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() in _RESULT_SUFFIXES
        and path.is_file()
        and not any(part.startswith((".", "~$")) for part in path.relative_to(folder).parts)
    ]


def load_history(source: HistorySource = None, *, config: ConfigSource = None) -> History:
    """Open a history, by default the config's. One that does not exist yet is empty."""
    if isinstance(source, History):
        return source
    return read_history(settle(config).history if source is None else Path(source))


def _listed(sources: RunSource | Iterable[RunSource]) -> list[RunSource]:
    return [sources] if isinstance(sources, Run | str | PathLike) else list(sources)


def _open(source: RunSource, options: ImportOptions) -> Run:
    if isinstance(source, Run):
        run = source
    elif is_run_file(path := Path(source)):
        run = read_run(path)
    else:
        from evalkit.results.importers.formats import read_results

        if len(runs := read_results(path, options)) > 1:
            cure = "Split it with `evalkit import FILE --out DIR`, and name one of the files that it writes."
            raise FileError(path, f"holds {several(runs)}. {cure}")
        run = replace(runs[0], path=path, read_with=options.arguments)
    check_directions(run, options.declared)
    prices = options.settings.prices if options.settings else {}
    return replace(run, price=prices[run.model]) if run.price is None and run.model in prices else run


def check_directions(run: Run, declared: Mapping[str, Score]) -> None:
    """A score that is declared the wrong way round would pass a fall as a rise."""
    shown = {column_name(name): better for name, better in run.better.items()}
    for name, score in declared.items():
        if (better := shown.get(column_name(name), score.better)) != score.better:
            problem = f"passes '{one_line(name, 60)}' when it is {better.removesuffix('er')}"
            cure = f'Declare it in the config, under [scores.{json.dumps(name)}], with better = "{better}".'
            raise FileError(run.path or run.name, f"{problem}, against its declaration. {cure}")


def _runs_in(folder: Path, options: ImportOptions) -> list[Run]:
    ours = {path: is_run_file(path) for path in result_files(folder)}
    runs = [read_run(path) for path in ours if ours[path]]
    if logs := [path for path in ours if not ours[path]]:
        from evalkit.results.importers.formats import distinct_runs, results_among

        found = results_among(logs, options)
        held = Counter(path for path, _ in found)
        runs += distinct_runs(
            (path, replace(run, path=path, read_with=options.arguments) if held[path] == 1 else run)
            for path, run in found
        )
    if not runs:
        raise FileError(folder, "holds no runs. Check the path.")
    return runs


def _refuse_idle_options(sources: list[RunSource], runs: list[Run], options: ImportOptions) -> None:
    """A run that is already evalkit's is not read again, so an option that would change it does nothing."""
    paths = [Path(source) for source in sources if options.arguments and not isinstance(source, Run)]
    files = (file for path in paths for file in (result_files(path) if path.is_dir() else [path]))
    for run in runs if options.arguments and all(map(is_run_file, files)) else ():
        before = imported_with(run.path) if run.path and is_run_file(run.path) else run.read_with
        harmless = {*pairwise(before), ("--model", run.model), ("--model", run.model.partition(" [")[0])}
        for flag, value in pairwise(options.arguments):
            if flag.startswith("--") and (flag, value) not in harmless:
                problem = f"{flag} has no effect on {run.path or run.name}, which is already a run."
                raise EvalkitError(f"{problem} Leave it out, or give it with the other tool's own file.")


def several(runs: list[Run]) -> str:
    return f"{len(runs)} runs ({listing([f'{run.model}/{run.name}' for run in runs], most=4)})"
