"""Scores and budgets in the verdict, and in what CI is given."""

import csv
import io
import random
from dataclasses import replace
from xml.etree.ElementTree import fromstring

import pytest

from evalkit.core.errors import EvalkitError
from evalkit.core.history import History
from evalkit.core.scores import Score
from evalkit.gating.judging import gate
from evalkit.reporting.ci.cases import cases_csv
from evalkit.reporting.ci.junit import junit_xml
from evalkit.reporting.ci.markdown import verdicts_markdown
from evalkit.reporting.summaries.verdict import verdict_json
from tests.builders import history_of, judge, run_of, thresholds
from tests.scored import ratings, scored_run

TONE = {"scores": {"tone": Score(range=(1, 5))}}


def rated(day, fallen=(), dollars=0.01, **fields):
    values = ratings(random.Random(day), fallen=fallen)
    return scored_run(values, day=day, costs=lambda _: (dollars, 1.0), **fields)


@pytest.fixture(scope="module")
def nights():
    return history_of(*map(rated, range(6)), **TONE)


def crashing(run, cases, times):
    def crashed(trial):
        return trial.case in cases and trial.index < times

    return replace(
        run, trials=tuple(replace(t, outcome="fail", scores={}) if crashed(t) else t for t in run.trials)
    )


def test_a_run_of_scores_alone_has_no_rate_and_is_judged_on_them(nights):
    verdict = judge(rated(6), nights, thresholds(**TONE))
    said = verdict_json(verdict)
    assert (said["verdict"], said["rate"], said["coverage"]["compared"]) == ("pass", None, 20)
    assert (said["new_cases"], said["ungraded"], said["scores"]["tone"]["verdict"]) == ([], [], "pass")
    assert fromstring(junit_xml([verdict])).get("skipped") == "0"


def test_a_fall_reaches_every_output_in_the_scores_units(nights):
    verdict = judge(rated(6, fallen=("refunds",)), nights, thresholds(**TONE))
    assert verdict.reasons == ("score",)
    assert verdicts_markdown([verdict]).startswith("### Fail: tone on refunds fell from")
    failures = [test for test in fromstring(junit_xml([verdict])).iter("testcase") if test.findall("failure")]
    assert {test.get("name").partition("-")[0] for test in failures} == {"verdict", "refunds"}
    first = next(csv.DictReader(io.StringIO(cases_csv([verdict]))))
    assert (first["score.tone"], first["cost"], first["blamed"]) == ("4.0", "0.01", "True")


@pytest.mark.parametrize(("budgets", "reasons"), [({"cost": 0.25}, ("budget",)), ({"cost": 2}, ()), ({}, ())])
def test_a_rise_in_cost_is_named_and_fails_only_over_a_budget(nights, budgets, reasons):
    verdict = judge(rated(6, dollars=0.02), nights, thresholds(**TONE, budgets=budgets))
    assert verdict.reasons == reasons
    assert "Cost rose by 100%" in verdicts_markdown([verdict])


@pytest.mark.parametrize(("broken", "times", "status"), [(1, 1, "pass"), (3, 5, "fail")])
@pytest.mark.parametrize("method", ["band", "evidence"])
def test_one_crash_among_scores_is_no_rate_of_zero_and_many_fail(nights, method, broken, times, status):
    run = crashing(rated(6), [f"chat-{n}" for n in range(broken)], times)
    assert judge(run, nights, thresholds(**TONE, floor=0.5), method=method).verdict == status


@pytest.mark.parametrize(
    ("score", "reasons"),
    [
        (Score(range=(1, 5)), ("no-baseline",)),
        (Score(range=(1, 5), floor=4), ()),
        (Score(range=(1, 5), floor=5), ("score",)),
        (Score(range=(0, 1)), ("errors",)),
    ],
)
def test_with_no_history_only_a_scores_own_floor_gives_a_pass(score, reasons):
    verdict = judge(rated(0), History(), thresholds(scores={"tone": score}, floor=0.5))
    assert set(reasons) <= set(verdict.reasons)
    assert bool(reasons) == bool(verdict.exit_code)


