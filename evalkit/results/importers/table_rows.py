"""Reads a trials table row by row into runs, and refuses what would make a phantom run or case."""

import logging
import re
import sys
from collections import ChainMap, defaultdict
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
from evalkit.core.spreadsheet import TOTAL, Row, column_name, warn_of_total
from evalkit.results.importers import scores
from evalkit.results.importers.attempts import (
    NO_OUTCOME,
    OWN_OUTCOME,
    Ending,
    ending_of_fault,
    is_outside_fault,
)
from evalkit.results.importers.columns import TOKENS, Layout, reply_in, seconds_of
from evalkit.results.importers.drafts import (
    UNKNOWN_MODEL,
    Draft,
    NoResultsError,
    given_time,
    id_from_content,
    modification_time,
    quick_maker,
)
from evalkit.results.importers.scrubbing import LogScrubber
from evalkit.results.importers.times import TimeError, parse_times
from evalkit.results.options import ImportOptions

log = logging.getLogger(__name__)

_LONGEST_RUN = timedelta(hours=20)
_LONGEST_NUMBER = 32
_STATUS_OF_AN_ERROR = re.compile(
    r"time(d_)?out|cancell?ed|aborted|rate_limited|(api|auth|connection|eval\w*|grad(er|ing)|harness|http|infra\w*"
    r"|judge|network|provider|rate_limit|scor(er|ing)|server|set_?up|timeout|transport|upstream)_error"
)
_STATUS_OF_A_CRASH = re.compile(r"exception|\w+_error")
_make_case = quick_maker(Case)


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
        self._groups = defaultdict[tuple[str, str], _Group](_Group)
        self._outcomes = _Outcomes(layout, options, source.path)
        self._scrub = LogScrubber(source.path)
        self._parts = tuple(layout.parts.items())
        self._has_replies = not layout.parts.keys().isdisjoint(("reply", "cost", *TOKENS))
        self._has_latencies = not layout.parts.keys().isdisjoint(("latency", "latency_ms"))
        self._no_metadata: dict[str, object] = {}  # one for all cases, of which there may be a million
        self._doubled = 0
        self._above: Row = {}
        self._key_above, self._first_cell_above = ("", ""), ""
        self._total: tuple[int, Row, Sequence[str]] | None = None
        """A row that is a total if it proves to be the last of its run."""

    def add(self, line: int, cells: Sequence[str]) -> None:
        row = {name: cells[position] for name, position in self._parts}
        if self._total:
            held, self._total = self._total, None
            is_last = self._key(held[1]) != self._key(row) or self._is_total(row, cells)
            if is_last and (held[1].get("case"), held[2][0]) != (row.get("case"), cells[0]):
                warn_of_total(self._path, held[0])
            else:
                self._add_trial(*held)
        if not self._is_total(row, cells):
            self._add_trial(line, row, cells)
        elif any(self._above.get(name) and not row[name] for name in ("case", "run", "model") if name in row):
            warn_of_total(self._path, line)
        else:
            self._total = line, row, cells

    def runs(self) -> list[Run]:
        if self._total:
            warn_of_total(self._path, self._total[0])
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
        for group in groups.values():
            group.numbered.clear()  # makes room for the times, of which each row may have its own
        times = self._start_times()
        fallback = cache(lambda: given_time(self._options) or modification_time(self._path))
        runs = []
        for (model, name), group in groups.items():
            group.graded_by |= self._outcomes.yardstick
            time = times.get((model, name)) or fallback()
            runs.append(group.to_run(self._source.format, self._options, name=name, model=model, time=time))
        return runs

    def _is_total(self, row: Row, cells: Sequence[str]) -> bool:
        """Whether the row is labelled as a total, and by no name that a case, a kind or a run has here."""
        found = TOTAL.fullmatch(row.get("case") or next(filter(None, cells), ""))
        if not found and cells[0] != self._first_cell_above:
            found = TOTAL.fullmatch(cells[0])
        if not (found and self._above):
            return False
        if (group := self._groups.get(self._key(row))) and row.get("case") in group.cases:
            return False
        if scores.number_of(row.get("outcome")) == 0:  # no total of a run in which anything passed
            return False
        # `Summary` that failed is a case, and so, in lower case, is `mean`.
        signs = (found[0][0].isupper(), bool(found["total"]), not scores.word_of(row.get("outcome")))
        return sum(signs) > 1

    def _key(self, row: Row) -> tuple[str, str]:
        return row.get("model") or self._options.model or UNKNOWN_MODEL, row.get("run") or self._source.name

    def _add_trial(self, line: int, row: Row, cells: Sequence[str]) -> None:
        numbers = self._scores_in(cells) if self._layout.scores else None
        if "case" not in row and row["input"]:
            row["case"] = id_from_content(self._scrub.text(row["input"]), row["input"])
        if not row.get("case"):
            if scores.word_of(row.get("outcome")) == "skip":
                return
            wanted = "case" if "case" in self._layout.parts else "input"
            raise FileError(self._path, f"has no {wanted}. Fill it in on every row, or delete the row.", line)
        result, reason, detail = self._outcomes.of(row, line, scored=bool(numbers))
        if (key := self._key(row)) != self._key_above:
            self._refuse_merged_cells(row, line)
        self._above, self._key_above, self._first_cell_above = row, key, cells[0]
        group = self._groups[key]
        if result == "skip":
            group.skipped.append(row["case"])
            return
        case = group.cases.get(row["case"])
        if case is None or row.get("kind", "") != case.kind:
            case = self._case(group, row, line)
        if (number := row.get("trial")) and self._is_doubled(group, (case.id, number), cells, line):
            return
        if time := row.get("time"):
            group.line_of_time.setdefault(_with_date(time, row["date"]) if "date" in row else time, line)
        reason = row.get("reason") or reason
        group.add(
            case,
            result,
            reason=reason and self._scrub.line(reason),
            detail=detail and self._scrub.text(detail),
            reply=reply_in(row, row.get("reply", "") and self._scrub.text(row["reply"]))
            if self._has_replies
            else None,
            latency=seconds_of(row) if self._has_latencies else None,
            scores=numbers,
        )

    def _scores_in(self, cells: Sequence[str]) -> dict[str, float]:
        """TRUE is a 1 only in a column that was declared to be a score."""
        numbers = {}
        for name, position in self._layout.scores.items():
            number = read_cell(cells[position])[0]
            if number is None and name in self._options.declared:
                number = scores.as_number(cells[position])
            if number is not None:
                numbers[name] = number
        return numbers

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
        lines = ChainMap(*(group.line_of_time for group in self._groups.values()))
        try:
            parsed = parse_times([text for times in lines.maps for text in times])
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
        case = group.cases[row["case"]] = _make_case(
            id=row["case"],
            kind=sys.intern(kind),
            input=self._scrub.text(text) if text else known.input if known else "",
            expect={"expected": self._scrub.text(expected)} if expected else known.expect if known else None,
            metadata=self._no_metadata,
        )
        return case

    def _is_doubled(self, group: _Group, key: tuple[str, str], cells: Sequence[str], line: int) -> bool:
        """By its case and trial number. Without a number, equal rows are repeated trials."""
        content = hash(tuple(compress(cells, self._source.header)))
        earlier = group.numbered.get(key)
        if earlier is None:
            group.numbered[key] = content
            return False
        if earlier != content:
            trial = f"trial {one_line(key[1], 20)} of case '{one_line(key[0], 60)}'"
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
            return {"scorer": NO_OUTCOME}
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
        cell = row.get("outcome", "")
        ending = self._read(row.get("outcome"))
        if status and (word == "error" or _STATUS_OF_AN_ERROR.fullmatch(status)):
            if said and ending != Ending("error") and (fault := ending_of_fault("", said)).result == "fail":
                return fault
            return Ending("error", "" if word else status, said)
        if _STATUS_OF_A_CRASH.fullmatch(status) and not is_outside_fault("", said):
            return Ending("fail", status, said)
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
        other = " If another column holds the outcome, name it with --scorer." if cell else ""
        raise FileError(self._path, f"{problem} {scores.WORDS_OR_NUMBERS}{other}", line)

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


def _with_date(time: str, date: str) -> str:
    """A sheet may keep the day and the time of day in two columns."""
    return f"{date} {time}" if date and ":" in time[:3] else time
