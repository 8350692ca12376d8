"""Turns a trials table or another tool's log into runs. The format is told from the content."""

import codecs
import re
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Any

from evalkit import limits
from evalkit.importers.drafts import NoResultsError, Options
from evalkit.reading import open_bytes
from evalkit.records import Run

__all__ = ["NoResultsError", "read_results"]

_FORMATS = "Name a trials table (CSV), an Inspect log, promptfoo's JSON output or a JUnit XML file."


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
        from evalkit.importers import inspect_ai

        return [inspect_ai.read_archive(path, options)]
    if re.match(rb"<[?!]|<testsuite", start) or re.match(rb"<\w[^>]*>\s*<", start):
        from evalkit.importers import junit

        return [junit.read_report(path, options)]
    if re.match(rb'\{\s*["}]|\[\s*[\[{\]]', start):
        return _read_json(path, options)
    from evalkit.importers import table

    return table.read_table(path, options)


def _read_json(path: Path, options: Options) -> list[Run]:
    from evalkit.importers.documents import read_documents

    documents = read_documents(path)
    line, first = next(documents)
    keys = first.keys() if isinstance(first, dict) else set()
    if {"eval", "status"} <= keys:
        from evalkit.importers import inspect_ai

        return [inspect_ai.read_json(path, chain([(line, first)], documents), options)]
    if {"success", "provider"} <= keys or ("results" in keys and _is_promptfoo_summary(first)):
        from evalkit.importers import promptfoo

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
