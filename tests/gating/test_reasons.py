"""A scene for each reason, and the words that it is given.

The words are kept in `reasons.txt`. After a change to them, run this file with `UPDATE_SNAPSHOTS=1`, and
read the difference.
"""

import os
import re
from dataclasses import replace
from functools import cache
from pathlib import Path
from xml.etree.ElementTree import fromstring

import pytest
from markdown_it import MarkdownIt

from evalkit.core.history import History
from evalkit.core.runs import Base, Price, Setup
from evalkit.core.scores import Score
from evalkit.gating.reasons import Rule
from evalkit.reporting.ci.junit import junit_xml
from evalkit.reporting.ci.markdown import verdicts_markdown
from evalkit.reporting.summaries.verdict import verdict_summary
from evalkit.reporting.summaries.verdict_json import verdict_json
from evalkit.reporting.summaries.verdicts import verdict_text
from tests.builders import history_of, judge, run_of, spread, steady, thresholds
from tests.scored import priced, scored_run

SNAPSHOT = Path(__file__).with_name("reasons.txt")
HOSTILE = "<img src=x>[a](http://b) @c \x1b[2J\n::error::d|`"


@cache
def scenes(kind="refund"):
    """A verdict under each name. Every scene is about the cases of one kind."""
    sound = spread(160, cases=32, kind="order") | spread(40, cases=8, kind=kind)
    one, own = f"{kind}-00", [case for case in sound if case.startswith(kind)]
    broken, nights, tone = sound | dict.fromkeys(own, "FFFFF"), steady(sound), {"tone": Score(range=(1, 5))}

    def gate(results=sound, history=nights, method=None, limits=(), day=5, **fields):
        return judge(run_of(results, day=day, **fields), history, thresholds(**dict(limits)), method=method)

    def check(ours=sound, theirs=sound, **facts):
        base = Base(ref="main", model="m1", setup=Setup(provider="python"), trials=run_of(theirs).trials)
        return judge(
            replace(run_of(sound), trials=run_of(ours).trials, base=replace(base, **facts)),
            History(),
            thresholds(),
        )

    def rated(day, own_score=5):
        return scored_run({case: [own_score if case in own else 5] * 3 for case in sound}, day=day)

    rated_nights, price = history_of(*map(rated, range(3)), scores=tone), Price(input=1, output=5)
    costly = priced(3, price, 2000), history_of(*(priced(day, price) for day in range(3)))
    uneven = history_of(
        *(run_of(dict.fromkeys(sound, "FFFFF") if day == 1 else sound, day=day) for day in range(3))
    )
    return {
        "a pass": gate(),
        "a flip": gate(sound | {one: "FFFFF"}),
        "a gain": gate(history=steady(broken)),
        "an old drop": gate(broken, history_of(run_of(broken, day=4.5), history=nights)),
        "nothing watched changed": check({}, {}, skipped=True),
        "floor": gate(broken, History(), limits={"floor": 0.9}),
        "a score's floor": judge(
            rated(0, 1), History(), thresholds(scores={"tone": Score(range=(1, 5), floor=4.5)})
        ),
        "critical": gate(sound | {one: "PPPPF"}, History(), critical=[one]),
        "band": gate(broken, method="band"),
        "evidence": gate(broken),
        "base": check(broken),
        "collapsed": gate(sound | {one: "FFFFF"}, limits={"strict": True}),
        "score": judge(rated(3, 2), rated_nights, thresholds(scores=tone)),
        "budget": judge(*costly, thresholds(budgets={"cost": 0.25})),
        "errors": gate(dict.fromkeys(sound, "PPPEE")),
        "errors that gather": gate(sound | {one: "EEEEE"}),
        "incomplete": gate(finished=False),
        "new-snapshot": gate(model="m2"),
        "new-grader": gate(history=steady(sound, graded_by={"judge": "old"}), graded_by={"judge": "new"}),
        "stale": gate(day=40),
        "no-baseline": gate(history=History()),
        "a base that passes nothing": check(theirs={one: "F"}),
        "coverage": gate({case: sound[case] for case in sound if case not in own}, skipped=tuple(own)),
        "wide-band": gate(broken, uneven, "band"),
        "a base that cannot be set up": check({}, {}, failure="npm: not found"),
        "a base with the same packages": check({}, {}, uninstalled=("uv.lock",)),
        "a base that lacks a file": check(theirs=broken, lacks=("index/",)),
        "both sides dead": check(*[dict.fromkeys(sound, "FFFFF") | {one: "PPPPP"}] * 2),
    }


def test_each_reason_has_its_words():
    lines = []
    for name, verdict in scenes().items():
        summary = verdict_summary(verdict)
        said = [*summary.causes, *summary.warnings, *summary.next_steps]
        lines += [f"# {name} {list(verdict.reasons)}", summary.headline, *(f"  {one}" for one in said), ""]
    if os.environ.get("UPDATE_SNAPSHOTS"):
        SNAPSHOT.write_text("\n".join(lines))
    assert "\n".join(lines) == SNAPSHOT.read_text()


def test_every_rule_has_a_scene_and_a_row_in_the_manual():
    assert {reason.rule for verdict in scenes().values() for reason in verdict.grounds} == set(Rule)
    manual = (Path(__file__).parents[2] / "docs" / "verdicts.md").read_text()
    assert [rule.code for rule in Rule if f"| `{rule.code}` |" not in manual] == []


def test_hostile_text_stays_text_in_every_output():
    for verdict in scenes(HOSTILE).values():
        terminal = verdict_text(verdict)
        assert "\x1b" not in terminal
        assert not re.search(r"^\s*::", terminal, re.MULTILINE)
        page = MarkdownIt("commonmark", {"html": True}).enable("table").render(verdicts_markdown([verdict]))
        assert not re.search("<img|<a |\x1b", page)
        assert "@c" not in re.sub("<code>.*?</code>", "", page)
        assert fromstring(junit_xml([verdict])).find(".//img") is None


@pytest.mark.parametrize("output", [verdicts_markdown, junit_xml, lambda one: str(verdict_json(*one))])
def test_a_warning_reaches_every_output(output):
    verdict = scenes()["base"]
    run = replace(verdict.run, base=replace(verdict.run.base, warnings=("No merge base was found.",)))
    assert "No merge base was found." in output([replace(verdict, run=run)])
