import numpy as np
import pytest
from scipy.special import expit, logit

from evalkit.estimates.suite_model import SuitePosterior, TrueSuite


def suites_like(passes, trials=5):
    rng, drawn = np.random.default_rng(0), SuitePosterior(passes, np.full_like(passes, trials))
    return [drawn.draw(rng, np.arange(passes.shape[1])) for _ in range(100)]


def history(rates, night_sd=0.0, case_sd=0.0, nights=30):
    rng = np.random.default_rng(1)
    return rng.binomial(5, TrueSuite(logit(rates), night_sd, case_sd).nightly_rates(rng, nights))


@pytest.mark.parametrize(("night_sd", "case_sd"), [(0, 0), (0.6, 0), (0, 1.2)])
def test_noise_that_nights_share_is_told_from_each_cases_own(night_sd, case_sd):
    drawn = suites_like(history(np.linspace(0.3, 0.97, 40), night_sd, case_sd))
    assert np.mean([true_suite.night_sd for true_suite in drawn]) == pytest.approx(night_sd, abs=0.2)
    assert np.mean([true_suite.case_sd for true_suite in drawn]) == pytest.approx(
        case_sd, abs=0.6 * night_sd + 0.2
    )


def test_cases_that_differ_only_by_luck_are_drawn_alike():
    passes = history(np.full(60, 0.8), nights=4)
    spread = np.mean([expit(true_suite.levels).std() for true_suite in suites_like(passes)])
    assert spread < 0.6 * (passes.mean(axis=0) / 5).std()


def test_a_case_that_never_failed_may_yet_but_less_so_after_more_nights():
    def misses(nights):
        return np.mean([expit(-true_suite.levels) for true_suite in suites_like(np.full((nights, 10), 5))])

    assert 0 < misses(30) < misses(3) < 0.05


@pytest.mark.parametrize(("passing", "broken", "mended"), [(0.84, 0.021, 0.021), (1, 0.025, 0)])
def test_a_harmless_edit_flips_about_two_cases_in_a_hundred_even_in_a_tuned_suite(passing, broken, mended):
    rng, cases = np.random.default_rng(0), 20_000
    suite = TrueSuite(np.where(rng.random(cases) < passing, 9.0, -8.0), 0, 0)
    day, once = suite.day(rng, spared=np.zeros(cases, bool)), np.ones(cases, int)
    moves = day.change(rng)(once) - day.base(rng)(once)
    assert ((moves < 0).mean(), (moves > 0).mean()) == pytest.approx((broken, mended), abs=0.004)
