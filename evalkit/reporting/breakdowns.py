"""Cases, trials and regressions, grouped for a table."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from evalkit.analysis.comparisons import CaseMove, Comparison, Side
from evalkit.analysis.reviews import HistoryReview, Regression
from evalkit.core.history import Night
from evalkit.core.tally import mean_rate
from evalkit.core.trials import Outcome, Trial
from evalkit.gating.verdicts import CaseResult, Verdict
from evalkit.reporting.selection import furthest_first, worst_first


@dataclass(frozen=True)
class Kind:
    name: str
    results: list[CaseResult]

    @property
    def rate(self) -> float | None:
        return mean_rate(result.rate for result in self.results)

    @property
    def baseline_rate(self) -> float | None:
        return mean_rate(result.baseline_rate for result in self.results)

    @property
    def drop(self) -> float | None:
        return mean_rate(result.drop for result in self.results)

    @property
    def failing(self) -> list[CaseResult]:
        return worst_first(result for result in self.results if result.fails)


@dataclass(frozen=True)
class Reason:
    text: str
    times: int
    cases: list[tuple[str, int]]
    """Each with its count, the commonest first."""


@dataclass(frozen=True)
class PairedReason:
    text: str
    times_a: int
    times_b: int
    cases: list[tuple[str, int]]
    """Over both sides."""


def by_kind(verdict: Verdict) -> list[Kind]:
    """The largest drop first."""
    results = defaultdict(list)
    for result in verdict.cases:
        results[result.kind].append(result)
    kinds = (Kind(name, members) for name, members in results.items())
    return sorted(kinds, key=lambda kind: (-round(kind.drop or 0, 9), kind.rate or 0))


def by_reason(trials: Iterable[Trial], outcome: Outcome) -> list[Reason]:
    """The commonest first."""
    cases: dict[str, Counter[str]] = defaultdict(Counter)
    for trial in trials:
        if trial.outcome == outcome:
            cases[trial.reason or "no reason recorded"][trial.case] += 1
    reasons = (Reason(text, counts.total(), counts.most_common()) for text, counts in cases.items())
    return sorted(reasons, key=lambda reason: -reason.times)


def paired_reasons(comparison: Comparison, outcome: Outcome) -> list[PairedReason]:
    """Over the shared cases, the commonest first."""
    shared = {move.case for move in comparison.moves}

    def trials(*sides: Side) -> Iterator[Trial]:
        drawn = (trial for side in sides for run in side.runs for trial in run.trials)
        return (trial for trial in drawn if trial.case in shared and not trial.follow_up)

    on_a = {reason.text: reason.times for reason in by_reason(trials(comparison.a), outcome)}
    return [
        PairedReason(both.text, on_a.get(both.text, 0), both.times - on_a.get(both.text, 0), both.cases)
        for both in by_reason(trials(comparison.a, comparison.b), outcome)
    ]


def moves_by_kind(comparison: Comparison) -> dict[str, list[CaseMove]]:
    """Each kind's cases that moved, the furthest first."""
    moved: dict[str, list[CaseMove]] = {gap.kind: [] for gap in comparison.kinds}
    for move in furthest_first(comparison):
        if move.difference and move.kind in moved:
            moved[move.kind].append(move)
    return moved


def by_onset(review: HistoryReview) -> list[tuple[Night, list[Regression]]]:
    """The regressions that began on each night. The suite's and the kinds' nights come first."""
    began = defaultdict(list)
    for regression in review.regressions:
        began[regression.since.identity].append(regression)
    return [(falls[0].since, falls) for falls in began.values()]
