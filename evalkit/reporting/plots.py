"""The reports' plots. Each draws on the Axes that it is given, or on a new one, and returns it.

Those that take a frame draw whatever rows they are handed. The others choose their own.
"""

from collections.abc import Sequence
from functools import partial
from itertools import cycle
from math import nan
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import MaxNLocator, PercentFormatter

from evalkit.analysis.comparisons import Comparison
from evalkit.analysis.findings import gaps_frame
from evalkit.analysis.frames import cases_frame, nights_frame
from evalkit.analysis.reviews import HistoryReview
from evalkit.core.plaintext import count, listing, percent, signed
from evalkit.gating.verdicts import Verdict
from evalkit.reporting import charts
from evalkit.reporting.charts import AMBER, BLUE, GREEN, GREY, INK, PURPLE, VERMILION

_DOT: dict[str, Any] = {"marker": "o", "color": BLUE, "markersize": 6}
_HOLLOW: dict[str, Any] = _DOT | {"color": GREY, "markerfacecolor": "white"}
_TRIANGLE: dict[str, Any] = {"marker": "^", "color": AMBER, "markersize": 8, "markeredgecolor": INK}
_NIGHTS = {
    "pass": ("Passed night", _DOT),
    "tracked": ("Night", _DOT),
    "not judged": ("Recorded, not judged", _HOLLOW),
    "other model": ("Another model", _DOT | {"color": GREY}),
    "aside": ("Not held against", _HOLLOW),
    "fail": ("Failed night", {"marker": "X", "color": VERMILION, "markersize": 9, "markeredgewidth": 0}),
    "inconclusive": ("Inconclusive night", _TRIANGLE),
    "outage": ("Outage or unfinished", _TRIANGLE),
    "errors": ("Cases that only err", _TRIANGLE),
    "partial": ("Too few cases", _TRIANGLE),
    "excluded": ("Excluded", _HOLLOW | {"marker": "s", "markersize": 7}),
}
_VERDICTS = {"worse": ("<", VERMILION), "undecided": ("o", GREY), "better": (">", BLUE)}
_BOUNDARIES = {
    "snapshot": ("New snapshot", "-", PURPLE),
    "grader": ("New grader", "--", PURPLE),
    "restart": ("Restart", "-.", GREEN),
    "acceptance": ("Accepted", ":", GREEN),
}
_SHADES = LinearSegmentedColormap.from_list("rate", ["#4a1f00", VERMILION, "#f6c9a6", "#eef3f7"])


