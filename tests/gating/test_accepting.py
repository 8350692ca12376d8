"""`accept` starts some cases afresh, and leaves the others their history."""

import random

import pytest

from evalkit.core.errors import EvalkitError
from evalkit.core.scores import Score
from evalkit.gating.accepting import accept
from evalkit.gating.judging import gate, gate_all
from evalkit.results.history_file import read_history
from evalkit.results.run_file import write_run
from tests.builders import run_of, spread
from tests.scored import ratings, scored_run

REFUNDS, ORDERS = spread(50, cases=10, kind="refund"), spread(145, cases=30, kind="order")
CHANGED = ORDERS | spread(30, cases=10, kind="refund")


@pytest.fixture
def history(folder):
    gate_all([run_of(REFUNDS | ORDERS, day=day) for day in range(6)], record=True)
    return folder / "history" / "main.jsonl"


@pytest.mark.parametrize("method", ["band", "evidence"])
@pytest.mark.parametrize("choice", [{}, {"kind": "Refund"}, {"case": list(REFUNDS)}])
def test_accepted_cases_start_from_the_run_and_the_others_keep_their_history(history, choice, method):
    assert gate(run_of(CHANGED, day=7), method=method).verdict == "fail"
    assert set(accept(run_of(CHANGED, day=6), why="stricter policy", **choice).cases) == set(REFUNDS)
    verdict = gate(run_of(CHANGED, day=7), method=method)
    assert (verdict.verdict, verdict.coverage.compared) == ("pass", 40)
    assert {result.kind: result.baseline_trials for result in verdict.cases} == {"refund": 5, "order": 30}
    for kind in (REFUNDS, ORDERS):
        assert gate(run_of(CHANGED | dict.fromkeys(kind, "FFFFF"), day=7), method=method).verdict == "fail"


def test_accepting_twice_appends_one_line_and_changes_no_earlier_verdict(history):
    before = history.read_bytes()
    for _ in range(2):
        accept(run_of(CHANGED, day=6), why="stricter policy")
    assert history.read_bytes().startswith(before)
    assert len(read_history(history).acceptances) == len(history.read_bytes().splitlines()) - 6 == 1
    assert gate(run_of(CHANGED, day=5.5)).verdict == "fail"


@pytest.mark.parametrize(
    ("results", "fields"),
    [
        (ORDERS, {"skipped": tuple(REFUNDS)}),
        (ORDERS | dict.fromkeys(REFUNDS, "FFFFF"), {"edited": list(REFUNDS)}),
    ],
)
def test_intended_skips_and_edits_can_be_accepted(history, results, fields):
    assert gate(run_of(results, day=7, **fields)).reasons == ("coverage",)
    accept(run_of(results, day=6, **fields), why="refunds are retired")
    assert gate(run_of(results, day=7, **fields)).verdict == "pass"


def test_a_fall_in_a_score_can_be_accepted(folder):
    dice, declared = random.Random(1), {"scores": {"tone": Score(range=(1, 5))}}
    gate_all([scored_run(ratings(dice), day=day) for day in range(6)], record=True, **declared)
    first, second = (scored_run(ratings(dice, fallen=("refunds",)), day=day) for day in (6, 7))
    assert gate(second, **declared).reasons == ("score",)
    assert accept(first, why="terser", **declared).cases[0].startswith("refunds")
    assert gate(second, **declared).verdict == "pass"


@pytest.mark.parametrize(
    ("run", "options", "said"),
    [
        (run_of(CHANGED, day=6), {"kind": "refunds"}, "Did you mean 'refund'"),
        (run_of(CHANGED, day=6), {"case": "refund-1"}, "is no case"),
        (run_of(CHANGED, day=6), {"why": " "}, "needs a reason"),
        (run_of(REFUNDS | ORDERS, day=6), {}, "singles out no cases"),
        (run_of(CHANGED, day=6, model="m2"), {"kind": "refund"}, "no nights of 'm2'"),
        (run_of(CHANGED, day=40_000), {"kind": "refund"}, "in the future"),
        (run_of(ORDERS | dict.fromkeys(REFUNDS, "EEEEE"), day=6), {"kind": "refund"}, "missing evidence"),
    ],
)
def test_what_cannot_be_accepted_leaves_the_history_alone(history, run, options, said):
    before = history.read_bytes()
    with pytest.raises(EvalkitError, match=said):
        accept(run, **{"why": "intended"} | options)
    assert history.read_bytes() == before


def test_the_command_says_what_it_accepted_and_what_the_verdict_becomes(history, cli):
    write_run(run_of(CHANGED, day=6), history.with_name("pr.jsonl"))
    result = cli(
        "accept", "history/pr.jsonl", "--why", "policy", "--kind", "refund", "--case", "order-00", "--json"
    )
    assert (result.code, len(result.json["cases"]), result.json["verdict"]) == (0, 11, "pass")
    assert "Accepted 10 cases" in cli("accept", "history/pr.jsonl", "--why", "policy").out


def test_accepted_cases_start_from_the_run_though_the_last_night_lacked_them(history):
    gate(run_of(ORDERS, day=5.5), record=True)
    accept(run_of(CHANGED, day=6), why="stricter policy", kind="refund")
    assert gate(run_of(CHANGED, day=7)).new_cases == []
    assert gate(run_of(CHANGED | dict.fromkeys(REFUNDS, "FFFFF"), day=7)).verdict == "fail"
