"""What a reviewer reads on a page is true, and is said once."""

import re
from dataclasses import replace

import pandas as pd
import pytest

import evalkit
from evalkit.core.history import History
from evalkit.core.runs import Setup
from evalkit.core.scores import Score
from evalkit.core.trials import Reply
from evalkit.reporting.diffs import of_patch
from evalkit.reporting.summaries import comparison
from evalkit.reporting.summaries.history import history_summary
from evalkit.reporting.summaries.verdict import verdict_summary
from tests.builders import history_of, run_of
from tests.reporting import scenes
from tests.reporting.pages import cells, page_of, section
from tests.repositories import git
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
    assert (verdict.reasons, page_of(verdict).count("<td>cost")) == (("budget",), 1)


def test_a_python_agent_is_not_said_to_be_unchanged_on_the_strength_of_its_commit():
    setup = Setup(provider="python", commit="0a1b2c3")
    before, after = (run_of(scenes.suite(refunds), setup=setup) for refunds in (40, 10))
    assert (
        "Uncommitted edits" in evalkit.sections.run.changes(scenes.judged(after, History(), base=before)).body
    )


def test_an_edit_to_code_is_shown_as_its_diff_against_the_nights_and_in_a_history(folder):
    git(folder, "init", "-q")
    commits = []
    for days in (30, 90):
        (folder / "agent.py").write_text(f"DAYS = {days}  # <b>\n")
        git(folder, "add", "agent.py")
        git(folder, "commit", "-qm", "Set the days")
        commits.append(Setup(provider="python", commit=git(folder, "rev-parse", "HEAD"), edits={}))
    fallen = history_of(*scenes.nights(8, setup=commits[0]), *scenes.nights(6, 8, 0, setup=commits[1]))
    assert "+DAYS = 90" in evalkit.sections.history.changes(scenes.reviewed(fallen)).body
    past = history_of(*scenes.nights(4, setup=commits[0]))
    html = evalkit.sections.run.changes(scenes.judged(scenes.nights(1, 5, setup=commits[1])[0], past)).body
    assert re.findall("<(del|ins)>(.DAYS[^<\n]*)", html) == [
        ("del", "-DAYS = 30  # &lt;b&gt;"),
        ("ins", "+DAYS = 90  # &lt;b&gt;"),
    ]
    assert ("<code>agent.py</code>" in html, "Uncommitted" in html) == (True, False)


def test_a_page_about_one_model_has_no_other_models_nights():
    history = history_of(*scenes.nights(4), *scenes.nights(3, 4, refunds=0, model="m2"))
    page = page_of(evalkit.review_history(history, model="m1", config=evalkit.Config()))
    assert [row[0] for row in cells(section(page, "every-night"))[1:]] == ["day-3", "day-2", "day-1", "day-0"]
    assert "over 4 nights" in section(page, "control-chart")


def test_a_cost_that_tripled_leads_a_history_with_what_changed_that_night():
    setups = [Setup(provider="openai", params={"effort": effort}) for effort in ("low", "high")]
    runs = [scenes.rated(day, dollars=0.03 if day > 9 else 0.01, setup=setups[day > 9]) for day in range(16)]
    page = page_of(scenes.reviewed(history_of(*runs)))
    top = page.partition("<main>")[2].partition("</section>")[0]
    assert [text for text in ("cost rose", "day-10", "high") if text not in top] == []
    assert "<ins>high</ins>" in section(page, "what-changed")


def test_where_lower_is_better_the_lowest_leads_and_a_rise_is_worse():
    def run(model, harm):
        values = {f"c-{case}": [harm + case % 2] * 2 for case in range(21)}
        return scored_run(
            values, name="harm", model=model, scores={"harm": Score(range=(1, 5), better="lower")}
        )

    page = page_of(
        evalkit.compare_all(run("m1", 2), [run("high", 4), run("low", 1)], config=evalkit.Config())
    )
    ranked = cells(page.partition("</section>")[0])[1:]
    assert [(row[0], row[-1]) for row in ranked] == [("low", "better"), ("m1", "in use"), ("high", "worse")]
    moved = [tuple(row[1:3]) for row in cells(section(page, "cases-that-moved"))[1:]]
    assert moved == [("high", "worse")] * 21 + [("low", "better")] * 21


def test_each_kinds_change_is_the_gap_between_its_two_rates():
    run = scenes.verdicts()["new-cases"].run
    again = (replace(run.trials[0], index=index, outcome="fail", follow_up=True) for index in range(5, 15))
    verdict = scenes.judged(replace(run, trials=(*run.trials, *again), adaptive=True))
    rows = [row for row in cells(section(page_of(verdict), "by-kind"))[1:] if row[0] != "fresh"]
    assert len(rows) == 2
    for *_, before, after, change in rows:
        gap = float(after[:-1]) - float(before[:-1])
        assert float(change.replace("−", "-")) == pytest.approx(gap, abs=0.11)


