"""A card shows one case in full. A page holds as many as fit its budget."""

from collections.abc import Iterable, Iterator

from markupsafe import Markup

from evalkit.analysis.comparisons import CaseMove, Comparison
from evalkit.core.runs import Run
from evalkit.gating.verdicts import CaseResult, Verdict
from evalkit.reporting.markup import render
from evalkit.reporting.replies import distinct_replies, input_text, trials_by_case
from evalkit.suite.expectations.forms import describe

_BUDGET_BYTES = 3_000_000
_NIGHTS_IN_A_CARD = 30


def within_budget(cards: Iterable[Markup]) -> list[Markup]:
    kept, size = [], 0
    for card in cards:
        size += len(card.encode())
        if size > _BUDGET_BYTES:
            break
        kept.append(card)
    return kept


def has_replies(*runs: Run) -> bool:
    return any(trial.reply or trial.detail for run in runs for trial in run.trials)


def rows_of(run: Run) -> dict[str, int]:
    """Each case's number, which its anchor is made of: an id may hold anything."""
    return {case.id: row for row, case in enumerate(run.cases)}


def verdict_cards(verdict: Verdict, results: Iterable[CaseResult], *, unfolded: bool) -> Iterator[Markup]:
    """For each case: its input, its expected answer, its own history and its distinct replies."""
    run = verdict.run
    rows, trials = rows_of(run), trials_by_case([run])
    newest = verdict.baseline_nights[-_NIGHTS_IN_A_CARD:]
    nights = [(night.time, night.cases.aligned_to(run.tally)) for night in newest]
    for result in results:
        case = run.cases[rows[result.case]]
        yield render(
            "run/card.html",
            result=result,
            row=rows[case.id],
            input=input_text(case),
            expected=str(describe(case.expect)),
            replies=distinct_replies(case, trials[case.id]),
            nights=nights,
            cut=len(newest) < len(verdict.baseline_nights),
            open=unfolded,
        )


def move_rows(comparison: Comparison) -> dict[str, int]:
    return {move.case: row for row, move in enumerate(comparison.moves)}


def move_cards(comparison: Comparison, moves: Iterable[CaseMove], *, unfolded: bool) -> Iterator[Markup]:
    """For each case: its input, its expected answer, and both sides' distinct replies."""
    rows = move_rows(comparison)
    trials_a, trials_b = trials_by_case(comparison.a.runs), trials_by_case(comparison.b.runs)
    for move in moves:
        case = move.definition
        yield render(
            "comparison/card.html",
            comparison=comparison,
            move=move,
            row=rows[case.id],
            input=input_text(case),
            expected=str(describe(case.expect)),
            replies_a=distinct_replies(case, (trial for trial in trials_a[case.id] if not trial.follow_up)),
            replies_b=distinct_replies(case, (trial for trial in trials_b[case.id] if not trial.follow_up)),
            open=unfolded,
        )
