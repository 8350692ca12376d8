import numpy as np
import pytest
from scipy import stats

from evalkit.estimates.rates import rate_interval


def test_cases_that_always_or_never_pass_count_once_however_many_trials_they_have():
    wilson = stats.binomtest(30, 40).proportion_ci(method="wilson")
    assert rate_interval([1.0] * 30 + [0.0] * 10, graded=400) == pytest.approx(tuple(wilson))


def test_a_perfect_run_does_not_get_an_interval_of_no_width():
    assert rate_interval([1.0] * 40, graded=200) == pytest.approx((0.912, 1), abs=1e-3)


@pytest.mark.parametrize(("a", "b"), [(0.9, 0.11), (0.6, 0.4), (40, 5)])
def test_the_interval_covers_the_rate_of_cases_like_these(a, b):
    rng = np.random.default_rng(1)
    intervals = [rate_interval(rng.binomial(5, rng.beta(a, b, 40)) / 5, graded=200) for _ in range(400)]
    assert np.mean([low <= a / (a + b) <= high for low, high in intervals]) >= 0.93
