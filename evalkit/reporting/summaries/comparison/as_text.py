"""A comparison for a terminal or a CI log. It ends with the verdict and what to do next."""

from collections.abc import Callable

from evalkit.plaintext import count, one_line, percent, wrapped
from evalkit.records.comparisons import Comparison, Side
from evalkit.records.measurements import Stats
from evalkit.reporting.summaries import layout
from evalkit.reporting.summaries.comparison.wording import put_in_words
from evalkit.reporting.summaries.layout import kind_name, rate_of, signed, signed_range, table
from evalkit.reporting.summaries.stats import dollars, seconds

KINDS_SHOWN = 15
MOVES_SHOWN = 5


def comparison_text(comparison: Comparison) -> str:
    words = put_in_words(comparison)
    return layout.paragraphs(
        [_title("A", comparison.a), _title("B", comparison.b)],
        _side_by_side(comparison.a.stats, comparison.b.stats),
        _kinds(comparison),
        _falls(comparison),
        [wrapped(note) for note in words.notes],
        [wrapped(warning, first="WARNING: ") for warning in words.warnings],
        layout.ending(words),
    )


def _title(letter: str, side: Side) -> str:
    runs = f"run {one_line(side.runs[0].name, 60)}" if len(side.runs) == 1 else count(len(side.runs), "run")
    return wrapped(f"{layout.model_name(side.model, scripted=side.scripted)}, {runs}", first=f"{letter}: ")


def _side_by_side(a: Stats, b: Stats) -> list[str]:
    k = min(len(a.pass_hat_k), len(b.pass_hat_k), max(a.runs[-1].tally.graded_by_case))
    measures: dict[str, Callable[[Stats], str | None]] = {
        "rate": lambda stats: rate_of(stats.rate, stats.passes, stats.graded),
        "95% interval": lambda stats: " to ".join(map(percent, stats.interval or ())),
        "errors": lambda stats: f"{stats.errors:,}",
        f"pass^{k}": lambda stats: percent(stats.pass_hat_k[k - 1]) if k > 1 else None,
        "median latency": lambda stats: _known(seconds, stats.usage.median_latency),
        "cost of 1,000 trials": lambda s: _known(lambda cost: dollars(cost * 1000), s.usage.cost_per_trial),
    }
    rows = [(label, measure(a), measure(b)) for label, measure in measures.items()]
    known = [(label, on_a or "unknown", on_b or "unknown") for label, on_a, on_b in rows if on_a or on_b]
    return table([(count(a.cases, "shared case"), "A", "B"), *known], right=(1, 2))


def _known(word: Callable[[float], str], figure: float | None) -> str | None:
    return None if figure is None else word(figure)


def _kinds(comparison: Comparison) -> list[str]:
    if len(comparison.kinds) < 2:
        return []
    telling = sorted(comparison.kinds, key=lambda gap: gap.verdict == "undecided")[:KINDS_SHOWN]
    rows = [
        (
            kind_name(gap.kind),
            rate_of(gap.rate_a, gap.passes_a, gap.graded_a),
            rate_of(gap.rate_b, gap.passes_b, gap.graded_b),
            signed(gap.difference),
            signed_range(gap.plausible),
            gap.verdict,
        )
        for gap in sorted(telling, key=lambda gap: gap.difference)
    ]
    return [
        *table([("kind", "A", "B", "points", "95% interval", "verdict"), *rows], right=(1, 2, 3, 4)),
        *layout.left_out(len(comparison.kinds), KINDS_SHOWN),
        f"  The verdicts allow for {len(comparison.kinds):,} kinds being tested; the intervals do not.",
    ]


def _falls(comparison: Comparison) -> list[str]:
    fell = [move for move in comparison.moves if move.difference < 0]
    rose = sum(move.difference > 0 for move in comparison.moves)
    if not fell:
        return [f"No case fell, and {rose:,} rose." if rose else "No case moved."]
    rows = [
        (m.case, f"{m.passes_a}/{m.graded_a}", "to", f"{m.passes_b}/{m.graded_b}") for m in fell[:MOVES_SHOWN]
    ]
    title = f"{count(len(fell), 'case')} fell and {rose:,} rose. The largest falls:"
    return [title, *table(rows, right=(1, 3))]
