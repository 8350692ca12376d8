"""Which nights a run is read against, and how a changing suite is kept from moving the band."""

import random
from datetime import timedelta

import pytest

from evalkit.core.history import Exclusion, Restart
from evalkit.reporting.summaries.verdict import verdict_summary
from evalkit.results.history_file import extended
from tests.builders import FIRST_NIGHT, history_of, judge, run_of, spread, steady, thresholds

USUAL = spread(180)


def nights_read(history, day=10, **settings):
    return [
        night.run for night in judge(run_of(USUAL, day=day), history, thresholds(**settings)).baseline_nights
    ]


def test_the_baseline_is_the_newest_window_from_before_the_run():
    assert nights_read(steady(USUAL, 10), day=7, window=3) == ["day-4", "day-5", "day-6"]


def test_a_failed_night_enters_the_baseline_and_an_inconclusive_one_does_not():
    outage = dict.fromkeys(USUAL, "PPPEE")
    runs = run_of(spread(20), day=0), run_of(outage, day=1), run_of(USUAL, day=2, finished=False)
    history = history_of(*runs, floor=0.75)
    assert [night.verdict for night in history.nights] == ["fail", "inconclusive", "inconclusive"]
    assert nights_read(history) == ["day-0"]


def test_other_models_and_nights_that_share_no_case_stay_out():
    runs = run_of(USUAL, day=0), run_of(USUAL, day=1, model="m2"), run_of({"other": "PPP"}, day=2)
    assert nights_read(history_of(*runs)) == ["day-0"]


def test_a_restart_sets_earlier_nights_aside_for_later_runs_only():
    restart = Restart(time=FIRST_NIGHT + timedelta(days=3), model="m1", reason="new prompt")
    history = extended(steady(USUAL, 5), [restart])
    assert nights_read(history) == ["day-3", "day-4"]
    assert nights_read(history, day=2) == ["day-0", "day-1"]


def test_an_excluded_night_stays_out():
    history = extended(steady(USUAL, 3), [Exclusion(time=FIRST_NIGHT, model="m1", run="day-0", reason="bad")])
    assert nights_read(history) == ["day-1", "day-2"]


def test_new_and_edited_cases_count_for_the_floor_and_not_for_the_band():
    now = USUAL | {"case-39": "FFFFP", "hard-1": "FFFFF", "hard-2": "FFFFF", "hard-3": "FFFFF"}
    run, history = run_of(now, day=5, edited=["case-39"]), steady(USUAL)
    verdict = judge(run, history, thresholds())
    assert verdict.new_cases == ["case-39", "hard-1", "hard-2", "hard-3"]
    assert verdict.verdict == "pass"
    assert verdict.compared_rate == pytest.approx(175 / 195) == verdict.baseline.mean
    assert judge(run, history, thresholds(floor=0.85)).reasons == ("floor",)


def test_imported_cases_match_by_id_alone():
    run = run_of(USUAL, day=5, edited=USUAL, imported_from="csv")
    assert judge(run, steady(USUAL), thresholds()).new_cases == []


def test_hard_cases_that_joined_last_night_do_not_make_unchanged_runs_fail():
    dice = random.Random(7)
    known, hard = {f"case-{row}": 0.9 for row in range(40)}, {f"hard-{row}": 0.2 for row in range(5)}

    def drawn(rates):
        return {case: "".join(dice.choices("PF", [rate, 1 - rate], k=5)) for case, rate in rates.items()}

    alarms = {"before": 0, "after": 0}
    for _ in range(4):
        nights = [drawn(known) for _ in range(10)]
        before = history_of(*(run_of(night, day=day) for day, night in enumerate(nights[:9])))
        after = history_of(run_of(nights[9] | drawn(hard), day=9), history=before)
        for _ in range(10):
            now = drawn(known)
            alarms["before"] += judge(run_of(now, day=10), before, thresholds(), method="band").exit_code
            run = run_of(now | drawn(hard), day=10)
            alarms["after"] += judge(run, after, thresholds(), method="band").exit_code
    assert alarms["after"] <= alarms["before"] + 1


def test_nights_that_name_no_served_model_belong_to_the_next_that_does():
    unnamed = [run_of(USUAL, day=day) for day in range(5)]
    history = history_of(
        *unnamed, run_of(USUAL, day=5, served="old"), run_of(spread(120), day=6, served="new")
    )
    assert history.nights[-1].verdict == "pass"
    assert judge(run_of(spread(120), day=7, served="new"), history, thresholds()).reasons == ("no-baseline",)
    assert len(judge(run_of(USUAL, day=7, served="old"), history, thresholds()).baseline_nights) == 6


def test_nights_from_before_a_suite_had_a_judge_do_not_hide_that_the_judge_changed():
    own, judged = {"grader checks:brief": "abc"}, USUAL | spread(50, cases=10, kind="judged")
    early = [run_of(USUAL, day=day, graded_by=own) for day in range(3)]
    history = history_of(
        *early, *(run_of(judged, day=day, graded_by=own | {"judge": "a"}) for day in (3, 4, 5))
    )
    run = run_of(judged, day=6, graded_by=own | {"judge": "b"})
    assert judge(run, history, thresholds()).reasons == ("new-grader",)


def test_a_first_judge_is_told_how_to_keep_the_history():
    run = run_of(USUAL, day=5, edited=USUAL, graded_by={"judge": "a", "rubric": "abc"})
    verdict = judge(run, steady(USUAL), thresholds())
    assert verdict.reasons == ("no-baseline",)
    assert "evalkit regrade RUN" in verdict_summary(verdict).next_steps[0]
