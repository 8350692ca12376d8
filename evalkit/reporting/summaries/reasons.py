"""Each reason's headline, cause and cure. They hold users' text, so each output escapes them its own way."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import NamedTuple

from evalkit.core.plaintext import count, listing, one_line, percent
from evalkit.core.tally import is_under
from evalkit.gating.band import MIN_BASELINE_RUNS
from evalkit.gating.baseline import comparable_nights, new_grader_parts
from evalkit.gating.coverage import Coverage
from evalkit.gating.recording import is_in_the_future
from evalkit.gating.verdicts import CaseResult, Finding, Verdict
from evalkit.reporting.summaries import base, commands, scores
from evalkit.reporting.summaries.layout import digits_to_tell_apart, name_of, points, rate_of

_FAR_BETTER = 0.15
"""A lead in the rate, of the last night over all nights, that a reader should be told of."""
_BEYOND_LUCK = 10_000
"""A Bayes factor past which its size tells a reviewer nothing more."""
_EXCLUSIONS_SUGGESTED = 3
_NO_OUTAGES = (
    "fixture failed",
    "skipped",
    "set-up fault",
    "tests did not start",
    "no score",
    "check timed out",
)
"""Reasons for an error that a rerun would only meet again."""


class Explanation(NamedTuple):
    headline: str
    """A clause for the first line."""
    cause: str
    """Why, with the counts."""
    cure: str = ""
    """What to do, where it is more than reading the failures."""


def explanation_of(reason: str, verdict: Verdict) -> Explanation:
    """A stored verdict can hold a reason whose facts have changed, or that a later evalkit gave."""
    if verdict.base and (said := base.explanation(reason, verdict, verdict.base)):
        return Explanation(*said)
    explained = _REASONS[reason](verdict) if reason in _REASONS else None
    return explained or Explanation(
        f"it was recorded with the reason {one_line(reason, 40)}",
        "The history has changed since, so the figures behind that cannot be shown.",
    )


# Reasons to fail.


def _floor(verdict: Verdict) -> Explanation:
    floor = verdict.thresholds.floor
    digits = digits_to_tell_apart(verdict.rate, floor)
    cause = f"The rate, {run_rate(verdict, digits)}, is under the floor of {percent(floor, digits)}."
    return Explanation("the rate is under the floor", cause)


def _critical(verdict: Verdict) -> Explanation:
    named = base.with_counts if verdict.base else with_counts
    cause = f"A critical case may not fail any trial: {named(verdict.failed_critical)}."
    return Explanation("a critical case failed", cause)


def _band(verdict: Verdict) -> Explanation:
    return Explanation("the rate fell further than nightly noise explains", against_the_band(verdict))


def _evidence(verdict: Verdict) -> Explanation | None:
    finding = verdict.evidence
    if finding is None or not finding.regressed:
        return None
    who = who_is_hurt(finding)
    if finding.shape == "diffuse" and verdict.run.filter:
        who = "the cases that were run"
    hurt = [r for r in verdict.cases if not r.new and (finding.shape == "diffuse" or r.kind == finding.kind)]
    group = "" if finding.shape == "cases" else f"Passes of {who}: {now_and_before(*hurt)}. "
    carriers = f"The fall is clearest in {with_counts(finding.cases)}. " if finding.cases else ""
    lately = _improved_since(verdict, finding.cases if finding.shape == "cases" else hurt)
    return Explanation(f"{who} got worse", f"{group}{carriers}{lately}{strength(finding.ratio)}")


def _improved_since(verdict: Verdict, hurt: Sequence[CaseResult]) -> str:
    """Where main has lately done far better than on all its nights, their sum hides the fall."""
    last, ids = verdict.baseline_nights[-1].cases, {result.case for result in hurt}
    rows = [row for row, case in enumerate(last.ids) if case in ids]
    passes, fails = (sum(column[row] for row in rows) for column in (last.passes, last.fails))
    before = sum(r.baseline_passes for r in hurt) / max(sum(r.baseline_trials for r in hurt), 1)
    if passes <= (before + _FAR_BETTER) * (passes + fails):
        return ""
    return f"Those earlier counts include worse nights: main's last passed {passes:,}/{passes + fails:,}. "


def _base(verdict: Verdict) -> Explanation | None:
    return Explanation(*base.worse(verdict, verdict.base)) if verdict.base else None


def _collapsed(verdict: Verdict) -> Explanation:
    cases = [result for result in verdict.cases if result.collapsed]
    headline = "a case that always passed now always fails"
    if len(cases) > 1:
        headline = f"{len(cases):,} cases that always passed now always fail"
    return Explanation(headline, f"Collapsed: {with_counts(cases)}.")


def _score(verdict: Verdict) -> Explanation | None:
    causes = scores.score_causes(verdict.scores)
    if not causes:
        return None
    headline = scores.score_headline(verdict.scores)
    others = sum(result.verdict == "fail" for result in verdict.scores.values()) - 1
    more = f", and {count(others, 'other score')} failed too" if others else ""
    return Explanation(headline + more, " ".join(causes))


def _budget(verdict: Verdict) -> Explanation | None:
    over = [scores.COST_LABELS[name] for name, cost in verdict.costs.items() if cost.failed]
    if not over:
        return None
    return Explanation(
        f"the rise in {' and '.join(over)} is over its budget",
        " ".join(scores.budget_causes(verdict.costs)),
        "Bring it back down or, if the rise is worth paying for, raise the budget.",
    )


# Reasons to doubt the run.


def _errors(verdict: Verdict) -> Explanation:
    run, allowed = verdict.run, verdict.thresholds.max_error_share
    resume = f" {command} draws only what is missing." if (command := commands.resume(verdict)) else ""
    critical = [result.case for result in verdict.cases if result.critical and not result.answered]
    counts = max(run.full_tally, run.tally, key=lambda tally: tally.error_share)
    errors, too_many = sum(counts.errors), is_under(allowed, counts.error_share)
    causes = [
        f"{errors:,} of {count(errors + sum(counts.answered_by_case), 'trial')} ended in errors"
        + (f", and up to {percent(allowed)} may." if too_many else "."),
        f"A critical case must be graded: {listing(critical)}." if critical else "",
    ]
    if verdict.conclusive and not verdict.gathered_errors:
        return _unscored(verdict)
    if gathered := verdict.gathered_errors:
        causes.append(_gathering(verdict))
        return Explanation(
            f"errors gather on {listing(gathered, most=3)}, which used to answer",
            " ".join(filter(None, causes)),
            f"Read those cases' errors: this change may cause them. If they were an outage, rerun.{resume}",
        )
    headline = "too many trials ended in errors" if too_many else "no trial was graded"
    cure = f"An outage says nothing about the agent: rerun, do not debug.{resume}"
    if (commonest := next(iter(run.outages), "")) in _NO_OUTAGES:
        cure = f"The commonest error, '{commonest}', is no outage. Mend its cause, and then run again."
    elif chronic := _always_erring(verdict):
        causes.append(f"These cases erred on earlier nights too: {listing(chronic, most=5)}.")
        cure = (
            "Errors that keep to the same cases are no outage. Mend those cases, or raise `max_error_share`."
        )
    if critical and any(result.answered for result in verdict.cases):
        ungraded = (
            f"the critical case{'s' * (len(critical) > 1)} {listing(critical, most=3)} had no graded trial"
        )
        headline = (
            f"{headline}, and {ungraded}" if too_many and errors > _errors_of(verdict, critical) else ungraded
        )
    return Explanation(
        headline,
        " ".join(filter(None, [*causes, "Errors are missing evidence, not wrong answers."])),
        cure,
    )


def _unscored(verdict: Verdict) -> Explanation:
    if causes := scores.score_doubt_causes(verdict.scores, "errors"):
        headline = "too many trials lack a declared score"
        return Explanation(headline, " ".join(causes), "Once that is mended, judge the run again.")
    blanks = verdict.gathered_blanks
    cases = list(dict.fromkeys(case for cases in blanks.values() for case in cases))
    return Explanation(
        f"a declared score is missing on {listing(cases, most=3)}, which used to have it",
        f"By chance, blanks and values off the range would scatter, but those of {listing(list(blanks))} "
        f"fall on {listing(cases)}.",
        "Read those cases' replies, and what the grader made of them: this change may be the cause.",
    )


def _always_erring(verdict: Verdict) -> list[str]:
    """The cases that had only errors both now and last time, if they hold most of the run's errors."""
    run, model = verdict.run, verdict.baseline_model or verdict.run.model
    earlier = [night for night in verdict.history.nights if night.model == model and night.time < run.time]
    if not earlier or len(verdict.ungraded) == len(run.cases):
        return []
    then = earlier[-1].cases.aligned_to(run.tally)
    rows = zip(verdict.cases, then.errors, then.answered_by_case, strict=True)
    cases = [now for now, errors, answered in rows if errors and not (answered or now.answered)]
    if not any(then.answered_by_case) or 2 * sum(now.errors for now in cases) <= run.errors:
        return []
    return [now.case for now in cases]


