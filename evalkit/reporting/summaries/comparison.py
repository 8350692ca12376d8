"""A comparison in plain words, as terminal text and as JSON. Each output escapes the words itself."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, fields
from typing import Any

from evalkit.analysis.comparisons import CaseMove, Comparison, Gap, KindGap, ScoreGap, Side
from evalkit.core.plaintext import count, listing, one_line, percent, wrapped
from evalkit.core.scores import Score
from evalkit.gating.band import MIN_BASELINE_RUNS
from evalkit.reporting.summaries import layout
from evalkit.reporting.summaries.layout import (
    Wording,
    kind_name,
    points,
    rate_of,
    signed,
    signed_range,
    table,
)
from evalkit.reporting.summaries.run import measures_json, rate_cell, seconds
from evalkit.reporting.summaries.scores import COST_LABELS, cost_rise, cost_value, costs_json, score_value
from evalkit.results.measures import Interval, Stats

MOST_RUNS_ADVISED = 100

BASELINE_RUNS = 5

KINDS_SHOWN = 15
MOVES_SHOWN = 5
NAME_WIDTH = 22


def put_in_words(comparison: Comparison, *, in_report: bool = False) -> Wording:
    """With `in_report`, no sentence sends the reader to the report."""
    return Wording(
        headline=_headline(comparison),
        causes=(*_rates(comparison), *_findings(comparison), *_score_findings(comparison)),
        warnings=tuple(_warnings(comparison)),
        notes=tuple(_notes(comparison)),
        next_steps=(*_before_adopting(comparison, in_report), *filter(None, [how_to_adopt(comparison)])),
    )


def side_name(side: Side) -> str:
    return one_line(side.name, 80)


def _headline(comparison: Comparison) -> str:
    cases, a, b = count(comparison.cases, "shared case"), side_name(comparison.a), side_name(comparison.b)
    verdict, scores = comparison.verdict, comparison.deciding_scores
    worse = [gap.name for gap in scores if gap.verdict == "worse"]
    side = "above" if verdict == "better" else "below"
    if verdict == "undecided":
        opening = "Worse on a score" if worse else "Undecided"
        what = "in the rate" if worse else "overall"
        overall = f"{opening}: no clear gap {what} between {b} and {a} on {cases}"
    elif comparison.difference is None:
        moved = listing([gap.name for gap in scores if gap.verdict == verdict], 4)
        overall = f"{verdict.capitalize()}: {b} is {verdict} than {a} in {moved}, on {cases}"
    else:
        opening = "Better rate, worse score" if worse and verdict == "better" else verdict.capitalize()
        overall = f"{opening}: {b} is {points(abs(comparison.difference))} {side} {a} on {cases}"
    return f"{overall}.{alarms_of(comparison)}"


def alarms_of(comparison: Comparison) -> str:
    """The sentences that follow a headline's total, whatever that says."""
    scores = comparison.deciding_scores
    beside_a_rate = [] if comparison.difference is None else scores
    hurt_kinds = [gap.kind for gap in comparison.worse_kinds]
    hurt_kinds += [kind.kind or "" for gap in scores for kind in gap.worse_kinds]
    alarms = {
        "worse by score": [gap.name for gap in beside_a_rate if gap.verdict == "worse"],
        "critical and newly failing": [move.case for move in comparison.newly_failing_critical],
        "worse by kind": [*dict.fromkeys(map(kind_name, hurt_kinds))],
        "from always passing to never": [move.case for move in comparison.always_to_never],
        "over budget": [COST_LABELS[name] for name, cost in comparison.costs.items() if cost.failed],
    }
    return "".join(f" {what.capitalize()}: {listing(names, 3)}." for what, names in alarms.items() if names)


def _rates(comparison: Comparison) -> Iterator[str]:
    def passed(side: Side) -> str:
        rate = rate_of(side.stats.rate, side.stats.passes, side.stats.graded)
        return f"{side_name(side)}{f', a {layout.SCRIPTED},' * side.scripted} passed {rate}."

    if comparison.difference is not None and comparison.plausible:
        yield f"{passed(comparison.a)} {passed(comparison.b)}"
        gap = f"The gap is {signed(comparison.difference)} points"
        if comparison.verdict == "undecided":
            yield _what_is_ruled_out(gap, comparison.plausible, comparison.interval)
        else:
            yield _whether_it_holds(gap, comparison)


def _what_is_ruled_out(gap: str, plausible: Interval, interval: Interval | None) -> str:
    low, high = plausible
    ruled_out = [
        f"a {move} of more than {points(max(size, 0.001))}"  # the least that does not read as 0.0
        for move, size in (("loss", -low), ("gain", high))
        if 0 < size < 1
    ]
    if not ruled_out:
        return f"{gap}, on too little data to rule out any gap."
    is_wider = interval is not None and (interval[0] < low or interval[1] > high)
    others = f" On others like them, expect {signed_range(interval)}." if interval and is_wider else ""
    return f"{gap}. On these cases, the data rules out {' and '.join(ruled_out)}.{others}"


