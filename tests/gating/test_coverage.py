"""What a verdict covers, and errors that gather."""

from dataclasses import replace

import numpy as np
import pytest

from evalkit.core.history import History
from evalkit.gating.gathering import gathered, hypergeometric_tail
from evalkit.reporting.ci.junit import junit_xml
from evalkit.reporting.ci.markdown import verdicts_markdown
from evalkit.reporting.summaries.verdict import verdict_summary
from evalkit.reporting.summaries.verdict_json import verdict_json
from evalkit.reporting.summaries.verdicts import verdict_text
from tests.builders import history_of, judge, run_of, spread, steady, thresholds

USUAL = spread(190)
IDS = list(USUAL)
HISTORY = steady(USUAL)


def only(cases):
    return {case: USUAL[case] for case in cases}


def test_each_usual_case_is_accounted_for():
    results = only(IDS[:35]) | {IDS[20]: "E", "extra": "PPPPP"}
    run = run_of(results, day=5, skipped=(IDS[35], "never-ran"), edited=[IDS[21]])
    assert verdict_json(judge(run, HISTORY, thresholds()))["coverage"] == {
        "usual": 40,
        "compared": 33,
        "missing": IDS[36:],
        "skipped": [IDS[35]],
        "errored": [IDS[20]],
        "edited": [IDS[21]],
        "broken_by_edit": [],
        "skipped_critical": [],
        "failing_replacements": [],
        "untested_kinds": [],
    }


def test_with_no_baseline_there_is_no_coverage_and_skips_are_still_named():
    verdict = judge(run_of(only(IDS[:2]), skipped=tuple(IDS[2:])), History(), thresholds(floor=0.5))
    assert verdict.coverage is None
    assert (
        verdict_summary(verdict).headline
        == "Pass: on the floor alone, with nothing to compare it with, on 2 of 40 cases."
    )


@pytest.mark.parametrize("method", ["band", "evidence"])
def test_a_plain_subset_passes_and_every_first_line_says_how_much_it_covers(method):
    verdict = judge(run_of(only(IDS[-2:]), day=5), HISTORY, thresholds(), method=method)
    assert verdict.verdict == "pass"
    junit = junit_xml([verdict]).partition("<system-out>")[2]
    for text in (
        verdict_text(verdict),
        verdicts_markdown([verdict]),
        junit,
        verdict_summary(verdict).headline,
    ):
        assert "2 of 40 cases" in text.splitlines()[0]
    assert "Nothing to do" not in verdict_text(verdict)


@pytest.mark.parametrize("scope", [{"filter": "smoke"}, {"filter": "smoke", "left_out": tuple(IDS[12:])}])
def test_the_cases_that_a_filter_leaves_out_are_not_missed(scope):
    verdict = judge(run_of(only(IDS[:12]), day=5, **scope), HISTORY, thresholds(min_coverage=1))
    assert (verdict.verdict, verdict.coverage.usual, verdict.coverage.compared) == ("pass", 12, 12)


@pytest.mark.parametrize(
    ("ran", "skips", "limits", "reasons"),
    [
        (36, True, {}, ()),
        (35, True, {}, ("coverage",)),
        (35, True, {"max_error_share": 0.2}, ()),
        (1, True, {"min_coverage": 0}, ()),
        (30, False, {"min_coverage": 0.75}, ()),
        (29, False, {"min_coverage": 0.75}, ("coverage",)),
    ],
)
def test_how_few_cases_may_be_compared(ran, skips, limits, reasons):
    run = run_of(only(IDS[-ran:]), day=5, skipped=tuple(IDS[:-ran]) if skips else ())
    assert judge(run, HISTORY, thresholds(**limits)).reasons == reasons


def test_a_night_of_a_small_subset_does_not_hide_the_next_runs_skips():
    history = history_of(run_of(only(IDS[-3:]), day=5), history=HISTORY)
    run = run_of(only(IDS[-3:]), day=6, skipped=tuple(IDS[:-3]))
    assert judge(run, history, thresholds()).reasons == ("coverage",)