def _errors_of(verdict: Verdict, cases: Sequence[str]) -> int:
    return sum(result.errors for result in verdict.cases if result.case in cases)


def _gathering(verdict: Verdict) -> str:
    gathered = set(verdict.gathered_errors)
    named = [
        f"{one_line(r.case, 50)} ({r.errors:,} of {count(r.errors + r.answered, 'trial')})"
        for r in verdict.cases
        if r.case in gathered
    ]
    said = (t.reason for t in verdict.run.trials if t.case in gathered and t.outcome == "error" and t.reason)
    reasons = f" They are: {listing(found, most=3)}." if (found := list(dict.fromkeys(said))) else ""
    return f"An outage would scatter them, but they fall on {listing(named)}.{reasons}"


def _incomplete(verdict: Verdict) -> Explanation:
    run = verdict.run
    planned = sum(run.planned.values())
    drawn = count(len(run.trials), "trial") + (f" of {planned:,}" if planned > len(run.trials) else "")
    resume = f" {command} draws only what is missing." if (command := commands.resume(verdict)) else ""
    coverage = verdict.coverage
    lost = f" {not_compared(coverage)}" if coverage and coverage.is_partial else ""
    return Explanation(
        "the run is unfinished",
        f"The run stopped after {drawn}, so its rate is not judged.{lost}",
        f"Finish the run, or run it again.{resume}",
    )


