"""One case in full: on the page, in a cell and in a terminal."""

import json
import re
import shutil
from dataclasses import replace

import pytest

import evalkit
from evalkit.core.cases import Case, Turn
from evalkit.core.trials import Judgement, Reply, Trial
from evalkit.reporting.cases import card_text, cards_of, show
from tests.builders import run_of
from tests.reporting import scenes
from tests.reporting.pages import page_of


@pytest.fixture
def red(project, cli):
    """A fresh clone, with the history and without main's runs, whose prompt has lost the refunds."""
    evalkit.baseline(runs=6, seed="night", commit_replies=True, progress=False)
    shutil.rmtree("runs")
    prompt = project / "suite" / "system.md"
    prompt.write_text("\n\n".join(part for part in prompt.read_text().split("\n\n") if "refund" not in part))
    return evalkit.gate(evalkit.run(seed="pull-request", progress=False))


def test_a_red_report_leads_with_the_edit_the_cases_and_one_then_and_now(red):
    page = page_of(red).partition("<main>")[2]
    places = [
        page.index(text)
        for text in ("Then: night-1", "Now: this run", "prompt text", "Cases behind the verdict")
    ]
    assert places == sorted(places)
    assert places[-1] < page.index('id="control-chart"')
    assert "refund" in re.search("<del>(.*?)</del>", page, re.DOTALL)[1]
    assert set(evalkit.cases_frame(red).nsmallest(3, "priority")["kind"]) == {"refund"}


def test_show_finds_the_newest_run_and_the_kept_replies(red, cli):
    case = red.blamed[0]
    shown = cli("show", case)
    assert (shown.code, shown.out) == (0, cli("show", case, red.run.path).out)
    then, now = shown.out.split("Then: night-1")[1].split("Now: this run")
    assert ("[-refund_order(" in then, "{+" in now, "night-6" in shown.out) == (True, True, True)
    whole = cli("show", case, "--json").json
    assert (whole["case"], len(whole["nights"])) == (case, 6)
    assert sum(reply["times"] or 0 for reply in whole["replies"]) == 5
    assert "refund_order" not in (red.history.path).read_text()


def test_show_needs_no_run_and_suggests_an_id(red, cli):
    shutil.rmtree("runs")
    assert "Then: night-1" in cli("show", red.blamed[0]).out
    mistyped = cli("show", red.blamed[0].replace("refund", "refnud"))
    assert (mistyped.code, red.blamed[0] in mistyped.err) == (3, True)


def test_an_edited_case_is_not_set_beside_the_reply_to_its_old_question(red, project):
    file = project / "suite" / "cases.jsonl"
    cases = [json.loads(line) for line in file.read_text().splitlines()]
    cases[0]["input"] += " Please."
    file.write_text("\n".join(map(json.dumps, cases)))
    verdict = evalkit.gate(evalkit.run(progress=False))
    assert ["Then:" in show(case["id"], verdict).body for case in cases[:2]] == [False, True]


def test_a_conversation_shows_its_failing_turn_and_its_judges_reason():
    turns = (Turn(input="Cancel it", expect={"calls": []}), Turn(input="A1", expect={"contains": "done"}))
    call = {"id": "1", "type": "function", "function": {"name": "refund", "arguments": '{"id": "A1"}'}}
    messages = (
        {"role": "user", "content": "Cancel it"},
        {"role": "assistant", "content": "Which?"},
        {"role": "user", "content": "A1"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
    )
    judged = Judgement(rubric="Is it polite?", reason="It is curt.", value=0)
    trial = Trial(
        case="c", index=0, outcome="fail", turn=2, reply=Reply(messages=messages), judgements=(judged,)
    )
    verdict = scenes.judged(replace(run_of({}), cases=(Case(id="c", turns=turns),), trials=(trial,)))
    lines = [line.strip() for line in card_text(next(cards_of(["c"], verdict))).splitlines()]
    assert lines[lines.index("1 failed at turn 2") + 1 :] == [
        "turn 1, user: Cancel it",
        "turn 1, assistant: Which?",
        "> turn 2, user: A1",
        '> turn 2, assistant: refund({"id": "A1"})',
        "Judge on “Is it polite?”: It is curt. (0)",
    ]
    html = show("c", verdict).body
    assert (html.count(' fail"><small>turn 2'), "It is curt." in html) == (2, True)


def test_a_check_against_the_base_shows_the_edit_and_both_sides_replies(project):
    shutil.copytree(project, base := project.with_name(f"{project.name}-base"))
    prompt = project / "suite" / "system.md"
    prompt.write_text("\n\n".join(part for part in prompt.read_text().split("\n\n") if "refund" not in part))
    verdict = evalkit.check(base=base, seed="change", progress=False)
    page = page_of(verdict)
    wanted = ("banner fail", "prompt text", "passed on the base", "<h4>The base: ", "<h4>The change")
    assert [text for text in wanted if text not in page] == []
    sides = evalkit.replies_frame(verdict).groupby("side")["times"].sum()
    assert sides.tolist() == [len(run.as_written.trials) for run in (verdict.base.run, verdict.run)]
    assert ("Passes in each wording" in page, "<td>edits" in page) == (True, False)
