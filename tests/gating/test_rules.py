"""When a run is inconclusive."""

import pytest

from evalkit.core.history import History
from tests.builders import judge, run_of, spread, steady, thresholds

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
    assert judge(run, history, thresholds(floor=0.5), baseline_model="m1").reasons == ("band",)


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