def _whether_it_holds(gap: str, comparison: Comparison) -> str:
    if comparison.rerun_interval:
        gap += f", and rerunning these cases puts it at {signed_range(comparison.rerun_interval)}"
    if comparison.interval is None:
        return f"{gap}. One case says nothing of others."
    others = f"on other cases like these ({signed_range(comparison.interval)})"
    if _excludes_zero(comparison.interval):
        return f"{gap}. It should hold {others}."
    needed = comparison.cases_to_settle
    cure = f": showing that takes about {_roughly(needed)} cases" if needed else ""
    return f"{gap}. It may not hold {others}{cure}."


def _roughly(number: int) -> str:
    """Rounded up to two digits."""
    step = 10 ** max(len(str(number)) - 2, 0)
    return f"{-(-number // step) * step:,}"


def _excludes_zero(interval: Interval | None) -> bool:
    return interval is not None and interval[0] * interval[1] > 0


def _findings(comparison: Comparison) -> Iterator[str]:
    if moves := comparison.newly_failing_critical:
        yield f"Critical, and never failed on {side_name(comparison.a)}: {_with_counts(moves)}."
    for word, kinds in (("Worse", comparison.worse_kinds), ("Better", comparison.better_kinds[::-1])):
        if kinds and len(comparison.kinds) > 1:
            yield f"{word} by kind: {_some([_kind_with_counts(gap) for gap in kinds])}."
    if moves := comparison.always_to_never:
        yield f"{count(len(moves), 'case')} went from always passing to never: {_with_counts(moves)}."


def _score_findings(comparison: Comparison) -> Iterator[str]:
    # Where nothing else is said, say what the data leaves open.
    is_all = comparison.difference is None and comparison.verdict == "undecided"
    for gap in comparison.scores.values():
        if gap.verdict != "undecided" or is_all:
            gaps = f" (a gap of {gap_range(gap.interval, gap.score)})" if gap.interval else ""
            yield f"{one_line(gap.name, 60)} went {_from_and_to(gap)}{gaps}: {gap.verdict}."
        if kinds := [f"{kind_name(kind.kind or '')}, {_from_and_to(kind)}" for kind in gap.worse_kinds]:
            yield f"{one_line(gap.name, 60)} is worse by kind: {_some(kinds)}."
    for cost in comparison.costs.values():
        if cost.clear_rise:
            yield f"{cost_rise(cost)}{', over its budget' if cost.failed else ''}."


def _from_and_to(gap: ScoreGap) -> str:
    return f"from {score_value(gap.mean_a, gap.score)} to {score_value(gap.mean_b, gap.score)}"


def gap_range(interval: Interval | None, score: Score) -> str:
    return " to ".join(score_value(end, score, sign="+") for end in interval or ())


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
    for side in (comparison.a, comparison.b):
        name = side_name(side)
        if side.too_many_errors:
            yield (
                f"{name} is missing evidence: {percent(side.errors / side.trials)} of its trials "
                f"({side.errors:,}/{side.trials:,}) are errors, over the limit of "
                f"{percent(comparison.max_error_share)}. Rerun it before you trust this comparison."
            )
        if unfinished := [run.name for run in side.runs if not run.finished]:
            yield f"{name} has {count(len(unfinished), 'unfinished run')}: {listing(unfinished, 3)}."
        if side.mixed:
            yield f"The runs of {name} differ in their {listing(side.mixed)}. Keep only like runs on a side."
    if _identities(comparison.a) & _identities(comparison.b):
        yield "The same run is on both sides, which hides any difference."
    if comparison.regraded:
        parts = listing([change.what for change in comparison.regraded])
        yield f"The sides were not graded alike ({parts}), which alone could explain a gap."
    if comparison.unshared_scores:
        names = listing(comparison.unshared_scores)
        yield f"Scores that could not be compared, being on one side only or on two ranges: {names}."
    lone = [(gap.name, gap.one_sided) for gap in comparison.scores.values() if gap.declared]
    lone += [
        (name, c.unmeasured + c.uncompared) for name, c in comparison.costs.items() if c.budget is not None
    ]
    if named := [f"{one_line(name, 60)} on {count(cases, 'case')}" for name, cases in lone if cases]:
        yield f"Measured on one side only, so not compared: {listing(named)}."
    compared = {move.case for move in comparison.moves}.union(
        *(g.case_means for g in comparison.scores.values())
    )
    critical = {
        case.id for side in (comparison.a, comparison.b) for case in side.runs[-1].cases if case.critical
    }
    if unseen := sorted(critical - compared):
        yield f"Critical cases that could not be compared: {listing(unseen, 5)}."


