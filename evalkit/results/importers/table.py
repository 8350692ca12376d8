"""The trials table: one row a trial, from a CSV file, JSON records or a DataFrame."""

import json
import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evalkit.core import limits
from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.plaintext import count, listing, one_line
from evalkit.core.reading import check_nesting
from evalkit.core.runs import Run
from evalkit.core.spreadsheet import Header, NoHeaderError, Sheet, column_name, refuse_repeats
from evalkit.results.importers import scores
from evalkit.results.importers.columns import Layout, layout_reader
from evalkit.results.importers.documents import Documents
from evalkit.results.importers.drafts import NoResultsError
from evalkit.results.importers.table_rows import Source, Table, read_cell
from evalkit.results.options import ImportOptions

if TYPE_CHECKING:
    import pandas as pd


log = logging.getLogger(__name__)

_LEAST_SHARE_OF_NUMBERS = 0.5
"""A column with fewer numbers among its filled cells holds text. In the others, a word is a missing score."""
_VERDICTS = ("passed", "pass", "success", "correct", "status")
_TOOLS = "promptfoo, Inspect, DeepEval or lm-eval"
_WANTED = "Give it a header row with the columns case, outcome."


def read_sheet(sheet: Sheet, options: ImportOptions) -> list[Run]:
    try:
        header = _header_of(sheet, options)
    except NoHeaderError as error:
        raise NoResultsError(sheet.path, error.problem) from None
    source = Source(
        format="csv",
        path=sheet.path,
        name=sheet.path.stem,
        header=header.cells,
        header_line=header.line,
        rows=lambda: sheet.records(header),
    )
    return _read(source, options)


def _header_of(sheet: Sheet, options: ImportOptions) -> Header:
    """The first line that names the cases and their outcomes; else the widest that names the cases."""
    likeliest, layout_of = sheet.likeliest_header(_WANTED), layout_reader(options)
    fitting = []
    for header in sheet.headers:
        layout = layout_of(header.cells)
        if layout.lacks or not layout.names_cases or len(header.named) < 2:
            continue
        # Further down, a line with the cells `test` and `PASS` is more likely a trial.
        is_high = header.line <= likeliest.line or len(header.cells) > len(likeliest.cells)
        if {"case", "outcome"} <= layout.parts.keys() and (
            is_high or not scores.word_of(header.cells[layout.parts["outcome"]])
        ):
            return header
        if is_high:
            fitting.append(header)
    return max(fitting, key=lambda header: len(header.named), default=likeliest)


def read_records(path: Path, documents: Documents, options: ImportOptions) -> list[Run]:
    """JSON Lines, or a JSON list, of one object a trial. A key in a nested object is `outer.inner`."""
    records = []
    opening = list(islice(documents, 2))
    for line, document in chain(opening, documents):
        check_nesting(document, path, line)
        for record in _records_in(_unwrapped(document, options) if len(opening) == 1 else document):
            if not isinstance(record, dict):
                raise NoResultsError(path, "should hold one JSON object a trial.", line)
            records.append((line, dict(_flattened(record))))
    header = list(dict.fromkeys(key for _, record in records for key in record))
    if len(header) * len(records) - sum(len(record) for _, record in records) > limits.EXPANDED_VALUES:
        raise NoResultsError(path, f"has {len(header):,} different keys. Give each trial the same ones.")
    rows = [(line, [record.get(key, "") for key in header]) for line, record in records]
    try:
        return _read(
            Source(format="json", path=path, name=path.stem, header=header, rows=lambda: rows), options
        )
    except FileError as error:
        # Much JSON that is no table of trials has an `id` and a `result`.
        problem = f"is JSON, but no log of {_TOOLS}. Read as a table, it {error.problem}"
        raise NoResultsError(path, problem, error.line) from None


def _unwrapped(document: Any, options: ImportOptions) -> Any:
    """The records of a file that is one object: of columns, or with a list of trials beside its summary."""
    if not isinstance(document, dict):
        return document
    parts, layout_of = list(document.values()), layout_reader(options)
    lists = [part for part in parts if isinstance(part, list) and part]
    if len(lists) == len(parts) > 1 and len(set(map(len, lists))) == 1 and not isinstance(lists[0][0], dict):
        return [dict(zip(document, row, strict=True)) for row in zip(*lists, strict=True)]
    is_a_trial = layout_of(list(document)).names_cases
    tables = [
        rows
        for rows in lists
        if isinstance(rows[0], dict)
        and (layout := layout_of(list(rows[0]))).names_cases
        and ("outcome" in layout.parts or not is_a_trial)
    ]
    return tables[0] if len(tables) == 1 else document


def _records_in(document: Any) -> list[Any]:
    """pandas saves a frame by columns unless told otherwise: each maps the rows' labels to its cells."""
    columns = list(document.values()) if isinstance(document, dict) else []
    if len(columns) > 1 and all(isinstance(one, dict) and one.keys() == columns[0].keys() for one in columns):
        return [{name: column[label] for name, column in document.items()} for label in columns[0]]
    return document if isinstance(document, list) else [document]


