"""What happened in a history, beside its results: new snapshots, restarts, lost nights and red spells."""

from collections.abc import Iterator, Sequence

from evalkit.analysis.reviews import Event, RedSpell
from evalkit.core.history import Acceptance, History, Night, Restart, new_grader_parts
from evalkit.core.panel import Panel
from evalkit.core.plaintext import count, listing
from evalkit.core.tally import has_too_many_errors

# A case has always erred once it has done so on this many nights.
ERRING_NIGHTS = 2


def events_of(history: History) -> tuple[Event, ...]:
    events = [*_set_aside(history), *_new_setups(history.nights), *_lost_nights(history.nights)]
    return tuple(sorted(events, key=lambda event: event.time))


def red_spells(nights: Sequence[Night]) -> tuple[RedSpell, ...]:
    spells = []
    red: list[Night] = []
    for night in nights:
        if night.verdict == "fail":
            red.append(night)
        elif night.verdict == "pass" and red:
            spells.append(RedSpell(nights=tuple(red), ended_by=night))
            red = []
    return (*spells, RedSpell(nights=tuple(red), ended_by=None)) if red else tuple(spells)


def always_erring(nights: Sequence[Night]) -> tuple[str, ...]:
    """The newest night's cases that had only errors, on each of these nights on which others answered."""
    if not nights or not any(nights[-1].cases.errors):
        return ()
    panel = Panel.of_nights(nights[-1].cases, nights)
    erring_nights = (panel.errors[panel.answered.any(1)] > 0).sum(0)
    return panel.ids(~panel.answered.any(0) & (erring_nights >= ERRING_NIGHTS))


def _set_aside(history: History) -> Iterator[Event]:
    lines: list[Restart | Acceptance] = [*history.restarts, *history.acceptances]
    for line in lines:
        first = next((n for n in history.nights if n.model == line.model and n.time >= line.time), None)
        if isinstance(line, Restart):
            yield Event("restart", line.time, line.model, first, line.reason)
        else:
            detail = f"{line.reason} ({count(len(line.cases), 'case')}: {listing(line.cases, 3)})"
            yield Event("acceptance", line.time, line.model, first, detail)
    nights = {night.identity: night for night in history.nights}
    for one in history.exclusions:
        yield Event("exclusion", one.time, one.model, nights.get(one.identity), one.reason)


def _new_setups(nights: Sequence[Night]) -> Iterator[Event]:
    """A new model, snapshot or grader. Models may take turns, or run side by side, unmarked."""
    served: dict[str, str | None] = {}
    graded_by: dict[str, dict[str, str]] = {}
    for previous, night in zip((None, *nights), nights, strict=False):
        on = night.time, night.model, night
        was, now, grader = served.get(night.model), night.served_model, graded_by.get(night.model, {})
        if previous and previous.time < night.time and night.model not in served:
            yield Event("snapshot", *on, f"{previous.model} to {night.model}")
        elif was and now and was != now:
            yield Event("snapshot", *on, f"{was} to {now}, both served as {night.model}")
        if parts := new_grader_parts(grader, night.graded_by):
            yield Event("grader", *on, "; ".join(f"{p} {grader[p]} to {night.graded_by[p]}" for p in parts))
        served[night.model], graded_by[night.model] = now or was, grader | night.graded_by


def _lost_nights(nights: Sequence[Night]) -> Iterator[Event]:
    """The nights that cannot be used. Where cases that never answer are the cause, that is no outage."""
    lost = [night for night in nights if not night.conclusive]
    models = {night.model for night in lost}
    erring = {model: set(always_erring([n for n in nights if n.model == model])) for model in models}
    for night in lost:
        tally, on = night.cases, (night.time, night.model, night)
        errors, answered = sum(tally.errors), tally.graded + sum(tally.scored)
        detail = f"{count(errors, 'error')} in {count(errors + answered, 'trial')}"
        usual = {c: n for c, n in zip(tally.ids, tally.errors, strict=True) if n and c in erring[night.model]}
        others = errors - sum(usual.values())
        if "incomplete" in night.reasons:
            yield Event("outage", *on, f"{detail}, and the run is unfinished")
        elif "coverage" in night.reasons or (answered and not errors):
            cases = int(Panel.of_nights(tally, [night]).answered.any(0).sum())
            yield Event("partial", *on, f"{count(cases, 'case')} answered, too few")
        elif usual and not has_too_many_errors(others, others + answered, night.thresholds.max_error_share):
            yield Event("errors", *on, f"{detail}, {errors - others:,} of them from {listing([*usual], 3)}")
        else:
            yield Event("outage", *on, detail)
