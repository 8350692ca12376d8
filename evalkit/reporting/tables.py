"""Any frame as a table of a report. The columns of evalkit's own frames get their headings and units."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from itertools import compress
from math import floor, inf, log10
from numbers import Integral, Real
from typing import Any, TypeAlias

import pandas as pd
from pandas.api.types import is_integer_dtype

from evalkit.core.moves import Measure
from evalkit.core.plaintext import percent, signed
from evalkit.reporting.markup import Section, moment, part
from evalkit.reporting.summary import Column, table_of

Format = Callable[[Any], str]
Values: TypeAlias = "pd.Series[Any]"


def points(change: float) -> str:
    """A change of rate in percentage points: `+1.5`, `−20.0`."""
    return signed(change).replace("-", "−").replace("+0.0", "0.0")


def _strength(odds: float) -> str:
    """Evidence of a drop in words, at Jeffreys' steps."""
    word = "decisive" if odds >= 100 else "strong" if odds >= 10 else "some" if odds >= 3 else "little"
    return "none" if odds < 1 else f"{word} ({'over 1,000' if odds > 1000 else floor(odds)}×)"


_UNITS: dict[str, Format] = {
    **dict.fromkeys(("latency", "median_latency", "p95_latency"), Measure("latency").show),
    **dict.fromkeys(("cost", "cost_per_trial", "judge_cost"), Measure("cost").show),
    "evidence": _strength,
    "rise": "{:+z.0%}".format,
    "budget": "+{:.0%}".format,
}
_RATES = "rate rate_a rate_b rate_before rate_after baseline_rate share lower_limit floor pass^k pass@k"
_SHARES: dict[str, Format] = {
    **dict.fromkeys(_RATES.split(), percent),
    **dict.fromkeys(("difference", "low", "high"), points),
    "drop": lambda drop: points(-drop),
    "sd": lambda sd: f"{100 * sd:.1f}",
}
_FRACTIONS = {"baseline_passes": "baseline_trials"} | {
    f"passes{side}": f"graded{side}" for side in ("", "_a", "_b", "_before", "_after")
}
_HEADINGS = {
    **{name: f"{name}, points" for name in ("difference", "low", "high")},
    "drop": "change, points",
    "sd": "nightly sd, points",
    "rise": "change",
    "time": "time (UTC)",
    "evidence": "evidence of a drop",
    "baseline_rate": "usual rate",
    "baseline_mean": "usually",
    "in_baseline": "held against",
    "baseline_passes": "passed before",
}
_MARKS = {"critical", "collapsed", "flaky", "new", "accepted", "excluded", "always_to_never", "clear_rise"}


def table(
    frame: "pd.DataFrame | pd.Series[Any]",
    title: str = "",
    *,
    note: str = "",
    empty: str = "",
    headings: Mapping[str, str] | None = None,
    formats: Mapping[str, Format] | None = None,
    folded: bool = False,
    most: int | None = None,
) -> Section:
    """A table that a page lets its reader search, sort and filter. Whatever it holds is shown as text.

    A `case` column links to the cases, `passes` beside `graded` makes a fraction, `before` beside `after` has
    its differing words marked, and columns such as `critical` become marks. An empty column is left out.

    Args:
        title: Its heading, and its link in the page's menu.
        note: A sentence under the heading.
        empty: Shown in place of a table with no rows. Without it, such a table shows nothing.
        headings: By column, what to call it.
        formats: By column, a function from a value to its text.
        folded: Hide it until the reader opens it.
        most: Show only this many rows, and say how many there are.
    """
    flat = _flattened(frame.iloc[:most])
    columns = [
        column._replace(heading=(headings or {}).get(column.name, column.heading))
        for column in _columns(flat, formats or {})
    ]
    if flat.empty or not columns:
        return Section(part("sentence", empty) if empty else "", title)
    return Section(table_of(columns, len(frame), note, folded=folded), title)


