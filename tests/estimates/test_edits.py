"""The engine's error rates and rules, on seeded suites whose truth is known."""

import numpy as np
import pytest
from scipy.stats import ttest_rel

from evalkit.estimates.edits import Counts, Scales, Side, play
from tests.benchmarks import edit_bench, gate_rates, gates, scores
from tests.benchmarks.public_results import polite_pairs
from tests.benchmarks.rates import kinds_of
from tests.benchmarks.unseen import shares_caught

KINDS = kinds_of(30)


def edited(gate, suites, change, runs, *, nights=0, cases=36):
    """The share of runs that fail, and their mean calls."""
    seeds = [(suite, seed) for suite in suites for seed in range(runs)]
    return np.mean([edit_bench.play(gate, suite, change, cases, nights, [1, n]) for suite, n in seeds], 0)


def plain(gate, suites, change, runs, *, nights=10):
    suites = [gate_rates.SUITES[name] for name in suites]
    played = [gate_rates.play(gate, one, change, 44, nights, [2, n]) for one in suites for n in range(runs)]
    return np.mean(played, axis=0)[0]


def source(written, reworded=None, seed=0):
    rng = np.random.default_rng(seed)
    rates = {False: written, True: written if reworded is None else reworded}
    return lambda counts, reworded=False: rng.binomial(counts, rates[reworded])


def first(*rates):
    """A suite that passes, but for its first cases."""
    return np.r_[rates, np.ones(len(KINDS) - len(rates))]


def checked(change, base=None, *, nights=None, **options):
    scales = Scales(KINDS, nights, adaptive=True, **options)
    sides = play(scales, change, base)
    return scales.weigh(*sides), sides


def steady(rates, nights=8):
    return Counts.of(np.tile(5 * rates, (nights, 1)), np.full((nights, len(rates)), 5))


def finished(passes, trials=5):
    return Side.of(Counts.of(passes, np.full(len(passes), trials)))


@pytest.mark.parametrize("nights", [0, 10])
def test_harmless_edits_seldom_fail_and_cost_few_calls(nights):
    fails, calls = edited(gates.against, ["cold", "warm", "tuned"], "harmless", 40, nights=nights)
    assert fails <= 0.05
    assert calls <= (165 if nights else 230)


def test_an_improvement_is_called_better_and_a_harmless_edit_seldom_is():
    assert edited(gates.called_better, ["cold", "warm"], "improved", 15)[0] >= 0.45  # about 0.6 in truth
    assert edited(gates.called_better, ["cold", "warm"], "harmless", 30)[0] <= 0.07


@pytest.mark.parametrize("change", ["kind", "rule", "diffuse"])
def test_real_breaks_are_caught_among_an_edits_flips(change):
    assert edited(gates.against, ["cold", "warm"], change, 12)[0] >= 0.9


@pytest.mark.parametrize(
    ("gate", "nights"), [(gates.sequential, 10), (gates.fixed, 3), (gates.against, 0), (gates.finished, 0)]
)
def test_an_unchanged_run_seldom_fails_however_flaky_its_suite(gate, nights):
    assert plain(gate, gate_rates.SUITES, "none", 15, nights=nights) <= 0.035


@pytest.mark.parametrize("change", ["kind", "sparse", "diffuse", "further"])
def test_the_nights_alone_show_each_shape_of_drop(change):
    assert plain(gates.sequential, ["mature"], change, 25) >= 0.85


def test_a_drop_that_the_nights_show_already_is_excused():
    assert plain(gates.sequential, ["mature", "hard"], "inherited", 25) <= 0.06


def test_real_polite_prefixes_seldom_fail_a_finished_run(shared_data):
    pairs = polite_pairs(shared_data / "trials" / "politeness.csv", 40, 5, 100, np.random.default_rng(0))
    assert sum(evidence.fails for evidence in pairs) <= 5


def test_a_case_that_fails_in_every_wording_is_broken_and_one_that_wavers_is_borderline():
    evidence, _ = checked(source(first(0, 0), first(0, 0.5)), source(first()))
    assert (evidence.direction, evidence.broke, evidence.borderline) == ("worse", (0,), (1,))
    assert [(shift.rule, shift.cases) for shift in evidence.shifts] == [("wordings", (0,))]


def test_one_broken_case_fails_a_flaky_suite_though_the_base_slips_in_some_wordings():
    rates = np.full(len(KINDS), 0.88)
    found = [checked(source(rates * first(0), seed=n), source(rates, seed=n + 9))[0] for n in range(6)]
    assert sum(evidence.fails and evidence.broke == (0,) for evidence in found) >= 5


def test_a_failed_run_does_not_name_its_borderline_cases_as_broken():
    hurt = np.where(np.array(KINDS) == "kind-2", 0.0, 1.0)
    evidence, _ = checked(source(hurt * first(0), hurt * first(0.5)), source(first()))
    assert (sorted(evidence.broke), evidence.borderline) == (list(range(2, 30, 5)), (0,))


def test_a_case_is_judged_as_written_where_the_base_fails_every_wording():
    never = np.zeros(len(KINDS))
    evidence, _ = checked(source(first(0), never), source(first(), never))
    assert [(shift.rule, shift.cases) for shift in evidence.shifts] == [("as-written", (0,))]


