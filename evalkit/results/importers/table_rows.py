"""Reads a trials table's rows into runs, and refuses what would make a phantom run or case."""

import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import islice
from operator import itemgetter

from evalkit.core.cases import Case, plain_name
from evalkit.core.cells import folded, is_blank, list_in, number_of, result_of, word_of
from evalkit.core.errors import FileError
from evalkit.core.plaintext import count, one_line
from evalkit.core.records import all_are
from evalkit.core.runs import Run
from evalkit.core.spreadsheet import Row, Table, column_name, without_totals
from evalkit.core.times import TimeError, parse_times
from evalkit.results.importers import columns
from evalkit.results.importers.attempts import (
    OVERALL,
    Attempt,
    Ending,
    Mark,
    ending_of_fault,
    is_outside_fault,
)
from evalkit.results.importers.drafts import UNKNOWN_MODEL, Draft, quick_maker, users_words
from evalkit.results.importers.marking import OWN_OUTCOME, WORDS_OR_NUMBERS, Marking, choose_scorer
from evalkit.results.importers.sources import NoResultsError, Source

Parts = dict[str, str]
"""A row's cells, by our names for their columns."""

_LONGEST_RUN = timedelta(hours=20)
_EPOCH_TIMES = 1e9
"""Numbers from here up are times or ids."""
_VERDICTS = ("passed", "pass", "success", "correct", "is_correct", "verdict", "status")
_STATUS_OF_AN_ERROR = re.compile(
    r"errored|time(d_)?out|cancell?ed|aborted|rate_limited|((api|auth|connection|eval\w*|grad(er|ing)|harness|http"
    r"|infra\w*|judge|network|provider|rate_limit|scor(er|ing)|server|set_?up|timeout|transport|upstream)_)?error"
)
_make_case = quick_maker(Case)
_mark, _is_blank = lru_cache(4096)(Mark), lru_cache(4096)(is_blank)


@dataclass(slots=True)
class _Group:
    """The rows of one model and run."""

    model: str
    name: str
    draft: Draft
    line_of_time: dict[str, int] = field(default_factory=dict)
    numbered: dict[tuple[str, str], int] = field(default_factory=dict)
    """For each case and trial number, a hash of its row."""