def _coverage(verdict: Verdict) -> Explanation | None:
    coverage, limits = verdict.coverage, verdict.thresholds
    if coverage is None:
        return None
    headlines, causes, cures = [], [not_compared(coverage)] * coverage.is_partial, []
    if coverage.is_short(limits):
        cures.append("Find out why those cases were not compared, and run them.")
        if critical := coverage.skipped_critical:
            were = "cases {} were" if len(critical) > 1 else "case {} was"
            headlines.append(f"the critical {were.format(listing(critical, most=3))} skipped")
            cures.append("To allow any skips, pass `--min-coverage 0`.")
        elif limits.min_coverage is None:
            headlines.append(f"{len(coverage.skipped):,} of {count(coverage.usual, 'case')} were skipped")
            causes.append(f"Up to {percent(limits.max_error_share)} of the usual cases may be skipped.")
            cures.append("To allow any skips, pass `--min-coverage 0`.")
        else:
            headlines.append(f"only {share_compared(coverage)} were compared")
            causes.append(f"`min_coverage` asks for {percent(limits.min_coverage)} of them.")
    if broken := coverage.broken_by_edit:
        headlines.append(f"{count(len(broken), 'edited case')} used to pass and failed every trial")
        causes.append(f"The edit may be wrong, or may hide a regression, in {listing(broken)}.")
        cures.append("Check the edited cases' inputs and expected answers.")
    if new := coverage.failing_replacements:
        headlines.append(
            f"most of the usual cases are gone, and {count(len(new), 'new case')} failed every trial"
        )
        causes.append(f"They may be the usual cases, edited: {listing(new, most=4)}.")
        cures.append("Check the new cases' inputs and expected answers.")
    if verdict.base is None or verdict.base.same_minutes:
        cures.append(f"If this is intended, run {commands.accept(verdict)} and commit the history.")
    return Explanation(", and ".join(headlines), " ".join(causes), " ".join(cures)) if headlines else None


