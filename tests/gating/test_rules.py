"""When a run is inconclusive."""

from dataclasses import replace

import pytest

from evalkit.core.history import History, Restart
from evalkit.core.runs import Setup
from evalkit.reporting.summaries.verdict import verdict_summary
from evalkit.reporting.summaries.verdicts import verdict_text
from evalkit.results.history_file import extended
from tests.builders import history_of, judge, run_of, spread, steady, thresholds

USUAL = spread(180)


@pytest.mark.parametrize(("errors", "reasons"), [(10, ()), (11, ("errors",))])
def test_errors_must_exceed_their_share(errors, reasons):
    run = run_of({"a": "P" * (90 - errors) + "F" * 10 + "E" * errors})
    assert judge(run, History(), thresholds(floor=0.5)).reasons == reasons


@pytest.mark.parametrize(
    ("run", "reason"),
    [
        (run_of(dict.fromkeys(USUAL, "FFFEE"), day=5), "errors"),
        (run_of(spread(20), day=5, finished=False), "incomplete"),
        (run_of(USUAL | {"key": "EEEEE"}, day=5, critical=["key"]), "errors"),
    ],
)
def test_a_run_that_is_missing_evidence_has_no_rate_judged(run, reason):
    verdict = judge(run, steady(USUAL), thresholds(floor=0.75))
    assert (verdict.verdict, verdict.reasons, verdict.exit_code) == ("inconclusive", (reason,), 2)


def test_a_run_with_no_graded_trial_never_passes():
    assert judge(run_of({"a": "EE"}), History(), thresholds(floor=0, max_error_share=1)).reasons == (
        "errors",
    )


@pytest.mark.parametrize(("day", "days", "reasons"), [(11, 7, ()), (12, 7, ("stale",)), (400, 0, ())])
def test_an_old_history_is_stale_unless_the_check_is_off(day, days, reasons):
    assert (
        judge(run_of(USUAL, day=day), steady(USUAL), thresholds(max_history_age_days=days)).reasons == reasons
    )


@pytest.mark.parametrize("change", [{"model": "m2", "served": "m2"}, {"served": "m1-october"}])
def test_a_new_snapshot_is_declined_unless_a_baseline_is_named(change):
    run, history = run_of(spread(160), day=5, **change), steady(USUAL, served="m1-june")
    assert judge(run, history, thresholds(floor=0.5)).reasons == ("new-snapshot",)
    assert judge(run, history, thresholds(floor=0.5), baseline_model="m1", method="band").reasons == ("band",)


def test_with_neither_floor_nor_band_there_is_no_baseline():
    assert judge(run_of(USUAL, day=2), steady(USUAL, 2), thresholds()).reasons == ("no-baseline",)


@pytest.mark.parametrize("run", [run_of(spread(100), day=50), run_of(spread(100), day=5, model="m2")])
def test_a_run_under_the_floor_fails_whatever_its_history(run):
    verdict = judge(run, steady(USUAL), thresholds(floor=0.75))
    assert (verdict.verdict, verdict.reasons[0]) == ("fail", "floor")


@pytest.mark.parametrize(
    "run", [run_of(USUAL, day=50), run_of(USUAL, day=5, model="m2"), run_of(USUAL, day=1)]
)
def test_a_run_being_recorded_is_not_declined_for_its_history(run):
    assert judge(run, steady(USUAL), thresholds(), recording=True).verdict == "pass"


def words(verdict):
    return " ".join(verdict_text(verdict).split())


@pytest.mark.parametrize(
    ("run", "history", "said"),
    [
        (run_of(USUAL, day=-9), steady(USUAL), "before 5 nights of its history"),
        (
            run_of(USUAL, day=6, served="october"),
            history_of(run_of(USUAL, day=5, served="october"), history=steady(USUAL, served="june")),
            "change of model",
        ),
        (
            run_of(USUAL, day=6),
            extended(steady(USUAL), [Restart(time=run_of({}, day=4).time, model="m1", reason="x")]),
            "a restart",
        ),
        (run_of(spread(180, kind="other"), day=5), steady(USUAL), "does not know them"),
    ],
)
def test_a_floor_does_not_stand_in_for_a_baseline_that_was_lost(run, history, said):
    verdict = judge(run, history, thresholds(floor=0.5))
    assert verdict.reasons == ("no-baseline",)
    assert said in words(verdict)


