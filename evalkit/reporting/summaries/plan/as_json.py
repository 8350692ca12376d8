"""A plan as one JSON object."""

from dataclasses import asdict
from typing import Any

from evalkit.records.plans import Plan
from evalkit.reporting.summaries.plan.wording import put_in_words


def plan_json(plan: Plan) -> dict[str, Any]:
    words = put_in_words(plan)
    return {
        "model": plan.model,
        "scripted": plan.scripted,
        "nights": len(plan.nights),
        "trials": plan.trials,
        "floor": plan.floor,
        "simulations": plan.simulations,
        "seed": plan.seed,
        "headline": words.headline,
        "warnings": words.warnings,
        "new_cases": plan.new_cases,
        "suites": [
            {"too_small_for_a_band": plan.is_too_small_for_a_band(suite), **asdict(suite)}
            for suite in plan.suites
        ],
        "growth": [{**asdict(growth), "helps_more": growth.helps_more} for growth in plan.growth],
    }
