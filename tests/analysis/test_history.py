from dataclasses import replace
from datetime import timedelta

import pytest

import evalkit
from evalkit.core.history import Acceptance, Exclusion, Restart
from evalkit.core.runs import Setup
from evalkit.results.run_file import write_run
from tests.analysis.scenes import review, said
from tests.builders import FIRST_NIGHT, history_of, run_of, spread


def unedited(*nights):
    setup = Setup(provider="python", commit="c1", edits={})
    return [run_of(night, day=day, setup=setup) for day, night in enumerate(nights)]


def suite(refund_passes=40):
    return spread(refund_passes, cases=8, kind="refund") | spread(150, cases=32, kind="other")


def test_an_empty_history_has_nothing_to_show():
    found = review()
    assert (found.model, found.drift, found.regressions, found.events) == (None, None, (), ())


def test_a_slide_that_the_gate_passes_every_night_is_flagged():
    found = review(*(spread(180 - day * 2 // 7) for day in range(28)))
    assert {night.verdict for night in found.nights} == {"pass"}
    assert found.drift.flagged
    assert found.drift.per_week == pytest.approx(-0.01, abs=0.001)


def test_hard_cases_that_join_the_suite_are_no_drift_and_no_regression():
    harder = suite() | spread(5, cases=10, kind="hard")
    found = review(*[suite()] * 10, *[harder] * 10)
    assert (found.drift.flagged, found.regressions) == (False, ())


def test_a_regression_is_dated_and_shows_what_changed_that_night():
    runs = [
        run_of(suite(40 if day < 8 else 20), day=day, setup=Setup(provider="python", system=f"v{day // 8}"))
        for day in range(12)
    ]
    (kind,) = [found for found in review(*runs).regressions if found.scope == "kind"]
    assert (kind.name, kind.since.run, kind.nights) == ("refund", "day-8", 4)
    assert (kind.rate_before, kind.rate_after) == pytest.approx((1, 0.5))
    assert [change.what for change in kind.changes] == ["prompt"]


def test_a_restart_accepts_the_fall_before_it():
    restart = Restart(time=FIRST_NIGHT + timedelta(days=8), model="m1", reason="stricter grading")
    found = review(*[suite()] * 8, *[suite(20)] * 4, restarts=(restart,))
    assert (found.regressions, len(found.tracked)) == ((), 4)
    assert [(event.what, event.night.run) for event in found.events] == [("restart", "day-8")]


def test_outages_and_excluded_nights_are_events_and_are_not_tracked():
    exclusion = Exclusion(time=FIRST_NIGHT, model="m1", run="day-0", reason="bad deploy")
    found = review({"a": "FF"}, {"a": "PE"}, {"a": "PP"}, exclusions=(exclusion,))
    assert [night.run for night in found.tracked] == ["day-2"]
    details = [(event.what, event.detail) for event in found.events]
    assert details == [("exclusion", "bad deploy"), ("outage", "1 error in 2 trials")]


def test_a_new_model_and_a_moved_alias_are_both_snapshot_events():
    names = [("m1", "s1"), ("m1", "s2"), ("m2", None), ("m1", "s2")]
    found = review(*(run_of({"a": "P"}, day=d, model=m, served=s) for d, (m, s) in enumerate(names)))
    assert [event.detail for event in found.events] == ["s1 to s2, both served as m1", "m1 to m2"]
    assert [night.run for night in found.tracked] == ["day-1", "day-3"]


def test_flaky_cases_and_those_that_never_pass_are_named():
    found = review(*({"good": "PP", "dead": "FF", "flaky": flaky} for flaky in ("PP", "FF", "PF", "PP")))
    assert [(record.case, record.passes, record.graded) for record in found.flaky] == [("flaky", 5, 8)]
    assert [record.case for record in found.never_pass] == ["dead"]


def test_a_case_that_broke_is_a_regression_and_not_flaky():
    found = review(*unedited(*[{"a": "PPPPP", "b": "PPPPP"}] * 8, *[{"a": "PPPPP", "b": "FFFFF"}] * 4))
    assert ([one.name for one in found.regressions if one.scope == "case"], found.flaky) == (["b"], ())


def test_an_outage_does_not_end_a_spell_of_failed_nights():
    outage = dict.fromkeys(suite(), "EEEEE")
    (spell,) = review(*[suite()] * 10, suite(10), outage, suite(0), suite()).red_spells
    assert ([night.run for night in spell.nights], spell.ended_by.run) == (["day-10", "day-12"], "day-13")


def test_an_unknown_model_is_refused_with_the_nearest():
    with pytest.raises(evalkit.EvalkitError, match="Did you mean 'model-a'"):
        review(run_of({"a": "P"}, model="model-a"), model="model-b")


def test_a_case_that_broke_too_lately_to_be_a_regression_is_not_called_flaky_either():
    found = review(*[{"a": "P", "b": "P"}] * 3, *[{"a": "P", "b": "F"}] * 2)
    assert (found.regressions, found.flaky) == ((), ())


def test_accepted_cases_start_afresh_and_the_others_keep_their_regressions():
    nights = [dict.fromkeys("abc", "PPPPP")] * 8 + [{"a": "PPPPP", "b": "FFFFF", "c": "FFFFF"}] * 4
    accepted = Acceptance(
        time=FIRST_NIGHT + timedelta(days=8), model="m1", run="day-8", reason="new policy", cases=("b",)
    )
    found = review(*unedited(*nights), acceptances=(accepted,))
    assert [one.name for one in found.regressions if one.scope == "case"] == ["c"]
    (event,) = found.events
    assert event.night.run == "day-8"
    assert "Accepted: new policy (1 case: b)" in said(found)["text"]


def test_nights_lost_to_a_case_that_never_answers_are_no_outage_and_a_real_one_still_is():
    usual = {"a": "PPPPP", "b": "PPPPP", "huge": "EEEEE"}
    found = review(usual, dict.fromkeys(usual, "EEEEE"), usual, usual)
    assert found.always_err == ("huge",)
    assert [event.what for event in found.events] == ["errors", "outage", "errors", "errors"]
    assert "rerunning will not help" in said(found)["next_steps"][0]


def test_a_case_that_once_answered_has_not_always_erred():
    assert review({"a": "P", "b": "P"}, *[{"a": "P", "b": "E"}] * 3).always_err == ()


def test_a_stricter_threshold_is_an_event_and_no_regression():
    runs = [
        run_of(suite(40 if day < 8 else 10), day=day, graded_by={"threshold": "0.5" if day < 8 else "0.8"})
        for day in range(12)
    ]
    found = review(*runs)
    assert (found.regressions, len(found.tracked)) == ((), 4)
    assert [(event.what, event.detail) for event in found.events] == [("grader", "threshold 0.5 to 0.8")]


@pytest.mark.parametrize(("smoke_nights", "still_listed"), [(1, True), (7, True), (8, False)])
def test_nights_of_a_few_cases_hide_no_regression_until_they_are_the_suite(smoke_nights, still_listed):
    smoke = spread(25, cases=5, kind="other")
    found = review(*[suite()] * 8, *[suite(5)] * 4, *[smoke] * smoke_nights)
    assert ("refund" in [one.name for one in found.regressions]) == still_listed
    assert ("refund" in " ".join(said(found)["causes"])) == still_listed


def edited_on(day_of_edit, before, after, nights=16, **edit):
    setups = Setup(provider="python", commit="a" * 40, edits={}, temperature=0, system="Refund in 30 days.")
    setups = setups, replace(setups, commit="b" * 40, **edit)
    return [
        run_of((before, after)[day >= day_of_edit], day=day, setup=setups[day >= day_of_edit])
        for day in range(nights)
    ]


COLD = spread(200) | spread(0, cases=6, kind="hard")
FLIPPED = COLD | {"case-00": "FFFFF"}


def test_a_case_that_an_edit_flipped_is_named_as_borderline_and_is_no_regression_or_drift():
    found = said(review(*edited_on(8, COLD, FLIPPED)))
    assert (found["condition"], found["regressions"], found["drift"]["flagged"]) == ("steady", [], False)
    assert found["headline"].endswith("Borderline: case-00.")
    assert "case-00 (40/40 to 0/40)" in found["causes"][0]


def test_a_fall_that_the_gate_failed_on_its_night_is_not_called_borderline():
    runs = edited_on(8, COLD, FLIPPED)
    crashed = (
        replace(one, reason="crashed: KeyError") if one.case == "case-00" else one for one in runs[8].trials
    )
    runs[8] = replace(runs[8], trials=tuple(crashed))
    found = review(*runs)
    assert found.nights[8].reasons == ("evidence",)
    assert "case-00" in [one.name for one in found.regressions]


def test_the_same_fall_is_a_regression_with_no_edit_or_under_strict():
    strict = review(*edited_on(8, COLD, FLIPPED), config=evalkit.Config(strict=True))
    for found in (review(*unedited(*[COLD] * 8, *[FLIPPED] * 8)), strict):
        assert ("case-00" in [one.name for one in found.regressions], said(found)["condition"]) == (
            True,
            "bad",
        )


def test_a_rise_is_at_the_top_with_the_settings_values_and_the_commit():
    found = said(review(*edited_on(8, suite(10), suite(), temperature=1)))
    assert found["headline"] == "Improved: the suite as a whole, the 'refund' cases."
    assert found["causes"][0].startswith("From day-8 (2026-03-09), the pass rate rose")
    assert f"temperature 0 to 1; commit {'a' * 12} to {'b' * 12}" in found["causes"][0]


def test_the_prompts_edit_is_quoted_where_the_runs_are_still_there(folder):
    runs = edited_on(4, suite(), suite(5), nights=8, system="Refund in 90 days.")
    assert "an edit to the prompt" in said(review(*runs))["causes"][0]
    for run in runs:
        write_run(run, folder / "runs" / "m1" / f"{run.name}.jsonl")
    found = review(*runs, path=folder / "history" / "main.jsonl")
    assert 'prompt text "Refund in 30 days." to "Refund in 90 days."' in said(found)["causes"][0]
    assert evalkit.changes_frame(found)[["since", "after"]].values[0].tolist() == [
        "day-4",
        "Refund in 90 days.",
    ]


def published(shared_data, table, model):
    runs = evalkit.import_results(shared_data / "trials" / table)
    history = history_of(*runs, method="band", max_error_share=0.2)
    return evalkit.review_history(history, config=evalkit.Config(), model=model)


def test_a_review_of_one_model_holds_that_models_nights_alone(shared_data):
    nights = evalkit.nights_frame(published(shared_data, "holmesgpt_runs.csv", "gpt-4.1"))
    assert (len(nights), set(nights["model"]), set(nights["verdict"])) == (5, {"gpt-4.1"}, {"pass"})


@pytest.mark.parametrize("model", ["gpt5-mini", "gemini-2-5-flash"])
def test_two_broken_releases_are_a_fall_that_ended_and_not_flakiness(shared_data, model):
    found = published(shared_data, "ailang.csv", model)
    (fall,) = [move for move in found.moves if move.is_worse and move.scope == "kind"]
    assert (fall.name, fall.since.run, fall.until.run) == ("ailang", "v0.3.10", "v0.3.12")
    assert said(found)["headline"].startswith("Broke and recovered")
    assert len(found.flaky) <= 1  # one case also missed on a sound release
    assert all(record.nights <= 4 for record in found.flaky)


def test_a_history_that_opens_with_broken_releases_is_a_rise_and_not_flakiness(shared_data):
    found = published(shared_data, "ailang.csv", "gpt5")
    assert said(found)["headline"].startswith("Improved")
    assert "ailang" not in {record.kind for record in found.flaky}


@pytest.mark.parametrize("model", ["gemini-3", "gpt-5.2", "sonnet-4.5"])
def test_a_polite_prefix_on_a_hosted_model_is_no_regression(shared_data, model):
    runs = evalkit.import_results(shared_data / "trials" / "politeness.csv")
    tones = {run.name: run for run in runs if run.model == model}
    nights = [
        replace(
            tones["neutral" if day < 6 else "polite"], name=f"day-{day}", time=FIRST_NIGHT + timedelta(day)
        )
        for day in range(10)
    ]
    found = review(*nights)
    assert any(move.is_worse for move in found.moves)
    assert found.regressions == ()