def test_a_regression_in_the_cases_that_ran_still_fails():
    run = run_of(dict.fromkeys(IDS[-5:], "FFFFF"), day=5, skipped=tuple(IDS[:-5]))
    assert judge(run, HISTORY, thresholds()).verdict == "fail"


@pytest.mark.parametrize("edits", [1, 39, 40])
def test_an_edited_case_that_used_to_pass_and_fails_every_trial_holds_the_run_up(edits):
    run = run_of(USUAL | dict.fromkeys(IDS[:edits], "FFFFF"), day=5, edited=IDS[:edits])
    verdict = judge(run, HISTORY, thresholds(min_coverage=0))
    assert (verdict.verdict, verdict.reasons[-1]) == ("inconclusive", "coverage")
    assert len(verdict.coverage.broken_by_edit) == edits


def test_an_edited_case_that_never_passed_holds_nothing_up():
    results = USUAL | {"hard": "FFFFF"}
    assert judge(run_of(results, day=5, edited=["hard"]), steady(results), thresholds()).verdict == "pass"


def test_a_night_of_skips_enters_no_baseline_and_one_of_edits_does():
    skips = run_of(only(IDS[:4]), day=5, skipped=tuple(IDS[4:]))
    edits = run_of(USUAL | {IDS[0]: "FFFFF"}, day=6, edited=IDS[:1])
    nights = history_of(skips, edits, history=HISTORY).nights[-2:]
    assert [(night.reasons, night.conclusive) for night in nights] == [
        (("coverage",), False),
        (("coverage",), True),
    ]


@pytest.mark.parametrize(("hit", "letters"), [(3, "EEEEE"), (1, "EEEEE"), (3, "EEEEP"), (2, "EEE")])
def test_errors_that_gather_on_cases_that_used_to_answer_are_named(hit, letters):
    results = {case: own[: len(letters)] for case, own in USUAL.items()} | dict.fromkeys(IDS[-hit:], letters)
    verdict = judge(run_of(results, day=5), HISTORY, thresholds())
    assert (verdict.verdict, verdict.reasons) == ("inconclusive", ("errors",))
    assert all(case in verdict_summary(verdict).headline for case in IDS[-hit:])


def test_a_case_that_always_erred_is_neither_new_nor_an_outage():
    results = USUAL | dict.fromkeys(IDS[-3:], "EEEEE")
    verdict = judge(run_of(results, day=5), steady(results), thresholds())
    assert (verdict.verdict, verdict.new_cases) == ("pass", [])
    assert "37 of 40 cases" in verdict_summary(verdict).headline
    stricter = judge(run_of(results, day=5), steady(results), thresholds(max_error_share=0.05))
    assert "no outage" in verdict_summary(stricter).next_steps[0]


def share_held_up(kinds, trials):
    """Of runs that lose one trial in twenty, after three nights that lost none."""
    errors = np.zeros((1000, 4, len(kinds)), int)
    errors[:, -1] = np.random.default_rng(trials).binomial(trials, 0.05, errors[:, -1].shape)
    return np.mean([gathered(trials - lost, lost, kinds).any() for lost in errors])


@pytest.mark.parametrize("trials", [1, 3, 5])
@pytest.mark.parametrize("cases", [12, 40])
def test_scattered_errors_hold_up_under_one_run_in_a_hundred(cases, trials):
    assert share_held_up(("",) * cases, trials) <= 0.01


@pytest.mark.parametrize("counts", [(2, 3, 6, 120), (5, 5, 15, 200), (3, 5, 198, 200), (1, 1, 1, 1)])
def test_the_hypergeometric_tail_is_scipys(counts):
    from scipy.stats import hypergeom

    least, size, errors, total = counts
    assert hypergeometric_tail(*counts) == pytest.approx(hypergeom.sf(least - 1, total, errors, size))


