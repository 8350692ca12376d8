import json
from random import Random

import pytest

import evalkit
from evalkit.core.runs import Price
from evalkit.core.scores import Score
from tests.analysis.scenes import review, said
from tests.builders import history_of, run_of
from tests.scored import priced, ratings, scored_run

TONE = {"tone": Score(range=(1, 5))}
IDS = [f"case-{row}" for row in range(20)]


def rated(nights, *, fall_at=None, **fields):
    rng = Random(0)
    fallen = [("",) if fall_at is not None and day >= fall_at else () for day in range(nights)]
    return [scored_run(ratings(rng, fallen=fallen[day]), day=day, **fields) for day in range(nights)]


def costing(day, cost, ids=IDS):
    return scored_run(
        {case: [None] * 3 for case in ids}, outcome="pass", day=day, costs=lambda case: (cost(case), 1.0)
    )


def test_a_declared_score_that_fell_is_dated_in_its_own_units():
    found = review(*rated(10, fall_at=6, scores=TONE))
    step = found.scores["tone"].step
    assert (step.since.run, step.after.mean, said(found)["condition"]) == ("day-6", 4, "bad")
    assert step.before.mean == pytest.approx(4.93, abs=0.05)
    assert said(found)["headline"].startswith("Worse: tone.")
    assert "From day-6 (2026-03-07), tone fell from 4.9 to 4.0" in said(found)["text"]


def test_an_undeclared_score_that_fell_is_named_and_no_more():
    found = review(*rated(10, fall_at=6, outcome="pass"))
    assert said(found)["condition"] == "changed"
    assert "tone fell" in said(found)["causes"][0]
    assert "Not declared" in said(found)["notes"][0]


def test_steady_nights_of_scores_alone_are_steady_and_show_no_rate():
    found = review(*rated(15, scores=TONE))
    assert (len(found.tracked), found.rates, said(found)["condition"]) == (15, (), "steady")
    assert "time run tone errors verdict" in said(found)["text"]
    tone = json.loads(json.dumps(said(found), allow_nan=False))["scores"]["tone"]
    assert (tone["declared"], tone["step"], len(tone["nights"])) == (True, None, 15)
    assert not tone["drift"]["flagged"]


@pytest.mark.parametrize(("better", "is_worse"), [("lower", True), ("higher", False)])
def test_a_slide_is_flagged_only_in_the_bad_direction(better, is_worse):
    rng, declared = Random(0), {"tone": Score(range=(0, 10), better=better)}
    runs = [
        scored_run({case: [rng.gauss(3 + day / 100, 0.1)] for case in IDS}, day=day, scores=declared)
        for day in range(21)
    ]
    track = review(*runs).scores["tone"]
    assert track.drift.flagged == is_worse
    assert track.drift.interval[0] < 0.2 < track.drift.interval[1]


def test_nights_without_the_score_and_values_off_its_range_are_left_out():
    before = [run_of(dict.fromkeys(IDS, "P"), day=day) for day in range(2)]
    after = scored_run({case: [4, 99] for case in IDS}, outcome="pass", day=2, scores=TONE)
    assert review(*[*before, after]).scores["tone"].means == (None, None, 4)


def test_a_cost_that_doubled_is_named_with_its_night():
    found = review(
        *[costing(day, lambda _, day=day: (0.01 if day < 5 else 0.02) + day % 2 * 1e-4) for day in range(8)]
    )
    assert (found.costs["cost"].step.since.run, found.costs["latency"].is_worse) == ("day-5", False)
    assert "From day-5 (2026-03-06), cost rose by 100%, from $0.0100 to $0.0201" in said(found)["causes"][0]
    assert said(found)["headline"] == "Dearer: cost."
    assert "Nothing to do" not in said(found)["text"]


def test_dear_cases_that_join_the_suite_are_no_rise_in_cost():
    def cost(case):
        return 1.0 if case == "dear" else 0.01

    track = review(*[costing(day, cost, IDS + ["dear"] * (day >= 5)) for day in range(9)]).costs["cost"]
    assert track.means == pytest.approx([1.2 / 21] * 9)
    assert not track.is_worse


def test_a_plan_refuses_nights_of_scores_alone_for_that_reason_and_is_not_suggested():
    runs = rated(4, scores=TONE)
    with pytest.raises(evalkit.EvalkitError, match="has scores alone"):
        evalkit.plan(evalkit.Config(), history=history_of(*runs))
    assert said(review(*runs))["next_steps"] == ("Nothing to do.",)


def test_a_new_price_is_no_step_in_cost():
    track = review(*[priced(day, Price(input=1 + (day > 7), output=0)) for day in range(12)]).costs["cost"]
    assert (track.step, set(track.means)) == (None, {track.means[-1]})


def test_a_night_of_a_few_cases_does_not_end_a_scores_step():
    rng = Random(0)
    runs = [scored_run(ratings(rng, fallen=("refunds",) * (day > 9), to=2), day=day) for day in range(14)]
    smoke = scored_run({f"chat-{row}": [5] * 5 for row in range(5)}, day=14)
    assert review(*[*runs, smoke]).scores["tone"].step.since.run == "day-10"


def test_an_undeclared_score_that_fell_to_its_least_is_not_read_on_a_smaller_range():
    dead = scored_run(dict.fromkeys(ratings(Random(0)), [1] * 5), day=8)
    track = review(*rated(8), dead).scores["tone"]
    assert (None in track.means, track.step.since.run, track.step.after.mean) == (False, "day-8", 1)


@pytest.mark.parametrize(("later", "headline"), [(0.03, "Dearer: cost."), (0.003, "Improved: cost.")])
def test_a_cost_that_moved_either_way_heads_a_long_history(later, headline):
    found = said(review(*(costing(day, lambda _, day=day: later if day > 9 else 0.01) for day in range(16))))
    assert (found["headline"], found["causes"][0][:11]) == (headline, "From day-10")
