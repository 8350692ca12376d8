"""A comparison in plain words, as terminal text and as JSON. Each output escapes the words itself."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, fields
from typing import Any

from evalkit.analysis.comparisons import CaseMove, Comparison, Gap, KindGap, Side
from evalkit.core.plaintext import count, listing, one_line, percent, wrapped
from evalkit.gating.band import MIN_BASELINE_RUNS
from evalkit.reporting.summaries import layout
from evalkit.reporting.summaries.layout import (
    Wording,
    kind_name,
    model_name,
    rate_of,
    signed,
    signed_range,
    table,
)
from evalkit.reporting.summaries.run import dollars, measures_json, seconds
from evalkit.reporting.summaries.verdict_wording import points
from evalkit.results.measures import Interval, Stats

MOST_RUNS_ADVISED = 100

BASELINE_RUNS = 5

KINDS_SHOWN = 15
MOVES_SHOWN = 5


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


def adoption_commands(comparison: Comparison) -> list[str]:
    """Shell commands that give B a baseline. Imported runs cannot be drawn again, so they are recorded."""
    a, b = comparison.a, comparison.b
    if b.runs[-1].imported_from:
        words = ["gate", *_files(b), "--record"]
    elif a.model != b.model:
        words = ["baseline", "--runs", str(BASELINE_RUNS), "--model", b.model]
    else:
        changed = [change.what for change in comparison.changes if change.what != "commit"]
        reason = f"new {', '.join(changed)}" if changed else "reviewed change"
        words = ["baseline", "--runs", str(BASELINE_RUNS), "--restart", reason]
    return [one_line(shlex.join(["evalkit", *words]))]


def how_to_adopt(comparison: Comparison) -> str:
    b = comparison.b
    commands = ", then ".join(f"`{command}`" for command in adoption_commands(comparison))
    if b.runs[-1].imported_from:
        thin = f" (a band needs {MIN_BASELINE_RUNS} runs)" if len(b.runs) < MIN_BASELINE_RUNS else ""
        return f"To adopt B, record it with {commands}{thin}, and commit the history."
    setting = "set `model` to it in the config" if comparison.a.model != b.model else "keep its set-up"
    return f"To adopt B, {setting}, run {commands}, and commit the history."


def _files(side: Side) -> list[str]:
    paths = [side.path] if side.path else [run.path for run in side.runs if run.path]
    return [f"./{path}" if str(path).startswith("-") else str(path) for path in paths] or ["RUN..."]


def comparison_text(comparison: Comparison) -> str:
    words = put_in_words(comparison)
    return layout.paragraphs(
        [_title("A", comparison.a), _title("B", comparison.b)],
        _side_by_side(comparison.a.stats, comparison.b.stats),
        _kinds(comparison),
        _falls(comparison),
        [wrapped(note) for note in words.notes],
        [wrapped(warning, first="WARNING: ") for warning in words.warnings],
        layout.ending(words),
    )


def _title(letter: str, side: Side) -> str:
    runs = f"run {one_line(side.runs[0].name, 60)}" if len(side.runs) == 1 else count(len(side.runs), "run")
    return wrapped(f"{layout.model_name(side.model, scripted=side.scripted)}, {runs}", first=f"{letter}: ")


def _side_by_side(a: Stats, b: Stats) -> list[str]:
    k = min(len(a.pass_hat_k), len(b.pass_hat_k), max(a.runs[-1].tally.graded_by_case))
    measures: dict[str, Callable[[Stats], str | None]] = {
        "rate": lambda stats: rate_of(stats.rate, stats.passes, stats.graded),
        "95% interval": lambda stats: " to ".join(map(percent, stats.interval or ())),
        "errors": lambda stats: f"{stats.errors:,}",
        f"pass^{k}": lambda stats: percent(stats.pass_hat_k[k - 1]) if k > 1 else None,
        "median latency": lambda stats: _known(seconds, stats.usage.median_latency),
        "cost of 1,000 trials": lambda s: _known(lambda cost: dollars(cost * 1000), s.usage.cost_per_trial),
    }
    rows = [(label, measure(a), measure(b)) for label, measure in measures.items()]
    known = [(label, on_a or "unknown", on_b or "unknown") for label, on_a, on_b in rows if on_a or on_b]
    return table([(count(a.cases, "shared case"), "A", "B"), *known], right=(1, 2))


def _known(word: Callable[[float], str], figure: float | None) -> str | None:
    return None if figure is None else word(figure)


def _kinds(comparison: Comparison) -> list[str]:
    if len(comparison.kinds) < 2:
        return []
    telling = sorted(comparison.kinds, key=lambda gap: gap.verdict == "undecided")[:KINDS_SHOWN]
    rows = [
        (
            kind_name(gap.kind),
            rate_of(gap.rate_a, gap.passes_a, gap.graded_a),
            rate_of(gap.rate_b, gap.passes_b, gap.graded_b),
            signed(gap.difference),
            signed_range(gap.plausible),
            gap.verdict,
        )
        for gap in sorted(telling, key=lambda gap: gap.difference)
    ]
    return [
        *table([("kind", "A", "B", "points", "95% interval", "verdict"), *rows], right=(1, 2, 3, 4)),
        *layout.left_out(len(comparison.kinds), KINDS_SHOWN),
        f"  The verdicts allow for {len(comparison.kinds):,} kinds being tested; the intervals do not.",
    ]


def _falls(comparison: Comparison) -> list[str]:
    fell = [move for move in comparison.moves if move.difference < 0]
    rose = sum(move.difference > 0 for move in comparison.moves)
    if not fell:
        return [f"No case fell, and {rose:,} rose." if rose else "No case moved."]
    rows = [
        (m.case, f"{m.passes_a}/{m.graded_a}", "to", f"{m.passes_b}/{m.graded_b}") for m in fell[:MOVES_SHOWN]
    ]
    title = f"{count(len(fell), 'case')} fell and {rose:,} rose. The largest falls:"
    return [title, *table(rows, right=(1, 3))]


def comparison_json(comparison: Comparison) -> dict[str, Any]:
    words = put_in_words(comparison)
    return {
        **{field.name: getattr(comparison, field.name) for field in fields(Gap)},
        "headline": words.headline,
        "warnings": words.warnings,
        "notes": words.notes,
        "kinds": [{"kind": gap.kind, **asdict(gap)} for gap in comparison.kinds],
        "newly_failing_critical": [move.case for move in comparison.newly_failing_critical],
        "always_to_never": [move.case for move in comparison.always_to_never],
        "only_in_a": comparison.only_in_a,
        "only_in_b": comparison.only_in_b,
        "edited": comparison.edited,
        "ungraded": comparison.ungraded,
        "day_to_day": comparison.day_to_day,
        "runs_to_settle": comparison.runs_to_settle,
        "cases_to_settle": comparison.cases_to_settle,
        "changes": [asdict(change) for change in comparison.changes],
        "adopt": adoption_commands(comparison),
        "a": _side(comparison.a),
        "b": _side(comparison.b),
        "moves": [_move(move) for move in comparison.moves if move.difference],
    }


def _side(side: Side) -> dict[str, Any]:
    return {
        "model": side.model,
        "scripted": side.scripted,
        "runs": [run.name for run in side.runs],
        "paths": [str(run.path) for run in side.runs if run.path],
        "passes": side.stats.passes,
        "fails": side.stats.fails,
        "errors": side.stats.errors,
        "rate": side.stats.rate,
        "error_share": side.errors / side.trials,
        "too_many_errors": side.too_many_errors,
        "failures": side.stats.failures,
        **measures_json(side.stats),
    }


def _move(move: CaseMove) -> dict[str, Any]:
    names = ("case", "kind", "passes_a", "graded_a", "passes_b", "graded_b", "difference")
    return {name: getattr(move, name) for name in names}
