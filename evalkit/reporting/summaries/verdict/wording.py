"""The sentences that every output shares. They hold users' text, so each output escapes them its own way."""

from evalkit.records import Verdict
from evalkit.reporting.summaries.layout import Wording
from evalkit.reporting.summaries.verdict import causes, next_steps, notes

_HEADLINES = {
    "floor": "the rate is under the floor",
    "band": "the rate fell further than nightly noise explains",
    "evidence": "the evidence shows a regression",
    "collapsed": "a case that always passed now always fails",
    "critical": "a critical case failed",
    "errors": "too many trials ended in errors",
    "incomplete": "the run is unfinished",
    "stale": "the history is too old",
    "new-snapshot": "this model snapshot has no history",
    "no-baseline": "there is no floor and no band to judge by",
}


def put_in_words(verdict: Verdict, *, in_report: bool = False) -> Wording:
    """With `in_report`, no sentence sends the reader to the report that they are reading."""
    return Wording(
        headline=headline(verdict),
        causes=causes.causes(verdict),
        warnings=notes.warnings(verdict),
        notes=notes.notes(verdict),
        next_steps=next_steps.next_steps(verdict, in_report=in_report),
    )


def headline(verdict: Verdict) -> str:
    said = ", and ".join(_headline_of(reason, verdict) for reason in verdict.reasons)
    return f"{verdict.verdict.capitalize()}: {said or _why_it_passed(verdict)}."


def _headline_of(reason: str, verdict: Verdict) -> str:
    if reason == "evidence" and verdict.evidence and verdict.evidence.regressed:
        return f"{causes.who_is_hurt(verdict.evidence)} got worse"
    also = " (also failing on main)" if reason in verdict.also_failing_on_main else ""
    return _HEADLINES.get(reason, reason) + also


def _why_it_passed(verdict: Verdict) -> str:
    finding = verdict.evidence
    if finding and finding.inherited:
        return "the drop is already failing on main"
    if finding:
        spent = "the budget is spent, without enough evidence of a regression"
        return spent if finding.budget_spent else "no evidence of a regression"
    if verdict.baseline:
        return "the rate is within the band"
    return (
        "nothing to judge by" if verdict.thresholds.floor is None else "on the floor alone, with no band yet"
    )
