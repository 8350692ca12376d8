from dataclasses import replace
from random import Random

import numpy as np
import pytest
from scipy import stats

from evalkit import EvalkitError, Score, candidates_frame, cases_frame, compare, compare_all, stats as measure
from evalkit.estimates.gaps import score_gap
from evalkit.reporting.summaries.comparison import comparison_json
from evalkit.reporting.summaries.shortlist import shortlist_summary
from evalkit.reporting.summaries.stats import stats_json, stats_summary
from tests.analysis.scenes import text_of
from tests.builders import run_of, spread
from tests.scored import ratings, scored_run

pytestmark = pytest.mark.usefixtures("folder")
TONE = ["tone=1..5"]


def rated(model, *, outcome=None, costs=None, **options):
    return scored_run(ratings(Random(model), **options), model=model, outcome=outcome, costs=costs)


def test_a_scores_mean_has_the_t_interval_over_cases_and_leaves_out_what_is_off_range():
    run = scored_run({"a": [2, 4], "b": [3.5, 9], "c": [4, None], "d": [3, 3]})
    found = stats_json(measure(run, scores=TONE))
    means = [3, 3.5, 4, 3]
    assert (found["rate"], found["ungraded"], found["scores"]["tone"]["off_range"]) == (None, [], 1)
    assert found["scores"]["tone"]["mean"] == np.mean(means)
    assert found["scores"]["tone"]["interval"] == pytest.approx(
        stats.ttest_1samp(means, 0).confidence_interval()
    )
    assert "No trial was graded" not in text_of(stats_summary(measure(run)))


def test_cases_that_all_agree_do_not_give_an_interval_of_no_width():
    low, high = measure(scored_run({case: [5] for case in "abcdef"}), scores=TONE).scores["tone"].interval
    assert 1 < low < 4.5 < high == 5


def test_the_gap_is_the_paired_t_interval_at_the_candidates_level():
    a, b = np.random.default_rng(0).normal(size=(2, 1, 30))
    for candidates in (1, 4):
        expected = stats.ttest_rel(b[0], a[0]).confidence_interval(1 - 0.05 / candidates)
        assert score_gap(a, b, candidates).interval == pytest.approx(expected)


def test_days_that_differ_seldom_pass_for_a_gap():
    rng = np.random.default_rng(1)
    sides = rng.normal(0, 0.1, (200, 2, 3, 1)) + rng.normal(0, 0.3, (200, 2, 3, 60))
    assert np.mean([score_gap(a, b).p_value < 0.05 for a, b in sides]) <= 0.08


def test_three_cases_that_moved_alike_prove_nothing():
    assert score_gap(np.full((1, 3), 5), np.full((1, 3), 4)).p_value > 0.05


def test_scores_alone_are_compared_and_a_worse_model_gets_no_adoption_command():
    found = comparison_json(compare(rated("old"), rated("new", fallen=("refunds", "orders"), to=3)))
    assert (found["verdict"], found["rate_a"], found["difference"], found["adopt"]) == (
        "worse",
        None,
        None,
        [],
    )
    assert found["scores"]["tone"]["difference"] == pytest.approx(-0.95, abs=0.1)
    assert found["headline"].startswith("Worse: new is worse than old in tone")


def test_a_model_that_keeps_its_rate_and_loses_a_declared_score_is_worse():
    a, b = rated("old", outcome="pass"), rated("new", outcome="pass", fallen=("refunds", "orders"), to=3)
    declared = compare(a, b, scores=TONE)
    assert (declared.verdict, declared.is_worse, compare(a, b).is_worse) == ("undecided", True, False)
    assert "Worse by score: tone." in comparison_json(declared)["headline"]
    assert (
        compare(a, b, scores={"tone": Score(range=(1, 5), better="lower")}).scores["tone"].verdict == "better"
    )


def test_scores_on_two_ranges_are_not_compared():
    a, b = (scored_run({"a": [3]}, scores={"tone": Score(range=(1, top))}) for top in (5, 10))
    with pytest.raises(EvalkitError, match=r"no score on one range \(tone\)"):
        compare(a, b)


