"""What the sections of runs and of comparisons have in common."""

from evalkit.analysis.comparisons import Comparison
from evalkit.analysis.findings import usage_frame
from evalkit.analysis.frames import trials_frame
from evalkit.core.runs import Run
from evalkit.gating.verdicts import Verdict
from evalkit.reporting.markup import Section
from evalkit.reporting.tables import table


def failure_reasons(source: Run | Verdict | Comparison, by: list[str]) -> Section:
    missed = trials_frame(source).query("outcome in ('fail', 'error')").fillna({"reason": "not recorded"})
    reasons = missed.groupby(["reason", "outcome", *by]).agg(
        trials=("case", "size"), cases=("case", "nunique")
    )
    return table(reasons.sort_values("trials", ascending=False), "Failure reasons", empty="No trial failed.")


def usage(source: Run | Verdict | Comparison) -> Section:
    return table(usage_frame(source), "Cost and latency")
