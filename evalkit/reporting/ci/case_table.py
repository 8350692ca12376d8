"""Each case's result as CSV, safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Sequence

from evalkit.plaintext import one_line
from evalkit.records import Verdict

CELL_CHARACTERS = 32_000
"""Excel holds 32,767."""
_OF_A_CASE = (
    *("case", "kind", "passes", "fails", "errors", "rate", "meets_pass_share"),
    *("baseline_passes", "baseline_trials", "baseline_rate", "drop"),
    *("critical", "collapsed", "flaky", "unstable", "new"),
)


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
