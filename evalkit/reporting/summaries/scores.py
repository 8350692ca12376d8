"""What a verdict says of scores and costs, in their own units, as sentences, a table and JSON."""

import shlex
from collections.abc import Iterator, Mapping
from math import floor, log10
from typing import Any

from evalkit.core.history import Night
from evalkit.core.plaintext import count, listing, one_line
from evalkit.core.scores import CostName, Score
from evalkit.gating.band import DROPS_LISTED, MIN_BASELINE_RUNS
from evalkit.gating.scores import CostResult, ScoreFall, ScoreResult
from evalkit.reporting.summaries.layout import kind_name, left_out, table

Scores = Mapping[str, ScoreResult]
Costs = Mapping[CostName, CostResult]
SCORES_SHOWN = 12
COST_LABELS = {
    "cost": "cost",
    "latency": "latency",
    "input_tokens": "input tokens",
    "output_tokens": "output tokens",
}


def score_causes(scores: Scores) -> list[str]:
    """What there is to add to `score_headline`."""
    failures = list(_failures(scores))
    causes = [detail for _, detail in failures[:1]]
    return causes + [f"Also, {'; '.join(failure for failure, _ in failures[1:])}."] * (len(failures) > 1)


def score_headline(scores: Scores) -> str:
    """The strongest ground for the reason `score`, as a clause."""
    return next((failure for failure, _ in _failures(scores)), "")


def budget_causes(costs: Costs) -> list[str]:
    """Why the reason `budget` holds."""
    return [
        f"{cost_rise(cost)}, over its budget of {_budget(cost)}." for cost in costs.values() if cost.failed
    ]


def score_doubt_causes(scores: Scores, code: str) -> list[str]:
    """Why declared scores make the run inconclusive for this reason, each with its cure."""
    doubted = (r for r in scores.values() if r.doubt == code and r.verdict == "inconclusive")
    return [_doubt(result, scores) for result in doubted]


def measure_warnings(scores: Scores, costs: Costs) -> list[str]:
    """What was declared or budgeted, and still is not held against a baseline."""
    waiting = [r for r in scores.values() if r.declared and r.doubt == "no-baseline"]
    unjudged = [
        COST_LABELS[name] for name, cost in costs.items() if cost.budget is not None and not cost.judged
    ]
    warnings = [_doubt(result, scores) for result in waiting]
    if unjudged:
        warnings.append(
            f"The budget on {listing(unjudged)} was not applied: too little of the baseline measured it."
        )
    for name, cost in costs.items():
        if cost.is_held and cost.unmeasured:
            covered = f"The budget on {COST_LABELS[name]} was held on {count(cost.cases, 'case')} only"
            warnings.append(f"{covered}: this run did not measure it on {cost.unmeasured:,}.")
    return warnings


def measure_notes(scores: Scores, costs: Costs) -> list[str]:
    """Clear moves that fail nothing, and what would make them count."""
    notes = []
    for result in scores.values():
        if result.inherited and result.inherited.since:
            began = _day(result.inherited.since)
            notes.append(f"Already failing on main since {began}: {_fell(result, result.inherited)}.")
        if result.fall and not result.declared:
            flag = f"--score {shlex.quote(f'{one_line(result.name)}={score_range(result.score)}')}"
            notes.append(
                f"{_fell(result, result.fall)}. Undeclared, it fails nothing: `{flag}` would gate it."
            )
        if result.verdict == "pass" and result.drops and not result.inherited:
            notes.append(_drops(result))
        if result.declared and result.missing and result.doubt != "errors":
            notes.append(f"{_missing(result)}.")
    for name, cost in costs.items():
        if cost.clear_rise and cost.since:
            notes.append(f"Already up on main since {_day(cost.since)}: {cost_rise(cost)}.")
        elif cost.clear_rise and cost.budget is None:
            notes.append(
                f"{cost_rise(cost)}. With no budget, it fails nothing: `--budget {name}=0.25` would set one."
            )
        elif cost.clear_rise and not cost.over_budget:
            notes.append(f"{cost_rise(cost)}, within its budget of {_budget(cost)}.")
        elif cost.clear_rise and not cost.judged:
            notes.append(f"{cost_rise(cost)}.")
        elif cost.over_budget and cost.judged and not cost.clear_rise:
            notes.append(
                f"{cost_rise(cost)}: over its budget of {_budget(cost)}, but noise could explain it."
            )
    return notes


