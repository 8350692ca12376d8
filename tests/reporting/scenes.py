"""Verdicts, comparisons and histories of every sort that a page must show."""

import random
from dataclasses import replace
from datetime import timedelta
from functools import cache

import evalkit
from evalkit.analysis.comparing import compare_all
from evalkit.core.cases import Case, Turn
from evalkit.core.config import Config
from evalkit.core.history import Exclusion, History, Restart
from evalkit.core.runs import Price, Setup
from evalkit.core.scores import Score
from evalkit.core.trials import Judgement, Reply, ToolCall, Trial
from evalkit.results.history_file import extended
from tests.builders import FIRST_NIGHT, history_of, run_of, spread
from tests.scored import ratings, scored_run

MARKUP = [
    "<script>alert(1)</script>",
    "<img src=x onerror=alert(1)>",
    "$5_$10",
    "::error::",
    "##[group]",
    "=1+1",
    "[red]",
    "![a](b.png) | __init__ {{ 7 * 7 }}",
    "注文 🙂",
    "</script><script>alert(2)</script>",
    '" autofocus onfocus="alert(3)',
    "' onmouseover='alert(4)",
    "<!-- </title></style></table>",
    "javascript:alert(5)",
]
ESCAPE_CODE = "\x1b[31m"
LONG_WORD = "w" * 300


def suite(refunds=40, others=150):
    """Eight refund cases with this many passes of 40, and 32 others with this many of 160."""
    return spread(refunds, cases=8, kind="refund") | spread(others, cases=32, kind="other")


def nights(count=8, first=0, refunds=40, **fields):
    return [
        run_of(suite(refunds, 146 + day * 5 % 9), day=day, **fields) for day in range(first, first + count)
    ]


def rated(day, fallen=(), dollars=0.01, **fields):
    """A run with a declared score and costs, and no outcomes."""
    values = ratings(random.Random(day), fallen=fallen, to=3)
    declared = {"tone": Score(range=(1, 5))}
    return scored_run(values, day=day, scores=declared, costs=lambda case: (dollars, 2 + day / 10), **fields)


def judged(run, history=None, **options):
    past = history_of(*nights(), floor=0.75) if history is None else history
    return evalkit.gate(run, history=past, config=Config(), **{"floor": 0.75} | options)


@cache
def verdicts():
    """Each way to a verdict, by name."""
    results = suite()
    lost = run_of(suite(refunds=16), day=9)
    passed = judged(run_of(results, day=9))
    return {
        "pass": passed,
        "band": judged(lost, method="band"),
        "evidence": judged(lost),
        "better": judged(run_of(results, day=9), history_of(*nights(refunds=0))),
        "flipped": replace(passed, weighing=replace(passed.weighing, borderline=("other-00",))),
        "critical": judged(run_of(results | {"refund-00": "PPPPF"}, day=9, critical=["refund-00"])),
        "new-cases": judged(run_of(results | {"fresh-01": "FFFPP"}, day=9, edited=["other-00"])),
        "errors": judged(run_of(dict.fromkeys(results, "PPFEE"), day=9)),
        "only-errors": judged(run_of(dict.fromkeys(results, "EEE"), day=9)),
        "incomplete": judged(run_of(results | {"other-31": ""}, day=9, finished=False)),
        "stale": judged(run_of(results, day=40)),
        "new-snapshot": judged(run_of(results, day=9, model="m2")),
        "floor-alone": judged(run_of(results), History()),
        "floor": judged(run_of(suite(10, 100)), History()),
        "partial": judged(run_of(dict(list(results.items())[:12]), day=9)),
        "scores-alone": judged(rated(9, "refunds"), history_of(*map(rated, range(6))), floor=None),
        "base": judged(lost, History(), base=run_of(results, day=8)),
        "no-baseline": judged(run_of({"007": "P"}), History(), floor=None),
    }


def compared(a, b):
    return evalkit.compare(a, b, config=Config())


@cache
def comparisons():
    before, one_trial = nights(3), spread(30, trials=1)
    return {
        "worse": compared(before, nights(3, refunds=16, model="m2")),
        "better": compared(nights(3, refunds=16, model="m0"), before),
        "undecided": compared(before, nights(2, first=3, model="m2")),
        "identical": compared(run_of(one_trial), run_of(one_trial, model="m2")),
        "many-falls": compared(_side(30), replace(_side(90), model="m2")),
        "one-case": compared(run_of({"a": "P", "gone": "P"}), run_of({"a": "F", "added": "P"}, model="m2")),
        "scores-alone": compared(rated(0), rated(1, "refunds", model="m2")),
        "outage": compared(before, run_of(dict.fromkeys(suite(), "PPFEE"), model="m2")),
    }


def shortlists():
    by_rate = [nights(3, refunds=16, model="m2"), nights(3, first=3, model="m3")]
    by_score = [
        rated(1, ("refunds", "orders", "chat"), 0.004, model="cheap"),
        rated(2, dollars=0.03, model="dear"),
    ]
    return {
        "rates": compare_all(nights(3), by_rate, config=Config()),
        "scores": compare_all(rated(0), by_score, config=Config()),
    }