# Reasons to doubt the history.


def _stale(verdict: Verdict) -> Explanation:
    if is_in_the_future(verdict.run):
        cause = f"It is dated {verdict.run.time:%Y-%m-%d}, so every night is too old for it."
        return Explanation("the run is dated in the future", cause, "Correct the clock, or the run's date.")
    newest = verdict.baseline_nights[-1]
    days = (verdict.run.time - newest.time) / timedelta(days=1)
    return Explanation(
        "the history is too old",
        f"The newest night, {name_of(newest)}, is {days:.1f} days older than this run; "
        f"`max_history_age_days` allows {verdict.thresholds.max_history_age_days:g}.",
        f"Record a fresh run of main with {commands.record(verdict, 1)}, and fix the nightly job.",
    )


def _new_snapshot(verdict: Verdict) -> Explanation:
    model = one_line(verdict.run.model, 80)
    known = sorted({night.model for night in verdict.history.nights})
    before = next((change.before for change in verdict.changes if change.what == "served model"), None)
    cause = (
        f"{model} is now served by {one_line(verdict.run.served_model or '', 80)}; "
        f"its nights were served by {one_line(before or 'another model', 80)}."
        if verdict.run.model in known
        else f"The history holds {listing(known, most=4)}, but not {model}."
    )
    return Explanation(
        "this model snapshot has no history",
        cause,
        "Review the upgrade with `evalkit compare OLD NEW --report FILE`. To adopt it, "
        f"record three or more runs of it with {commands.record(verdict)} and commit the history. "
        "If it is only renamed, pass `--baseline-model OLD`.",
    )


def _new_grader(verdict: Verdict) -> Explanation | None:
    run, night = verdict.run, verdict.changed_since
    parts = new_grader_parts(night.graded_by, run.graded_by) if night else []
    if night is None or not parts:
        ranges = " ".join(scores.score_doubt_causes(verdict.scores, "new-grader"))
        cure = (
            f"If the change is intended, record three or more runs of main with {commands.record(verdict)}."
        )
        return Explanation("a score's scale is not the baseline's", ranges, cure) if ranges else None
    changed = (
        f"The {one_line(part, 60)} was {one_line(night.graded_by[part], 120)}, and is "
        f"{one_line(run.graded_by[part], 120)}."
        for part in parts
    )
    regrade = "" if run.imported_from else f" Or keep the history. {regrade_the_history(verdict)}"
    return Explanation(
        f"the {listing(parts, most=3)} is not the baseline's",
        f"{' '.join(changed)} Results that were graded differently cannot be compared.",
        "Grade it as the baseline was. If the change is intended, record three or more runs of main, graded "
        f"the new way, with {commands.record(verdict)}.{regrade}",
    )


