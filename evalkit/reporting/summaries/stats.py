"""A run's measures, as a summary and as JSON."""

from typing import Any

from evalkit.core.moves import Measure
from evalkit.core.plaintext import count, listing, percent, rate_of
from evalkit.reporting.summaries.layout import Summary, Table, kind_name, rate_cell
from evalkit.reporting.summaries.records import as_json, picked
from evalkit.reporting.summaries.run import follow_up_counts, run_facts, run_json, run_title
from evalkit.results.measures import Stats, Usage

KINDS_SHOWN = 20


def stats_json(stats: Stats) -> dict[str, Any]:
    """As in the text, the counts are those behind the rate, and the follow-ups stand apart."""
    (run,) = stats.runs
    follow_ups = dict(zip(("passes", "fails", "errors"), follow_up_counts(run), strict=True))
    return run_json(run) | measures_json(stats) | {"follow_ups": follow_ups, "kinds": as_json(stats.kinds)}


def measures_json(stats: Stats) -> dict[str, Any]:
    scores = {name: picked(own, "mean interval cases off_range") for name, own in stats.scores.items()}
    measures = picked(stats, "passes fails errors rate failures interval pass_hat_k pass_at_k ungraded usage")
    return measures | {"scores": scores}


def stats_summary(stats: Stats) -> Summary:
    (run,) = stats.runs
    headline = "The run has scores alone, so there is no rate."
    step = "To judge this run, use `evalkit gate RUN`; to set it beside another, `evalkit compare A B`."
    if stats.interval:
        rate, (low, high) = rate_of(stats.rate, stats.passes, stats.graded), map(percent, stats.interval)
        headline = f"The rate is {rate}. On other cases like these, expect {low} to {high} (95% interval)."
    elif not any(own.cases for own in stats.scores.values()):
        headline, step = "No trial was graded, so there is no rate.", "Run it again."
    return Summary(
        title=run_title(run),
        facts=run_facts(run) | {"Ungraded": listing(stats.ungraded, most=4)} | _usage_facts(stats.usage),
        tables=(_scores(stats), _kinds(stats), _repeats(stats)),
        headline=headline,
        next_steps=(step,),
    )


def _usage_facts(usage: Usage) -> dict[str, str]:
    """Tokens, latency and cost in words, where they are known."""
    facts: dict[str, str] = {}
    if usage.metered:
        part = f" (from {usage.metered:,} of {count(usage.trials, 'trial')})" * (usage.metered < usage.trials)
        cached = usage.cached_tokens or None
        tokens = _spent({"in": usage.input_tokens, "of them cached": cached, "out": usage.output_tokens})
        facts |= {"Tokens": tokens + part, "Cost": "unknown: the config's `prices` lack this model"}
    if usage.cost is not None and usage.cost_per_trial is not None:
        facts["Cost"] = f"{_dollars(usage.cost)}, or {_dollars(usage.cost_per_trial * 1000)} per 1,000 trials"
    if usage.median_latency is not None:
        median, slow = map(Measure("latency").show, (usage.median_latency, usage.p95_latency))
        facts["Latency"] = f"median {median}, 95th percentile {slow}"
    if own := usage.reworded:
        counts = {"further trials": own.trials, "tokens in": own.input_tokens, "out": own.output_tokens}
        facts["Reworded"] = _spent(counts, own.cost)
    if judge := usage.judge:
        counts = {"grades": judge.grades, "tokens in": judge.input_tokens, "out": judge.output_tokens}
        facts["Judge"] = _spent(counts, judge.cost)
    return facts


def _spent(counts: dict[str, int | None], cost: float | None = None) -> str:
    known = [f"{number:,} {what}" for what, number in counts.items() if number is not None]
    return ", ".join(known if cost is None else [*known, _dollars(cost)])


def _dollars(cost: float) -> str:
    return f"${cost:.4f}" if 0 < cost < 0.1 else f"${cost:,.2f}"


def _scores(stats: Stats) -> Table:
    rows = [
        (
            own.measure.label,
            own.measure.show(own.mean),
            " to ".join(map(own.measure.show, own.interval or ())),
            f"{own.cases:,}",
            (own.measure.score.range_text if own.declared and own.measure.score else "not declared")
            + f" ({own.off_range:,} outside it, left out)" * bool(own.off_range),
        )
        for own in stats.scores.values()
    ]
    return Table(("score", "mean", "95% interval", "cases", "range"), rows, right=(1, 2, 3))


def _kinds(stats: Stats) -> Table:
    kinds = sorted(stats.kinds, key=lambda kind: kind.rate or 0)
    rows = [
        (kind_name(k.kind), f"{k.cases:,}", rate_cell(k.rate, k.passes, k.passes + k.fails), f"{k.errors:,}")
        for k in (kinds if len(kinds) > 1 and stats.graded else ())
    ]
    return Table(("kind", "cases", "rate", "errors"), rows, right=(1, 2, 3), most=KINDS_SHOWN)


def _repeats(stats: Stats) -> Table:
    most = len(stats.pass_hat_k)
    shown = [k for k in range(1, most + 1) if most <= 10 or k in (1, 2, 3, 5, 10, 20, 50, 100, most)]
    rows = [
        ("pass^k: all k pass", *(percent(stats.pass_hat_k[k - 1]) for k in shown)),
        ("pass@k: any passes", *(percent(stats.pass_at_k[k - 1]) for k in shown)),
        ("cases with k trials", *(f"{(stats.outcome.count >= k).sum():,}" for k in shown)),
    ]
    return Table(("k", *map(str, shown)), rows if most > 1 else (), right=range(1, len(shown) + 1))
