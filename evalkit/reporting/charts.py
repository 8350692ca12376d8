"""A plot as a chart of a report, and the axes and legends that plots share. `matplotlibrc` has the look."""

import base64
import io
import re
import warnings
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from math import ceil
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator
from matplotlib.transforms import ScaledTranslation

from evalkit.core.plaintext import one_line
from evalkit.reporting.markup import TEMPLATES, Section, part

# Okabe and Ito's palette, which colour-blind readers can tell apart. Shapes repeat what colours say.
BLUE, VERMILION, AMBER, GREEN, PURPLE = "#0072b2", "#d55e00", "#e69f00", "#009e73", "#cc79a7"
INK, GREY, RULE = "#1d2630", "#66717d", "#e3e7eb"

WIDE, NARROW = 9.2, 3.7
"""Inches, for a desktop page and a phone."""
_OURS = "evalkit"
"""The label of a figure whose height its plot may choose."""


def chart(
    plot: Callable[..., object], *args: Any, title: str = "", note: str = "", **options: Any
) -> Section:
    """Call `plot(*args, ax=ax, **options)` once for a desktop and once for a phone, and show the result.

    `plot` is one of `evalkit.plots`, or anything else that takes `ax`, such as `frame.plot.bar`. A plot that
    draws nothing shows nothing. `ax.set_label(TEXT)` describes it to a reader who cannot see it.
    """
    images = []
    with matplotlib.style.context(["default", TEMPLATES / "matplotlibrc"]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        for width in (WIDE, NARROW):
            figure = Figure(figsize=(width, 3.4), layout="constrained", label=_OURS)
            ax = figure.add_subplot()
            plot(*args, ax=ax, **options)
            if not any(one.has_data() for one in figure.axes):
                return Section(title=title)
            images.append(_as_url(figure))
    return Section(part("picture", *images, ax.get_label() or title or "A chart", note), title)


def _as_url(figure: Figure) -> str:
    image = io.StringIO()
    figure.savefig(image, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    # One control character in a label would make the whole image invalid XML.
    svg = re.sub("[\x00-\x08\x0b-\x1f]", "\ufffd", image.getvalue()).encode(errors="replace")
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"


def prepared(ax: Axes | None, height: float, description: str) -> Axes:
    """The caller's Axes, or a new figure's, described for a reader who cannot see it."""
    if ax is None:
        from matplotlib import pyplot  # reports bring their own figures, and are spared this import

        ax = pyplot.figure(figsize=(WIDE, height), layout="constrained").add_subplot()
    elif isinstance(ax.figure, Figure) and ax.figure.get_label() == _OURS and height:
        ax.figure.set_figheight(height + 0.35 * is_narrow(ax))  # a narrow legend is taller
    ax.set_label(description)
    return ax


def panels(ax: Axes | None, number: int, each: float, description: str) -> list[Axes]:
    """Split an Axes into panels, the first of which it becomes: two abreast, or one on a phone."""
    columns = 1 if number < 2 or (ax is not None and is_narrow(ax)) else 2
    rows = max(ceil(number / columns), 1)
    first = prepared(ax, each * rows, description)
    place = first.get_subplotspec()
    if number < 2 or place is None:
        return [first]
    grid = place.subgridspec(rows, columns)
    first.set_subplotspec(grid[0])
    return [first, *(prepared(first.figure.add_subplot(grid[at]), 0, "") for at in range(1, number))]


def inches_wide(ax: Axes) -> float:
    """Roughly the room that this Axes has, labels included."""
    place = ax.get_subplotspec()
    share = len(place.colspan) / place.get_gridspec().ncols if place else ax.get_position().width
    return float(ax.figure.bbox.width / ax.figure.dpi * share)


def is_narrow(ax: Axes) -> bool:
    return inches_wide(ax) < 2 * NARROW


def rows_height(rows: int, each: float = 0.28) -> float:
    return 1.25 + each * max(rows, 1)


def label(axis: Axis, text: str) -> None:
    """`$` in a name is no mathematics."""
    axis.set_label_text(one_line(text, 60), parse_math=False)


def as_percent(axis: Axis, text: str, form: str = "{:g}%") -> None:
    axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    axis.set_major_formatter(
        FuncFormatter(lambda x, _: form.format(round(x * 100, 6)).replace("-", "−") if abs(x) > 1e-9 else "0")
    )
    axis.grid(color=RULE)
    label(axis, text)


def fit_rates(ax: Axes, rates: Sequence[float | None]) -> None:
    """Frame these rates, in a span wide enough that noise does not look like a cliff."""
    known = [rate for rate in rates if rate is not None] or [0, 1]
    low, high = max(min(known), 0), max(known)
    margin = max(0.12 * (high - low), (0.12 - (high - low)) / 2)
    ax.set_ylim(max(low - margin, -margin / 3), min(high + margin, 1 + margin / 3))
    as_percent(ax.yaxis, "Pass rate")


def name_rows(ax: Axes, names: Sequence[object], text: str) -> None:
    """Label rows 0, 1, … from the top down."""
    most = min(36, int(4.4 * inches_wide(ax)))
    ax.set_yticks(range(len(names)), [shortened(str(name), most) for name in names], parse_math=False)
    ax.set_ylim(max(len(names), 1) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    label(ax.yaxis, text)


def date_ticks(ax: Axes, times: Sequence[datetime], *, padded: bool = True) -> None:
    """Label places 0, 1, …: nights are evenly spaced, since `baseline` records many in a minute."""
    moments = [time.astimezone(UTC) for time in times]
    form, zone = "%b %d" if len({moment.year for moment in moments}) == 1 else "%Y-%m-%d", "UTC"
    if len({moment.date() for moment in moments}) == 1:
        form, zone = "%H:%M", f"{moments[0]:%b %d}, UTC"
    room = int(inches_wide(ax) * (1 if padded else 0.8)) - 1
    places = range(len(moments) - 1, -1, -max(1, ceil(len(moments) / max(2, room))))[::-1]
    ax.set_xticks(places, [moments[place].strftime(form) for place in places])
    margin = max(0.7, len(moments) / 30) if padded else 0.5
    ax.set_xlim(-margin, max(len(moments), 1) - 1 + margin)
    label(ax.xaxis, f"Runs in order ({zone})")


def legend_below(ax: Axes) -> None:
    """Under the x label, where it covers no data and leaves room for a title."""
    if labels := ax.get_legend_handles_labels()[1]:
        columns = max(1, int(inches_wide(ax) / (0.5 + 0.062 * max(map(len, labels)))))
        below = ax.transAxes + ScaledTranslation(0, -0.5, ax.figure.dpi_scale_trans)
        legend = ax.legend(loc="upper right", bbox_to_anchor=(1, 0), bbox_transform=below, ncols=columns)
        for text in legend.get_texts():
            text.set_parse_math(False)


def shortened(name: str, most: int) -> str:
    """Long ids tend to differ at one end or the other, so the middle goes."""
    plain = one_line(name)
    return plain if len(plain) <= most else f"{plain[: most // 2]}…{plain[1 - most // 2 :]}"
