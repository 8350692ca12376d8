"""The sentences that every output of a comparison shares. Each output escapes them its own way."""

from collections.abc import Iterator, Sequence

from evalkit.gating.rules import MIN_BASELINE_RUNS
from evalkit.plaintext import count, listing, one_line, percent
from evalkit.records.comparisons import CaseMove, Comparison, KindGap, Side
from evalkit.records.measurements import Interval
from evalkit.reporting.summaries.comparison.adoption import how_to_adopt
from evalkit.reporting.summaries.layout import Wording, kind_name, model_name, rate_of, signed, signed_range
from evalkit.reporting.summaries.verdict.phrases import points

MOST_RUNS_ADVISED = 100


def put_in_words(comparison: Comparison, *, in_report: bool = False) -> Wording:
    """With `in_report`, no sentence sends the reader to the report."""
    certainty = _what_is_ruled_out if comparison.verdict == "undecided" else _whether_it_holds
    return Wording(
        headline=_headline(comparison),
        causes=(_rates(comparison), certainty(comparison), *_findings(comparison)),
        warnings=tuple(_warnings(comparison)),
        notes=tuple(_notes(comparison)),
        next_steps=(*_before_adopting(comparison, in_report), how_to_adopt(comparison)),
    )


def _headline(comparison: Comparison) -> str:
    cases, size = count(comparison.cases, "shared case"), points(abs(comparison.difference))
    overall = {
        "better": f"Better: B is {size} above A on {cases}",
        "worse": f"Worse: B is {size} below A on {cases}",
        "undecided": f"Undecided: no clear gap overall on {cases}",
    }[comparison.verdict]
    alarms = {
        "critical and newly failing": [move.case for move in comparison.newly_failing_critical],
        "worse by kind": [kind_name(gap.kind) for gap in comparison.worse_kinds],
        "from always passing to never": [move.case for move in comparison.always_to_never],
    }
    named = "".join(f" {what.capitalize()}: {listing(names, 3)}." for what, names in alarms.items() if names)
    return f"{overall}.{named}"


def _rates(comparison: Comparison) -> str:
    def passed(side: Side) -> str:
        rate = rate_of(side.stats.rate, side.stats.passes, side.stats.graded)
        return f"{model_name(side.model, scripted=side.scripted)}, passed {rate}"

    return f"A, {passed(comparison.a)}. B, {passed(comparison.b)}."


def _what_is_ruled_out(comparison: Comparison) -> str:
    gap, (low, high) = f"The gap is {signed(comparison.difference)} points", comparison.plausible
    ruled_out = [
        *([f"a loss of more than {points(-low)}"] if -1 < low < 0 else []),
        *([f"a gain of more than {points(high)}"] if 0 < high < 1 else []),
    ]
    if not ruled_out:
        return f"{gap}, on too little data to rule out any gap."
    interval = comparison.interval
    is_wider = interval is not None and (interval[0] < low or interval[1] > high)
    others = f" On others like them, expect {signed_range(interval)}." if interval and is_wider else ""
    return f"{gap}. On these cases, the data rules out {' and '.join(ruled_out)}.{others}"


def _whether_it_holds(comparison: Comparison) -> str:
    gap = f"The gap is {signed(comparison.difference)} points"
    if comparison.rerun_interval:
        gap += f", and rerunning these cases puts it at {signed_range(comparison.rerun_interval)}"
    if comparison.interval is None:
        return f"{gap}. One case says nothing of others."
    others = f"on other cases like these ({signed_range(comparison.interval)})"
    if _excludes_zero(comparison.interval):
        return f"{gap}. It should hold {others}."
    needed = comparison.cases_to_settle
    cure = f": showing that takes about {needed:,} cases" if needed else ""
    return f"{gap}. It may not hold {others}{cure}."


def _excludes_zero(interval: Interval | None) -> bool:
    return interval is not None and interval[0] * interval[1] > 0


def _findings(comparison: Comparison) -> Iterator[str]:
    if moves := comparison.newly_failing_critical:
        yield f"Critical, and never failed on A: {_with_counts(moves)}."
    for word, kinds in (("Worse", comparison.worse_kinds), ("Better", comparison.better_kinds[::-1])):
        if kinds and len(comparison.kinds) > 1:
            yield f"{word} by kind: {_some([_kind_with_counts(gap) for gap in kinds])}."
    if moves := comparison.always_to_never:
        yield f"{count(len(moves), 'case')} went from always passing to never: {_with_counts(moves)}."


