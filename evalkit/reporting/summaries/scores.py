"""What a verdict says of its scores and costs, beside the reasons that they give."""

import shlex
from collections.abc import Iterator

from evalkit.core.plaintext import listing, sentence
from evalkit.core.tally import is_under
from evalkit.gating.results import DROPS_LISTED, CostResult, ScoreResult
from evalkit.gating.scores import blanks_of
from evalkit.gating.verdicts import Verdict
from evalkit.reporting.summaries.layout import Table

SCORES_SHOWN = 12
_WORTH_NAMING = 0.25
"""A case's drop, as a share of the score's range."""


def table(verdict: Verdict) -> Table:
    """Each score, and each cost that has a budget or clearly rose."""
    rows = []
    for result in verdict.scores.values():
        shown = result.mean if result.baseline_mean is None else result.compared_mean
        rows.append((result.measure, result.baseline_mean, shown, result.status))
    for cost in verdict.costs.values():
        if cost.budget is not None or cost.clear_rise:
            change = "" if cost.change is None else f"{cost.change:+z,.0%}, "
            rows.append((cost.measure, cost.baseline_mean, cost.mean, change + cost.budget_text))
    return Table(
        ("Mean", "Base" if verdict.base else "Nights", "This run", "Verdict"),
        [(measure.label, measure.show(old), measure.show(new), status) for measure, old, new, status in rows],
        right=(1, 2),
        most=SCORES_SHOWN,
    )


def notes(verdict: Verdict) -> Iterator[str]:
    """Clear moves that fail nothing, and what would make them count."""
    for result in verdict.scores.values():
        if result.fall and not result.declared:
            flag = f"--score {shlex.quote(f'{result.name}={result.score.range_text}')}"
            yield f"{result.fall.clause}. Undeclared, it fails nothing: `{flag}` would gate it."
        if result.verdict == "pass" and not result.inherited and (drops := _largest_drops(result, verdict)):
            named = listing(drops, DROPS_LISTED)
            yield f"Largest drops in {result.measure.label}, which gate nothing: {named}."
        if result.declared and result.missing and result.doubt != "errors":
            yield blanks_of(result)
    yield from filter(None, map(_rise, verdict.costs.values()))


def _largest_drops(result: ScoreResult, verdict: Verdict) -> list[str]:
    means = zip(verdict.run.tally.ids, result.case_baseline_means, result.case_means, strict=True)
    span = result.score.best - result.score.worst
    drops = [
        ((new - old) / span, case, old, new)
        for case, old, new in means
        if old is not None and new is not None
    ]
    return [
        f"{case} ({' to '.join(result.measure.apart(old, new))})"
        for change, case, old, new in sorted(drops)
        if not is_under(-change, _WORTH_NAMING)
    ]


def _rise(cost: CostResult) -> str:
    rose, budget = cost.move.clause, cost.budget_text
    if not cost.clear_rise:
        return sentence(f"{rose}: over its {budget}, but noise could explain it") * (
            cost.over_budget and cost.judged
        )
    if cost.since:
        return f"Already up on main since {cost.since.label}: {rose}."
    if cost.budget is None:
        return (
            f"{sentence(rose)} With no budget, it fails nothing: `--budget {cost.name}=0.25` would set one."
        )
    return "" if cost.failed else sentence(rose + f", within its {budget}" * (not cost.over_budget))
