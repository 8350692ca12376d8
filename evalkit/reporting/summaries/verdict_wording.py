"""The sentences that every output shares. They hold users' text, so each output escapes them its own way."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from statistics import median_low

from evalkit.core.history import Night
from evalkit.core.plaintext import count, listing, one_line, percent
from evalkit.core.runs import Run
from evalkit.gating.band import MIN_BASELINE_RUNS, MIN_TRIALS
from evalkit.gating.verdicts import CaseResult, Finding, Verdict
from evalkit.reporting.summaries.layout import Wording

_HEADLINES = {
    "floor": "the rate is under the floor",
    "band": "the rate fell further than nightly noise explains",
    "evidence": "the evidence shows a regression",
    "collapsed": "a case that always passed now always fails",
    "critical": "a critical case failed",
    "errors": "too many trials ended in errors",
    "incomplete": "the run is unfinished",
    "stale": "the history is too old",
    "new-snapshot": "this model snapshot has no history",
    "no-baseline": "there is no floor and no band to judge by",
}


def put_in_words(verdict: Verdict, *, in_report: bool = False) -> Wording:
    """With `in_report`, no sentence sends the reader to the report that they are reading."""
    return Wording(
        headline=headline(verdict),
        causes=causes(verdict),
        warnings=warnings(verdict),
        notes=notes(verdict),
        next_steps=next_steps(verdict, in_report=in_report),
    )


def headline(verdict: Verdict) -> str:
    said = ", and ".join(_headline_of(reason, verdict) for reason in verdict.reasons)
    return f"{verdict.verdict.capitalize()}: {said or _why_it_passed(verdict)}."


def _headline_of(reason: str, verdict: Verdict) -> str:
    if reason == "evidence" and verdict.evidence and verdict.evidence.regressed:
        return f"{who_is_hurt(verdict.evidence)} got worse"
    also = " (also failing on main)" if reason in verdict.also_failing_on_main else ""
    return _HEADLINES.get(reason, reason) + also


def _why_it_passed(verdict: Verdict) -> str:
    finding = verdict.evidence
    if finding and finding.inherited:
        return "the drop is already failing on main"
    if finding:
        spent = "the budget is spent, without enough evidence of a regression"
        return spent if finding.budget_spent else "no evidence of a regression"
    if verdict.baseline:
        return "the rate is within the band"
    return (
        "nothing to judge by" if verdict.thresholds.floor is None else "on the floor alone, with no band yet"
    )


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


def next_steps(verdict: Verdict, *, in_report: bool) -> tuple[str, ...]:
    if verdict.verdict == "fail":
        return _after_a_failure(verdict, in_report)
    if verdict.verdict == "inconclusive":
        return tuple(_cure(reason, verdict.run) for reason in verdict.reasons)
    if verdict.baseline is None:
        return (_get_a_band(verdict.run),)
    if verdict.evidence and verdict.evidence.inherited:
        return ("This change is not to blame. Fix main: `evalkit history` shows when the drop began.",)
    if verdict.evidence and verdict.evidence.budget_spent:
        return ("To settle it, raise `max_trials` or check the whole suite.",)
    return ("Nothing to do.",)


def _after_a_failure(verdict: Verdict, in_report: bool) -> tuple[str, ...]:
    replied = any(trial.reply for trial in verdict.run.trials)
    where = "below" if in_report else f"in the report: `{_reporting(verdict)}`"
    steps = [f"{'Read the failing replies' if replied else 'See the cases that fell'} {where}."]
    if verdict.also_failing_on_main:
        steps.append("Main's newest night fails the same way, so fix main first.")
    if not {"floor", "critical"} & set(verdict.reasons) and not verdict.run.imported_from:
        steps.append('If the change is intended, start afresh: `evalkit baseline --runs 5 --restart "why"`.')
    return tuple(steps)


def _cure(reason: str, run: Run) -> str:
    command = f"evalkit {'check' if run.adaptive else 'run'} --resume --out {_file(run)}"
    resume = "" if run.imported_from else f" `{command}` draws only what is missing."
    return {
        "errors": f"An outage says nothing about the agent: rerun, do not debug.{resume}",
        "incomplete": f"Finish the run, or run it again.{resume}",
        "stale": "Record a fresh run of main with `evalkit gate RUN --record`, and fix the nightly job.",
        "new-snapshot": "Review the upgrade with `evalkit compare OLD NEW --report FILE`. To adopt it, "
        f"record three or more runs of it with `{_recording(run)}` and commit the history. "
        "If it is only renamed, pass `--baseline-model OLD`.",
        "no-baseline": f"{_get_a_band(run)} Or set a floor, with `--floor` or in the config.",
    }.get(reason, "Run it again.")


def _get_a_band(run: Run) -> str:
    return f"To get a band, record three or more runs of main with `{_recording(run)}`."


def _reporting(verdict: Verdict) -> str:
    """The other method may give another verdict, so the command names this one."""
    method = " --method evidence" if verdict.method == "evidence" else ""
    return f"evalkit report {_file(verdict.run)}{method}"


def _recording(run: Run) -> str:
    return "evalkit gate RUN... --record" if run.imported_from else "evalkit baseline --runs 5"


def _file(run: Run) -> str:
    return one_line(shlex.quote(str(run.path))) if run.path else "RUN"


def warnings(verdict: Verdict) -> tuple[str, ...]:
    said = []
    typical = median_low([result.graded + result.errors for result in verdict.cases] or [0])
    if verdict.run.finished and typical < MIN_TRIALS:
        said.append(
            f"This run has {count(typical, 'trial')} a case. Under {MIN_TRIALS}, a broken case looks like an "
            "unlucky one: run more trials."
        )
    ours = verdict.run.suite_name
    others = sorted({night.suite_name or ours or "" for night in verdict.history.nights} - {ours})
    if ours and others:
        said.append(
            f"This run is of the suite '{one_line(ours, 60)}', but the history is of '{listing(others)}'."
        )
    return tuple(said)


def notes(verdict: Verdict) -> tuple[str, ...]:
    lists = {
        "Changed since the baseline": [change.what for change in verdict.changes],
        "No graded trial, so no rate": verdict.ungraded if verdict.rate is not None else [],
        "New or edited, so held to the floor only": verdict.new_cases if verdict.baseline_nights else [],
        "Flaky from night to night": verdict.flaky,
        "Both passed and failed in this run": verdict.unstable,
    }
    said = [f"{label}: {listing(names, most=6)}." for label, names in lists.items() if names]
    models = sorted({night.model for night in verdict.history.nights})
    if models and verdict.run.model not in models and verdict.verdict == "fail":
        said.append(f"This model is new to the history, which holds {listing(models, most=4)}.")
    if verdict.baseline_model:
        said.append(f"Read against the nights of {one_line(verdict.baseline_model, 80)}.")
    if verdict.recorded:
        kept_out = "" if verdict.conclusive else " It is missing evidence, so it enters no baseline."
        said.append(f"This run is recorded in the history.{kept_out}")
    return tuple(said)


def points(share: float) -> str:
    return f"{share * 100:.1f} points"


def name_of(night: Night) -> str:
    return f"{one_line(night.run, 60)} ({night.time:%Y-%m-%d})"


def now_and_before(*results: CaseResult) -> str:
    """`1/5 now, 49/50 before`, summed over the cases."""
    now = f"{sum(r.passes for r in results):,}/{sum(r.graded for r in results):,}"
    before = sum(r.baseline_passes for r in results), sum(r.baseline_trials for r in results)
    return f"{now} now, {before[0]:,}/{before[1]:,} before" if before[1] else f"{now} passed"


def with_counts(results: Sequence[CaseResult], most: int = 5) -> str:
    named = [f"{one_line(result.case, 50)} ({now_and_before(result)})" for result in results]
    return listing(named, most)