def test_holmesgpts_runs_are_judged_at_an_error_share_of_a_fifth(shared_data):
    import evalkit

    runs = evalkit.import_results(shared_data / "trials" / "holmesgpt_runs.csv")
    nights = history_of(*(run for run in runs if run.model == "gpt-4.1"), max_error_share=0.2).nights
    assert len(nights) == 5
    assert all(night.conclusive and night.verdict != "inconclusive" for night in nights)


def test_a_pass_names_the_new_cases_that_it_did_not_compare():
    run = run_of(USUAL | {f"new-{row}": "FFFFF" for row in range(60)}, day=5)
    verdict = judge(run, HISTORY, thresholds())
    for text in (verdict_text(verdict), verdicts_markdown([verdict])):
        assert "with 60 new cases not compared" in text.splitlines()[0]


def test_a_pass_within_a_filter_names_it():
    verdict = judge(
        run_of(only(IDS[:9]), day=5, filter="smoke", left_out=tuple(IDS[9:])), HISTORY, thresholds()
    )
    assert verdict_summary(verdict).headline.endswith("within the filter 'smoke'.")


def test_a_critical_case_may_not_be_skipped():
    history, run = steady(USUAL, critical=IDS[:1]), run_of(only(IDS[1:]), day=5, skipped=(IDS[0],))
    verdict = judge(run, history, thresholds())
    assert verdict_summary(verdict).headline == f"Inconclusive: the critical case {IDS[0]} was skipped."
    assert judge(run, history, thresholds(min_coverage=0)).verdict == "pass"


def test_skips_that_the_baseline_shares_are_allowed_and_still_named():
    run = run_of(USUAL, day=5, skipped=("slow-1", "slow-2"))
    assert verdict_summary(judge(run, HISTORY, thresholds())).headline.endswith("with 2 other cases skipped.")


@pytest.mark.parametrize("method", ["band", "evidence"])
def test_a_dead_run_names_dead_nights_even_when_they_are_the_newest(method):
    history = history_of(*(run_of(spread(passes), day=day) for day, passes in enumerate([180] * 4 + [0, 0])))
    verdict = judge(run_of(spread(0), day=6), history, thresholds(), method=method)
    assert verdict_json(verdict)["outlying_nights"] == ["day-4", "day-5"]


def test_a_run_from_the_future_is_not_blamed_on_the_nightly_job():
    verdict = judge(run_of(USUAL, day=40_000), HISTORY, thresholds())
    assert verdict_summary(verdict).headline == "Inconclusive: the run is dated in the future."


@pytest.mark.parametrize(
    ("ours", "theirs", "said"),
    [
        ({}, dict.fromkeys(IDS[:3], "EEEEE"), "with 3 other cases not compared."),
        (dict.fromkeys(IDS[:30], "FFFFF"),) * 2
        + ("though 30 of 40 cases failed every trial on both sides.",),
    ],
)
def test_a_pass_against_a_base_names_what_the_base_could_not_show(ours, theirs, said):
    verdict = judge(run_of(USUAL | ours, day=1), History(), thresholds(), base=run_of(USUAL | theirs))
    assert verdict_summary(verdict).headline.endswith(said)


def test_a_run_that_is_its_own_base_is_told_so(tmp_path):
    run = run_of(USUAL, path=tmp_path / "run.jsonl")
    assert (
        "the base is this very file"
        in verdict_summary(judge(run, History(), thresholds(), base=run)).headline
    )


def test_min_coverage_is_not_ignored_in_silence_where_there_is_no_baseline():
    verdict = judge(run_of(USUAL), History(), thresholds(floor=0.5, min_coverage=0.9))
    assert "`min_coverage` was not applied" in verdict_summary(verdict).warnings[0]


