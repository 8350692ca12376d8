"""A verdict as one JSON object."""

from dataclasses import asdict
from typing import Any

from evalkit.records import CaseResult, Finding, Verdict
from evalkit.reporting.summaries.run import run_json
from evalkit.reporting.summaries.verdict.wording import put_in_words


def verdict_json(verdict: Verdict) -> dict[str, Any]:
    return {
        **run_json(verdict.run),
        "verdict": verdict.verdict,
        "method": verdict.method,
        "reasons": list(verdict.reasons),
        "calls": len(verdict.run.trials),
        "recorded": verdict.recorded,
        "floor": verdict.thresholds.floor,
        "baseline": verdict.baseline and asdict(verdict.baseline),
        "compared_rate": verdict.compared_rate,
        "evidence": verdict.evidence and _finding(verdict.evidence),
        "drops": [_case(result) for result in verdict.drops],
        "collapsed": [result.case for result in verdict.cases if result.collapsed],
        "failed_critical": [result.case for result in verdict.failed_critical],
        "also_failing_on_main": list(verdict.also_failing_on_main),
        "flaky": verdict.flaky,
        "unstable": verdict.unstable,
        "new_cases": verdict.new_cases,
        "ungraded": verdict.ungraded,
        "changes": [asdict(change) for change in verdict.changes],
        **asdict(put_in_words(verdict)),
    }


def _case(result: CaseResult) -> dict[str, Any]:
    keys = ("case", "kind", "passes", "fails", "errors", "rate")
    history = ("baseline_passes", "baseline_trials", "baseline_rate", "drop")
    return {key: getattr(result, key) for key in keys + history}


def _finding(finding: Finding) -> dict[str, Any]:
    inherited = finding.inherited
    return {
        "ratio": finding.ratio,
        "threshold": finding.threshold,
        "shape": finding.shape if finding.regressed else None,
        "kind": finding.kind if finding.regressed else None,
        "cases": [_case(result) for result in finding.cases],
        "unseen_drop": finding.unseen_drop,
        "budget_spent": finding.budget_spent,
        "already_failing_on_main": inherited
        and {
            "cases": [_case(result) for result in inherited.cases],
            "kind": inherited.kind,
            "since": inherited.since.run,
            "since_time": inherited.since.time.isoformat(),
        },
    }