def _identities(side: Side) -> set[object]:
    return {(run.model, run.name, run.time, run.tally) for run in side.runs}


def _notes(comparison: Comparison) -> Iterator[str]:
    if comparison.candidates > 1:
        yield f"Intervals and verdicts allow for {comparison.candidates} candidates being tested."
    if undeclared := [name for name, gap in comparison.scores.items() if not gap.declared]:
        yield f"Not declared, so higher is taken to be better: {listing(undeclared)}."
    if comparison.difference is None:
        if not comparison.day_to_day:
            yield "With one run a side, day-to-day variation is not in the verdicts."
    elif comparison.rerun_interval is None:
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
        f"only in {side_name(comparison.a)}": comparison.only_in_a,
        f"only in {side_name(comparison.b)}": comparison.only_in_b,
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
    hurt_by_score = any(gap.worse_kinds for gap in comparison.deciding_scores)
    where = "" if in_report else " `--report FILE` shows them."
    if comparison.is_worse:
        yield f"Keep {side_name(comparison.a)}, or mend the cases that fell and compare again.{where}"
    elif hurt or hurt_by_score:
        yield f"Before adopting {side_name(comparison.b)}, look into the cases that fell.{where}"
    elif comparison.verdict == "undecided":
        yield _what_would_settle(comparison)


def _what_would_settle(comparison: Comparison) -> str:
    runs, cases = comparison.runs_to_settle, comparison.cases_to_settle
    if runs is None or runs > MOST_RUNS_ADVISED:
        opening = "If a gap in that range would matter, narrow it"
        # Trials narrow only the part of the range that comes from cases which vary between trials.
        varies = any(0 < rate < 1 for move in comparison.moves for rate in (move.rate_a, move.rate_b))
        if comparison.rerun_interval and varies and not comparison.day_to_day:
            return f"{opening}: three runs a side narrow it on these cases, and more cases on others."
        if comparison.rerun_interval and varies:
            return (
                f"{opening}: four times the runs halve it on these cases, and four times the cases on others."
            )
        return f"{opening}: four times the cases halve it."
    runs = max(runs, MIN_BASELINE_RUNS, min(len(comparison.a.runs), len(comparison.b.runs)) + 1)
    others = (
        f", and about {_roughly(cases)} cases that it holds on others"
        if cases and cases > comparison.cases
        else ""
    )
    return f"If this gap is real, about {runs} runs a side would show it{others}."


def adoption_commands(comparison: Comparison) -> list[str]:
    """Shell commands that give B a baseline, unless it is worse. Imported runs are recorded, not redrawn."""
    a, b = comparison.a, comparison.b
    if comparison.is_worse:
        return []
    if b.runs[-1].imported_from:
        words = ["gate", *_files(b), "--record"]
    elif a.model != b.model:
        words = ["baseline", "--runs", str(BASELINE_RUNS), "--model", b.model]
    else:
        changed = [change.what for change in comparison.changes if change.what != "commit"]
        reason = f"new {', '.join(changed)}" if changed else "reviewed change"
        words = ["baseline", "--runs", str(BASELINE_RUNS), "--restart", reason]
    return [one_line(shlex.join(["evalkit", *words, *comparison.flags]))]


def how_to_adopt(comparison: Comparison) -> str:
    """Empty for a side that is worse."""
    b = comparison.b
    commands = ", then ".join(f"`{command}`" for command in adoption_commands(comparison))
    if not commands:
        return ""
    if b.runs[-1].imported_from:
        thin = f" (a band needs {MIN_BASELINE_RUNS} runs)" if len(b.runs) < MIN_BASELINE_RUNS else ""
        return f"To adopt {side_name(b)}, record it with {commands}{thin}, and commit the history."
    setting = "set `model` to it in the config" if comparison.a.model != b.model else "keep its set-up"
    return f"To adopt {side_name(b)}, {setting}, run {commands}, and commit the history."


def _files(side: Side) -> list[str]:
    paths = [side.path] if side.path else [run.path for run in side.runs if run.path]
    return [f"./{path}" if str(path).startswith("-") else str(path) for path in paths] or ["RUN..."]


def comparison_text(comparison: Comparison) -> str:
    words = put_in_words(comparison)
    return layout.paragraphs(
        [_title("In use:    ", comparison.a), _title("Candidate: ", comparison.b)],
        _side_by_side(comparison),
        _scores(comparison),
        _kinds(comparison),
        _falls(comparison),
        [wrapped(note) for note in words.notes],
        [wrapped(warning, first="WARNING: ") for warning in words.warnings],
        layout.ending(words),
    )


