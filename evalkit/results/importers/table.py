"""The trials table: one row a trial, from a CSV file, JSON records or a DataFrame."""

import json
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evalkit.core import limits
from evalkit.core.cases import Case
from evalkit.core.errors import EvalkitError, FileError
from evalkit.core.plaintext import count, listing, one_line
from evalkit.core.reading import check_nesting
from evalkit.core.runs import Run
from evalkit.core.spreadsheet import NoHeaderError, Row, Sheet, column_name, refuse_repeats
from evalkit.core.trials import Reply
from evalkit.results.importers import scores
from evalkit.results.importers.attempts import Ending, ending_of_fault, is_outside_fault
from evalkit.results.importers.columns import Layout, amount_of, layout_reader, seconds_of
from evalkit.results.importers.documents import Documents, whole
from evalkit.results.importers.drafts import (
    UNKNOWN_MODEL,
    Draft,
    NoResultsError,
    given_time,
    id_from_content,
    modification_time,
)
from evalkit.results.importers.scrubbing import LogScrubber
from evalkit.results.importers.times import TimeError, parse_times
from evalkit.results.options import ImportOptions

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)

_LONGEST_RUN = timedelta(hours=20)
_LONGEST_NUMBER = 32
_LEAST_SHARE_OF_NUMBERS = 0.5
"""A column with fewer numbers among its filled cells holds text. In the others, a word is a missing score."""
_TOTALS = {
    "total",
    "totals",
    "grand total",
    "subtotal",
    "sum",
    "average",
    "avg",
    "mean",
    "overall",
    "summary",
}
_STATUS_OF_AN_ERROR = {
    "timeout",
    "timed_out",
    "exception",
    "cancelled",
    "canceled",
    "aborted",
    "rate_limited",
}
_TOOLS = "promptfoo, Inspect, DeepEval or lm-eval"
_WANTED = "Give it a header row with the columns case, outcome."


@dataclass(frozen=True, slots=True, kw_only=True)
class Source:
    """Cells as a CSV file would hold them."""

    format: str
    path: Path
    name: str
    """Of a run that has no `run` column."""
    header: Sequence[str]
    header_line: int | None = None
    rows: Callable[[], Iterable[tuple[int, Sequence[str]]]]


def read_sheet(sheet: Sheet, options: ImportOptions) -> list[Run]:
    layout_of = layout_reader(options)
    layouts = [(header, layout_of(header.cells)) for header in sheet.headers]
    fitting = [(header, layout) for header, layout in layouts if layout.names_cases and not layout.lacks]
    whole_tables = (header for header, layout in fitting if {"case", "outcome"} <= layout.parts.keys())
    try:
        header = next(whole_tables, None) or max(
            (header for header, _ in fitting if len(header.named) > 1),
            key=lambda header: len(header.named),
            default=None,
        )
        header = header or sheet.likeliest_header(_WANTED)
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


def read_records(path: Path, documents: Documents, options: ImportOptions) -> list[Run]:
    """JSON Lines, or a JSON list, of one object a trial. A key in a nested object is `outer.inner`."""
    records = []
    for line, document in documents:
        check_nesting(document, path, line)
        for record in document if isinstance(document, list) else [document]:
            if not isinstance(record, dict):
                raise NoResultsError(path, "should hold one JSON object a trial.", line)
            records.append((line, dict(_flattened(record))))
    header = list(dict.fromkeys(key for _, record in records for key in record))
    if len(header) * len(records) > 20 * limits.EXPANDED_VALUES:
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
    table = _Table(source, layout, options)
    for line, cells in source.rows():
        table.add(line, cells)
    return table.runs()


def _lacking(source: Source, column: str, cure: str) -> NoResultsError:
    named = listing([cell for cell in source.header if cell], most=20)
    problem = f"has no '{one_line(column, 60)}' column among {named}."
    return NoResultsError(source.path, f"{problem} {cure}", source.header_line)


