import numpy as np
from hypothesis import given, settings, strategies as st

from evalkit.core.measurements import Measurements
from evalkit.core.panel import Panel
from evalkit.core.scores import Score
from evalkit.core.tally import Tally

RATING = Score(range=(1, 5))


def line(cases, **measurements):
    """`cases` are (id, fingerprint, passes, fails)."""
    ids, fingerprints, passes, fails = zip(*cases, strict=True)
    blank = len(ids)
    tally = Tally(
        ids=ids,
        fingerprints=fingerprints,
        kinds=("",) * blank,
        passes=passes,
        fails=fails,
        errors=(0,) * blank,
    )
    return tally, Measurements(**measurements)


CASES = st.lists(
    st.tuples(
        st.sampled_from("abcde"), st.sampled_from(["", "x", "y"]), st.integers(0, 4), st.integers(0, 4)
    ),
    min_size=1,
    unique_by=lambda case: case[0],
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(CASES, st.lists(CASES, max_size=4))
def test_a_night_counts_for_a_case_unless_it_lacks_it_or_it_was_edited(ours, nights):
    panel = Panel.of(line(ours)[0], map(line, nights))
    expected = [
        [
            sum(passes for id, mark, passes, _ in night if id == case and (mark == own or "" in (mark, own)))
            for case, own, _, _ in ours
        ]
        for night in nights
    ]
    assert panel.passes.tolist() == expected


def test_a_case_stands_in_for_itself_on_a_night_that_lacks_it():
    whole, part = line([("a", "", 1, 0), ("b", "", 0, 1)]), line([("a", "", 1, 0)])
    outcome = Panel.of(whole[0], [whole, part]).outcome
    assert outcome.by_run().tolist() == [0.5, 0.5]
    assert outcome.by_run(filled=False).tolist() == [0.5, 1]


def test_values_off_the_range_or_on_another_scale_are_left_out():
    cases = [("a", "", 1, 0), ("b", "", 1, 0)]
    lines = [
        line(cases[::-1], scores={"tone": ((2, 4), (5, 99))}),
        line(cases, scores={"tone": ((1,), (1,))}, declared={"tone": Score(range=(0, 1))}),
        line(cases, scores={"tone": ((70,), (90,))}),
    ]
    tone = Panel.of(lines[1][0], lines).score("tone", RATING)
    assert tone.by_case.tolist() == [5, 3]
    assert np.isnan(tone.cells[1:]).all()
