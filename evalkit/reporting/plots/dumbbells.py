"""Two rates for each case, joined by a line."""

from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.axes import Axes

from evalkit.reporting.plots import style


class Pair(NamedTuple):
    case: str
    before: float
    after: float


def dumbbells(pairs: Sequence[Pair], ax: Axes | None, *, before: str, after: str) -> Axes:
    """`before` and `after` name the two ends in the legend."""
    ax = style.prepared(ax, style.rows_height(len(pairs)))
    rows = range(len(pairs))
    starts, ends = [pair.before for pair in pairs], [pair.after for pair in pairs]
    if pairs:
        ax.hlines(rows, starts, ends, color=style.GREY, linewidth=1.2)
        ax.plot(starts, rows, linestyle="", label=before, **style.MARKS["aside"])
    for word, marker, colour, sign in (("lower", "<", style.VERMILION, -1), ("higher", ">", style.BLUE, 1)):
        if moved := [row for row in rows if (ends[row] - starts[row]) * sign > 0]:
            rates = [ends[row] for row in moved]
            ax.plot(rates, moved, marker, color=colour, markersize=8, label=f"{after}, {word}")
    ax.set_xlim(-0.04, 1.04)
    style.as_rates(ax.xaxis)
    style.name_rows(ax, [pair.case for pair in pairs], "Case")
    style.legend_below(ax)
    return ax
