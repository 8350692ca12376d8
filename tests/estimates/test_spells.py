import numpy as np
import pytest

from evalkit.estimates.spells import Spell, ended_spell


def spell_in(levels, deviation=0.1):
    levels = np.array(levels, dtype=float).reshape(len(levels), -1)
    return ended_spell(np.nan_to_num(levels), ~np.isnan(levels) / deviation**2)


@pytest.mark.parametrize(
    ("levels", "nights"),
    [
        ([0, 0, 0, 0, 0, -1, -1, 0], range(5, 7)),
        ([-1, -1, -1, -1, -1, 0, 0, 0], range(5)),
        ([0, 0, 0, 0, 0, 0, -1, -1], None),  # main still shows it
        ([0, 0, 0, 0, 0, -1, -1, np.nan], None),  # and has not been seen since
        ([-1, -1, -1, -1, -1, -1, 0, 0], None),  # too few nights would be left
        ([0, -1, 0, 0, -1, 0, -1, 0], None),  # bad nights that recur are noise
        ([0, 0, 0, -0.2, 0, 0, 0, 0], None),
    ],
)
def test_only_a_clear_spell_that_main_has_left_behind_is_found(levels, nights):
    assert spell_in(levels) == (nights and Spell(0, nights))


def test_a_spell_names_its_series():
    levels = np.zeros((8, 3))
    levels[2:4, 1] = -1
    assert spell_in(levels) == Spell(1, range(2, 4))


def test_nights_that_scatter_far_more_than_stated_seldom_hold_one():
    rng = np.random.default_rng(0)
    assert sum(spell_in(rng.normal(0, 1, (10, 3))) is not None for _ in range(1000)) <= 15
