"""Scores and budgets in the verdict, and in what CI is given."""

import csv
import io
import random
from dataclasses import replace
from xml.etree.ElementTree import fromstring

import pytest

from evalkit.core.errors import EvalkitError
from evalkit.core.history import History
from evalkit.core.runs import Price
from evalkit.core.scores import Score
from evalkit.gating.judging import gate, gate_all
from evalkit.reporting.ci.cases import cases_csv
from evalkit.reporting.ci.junit import junit_xml
from evalkit.reporting.ci.markdown import verdicts_markdown
from evalkit.reporting.summaries.verdict_json import verdict_json
from tests.builders import history_of, judge, run_of, thresholds
from tests.scored import priced, ratings, scored_run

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
    assert verdicts_markdown([verdict]).startswith("### Fail: tone on the 'refunds' cases fell from")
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
    assert said["headline"] == "Pass: no evidence that it is worse than main, with tone not compared."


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
    assert said(1, **{"chat-1": [lost]})["headline"].endswith("main, with no tone for 1 case.")
    scattered = said(3, **{"chat-1": [lost, 5, 5], "orders-2": [5, lost, 5]})
    assert scattered["headline"] == "Pass: no evidence that it is worse than main."


def test_a_case_that_loses_its_score_is_seen_against_a_base_too():
    usual = ratings(random.Random(0))
    run = scored_run(usual | {"chat-1": [0] * 5}, day=1)
    verdict = judge(run, History(), thresholds(**TONE), base=scored_run(usual))
    assert (verdict.reasons, verdict.gathered_blanks) == (("errors",), {"tone": ("chat-1",)})


def rated_on(kinds, day, *, run_of_kinds="", **fields):
    """A run that always passes, in which only these kinds have a score and a cost."""
    values = {
        case: own if case.startswith(kinds) else [None] * len(own)
        for case, own in ratings(random.Random(day)).items()
        if case.startswith(run_of_kinds)
    }
    return scored_run(
        values,
        outcome="pass",
        day=day,
        costs=lambda c: (0.01 if c.startswith(kinds) else None, 1.0),
        **fields,
    )


def test_a_night_of_a_few_cases_does_not_excuse_the_others_from_their_score():
    history = history_of(
        *(rated_on("", day) for day in range(3)), rated_on("", 3, run_of_kinds="chat"), **TONE
    )
    assert judge(rated_on("chat", 4), history, thresholds(**TONE)).reasons == ("errors",)


@pytest.mark.parametrize(("name", "settings"), [("tone", TONE), ("cost", {"budgets": {"cost": 0.25}})])
@pytest.mark.parametrize(
    ("nightly", "now", "gap", "step"),
    [
        (["", "", "", "chat"], "chat", "no {} for 15 cases", "If those cases should have"),
        (["chat"] * 4, "", "{} not compared on 15 cases", "Nothing to do"),
    ],
)
def test_a_pass_names_the_cases_on_which_a_measure_was_not_compared(name, settings, nightly, now, gap, step):
    history = history_of(*(rated_on(kinds, day) for day, kinds in enumerate(nightly)), **settings)
    said = verdict_json(judge(rated_on(now, 4), history, thresholds(**settings)))
    assert said["headline"] == f"Pass: no evidence that it is worse than main, with {gap.format(name)}."
    assert said["next_steps"][0].startswith(step)


def test_a_score_of_some_cases_is_not_asked_of_a_plain_subset_of_the_others():
    history = history_of(*(rated_on("chat", day) for day in range(3)), **TONE)
    whole = verdict_json(judge(rated_on("chat", 3), history, thresholds(**TONE)))
    subset = verdict_json(judge(rated_on("chat", 3, run_of_kinds="orders"), history, thresholds(**TONE)))
    assert whole["headline"] == "Pass: no evidence that it is worse than main."
    assert subset["headline"].startswith(
        "Pass: no evidence that it is worse than main, on 5 of 20 cases, with no"
    )
    assert judge(rated_on((), 3), history, thresholds(**TONE)).reasons == ("errors",)


