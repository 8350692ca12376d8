"""The evidence method on finished runs. Its error rates are tested with the estimates."""

import random

import pytest

from evalkit.core.scores import Score
from tests.builders import history_of, judge, run_of, steady, thresholds
from tests.scored import ratings, scored_run

KINDS = ("refund", "order", "address", "stock", "chat")
USUAL = {f"{kind}-{row}": "PPPFF" if row == 0 else "PPPPP" for kind in KINDS for row in range(8)}
REFUNDS_HURT = USUAL | {f"refund-{row}": "PPFFF" for row in range(8)}


def weighed(results, history, *, recording=False, critical=(), **settings):
    run = run_of(results, day=len(history.nights), critical=critical)
    return judge(run, history, thresholds(**settings), method="evidence", recording=recording)


def nights(*results):
    return history_of(*(run_of(night, day=day) for day, night in enumerate(results)))


def test_an_unchanged_run_passes_and_says_what_could_have_gone_unseen():
    verdict = weighed(USUAL, steady(USUAL, 10))
    assert (verdict.verdict, verdict.method) == ("pass", "evidence")
    assert 0 < verdict.evidence.unseen_drop < 0.2


def test_a_hurt_kind_is_named():
    verdict = weighed(REFUNDS_HURT, steady(USUAL, 10))
    assert (verdict.reasons, verdict.evidence.kind) == (("evidence",), "refund")
    assert {result.kind for result in verdict.evidence.cases} == {"refund"}


def test_two_broken_cases_that_the_band_misses_are_caught_where_no_edit_is_allowed_for():
    flaky = USUAL | {f"{kind}-{row}": "PPPFF" for kind in KINDS for row in (1, 2)}
    history, now = steady(flaky, 10), flaky | {"order-5": "FFFFP", "chat-6": "FFFFP"}
    assert judge(run_of(now, day=10), history, thresholds(), method="band").verdict == "pass"
    assert {result.case for result in weighed(now, history, strict=True).evidence.cases} == {
        "order-5",
        "chat-6",
    }


def test_one_trial_a_case_is_enough_for_a_large_drop():
    now = {case: "F" if case.startswith("refund") else "P" for case in USUAL}
    assert weighed(now, steady(USUAL, 10)).reasons == ("evidence",)


def test_a_drop_that_main_still_has_passes_and_names_the_night_it_began():
    verdict = weighed(REFUNDS_HURT, nights(*[USUAL] * 8, *[REFUNDS_HURT] * 2))
    assert verdict.verdict == "pass"
    assert verdict.evidence.already_failing_on_main.since.run == "day-8"
    assert {result.kind for result in verdict.evidence.already_failing_on_main.cases} == {"refund"}


def test_a_further_drop_on_top_of_mains_fails():
    further = REFUNDS_HURT | {f"stock-{row}": "PPFFF" for row in range(8)}
    verdict = weighed(further, nights(*[USUAL] * 8, *[REFUNDS_HURT] * 2))
    assert (verdict.reasons, verdict.evidence.kind) == (("evidence",), "stock")


def test_bringing_back_a_drop_that_main_has_fixed_fails():
    assert weighed(REFUNDS_HURT, nights(*[USUAL] * 7, *[REFUNDS_HURT] * 2, USUAL)).reasons == ("evidence",)


def test_a_night_being_recorded_gets_no_excuse():
    assert weighed(REFUNDS_HURT, nights(*[USUAL] * 9, REFUNDS_HURT), recording=True).reasons == ("evidence",)


@pytest.mark.parametrize(
    ("options", "reason"), [({"floor": 0.9}, "floor"), ({"critical": ["refund-1"]}, "critical")]
)
def test_the_floor_and_critical_cases_are_not_excused(options, reason):
    verdict = weighed(REFUNDS_HURT, nights(*[USUAL] * 8, *[REFUNDS_HURT] * 2), **options)
    assert verdict.reasons == verdict.also_failing_on_main == (reason,)


def test_an_outage_is_not_weighed():
    verdict = weighed(dict.fromkeys(USUAL, "FFFEE"), steady(USUAL, 10))
    assert (verdict.reasons, verdict.evidence) == (("errors",), None)


