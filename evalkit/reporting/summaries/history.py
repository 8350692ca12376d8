"""A history's review as a summary and as JSON."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import Any, Literal

from evalkit.analysis.replies import changes_on
from evalkit.analysis.reviews import CaseRecord, Drift, HistoryReview, Step, Track
from evalkit.core.history import MIN_BASELINE_RUNS, Exclusion, Night
from evalkit.core.moves import RATE, Change, Move
from evalkit.core.plaintext import clip, count, listing, percent, points, signed
from evalkit.core.tally import is_under
from evalkit.estimates.trends import MIN_NIGHTS
from evalkit.reporting.summaries.layout import Summary, Table, model_name, rate_cell, signed_range
from evalkit.reporting.summaries.records import as_json, picked

NIGHTS_SHOWN, ROWS_SHOWN, SCORE_COLUMNS, CLAUSES = 30, 10, 2, 6
_EVENTS = {
    "snapshot": "New snapshot",
    "grader": "New grader",
    "acceptance": "Accepted",
    "exclusion": "Excluded",
    "errors": "Cases that never answer",
    "partial": "Partial night",
    "restart": "Restart",
    "outage": "Outage",
}
_TONES = {"bad": "fail", "changed": "notice", "steady": "pass", "unknown": "undecided"}


def history_summary(review: HistoryReview, *, in_report: bool = False) -> Summary:
    """A report has tables of its own, and room for every night on which something moved."""
    if not (own := review.own_nights):
        steps = tuple(_next_steps(review))
        return Summary(tone="undecided", headline="Empty: no night has been recorded.", next_steps=steps)
    verdicts = Counter(map(review.verdict_on, own)).most_common()
    moves = list(_moves_by_night(review))
    if not in_report and len(moves) > ROWS_SHOWN:
        moves[ROWS_SHOWN:] = [f"--json and --report have {count(len(moves) - ROWS_SHOWN, 'earlier move')}."]
    return Summary(
        title=f"History of {model_name(own[-1].model, scripted=any(night.scripted for night in own))}",
        facts={
            "Suite": own[-1].suite_name or "",
            "File": "" if in_report else str(review.history.path or ""),
            "Nights": f"{len(own):,}, from {own[0].time:%Y-%m-%d} to {own[-1].time:%Y-%m-%d} "
            f"({', '.join(f'{times:,} {verdict}' for verdict, times in verdicts)})",
        },
        tables=() if in_report else (_nights(review), _tracks(review), _events(review)),
        tone=_TONES[condition(review)],
        headline=_headline(review),
        causes=(*moves, *_trends(review)),
        notes=tuple(_notes(review)),
        next_steps=tuple(_next_steps(review)),
    )


def condition(review: HistoryReview) -> Literal["bad", "changed", "steady", "unknown"]:
    """`changed` is a turn for the worse in what gates nothing. With too few nights, no news is `unknown`."""
    worse = [track for track in review.tracks if track.is_worse]
    if review.open_spell or any(track.declared for track in worse):
        return "bad"
    if worse:
        return "changed"
    return "steady" if any(track.drift for track in review.tracks if track.declared) else "unknown"


def _headline(review: HistoryReview) -> str:
    drift, spell = review.drift if review.drift and review.drift.flagged else None, review.open_spell
    real = [step for step in review.moves if not step.borderline]
    findings = {
        "Drifting": drift and f"the rate slid {points(-drift.change)} in {len(drift.nights)} nights",
        "Regressed": _where(review.regressions),
        "Worse": listing([track.measure.label for track in review.scores.values() if track.is_worse], 3),
        "Dearer": listing([track.measure.label for track in review.costs.values() if track.is_worse]),
        "Failing": spell and f"since {spell.nights[0].label}",
        "Improved": _where([gain for track in review.tracks for gain in track.gains]),
        "Broke and recovered": _where([s for s in real if s.is_worse and s.until and s.shape != "cases"]),
    }
    if headline := " ".join(f"{word}: {what}." for word, what in findings.items() if what):
        return headline
    flipped = [*{step.name: None for step in review.moves if step.shape == "cases" and step.borderline}]
    named = f" Borderline: {listing(flipped, 3)}." * bool(flipped)
    if condition(review) == "steady":
        return f"Steady: no drift, and no standing regression.{named}"
    return f"No standing regression; too few nights to judge drift.{named}"


def _where(moves: Sequence[Move]) -> str:
    """`the 'refund' cases, 2 cases, cost`. A kind stands for its cases."""
    parts, kinds = [], {move.kind for move in moves if move.shape == "kind"}
    rates = [move for move in moves if move.measure == RATE and not (move.cases and move.kind in kinds)]
    for shape, noun in (("diffuse", ""), ("kind", "kind"), ("cases", "case")):
        names = list({move.who: None for move in rates if move.shape == shape})
        parts += names if len(names) < 2 else [count(len(names), noun)]
    return listing([*parts, *{move.measure.label: None for move in moves if move.measure != RATE}])


def _moves_by_night(review: HistoryReview) -> Iterator[str]:
    """Newest first. The cases that moved with their whole kind are left to the kind."""
    real = (step for step in review.moves if step.shape == "kind" and not step.borderline)
    with_kinds = {(step.kind, step.since.time, step.is_worse) for step in real}
    apart = [s for s in review.moves if not s.cases or (s.kind, s.since.time, s.is_worse) not in with_kinds]
    for time in sorted({step.since.time for step in apart}, reverse=True):
        steps = [step for step in apart if step.since.time == time]
        changes = [*map(_change, changes_on(review, steps[0]))]
        new = f"New that night: {'; '.join(changes[:CLAUSES])}{'; and more' * (len(changes) > CLAUSES)}."
        same = "The commit and set-up were those of the night before." * ("commit" in steps[0].since.setup)
        sentences = [*_what_moved(steps), new if changes else same]
        yield f"From {steps[0].since.label}, {' '.join(filter(None, sentences))}"


def _what_moved(steps: Sequence[Step]) -> Iterator[str]:
    def named(own: Sequence[Step]) -> str:
        levels = [f"{s.name or s.measure.label} ({s.measure.from_to(s.before, s.after)})" for s in own]
        return listing(levels, 5)

    real, flipped = [s for s in steps if not s.borderline], [s for s in steps if s.borderline]
    rest = [step for step in real if step.shape != "diffuse"][CLAUSES:]
    clauses = [s.clause + f", for {count(s.nights, 'night')}" * bool(s.until) for s in real if s not in rest]
    if clauses:
        yield f"{'; '.join(clauses)}.{f' Also moved: {named(rest)}.' * bool(rest)}"
    if flipped := [step for step in flipped if step.cases or step.measure != RATE] or flipped:
        yield f"{'Also, ' * bool(real)}{named(flipped)} moved, but no more than under a harmless edit."


def _change(change: Change) -> str:
    """`temperature 0 to 1`, `commit 1a2b3c4 to 5d6e7f8`, `prompt text "Within 30 days." to "Never."`."""
    if change.what in ("prompt", "template", "tools", "edits"):  # only their hashes are known
        return "uncommitted edits" if change.what == "edits" else f"an edit to the {change.what}"
    sides = [change.before or "", change.after or ""]
    if change.what.endswith(" text"):
        start = max(next((at for at, (a, b) in enumerate(zip(*sides, strict=False)) if a != b), 0) - 60, 0)
        sides = [side and f'"{"…" * bool(start)}{clip(side[start:], 160)}"' for side in sides]
    before, after = (side[:12] if change.what == "commit" else clip(side, 170) or "none" for side in sides)
    return f"{change.what} {before or 'unknown'} to {after or 'unknown'}"


def _trends(review: HistoryReview) -> Iterator[str]:
    if drift := review.drift:
        weekly = "" if drift.per_week is None else f", or {signed(drift.per_week)} a week"
        watch = " That is worth watching, but chance or harmless edits can explain it."
        yield (
            f"Over the last {len(drift.nights)} nights the trend went from {percent(drift.fitted[0])} to "
            f"{percent(drift.fitted[-1])}: {signed(drift.change)} points (95% interval "
            f"{signed_range(drift.interval)}){weekly}.{watch * (drift.interval[1] < 0 and not drift.flagged)}"
        )
    elif len(review.tracked) < MIN_NIGHTS:
        yield f"This model has {count(len(review.tracked), 'usable night')}, and a trend needs {MIN_NIGHTS}."
    for track in review.tracks:
        if track.measure != RATE and not track.steps and (slide := track.slide) and slide.since:
            yield f"Little by little since {slide.since.label}, {slide.clause}."
    if spell := review.open_spell:
        reasons = [*{reason: None for night in spell.nights for reason in night.reasons}]
        yield f"The gate failed the last {count(len(spell.nights), 'judged night')} ({listing(reasons)})."


def _notes(review: HistoryReview) -> Iterator[str]:
    def with_counts(records: Sequence[CaseRecord]) -> str:
        return listing([f"{clip(one.case, 50)} ({one.passes:,}/{one.graded:,})" for one in records], most=5)

    nights = count(min(review.window, len(review.tracked)), "night")
    if review.flaky:
        yield f"Flakiest over the last {nights}: {with_counts(review.flaky)}."
    if review.never_pass:
        yield f"Never passed in the last {nights}: {with_counts(review.never_pass)}."
    if review.always_err:
        yield f"Only ever errors, while other cases answered: {listing(review.always_err, 5)}."
    if undeclared := [name for name, track in review.scores.items() if track.is_worse and not track.declared]:
        yield f"Not declared, so higher is taken to be better and nothing is gated: {listing(undeclared)}."
    if review.drift and review.drift.flagged and any(one.scope == "suite" for one in review.regressions):
        yield "One fall can show both as drift and as a step. The nightly rates tell which it was."
    if review.moves and len({night.cases.ids for night in review.tracked}) > 1:
        yield "The suite has changed. A move is measured on today's cases, and a night's rate on its own."
    if any(_limit(night).startswith("*") for night in review.own_nights[-NIGHTS_SHOWN:]):
        yield "A limit with a * was for the cases that had a history, and the rate is of all of them."
    if others := sorted({night.model for night in review.nights} - {review.model}):
        yield f"The findings are about {clip(review.model or '')}. `--model` reviews {listing(others, 4)}."


def _next_steps(review: HistoryReview) -> Iterator[str]:
    spell, worse = review.open_spell, [track for track in review.tracks if track.is_worse]
    if review.always_err:
        yield "Mend or remove the cases that only err: rerunning will not help."
    if len(review.tracked) < MIN_BASELINE_RUNS:
        yield (
            f"The gate needs {MIN_BASELINE_RUNS} usable nights. Run `evalkit baseline --runs 10`, or record "
            "runs that you have: `evalkit gate RUN... --record`."
        )
    elif worse:
        yield (
            "The gate holds runs to the recent nights, so it will stop seeing this. "
            "Set a run from before it beside the newest with `evalkit compare OLD NEW`."
        )
        yield 'If it is intended, start afresh: `evalkit baseline --runs 5 --restart "why"`.'
        if review.regressions and all(one.scope != "suite" for one in review.regressions):
            yield 'Or accept just those cases: `evalkit accept RUN --case ID --why "why"`.'
    elif spell and any(
        a.model == review.model and a.time >= spell.nights[-1].time for a in review.history.acceptances
    ):
        yield "Cases were accepted since that night was judged. The next night shows whether that was all."
    elif spell:
        yield "Read the failed night's report: `evalkit report RUN`."
        yield 'If the agent was not at fault, set it aside: `evalkit history --exclude RUN --why "why"`.'
    elif review.never_pass:
        yield "Check the expected answers of the cases that never pass: they cannot show a regression."
    elif not review.always_err:
        yield "Nothing to do." + " `evalkit plan` says what this suite can detect." * bool(review.rates)


def _nights(review: HistoryReview) -> Table:
    scores = [track for track in review.scores.values() if track.declared or not review.rates][:SCORE_COLUMNS]
    places = {night.identity: place for place, night in enumerate(review.tracked)}

    def row(night: Night) -> tuple[str, ...]:
        place, reasons = places.get(night.identity), f" ({', '.join(night.reasons)})" * bool(night.reasons)
        return (
            f"{night.time:%Y-%m-%d %H:%M}",
            night.run,
            "" if night.rate is None else rate_cell(night.rate, sum(night.cases.passes), night.cases.graded),
            *("" if place is None else track.measure.show(track.means[place]) for track in scores),
            f"{sum(night.cases.errors):,}",
            _limit(night),
            review.verdict_on(night) + reasons + ", excluded" * review.excludes(night),
        )

    names = ("time", "run", "rate", *(clip(one.measure.name, 14) for one in scores), "errors", "limit")
    rows = map(row, review.own_nights[::-1])
    return Table.of_figures((*names, "verdict"), rows, names=2, elastic=1, most=NIGHTS_SHOWN)


def _limit(night: Night) -> str:
    """Starred where the rate beside it would seem to belie the verdict."""
    if night.baseline is None or night.rate is None or night.method != "band" or not night.conclusive:
        return ""
    limit = night.baseline.lower_limit
    return ("*" if is_under(night.rate, limit) != ("band" in night.reasons) else "") + percent(limit)


def _tracks(review: HistoryReview) -> Table:
    rows = []
    for track in (*review.costs.values(), *review.scores.values()):
        if known := [mean for mean in track.means if mean is not None]:
            figures = map(track.measure.show, (min(known), median(known), max(known), track.means[-1]))
            rows.append((track.measure.label, f"{len(known):,}", *figures))
    header = ("mean for a trial", "nights", "lowest", "median", "highest", "newest")
    return Table.of_figures(header, rows, most=ROWS_SHOWN)


def _events(review: HistoryReview) -> Table:
    rows = [(f"{e.time:%Y-%m-%d %H:%M}", f"{_EVENTS[e.what]}: {e.detail}") for e in review.events[::-1]]
    return Table(("", ""), rows, title="Events", elastic=1, most=ROWS_SHOWN)


def history_json(review: HistoryReview) -> dict[str, Any]:
    def drift(one: Drift | None) -> dict[str, Any] | None:
        figures = "flagged change interval per_week p_value"
        return picked(one, figures) | {"nights": len(one.nights)} if one else None

    def step(one: Step) -> dict[str, Any]:
        levels = {"measure": one.measure.name, "before": one.before.mean, "after": one.after.mean}
        return levels | picked(one, "scope name since until nights is_worse borderline changes")

    def track(one: Track) -> dict[str, Any]:
        means = zip(review.tracked, one.means, strict=True)
        nights = [as_json(night) | {"mean": mean} for night, mean in means if mean is not None]
        found = {"drift": drift(one.drift), "step": one.step and step(one.step), "nights": nights}
        return {"declared": one.declared, "mean": one.means[-1], **found}

    def night(one: Night) -> dict[str, Any]:
        counts = {name: sum(getattr(one.cases, name)) for name in ("passes", "fails", "errors")}
        about = picked(one, "run time model verdict reasons rate baseline")
        return about | counts | {"excluded": review.excludes(one)}

    counts = "rate_before rate_after passes_before graded_before passes_after graded_after"
    return {
        **picked(review.history, "path"),
        **picked(review, "model scripted flaky never_pass always_err"),
        **history_summary(review, in_report=True).words,
        "condition": condition(review),
        "drift": drift(review.drift),
        "moves": [step(one) for one in review.moves],
        "regressions": [step(one) | picked(one, counts) for one in review.regressions],
        "red_spells": [
            {"since": as_json(spell.nights[0]), "nights": len(spell.nights), **picked(spell, "ended_by")}
            for spell in review.red_spells
        ],
        "scores": {name: track(one) for name, one in review.scores.items()},
        "costs": {name: track(one) for name, one in review.costs.items()},
        "events": [picked(e, "what time detail") | {"run": e.night and e.night.run} for e in review.events],
        "nights": [night(one) for one in review.nights],
    }


def exclusion_summary(exclusion: Exclusion, path: Path) -> Summary:
    night = f"{clip(exclusion.run)} ({exclusion.time:%Y-%m-%d}) of {clip(exclusion.model)}"
    return Summary(
        headline=f"Night {night} is excluded from every later verdict.", next_steps=(f"Commit {path}.",)
    )


def exclusion_json(exclusion: Exclusion) -> dict[str, Any]:
    return {"excluded": exclusion.run, **as_json(exclusion)}
