from dataclasses import replace
from datetime import timedelta
from random import Random
from types import SimpleNamespace

import pytest

from evalkit.core.errors import EvalkitError
from evalkit.core.measurements import Measurements
from evalkit.core.scores import Score
from evalkit.core.trials import Reply
from evalkit.estimates.scores import Fall
from evalkit.gating.scores import ScoreCheck, budget_failed, score_doubts, score_failed
from evalkit.reporting.summaries import scores as words
from tests.builders import FIRST_NIGHT, thresholds
from tests.scored import ratings, scored_run

TONE = {"tone": Score(range=(1, 5))}


def check(run, past, *, recorded=TONE, recording=False, **settings):
    kept = [Measurements.for_night(night, recorded) for night in past]
    nights = [
        SimpleNamespace(
            time=FIRST_NIGHT + timedelta(days=day), model=one.model, cases=one.tally, measurements=own
        )
        for day, (one, own) in enumerate(zip(past, kept, strict=True))
    ]
    limits = thresholds(**{"scores": TONE} | settings)
    return ScoreCheck.against_nights(run, limits, nights, kept, recording=recording)


def rated(seed, **options):
    return scored_run(ratings(Random(seed), **options))


def sound(nights=10):
    return [rated(night) for night in range(nights)]


def test_an_unchanged_score_passes_and_says_nothing():
    scores = check(rated(99), sound()).scores()
    assert scores["tone"].verdict == "pass"
    assert words.score_causes(scores) + words.measure_notes(scores, {}) == []


def test_a_kind_that_fell_is_named_in_the_scores_units():
    scores = check(rated(99, fallen="refunds"), sound()).scores()
    assert score_failed(scores)
    assert words.score_headline(scores) == "tone on refunds fell from 4.9 to 4.0"
    assert set(scores["tone"].fall.cases) == {f"refunds-{row}" for row in range(5)}


def test_one_broken_case_is_named():
    fall = check(rated(99, fallen="chat-3", to=1), sound()).scores()["tone"].fall
    assert (fall.shape, fall.cases, fall.after) == ("cases", ("chat-3",), 1)


def test_where_lower_is_better_a_rise_fails_and_a_fall_passes():
    lower = {"tone": Score(range=(1, 5), better="lower", floor=4.5)}
    low, high = (scored_run({f"c{row}": [value] * 3 for row in range(10)}) for value in (2, 5))
    worse = check(high, [low] * 5, recorded=lower, scores=lower).scores()
    assert words.score_headline(worse) == "tone rose from 2.0 to 5.0"
    assert words.score_causes(worse)[1] == "Also, tone is 5.0, over its floor of 4.5."
    assert check(low, [high] * 5, recorded=lower, scores=lower).scores()["tone"].verdict == "pass"


def test_a_fall_that_main_shows_is_excused_unless_recorded_and_a_further_one_is_not():
    past = [*sound(8), rated(20, fallen="refunds"), rated(21, fallen="refunds")]
    same = check(rated(99, fallen="refunds"), past).scores()
    assert same["tone"].verdict == "pass"
    assert words.measure_notes(same, {})[0].startswith(
        "Already failing on main since 2026-03-09: tone on refunds"
    )
    assert score_failed(check(rated(99, fallen="refunds"), past, recording=True).scores())
    assert check(rated(99, fallen=("refunds", "chat")), past).scores()["tone"].fall.kind == "chat"


def test_an_undeclared_score_fails_nothing_and_its_flag_is_named():
    scores = check(rated(99, fallen="refunds"), sound(), scores={}, recorded={}).scores()
    assert scores["tone"].verdict is None
    assert "`--score tone=1..5` would gate it" in words.measure_notes(scores, {})[0]


@pytest.mark.parametrize("value", [None, 0, 7])
def test_blank_and_off_range_values_are_missing_evidence(value):
    scores = check(rated(99, fallen="refunds", to=value), sound()).scores()
    assert score_doubts(scores) == {"errors"}
    assert "in 25 of 100 trials" in words.score_doubt_causes(scores, "errors")[0]
    few = check(rated(99, fallen="refunds-1", to=value), sound()).scores()["tone"]
    assert (few.verdict, few.missing) == ("pass", 5)


def test_a_declared_score_that_no_trial_has_is_not_a_pass():
    scores = check(rated(99), sound(), scores={"tnoe": Score(range=(1, 5))}).scores()
    assert "The run's scores are tone" in words.score_doubt_causes(scores, "errors")[0]


def test_a_score_of_some_cases_is_not_missing_from_the_others():
    some = scored_run({"a": [5, 5], "b": [5, 4], "c": [None, None]}, outcome="pass")
    assert check(some, [some] * 3).scores()["tone"].verdict == "pass"


def test_a_changed_range_is_a_changed_grader():
    scores = check(rated(99), sound(), scores={"tone": Score(range=(1, 10))}).scores()
    assert score_doubts(scores) == {"new-grader"}
    assert "1..10, and the baseline's is 1..5" in words.score_doubt_causes(scores, "new-grader")[0]


def test_nights_that_declared_nothing_are_no_baseline_when_their_values_are_on_another_scale():
    shares = scored_run({case: [0.5, 0.75, 1] for case in ratings(Random(0))})
    assert score_doubts(check(rated(99), [shares] * 5, recorded={}).scores()) == {"new-grader"}
    assert check(rated(99), sound(), recorded={}).scores()["tone"].verdict == "pass"


def test_with_too_few_nights_only_a_floor_can_judge():
    assert score_doubts(check(rated(99), sound(2)).scores()) == {"no-baseline"}
    for floor, verdict in ((4, "pass"), (5, "fail")):
        limited = {"tone": Score(range=(1, 5), floor=floor)}
        assert check(rated(99, fallen="chat-1"), [], scores=limited).scores()["tone"].verdict == verdict