def test_new_cases_are_no_evidence():
    assert weighed(USUAL | {f"hard-{row}": "FFFFF" for row in range(5)}, steady(USUAL, 10)).verdict == "pass"


WITHOUT_REFUNDS = {case: letters for case, letters in USUAL.items() if not case.startswith("refund")}


@pytest.mark.parametrize(
    ("newest", "broken"),
    [(WITHOUT_REFUNDS, "refund"), (USUAL | {"order-5": "EEEEE"}, "order-5")],
    ids=["a kind was left out", "a case erred"],
)
def test_a_night_that_did_not_see_a_case_does_not_excuse_its_drop(newest, broken):
    now = {case: "FFFFF" if case.startswith(broken) else letters for case, letters in USUAL.items()}
    history = nights(*[USUAL] * 8, newest)
    assert judge(run_of(now, day=9, adaptive=True), history, thresholds(), method="evidence").reasons == (
        "evidence",
    )


def test_a_drop_that_main_had_when_it_last_ran_those_cases_is_still_mains():
    verdict = weighed(REFUNDS_HURT, nights(*[USUAL] * 8, REFUNDS_HURT, WITHOUT_REFUNDS))
    assert (verdict.verdict, verdict.evidence.already_failing_on_main.since.run) == ("pass", "day-8")


def test_a_night_that_did_not_see_a_kind_does_not_excuse_the_fall_of_its_score():
    rng, scores = random.Random(1), {"tone": Score(range=(1, 5))}
    past = [ratings(rng) for _ in range(9)]
    past[-1] = {case: values for case, values in past[-1].items() if not case.startswith("refunds")}
    history = history_of(*(scored_run(night, day=day) for day, night in enumerate(past)), scores=scores)
    run = scored_run(ratings(rng, fallen=("refunds",), to=1), day=9, adaptive=True)
    assert judge(run, history, thresholds(scores=scores), method="evidence").reasons == ("score",)


def test_a_change_that_undoes_a_recent_improvement_fails():
    before = dict.fromkeys(USUAL, "PPPFF")
    history = nights(*[before] * 7, *[USUAL] * 3)
    assert [weighed(run, history).verdict for run in (USUAL, before)] == ["pass", "fail"]
    assert weighed(before, history).moves[0].before.mean == pytest.approx(0.95)


def test_one_mended_night_does_not_hide_a_later_fall_of_a_score():
    rng, scores = random.Random(2), {"tone": Score(range=(1, 5))}
    past = [ratings(rng, fallen=("",) if day == 7 else (), to=2) for day in range(10)]
    history = history_of(*(scored_run(night, day=day) for day, night in enumerate(past)), scores=scores)
    runs = [scored_run(ratings(rng, fallen=fallen, to=3), day=10) for fallen in ((), ("chat-0", "orders-0"))]
    assert [judge(run, history, thresholds(scores=scores)).reasons for run in runs] == [(), ("score",)]


@pytest.mark.parametrize("seen", [1, 2])
def test_a_new_kind_of_hard_cases_does_not_fail_the_nights_that_follow(seen):
    with_hard = USUAL | {f"puzzle-{row}": "FFFFP" for row in range(8)}
    history = nights(*[USUAL] * (10 - seen), *[with_hard] * seen)
    assert weighed(with_hard, history, recording=True).verdict == "pass"


def test_a_new_kind_of_hard_cases_is_not_said_to_be_failing_on_main():
    results = [USUAL | {f"puzzle-{row}": own for row in range(8)} for own in ("PPPFF", "PPFFF", "PPFFF")]
    assert weighed(results[-1], nights(*[USUAL] * 8, *results[:2])).evidence.already_failing_on_main is None


def test_a_score_that_undoes_an_improvement_fell_from_the_improved_level():
    rng, scores = random.Random(3), {"tone": Score(range=(1, 5))}
    past = [ratings(rng, fallen=("",) * (day < 6), to=2) for day in range(10)]
    history = history_of(*(scored_run(night, day=day) for day, night in enumerate(past)), scores=scores)
    run = scored_run(ratings(rng, fallen=("",), to=4), day=10)
    fall = judge(run, history, thresholds(scores=scores)).scores["tone"].fall
    assert (fall.before.mean, fall.after.mean) == (pytest.approx(4.9, abs=0.1), 4)
