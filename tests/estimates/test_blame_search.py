"""The search, on simulated rates. tests/benchmarks/blame.py measures it closely."""

from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from scipy.stats import fisher_exact

from evalkit.estimates.blame.search import Search, _differ
from tests.benchmarks.blame import play, search


def searched(went_well, *, cases=1, candidates=6, limit=500, any_subset=True, rewordable=True):
    """`went_well` is given a variant and a case. Gives the finding, and the calls."""
    calls = []

    def draw(variant, asks):
        calls.extend(asks)
        return [(ask, went_well(variant, ask[0])) for ask in asks]

    finding = Search(
        candidates, [rewordable] * cases, draw, any_subset=any_subset, calls_left=lambda: limit - len(calls)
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


@pytest.mark.parametrize("rewordable", [True, False])
@pytest.mark.parametrize("candidates", [1, 2])
def test_one_case_and_a_candidate_or_two_are_enough(candidates, rewordable):
    finding, calls = searched(
        lambda variant, _: 0 not in variant, candidates=candidates, rewordable=rewordable
    )
    assert ([one.candidates for one in finding.culprits], calls <= 40) == ([{0}], True)


@pytest.mark.parametrize("later", [19, 24, 29])
def test_a_case_that_a_later_commit_broke_is_not_laid_to_an_earlier_one(later):
    finding, _ = searched(
        lambda variant, case: (later if case == 5 else 16) not in variant,
        cases=6,
        candidates=32,
        any_subset=False,
    )
    assert {min(one.candidates) for one in finding.culprits if 5 in one.cases} == {later}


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


@settings(max_examples=25, deadline=None)
@given(st.integers(0, 2**32), st.integers(1, 5), st.integers(1, 3), st.booleans())
def test_it_ends_with_an_answer_for_every_case_or_with_suspects(seed, candidates, cases, any_subset):
    """Whatever is answered, and whichever variants do not build."""
    rng, calls = np.random.default_rng(seed), []
    rates = defaultdict(lambda: rng.choice([0, 0.5, 1, np.nan], cases, p=[0.4, 0.1, 0.4, 0.1]))

    def draw(variant, asks):
        if 0 < len(variant) < candidates and rng.random() < 0.1:
            return None
        calls.extend(asks)
        chances = [rates[variant][case] for case, _ in asks]
        return [
            (ask, None if np.isnan(p) else rng.random() < p) for ask, p in zip(asks, chances, strict=True)
        ]

    found = Search(
        candidates, [True] * cases, draw, any_subset=any_subset, calls_left=lambda: 120 - len(calls)
    ).run()
    explained = {*found.cleared, *(case for one in found.culprits for case in one.cases)}
    assert len(calls) <= 120
    assert bool(found.suspects) == (len(explained) < cases)
