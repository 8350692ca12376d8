"""Small phrases about cases and nights."""

from collections.abc import Sequence

from evalkit.plaintext import listing, one_line
from evalkit.records import CaseResult, Night


def points(share: float) -> str:
    return f"{share * 100:.1f} points"


def name_of(night: Night) -> str:
    return f"{one_line(night.run, 60)} ({night.time:%Y-%m-%d})"


def now_and_before(*results: CaseResult) -> str:
    """`1/5 now, 49/50 before`, summed over the cases."""
    now = f"{sum(r.passes for r in results):,}/{sum(r.graded for r in results):,}"
    before = sum(r.baseline_passes for r in results), sum(r.baseline_trials for r in results)
    return f"{now} now, {before[0]:,}/{before[1]:,} before" if before[1] else f"{now} passed"


def with_counts(results: Sequence[CaseResult], most: int = 5) -> str:
    named = [f"{one_line(result.case, 50)} ({now_and_before(result)})" for result in results]
    return listing(named, most)