def _with_true_scores(layout: Layout, source: Source, options: ImportOptions) -> Layout:
    """Without the columns that hold text, or nothing. A column of outcomes that is all blank goes too."""
    if not layout.scores:
        return layout
    numbers, filled = Counter[int](), Counter[int]()
    positions = {*layout.scores.values(), layout.parts.get("outcome", 0)}
    for _, cells in source.rows():
        for position in positions:
            if cell := cells[position]:
                number, blank = _cell(cell) if len(cell) <= _LONGEST_NUMBER else (None, False)
                filled[position] += not blank
                numbers[position] += number is not None
    kept = {
        name: position
        for name, position in layout.scores.items()
        if name in options.declared or numbers[position] >= max(1, _LEAST_SHARE_OF_NUMBERS * filled[position])
    }
    parts = dict(layout.parts)
    if kept and not layout.scorer and not filled[parts.get("outcome", 0)]:
        parts.pop("outcome", None)
    return replace(layout, parts=parts, scores=kept)


@lru_cache(maxsize=4096)
def _cell(text: str) -> tuple[float | None, bool]:
    """Its number, and whether it stands for a missing value."""
    number = scores.number_of(text)
    return number, number is None and scores.is_blank(text)


class _Group(Draft):
    """The rows of one model and run."""

    def __init__(self) -> None:
        super().__init__()
        self.line_of_time: dict[str, int] = {}
        self.numbered: dict[tuple[str, str], int] = {}
        """For each case and trial number, a hash of its row."""


