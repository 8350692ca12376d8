"""Tokens, latency and cost, for one run or for two sides."""

from collections.abc import Callable, Mapping

from evalkit.reporting.markup import Section, section
from evalkit.reporting.summaries.run import dollars, seconds
from evalkit.results.measures import Usage

_MEASURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "Input tokens": ("input_tokens", "{:,}".format),
    "Of those, cached": ("cached_tokens", "{:,}".format),
    "Output tokens": ("output_tokens", "{:,}".format),
    "Cost": ("cost", dollars),
    "Cost of 1,000 trials": ("cost_per_trial", lambda cost: dollars(cost * 1000)),
    "Latency, median": ("median_latency", seconds),
    "Latency, 95th percentile": ("p95_latency", seconds),
}


def usage_section(columns: Mapping[str, Usage], *, scripted: bool) -> Section:
    """A column for each heading, and a row for each measure that any column has."""
    rows = []
    for label, (field, in_words) in _MEASURES.items():
        figures = [getattr(used, field) for used in columns.values()]
        if any(figure is not None for figure in figures):
            rows.append((label, [None if figure is None else in_words(figure) for figure in figures]))
    if any(used.metered for used in columns.values()):
        metered = [f"{used.metered:,}/{used.trials:,}" for used in columns.values()]
        rows.insert(0, ("Trials that reported tokens", [*metered]))
    return section(
        "usage.html",
        "Cost and latency",
        headings=[f">{heading}" for heading in columns],
        rows=rows,
        scripted=scripted,
        unpriced=any(used.metered and used.cost is None for used in columns.values()),
    )