@pytest.mark.parametrize(
    ("kept", "new", "letters", "reasons"),
    [(1, 39, "FFFFF", ("coverage",)), (1, 39, "PPPPP", ()), (2, 3, "FFFFF", ()), (37, 3, "FFFFF", ())],
)
def test_edits_that_change_the_ids_cannot_hide_a_broken_suite(kept, new, letters, reasons):
    run = run_of(only(IDS[-kept:]) | {f"reworded-{row}": letters for row in range(new)}, day=5)
    verdict = judge(run, HISTORY, thresholds())
    assert (verdict.reasons, len(verdict.acceptable)) == (reasons, 39 * len(reasons))
    assert f"{new} new cases" in verdict_summary(verdict).headline


@pytest.mark.parametrize(
    ("lost", "verdict"),
    [(["a-0", "a-1", "a-2", "a-3"], "inconclusive"), (["a-0", "a-1", "b-0", "c-0"], "pass")],
)
def test_at_one_trial_a_case_errors_that_fill_a_kind_are_named(lost, verdict):
    usual = {f"{kind}-{row}": "P" for kind in "abcdefghij" for row in range(4)}
    judged = judge(run_of(usual | dict.fromkeys(lost, "E"), day=5), steady(usual), thresholds())
    assert (judged.verdict, judged.gathered_errors) == (verdict, tuple(lost) if verdict != "pass" else ())


@pytest.mark.parametrize("size", [2, 3, 4, 8])
def test_scattered_errors_seldom_fill_a_kind(size):
    assert share_held_up(tuple(f"kind {row // size}" for row in range(40)), 1) <= 0.01


def test_cases_whose_grader_now_gives_only_scores_are_not_counted_as_compared():
    run = run_of(USUAL, day=5)
    trials = (replace(t, outcome=None, scores={"tone": 5}) if t.case in IDS[:10] else t for t in run.trials)
    verdict = judge(replace(run, trials=tuple(trials)), HISTORY, thresholds())
    assert verdict.coverage.edited == tuple(IDS[:10])
    assert "on 30 of 40 cases" in verdict_summary(verdict).headline


def test_an_edit_that_is_taken_back_is_compared_with_the_nights_before_it():
    history = history_of(run_of(USUAL, day=5, edited=IDS[:8]), history=HISTORY)
    coverage = judge(run_of(USUAL, day=6), history, thresholds()).coverage
    assert (coverage.compared, coverage.edited) == (40, ())


def test_an_edit_that_breaks_cases_is_seen_though_the_last_night_lacked_them():
    history = history_of(run_of(only(IDS[:5]), day=5), history=HISTORY)
    run = run_of(USUAL | dict.fromkeys([*IDS[-8:], "new-1"], "FFFFF"), day=6, edited=IDS[-8:])
    verdict = judge(run, history, thresholds())
    assert (verdict.reasons, verdict.coverage.broken_by_edit) == (("coverage",), tuple(IDS[-8:]))


def test_a_pass_names_a_kind_that_went_untested():
    history = steady(USUAL | spread(20, cases=4, kind="refund"))
    headline = verdict_summary(judge(run_of(USUAL, day=5), history, thresholds())).headline
    assert headline.endswith("on 40 of 44 cases, with no test of the kind 'refund'.")


@pytest.mark.parametrize("imported", [None, "junit"])
@pytest.mark.parametrize("smoke_nights", [1, 3])
def test_a_partial_night_never_lowers_what_is_usual(imported, smoke_nights):
    whole = steady(USUAL, imported_from=imported)
    smoke = (run_of(only(IDS[:5]), day=5 + day, imported_from=imported) for day in range(smoke_nights))
    run = run_of(only(IDS[:5]), day=9, imported_from=imported)
    coverage = judge(run, history_of(*smoke, history=whole), thresholds()).coverage
    assert (coverage.usual, coverage.compared) == (40, 5)


def test_cases_whose_ids_changed_with_their_inputs_and_now_fail_hold_the_run_up():
    run = run_of(only(IDS[8:]) | {f"case-new{row}": "FFFFF" for row in range(8)}, day=5)
    assert judge(run, HISTORY, thresholds()).reasons == ("coverage",)
