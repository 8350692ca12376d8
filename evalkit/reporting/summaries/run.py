"""A run's counts and measures, as text and as JSON."""

from dataclasses import asdict
from typing import Any

from evalkit.core.plaintext import count, listing, one_line, percent, wrapped
from evalkit.core.runs import Run
from evalkit.reporting.summaries.layout import (
    SCRIPTED,
    is_the_fraction,
    kind_name,
    left_out,
    paragraphs,
    rate_of,
    table,
)
from evalkit.reporting.summaries.scores import cost_value, score_range, score_value
from evalkit.results.measures import Stats, Usage

KINDS_SHOWN = 20


def run_json(run: Run) -> dict[str, Any]:
    return {
        "path": None if run.path is None else str(run.path),
        "run": run.name,
        "model": run.model,
        "time": run.time.isoformat(),
        "scripted": run.scripted,
        "finished": run.finished,
        "cases": len(run.cases),
        "passes": run.passes,
        "fails": run.fails,
        "errors": run.errors,
        "rate": run.rate,
        "failures": run.failures,
    }


def run_text(run: Run) -> str:
    """Who answered and how it went, in a few lines."""
    return "\n".join([run_title(run), *labelled(run_facts(run))])


def run_title(run: Run) -> str:
    details = [
        SCRIPTED if run.scripted else "",
        f"only '{one_line(run.filter, 60)}'" if run.filter else "",
        f"shard {run.shard[0]} of {run.shard[1]}" if run.shard else "",
        "" if run.finished else "incomplete",
    ]
    said = "; ".join(filter(None, details))
    return f"Run {one_line(run.name, 80)} of {one_line(run.model, 80)}" + (f" ({said})" if said else "")


def run_facts(run: Run) -> dict[str, str]:
    follow_ups = _follow_ups(run)
    return {
        "Rate": rate_with_counts(run),
        "Follow-ups": _counts(*follow_ups) + " (not in the rate)" if any(follow_ups) else "",
        "Failures": listing([f"{reason} ({times:,})" for reason, times in run.failures.items()], most=4),
        "Errors": listing([f"{reason} ({times:,})" for reason, times in run.outages.items()], most=3),
    }


def rate_with_counts(run: Run) -> str:
    """`81.0% (162 passed, 38 failed, 0 errors; 40 cases)`."""
    tally, cases = run.tally, count(len(run.cases), "case")
    passes, errors = sum(tally.passes), sum(tally.errors)
    if run.rate is None and (scored := sum(tally.scored)):
        return f"no rate ({count(scored, 'trial')} scored, {count(errors, 'error')}; {cases})"
    counts = _counts(passes, sum(tally.fails), errors)
    if run.rate is None or is_the_fraction(run.rate, passes, tally.graded):
        return f"{percent(run.rate)} ({counts}; {cases})"
    return f"{percent(run.rate)} (mean of {count(len(tally.graded_rows), 'case')}; {counts})"


def rate_cell(rate: float | None, passes: int, graded: int) -> str:
    """For a table, which has no room to explain a rate that is not the fraction of its trials."""
    return rate_of(rate, passes, graded) if is_the_fraction(rate, passes, graded) else percent(rate)


def labelled(facts: dict[str, str]) -> list[str]:
    """Aligned `label  text` lines, less the empty ones."""
    return [f"  {label:<11} {text}" for label, text in facts.items() if text]


def _follow_ups(run: Run) -> list[int]:
    outcomes: list[str | None] = [trial.outcome for trial in run.counted_trials if trial.follow_up]
    return [outcomes.count(outcome) for outcome in ("pass", "fail", "error")]


def _counts(passes: int, fails: int, errors: int) -> str:
    return f"{passes:,} passed, {fails:,} failed, {count(errors, 'error')}"


def stats_json(stats: Stats) -> dict[str, Any]:
    (run,) = stats.runs
    # As in the text, the counts are those behind the rate, and the follow-ups stand apart.
    counts = {
        "passes": stats.passes,
        "fails": stats.fails,
        "errors": stats.errors,
        "failures": stats.failures,
    }
    follow_ups = dict(zip(("passes", "fails", "errors"), _follow_ups(run), strict=True))
    kinds = [asdict(kind) for kind in stats.kinds]
    return run_json(run) | counts | measures_json(stats) | {"follow_ups": follow_ups, "kinds": kinds}


def measures_json(stats: Stats) -> dict[str, Any]:
    return {
        "interval": stats.interval,
        "pass_hat_k": stats.pass_hat_k,
        "pass_at_k": stats.pass_at_k,
        "ungraded": _ungraded(stats),
        "usage": asdict(stats.usage),
        "scores": {
            name: {"mean": own.mean, "interval": own.interval, "cases": own.cases, "off_range": own.off_range}
            for name, own in stats.scores.items()
        },
    }