def measure_rows(scores: Scores, costs: Costs) -> list[tuple[str, str, str, str]]:
    """Name, baseline, this run and status, for each score and each cost that has a budget or clearly rose."""
    rows: list[tuple[str, str, str, str]] = []
    for result in scores.values():
        shown = result.mean if result.baseline_mean is None else result.compared_mean
        means = (score_value(mean, result.score) for mean in (result.baseline_mean, shown))
        status: str = result.verdict or ("not in these cases" if result.declared else "not declared")
        if status == "inconclusive" and result.doubt == "no-baseline":
            status = "not judged"
        rows.append((one_line(result.name, 60), next(means), next(means), status))
    for name, cost in costs.items():
        if cost.budget is not None or cost.clear_rise:
            budget = "no budget" if cost.budget is None else f"budget {_budget(cost)}"
            status = budget if cost.change is None else f"{cost.change:+z,.0%}, {budget}"
            rows.append(
                (COST_LABELS[name], cost_value(name, cost.baseline_mean), cost_value(name, cost.mean), status)
            )
    return rows


def measure_table(scores: Scores, costs: Costs, control: str = "baseline") -> list[str]:
    """Lines for a terminal; none where there is nothing to show."""
    rows = measure_rows(dict(list(scores.items())[:SCORES_SHOWN]), costs)
    lines = table([("mean", control, "this run", ""), *rows], right=(1, 2)) if rows else []
    return lines + left_out(len(scores), SCORES_SHOWN)


def scores_json(scores: Scores) -> dict[str, Any]:
    return {
        name: {
            "mean": result.mean,
            "baseline_mean": result.baseline_mean,
            "verdict": result.verdict,
            "compared_mean": result.compared_mean,
            "missing": result.missing,
            "bayes_factor": result.bayes_factor,
            "fall": _fall_json(result.fall),
            "inherited": _fall_json(result.inherited),
        }
        for name, result in scores.items()
    }


def costs_json(costs: Costs) -> dict[str, Any]:
    keys = ("mean", "baseline_mean", "change", "budget", "clear_rise", "failed")
    return {name: {key: getattr(cost, key) for key in keys} for name, cost in costs.items()}


def score_value(value: float | None, score: Score, *, sign: str = "", digits: int = 3) -> str:
    """To about a thousandth of the range, or finer with more `digits`: `4.87`, `0.912`, `73.5`."""
    if value is None:
        return "none"
    places = digits - 1 - floor(log10(0.99 * (score.range[1] - score.range[0])))
    return f"{value:{sign}z,.{places}f}" if 0 <= places < 12 else f"{value:{sign}z,.{digits + 3}g}"


def apart(first: float, second: float, score: Score) -> tuple[str, str]:
    """Two values with the fewest digits that show how far apart they are."""
    gap = abs(first - second) / (score.range[1] - score.range[0])
    digits = min(2 + max(0, floor(-log10(gap + 1e-9) - 0.1)), 8)
    return score_value(first, score, digits=digits), score_value(second, score, digits=digits)


def score_range(score: Score) -> str:
    return "{:g}..{:g}".format(*score.range)


def cost_value(name: CostName, value: float | None) -> str:
    """One trial's cost with its unit."""
    if value is None:
        return "none"
    if name == "cost":
        return f"${value:,.{min(max(2, 2 - floor(log10(value or 1))), 9)}f}"
    if name == "latency":
        return f"{value:,.2f} s" if value >= 1 else f"{value * 1000:.0f} ms"
    return f"{value:,.{int(value < 100)}f}"


