"""A run's cases and trials, grouped for a table."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from evalkit.records import CaseResult, Outcome, Trial, Verdict
from evalkit.records.comparisons import CaseMove, Comparison, Side
from evalkit.records.tally import mean_rate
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
    a: Reason
    b: Reason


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

    def reasons(side: Side) -> dict[str, Reason]:
        trials = (trial for run in side.runs for trial in run.trials if not trial.follow_up)
        return {r.text: r for r in by_reason((trial for trial in trials if trial.case in shared), outcome)}

    a, b = reasons(comparison.a), reasons(comparison.b)
    pairs = (PairedReason(text, *(side.get(text, Reason(text, 0, [])) for side in (a, b))) for text in b | a)
    return sorted(pairs, key=lambda pair: -pair.a.times - pair.b.times)


def moves_by_kind(comparison: Comparison) -> dict[str, list[CaseMove]]:
    """Each kind's cases that moved, the furthest first."""
    moved: dict[str, list[CaseMove]] = {gap.kind: [] for gap in comparison.kinds}
    for move in furthest_first(comparison):
        if move.difference and move.kind in moved:
            moved[move.kind].append(move)
    return moved