def stats_text(stats: Stats) -> str:
    (run,) = stats.runs
    facts = run_facts(run) | {"Ungraded": listing(_ungraded(stats), most=4)} | usage_facts(stats.usage)
    lines = [wrapped(text, first=f"  {label:<11} ") for label, text in facts.items() if text]
    title = wrapped(run_title(run))
    return paragraphs([title, *lines], _scores(stats), _kinds(stats), _repeats(stats), _ending(stats))


def usage_facts(usage: Usage) -> dict[str, str]:
    """Tokens, latency and cost in words; empty where they are not known."""
    tokens = {
        "in": usage.input_tokens,
        "of them cached": usage.cached_tokens or None,
        "out": usage.output_tokens,
    }
    part = (
        f" (from {usage.metered:,} of {count(usage.trials, 'trial')})" if usage.metered < usage.trials else ""
    )
    facts = dict.fromkeys(("Tokens", "Latency", "Cost"), "")
    if usage.metered:
        facts["Tokens"] = ", ".join(f"{n:,} {what}" for what, n in tokens.items() if n is not None) + part
        facts["Cost"] = "unknown: the config's `prices` lack this model"
    if usage.median_latency is not None and usage.p95_latency is not None:
        facts["Latency"] = (
            f"median {seconds(usage.median_latency)}, 95th percentile {seconds(usage.p95_latency)}"
        )
    if usage.cost is not None and usage.cost_per_trial is not None:
        facts["Cost"] = f"{dollars(usage.cost)}, or {dollars(usage.cost_per_trial * 1000)} per 1,000 trials"
    if judge := usage.judge:
        spent = {"tokens in": judge.input_tokens, "out": judge.output_tokens}
        parts = [
            count(judge.grades, "grade"),
            *(f"{n:,} {what}" for what, n in spent.items() if n is not None),
        ]
        facts["Judge"] = ", ".join(parts if judge.cost is None else [*parts, dollars(judge.cost)])
    return facts


def seconds(time: float) -> str:
    return cost_value("latency", time)


def dollars(cost: float) -> str:
    return f"${cost:.4f}" if 0 < cost < 0.1 else f"${cost:,.2f}"


def _ungraded(stats: Stats) -> list[str]:
    answered = zip(stats.tally.ids, stats.tally.answered_by_case, strict=True)
    return [case for case, trials in answered if not trials]


def _scores(stats: Stats) -> list[str]:
    rows = [
        (
            one_line(name, 60),
            score_value(own.mean, own.score),
            " to ".join(score_value(end, own.score) for end in own.interval or ()),
            f"{own.cases:,}",
            (score_range(own.score) if own.declared else "not declared")
            + (f" ({own.off_range:,} outside it, left out)" if own.off_range else ""),
        )
        for name, own in stats.scores.items()
    ]
    return (
        table([("score", "mean", "95% interval", "cases", "range"), *rows], right=(1, 2, 3)) if rows else []
    )


def _kinds(stats: Stats) -> list[str]:
    if len(stats.kinds) < 2 or stats.rate is None:
        return []
    lowest = sorted(stats.kinds, key=lambda kind: kind.rate or 0)[:KINDS_SHOWN]
    rows = [
        (kind_name(k.kind), f"{k.cases:,}", rate_cell(k.rate, k.passes, k.graded), f"{k.errors:,}")
        for k in lowest
    ]
    lines = table([("kind", "cases", "rate", "errors"), *rows], right=(1, 2, 3))
    return [*lines, *left_out(len(stats.kinds), KINDS_SHOWN)]


def _repeats(stats: Stats) -> list[str]:
    most = len(stats.pass_hat_k)
    if most < 2:
        return []
    shown = (
        range(1, most + 1) if most <= 10 else [*(k for k in (1, 2, 3, 5, 10, 20, 50, 100) if k < most), most]
    )
    graded = stats.tally.graded_by_case
    rows = [
        ("k", *map(str, shown)),
        ("pass^k: all k pass", *(percent(stats.pass_hat_k[k - 1]) for k in shown)),
        ("pass@k: any passes", *(percent(stats.pass_at_k[k - 1]) for k in shown)),
        ("cases with k trials", *(f"{sum(trials >= k for trials in graded):,}" for k in shown)),
    ]
    return table(rows, right=range(1, len(shown) + 1))


def _ending(stats: Stats) -> list[str]:
    step = "To judge this run, use `evalkit gate RUN`; to set it beside another, `evalkit compare A B`."
    if stats.interval is None and any(own.cases for own in stats.scores.values()):
        return [wrapped(step, first="Next: ")]
    if stats.interval is None:
        return ["No trial was graded, so there is no rate.", "Next: Run it again."]
    low, high = map(percent, stats.interval)
    rate = rate_of(stats.rate, stats.passes, stats.graded)
    return [
        wrapped(f"The rate is {rate}. On other cases like these, expect {low} to {high} (95% interval)."),
        wrapped(step, first="Next: "),
    ]
