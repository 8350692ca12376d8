import numpy as np
import pytest

from evalkit.estimates.steps import steps_of
from tests.benchmarks.drift import a_case_has_fallen


def firsts(passes, trials=5, **options):
    stretches = steps_of(np.array(passes) / trials, np.full(len(passes), float(trials)), **options)
    return [nights[0] for nights in stretches]


@pytest.mark.parametrize(
    ("passes", "nights"),
    [
        ([5] * 12, [0]),
        ([5] * 8 + [1] * 4, [0, 8]),
        ([5] * 15 + [0] * 6 + [5] * 6, [0, 15, 21]),
        ([5] * 15 + [0] * 4 + [5], [0, 15, 19]),
        ([5] * 30 + [3] * 20 + [0] * 10, [0, 30, 50]),
    ],
)
def test_each_level_is_dated_to_its_first_night(passes, nights):
    assert firsts(passes) == nights


def test_one_bad_night_is_no_level():
    assert firsts([190] * 8 + [100] + [190] * 8, trials=200) == [0]


def test_steady_suites_seldom_show_a_fall_in_any_case():
    rng = np.random.default_rng(0)
    suites = [rng.binomial(5, rng.beta(0.9, 0.11, 40), (30, 40)) for _ in range(100)]
    assert np.mean([a_case_has_fallen(suite) for suite in suites]) <= 0.02