def test_a_score_does_not_pass_in_a_run_that_could_not_judge_it():
    def verdict_on_tone(run, history, **options):
        verdict = judge(run, history, thresholds(**TONE), **options)
        assert verdict.verdict == "inconclusive"
        return verdict_json(verdict)["scores"]["tone"]["verdict"]

    history = history_of(*(rated_on("", day) for day in range(3)), **TONE)
    blank = rated_on(("refunds", "orders", "returns", "chat-0", "chat-1", "chat-2"), 3)
    assert verdict_on_tone(blank, history) == "inconclusive"
    assert verdict_on_tone(blank, History(), base=rated_on("", 0)) == "inconclusive"
    assert verdict_on_tone(rated_on("", 90), history) == "inconclusive"
    assert verdict_on_tone(rated(1, fallen=("",), model="m2"), History(), base=rated(0)) == "inconclusive"
    dead = [scored_run({"a": [1] * 3, "b": [1] * 3}, day=day) for day in range(4)]
    assert verdict_on_tone(dead[3], history_of(*dead[:3], **TONE)) == "inconclusive"


def test_a_score_that_is_turned_round_is_a_changed_grader(nights):
    turned = thresholds(scores={"tone": Score(range=(1, 5), better="lower")})
    said = verdict_json(judge(rated(6), nights, turned))  # every 5 is now the worst rating
    assert said["reasons"] == ["new-grader"]
    assert said["causes"][0].startswith("It was 1..5, higher being better, and is 1..5, lower")


@pytest.mark.parametrize("against", ["history", "base"])
@pytest.mark.parametrize(("factor", "tokens", "reasons"), [(2, 1000, ()), (0.5, 2000, ("budget",))])
def test_a_new_price_neither_breaks_a_budget_nor_hides_a_rise(tmp_path, against, factor, tokens, reasons):
    old = [priced(day, Price(input=1, output=5)) for day in range(3)]
    gate_all(old, history=tmp_path / "h.jsonl", record=True)
    control = {"history": tmp_path / "h.jsonl"} if against == "history" else {"base": old[0]}
    verdict = gate(
        priced(3, Price(input=factor, output=5 * factor), tokens), budgets={"cost": 0.25}, **control
    )
    assert verdict.reasons == reasons
    assert verdict.costs["cost"].change == pytest.approx(tokens / 1000 - 1)


def test_nights_that_cannot_be_priced_anew_are_no_baseline_for_cost():
    history = history_of(*(priced(day, Price(input=1, output=5)) for day in range(3)))
    run = priced(3, Price(input=1, output=5, cached_input=0.1))
    said = verdict_json(judge(run, history, thresholds(budgets={"cost": 0.25})))
    assert said["headline"].endswith("with cost not compared.")


def test_another_models_nights_keep_their_own_price():
    history = history_of(*(priced(day, Price(input=1, output=5)) for day in range(3)))
    run = priced(3, Price(input=2, output=10), model="m2")
    assert judge(run, history, thresholds(budgets={"cost": 0.25}), baseline_model="m1").reasons == ("budget",)


def test_a_new_score_does_not_hide_the_fall_of_an_old_one(nights):
    def reasons(run):
        run = replace(run, trials=tuple(replace(t, scores=t.scores | {"brief": 1}) for t in run.trials))
        return judge(run, nights, thresholds(scores=TONE["scores"] | {"brief": Score(range=(0, 1))})).reasons

    assert (reasons(rated(6)), reasons(rated(6, fallen=("refunds",)))) == (("no-baseline",), ("score",))


def test_a_run_that_has_lost_all_its_outcomes_says_so():
    history = history_of(*(rated(day, outcome="pass") for day in range(3)), **TONE)
    said = verdict_json(judge(rated(3), history, thresholds(**TONE)))
    assert (
        said["headline"]
        == "Pass: no evidence that it is worse than main, with no pass rate, which the nights have."
    )
