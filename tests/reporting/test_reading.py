"""What a reviewer reads on a page is true, and is said once."""

from dataclasses import replace

import pandas as pd

import evalkit
from evalkit.core.history import History
from evalkit.core.runs import Setup
from evalkit.reporting.summaries import comparison
from evalkit.reporting.summaries.history import history_summary
from evalkit.reporting.summaries.verdict import verdict_summary
from tests.builders import history_of, run_of
from tests.reporting import scenes
from tests.reporting.pages import cells, page_of, section
from tests.scored import scored_run


def test_a_scores_fall_is_said_once_and_a_run_without_text_is_not_said_to_have_replies():
    words = verdict_summary(scenes.verdicts()["scores-alone"])
    assert " ".join([words.headline, *words.causes]).count("fell from") == 1
    assert words.next_steps[0].startswith("See the cases that fell")


def test_a_night_with_nothing_to_be_held_against_is_not_shown_as_a_pass():
    for runs in (scenes.nights(5), map(scenes.rated, range(5))):
        review = scenes.reviewed(history_of(*runs))
        assert "(3 not judged, 2 pass)" in history_summary(review).facts["Nights"]
        verdicts = [row[2] for row in cells(section(page_of(review), "every-night"))[1:]]
        assert verdicts == ["pass"] * 2 + ["not judged"] * 3


def test_two_prompts_of_one_model_keep_their_own_failure_reasons():
    old, new = (run_of({"a": results}, day=day) for day, results in enumerate(["PPPPF", "PFFFF"]))
    assert cells(section(page_of(scenes.compared(old, new)), "failure-reasons")) == [
        ["reason", "outcome", "m1 (day-0)", "m1 (day-1)"],
        ["no tool call", "fail", "1", "4"],
    ]


def test_the_largest_moves_in_a_score_may_be_rises():
    before, after = ({"a": [3], "b": [3], "c": [3]}, {"a": [2.5], "b": [3.1], "c": [5]})
    moves = evalkit.cases_frame(scenes.compared(scored_run(before), scored_run(after, model="m2")))
    assert moves.sort_values("priority")["case"].tolist() == ["c", "a", "b"]


def test_a_comparisons_figures_are_no_finer_than_they_can_be_read():
    undecided = scenes.comparisons()["undecided"]
    undecided = replace(undecided, rate=replace(undecided.rate, plausible=(-0.05, 0.0002)))
    assert "a gain of more than 0.1 points" in " ".join(comparison.comparison_summary(undecided).causes)
    worse = scenes.comparisons()["worse"]
    worse = replace(worse, rate=replace(worse.rate, interval=(-0.2, 0.1)), cases_to_settle=10_998)
    assert "about 11,000 cases" in " ".join(comparison.comparison_summary(worse).causes)


def test_figures_that_are_read_together_have_the_same_decimals():
    frame = pd.DataFrame({"scores_a.q": [1.0], "scores_b.q": [0.4], "gap": [0.0387], "gap_high": [0.14]})
    assert cells(evalkit.table(frame).body)[1] == ["1.00", "0.40", "0.039", "0.140"]


def test_an_outages_page_counts_each_cases_errors():
    heading, first, *_ = cells(section(page_of(scenes.verdicts()["errors"]), "every-case"))
    assert first[heading.index("errors")] == "2"


def test_the_costs_of_a_failed_budget_are_shown_once():
    past = history_of(*map(scenes.rated, range(6)))
    verdict = scenes.judged(scenes.rated(6, dollars=0.05), past, floor=None, budgets=["cost=0.25"])
    assert (verdict.reasons, page_of(verdict).count("<td>dollars")) == (("budget",), 1)


def test_a_python_agent_is_not_said_to_be_unchanged_on_the_strength_of_its_commit():
    setup = Setup(provider="python", commit="0a1b2c3")
    before, after = (run_of(scenes.suite(refunds), setup=setup) for refunds in (40, 10))
    assert (
        "Uncommitted edits" in evalkit.sections.run.changes(scenes.judged(after, History(), base=before)).body
    )
