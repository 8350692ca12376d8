"""A run's counts, in a few lines and as JSON. Every `evalkit run` loads this, so it needs no numpy."""

from collections.abc import Iterable
from typing import Any

from evalkit.core.plaintext import count, is_the_fraction, listing, one_line, percent
from evalkit.core.runs import Run
from evalkit.core.trials import Trial
from evalkit.reporting.summaries.layout import SCRIPTED
from evalkit.reporting.summaries.records import picked


def run_json(run: Run) -> dict[str, Any]:
    about = picked(run, "path model time scripted finished passes fails errors rate failures")
    return {"run": run.name, "cases": len(run.cases)} | about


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
    follow_ups, reworded = follow_up_counts(run), _outcome_counts(run.reworded.trials)
    return {
        "Rate": rate_with_counts(run),
        "Follow-ups": _counts(*follow_ups) + " (not in the rate)" if any(follow_ups) else "",
        "Failures": listing([f"{reason} ({times:,})" for reason, times in run.failures.items()], most=4),
        "Errors": listing([f"{reason} ({times:,})" for reason, times in run.outages.items()], most=3),
        "Reworded": _counts(*reworded) + " (not in the rate)" if any(reworded) else "",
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


def labelled(facts: dict[str, str]) -> list[str]:
    """Aligned `label  text` lines, less the empty ones."""
    return [f"  {label:<11} {text}" for label, text in facts.items() if text]


def follow_up_counts(run: Run) -> list[int]:
    return _outcome_counts(trial for trial in run.counted_trials if trial.follow_up)


def _outcome_counts(trials: Iterable[Trial]) -> list[int]:
    outcomes: list[str | None] = [trial.outcome for trial in trials]
    return [outcomes.count(outcome) for outcome in ("pass", "fail", "error")]


def _counts(passes: int, fails: int, errors: int) -> str:
    return f"{passes:,} passed, {fails:,} failed, {count(errors, 'error')}"
