"""Reads a trials table's rows into runs, and refuses what would make a phantom run or case."""

import logging
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import compress, islice
from unicodedata import normalize

from evalkit.core.cases import Case, plain_name
from evalkit.core.cells import is_blank, list_in, number_of, result_of, word_of
from evalkit.core.errors import FileError
from evalkit.core.plaintext import count, listing, one_line
from evalkit.core.records import all_are
from evalkit.core.runs import Run
from evalkit.core.spreadsheet import Row, Table, column_name, without_totals
from evalkit.results.importers.attempts import (
    OVERALL,
    OWN_OUTCOME,
    WORDS_OR_NUMBERS,
    Attempt,
    Mark,
    Marking,
    choose_scorer,
    ending_of_fault,
    is_outside_fault,
)
from evalkit.results.importers.columns import COST_PARTS, LATENCY_PARTS, layout_of, reply_in, seconds_of
from evalkit.results.importers.drafts import (
    UNKNOWN_MODEL,
    Draft,
    Ending,
    NoResultsError,
    Source,
    quick_maker,
    users_words,
)
from evalkit.results.importers.times import TimeError, parse_times

log = logging.getLogger(__name__)

Parts = dict[str, str]
"""A row's cells, by our names for their columns."""

_LONGEST_RUN = timedelta(hours=20)
_EPOCH_TIMES = 1e9
"""Numbers from here up are times or ids."""
_VERDICTS = ("passed", "pass", "success", "correct", "is_correct", "verdict", "status")
_STATUS_OF_AN_ERROR = re.compile(
    r"time(d_)?out|cancell?ed|aborted|rate_limited|(api|auth|connection|eval\w*|grad(er|ing)|harness|http|infra\w*"
    r"|judge|network|provider|rate_limit|scor(er|ing)|server|set_?up|timeout|transport|upstream)_error"
)
_STATUS_OF_A_CRASH = re.compile(r"exception|\w+_error")
_make_case = quick_maker(Case)
_mark = lru_cache(4096)(Mark)


def read_trials(table: Table, source: Source, imported_from: str, name: str = "") -> list[Run]:
    """One run for each model and run name. `name` is that of a run with none, by default the file's."""
    reader = _Reader(table, source, name or table.path.stem)
    for line, cells in reader.rows():
        try:
            reader.add(line, cells)
        except FileError as error:
            raise FileError(table.path, error.problem, line) from None
    return reader.runs(imported_from)


@dataclass(slots=True)
class _Group:
    """The rows of one model and run."""

    draft: Draft
    line_of_time: dict[str, int] = field(default_factory=dict)
    numbered: dict[tuple[str, str], int] = field(default_factory=dict)
    """For each case and trial number, a hash of its row."""


