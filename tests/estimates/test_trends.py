import numpy as np
import pytest
from scipy import stats

from evalkit.estimates.trends import MIN_NIGHTS, trend_of
from tests.benchmarks.drift import drift_is_flagged, share_flagged


def trend(rates):
    return trend_of(rates, np.full(len(rates), 200))


def test_too_few_nights_give_no_trend():
    assert trend(np.linspace(0.9, 0.5, MIN_NIGHTS - 1)) is None


def test_a_month_of_like_nights_is_fitted_by_least_squares():
    rates = np.linspace(0.9, 0.86, 28) + np.random.default_rng(0).normal(0, 0.01, 28)
    line, found = stats.linregress(np.arange(28), rates, alternative="less"), trend(rates)
    assert found.fitted == pytest.approx(line.intercept + line.slope * np.arange(28))
    assert found.p_value == pytest.approx(line.pvalue)


@pytest.mark.parametrize("rates", [np.full(30, 0.9), np.linspace(0.8, 0.95, 30)], ids=["flat", "rising"])
def test_only_a_fall_is_flagged(rates):
    assert not trend(rates).flagged


def test_a_slide_too_slow_to_show_in_a_month_is_flagged_over_a_longer_span():
    rates = np.linspace(0.9, 0.86, 200) + np.random.default_rng(0).normal(0, 0.015, 200)
    assert not trend(rates[-28:]).flagged
    assert trend(rates).flagged


def test_a_loss_of_a_point_a_week_is_flagged_within_four_weeks_four_times_in_five():
    assert share_flagged(drift_is_flagged, 150, before=10, points_a_week=1) >= 0.8


def test_a_steady_suite_that_is_looked_at_every_night_is_seldom_flagged():
    assert share_flagged(drift_is_flagged, 400, before=10, points_a_week=0) < 0.05
