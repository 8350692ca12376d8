"""What the charts over nights share: an axis of nights, and a mark for each."""

from collections.abc import Sequence
from datetime import UTC, datetime
from math import ceil

from matplotlib.axes import Axes

from evalkit.reporting.plots import style

_LOOKS = {
    "pass": ("Passed night", style.MARKS["pass"]),
    "tracked": ("Night", style.MARKS["pass"]),
    "other model": ("Other model, passed", style.MARKS["pass"] | {"color": style.GREY}),
    "aside": ("Not in the baseline", style.MARKS["aside"]),
    "fail": ("Failed night", style.MARKS["fail"]),
    "inconclusive": ("Inconclusive night", style.MARKS["inconclusive"]),
    "outage": ("Outage or unfinished", style.MARKS["inconclusive"]),
    "excluded": ("Excluded", style.MARKS["aside"] | {"marker": "s", "markersize": 7}),
}
_ORDINARY = ("pass", "tracked", "other model", "aside")


def date_ticks(ax: Axes, times: Sequence[datetime], *, padded: bool = True) -> None:
    """Label places 0, 1, …: nights are evenly spaced, since `baseline` records many in a minute."""
    moments = [time.astimezone(UTC) for time in times]
    form, zone = "%b %d" if len({moment.year for moment in moments}) == 1 else "%Y-%m-%d", "UTC"
    if len({moment.date() for moment in moments}) == 1:
        form, zone = "%H:%M", f"{moments[0]:%b %d}, UTC"
    room = int(style.inches_wide(ax) * (1 if padded else 0.8)) - 1
    places = range(len(moments) - 1, -1, -max(1, ceil(len(moments) / max(2, room))))[::-1]
    ax.set_xticks(places, [moments[place].strftime(form) for place in places])
    margin = max(0.7, len(moments) / 30) if padded else 0.5
    ax.set_xlim(-margin, max(len(moments), 1) - 1 + margin)
    style.label(ax.xaxis, f"Runs in order ({zone})")


def mark_nights(
    ax: Axes, rates: Sequence[float | None], looks: Sequence[str], joined: Sequence[bool] = ()
) -> None:
    """Plot each night in its look, and a line through the `joined`. One with no rate sits on the axis."""
    if line := [(at, rates[at]) for at, join in enumerate(joined) if join and rates[at] is not None]:
        ax.plot(*zip(*line, strict=True), color=style.BLUE, linewidth=1, alpha=0.4)
    shrink = min(1.0, max(0.35, 9 * style.inches_wide(ax) / max(len(rates), 1)))
    for look, (text, mark) in _LOOKS.items():
        if points := [(at, rate) for at, rate in enumerate(rates) if looks[at] == look and rate is not None]:
            size = mark["markersize"] * (shrink if look in _ORDINARY else max(shrink, 0.75))
            ax.plot(*zip(*points, strict=True), label=text, linestyle="", **mark | {"markersize": size})
    if unrated := [at for at, rate in enumerate(rates) if rate is None]:
        mark = style.MARKS["inconclusive"] | {"marker": "v", "transform": ax.get_xaxis_transform()}
        ax.plot(unrated, [0] * len(unrated), label="No rate", linestyle="", clip_on=False, zorder=3, **mark)


def fit_rates(ax: Axes, rates: Sequence[float | None]) -> None:
    """Frame these rates, in a span wide enough that noise does not look like a cliff."""
    known = [rate for rate in rates if rate is not None] or [0, 1]
    low, high = max(min(known), 0), max(known)
    margin = max(0.12 * (high - low), (0.12 - (high - low)) / 2)
    ax.set_ylim(max(low - margin, -margin / 3), min(high + margin, 1 + margin / 3))
    style.as_rates(ax.yaxis)
