"""Each case's result for CI: its marks, how many fit, and all of them as CSV."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence

from evalkit.core.plaintext import one_line
from evalkit.gating.verdicts import CaseResult, Verdict

CELL_CHARACTERS = 32_000
"""Excel holds 32,767."""
_OF_A_CASE = (
    *("case", "kind", "passes", "fails", "errors", "rate", "meets_pass_share"),
    *("baseline_passes", "baseline_trials", "baseline_rate", "drop"),
    *("critical", "collapsed", "flaky", "unstable", "new"),
)


def marks(result: CaseResult) -> list[str]:
    return [mark for mark in ("critical", "collapsed", "flaky", "unstable", "new") if getattr(result, mark)]


def as_many_as_fit(lines: Iterable[str], room: int) -> Iterator[str]:
    """The first lines, up to `room` bytes with their line ends."""
    for line in lines:
        room -= len(line.encode()) + 1
        if room < 0:
            return
        yield line


def cases_csv(verdicts: Sequence[Verdict]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["run", "model", "time", "verdict", "scripted", *_OF_A_CASE])
    for verdict in verdicts:
        run = verdict.run
        shared = [
            _cell(value)
            for value in (run.name, run.model, run.time.isoformat(), verdict.verdict, run.scripted)
        ]
        writer.writerows(
            [*shared, *(_cell(getattr(result, column)) for column in _OF_A_CASE)] for result in verdict.cases
        )
    return text.getvalue()


def _cell(value: object) -> object:
    """An apostrophe keeps a formula as text, also after a semicolon, where some spreadsheets split cells."""
    if not isinstance(value, str):
        return value
    return one_line(re.sub(r"""(^|;)(?=[\s"]*[-=+@])""", r"\1'", one_line(value)), CELL_CHARACTERS)