def _kind_with_counts(gap: KindGap) -> str:
    before, after = (
        rate_of(gap.rate_a, gap.passes_a, gap.graded_a),
        rate_of(gap.rate_b, gap.passes_b, gap.graded_b),
    )
    return f"{kind_name(gap.kind)}, from {before} to {after}"


def _with_counts(moves: Sequence[CaseMove]) -> str:
    return _some(
        [f"{one_line(m.case, 50)} ({m.passes_a}/{m.graded_a} to {m.passes_b}/{m.graded_b})" for m in moves]
    )


def _some(phrases: Sequence[str], most: int = 4) -> str:
    return "; ".join(phrases[:most]) + (f"; and {len(phrases) - most:,} more" if len(phrases) > most else "")


def _warnings(comparison: Comparison) -> Iterator[str]:
    for letter, side in (("A", comparison.a), ("B", comparison.b)):
        if side.too_many_errors:
            yield (
                f"{letter} is missing evidence: {percent(side.errors / side.trials)} of its trials "
                f"({side.errors:,}/{side.trials:,}) are errors, over the limit of "
                f"{percent(comparison.max_error_share)}. Rerun it before you trust this comparison."
            )
        if unfinished := [run.name for run in side.runs if not run.finished]:
            yield f"{letter} has {count(len(unfinished), 'unfinished run')}: {listing(unfinished, 3)}."
        if side.mixed:
            yield f"{letter}'s runs differ in their {listing(side.mixed)}. Keep only like runs on a side."
    if _identities(comparison.a) & _identities(comparison.b):
        yield "The same run is on both sides, which hides any difference."
    critical = {
        case.id for side in (comparison.a, comparison.b) for case in side.runs[-1].cases if case.critical
    }
    if unseen := sorted(critical - {move.case for move in comparison.moves}):
        yield f"Critical cases that could not be compared: {listing(unseen, 5)}."


def _identities(side: Side) -> set[object]:
    return {(run.model, run.name, run.time, run.tally) for run in side.runs}


def _notes(comparison: Comparison) -> Iterator[str]:
    if comparison.rerun_interval is None:
        yield (
            "A side has one trial of one run, so rerun noise is unknown. "
            "The verdict rests on the spread between cases."
        )
        if comparison.verdict == "undecided" and _excludes_zero(comparison.interval):
            yield "The paired interval excludes zero, but so few cases moved that chance could explain them."
    elif not comparison.day_to_day:
        yield "With one run a side, day-to-day variation is not in the rerun interval."
    elif min(len(comparison.a.runs), len(comparison.b.runs)) < MIN_BASELINE_RUNS:
        yield "So few runs say little of day-to-day variation, and widen the interval. Use three a side."
    if changed := [change.what for change in comparison.changes]:
        yield f"The sides' set-ups differ in: {listing(changed)}."
    left_out = {
        "only in A": comparison.only_in_a,
        "only in B": comparison.only_in_b,
        "edited between the sides": comparison.edited,
        "with no graded trial on a side": comparison.ungraded,
    }
    for why, cases in left_out.items():
        if cases:
            yield f"Left out, {count(len(cases), 'case')} {why}: {listing(cases, 4)}."


def _before_adopting(comparison: Comparison, in_report: bool) -> Iterator[str]:
    if comparison.a.too_many_errors or comparison.b.too_many_errors:
        yield "Rerun the side that has too many errors, and compare again."
    hurt = comparison.worse_kinds or comparison.newly_failing_critical or comparison.always_to_never
    if comparison.verdict == "worse" or hurt:
        where = "" if in_report else " `--report FILE` shows them."
        yield f"Before adopting B, look into the cases that fell.{where}"
    elif comparison.verdict == "undecided":
        yield _what_would_settle(comparison)


def _what_would_settle(comparison: Comparison) -> str:
    runs, cases = comparison.runs_to_settle, comparison.cases_to_settle
    if runs is None or runs > MOST_RUNS_ADVISED:
        return (
            "If a gap in that range would matter, narrow it: four times the trials halve the range on these "
            "cases, and four times the cases halve it on others."
        )
    runs = max(runs, MIN_BASELINE_RUNS, min(len(comparison.a.runs), len(comparison.b.runs)) + 1)
    others = (
        f", and about {cases:,} cases that it holds on others" if cases and cases > comparison.cases else ""
    )
    return f"If this gap is real, about {runs} runs a side would show it{others}."