def _no_baseline(verdict: Verdict) -> Explanation:
    run, history = verdict.run, verdict.history
    if verdict.has_baseline:
        unknown = scores.score_doubt_causes(verdict.scores, "no-baseline") or [
            "Its nights did not measure it."
        ]
        headline = "the baseline lacks what this run is judged by"
        return Explanation(headline, " ".join(unknown), get_a_band(verdict))
    if not history.has_had_a_baseline:
        floor = "" if run.rate is None else " Or set a floor, with `--floor` or in the config."
        unset = "" if run.rate is None else "No floor is set. "
        headline = f"there is {'no floor and no band' if unset else 'no baseline'} to judge by"
        return Explanation(headline, f"{unset}{no_band(verdict)}", f"{get_a_band(verdict)}{floor}")
    headline, cause = (
        "this run has no baseline",
        f"{no_band(verdict)} A floor alone does not stand in for one.",
    )
    earlier, _ = comparable_nights(run, history, verdict.baseline_model)
    later = [night for night in history.usable_nights(run.model) if night.time >= run.time]
    if later and len(earlier) + len(later) >= MIN_BASELINE_RUNS:
        return Explanation(
            headline,
            f"It is dated {run.time:%Y-%m-%d %H:%M}, before {count(len(later), 'night')} of its history. "
            + cause,
            "Run it again, or correct its date" + (" with `--time`." if run.imported_from else "."),
        )
    accepted = {case for line in history.acceptances if line.model == run.model for case in line.cases}
    if len(earlier) >= MIN_BASELINE_RUNS and any(case.id in accepted for case in run.cases):
        cause = f"Its cases were accepted, which began their history afresh. {cause}"
        return Explanation(
            headline,
            cause,
            f"Check the whole suite, with {commands.check(verdict)}." if run.filter else get_a_band(verdict),
        )
    if len(earlier) >= MIN_BASELINE_RUNS:
        cause = f"Its cases are new or edited, so the history does not know them. {cause}"
        if run.graded_by.keys() - earlier[-1].graded_by.keys() and not run.imported_from:
            keep = f"If only their grading is new, keep the history. {regrade_the_history(verdict)}"
            return Explanation(headline, cause, f"{get_a_band(verdict)} {keep}")
    else:
        cause = f"Earlier nights are set aside by a restart, an exclusion or a change of model. {cause}"
    return Explanation(headline, cause, get_a_band(verdict))


def _wide_band(verdict: Verdict) -> Explanation:
    if not (nights := verdict.outlying_nights):
        dead = "every declared score is at its worst" if verdict.rate is None else "no compared trial passed"
        return Explanation(
            f"{dead}, and the gate could not have failed it",
            "The baseline is so low or unsteady, or the trials so few, that no result would count as a fall.",
            f"If main fails in the same way, mend it: {commands.history(verdict)} shows its nights.",
        )
    headline, ours = "outlying nights make the band too wide to judge by", percent(verdict.compared_rate)
    values = [percent(night.rate) for night in nights]
    if name := verdict.hidden_score:
        result = verdict.scores[name]
        means = zip(verdict.baseline_nights, result.night_means, strict=True)
        values = [scores.score_value(mean, result.score) for night, mean in means if night in nights]
        headline = f"outlying nights make {one_line(name, 60)} too unsteady to judge by"
        ours = scores.score_value(result.compared_mean, result.score)
    named = listing([f"{name_of(night)} at {at}" for night, at in zip(nights, values, strict=True)], most=5)
    excluding = " and ".join(commands.exclude(verdict, night) for night in nights[:_EXCLUSIONS_SUGGESTED])
    more = ", and likewise the rest" if len(nights) > _EXCLUSIONS_SUGGESTED else ""
    return Explanation(
        headline,
        f"The other nights would fail this run's {ours}. The outliers: {named}.",
        f"If those nights were not the agent's usual self, set them aside with {excluding}{more}. "
        "Then judge the run again.",
    )


_REASONS: dict[str, Callable[[Verdict], Explanation | None]] = {
    "floor": _floor,
    "critical": _critical,
    "band": _band,
    "evidence": _evidence,
    "base": _base,
    "collapsed": _collapsed,
    "score": _score,
    "budget": _budget,
    "errors": _errors,
    "incomplete": _incomplete,
    "coverage": _coverage,
    "stale": _stale,
    "new-snapshot": _new_snapshot,
    "new-grader": _new_grader,
    "no-baseline": _no_baseline,
    "wide-band": _wide_band,
}


# Phrases that the grounds for a pass share.


def run_rate(verdict: Verdict, digits: int = 1) -> str:
    tally = verdict.run.tally
    return rate_of(verdict.rate, sum(tally.passes), tally.graded, digits)


