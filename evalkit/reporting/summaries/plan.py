"""A plan as a summary and as JSON."""

from collections.abc import Iterator
from typing import Any

from evalkit.analysis.plans import USEFUL_DROP, Estimate, Growth, Outlook, Plan, SuitePlan
from evalkit.core.plaintext import clip, count, listing, percent, points
from evalkit.reporting.summaries.layout import Summary, Table, model_name
from evalkit.reporting.summaries.records import as_json, picked

SETTLED_NIGHTS = 10
MANY_FALSE_ALARMS = 0.05

_NAMES = {"band": "`gate --method band`", "evidence": "`gate`", "check": "`check`", "base": "`check --base`"}
_HELPS = {"either": "cases and trials help about equally", "neither": "neither clearly helps"}
_CURES = {
    "floor": "The floor is too near the usual rate, which also flatters the drops. Lower it, or add trials.",
    "critical": "A critical case must never miss: make it reliable, or drop its mark.",
    "evidence": "Nights vary more than it can tell from them: record more, at five or more trials a case.",
}


def plan_summary(plan: Plan) -> Summary:
    model, full = model_name(plan.model, scripted=plan.scripted), plan.full
    floor = "no floor" if plan.floor is None else f"a floor of {percent(plan.floor)}"
    return Summary(
        title=f"Plan for {model}, from {count(len(plan.nights), 'night')}, with {floor}",
        tables=tuple(map(_table, plan.suites)),
        headline=f"On the full suite, {_how_it_does(full.outlook('check', plan.trials))}",
        causes=(
            *(_how_it_does(full.outlook(method, plan.trials)) for method in ("base", "evidence")),
            *(
                f"{_name(suite)} is too small or noisy for a band to catch a drop of {points(USEFUL_DROP)}."
                for suite in plan.suites
                if plan.is_too_small_for_a_band(suite)
            ),
            *map(_growth, plan.growth),
        ),
        warnings=tuple(_warnings(plan)),
        notes=tuple(_notes(plan)),
        next_steps=tuple(_next_steps(plan)),
    )


def _name(suite: SuitePlan) -> str:
    return "The full suite" if suite.filter is None else f"The '{clip(suite.filter, 60)}' suite"


def _how_it_does(outlook: Outlook) -> str:
    catches = f"a drop of {points(outlook.drop.value)}" if outlook.drop else "no drop"
    harmless, unchanged = (
        percent(alarms.value) if alarms.value else f"under {percent(alarms.interval[1])}"
        for alarms in (outlook.harmless_alarms, outlook.false_alarms)
    )
    return (
        f"{_NAMES[outlook.method]} catches {catches} four times in five. It fails {harmless} of harmless "
        f"edits, at {outlook.harmless_calls.value:,.0f} calls each, and {unchanged} of unchanged runs."
    )


def _growth(growth: Growth) -> str:
    answer = _HELPS.get(growth.helps_more, f"more {growth.helps_more} help more")
    drops = growth.now, growth.more_cases, growth.more_trials
    now, cases, trials = (points(drop.value) if drop else "out of reach" for drop in drops)
    return (
        f"For {_NAMES[growth.method]}, {answer}: twice the cases take the drop from {now} to {cases}, "
        f"and twice the trials to {trials}."
    )


def _warnings(plan: Plan) -> Iterator[str]:
    if len(plan.nights) < SETTLED_NIGHTS:
        yield (
            f"{count(len(plan.nights), 'night')} say little of how nights vary, so these figures lean on "
            f"assumptions. Plan again at {SETTLED_NIGHTS}."
        )
    if failed := [night.run for night in plan.nights if night.verdict == "fail"]:
        yield (
            f"The history holds {count(len(failed), 'failed night')} ({listing(failed, 3)}). Any real "
            "regression in it counts as noise here: exclude those nights, or restart the history."
        )
    for suite in plan.suites:
        for reason, share in suite.outlook("check", plan.trials).false_alarms_by_reason.items():
            if share > MANY_FALSE_ALARMS and not (reason == "critical" and plan.unfailed_critical_trials):
                yield (
                    f"{_name(suite)} fails {percent(share)} of unchanged checks with the reason `{reason}`. "
                    f"{_CURES.get(reason, '')}"
                )


