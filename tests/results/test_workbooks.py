"""Cases, trials and labels in a workbook read as they do in a CSV file."""

import csv
from datetime import date
from pathlib import Path

import openpyxl
import pytest

import evalkit
from evalkit.core.errors import FileError
from evalkit.suite.loading import load_suite

pytestmark = pytest.mark.usefixtures("folder")


def save(rows, **other_sheets):
    """As `t.csv`, and under a title on the second sheet of `t.xlsx`."""
    with Path("t.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    book = openpyxl.Workbook()
    book.active.append(["Read me", "first"])
    for name, content in ({"Main": [["Our evals"], [], *rows]} | other_sheets).items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "Old" else "visible"
        for cells in content:
            sheet.append([None, *cells])
    book.save("t.xlsx")


TRIALS = [
    ["Case", "Date", "Passed", "Tone"],
    [7, date(2026, 3, 4), True, 0.1 + 0.7],
    ["007", date(2026, 3, 4), False, None],
]


def test_trials():
    save([*TRIALS, ["Total", None, 1, 0.8]], Old=TRIALS)
    (run,) = evalkit.import_results("t.xlsx")
    assert (run.tally.ids, run.rate, run.time.date()) == (("7", "007"), 0.5, date(2026, 3, 4))
    assert [trial.scores for trial in run.trials] == [{"tone": 0.8}, {}]


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        (["ID", "Input", "Contains"], {}),
        (["Nr", "Question", "Answer"], {"input": "question", "equals": "answer"}),
    ],
)
def test_cases(header, columns):
    save([header, [1, "Two lines,\nand a comma", 42], [2, "What is half of 9?", 4.5]])
    text, book = (
        load_suite(evalkit.Config(cases=name, columns=columns)).cases for name in ("t.csv", "t.xlsx")
    )
    assert (book, [list(case.expect.values()) for case in book]) == (text, [["42"], ["4.5"]])


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
def test_a_formulas_error_is_neither_an_answer_nor_a_blank(name):
    save([["id", "input", "max_calls", "contains"], ["a", "Hi", 0, "#REF!"]])
    with pytest.raises(FileError, match="the 'contains' cell holds #REF!"):
        load_suite(evalkit.Config(cases=name))


def test_labels():
    save([["case", "label", "judge"], ["a", "Passed", 1], ["b", "Failed", 0], ["c", "✓", False]])
    assert evalkit.calibrate("t.xlsx").confusion == evalkit.calibrate("t.csv").confusion == ((1, 0), (1, 1))


def test_a_fault_is_named_with_its_row():
    save([*TRIALS, ["c", None, "perhaps"]])
    with pytest.raises(FileError, match="line 6: has 'perhaps'"):
        evalkit.import_results("t.xlsx")


def test_a_second_table_is_not_lost():
    save(TRIALS, Tuesday=TRIALS)
    with pytest.raises(FileError, match=r"several sheets \(Main, Tuesday\)"):
        evalkit.import_results("t.xlsx")


@pytest.mark.parametrize("name", ["t.xlsx", "t.xls", "t.ods"])
def test_a_damaged_workbook_is_refused_by_name(name):
    save(TRIALS)
    Path(name).write_bytes(Path("t.xlsx").read_bytes()[:900])
    with pytest.raises(FileError, match=name):
        evalkit.import_results(name)
