"""Scores and costs against the nights."""

from dataclasses import replace
from random import Random

import pytest

from evalkit.core.config import Config
from evalkit.core.errors import EvalkitError
from evalkit.core.history import History
from evalkit.core.runs import Base
from evalkit.core.scores import Score
from evalkit.core.trials import Reply
from evalkit.gating.options import GateOptions
from evalkit.gating.rounds import Rounds
from evalkit.reporting.summaries.verdict import verdict_summary
from tests.builders import history_of, judge, run_of, thresholds
from tests.scored import ratings, scored_run

TONE = {"tone": Score(range=(1, 5))}


def on_day(day, run):
    return replace(run, name=f"day-{day}", time=run_of({}, day=day).time)


def nights_of(past, recorded=TONE):
    return history_of(*(on_day(day, night) for day, night in enumerate(past)), scores=recorded, method="band")


def check(run, past, *, recorded=TONE, recording=False, **settings):
    limits = thresholds(**{"scores": TONE} | settings)
    return judge(on_day(len(past), run), nights_of(past, recorded), limits, recording=recording)


def said(verdict):
    summary = verdict_summary(verdict)
    return " ".join([summary.headline, *summary.sentences])


def rated(seed, outcome=None, **options):
    return scored_run(ratings(Random(seed), **options), outcome=outcome)


def sound(nights=10):
    return [rated(night) for night in range(nights)]


def test_an_unchanged_score_passes_and_says_nothing():
    verdict = check(rated(99), sound())
    assert (verdict.scores["tone"].verdict, verdict.direction, verdict.moves) == ("pass", "same", ())


def test_a_kind_that_fell_is_named_in_the_scores_units():
    verdict = check(rated(99, fallen="refunds"), sound())
    assert said(verdict).startswith("Fail: tone on the 'refunds' cases fell from 4.9 to 4.0.")
    assert set(verdict.scores["tone"].fall.cases) == {f"refunds-{row}" for row in range(5)}


def test_one_broken_case_is_named_and_fails_only_a_strict_run():
    run = rated(99, fallen="chat-3", to=1)
    allowed, fall = check(run, sound()), check(run, sound(), strict=True).scores["tone"].fall
    assert (allowed.verdict, allowed.broke) == ("pass", ("chat-3",))
    assert (fall.shape, fall.cases, fall.after.mean) == ("cases", ("chat-3",), 1)


def test_where_lower_is_better_a_rise_fails_and_a_fall_is_better():
    lower = {"tone": Score(range=(1, 5), better="lower", floor=4.5)}
    low, high = (scored_run({f"c{row}": [value] * 3 for row in range(10)}) for value in (2, 5))
    worse = said(check(high, [low] * 5, recorded=lower, scores=lower))
    assert worse.startswith("Fail: tone is 5.0, over its floor of 4.5, and tone rose from 2.0 to 5.0.")
    better = check(low, [high] * 5, recorded=lower, scores=lower)
    assert (better.verdict, better.direction, better.net_change.change) == ("pass", "better", -3)


def test_a_fall_that_main_shows_is_excused_unless_recorded_and_a_further_one_is_not():
    past = [*sound(8), rated(20, fallen="refunds"), rated(21, fallen="refunds")]
    same = check(rated(99, fallen="refunds"), past)
    assert (same.verdict, same.scores["tone"].inherited.since.run) == ("pass", "day-8")
    assert check(rated(99, fallen="refunds"), past, recording=True).reasons == ("score",)
    assert check(rated(99, fallen=("refunds", "chat")), past).scores["tone"].fall.kind == "chat"


def test_an_undeclared_score_fails_nothing_and_its_flag_is_named():
    past = [rated(night, outcome="pass") for night in range(10)]
    verdict = check(rated(99, fallen="refunds", outcome="pass"), past, scores={}, recorded={})
    assert (verdict.verdict, verdict.scores["tone"].verdict) == ("pass", None)
    assert "`--score tone=1..5` would gate it" in said(verdict)


@pytest.mark.parametrize("value", [None, 0, 7])
def test_blank_and_off_range_values_are_missing_evidence(value):
    verdict = check(rated(99, fallen="refunds", to=value, outcome="pass"), sound())
    assert "errors" in verdict.reasons
    assert "in 25 of 100 trials" in said(verdict)


def test_a_declared_score_that_no_trial_has_is_not_a_pass():
    verdict = check(rated(99), sound(), scores={"tnoe": Score(range=(1, 5))})
    assert verdict.reasons == ("errors",)
    assert "The run's scores are tone" in said(verdict)


def test_a_score_of_some_cases_is_not_missing_from_the_others():
    some = scored_run({"a": [5, 5], "b": [5, 4], "c": [None, None]}, outcome="pass")
    assert check(some, [some] * 3).scores["tone"].verdict == "pass"


def test_nights_that_declared_nothing_are_no_control_when_their_values_are_on_another_scale():
    shares = scored_run({case: [0.5, 0.75, 1] for case in ratings(Random(0))})
    assert check(rated(99), [shares] * 5, recorded={}).reasons == ("new-grader",)
    assert check(rated(99), sound(), recorded={}).verdict == "pass"


