"""A comparison as a summary and as JSON."""

import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from evalkit.analysis.comparisons import Comparison, Gap, Side
from evalkit.core.history import MIN_BASELINE_RUNS
from evalkit.core.moves import RATE, Measure, changes_between
from evalkit.core.plaintext import count, listing, one_line, percent, points, rate_of, signed
from evalkit.reporting.summaries.layout import Summary, Table, kind_name, model_name, rate_cell, signed_range
from evalkit.reporting.summaries.records import picked
from evalkit.reporting.summaries.stats import measures_json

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
        causes=tuple(_findings(comparison)),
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
    by_score = comparison.is_worse and verdict != "worse"
    opening = "Worse on a score" if by_score else verdict.capitalize()
    if verdict == "undecided":
        what = "in the rate" if by_score else "overall"
        return f"{opening}: no clear gap {what} between {b} and {a} on {cases}"
    if comparison.rate is None:
        moved = listing([gap.name for gap in comparison.deciding_scores if gap.verdict == verdict], 4)
        return f"{opening}: {b} is {verdict} than {a} in {moved}, on {cases}"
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
        "Over budget": [cost.measure.label for cost in comparison.costs.values() if cost.failed],
    }
    return "".join(f" {what}: {listing(names, 3)}." for what, names in alarms.items() if names)


def _standing_out(gap: Gap) -> list[Gap]:
    """The kinds that clearly moved, unless all of them did just as the whole did."""
    is_general = all(kind.verdict == gap.verdict for kind in gap.kinds)
    return [] if is_general else [kind for kind in gap.kinds if kind.is_clear]


def _findings(comparison: Comparison) -> Iterator[str]:
    if comparison.rate:
        yield " ".join(_how_sure(comparison.rate, comparison.cases_to_settle))
    if gaps := comparison.newly_failing_critical:
        yield f"Critical, and never failed on {comparison.a.label}: {_named(gaps)}."
    if gaps := comparison.always_to_never:
        yield f"{count(len(gaps), 'case')} went from always passing to never: {_named(gaps)}."
    for gap in comparison.scores.values():
        if gap.is_clear:
            yield f"{gap.verdict.capitalize()}: {gap.move.clause} (a gap of {gap_range(gap)})."
    for gap in filter(None, [comparison.rate, *comparison.scores.values()]):
        for verdict, ordered in (("worse", _standing_out(gap)), ("better", _standing_out(gap)[::-1])):
            if kinds := [kind for kind in ordered if kind.verdict == verdict]:
                yield f"{verdict.capitalize()} by kind, in {gap.measure.label}: {_named(kinds)}."
    for cost in comparison.costs.values():
        if cost.clear_rise:
            yield f"{'Over budget' if cost.failed else 'Dearer'}: {cost.move.clause}."


def _how_sure(rate: Gap, cases_to_settle: int | None) -> Iterator[str]:
    """What the data says of these cases, and then of others."""
    yield f"The gap is {signed(rate.difference)} points."
    low, high = rate.plausible or (-1, 1)
    if not rate.is_clear:
        limits = {"loss": max(-low, 0.001), "gain": max(high, 0.001)}  # the least that is not shown as 0.0
        out = [f"a {way} of more than {points(size)}" for way, size in limits.items() if size < 1]
        yield f"On these cases, the data rules out {' and '.join(out) or 'nothing'}."
    elif rate.rerun_interval:
        yield f"Rerunning these cases puts it at {gap_range(rate)}."
    if rate.interval:
        others = f"on other cases like these ({signed_range(rate.interval)})"
        if not rate.is_clear:
            yield f"On other cases like these, expect {signed_range(rate.interval)}."
        elif rate.interval[0] * rate.interval[1] > 0:
            yield f"It should hold {others}."
        else:
            cure = f": showing that takes about {_roughly(cases_to_settle)} cases" if cases_to_settle else ""
            yield f"It may not hold {others}{cure}."


def _roughly(number: int) -> str:
    """Rounded up to two digits."""
    step = 10 ** max(len(str(number)) - 2, 0)
    return f"{-(-number // step) * step:,}"