def _flattened(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in record.items():
        if isinstance(value, dict) and not prefix and key not in ("input", "expected", "output", "error"):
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
    cells = [_texts(frame.iloc[:, position]) for position in range(len(frame.columns))]
    source = Source(
        format="frame",
        path=Path("the frame"),
        name=name,
        header=list(map(str, frame.columns)),
        rows=lambda: (row for row in enumerate(zip(*cells, strict=True), 1) if any(row[1])),
    )
    try:
        return _read(source, replace(options, time=options.time or datetime.now(UTC)))
    except FileError as error:
        where = f"the frame, at iloc[{error.line - 1}]:" if error.line else "the frame"
        raise EvalkitError(f"{where} {error.problem}") from None


def _texts(column: "pd.Series") -> list[str]:
    """One missing value makes floats of a column of integer ids."""
    return [
        "" if missing else str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()
        for cell, missing in zip(column.tolist(), column.isna().tolist(), strict=True)
    ]


def _read(source: Source, options: ImportOptions) -> list[Run]:
    """One run for each model and run name."""
    layout = layout_reader(options)(source.header)
    if layout.lacks:
        raise _lacking(source, layout.lacks[0], "Check its name.")
    if not layout.names_cases:
        raise _lacking(source, "case", "Name the column of ids with --column case=NAME.")
    refuse_repeats(map(column_name, source.header), source.path, source.header_line)
    layout = _with_true_scores(layout, source, options)
    if "outcome" not in layout.parts:
        if not layout.scores:
            raise _lacking(
                source, "outcome", "Name the column of passes and fails with --column outcome=NAME."
            )
        if options.threshold is not None:
            scorer = scores.choose_scorer(layout.scores, None, source.path)
            return _read(source, replace(options, scorer=scorer))
    elif not (options.scorer or options.columns) and options.threshold is None:
        _warn_of_rival_outcomes(source, layout.parts["outcome"])
    table = Table(source, layout, options)
    for line, cells in source.rows():
        table.add(line, cells)
    return table.runs()


def _warn_of_rival_outcomes(source: Source, outcome: int) -> None:
    """`result` may hold the agent's own yes or no, beside the column that says whether that was right."""
    names = list(map(column_name, source.header))
    rivals = [at for at, name in enumerate(names) if name in _VERDICTS and at != outcome]
    for line, cells in source.rows() if rivals and names[outcome] != "outcome" else ():
        failed = [names[at] for at in rivals if scores.word_of(cells[at]) == "fail"]
        if failed and scores.result_of(cells[outcome], None) == "pass":
            log.warning(
                "%s, line %d: '%s' is read as a pass, and '%s' says fail. "
                "If that is the outcome, pass --column outcome=%s.",
                *(source.path, line, one_line(names[outcome], 60), failed[0], failed[0]),
            )
            return


def _lacking(source: Source, column: str, cure: str) -> NoResultsError:
    named = listing([cell for cell in source.header if cell], most=20)
    problem = f"has no '{one_line(column, 60)}' column among {named}."
    return NoResultsError(source.path, f"{problem} {cure}", source.header_line)


def _with_true_scores(layout: Layout, source: Source, options: ImportOptions) -> Layout:
    """Without the columns that hold text, or nothing. A column of outcomes that is all blank goes too."""
    if not layout.scores:
        return layout
    numbers, filled, verdicts = Counter[int](), Counter[int](), Counter[tuple[int, object]]()
    positions = {
        *layout.scores.values(),
        *(layout.parts[name] for name in ("outcome", "status") if name in layout.parts),
    }
    for _, cells in source.rows():
        for position in positions:
            if cell := cells[position]:
                number, blank = read_cell(cell)
                filled[position] += not blank
                numbers[position] += number is not None
                if number is None and "outcome" not in layout.parts:
                    verdicts[position, scores.word_of(cell[:20])] += 1
    kept = {
        name: position
        for name, position in layout.scores.items()
        if name in options.declared or numbers[position] >= max(1, _LEAST_SHARE_OF_NUMBERS * filled[position])
    }
    for name, position in kept.items():
        words = filled[position] - numbers[position]
        if words and name != layout.scorer and name not in options.declared:
            cells_with_words = count(words, "cell")
            log.warning(
                "%s: '%s' has %s with no number, read as missing.",
                source.path,
                one_line(name, 60),
                cells_with_words,
            )
    for position in sorted(positions - set(kept.values())):
        if kept and verdicts[position, "fail"] and not verdicts[position, None] and options.threshold is None:
            name = one_line(column_name(source.header[position]), 60)
            log.warning(
                "%s is read as scores alone. If '%s' is its outcome, pass --column outcome=%s.",
                source.path,
                name,
                name,
            )
    parts = dict(layout.parts)
    if kept and "outcome" in parts and not layout.scorer and not filled[parts["outcome"]]:
        del parts["outcome"]
    return replace(layout, parts=parts, scores=kept)
