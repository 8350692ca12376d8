import numpy as np
import pytest

from evalkit.estimates.costs import compare_costs


@pytest.mark.parametrize(("spread", "is_latency"), [(0, False), (0.05, False), (0.2, True)])
def test_a_cost_seldom_rises_by_chance_and_a_tripling_is_clear(spread, is_latency):
    rng = np.random.default_rng(6)
    tables = np.exp(
        rng.normal(0, 1, 20) + rng.normal(0, spread, (200, 11, 1)) + rng.normal(0, 0.1, (200, 11, 20))
    )

    def clear(factor):
        changes = (compare_costs(t[:-1].tolist(), t[-1] * factor, is_latency=is_latency) for t in tables)
        return np.mean([change.clear_rise for change in changes])

    assert clear(1) <= 0.02
    assert clear(3) >= 0.95


def test_one_runaway_case_is_no_clear_rise():
    assert not compare_costs([[1.0] * 20] * 10, [1.0] * 19 + [15.0]).clear_rise


def test_costs_are_compared_on_the_same_cases():
    change = compare_costs([[1.0, 9.0, None], [None, 9.0, None]], [1.0, None, 50.0])
    assert (change.mean, change.baseline_mean, change.cases, change.nights) == (1, 1, 1, 1)


@pytest.mark.parametrize("saving", [0.3, 0.55])
def test_a_saving_that_main_has_kept_is_the_baseline(saving):
    nights = [[1.0] * 20] * 10 + [[saving] * 20] * 3
    undone = compare_costs(nights, [1.0] * 20)
    assert (undone.clear_rise, undone.since, undone.baseline_mean) == (True, None, pytest.approx(saving))
    assert not compare_costs(nights, [saving] * 20).clear_rise
    assert not compare_costs(nights[:-1], [1.0] * 20).clear_rise


@pytest.mark.parametrize("risen", [1, 2, 4])
def test_nights_that_failed_do_not_raise_the_level_that_the_next_is_held_to(risen):
    nights = np.repeat([1.0, 1.31], [4, risen])[:, None] * np.ones(20)
    for recording in (False, True):
        change = compare_costs(nights, np.full(20, 1.31), recording=recording)
        assert (change.clear_rise, change.baseline_mean, change.since) == (True, pytest.approx(1), 4)


def test_a_further_rise_is_held_to_the_newest_nights_and_so_is_a_night_once_they_are_the_most():
    nights = np.repeat([1.0, 1.31], [4, 5])[:, None] * np.ones(20)
    further = compare_costs(nights[:6], np.full(20, 1.5))
    assert (further.clear_rise, further.baseline_mean, further.since) == (True, pytest.approx(1.31), None)
    assert not compare_costs(nights, np.full(20, 1.31), recording=True).clear_rise
