"""Why a verdict is what it is, with the counts."""

from collections.abc import Callable, Iterator
from datetime import timedelta

from evalkit.gating.rules import MIN_BASELINE_RUNS
from evalkit.plaintext import count, listing, one_line, percent
from evalkit.records import Finding, Verdict
from evalkit.reporting.summaries.verdict.phrases import name_of, now_and_before, points, with_counts


def causes(verdict: Verdict) -> tuple[str, ...]:
    said = [_CAUSES[reason](verdict) for reason in verdict.reasons if reason in _CAUSES]
    if verdict.verdict == "pass":
        said += _grounds_for_a_pass(verdict)
    if verdict.verdict == "fail" and not verdict.conclusive:
        said.append("The rest of the run is missing too much evidence for its rate to be judged.")
    if verdict.evidence and (inherited := verdict.evidence.inherited):
        kind = f"the kind '{one_line(inherited.kind, 60)}': " if inherited.kind else ""
        said.append(
            f"Already failing on main since {name_of(inherited.since)}: {kind}{with_counts(inherited.cases)}."
        )
    return tuple(said)


def who_is_hurt(finding: Finding) -> str:
    if finding.shape == "kind" and finding.kind:
        return f"the '{one_line(finding.kind, 60)}' cases"
    if finding.shape == "cases" and finding.cases:
        return listing([result.case for result in finding.cases], most=3)
    return "the suite as a whole"


def _rate(verdict: Verdict) -> str:
    tally = verdict.run.tally
    return f"{percent(verdict.rate)} ({sum(tally.passes):,}/{tally.graded:,})"


def _floor(verdict: Verdict) -> str:
    return f"The rate, {_rate(verdict)}, is under the floor of {percent(verdict.thresholds.floor)}."


def _against_the_band(verdict: Verdict, relation: str) -> str:
    if verdict.baseline is None:
        return "The rate was under the lower limit."
    band, rate = verdict.baseline, f"The rate, {_rate(verdict)},"
    if verdict.new_cases:
        known = [result for result in verdict.cases if not result.new]
        counts = f"{sum(r.passes for r in known):,}/{sum(r.graded for r in known):,}"
        cases = count(len(known), "case")
        rate = f"The rate of the {cases} with a history, {percent(verdict.compared_rate)} ({counts}),"
    return (
        f"{rate} {relation} the lower limit of {percent(band.lower_limit)}. "
        f"The last {count(band.runs, 'night')} averaged {percent(band.mean)}, "
        f"give or take {points(band.noise)}."
    )


def _evidence(verdict: Verdict) -> str:
    finding = verdict.evidence
    if finding is None or not finding.regressed:  # a stored verdict, whose baseline has since changed
        return "When it was recorded, the evidence showed a regression."
    hurt = [r for r in verdict.cases if not r.new and (finding.shape == "diffuse" or r.kind == finding.kind)]
    group = "" if finding.shape == "cases" else f"Passes of {who_is_hurt(finding)}: {now_and_before(*hurt)}. "
    odds = "over a million" if finding.ratio > 1e6 else f"{finding.ratio:,.0f}"
    carriers = f" The evidence is in {with_counts(finding.cases)}." if finding.cases else ""
    return (
        f"{group}A regression explains this run {odds} times better than chance does; "
        f"the gate fails at {finding.threshold:,.0f}.{carriers}"
    )


def _collapsed(verdict: Verdict) -> str:
    return f"Collapsed: {with_counts([result for result in verdict.cases if result.collapsed])}."


def _critical(verdict: Verdict) -> str:
    return f"A critical case may not fail any trial: {with_counts(verdict.failed_critical)}."


def _errors(verdict: Verdict) -> str:
    run = verdict.run
    critical = [result.case for result in verdict.cases if result.critical and not result.graded]
    return (
        f"{run.errors:,} of {count(len(run.trials), 'trial')} ended in errors, and up to "
        f"{percent(verdict.thresholds.max_error_share)} may. Errors are missing evidence, not wrong answers."
        + (f" No trial of the critical {listing(critical)} was graded." if critical else "")
    )


def _incomplete(verdict: Verdict) -> str:
    run = verdict.run
    planned = sum(run.planned.values())
    drawn = count(len(run.trials), "trial") + (f" of {planned:,}" if planned > len(run.trials) else "")
    return f"The run stopped after {drawn}, so its rate is not judged."


def _stale(verdict: Verdict) -> str:
    newest = verdict.baseline_nights[-1]
    days = (verdict.run.time - newest.time) / timedelta(days=1)
    return (
        f"The newest night, {name_of(newest)}, is {days:.1f} days older than this run; "
        f"`max_history_age_days` allows {verdict.thresholds.max_history_age_days:g}."
    )


def _new_snapshot(verdict: Verdict) -> str:
    model = one_line(verdict.run.model, 80)
    known = sorted({night.model for night in verdict.history.nights})
    if verdict.run.model not in known:
        return f"The history holds {listing(known, most=4)}, but not {model}."
    before = next((change.before for change in verdict.changes if change.what == "served model"), None)
    return (
        f"{model} is now served by {one_line(verdict.run.served_model or '', 80)}; "
        f"its nights were served by {one_line(before or 'another model', 80)}."
    )


def _no_band(verdict: Verdict) -> str:
    nights = len(verdict.baseline_nights)
    where = f" in {verdict.history.path}" if verdict.history.path else ""
    return (
        f"There is no band yet: it needs {MIN_BASELINE_RUNS} earlier conclusive runs of this model and these "
        f"cases, and there {'is' if nights == 1 else 'are'} {nights or 'none'}{where}."
    )


def _grounds_for_a_pass(verdict: Verdict) -> Iterator[str]:
    if finding := verdict.evidence:
        calls = count(len(verdict.run.trials), "call")
        yield f"The rate is {_rate(verdict)}, and {calls} showed no new drop."
        if finding.unseen_drop is None:
            yield "With so little data, even a large drop could have gone unseen."
        else:
            yield f"A drop of less than about {points(finding.unseen_drop)} could have gone unseen."
    elif verdict.baseline:
        yield _against_the_band(verdict, "meets")
    else:
        if (floor := verdict.thresholds.floor) is not None:
            yield f"The rate, {_rate(verdict)}, meets the floor of {percent(floor)}."
        yield _no_band(verdict)


_CAUSES: dict[str, Callable[[Verdict], str]] = {
    "floor": _floor,
    "band": lambda verdict: _against_the_band(verdict, "is under"),
    "evidence": _evidence,
    "collapsed": _collapsed,
    "critical": _critical,
    "errors": _errors,
    "incomplete": _incomplete,
    "stale": _stale,
    "new-snapshot": _new_snapshot,
    "no-baseline": lambda verdict: f"No floor is set. {_no_band(verdict)}",
}
