"""The reasons that hold whichever method reads the history."""

from datetime import timedelta

from evalkit.gating import rules
from evalkit.gating.baseline import Baseline
from evalkit.records import History, Run, Thresholds
from evalkit.records.tally import has_too_many_errors


def missing_evidence(run: Run, thresholds: Thresholds) -> list[str]:
    """Why the run's rate cannot be judged, or enter a baseline."""
    counts = run.full_tally
    outage = any(
        has_too_many_errors(sum(tally.errors), sum(tally.errors) + tally.graded, thresholds.max_error_share)
        for tally in (run.tally, counts)
    )
    unanswered = run.rate is None or any(
        case.critical and not graded for case, graded in zip(run.cases, counts.graded_by_case, strict=True)
    )
    return holding(errors=outage or (run.finished and unanswered), incomplete=not run.finished)


def own_failures(run: Run, thresholds: Thresholds, *, conclusive: bool) -> list[str]:
    """Why the run fails whatever its history says."""
    fails = run.full_tally.fails
    return holding(
        floor=conclusive and rules.is_under_floor(run.rate, thresholds.floor),
        critical=any(case.critical and fails[row] for row, case in enumerate(run.cases)),
    )


def unfit_history(
    run: Run, history: History, baseline: Baseline, thresholds: Thresholds, baseline_model: str | None
) -> list[str]:
    """Why the history cannot vouch for this run."""
    if baseline_model is None and _is_new_snapshot(run, history):
        return ["new-snapshot"]
    age_in_days = (run.time - baseline.nights[-1].time) / timedelta(days=1) if baseline.nights else 0
    stale = 0 < thresholds.max_history_age_days < age_in_days
    return holding(stale=stale, no_baseline=thresholds.floor is None and not baseline.is_enough)


def shared_with_main(run: Run, baseline: Baseline, thresholds: Thresholds, reasons: list[str]) -> list[str]:
    """Those of the run's own failures that the newest baseline night has too, on the same cases."""
    if not (reasons and baseline.nights):
        return []
    rates = baseline.rates_over(run.tally.graded_rows)
    fails, main_fails = run.full_tally.fails, baseline.tallies[-1].fails
    shared = holding(
        floor=bool(rates) and rules.is_under_floor(rates[-1], thresholds.floor),
        critical=all(main_fails[row] for row, case in enumerate(run.cases) if case.critical and fails[row]),
    )
    return [reason for reason in shared if reason in reasons]


def _is_new_snapshot(run: Run, history: History) -> bool:
    models = {night.model for night in history.nights}
    served = {night.served_model for night in history.usable_nights(run.model)} - {None}
    moved_alias = run.served_model is not None and bool(served) and run.served_model not in served
    return moved_alias or (bool(models) and run.model not in models)


def holding(**conditions: bool) -> list[str]:
    """The codes of the conditions that hold."""
    return [name.replace("_", "-") for name, holds in conditions.items() if holds]
