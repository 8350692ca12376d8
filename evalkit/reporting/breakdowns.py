"""A run's cases and trials, grouped for a table."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from evalkit.records import CaseResult, Outcome, Run, Verdict
from evalkit.records.tally import mean_rate
from evalkit.reporting.selection import worst_first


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


def by_kind(verdict: Verdict) -> list[Kind]:
    """The largest drop first."""
    results = defaultdict(list)
    for result in verdict.cases:
        results[result.kind].append(result)
    kinds = (Kind(name, members) for name, members in results.items())
    return sorted(kinds, key=lambda kind: (-round(kind.drop or 0, 9), kind.rate or 0))


def by_reason(run: Run, outcome: Outcome) -> list[Reason]:
    """The commonest first."""
    cases: dict[str, Counter[str]] = defaultdict(Counter)
    for trial in run.trials:
        if trial.outcome == outcome:
            cases[trial.reason or "no reason recorded"][trial.case] += 1
    reasons = (Reason(text, counts.total(), counts.most_common()) for text, counts in cases.items())
    return sorted(reasons, key=lambda reason: -reason.times)
