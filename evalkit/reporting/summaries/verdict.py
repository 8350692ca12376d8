"""A verdict as a `Summary`: its first line, its grounds, and what to do next."""

from collections.abc import Iterator
from dataclasses import replace

from evalkit.core.history import MIN_BASELINE_RUNS
from evalkit.core.moves import RATE, Move
from evalkit.core.plaintext import clip, count, listing, percent, points, sentence, signed
from evalkit.gating.findings import BaseResult
from evalkit.gating.reasons import Reason, too_few_nights
from evalkit.gating.verdicts import Verdict
from evalkit.reporting.summaries import caveats, scores
from evalkit.reporting.summaries.layout import Summary, Table
from evalkit.reporting.summaries.run import run_facts, run_title

NOTHING_TO_DO = "Nothing to do."
_NAMED = 3
"""Cases that the first line names."""
_FEW_CASES = 10
_LARGE_SUITE = 60


def verdict_summary(verdict: Verdict, *, in_report: bool = False) -> Summary:
    """With `in_report`, it leaves out what the page shows better, and sends no reader to the report."""
    caveat = caveats.caveat(verdict)
    summary = Summary(
        title=run_title(verdict.run) + f": {caveat}" * bool(caveat),
        tone=verdict.verdict,
        headline=_headline(verdict),
        warnings=tuple(caveats.warnings(verdict)),
        next_steps=tuple(dict.fromkeys(_next_steps(verdict, in_report=in_report))) or (NOTHING_TO_DO,),
    )
    if verdict.base and not verdict.calls:
        return replace(summary, causes=tuple(reason.cause for reason in verdict.grounds))
    moved = {"Broke": verdict.broke, "Mended": verdict.mended, "Borderline": verdict.borderline}
    return replace(
        summary,
        facts=_facts(verdict) | {label: listing(cases) for label, cases in moved.items() if not in_report},
        tables=(scores.table(verdict), *([] if in_report else [_drops(verdict)])),
        causes=tuple(filter(None, _causes(verdict))),
        notes=tuple(_notes(verdict)),
    )


def _headline(verdict: Verdict) -> str:
    if caveats.is_unjudged(verdict):
        why = "nothing in it can be compared" if verdict.has_baseline else "there are too few nights yet"
        return f"Recorded, not judged: {why}."
    if verdict.verdict == "pass":
        within = f"within the filter '{clip(verdict.run.filter, 60)}'" if verdict.run.filter else ""
        parts = _why_it_passed(verdict), caveats.extent(verdict) or within, *caveats.gaps(verdict)
        return " ".join([f"Pass: {', '.join(filter(None, parts))}.", *_flips(verdict)])
    clauses = _clauses(verdict)
    more = [count(len(clauses) - _NAMED, "more reason")] * (len(clauses) > _NAMED)
    said = ", and ".join([*clauses[:_NAMED], *more])
    if _may_be_the_graders_doing(verdict):
        said += ", though the grading has changed too"
    mended = (
        f" It also mended {_named(verdict.mended)}." if verdict.mended and verdict.verdict == "fail" else ""
    )
    return f"{verdict.verdict.capitalize()}: {said}.{mended}"


def _clauses(verdict: Verdict) -> list[str]:
    def clause(reason: Reason) -> str:
        return reason.headline + f" (also failing on {verdict.control})" * reason.shared

    clauses = [clause(reason) for reason in verdict.grounds if reason.headline]
    return [
        *dict.fromkeys(clauses),
        *(f"it was recorded with the reason {code}" for code in _unexplained(verdict)),
    ]


def _unexplained(verdict: Verdict) -> list[str]:
    """A stored verdict can hold a reason whose facts have changed, or that another evalkit gave."""
    known = {reason.code for reason in verdict.grounds}
    return [clip(code, 40) for code in verdict.reasons if code not in known]


def _named(cases: tuple[str, ...], noun: str = "case") -> str:
    return f"{count(len(cases), noun)} ({listing(cases, most=_NAMED)})"


def _flips(verdict: Verdict) -> Iterator[str]:
    """What moved in a run that passed. No flip goes unnamed for being allowed."""
    said = [
        *[f"mended {_named(verdict.mended)}"] * bool(verdict.mended),
        *[f"flipped {_named(verdict.borderline, 'borderline case')}"] * bool(verdict.borderline),
        *[f"lost {_named(verdict.broke)}, as a harmless edit may"] * bool(verdict.broke),
    ]
    if said:
        yield f"It {' and '.join(said)}."


