"""A verdict in the sentences that every output shares. Each output escapes them its own way."""

from collections.abc import Iterator, Sequence
from itertools import islice
from statistics import median_low

from evalkit.core.plaintext import count, listing, one_line, percent
from evalkit.core.tally import is_under, mean_rate
from evalkit.gating.band import MIN_BASELINE_RUNS, MIN_TRIALS
from evalkit.gating.scores import CostResult, ScoreResult
from evalkit.gating.verdicts import Verdict, deciding, was_judged
from evalkit.reporting.summaries import base, commands, reasons, scores
from evalkit.reporting.summaries.layout import Wording, name_of, points
from evalkit.reporting.summaries.reasons import Explanation, explanation_of, with_counts

NOTHING_TO_DO = "Nothing to do."


def put_in_words(verdict: Verdict, *, in_report: bool = False) -> Wording:
    """With `in_report`, no sentence sends the reader to the report that they are reading."""
    explained = [explanation_of(reason, verdict) for reason in verdict.reasons]
    return Wording(
        headline=_headline(verdict, explained),
        causes=(*(one.cause for one in explained), *_further_causes(verdict)),
        warnings=tuple(_warnings(verdict)),
        notes=tuple(_notes(verdict)),
        next_steps=tuple(_next_steps(verdict, explained, in_report=in_report)),
    )


def suites_headline(verdicts: Sequence[Verdict]) -> str:
    """One line for several suites: `Fail: 1 of 3 suites failed (billing.toml).`"""
    status = deciding(verdicts).verdict
    if status == "pass":
        partial = [f"{verdict.suite} {said}" for verdict in verdicts if (said := caveat(verdict))]
        caveats = f" ({one_line('; '.join(partial))})" if partial else ""
        return f"Pass: {'both' if len(verdicts) == 2 else f'all {len(verdicts)}'} suites{caveats}."
    named = [verdict.suite for verdict in verdicts if verdict.verdict == status]
    what = "failed" if status == "fail" else "could not be judged"
    return f"{status.capitalize()}: {len(named)} of {len(verdicts)} suites {what} ({listing(named)})."


def caveat(verdict: Verdict) -> str:
    """What a pass does not cover, for wherever the bare word would claim too much."""
    if verdict.verdict != "pass":
        return ""
    if is_unjudged(verdict):
        return "recorded, not judged"
    parts = "" if verdict.was_compared else "on the floor alone", _extent(verdict), *_gaps(verdict)
    return ", ".join(filter(None, parts))


def is_unjudged(verdict: Verdict) -> bool:
    """A night that had nothing to be compared with."""
    return verdict.verdict == "pass" and verdict.recorded and not verdict.was_compared


def _headline(verdict: Verdict, explained: list[Explanation]) -> str:
    if is_unjudged(verdict):
        why = "nothing in it can be compared" if verdict.has_baseline else "there is no baseline yet"
        return f"Recorded, not judged: {why}."
    if verdict.verdict == "pass":
        parts = _why_it_passed(verdict), _extent(verdict) or _filter(verdict), *_gaps(verdict)
        return f"Pass: {', '.join(filter(None, parts))}."
    where = "the base" if verdict.base else "main"
    clauses = (
        one.headline + (f" (also failing on {where})" if reason in verdict.also_failing_on_main else "")
        for reason, one in zip(verdict.reasons, explained, strict=True)
    )
    regraded = ", though the grading has changed too" if _may_be_the_graders_doing(verdict) else ""
    return f"{verdict.verdict.capitalize()}: {', and '.join(clauses)}{regraded}."


def _may_be_the_graders_doing(verdict: Verdict) -> bool:
    changed = any(change.what in verdict.run.graded_by for change in verdict.changes)
    return changed and verdict.verdict == "fail" and verdict.reasons != ("budget",)


def _why_it_passed(verdict: Verdict) -> str:
    finding = verdict.evidence
    if verdict.base:
        return base.why_it_passed(verdict.base)
    if _is_inherited(verdict):
        return "the drop is already failing on main"
    if finding:
        spent = "the budget is spent, without enough evidence of a regression"
        return spent if finding.budget_spent else "no evidence of a regression"
    if verdict.baseline:
        return "the rate is within the band"
    return "no declared score got worse" if verdict.was_compared else "on the floor alone, with no band yet"


def _is_inherited(verdict: Verdict) -> bool:
    in_a_score = any(result.declared and result.inherited for result in verdict.scores.values())
    return in_a_score or bool(verdict.evidence and verdict.evidence.inherited)


