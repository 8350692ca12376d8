"""promptfoo's CSV export: a row for each test, and a column or a group of columns for each prompt."""

import json
import re
from contextlib import suppress
from itertools import islice, takewhile
from typing import Any

from evalkit.core.cells import number_of
from evalkit.core.errors import FileError
from evalkit.core.plaintext import one_line
from evalkit.core.runs import Run
from evalkit.core.spreadsheet import Table
from evalkit.results.importers.promptfoo import runs_of
from evalkit.results.importers.promptfoo_rows import ERRED, FAILED, NO_GRADE, Row, Summary
from evalkit.results.importers.sources import Source

_PROMPT = re.compile(r"\[(.+?)] ?(.*)", re.DOTALL)
# Older versions write all of a result in one cell: `[PASS] (1.00, tone: 0.80) The reply`.
_RESULT = re.compile(r"\[(PASS|FAIL|ERROR)] ?(?:\((-?\d[^\n]*?)\)(?=\s|$))?\s*(.*)", re.DOTALL)
_REASON = re.compile(r"\s*^(?:Pass|Fail|Error) Reason: (.*)", re.DOTALL | re.MULTILINE)
_OF_A_PROMPT = re.compile(r"Status|Score|Named Scores|Metric: .*|Grader Reason|Comment")


def is_export(table: Table) -> bool:
    first = [cell for _, cells in islice(table.rows(), 1) for cell in cells]
    return {"Status", "Named Scores"} <= set(table.header) or any(map(_RESULT.match, first))


def read_export(table: Table, source: Source) -> list[Run]:
    prompts = {at: match for at, cell in enumerate(table.header) if (match := _PROMPT.match(cell))}
    rows = []
    for number, (line, cells) in enumerate(table.rows()):
        variables = dict(zip(table.header[: min(prompts)], cells, strict=False))
        description = variables.pop("Description", "")
        test = {"description": description, "vars": {name: text for name, text in variables.items() if text}}
        for position, (at, prompt) in enumerate(prompts.items()):
            own = dict(
                zip(takewhile(_OF_A_PROMPT.fullmatch, table.header[at + 1 :]), cells[at + 1 :], strict=False)
            )
            if not (own.get("Status") or cells[at]):
                continue  # the test was not put to this prompt
            if (result := _result(cells[at], own)) is None:
                problem = f"has no PASS, FAIL or ERROR under '{one_line(table.header[at], 60)}'."
                raise FileError(table.path, f"{problem} Export it again, or export JSON.", line)
            place = {"testIdx": number, "promptIdx": position, "testCase": test}
            names = {"provider": {"id": prompt[1]}, "prompt": {"label": prompt[2]}}
            rows.append(Row.model_validate(result | place | names))
    return runs_of(Summary(), rows, source)


def _result(cell: str, own: dict[str, str]) -> dict[str, Any] | None:
    """The result as the JSON output holds it."""
    status, reason, named = "", own.get("Grader Reason", ""), {}
    if "Status" in own:
        status, score, text = own["Status"].upper(), own.get("Score"), cell
        with suppress(ValueError, TypeError, RecursionError):
            named = dict(json.loads(own.get("Named Scores") or "{}"))
    elif match := _RESULT.match(cell):
        status, (score, *others), text = match[1], (match[2] or "").split(", "), match[3]
        named = {name: value for name, _, value in (other.rpartition(": ") for other in others)}
        if said := _REASON.search(text):
            text, reason = text[: said.start()], said[1]
    if (failure := {"PASS": 0, "FAIL": FAILED, "ERROR": ERRED}.get(status)) is None:
        return None
    check = {"pass": not failure, "reason": reason, "metadata": {"graderError": bool(NO_GRADE.match(reason))}}
    return {
        "success": not failure,
        "failureReason": failure,
        "error": (reason or text if failure == ERRED else reason) if failure else "",
        "response": {"output": None if failure == ERRED else text},
        "score": number_of(score) if score else float(not failure),
        "namedScores": {str(name): value for name, value in named.items()},
        "gradingResult": None if failure == ERRED else check,
    }
