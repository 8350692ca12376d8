"""What a search follows: one measure, on the few cases in which a verdict saw it fall."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from math import isnan, nan
from typing import cast

from evalkit.core.cases import Case
from evalkit.core.measurements import costs_of
from evalkit.core.moves import RATE, Measure
from evalkit.core.panel import Panel
from evalkit.core.runs import Price
from evalkit.core.scores import CostName
from evalkit.core.trials import Trial
from evalkit.gating.verdicts import Verdict

MOST_CASES = 12
_ENOUGH = 3
"""With this many cases that clearly broke, those that only lean the same way are not worth their calls."""


@dataclass(frozen=True, slots=True)
class Fall:
    measure: Measure
    cases: tuple[str, ...]
    price: Price | None = None
    halfway: Mapping[str, float] = field(default_factory=dict)
    """For a score or a cost, the value midway between each case's old mean and its new one."""

    def value(self, trial: Trial) -> float:
        """NaN where the trial did not measure it."""
        if trial.outcome == "error":
            return nan
        if self.measure == RATE:
            return float(trial.outcome == "pass") if trial.outcome else nan
        if score := self.measure.score:
            return value if score.admits(value := trial.scores.get(self.measure.name, nan)) else nan
        return costs_of(trial, self.price).get(cast(CostName, self.measure.name), nan)

    def went_well(self, trial: Trial) -> bool | None:
        value = self.value(trial)
        return None if isnan(value) else not self.measure.is_worse(value - self.halfway.get(trial.case, 0.5))


def fall_in(verdict: Verdict, among: Sequence[Case]) -> Fall | None:
    """The outcome if it fell, or else the first score or cost that did. None if it hit none of `among`."""
    measures = [move.measure for move in verdict.moves if move.gates]
    measures += [result.measure for result in verdict.scores.values() if result.under_floor]
    if RATE in measures or not measures or {"critical", "floor"} & set(verdict.reasons):
        measure, halfway, fallen = RATE, {}, _failing(verdict, {case.id for case in among})
    else:
        measure, halfway = measures[0], _halfway(verdict, measures[0])
        named = [case for move in verdict.moves if move.measure == measure for case in move.cases]
        fallen = [case for case in named if case in halfway] or list(halfway)
    cases = _spread(fallen, among)
    return Fall(measure, cases, verdict.run.price, halfway) if cases else None


def _failing(verdict: Verdict, among: set[str]) -> list[str]:
    # A check stops at the first fall that fails it, and another edit may have caused a second.
    lost = (one.case for one in verdict.cases if one.baseline_rate == 1 and one.fails and not one.passes)
    clear = [*(one.case for one in verdict.failed_critical), *verdict.broke]
    clear += [case for case in lost if case not in verdict.borderline]
    named = clear if len(among.intersection(clear)) >= _ENOUGH else [*clear, *verdict.blamed]
    return [case for case in named if case in among] or [r.case for r in verdict.worst_first() if r.fails]


def _halfway(verdict: Verdict, measure: Measure) -> dict[str, float]:
    """For each case that got worse by at least half as much as the worst did, which comes first."""
    run, cost = verdict.run, cast(CostName, measure.name)
    control = (
        Panel.of_run(verdict.base.run, run.tally)
        if verdict.base
        else Panel.of_nights(run.tally, verdict.baseline_nights)
    )
    old, new = (
        (panel.score(measure.name, measure.score) if measure.score else panel.cost(cost, run.price)).by_case
        for panel in (control, Panel.of_run(run))
    )
    gaps = {row: abs(change) for row, change in enumerate(new - old) if measure.is_worse(change)}
    rows = sorted(gaps, key=lambda row: -gaps[row])
    return {run.cases[at].id: float(old[at] + new[at]) / 2 for at in rows if gaps[at] >= gaps[rows[0]] / 2}


def _spread(ids: Iterable[str], among: Sequence[Case]) -> tuple[str, ...]:
    """The first few of each kind, since another kind may have another culprit."""
    kinds, by_kind = {case.id: case.kind for case in among}, defaultdict(list)
    for case in filter(kinds.__contains__, dict.fromkeys(ids)):
        by_kind[kinds[case]].append(case)
    return tuple(filter(None, chain(*zip_longest(*by_kind.values()))))[:MOST_CASES]
