"""The sections of a run's report. Each takes the Verdict."""

import re
from collections.abc import Iterator

from evalkit.analysis.findings import changes_frame
from evalkit.analysis.frames import cases_frame, nights_frame
from evalkit.core.plaintext import count, one_line, percent
from evalkit.core.runs import Run
from evalkit.gating.verdicts import Verdict
from evalkit.reporting import plots
from evalkit.reporting.cases import show
from evalkit.reporting.charts import chart
from evalkit.reporting.diffs import of_patch
from evalkit.reporting.markup import Section, moment, part
from evalkit.reporting.sections import shared
from evalkit.reporting.summaries.layout import model_name
from evalkit.reporting.summaries.scores import cost_value, score_value
from evalkit.reporting.summaries.verdict_wording import put_in_words
from evalkit.reporting.tables import strength, table

_COUNTS = ["case", "kind", "passes", "graded", "baseline_passes", "baseline_trials", "drop"]
_MARKS = ["critical", "collapsed", "flaky", "new"]


def headings(verdict: Verdict) -> dict[str, str]:
    """For `table`: against a base, the columns of the baseline are the base's."""
    named = {"baseline_passes": "passed on the base", "baseline_rate": "base's rate", "baseline_mean": "base"}
    return (
        named | {f"baseline_scores.{name}": f"{name} on the base" for name in verdict.scores}
        if verdict.base
        else {}
    )


def summary(verdict: Verdict, *, linked: bool = True) -> Section:
    """The verdict, its cause and figures, and what to do next. `linked` says that the cases follow."""
    words = put_in_words(verdict, in_report=linked)
    return Section(part("summary", _about(verdict.run), verdict.verdict, words, list(_tiles(verdict))))


def changes(verdict: Verdict) -> Section:
    """How the prompt, tools, settings, served model and commit differ from the baseline's."""
    night, setup = verdict.changed_since, verdict.run.setup
    commits = next(([c.before, c.after] for c in verdict.changes if c.what == "commit"), [])
    hashes = [found[0] for commit in commits if (found := re.match("[0-9a-f]{7,}", commit or ""))]
    control, known = "", False
    if base := verdict.base:
        control, known = f"the base, {one_line(base.ref, 80)}", bool(base.run.setup)
    elif night:
        which = "baseline" if verdict.baseline_nights else "usable"
        control, known = f"the newest {which} night, {one_line(night.run, 80)}", bool(night.setup)
    note = f"Against {control}."
    note += f" To see the commits' edits: `git diff {' '.join(hashes)}`" if len(set(hashes)) == 2 else ""
    same = (
        f"The prompt, tools, settings, served model and commit are those of {control}, as far as is recorded."
    )
    if setup and setup.provider == "python":
        same += " Uncommitted edits to the agent's code are not recorded: `git diff HEAD` shows them."
    shown = table(changes_frame(verdict), "What changed", note=note, empty=same if setup and known else "")
    if verdict.run.base and verdict.run.base.diff:
        shown += Section(part("patch", of_patch(verdict.run.base.diff)), "" if shown.body else shown.title)
    if shown.body and setup and setup.system:
        shown += Section(part("folded_text", "This run's system prompt", setup.system))
    return shown


def control_chart(verdict: Verdict) -> Section:
    """The run beside the nights before it, as a chart and a folded table."""
    nights = nights_frame(verdict)[["run", "time", "rate", "verdict", "reasons", "in_baseline"]]
    drawn = chart(plots.control_chart, verdict, title="Control chart")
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


def kinds(verdict: Verdict) -> Section:
    """Each kind's rate beside its history. A run without kinds has no such section."""
    by_kind = cases_frame(verdict).groupby("kind")[["baseline_rate", "rate", "drop"]].mean()
    return table(
        by_kind.sort_values("drop", ascending=False)[: None if any(by_kind.index) else 0], "Rates by kind"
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
    """A run that has not been judged: its counts, rates by kind and failure reasons."""
    counts = cases_frame(run)
    by_kind = counts.groupby("kind")[["rate", *counts.filter(regex=r"^scores\.")]].mean()
    top = Section(part("summary", _about(run), "", None, [_rate_tile("Pass rate", run)]))
    return top + table(by_kind) + shared.failure_reasons(run, [])


def _about(run: Run) -> list[str | None]:
    return [
        f"Run {one_line(run.name, 160)} of {model_name(run.model, scripted=run.scripted)}",
        run.suite_name and f"suite {one_line(run.suite_name, 160)}",
        run.filter and f"only “{one_line(run.filter, 160)}”",
        run.shard and f"shard {run.shard[0]} of {run.shard[1]}",
        run.imported_from and f"imported from {run.imported_from}",
        None if run.finished else "unfinished",
        f"{moment(run.time)} UTC",
    ]


def _rate_tile(label: str, run: Run) -> shared.Tile:
    tally = run.tally
    counts = f"{sum(tally.passes):,} passed, {sum(tally.fails):,} failed, {count(sum(tally.errors), 'error')}"
    return label, percent(run.rate), f"the mean of {count(len(tally.graded_rows), 'case')}; trials: {counts}"


def _tiles(verdict: Verdict) -> Iterator[shared.Tile]:
    band, finding, floor = verdict.baseline, verdict.evidence, verdict.thresholds.floor
    if verdict.rate is not None or not verdict.scores:
        yield _rate_tile("Pass rate" if verdict.conclusive else "Pass rate (not judged)", verdict.run)
        nights = count(len(verdict.baseline_nights), "usable night")
        if base := verdict.base:
            figure, drawn = percent(base.rate), base.run.tally
            if base.rate is None and base.nights:  # only suspect cases were put to it, so it has no rate
                figure, drawn = count(base.calls, "call"), base.run.full_tally
            yield "The base", figure, f"{one_line(base.ref, 80)}; {count(len(drawn.graded_rows), 'case')}"
        else:
            yield "Baseline", percent(band.mean) if band else "none", f"from {nights}"
        if finding and (finding.regressed or verdict.verdict != "fail"):
            word = strength(finding.ratio) if finding.regressed or finding.ratio < 3 else "not enough"
            yield "Evidence of a drop", word, f"after {count(len(verdict.run.trials), 'call')}"
        elif band and verdict.method == "band":
            yield "Lower limit", percent(band.lower_limit), "nightly noise explains a fall to here"
        if floor is not None:
            yield "Floor", percent(floor), "any rate under it fails"
    before = "on the base" if verdict.base else "usually"
    for score in [one for one in verdict.scores.values() if one.declared][:8]:
        usual = score.baseline_mean
        now = score_value(score.mean if usual is None else score.compared_mean, score.score)
        yield (
            score.name,
            now,
            "no baseline" if usual is None else f"{before} {score_value(usual, score.score)}",
        )
    for name, cost in verdict.costs.items():
        if cost.budget is not None and cost.baseline_mean is not None:
            usually = f"a trial; {before} {cost_value(name, cost.baseline_mean)}"
            yield name.replace("_", " ").capitalize(), cost_value(name, cost.mean), usually