def _gaps(verdict: Verdict) -> Iterator[str]:
    """What the run holds, and a pass still says nothing of."""
    if not verdict.was_compared:
        return
    run, coverage, cases = verdict.run, verdict.coverage, verdict.cases
    if coverage and (skipped := len(run.skipped) - len(coverage.skipped)) > 0:
        yield f"with {count(skipped, 'other case')} skipped"
    if not (verdict.base and verdict.base.same_minutes):  # there, a history may stand in for the base
        edited = set(coverage.edited if coverage else ())
        alone = [r for r in cases if r.answered and (r.new or (r.graded and not r.baseline_trials))]
        if alone := [result for result in alone if result.case not in edited]:
            new = not verdict.base and all(result.new for result in alone)
            yield f"with {count(len(alone), 'new case' if new else 'other case')} not compared"
    if verdict.base:
        if 2 * (dead := len(base.dead_on_both_sides(verdict))) > len(cases):
            yield f"though {dead:,} of {count(len(cases), 'case')} failed every trial on both sides"
        if run.path and run.path == verdict.base.run.path and not verdict.base.same_minutes:
            yield "though the base is this very file"
    # One crash gives a rate to a night of scores alone, so the newest night does not suffice.
    recent = [night.rate for night in verdict.baseline_nights[-MIN_BASELINE_RUNS:]]
    if run.rate is None and recent and None not in recent:
        yield "with no pass rate, which the baseline has"
    for measure in _gated_measures(verdict):
        if measure.unmeasured:
            yield f"with no {one_line(measure.name, 60)} for {count(measure.unmeasured, 'case')}"
        if measure.uncompared:
            yield f"with no baseline for {one_line(measure.name, 60)} on {count(measure.uncompared, 'case')}"
    names = [name for name, result in verdict.scores.items() if result.declared and result.doubt]
    names += [name for name, cost in verdict.costs.items() if cost.budget is not None and not cost.judged]
    if names:
        yield f"with no baseline for {listing(names, most=3)}"


def _gated_measures(verdict: Verdict) -> list[ScoreResult | CostResult]:
    return [
        *filter(was_judged, verdict.scores.values()),
        *(cost for cost in verdict.costs.values() if cost.is_held),
    ]


def _filter(verdict: Verdict) -> str:
    """The usual cases are those within the filter, so such a pass is whole. It is still not the suite's."""
    return f"within the filter '{one_line(verdict.run.filter, 60)}'" if verdict.run.filter else ""


def _extent(verdict: Verdict) -> str:
    """`on 12 of 40 cases`, or nothing where the run was whole."""
    run, coverage = verdict.run, verdict.coverage
    if coverage and coverage.is_partial:
        return f"on {reasons.share_compared(coverage)}"
    if unseen := len(verdict.ungraded) + (0 if coverage else len(run.skipped)):
        graded = len(run.cases) - len(verdict.ungraded)
        return f"on {graded:,} of {count(graded + unseen, 'case')}"
    if run.left_out and (run.chosen or run.shard):
        return f"on {len(run.cases):,} of {count(len(run.cases) + len(run.left_out), 'case')}"
    return ""


def _further_causes(verdict: Verdict) -> Iterator[str]:
    if verdict.verdict == "pass":
        yield from _grounds_for_a_pass(verdict)
        if verdict.coverage and verdict.coverage.is_partial:
            yield reasons.not_compared(verdict.coverage)
    if verdict.verdict == "fail" and not verdict.conclusive:
        yield "The rest of the run is missing too much evidence for its rate to be judged."
    elif verdict.conclusive and (bounds := _bounds_around_the_floor(verdict)):
        yield bounds
    if verdict.base:
        yield from base.other_finding(verdict.base)
    if verdict.evidence and (inherited := verdict.evidence.inherited):
        kind = f"the kind '{one_line(inherited.kind, 60)}': " if inherited.kind else ""
        since = name_of(inherited.since)
        yield f"Already failing on main since {since}: {kind}{with_counts(inherited.cases)}."


