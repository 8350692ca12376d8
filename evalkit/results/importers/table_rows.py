"""Reads a trials table row by row into runs, and refuses what would make a phantom run or case."""

import logging
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache, lru_cache
from itertools import compress
from pathlib import Path
from unicodedata import normalize

from evalkit.core.cases import Case, plain_name
from evalkit.core.errors import FileError
from evalkit.core.plaintext import count, listing, one_line
from evalkit.core.runs import Run
from evalkit.core.spreadsheet import Row, column_name
from evalkit.results.importers import scores
from evalkit.results.importers.attempts import OWN_OUTCOME, Ending, ending_of_fault, is_outside_fault
from evalkit.results.importers.columns import TOKENS, Layout, reply_in, seconds_of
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

log = logging.getLogger(__name__)

_LONGEST_RUN = timedelta(hours=20)
_LONGEST_NUMBER = 32
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|average|avg|mean|overall|summary) ?:?", re.IGNORECASE)
_STATUS_OF_AN_ERROR = re.compile(r"time(d_)?out|exception|cancell?ed|aborted|rate_limited|\w+_error")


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


def read_cell(text: str) -> tuple[float | None, bool]:
    """Its number, and whether it stands for a missing value."""
    return _short_cell(text) if len(text) <= _LONGEST_NUMBER else (None, False)


@lru_cache(maxsize=4096)
def _short_cell(text: str) -> tuple[float | None, bool]:
    number = scores.number_of(text)
    return number, number is None and scores.is_blank(text)


class _Group(Draft):
    """The rows of one model and run."""

    def __init__(self) -> None:
        super().__init__()
        self.line_of_time: dict[str, int] = {}
        self.numbered: dict[tuple[str, str], int] = {}
        """For each case and trial number, a hash of its row."""


class Table:
    def __init__(self, source: Source, layout: Layout, options: ImportOptions) -> None:
        self._source, self._path, self._layout, self._options = source, source.path, layout, options
        self._groups: dict[tuple[str, str], _Group] = {}
        self._outcomes = _Outcomes(layout, options, source.path)
        self._scrub = LogScrubber(source.path)
        self._has_replies = not layout.parts.keys().isdisjoint(("reply", "cost", *TOKENS))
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
        spelt: dict[str, tuple[str, str]] = {}
        for key in groups:
            if (
                first := spelt.setdefault(
                    normalize("NFKC", "/".join(one.rstrip(".") for one in key)).casefold(), key
                )
            ) != key:
                names = listing(["/".join(first), "/".join(key)])
                log.warning("%s has two runs whose names differ only in spelling: %s.", self._path, names)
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
            if (number := self._number(name, cells[position])) is not None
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
            reply=reply_in(row, row.get("reply", "") and self._scrub.text(row["reply"]))
            if self._has_replies
            else None,
            latency=seconds_of(row),
            scores=numbers,
        )

    def _number(self, name: str, cell: str) -> float | None:
        """TRUE is a 1 only in a column that was declared to be a score."""
        number = read_cell(cell)[0]
        return scores.as_number(cell) if number is None and name in self._options.declared else number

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
        if known and (kind in ("", known.kind) or plain_name(kind) == plain_name(known.kind)):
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
        key, content = (
            (group.cases[row["case"]].id, number),
            hash(tuple(compress(cells, self._source.header))),
        )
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
        self._may_lack_an_outcome = layout.lists_scores
        self._numbers: set[float] = set()
        self._first_graded: tuple[str, int] | None = None
        self._read = lru_cache(maxsize=1024)(self._read_cell)

    @property
    def yardstick(self) -> dict[str, str]:
        if not self._has_outcomes or self._scores_alone:
            return {}
        scorer = {"scorer": OWN_OUTCOME if self._scorer in ("", "score") else column_name(self._scorer)}
        return scorer | ({"threshold": f"{self._threshold:g}"} if self._threshold is not None else {})

    def of(self, row: Row, line: int, *, scored: bool) -> Ending:
        if not (row.get("status") or row.get("error")) and (plain := self._read(row.get("outcome"))):
            return plain
        status, said = column_name(row.get("status", "")), row.get("error", "")
        if said and (scores.is_blank(said) or scores.result_of(said, None) == "fail"):
            said = ""
        if status and (word := scores.word_of(status)) == "skip":
            return Ending("skip")
        if status and (word == "error" or _STATUS_OF_AN_ERROR.fullmatch(status)):
            return Ending("error", "" if word else status, said)
        cell = row.get("outcome", "")
        ending = self._read(row.get("outcome"))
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
        if not cell and scored and self._may_lack_an_outcome:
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

    def _read_cell(self, cell: str | None) -> Ending | None:
        """None where the cell cannot be read as an outcome."""
        if cell is None:
            return Ending(None)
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
        if _TOTAL.fullmatch(label) and (
            label[0].isupper() or ("total" in label and not scores.word_of(row.get("outcome")))
        ):
            return True
    return False


def _with_date(time: str, date: str | None) -> str:
    """A sheet may keep the day and the time of day in two columns."""
    return f"{date} {time}" if date and ":" in time[:3] else time
