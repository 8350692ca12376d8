"""What a search follows: one measure, on the few cases in which it fell."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from math import isnan, nan, sqrt
from statistics import fmean

from evalkit.core.cases import Case
from evalkit.core.measurements import costs_of
from evalkit.core.moves import RATE, Measure
from evalkit.core.runs import Price
from evalkit.core.trials import Trial
from evalkit.gating.verdicts import Verdict

MOST_CASES = 12
LOOK = 2
"""Trials of a case at each end: of every case, and then again of those that seem to have fallen."""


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
        return {str(name): cost for name, cost in costs_of(trial, self.price).items()}.get(
            self.measure.name, nan
        )

    def went_well(self, trial: Trial) -> bool:
        return not self.measure.is_worse(self.value(trial) - self.halfway.get(trial.case, 0.5))


def fallen_in(verdict: Verdict) -> tuple[Measure, list[str]]:
    """The measure that failed a run, and its cases with the clearest first. The outcome leads if it fell."""
    falls = [move for move in verdict.moves if move.gates]
    measures = [move.measure for move in falls] + [
        s.measure for s in verdict.scores.values() if s.under_floor
    ]
    if measures and RATE not in measures and not {"critical", "band", "floor"} & set(verdict.reasons):
        return measures[0], [case for move in falls if move.measure == measures[0] for case in move.cases]
    # A check stops at the first fall that fails it, and another edit may have caused a second.
    also = (one.case for one in verdict.cases if one.baseline_rate == 1 and one.fails and not one.passes)
    named = [*verdict.blamed, *verdict.broke, *(case for case in also if case not in verdict.borderline)]
    return RATE, list(dict.fromkeys(named)) or [one.case for one in verdict.worst_first() if one.fails]


def spread(ids: Iterable[str], cases: Sequence[Case], most: int = MOST_CASES) -> tuple[str, ...]:
    """The first few of each kind, since another kind may have another culprit."""
    kinds, by_kind = {case.id: case.kind for case in cases}, defaultdict(list)
    for case in ids:
        by_kind[kinds[case]].append(case)
    return tuple(filter(None, chain(*zip_longest(*by_kind.values()))))[:most]


class Ends:
    """Finds a fall by drawing on both ends. These trials choose the cases, so the search is not given them.

    Args:
        draw: Given 0 for the old end or 1 for the new, and a case's id for each trial.
    """

    def __init__(
        self, draw: Callable[[int, list[str]], list[Trial]], cases: Sequence[Case], price: Price | None
    ) -> None:
        self._draw, self._cases, self._price = draw, cases, price
        self._trials: list[defaultdict[str, list[Trial]]] = [defaultdict(list), defaultdict(list)]

    def clearest(self, measures: Sequence[Measure], budgets: Mapping[str, float]) -> Fall | None:
        """Of the measure that fell most clearly. A cost in `budgets` counts only if it rose by more."""
        ids = [case.id for case in self._cases]
        self._add(1, ids * LOOK)
        if list(measures) == [RATE]:  # a case that passes has not fallen
            ids = [case for case in ids if any(one.outcome == "fail" for one in self._trials[1][case])]
        self._add(0, ids * LOOK)
        suspects = {
            measure: spread(self._fallen(measure, ids), self._cases)
            for measure in measures
            if measure.score
            or measure.name not in budgets
            or self._rise(measure, ids) > budgets[measure.name]
        }
        for end in (0, 1):
            self._add(end, list(dict.fromkeys(chain(*suspects.values()))) * LOOK)
        strengths = {measure: self._strength(measure, cases) for measure, cases in suspects.items()}
        if max(strengths.values(), default=0) <= 0:
            return None
        measure = max(strengths, key=strengths.__getitem__)
        fallen = self._fallen(measure, suspects[measure])
        clear = tuple(case for case, gap in fallen.items() if gap >= max(fallen.values()) / 2)
        halfway = {case: fmean(ends) for case, ends in self._means(measure, clear).items() if measure != RATE}
        return Fall(measure, clear, self._price, halfway) if clear else None

    def _add(self, end: int, ids: list[str]) -> None:
        for trial in self._draw(end, ids):
            self._trials[end][trial.case].append(trial)

    def _means(self, measure: Measure, ids: Iterable[str], start: int = 0) -> dict[str, tuple[float, float]]:
        value, means = Fall(measure, (), self._price).value, {}
        for case in ids:
            old, new = (
                [one for one in map(value, end[case][start:]) if not isnan(one)] for end in self._trials
            )
            if old and new:
                means[case] = fmean(old), fmean(new)
        return means

    def _fallen(self, measure: Measure, ids: Iterable[str]) -> dict[str, float]:
        """How far each fell, the furthest first."""
        changes = {case: new - old for case, (old, new) in self._means(measure, ids).items()}
        gaps = [(case, abs(change)) for case, change in changes.items() if measure.is_worse(change)]
        return dict(sorted(gaps, key=lambda gap: -gap[1]))

    def _rise(self, measure: Measure, ids: Iterable[str]) -> float:
        old, new = (sum(ends[end] for ends in self._means(measure, ids).values()) for end in (0, 1))
        return (new - old) / (old or 1e-12)

    def _strength(self, measure: Measure, ids: Iterable[str]) -> float:
        """The cases' net fall in the second look over its standard error, which has no unit."""
        changes = [new - old for old, new in self._means(measure, ids, LOOK).values()]
        net = abs(sum(changes)) if measure.is_worse(sum(changes)) else 0
        return net and net / sqrt(sum(change**2 for change in changes))