def test_a_floor_alone_passes_a_new_project_and_says_so_in_the_first_line():
    verdict = judge(run_of(USUAL, day=2), steady(USUAL, 2), thresholds(floor=0.5))
    assert verdict.verdict == "pass"
    assert "on the floor alone" in verdict_text(verdict).splitlines()[0]


def test_a_night_with_no_baseline_is_recorded_and_not_judged():
    verdict = judge(run_of(USUAL | {"dead-1": "FFFFF"}), History(), thresholds(), recording=True)
    assert verdict.exit_code == 0
    assert verdict_summary(verdict).headline.startswith("Recorded, not judged")
    assert "Pass" not in verdict_text(verdict)


@pytest.mark.parametrize("part", ["threshold", "scorer", "judge"])
@pytest.mark.parametrize("results", [USUAL, spread(100)])
def test_a_changed_yardstick_is_not_a_changed_agent(part, results):
    history = steady(USUAL, graded_by={part: "old"})
    verdict = judge(run_of(results, day=5, graded_by={part: "new"}), history, thresholds())
    assert verdict.reasons == ("new-grader",)
    assert f"The {part} was old, and is new." in words(verdict)


def test_nights_that_do_not_say_how_they_were_graded_go_with_the_next_one_that_does():
    old, new = {"judge": "old"}, {"judge": "new"}
    history = history_of(run_of(USUAL, day=5, graded_by=old), history=steady(USUAL))
    assert len(judge(run_of(USUAL, day=6, graded_by=old), history, thresholds()).baseline_nights) == 6
    assert judge(run_of(USUAL, day=6, graded_by=new), history, thresholds()).reasons == ("new-grader",)


def test_three_nights_of_a_new_grader_are_a_baseline():
    new = {"judge": "new"}
    nights = (run_of(spread(100), day=day, graded_by=new) for day in (5, 6, 7))
    history = history_of(*nights, history=steady(USUAL, graded_by={"judge": "old"}))
    assert {night.verdict for night in history.nights} == {"pass"}
    verdict = judge(run_of(spread(100), day=8, graded_by=new), history, thresholds())
    assert (verdict.verdict, len(verdict.baseline_nights)) == ("pass", 3)


def test_the_users_own_grader_is_listed_first_among_the_changes_and_evalkits_version_last():
    history = steady(USUAL, graded_by={"grader g:f": "a"}, setup=Setup(provider="stub", system="old"))
    history = replace(history, nights=tuple(replace(night, version="0.0") for night in history.nights))
    run = run_of(
        spread(100), day=5, graded_by={"grader g:f": "b"}, setup=Setup(provider="stub", system="new")
    )
    verdict = judge(run, history, thresholds())
    assert verdict.verdict == "fail"
    assert [change.what for change in verdict.changes] == ["grader g:f", "prompt", "evalkit version"]
    assert "the grading has changed too" in verdict_summary(verdict).headline
    assert "evalkit regrade" in verdict_summary(verdict).next_steps[0]


def test_the_headline_names_a_critical_case_that_was_never_graded():
    run = run_of(USUAL | {"key": "EEEEE"}, critical=["key"])
    headline = verdict_summary(judge(run, History(), thresholds(floor=0.5))).headline
    assert headline == "Inconclusive: the critical case key had no graded trial."


@pytest.mark.parametrize(("floor", "said"), [(0.85, True), (0.8, False), (0.95, False)])
def test_errors_that_could_put_the_rate_on_either_side_of_the_floor_are_said_to(floor, said):
    run = run_of({f"c{row}": letter for row, letter in enumerate("PPPPPPPPFE")})
    assert ("80% to 90%" in words(judge(run, History(), thresholds(floor=floor)))) is said


@pytest.mark.parametrize("method", ["band", "evidence"])
def test_errors_that_gather_on_one_case_do_not_hide_the_fall_of_others(method):
    erring = {"case-39": "EEEEE"}
    history = steady(USUAL)
    assert judge(run_of(USUAL | erring, day=5), history, thresholds(), method=method).reasons == ("errors",)
    assert judge(run_of(spread(90) | erring, day=5), history, thresholds(), method=method).reasons == (
        method,
    )