def _may_be_the_graders_doing(verdict: Verdict) -> bool:
    changed = any(change.what in verdict.run.graded_by for change in verdict.changes)
    return changed and verdict.verdict == "fail" and verdict.reasons != ("budget",)


def _inherited(verdict: Verdict) -> list[Move]:
    """Falls of the outcome or a declared score that the control shows already."""
    gated = {RATE, *(result.measure for result in verdict.scores.values() if result.declared)}
    return [move for move in verdict.moves if move.whose == "control" and move.measure in gated]


def _why_it_passed(verdict: Verdict) -> str:
    if verdict.base and verdict.was_skipped:
        return f"the suite was not run, since nothing under `watch` differs from {clip(verdict.base.ref, 70)}"
    if not verdict.was_compared:
        return "on the floor alone, with nothing to compare it with"
    if verdict.direction == "better":
        return f"it is better than {verdict.control}"
    if fell := _inherited(verdict):
        return f"this change is not to blame, but {fell[0].who} had fallen on {verdict.control} already"
    if verdict.method == "band" and verdict.baseline:
        return "the rate is within the band"
    if verdict.weighing.undecided:
        return "the limit on trials was reached, without enough evidence of a regression"
    return f"no evidence that it is worse than {verdict.control}"


def _facts(verdict: Verdict) -> dict[str, str]:
    facts = {"Direction": _direction(verdict), **run_facts(verdict.run)}
    if base := verdict.base:
        facts["Base"] = _base(base)
    if band := verdict.baseline:
        if verdict.compared_rate != verdict.rate:  # or the run's rate would seem to be what is compared
            facts["Compared"] = f"{percent(verdict.compared_rate)}, over the cases with a history"
        limit = f", lower limit {percent(band.lower_limit)}" * (verdict.method == "band")
        facts["History"] = f"{percent(band.mean)} (mean of {count(band.runs, 'night')}){limit}"
    if verdict.thresholds.floor is not None:
        facts["Floor"] = percent(verdict.thresholds.floor)
    if verdict.run.adaptive:
        sides = [verdict.run, *([base.run] if base and base.same_minutes else [])]
        reworded = sum(trial.wording is not None for side in sides for trial in side.trials)
        parts = [f"{len(side.trials):,} to the base branch" for side in sides[1:]]
        parts += [f"{reworded:,} in other wordings"] * bool(reworded)
        facts["Calls"] = f"{verdict.calls:,}" + f", of which {' and '.join(parts)}" * bool(parts)
    return facts


def _direction(verdict: Verdict) -> str:
    if (net := verdict.net_change) is None or verdict.direction is None:
        return verdict.direction or ""
    figures = net.change, *net.interval
    if net.measure == RATE:
        change, low, high = map(signed, figures)
        change += " points"
    else:
        change, low, high = (net.measure.show(figure, sign="+") for figure in figures)
        change += f" in {net.measure.label}"
    return f"{verdict.direction} (net {change}, 95% interval {low} to {high})"


def _base(base: BaseResult) -> str:
    is_branch = base.same_minutes and base.commit and not base.commit.startswith(base.ref)
    commit = f" ({base.commit[:7]})" if is_branch and base.commit else ""
    cases = count(sum(map(bool, base.run.tally.graded_by_case)), "case")
    return clip(base.ref, 70) + commit + f", {percent(base.rate)} on {cases}" * (base.rate is not None)


def _drops(verdict: Verdict) -> Table:
    """Left empty where the verdict names cases, since an unlucky one may drop as far as a broken one."""
    named = verdict.moved or {"evidence", "base"} & set(verdict.reasons)
    drops = verdict.drops if verdict.conclusive and not named else ()
    rows = [(result.case, result.counts) for result in drops]
    return Table(("", ""), rows, "Largest drops, which gate nothing", cases=0)