def before_after(rates: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """A row for each name in the index, with a line from the first column's rate to the second's."""
    before, after = (charts.shortened(str(name), 40) for name in rates.columns)
    starts, ends = rates.to_numpy(dtype=float).T
    said = [f"{n} from {percent(a)} to {percent(b)}" for n, a, b in rates.dropna().itertuples()]
    ax = charts.prepared(ax, charts.rows_height(len(rates)), f"Chart of pass rates: {listing(said, 10)}.")
    rows = np.arange(len(rates))
    if len(rates):
        ax.hlines(rows, starts, ends, color=GREY, linewidth=1.2)
        ax.plot(starts, rows, linestyle="", label=before, **_HOLLOW)
    for word, verdict, moved in (("lower", "worse", ends < starts), ("higher", "better", ends > starts)):
        if moved.any():
            marker, colour = _VERDICTS[verdict]
            ax.plot(ends[moved], rows[moved], marker, color=colour, markersize=8, label=f"{after}, {word}")
    ax.set_xlim(-0.04, 1.04)
    charts.as_percent(ax.xaxis, "Pass rate")
    charts.name_rows(ax, list(rates.index), str(rates.index.name or "").capitalize())
    charts.legend_below(ax)
    return ax


def intervals(gaps: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """A forest plot of `difference`, `low`, `high` and `verdict`, with a row for each name in the index."""
    said = [f"{row.Index} {signed(row.difference)} ({row.verdict})" for row in _rows(gaps)]
    ax = charts.prepared(ax, charts.rows_height(len(gaps)), f"Forest plot, in points: {listing(said)}.")
    for verdict, (marker, colour) in _VERDICTS.items():
        if len(rows := np.flatnonzero(gaps["verdict"] == verdict)):
            own = gaps.iloc[rows]
            ax.hlines(rows, own["low"], own["high"], color=colour, linewidth=2)
            ax.plot(own["difference"], rows, marker, color=colour, markersize=8, label=verdict.capitalize())
    if len(gaps):
        ax.axvline(0, color=INK, linewidth=1)
    charts.name_rows(ax, list(gaps.index), str(gaps.index.name or "").capitalize())
    charts.as_percent(ax.xaxis, "Change in the pass rate, in points", "{:+zg}")
    charts.legend_below(ax)
    return ax


def waterfall(differences: "pd.Series[float]", ax: Axes | None = None) -> Axes:
    """Each case's change of rate, from the largest fall to the largest rise."""
    changes = differences.dropna().sort_values().to_numpy()
    falls, rises = changes[changes < 0], changes[changes > 0]
    said = f"Chart of the change in {count(len(changes), 'case')}: {len(falls):,} fell, {len(rises):,} rose."
    ax = charts.prepared(ax, 2.7, said)
    first_rise = len(changes) - len(rises)
    for text, moved, start, colour in (("Fell", falls, 0, VERMILION), ("Rose", rises, first_rise, BLUE)):
        if len(moved):
            # One step for each distinct change keeps the drawing small, however many the cases.
            steps, widths = np.unique(moved, return_counts=True)
            edges = start + np.r_[0, widths.cumsum()]
            ax.stairs(steps, edges, fill=True, color=colour, label=f"{text}: {len(moved):,}")
    if len(changes):
        ax.axhline(0, color=INK, linewidth=1, label=f"Same: {first_rise - len(falls):,}")
        reach = max(0.1, -changes[0], changes[-1]) * 1.08
        ax.set(xlim=(0, len(changes)), ylim=(-reach, reach))
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
    charts.label(ax.xaxis, "Cases, the largest fall first")
    charts.as_percent(ax.yaxis, "Change, in points", "{:+zg}")
    charts.legend_below(ax)
    return ax


def grid(rates: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """A heat map of rates, with a row for each name in the index and a column for each time."""
    said = f"Heat map of the pass rates of {count(len(rates), 'case')} over {count(rates.shape[1], 'night')}."
    ax = charts.prepared(ax, charts.rows_height(len(rates), 0.19), said)
    if rates.notna().any(axis=None):
        ax.patch.set(hatch="////", edgecolor="#aab2bb")  # it shows through where there is no rate
        image = ax.imshow(
            rates.astype(float), cmap=_SHADES, vmin=0, vmax=1, aspect="auto", interpolation="none"
        )
        ax.hlines(np.arange(0.5, len(rates) - 1), -0.5, rates.shape[1] - 0.5, color="white", linewidth=1)
        size = {"pad": 0.01, "fraction": 0.06, "aspect": 30, "shrink": min(1, 4 / charts.inches_wide(ax))}
        scale = ax.figure.colorbar(image, ax=ax, location="top", ticks=[0, 0.5, 1], **size)  # type: ignore[arg-type]
        scale.ax.xaxis.set_major_formatter(PercentFormatter(1))
        charts.label(scale.ax.xaxis, "Pass rate")
    charts.name_rows(ax, list(rates.index), str(rates.index.name or "").capitalize())
    charts.date_ticks(ax, list(pd.to_datetime(rates.columns, utc=True)), padded=False)
    return ax


def by_night(means: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """A panel for each of the first eight columns, such as scores or costs, over the times in the index."""
    known = means.dropna(axis="columns", how="all").dropna(how="all").iloc[:, :8]
    names = [str(name).removeprefix("scores.") for name in known]
    panels = charts.panels(ax, len(names), 2.1, f"Chart of {listing(names)} by night.")
    for panel, name, (_, values) in zip(panels, names, known.items(), strict=False):
        panel.plot(values.to_numpy(dtype=float), "o-", color=BLUE, markersize=min(5, 2 + 60 / len(known)))
        middle, span = (values.max() + values.min()) / 2, values.max() - values.min()
        reach = max(0.65 * span, 0.06 * abs(middle)) or 1  # so that noise does not look like a cliff
        panel.set_ylim(middle - reach, middle + reach)
        panel.grid(axis="y", color=charts.RULE)
        panel.ticklabel_format(axis="y", useOffset=False)
        charts.label(panel.yaxis, charts.shortened(name, 24))
        charts.date_ticks(panel, list(known.index))
    return panels[0]


def tradeoff(models: pd.DataFrame, ax: Axes | None = None, *, score: str | None = None) -> Axes:
    """Rows of `candidates_frame`: quality against cost and against latency. `score` names the quality.

    A model's line is the interval of its gap from the control, whose own quality is the dashed line.
    """
    titles = {"cost": "Dollars a trial", "latency": "Seconds a trial"}
    known = [cost for cost in titles if models[cost].notna().any()]
    said = f"Chart of each model's {score or 'pass rate'} against {' and '.join(known)}."
    panels = charts.panels(ax, len(known), 3.4, said)
    for panel, cost in zip(panels, known, strict=False):
        for place, (row, marker) in enumerate(zip(_rows(models), cycle("osD^vP<>X*"))):
            x, control, name = getattr(row, cost), row.quality - row.gap, charts.shortened(row.model, 28)
            panel.vlines(x, control + row.gap_low, control + row.gap_high, color=f"C{place}", linewidth=1.5)
            panel.plot(x, row.quality, marker, color=f"C{place}", markersize=8, label=f" {name}")
            if row.verdict == "control":
                panel.axhline(row.quality, color=GREY, linestyle="--", linewidth=1)
        panel.set_xlim(0, 1.12 * models[cost].max() or 1)
        panel.xaxis.set_major_locator(MaxNLocator(5))
        panel.grid(color=charts.RULE)
        charts.label(panel.xaxis, titles[cost])
        (charts.label if score else charts.as_percent)(panel.yaxis, score or "Pass rate")
    charts.legend_below(panels[-1])
    return panels[0]


def drops(verdict: Verdict, ax: Axes | None = None) -> Axes:
    """The cases furthest below their own history: each one's usual rate, and its rate in this run."""
    rates = cases_frame(verdict).set_index("case").loc[[result.case for result in verdict.drops]]
    return before_after(rates[["baseline_rate", "rate"]].set_axis(["Its history", "This run"], axis=1), ax)


def largest_moves(comparison: Comparison, ax: Axes | None = None) -> Axes:
    """The ten cases that moved most: each one's rate on both sides."""
    moved = cases_frame(comparison).query("abs(difference) > 0").nsmallest(10, "priority").set_index("case")
    return before_after(
        moved[["rate_a", "rate_b"]].set_axis([comparison.a.name, comparison.b.name], axis=1), ax
    )


def forest(comparison: Comparison, ax: Axes | None = None) -> Axes:
    """The gap with its 95% interval: over all the cases, and for the 24 kinds that moved most."""
    gaps = gaps_frame(comparison).set_index("kind")
    kinds = gaps[1:].sort_values("difference", key=abs, ascending=False)
    telling = kinds.sort_values("verdict", key=lambda verdict: verdict == "undecided", kind="stable")[:24]
    return intervals(pd.concat([gaps[:1], telling.sort_values("difference")]), ax)


def movement(comparison: Comparison, ax: Axes | None = None) -> Axes:
    """Every shared case's change, from the largest fall to the largest rise."""
    return waterfall(cases_frame(comparison)["difference"], ax)


def heat_map(review: HistoryReview, ax: Axes | None = None) -> Axes:
    """Each case's rate on each night: the newest 90 nights, and the 50 cases that vary most."""
    counts = cases_frame(review).query("current")
    rates = counts.pivot_table(index="case", columns="time", values="rate", dropna=False).iloc[:, -90:]
    return grid(rates[rates.std(axis=1).fillna(0).rank(method="first", ascending=False) <= 50], ax)


def control_chart(verdict: Verdict, ax: Axes | None = None) -> Axes:
    """The nights before a run, their mean and lower limit, the floor, and the run itself."""
    nights = nights_frame(verdict)[:-1]
    band, rate, compared = verdict.baseline, verdict.rate, verdict.compared_rate
    lines = [("Mean", band.mean, GREY, "-"), ("Lower limit", band.lower_limit, BLUE, "--")] if band else []
    if verdict.base and verdict.base.rate is not None:
        lines.append(("The base", verdict.base.rate, GREEN, "-."))
    lines += [] if verdict.thresholds.floor is None else [("Floor", verdict.thresholds.floor, INK, ":")]
    said = listing([f"this run {percent(rate)}", *(f"{n.lower()} {percent(y)}" for n, y, _, _ in lines)])
    ax = charts.prepared(ax, 3.3, f"Control chart over {count(len(nights), 'earlier night')}: {said}.")
    if rate is None and nights["rate"].isna().all():
        return ax
    used = nights["in_baseline"] | bool(verdict.base)  # against a base, no night is set aside
    looks = nights["verdict"].replace("pass", "tracked").mask((nights["verdict"] == "pass") & ~used, "aside")
    own = nights["model"] == (verdict.baseline_model or verdict.run.model)
    _mark_nights(ax, nights["rate"], looks.where(own, "other model"), used & own)

    is_rate_sound = verdict.verdict == "fail" and {*verdict.reasons} <= {"score", "budget"}
    colour = _NIGHTS["pass" if is_rate_sound else verdict.verdict][1]["color"]
    mark = partial(ax.plot, len(nights), marker="D", markersize=9, ls="", markeredgecolor=INK, zorder=4)
    if rate is None:
        mark(0, color=colour, label="This run: no rate", transform=ax.get_xaxis_transform(), clip_on=False)
    elif compared is None or percent(compared) == percent(rate):
        mark(rate, color=colour, label=f"This run {percent(rate)}")
    else:  # cases with no history count for the floor and not for the band
        mark(compared, color=colour, label=f"This run, known cases {percent(compared)}")
        mark(rate, color="white", label=f"With its new cases {percent(rate)}")
    if band:
        ax.axhspan(band.lower_limit, band.mean, color=BLUE, alpha=0.07, linewidth=0)
    for name, level, colour, dashes in lines:
        ax.axhline(level, color=colour, linestyle=dashes, linewidth=1.3, label=f"{name} {percent(level)}")
    levels = [*nights["rate"].dropna(), rate, compared, *(level for _, level, _, _ in lines)]
    return _finish(ax, levels, [*nights["time"], verdict.run.time])


def history_chart(review: HistoryReview, ax: Axes | None = None) -> Axes:
    """Every night with its limits, and the events that bear on the history."""
    nights = nights_frame(review)
    verdicts, own = nights["shown"].astype(object), nights["model"] == review.model
    nights.loc[~own, ["lower_limit", "floor"]] = nan
    said = listing([f"{times:,} {verdict}" for verdict, times in verdicts.value_counts().items()])
    ax = charts.prepared(ax, 4, f"Control chart of the pass rate over {count(len(nights), 'night')}: {said}.")
    if nights["rate"].isna().all():
        return ax
    lost = {e.night.identity: e.what for e in review.events if e.night and e.what in _NIGHTS}
    looks = pd.Series([lost.get(night.identity) for night in review.nights], dtype=object).fillna(verdicts)
    looks = looks.mask(verdicts == "fail", "fail").mask(nights["excluded"], "excluded")
    looks = looks.where(own, "other model")
    _mark_nights(ax, nights["rate"], looks, looks.isin(["pass", "fail", "not judged"]))
    edges = (np.arange(len(nights))[:, None] + [-0.5, 0.5]).ravel()
    for name, colour, dashes in (("lower_limit", BLUE, "--"), ("floor", INK, ":")):
        if nights[name].notna().any():
            text = name.replace("_", " ").capitalize()
            ax.plot(edges, nights[name].repeat(2), dashes, color=colour, linewidth=1.2, label=text)
    place = {night.identity: at for at, night in enumerate(review.nights)}
    for what, (text, dashes, colour) in _BOUNDARIES.items():
        events = [event for event in review.events if event.what == what]
        if places := [(place[e.night.identity] if e.night else len(place)) - 0.5 for e in events]:
            lines = ax.vlines(places, 0, 1, label=text, transform=ax.get_xaxis_transform())
            lines.set(color=colour, linestyle=dashes, linewidth=1.6)
    levels = nights[["rate", "lower_limit", "floor"]].melt()["value"].dropna()
    return _finish(ax, list(levels), list(nights["time"]))


def drift(review: HistoryReview, ax: Axes | None = None) -> Axes:
    """The tracked nights' rates over today's cases, and their trend."""
    trend, rates = review.drift, review.rates
    slope = f", with a trend from {percent(trend.fitted[0])} to {percent(trend.fitted[-1])}" if trend else ""
    ax = charts.prepared(ax, 3, f"Chart of the pass rate by night{slope}.")
    _mark_nights(ax, rates, ["tracked"] * len(rates), [False] * len(rates))
    if trend:
        place = {night.identity: at for at, night in enumerate(review.tracked)}
        places, colour = [place[one.identity] for one in trend.nights], VERMILION if trend.flagged else INK
        ax.plot(
            places, trend.fitted, color=colour, lw=2, zorder=4, label=f"Trend, {signed(trend.change)} points"
        )
    return _finish(ax, [*rates, *(trend.fitted if trend else ())], [night.time for night in review.tracked])


def _mark_nights(ax: Axes, rates: Any, looks: Any, joined: Any) -> None:
    """Plot each night in its look, and a line through the `joined`. One with no rate sits on the axis."""
    heights = np.array([nan if rate is None else rate for rate in rates], dtype=float)
    rated = ~np.isnan(heights)
    if len(line := np.flatnonzero(rated & np.array(joined, dtype=bool))):
        ax.plot(line, heights[line], color=BLUE, linewidth=1, alpha=0.4)
    shrink = min(1.0, max(0.35, 9 * charts.inches_wide(ax) / max(len(heights), 1)))
    for look, (text, mark) in _NIGHTS.items():
        if len(places := np.flatnonzero(rated & (np.array(looks, dtype=object) == look))):
            size = mark["markersize"] * (shrink if mark["marker"] == "o" else max(shrink, 0.75))
            ax.plot(places, heights[places], label=text, linestyle="", **mark | {"markersize": size})
    if len(places := np.flatnonzero(~rated)):
        mark = _TRIANGLE | {"marker": "v", "transform": ax.get_xaxis_transform()}
        ax.plot(places, 0 * places, label="No rate", linestyle="", clip_on=False, zorder=3, **mark)


def _finish(ax: Axes, levels: Sequence[float | None], times: Sequence[Any]) -> Axes:
    charts.fit_rates(ax, levels)
    charts.date_ticks(ax, times)
    charts.legend_below(ax)
    return ax


def _rows(frame: pd.DataFrame) -> list[Any]:
    return list(frame.itertuples())
