"""The evidence test's error rates, on seeded suites whose true rates are known."""

import numpy as np
import pytest

from evalkit.estimates.evidence.reference import Reference, play_sequential
from tests.benchmarks import gates
from tests.benchmarks.simulated import FAMILIES, simulate
from tests.benchmarks.unseen import is_caught


def failures(gate, suites):
    return sum(gate(*suite.history(), suite.draw) for suite in suites)


def unchanged(each):
    return [simulate(family, seed) for family in FAMILIES for seed in range(each)]


def test_check_seldom_fails_an_unchanged_run_though_it_looks_after_every_round():
    assert failures(gates.sequential, unchanged(100)) <= 6


def test_three_nights_seldom_make_a_bad_night_look_like_a_drop_and_still_show_a_hurt_kind():
    noisy = (simulate("flaky, noisy nights", seed, nights=3) for seed in range(600))
    assert failures(gates.sequential, noisy) <= 14
    hurt = (simulate("settled", seed, nights=3).hurt("kind") for seed in range(60))
    assert failures(gates.sequential, hurt) >= 54


def test_one_trial_a_night_seldom_makes_a_bad_night_look_like_a_drop():
    suites = (simulate("flaky, noisy nights", seed, nights=10) for seed in range(200))
    assert sum(gates.sequential(*suite.history(trials=1), suite.draw) for suite in suites) <= 8


def test_five_trials_seldom_fail_an_unchanged_run():
    assert failures(gates.fixed, unchanged(100)) <= 10


def test_check_spends_fewer_calls_than_five_trials_on_a_settled_suite():
    suites = [simulate("settled", seed, cases=40) for seed in range(50)]
    failures(gates.sequential, suites)
    assert np.mean([suite.calls for suite in suites]) < 180


@pytest.mark.parametrize("shape", ["cases", "kind", "diffuse"])
def test_check_catches_each_shape_of_drop(shape):
    assert failures(gates.sequential, (simulate("settled", seed).hurt(shape) for seed in range(60))) >= 55


def test_mains_own_drop_is_excused_and_a_further_one_is_not():
    def on_main():
        return [simulate("settled", seed).hurt("kind", slice(-3, None)) for seed in range(60)]

    assert failures(gates.sequential, on_main()) <= 2
    assert failures(gates.sequential, [suite.hurt("cases") for suite in on_main()]) >= 54


def test_a_drop_that_main_has_mended_fails_when_it_comes_back():
    suites = (simulate("settled", seed).hurt("kind", slice(-4, -2)).hurt("kind") for seed in range(60))
    assert failures(gates.sequential, suites) >= 45


@pytest.mark.parametrize(("nights", "sequential"), [(3, False), (10, False), (3, True), (10, True)])
def test_the_drop_that_could_have_gone_unseen_is_caught_about_four_times_in_five(nights, sequential):
    suites = [simulate(family, seed, nights=nights) for family in FAMILIES for seed in range(18)]
    caught = [is_caught(Reference(*s.history()), s.rates[-1], s.rng, sequential=sequential) for s in suites]
    assert 0.7 <= np.mean(caught) <= 0.9


def test_a_smaller_budget_could_leave_a_larger_drop_unseen_and_a_tiny_suite_any_drop():
    reference, first = Reference(*simulate("flaky", 0, cases=40, nights=3).history()), np.full(40, 3)
    assert reference.unseen_drop(first, max_trials=4) > reference.unseen_drop(first, max_trials=30)
    assert Reference([[1], [0], [1]], [[1]] * 3, [""]).unseen_drop([1]) is None


def test_draws_keep_to_the_budget_and_spare_critical_cases():
    for seed in range(20):
        suite, rounds = simulate("flaky", seed, cases=40).hurt("flakier"), []

        def draw(counts, suite=suite, rounds=rounds):
            rounds.append(counts)
            return suite.draw(counts)

        play_sequential(Reference(*suite.history()), draw, max_trials=6, critical=np.arange(40) < 2)
        drawn = sum(rounds)
        assert drawn.min() >= 3
        assert drawn[:2].tolist() == [5, 5]
        assert drawn.sum() <= 6 * 40


@pytest.mark.parametrize(("passes", "trials"), [([6, 0], [5, 5]), ([-1, 0], [5, 5]), ([1], [5])])
def test_impossible_counts_are_refused(passes, trials):
    reference = Reference(np.full((3, 2), 5), np.full((3, 2), 5), ["", ""])
    with pytest.raises(ValueError, match="passes"):
        reference.weigh(passes, trials, sequential=False)


def broken_for_two_nights(trials, good_nights):
    """Eleven cases of one kind broke together, beside ten that never pass and twenty that always do."""
    passes = np.tile(np.r_[np.ones(11), np.zeros(10), np.ones(20)].astype(int) * trials, (good_nights + 2, 1))
    passes[-2:, :11] = 0
    kinds = ["compiler"] * 21 + ["python"] * 20
    return Reference(passes, np.full_like(passes, trials), kinds), passes[0].copy(), np.full(41, trials)


def test_the_run_that_fixes_main_is_not_said_to_share_its_drop_over_one_stray_miss():
    reference, fixed, trials = broken_for_two_nights(trials=1, good_nights=1)
    fixed[3] = 0
    evidence = reference.weigh(fixed, trials, sequential=False)
    assert (evidence.regressed, evidence.inherited) == (False, None)


def test_a_case_that_a_fix_clearly_leaves_broken_is_still_named():
    reference, fixed, trials = broken_for_two_nights(trials=5, good_nights=8)
    fixed[3] = 0
    inherited = reference.weigh(fixed, trials, sequential=False).inherited
    assert (inherited.cases, inherited.since) == ((3,), 8)


def test_cases_that_broke_and_were_mended_on_different_nights_are_each_read_at_their_latest_rate():
    unchanged_fails = relapse_fails = 0
    for seed in range(20):
        suite = simulate("settled", seed, cases=40, nights=10)
        *broken, mended = np.argsort(-suite.rates[-1])[:4]
        for case, night in zip(broken, (3, 7, 9), strict=True):
            suite.rates[night:, case] = 0.02
        suite.rates[:6, mended] = 0.02
        reference = Reference(*suite.history())
        unchanged_fails += play_sequential(reference, suite.draw).regressed
        suite.rates[-1, mended] = 0.02
        relapse_fails += play_sequential(reference, suite.draw).regressed
    assert unchanged_fails <= 1
    assert relapse_fails >= 18


def test_two_misses_by_a_case_that_never_missed_weigh_more_than_three_by_a_coin_toss():
    past = np.tile([5, 5, 5, 2, 0], (10, 1))
    past[::2, 3] = 3
    trials = np.tile([5, 5, 5, 5, 0], (10, 1))
    evidence = Reference(past, trials, [""] * 5).weigh([1, 3, 3, 0, 0], [3] * 5, sequential=False)
    steady, unharmed, _, coin_toss, new = evidence.weights
    assert steady > coin_toss > new == 0 > unharmed
