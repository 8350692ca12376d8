"""The trials table, with one row a trial, out of JSON records or a DataFrame."""

import json
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evalkit.core import limits
from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.reading import check_nesting
from evalkit.core.records import records_in
from evalkit.core.runs import Run
from evalkit.core.spreadsheet import Table
from evalkit.results.importers.columns import case_of, telling_names
from evalkit.results.importers.sources import Documents, NoResultsError, Source
from evalkit.results.importers.table_rows import TrialsReader
from evalkit.results.options import ImportOptions

if TYPE_CHECKING:
    import pandas as pd

_KEPT_WHOLE = ("input", "inputs", "expected", "output", "outputs", "error")


def read_json(source: Source, documents: Documents) -> list[Run]:
    """JSON Lines, or JSON in any shape that `records_in` knows."""
    path, opening = source.path, list(islice(documents, 2))
    if len(opening) == 1 and isinstance(whole := opening[0][1], dict):
        check_nesting(whole, path)
        lists = records_in(whole, telling_names(source.options))
        # Lists of different cases are topics. Those of the same ones are variants, which must not be pooled.
        cases = [{case_of(one, source.options) for one in own} for own in lists.values() if len(lists) > 1]
        if sum(map(len, cases)) > len(set().union(*cases)):
            lists = {key: [{"run": key} | one for one in own] for key, own in lists.items()}
        opening = [(opening[0][0], own) for own in lists.values()]
    flat = []
    for line, document in chain(opening, documents):
        check_nesting(document, path, line)
        for record in document if isinstance(document, list) else [document]:
            if not isinstance(record, dict):
                raise NoResultsError(path, "should hold one JSON object a trial.", line)
            flat.append((line, dict(_flattened(record))))
    header = list(dict.fromkeys(key for _, record in flat for key in record))
    if len(header) * len(flat) - sum(len(record) for _, record in flat) > limits.EXPANDED_VALUES:
        raise NoResultsError(path, f"has {len(header):,} different keys. Give each trial the same ones.")
    rows = [(line, [record.get(key, "") for key in header]) for line, record in flat]
    try:
        return TrialsReader(Table(path, header, lambda: rows), source).runs("json")
    except FileError as error:
        # Much JSON that is no table of trials has an `id` and a `result`.
        problem = f"is JSON, but no log of a tool that evalkit knows. Read as a table, it {error.problem}"
        raise NoResultsError(path, problem, error.line) from None


def _flattened(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """A key in a nested object is the column `outer.inner`."""
    for key, value in record.items():
        if isinstance(value, dict) and not prefix and key not in _KEPT_WHOLE:
            yield from _flattened(value, f"{key}.")
        elif value is not None:
            yield (
                prefix + key,
                value.strip() if isinstance(value, str) else json.dumps(value, ensure_ascii=False),
            )


def read_frame(frame: "pd.DataFrame", name: str, options: ImportOptions) -> list[Run]:
    """`name` names a run that has no `run` column. One that has no time is dated now."""
    if levels := [level for level in frame.index.names if level is not None and level not in frame.columns]:
        frame = frame.reset_index(levels)
    cells = [_texts(column) for _, column in frame.items()]
    rows = [row for row in enumerate(zip(*cells, strict=True), 1) if any(row[1])]
    source = Source(Path("the frame"), replace(options, time=options.time or datetime.now(UTC)))
    table = Table(source.path, list(map(str, frame.columns)), lambda: rows)
    try:
        return TrialsReader(table, source, name).runs("frame")
    except FileError as error:
        where = f"the frame, at iloc[{error.line - 1}]:" if error.line else "the frame"
        raise EvalkitError(f"{where} {error.problem}") from None


def _texts(column: "pd.Series") -> list[str]:
    """One missing value makes floats of a column of integer ids."""
    return [
        "" if missing else str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()
        for cell, missing in zip(column.tolist(), column.isna().tolist(), strict=True)
    ]