def _grounds_for_a_pass(verdict: Verdict) -> Iterator[str]:
    rate, floor = reasons.run_rate(verdict), verdict.thresholds.floor
    if verdict.base:
        yield from base.grounds_for_a_pass(verdict, verdict.base)
    elif finding := verdict.evidence:
        yield f"The rate is {rate}, and {count(len(verdict.run.trials), 'call')} showed no new drop."
        if finding.unseen_drop is None:
            yield "With so little data, even a large drop could have gone unseen."
        else:
            yield f"A drop of less than about {points(finding.unseen_drop)} could have gone unseen."
    elif verdict.baseline:
        yield reasons.against_the_band(verdict)
        if verdict.baseline.lower_limit <= 0:
            yield "With so wide a band, even a large drop could have gone unseen."
    elif verdict.was_compared:
        judged = [name for name, result in verdict.scores.items() if was_judged(result)]
        yield f"Held against {count(len(verdict.baseline_nights), 'night')}: {listing(judged)}."
    elif not verdict.has_baseline:
        if floor is not None and verdict.rate is not None:
            yield f"The rate, {rate}, meets the floor of {percent(floor)}."
        yield f"There is no band yet. {reasons.no_band(verdict)}"
    if is_unjudged(verdict) and (dead := _kinds_at_zero(verdict)):
        yield f"No trial passed in {listing(dead)}. The baseline will take that as usual."


def _kinds_at_zero(verdict: Verdict) -> list[str]:
    failing = {result.kind: None for result in verdict.cases if result.fails and result.kind}
    passing = {result.kind for result in verdict.cases if result.passes}
    return [f"the kind '{kind}'" for kind in failing if kind not in passing]


def _bounds_around_the_floor(verdict: Verdict) -> str | None:
    """Said where the errors, had they been graded, could have put the rate on either side of the floor."""
    tally, floor = verdict.run.tally, verdict.thresholds.floor
    drawn = [(p, e, p + f + e) for p, f, e in zip(tally.passes, tally.fails, tally.errors, strict=True)]
    low = mean_rate(passes / trials for passes, _, trials in drawn if trials)
    high = mean_rate((passes + errors) / trials for passes, errors, trials in drawn if trials)
    if None in (floor, verdict.rate) or not is_under(low or 0, floor or 0) or is_under(high or 0, floor or 0):
        return None
    span = " to ".join(percent(end).replace(".0%", "%") for end in (low, high))
    errors = count(sum(tally.errors), "error")
    return f"With its {errors} graded, the rate could be anywhere from {span}, and the floor lies between."


def _next_steps(verdict: Verdict, explained: list[Explanation], *, in_report: bool) -> Iterator[str]:
    finding = verdict.evidence
    if verdict.verdict == "fail":
        if _may_be_the_graders_doing(verdict) and not (verdict.base or verdict.run.imported_from):
            yield f"The fall may be the grader's. {reasons.regrade_the_history(verdict)}"
        yield _where_to_look(verdict, in_report=in_report)
    cures = (one.cure for one in explained if one.cure)
    # One rerun mends both an outage and the unfinished run that it left.
    yield from islice(cures, 1 if verdict.reasons == ("errors", "incomplete") else None)
    of_the_base = list(base.next_steps(verdict, verdict.base)) if verdict.base else []
    yield from of_the_base
    if verdict.verdict == "fail":
        yield from _after_a_failure(verdict)
    elif verdict.verdict == "inconclusive":
        yield from () if any(one.cure for one in explained) else ["Run it again."]
    elif is_unjudged(verdict) and (wanted := MIN_BASELINE_RUNS - len(verdict.baseline_nights) - 1) >= 0:
        more = f"Record {count(wanted, 'more run')} of main with {commands.record(verdict, wanted)}."
        yield more if wanted else "Commit the history: the next run has a baseline."
    elif not (verdict.has_baseline or verdict.base):
        yield reasons.get_a_band(verdict)
    elif _is_inherited(verdict):
        yield f"This change is not to blame. Fix main: {commands.history(verdict)} shows when the drop began."
    elif finding and finding.budget_spent:
        yield "To settle it, raise `max_trials` or check the whole suite."
    elif verdict.run.chosen and verdict.run.left_out:
        yield f"This says nothing of the other cases. To check them all: {commands.check(verdict)}."
    elif _extent(verdict) and not verdict.run.shard:
        yield "This says nothing of the other cases. If they should have been graded, find out why not."
    elif lost := [measure.name for measure in _gated_measures(verdict) if measure.unmeasured]:
        yield f"If those cases should have {listing(lost)}, find out why they do not."
    elif not of_the_base:
        yield NOTHING_TO_DO