def _named(gaps: Sequence[Gap]) -> str:
    """Of kinds or of single cases: `refund (45/45 to 26/45), ...`."""
    names = (kind_name(gap.kind) if gap.move.shape == "kind" else gap.case for gap in gaps)
    levels = (gap.measure.from_to(gap.move.before, gap.move.after) for gap in gaps)
    return listing([*map("{} ({})".format, names, levels)], GAPS_NAMED)


def gap_text(gap: Gap, difference: float) -> str:
    """With its sign: a rate's in points, and a score's in its own units."""
    return signed(difference) if gap.measure == RATE else gap.measure.show(difference, sign="+")


def gap_range(gap: Gap) -> str:
    return " to ".join(gap_text(gap, end) for end in gap.plausible or ())


def _warnings(comparison: Comparison) -> Iterator[str]:
    a, b = comparison.a, comparison.b
    for side in (a, b):
        if side.too_many_errors:
            share = rate_of(side.error_share, side.errors, side.trials)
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
    lone |= {c.name: c.unmeasured + c.uncompared for c in comparison.costs.values() if c.budget is not None}
    if named := [f"{name} on {count(cases, 'case')}" for name, cases in lone.items() if cases]:
        yield f"Measured on one side only, so not compared: {listing(named)}."
    critical = {case.id for side in (a, b) for case in side.runs[-1].cases if case.critical}
    if unseen := sorted(critical - comparison.definitions.keys()):
        yield f"Critical cases that could not be compared: {listing(unseen, 5)}."


def _notes(comparison: Comparison) -> Iterator[str]:
    if undeclared := [name for name, gap in comparison.scores.items() if not gap.declared]:
        yield f"Not declared, so higher is taken to be better: {listing(undeclared)}."
    if comparison.rate and comparison.rerun_interval is None:
        yield (
            "A side has one trial of one run, so rerun noise is unknown. The verdict rests on the spread "
            "between cases, and needs more of them to move than chance explains."
        )
    elif not comparison.day_to_day:
        what = "rerun interval" if comparison.rate else "verdicts"
        yield f"With one run a side, day-to-day variation is not in the {what}."
    elif min(len(comparison.a.runs), len(comparison.b.runs)) < MIN_BASELINE_RUNS:
        yield "So few runs say little of day-to-day variation, and widen the interval. Use three a side."
    if changed := [change.what for change in comparison.changes]:
        yield f"The sides' set-ups differ in: {listing(changed)}."
    yield from allowances(comparison)


def allowances(comparison: Comparison) -> Iterator[str]:
    if comparison.candidates > 1:
        yield f"Intervals and verdicts allow for {comparison.candidates} candidates being tested."
    if len(comparison.kinds) > 1 or len(comparison.scores) > 1:
        yield "The verdicts allow for the number of kinds and scores that are tested. The intervals do not."


def left_out(comparison: Comparison) -> list[str]:
    lists = comparison.left_out.items()
    return [f"Left out, {count(len(ids), 'case')} {why}: {listing(ids, 4)}." for why, ids in lists if ids]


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
    runs, cases = comparison.runs_to_settle, comparison.cases_to_settle or 0
    if runs is None or runs > MOST_RUNS_ADVISED:
        return "If a gap in that range would matter, narrow it: four times the cases halve it."
    runs = max(runs, MIN_BASELINE_RUNS, min(len(comparison.a.runs), len(comparison.b.runs)) + 1)
    others = f", and about {_roughly(cases)} cases that it holds on others" * (cases > comparison.cases)
    return f"If this gap is real, about {runs} runs a side would show it{others}."


def adoption_commands(comparison: Comparison) -> list[str]:
    """Shell commands that give B a history, unless it is worse. Imported runs are recorded, not redrawn."""
    a, b = comparison.a, comparison.b
    if comparison.is_worse:
        return []
    if b.runs[-1].imported_from:
        paths = [str(path) for path in ([b.path] if b.path else [run.path for run in b.runs]) if path]
        words = ["gate", *("./" * path.startswith("-") + path for path in paths or ["RUN..."]), "--record"]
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
    if not (commands := "".join(f"`{command}`" for command in adoption_commands(comparison))):
        return ""
    if b.runs[-1].imported_from:
        thin = f" (the gate needs {MIN_BASELINE_RUNS} runs)" if len(b.runs) < MIN_BASELINE_RUNS else ""
        return f"To adopt {b.label}, record it with {commands}{thin}, and commit the history."
    setting = "set `model` to it in the config" if comparison.a.model != b.model else "keep its set-up"
    return f"To adopt {b.label}, {setting}, run {commands}, and commit the history."


