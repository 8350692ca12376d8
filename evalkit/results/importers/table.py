"""The trials table: one row a trial, from a CSV file or a DataFrame."""

import logging
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from functools import cache, lru_cache, partial
from pathlib import Path

from evalkit.core import limits
from evalkit.core.cases import Case
from evalkit.core.errors import FileError
from evalkit.core.plaintext import count, one_line
from evalkit.core.runs import Run
from evalkit.core.spreadsheet import NoHeaderError, Row, column_names, read_rows
from evalkit.core.trials import Reply
from evalkit.results.importers.drafts import UNKNOWN_MODEL, Draft, NoResultsError, Options, modification_time
from evalkit.results.importers.scores import cure_for, result_of
from evalkit.results.importers.scrubbing import LogScrubber
from evalkit.results.importers.times import TimeError, parse_times

log = logging.getLogger(__name__)

ALIASES = {
    **dict.fromkeys(("case_id", "test_case", "test_id", "test", "id"), "case"),
    **dict.fromkeys(("result", "passed", "pass", "score"), "outcome"),
    **dict.fromkeys(("model_name", "model_id"), "model"),
    **dict.fromkeys(("run_name", "run_id"), "run"),
    **dict.fromkeys(("timestamp", "date"), "time"),
}
_LONGEST_RUN = timedelta(hours=20)


def read_table(path: Path, options: Options) -> list[Run]:
    required, aliases = columns_for(options)
    rows = read_rows(path, required=required, limit=limits.RESULTS_BYTES, aliases=aliases)
    try:
        return runs_from_rows(rows, path, path.stem, options, "csv", partial(modification_time, path))
    except NoHeaderError as error:
        raise NoResultsError(path, error.problem, error.line) from None


def columns_for(options: Options) -> tuple[tuple[str, str], dict[str, str]]:
    """The case and outcome columns, and the other names that columns go by. A scorer is a column."""
    outcome = column_names([options.scorer or "outcome"], {})[0]
    return ("case", outcome), {alias: name for alias, name in ALIASES.items() if alias != outcome}


def runs_from_rows(
    rows: Iterable[tuple[int, Row]],
    path: Path,
    default_name: str,
    options: Options,
    imported_from: str,
    last_resort: Callable[[], datetime],
) -> list[Run]:
    """One run for each model and run name. `last_resort` gives the time of a run that has none."""
    table = _Table(path, default_name, options)
    for line, row in rows:
        table.add(line, row)
    if not table.groups:
        raise NoResultsError(path, "has no trials. Give it a row for each one, with its case and outcome.")
    if table.doubled:
        log.warning("%s has %s, counted once each.", path, count(table.doubled, "doubled row"))
    times = table.start_times()
    fallback = cache(lambda: options.time or last_resort())
    return [
        group.to_run(imported_from, name=name, model=model, time=times.get((model, name)) or fallback())
        for (model, name), group in table.groups.items()
    ]


class _Group(Draft):
    """The rows of one model and run."""

    def __init__(self) -> None:
        super().__init__()
        self.line_of_time: dict[str, int] = {}
        self.numbered: dict[tuple[str, str], int] = {}
        """For each case and trial number, a hash of its row."""


class _Table:
    def __init__(self, path: Path, default_name: str, options: Options) -> None:
        self.groups: dict[tuple[str, str], _Group] = {}
        self.doubled = 0
        self._path = path
        self._default_model, self._default_name = options.model or UNKNOWN_MODEL, default_name
        (_, self._outcome_column), _ = columns_for(options)
        self._result_of = lru_cache(maxsize=1024)(partial(result_of, threshold=options.threshold))
        self._scrub = LogScrubber(path)

    def add(self, line: int, row: Row) -> None:
        score = row[self._outcome_column]
        result = self._result_of(score)
        if result == "skip":
            return
        if not row["case"]:
            raise FileError(self._path, "has no case. Fill it in, or delete the row.", line)
        if result is None:
            problem = f"has the outcome '{one_line(score, 60)}'." if score else "has no outcome."
            raise FileError(self._path, f"{problem} {cure_for([score])}", line)
        key = (row.get("model") or self._default_model, row.get("run") or self._default_name)
        group = self.groups.get(key) or self.groups.setdefault(key, _Group())
        case = self._case(group, row, line)
        if self._is_doubled(group, row, line):
            return
        if time := row.get("time"):
            group.line_of_time.setdefault(_with_date(time, row.get("date")), line)
        reason, reply = row.get("reason"), row.get("reply")
        group.add(
            case,
            result,
            reason=self._scrub.line(reason) if reason else None,
            reply=Reply(self._scrub.text(reply)) if reply else None,
        )

    def start_times(self) -> dict[tuple[str, str], datetime]:
        """The earliest time of each run that has any."""
        lines = {text: line for group in self.groups.values() for text, line in group.line_of_time.items()}
        try:
            parsed = parse_times(lines)
        except TimeError as error:
            raise FileError(self._path, f"the time {error}", lines[error.text]) from None
        starts = {}
        for key, group in self.groups.items():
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

    def _is_doubled(self, group: _Group, row: Row, line: int) -> bool:
        """Without a trial number, equal rows are repeated trials."""
        if not (number := row.get("trial")):
            return False
        key, content = (group.cases[row["case"]].id, number), hash(tuple(row.values()))
        earlier = group.numbered.get(key)
        if earlier is None:
            group.numbered[key] = content
            return False
        if earlier != content:
            trial = f"trial {one_line(number, 20)} of case '{one_line(row['case'], 60)}'"
            cure = "Keep one, or tell them apart by 'trial', 'run' or 'model'."
            raise FileError(self._path, f"{trial} is also in an earlier row that differs. {cure}", line)
        self.doubled += 1
        return True


def _with_date(time: str, date: str | None) -> str:
    """A sheet may keep the day and the time of day in two columns."""
    return f"{date} {time}" if date and ":" in time[:3] else time
