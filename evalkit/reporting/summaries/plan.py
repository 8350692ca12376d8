"""A plan in plain words, as terminal text and as JSON. Each output escapes the words itself."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from evalkit.analysis.plans import USEFUL_DROP, Estimate, Growth, Outlook, Plan, SuitePlan
from evalkit.core.plaintext import count, listing, one_line, percent, wrapped
from evalkit.reporting.summaries import layout
from evalkit.reporting.summaries.layout import Wording, points

SETTLED_NIGHTS = 10
MANY_FALSE_ALARMS = 0.05

_NAMES = {"band": "the band", "evidence": "the evidence method", "check": "`check`"}
_REASONS = {
    "floor": "the floor",
    "critical": "critical cases",
    "band": "the lower limit",
    "collapsed": "collapsed cases",
    "evidence": "the evidence",
}
_CURES = {
    "floor": "The floor is too near the usual rate: lower it, or add cases or trials.",
    "critical": "A critical case must never miss: make it reliable, or drop its mark.",
    "evidence": "Nights vary more than it can tell from them: record more, at five or more trials a case.",
}


def put_in_words(plan: Plan) -> Wording:
    return Wording(
        headline=f"On the full suite, {_how_it_does(plan.full.outlook('check', plan.trials))}",
        causes=(
            f"At {count(plan.trials, 'trial')}, {_how_it_does(plan.full.outlook('band', plan.trials))}",
            *(_too_small(plan, suite) for suite in plan.suites if plan.is_too_small_for_a_band(suite)),
            *map(_growth, plan.growth),
        ),
        warnings=tuple(_warnings(plan)),
        notes=tuple(_notes(plan)),
        next_steps=tuple(_next_steps(plan)),
    )


def suite_name(suite: SuitePlan) -> str:
    return "The full suite" if suite.filter is None else f"The '{one_line(suite.filter, 60)}' suite"


def _how_it_does(outlook: Outlook) -> str:
    catches = f"a drop of {points(outlook.drop.value)}" if outlook.drop else "no drop"
    alarms = outlook.false_alarms
    fails = percent(alarms.value) if alarms.value else f"under {percent(alarms.interval[1])}"
    return (
        f"{_NAMES[outlook.method]} catches {catches} four times in five, takes {outlook.calls.value:,.0f} "
        f"calls, and fails {fails} of unchanged runs."
    )


def _too_small(plan: Plan, suite: SuitePlan) -> str:
    drop = suite.outlook("band", plan.trials).drop
    needs = f"needs a drop of {points(drop.value)}" if drop else "catches no drop reliably"
    return (
        f"{suite_name(suite)} is too small or too noisy for a band, which {needs} there. "
        f"A useful band sees {points(USEFUL_DROP)}."
    )


def _growth(growth: Growth) -> str:
    answer = {
        "cases": "more cases help more than more trials",
        "trials": "more trials help more than more cases",
        "either": "cases and trials help about equally",
        "neither": "neither cases nor trials clearly help",
    }[growth.helps_more]
    return (
        f"For {_NAMES[growth.method]}, {answer}: twice the cases take the drop from {_drop(growth.now)} to "
        f"{_drop(growth.more_cases)}, and twice the trials to {_drop(growth.more_trials)}."
    )


def _drop(drop: Estimate | None) -> str:
    return points(drop.value) if drop else "out of reach"


def _warnings(plan: Plan) -> Iterator[str]:
    if len(plan.nights) < SETTLED_NIGHTS:
        yield (
            f"{count(len(plan.nights), 'night')} say little of how nights vary, so these figures lean on "
            f"assumptions. Plan again at {SETTLED_NIGHTS}."
        )
    if failed := [night.run for night in plan.nights if night.verdict == "fail"]:
        yield (
            f"The baseline holds {count(len(failed), 'failed night')} ({listing(failed, 3)}). Any real "
            "regression in it counts as noise here: exclude those nights, or restart the baseline."
        )
    for suite in plan.suites:
        by_reason = suite.outlook("check", plan.trials).false_alarms_by_reason
        for reason, cure in _CURES.items():
            unproven = reason == "critical" and plan.unfailed_critical_trials
            if by_reason.get(reason, 0) > MANY_FALSE_ALARMS and not unproven:
                yield (
                    f"{suite_name(suite)} fails {percent(by_reason[reason])} of unchanged checks on "
                    f"{_REASONS[reason]}, which also flatters the drops that it catches. {cure}"
                )


def _notes(plan: Plan) -> Iterator[str]:
    yield (
        "A drop is spread over the cases, and a loss is a share of one kind's passes. Each is the smallest "
        "that fails four runs in five."
    )
    yield (
        f"Brackets are 95% intervals for the sampling error of {plan.simulations:,} simulated unchanged "
        "runs a row; `--simulations` narrows them. They leave out how well these nights describe the suite."
    )
    outlooks = [plan.full.outlook(method, plan.trials) for method in ("band", "evidence", "check")]
    if causes := [_causes_of(outlook) for outlook in outlooks if outlook.false_alarms.value]:
        yield f"False alarms on the full suite at {count(plan.trials, 'trial')}: {'; '.join(causes)}."
    if plan.unfailed_critical_trials and any("critical" in one.false_alarms_by_reason for one in outlooks):
        yield (
            f"The critical cases passed all {plan.unfailed_critical_trials:,} of their trials. Their false "
            "alarms are the rare misses that so few trials cannot rule out."
        )
    if plan.new_cases:
        yield f"Left out, {count(len(plan.new_cases), 'case')} with no history: {listing(plan.new_cases, 4)}."


def _causes_of(outlook: Outlook) -> str:
    shares = outlook.false_alarms_by_reason.items()
    return f"{outlook.method}, " + " and ".join(
        f"{percent(share)} from {_REASONS[why]}" for why, share in shares
    )


def _next_steps(plan: Plan) -> Iterator[str]:
    yield _which_gate(*(plan.full.outlook(method, plan.trials) for method in ("band", "check")))
    if all(growth.helps_more in ("cases", "either") for growth in plan.growth):
        yield "To see smaller drops, add cases before trials: they also cover more of the product."


def _which_gate(band: Outlook, check: Outlook) -> str:
    if check.false_alarms.value > MANY_FALSE_ALARMS:
        if band.false_alarms.is_under(check.false_alarms):
            return "Gate with the band for now: `check` raises too many false alarms here."
        return "Bring the false alarms down before a gate blocks pull requests."
    if band.drop is None and check.drop is None:
        return "Add cases that the agent usually passes: only those can show a drop."
    if _is_sharper(band, check):
        return "The band sees some drops sooner than `check` here. Choose by the drops that you fear most."
    if _is_sharper(check, band):
        return "Gate pull requests with `evalkit check`: it sees smaller drops here than the band does."
    return "The band and `check` see drops of about one size here. Choose by false alarms and calls."


def _is_sharper(one: Outlook, other: Outlook) -> bool:
    """On either shape of drop."""
    pairs = ((one.drop, other.drop), (one.kind_loss, other.kind_loss))
    return any(ours and (theirs is None or ours.is_under(theirs)) for ours, theirs in pairs)


def plan_text(plan: Plan) -> str:
    words = put_in_words(plan)
    model = layout.model_name(plan.model, scripted=plan.scripted)
    floor = "no floor" if plan.floor is None else f"a floor of {percent(plan.floor)}"
    return layout.paragraphs(
        [wrapped(f"Plan for {model}, from {count(len(plan.nights), 'night')}, with {floor}")],
        *(_suite(suite) for suite in plan.suites),
        [wrapped(note) for note in words.notes],
        [wrapped(warning, first="WARNING: ") for warning in words.warnings],
        layout.ending(words),
    )


def _suite(suite: SuitePlan) -> list[str]:
    name = suite_name(suite)
    critical = f" ({suite.critical:,} critical)" if suite.critical else ""
    title = f"{name}: {count(suite.cases, 'case')}{critical}, usual rate {percent(suite.rate)}"
    part = "one kind" if suite.has_kinds else "a fifth"
    header = ("method", "trials", "calls", "false alarms, %", "drop, points", f"loss in {part}, %")
    return [wrapped(title), *layout.table([header, *map(_row, suite.outlooks)], right=range(1, 6))]


def _row(outlook: Outlook) -> tuple[str, ...]:
    low, high = outlook.calls.interval
    adaptive = outlook.method == "check"
    return (
        outlook.method,
        "varies" if adaptive else f"{outlook.trials:,}",
        f"{outlook.calls.value:,.0f}" + (f" ±{(high - low) / 2:,.0f}" if adaptive else ""),
        _in_hundredths(outlook.false_alarms, digits=1),
        _in_hundredths(outlook.drop, digits=1),
        _in_hundredths(outlook.kind_loss, digits=0),
    )


def _in_hundredths(estimate: Estimate | None, *, digits: int) -> str:
    if estimate is None:
        return "out of reach"
    value, low, high = (f"{share * 100:.{digits}f}" for share in (estimate.value, *estimate.interval))
    return f"{value} ({low} to {high})"


def plan_json(plan: Plan) -> dict[str, Any]:
    words = put_in_words(plan)
    return {
        "model": plan.model,
        "scripted": plan.scripted,
        "nights": len(plan.nights),
        "trials": plan.trials,
        "floor": plan.floor,
        "simulations": plan.simulations,
        "seed": plan.seed,
        "headline": words.headline,
        "warnings": words.warnings,
        "new_cases": plan.new_cases,
        "suites": [
            {"too_small_for_a_band": plan.is_too_small_for_a_band(suite), **asdict(suite)}
            for suite in plan.suites
        ],
        "growth": [{**asdict(growth), "helps_more": growth.helps_more} for growth in plan.growth],
    }
