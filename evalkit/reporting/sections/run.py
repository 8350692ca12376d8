"""The sections of a run's report. Each takes the Verdict."""

import re
from functools import partial

from evalkit.core.plaintext import count, listing, percent
from evalkit.core.runs import Run
from evalkit.gating.verdicts import Verdict
from evalkit.reporting import breakdowns, plots, selection
from evalkit.reporting.edits import baseline_setup, edits_between
from evalkit.reporting.markup import Section, section
from evalkit.reporting.pictures import picture
from evalkit.reporting.plots.style import rows_height
from evalkit.reporting.plots.verdicts import CONTROL_HEIGHT
from evalkit.reporting.sections.cards import has_replies, rows_of, verdict_cards, within_budget
from evalkit.reporting.sections.usage import usage_section
from evalkit.reporting.summaries.verdict_wording import now_and_before, put_in_words, with_counts
from evalkit.results import measures

_SUSPECTS_SHOWN = 10


def summary(verdict: Verdict, *, linked: bool = True) -> Section:
    """The verdict, its cause and figures, and what to do next. `linked` leads from cases to their replies."""
    by_kind = breakdowns.by_kind(verdict) if verdict.verdict == "fail" and verdict.conclusive else []
    return section(
        "run/summary.html",
        verdict=verdict,
        words=put_in_words(verdict, in_report=linked),
        fallen=by_kind[0] if len(by_kind) > 1 and (by_kind[0].drop or 0) > 0 else None,
        suspects=selection.suspects(verdict),
        rows=rows_of(verdict.run) if linked else {},
        now_and_before=now_and_before,
        odds=_odds,
    )


def control_chart(verdict: Verdict) -> Section:
    """The run beside the nights before it, as a chart and a folded table."""
    charted = selection.charted_nights(verdict)
    band, floor = verdict.baseline, verdict.thresholds.floor
    facts = [f"this run {percent(verdict.rate)}"]
    facts += [f"mean {percent(band.mean)}", f"lower limit {percent(band.lower_limit)}"] if band else []
    facts += [] if floor is None else [f"floor {percent(floor)}"]
    alt = f"Control chart of the pass rate over {count(len(charted), 'earlier night')}: {listing(facts)}."
    return section(
        "run/control_chart.html",
        "Control chart",
        verdict=verdict,
        chart=picture(partial(plots.control_chart, verdict), height=CONTROL_HEIGHT, alt=alt),
        charted=charted,
        left_out=len(selection.earlier_nights(verdict)) - len(charted),
    )


def drops(verdict: Verdict) -> Section:
    """The cases furthest below their own history, as a chart and a table."""
    chart = verdict.drops and picture(
        partial(plots.drops, verdict),
        height=rows_height(len(verdict.drops)),
        alt=f"Chart of the largest drops: {with_counts(verdict.drops)}.",
    )
    return section("run/drops.html", "Largest drops", verdict=verdict, chart=chart, rows=rows_of(verdict.run))


def replies(verdict: Verdict) -> Section:
    """For the cases to read first: their history, and their replies beside the expected answer."""
    suspects = selection.suspects(verdict)
    if not suspects:
        return Section()
    return section(
        "run/suspects.html",
        "Replies" if has_replies(verdict.run) else "Case histories",
        cards=verdict_cards(verdict, suspects[:_SUSPECTS_SHOWN], unfolded=True),
        has_replies=has_replies(verdict.run),
        left_out=len(suspects[_SUSPECTS_SHOWN:]),
    )


def changes(verdict: Verdict) -> Section:
    """How the prompt, tools, settings, served model and commit differ from the baseline's."""
    commits = next(([c.before, c.after] for c in verdict.changes if c.what == "commit"), [])
    hashes = [found[0] for commit in commits if (found := re.match("[0-9a-f]{7,}", commit or ""))]
    return section(
        "run/changes.html",
        "What changed",
        verdict=verdict,
        edits=edits_between(baseline_setup(verdict), verdict.run.setup),
        git_diff=f"git diff {' '.join(hashes)}" if len(set(hashes)) == 2 else "",
    )


def kinds(verdict: Verdict) -> Section:
    """Each kind's rate beside its history. A run without kinds has no such section."""
    if not any(result.kind for result in verdict.cases):
        return Section()
    by_kind, rows = breakdowns.by_kind(verdict), rows_of(verdict.run)
    return section("run/kinds.html", "Rates by kind", verdict=verdict, kinds=by_kind, rows=rows)


def failure_reasons(verdict: Verdict) -> Section:
    """Why trials failed or ended in errors, and in which cases."""
    return section(
        "run/reasons.html",
        "Failure reasons",
        failures=breakdowns.by_reason(verdict.run.trials, "fail"),
        errors=breakdowns.by_reason(verdict.run.trials, "error"),
        rows=rows_of(verdict.run),
    )


def cases(verdict: Verdict) -> Section:
    """Every case's passes and marks, and the replies that `replies` does not show."""
    results = selection.worst_first(verdict.cases)
    shown = {result.case for result in selection.suspects(verdict)[:_SUSPECTS_SHOWN]}
    worth_a_card = has_replies(verdict.run) or bool(verdict.baseline_nights)
    others = [result for result in results if worth_a_card and result.case not in shown]
    cards = within_budget(verdict_cards(verdict, others, unfolded=False))
    rows = rows_of(verdict.run)
    return section(
        "run/cases.html",
        "Every case",
        verdict=verdict,
        results=results,
        rows=rows,
        cards=cards,
        carded={case: rows[case] for case in shown | {result.case for result in others[: len(cards)]}},
        left_out=len(others) - len(cards),
    )


def usage(verdict: Verdict) -> Section:
    """Tokens, latency and cost."""
    return usage_section({"This run": measures.usage(verdict.run)}, scripted=verdict.run.scripted)


def overview(run: Run) -> Section:
    """A run that has not been judged: its counts, rates by kind and failure reasons."""
    return section(
        "run/overview.html",
        run=run,
        kinds=measures.rates_by_kind(run.tally),
        failures=breakdowns.by_reason(run.trials, "fail"),
        errors=breakdowns.by_reason(run.trials, "error"),
        rows={},
    )


def _odds(ratio: float) -> str:
    if ratio > 1e6:
        return "> 1,000,000"
    return f"{ratio:,.0f}" if ratio >= 10 else f"{ratio:.2f}" if ratio >= 0.01 else "< 0.01"
