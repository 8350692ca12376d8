"""Turns what a caller has, a path or an object, into settings, a run or a history."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from os import PathLike
from pathlib import Path

from evalkit.config import Config, load_config
from evalkit.errors import FileError
from evalkit.plaintext import listing
from evalkit.records import History, Run
from evalkit.store.history_file import read_history
from evalkit.store.run_file import is_run_file, read_run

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
        from evalkit.importers import read_results

        runs = read_results(path, model=model, time=time, scorer=scorer, threshold=threshold)
        run = replace(_only_run(runs, path), path=path)
    if run.price is None and config and run.model in config.prices:
        return replace(run, price=config.prices[run.model])
    return run


def run_sources(sources: RunSource | Iterable[RunSource]) -> list[RunSource]:
    """These runs and files, with each folder replaced by the result files under it."""
    found: list[RunSource] = []
    for source in [sources] if isinstance(sources, Run | str | PathLike) else sources:
        if isinstance(source, Run) or not (folder := Path(source)).is_dir():
            found.append(source)
            continue
        files = [
            path
            for path in sorted(folder.rglob("*"))
            if path.suffix.lower() in _RESULT_SUFFIXES
            and path.is_file()
            and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        ]
        if not files:
            raise FileError(folder, f"holds no results ({', '.join(_RESULT_SUFFIXES)}). Check the path.")
        found.extend(files)
    return found


def load_history(source: HistorySource = None, *, config: ConfigSource = None) -> History:
    """Open a history, by default the config's. One that does not exist yet is empty."""
    if isinstance(source, History):
        return source
    return read_history(settle(config).history if source is None else Path(source))


def _only_run(runs: list[Run], path: Path) -> Run:
    if len(runs) != 1:
        names = listing([f"{run.model}/{run.name}" for run in runs], most=4)
        cure = "Split it with `evalkit import FILE --out DIR`, and name one of the files that it writes."
        raise FileError(path, f"holds {len(runs)} runs ({names}). {cure}")
    return runs[0]
