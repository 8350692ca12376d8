"""Turns a trials table or another tool's log into runs. The format is told from the content."""

import codecs
import logging
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any

from evalkit.core import limits
from evalkit.core.reading import open_bytes
from evalkit.core.runs import Run
from evalkit.core.spreadsheet import WORKBOOK_SUFFIXES, read_table
from evalkit.results.importers.columns import telling_names
from evalkit.results.importers.documents import read_documents
from evalkit.results.importers.drafts import NoResultsError, Source, given_time
from evalkit.results.importers.table_rows import read_trials
from evalkit.results.lines import collector_paused
from evalkit.results.options import ImportOptions

log = logging.getLogger(__name__)

Found = tuple[Path, Run]

_TABLES = ("csv", "json")
_JSON_LOGS: dict[str, Callable[[dict[str, Any]], bool]] = {
    "inspect_ai": lambda first: {"eval", "status"} <= first.keys(),
    "promptfoo": lambda first: _is_promptfoo(first),
    "deepeval": lambda first: "testRunData" in first or _lists_measured_tests(first),
    "adk": lambda first: "eval_case_results" in first or "evalCaseResults" in first,
    "lm_eval": lambda first: {"doc_id", "filtered_resps"} <= first.keys(),
}
"""Each module whose `read_json` reads a tool's JSON, with a test of the file's first object."""
_NO_RESULTS = {
    ("evalkit",): "is already in evalkit's own format, and needs no import.",
    ("results", "configs"): "holds lm-eval's totals, and no samples. "
    "Run lm_eval with --log_samples, and name a samples_*.jsonl file.",
    ("testRunLink",): "holds only DeepEval's link to a run that it uploaded. "
    "Set DEEPEVAL_RESULTS_FOLDER, and name the test_run_*.json file that it saves there.",
}
"""Files that are mistaken for results, by the keys that give them away."""


@collector_paused()
def read_results(path: Path, options: ImportOptions) -> list[Run]:
    """The runs in one file: at least one."""
    given_time(options)  # a wrong one is refused even where the file has times of its own
    runs = _read(Source(path, options))
    if options.columns and runs[0].imported_from not in _TABLES:
        log.warning("%s is no table, so --column does not apply to it.", path)
    return runs


def _read(source: Source) -> list[Run]:
    path = source.path
    with open_bytes(path, limits.RESULTS_BYTES) as file:
        start = file.read(4096).removeprefix(codecs.BOM_UTF8).lstrip()
    if start.startswith(b"PK\x03\x04") and path.suffix.lower() not in WORKBOOK_SUFFIXES:
        from evalkit.results.importers.inspect_ai import read_archive

        return read_archive(source)
    if re.match(rb"<[?!]|<testsuite|<\w[^>]*>\s*<", start):
        from evalkit.results.importers.junit import read_report

        return read_report(source)
    if re.match(rb'\{\s*["}]|\[\s*[\[{\]]', start):
        return _read_json(source)
    if re.match(rb'((```|//|#).*\n)+\s*(\{\s*"|\[\s*\{)', start):
        raise NoResultsError(path, "has a comment or a code fence above its JSON. Delete those lines.", 1)
    table = read_table(path, limits.RESULTS_BYTES, {*telling_names(source.options), "named_scores"})
    if any(cell.startswith("[") for cell in table.header):
        from evalkit.results.importers import promptfoo_csv

        if promptfoo_csv.is_export(table):
            return promptfoo_csv.read_export(table, source)
    return read_trials(table, source, "csv")


def _read_json(source: Source) -> list[Run]:
    documents = read_documents(source.path)
    line, first = next(documents)
    record = first[0] if isinstance(first, list) and first else first
    record = record if isinstance(record, dict) else {}
    # Of the tools' own logs, only lm-eval's older ones are a list.
    tools = (
        tool for tool, fits in _JSON_LOGS.items() if (record is first or tool == "lm_eval") and fits(record)
    )
    module = next(tools, "table")
    for keys, problem in _NO_RESULTS.items():
        if module == "table" and record.keys() >= set(keys):
            raise NoResultsError(source.path, problem)
    runs: list[Run] = import_module(f"{__package__}.{module}").read_json(
        source, chain([(line, first)], documents)
    )
    return runs


def _is_promptfoo(document: dict[str, Any]) -> bool:
    """A line of its `.jsonl` output, or its summary. `results` alone is too common a key to go by."""
    if "success" in document and isinstance(document.get("provider"), dict):
        return True
    inner = document.get("results")
    if isinstance(inner, dict):
        return isinstance(inner.get("results"), list)
    row = inner[0] if isinstance(inner, list) and inner else None
    return (
        isinstance(row, dict)
        and "success" in row
        and any(isinstance(row.get(part), dict) for part in ("prompt", "provider", "vars", "testCase"))
    )


def _lists_measured_tests(document: dict[str, Any]) -> bool:
    """Files of cases have `test_cases` too, but no metrics in them."""
    lists = (tests for key, tests in document.items() if re.search("(?i)test_?(cases|results)$", key))
    first = [
        test for tests in lists if isinstance(tests, list) for test in tests[:20] if isinstance(test, dict)
    ]
    return "metricsScores" in document or any(
        re.match("metrics(_d|D|Metad)ata", key) for test in first for key in test
    )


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
