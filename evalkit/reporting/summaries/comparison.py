"""A comparison as a summary and as JSON."""

import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from evalkit.analysis.comparisons import Comparison, Gap, Side
from evalkit.core.history import MIN_BASELINE_RUNS
from evalkit.core.moves import RATE, Interval, Level, Measure, Move, changes_between
from evalkit.core.plaintext import count, listing, one_line, percent, points, rate_of, signed
from evalkit.reporting.summaries.layout import Summary, Table, kind_name, model_name, signed_range
from evalkit.reporting.summaries.records import picked
from evalkit.reporting.summaries.stats import measures_json, rate_cell, seconds

MOST_RUNS_ADVISED = 100
NIGHTS_TO_RECORD = 5
GAPS_SHOWN, GAPS_NAMED, FALLS_SHOWN = 15, 4, 5
NAME_WIDTH = 22

_ESTIMATE = "cases difference interval rerun_interval plausible p_value verdict"
_COUNTS = "passes_a graded_a passes_b graded_b"


def comparison_summary(comparison: Comparison, *, in_report: bool = False) -> Summary:
    """With `in_report`, no sentence sends the reader to the report."""
    a, b = comparison.a, comparison.b
    alarmed = "notice" if alarms_of(comparison) else comparison.verdict
    return Summary(
        title=f"{b.label} against {a.label}",
        facts={"In use": _about(a), "Candidate": _about(b)},
        tables=(_side_by_side(comparison), *_gap_tables(comparison)),
        tone="worse" if comparison.is_worse else alarmed,
        headline=f"{_total(comparison)}.{alarms_of(comparison)}",
        causes=(*_rates(comparison), *_findings(comparison)),
        warnings=tuple(_warnings(comparison)),
        notes=(*_notes(comparison), *left_out(comparison)),
        next_steps=(*_before_adopting(comparison, in_report), *filter(None, [how_to_adopt(comparison)])),
    )


def _about(side: Side) -> str:
    runs = f"run {side.runs[0].name}" if len(side.runs) == 1 else count(len(side.runs), "run")
    return f"{model_name(side.model, scripted=side.scripted)}, {runs}"


def _total(comparison: Comparison) -> str:
    cases, a, b = count(comparison.cases, "shared case"), comparison.a.label, comparison.b.label
    verdict = comparison.verdict
    if verdict == "undecided":
        opening, what = (
            ("Worse on a score", "in the rate") if comparison.is_worse else ("Undecided", "overall")
        )
        return f"{opening}: no clear gap {what} between {b} and {a} on {cases}"
    if comparison.rate is None:
        moved = listing([gap.name for gap in comparison.deciding_scores if gap.verdict == verdict], 4)
        return f"{verdict.capitalize()}: {b} is {verdict} than {a} in {moved}, on {cases}"
    opening = (
        "Better rate, worse score" if verdict == "better" and comparison.is_worse else verdict.capitalize()
    )
    side = "above" if verdict == "better" else "below"
    return f"{opening}: {b} is {points(abs(comparison.difference))} {side} {a} on {cases}"


def alarms_of(comparison: Comparison) -> str:
    """The sentences that follow a headline's total, whatever that says."""
    scores = comparison.deciding_scores
    hurt_kinds = [*comparison.worse_kinds, *(kind for gap in scores for kind in _standing_out(gap))]
    alarms = {
        "Worse by score": [gap.name for gap in scores if gap.verdict == "worse" and comparison.rate],
        "Critical and newly failing": [gap.case for gap in comparison.newly_failing_critical],
        "Worse by kind": [*{kind_name(gap.kind): None for gap in hurt_kinds if gap.verdict == "worse"}],
        "From always passing to never": [gap.case for gap in comparison.always_to_never],
        "Over budget": [Measure(name).label for name, cost in comparison.costs.items() if cost.failed],
    }
    return "".join(f" {what}: {listing(names, 3)}." for what, names in alarms.items() if names)


def _standing_out(gap: Gap) -> list[Gap]:
    """The kinds that clearly moved, unless all of them did just as the whole did."""
    is_general = all(kind.verdict == gap.verdict for kind in gap.kinds)
    return [] if is_general else [kind for kind in gap.kinds if kind.is_clear]


