from pathlib import Path

import pytest

import evalkit
from tests.builders import run_of, spread

HISTORY = Path("history/main.jsonl")


def record(*nights, method=None):
    runs = [run_of(results, day=day) for day, results in enumerate(nights)]
    evalkit.gate_all(runs, record=True, method=method)


@pytest.fixture
def bad_night(folder):
    record(*[spread(190)] * 5, spread(100), method="band")


def test_with_no_history_yet_it_says_how_to_get_one(cli, folder):
    result = cli("history")
    assert (result.code, cli("history", "--json").json["nights"]) == (0, [])
    assert "evalkit baseline" in result.out


def test_a_mistyped_history_is_not_taken_for_an_empty_one(cli, folder):
    result = cli("history", "--history", "mian.jsonl")
    assert result.code == 3
    assert "mian.jsonl: no such file" in result.err


def test_it_lists_each_night_with_its_counts_and_verdict_and_exits_0_on_a_red_one(cli, bad_night):
    result = cli("history")
    (line,) = [line for line in result.out.splitlines() if line.startswith("  2026-03-06")]
    assert line.split()[2:] == ["day-5", "50.0%", "(100/200)", "0", "91.6%", "fail", "(band)"]
    assert result.code == 0
    assert "Failing: since day-5" in result.out


def test_an_excluded_night_is_one_appended_line_and_no_longer_counts(cli, bad_night):
    before = HISTORY.read_text()
    assert cli("history", "--exclude", "day-5", "--why", "staging was down").code == 0
    assert HISTORY.read_text().removeprefix(before).count("\n") == 1
    found = cli("history", "--json").json
    assert [night["run"] for night in found["nights"] if night["excluded"]] == ["day-5"]
    assert (found["condition"], found["regressions"]) == ("unknown", [])


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--exclude", "day-5"], "--why needs a reason"),
        (["--why", "down"], "Add --exclude"),
        (["--exclude", "day5", "--why", "down"], "Did you mean 'day-5'"),
        (["--exclude", "day-5", "--why", "down", "--notebook", "mine.ipynb"], "Add --report"),
    ],
)
def test_a_bad_exclusion_is_refused_and_leaves_the_history_untouched(cli, bad_night, flags, cause):
    before = HISTORY.read_bytes()
    result = cli("history", *flags)
    assert (result.code, HISTORY.read_bytes()) == (3, before)
    assert cause in result.err


def test_drift_is_in_the_headline_and_the_json(cli, folder):
    record(*(spread(180 - day * 2 // 7) for day in range(28)))
    found = cli("history", "--json").json
    assert found["headline"].startswith("Drifting")
    assert (found["condition"], found["drift"]["flagged"], found["drift"]["nights"]) == ("bad", True, 28)


def test_cases_that_fell_with_their_kind_do_not_crowd_out_one_that_fell_alone(cli, folder):
    def night(refunds, lone):
        return spread(refunds, cases=8, kind="refund") | spread(100, cases=20) | {"lone-1": lone}

    record(*[night(40, "PPPPP")] * 8, *[night(40, "PFFFF")] * 4, *[night(0, "PFFFF")] * 4)
    text = " ".join(cli("history").out.split())
    assert "From day-12 (2026-03-13), the pass rate fell" in text
    assert "on the 'refund' cases fell from 100.0% (480/480) to 0.0% (0/160)" in text
    assert "lone-1 (40/40 to 8/40)" in text.partition("From day-8 (2026-03-09)")[2]
    assert "refund-0" not in text.partition("Regressed")[2]


def test_two_steady_weeks_are_called_steady(cli, folder):
    record(*(spread(180 + day % 3) for day in range(14)))
    assert "Steady: no drift" in cli("history").out


def test_a_limit_that_left_out_new_cases_is_explained(cli, folder):
    record(*[spread(190)] * 3, spread(190) | spread(0, cases=10, kind="new"), method="band")
    assert "a * was for the cases that had a history" in cli("history").out