def _flattened(frame: "pd.DataFrame | pd.Series[Any]") -> pd.DataFrame:
    """With plain names for its columns, and its index among them unless that only numbers the rows."""
    flat = frame.to_frame(frame.name or "value") if isinstance(frame, pd.Series) else frame
    names = [" ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name) for name in flat]
    flat = flat.set_axis(names, axis="columns")
    if flat.index.names == [None] and is_integer_dtype(flat.index):
        return flat
    levels = ["" if name is None else str(name) for name in flat.index.names]
    return flat.reset_index(names=levels, allow_duplicates=True)


def _columns(flat: pd.DataFrame, formats: Mapping[str, Format]) -> Iterator[Column]:
    once = flat.loc[:, ~flat.columns.duplicated(keep=False)]
    counts = set(once.select_dtypes("integer").dropna(axis="columns"))
    fractions = {passes: graded for passes, graded in _FRACTIONS.items() if {passes, graded} <= counts}
    marks = [name for name in once if name in _MARKS and once[name].dtype == bool]
    edit = {"before", "after"} if {"before", "after"} <= {*flat} else ()  # one is empty beside a deletion
    for label, values in flat.items():
        is_filled = label in edit or any(map(str, values.dropna()))
        if (name := str(label)) in fractions and (graded := flat[fractions[name]]).any():
            texts = (f"{p:,}/{n:,}" if n else "" for p, n in zip(values, graded, strict=True))
            yield Column(name, _heading(name, is_ours=True).replace("passes", "passed"), texts, numeric=True)
        elif name in marks[:1] and flat[marks].any(axis=None):
            yield Column("marks", "marks", (" ".join(compress(marks, on)) for on in flat[marks].to_numpy()))
        elif name not in (*marks, *fractions, *fractions.values()) and is_filled:
            alike = [own for other, own in flat.items() if _family(str(other)) == _family(name)]
            yield _column(name, values, formats.get(name), [own for own in alike if own.dtype.kind == "f"])


def _family(name: str) -> str:
    """Columns that are read beside each other get the same decimals."""
    return re.sub(r"^baseline_|_[ab]\b|(?<=^gap)_(low|high)$", "", name)


def _column(name: str, values: Values, given: Format | None, alike: list[Values]) -> Column:
    kind, unit = values.dtype.kind, None
    if kind == "f":
        # A user's own column may share a name with one of ours: a count is no rate, and neither is 75.0.
        unit = _UNITS.get(name) or (_SHARES.get(name) if values.abs().max() <= 2 else None)
    show = given or unit or (_aligned(pd.concat(alike)) if kind == "f" else _plain)
    texts = ("" if missing else show(value) for value, missing in zip(values, values.isna(), strict=True))
    return Column(name, _heading(name, is_ours=bool(unit) or kind == "M"), texts, numeric=kind in "iuf")


def _heading(name: str, *, is_ours: bool) -> str:
    """`tone` for `scores.tone`. Only our own columns lose their underscores: another may name a model."""
    family, _, own = name.partition(".")
    if own and family in ("scores", "baseline_scores", "metadata"):
        return f"{own} before" if family == "baseline_scores" else own
    if is_ours or re.fullmatch(r"\w+_(tokens|mean|share)|gap_(low|high)|in_baseline", name):
        return _HEADINGS.get(name, name.replace("_", " "))
    return name


def _aligned(values: Values) -> Format:
    """The decimals that give the largest value three digits, unless they would hide the smaller ones."""
    sizes = values[(values != 0) & (values.abs() < inf)].abs()
    small = sizes.quantile(0.2, interpolation="lower")
    if sizes.empty or (sizes % 1 == 0).all() or small < sizes.max() / 100 or sizes.max() < 1e-6:
        return _plain
    return f"{{:z,.{max(0, 2 - floor(log10(sizes.max())))}f}}".format


def _plain(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{int(value):,}" if abs(int(value)) >= 10_000 else str(value)
    if isinstance(value, Real):
        return f"{value:,.0f}" if abs(float(value)) >= 1000 else f"{value:.4g}"
    if isinstance(value, datetime):
        return moment(value)
    if isinstance(value, list | tuple):
        return ", ".join(map(_plain, value))
    return json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, dict) else str(value)