def test_two_broken_cases_of_a_few_are_named_and_are_no_fall_of_the_suite():
    evidence = Scales([""] * 6, edited=False).weigh(finished([0, 0, 5, 5, 5, 5]), finished([5] * 6))
    assert [(shift.shape, shift.cases) for shift in evidence.shifts] == [("cases", (0, 1))]


def test_the_nights_alone_ask_for_two_broken_cases():
    found = [checked(source(first(*[0] * broken)), nights=steady(first()))[0] for broken in (1, 2)]
    assert [evidence.fails for evidence in found] == [False, True]


def test_gains_in_one_kind_excuse_no_broken_case_in_it():
    was = np.where(np.array(KINDS) == "kind-0", 0.0, 1.0)
    was[0] = 1
    evidence, _ = checked(source(first(0)), source(was))
    assert (evidence.direction, evidence.broke, len(evidence.mended)) == ("mixed", (0,), 5)


def test_cases_that_rose_or_fail_on_both_sides_are_not_chased():
    _, (change, base) = checked(source(first(0, 0, 1)), source(first(0, 0, 0)), nights=steady(first(0, 0, 0)))
    assert (change.calls + base.calls)[:2].max() <= 6
    assert change.written.trials[2] <= 6


def test_no_case_takes_more_than_its_cap_on_either_side():
    rates = np.full(len(KINDS), 0.8)
    _, sides = checked(source(rates * 0.9), source(rates, seed=1), max_trials=8)
    assert max(side.calls.max() for side in sides) == 8


def test_one_flip_fails_a_finished_run_only_where_nothing_was_edited_or_under_strict():
    sides = finished(5 * first(0)), finished(5 * first())
    fails = [Scales(KINDS, **how).fails(*sides) for how in ({}, {"edited": False}, {"strict": True})]
    assert fails == [False, True, True]


def test_the_net_change_has_the_interval_of_a_paired_t_test():
    ours, theirs = np.random.default_rng(3).binomial(5, 0.7, (2, len(KINDS)))
    net = Scales(KINDS).weigh(finished(ours), finished(theirs)).net
    assert (net.low, net.high) == pytest.approx(ttest_rel(ours / 5, theirs / 5).confidence_interval())


def test_a_drop_that_main_has_mended_fails_when_it_comes_back():
    hurt = np.where(np.array(KINDS) == "kind-1", 1, 5)
    nights = np.full((9, len(KINDS)), 5)
    nights[4:7] = hurt
    assert Scales(KINDS, Counts.of(nights, np.full_like(nights, 5))).fails(finished(hurt))


def test_a_case_that_a_fix_of_main_leaves_broken_is_still_named_with_its_night():
    nights = np.full((10, len(KINDS)), 5)
    nights[8:, ::5] = 0
    scales = Scales(KINDS, Counts.of(nights, np.full_like(nights, 5)))
    assert [shift for shift in scales.weigh(finished(5 * first())).shifts if shift.fell] == []
    (inherited,) = [shift for shift in scales.weigh(finished(nights[-1])).shifts if shift.fell]
    assert (inherited.inherited, inherited.kind, inherited.since) == (True, "kind-0", 8)


def test_two_misses_by_a_case_that_never_missed_weigh_more_than_three_by_a_coin_toss():
    nights = np.tile([5, 5, 5, 2, 0], (10, 1))
    nights[::2, 3] = 3
    scales = Scales([""] * 5, Counts.of(nights, np.tile([5, 5, 5, 5, 0], (10, 1))), edited=False)
    steady_case, unharmed, _, coin_toss, new = scales.weigh(finished([1, 3, 3, 0, 0], 3)).weights
    assert steady_case > coin_toss > unharmed
    assert new == pytest.approx(0, abs=1e-6)


def test_the_drop_that_could_have_gone_unseen_is_caught_about_four_times_in_five():
    rng = np.random.default_rng(4)
    caught = [shares_caught(gate_rates.SUITES[name], 40, 10, 15, rng) for name in ("mature", "hard", "moody")]
    assert all(0.65 <= share <= 0.95 for share in np.mean(caught, axis=0))


@pytest.mark.parametrize(("passes", "trials"), [([6, 0], [5, 5]), ([-1, 0], [5, 5]), ([1], [5, 5])])
def test_impossible_counts_are_refused(passes, trials):
    with pytest.raises(ValueError, match="total"):
        Counts.of(passes, trials)


@pytest.mark.parametrize("shape", scores.SHAPES)
def test_unchanged_scores_seldom_fail_whatever_their_shape(shape):
    assert sum(scores.play(shape, "none", (7, 24, 5), seed) for seed in range(20)) <= 1


def test_a_small_even_fall_in_a_tight_score_is_found():
    values = scores.tight(np.random.default_rng(2), (11, 30, 5))
    assert gates.scores([values[:-1]], [values[-1] - 0.015], KINDS)


def test_gaps_in_the_history_and_cases_without_one_are_borne():
    rng = np.random.default_rng(5)
    values = scores.uneven(rng, (6, 30, 3))
    values[rng.random(values.shape) < 0.4] = np.nan
    values[:-1, :4], values[2], values[-1, :4] = np.nan, np.nan, 0
    assert not gates.scores([values[:-1]], [values[-1]], KINDS)