def _rates(comparison: Comparison) -> Iterator[str]:
    if comparison.rate:
        yield " ".join(
            f"{side.label} passed {rate_of(side.stats.rate, side.stats.passes, side.stats.graded)}."
            for side in (comparison.a, comparison.b)
        )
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
    if gaps := comparison.newly_failing_critical:
        yield f"Critical, and never failed on {comparison.a.label}: {_with_counts(gaps)}."
    if gaps := comparison.always_to_never:
        yield f"{count(len(gaps), 'case')} went from always passing to never: {_with_counts(gaps)}."
    # Where nothing else is said, say what the data leaves open.
    is_all = comparison.rate is None and comparison.verdict == "undecided"
    for gap in comparison.scores.values():
        if gap.is_clear or is_all:
            interval = f" (a gap of {gap_range(gap)})" if gap.interval else ""
            yield f"{gap.verdict.capitalize()}: {gap.move.clause}{interval}."
    kinds = [kind for gap in _gaps(comparison) for kind in _standing_out(gap)]
    for verdict, ordered in (("worse", kinds), ("better", kinds[::-1])):
        if clauses := [kind.move.clause for kind in ordered if kind.verdict == verdict]:
            rest = f"; and {len(clauses) - GAPS_NAMED:,} more" * (len(clauses) > GAPS_NAMED)
            yield f"{verdict.capitalize()} by kind: {'; '.join(clauses[:GAPS_NAMED])}{rest}."
    for name, cost in comparison.costs.items():
        if cost.clear_rise:
            rise = Move(measure=Measure(name), before=Level(cost.baseline_mean or 0), after=Level(cost.mean))
            yield f"{'Over budget' if cost.failed else 'Dearer'}: {rise.clause}."


def _gaps(comparison: Comparison) -> list[Gap]:
    return [*filter(None, [comparison.rate]), *comparison.scores.values()]


def _with_counts(gaps: Sequence[Gap]) -> str:
    return listing(
        [f"{gap.case} ({RATE.from_to(gap.move.before, gap.move.after)})" for gap in gaps], GAPS_NAMED
    )


def gap_text(gap: Gap, difference: float) -> str:
    """With its sign: a rate's in points, and a score's in its own units."""
    return signed(difference) if gap.measure == RATE else gap.measure.show(difference, sign="+")


def gap_range(gap: Gap) -> str:
    return " to ".join(gap_text(gap, end) for end in gap.plausible or ())


def _warnings(comparison: Comparison) -> Iterator[str]:
    a, b = comparison.a, comparison.b
    for side in (a, b):
        if side.too_many_errors:
            share = rate_of(side.errors / side.trials, side.errors, side.trials)
            yield (
                f"{side.label} is missing evidence: {share} of its trials are errors, over the limit of "
                f"{percent(side.max_error_share)}. Rerun it before you trust this comparison."
            )
        if unfinished := [run.name for run in side.runs if not run.finished]:
            yield f"{side.label} has {count(len(unfinished), 'unfinished run')}: {listing(unfinished, 3)}."
        if side.mixed:
            yield f"{side.label}'s runs differ in their {listing(side.mixed)}. Keep like runs on a side."
    on_a, on_b = ({(run.model, run.name, run.time, run.tally) for run in side.runs} for side in (a, b))
    if on_a & on_b:
        yield "The same run is on both sides, which hides any difference."
    yardsticks = changes_between(a.runs[-1].graded_by, b.runs[-1].graded_by)
    if parts := [change.what for change in yardsticks if change.before and change.after]:
        yield f"The sides were not graded alike ({listing(parts)}), which alone could explain a gap."
    if comparison.unshared_scores:
        names = listing(comparison.unshared_scores)
        yield f"Scores that could not be compared, being on one side only or on two ranges: {names}."
    lone = {gap.name: gap.one_sided for gap in comparison.scores.values() if gap.declared}
    lone |= {
        name: c.unmeasured + c.uncompared for name, c in comparison.costs.items() if c.budget is not None
    }
    if named := [f"{name} on {count(cases, 'case')}" for name, cases in lone.items() if cases]:
        yield f"Measured on one side only, so not compared: {listing(named)}."
    critical = {case.id for side in (a, b) for case in side.runs[-1].cases if case.critical}
    if unseen := sorted(critical - comparison.definitions.keys()):
        yield f"Critical cases that could not be compared: {listing(unseen, 5)}."


def _notes(comparison: Comparison) -> Iterator[str]:
    if comparison.candidates > 1:
        yield f"Intervals and verdicts allow for {comparison.candidates} candidates being tested."
    if undeclared := [name for name, gap in comparison.scores.items() if not gap.declared]:
        yield f"Not declared, so higher is taken to be better: {listing(undeclared)}."
    if comparison.rate is None:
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
    if len(comparison.kinds) > 1 or len(comparison.scores) > 1:
        yield "The verdicts allow for the number of kinds and scores that are tested. The intervals do not."