def _causes(verdict: Verdict) -> Iterator[str]:
    yield from dict.fromkeys(reason.cause for reason in verdict.grounds)
    if _unexplained(verdict):
        yield "The history or the rules have changed since, so the figures behind that cannot be shown."
    gains = (m for m in verdict.weighing.moves if m.whose == "change" and not m.is_worse)
    yield from (f"Better: {move.clause}. {move.clearest}".strip() for move in gains)
    if verdict.verdict == "pass":
        yield from _grounds_for_a_pass(verdict)
    if verdict.verdict == "fail" and not verdict.conclusive:
        yield "The rest of the run is missing too much evidence for its rate to be judged."
    yield caveats.floor_in_doubt(verdict)
    for move in _inherited(verdict):
        since = f" since {move.since.label}" if move.since else ", against the nights"
        yield f"Already failing on {verdict.control}{since}: {move.clause}."


def _grounds_for_a_pass(verdict: Verdict) -> Iterator[str]:
    base, band, floor = verdict.base, verdict.baseline, verdict.thresholds.floor
    if not verdict.was_compared:
        if floor is not None and verdict.rate is not None:
            yield f"The rate, {percent(verdict.rate)}, meets the floor of {percent(floor)}."
        if not (base or verdict.has_baseline):
            yield too_few_nights(verdict.baseline_nights, verdict.history.path)
    elif base and not base.calls:
        yield "No case did worse than on the nights, so the base branch was not called."
    elif band and verdict.method == "band":
        rate, limit = RATE.apart(verdict.compared_rate or 0, band.lower_limit, digits=3)
        yield sentence(f"the rate, {rate}, meets the lower limit of {limit}")
        yield "With so wide a band, even a large drop could have gone unseen." * (band.lower_limit == 0)
    elif verdict.direction != "better":
        yield from _what_a_pass_leaves_open(verdict)
    if verdict.broke and not (verdict.run.adaptive and not verdict.run.imported_from):
        strict = "`--evalkit-strict`" if verdict.run.imported_from == "pytest" else "`--strict`"
        yield (
            "A finished run cannot be asked again, so it cannot tell a few broken cases from borderline "
            f"ones. {strict} fails them all."
        )
    if verdict.coverage and verdict.coverage.is_partial:
        yield verdict.coverage.losses
    if caveats.is_unjudged(verdict):
        passing = {result.kind for result in verdict.cases if result.passes}
        dead = {
            f"the kind '{r.kind}'": None
            for r in verdict.cases
            if r.fails and r.kind and r.kind not in passing
        }
        yield f"No trial passed in {listing(list(dead))}. The history will take that as usual." * bool(dead)


def _what_a_pass_leaves_open(verdict: Verdict) -> Iterator[str]:
    net, size = verdict.net_change, "A small drop in every case"
    if net and all(map(net.measure.is_worse, net.interval)) and not _inherited(verdict):
        yield "The net change is a loss, but a harmless edit can cost a suite like this one as much."
    if unseen := verdict.weighing.unseen_drop:
        size = f"A drop of less than about {points(unseen)}"
    elif net and net.cases < _FEW_CASES:
        size = "With so few cases, even a large drop"
    yield f"{size} could have gone unseen."


def _next_steps(verdict: Verdict, *, in_report: bool) -> Iterator[str]:
    commands, cures = verdict.commands, [reason.cure for reason in verdict.grounds if reason.cure]
    if verdict.verdict == "fail":
        if _may_be_the_graders_doing(verdict) and not (verdict.base or verdict.run.imported_from):
            yield f"The fall may be the grader's. {commands.how_to_regrade()}"
        yield _where_to_look(verdict, in_report=in_report)
        yield from cures
        yield from _after_a_failure(verdict)
    elif verdict.verdict == "inconclusive":
        # One rerun mends both an outage and the unfinished run that it left.
        yield from cures[: 1 if verdict.reasons == ("errors", "incomplete") else None] or ["Run it again."]
    elif not verdict.was_skipped:
        yield from _after_a_pass(verdict)
    if any(move.since is None for move in _inherited(verdict)):
        yield (
            "For the drop that the base branch shares, look outside this change: at the provider, the "
            "agent's data and what was merged since the last night."
        )


