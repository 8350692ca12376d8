"""A verdict as JSON. docs/reference.md gives the keys."""

from collections.abc import Iterable
from typing import Any

from evalkit.core.history import Acceptance
from evalkit.core.moves import Move
from evalkit.gating.findings import BaseResult, Evidence
from evalkit.gating.results import CaseResult, CostResult, ScoreResult
from evalkit.gating.verdicts import Verdict
from evalkit.reporting.summaries.records import picked
from evalkit.reporting.summaries.run import run_json
from evalkit.reporting.summaries.verdict import verdict_summary


def verdict_json(verdict: Verdict) -> dict[str, Any]:
    net = verdict.net_change
    return {
        **run_json(verdict.run),
        "config": verdict.suite,
        **picked(verdict, "verdict method reasons direction broke mended borderline calls recorded"),
        "net_change": net and {"measure": net.measure.name, **picked(net, "change interval cases")},
        "moves": list(map(_move, verdict.moves)),
        "floor": verdict.thresholds.floor,
        **picked(verdict, "baseline compared_rate coverage gathered_errors gathered_blanks"),
        "outlying_nights": [night.run for reason in verdict.grounds for night in reason.nights],
        "evidence": verdict.evidence and _evidence(verdict.evidence),
        "base": verdict.base and _base(verdict.base) | {"skipped": verdict.was_skipped},
        "scores": {name: _score(result) for name, result in verdict.scores.items()},
        "costs": {name: cost_json(cost) for name, cost in verdict.costs.items()},
        "drops": _cases(verdict.drops),
        "collapsed": [result.case for result in verdict.cases if result.collapsed],
        "failed_critical": [result.case for result in verdict.failed_critical],
        **picked(verdict, "also_failing_on_main flaky unstable new_cases ungraded changes"),
        **verdict_summary(verdict).words,
    }


def acceptance_json(line: Acceptance, after: Verdict) -> dict[str, Any]:
    history = {"history": str(after.history.path)}
    return picked(line, "run model reason cases time") | history | picked(after, "verdict reasons")


def cost_json(cost: CostResult) -> dict[str, Any]:
    return picked(cost, "mean baseline_mean change budget clear_rise failed")


def _move(move: Move) -> dict[str, Any]:
    return {
        "measure": move.measure.name,
        **picked(move, "shape kind cases whose gates"),
        "before": move.before.mean,
        "after": move.after.mean,
        "since": move.since and move.since.time.isoformat(),
    }


def _cases(results: Iterable[CaseResult]) -> list[dict[str, Any]]:
    keys = "case kind passes fails errors rate baseline_passes baseline_trials baseline_rate drop"
    return [picked(result, keys) for result in results]


def _score(result: ScoreResult) -> dict[str, Any]:
    fall, inherited = (move and _move(move) for move in (result.fall, result.inherited))
    figures = picked(result, "mean baseline_mean verdict compared_mean missing bayes_factor")
    return figures | {"fall": fall, "inherited": inherited}


def _evidence(evidence: Evidence) -> dict[str, Any]:
    old = evidence.already_failing_on_main
    since = old and old.since
    return {
        **picked(evidence, "ratio threshold shape kind unseen_drop budget_spent"),
        "cases": _cases(evidence.cases),
        "already_failing_on_main": old
        and {
            "cases": _cases(old.cases),
            "kind": old.kind,
            "since": since and since.run,
            "since_time": since and since.time.isoformat(),
        },
    }


def _base(base: BaseResult) -> dict[str, Any]:
    return {
        **picked(base, "ref commit model rate calls errors same_minutes pairs wealth"),
        **picked(base, "shape kind score cases accepted budget_spent"),
        "down_on_base": base.down_on_base and _move(base.down_on_base),
    }
