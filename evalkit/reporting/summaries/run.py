"""A run's counts and measures, as a summary and as JSON."""

from dataclasses import replace
from typing import Any

from evalkit.core.moves import Measure
from evalkit.core.plaintext import count, is_the_fraction, listing, one_line, percent, rate_of
from evalkit.core.runs import Run
from evalkit.reporting.summaries.layout import SCRIPTED, Summary, Table, kind_name
from evalkit.reporting.summaries.records import as_json, picked
from evalkit.results.measures import Stats, Usage

KINDS_SHOWN = 20


def run_json(run: Run) -> dict[str, Any]:
    counts = picked(run, "passes fails errors rate failures")
    return {
        "run": run.name,
        **picked(run, "path model time scripted finished"),
        "cases": len(run.cases),
        **counts,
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
    graded = sum(map(any, zip(tally.passes, tally.fails, strict=True)))
    return f"{percent(run.rate)} (mean of {count(graded, 'case')}; {counts})"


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
    """As in the text, the counts are those behind the rate, and the follow-ups stand apart."""
    (run,) = stats.runs
    follow_ups = dict(zip(("passes", "fails", "errors"), _follow_ups(run), strict=True))
    return run_json(run) | measures_json(stats) | {"follow_ups": follow_ups, "kinds": as_json(stats.kinds)}


def measures_json(stats: Stats) -> dict[str, Any]:
    scores = {name: picked(own, "mean interval cases off_range") for name, own in stats.scores.items()}
    measures = picked(stats, "passes fails errors rate failures interval pass_hat_k pass_at_k ungraded usage")
    return measures | {"scores": scores}


def stats_summary(stats: Stats) -> Summary:
    (run,) = stats.runs
    summary = Summary(
        title=run_title(run),
        facts=run_facts(run) | {"Ungraded": listing(stats.ungraded, most=4)} | usage_facts(stats.usage),
        tables=(_scores(stats), _kinds(stats), _repeats(stats)),
        headline="The run has scores alone, so there is no rate.",
        next_steps=(
            "To judge this run, use `evalkit gate RUN`; to set it beside another, `evalkit compare A B`.",
        ),
    )
    if stats.interval:
        rate, (low, high) = rate_of(stats.rate, stats.passes, stats.graded), map(percent, stats.interval)
        expected = f"On other cases like these, expect {low} to {high} (95% interval)."
        return replace(summary, headline=f"The rate is {rate}. {expected}")
    if any(own.cases for own in stats.scores.values()):
        return summary
    return replace(
        summary, headline="No trial was graded, so there is no rate.", next_steps=("Run it again.",)
    )


def usage_facts(usage: Usage) -> dict[str, str]:
    """Tokens, latency and cost in words, where they are known."""
    facts = {}
    if usage.metered:
        part = f" (from {usage.metered:,} of {count(usage.trials, 'trial')})" * (usage.metered < usage.trials)
        tokens = {
            "in": usage.input_tokens,
            "of them cached": usage.cached_tokens or None,
            "out": usage.output_tokens,
        }
        facts["Tokens"] = _spent(tokens) + part
        facts["Cost"] = "unknown: the config's `prices` lack this model"
    if usage.cost is not None and usage.cost_per_trial is not None:
        facts["Cost"] = f"{dollars(usage.cost)}, or {dollars(usage.cost_per_trial * 1000)} per 1,000 trials"
    if usage.median_latency is not None:
        facts["Latency"] = (
            f"median {seconds(usage.median_latency)}, 95th percentile {seconds(usage.p95_latency)}"
        )
    if own := usage.reworded:
        counts = {"further trials": own.trials, "tokens in": own.input_tokens, "out": own.output_tokens}
        facts["Reworded"] = _spent(counts, own.cost)
    if judge := usage.judge:
        counts = {"grades": judge.grades, "tokens in": judge.input_tokens, "out": judge.output_tokens}
        facts["Judge"] = _spent(counts, judge.cost)
    return facts


def _spent(counts: dict[str, int | None], cost: float | None = None) -> str:
    known = [f"{number:,} {what}" for what, number in counts.items() if number is not None]
    return ", ".join(known if cost is None else [*known, dollars(cost)])


def seconds(time: float | None) -> str:
    return Measure("latency").show(time)


def dollars(cost: float) -> str:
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