def test_draws_go_to_the_case_in_doubt_and_stop_once_decided():
    rounds = Rounds(nights_of(sound()), Config(scores=TONE, strict=True), GateOptions())

    def drawn(values):
        return {draw.case.id for draw in rounds.next_draws(scored_run(values, day=10, adaptive=True))}

    values = {case: [5, 5, 5] for case in ratings(Random(0))}
    assert drawn(values) == set()
    assert drawn(values | {"chat-3": [5, 5, 1]}) == {"chat-3"}
    assert drawn(ratings(Random(99), fallen="refunds", to=1)) == set()


def test_a_fall_against_the_base_is_measured_on_both_sides():
    run, base = rated(1, fallen="refunds", to=2), rated(2, fallen="refunds", to=4)
    fall = judge(run, History(), thresholds(scores=TONE), base=base).scores["tone"].fall
    assert (fall.before.mean, fall.after.mean, fall.kind) == (4, 2, "refunds")


def costly(seed, factor=1.0, noise=0.01):
    night = factor * Random(seed).lognormvariate(0, noise)
    values = {f"case-{row}": [5, 5] for row in range(1, 11)}
    return scored_run(values, costs=lambda case: (night * int(case[5:]) / 100, 1.0))


@pytest.mark.parametrize(
    ("factor", "noise", "budgets", "failed", "words"),
    [
        (2, 0.01, {"cost": 0.25}, True, "over its budget of 25%."),
        (2, 0.01, {}, False, "`--budget cost=0.25` would set one"),
        (1.15, 0.01, {"cost": 0.25}, False, "within its budget"),
        (1.3, 0.25, {"cost": 0.1}, False, "noise could explain it"),
    ],
)
def test_a_cost_fails_only_when_over_budget_and_beyond_noise(factor, noise, budgets, failed, words):
    verdict = check(
        costly(0, factor, 0), [costly(night, noise=noise) for night in range(10)], budgets=budgets
    )
    assert verdict.reasons == ("budget",) * failed
    assert words in said(verdict)


def looping(*, trials):
    """Of 30 cases, the first two cost twenty times as much on this many of their three trials."""
    run = scored_run({f"case-{row}": [5] * 3 for row in range(30)}, costs=lambda _: (0.01, 1.0))
    dear = {(case.id, index) for case in run.cases[:2] for index in range(trials)}
    drawn = (replace(t, reply=Reply(cost=0.2)) if (t.case, t.index) in dear else t for t in run.trials)
    return replace(run, trials=tuple(drawn))


@pytest.mark.parametrize(("once_before", "now", "failed"), [(0, 3, True), (0, 1, False), (3, 3, False)])
def test_a_few_cases_break_a_budget_if_all_their_trials_cost_more_as_never_before(once_before, now, failed):
    past = [looping(trials=once_before * (night == 2)) for night in range(10)]
    cost = check(looping(trials=now), past, budgets={"cost": 0.25}).costs["cost"]
    assert (cost.over_budget, cost.failed) == (True, failed)


def test_a_few_cases_that_always_cost_more_than_on_the_base_break_a_budget():
    run, base = looping(trials=3), Base(ref="main", model="m1", setup=None, trials=looping(trials=0).trials)
    limits = thresholds(budgets={"cost": 0.25}, scores=TONE)
    assert judge(replace(run, base=base), History(), limits).reasons == ("budget",)


def test_follow_ups_do_not_bias_a_cost():
    run = costly(0, noise=0)
    extra = [replace(run.trials[-1], index=index, follow_up=True, latency=50.0) for index in range(2, 20)]
    costs = check(replace(run, trials=(*run.trials, *extra), adaptive=True), [run] * 3).costs
    assert [costs[name].change for name in ("cost", "latency")] == pytest.approx([0, 0])


def test_a_rise_that_main_shows_is_not_blamed_on_the_run():
    past = [costly(night, 2 if night > 7 else 1) for night in range(10)]
    same, further = (check(costly(99, factor), past, budgets={"cost": 0.25}) for factor in (2, 3))
    assert (same.reasons, further.reasons) == ((), ("budget",))
    assert "Already up on main since day-8" in said(same)


def test_a_rise_that_stays_fails_its_second_night_too():
    past = [costly(night, 1.31 if night == 4 else 1) for night in range(5)]
    assert check(costly(5, 1.31), past, budgets={"cost": 0.25}, recording=True).reasons == ("budget",)


@pytest.mark.parametrize("accident", [50, 0.001])
def test_one_wild_night_hides_no_rise(accident):
    past = [costly(night, accident if night == 2 else 1) for night in range(5)]
    cost = check(costly(99, 2), past, budgets={"cost": 0.25}).costs["cost"]
    assert (cost.failed, cost.change) == (True, pytest.approx(1, abs=0.1))


def test_a_budget_that_covers_few_cases_says_so():
    run = costly(0)
    trials = tuple(trial if trial.case == "case-1" else replace(trial, reply=None) for trial in run.trials)
    verdict = check(replace(run, trials=trials), [run] * 3, budgets={"cost": 0.25})
    assert "The budget on cost was held on 1 case only: this run did not measure it on 9." in said(verdict)


def test_a_value_that_is_a_rounding_past_its_range_counts():
    run = scored_run({"a": [5.000001] * 3, "b": [5, 5, 5]})
    tone = check(run, [run] * 3).scores["tone"]
    assert (tone.verdict, tone.missing) == ("pass", 0)


def test_a_budget_on_what_was_not_measured_is_refused():
    with pytest.raises(EvalkitError, match="budget on output_tokens, which this run did not measure"):
        check(costly(0), [], budgets={"output_tokens": 0.5})
