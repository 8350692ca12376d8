"""Any frame as a table of a report. The columns of evalkit's own frames get their headings and units."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from math import floor, inf, log10
from numbers import Integral, Real
from typing import Any, NamedTuple

import pandas as pd
from markupsafe import Markup
from pandas.api.types import is_bool_dtype, is_integer_dtype, is_numeric_dtype, is_string_dtype

from evalkit.core.plaintext import percent
from evalkit.reporting.diffs import Span, compared
from evalkit.reporting.markup import Section, moment, part, visible, within_budget
from evalkit.reporting.summaries.layout import signed
from evalkit.reporting.summaries.run import dollars, seconds
from evalkit.reporting.summaries.scores import cost_value

Format = Callable[[Any], str]

_BUDGET_BYTES = 3_500_000


def points(change: float) -> str:
    """A change of rate in percentage points: `+1.5`, `−20.0`."""
    return signed(change).replace("-", "−").replace("+0.0", "0.0")


def strength(bayes_factor: float) -> str:
    """Evidence of a drop in words, at Jeffreys' steps."""
    steps = ((100, "decisive"), (10, "strong"), (3, "some"))
    return next((word for least, word in steps if bayes_factor >= least), "little")


def _dollars(cost: float) -> str:
    return cost_value("cost", cost) if cost < 1 else dollars(cost)


_UNBOUNDED: dict[str, tuple[str, Format]] = {
    **{name: (name.replace("_", " "), seconds) for name in ("latency", "median_latency", "p95_latency")},
    **{name: (name.replace("_", " "), _dollars) for name in ("cost", "cost_per_trial", "judge_cost")},
    "evidence": ("evidence of a drop", strength),
    "rise": ("change", lambda share: f"{share:+z.0%}".replace("-", "−")),
    "budget": ("budget", "+{:.0%}".format),
    "time": ("time (UTC)", moment),
}
_RATES = "rate rate_a rate_b rate_before rate_after base_rate share lower_limit floor pass^k pass@k"
_KNOWN: dict[str, tuple[str, Format]] = _UNBOUNDED | {
    **{name: (name.replace("_", " "), percent) for name in _RATES.split()},
    **{name: (f"{name}, points", points) for name in ("difference", "low", "high")},
    "baseline_rate": ("usual rate", percent),
    "drop": ("change, points", lambda drop: points(-drop)),
    "sd": ("nightly sd, points", lambda sd: f"{100 * sd:.1f}"),
}
_FRACTIONS = {
    "passes": ("graded", "passed"),
    "baseline_passes": ("baseline_trials", "passed before"),
    **{f"passes_{side}": (f"graded_{side}", f"passed {side}") for side in ("a", "b", "before", "after")},
}
_HEADINGS = {"baseline_mean": "usually", "in_baseline": "held against"}
_MARKS = {"critical", "collapsed", "flaky", "new", "accepted", "excluded", "always_to_never", "clear_rise"}
_STATUSES = {"status", "moved", "verdict", "outcome"}
_FILTERS = {*_STATUSES, "kind", "scope", "model", "measure", "why", "label", "judge", "score"}


class Column(NamedTuple):
    heading: str
    cells: Iterator[Markup]
    numeric: bool = False
    filter: bool = False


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
    if flat.empty:
        return Section(part("sentence", empty) if empty else "", title)
    columns = list(_columns(flat, headings or {}, formats or {}))
    lines = (Markup("".join(cells)) for cells in zip(*(column.cells for column in columns), strict=True))
    rows = within_budget(lines, _BUDGET_BYTES)
    return Section(part("table", columns, rows, len(frame), note, folded), title)


