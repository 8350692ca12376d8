"""The gate: a run and a history in, a verdict out."""

from evalkit.gating import reasons, rules
from evalkit.gating.baseline import Baseline, baseline_for
from evalkit.gating.case_results import case_results, largest_drops
from evalkit.measures import changes_between
from evalkit.records import (
    Band,
    CaseResult,
    Change,
    Finding,
    History,
    Method,
    Night,
    Run,
    Status,
    Thresholds,
    Verdict,
)
from evalkit.records.tally import mean_rate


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
    band = rules.band_of(baseline_rates, sum(graded[row] for row in compared), thresholds.sigma)

    missing = reasons.missing_evidence(run, thresholds)
    own = reasons.own_failures(run, thresholds, conclusive=not missing)
    unfit = [] if recording else reasons.unfit_history(run, history, baseline, thresholds, baseline_model)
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
        also_failing_on_main=()
        if recording
        else (*reasons.shared_with_main(run, baseline, thresholds, own),),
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
        return reasons.holding(evidence=finding.regressed)
    return reasons.holding(
        band=rate is not None and rules.is_under(rate, band.lower_limit),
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
