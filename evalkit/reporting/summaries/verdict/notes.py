"""What a reviewer should know beside a verdict. None of it gates."""

from statistics import median_low

from evalkit.gating.rules import MIN_TRIALS
from evalkit.plaintext import count, listing, one_line
from evalkit.records import Verdict


def warnings(verdict: Verdict) -> tuple[str, ...]:
    said = []
    typical = median_low([result.graded + result.errors for result in verdict.cases] or [0])
    if verdict.run.finished and typical < MIN_TRIALS:
        said.append(
            f"This run has {count(typical, 'trial')} a case. Under {MIN_TRIALS}, a broken case looks like an "
            "unlucky one: run more trials."
        )
    ours = verdict.run.suite_name
    others = sorted({night.suite_name or ours or "" for night in verdict.history.nights} - {ours})
    if ours and others:
        said.append(
            f"This run is of the suite '{one_line(ours, 60)}', but the history is of '{listing(others)}'."
        )
    return tuple(said)


def notes(verdict: Verdict) -> tuple[str, ...]:
    lists = {
        "Changed since the baseline": [change.what for change in verdict.changes],
        "No graded trial, so no rate": verdict.ungraded if verdict.rate is not None else [],
        "New or edited, so held to the floor only": verdict.new_cases if verdict.baseline_nights else [],
        "Flaky from night to night": verdict.flaky,
        "Both passed and failed in this run": verdict.unstable,
    }
    said = [f"{label}: {listing(names, most=6)}." for label, names in lists.items() if names]
    models = sorted({night.model for night in verdict.history.nights})
    if models and verdict.run.model not in models and verdict.verdict == "fail":
        said.append(f"This model is new to the history, which holds {listing(models, most=4)}.")
    if verdict.baseline_model:
        said.append(f"Read against the nights of {one_line(verdict.baseline_model, 80)}.")
    if verdict.recorded:
        kept_out = "" if verdict.conclusive else " It is missing evidence, so it enters no baseline."
        said.append(f"This run is recorded in the history.{kept_out}")
    return tuple(said)
