"""What the sections of runs and of comparisons have in common."""

import re
from pathlib import Path

from evalkit.analysis.comparisons import Comparison
from evalkit.analysis.findings import changes_frame, usage_frame
from evalkit.analysis.frames import trials_frame
from evalkit.core.runs import Run
from evalkit.gating.verdicts import Verdict
from evalkit.reporting.diffs import of_patch
from evalkit.reporting.markup import Section, part
from evalkit.reporting.tables import table
from evalkit.runner.changes import diff_between


def changes(source: Verdict | Comparison, note: str, same: str, diff: str = "") -> Section:
    """With no `diff`, git gives the one between the two commits, where this clone has them."""
    rows = changes_frame(source)
    commits = re.findall(r"\b[0-9a-f]{7,}", str(rows.query("what == 'commit'").to_numpy()))
    if len(set(commits)) == 2 and not diff:
        diff = diff_between(Path(source.suite).parent if isinstance(source, Verdict) else Path(), *commits)
        note += f" The commits' edits are those of `git diff {' '.join(commits)}`."
    shown = table(rows, "What changed", note=note, empty=note if diff else same)
    return shown + Section(part("patch", of_patch(diff)))


def failure_reasons(source: Run | Verdict | Comparison, by: list[str]) -> Section:
    missed = trials_frame(source).query("outcome in ('fail', 'error') and wording.isna()")
    groups = missed.fillna({"reason": "not recorded"}).groupby(["reason", "outcome", *by])
    reasons = groups.agg(trials=("case", "size"), cases=("case", "nunique"))
    return table(reasons.sort_values("trials", ascending=False), "Failure reasons", empty="No trial failed.")


def usage(source: Run | Verdict | Comparison) -> Section:
    return table(usage_frame(source), "Cost and latency")
