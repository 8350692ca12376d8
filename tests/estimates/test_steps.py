import numpy as np

from evalkit.estimates.steps import Fall, standing_falls


def falls(*series):
    passes = np.array(series, dtype=float).T
    return standing_falls(passes, np.full(passes.shape, 5.0))


def test_a_fall_is_dated_to_its_first_night():
    assert falls([5] * 12, [5] * 8 + [1] * 4) == [Fall(series=1, start=0, night=8)]


def test_a_fall_that_was_mended_is_not_listed():
    assert falls([5] * 15 + [0] * 6 + [5] * 6) == []


def test_a_short_fall_that_was_mended_last_night_is_not_listed():
    assert falls([5] * 15 + [0] * 4 + [5]) == []


def test_a_second_fall_is_measured_from_the_level_after_the_first():
    assert falls([5] * 30 + [3] * 20 + [0] * 10) == [Fall(series=0, start=30, night=50)]


def test_steady_suites_seldom_show_a_fall_in_any_case():
    rng = np.random.default_rng(0)
    suites = [rng.binomial(5, rng.beta(0.9, 0.11, (40, 1)), (40, 30)) for _ in range(200)]
    assert np.mean([bool(falls(*suite)) for suite in suites]) <= 0.02