def test_a_limit_is_never_negative():
    past = history_of(*(run_of({"a": marks}, day=day) for day, marks in enumerate(["PPP", "FFF"] * 3)))
    limits = [row[-2] for row in cells(section(page_of(scenes.reviewed(past)), "every-night"))]
    assert limits[:2] == ["lower limit", "0.0%"]


def test_a_text_that_was_only_deleted_is_marked_as_that():
    before, after = (Setup(provider="openai", system=text) for text in ("Be kind. Refund it.", "Be kind."))
    verdict = scenes.judged(run_of({"a": "F"}, setup=after), History(), base=run_of({"a": "P"}, setup=before))
    html = evalkit.sections.run.changes(verdict).body
    assert cells(html) == [["what", "before", "after"], ["prompt text", "Refund it.", "–"]]
    assert "<del>Refund it.</del>" in html


def test_a_diff_marks_the_word_that_changed_in_a_long_line_and_loses_no_text():
    old, new = (f"{'Some words. ' * 200}Wait {days} days. {'More words. ' * 200}" for days in (30, 90))
    body = f"@@ -1 +1 @@\n same\n-{old}\n+{new}\n\n-short\n+edit"
    ((name, spans),) = of_patch(f"diff --git a/p.md b/p.md\n--- a/p.md\n+++ b/p.md\n{body}")
    assert (name, "".join(text for _, text in spans)) == ("p.md", body)
    assert {("del", "30"), ("ins", "90"), ("del", "-short\n"), ("ins", "+edit")} <= set(spans)


def test_a_pass_on_part_of_the_suite_names_the_kind_that_went_untested():
    others = {case: marks for case, marks in scenes.suite().items() if case.startswith("other")}
    banner = page_of(scenes.judged(run_of(others, day=9))).split('class="banner pass"')[1].split("</div>")[0]
    assert "refund&#39;" in banner


def test_a_worse_candidates_row_shows_the_score_that_decided():
    def run(model, tone, facts):
        values = {f"c-{n}": [{"tone": tone + n % 2, "facts": facts + n % 2}] * 2 for n in range(20)}
        return scored_run(values, model=model, scores=dict.fromkeys(["tone", "facts"], Score(range=(1, 5))))

    others = [run("glib", 4, 1), run("curt", 1, 4)]
    page = page_of(evalkit.compare_all(run("m1", 3, 3), others, config=evalkit.Config()))
    (_, shown, *_), *rows = cells(page.partition("</section>")[0])
    model, other = ("glib", "facts") if shown == "tone" else ("curt", "tone")
    assert next(row[-1] for row in rows if row[0] == model).startswith(f"worse: {other}")


def test_a_scores_fail_shows_the_score_and_the_worst_reply_first():
    run = scenes.rated(9, "refunds")
    trials = (replace(t, reply=Reply(f"Reply {t.index}")) for t in run.trials)
    worst = tuple(
        replace(t, scores={"tone": 1}) if (t.case, t.index) == ("refunds-0", 3) else t for t in trials
    )
    verdict = scenes.judged(replace(run, trials=worst), history_of(*map(scenes.rated, range(6))), floor=None)
    html = evalkit.show("refunds-0", verdict).body
    assert re.search(r"tone [\d.]+ → 2.60", html)
    assert re.findall(r"Reply (\d)", html)[0] == "3"
    assert re.findall(r'<b class="status (\w*)">([^<]*)', html)[0] == ("worse", "tone 1")


def test_the_chart_of_a_score_that_failed_comes_before_that_of_the_rate():
    past = history_of(*(scenes.rated(day, outcome="pass") for day in range(6)))
    page = page_of(scenes.judged(scenes.rated(9, "refunds", outcome="pass"), past))
    assert page.index('id="scores-by-night"') < page.index('id="control-chart"')


@pytest.mark.parametrize(
    ("scene", "direction", "listed"),
    [("evidence", "worse", "broke"), ("better", "better", "mended"), ("flipped", "same", "borderline")],
)
def test_a_runs_page_leads_with_its_direction_and_the_cases_that_moved(scene, direction, listed):
    verdict = scenes.verdicts()[scene]
    page = page_of(verdict)
    lead = page.split('class="facts moved"')[1].split("</dl>")[0]
    ids = getattr(verdict, listed)
    assert (f">{direction} (net" in lead, f"{listed.capitalize()}: {len(ids)}" in lead) == (True, True)
    assert (f'href="#case-{ids[0]}"' in lead, "<img" in section(page, "control-chart")) == (True, True)


def test_a_verdicts_warnings_are_on_its_page():
    verdict = scenes.verdicts()["base"]
    assert page_of(verdict).count('class="warning"') == len(verdict_summary(verdict).warnings) > 0