def test_costs_are_compared_and_held_to_a_budget():
    a, b = rated("old", costs=lambda _: (0.01, 1.0)), rated("new", costs=lambda _: (0.03, 1.0))
    found = comparison_json(compare(a, b, budgets={"cost": 0.5}))
    assert [
        found["costs"]["cost"][key] for key in ("mean", "baseline_mean", "change", "budget")
    ] == pytest.approx([0.03, 0.01, 2, 0.5])
    assert "Over budget: cost." in found["headline"]


def test_more_candidates_widen_each_interval_and_only_those_not_worse_are_offered():
    a, *others = (run_of(spread(passes), model=f"m{passes}") for passes in (180, 178, 100, 198))
    shortlist, alone = compare_all(a, others), compare(a, others[0])
    assert shortlist.comparisons[0].plausible[0] < alone.plausible[0]
    assert shortlist.comparisons[2].p_value == pytest.approx(3 * compare(a, others[2]).p_value)
    assert [one.verdict for one in shortlist.standings] == [None, "undecided", "worse", "better"]
    text = text_of(shortlist_summary(shortlist))
    assert "--model m198" in text
    assert "--model m100" not in text


def test_sides_of_one_model_are_told_apart():
    comparison = compare(run_of(spread(180), day=1), run_of(spread(180), day=2))
    assert (comparison.a.name, comparison.b.name) == ("m1 (day-1)", "m1 (day-2)")


def test_a_score_or_a_budget_that_one_side_lacks_on_some_cases_is_warned_of():
    values = ratings(Random(0))
    blank = {case: [None] * 5 for case in values if case.startswith("chat")}
    old = scored_run(values, outcome="pass", costs=lambda _: (0.01, 1))
    new = scored_run(
        values | blank, outcome="pass", day=1, costs=lambda c: (0.01 if c == "chat-0" else None, 1)
    )
    said = comparison_json(compare(old, new, scores=TONE, budgets={"cost": 0.25}))
    assert said["warnings"] == (
        "Measured on one side only, so not compared: tone on 5 cases, cost on 19 cases.",
    )


def scored_at(model, **means):
    rng = Random(model)
    run = scored_run({f"case-{row}": [0] for row in range(30)}, model=model)
    scores = ({name: rng.gauss(mean, 0.1) for name, mean in means.items()} for _ in run.trials)
    return replace(run, trials=tuple(replace(t, scores=s) for t, s in zip(run.trials, scores, strict=True)))


def test_where_lower_is_better_the_lowest_leads_and_is_set_against_the_runner_up():
    a, *others = (
        scored_at(name, toxic=mean) for name, mean in {"old": 3, "low": 2, "high": 4, "least": 1}.items()
    )
    found = compare_all(a, others, scores={"toxic": Score(range=(0, 5), better="lower")})
    assert list(candidates_frame(found).sort_values("rank")["model"]) == ["least", "low", "old", "high"]
    assert (found.leaders.a.name, found.leaders.b.name, found.leaders.verdict) == ("low", "least", "better")
    assert "least leads, and low is the runner-up. The gap between them is clear" in text_of(
        shortlist_summary(found)
    )
    cases = cases_frame(found.comparisons[1])
    assert (set(cases["status"]), set(cases["moved"])) == ({"rose"}, {"worse"})
    assert len(comparison_json(found.comparisons[1])["worse_cases"]) == 30


def test_a_candidate_that_is_worse_beside_a_higher_score_shows_the_score_that_decided():
    a, *others = (
        scored_at(name, tone=tone, facts=facts)
        for name, tone, facts in [("old", 3, 4), ("warm", 4, 4), ("warmer", 4.5, 4), ("wrong", 4, 2)]
    )
    (table,) = shortlist_summary(compare_all(a, others, scores=["tone=1..5", "facts=1..5"])).tables
    assert (table.header[1], table.rows[-1][0], table.rows[-1][-1]) == (
        "tone",
        "wrong",
        "worse: facts 4.0 to 2.0",
    )
