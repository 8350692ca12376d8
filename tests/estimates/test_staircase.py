import numpy as np
import pytest
from scipy.special import ndtr, ndtri

from evalkit.estimates.staircase import Staircase


def search(chance_of, seed=0, tries=340):
    rng, staircase = np.random.default_rng(seed), Staircase()
    for _ in range(tries):
        staircase.record(caught=rng.random() < chance_of(staircase.loss))
    return staircase.estimate()


@pytest.mark.parametrize("noise", [0.002, 0.02, 0.2])
def test_it_finds_the_loss_caught_four_times_in_five_and_its_interval_covers_it(noise):
    truth = noise * (2 + ndtri(0.8))
    found = [search(lambda loss: ndtr(loss / noise - 2), seed) for seed in range(100)]
    assert np.mean([loss for loss, _ in found]) == pytest.approx(truth, rel=0.03)
    assert np.mean([low <= truth <= high for _, (low, high) in found]) >= 0.88


def test_it_finds_none_where_a_total_loss_is_often_missed():
    assert search(lambda loss: 0.6 * loss) is None
