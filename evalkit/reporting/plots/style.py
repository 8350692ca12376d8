"""The look that all charts share. It is set on each Axes, and leaves matplotlib's defaults alone."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, MaxNLocator
from matplotlib.transforms import ScaledTranslation

from evalkit.core.plaintext import one_line

# Okabe and Ito's palette, which colour-blind readers can tell apart. Shapes repeat what colours say.
BLUE, VERMILION, AMBER, GREEN, PURPLE = "#0072b2", "#d55e00", "#e69f00", "#009e73", "#cc79a7"
INK, GREY, RULE = "#1d2630", "#66717d", "#e3e7eb"

WIDE, NARROW = 9.2, 3.7
"""Inches, for a desktop page and a phone."""
TEXT_SIZE = 9.5

MARKS: dict[str, dict[str, Any]] = {
    "pass": {"marker": "o", "color": BLUE, "markersize": 6},
    "fail": {"marker": "X", "color": VERMILION, "markersize": 9, "markeredgewidth": 0},
    "inconclusive": {"marker": "^", "color": AMBER, "markersize": 8, "markeredgecolor": INK},
    "aside": {"marker": "o", "color": GREY, "markersize": 6, "markerfacecolor": "white"},
}


def prepared(ax: Axes | None, height: float) -> Axes:
    """The caller's Axes, or a new figure's, in the house style."""
    if ax is None:
        from matplotlib import pyplot  # reports bring their own figures, and are spared this import

        ax = pyplot.figure(figsize=(WIDE, height), layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(labelsize=TEXT_SIZE, color=GREY, labelcolor=INK)
    ax.set_axisbelow(True)
    return ax


def inches_wide(ax: Axes) -> float:
    """Roughly the room that this Axes has, labels included."""
    place = ax.get_subplotspec()
    share = len(place.colspan) / place.get_gridspec().ncols if place else ax.get_position().width
    return float(ax.figure.bbox.width / ax.figure.dpi * share)


def label(axis: Axis, text: str) -> None:
    axis.set_label_text(text, fontsize=TEXT_SIZE, color=INK)


def as_rates(axis: Axis, text: str = "Pass rate") -> None:
    axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    axis.set_major_formatter(FuncFormatter(lambda rate, _: f"{round(rate * 100, 6):g}%"))
    axis.grid(color=RULE)
    label(axis, text)


def name_rows(ax: Axes, names: Sequence[str], text: str) -> None:
    """Label rows 0, 1, … from the top down. `$` in a name is no mathematics."""
    most = min(36, int(4.4 * inches_wide(ax)))
    ax.set_yticks(range(len(names)), [_shortened(name, most) for name in names], parse_math=False)
    ax.set_ylim(max(len(names), 1) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    label(ax.yaxis, text)


def rows_height(rows: int, each: float = 0.28) -> float:
    return 1.25 + each * max(rows, 1)


def legend_below(ax: Axes) -> None:
    """Under the x label, where it covers no data and leaves room for a title."""
    _, labels = ax.get_legend_handles_labels()
    if not labels:
        return
    drop = ScaledTranslation(0, -0.5, ax.figure.dpi_scale_trans)
    ax.legend(
        loc="upper right",
        bbox_to_anchor=(1, 0),
        bbox_transform=ax.transAxes + drop,
        ncols=max(1, int(inches_wide(ax) / (0.5 + 0.062 * max(map(len, labels))))),
        frameon=False,
        fontsize=TEXT_SIZE - 0.5,
        labelcolor=INK,
        borderaxespad=0,
        borderpad=0,
        columnspacing=1.2,
        handletextpad=0.5,
    )


def _shortened(name: str, most: int) -> str:
    """Long ids tend to differ at one end or the other, so the middle goes."""
    plain = one_line(name)
    return plain if len(plain) <= most else f"{plain[: most // 2]}…{plain[1 - most // 2 :]}"
