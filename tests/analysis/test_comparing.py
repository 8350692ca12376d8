from dataclasses import replace

import pytest

import evalkit
from evalkit.core.runs import Setup
from tests.builders import run_of, spread


def compare(a, b, **b_fields):
    return evalkit.compare(run_of(a), run_of(b, model="m2", **b_fields), config=evalkit.Config())


def published(shared_data, table, a, b, run=None):
    runs = evalkit.import_results(shared_data / "trials" / f"{table}.csv", time="2025-01-01")
    sides = ([one for one in runs if one.model == model and run in (None, one.name)] for model in (a, b))
    return evalkit.compare(*sides, config=evalkit.Config())


def figures(comparison):
    return comparison.cases, *(round(x, 4) for x in (comparison.difference, *comparison.interval))


def test_cruxeval_comes_out_to_four_decimals(shared_data):
    found = published(
        shared_data, "cruxeval_output_gpt4", "gpt-4-0613_temp0.2", "gpt-4-turbo-2024-04-09_temp0.2"
    )
    assert figures(found) == (800, -0.0099, -0.0357, 0.0158)


def test_holmesgpt_comes_out_to_four_decimals(shared_data):
    models = "sonnet-4-20250514", "sonnet-4-5-20250929"
    found = published(shared_data, "holmesgpt_runs", *models, run="2025-09-30T15:37")
    assert figures(found) == (94, 0.0021, -0.0326, 0.0369)
    assert found.verdict == "undecided"


def test_llmdrift_comes_out_to_four_decimals_with_primes_worse_and_composites_better(shared_data):
    found = published(shared_data, "llmdrift", "gpt-4-0314", "gpt-4-0613")
    assert figures(found) == (1550, -0.3819, -0.4159, -0.3480)
    verdicts = {gap.kind: gap.verdict for gap in found.kinds}
    assert (found.verdict, found.rerun_interval) == ("worse", None)
    assert (verdicts["prime"], verdicts["composite"]) == ("worse", "better")


def test_opposite_moves_that_cancel_are_seen_by_kind():
    def suite(refund, track):
        return spread(refund, cases=8, kind="refund") | spread(track, cases=8, kind="track")

    found = compare(suite(40, 20), suite(20, 40))
    assert (found.verdict, found.difference) == ("undecided", 0)
    assert [(gap.kind, gap.verdict) for gap in found.kinds] == [("refund", "worse"), ("track", "better")]


def test_only_cases_that_both_sides_graded_unedited_are_compared_and_the_rest_are_listed():
    a = {"same": "PP", "gone": "FF", "changed": "PP", "down": "PP"}
    found = compare(a, {"same": "PF", "added": "FF", "changed": "FF", "down": "EE"}, edited=["changed"])
    assert (found.cases, found.rate_a, found.rate_b) == (1, 1, 0.5)
    left_out = found.only_in_a, found.only_in_b, found.edited, found.ungraded
    assert left_out == (("gone",), ("added",), ("changed",), ("down",))


def test_an_imported_case_matches_by_id_and_takes_its_input_from_the_other_side():
    found = compare({"a": "PP"}, {"a": "PF"}, edited=["a"], imported_from="csv")
    assert evalkit.cases_frame(found)["input"].tolist() == ["The question for a"]


def test_critical_cases_that_newly_fail_and_cases_that_collapse_are_picked_out():
    a = {"vital": "PPP", "shaky": "PPF", "broken": "PPP", "once": "P"}
    b = {"vital": "PPF", "shaky": "PPF", "broken": "FFF", "once": "F"}
    found = compare(a, b, critical=["vital", "shaky"])
    assert [move.case for move in found.newly_failing_critical] == ["vital"]
    assert [move.case for move in found.always_to_never] == ["broken"]


@pytest.mark.parametrize(("errors", "too_many"), [(1, False), (2, True)])
def test_a_side_is_flagged_only_over_the_error_share(errors, too_many):
    assert compare({"a": "P" * 10}, {"a": "E" * errors + "P" * (10 - errors)}).b.too_many_errors == too_many


def test_a_copy_of_a_run_is_not_a_rerun():
    run = run_of(spread(180))
    assert not evalkit.compare([run, replace(run)], run_of(spread(170), day=1)).day_to_day


def test_shards_are_one_run_and_not_reruns():
    shards = [run_of({case: "PPF"}, shard=(number, 2)) for number, case in enumerate("ab", 1)]
    found = evalkit.compare(shards, run_of({"a": "PPP", "b": "PPP"}, day=1))
    assert (found.cases, found.day_to_day) == (2, False)


def test_runs_with_different_prompts_on_one_side_are_noticed():
    runs = [run_of({"a": "PP"}, day=d, setup=Setup(provider="stub", system=p)) for d, p in enumerate("xyy")]
    found = evalkit.compare(runs[:2], runs[2])
    assert (found.a.mixed, found.b.mixed) == (("prompt",), ())


@pytest.mark.parametrize(
    ("b", "fields", "cause"),
    [
        ({"z": "P"}, {}, "share no case"),
        ({"a": "P"}, {"edited": ["a"]}, "another input"),
        ({"a": "E"}, {}, "no case has a graded trial"),
    ],
)
def test_sides_with_nothing_to_compare_are_refused_with_the_cause(b, fields, cause):
    with pytest.raises(evalkit.EvalkitError, match=cause):
        compare({"a": "P"}, b, **fields)
