"""What the sections of several reports have in common."""

import re
from pathlib import Path

from evalkit.analysis.comparisons import Comparison
from evalkit.analysis.findings import changes_frame, usage_frame
from evalkit.analysis.frames import trials_frame
from evalkit.analysis.reviews import HistoryReview
from evalkit.core.runs import Run
from evalkit.gating.verdicts import Verdict
from evalkit.reporting.diffs import of_patch
from evalkit.reporting.markup import Section, part
from evalkit.reporting.tables import table
from evalkit.runner.changes import diff_between

_MOST_DIFFS = 5


def changes(source: Verdict | Comparison | HistoryReview, note: str, same: str, diff: str = "") -> Section:
    """With no `diff`, git gives those between the commits, where this clone has them."""
    rows = changes_frame(source)
    rows = rows.query("what != 'edits'") if diff else rows  # a hash of what the diff shows
    shown = table(rows, "What changed", note=note, empty=note if diff else same)
    if diff:
        return shown + Section(part("patch", of_patch(diff)))
    for ends in rows.query("what == 'commit'")[["before", "after"]].head(_MOST_DIFFS).to_numpy():
        if len(commits := [*dict.fromkeys(re.findall(r"\b[0-9a-f]{7,}", str(ends)))]) == 2:
            diff, command = diff_between(_home(source), *commits), f"`git diff {' '.join(commits)}`"
            said = f"The edits of {command}:" if diff else f"For the commits' edits, run {command}."
            shown += Section(part("aside", said) + part("patch", of_patch(diff)))
    return shown


def _home(source: Verdict | Comparison | HistoryReview) -> Path:
    """A folder of the project, which need not be the current one."""
    if isinstance(source, Verdict):
        return Path(source.suite).parent
    file = source.history.path if isinstance(source, HistoryReview) else source.b.runs[-1].path
    return file.parent if file else Path()


def failure_reasons(source: Run | Verdict | Comparison, by: list[str]) -> Section:
    missed = trials_frame(source).query("outcome in ('fail', 'error') and wording.isna()")
    groups = missed.fillna({"reason": "not recorded"}).groupby(["reason", "outcome", *by])
    reasons = groups.agg(trials=("case", "size"), cases=("case", "nunique"))
    return table(reasons.sort_values("trials", ascending=False), "Failure reasons", empty="No trial failed.")


def usage(source: Run | Verdict | Comparison) -> Section:
    return table(usage_frame(source), "Cost and latency")