def eventful_history():
    """A snapshot change, an outage, an exclusion, a restart, and refunds that fell on day 30."""
    old, new = (Setup(provider="python", system=text, commit=text) for text in ("0a1b2c3", "4d5e6f7"))
    runs = [
        *nights(6, model="m0"),
        *nights(24, first=6, setup=old),
        *nights(8, first=30, refunds=16, setup=new),
    ]
    runs[10] = run_of(dict.fromkeys(suite(), "PPEEE"), day=10)
    runs[20] = run_of(suite(20, 120), day=20)
    return extended(
        history_of(*runs, floor=0.75),
        [
            Restart(time=FIRST_NIGHT + timedelta(days=13.5), model="m1", reason="a stricter grader"),
            Exclusion(time=runs[20].time, model="m1", run=runs[20].name, reason="staging was down"),
        ],
    )


def reviewed(history):
    return evalkit.review_history(history, config=Config())


@cache
def reviews():
    weak = [
        run_of(suite() | {"coin-01": "PF"[day % 2] * 5, "hard-01": "FFFFF"}, day=day) for day in range(12)
    ]
    sliding = [run_of(suite(others=158 - day), day=day) for day in range(30)]
    return {
        "eventful": reviewed(eventful_history()),
        "weak-cases": reviewed(history_of(*weak)),
        "drifting": reviewed(history_of(*sliding)),
        "scores-alone": reviewed(history_of(*map(rated, range(6)))),
        "one-night": reviewed(history_of(*nights(1))),
        "only-outage": reviewed(history_of(run_of({"a": "EEE"}))),
        "empty": reviewed(History()),
    }


def marked_up_run(*, passing, day, model="<b>m1</b>"):
    """A run whose every name and text is markup, an escape code or one very long word."""
    texts = [*MARKUP, ESCAPE_CODE, LONG_WORD]
    cases = tuple(
        Case(
            id=text,
            kind=text,
            input=text,
            expect={"tool": "refund", "args": {"note": text}},
            metadata={MARKUP[-4]: text},
        )
        for text in texts
    )

    def trial(text, index):
        call = ToolCall("refund", {"note": text if passing else f"not {text}"})
        reply = Reply(text=text, calls=(call,), input_tokens=900, output_tokens=40)
        fault = {} if passing else {"reason": f"called {text}", "detail": text}
        outcome = "pass" if passing else "fail"
        judged = {
            "scores": dict.fromkeys(MARKUP[:3], 4 + passing),
            "judgements": (Judgement(rubric=text, reason=text, value=4 + passing, score=MARKUP[0]),),
        }
        return Trial(case=text, index=index, outcome=outcome, reply=reply, latency=1.5, **fault, **judged)

    return replace(
        run_of({}, day=day, model=model, name=f"{MARKUP[0]}{day}", suite_name=LONG_WORD),
        cases=cases,
        trials=tuple(trial(text, index) for text in texts for index in range(5)),
        setup=Setup(provider="python", system=MARKUP[passing], commit=MARKUP[passing]),
        price=Price(input=2, output=8),
    )


@cache
def marked_up():
    """The subject of each report, made of markup."""
    good = [marked_up_run(passing=True, day=day) for day in range(8)]
    bad = [marked_up_run(passing=False, day=day) for day in range(8, 13)]
    return {
        "run": judged(bad[0], history_of(*good)),
        "compare": compared(good, marked_up_run(passing=False, day=9, model=MARKUP[1])),
        "candidates": compare_all(
            good[0], [marked_up_run(passing=False, day=9, model=m) for m in MARKUP[1:3]], config=Config()
        ),
        "history": reviewed(history_of(*good, *bad)),
    }


def _policy(days):
    """4,000 characters, with the days in the middle."""
    filler = [f"Clause {number} of the policy applies to every order that we ship." for number in range(64)]
    return " ".join([*filler[:32], f"Returns are taken for {days} days.", *filler[32:]])


def _side(days):
    """A run whose prompt, template and replies give these days. 90 is wrong, in every wording."""
    outcome, ids = "pass" if days == 30 else "fail", ["a.b c", *(f"sample_{n}" for n in range(79, -1, -1))]
    trials = [
        Trial(case=case, index=index, outcome=outcome if place < 60 else "pass", reply=Reply(_policy(days)))
        for place, case in enumerate(ids)
        for index in range(3)
    ]
    for index, wording in enumerate(
        ["Hello! {{ input }}", "{{ input }} <b>Thanks</b>", "Hi. {{ input }}"], 3
    ):
        trials.append(replace(trials[0], index=index, wording=wording, follow_up=True))
    said = [(role, f"{role} {turn}") for turn in range(1, 41) for role in ("user", "assistant")]
    chat = {
        "reply": Reply(messages=tuple({"role": role, "content": text} for role, text in said)),
        "turn": 35 if outcome == "fail" else None,
        "judgements": (Judgement(rubric="Is it polite?", reason="It is curt.", value=0, turn=35),),
    }
    trials += [Trial(case="chat", index=index, outcome=outcome, **chat) for index in range(3)]
    turns = tuple(Turn(input=text, expect={"calls": []}) for _, text in said[::2])
    setup = Setup(provider="openai", system=_policy(days), template=f"Within {days} days: {{{{ input }}}}")
    run = run_of(dict.fromkeys(ids, ""), day=days // 30, setup=setup)
    return replace(run, cases=(*run.cases, Case(id="chat", turns=turns)), trials=tuple(trials))


@cache
def buried():
    """A fall in 61 of 82 cases, whose causes lie deep in long texts and late in a conversation."""
    return judged(_side(90), History(), base=_side(30), floor=None)
