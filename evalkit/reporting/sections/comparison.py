"""The sections of a comparison's report. Each takes the Comparison."""

from evalkit.analysis.comparisons import Comparison
from evalkit.analysis.findings import coverage_frame, gaps_frame, reliability_frame
from evalkit.analysis.frames import cases_frame
from evalkit.reporting import plots
from evalkit.reporting.cases import show
from evalkit.reporting.charts import chart
from evalkit.reporting.markup import Section, part
from evalkit.reporting.sections import shared
from evalkit.reporting.summaries.comparison import adoption_commands, comparison_summary, how_to_adopt
from evalkit.reporting.summary import summarised
from evalkit.reporting.tables import table


def headings(comparison: Comparison) -> dict[str, str]:
    """For `table`: the models' names in place of `_a` and `_b`."""
    named = {"baseline_mean": comparison.a.name, "mean": comparison.b.name}
    for letter, side in (("a", comparison.a), ("b", comparison.b)):
        named |= {f"{column}_{letter}": side.name for column in ("rate", "passes", "mean")}
        named |= {f"scores_{letter}.{score}": f"{score}, {side.name}" for score in comparison.scores}
    return named


def summary(comparison: Comparison, *, linked: bool = True, title: str = "") -> Section:
    """The verdict, the gaps and what to do next. `linked` says that the cases follow."""
    return summarised(comparison_summary(comparison, in_report=linked), title)


def kinds(comparison: Comparison, *, linked: bool = True) -> Section:
    """The gap and its interval, overall and for each kind, as a forest plot and a table."""
    gaps = table(gaps_frame(comparison), headings=headings(comparison))
    return chart(plots.forest, comparison, title="Gap by kind") + gaps


def movement(comparison: Comparison) -> Section:
    """How the cases moved: all of them in one chart, and the largest moves by name in another."""
    return chart(plots.movement, comparison, title="Case movement") + chart(plots.largest_moves, comparison)


def replies(comparison: Comparison) -> Section:
    """For the cases that moved most: the input, the expected answer, and both sides' replies."""
    moved = cases_frame(comparison).query("moved != 'same'").nsmallest(10, "priority")
    return show(moved["case"], comparison, "Replies")


def failure_reasons(comparison: Comparison) -> Section:
    """Why trials failed or ended in errors, on each side."""
    return shared.failure_reasons(comparison, ["side"])


def repeats(comparison: Comparison) -> Section:
    """pass^k and pass@k on each side. With one trial a case there is no such section."""
    return table(reliability_frame(comparison).query("k in (2, 3, 5, 10, 20, 50, 100)"), "Reliability")


def usage(comparison: Comparison) -> Section:
    """Tokens, latency and cost on each side."""
    return shared.usage(comparison)


def cases(comparison: Comparison) -> Section:
    """Every shared case, the cases that were not compared, and then each shared case in full."""
    every = cases_frame(comparison).sort_values("priority")
    columns = ["case", "kind", "passes_a", "graded_a", "passes_b", "graded_b", "difference", "critical"]
    listed = table(every[columns], "Every case", headings=headings(comparison))
    listed += table(coverage_frame(comparison), "Not compared")
    return listed + show(every["case"], comparison, folded=True)


def sides(comparison: Comparison) -> Section:
    """How the set-ups of the two sides' newest runs differ."""
    known = comparison.a.runs[-1].setup and comparison.b.runs[-1].setup
    same = "Both sides have the same prompt, tools, settings and commit." if known else ""
    return shared.changes(comparison, "", same)


def adoption(comparison: Comparison) -> Section:
    """The commands that make the candidate what the gate holds runs to. A worse one gets none."""
    if not (commands := adoption_commands(comparison)):
        return Section()
    advice = part("sentence", how_to_adopt(comparison)) + part("block", "\n".join(commands), "command")
    return Section(advice, f"Adopting {comparison.b.name}")
