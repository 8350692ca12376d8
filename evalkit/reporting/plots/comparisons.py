"""Charts of two models side by side."""

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, MaxNLocator

from evalkit.analysis.comparisons import Comparison
from evalkit.reporting import selection
from evalkit.reporting.plots import style
from evalkit.reporting.plots.dumbbells import Pair, dumbbells

MOVEMENT_HEIGHT = 2.7
_MARKS = {
    "worse": ("B is worse", "<", style.VERMILION),
    "undecided": ("Undecided", "o", style.GREY),
    "better": ("B is better", ">", style.BLUE),
}


def forest(comparison: Comparison, ax: Axes | None = None) -> Axes:
    """B less A with its 95% interval: over all the cases, and for the 24 kinds that moved most."""
    named = selection.charted_gaps(comparison)
    ax = style.prepared(ax, style.rows_height(len(named)))
    ax.axvline(0, color=style.INK, linewidth=1)
    for verdict, (text, marker, colour) in _MARKS.items():
        if rows := {row: gap for row, (_, gap) in enumerate(named) if gap.verdict == verdict}:
            lows, highs = zip(*(gap.plausible for gap in rows.values()), strict=True)
            ax.hlines(list(rows), lows, highs, color=colour, linewidth=2)
            differences = [gap.difference for gap in rows.values()]
            ax.plot(differences, list(rows), marker, color=colour, markersize=8, label=text)
    style.name_rows(ax, [name for name, _ in named], "Kind")
    ax.get_yticklabels()[0].set_fontweight("bold")
    _as_points(ax.xaxis)
    style.legend_below(ax)
    return ax


def movement(comparison: Comparison, ax: Axes | None = None) -> Axes:
    """Every shared case's change, from the largest fall to the largest rise."""
    ax = style.prepared(ax, MOVEMENT_HEIGHT)
    changes = sorted(move.difference for move in comparison.moves)
    falls, rises = [change for change in changes if change < 0], [change for change in changes if change > 0]
    for text, moved, start, colour in (
        ("Fell", falls, 0, style.VERMILION),
        ("Rose", rises, len(changes) - len(rises), style.BLUE),
    ):
        if moved:
            # One step for each distinct change keeps the drawing small, however many the cases.
            steps = {change: start + place + 1 for place, change in enumerate(moved)}
            edges = [start, *steps.values()]
            ax.stairs(list(steps), edges, fill=True, color=colour, label=f"{text}: {len(moved):,}")
    ax.axhline(0, color=style.INK, linewidth=1, label=f"Same: {changes.count(0):,}")
    reach = max(0.1, -changes[0], changes[-1]) * 1.08
    ax.set(xlim=(0, len(changes)), ylim=(-reach, reach))
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
    style.label(ax.xaxis, "Cases, the largest fall first")
    _as_points(ax.yaxis)
    style.legend_below(ax)
    return ax


def largest_moves(comparison: Comparison, ax: Axes | None = None) -> Axes:
    """The ten cases that moved most: each one's rate on both sides."""
    pairs = [Pair(move.case, move.rate_a, move.rate_b) for move in selection.largest_moves(comparison)]
    return dumbbells(pairs, ax, before="A", after="B")


def _as_points(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 2.5, 5, 10]))
    axis.set_major_formatter(FuncFormatter(lambda change, _: _signed(round(change * 100, 6))))
    axis.grid(color=style.RULE)
    style.label(axis, "B − A, in points")


def _signed(points: float) -> str:
    return f"{points:+g}".replace("-", "−") if points else "0"