def _where_to_look(verdict: Verdict, *, in_report: bool) -> str:
    look = "See the cases that fell"
    if verdict.reasons == ("budget",):
        look = "See the costs"
    elif any(one.reply and (one.reply.text or one.reply.calls) for one in verdict.run.trials):
        look = "Read the replies" if "score" in verdict.reasons else "Read the failing replies"
    report = commands.report(verdict) or "add `--report report.html` to the command"
    return f"{look} below." if in_report else f"{look} in the report: {report}."


def _after_a_failure(verdict: Verdict) -> Iterator[str]:
    if verdict.also_failing_on_main:
        yield (
            "The base fails the same way, so fix it first."
            if verdict.base
            else "Main's newest night fails the same way, so fix main first."
        )
    if verdict.reasons == ("budget",):
        return
    if again := commands.rerun_failed(verdict):
        yield f"After a fix, {again} tries the failing cases alone."
    under_a_floor = any(result.declared and result.under_floor for result in verdict.scores.values())
    if under_a_floor or {"floor", "critical"} & set(verdict.reasons):
        return
    if verdict.base:
        if verdict.acceptable and verdict.base.same_minutes:
            yield f"If the change is intended, run {commands.accept(verdict)} and commit the history."
    elif verdict.acceptable:
        yield f"If the change is intended, start those cases afresh: {commands.accept(verdict)}."
    elif not verdict.run.imported_from:
        yield f"If the change is intended, start afresh: {commands.record(verdict, restart=True)}."


def _warnings(verdict: Verdict) -> Iterator[str]:
    run = verdict.run
    typical = median_low([result.answered + result.errors for result in verdict.cases] or [0])
    if run.copies:
        yield (
            f"{run.copies:,} of {count(len(run.trials), 'trial')} are copies of another's reply, and "
            "do not count. Turn off the cache in front of the model, so that each trial is drawn afresh."
        )
    elif run.finished and typical < MIN_TRIALS:
        yield (
            f"This run has {count(typical, 'trial')} a case. Under {MIN_TRIALS}, a broken case looks like an "
            "unlucky one: run more trials."
        )
    if verdict.base:
        yield from base.warnings(verdict.base)
    if verdict.has_baseline or verdict.base:
        yield from scores.measure_warnings(verdict.scores, verdict.costs)
    if verdict.thresholds.floor is not None and run.rate is None and run.tally.scored:
        yield "This run has scores and no outcomes, so `floor` does not apply. Give a score its own."
    if verdict.thresholds.min_coverage and verdict.coverage is None and verdict.verdict == "pass":
        yield "`min_coverage` was not applied, since no baseline says which cases are the usual ones."
    ours = run.suite_name
    others = sorted({night.suite_name or ours or "" for night in verdict.history.nights} - {ours})
    if ours and others:
        yield f"This run is of the suite '{one_line(ours, 60)}', but the history is of '{listing(others)}'."


def _notes(verdict: Verdict) -> Iterator[str]:
    run, coverage = verdict.run, verdict.coverage
    yield from scores.measure_notes(verdict.scores, verdict.costs)
    yield from base.notes(verdict, verdict.base) if verdict.base else ()
    control = "base" if verdict.base else "baseline"
    lists = {
        f"Changed since the {control}": [change.what for change in verdict.changes],
        "No graded trial, so no rate": verdict.ungraded if len(verdict.ungraded) < len(run.cases) else [],
        "Skipped": [] if coverage and coverage.skipped else run.skipped,
        "New or edited, so not compared": [
            r.case for r in verdict.cases if coverage and r.new and r.answered
        ],
        "Flaky from night to night": verdict.flaky,
        "Both passed and failed in this run": verdict.unstable,
    }
    yield from (f"{label}: {listing(names, most=6)}." for label, names in lists.items() if names)
    if coverage and coverage.is_partial and verdict.verdict == "fail":
        yield reasons.not_compared(coverage)
    models = sorted({night.model for night in verdict.history.nights})
    if models and run.model not in models and verdict.verdict == "fail":
        yield f"This model is new to the history, which holds {listing(models, most=4)}."
    if verdict.baseline_model and not verdict.base:
        yield f"Read against the nights of {one_line(verdict.baseline_model, 80)}."
    if run.chosen and verdict.has_baseline and verdict.thresholds.floor is None:
        yield "The chosen cases are held to their own history, and to no floor."
    if verdict.recorded:
        kept_out = "" if verdict.enters_baseline else " It is missing evidence, so it enters no baseline."
        yield f"This run is recorded in the history.{kept_out}"
