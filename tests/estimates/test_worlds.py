import numpy as np
import pytest
from scipy.special import expit, logit

from evalkit.estimates.worlds import World, Worlds


def worlds_like(passes, trials=5):
    rng, worlds = np.random.default_rng(0), Worlds(passes, np.full_like(passes, trials))
    return [worlds.draw(rng, np.arange(passes.shape[1])) for _ in range(100)]


def history(rates, shift=0.0, swing=0.0, nights=30):
    rng = np.random.default_rng(1)
    return rng.binomial(5, World(logit(rates), shift, swing).nightly_rates(rng, nights))


@pytest.mark.parametrize(("shift", "swing"), [(0, 0), (0.6, 0), (0, 1.2)])
def test_noise_that_nights_share_is_told_from_each_cases_own(shift, swing):
    worlds = worlds_like(history(np.linspace(0.3, 0.97, 40), shift, swing))
    assert np.mean([world.shift for world in worlds]) == pytest.approx(shift, abs=0.2)
    assert np.mean([world.swing for world in worlds]) == pytest.approx(swing, abs=0.6 * shift + 0.2)


def test_cases_that_differ_only_by_luck_are_drawn_alike():
    passes = history(np.full(60, 0.8), nights=4)
    spread = np.mean([expit(world.levels).std() for world in worlds_like(passes)])
    assert spread < 0.6 * (passes.mean(axis=0) / 5).std()


def test_a_case_that_never_failed_may_yet_but_less_so_after_more_nights():
    def misses(nights):
        return np.mean([expit(-world.levels) for world in worlds_like(np.full((nights, 10), 5))])

    assert 0 < misses(30) < misses(3) < 0.05