def test_draws_go_to_the_case_in_doubt_and_stop_once_decided():
    values = {case: [5, 5, 5] for case in ratings(Random(0))}
    assert check(scored_run(values), sound()).next_draws(100) == {}
    doubt = scored_run(values | {"chat-3": [5, 1, 1]})
    assert [*check(doubt, sound()).next_draws(100)] == ["chat-3"]
    assert check(doubt, sound()).next_draws(1) == {"chat-3": 1}
    assert check(rated(99, fallen="refunds"), sound()).next_draws(100) == {}


def test_a_fall_against_the_base_is_measured_on_both_sides():
    falls = {"tone": Fall("kind", "refunds", (0, 1))}
    run, base = rated(1, fallen="refunds", to=2), rated(2, fallen="refunds", to=4)
    fall = ScoreCheck.against_base(run, thresholds(scores=TONE), base, falls).scores()["tone"].fall
    assert (fall.before, fall.after, fall.cases) == (4, 2, ("refunds-0", "refunds-1"))


def costly(seed, factor=1.0, noise=0.01):
    night = factor * Random(seed).lognormvariate(0, noise)
    values = {f"case-{row}": [5, 5] for row in range(1, 11)}
    return scored_run(values, costs=lambda case: (night * int(case[5:]) / 100, 1.0))


@pytest.mark.parametrize(
    ("factor", "noise", "budgets", "failed", "said"),
    [
        (2, 0.01, {"cost": 0.25}, True, "over its budget of 25%."),
        (2, 0.01, {}, False, "`--budget cost=0.25` would set one"),
        (1.15, 0.01, {"cost": 0.25}, False, "within its budget"),
        (1.3, 0.25, {"cost": 0.1}, False, "noise could explain it"),
    ],
)
def test_a_cost_fails_only_when_over_budget_and_beyond_noise(factor, noise, budgets, failed, said):
    past = [costly(night, noise=noise) for night in range(10)]
    costs = check(costly(0, factor, 0), past, budgets=budgets).costs()
    assert budget_failed(costs) == failed
    assert said in " ".join(words.budget_causes(costs) + words.measure_notes({}, costs))


def looping(*, trials):
    """Of 30 cases, the first two cost twenty times as much on this many of their three trials."""
    run = scored_run({f"case-{row}": [5] * 3 for row in range(30)}, costs=lambda _: (0.01, 1.0))
    dear = {(case.id, index) for case in run.cases[:2] for index in range(trials)}
    drawn = (replace(t, reply=Reply(cost=0.2)) if (t.case, t.index) in dear else t for t in run.trials)
    return replace(run, trials=tuple(drawn))


@pytest.mark.parametrize(("once_before", "now", "failed"), [(0, 3, True), (0, 1, False), (3, 3, False)])
def test_a_few_cases_break_a_budget_if_all_their_trials_cost_more_as_never_before(once_before, now, failed):
    past = [looping(trials=once_before * (night == 2)) for night in range(10)]
    cost = check(looping(trials=now), past, budgets={"cost": 0.25}).costs()["cost"]
    assert (cost.over_budget, cost.failed) == (True, failed)


def test_a_few_cases_that_always_cost_more_than_on_the_base_break_a_budget():
    against = ScoreCheck.against_base(
        looping(trials=3), thresholds(budgets={"cost": 0.25}), looping(trials=0)
    )
    assert budget_failed(against.costs(shared_minutes=True))


def test_follow_ups_do_not_bias_a_cost():
    run = costly(0, noise=0)
    extra = [replace(run.trials[-1], index=index, follow_up=True, latency=50.0) for index in range(2, 20)]
    costs = check(replace(run, trials=(*run.trials, *extra), adaptive=True), [run] * 3).costs()
    assert [costs[name].change for name in ("cost", "latency")] == pytest.approx([0, 0])


def test_a_rise_that_main_shows_is_not_blamed_on_the_run():
    past = [costly(night, 2 if night > 7 else 1) for night in range(10)]
    same, further = (check(costly(99, factor), past, budgets={"cost": 0.25}).costs() for factor in (2, 3))
    assert (budget_failed(same), budget_failed(further)) == (False, True)
    assert words.measure_notes({}, same)[0].startswith("Already up on main since 2026-03-09")


@pytest.mark.parametrize("accident", [50, 0.001])
def test_one_wild_night_hides_no_rise(accident):
    past = [costly(night, accident if night == 2 else 1) for night in range(5)]
    cost = check(costly(99, 2), past, budgets={"cost": 0.25}).costs()["cost"]
    assert (cost.failed, cost.change) == (True, pytest.approx(1, abs=0.1))


def test_a_budget_that_covers_few_cases_says_so():
    run = costly(0)
    trials = tuple(trial if trial.case == "case-1" else replace(trial, reply=None) for trial in run.trials)
    costs = check(replace(run, trials=trials), [run] * 3, budgets={"cost": 0.25}).costs()
    assert words.measure_warnings({}, costs) == [
        "The budget on cost was held on 1 case only: this run did not measure it on 9."
    ]


def test_a_value_that_is_a_rounding_past_its_range_counts():
    run = scored_run({"a": [5.000001] * 3, "b": [5, 5, 5]})
    tone = check(run, [run] * 3).scores()["tone"]
    assert (tone.verdict, tone.missing) == ("pass", 0)


def test_a_budget_on_what_was_not_measured_is_refused():
    with pytest.raises(EvalkitError, match="budget on output_tokens, which this run did not measure"):
        check(costly(0), [], budgets={"output_tokens": 0.5}).costs()