class _Table:
    def __init__(self, source: Source, layout: Layout, options: ImportOptions) -> None:
        self._source, self._path, self._layout, self._options = source, source.path, layout, options
        self._groups: dict[tuple[str, str], _Group] = {}
        self._outcomes = _Outcomes(layout, options, source.path)
        self._scrub = LogScrubber(source.path)
        self._doubled = 0
        self._above: Row = {}
        self._total: tuple[int, Row, Sequence[str]] | None = None
        """A row that is a total if it proves to be the last of its run."""

    def add(self, line: int, cells: Sequence[str]) -> None:
        row = {name: cells[position] for name, position in self._layout.parts.items()}
        if self._total:
            held, self._total = self._total, None
            if self._key(held[1]) == self._key(row) and not _total_in(row, cells):
                self._add_trial(*held)
            else:
                self._leave_out(held[0])
        if not (self._above and _total_in(row, cells)):
            self._add_trial(line, row, cells)
        elif any(self._above.get(name) and not row[name] for name in ("case", "run", "model") if name in row):
            self._leave_out(line)
        else:
            self._total = line, row, cells

    def runs(self) -> list[Run]:
        if self._total:
            self._leave_out(self._total[0])
        self._outcomes.finish()
        groups = {key: group for key, group in self._groups.items() if group.trials}
        if not groups:
            problem = "has no trials. Give it a row for each one, with its case and outcome."
            raise NoResultsError(self._path, problem)
        for (_, name), _ in sorted(self._groups.items() - groups.items(), key=lambda item: item[0]):
            log.warning(
                "%s: every row of run '%s' is a skip, so it is no run.", self._path, one_line(name, 60)
            )
        if self._doubled:
            log.warning("%s has %s, counted once each.", self._path, count(self._doubled, "doubled row"))
        times = self._start_times()
        fallback = cache(lambda: given_time(self._options) or modification_time(self._path))
        runs = []
        for (model, name), group in groups.items():
            group.graded_by |= self._outcomes.yardstick
            time = times.get((model, name)) or fallback()
            runs.append(group.to_run(self._source.format, self._options, name=name, model=model, time=time))
        return runs

    def _leave_out(self, line: int) -> None:
        log.warning(
            "%s, line %d looks like a total, and is left out. If it is a case, rename it.", self._path, line
        )

    def _key(self, row: Row) -> tuple[str, str]:
        return row.get("model") or self._options.model or UNKNOWN_MODEL, row.get("run") or self._source.name

    def _add_trial(self, line: int, row: Row, cells: Sequence[str]) -> None:
        numbers = {
            name: number
            for name, position in self._layout.scores.items()
            if (number := _cell(cells[position][: _LONGEST_NUMBER + 1])[0]) is not None
        }
        if "case" not in row and row["input"]:
            row["case"] = id_from_content(self._scrub.text(row["input"]), row["input"])
        if not row.get("case"):
            if scores.word_of(row.get("outcome")) == "skip":
                return
            wanted = "case" if "case" in self._layout.parts else "input"
            raise FileError(self._path, f"has no {wanted}. Fill it in on every row, or delete the row.", line)
        result, reason, detail = self._outcomes.of(row, line, scored=bool(numbers))
        self._refuse_merged_cells(row, line)
        self._above = row
        key = self._key(row)
        group = self._groups.get(key) or self._groups.setdefault(key, _Group())
        if result == "skip":
            group.skipped.append(row["case"])
            return
        case = self._case(group, row, line)
        if self._is_doubled(group, row, cells, line):
            return
        if time := row.get("time"):
            group.line_of_time.setdefault(_with_date(time, row.get("date")), line)
        reason = row.get("reason") or reason
        group.add(
            case,
            result,
            reason=self._scrub.line(reason) if reason else None,
            detail=self._scrub.text(detail) if detail else None,
            reply=self._reply(row),
            latency=seconds_of(row),
            scores=numbers,
        )

    def _refuse_merged_cells(self, row: Row, line: int) -> None:
        """A spreadsheet saves merged cells as one value over blanks, which would make a run of their own."""
        above = self._above
        if above.get("run") and not row["run"] and row.get("model") in (above.get("model"), ""):
            column = "run"
        elif above.get("model") and not row["model"] and not self._options.model:
            column = "model"
        else:
            return
        problem = (
            f"has no {column}, and the row above has '{one_line(above[column], 60)}', as merged cells do."
        )
        raise FileError(self._path, f"{problem} Fill in '{column}' on every row.", line)

    def _reply(self, row: Row) -> Reply | None:
        text = row.get("reply", "")
        cost = amount_of(row["cost"]) if row.get("cost") else None
        tokens = {
            name: whole(amount_of(row[name], whole=True))
            for name in ("input_tokens", "output_tokens", "cached_tokens")
            if row.get(name)
        }
        if not text and cost is None and all(number is None for number in tokens.values()):
            return None
        return Reply(
            text and self._scrub.text(text),
            cost=cost,
            input_tokens=tokens.get("input_tokens"),
            output_tokens=tokens.get("output_tokens"),
            cached_tokens=tokens.get("cached_tokens"),
        )

    def _start_times(self) -> dict[tuple[str, str], datetime]:
        """The earliest time of each run that has any."""
        lines = {text: line for group in self._groups.values() for text, line in group.line_of_time.items()}
        try:
            parsed = parse_times(lines)
        except TimeError as error:
            raise FileError(self._path, f"the time {error}", lines[error.text]) from None
        starts = {}
        for key, group in self._groups.items():
            if times := [parsed[text] for text in group.line_of_time]:
                starts[key] = min(times)
                if max(times) - starts[key] > _LONGEST_RUN:
                    log.warning(
                        "%s: the rows of run '%s' date from %s to %s, and are read as one run. "
                        "If they are several, tell them apart in a 'run' column.",
                        *(self._path, one_line(key[1], 60), starts[key].date(), max(times).date()),
                    )
        return starts

    def _case(self, group: _Group, row: Row, line: int) -> Case:
        known, kind = group.cases.get(row["case"]), row.get("kind", "")
        if known and kind in ("", known.kind):
            return known
        if known and known.kind:
            kinds = f"'{one_line(kind, 40)}' here and '{one_line(known.kind, 40)}' above"
            problem = f"case '{one_line(known.id, 60)}' has the kind {kinds}."
            raise FileError(self._path, f"{problem} Give it one kind, or give each case its own id.", line)
        text, expected = row.get("input"), row.get("expected")
        case = group.cases[row["case"]] = Case(
            id=row["case"],
            kind=kind,
            input=self._scrub.text(text) if text else known.input if known else "",
            expect={"expected": self._scrub.text(expected)} if expected else known.expect if known else None,
        )
        return case

    def _is_doubled(self, group: _Group, row: Row, cells: Sequence[str], line: int) -> bool:
        """Without a trial number, equal rows are repeated trials."""
        if not (number := row.get("trial")):
            return False
        named = (cell for name, cell in zip(self._source.header, cells, strict=False) if name)
        key, content = (group.cases[row["case"]].id, number), hash(tuple(named))
        earlier = group.numbered.get(key)
        if earlier is None:
            group.numbered[key] = content
            return False
        if earlier != content:
            trial = f"trial {one_line(number, 20)} of case '{one_line(row['case'], 60)}'"
            cure = "Keep one, or tell them apart by 'trial', 'run' or 'model'."
            raise FileError(self._path, f"{trial} is also in an earlier row that differs. {cure}", line)
        self._doubled += 1
        return True


