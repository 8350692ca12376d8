"""A comparison as one JSON object."""

from dataclasses import asdict, fields
from typing import Any

from evalkit.records.comparisons import CaseMove, Comparison, Gap, Side
from evalkit.reporting.summaries.comparison.adoption import adoption_commands
from evalkit.reporting.summaries.comparison.wording import put_in_words
from evalkit.reporting.summaries.stats import measures_json


def comparison_json(comparison: Comparison) -> dict[str, Any]:
    words = put_in_words(comparison)
    return {
        **{field.name: getattr(comparison, field.name) for field in fields(Gap)},
        "headline": words.headline,
        "warnings": words.warnings,
        "notes": words.notes,
        "kinds": [{"kind": gap.kind, **asdict(gap)} for gap in comparison.kinds],
        "newly_failing_critical": [move.case for move in comparison.newly_failing_critical],
        "always_to_never": [move.case for move in comparison.always_to_never],
        "only_in_a": comparison.only_in_a,
        "only_in_b": comparison.only_in_b,
        "edited": comparison.edited,
        "ungraded": comparison.ungraded,
        "day_to_day": comparison.day_to_day,
        "runs_to_settle": comparison.runs_to_settle,
        "cases_to_settle": comparison.cases_to_settle,
        "changes": [asdict(change) for change in comparison.changes],
        "adopt": adoption_commands(comparison),
        "a": _side(comparison.a),
        "b": _side(comparison.b),
        "moves": [_move(move) for move in comparison.moves if move.difference],
    }


def _side(side: Side) -> dict[str, Any]:
    return {
        "model": side.model,
        "scripted": side.scripted,
        "runs": [run.name for run in side.runs],
        "paths": [str(run.path) for run in side.runs if run.path],
        "passes": side.stats.passes,
        "fails": side.stats.fails,
        "errors": side.stats.errors,
        "rate": side.stats.rate,
        "error_share": side.errors / side.trials,
        "too_many_errors": side.too_many_errors,
        "failures": side.stats.failures,
        **measures_json(side.stats),
    }


def _move(move: CaseMove) -> dict[str, Any]:
    names = ("case", "kind", "passes_a", "graded_a", "passes_b", "graded_b", "difference")
    return {name: getattr(move, name) for name in names}
