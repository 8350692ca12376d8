import pytest

from evalkit.analysis.plans import Estimate, Growth


@pytest.mark.parametrize(
    ("now", "cases", "trials", "answer"),
    [
        (0.10, 0.07, 0.09, "cases"),
        (0.10, 0.09, 0.07, "trials"),
        (0.10, 0.07, 0.075, "either"),
        (0.10, 0.097, 0.099, "neither"),
        (None, 0.5, None, "cases"),
        (None, None, None, "neither"),
    ],
)
def test_one_way_to_grow_wins_only_by_more_than_sampling_error(now, cases, trials, answer):
    now, cases, trials = (
        drop and Estimate(drop, (drop - 0.004, drop + 0.004)) for drop in (now, cases, trials)
    )
    assert Growth(method="band", now=now, more_cases=cases, more_trials=trials).helps_more == answer
