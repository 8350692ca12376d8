from dataclasses import replace

import pytest

import evalkit
from evalkit.core.moves import changes_between
from evalkit.core.runs import Price
from evalkit.core.trials import Reply
from evalkit.results import measures
from tests.builders import run_of


def measured(run):
    return evalkit.stats(run, config=evalkit.Config())


def with_trials(run, *changes):
    return replace(run, trials=tuple(replace(t, **c) for t, c in zip(run.trials, changes, strict=True)))


def test_errors_are_counted_and_stay_out_of_every_rate():
    stats = measured(run_of({"a-1": "PPFE", "a-2": "P", "b-1": "EE"}))
    assert (stats.passes, stats.fails, stats.errors, stats.rate) == (3, 1, 3, pytest.approx(5 / 6))
    assert [(kind.kind, kind.rate) for kind in stats.kinds] == [("a", pytest.approx(5 / 6)), ("b", None)]


def test_a_run_with_no_graded_trial_has_no_interval_and_no_curves():
    stats = measured(run_of({"a": "EE"}))
    assert (stats.rate, stats.interval, stats.pass_hat_k) == (None, None, ())


def test_follow_ups_are_paid_for_but_are_in_no_rate():
    run = with_trials(run_of({"a": "PPF"}, adaptive=True), {}, {}, {"follow_up": True})
    stats = measured(run)
    assert (stats.rate, stats.pass_hat_k, stats.failures, stats.usage.trials) == (1, (1, 1), {}, 3)


def test_reworded_trials_are_paid_for_apart_and_are_in_no_cost_of_a_trial():
    plain, reworded = (
        {"reply": Reply(cost=1)},
        {"reply": Reply(cost=5), "follow_up": True, "wording": "Hi. {{ input }}"},
    )
    run = with_trials(run_of({"a": "PF"}, adaptive=True), plain, reworded)
    stats = measured(run)
    assert (stats.rate, stats.usage.cost_per_trial, stats.usage.reworded.cost) == (1, 1, 5)
    assert evalkit.trials_frame(run)["wording"].notna().tolist() == [False, True]


def test_latency_is_of_answers_and_its_95th_percentile_is_one_that_was_seen():
    latencies = [{"latency": float(seconds)} for seconds in (*range(1, 21), 120)]
    usage = measured(with_trials(run_of({"a": "P" * 20 + "E"}), *latencies)).usage
    assert (usage.median_latency, usage.p95_latency) == (10.5, 19)


@pytest.mark.parametrize(
    ("price", "cost"),
    [(Price(input=2, output=10, cached_input=0.5), 0.0024), (Price(input=2, output=10), 0.003), (None, None)],
)
def test_cached_tokens_are_part_of_the_input_and_have_their_own_price(price, cost):
    reply = Reply(input_tokens=1000, cached_tokens=400, output_tokens=100)
    usage = measured(with_trials(run_of({"a": "PP"}, price=price), {"reply": reply}, {})).usage
    assert (usage.metered, usage.input_tokens, usage.cost) == (1, 1000, pytest.approx(cost))
    assert usage.cost_per_trial == usage.cost


def test_cost_is_unknown_when_only_some_runs_have_a_price():
    run = with_trials(run_of({"a": "P"}), {"reply": Reply(input_tokens=10)})
    assert measures.usage([run, replace(run, price=Price(input=1, output=1))]).cost is None


def test_an_imported_run_has_no_set_up_and_so_shows_no_change():
    assert changes_between({}, {"prompt": "b"}) == ()
    (change,) = changes_between({"prompt": "a", "tools": "t"}, {"tools": "t"})
    assert (change.what, change.before, change.after) == ("prompt", "a", None)
