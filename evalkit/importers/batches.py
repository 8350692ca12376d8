"""Keeps the runs of many files apart, and counts each of them once."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from evalkit.records import Run

log = logging.getLogger(__name__)

Found = tuple[Path, Run]


def distinct_runs(found: Iterable[Found]) -> list[Run]:
    """In time order, without copies, and each with a model, name and time that no other has."""
    by_name: defaultdict[tuple[str, str], list[Found]] = defaultdict(list)
    # A `.json` file sorts before its `.jsonl` twin, and of the two only it gives the eval's time.
    for path, run in sorted(found, key=lambda one: one[0]):
        namesakes = by_name[run.model, run.name]
        original = next((other for other in namesakes if _is_copy(other, (path, run))), None)
        if original is None:
            namesakes.append((path, run))
        elif original[0] != path:
            log.warning("%s holds the same run as %s, which is imported once.", path, original[0])
    runs = [run for namesakes in by_name.values() for run in _told_apart(namesakes)]
    return sorted(runs, key=lambda run: run.time)


def _is_copy(first: Found, second: Found) -> bool:
    """The same trials at the same time, or saved side by side in two formats."""
    (path_a, a), (path_b, b) = first, second
    side_by_side = path_a.with_suffix("") == path_b.with_suffix("")
    return (a.time == b.time or side_by_side) and a.trials == b.trials


def _told_apart(namesakes: list[Found]) -> list[Run]:
    """Files unpacked together can share a name and a time. Their folders then join their runs' names."""
    by_time: defaultdict[datetime, list[Found]] = defaultdict(list)
    for path, run in namesakes:
        by_time[run.time].append((path.absolute(), run))
    runs = []
    for clash in by_time.values():
        root = os.path.commonpath([path for path, _ in clash])
        for path, run in clash:
            where = path.relative_to(root)
            prefix = where.parent if where.parent.name else where
            runs.append(replace(run, name=f"{prefix.as_posix()}/{run.name}") if len(clash) > 1 else run)
    return runs
