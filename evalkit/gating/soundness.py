"""What holds whatever the comparison says: enough of the run is there, and it meets its fixed limits."""

from collections.abc import Iterator

import numpy as np

from evalkit.core.moves import RATE
from evalkit.core.panel import Panel, or_none
from evalkit.core.plaintext import clip, count, listing, percent
from evalkit.core.runs import Run
from evalkit.core.tally import is_under
from evalkit.gating.band import is_under_floor
from evalkit.gating.control import Control
from evalkit.gating.gathering import gathered
from evalkit.gating.reasons import Reason, Rule
from evalkit.gating.results import largest_drops

_NO_OUTAGES = (
    "fixture failed",
    "skipped",
    "set-up fault",
    "tests did not start",
    "no score",
    "check timed out",
)
"""Reasons for an error that a rerun would only meet again."""


def error_share(run: Run) -> float:
    errors, trials = _errors_among(run)
    return errors / max(trials, 1)


def _errors_among(run: Run) -> tuple[int, int]:
    """The errors and the trials, of those planned or of all, whichever has the larger share."""
    planned, whole, reworded = (
        np.array([sum(tally.errors), sum(tally.errors) + sum(tally.answered_by_case)])
        for tally in (run.tally, run.full_tally, run.reworded.full_tally)
    )
    errors, trials = max(whole + reworded, planned, key=lambda counts: counts[0] / max(counts[1], 1)).tolist()
    return errors, trials


def missing_evidence(control: Control) -> Iterator[Reason]:
    run, allowed = control.run, control.limits.max_error_share
    answered = run.full_tally.answered_by_case
    critical = [case.id for case, own in zip(run.cases, answered, strict=True) if case.critical and not own]
    too_many = is_under(allowed, error_share(run))
    if too_many or (run.finished and (critical or not any(run.tally.answered_by_case))):
        yield _errors(control, critical if any(answered) else [], too_many=too_many)
    if not run.finished:
        planned, coverage = sum(run.planned.values()), control.coverage
        drawn = count(len(run.trials), "trial") + (f" of {planned:,}" if planned > len(run.trials) else "")
        lost = f" {coverage.losses}" if coverage and coverage.is_partial else ""
        yield Reason(
            Rule.INCOMPLETE,
            "the run is unfinished",
            f"The run stopped after {drawn}, so its rate is not judged.{lost}",
            f"Finish the run, or run it again.{how_to_resume(control)}",
        )


def how_to_resume(control: Control) -> str:
    return f" {command} draws only what is missing." if (command := control.commands.resume()) else ""


def _errors(control: Control, critical: list[str], *, too_many: bool) -> Reason:
    run = control.run
    errors, trials = _errors_among(run)
    headlines = ["too many trials ended in errors"] * too_many
    allowed = f", and up to {percent(control.limits.max_error_share)} may" * too_many
    causes = [f"{errors:,} of {count(trials, 'trial')} ended in errors{allowed}."]
    cure = f"An outage says nothing about the agent: rerun, do not debug.{how_to_resume(control)}"
    if critical:
        cases = f"the critical case{'s' * (len(critical) > 1)} {listing(critical, most=3)}"
        headlines.append(f"{cases} had no graded trial")
    if (commonest := next(iter(run.outages), "")) in _NO_OUTAGES:
        cure = f"The commonest error, '{commonest}', is no outage. Mend its cause, and then run again."
    elif local := local_errors(control):
        headlines, cure = [local.headline, *headlines[too_many:]], local.cure
        causes.append(local.cause)
    elif chronic := _always_erring(control):
        causes.append(f"These cases erred on earlier nights too: {listing(chronic, most=5)}.")
        cure = (
            "Errors that keep to the same cases are no outage. Mend those cases, or raise `max_error_share`."
        )
    cause = " ".join([*causes, "Errors are missing evidence, not wrong answers."])
    return Reason(Rule.ERRORS, ", and ".join(headlines) or "no trial was graded", cause, cure)


def _always_erring(control: Control) -> tuple[str, ...]:
    """The cases that had only errors both now and last time, if they hold most of the run's errors."""
    run, model = control.run, control.options.baseline_model or control.run.model
    earlier = [night for night in control.history.nights if night.model == model and night.time < run.time]
    both = Panel.of_counts(run.full_tally, *(night.cases for night in earlier[-1:]))
    chronic = ((both.errors > 0) & (both.answered == 0)).all(0)
    most = 2 * both.errors[0, chronic].sum() > run.errors
    return both.ids(chronic) if earlier and most and both.answered.any(1).all() else ()


def local_errors(control: Control) -> Reason | None:
    """Errors that gather on cases that used to answer. The other cases can still be compared."""
    run = control.run
    if not run.errors:
        return None
    sides = Panel.of_counts(run.full_tally, *([control.base.full_tally] if control.base else []))
    answered = np.vstack([control.past.answered, sides.answered[::-1]])
    errors = np.vstack([control.past.errors, sides.errors[::-1]])
    found = gathered(answered, errors, run.tally.kinds)
    if not (cases := sides.ids(found)):
        return None
    shares = zip(cases, errors[-1, found], (errors + answered)[-1, found], strict=True)
    named = [f"{clip(case, 50)} ({lost:,} of {count(drawn, 'trial')})" for case, lost, drawn in shares]
    said = {t.reason: None for t in run.trials if t.outcome == "error" and t.reason and t.case in cases}
    return Reason(
        Rule.LOCAL_ERRORS,
        f"errors gather on {listing(cases, most=3)}, which used to answer",
        f"An outage would scatter them, but they fall on {listing(named)}."
        + f" They are: {listing(list(said), most=3)}." * bool(said),
        "Read those cases' errors: this change may cause them. If they were an outage, rerun."
        + how_to_resume(control),
        cases,
    )


def fixed_limits(control: Control) -> Iterator[Reason]:
    """The floor and the critical cases. A night that is being recorded gets no excuse from main."""
    run, before, graded = control.run, control.panel, control.planned.outcome.known
    excuses = len(before) > 0 and not control.options.record
    if run.rate is not None and control.floor is not None and is_under(run.rate, control.floor):
        rate, floor = RATE.apart(run.rate, control.floor, digits=3)
        theirs = or_none(before.outcome.by_run(graded)[-1]) if excuses else None
        yield Reason(
            Rule.FLOOR,
            "the rate is under the floor",
            f"The rate, {rate} over {count(run.tally.graded, 'trial')}, is under the floor of {floor}.",
            cases=tuple(result.case for result in largest_drops(control.cases)),
            shared=is_under_floor(theirs, control.floor),
        )
    failed = [row for row, case in enumerate(run.cases) if case.critical and run.full_tally.fails[row]]
    if failed:
        results = [control.cases[row] for row in failed]
        named = [f"{clip(result.case, 50)} ({result.counts})" for result in results]
        latest = Panel.of_counts(run.tally, control.base.full_tally) if control.base else before
        yield Reason(
            Rule.CRITICAL,
            "a critical case failed",
            f"A critical case may not fail any trial: {listing(named, most=5)}.",
            cases=tuple(result.case for result in results),
            shared=excuses and bool(latest.fails[-1, failed].all()),
        )
