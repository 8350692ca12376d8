"""A history's review as one JSON object."""

from dataclasses import asdict, fields
from typing import Any

from evalkit.records import Exclusion, Night
from evalkit.records.reviews import Drift, Event, HistoryReview, RedSpell, Regression
from evalkit.reporting.summaries.history.wording import condition, put_in_words


def history_json(review: HistoryReview) -> dict[str, Any]:
    excluded = {exclusion.identity for exclusion in review.history.exclusions}
    return {
        "path": review.history.path and str(review.history.path),
        "model": review.model,
        "scripted": review.scripted,
        "condition": condition(review),
        "headline": put_in_words(review).headline,
        "drift": review.drift and _drift(review.drift),
        "regressions": [_regression(regression) for regression in review.regressions],
        "red_spells": [_spell(spell) for spell in review.red_spells],
        "flaky": [asdict(record) for record in review.flaky],
        "never_pass": [asdict(record) for record in review.never_pass],
        "events": [_event(event) for event in review.events],
        "nights": [_night(night) | {"excluded": night.identity in excluded} for night in review.nights],
    }


def exclusion_json(exclusion: Exclusion) -> dict[str, Any]:
    return {"excluded": exclusion.run, **asdict(exclusion), "time": exclusion.time.isoformat()}


def _named(night: Night) -> dict[str, Any]:
    return {"run": night.run, "time": night.time.isoformat()}


def _night(night: Night) -> dict[str, Any]:
    return _named(night) | {
        "model": night.model,
        "verdict": night.verdict,
        "reasons": night.reasons,
        "rate": night.rate,
        "passes": sum(night.cases.passes),
        "fails": sum(night.cases.fails),
        "errors": sum(night.cases.errors),
        "baseline": night.baseline and asdict(night.baseline),
    }


def _drift(drift: Drift) -> dict[str, Any]:
    names = ("flagged", "change", "interval", "per_week", "p_value")
    return {name: getattr(drift, name) for name in names} | {"nights": len(drift.nights)}


def _regression(regression: Regression) -> dict[str, Any]:
    return {field.name: getattr(regression, field.name) for field in fields(regression)} | {
        "since": _named(regression.since),
        "changes": [asdict(change) for change in regression.changes],
    }


def _spell(spell: RedSpell) -> dict[str, Any]:
    ended_by = spell.ended_by and _named(spell.ended_by)
    return {"since": _named(spell.nights[0]), "nights": len(spell.nights), "ended_by": ended_by}


def _event(event: Event) -> dict[str, Any]:
    run = event.night and event.night.run
    return {"what": event.what, "time": event.time.isoformat(), "run": run, "detail": event.detail}