def test_a_changed_range_is_a_changed_grader(nights):
    assert judge(rated(6), nights, thresholds(scores={"tone": Score(range=(0, 10))})).reasons == (
        "new-grader",
    )


def test_scores_that_nobody_declared_cannot_give_a_pass(nights):
    with pytest.raises(EvalkitError, match="--score NAME=LOW"):
        gate(rated(6), history=nights, floor=0.5)


def test_a_history_without_the_score_still_judges_the_rate_and_the_pass_says_what_it_lacks():
    run = rated(5, outcome="pass")
    history = history_of(*(run_of(dict.fromkeys(run.tally.ids, "PPPPP"), day=day) for day in range(5)))
    said = verdict_json(judge(run, history, thresholds(**TONE)))
    assert said["headline"] == "Pass: the rate is within the band, with no baseline for tone."


def test_a_regraded_run_gives_its_night_the_scores_that_it_lacked(tmp_path):
    path, run = tmp_path / "h.jsonl", rated(0, outcome="pass")
    gate(run_of(dict.fromkeys(run.tally.ids, "PPPPP")), history=path, record=True)
    for _ in range(2):
        verdict = gate(replace(run, regraded=True), history=path, record=True)
    assert len(path.read_bytes().splitlines()) == 2
    assert list(verdict.history.nights[0].measurements.scores) == ["tone"]


@pytest.mark.parametrize("dead", [(1, 3), (0,)])
@pytest.mark.parametrize("to", [1, 3])
def test_dead_nights_do_not_let_a_fallen_score_pass(dead, to):
    def run(day, fallen):
        return scored_run(
            ratings(random.Random(day), fallen=("",) * fallen, to=1 if day < 5 else to), day=day
        )

    history = history_of(*(run(day, day in dead) for day in range(5)), **TONE)
    verdict = judge(run(5, True), history, thresholds(**TONE))
    assert verdict.verdict != "pass"
    if verdict.reasons == ("wide-band",):
        assert verdict_json(verdict)["outlying_nights"] == [f"day-{day}" for day in dead]
        assert "at 1.00" in verdict_json(verdict)["causes"][0]
    assert judge(run(5, False), history, thresholds(**TONE)).verdict == "pass"


def test_scores_at_their_worst_do_not_pass_because_main_is_no_better():
    history = history_of(*(scored_run({"a": [1] * 3, "b": [1] * 3}, day=day) for day in range(3)), **TONE)
    verdict = judge(scored_run({"a": [1] * 3, "b": [1] * 3}, day=3), history, thresholds(**TONE))
    assert verdict.reasons == ("wide-band",)
    assert "every declared score is at its worst" in verdict_json(verdict)["headline"]


@pytest.mark.parametrize("lost", [None, 0, float("nan")])
def test_a_case_that_loses_its_score_is_never_passed_over(lost):
    def said(trials, **changed):
        usual = ratings(random.Random(0), trials=trials)
        history = history_of(*(scored_run(usual, outcome="pass", day=day) for day in range(3)), **TONE)
        run = scored_run(usual | changed, outcome="pass", day=3)
        return verdict_json(judge(run, history, thresholds(**TONE)))

    gathered = said(3, **{"chat-1": [lost] * 3})
    assert (gathered["reasons"], gathered["gathered_blanks"]) == (["errors"], {"tone": ["chat-1"]})
    assert said(1, **{"chat-1": [lost]})["headline"].endswith("band, with no tone for 1 case.")
    scattered = said(3, **{"chat-1": [lost, 5, 5], "orders-2": [5, lost, 5]})
    assert scattered["headline"] == "Pass: the rate is within the band."


def test_a_case_that_loses_its_score_is_seen_against_a_base_too():
    usual = ratings(random.Random(0))
    run = scored_run(usual | {"chat-1": [0] * 5}, day=1)
    verdict = judge(run, History(), thresholds(**TONE), base=scored_run(usual))
    assert (verdict.reasons, verdict.gathered_blanks) == (("errors",), {"tone": ("chat-1",)})
