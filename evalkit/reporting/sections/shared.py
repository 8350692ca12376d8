"""What the sections of runs and of comparisons have in common."""

from evalkit.analysis.comparisons import Comparison
from evalkit.analysis.findings import changes_frame, usage_frame
from evalkit.analysis.frames import trials_frame
from evalkit.analysis.replies import changes_of
from evalkit.core.runs import Run
from evalkit.gating.verdicts import Verdict
from evalkit.reporting.cases import differences
from evalkit.reporting.markup import Section, clip, part
from evalkit.reporting.tables import table

Tile = tuple[str, str, str]
"""A label, a figure and a remark."""

_EDITS_SHOWN = 20


def changes(source: Verdict | Comparison, title: str, *, empty: str, note: str = "") -> Section:
    """The edits with their differing words marked, and then a table of the other changes."""
    edits = [change for change in changes_of(source) if change.what.endswith(" text")]
    shown = Section(title=title)
    for edit in edits[:_EDITS_SHOWN]:
        before, after = clip(edit.before or ""), clip(edit.after or "")
        marked = before and differences(before, after, "del"), after and differences(after, before, "ins")
        shown += Section(part("edit", edit.what.removesuffix(" text"), *marked), "" if shown.body else title)
    others = changes_frame(source)
    others = others[~others["what"].str.endswith(" text") | (others.index >= _EDITS_SHOWN)].fillna("not set")
    if edits:
        return shown + table(others) + Section(part("aside", note))
    return table(others, title, note=note, empty=empty)


def failure_reasons(source: Run | Verdict | Comparison, by: list[str]) -> Section:
    missed = trials_frame(source).query("outcome in ('fail', 'error')").fillna({"reason": "not recorded"})
    reasons = missed.groupby(["reason", "outcome", *by]).agg(
        trials=("case", "size"), cases=("case", "nunique")
    )
    return table(reasons.sort_values("trials", ascending=False), "Failure reasons", empty="No trial failed.")


def usage(source: Run | Verdict | Comparison) -> Section:
    return table(usage_frame(source), "Cost and latency")
