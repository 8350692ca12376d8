"""The gate: a run and a history in, a verdict out."""

from datetime import timedelta

from evalkit.core.history import Band, History, Method, Night, Status, Thresholds
from evalkit.core.runs import Run
from evalkit.core.tally import has_too_many_errors, is_under, mean_rate
from evalkit.gating.band import band_of, is_under_floor
from evalkit.gating.baseline import Baseline, baseline_for, case_results, largest_drops
from evalkit.gating.verdicts import CaseResult, Finding, Verdict
from evalkit.results.measures import Change, changes_between


def judge(
    run: Run,
    history: History,
    thresholds: Thresholds,
    *,
    method: Method = "band",
    baseline_model: str | None = None,
    recording: bool = False,
) -> Verdict:
    """Judge a run against the nights before it. A pure function: it reads no file and no clock."""
    baseline = baseline_for(run, history, thresholds.window, baseline_model)
    results = case_results(run, baseline, thresholds.pass_share)
    compared = [row for row in run.tally.graded_rows if not results[row].new]
    compared_rate = mean_rate(results[row].rate for row in compared)
    baseline_rates = baseline.rates_over(compared)
    graded = run.tally.graded_by_case
    band = band_of(baseline_rates, sum(graded[row] for row in compared), thresholds.sigma)

    missing = missing_evidence(run, thresholds)
    own = own_failures(run, thresholds, conclusive=not missing)
    unfit = [] if recording else unfit_history(run, history, baseline, thresholds, baseline_model)
    finding, regressions = None, []
    if band and not missing and (own or not unfit):
        finding = _weigh(run, baseline, results, recording) if method == "evidence" else None
        regressions = _regressions(compared_rate, band, results, finding)
    status, codes = _decide(own + regressions, missing or unfit)

    earlier = baseline.nights or history.usable_nights(run.model, before=run.time)
    return Verdict(
        run=run,
        verdict=status,
        reasons=codes,
        method=method,
        thresholds=thresholds,
        conclusive=not missing,
        recorded=recording,
        baseline=band,
        baseline_model=baseline_model,
        baseline_nights=baseline.nights,
        baseline_rates=baseline_rates,
        compared_rate=compared_rate,
        cases=results,
        drops=largest_drops(results),
        evidence=finding,
        also_failing_on_main=() if recording else (*shared_with_main(run, baseline, thresholds, own),),
        changes=_changes(run, earlier[-1]) if earlier else (),
        changed_since=earlier[-1] if earlier else None,
        history=history,
    )


def _weigh(run: Run, baseline: Baseline, results: tuple[CaseResult, ...], recording: bool) -> Finding:
    from evalkit.gating.weighing import Scales

    return Scales(baseline, run, recording=recording).weigh(run, results)


def _regressions(
    rate: float | None, band: Band, results: tuple[CaseResult, ...], finding: Finding | None
) -> list[str]:
    if finding:
        return holding(evidence=finding.regressed)
    return holding(
        band=rate is not None and is_under(rate, band.lower_limit),
        collapsed=any(result.collapsed for result in results),
    )


def _decide(failures: list[str], doubts: list[str]) -> tuple[Status, tuple[str, ...]]:
    if failures:
        order = ("floor", "band", "evidence", "collapsed", "critical")
        return "fail", tuple(sorted(failures, key=order.index))
    return ("inconclusive" if doubts else "pass"), tuple(doubts)


def _changes(run: Run, night: Night) -> tuple[Change, ...]:
    served = [{"served model": model} if model else {} for model in (night.served_model, run.served_model)]
    return changes_between(night.setup, run.setup.summary() if run.setup else {}) + changes_between(*served)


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
        floor=conclusive and is_under_floor(run.rate, thresholds.floor),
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
        floor=bool(rates) and is_under_floor(rates[-1], thresholds.floor),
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
