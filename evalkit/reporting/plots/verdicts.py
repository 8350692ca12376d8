"""Charts of one run against its history."""

from functools import partial

from matplotlib.axes import Axes

from evalkit.core.plaintext import percent
from evalkit.gating.verdicts import Verdict
from evalkit.reporting.plots import style, timeline
from evalkit.reporting.plots.dumbbells import Pair, dumbbells
from evalkit.reporting.selection import ChartedNight, charted_nights

CONTROL_HEIGHT = 3.3


def control_chart(verdict: Verdict, ax: Axes | None = None) -> Axes:
    """The nights before a run, their mean and lower limit, the floor, and the run itself."""
    ax = style.prepared(ax, CONTROL_HEIGHT)
    charted = charted_nights(verdict)
    nights, rates = [point.night for point in charted], [point.rate for point in charted]
    joined = [point.in_baseline for point in charted]
    timeline.mark_nights(ax, rates, [_look(point) for point in charted], joined)
    own = _mark_run(ax, verdict, len(nights))
    limits = _draw_limits(ax, verdict)
    timeline.fit_rates(ax, [*rates, *own, *limits])
    timeline.date_ticks(ax, [*(night.time for night in nights), verdict.run.time])
    style.legend_below(ax)
    return ax


def drops(verdict: Verdict, ax: Axes | None = None) -> Axes:
    """The cases furthest below their own history: each one's usual rate, and its rate in this run."""
    pairs = [Pair(result.case, result.baseline_rate or 0, result.rate or 0) for result in verdict.drops]
    return dumbbells(pairs, ax, before="Its history", after="This run")


def _look(point: ChartedNight) -> str:
    return "aside" if point.night.verdict == "pass" and not point.in_baseline else point.night.verdict


def _mark_run(ax: Axes, verdict: Verdict, place: int) -> list[float | None]:
    """Cases with no history count for the floor and not for the band, so a run can have two rates."""
    colour = style.MARKS[verdict.verdict]["color"]
    mark = partial(ax.plot, marker="D", markersize=9, linestyle="", markeredgecolor=style.INK, zorder=4)
    rate, compared = verdict.rate, verdict.compared_rate
    if rate is None:
        on_axis = ax.get_xaxis_transform()
        mark(place, 0, color=colour, label="This run: no rate", transform=on_axis, clip_on=False)
    elif compared is None or percent(compared) == percent(rate):
        mark(place, rate, color=colour, label=f"This run {percent(rate)}")
    else:
        mark(place, compared, color=colour, label=f"This run, known cases {percent(compared)}")
        mark(place, rate, color="white", label=f"With its new cases {percent(rate)}")
    return [rate, compared]


def _draw_limits(ax: Axes, verdict: Verdict) -> list[float]:
    lines = []
    if band := verdict.baseline:
        lines.append(("Mean", band.mean, style.GREY, "-"))
        lines.append(("Lower limit", band.lower_limit, style.BLUE, "--"))
        ax.axhspan(band.lower_limit, band.mean, color=style.BLUE, alpha=0.07, linewidth=0)
    if verdict.thresholds.floor is not None:
        lines.append(("Floor", verdict.thresholds.floor, style.INK, ":"))
    for name, level, colour, dashes in lines:
        ax.axhline(level, color=colour, linestyle=dashes, linewidth=1.3, label=f"{name} {percent(level)}")
    return [level for _, level, _, _ in lines]
