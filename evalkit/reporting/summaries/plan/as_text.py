"""A plan for a terminal or a CI log."""

from evalkit.plaintext import count, percent, wrapped
from evalkit.records.plans import Estimate, Outlook, Plan, SuitePlan
from evalkit.reporting.summaries import layout
from evalkit.reporting.summaries.plan.wording import put_in_words, suite_name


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