def _heads(comparison: Comparison) -> tuple[str, str]:
    """The sides' names as column heads. Those of one model differ only in their ends."""
    a, b = comparison.a, comparison.b
    names = [side.name[len(side.model) + 2 : -1] if a.model == b.model else side.name for side in (a, b)]
    first, second = (name if len(name) <= NAME_WIDTH else f"…{name[1 - NAME_WIDTH :]}" for name in names)
    return first, second


def _side_by_side(comparison: Comparison) -> Table:
    sides = comparison.a.stats, comparison.b.stats
    trials = comparison.a.stats.panel.outcome.count.max()  # of one run, however many are pooled
    k, seconds = min(trials, *(len(side.pass_hat_k) for side in sides)), Measure("latency").show
    figures = {
        "rate": [rate_cell(side.rate, side.passes, side.graded) for side in sides if side.graded],
        "95% interval": [" to ".join(map(percent, side.interval)) for side in sides if side.interval],
        "errors": [f"{side.errors:,}" for side in sides if any(one.errors for one in sides)],
        f"pass^{k}": [percent(side.pass_hat_k[k - 1]) for side in sides if k > 1],
        "median latency": [seconds(s.usage.median_latency) for s in sides if "latency" in comparison.costs],
    }
    for cost in comparison.costs.values():
        figures[f"mean {cost.measure.label}"] = [*map(cost.measure.show, (cost.baseline_mean, cost.mean))]
    rows = [(label, *cells) for label, cells in figures.items() if len(cells) == 2]
    title = f"On {count(comparison.cases, 'shared case')}"
    return Table.of_figures(("", *_heads(comparison)), rows, title=title)


def _gap_tables(comparison: Comparison) -> Iterator[Table]:
    def row(name: str, gap: Gap) -> tuple[str, ...]:
        levels = (gap.measure.show(level.mean) + level.counts for level in (gap.move.before, gap.move.after))
        return name, *levels, gap_text(gap, gap.difference), gap_range(gap), gap.verdict

    heads, scores = _heads(comparison), [row(name, gap) for name, gap in comparison.scores.items()]
    yield Table.of_figures(("score", *heads, "gap", "interval", "verdict"), scores, title="Scores")
    if len(kinds := sorted(comparison.kinds, key=lambda gap: not gap.is_clear)) > 1:
        header = ("kind", *heads, "points", "interval", "verdict")
        rows = [row(kind_name(gap.kind), gap) for gap in kinds]
        yield Table.of_figures(header, rows, title="By kind", most=GAPS_SHOWN)
    gap = comparison.decided_by
    falls = [(case, gap.measure.from_to(*gap.by_case[case])) for case in gap.worse_cases]
    rises = sum(a.mean != b.mean for a, b in gap.move.levels) - len(falls)
    title = f"The {count(len(falls), 'case')} that did worse in {gap.measure.label} ({rises:,} did better)"
    yield Table.of_figures(("case", " to ".join(heads)), falls, title=title, most=FALLS_SHOWN, cases=0)


def comparison_json(comparison: Comparison) -> dict[str, Any]:
    def score(gap: Gap) -> dict[str, Any]:
        return picked(gap, f"kind {_ESTIMATE} mean_a mean_b") | {"kinds": [*map(score, gap.kinds)]}

    def side(one: Side) -> dict[str, Any]:
        runs, paths = [run.name for run in one.runs], [str(run.path) for run in one.runs if run.path]
        about = picked(one, "name model scripted too_many_errors error_share")
        return about | {"runs": runs, "paths": paths} | measures_json(one.stats)

    costs = "mean baseline_mean change budget clear_rise failed"
    return {
        **picked(comparison, f"{_ESTIMATE} rate_a rate_b candidates changes only_in_a only_in_b edited"),
        **picked(comparison, "ungraded day_to_day runs_to_settle cases_to_settle"),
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
        "moves": [picked(g, f"case kind {_COUNTS} difference") for g in comparison.moves if g.difference],
    }
