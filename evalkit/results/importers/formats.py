"""Turns trials tables and other tools' logs into runs. The format is told from the content."""

import codecs
import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from importlib import import_module
from itertools import chain
from pathlib import Path
from types import ModuleType
from typing import Any

from evalkit.core import limits
from evalkit.core.reading import open_bytes
from evalkit.core.runs import Run
from evalkit.core.spreadsheet import WORKBOOK_SUFFIXES, read_table
from evalkit.results.importers.columns import telling_names
from evalkit.results.importers.sources import NoResultsError, Source
from evalkit.results.importers.table_rows import TrialsReader
from evalkit.results.lines import collector_paused
from evalkit.results.options import ImportOptions

log = logging.getLogger(__name__)

Found = tuple[Path, Run]


@collector_paused()
def read_results(path: Path, options: ImportOptions) -> list[Run]:
    """The runs in one file: at least one."""
    runs: list[Run] = _read(Source(path, options))
    if options.columns and runs[0].imported_from not in ("csv", "json"):
        log.warning("%s is no table, so --column does not apply to it.", path)
    return runs


def _read(source: Source) -> Any:
    path = source.path
    with open_bytes(path, limits.RESULTS_BYTES) as file:
        start = file.read(4096).removeprefix(codecs.BOM_UTF8).lstrip()
    if start.startswith(b"PK\x03\x04") and path.suffix.lower() not in WORKBOOK_SUFFIXES:
        return _importer("inspect_ai").read_archive(source)
    if re.match(rb"<[?!]|<testsuite|<\w[^>]*>\s*<", start):
        return _importer("junit").read_report(source)
    if re.match(rb'((```|//|#).*\n)*\s*(\{\s*["}]|\[\s*[\[{\]])', start):
        first = next(documents := source.documents())
        return _importer(_tool_of(first[1], path)).read_json(source, chain([first], documents))
    if start.startswith(b'"{\\"'):  # ADK before 1.22 saved its JSON as one JSON string
        return _importer("adk").read_json(source, source.documents(source.only(source.documents())))
    table = read_table(path, limits.RESULTS_BYTES, {*telling_names(source.options), "named_scores"})
    if any(cell.startswith("[") for cell in table.header) and _importer("promptfoo_csv").is_export(table):
        return _importer("promptfoo_csv").read_export(table, source)
    return TrialsReader(table, source).runs("csv")


def _importer(name: str) -> ModuleType:
    """Each is loaded only for its own files, which keeps commands quick to start."""
    return import_module(f"{__package__}.{name}")


def _tool_of(first: object, path: Path) -> str:
    """The importer for a file of JSON, by its first value. `results` alone is too common a key to go by."""
    match first:
        case {"eval": _, "status": _}:
            return "inspect_ai"
        case {"success": _, "provider": dict()} | {"results": {"results": list()}}:
            return "promptfoo"
        case {"results": [{"success": _, **row}, *_]} if dict in map(type, map(row.get, ("prompt", "vars"))):
            return "promptfoo"
        case {"eval_case_results": _} | {"evalCaseResults": _}:
            return "adk"
        case {"doc_id": _, "filtered_resps": _} | [{"doc_id": _, "filtered_resps": _}, *_]:
            return "lm_eval"
        case dict() if "testRunData" in first or "metricsScores" in first or _lists_measured_tests(first):
            return "deepeval"
        case {"evalkit": _}:
            raise NoResultsError(path, "is already in evalkit's own format, and needs no import.")
        case {"results": _, "configs": _}:
            cure = "Run lm_eval with --log_samples, and name a samples_*.jsonl file."
            raise NoResultsError(path, f"holds lm-eval's totals, and no samples. {cure}")
        case {"testRunLink": _}:
            cure = "Set DEEPEVAL_RESULTS_FOLDER, and name the test_run_*.json file that it saves there."
            raise NoResultsError(path, f"holds only DeepEval's link to a run that it uploaded. {cure}")
    return "table"


def _lists_measured_tests(document: dict[str, object]) -> bool:
    """Files of cases have `test_cases` too, but no metrics in them."""
    lists = (tests for key, tests in document.items() if re.search("(?i)test_?(cases|results)$", key))
    tests = (test for some in lists if isinstance(some, list) for test in some[:20] if isinstance(test, dict))
    return any(re.match("metrics(_d|D|Metad)ata", key) for test in tests for key in test)


def results_among(paths: Iterable[Path], options: ImportOptions) -> list[Found]:
    """The runs in a folder's files. One that holds no results is passed over, with a warning."""
    found = []
    for path in paths:
        try:
            found += [(path, run) for run in read_results(path, options)]
        except NoResultsError as error:
            log.warning("passed over %s", error)
    # Any sheet with ids and numbers reads as scores, and a folder often has a summary or its cases.
    judged = {path for path, run in found if run.scores or run.passes or run.fails}
    others = {path for path, run in found if judged and not run.errors} - judged
    for path in sorted(others):
        log.warning("passed over %s: it has no outcomes. To read its scores, declare one with --score.", path)
    return [(path, run) for path, run in found if path not in others]


def distinct_runs(found: Iterable[Found]) -> list[Run]:
    """In time order, without copies, and each with a model, name and time that no other has."""
    by_name = defaultdict[tuple[str, str], list[Found]](list)
    # A `.json` file sorts before its `.jsonl` twin, and of the two only it gives the eval's time.
    for path, run in sorted(found, key=lambda one: one[0]):
        namesakes = by_name[run.model, run.name]
        twins = (
            other
            for other, its in namesakes
            if (its.time == run.time or other.with_suffix("") == path.with_suffix(""))
            and its.trials == run.trials
        )
        if (original := next(twins, None)) is None:
            namesakes.append((path, run))
        elif original != path:
            log.warning("%s holds the same run as %s, which is imported once.", path, original)
    runs = []
    for namesakes in by_name.values():
        for path, run in namesakes:
            # Files unpacked together can share a name and a time. Their folders then join their runs' names.
            if len(clash := [other.absolute() for other, its in namesakes if its.time == run.time]) > 1:
                where = path.absolute().relative_to(os.path.commonpath(clash))
                folder = where.parent if where.parent.name else where
                run = replace(run, name=f"{folder.as_posix()}/{run.name}")
            runs.append(run)
    return sorted(runs, key=lambda run: run.time)