def compared_rate(verdict: Verdict, digits: int = 1) -> str:
    tally = verdict.run.tally
    rows = [row for row, result in enumerate(verdict.cases) if result.baseline_rate is not None]
    passes, fails = (sum(column[row] for row in rows) for column in (tally.passes, tally.fails))
    return rate_of(verdict.compared_rate, passes, passes + fails, digits)


def against_the_band(verdict: Verdict) -> str:
    band, rate = verdict.baseline, verdict.compared_rate
    if band is None or rate is None:
        return "The rate was under the lower limit."
    under = is_under(rate, band.lower_limit)
    digits = digits_to_tell_apart(rate, band.lower_limit) if under else 1
    known = sum(result.drop is not None for result in verdict.cases)
    whose = f" of the {count(known, 'case')} with a history" if verdict.has_uncompared_rates else ""
    return (
        f"The rate{whose}, {compared_rate(verdict, digits)}, {'is under' if under else 'meets'} the lower "
        f"limit of {percent(max(band.lower_limit, 0), digits)}. The last {count(band.runs, 'night')} "
        f"averaged {percent(band.mean)}, give or take {points(band.noise)}."
    )


def no_band(verdict: Verdict) -> str:
    nights = len(verdict.baseline_nights)
    where = f" in {verdict.history.path}" if verdict.history.path else ""
    return (
        f"A band needs {MIN_BASELINE_RUNS} earlier conclusive runs of this model and these cases, and there "
        f"{'is' if nights == 1 else 'are'} {nights or 'none'}{where}."
    )


def get_a_band(verdict: Verdict) -> str:
    return f"To get a band, record three or more runs of main with {commands.record(verdict)}."


def regrade_the_history(verdict: Verdict) -> str:
    regrade, record = commands.regrade(verdict)
    return f"Grade main's saved runs the new way with {regrade}, and record them with {record}."


def share_compared(coverage: Coverage) -> str:
    return f"{coverage.compared:,} of {count(coverage.usual, 'case')}"


def not_compared(coverage: Coverage) -> str:
    fates = {
        "missing from this run": coverage.missing,
        "skipped": coverage.skipped,
        "with no graded trial": coverage.errored,
        "edited": coverage.edited,
    }
    lost = (f"{len(cases):,} {fate} ({listing(cases, most=4)})" for fate, cases in fates.items() if cases)
    return f"Not compared, of the usual {count(coverage.usual, 'case')}: {'; '.join(lost)}."


def strength(ratio: float) -> str:
    """A Bayes factor, for a reader who has never met one."""
    if ratio >= _BEYOND_LUCK:
        return "Bad luck does not explain this: an unchanged agent would almost never do so badly."
    return (
        f"Bad luck is a poor explanation: a worse agent is {ratio:,.0f} times as likely as an unchanged one "
        "to give these results."
    )


def who_is_hurt(finding: Finding) -> str:
    if finding.shape == "kind" and finding.kind:
        return f"the '{one_line(finding.kind, 60)}' cases"
    if finding.shape == "cases" and finding.cases:
        ids = [result.case for result in finding.cases]
        noun = (
            f"the case{'s' * (len(ids) > 1)} " if ids[0].isdigit() else ""
        )  # or an id would read as a count
        return noun + listing(ids, most=3)
    return "the suite as a whole"


def now_and_before(*results: CaseResult) -> str:
    """`1/5 now, 49/50 before`, summed over the cases."""
    now = f"{sum(r.passes for r in results):,}/{sum(r.graded for r in results):,}"
    before = sum(r.baseline_passes for r in results), sum(r.baseline_trials for r in results)
    return f"{now} now, {before[0]:,}/{before[1]:,} before" if before[1] else f"{now} passed"


def with_counts(results: Sequence[CaseResult], most: int = 5) -> str:
    named = [f"{one_line(result.case, 50)} ({now_and_before(result)})" for result in results]
    return listing(named, most)
