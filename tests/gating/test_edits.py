"""Harmless edits pass, real breaks fail, and gains are said: in every output, and whatever the control."""

import csv
import io
import json
from dataclasses import replace

import pytest

import evalkit
from evalkit.core.runs import Setup
from evalkit.reporting.ci.cases import cases_csv
from evalkit.reporting.ci.junit import junit_xml
from evalkit.reporting.ci.markdown import verdicts_markdown
from evalkit.reporting.summaries.verdict import verdict_summary
from evalkit.reporting.summaries.verdict_json import verdict_json
from evalkit.reporting.summaries.verdicts import verdict_text
from tests.builders import run_of, steady
from tests.repositories import commit, write

KINDS = ("refund", "order", "address", "stock", "chat")
SOUND = {f"{kind}-{row}": "PPPPP" for kind in KINDS for row in range(8)}


def failing(*cases):
    return SOUND | {case: "FFFFF" for case in SOUND if case.startswith(cases)}


@pytest.fixture(params=["nights", "finished base"])
def gate(request, folder):
    def gate(before, after, *, setup=None, **options):
        run = after if isinstance(after, evalkit.Run) else run_of(after, day=5, setup=setup)
        if request.param == "nights":
            return evalkit.gate(run, history=steady(before, setup=setup), **options)
        return evalkit.gate(run, base=run_of(before, setup=setup), **options)

    return gate


@pytest.mark.parametrize(
    ("before", "after", "status", "direction", "broke", "mended"),
    [
        (SOUND, SOUND, "pass", "same", 0, 0),
        (SOUND, failing("chat-1"), "pass", "same", 1, 0),
        (failing("stock-2"), failing("chat-1", "order-3"), "pass", "same", 2, 1),
        (SOUND, failing("refund"), "fail", "worse", 8, 0),
        (SOUND, failing(*(f"{kind}-{row}" for kind in KINDS for row in (0, 1))), "fail", "worse", 10, 0),
        (failing("refund", "order", "chat"), SOUND, "pass", "better", 0, 24),
        (failing("refund"), failing("chat-1"), "pass", "better", 1, 8),
        (failing("order", "chat"), failing("refund"), "fail", "mixed", 8, 16),
    ],
)
def test_a_finished_run_is_better_the_same_or_worse(gate, before, after, status, direction, broke, mended):
    verdict = gate(before, after)
    assert (verdict.verdict, verdict.direction) == (status, direction)
    assert (len(verdict.broke), len(verdict.mended)) == (broke, mended)
    low, high = verdict.net_change.interval
    assert verdict.net_change.change == pytest.approx((mended - broke) / 40)
    assert low <= verdict.net_change.change <= high


def test_allowed_flips_and_gains_reach_every_output(gate):
    verdict = gate(failing("refund"), failing("chat-1"))
    headline = verdict_summary(verdict).headline
    assert "better" in headline
    assert "chat-1" in headline
    for text in (verdict_text(verdict), verdicts_markdown([verdict]), junit_xml([verdict])):
        assert all(word in text for word in ("better", "+17.5 points", "chat-1", "refund-7"))
    said = verdict_json(verdict)
    assert (said["direction"], said["broke"], len(said["mended"])) == ("better", ["chat-1"], 8)
    moved = {row["case"]: row["moved"] for row in csv.DictReader(io.StringIO(cases_csv([verdict])))}
    assert (moved["chat-1"], moved["refund-0"], moved["chat-2"]) == ("broke", "mended", "")


def test_strict_fails_one_flip(gate):
    assert gate(SOUND, failing("chat-1"), strict=True).blamed == ("chat-1",)


@pytest.mark.parametrize(("edits", "status"), [({}, "fail"), (None, "pass")])
def test_there_is_no_allowance_where_nothing_can_have_been_edited(gate, edits, status):
    setup = Setup(provider="python", commit="abc1234", edits=edits)
    assert gate(SOUND, failing("chat-1"), setup=setup).verdict == status


def test_a_new_crash_is_no_flip(gate):
    run = run_of(failing("chat-1"), day=5)
    trials = (
        replace(one, reason="crashed: KeyError") if one.outcome == "fail" else one for one in run.trials
    )
    assert gate(SOUND, replace(run, trials=tuple(trials))).blamed == ("chat-1",)


def test_a_verdict_holds_every_kind_that_broke(gate):
    verdict = gate(SOUND, failing("refund", "chat"))
    assert {move.kind for move in verdict.moves if move.gates} == {"refund", "chat"}
    assert len(verdict.acceptable) == 16


AGENT = """
import re, zlib
EDIT, BROKEN = {edit!r}, {broken!r}
def answer(case, context):
    # c0 to c3 are borderline: the edit and the exact words tip them either way.
    if case.id in BROKEN:
        return "no"
    if case.id in ("c0", "c1", "c2", "c3") and not re.fullmatch(r"Where is order \\d+\\?|{{.*}}", case.input):
        return "yes" if zlib.crc32((EDIT + case.input).encode()) % 2 else "no"
    return "no" if EDIT and case.id in ("c0", "c1") else "yes"
"""


@pytest.fixture
def edit(folder):
    """A committed agent at temperature 0, which passes every case as written."""

    def edit(edit="", broken=(), asking="Where is order {}?"):
        rows = ({"id": f"c{n}", "input": asking.format(n), "expect": {"contains": "yes"}} for n in range(30))
        write(folder, {"agent.py": AGENT.format(edit=edit, broken=broken)})
        write(folder, {"cases.jsonl": "\n".join(map(json.dumps, rows))})

    edit()
    config = 'provider = "python"\nmodel = "m-1"\ntarget = "agent:answer"\ncases = "cases.jsonl"\n'
    commit(folder, {"evalkit.toml": config, ".gitignore": "runs\n__pycache__"})
    return edit


def check(**options):
    return evalkit.check(base="main", progress=False, seed="a", **options)


def test_wordings_tell_a_borderline_case_from_a_broken_one(edit):
    edit("Be polite.")
    harmless = check()
    assert (harmless.verdict, harmless.direction, set(harmless.borderline)) == ("pass", "same", {"c0", "c1"})
    assert harmless.rate == pytest.approx(28 / 30)
    ours, theirs = (
        {t.wording for t in side.trials if t.case == "c0"} for side in (harmless.run, harmless.base.run)
    )
    assert len(ours) > 1
    assert ours == theirs

    edit("Be polite.", broken=["c9"])
    harmful = check(out="runs/harmful.jsonl")
    assert (harmful.verdict, harmful.blamed) == ("fail", ("c9",))
    assert evalkit.gate(harmful.run.path).blamed == ("c9",)


@pytest.mark.parametrize(
    ("options", "asking"), [({"wordings": False}, "Where is order {}?"), ({}, '{{"order": {}}}')]
)
def test_where_wordings_cannot_apply_a_real_break_still_fails(edit, options, asking):
    edit(broken=["c9"], asking=asking)
    verdict = check(**options)
    assert (verdict.verdict, verdict.blamed) == ("fail", ("c9",))
    assert not any(trial.wording for trial in verdict.run.trials)


def test_one_new_case_that_the_change_fixes_is_mended(edit, folder):
    edit(broken=["c9"])
    commit(folder, {})
    edit()
    verdict = check(case="c9")
    assert (verdict.verdict, verdict.mended) == ("pass", ("c9",))
    assert "mended" in verdict_summary(verdict).headline


def test_cases_that_fail_on_both_sides_are_not_chased(edit, folder):
    edit(broken=["c7", "c8", "c9"])
    commit(folder, {})
    assert check().calls <= 30 * 4 + 6
