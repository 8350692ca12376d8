"""From a verdict to the line that a history keeps, and back."""

from dataclasses import replace

from evalkit.gating.judgement import judge
from evalkit.records import History, Night, Run, Verdict


def night_of(verdict: Verdict) -> Night:
    run = verdict.run
    return Night(
        time=run.time,
        run=run.name,
        model=run.model,
        verdict=verdict.verdict,
        reasons=verdict.reasons,
        rate=run.rate,
        conclusive=verdict.conclusive,
        method=verdict.method,
        baseline=verdict.baseline,
        thresholds=verdict.thresholds,
        baseline_model=verdict.baseline_model,
        suite_name=run.suite_name,
        served_model=run.served_model,
        setup=run.setup.summary() if run.setup else {},
        critical=tuple(case.id for case in run.cases if case.critical),
        cases=run.tally,
    )


def stored_verdict(run: Run, history: History) -> Verdict | None:
    """The verdict that these very trials were recorded with, whatever has changed since."""
    night = history.night_of(run)
    if night is None or not _same_counts(night, run):
        return None
    details = judge(
        run,
        history,
        night.thresholds,
        method=night.method,
        baseline_model=night.baseline_model,
        recording=True,
    )
    return replace(
        details,
        verdict=night.verdict,
        reasons=night.reasons,
        conclusive=night.conclusive,
        baseline=night.baseline,
    )


def _same_counts(night: Night, run: Run) -> bool:
    ours, theirs = run.tally, night.cases.aligned_to(run.tally)
    return len(night.cases.ids) == len(ours.ids) and (
        (theirs.passes, theirs.fails, theirs.errors) == (ours.passes, ours.fails, ours.errors)
    )
