"""A history's review in plain words, as terminal text and as JSON. Each output escapes the words itself."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, fields
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any, Literal, cast

from evalkit.analysis.reviews import (
    CaseRecord,
    Drift,
    Event,
    HistoryReview,
    RedSpell,
    Regression,
    Step,
    Track,
    last_whole_night,
)
from evalkit.core.history import MIN_BASELINE_RUNS, Exclusion, Night
from evalkit.core.plaintext import count, listing, one_line, percent, wrapped
from evalkit.core.scores import CostName
from evalkit.core.tally import is_under
from evalkit.estimates.trends import MIN_NIGHTS
from evalkit.reporting.summaries import layout
from evalkit.reporting.summaries.layout import Wording, name_of, points, rate_of, signed, signed_range
from evalkit.reporting.summaries.scores import COST_LABELS, SCORES_SHOWN, cost_value, score_value
from evalkit.results.measures import Change

REGRESSIONS_NAMED = 5
SCORE_COLUMNS = 2
_EVENTS = {
    "snapshot": "New snapshot",
    "grader": "New grader",
    "restart": "Restart",
    "acceptance": "Accepted",
    "exclusion": "Excluded",
    "outage": "Outage",
    "errors": "Cases that never answer",
    "partial": "Partial night",
}
GET_A_HISTORY = (
    "Run `evalkit baseline --runs 10`, or record runs that you have: `evalkit gate RUN... --record`."
)

NIGHTS_SHOWN = 30
EVENTS_SHOWN = 10


def put_in_words(review: HistoryReview) -> Wording:
    return Wording(
        headline=_headline(review),
        causes=tuple(_causes(review)),
        warnings=(),
        notes=tuple(_notes(review)),
        next_steps=tuple(_next_steps(review)),
    )


def condition(review: HistoryReview) -> Literal["bad", "steady", "unknown"]:
    """The state behind the headline. With too few nights to judge drift, no news is `unknown`."""
    if _is_falling(review) or _open_spell(review):
        return "bad"
    return "steady" if review.drift or any(track.drift for track in _declared(review)) else "unknown"


def describe_event(event: Event) -> str:
    return f"{_EVENTS[event.what]}: {one_line(event.detail, 200)}"


def describe_regression(regression: Regression) -> str:
    name = one_line(regression.name, 60)
    who = {"suite": "The suite", "kind": f"Kind {name}", "case": f"Case {name}"}[regression.scope]
    before = rate_of(regression.rate_before, regression.passes_before, regression.graded_before)
    after = rate_of(regression.rate_after, regression.passes_after, regression.graded_after)
    return f"{who} fell from {before} to {after}, {_starting(regression.since, regression.changes)}"


def describe_track(track: Track) -> str | None:
    """How a score or a cost got worse, if it did."""
    if step := track.step:
        before, after, when = step.before, step.after, f", {_starting(step.since, step.changes)}"
    elif (drift := track.drift) and drift.flagged:
        before, after, when = drift.fitted[0], drift.fitted[-1], f" over the last {len(drift.nights)} nights."
    else:
        return None
    moved = "fell" if after < before else "rose"
    who = f"The score {_label(track)}" if track.score else f"A trial's {_label(track)}"
    return f"{who} {moved} from {track_value(track, before)} to {track_value(track, after)}{when}"


def track_value(track: Track, value: float | None) -> str:
    return score_value(value, track.score) if track.score else cost_value(cast(CostName, track.name), value)


def _label(track: Track) -> str:
    return one_line(track.name, 60) if track.score else COST_LABELS[track.name]


def _starting(since: Night, changes: Sequence[Change]) -> str:
    changed = [
        f"commit {one_line(change.after or 'unknown', 12)}" if change.what == "commit" else change.what
        for change in changes
    ]
    return f"starting with {name_of(since)}." + (f" New that night: {listing(changed)}." if changed else "")


def _declared(review: HistoryReview) -> list[Track]:
    return [track for track in review.scores.values() if track.declared]


def _is_falling(review: HistoryReview) -> bool:
    """In the rate or a declared score. As at the gate, other scores and costs are named and no more."""
    drifting = bool(review.drift and review.drift.flagged)
    return drifting or bool(review.regressions) or any(track.is_worse for track in _declared(review))


def _open_spell(review: HistoryReview) -> RedSpell | None:
    """The failed nights up to now, unless the last of them has since been set aside."""
    spell = review.red_spells[-1] if review.red_spells else None
    if spell is None or spell.ended_by:
        return None
    newest = spell.nights[-1]
    is_tracked = any(night.identity == newest.identity for night in review.tracked[-1:])
    return spell if is_tracked or not newest.conclusive else None


def _headline(review: HistoryReview) -> str:
    if not review.nights:
        return "Empty: no night has been recorded."
    drift, spell = review.drift, _open_spell(review)
    scopes = [regression.scope for regression in review.regressions]
    fallen = ["the suite"] * ("suite" in scopes) + [
        count(scopes.count(s), s) for s in ("kind", "case") if s in scopes
    ]
    worse = [track.name for track in _declared(review) if track.is_worse]
    findings = [
        f"Drifting: the rate slid {points(-drift.change)} in {len(drift.nights)} nights."
        if drift and drift.flagged
        else "",
        f"Regressed: {', '.join(fallen)}." if fallen else "",
        f"Worse: {listing(worse, 3)}." if worse else "",
        f"Failing: since {name_of(spell.nights[0])}." if spell else "",
    ]
    return {
        "bad": " ".join(filter(None, findings)),
        "steady": "Steady: no drift, and no standing regression.",
        "unknown": "No standing regression; too few nights to judge drift.",
    }[condition(review)]


def _causes(review: HistoryReview) -> Iterator[str]:
    if drift := review.drift:
        weekly = "" if drift.per_week is None else f", or {signed(drift.per_week)} a week"
        yield (
            f"Over the last {len(drift.nights)} nights the trend went from {percent(drift.fitted[0])} to "
            f"{percent(drift.fitted[-1])}: {signed(drift.change)} points (95% interval "
            f"{signed_range(drift.interval)}){weekly}."
        )
        if not drift.flagged and drift.interval[1] < 0:
            yield "That is worth watching, but a steady suite shows as much now and then."
    elif review.model and len(review.tracked) < MIN_NIGHTS:
        usable = count(len(review.tracked), "usable night")
        yield f"{one_line(review.model, 80)} has {usable}, and a trend needs {MIN_NIGHTS}."
    named = _most_telling(review)
    yield from map(describe_regression, named)
    if rest := [regression.name for regression in review.regressions if regression not in named]:
        yield f"Also fallen: {listing(rest, 5)}."
    yield from filter(None, map(describe_track, _declared(review)))
    if spell := _open_spell(review):
        reasons = [*{reason: None for night in spell.nights for reason in night.reasons}]
        yield f"The gate failed the last {count(len(spell.nights), 'judged night')} ({listing(reasons)})."


def _most_telling(review: HistoryReview) -> list[Regression]:
    """The first few regressions, less the cases that fell with their whole kind."""
    if not review.regressions:
        return []
    cases = last_whole_night(review.tracked).cases
    kind_of = dict(zip(cases.ids, cases.kinds, strict=True))
    kinds = {(one.name, one.nights) for one in review.regressions if one.scope == "kind"}
    apart = [
        r for r in review.regressions if r.scope != "case" or (kind_of.get(r.name), r.nights) not in kinds
    ]
    return apart[:REGRESSIONS_NAMED]


def _notes(review: HistoryReview) -> Iterator[str]:
    nights = count(min(review.window, len(review.tracked)), "night")
    if review.flaky:
        yield f"Flakiest over the last {nights}: {_with_counts(review.flaky)}."
    if review.never_pass:
        yield f"Never passed in the last {nights}: {_with_counts(review.never_pass)}."
    if review.always_err:
        yield f"Only ever errors, while other cases answered: {listing(review.always_err, 5)}."
    for track in (*review.scores.values(), *review.costs.values()):
        if not track.declared and (sentence := describe_track(track)):
            yield sentence + (" It is not declared, so it gates nothing." if track.score else "")
    if review.drift and review.drift.flagged and any(one.scope == "suite" for one in review.regressions):
        yield "One fall can show both as drift and as a step. The nightly rates tell which it was."
    if others := sorted({night.model for night in review.nights} - {review.model}):
        ours = one_line(review.model or "", 80)
        yield f"The findings are about {ours}. `--model` reviews {listing(others, 4)}."


def _with_counts(records: Sequence[CaseRecord]) -> str:
    return listing([f"{one_line(r.case, 50)} ({r.passes:,}/{r.graded:,})" for r in records], most=5)


def _next_steps(review: HistoryReview) -> Iterator[str]:
    if review.always_err:
        yield "Mend or remove the cases that only err: rerunning will not help."
    if len(review.tracked) < MIN_BASELINE_RUNS:
        yield f"The gate needs {MIN_BASELINE_RUNS} usable nights for a band. {GET_A_HISTORY}"
    elif _is_falling(review):
        yield (
            "The baseline follows a fall down, so the gate will stop seeing it. "
            "Set a run from before it beside the newest with `evalkit compare OLD NEW`."
        )
        yield 'If the fall is intended, start afresh: `evalkit baseline --runs 5 --restart "why"`.'
        if review.regressions and all(one.scope != "suite" for one in review.regressions):
            yield 'Or accept just those cases: `evalkit accept RUN --case ID --why "why"`.'
    elif (spell := _open_spell(review)) and _accepted_since(review, spell.nights[-1]):
        yield "Cases were accepted since that night was judged. The next night shows whether that was all."
    elif spell:
        yield "Read the failed night's report: `evalkit report RUN`."
        yield 'If the agent was not at fault, set it aside: `evalkit history --exclude RUN --why "why"`.'
    elif review.never_pass:
        yield "Check the expected answers of the cases that never pass: they cannot show a regression."
    elif not review.always_err:
        yield "Nothing to do." + " `evalkit plan` says what this suite can detect." * bool(review.rates)


def _accepted_since(review: HistoryReview, night: Night) -> bool:
    return any(line.model == night.model and line.time >= night.time for line in review.history.acceptances)


def history_text(review: HistoryReview) -> str:
    words = put_in_words(review)
    return layout.paragraphs(
        _title(review),
        _nights(review),
        _tracks(review),
        _events(review),
        [wrapped(note) for note in words.notes],
        layout.ending(words),
    )


def exclusion_text(exclusion: Exclusion, path: Path) -> str:
    night = f"{one_line(exclusion.run, 80)} ({exclusion.time:%Y-%m-%d})"
    done = f"Night {night} of {one_line(exclusion.model, 80)} is excluded from every later baseline."
    return f"{wrapped(done)}\n{wrapped(f'Commit {one_line(str(path))}.', first='Next: ')}"


def _title(review: HistoryReview) -> list[str]:
    title = f"History {one_line(str(review.history.path or ''))}".rstrip()
    if review.model is None:
        return [title]
    scripted = any(night.scripted for night in review.nights if night.model == review.model)
    verdicts = Counter(map(review.verdict_on, review.nights))
    tally = ", ".join(f"{times:,} {verdict}" for verdict, times in verdicts.most_common())
    return [
        wrapped(f"{title}: {count(len(review.nights), 'night')} ({tally})"),
        wrapped(f"Model {layout.model_name(review.model, scripted=scripted)}"),
    ]


def _nights(review: HistoryReview) -> list[str]:
    nights = [night for night in review.nights if night.model == review.model]
    if not nights:
        return []
    excluded = {exclusion.identity for exclusion in review.history.exclusions}
    shown = nights[-NIGHTS_SHOWN:]
    has_rates = bool(review.rates) or not review.scores
    columns = [("rate", [rate_of(n.rate, sum(n.cases.passes), n.cases.graded) for n in shown])] * has_rates
    for track in (_declared(review) or ([] if has_rates else [*review.scores.values()]))[:SCORE_COLUMNS]:
        means = [
            night.measurements.mean(track.name, night.measurements.declared.get(track.name))
            for night in shown
        ]
        columns.append((one_line(track.name, 14), [track_value(track, mean) for mean in means]))
    columns.append(("errors", [f"{sum(night.cases.errors):,}" for night in shown]))
    if has_rates:
        columns.append(("limit", [_limit(night) for night in shown]))
    rows = [
        (
            f"{night.time:%Y-%m-%d %H:%M}",
            night.run,
            *(cells[place] for _, cells in columns),
            review.verdict_on(night)
            + (f" ({', '.join(night.reasons)})" if night.verdict != "pass" else "")
            + (", excluded" if night.identity in excluded else ""),
        )
        for place, night in enumerate(shown)
    ]
    header = ("time", "run", *(name for name, _ in columns), "verdict")
    lines = layout.table([header, *rows], right=range(2, 2 + len(columns)), elastic=1)
    if any(_limit(night).startswith("*") for night in shown):
        lines.append("  * This limit was for the cases that had a history, and the rate is of all of them.")
    return [*lines, *_earlier(len(nights), NIGHTS_SHOWN)]


def _tracks(review: HistoryReview) -> list[str]:
    rows = []
    for track in [*islice(review.scores.values(), SCORES_SHOWN), *review.costs.values()]:
        if known := [mean for mean in track.means if mean is not None]:
            figures = (min(known), median(known), max(known), track.means[-1])
            rows.append((_label(track), f"{len(known):,}", *(track_value(track, value) for value in figures)))
    header = ("mean for a trial", "nights", "lowest", "median", "highest", "newest")
    table = layout.table([header, *rows], right=range(1, len(header))) if rows else []
    return [*table, *layout.left_out(len(review.scores), SCORES_SHOWN)]


def _limit(night: Night) -> str:
    """Starred where the rate beside it would seem to belie the verdict."""
    if night.baseline is None or night.rate is None or night.method != "band" or not night.conclusive:
        return ""
    limit = night.baseline.lower_limit
    return ("*" if is_under(night.rate, limit) != ("band" in night.reasons) else "") + percent(limit)


def _events(review: HistoryReview) -> list[str]:
    shown = review.events[-EVENTS_SHOWN:]
    lines = [wrapped(describe_event(event), first=f"  {event.time:%Y-%m-%d %H:%M}  ") for event in shown]
    return [*lines, *_earlier(len(review.events), EVENTS_SHOWN)]


def _earlier(total: int, shown: int) -> list[str]:
    return layout.left_out(total, shown, "before these; --json and --report have them all")


def history_json(review: HistoryReview) -> dict[str, Any]:
    excluded = {exclusion.identity for exclusion in review.history.exclusions}
    return {
        "path": review.history.path and str(review.history.path),
        "model": review.model,
        "scripted": review.scripted,
        "condition": condition(review),
        "headline": put_in_words(review).headline,
        "drift": review.drift and _drift(review.drift),
        "regressions": [_regression(regression) for regression in review.regressions],
        "red_spells": [_spell(spell) for spell in review.red_spells],
        "flaky": [asdict(record) for record in review.flaky],
        "never_pass": [asdict(record) for record in review.never_pass],
        "always_err": review.always_err,
        "scores": {name: _track(review, track) for name, track in review.scores.items()},
        "costs": {name: _track(review, track) for name, track in review.costs.items()},
        "events": [_event(event) for event in review.events],
        "nights": [_night(night) | {"excluded": night.identity in excluded} for night in review.nights],
    }


def exclusion_json(exclusion: Exclusion) -> dict[str, Any]:
    return {"excluded": exclusion.run, **asdict(exclusion), "time": exclusion.time.isoformat()}


def _named(night: Night) -> dict[str, Any]:
    return {"run": night.run, "time": night.time.isoformat()}


def _night(night: Night) -> dict[str, Any]:
    return _named(night) | {
        "model": night.model,
        "verdict": night.verdict,
        "reasons": night.reasons,
        "rate": night.rate,
        "passes": sum(night.cases.passes),
        "fails": sum(night.cases.fails),
        "errors": sum(night.cases.errors),
        "baseline": night.baseline and asdict(night.baseline),
    }


def _drift(drift: Drift) -> dict[str, Any]:
    names = ("flagged", "change", "interval", "per_week", "p_value")
    return {name: getattr(drift, name) for name in names} | {"nights": len(drift.nights)}


def _track(review: HistoryReview, track: Track) -> dict[str, Any]:
    means = zip(review.tracked, track.means, strict=True)
    return ({"declared": track.declared} if track.score else {}) | {
        "mean": track.means[-1],
        "drift": track.drift and _drift(track.drift),
        "step": track.step and _step(track.step),
        "nights": [_named(night) | {"mean": mean} for night, mean in means if mean is not None],
    }


def _step(step: Step) -> dict[str, Any]:
    changes = [asdict(change) for change in step.changes]
    return {"since": _named(step.since), "before": step.before, "after": step.after, "changes": changes}


def _regression(regression: Regression) -> dict[str, Any]:
    return {field.name: getattr(regression, field.name) for field in fields(regression)} | {
        "since": _named(regression.since),
        "changes": [asdict(change) for change in regression.changes],
    }


def _spell(spell: RedSpell) -> dict[str, Any]:
    ended_by = spell.ended_by and _named(spell.ended_by)
    return {"since": _named(spell.nights[0]), "nights": len(spell.nights), "ended_by": ended_by}


def _event(event: Event) -> dict[str, Any]:
    run = event.night and event.night.run
    return {"what": event.what, "time": event.time.isoformat(), "run": run, "detail": event.detail}