def left_out(comparison: Comparison) -> list[str]:
    cases = {
        f"only in {comparison.a.label}": comparison.only_in_a,
        f"only in {comparison.b.label}": comparison.only_in_b,
        "edited between the sides": comparison.edited,
        "with no graded trial on a side": comparison.ungraded,
    }
    return [
        f"Left out, {count(len(ids), 'case')} {why}: {listing(ids, 4)}." for why, ids in cases.items() if ids
    ]


def _before_adopting(comparison: Comparison, in_report: bool) -> Iterator[str]:
    if comparison.a.too_many_errors or comparison.b.too_many_errors:
        yield "Rerun the side that has too many errors, and compare again."
    where = "" if in_report else " `--report FILE` shows them."
    if comparison.is_worse:
        yield f"Keep {comparison.a.label}, or mend the cases that fell and compare again.{where}"
    elif alarms_of(comparison):
        yield f"Before adopting {comparison.b.label}, look into what got worse.{where}"
    elif comparison.verdict == "undecided":
        yield _what_would_settle(comparison)


def _what_would_settle(comparison: Comparison) -> str:
    runs, cases = comparison.runs_to_settle, comparison.cases_to_settle
    if runs is not None and runs <= MOST_RUNS_ADVISED:
        runs = max(runs, MIN_BASELINE_RUNS, min(len(comparison.a.runs), len(comparison.b.runs)) + 1)
        others = f", and about {_roughly(cases or 0)} cases that it holds on others" * (
            (cases or 0) > comparison.cases
        )
        return f"If this gap is real, about {runs} runs a side would show it{others}."
    opening = "If a gap in that range would matter, narrow it"
    # Trials narrow only the part of the range that comes from cases which vary between trials.
    varies = any(0 < rate < 1 for move in comparison.moves for rate in (move.rate_a, move.rate_b))
    if not (comparison.rerun_interval and varies):
        return f"{opening}: four times the cases halve it."
    more = "four times the runs halve it" if comparison.day_to_day else "three runs a side narrow it"
    return f"{opening}: {more} on these cases, and more cases narrow it on others."


def adoption_commands(comparison: Comparison) -> list[str]:
    """Shell commands that give B a history, unless it is worse. Imported runs are recorded, not redrawn."""
    a, b = comparison.a, comparison.b
    if comparison.is_worse:
        return []
    if b.runs[-1].imported_from:
        words = ["gate", *_files(b), "--record"]
    elif a.model != b.model:
        words = ["baseline", "--runs", str(NIGHTS_TO_RECORD), "--model", b.model]
    else:
        changed = [change.what for change in comparison.changes if change.what != "commit"]
        reason = f"new {', '.join(changed)}" if changed else "reviewed change"
        words = ["baseline", "--runs", str(NIGHTS_TO_RECORD), "--restart", reason]
    return [one_line(shlex.join(["evalkit", *words, *comparison.flags]))]


def how_to_adopt(comparison: Comparison) -> str:
    """Empty for a side that is worse."""
    b = comparison.b
    commands = ", then ".join(f"`{command}`" for command in adoption_commands(comparison))
    if not commands:
        return ""
    if b.runs[-1].imported_from:
        thin = f" (the gate needs {MIN_BASELINE_RUNS} runs)" if len(b.runs) < MIN_BASELINE_RUNS else ""
        return f"To adopt {b.label}, record it with {commands}{thin}, and commit the history."
    setting = "set `model` to it in the config" if comparison.a.model != b.model else "keep its set-up"
    return f"To adopt {b.label}, {setting}, run {commands}, and commit the history."


def _files(side: Side) -> list[str]:
    paths = [side.path] if side.path else [run.path for run in side.runs if run.path]
    return [f"./{path}" if str(path).startswith("-") else str(path) for path in paths] or ["RUN..."]


def _heads(comparison: Comparison) -> tuple[str, str]:
    """The sides' names as column heads. Those of one model differ only in their ends."""
    a, b = comparison.a, comparison.b
    names = [side.name[len(side.model) + 2 : -1] if a.model == b.model else side.name for side in (a, b)]
    first, second = (name if len(name) <= NAME_WIDTH else f"…{name[1 - NAME_WIDTH :]}" for name in names)
    return first, second


