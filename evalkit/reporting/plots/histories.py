"""Charts of a whole history."""

from math import nan

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import PercentFormatter

from evalkit.analysis.reviews import HistoryReview
from evalkit.core.history import Night
from evalkit.reporting.plots import style, timeline
from evalkit.reporting.selection import heat_map_cells
from evalkit.reporting.summaries.layout import signed

HISTORY_HEIGHT, DRIFT_HEIGHT, HEAT_ROW = 4.0, 3.0, 0.19

_BOUNDARIES = {"snapshot": ("New snapshot", "-", style.PURPLE), "restart": ("Restart", "-.", style.GREEN)}
_SHADES = LinearSegmentedColormap.from_list("rate", ["#4a1f00", style.VERMILION, "#f6c9a6", "#eef3f7"])


def history_chart(review: HistoryReview, ax: Axes | None = None) -> Axes:
    """Every night with its limits, and the snapshot changes, restarts, exclusions and outages."""
    ax = style.prepared(ax, HISTORY_HEIGHT)
    nights = review.nights
    excluded = {exclusion.identity for exclusion in review.history.exclusions}
    looks = [_look(night, review, excluded=night.identity in excluded) for night in nights]
    rates = [night.rate for night in nights]
    timeline.mark_nights(ax, rates, looks, joined=[look in ("pass", "fail") for look in looks])
    limits = [night.baseline.lower_limit if night.baseline else None for night in nights]
    floors = [night.thresholds.floor for night in nights]
    _draw_steps(ax, limits, label="Lower limit", color=style.BLUE, linestyle="--")
    _draw_steps(ax, floors, label="Floor", color=style.INK, linestyle=":")
    _draw_boundaries(ax, review)
    timeline.fit_rates(ax, [*rates, *limits, *floors])
    timeline.date_ticks(ax, [night.time for night in nights])
    style.legend_below(ax)
    return ax


def drift(review: HistoryReview, ax: Axes | None = None) -> Axes:
    """The tracked nights' rates over today's cases, and their trend."""
    ax = style.prepared(ax, DRIFT_HEIGHT)
    timeline.mark_nights(ax, review.rates, ["tracked"] * len(review.rates))
    if trend := review.drift:
        place = {night.identity: at for at, night in enumerate(review.tracked)}
        colour = style.VERMILION if trend.flagged else style.INK
        places = [place[night.identity] for night in trend.nights]
        ax.plot(
            places,
            trend.fitted,
            color=colour,
            linewidth=2,
            label=f"Trend, {signed(trend.change)} points",
            zorder=4,
        )
    timeline.fit_rates(ax, [*review.rates, *(trend.fitted if trend else ())])
    timeline.date_ticks(ax, [night.time for night in review.tracked])
    style.legend_below(ax)
    return ax


def heat_map(review: HistoryReview, ax: Axes | None = None) -> Axes:
    """Each case's rate on each night: the newest 90 nights, and the 50 cases that vary most."""
    cells = heat_map_cells(review)
    ax = style.prepared(ax, style.rows_height(len(cells.cases), HEAT_ROW))
    if cells.cases:
        # Hatching shows through where a case has no rate.
        ax.patch.set(hatch="////", edgecolor="#aab2bb")
        rates = np.array(cells.rates, dtype=float)
        image = ax.imshow(rates, cmap=_SHADES, vmin=0, vmax=1, aspect="auto", interpolation="none")
        ax.hlines(np.arange(0.5, len(rates) - 1), -0.5, len(cells.nights) - 0.5, color="white", linewidth=1)
        shrink = min(1.0, 4 / style.inches_wide(ax))
        scale = ax.figure.colorbar(
            image, ax=ax, location="top", pad=0.01, fraction=0.06, aspect=30, shrink=shrink
        )
        scale.set_ticks([0, 0.5, 1])
        scale.ax.xaxis.set_major_formatter(PercentFormatter(1))
        scale.ax.tick_params(labelsize=style.TEXT_SIZE)
        style.label(scale.ax.xaxis, "Pass rate")
    style.name_rows(ax, cells.cases, "Case")
    timeline.date_ticks(ax, [night.time for night in cells.nights], padded=False)
    return ax


def _look(night: Night, review: HistoryReview, *, excluded: bool) -> str:
    if excluded:
        return "excluded"
    if night.verdict == "pass" and night.model != review.model:
        return "other model"
    return "outage" if night.verdict != "fail" and not night.conclusive else night.verdict


def _draw_steps(ax: Axes, levels: list[float | None], **look: str) -> None:
    if any(level is not None for level in levels):
        places = [at + side for at in range(len(levels)) for side in (-0.5, 0.5)]
        heights = [nan if level is None else level for level in levels for _ in range(2)]
        ax.plot(places, heights, linewidth=1.2)[0].set(**look)


def _draw_boundaries(ax: Axes, review: HistoryReview) -> None:
    place = {night.identity: at for at, night in enumerate(review.nights)}
    for what, (text, dashes, colour) in _BOUNDARIES.items():
        events = [event for event in review.events if event.what == what]
        if places := [(place[e.night.identity] if e.night else len(place)) - 0.5 for e in events]:
            lines = ax.vlines(places, 0, 1, label=text, transform=ax.get_xaxis_transform())
            lines.set(color=colour, linestyle=dashes, linewidth=1.6)