class _Reader:
    def __init__(self, table: Table, source: Source, name: str) -> None:
        self._table, self._source, self._name, self._options = table, source, name, source.options
        self._parts, scores, self._lists_scores = layout_of(table, source.options)
        self._marked: dict[str, int] = {}
        """The positions of the scores and the outcome."""
        self._marking = self._survey(scores)
        self._has_replies = not self._parts.keys().isdisjoint(("reply", *COST_PARTS))
        self._has_latencies = not self._parts.keys().isdisjoint(LATENCY_PARTS)
        self._has_faults = not self._parts.keys().isdisjoint(("status", "error", "skipped"))
        self._groups: dict[tuple[str, str], _Group] = {}
        self._no_metadata: dict[str, object] = {}  # one for all cases, of which there may be a million
        self._doubled = 0
        self._above: Parts = {}

    def rows(self, *, quiet: bool = False) -> Iterator[Row]:
        run = [self._parts[name] for name in ("model", "run") if name in self._parts]
        case = self._parts["case" if "case" in self._parts else "input"]
        return without_totals(self._table, case, run, quiet=quiet)

    def _survey(self, candidates: dict[str, int]) -> Marking:
        """A first pass over the rows shows which columns hold scores, and which one the outcomes."""
        options, names, outcome = self._options, self._table.names(), self._parts.get("outcome")
        verdicts = [at for at, name in enumerate(names) if name in _VERDICTS and at != outcome]
        cells = {at: Counter[str]() for at in (*candidates.values(), *verdicts, outcome) if at is not None}
        rows = self.rows(quiet=True)
        while batch := list(islice(rows, 1000)):
            for at, seen in cells.items():
                seen.update([row[at] for _, row in batch])
        scores = {name: at for name, at in candidates.items() if self._holds_scores(name, cells[at])}
        scorer = next((name for name, at in candidates.items() if at == outcome), OWN_OUTCOME)
        if outcome is not None and scores and scorer == OWN_OUTCOME and all(map(is_blank, cells[outcome])):
            outcome = None
        if outcome is None and not scores:
            cure = "Name the column of passes and fails with --column outcome=NAME."
            raise NoResultsError(self._table.path, f"{self._table.lacks('outcome')} {cure}", self._table.line)
        if outcome is None and options.threshold is not None:
            outcome = scores[scorer := choose_scorer(scores, None, self._source)]
        if not (
            options.scorer or options.threshold is not None or "outcome" in (*names, *options.column_map)
        ):
            self._warn_of_rival(cells[outcome] if outcome is not None else Counter(), verdicts, cells)
        self._parts = {name: at for name, at in self._parts.items() if name != "outcome"}
        self._marked = dict(scores)
        if outcome is not None:
            self._parts["outcome"] = self._marked[scorer] = outcome
        values = {name: cells[at] for name, at in self._marked.items()}
        marking = Marking(self._source, values, None if outcome is None else scorer, scores, is_a_table=True)
        if marking.scorer:
            marking.yardstick["scorer"] = OWN_OUTCOME if scorer == OVERALL else column_name(scorer)
        return marking

    def _holds_scores(self, name: str, cells: Counter[str]) -> bool:
        """A column that is mostly words holds text. In any other, a word is a missing score."""
        if name in self._options.declared:
            return True
        numbers = {cell: number for cell in cells if (number := number_of(cell)) is not None}
        words = [cell for cell in cells if cell not in numbers and not is_blank(cell)]
        worded = sum(cells[cell] for cell in words)
        if (
            not numbers
            or sum(cells[cell] for cell in numbers) < worded
            or min(numbers.values()) >= _EPOCH_TIMES
        ):
            return False
        if words and name != OVERALL:
            log.warning(
                "%s: '%s' has %s with no number, read as missing.",
                *(self._table.path, one_line(name, 60), count(worded, "cell")),
            )
        return True

    def _warn_of_rival(
        self, outcomes: Counter[str], rivals: list[int], cells: dict[int, Counter[str]]
    ) -> None:
        """`result` may hold the agent's own yes or no, beside the column that says whether that was right."""
        fails = sum(uses for cell, uses in outcomes.items() if result_of(cell) != "pass")
        for at in rivals:
            if sum(uses for cell, uses in cells[at].items() if word_of(cell) == "fail") > fails:
                name = column_name(self._table.header[at])
                log.warning(
                    "%s: '%s' has fails that are not read. If it is the outcome, pass --column outcome=%s.",
                    *(self._table.path, name, name),
                )

    def add(self, line: int, cells: Sequence[str]) -> None:
        row = {name: cells[at] for name, at in self._parts.items()}
        if "case" not in row and (row["input"] or row.get("expected")):
            asked = _asked(row["input"])
            row["case"] = self._source.id_from(asked, asked)
        if not row.get("case"):
            if word_of(row.get("outcome")) == "skip":
                return
            wanted = "case" if "case" in self._parts else "input"
            raise FileError(self._table.path, f"has no {wanted}. Fill it in on every row, or delete the row.")
        group = self._group(row)
        case = group.draft.cases.get(row["case"])
        if case is None or row.get("kind", "") != case.kind:
            case = self._case(row, case, group.draft)
        if (number := row.get("trial")) and self._is_doubled(group, (case.id, number), cells):
            return
        if time := row.get("time"):
            # A sheet may keep the day and the time of day in two columns.
            with_date = "date" in row and row["date"] and ":" in time[:3]
            group.line_of_time.setdefault(f"{row['date']} {time}" if with_date else time, line)
        marks = {name: _mark(cells[at]) for name, at in self._marked.items()}
        fault = self._fault(row, marks) if self._has_faults else None
        if fault is None and "outcome" in row and not word_of(row["outcome"]):
            fault = self._without_outcome(row["outcome"], marks)
        reply = reply_in(row, row.get("reply", "")) if self._has_replies else None
        attempt = Attempt(case, marks, None, fault, reply, seconds_of(row) if self._has_latencies else None)
        self._marking.add(group.draft, attempt, row.get("reason", ""))

    def _without_outcome(self, cell: str, marks: dict[str, Mark]) -> Ending | None:
        """A blank score is missing evidence. A blank outcome is more likely a row that nobody has marked."""
        if self._marking.scorer != OWN_OUTCOME or self._options.threshold is not None or not is_blank(cell):
            return None
        if self._lists_scores and not all(is_blank(mark.value) for mark in marks.values()):
            return Ending(None)
        raise FileError(self._table.path, f"has no outcome. {WORDS_OR_NUMBERS}")

    def _fault(self, row: Parts, marks: dict[str, Mark]) -> Ending | None:
        """What `status`, `skipped` and `error` say, where that outranks the outcome."""
        status, said = column_name(row.get("status", "")), row.get("error", "")
        if word_of(status) == "skip" or result_of(row.get("skipped")) in ("pass", "skip"):
            return Ending("skip")
        if is_blank(said) or result_of(said) == "fail":
            said = ""
        result = result_of(row.get("outcome"), self._options.threshold)
        if (word := word_of(status)) == "error" or _STATUS_OF_AN_ERROR.fullmatch(status):
            if said and result != "error" and (crash := ending_of_fault("", said)).result == "fail":
                return crash
            return Ending("error", "" if word else status, said)
        if _STATUS_OF_A_CRASH.fullmatch(status) and not is_outside_fault("", said):
            return Ending("fail", status, said)
        if not said or result in ("pass", "skip"):
            return None
        if all(is_blank(mark.value) for mark in marks.values()):
            return ending_of_fault("", said)
        # Many tools write why a check failed here too, so a graded row stays graded but for an outage.
        if result_of(said) == "pass" or is_outside_fault("", said):
            return Ending("error", "", said)
        if scorer := self._marking.scorer:
            marks[scorer] = marks[scorer]._replace(explanation=said)
        return None

    def _group(self, row: Parts) -> _Group:
        """A spreadsheet saves merged cells as one value over blanks, which would make a run of their own."""
        above, self._above = self._above, row
        model, name = row.get("model"), row.get("run")
        merged = ""
        if not name and above.get("run") and model in (above.get("model"), ""):
            merged = "run"
        elif not model and above.get("model") and not self._options.model:
            merged = "model"
        if merged:
            problem = f"has no {merged}, and the row above has '{one_line(above[merged], 60)}'"
            cure = f"Fill in '{merged}' on every row."
            raise FileError(self._table.path, f"{problem}, as merged cells do. {cure}")
        key = model or self._options.model or UNKNOWN_MODEL, name or self._name
        if key not in self._groups:
            self._groups[key] = _Group(self._marking.draft())
        return self._groups[key]

    def _case(self, row: Parts, known: Case | None, draft: Draft) -> Case:
        kind = sys.intern(row.get("kind", ""))
        if known and (not kind or plain_name(kind) == plain_name(known.kind)):
            return known
        if known and known.kind:
            kinds = f"'{one_line(kind, 40)}' here and '{one_line(known.kind, 40)}' above"
            problem = f"case '{one_line(known.id, 60)}' has the kind {kinds}."
            raise FileError(self._table.path, f"{problem} Give it one kind, or give each case its own id.")
        if known:
            draft.cases[known.id] = replace(known, kind=kind)
            return draft.cases[known.id]
        return _make_case(
            id=row["case"],
            kind=kind,
            input=_asked(row["input"]) if "input" in row else "",
            expect={"expected": row["expected"]} if row.get("expected") else None,
            metadata=self._no_metadata,
        )

    def _is_doubled(self, group: _Group, key: tuple[str, str], cells: Sequence[str]) -> bool:
        """By its case and trial number. Without a number, equal rows are repeated trials."""
        content = hash(tuple(compress(cells, self._table.header)))
        earlier = group.numbered.get(key)
        if earlier is None:
            group.numbered[key] = content
            return False
        if earlier != content:
            trial = f"trial {one_line(key[1], 20)} of case '{one_line(key[0], 60)}'"
            cure = "Keep one, or tell them apart by 'trial', 'run' or 'model'."
            raise FileError(self._table.path, f"{trial} is also in an earlier row that differs. {cure}")
        self._doubled += 1
        return True

    def runs(self, imported_from: str) -> list[Run]:
        path, groups = self._table.path, {key: one for key, one in self._groups.items() if one.draft.trials}
        if not groups:
            raise NoResultsError(
                path, "has no trials. Give it a row for each one, with its case and outcome."
            )
        if self._doubled:
            log.warning("%s has %s, counted once each.", path, count(self._doubled, "doubled row"))
        spelt: dict[str, str] = {}
        for (model, name), group in self._groups.items():
            group.numbered.clear()  # makes room for the times, of which each row may have its own
            if not group.draft.trials:
                log.warning("%s: every row of run '%s' is a skip, so it is no run.", path, one_line(name, 60))
            plain = normalize("NFKC", f"{model.rstrip('.')}/{name.rstrip('.')}").casefold()
            if (first := spelt.setdefault(plain, own := f"{model}/{name}")) != own:
                log.warning(
                    "%s has runs whose names differ only in spelling: %s.", path, listing([first, own])
                )
        starts = self._starts()
        return [
            group.draft.to_run(
                imported_from, name=name, model=model, time=starts.get((model, name)) or self._source.time()
            )
            for (model, name), group in groups.items()
        ]

    def _starts(self) -> dict[tuple[str, str], datetime]:
        """The earliest time of each run that has any."""
        lines = [group.line_of_time for group in self._groups.values()]
        try:
            parsed = parse_times([text for times in lines for text in times])
        except TimeError as error:
            line = next(times[error.text] for times in lines if error.text in times)
            raise FileError(self._table.path, f"the time {error}", line) from None
        starts = {}
        for key, group in self._groups.items():
            if times := [parsed[text] for text in group.line_of_time]:
                starts[key] = min(times)
                if max(times) - starts[key] > _LONGEST_RUN:
                    log.warning(
                        "%s: the rows of run '%s' date from %s to %s, and are read as one run. "
                        "If they are several, tell them apart in a 'run' column.",
                        *(self._table.path, one_line(key[1], 60), starts[key].date(), max(times).date()),
                    )
        return starts


def _asked(cell: str) -> str:
    """An input that is a whole transcript, as in Ragas, stands for the user's turns in it."""
    messages = list_in(cell)
    return (all_are(dict, messages) and users_words(messages)) or cell
