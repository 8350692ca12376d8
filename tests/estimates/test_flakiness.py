import numpy as np
import pytest

from evalkit.estimates.flakiness import flaky_cases, is_flaky


@pytest.mark.parametrize(
    "rates",
    [[1, 0], [1, 1, 1, 1, 0], [1, 0.8, 1, 1, 0.6, 1, 0, 0.2, 0], [0, 0, 0, 1, 1], [1] * 5 + [0.4, 0.6] * 3],
)
def test_a_case_that_broke_or_was_mended_once_is_not_flaky(rates):
    assert np.std(rates, ddof=1) > 0.2
    assert not is_flaky(rates, 5 * len(rates))


@pytest.mark.parametrize(
    "rates", [[1, 0, 1], [1, 0, 0, 1], [0.8, 0.2, 0.6, 1, 0.4], [1, 0, 1, 1, 0, 0, 1, 0]]
)
def test_a_case_that_goes_up_and_down_is_flaky(rates):
    assert is_flaky(rates, 5 * len(rates))


@pytest.mark.parametrize("rates", [[], [0], [1, 1, 1], [0.8, 1, 0.6], [1, 0.8, 1, 0.8]])
def test_a_deviation_of_a_fifth_or_less_is_not_flaky(rates):
    assert not is_flaky(rates, 5 * len(rates))


@pytest.mark.parametrize("nights", [6, 10])
def test_chance_seldom_makes_a_coin_toss_look_like_a_step(nights):
    nightly = np.random.default_rng(0).binomial(5, 0.5, (1000, nights)) / 5
    wide = nightly[nightly.std(axis=1, ddof=1) > 0.201]
    assert np.mean([is_flaky(rates.tolist(), 5 * nights) for rates in wide]) > 0.99


@pytest.mark.parametrize("down", [[1, 2], [0, 1], [3], [1, 2, 3, 4]])
def test_the_nights_on_which_a_whole_kind_was_down_make_none_of_its_cases_flaky(down):
    rates, kinds = np.ones((7, 40)), ["broken"] * 5 + ["other"] * 35
    rates[down, :5] = 0
    rates[:, 39] = [1, 0, 1, 0, 1, 0, 1]
    rates[6, 20] = np.nan
    assert np.flatnonzero(flaky_cases(rates, np.full(rates.shape, 5), kinds)).tolist() == [39]


def test_a_flaky_case_does_not_pass_for_its_small_kind_being_down():
    rates = np.array([[1, 1, 0, 1, 0, 1], [1] * 6, [1] * 6], dtype=float).T
    assert flaky_cases(rates, np.full(rates.shape, 10), ["a", "a", "b"]).tolist() == [True, False, False]
