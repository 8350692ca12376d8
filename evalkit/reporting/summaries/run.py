"""A run's counts, as text and as JSON."""

from typing import Any

from evalkit.plaintext import count, listing, one_line, percent
from evalkit.records import Run

SCRIPTED = "scripted stub, not a real model"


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
    follow_ups: list[str] = [trial.outcome for trial in run.trials if trial.follow_up]
    return {
        "Rate": rate_with_counts(run),
        "Follow-ups": _counts(*map(follow_ups.count, ("pass", "fail", "error"))) + " (not in the rate)"
        if follow_ups
        else "",
        "Failures": listing([f"{reason} ({times:,})" for reason, times in run.failures.items()], most=4),
        "Errors": listing([f"{reason} ({times:,})" for reason, times in run.outages.items()], most=3),
    }


def rate_with_counts(run: Run) -> str:
    """`81.0% (162 passed, 38 failed, 0 errors; 40 cases)`."""
    counts = _counts(sum(run.tally.passes), sum(run.tally.fails), sum(run.tally.errors))
    return f"{percent(run.rate)} ({counts}; {count(len(run.cases), 'case')})"


def labelled(facts: dict[str, str]) -> list[str]:
    """Aligned `label  text` lines, less the empty ones."""
    return [f"  {label:<11} {text}" for label, text in facts.items() if text]


def _counts(passes: int, fails: int, errors: int) -> str:
    return f"{passes:,} passed, {fails:,} failed, {count(errors, 'error')}"