def _side_by_side(comparison: Comparison) -> Table:
    sides = comparison.a.stats, comparison.b.stats
    trials = comparison.a.stats.panel.outcome.count.max()  # of one run, however many are pooled
    k = min(trials, *(len(side.pass_hat_k) for side in sides))
    figures = {
        "rate": [rate_cell(side.rate, side.passes, side.graded) for side in sides if side.graded],
        "95% interval": [" to ".join(map(percent, side.interval)) for side in sides if side.interval],
        "errors": [f"{side.errors:,}" for side in sides],
        f"pass^{k}": [percent(side.pass_hat_k[k - 1]) for side in sides if k > 1],
        "median latency": [
            seconds(side.usage.median_latency) for side in sides if "latency" in comparison.costs
        ],
    }
    for name, cost in comparison.costs.items():
        figures[f"mean {Measure(name).label}"] = [*map(Measure(name).show, (cost.baseline_mean, cost.mean))]
    rows = [(label, *cells) for label, cells in figures.items() if len(cells) == 2]
    return Table(
        ("", *_heads(comparison)), rows, f"On {count(comparison.cases, 'shared case')}", right=(1, 2)
    )


def _gap_tables(comparison: Comparison) -> Iterator[Table]:
    def row(name: str, gap: Gap) -> tuple[str, ...]:
        levels = (
            rate_cell(level.mean, level.passes, level.trials)
            if level.trials
            else gap.measure.show(level.mean)
            for level in (gap.move.before, gap.move.after)
        )
        return name, *levels, gap_text(gap, gap.difference), gap_range(gap), gap.verdict

    heads = _heads(comparison)
    scores = [row(name, gap) for name, gap in comparison.scores.items()]
    yield Table(("score", *heads, "gap", "interval", "verdict"), scores, "Scores", right=range(1, 5))
    if len(comparison.kinds) > 1:
        kinds = [
            row(kind_name(gap.kind), gap) for gap in sorted(comparison.kinds, key=lambda g: not g.is_clear)
        ]
        header = ("kind", *heads, "points", "interval", "verdict")
        yield Table(header, kinds, "By kind", right=range(1, 5), most=GAPS_SHOWN)
    gap = comparison.decided_by
    falls = [(case, gap.measure.from_to(*gap.by_case[case])) for case in gap.worse_cases]
    rises = sum(a.mean != b.mean for a, b in gap.move.levels) - len(falls)
    title = f"In {gap.measure.label}, {count(len(falls), 'case')} did worse and {rises:,} better"
    yield Table(("case", " to ".join(heads)), falls, title, right=(1,), most=FALLS_SHOWN, cases=0)


def comparison_json(comparison: Comparison) -> dict[str, Any]:
    def score(gap: Gap) -> dict[str, Any]:
        return picked(gap, f"kind {_ESTIMATE} mean_a mean_b") | {"kinds": [*map(score, gap.kinds)]}

    def side(one: Side) -> dict[str, Any]:
        runs = {
            "runs": [run.name for run in one.runs],
            "paths": [str(run.path) for run in one.runs if run.path],
        }
        about = picked(one, "name model scripted too_many_errors") | {"error_share": one.errors / one.trials}
        return about | runs | measures_json(one.stats)

    costs = "mean baseline_mean change budget clear_rise failed"
    return {
        **picked(
            comparison, f"{_ESTIMATE} rate_a rate_b candidates changes only_in_a only_in_b edited ungraded"
        ),
        **picked(comparison, "day_to_day runs_to_settle cases_to_settle"),
        **comparison_summary(comparison).words,
        "decided_by": comparison.decided_by.name,
        "kinds": [picked(gap, f"kind {_ESTIMATE} rate_a rate_b {_COUNTS}") for gap in comparison.kinds],
        "newly_failing_critical": [gap.case for gap in comparison.newly_failing_critical],
        "always_to_never": [gap.case for gap in comparison.always_to_never],
        "worse_cases": comparison.decided_by.worse_cases,
        "adopt": adoption_commands(comparison),
        "scores": {name: score(gap) for name, gap in comparison.scores.items()},
        "costs": {name: picked(cost, costs) for name, cost in comparison.costs.items()},
        "a": side(comparison.a),
        "b": side(comparison.b),
        "moves": [
            picked(gap, f"case kind {_COUNTS} difference") for gap in comparison.moves if gap.difference
        ],
    }
