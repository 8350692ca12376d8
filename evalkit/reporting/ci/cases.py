"""Each case's result for CI: its marks, how many fit, and all of them as CSV."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence

from evalkit.core.measurements import Measurements
from evalkit.core.plaintext import one_line
from evalkit.gating.results import CaseResult
from evalkit.gating.verdicts import Verdict
from evalkit.reporting.summaries.verdict import verdict_summary

CELL_CHARACTERS = 32_000
"""Excel holds 32,767."""
_OF_A_RUN = ("run", "model", "time", "verdict", "scripted")
_OF_A_CASE = (
    *("case", "kind", "passes", "fails", "errors", "rate", "meets_pass_share"),
    *("baseline_passes", "baseline_trials", "baseline_rate", "drop"),
    *("critical", "collapsed", "flaky", "unstable", "new"),
)


def marks(result: CaseResult, verdict: Verdict) -> list[str]:
    """How it moved, what sets it apart, and `tone 4.9 to 4.0` for each score whose fall it carries."""
    said = [verdict.moved[result.case]] if result.case in verdict.moved else []
    said += [mark for mark in ("critical", "collapsed", "flaky", "unstable", "new") if getattr(result, mark)]
    for score in verdict.scores.values():
        if score.declared and score.fall and result.case in score.fall.cases:
            row = verdict.run.tally.ids.index(result.case)
            means = score.case_baseline_means[row], score.case_means[row]
            said.append(f"{score.measure.label} {' to '.join(map(score.measure.show, means))}")
    return said


def as_many_as_fit(lines: Iterable[str], room: int) -> Iterator[str]:
    """The first lines, up to `room` bytes with their line ends."""
    for line in lines:
        room -= len(line.encode()) + 1
        if room < 0:
            return
        yield line


def cases_csv(verdicts: Sequence[Verdict]) -> str:
    """A row for each case, and for each usual case that the run lacks. Scores and costs add columns."""
    rows = [row for verdict in verdicts for row in _rows(verdict)]
    columns = dict.fromkeys([*_OF_A_RUN, *_OF_A_CASE, *(column for row in rows for column in row)])
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
    return text.getvalue()


def _rows(verdict: Verdict) -> Iterator[dict[str, object]]:
    run, fates, blamed = verdict.run, verdict.coverage.fates if verdict.coverage else {}, set(verdict.blamed)
    of_the_run = (run.name, run.model, run.time.isoformat(), verdict.verdict, run.scripted)
    shared: dict[str, object] = {**dict(zip(_OF_A_RUN, of_the_run, strict=True)), "config": verdict.suite}
    net = verdict.net_change
    summed_up = {
        "direction": verdict.direction,
        "net_change": net and net.change,
        "net_change_low": net and net.interval[0],
        "net_change_high": net and net.interval[1],
        "net_change_measure": net and net.measure.name,
        "warnings": " ".join(verdict_summary(verdict).warnings),
    }
    columns: dict[str, Sequence[float | None]] = {}
    for name, score in verdict.scores.items():
        columns |= {f"score.{name}": score.case_means, f"baseline_score.{name}": score.case_baseline_means}
    columns |= Measurements.of(run).costs.items()
    for row, result in enumerate(verdict.cases):
        usual = "compared" if verdict.coverage and not result.new and result.answered else None
        yield {
            **shared,
            **{column: getattr(result, column) for column in _OF_A_CASE},
            "blamed": result.case in blamed,
            "coverage": fates.pop(result.case, usual),
            "moved": verdict.moved.get(result.case),
            **summed_up,
            **{name: column[row] for name, column in columns.items()},
        }
    yield from ({**shared, **summed_up, "case": case, "coverage": fate} for case, fate in fates.items())


def _cell(value: object) -> object:
    """An apostrophe keeps a formula as text, also after a semicolon, where some spreadsheets split cells."""
    if not isinstance(value, str):
        return value
    return one_line(re.sub(r"""(^|;)(?=[\s"]*[-=+@])""", r"\1'", one_line(value)), CELL_CHARACTERS)
