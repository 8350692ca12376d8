"""What a pass does not cover, and what makes any verdict less sure than it looks."""

from collections.abc import Iterator
from statistics import median_low

import numpy as np

from evalkit.core.history import MIN_BASELINE_RUNS
from evalkit.core.panel import Panel, mean_known
from evalkit.core.plaintext import clip, count, listing, percent
from evalkit.core.tally import is_under
from evalkit.core.trials import unpriced
from evalkit.gating.band import MIN_TRIALS
from evalkit.gating.results import CostResult, ScoreResult
from evalkit.gating.scores import not_judged
from evalkit.gating.verdicts import Verdict


def caveat(verdict: Verdict) -> str:
    """For wherever the bare word "pass" would claim too much."""
    if verdict.verdict != "pass":
        return ""
    if verdict.was_skipped:
        return "not run"
    if is_unjudged(verdict):
        return "recorded, not judged"
    parts = "on the floor alone" * (not verdict.was_compared), extent(verdict), *gaps(verdict)
    return ", ".join(filter(None, parts))


def is_unjudged(verdict: Verdict) -> bool:
    """A night that had nothing to be compared with."""
    return verdict.verdict == "pass" and verdict.recorded and not verdict.was_compared


def extent(verdict: Verdict) -> str:
    """`on 12 of 40 cases`, or nothing where the run was whole."""
    run, coverage = verdict.run, verdict.coverage
    if verdict.was_skipped:
        return ""
    if coverage and coverage.is_partial:
        return f"on {coverage.share}"
    if unseen := len(verdict.ungraded) + (0 if coverage else len(run.skipped)):
        graded = len(run.cases) - len(verdict.ungraded)
        return f"on {graded:,} of {count(graded + unseen, 'case')}"
    if run.left_out and (run.chosen or run.shard):
        return f"on {len(run.cases):,} of {count(len(run.cases) + len(run.left_out), 'case')}"
    return ""


def gaps(verdict: Verdict) -> Iterator[str]:
    """What a pass says nothing of, each as a clause."""
    if not verdict.was_compared:
        return
    run, coverage, cases, base = verdict.run, verdict.coverage, verdict.cases, verdict.base
    if coverage and (kinds := [f"'{clip(kind, 60)}'" for kind in coverage.untested_kinds]):
        yield f"with no test of the kind{'s' * (len(kinds) > 1)} {listing(kinds, most=3)}"
    if coverage and (skipped := len(run.skipped) - len(coverage.skipped)) > 0:
        yield f"with {count(skipped, 'other case')} skipped"
    if not (base and base.same_minutes):  # there, a history may stand in for the base
        edited = set(coverage.edited if coverage else ())
        alone = [r for r in cases if r.answered and (r.new or (r.graded and not r.baseline_trials))]
        if alone := [result for result in alone if result.case not in edited]:
            new = not base and all(result.new for result in alone)
            yield f"with {count(len(alone), 'new case' if new else 'other case')} not compared"
    if base and base.accepted:
        yield f"with {count(len(base.accepted), 'accepted case')} aside"
    if base and 2 * (dead := sum(result.is_dead for result in cases)) > len(cases):
        yield f"though {dead:,} of {count(len(cases), 'case')} failed every trial on both sides"
    if base and run.path and run.path == base.run.path and not base.same_minutes:
        yield "though the base is this very file"
    # One crash gives a rate to a night of scores alone, so the newest night does not suffice.
    recent = [night.rate for night in verdict.baseline_nights[-MIN_BASELINE_RUNS:]]
    if run.rate is None and recent and None not in recent:
        yield "with no pass rate, which the nights have"
    for result in gated(verdict):
        if result.unmeasured:
            yield f"with no {result.measure.label} for {count(result.unmeasured, 'case')}"
        if result.uncompared:
            yield f"with {result.measure.label} not compared on {count(result.uncompared, 'case')}"
    names = [name for name, result in verdict.scores.items() if result.declared and result.doubt]
    names += [name for name, cost in verdict.costs.items() if cost.budget is not None and not cost.judged]
    if names:
        yield f"with {listing(names, most=3)} not compared"


def gated(verdict: Verdict) -> list[ScoreResult | CostResult]:
    return [
        *(score for score in verdict.scores.values() if score.was_judged),
        *(cost for cost in verdict.costs.values() if cost.is_held),
    ]


def floor_in_doubt(verdict: Verdict) -> str:
    """Said where the errors, had they been graded, could have put the rate on either side of the floor."""
    floor, errors = verdict.thresholds.floor, sum(verdict.run.tally.errors)
    if floor is None or verdict.rate is None or not (errors and verdict.conclusive):
        return ""
    own = Panel.of_counts(verdict.run.tally)
    trials = own.outcome.count + own.errors
    low, high = (
        mean_known(best / np.where(trials, trials, np.nan)) for best in (own.passes, own.passes + own.errors)
    )
    if not is_under(low, floor) or is_under(high, floor):
        return ""
    span = " to ".join(percent(end).replace(".0%", "%") for end in (low, high))
    graded = f"With its {count(errors, 'error')} graded"
    return f"{graded}, the rate could be anywhere from {span}, and the floor lies between."


def warnings(verdict: Verdict) -> Iterator[str]:
    run, base, limits = verdict.run, verdict.base, verdict.thresholds
    if base and run.base:
        yield from run.base.warnings
    if not run.trials:
        return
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
    if base and not base.same_minutes:
        yield (
            "The two runs did not share their minutes, so all else that moved between them counts against "
            "the change. `evalkit check --base` draws both sides together."
        )
    if verdict.method == "band" and verdict.verdict == "pass":
        falls = (
            m for m in verdict.weighing.moves if m.whose == "change" and m.is_worse and not m.measure.score
        )
        yield from (f"Without `--method band` this run would fail: {move.clause}." for move in falls)
    if unpriced(run.trials, run.price):
        yield (
            "Tokens written to a cache are priced as plain input, so the cost is too low. Add `cache_write` "
            "to the model's `prices`."
        )
    if verdict.has_baseline or base:
        yield from _unheld(verdict)
    if limits.floor is not None and run.rate is None and run.tally.scored:
        yield "This run has scores and no outcomes, so `floor` does not apply. Give a score its own."
    if limits.min_coverage and verdict.coverage is None and verdict.verdict == "pass":
        yield "`min_coverage` was not applied, since no night says which cases are the usual ones."
    ours = run.suite_name
    others = sorted({night.suite_name or ours or "" for night in verdict.history.nights} - {ours})
    if ours and others:
        yield f"This run is of the suite '{clip(ours, 60)}', but the history is of '{listing(others)}'."


def _unheld(verdict: Verdict) -> Iterator[str]:
    """What was declared or budgeted, and still is not held against the control."""
    yield from (
        not_judged(one) for one in verdict.scores.values() if one.declared and one.doubt == "no-baseline"
    )
    for cost in verdict.costs.values():
        budget = f"The budget on {cost.measure.label}"
        if cost.budget is not None and not cost.judged:
            yield f"{budget} was not applied: too little of {verdict.control} measured it."
        elif cost.is_held and cost.unmeasured:
            covered = f"{budget} was held on {count(cost.cases, 'case')} only"
            yield f"{covered}: this run did not measure it on {cost.unmeasured:,}."
