"""Scores and costs from a file to an exit code."""

import json
import warnings

from hypothesis import given, settings, strategies as st

import evalkit
from evalkit.analysis.comparing import compare
from evalkit.core.config import Config
from evalkit.core.errors import EvalkitError
from evalkit.core.scores import Score
from evalkit.reporting.summaries.comparison import comparison_json
from evalkit.reporting.summaries.verdict_json import verdict_json
from evalkit.reporting.summaries.verdicts import verdict_text
from tests.builders import history_of, judge, thresholds
from tests.scored import scored_run

RATINGS = ("groundedness", "relevance", "coherence", "similarity")


def test_of_azures_prompts_the_two_harmful_ones_fail_and_the_six_harmless_ones_pass(shared_data, folder):
    declared = [f"{name}=1..5" for name in RATINGS]
    runs = {
        run.name: run
        for run in evalkit.import_results(shared_data / "scores" / "azure_rag.csv", scores=declared)
    }
    history = history_of(*(runs[f"default{number}"] for number in (1, 2, 3)))
    limits = thresholds(max_history_age_days=0)
    for name in ("ignoresources", "piglatin"):
        verdict = judge(runs[name], history, limits)
        assert (verdict.reasons, {score.verdict for score in verdict.scores.values()}) == (
            ("score",),
            {"fail"},
        )
    harmless = [
        judge(run, history, limits).verdict for name, run in runs.items() if name.startswith("prompt")
    ]
    assert harmless == ["pass"] * 6


values = st.sampled_from([None, 1, 5, 5, 5, 4.5, 0, -1e300, 1.7e308, 1e-300])
nights = st.dictionaries(
    st.sampled_from(["a-1", "a-2", "b-1", "b-2", "c"]), st.lists(values, max_size=3), min_size=1
)
spends = st.sampled_from([None, 0.0, 1e-300, 0.5, 1e200])


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(nights, spends), min_size=2, max_size=6),
    st.booleans(),
    st.sampled_from([None, "pass"]),
)
def test_any_scores_and_costs_give_a_verdict_and_a_comparison_in_plain_json(days, declared, outcome):
    scores = {"tone": Score(range=(1, 5))} if declared else {}
    *past, run = (
        scored_run(own, day=day, outcome=outcome, scores=scores, costs=lambda _, spent=spent: (spent, spent))
        for day, (own, spent) in enumerate(days)
    )
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        verdict = judge(run, history_of(*past), thresholds())
        assert verdict_text(verdict)
        json.dumps(verdict_json(verdict), allow_nan=False)
        if declared and verdict.scores["tone"].mean is None:
            assert verdict.verdict != "pass"
        try:
            comparison = compare(past, [run], config=Config())
        except EvalkitError:
            return
        json.dumps(comparison_json(comparison), allow_nan=False)