def _notes(plan: Plan) -> Iterator[str]:
    yield (
        "Calls are for a harmless edit, which moves borderline cases as a polite prefix does on hosted "
        "models. A drop is spread over the cases, and a loss is a share of one kind's passes. Each is the "
        "smallest that fails four runs in five."
    )
    yield (
        f"The headline rests on {plan.simulations // 2:,} simulated checks of each sort. --json gives every "
        "figure's sampling error, which `--simulations` narrows. That leaves out how well these nights "
        "describe the suite."
    )
    reasons = plan.full.outlook("check", plan.trials).false_alarms_by_reason
    if causes := [f"{percent(share)} from `{reason}`" for reason, share in reasons.items()]:
        yield f"False alarms of an unchanged `check` on the full suite: {listing(causes)}."
    if plan.unfailed_critical_trials and "critical" in reasons:
        yield (
            f"The critical cases passed all {plan.unfailed_critical_trials:,} of their trials. Their false "
            "alarms are the rare misses that so few trials cannot rule out."
        )
    if plan.new_cases:
        yield f"Left out, {count(len(plan.new_cases), 'case')} with no history: {listing(plan.new_cases, 4)}."


def _next_steps(plan: Plan) -> Iterator[str]:
    check, base = (plan.full.outlook(method, plan.trials) for method in ("check", "base"))
    quiet = [one for one in (base, check) if one.harmless_alarms.interval[0] <= MANY_FALSE_ALARMS]
    if not quiet:
        yield "Bring the false alarms down before a gate blocks pull requests."
    elif not any(one.drop for one in quiet):
        yield "Add cases that the agent usually passes: only those can show a drop."
    else:
        yield f"Gate pull requests with {' or '.join(_NAMES[one.method] for one in quiet if one.drop)}."
    if all(growth.helps_more in ("cases", "either") for growth in plan.growth):
        yield "To see smaller drops, add cases before trials: they also cover more of the product."


def _table(suite: SuitePlan) -> Table:
    def figure(estimate: Estimate | None, digits: int = 1, *, ranged: bool = False) -> str:
        if estimate is None:
            return "out of reach"
        value, low, high = (f"{share * 100:.{digits}f}" for share in (estimate.value, *estimate.interval))
        return f"{value} ({low} to {high})" if ranged else f"{value}%"

    rows = [
        (
            one.method,
            "varies" if one.method in ("check", "base") else f"{one.trials:,}",
            f"{one.harmless_calls.value:,.0f}",
            figure(one.false_alarms),
            figure(one.harmless_alarms),
            figure(one.drop, ranged=True),
            figure(one.kind_loss, 0),
        )
        for one in suite.outlooks
    ]
    critical = f" ({suite.critical:,} critical)" * bool(suite.critical)
    title = f"{_name(suite)}, {count(suite.cases, 'case')}{critical} at a usual rate of {percent(suite.rate)}"
    header = ("method", "trials", "calls", "unchanged fails", "harmless fails", "drop, points")
    return Table.of_figures(
        (*header, f"loss in a {'kind' if suite.has_kinds else 'fifth'}"), rows, title=title
    )


def plan_json(plan: Plan) -> dict[str, Any]:
    return {
        **picked(plan, "model scripted trials floor simulations seed new_cases"),
        **plan_summary(plan).words,
        "nights": len(plan.nights),
        "suites": [
            {"too_small_for_a_band": plan.is_too_small_for_a_band(one), **as_json(one)} for one in plan.suites
        ],
        "growth": [as_json(growth) | picked(growth, "helps_more") for growth in plan.growth],
    }
