"""What the frames say of an edit: its direction, the cases that moved, and the trials in other words."""

from dataclasses import replace

import pandas as pd
import pytest

import evalkit
from evalkit.core.trials import Reply, Trial
from evalkit.reporting.summaries.comparison import comparison_json
from evalkit.reporting.summaries.stats import stats_json
from tests.analysis.scenes import review, said
from tests.builders import history_of, run_of, spread, steady

pytestmark = pytest.mark.usefixtures("folder")
POLITE = "Hello. {{ input }}"


def test_a_verdicts_cases_say_which_broke_and_which_were_mended():
    before = spread(200) | {"hard-1": "FFFFF"}
    run = run_of(before | {"case-00": "FFFFF", "hard-1": "PPPPP"}, day=5)
    cases = evalkit.cases_frame(evalkit.gate(run, history=steady(before))).set_index("case")
    assert cases.query("moved != ''")["moved"].to_dict() == {"case-00": "broke", "hard-1": "mended"}
    assert [list(cases.query(how).index) for how in ("broke", "mended")] == [["case-00"], ["hard-1"]]


def test_a_case_that_passes_in_other_words_is_borderline():
    run = run_of(spread(200) | {"case-00": "FFFFF"}, day=5, adaptive=True, wordings=True)
    again = (
        Trial(case="case-00", index=5 + place, outcome=outcome, follow_up=True, wording=f"{place}. {POLITE}")
        for place, outcome in enumerate(["pass", "fail", "pass"] * 2)
    )
    verdict = evalkit.gate(replace(run, trials=(*run.trials, *again)), history=steady(spread(200)))
    cases = evalkit.cases_frame(verdict).query("borderline")
    assert cases[["case", "moved", "passes", "graded"]].values.tolist() == [["case-00", "borderline", 0, 5]]


@pytest.mark.parametrize(("passes", "direction"), [(200, "better"), (120, "same"), (40, "worse")])
def test_the_last_row_of_a_verdicts_nights_has_its_direction(passes, direction):
    nights = evalkit.nights_frame(evalkit.gate(run_of(spread(passes), day=5), history=steady(spread(120))))
    assert nights["direction"].fillna("").tolist() == [""] * 5 + [direction]


def checked(day, *, reworded):
    """A check whose trials in other words, if it has any, all fail and are slow, dear and ill scored."""
    run = run_of(spread(45, cases=10), day=day, adaptive=True, wordings=True)
    reply = Reply(text="Yes.", input_tokens=10, output_tokens=5, cost=0.01)
    trials = [replace(trial, reply=reply, latency=1.0, scores={"tone": 4.0}) for trial in run.trials]
    odd = {"reply": Reply(text="No.", input_tokens=900, output_tokens=900, cost=9.0), "scores": {"tone": 1.0}}
    odd |= {"outcome": "fail", "reason": "rude", "latency": 90.0, "follow_up": True, "wording": POLITE}
    return replace(run, trials=(*trials, *[Trial(case="case-09", index=5, **odd)] * reworded))


def test_a_trial_says_which_wording_was_sent():
    assert evalkit.trials_frame(checked(0, reworded=True))["wording"].fillna("").tolist() == [""] * 50 + [
        POLITE
    ]


def test_reworded_trials_are_in_no_rate_night_score_or_cost():
    def everything(reworded):
        *nights, run = (checked(day, reworded=reworded) for day in range(5))
        verdict, pair = evalkit.gate(run, history=history_of(*nights)), evalkit.compare(nights, run)
        seen = review(*nights)
        both = evalkit.cases_frame, evalkit.scores_frame, evalkit.costs_frame, evalkit.usage_frame
        frames = [frame(source) for frame in (*both, evalkit.replies_frame) for source in (verdict, pair)]
        frames += [evalkit.cases_frame(run), evalkit.gaps_frame(pair), evalkit.reliability_frame(pair)]
        frames += [evalkit.nights_frame(verdict), evalkit.nights_frame(seen), evalkit.cases_frame(seen)]
        compared, measured = comparison_json(pair), stats_json(evalkit.stats(run))
        apart = [one["usage"].pop("reworded") for one in (measured, compared["a"], compared["b"])]
        return frames, (compared, measured, said(seen)), apart[0]

    (plain, plain_json, _), (mixed, mixed_json, apart) = everything(False), everything(True)
    for first, second in zip(plain, mixed, strict=True):
        pd.testing.assert_frame_equal(
            *(one.drop(columns="evidence", errors="ignore") for one in (first, second))
        )
    assert plain_json == mixed_json
    assert (apart["trials"], apart["cost"]) == (1, 9)


def test_a_drop_is_the_difference_of_the_two_rates_beside_it_whatever_the_trials():
    nights = [run_of({"k-1": "P" * (2 + day), "k-2": "PF" + "P" * day}, day=day) for day in range(4)]
    run = run_of({"k-1": "FFP", "k-2": "FP", "k-3": "P"}, day=4, adaptive=True)
    again = (Trial(case="k-1", index=3 + place, outcome="fail", follow_up=True) for place in range(6))
    run = replace(run, trials=(*run.trials, *again))
    cases = evalkit.cases_frame(evalkit.gate(run, history=history_of(*nights))).dropna(subset="drop")
    assert cases["drop"].tolist() == pytest.approx((cases["baseline_rate"] - cases["rate"]).tolist())
    assert cases["rate"].tolist() == pytest.approx([1 / 3, 1 / 2])
    gaps = evalkit.gaps_frame(evalkit.compare(nights, run))
    assert gaps["difference"].tolist() == pytest.approx((gaps["rate_b"] - gaps["rate_a"]).tolist())


def test_no_nights_limit_is_negative():
    nights = (run_of(spread(passes, cases=4), day=day) for day, passes in enumerate([1, 12, 0, 10]))
    assert evalkit.nights_frame(history_of(*nights, method="band"))["lower_limit"].iloc[-1] == 0