class _Outcomes:
    """Reads each row's outcome from its `outcome`, `status` and `error` cells."""

    def __init__(self, layout: Layout, options: ImportOptions, path: Path) -> None:
        self._path, self._threshold, self._scorer = path, options.threshold, layout.scorer
        self._declared = options.declared.get(layout.scorer)
        self._has_outcomes = "outcome" in layout.parts
        # A declared score must read alike on every night, even on one when it is all 0 and 1.
        self._scores_alone = self._declared is not None and options.threshold is None
        self._numbers: set[float] = set()
        self._first_graded: tuple[str, int] | None = None
        self._read = lru_cache(maxsize=1024)(self._read_cell)

    @property
    def yardstick(self) -> dict[str, str]:
        if not self._has_outcomes or self._scores_alone:
            return {}
        scorer = {"scorer": "outcome" if self._scorer in ("", "score") else column_name(self._scorer)}
        return scorer | ({"threshold": f"{self._threshold:g}"} if self._threshold is not None else {})

    def of(self, row: Row, line: int, *, scored: bool) -> Ending:
        status, said = column_name(row["status"]) if row.get("status") else "", row.get("error", "")
        if said and (scores.is_blank(said) or scores.result_of(said, None) == "fail"):
            said = ""
        if status and (word := scores.word_of(status)) == "skip":
            return Ending("skip")
        if status and (word == "error" or status in _STATUS_OF_AN_ERROR or status.endswith("_error")):
            return Ending("error", "" if word else status, said)
        cell = row.get("outcome", "")
        ending = self._read(cell) if self._has_outcomes else Ending(None)
        if said and not (ending and ending.result in ("pass", "skip")):
            # Many tools write why a check failed here too, so a graded row stays graded but for an outage.
            graded = scored or (ending is not None and ending.reason != scores.NO_SCORE and cell)
            if not graded:
                return ending_of_fault("", said)
            if scores.result_of(said, None) == "pass" or is_outside_fault("", said):
                return Ending("error", "", said)
        if ending is not None:
            return ending._replace(detail=said) if said else ending
        if scores.number_of(cell) is not None:
            self._first_graded = self._first_graded or (cell, line)
            return Ending(None)
        if not cell and scored:
            return Ending(None)
        problem = f"has the outcome '{one_line(cell, 60)}'." if cell else "has no outcome."
        raise FileError(self._path, f"{problem} {scores.WORDS_OR_NUMBERS}", line)

    def finish(self) -> None:
        """Graded scores are refused last, since the cure depends on their range."""
        if self._first_graded:
            cell, line = self._first_graded
            cure = scores.cure_for_graded(self._scorer or "outcome", self._numbers)
            raise FileError(self._path, f"has the outcome '{one_line(cell, 60)}'. {cure}", line)
        scores.warn_of_idle_threshold(self._path, self._threshold, self._numbers)

    def _read_cell(self, cell: str) -> Ending | None:
        """None where the cell cannot be read as an outcome."""
        if word := scores.word_of(cell):
            return Ending(word)
        if self._scores_alone:
            return Ending(None)
        number = scores.number_of(cell)
        if number is None:
            is_a_score = self._scorer or self._threshold is not None
            return Ending("error", scores.NO_SCORE) if is_a_score and scores.is_blank(cell) else None
        if self._declared and not self._declared.admits(number):
            return Ending("error", scores.NO_SCORE)
        self._numbers.add(number)
        result = scores.result_of(cell, self._threshold)
        return None if result is None else Ending(result)


def _total_in(row: Row, cells: Sequence[str]) -> bool:
    """Whether the row is labelled as a total. In lower case, `mean` is more likely a case's id."""
    for label in (row.get("case", ""), next(filter(None, cells), "")):
        word = label[:12].lower().rstrip(" :")
        if word in _TOTALS and (
            label[0].isupper() or ("total" in word and not scores.word_of(row.get("outcome")))
        ):
            return True
    return False


def _with_date(time: str, date: str | None) -> str:
    """A sheet may keep the day and the time of day in two columns."""
    return f"{date} {time}" if date and ":" in time[:3] else time
