from itertools import pairwise
from math import comb

import pytest
from hypothesis import given, strategies as st

from evalkit.core.tally import case_rate, mean_rate
from evalkit.estimates.repeats import pass_at_k, pass_hat_k


@given(st.lists(st.integers(0, 6), min_size=1, max_size=12))
def test_with_equal_trials_both_curves_are_the_usual_unbiased_estimates(passes):
    fails = [6 - passed for passed in passes]

    def all_of(counts, k):
        return sum(comb(count, k) / comb(6, k) for count in counts) / len(counts)

    assert pass_hat_k(passes, fails) == pytest.approx([all_of(passes, k) for k in range(1, 7)])
    assert pass_at_k(passes, fails) == pytest.approx([1 - all_of(fails, k) for k in range(1, 7)])


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6)), min_size=1, max_size=12))
def test_with_uneven_trials_the_curve_starts_at_the_rate_and_never_rises(counts):
    curve = pass_hat_k(*zip(*counts, strict=True))
    rate = mean_rate(case_rate(*pair) for pair in counts)
    assert curve[:1] == pytest.approx([] if rate is None else [rate])
    assert all(0 <= later <= earlier + 1e-12 for earlier, later in pairwise(curve))


def test_one_case_that_lost_trials_to_errors_does_not_shorten_the_curve():
    assert pass_hat_k([5, 5, 1], [0, 0, 0]) == [1.0] * 5
