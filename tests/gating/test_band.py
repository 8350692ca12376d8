"""The band's arithmetic, and the rules that fail a run."""

import random
import re
import statistics
from dataclasses import replace
from functools import partial

import pytest
from hypothesis import given, strategies as st

from evalkit.core.history import History
from evalkit.gating.band import band_of, sample_deviation
from evalkit.reporting.summaries.verdicts import verdict_text
from tests import builders
from tests.builders import run_of, spread, steady, thresholds

judge, history_of = partial(builders.judge, method="band"), partial(builders.history_of, method="band")

NIGHTS = [0.880, 0.885, 0.905, 0.910, 0.925, 0.875, 0.850, 0.895, 0.900, 0.885]


def at_rate(rate, day):
    return run_of(spread(round(rate * 200)), day=day)


@pytest.fixture(scope="module")
def ten_nights():
    return history_of(*(at_rate(rate, day) for day, rate in enumerate(NIGHTS)), floor=0.75)


def test_the_worked_example_gives_each_nights_limit(ten_nights):
    limits = [round(night.baseline.lower_limit, 4) for night in ten_nights.nights[3:]]
    assert limits == [0.8389, 0.8465, 0.8547, 0.8502, 0.8362, 0.8411, 0.8451]
    assert [night.baseline for night in ten_nights.nights[:3]] == [None] * 3
    assert [night.verdict for night in ten_nights.nights] == ["pass"] * 6 + ["fail"] + ["pass"] * 3


@pytest.mark.parametrize(("rate", "reasons"), [(0.875, ()), (0.83, ("band",)), (0.7, ("floor", "band"))])
def test_the_worked_example_judges_a_run_after_all_ten(ten_nights, rate, reasons):
    verdict = judge(at_rate(rate, 10), ten_nights, thresholds(floor=0.75))
    band = verdict.baseline
    figures = [round(figure, 4) for figure in (band.mean, band.sd, band.noise, band.lower_limit)]
    assert (band.runs, figures) == (10, [0.8910, 0.0209, 0.0231, 0.8448])
    assert (verdict.reasons, verdict.exit_code) == (reasons, 1 if reasons else 0)


def test_the_worked_example_widens_the_band_for_a_smoke_run():
    smoke = [spread(passes, cases=12, kind="smoke") for passes in (54, 52, 56, 55, 53, 54, 52, 56, 55, 53)]
    history = history_of(
        *(run_of(part | spread(100, cases=28), day=day) for day, part in enumerate(smoke)), floor=0.5
    )
    band = judge(run_of(smoke[0], day=10, filter="smoke"), history, thresholds()).baseline
    figures = [round(figure, 4) for figure in (band.mean, band.sd, band.noise, band.lower_limit)]
    assert figures == [0.9, 0.0248, 0.0406, 0.8188]


@given(st.lists(st.floats(0, 1), min_size=2, max_size=30))
def test_the_deviation_is_the_standard_librarys(rates):
    assert sample_deviation(rates) == pytest.approx(statistics.stdev(rates), abs=1e-12)


def test_each_case_weighs_the_same_and_errors_weigh_nothing():
    verdict = judge(
        run_of({"a": "P" * 30, "b": "FE", "c": "E"}), History(), thresholds(floor=0, max_error_share=0.1)
    )
    assert (verdict.rate, verdict.ungraded, verdict.verdict) == (0.5, ["c"], "pass")


@pytest.mark.parametrize(
    ("passes", "floor", "status"), [(150, 0.75, "pass"), (149, 0.75, "fail"), (0, 0, "pass")]
)
def test_a_rate_that_equals_the_floor_meets_it_and_zero_is_a_floor(passes, floor, status):
    assert judge(run_of(spread(passes)), History(), thresholds(floor=floor)).verdict == status


def test_one_collapsed_case_fails_a_strict_run_whose_rate_is_in_the_band():
    others = spread(441, cases=49, trials=10)
    history = steady(others | {"solid": "P" * 10})
    verdict = judge(run_of(others | {"solid": "F" * 10}, day=5), history, thresholds(strict=True))
    assert verdict.reasons == ("collapsed",)
    assert [result.case for result in verdict.cases if result.collapsed] == ["solid"]


@pytest.mark.parametrize(
    ("before", "nights", "now"),
    [("PPPP", 3, "FFF"), ("PPPPF", 5, "FFFFF"), ("PPPPP", 5, "FF"), ("PPPPP", 5, "FFFFP")],
)
def test_a_case_short_of_any_condition_has_not_collapsed(before, nights, now):
    history = steady(spread(180) | {"x": before}, nights)
    assert (
        judge(run_of(spread(180) | {"x": now}, day=nights), history, thresholds(strict=True)).verdict
        == "pass"
    )


@pytest.mark.parametrize("others", ["PPPPP", "EEEEE"])
def test_a_critical_case_that_fails_once_fails_the_run_even_in_an_outage(others):
    verdict = judge(run_of({"a": others, "key": "PPPPF"}, critical=["key"]), History(), thresholds(floor=0.5))
    assert (verdict.verdict, verdict.reasons) == ("fail", ("critical",))
    assert verdict.conclusive == (others == "PPPPP")


def test_a_failure_that_main_shares_still_fails_and_is_labelled():
    broken = spread(100) | {"key": "FFPPP"}
    history = steady(broken, critical=["key"])
    verdict = judge(run_of(broken, day=5, critical=["key"]), history, thresholds(floor=0.75))
    assert verdict.reasons == verdict.also_failing_on_main == ("floor", "critical")


