import numpy as np
import pytest
from scipy import stats
from scipy.special import logit

from evalkit.analysis.simulation import Scope, simulate
from evalkit.core.cases import Case
from evalkit.core.config import Config
from evalkit.estimates.suite_model import TrueSuite


def band_outlook(rate, *, cases=40, critical=0, **settings):
    """With so wide a band, only the floor and the critical cases can fail a run: both have exact odds."""
    rates = np.full(cases, rate)
    true_suite, config = TrueSuite(logit(rates), 0, 0), Config(sigma=1000, **settings)
    scope = Scope.of([Case(id=str(row), critical=row < critical) for row in range(cases)], rates, config)
    return simulate(lambda _: true_suite, scope, config, "band", nights=3, simulations=400, seed=0)


def holds(estimate, truth):
    return estimate.interval[0] <= truth <= estimate.interval[1]


def test_a_floors_false_alarms_and_smallest_drop_are_the_binomial_ones():
    outlook = band_outlook(0.6, floor=0.55)
    caught_at = stats.beta.ppf(0.2, 110, 91)  # the rate at which 109 or fewer of 200 pass, four times in five
    assert holds(outlook.false_alarms, stats.binom.cdf(109, 200, 0.6))
    assert outlook.drop.value == pytest.approx(0.6 - caught_at, rel=0.1)
    assert outlook.kind_loss.value == pytest.approx((0.6 - caught_at) * 5 / 0.6, rel=0.15)
    assert outlook.calls.value == 200


def test_critical_cases_raise_false_alarms_and_do_not_help_to_catch_a_drop():
    outlook = band_outlook(0.7, cases=5, critical=1, trials=2)
    assert holds(outlook.false_alarms, 1 - 0.7**2)
    assert set(outlook.false_alarms_by_reason) == {"critical"}
    assert outlook.drop is None
    assert band_outlook(0.5, cases=5, critical=2).drop is None  # nearly every run fails, hurt or not


def test_no_false_alarm_in_the_simulation_is_not_taken_for_none_at_all():
    alarms = band_outlook(0.5, cases=3, trials=2).false_alarms
    assert alarms.value == 0
    assert alarms.interval[1] == pytest.approx(0.0095, abs=1e-4)
