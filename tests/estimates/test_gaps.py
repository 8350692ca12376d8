import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import stats

from evalkit.estimates.gaps import Gaps
from evalkit.estimates.reruns import Counts
from tests.benchmarks.comparisons import KINDS, SUITES, detection, false_alarms


def side(*runs, trials=5):
    passes = np.array(runs)
    return Counts(passes, np.full_like(passes, trials))


def test_the_interval_is_the_paired_t_interval():
    a, b = [5, 4, 3, 5, 0, 2], [4, 4, 1, 5, 1, 0]
    expected = stats.ttest_rel(np.array(b) / 5, np.array(a) / 5).confidence_interval()
    assert Gaps(side(a), side(b)).overall().interval == pytest.approx(tuple(expected))


def test_one_trial_of_one_run_gives_no_rerun_interval():
    assert Gaps(side([1, 0, 1], trials=1), side([5, 2, 4])).overall().rerun_interval is None


def test_trials_that_all_agree_do_not_make_the_rerun_interval_zero_wide():
    low, high = Gaps(side([5] * 10), side([5] * 10)).overall().rerun_interval
    assert low < -0.02 < 0.02 < high


def test_three_cases_that_flipped_once_prove_nothing():
    gap = Gaps(side([1] * 3, trials=1), side([0] * 3, trials=1)).overall()
    assert (gap.difference, gap.is_clear) == (-1, False)


def test_with_one_trial_a_side_the_exact_chance_of_a_false_difference_is_under_5_percent():
    def is_clear(fell, rose):
        a, b = [1] * fell + [0] * rose + [1] * 100, [0] * fell + [1] * rose + [1] * 100
        return Gaps(side(a, trials=1), side(b, trials=1)).overall().is_clear

    clear = [(fell, rose) for fell in range(26) for rose in range(fell) if is_clear(fell, rose)]
    for expected_flips in (4, 10, 20):
        chances = stats.poisson.pmf(np.arange(26), expected_flips / 2)
        assert 0.01 < 2 * sum(chances[fell] * chances[rose] for fell, rose in clear) < 0.05


def test_a_gap_is_not_clear_when_one_sides_own_runs_differ_as_much():
    steady, lower = side(*[[5] * 40] * 3), [4] * 40
    assert Gaps(steady, side(lower, lower, lower)).overall().is_clear
    assert not Gaps(steady, side([5] * 40, [5] * 40, [2] * 40)).overall().is_clear


def test_a_kind_that_would_stand_out_alone_does_not_among_many():
    a, b = np.full(80, 5), np.r_[[3] * 4, [5] * 76]
    among_two, among_twenty = (np.minimum(np.arange(80) // 4, kinds - 1) for kinds in (2, 20))
    gaps = Gaps(side(a), side(b))
    assert gaps.by_kind(among_two)[0].is_clear
    assert not gaps.by_kind(among_twenty)[0].is_clear


runs = st.lists(st.lists(st.integers(0, 3), min_size=6, max_size=6), min_size=1, max_size=3)


@given(runs, runs)
def test_swapping_the_sides_mirrors_the_gap_and_clear_means_that_zero_is_excluded(a, b):
    a, b = side(*a, trials=3), side(*b, trials=3)
    there, back = Gaps(a, b).overall(), Gaps(b, a).overall()
    low, high = there.rerun_interval
    assert (back.difference, *back.rerun_interval) == pytest.approx((-there.difference, -high, -low))
    assert there.is_clear == back.is_clear == (low * high > 0)


@pytest.mark.parametrize(
    ("day", "runs", "trials"), [("calm", 1, 1), ("calm", 1, 5), ("calm", 3, 2), ("moody", 3, 5)]
)
def test_an_unchanged_model_is_declared_different_at_most_one_time_in_twenty(day, runs, trials):
    overall, any_kind = false_alarms("mature", day, [(runs, trials)] * 2, KINDS["5 of 8"], repeats=300)
    assert overall <= 0.05
    assert any_kind <= 0.05


def test_a_kind_that_loses_three_passes_in_ten_is_found_with_three_runs_a_side():
    assert detection(SUITES["mature"], KINDS["5 of 8"], runs=3, repeats=60) >= 0.85