def _flattened(frame: "pd.DataFrame | pd.Series[Any]") -> pd.DataFrame:
    """With plain names for its columns, and its index among them unless that only numbers the rows."""
    flat = frame.to_frame(frame.name or "value") if isinstance(frame, pd.Series) else frame
    names = [" ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name) for name in flat]
    flat = flat.set_axis(names, axis="columns")
    if flat.index.names == [None] and is_integer_dtype(flat.index):
        return flat
    levels = ["" if name is None else str(name) for name in flat.index.names]
    return flat.reset_index(names=levels, allow_duplicates=True)


def _columns(
    flat: pd.DataFrame, headings: Mapping[str, str], formats: Mapping[str, Format]
) -> Iterator[Column]:
    once = {name for name in flat if list(flat).count(name) == 1}
    counts = {name for name in once if is_integer_dtype(flat[name]) and not flat[name].hasnans}
    fractions = {name: pair for name, pair in _FRACTIONS.items() if {name, pair[0]} <= counts}
    marks = [name for name in flat if name in _MARKS & once and flat[name].dtype == bool]
    used = {*marks, *(graded for graded, _ in fractions.values())}
    columns = [(str(name), values) for name, values in flat.items()]
    alike: dict[str, list[pd.Series[Any]]] = defaultdict(list)
    for name, values in columns:
        alike[_family(name)] += [values] * (values.dtype.kind == "f")
    texts = [
        flat[name] for name in ("before", "after") if name in once and is_string_dtype(flat[name].dropna())
    ]
    edits = (
        list(map(compared, *(own.astype("string").fillna("") for own in texts))) if len(texts) == 2 else []
    )
    for name, values in columns:
        if edits and name in ("before", "after"):
            yield Column(
                headings.get(name, name), iter([_text_cell(edit[name == "after"]) for edit in edits])
            )
        elif name in fractions and flat[graded := fractions[name][0]].any():
            yield Column(headings.get(name, fractions[name][1]), map(_fraction, values, flat[graded]), True)
        elif marks and name == marks[0] and flat[marks].any(axis=None):
            named = (
                [mark for mark, on in zip(marks, row, strict=True) if on] for row in flat[marks].to_numpy()
            )
            yield Column("marks", (Markup("<td>%s") % part("tags", row) for row in named), filter=True)
        elif name not in used and name not in fractions and _has_values(name, values):
            yield _column(name, values, headings.get(name), formats.get(name), alike[_family(name)])


def _family(name: str) -> str:
    """Columns that are read beside each other get the same decimals."""
    return re.sub(r"^baseline_|_[ab]\b|(?<=^gap)_(low|high)$", "", name)


def _has_values(name: str, values: "pd.Series[Any]") -> bool:
    return bool(values.notna().any()) and not (
        name in ("kind", "input", "reasons", "moved") and set(values) == {""}
    )


def _column(
    name: str,
    values: "pd.Series[Any]",
    heading: str | None,
    format: Format | None,
    alike: "list[pd.Series[Any]]",
) -> Column:
    numeric = is_numeric_dtype(values) and not is_bool_dtype(values)
    falls = name == "drop" and _is_known(name, values)  # shown, and so sorted, as a change
    if _is_known(name, values):
        heading, format = heading or _KNOWN[name][0], format or _KNOWN[name][1]
    elif values.dtype.kind == "f":
        format = format or _aligned(pd.concat(alike))
    elif numeric and name.endswith(("trials", "_tokens")):
        format = format or "{:,}".format

    def cell(value: Any, missing: bool) -> Markup:
        if missing:
            return Markup("<td class=n>–" if numeric else "<td>–")
        text: str = visible((format or _plain)(value))
        if numeric:
            return Markup('<td class=n data-v="{:.6g}">{}').format(-value if falls else value, text)
        if name == "case" or name in _STATUSES:
            return Markup("<td>%s") % part("link" if name == "case" else "status", str(value))
        return _text_cell([("", text)])

    filtered = not numeric and (name in _FILTERS or name.startswith("metadata."))
    return Column(heading or _heading(name), map(cell, values, values.isna()), numeric, filtered)


def _text_cell(spans: list[Span]) -> Markup:
    is_long = sum(len(text) for _, text in spans) > 40
    return Markup("<td class=long>%s" if is_long else "<td>%s") % part("marked", spans or [("", "–")])


def _heading(name: str) -> str:
    """`tone` for `scores.tone`. Only our own columns lose their underscores: another may name a model."""
    family, _, own = name.partition(".")
    if own and family in ("scores", "baseline_scores", "metadata"):
        return f"{own} before" if family == "baseline_scores" else own
    ours = re.fullmatch(r"\w+_(tokens|mean|share)|gap_(low|high)", name)
    return _HEADINGS.get(name, name.replace("_", " ") if ours else name)


def _is_known(name: str, values: "pd.Series[Any]") -> bool:
    """A user's own column may share a name with one of ours: a count is no rate, and neither is 75.0."""
    if name not in _KNOWN or values.dtype.kind != ("M" if name == "time" else "f"):
        return False
    return name in _UNBOUNDED or bool(values.abs().max() <= 2)


def _aligned(values: "pd.Series[Any]") -> Format:
    """The decimals that give the largest value three digits, unless they would hide the smaller ones."""
    sizes = values[(values != 0) & (values.abs() < inf)].abs()
    small = sizes.quantile(0.2, interpolation="lower")
    if sizes.empty or (sizes % 1 == 0).all() or small < sizes.max() / 100 or sizes.max() < 1e-6:
        return _plain
    return f"{{:z,.{max(0, 2 - floor(log10(sizes.max())))}f}}".format


def _fraction(passes: int, graded: int) -> Markup:
    if not graded:
        return Markup("<td class=n>–")
    return Markup(f'<td class=n data-v="{passes / graded:.4g}">{passes:,}/{graded:,}')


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