def test_the_five_largest_drops_are_ranked_without_the_flaky_cases():
    usual = {f"c{lost}": "P" * 10 for lost in range(8)}
    history = history_of(*(run_of(usual | {"coin": "PF"[day % 2] * 10}, day=day) for day in range(5)))
    now = {f"c{lost}": "P" * (10 - lost) + "F" * lost for lost in range(8)} | {"coin": "F" * 10}
    verdict = judge(run_of(now, day=5), history, thresholds())
    assert [result.case for result in verdict.drops] == ["c7", "c6", "c5", "c4", "c3"]
    assert verdict.flaky == ["coin"]
    assert verdict.unstable == [f"c{lost}" for lost in range(1, 8)]


@pytest.mark.parametrize(("share", "meets"), [(0.66, True), (0.67, False)])
def test_two_of_three_meets_a_pass_share_of_66_percent(share, meets):
    (result,) = judge(run_of({"a": "PPF"}), History(), thresholds(pass_share=share)).cases
    assert result.meets_pass_share is meets


@pytest.mark.parametrize("nights", [3, 30])
def test_one_miss_passes_after_nights_that_never_missed_and_five_do_not(nights):
    history = steady(spread(200), nights)
    verdicts = [judge(run_of(spread(passes), day=nights), history, thresholds()) for passes in (199, 195)]
    assert [verdict.reasons for verdict in verdicts] == [(), ("band",)]


@pytest.mark.parametrize("rate", [0.995, 0.998, 0.9995])
@pytest.mark.parametrize(("trials", "nights"), [(60, 3), (200, 3), (200, 10), (1000, 10)])
def test_the_band_fails_at_most_one_run_in_twenty_of_an_agent_that_seldom_misses(rate, trials, nights):
    import numpy as np

    draws = np.random.default_rng(0).binomial(trials, rate, (4000, nights + 1)) / trials
    alarms = sum(run < band_of(past, trials, 2).lower_limit for run, *past in draws.tolist())
    assert alarms <= 0.05 * len(draws)


def nights_at(*rates):
    return history_of(*(at_rate(rate, day) for day, rate in enumerate(rates)))


@pytest.mark.parametrize(
    ("rates", "outlying"),
    [
        ((0.9, 0, 0.89, 0.91, 0, 0.9, 0.9), [1, 4]),
        ((0.9, 0, 0.89), [1]),
        ((0.9, 0, 0, 0, 0.89), [1, 2, 3]),
        ((0.9, 0.9, 0.5, 0.89, 0.91, 0.9), [2]),
    ],
)
def test_a_band_blown_wide_by_outlying_nights_cannot_pass_what_the_others_would_fail(rates, outlying):
    history = nights_at(*rates)
    verdict = judge(at_rate(0.7, len(rates)), history, thresholds())
    assert verdict.reasons == ("wide-band",)
    assert all(f"history --exclude day-{day}" in verdict_text(verdict) for day in outlying)
    assert judge(at_rate(0.9, len(rates)), history, thresholds()).verdict == "pass"


@pytest.mark.parametrize("method", ["band", "evidence"])
@pytest.mark.parametrize("rates", [(0.9, 0, 0.9, 0, 0.9, 0.9), (0, 0, 0), (0.3, 0, 0.1, 0.5)])
def test_a_run_that_scores_nothing_never_plainly_passes(method, rates):
    assert judge(at_rate(0, len(rates)), nights_at(*rates), thresholds(), method=method).verdict != "pass"


def test_each_percentage_agrees_with_the_fraction_beside_it():
    dice, pairs = random.Random(0), []

    def ragged(day, cases=12):
        results = {f"c{n}": "".join(dice.choices("PF", [3, 1], k=dice.randint(3, 4))) for n in range(cases)}
        return run_of(results | {"solid": "PPP"}, day=day)

    history = history_of(*map(ragged, range(4)))
    for cases in (0, 12, 12, 14, 14):
        run = replace(
            ragged(4, cases), trials=tuple(replace(t, outcome="fail") for t in ragged(4, cases).trials)
        )
        text = verdict_text(judge(run, history, thresholds(), method="evidence"))
        pairs += re.findall(r"([\d.]+)%\s+\((\d+)/(\d+)", text)
    assert pairs
    assert all(abs(float(shown) - 100 * int(part) / int(whole)) < 0.051 for shown, part, whole in pairs)


def test_a_pass_under_its_limit_shows_the_rate_that_met_it():
    run = run_of(spread(180) | {f"new-{n}": "FFFFF" for n in range(9)}, day=5)
    verdict = judge(run, steady(spread(180)), thresholds())
    assert verdict.verdict == "pass"
    assert verdict.rate < verdict.baseline.lower_limit
    assert "90.0%, over the cases with a history" in verdict_text(verdict)


@pytest.mark.parametrize(("scope", "status"), [({}, "inconclusive"), ({"filter": "case"}, "pass")])
def test_a_dead_main_excuses_a_dead_part_of_the_suite_but_not_the_whole(scope, status):
    run, history = run_of(spread(0), day=8, **scope), nights_at(*[0.9] * 6, 0, 0)
    assert judge(run, history, thresholds(), method="evidence").verdict == status


@pytest.mark.parametrize(("chosen", "now", "reasons"), [("hard", "PPFFF", ()), ("easy", "PPPFF", ("floor",))])
def test_chosen_cases_are_not_held_to_a_floor_that_they_never_met(chosen, now, reasons):
    history = steady(spread(190) | {"hard": "PPFFF", "easy": "PPPPP"})
    run = run_of({chosen: now}, day=5, filter=chosen, chosen=(chosen,), planned={chosen: 5})
    assert judge(run, history, thresholds(floor=0.75)).reasons[:1] == reasons