def _title(role: str, side: Side) -> str:
    runs = f"run {one_line(side.runs[0].name, 60)}" if len(side.runs) == 1 else count(len(side.runs), "run")
    return wrapped(f"{layout.model_name(side.model, scripted=side.scripted)}, {runs}", first=role)


def _heads(comparison: Comparison) -> tuple[str, str]:
    """The sides' names as column heads. Those of one model differ only in their ends."""
    a, b = comparison.a, comparison.b
    names = [side.name[len(side.model) + 2 : -1] if a.model == b.model else side.name for side in (a, b)]
    first, second = (name if len(name) <= NAME_WIDTH else f"…{name[1 - NAME_WIDTH :]}" for name in names)
    return first, second


def _side_by_side(comparison: Comparison) -> list[str]:
    a, b = comparison.a.stats, comparison.b.stats
    k = min(len(a.pass_hat_k), len(b.pass_hat_k), max(a.runs[-1].tally.graded_by_case))
    has_rate = comparison.difference is not None
    measures: dict[str, Callable[[Stats], str | None]] = {
        "rate": lambda stats: rate_cell(stats.rate, stats.passes, stats.graded) if has_rate else None,
        "95% interval": lambda stats: " to ".join(map(percent, stats.interval or ())),
        "errors": lambda stats: f"{stats.errors:,}",
        f"pass^{k}": lambda stats: percent(stats.pass_hat_k[k - 1]) if k > 1 else None,
        "median latency": lambda stats: _known(seconds, stats.usage.median_latency),
    }
    rows = [(label, measure(a), measure(b)) for label, measure in measures.items()]
    for name, cost in comparison.costs.items():
        means = (cost.baseline_mean, cost.mean)
        on_a, on_b = (None if mean is None else cost_value(name, mean) for mean in means)
        rows.append((f"mean {COST_LABELS[name]}", on_a, on_b))
    known = [(label, on_a or "unknown", on_b or "unknown") for label, on_a, on_b in rows if on_a or on_b]
    return table([(count(a.cases, "shared case"), *_heads(comparison)), *known], right=(1, 2))


def _scores(comparison: Comparison) -> list[str]:
    rows = [
        (
            gap.name,
            *(score_value(mean, gap.score) for mean in (gap.mean_a, gap.mean_b)),
            gap_range(gap.interval, gap.score),
            gap.verdict,
        )
        for gap in comparison.scores.values()
    ]
    if not rows:
        return []
    lines = table([("score", *_heads(comparison), "gap", "verdict"), *rows], right=(1, 2, 3))
    allowance = f"  The verdicts allow for {len(rows):,} scores being tested; the intervals do not."
    return [*lines, allowance] if len(rows) > 1 else lines


def _known(word: Callable[[float], str], figure: float | None) -> str | None:
    return None if figure is None else word(figure)


def _kinds(comparison: Comparison) -> list[str]:
    if len(comparison.kinds) < 2:
        return []
    telling = sorted(comparison.kinds, key=lambda gap: gap.verdict == "undecided")[:KINDS_SHOWN]
    rows = [
        (
            kind_name(gap.kind),
            rate_cell(gap.rate_a, gap.passes_a, gap.graded_a),
            rate_cell(gap.rate_b, gap.passes_b, gap.graded_b),
            signed(gap.difference),
            signed_range(gap.plausible),
            gap.verdict,
        )
        for gap in sorted(telling, key=lambda gap: gap.difference)
    ]
    return [
        *table([("kind", *_heads(comparison), "points", "interval", "verdict"), *rows], right=(1, 2, 3, 4)),
        *layout.left_out(len(comparison.kinds), KINDS_SHOWN),
        f"  The verdicts allow for {len(comparison.kinds):,} kinds being tested; the intervals do not.",
    ]


def _falls(comparison: Comparison) -> list[str]:
    if not comparison.moves:
        return []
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
        "candidates": comparison.candidates,
        "scores": {name: _score(gap) for name, gap in comparison.scores.items()},
        "costs": costs_json(comparison.costs),
        "a": _side(comparison.a),
        "b": _side(comparison.b),
        "moves": [_move(move) for move in comparison.moves if move.difference],
    }


def _side(side: Side) -> dict[str, Any]:
    return {
        "name": side.name,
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


def _score(gap: ScoreGap) -> dict[str, Any]:
    names = ("difference", "interval", "verdict", "p_value", "mean_a", "mean_b", "cases")
    own = {name: getattr(gap, name) for name in names}
    return own | ({"kinds": [*map(_score, gap.kinds)]} if gap.kind is None else {"kind": gap.kind})


def _move(move: CaseMove) -> dict[str, Any]:
    names = ("case", "kind", "passes_a", "graded_a", "passes_b", "graded_b", "difference")
    return {name: getattr(move, name) for name in names}
