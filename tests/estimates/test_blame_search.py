"""The search, on simulated rates. tests/benchmarks/blame.py measures it closely."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.stats import fisher_exact

from evalkit.estimates.blame.search import Search, _differ
from tests.benchmarks.blame import play, search


def searched(went_well, *, cases=1, candidates=6, limit=500, any_subset=True):
    """`went_well` is given a variant and a case. Gives the finding, and the calls."""
    calls = []

    def draw(variant, asks):
        calls.extend(asks)
        return [(ask, went_well(variant, ask[0])) for ask in asks]

    finding = Search(
        candidates, [True] * cases, draw, any_subset=any_subset, calls_left=lambda: limit - len(calls)
    ).run()
    return finding, len(calls)


@pytest.mark.parametrize(
    "row", ["95% to 30%", "outside, at 30%", "two, only together", "one among borderline", "borderline alone"]
)
def test_it_is_mostly_right(row):
    right, wrong, _, _ = np.sum([play(search, row, 6, 3, False, seed) for seed in range(12)], axis=0)
    assert (right >= 10, wrong <= 1) == (True, True)


@pytest.mark.parametrize("others", [True, False], ids=["well", "broken"])
@pytest.mark.parametrize("any_subset", [True, False], ids=["edits", "commits"])
def test_cases_that_have_no_culprit_do_not_hide_one_that_has(others, any_subset):
    finding, _ = searched(
        lambda variant, case: 4 not in variant if case == 7 else others, cases=8, any_subset=any_subset
    )
    assert [(one.candidates, one.cases) for one in finding.culprits] == [({4}, [7])]
    assert finding.cleared == dict.fromkeys(range(7), "well-today" if others else "outside")


def test_a_case_that_one_variant_never_answers_is_asked_elsewhere():
    finding, calls = searched(lambda variant, _: None if variant == {0, 1, 2} else 2 not in variant)
    assert ([one.candidates for one in finding.culprits], calls < 80) == ([{2}], True)


def test_it_keeps_to_the_limit_and_leaves_suspects():
    finding, calls = searched(lambda variant, _: 20 not in variant, cases=3, candidates=32, limit=10)
    assert (calls, finding.culprits, finding.cleared) == (10, [], {})
    assert finding.suspects[20] > finding.suspects[0]


@given(st.lists(st.integers(0, 25), min_size=4, max_size=4))
def test_fresh_trials_are_judged_as_scipy_s_exact_test_judges_them(counts):
    table = np.reshape(counts, (2, 2))
    chance = fisher_exact(table, alternative="greater").pvalue
    assert chance == pytest.approx(0.05) or _differ(table) == (chance < 0.05)