def _where_to_look(verdict: Verdict, *, in_report: bool) -> str:
    look = "See the cases that fell"
    if verdict.reasons == ("budget",):
        look = "See the costs"
    elif any(one.reply and (one.reply.text or one.reply.calls) for one in verdict.run.trials):
        look = "Read the replies" if "score" in verdict.reasons else "Read the failing replies"
    report = verdict.commands.report(recorded=verdict.recorded) or "add `--report report.html` to the command"
    return f"{look} below." if in_report else f"{look} in the report: {report}."


def _after_a_failure(verdict: Verdict) -> Iterator[str]:
    commands, base = verdict.commands, verdict.base
    is_live = bool(base and base.same_minutes)
    if verdict.also_failing_on_main:
        yield f"The same fails on {verdict.control}, so fix that first."
    elif (is_live or not base) and verdict.has_fallen and (blame := commands.blame()):
        yield f"To find the {'edit' if is_live else 'commit and the edit'} that did it, run {blame}."
    if verdict.reasons == ("budget",):
        return
    # A score can fall with no trial failing.
    if again := commands.recheck(verdict.blamed if "score" in verdict.reasons else ()):
        yield f"After a fix, {again} tries the failing cases alone."
    if any(reason.rule.is_fixed_limit for reason in verdict.grounds):
        return
    if verdict.acceptable and (is_live or not base):
        yield f"If the change is intended, run {commands.accept()} and commit the history."
    elif not (base or verdict.run.imported_from):
        yield f"If the change is intended, start afresh: {commands.record(restart=True)}."


def _after_a_pass(verdict: Verdict) -> Iterator[str]:
    run, commands = verdict.run, verdict.commands
    if caveats.is_unjudged(verdict) and (wanted := MIN_BASELINE_RUNS - len(verdict.baseline_nights) - 1) >= 0:
        more = f"Record {count(wanted, 'more run')} of main with {commands.record(wanted)}."
        yield more if wanted else "Commit the history: the next run can be judged by it."
    elif not (verdict.has_baseline or verdict.base):
        yield commands.how_to_record()
    elif any(move.since for move in _inherited(verdict)):
        yield f"This change is not to blame. Fix main: {commands.history()} shows when the drop began."
    elif verdict.weighing.undecided and verdict.direction != "better":
        yield "To settle it, raise `max_trials`" + (" or check the whole suite." if run.filter else ".")
    elif verdict.broke:
        yield "Read the cases that it lost. Mark one that must never fail as `critical`."
        if run.adaptive and not (verdict.base or run.imported_from):
            yield "The nights cannot show that one case is really broken. A check with `--base` can."
        elif verdict.base and verdict.base.same_minutes and len(run.cases) >= _LARGE_SUITE:
            yield "In so large a suite, one lost case may pass. To settle it, check it with `--case`."
    elif run.chosen and run.left_out:
        yield f"This says nothing of the other cases. To check them all: {commands.check()}."
    elif caveats.extent(verdict) and not run.shard:
        yield "This says nothing of the other cases. If they should have been graded, find out why not."
    elif lost := [result.measure.label for result in caveats.gated(verdict) if result.unmeasured]:
        yield f"If those cases should have {listing(lost)}, find out why they do not."
    elif verdict.base and any(result.is_dead for result in verdict.cases):
        yield "Look at the cases that fail on both sides: they cannot show a regression."


def _notes(verdict: Verdict) -> Iterator[str]:
    run, coverage, base = verdict.run, verdict.coverage, verdict.base
    yield from scores.notes(verdict)
    lists = {
        "Accepted by this change, so not compared": base.accepted if base else (),
        "Failed every trial on both sides": [r.case for r in verdict.cases if base and r.is_dead],
        f"Set-up that differs from {verdict.control}": [
            "uncommitted edits" if change.what == "edits" else change.what for change in verdict.changes
        ],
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
        yield coverage.losses
    models = sorted({night.model for night in verdict.history.nights})
    if models and run.model not in models and verdict.verdict == "fail":
        yield f"This model is new to the history, which holds {listing(models, most=4)}."
    if verdict.baseline_model and not base:
        yield f"Read against the nights of {clip(verdict.baseline_model)}."
    if run.chosen and verdict.has_baseline and verdict.thresholds.floor is None:
        yield "The chosen cases are held to their own history, and to no floor."
    if verdict.recorded:
        kept_out = " It is missing evidence, so no run is judged by it." * (not verdict.enters_baseline)
        yield f"This run is recorded in the history.{kept_out}"
