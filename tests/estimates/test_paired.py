from itertools import product

import numpy as np
import pytest
from scipy.stats import fisher_exact

from evalkit.estimates.paired import FALSE_ALARMS, Draws, PairedTest, compare_finished
from tests.benchmarks.paired import against, drawn

KINDS = [f"kind-{case % 4}" for case in range(24)]
NO_HISTORY = np.zeros((2, 0, 24), dtype=np.int64)
NAN = float("nan")


def pairs(*entries):
    """Each entry is a case's row, the change's values and the base's."""
    rows, change, base = zip(*entries, strict=True)
    columns = [np.array(side, dtype=float).reshape(len(rows), -1) for side in (change, base)]
    return Draws(np.array(rows), np.ones(len(rows), dtype=bool), *columns)


def runs(change, base):
    """Each side is a list of values for each case."""
    entries = [(row, value, NAN) for row, values in enumerate(change) for value in values]
    entries += [(row, NAN, value) for row, values in enumerate(base) for value in values]
    both = pairs(*entries)
    return Draws(both.rows, ~both.paired, both.change, both.base)


def play(change, base, seed, history=NO_HISTORY):
    """Whether the test fails, and the calls of each side."""
    rng, calls = np.random.default_rng(seed), [0, 0]

    def side(number, rates):
        def draw(counts):
            calls[number] += counts.sum()
            return rng.binomial(counts, rates)

        return draw

    return against(*history, KINDS, side(0, change), side(1, base)), *calls


@pytest.mark.parametrize("with_history", [False, True])
def test_over_every_way_the_coins_can_fall_a_round_leaves_the_wealth_as_it_was(with_history):
    history = (np.array([[5, 1, 4]] * 3), np.full((3, 3), 5)) if with_history else None
    rows, wealths = [0, 0, 1, 2, 2], []
    for coins in product((0, 1), repeat=len(rows)):
        test = PairedTest(["a", "a", "b"], history)
        test.settle(pairs((0, 0, 1), (1, 1, 1), (2, 0, 0)))
        before = test.wealth
        test.settle(pairs(*((row, coin, 1 - coin) for row, coin in zip(rows, coins, strict=True))))
        wealths.append(test.wealth / before)
    assert np.mean(wealths) == pytest.approx(1)
    assert max(wealths) > 3


def test_the_game_is_fair_on_scores_too_though_the_first_round_sets_their_bars():
    values, wealths = [(0.9, 0.4), (0.7, 0.65), (1.0, 0.8), (0.2, 0.6)], []
    for swaps in product((1, -1), repeat=len(values)):
        sides = [pair[::swap] for pair, swap in zip(values, swaps, strict=True)]
        test = PairedTest(["", "", ""])
        test.settle(pairs(*((row % 3, (1, ours), (1, theirs)) for row, (ours, theirs) in enumerate(sides))))
        wealths.append(test.wealth)
    assert np.mean(wealths) == pytest.approx(1)
    assert max(wealths) > 1.2


def test_half_a_pair_counts_for_neither_side():
    whole, with_errors = PairedTest(KINDS), PairedTest(KINDS)
    whole.settle(pairs((0, 0, 1)))
    with_errors.settle(pairs((0, 0, 1), (1, 0, NAN), (2, NAN, 1)))
    assert with_errors.wealth == whole.wealth


def test_a_history_that_is_wrong_about_every_case_causes_no_false_alarm():
    perfect = np.full((2, 10, 24), 5)
    failures = [play(0.6, 0.6, seed, perfect)[0] for seed in range(40)]
    assert sum(failures) <= 2


def test_one_broken_case_is_found_and_a_better_change_passes():
    base = np.full(24, 0.95)
    broken = np.r_[0.05, base[1:]]
    assert all(play(broken, base, seed)[0] for seed in range(8))
    assert not any(play(base, broken, seed)[0] for seed in range(8))


def test_with_a_history_an_unchanged_run_seldom_calls_the_base():
    rates = np.tile([1, 1, 1, 0.98, 0.9, 0.5], 4)
    past = np.random.default_rng(0).binomial(5, rates, (10, 24))
    base_calls = [play(rates, rates, seed, (past, np.full_like(past, 5)))[2] for seed in range(20)]
    assert base_calls.count(0) >= 14


def test_cases_that_fail_on_both_sides_do_not_use_up_the_budget():
    failed, *calls = play(0.0, 0.0, seed=0)
    assert (failed, sum(calls) < 18 * len(KINDS)) == (False, True)


def test_a_hurt_kind_is_named_with_its_cases():
    test, rng = PairedTest(KINDS), np.random.default_rng(1)
    rates = np.where(np.array(KINDS) == "kind-2", 0.0, 1.0)
    singles, paired = 3 - test.first_pairs(), test.first_pairs()
    while paired.any():
        test.settle(drawn(singles, paired, lambda counts: rng.binomial(counts, rates), lambda counts: counts))
        singles, paired = test.next_round(budget=100, concurrency=8)
    found = test.difference()
    assert (found.shape, found.kind, sorted(found.cases)) == ("kind", "kind-2", list(range(2, 24, 4)))


@pytest.mark.parametrize("concurrency", [2, 16, 50])
def test_a_round_fills_its_last_wave_of_calls_and_keeps_to_the_budget(concurrency):
    test = PairedTest(KINDS)
    test.settle(pairs(*((row, row > 0, 1) for row in range(24) for _ in range(2))))
    singles, paired = test.next_round(budget=500, concurrency=concurrency)
    assert paired[0] == paired.max() > 0
    assert (singles.sum() + 2 * paired.sum()) % concurrency == 0
    assert 2 * test.next_round(budget=5, concurrency=concurrency)[1].sum() <= 5


def test_ratings_that_fall_by_one_fail_where_every_trial_still_passes():
    test = PairedTest(KINDS)
    test.settle(pairs(*((row, (1, 0.75), (1, 1.0)) for row in range(24))))
    assert test.difference().column == 1


@pytest.mark.parametrize(("passes", "base_passes"), [(0, 12), (3, 11), (2, 10), (6, 10), (8, 10), (11, 3)])
def test_on_one_case_two_finished_runs_get_the_answer_of_fishers_exact_test(passes, base_passes):
    sides = [[[1] * count + [0] * (12 - count)] for count in (passes, base_passes)]
    exact = fisher_exact([[passes, 12 - passes], [base_passes, 12 - base_passes]], alternative="less")
    assert (compare_finished([""], runs(*sides)).difference is not None) == (exact.pvalue <= FALSE_ALARMS)


def test_finished_runs_of_unequal_size_seldom_fail_when_alike():
    rng, failures = np.random.default_rng(2), 0
    for _ in range(60):
        rates = rng.beta(2, 1, 24)
        change, base = ([rng.binomial(1, rate, size) for rate in rates] for size in (1, 4))
        failures += compare_finished(KINDS, runs(change, base)).difference is not None
    assert failures <= 3


def test_too_few_trials_to_fail_on_are_known_as_such():
    assert not compare_finished([""] * 5, runs([[0]] * 5, [[1]] * 5)).could_fail
    assert compare_finished([""] * 8, runs([[0]] * 8, [[1]] * 8)).difference
    assert not compare_finished(KINDS, runs([[1] * 5] * 24, [[0] * 5] * 24)).could_fail