def _failures(scores: Scores) -> Iterator[tuple[str, str]]:
    """A clause for each, and a sentence that follows it."""
    for result in sorted(scores.values(), key=lambda result: -(result.bayes_factor or 0)):
        if result.declared and result.fall:
            yield _fell(result, result.fall), _extent(result, result.fall)
        if result.under_floor and result.mean is not None and result.score.floor is not None:
            mean, limit = apart(result.mean, result.score.floor, result.score)
            side = "under" if result.score.better == "higher" else "over"
            clause = f"{one_line(result.name, 60)} is {mean}, {side} its floor of {limit}"
            yield clause, "A floor holds whatever earlier runs scored."


def _drops(result: ScoreResult) -> str:
    drops = [
        "{} ({} to {})".format(one_line(drop.cases[0], 50), *apart(drop.before, drop.after, result.score))
        for drop in result.drops
    ]
    return (
        f"Largest drops in {one_line(result.name, 60)}, which gate nothing: {listing(drops, DROPS_LISTED)}."
    )


def _fell(result: ScoreResult, fall: ScoreFall) -> str:
    """`groundedness on refunds fell from 4.9 to 4.2`."""
    where = {
        "kind": f" on {kind_name(fall.kind or '')}",
        "cases": f" on {listing(fall.cases, most=4)}" if fall.cases else "",
        "diffuse": "",
    }[fall.shape]
    before, after = apart(fall.before, fall.after, result.score)
    name = one_line(result.name, 60)
    if (fall.before - fall.after) * (result.score.best - result.score.worst) <= 0:
        return f"{name}{where} has more bad trials than usual, though its mean went from {before} to {after}"
    return f"{name}{where} {'fell' if fall.after < fall.before else 'rose'} from {before} to {after}"


def _extent(result: ScoreResult, fall: ScoreFall) -> str:
    if fall.cases and fall.shape != "cases":
        return f"It shows most in the cases {listing(fall.cases[:3])}."
    before, after = (score_value(mean, result.score) for mean in (result.baseline_mean, result.compared_mean))
    return f"Over all the compared cases, it went from {before} to {after}."


def _doubt(result: ScoreResult, scores: Scores) -> str:
    name = one_line(result.name, 60)
    if result.doubt == "new-grader" and (earlier := result.earlier_scale):
        ours, theirs = score_range(result.score), score_range(earlier)
        cure = f"Restore it, or record {MIN_BASELINE_RUNS} nights on this scale."
        if ours == theirs:
            now = f"For {name}, {result.score.better} is better"
            return f"{now}, and in the baseline {earlier.better} was. {cure}"
        return f"The range of {name} is {ours}, and the baseline's is {theirs}. {cure}"
    if result.doubt == "no-baseline":
        judged = "was not judged" if result.score.floor is None else "was held to its floor alone"
        if not result.nights:
            return f"{name} {judged}: no baseline run has it for these cases."
        return f"{name} {judged}: {result.nights} of the {MIN_BASELINE_RUNS} nights that it needs have it."
    if result.expected:
        return f"{_missing(result)}. Mend the grader, or the score's range."
    others = [other for other, own in scores.items() if own.mean is not None]
    known = f"The run's scores are {listing(others)}." if others else "The run has no scores."
    return f"No trial has the declared score {name}. {known} Mend the grader, or the declaration."


def _missing(result: ScoreResult) -> str:
    share = f"{result.missing:,} of {count(result.expected, 'trial')}"
    return f"{one_line(result.name, 60)} is blank, or outside {score_range(result.score)}, in {share}"


def cost_rise(cost: CostResult) -> str:
    """`cost rose by 104%, from $0.00210 to $0.00428 a trial`."""
    share = "" if cost.change is None else f" by {cost.change:,.{int(cost.change < 1)}%},"
    before, after = (cost_value(cost.name, mean) for mean in (cost.baseline_mean, cost.mean))
    return f"{COST_LABELS[cost.name].capitalize()} rose{share} from {before} to {after} a trial"


def _budget(cost: CostResult) -> str:
    return f"{(cost.budget or 0) * 100:g}%"


def _day(night: Night) -> str:
    return night.time.date().isoformat()


def _fall_json(fall: ScoreFall | None) -> dict[str, Any] | None:
    if fall is None:
        return None
    keys = ("shape", "kind", "cases", "before", "after")
    return {key: getattr(fall, key) for key in keys} | {"since": fall.since and fall.since.time.isoformat()}
