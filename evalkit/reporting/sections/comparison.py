"""The sections of a comparison's report. Each takes the Comparison."""

from functools import partial

from evalkit.analysis.comparisons import Comparison
from evalkit.core.plaintext import count, listing, percent
from evalkit.reporting import breakdowns, plots, selection
from evalkit.reporting.edits import edits_between
from evalkit.reporting.markup import Section, section, signed_points
from evalkit.reporting.pictures import picture
from evalkit.reporting.plots.comparisons import MOVEMENT_HEIGHT
from evalkit.reporting.plots.style import rows_height
from evalkit.reporting.sections.cards import has_replies, move_cards, move_rows, within_budget
from evalkit.reporting.sections.usage import usage_section
from evalkit.reporting.summaries.comparison import adoption_commands, how_to_adopt, put_in_words

_CARDS_UNFOLDED = 4


def summary(comparison: Comparison, *, linked: bool = True) -> Section:
    """The verdict, both rates, the gap and what to do next. `linked` leads from each case to its replies."""
    return section(
        "comparison/summary.html",
        comparison=comparison,
        words=put_in_words(comparison, in_report=linked),
        moves=selection.largest_moves(comparison),
        rows=move_rows(comparison) if linked else {},
    )


def kinds(comparison: Comparison, *, linked: bool = True) -> Section:
    """The gap and its interval, overall and for each kind, as a forest plot and a table."""
    gaps = selection.charted_gaps(comparison)
    said = [f"{name} {signed_points(gap.difference)} ({gap.verdict})" for name, gap in gaps]
    return section(
        "comparison/kinds.html",
        "Gap by kind" if comparison.kinds else "The gap",
        comparison=comparison,
        chart=picture(
            partial(plots.forest, comparison),
            height=rows_height(len(gaps)),
            alt=f"Forest plot of B less A, in points: {listing(said)}.",
        ),
        uncharted=len(comparison.kinds) - len(gaps[1:]),
        moved=breakdowns.moves_by_kind(comparison),
        rows=move_rows(comparison) if linked else {},
    )


def movement(comparison: Comparison) -> Section:
    """How the cases moved: all of them in one chart, and the largest moves by name in another."""
    largest = selection.largest_moves(comparison)
    if not largest:
        return section("comparison/movement.html", "Case movement", overall=None)
    fell = sum(move.difference < 0 for move in comparison.moves)
    rose = sum(move.difference > 0 for move in comparison.moves)
    said = [f"{move.case} from {percent(move.rate_a)} to {percent(move.rate_b)}" for move in largest]
    return section(
        "comparison/movement.html",
        "Case movement",
        overall=picture(
            partial(plots.movement, comparison),
            height=MOVEMENT_HEIGHT,
            alt=f"Chart of the change in {count(comparison.cases, 'case')}: {fell:,} fell and {rose:,} rose.",
        ),
        largest=picture(
            partial(plots.largest_moves, comparison),
            height=rows_height(len(largest)),
            alt=f"Chart of the largest moves: {listing(said, len(said))}.",
        ),
    )


def replies(comparison: Comparison) -> Section:
    """For the cases that moved most: the input, the expected answer, and both sides' replies."""
    largest = selection.largest_moves(comparison)
    if not largest or not _has_replies(comparison):
        return Section()
    cards = [
        *move_cards(comparison, largest[:_CARDS_UNFOLDED], unfolded=True),
        *move_cards(comparison, largest[_CARDS_UNFOLDED:], unfolded=False),
    ]
    return section("comparison/replies.html", "Replies", cards=cards)


def failure_reasons(comparison: Comparison) -> Section:
    """Why trials of the shared cases failed or ended in errors, on each side."""
    return section(
        "comparison/reasons.html",
        "Failure reasons",
        comparison=comparison,
        failures=breakdowns.paired_reasons(comparison, "fail"),
        errors=breakdowns.paired_reasons(comparison, "error"),
        rows=move_rows(comparison),
    )


def repeats(comparison: Comparison) -> Section:
    """pass^k and pass@k on each side. With one trial a case there is no such section."""
    a, b = comparison.a.stats, comparison.b.stats
    most = min(len(a.pass_hat_k), len(b.pass_hat_k))
    if most < 2:
        return Section()
    ks = [*(k for k in (1, 2, 3, 5, 10, 20, 50, 100) if k < most), most]
    return section("comparison/repeats.html", "Reliability", a=a, b=b, ks=ks)


def usage(comparison: Comparison) -> Section:
    """Tokens, latency and cost on each side."""
    a, b = comparison.a, comparison.b
    return usage_section({"A": a.stats.usage, "B": b.stats.usage}, scripted=a.scripted or b.scripted)


def cases(comparison: Comparison) -> Section:
    """Every shared case, the replies that `replies` does not show, and the cases that were not compared."""
    with_replies = selection.furthest_first(comparison) if _has_replies(comparison) else []
    shown = len(selection.largest_moves(comparison))
    cards = within_budget(move_cards(comparison, with_replies[shown:], unfolded=False))
    rows = move_rows(comparison)
    return section(
        "comparison/cases.html",
        "Every case",
        comparison=comparison,
        rows=rows,
        cards=cards,
        carded={move.case: rows[move.case] for move in with_replies[: shown + len(cards)]},
        left_out=len(with_replies[shown + len(cards) :]),
    )


def sides(comparison: Comparison) -> Section:
    """The runs on each side, and how their set-ups differ."""
    edits = edits_between(comparison.a.runs[-1].setup, comparison.b.runs[-1].setup)
    return section("comparison/sides.html", "The two sides", comparison=comparison, edits=edits)


def adoption(comparison: Comparison) -> Section:
    """The commands that make B what the gate holds runs to."""
    return section(
        "comparison/adoption.html",
        "Adopting B",
        advice=how_to_adopt(comparison),
        commands=adoption_commands(comparison),
    )


def _has_replies(comparison: Comparison) -> bool:
    return has_replies(*comparison.a.runs, *comparison.b.runs)
