"""Finds the run that `--resume` means, and refuses it if its trials would not match the new ones."""

import logging
from dataclasses import asdict, replace
from pathlib import Path

from evalkit.config import Config
from evalkit.errors import EvalkitError, FileError
from evalkit.plaintext import listing, one_line
from evalkit.records import Run
from evalkit.records.cases import digest
from evalkit.runner.matching import commits_differ, differences
from evalkit.runner.naming import default_path
from evalkit.runner.options import RunOptions
from evalkit.store.run_file import read_run

log = logging.getLogger(__name__)


def find_saved(fresh: Run, config: Config, options: RunOptions) -> Run:
    """The run that `--out` or `--seed` names; else the newest unfinished one, or newest with errors."""
    if options.out or options.seed is not None:
        path = Path(options.out or default_path(fresh, config))
        if not path.exists():
            raise FileError(path, "no such run to resume. Check the name, or drop --resume to start it.")
        saved = read_run(path)
        if options.seed is not None and saved.name != fresh.name:
            raise FileError(path, f"holds the run '{one_line(saved.name, 80)}'. Drop --seed to resume it.")
        return saved
    folder = default_path(fresh, config).parent
    with_errors = None
    for path in sorted(folder.glob("*.jsonl"), key=lambda path: path.stat().st_mtime_ns, reverse=True):
        if found := _candidate(path, fresh):
            if not found.finished:
                return found
            with_errors = with_errors or (found if found.errors else None)
    if with_errors is None:
        raise EvalkitError(
            f"No run in {folder} is unfinished or has errors. Name one with --out, or drop --resume."
        )
    return with_errors


def _candidate(path: Path, fresh: Run) -> Run | None:
    try:
        saved = read_run(path)
    except FileError:
        return None
    wanted = fresh.shard in (None, saved.shard) and fresh.filter in (None, saved.filter)
    return saved if saved.setup and wanted else None


def check_resumable(saved: Run, fresh: Run) -> None:
    path = saved.path or saved.name
    if saved.setup is None:
        raise FileError(path, "was imported, so evalkit cannot add trials to it. Drop --resume.")
    changed = differences(saved, fresh)
    if saved.shard != fresh.shard:
        changed.append("shard")
    elif edited := _changed_cases(saved, fresh):
        changed.append(f"cases ({listing(edited, most=4)})")
    if changed:
        raise FileError(
            path,
            f"cannot be resumed, since these have changed: {', '.join(changed)}. "
            "Change them back, or start a new run without --resume.",
        )
    if commits_differ(saved, fresh):
        log.warning("%s began at another commit. Start a new run if the agent's code has changed.", path)
    if not saved.adaptive and saved.planned != fresh.planned:
        log.info(
            "%s keeps the %d trials a case that it began with.", path, max(saved.planned.values(), default=0)
        )


def _changed_cases(saved: Run, fresh: Run) -> list[str]:
    """Compared as JSON, since Python holds `true` equal to 1 and a grader does not."""
    before, now = (
        {case.id: digest(asdict(replace(case, suite=()))) for case in run.cases} for run in (saved, fresh)
    )
    return [case for case in before | now if before.get(case) != now.get(case)]
