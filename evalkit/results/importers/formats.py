"""Turns a trials table or another tool's log into runs. The format is told from the content."""

import codecs
import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Any

from evalkit.core import limits
from evalkit.core.reading import open_bytes
from evalkit.core.runs import Run
from evalkit.results.importers.drafts import NoResultsError, Options

_FORMATS = "Name a trials table (CSV), an Inspect log, promptfoo's JSON output or a JUnit XML file."

log = logging.getLogger(__name__)

Found = tuple[Path, Run]


def read_results(
    path: Path,
    *,
    model: str | None = None,
    time: str | datetime | None = None,
    scorer: str | None = None,
    threshold: float | None = None,
) -> list[Run]:
    """The runs in one file: at least one. `evalkit.import_results` describes the options."""
    options = Options.checked(model=model, time=time, scorer=scorer, threshold=threshold)
    with open_bytes(path, limits.RESULTS_BYTES) as file:
        start = file.read(4096).removeprefix(codecs.BOM_UTF8).lstrip()
    if start.startswith(b"PK\x03\x04"):
        from evalkit.results.importers import inspect_ai

        return [inspect_ai.read_archive(path, options)]
    if re.match(rb"<[?!]|<testsuite", start) or re.match(rb"<\w[^>]*>\s*<", start):
        from evalkit.results.importers import junit

        return [junit.read_report(path, options)]
    if re.match(rb'\{\s*["}]|\[\s*[\[{\]]', start):
        return _read_json(path, options)
    from evalkit.results.importers import table

    return table.read_table(path, options)


def _read_json(path: Path, options: Options) -> list[Run]:
    from evalkit.results.importers.documents import read_documents

    documents = read_documents(path)
    line, first = next(documents)
    keys = first.keys() if isinstance(first, dict) else set()
    if {"eval", "status"} <= keys:
        from evalkit.results.importers import inspect_ai

        return [inspect_ai.read_json(path, chain([(line, first)], documents), options)]
    if {"success", "provider"} <= keys or ("results" in keys and _is_promptfoo_summary(first)):
        from evalkit.results.importers import promptfoo

        return promptfoo.read_output(path, chain([(line, first)], documents), options)
    if "evalkit" in keys:
        raise NoResultsError(path, "is already in evalkit's own format, and needs no import.")
    raise NoResultsError(path, f"is JSON, but not a log that evalkit knows. {_FORMATS}")


def _is_promptfoo_summary(document: dict[str, Any]) -> bool:
    """`results` alone is too common a key to go by."""
    inner = document["results"]
    if isinstance(inner, dict):
        return isinstance(inner.get("results"), list)
    return isinstance(inner, list) and any(isinstance(row, dict) and "success" in row for row in inner[:1])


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