class TrialsReader:
    def __init__(self, table: Table, source: Source, name: str = "") -> None:
        """`name` is that of a run with none, by default the file's."""
        self._table, self._source, self._options = table, source, source.options
        self._name = name or table.path.stem
        self._parts, candidates, self._lists_scores = columns.layout_of(table, source.options)
        self._has_prompts = "input" not in self._parts and "prompt" in table.names()
        if self._has_prompts:
            self._parts["input"] = table.names().index("prompt")
        self._marking, self._marked = self._survey(candidates)
        self._named = itemgetter(*(at for at, name in enumerate(table.header) if name))
        self._has_replies = not self._parts.keys().isdisjoint(("reply", *columns.COSTS))
        self._has_latencies = not self._parts.keys().isdisjoint(("latency", "latency_ms"))
        self._has_faults = not self._parts.keys().isdisjoint(("status", "error", "skipped"))
        self._groups: dict[tuple[str, str], _Group] = {}
        self._no_metadata: dict[str, object] = {}  # one for all cases, of which there may be a million
        self._doubled = 0
        self._above: tuple[str | None, ...] = ()
        """The model and run of the row above."""

    def runs(self, imported_from: str) -> list[Run]:
        """One for each model and run name."""
        for line, cells in self._rows():
            try:
                self._add(line, cells)
            except FileError as error:
                raise FileError(self._table.path, error.problem, line) from None
        if self._doubled:
            self._source.warn(f"has {count(self._doubled, 'doubled row')}, counted once each.")
        if not (groups := [group for group in self._groups.values() if group.draft.trials]):
            cure = "Give it a row for each one, with its case and outcome."
            raise NoResultsError(self._table.path, f"has no trials. {cure}")
        for group in self._groups.values():
            group.numbered.clear()  # makes room for the times, of which each row may have its own
            if self._has_prompts:
                group.draft.cases = _without_shared_lines(group.draft.cases)
            if not group.draft.trials:
                self._source.warn(
                    f"has only skips in the run '{one_line(group.name, 60)}', so that is no run."
                )
        return [
            group.draft.to_run(imported_from, group.model, start, name=group.name)
            for group, start in zip(groups, list(self._starts(groups)), strict=True)
        ]

    def _rows(self, *, quiet: bool = False) -> Iterator[Row]:
        run = [self._parts[name] for name in ("model", "run") if name in self._parts]
        case = self._parts["case" if "case" in self._parts else "input"]
        return without_totals(self._table, case, run, quiet=quiet)

    def _survey(self, candidates: dict[str, int]) -> tuple[Marking, dict[str, int]]:
        """A first pass over the rows finds the columns of the scores and the outcome."""
        options, names, outcome = self._options, self._table.names(), self._parts.pop("outcome", None)
        is_named = (
            options.scorer or options.threshold is not None or "outcome" in (*names, *options.column_map)
        )
        rivals = {name: at for at, name in enumerate(names) if name in _VERDICTS and not is_named}
        cells = {
            at: Counter[str]() for at in (*candidates.values(), *rivals.values(), outcome) if at is not None
        }
        rows = map(itemgetter(1), self._rows(quiet=True))
        # A table with an outcome and no other column that could be one, or a score, needs no such pass.
        has_choices = candidates or rivals or options.threshold is not None
        while has_choices and (batch := list(islice(rows, 1000))):
            for at, seen in cells.items():
                seen.update(map(itemgetter(at), batch))
        scores = {name: at for name, at in candidates.items() if self._holds_scores(name, cells[at])}
        scorer = next((name for name, at in candidates.items() if at == outcome), OWN_OUTCOME)
        if outcome is not None and scores and scorer == OWN_OUTCOME and all(map(is_blank, cells[outcome])):
            outcome = None
        if outcome is None and not scores:
            raise columns.lacking(self._table, "outcome", "Name the column of passes and fails")
        if outcome is None and options.threshold is not None:
            outcome = scores[scorer := choose_scorer(scores, None, self._source)]
        # `result` may hold the agent's own yes or no, beside the column that says whether that was right.
        outcomes = Counter[str]() if outcome is None else cells[outcome]
        fails = sum(uses for cell, uses in outcomes.items() if result_of(cell) != "pass")
        for name, at in rivals.items():
            if sum(uses for cell, uses in cells[at].items() if word_of(cell) == "fail") > fails:
                cure = f"If it is the outcome, pass --column outcome={name}."
                self._source.warn(f"has fails under '{name}' that are not read. {cure}")
        marked = scores if outcome is None else scores | {scorer: outcome}
        values = {name: cells[at] for name, at in marked.items()}
        marking = Marking(self._source, values, None if outcome is None else scorer, scores, is_a_table=True)
        if marking.scorer:
            marking.yardstick["scorer"] = OWN_OUTCOME if scorer == OVERALL else column_name(scorer)
        if outcome is not None:
            self._parts["outcome"] = outcome
        return marking, marked

    def _holds_scores(self, name: str, cells: Counter[str]) -> bool:
        """A column that is mostly words holds text. In any other, a word is a missing score."""
        if name in self._options.declared:
            return True
        numbers = {cell: number for cell in cells if (number := number_of(cell)) is not None}
        words = sum(uses for cell, uses in cells.items() if cell not in numbers and not is_blank(cell))
        if sum(cells[cell] for cell in numbers) < max(words, 1) or min(numbers.values()) >= _EPOCH_TIMES:
            return False
        if words and name != OVERALL:
            self._source.warn(
                f"has {count(words, 'cell')} with no number under '{one_line(name, 60)}', read as missing."
            )
        return True

    def _add(self, line: int, cells: Sequence[str]) -> None:
        row, marks = {}, {}  # filled by plain loops, which are quicker than comprehensions this small
        for name, at in self._parts.items():
            row[name] = cells[at]
        for name, at in self._marked.items():
            marks[name] = _mark(cells[at])
        if asked := row.get("input"):
            transcript = list_in(asked)
            row["input"] = users_words(transcript if all_are(dict, transcript) else asked) or asked
        if "case" not in row and (row["input"] or row.get("expected")):
            row["case"] = self._source.id_from(row["input"], row["input"])
        if not row.get("case"):
            if word_of(row.get("outcome")) == "skip":
                return
            wanted = "case" if "case" in self._parts else "input"
            raise FileError(self._table.path, f"has no {wanted}. Fill it in on every row, or delete the row.")
        if (names := (row.get("model"), row.get("run"))) != self._above:
            self._current, self._above = self._group(*names), names
        group = self._current
        case = group.draft.cases.get(row["case"])
        if case is None or row.get("kind", "") != case.kind:
            case = self._case(row, case, group.draft)
        if (number := row.get("trial")) and self._is_doubled(group, (case.id, number), cells):
            return
        if time := row.get("time"):
            # A sheet may keep the day and the time of day in two columns.
            with_date = "date" in row and ":" in time[:3]
            group.line_of_time.setdefault(f"{row['date']} {time}" if with_date else time, line)
        fault = self._fault(row, marks) if self._has_faults else None
        if fault is None and "outcome" in row and _is_blank(row["outcome"]):
            fault = self._without_outcome(marks)
        reply = columns.reply_in(row) if self._has_replies else None
        latency = columns.seconds_of(row) if self._has_latencies else None
        group.draft.add(Attempt(case, marks, None, fault, reply, latency), row.get("reason", ""))

    def _without_outcome(self, marks: dict[str, Mark]) -> Ending | None:
        """A blank score is missing evidence. A blank outcome is more likely a row that nobody has marked."""
        if self._marking.scorer != OWN_OUTCOME or self._options.threshold is not None:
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
        if _STATUS_OF_AN_ERROR.fullmatch(status):
            if said and result != "error" and (crash := ending_of_fault("", said)).result == "fail":
                return crash
            return Ending("error", "" if word_of(status) else status, said)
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

    def _group(self, model: str | None, name: str | None) -> _Group:
        """A spreadsheet saves merged cells as one value over blanks, which would make a run of their own."""
        model_above, name_above = self._above or (None, None)
        lacks_name = name_above and not name and model in (model_above, "")
        if lacks_name or (model_above and not model and not self._options.model):
            merged, above = ("run", name_above) if lacks_name else ("model", model_above)
            problem = f"has no {merged}, and the row above has '{one_line(str(above), 60)}'"
            raise FileError(self._table.path, f"{problem}, as merged cells do. Fill it in on every row.")
        model, name = model or self._options.model or UNKNOWN_MODEL, name or self._name
        if (key := (folded(model), folded(name))) not in self._groups:
            self._groups[key] = _Group(model, name, Draft(self._marking))
        return self._groups[key]

    def _case(self, row: Parts, known: Case | None, draft: Draft) -> Case:
        kind = sys.intern(row.get("kind", ""))
        if not known:
            expect = {"expected": row["expected"]} if row.get("expected") else None
            asked, metadata = row.get("input", ""), self._no_metadata
            return _make_case(id=row["case"], kind=kind, input=asked, expect=expect, metadata=metadata)
        if kind and known.kind and plain_name(kind) != plain_name(known.kind):
            kinds = f"'{one_line(kind, 40)}' here and '{one_line(known.kind, 40)}' above"
            problem = f"case '{one_line(known.id, 60)}' has the kind {kinds}."
            raise FileError(self._table.path, f"{problem} Give it one kind, or give each case its own id.")
        draft.cases[known.id] = replace(known, kind=known.kind or kind)
        return known

    def _is_doubled(self, group: _Group, key: tuple[str, str], cells: Sequence[str]) -> bool:
        """By its case and trial number. Without a number, equal rows are repeated trials."""
        content = hash(self._named(cells))
        if (earlier := group.numbered.get(key)) is None:
            group.numbered[key] = content
            return False
        if earlier != content:
            trial = f"trial {one_line(key[1], 20)} of case '{one_line(key[0], 60)}'"
            cure = "Keep one, or tell them apart by 'trial', 'run' or 'model'."
            raise FileError(self._table.path, f"{trial} is also in an earlier row that differs. {cure}")
        self._doubled += 1
        return True

    def _starts(self, groups: list[_Group]) -> Iterator[datetime]:
        try:
            parsed = parse_times([text for group in groups for text in group.line_of_time])
        except TimeError as error:
            line = next(filter(None, (group.line_of_time.get(error.text) for group in groups)), None)
            raise FileError(self._table.path, f"the time {error}", line) from None
        for group in groups:
            times = [parsed[text] for text in group.line_of_time] or [self._source.time()]
            if (last := max(times)) - (first := min(times)) > _LONGEST_RUN:
                rows = (
                    f"rows from {first.date()} to {last.date()} in the one run '{one_line(group.name, 60)}'"
                )
                self._source.warn(f"has {rows}. If they are several, tell them apart in a 'run' column.")
            yield first


def _without_shared_lines(cases: dict[str, Case]) -> dict[str, Case]:
    """The lines that every case's prompt has are the template, which may be the very thing under test."""
    lines = {name: str(case.input).splitlines() for name, case in cases.items() if case.input}
    shared = set.intersection(*map(set, lines.values())) if lines else set()
    own = {name: "\n".join(line for line in lines[name] if line not in shared) for name in lines}
    return {name: replace(case, input=own.get(name, "")) for name, case in cases.items()}
