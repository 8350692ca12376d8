import numpy as np
import pytest

from evalkit.estimates.scores import weigh_history
from tests.benchmarks.scores import SHAPES, sample_of

KINDS = [f"kind-{case % 4}" for case in range(24)]


def weighed(*scores):
    return weigh_history([sample_of(values) for values in scores], KINDS, sequential=False)


@pytest.mark.parametrize("shape", SHAPES)
def test_unchanged_scores_seldom_fail_whatever_their_shape(shape):
    rng = np.random.default_rng(1)
    assert sum(weighed(SHAPES[shape](rng, (7, 24, 5))).regressed for _ in range(20)) <= 1


def test_a_small_even_fall_in_a_tight_score_is_found_by_its_mean():
    values = SHAPES["tight"](np.random.default_rng(2), (11, 24, 5))
    values[-1] -= 0.015
    test = weighed(values)
    assert test.regressed
    assert test.scores[0].fall.shape == "diffuse"


def test_a_kind_s_bad_night_in_a_large_suite_is_no_fall_where_kinds_often_have_one():
    rng = np.random.default_rng(4)
    kinds = [f"kind-{case % 5}" for case in range(400)]
    runs = [sample_of(SHAPES["moody_kinds"](rng, (5, 400, 5))) for _ in range(40)]
    assert sum(weigh_history([run], kinds, sequential=False).regressed for run in runs) <= 1


def test_deep_lapses_are_found_on_restless_nights_though_the_mean_holds():
    rng = np.random.default_rng(5)
    values = SHAPES["moody"](rng, (7, 24, 5))
    values[-1] = np.where(rng.random((24, 5)) < 0.2, 0, values[-1] + 0.15)
    assert values[-1].mean() > values[:-1].mean(axis=(1, 2)).min()
    assert weighed(values).regressed


def test_only_the_score_that_fell_is_blamed():
    rng = np.random.default_rng(3)
    scores = [SHAPES["rare"](rng, (11, 24, 5)) for _ in range(3)]
    scores[1][-1, 2::4] *= 0.75
    test = weighed(*scores)
    assert test.fell == (False, True, False)
    assert test.scores[1].fall.kind == "kind-2"


def test_trials_that_repeat_each_other_count_once():
    values = SHAPES["repeating"](np.random.default_rng(4), (11, 24, 5))
    assert sample_of(values).correlation == pytest.approx(1)
    assert weighed(values).scores[0].useful_trials == 1


def test_gaps_in_the_history_and_cases_without_one_are_borne():
    rng = np.random.default_rng(5)
    values = SHAPES["uneven"](rng, (6, 24, 3))
    values[rng.random(values.shape) < 0.4] = np.nan
    values[:-1, :4], values[2], values[-1, :4] = np.nan, np.nan, 0
    assert not weighed(values).regressed
