"""Two sides' scores and costs, on the cases that they share."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace

import numpy as np

from evalkit.analysis.comparisons import ScoreGap
from evalkit.core.measurements import CostColumn, Measurements, mean_of
from evalkit.core.runs import Run
from evalkit.core.scores import COSTS, CostName, Score
from evalkit.core.tally import Tally
from evalkit.estimates.gaps import ALPHA
from evalkit.estimates.reruns import Floats
from evalkit.estimates.score_gaps import corrected, score_gap
from evalkit.gating.scores import CostResult, cost_result
from evalkit.results.measures import measured, rows_by_kind, scores_of


def score_gaps(
    runs_a: Sequence[Run], runs_b: Sequence[Run], cases: Tally, settings: dict[str, Score], candidates: int
) -> tuple[dict[str, ScoreGap], list[str]]:
    """The gap in each score, and the names of those that cannot be compared."""
    runs = [*runs_a, *runs_b]
    scores = scores_of(runs, settings)
    sides = [[measured(run, cases) for run in side] for side in (runs_a, runs_b)] if scores else []
    kinds = rows_by_kind(cases.kinds)
    overall, by_kind = [], []
    for name, (score, declared) in scores.items():
        ranges = {own.range for run in runs if (own := run.scores.get(name))}
        a, b = (_means(side, name, score, len(cases.ids)) for side in sides)
        if len(ranges) > 1 or not (estimate := score_gap(a, b, candidates)):
            continue
        gap = ScoreGap(name=name, score=score, declared=declared, verdict="undecided", **asdict(estimate))
        one_sided = int((np.isnan(a).all(axis=0) != np.isnan(b).all(axis=0)).sum())
        overall.append(replace(gap, one_sided=one_sided, case_means=_case_means(cases.ids, a, b, score)))
        for kind, rows in kinds.items() if len(kinds) > 1 else ():
            if estimate := score_gap(a[:, rows], b[:, rows], candidates):
                by_kind.append(replace(gap, kind=kind, **asdict(estimate)))
    by_kind = sorted(_decided(by_kind), key=lambda gap: _gain(gap.difference, gap.score))
    gaps = {
        gap.name: replace(gap, kinds=tuple(one for one in by_kind if one.name == gap.name))
        for gap in _decided(overall)
    }
    return gaps, [name for name in scores if name not in gaps]


def cost_gaps(
    runs_a: Sequence[Run], runs_b: Sequence[Run], cases: Tally, budgets: Mapping[CostName, float]
) -> dict[CostName, CostResult]:
    """Each cost that B measured, with A's runs as its baseline."""
    a, b = ([measured(run, cases) for run in side] for side in (runs_a, runs_b))
    results = {}
    for name in COSTS:
        by_run = [one.costs[name] for one in b if name in one.costs]
        column: CostColumn = tuple(map(mean_of, zip(*by_run, strict=True)))
        if result := cost_result(name, column, a, budgets.get(name)):
            on_a = map(mean_of, zip(*(one.costs[name] for one in a if name in one.costs), strict=True))
            in_a, in_b = (sum(mean is not None for mean in side) for side in (on_a, column))
            results[name] = replace(result, unmeasured=in_a - result.cases, uncompared=in_b - result.cases)
    return results


def _means(side: Sequence[Measurements], name: str, score: Score, size: int) -> Floats:
    """Runs × cases, with NaN where there is no score."""
    return np.array([run.case_means(name, score) or [None] * size for run in side], dtype=float)


def _case_means(ids: Sequence[str], a: Floats, b: Floats, score: Score) -> dict[str, tuple[float, float]]:
    rows = np.flatnonzero(~np.isnan(a).all(axis=0) & ~np.isnan(b).all(axis=0))
    on_a, on_b = (np.nanmean(side[:, rows], axis=0).tolist() for side in (a, b))
    pairs = zip((ids[row] for row in rows.tolist()), zip(on_a, on_b, strict=True), strict=True)
    return dict(sorted(pairs, key=lambda pair: round(_gain(pair[1][1] - pair[1][0], score), 9)))


def _gain(difference: float, score: Score) -> float:
    return difference / (score.best - score.worst)


def _decided(gaps: Sequence[ScoreGap]) -> list[ScoreGap]:
    decided = []
    for gap, p_value in zip(gaps, corrected([gap.p_value for gap in gaps]), strict=True):
        gap = replace(gap, p_value=p_value)
        if p_value < ALPHA:
            gap = replace(gap, verdict="better" if _gain(gap.difference, gap.score) > 0 else "worse")
        decided.append(gap)
    return decided
