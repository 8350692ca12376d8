"""Which nights, kinds and cases a reader is shown, and in what order."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from evalkit.analysis.comparisons import CaseMove, Comparison, Gap
from evalkit.analysis.reviews import HistoryReview
from evalkit.core.history import Night
from evalkit.core.tally import Tally
from evalkit.gating.band import sample_deviation
from evalkit.gating.verdicts import CaseResult, Verdict

_NIGHTS_CHARTED = 60
_KINDS_CHARTED = 24
_MOVES_CHARTED = 10
_HEAT_MAP_NIGHTS, _HEAT_MAP_CASES = 90, 50
_WORST_WITHOUT_DROPS = 5


class ChartedNight(NamedTuple):
    night: Night
    counts: Tally
    rate: float | None
    in_baseline: bool


class HeatMap(NamedTuple):
    nights: list[Night]
    cases: list[str]
    rates: list[tuple[float | None, ...]]
    """A row for each case."""
    older_nights: int
    """Like `other_cases`, how many are left out."""
    other_cases: int


def earlier_nights(verdict: Verdict) -> list[Night]:
    """The nights before the run: its own model's, or any model's if it has none."""
    before = [night for night in verdict.history.nights if night.time < verdict.run.time]
    model = verdict.baseline_model or verdict.run.model
    return [night for night in before if night.model == model] or before


def charted_nights(verdict: Verdict) -> list[ChartedNight]:
    """The newest earlier nights, each over the cases that this run has."""
    in_baseline = [night.identity for night in verdict.baseline_nights]
    # A run with no graded trial has baseline nights, but no rates for them.
    as_judged = dict(zip(in_baseline, verdict.baseline_rates, strict=False))
    charted = []
    for night in earlier_nights(verdict)[-max(_NIGHTS_CHARTED, len(in_baseline)) :]:
        counts = night.cases.aligned_to(verdict.run.tally)
        rate = as_judged.get(night.identity, counts.rate)
        charted.append(ChartedNight(night, counts, rate, night.identity in in_baseline))
    return charted


def worst_first(results: Iterable[CaseResult]) -> list[CaseResult]:
    """Failed critical cases, then the largest drops, then the lowest rates."""
    return sorted(
        results,
        key=lambda result: (
            not (result.critical and result.fails),
            not (result.fails or result.errors),
            -max(round(result.drop or 0, 9), 0),
            1 if result.rate is None else result.rate,
        ),
    )


def suspects(verdict: Verdict) -> list[CaseResult]:
    """The cases to read first: those behind the verdict, then the largest drops, or else the worst."""
    finding = verdict.evidence
    named = [
        *verdict.failed_critical,
        *(result for result in verdict.cases if result.collapsed),
        *(finding.cases if finding else ()),
        *(finding.inherited.cases if finding and finding.inherited else ()),
        *verdict.drops,
    ]
    troubled = worst_first(result for result in verdict.cases if result.fails or result.errors)
    return list(dict.fromkeys(named)) or troubled[:_WORST_WITHOUT_DROPS]


def charted_gaps(comparison: Comparison) -> list[tuple[str, Gap]]:
    """The whole, then the kinds that moved most, the worst first."""
    kinds = sorted(comparison.kinds, key=lambda gap: (gap.verdict == "undecided", -abs(gap.difference)))
    shown = sorted(kinds[:_KINDS_CHARTED], key=lambda gap: gap.difference)
    return [("All cases", comparison), *((gap.kind or "(no kind)", gap) for gap in shown)]


def furthest_first(comparison: Comparison) -> list[CaseMove]:
    """Critical cases that newly fail, then the largest moves either way. Among equals, kinds take turns."""
    worst_kinds = {gap.kind: place for place, gap in enumerate(comparison.kinds)}
    seen: Counter[tuple[str, float]] = Counter()

    def rank(move: CaseMove) -> tuple[bool, float, int, int]:
        size = round(abs(move.difference), 9)
        seen[move.kind, size] += 1
        urgent = move.critical and move.newly_failing
        return not urgent, -size, seen[move.kind, size], worst_kinds.get(move.kind, 0)

    return sorted(comparison.moves, key=rank)


def largest_moves(comparison: Comparison) -> list[CaseMove]:
    return [move for move in furthest_first(comparison)[:_MOVES_CHARTED] if move.difference]


def heat_map_cells(review: HistoryReview) -> HeatMap:
    """The model's newest nights, and of today's cases those that regressed, vary or fail most."""
    own = [night for night in review.nights if night.model == review.model]
    if not own:
        return HeatMap([], [], [], 0, 0)
    nights, today = own[-_HEAT_MAP_NIGHTS:], (review.tracked or own)[-1].cases
    rates = list(zip(*(night.cases.aligned_to(today).rates for night in nights), strict=True))
    regressed = {regression.name for regression in review.regressions if regression.scope == "case"}

    def interest(row: int) -> tuple[bool, float, bool]:
        known = [rate for rate in rates[row] if rate is not None]
        return (
            today.ids[row] in regressed,
            sample_deviation(known) if len(known) > 1 else 0,
            any(rate < 1 for rate in known),
        )

    rows = sorted(sorted(range(len(rates)), key=interest, reverse=True)[:_HEAT_MAP_CASES])
    return HeatMap(
        nights=nights,
        cases=[today.ids[row] for row in rows],
        rates=[rates[row] for row in rows],
        older_nights=len(own) - len(nights),
        other_cases=len(rates) - len(rows),
    )
