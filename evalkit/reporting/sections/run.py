"""The sections of a run's report. Each takes the Verdict."""

from evalkit.analysis.frames import cases_frame, nights_frame
from evalkit.core.runs import Run
from evalkit.gating.verdicts import Verdict
from evalkit.reporting import plots
from evalkit.reporting.cases import show
from evalkit.reporting.charts import chart
from evalkit.reporting.markup import Section, part
from evalkit.reporting.sections import shared
from evalkit.reporting.summaries.stats import stats_summary
from evalkit.reporting.summaries.verdict import verdict_summary
from evalkit.reporting.summary import summarised
from evalkit.reporting.tables import table
from evalkit.results.measures import stats

_COUNTS = ["case", "kind", "passes", "graded", "baseline_passes", "baseline_trials", "drop"]
_MOVES = ("broke", "mended", "borderline")
_MARKS = ["critical", "collapsed", "flaky", "new"]


def headings(verdict: Verdict) -> dict[str, str]:
    """For `table`: where the control is the base branch, its columns say so."""
    named = {"baseline_passes": "passed on the base", "baseline_rate": "base's rate", "baseline_mean": "base"}
    named |= {f"baseline_scores.{name}": f"{name} on the base" for name in verdict.scores}
    return named if verdict.base else {}


def summary(verdict: Verdict, *, linked: bool = True) -> Section:
    """The verdict, its direction, the cases that moved, and what to do. `linked` says that cases follow."""
    order = [result.case for result in verdict.worst_first() if result.case in verdict.moved]
    moved = {how: [case for case in order if verdict.moved[case] == how] for how in _MOVES}
    return summarised(verdict_summary(verdict, in_report=linked), cases=moved if linked else None)


def changes(verdict: Verdict) -> Section:
    """How the prompt, tools, settings and code differ from those of the base branch or the newest night."""
    night, base, run = verdict.changed_since, verdict.base, verdict.run
    control = f"the base, {base.ref}" if base else f"the newest usable night, {night and night.run}"
    same = f"The prompt, tools, settings and commit are those of {control}, as far as is recorded."
    is_known = run.setup and (base.run.setup if base else night and night.setup)
    diff = run.base.diff if run.base else ""
    shown = shared.changes(verdict, f"Against {control}.", same if is_known else "", diff)
    if shown.body and run.setup and run.setup.commit and not (run.setup.clean or run.base):
        shown += Section(part("aside", "Uncommitted edits to code are not shown. `git diff HEAD` has them."))
    if shown.body and run.setup and run.setup.system:
        shown += Section(part("folded_text", "This run's system prompt", run.setup.system))
    return shown


def control_chart(verdict: Verdict) -> Section:
    """The run beside the nights before it, as a chart and a folded table. With no night, nothing."""
    nights = nights_frame(verdict)[["run", "time", "rate", "verdict", "reasons", "in_baseline"]]
    drawn = chart(plots.control_chart, verdict, title="Control chart") if len(nights) > 1 else Section()
    return drawn + table(nights[::-1], folded=True) if drawn.body else drawn


def drops(verdict: Verdict) -> Section:
    """The cases furthest below their own history, as a chart and a table."""
    fallen = cases_frame(verdict).set_index("case").loc[[result.case for result in verdict.drops]]
    rows = table(fallen.reset_index()[_COUNTS + _MARKS], "", empty="No case is below its own history.")
    return Section(rows.body, "Largest drops") + chart(plots.drops, verdict)


def replies(verdict: Verdict) -> Section:
    """For the cases to read first: their history, and their replies then and now."""
    missed = cases_frame(verdict).query("blamed or fails or errors").nsmallest(10, "priority")
    return show(missed["case"], verdict, "Replies")


def kinds(verdict: Verdict, group: str = "kind") -> Section:
    """The rates and scores of each kind, or by any other column of `cases_frame`. One group shows nothing."""
    every = cases_frame(verdict)
    # A row's figures are of the same cases, so that they add up.
    known = every["drop"].notna()
    left_out = ~known & known.groupby(every[group], dropna=False).transform("any")
    groups = every[~left_out].groupby(group, dropna=False)
    means = groups[["baseline_rate", "rate", *every.filter(regex=r"^(baseline_)?scores\.")]].mean()
    means.insert(0, "cases", groups.size())
    means.insert(3, "drop", means["baseline_rate"] - means["rate"])
    worst_first = means.sort_values(["drop", "rate"], ascending=[False, True])
    note = "Cases with a rate on only one side are left out of a row that has others." * bool(left_out.any())
    return (
        table(worst_first, f"By {group}", note=note, headings=headings(verdict))
        if len(means) > 1
        else Section()
    )


def failure_reasons(verdict: Verdict) -> Section:
    """Why trials failed or ended in errors."""
    return shared.failure_reasons(verdict, ["kind"])


def cases(verdict: Verdict) -> Section:
    """Every case's passes and marks, and then each in full."""
    every = cases_frame(verdict).sort_values("priority")
    listed = table(every[[*_COUNTS, "status", "meets_pass_share", *_MARKS]], "Every case")
    return listed + show(every["case"], verdict, folded=True)


def usage(verdict: Verdict) -> Section:
    """Tokens, latency and cost."""
    return shared.usage(verdict)


def overview(run: Run) -> Section:
    """A run that has not been judged: its counts, and its rates by kind."""
    return summarised(stats_summary(stats(run)))
