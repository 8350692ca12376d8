"""What happened between the nights, and to them."""

from collections.abc import Iterator, Sequence

from evalkit.plaintext import count
from evalkit.records import History, Night
from evalkit.records.reviews import Event, RedSpell


def events_of(history: History) -> tuple[Event, ...]:
    events = [*_restarts(history), *_snapshots(history.nights), *_outages(history), *_exclusions(history)]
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


def _restarts(history: History) -> Iterator[Event]:
    for restart in history.restarts:
        later = (n for n in history.nights if n.model == restart.model and n.time >= restart.time)
        yield Event(what="restart", time=restart.time, night=next(later, None), detail=restart.reason)


def _snapshots(nights: Sequence[Night]) -> Iterator[Event]:
    """A model's first night, and each change in what its name serves. Models may take turns unmarked."""
    served: dict[str, str | None] = {}
    for previous, night in zip((None, *nights), nights, strict=False):
        was, now = served.get(night.model), night.served_model
        if previous and night.model not in served:
            detail = f"{previous.model} to {night.model}"
            yield Event(what="snapshot", time=night.time, night=night, detail=detail)
        elif was and now and was != now:
            detail = f"{was} to {now}, both served as {night.model}"
            yield Event(what="snapshot", time=night.time, night=night, detail=detail)
        served[night.model] = now or was


def _outages(history: History) -> Iterator[Event]:
    for night in history.nights:
        if not night.conclusive:
            errors = sum(night.cases.errors)
            unfinished = ", and the run is unfinished" if "incomplete" in night.reasons else ""
            detail = f"{count(errors, 'error')} in {count(errors + night.cases.graded, 'trial')}{unfinished}"
            yield Event(what="outage", time=night.time, night=night, detail=detail)


def _exclusions(history: History) -> Iterator[Event]:
    nights = {night.identity: night for night in history.nights}
    for exclusion in history.exclusions:
        night = nights.get(exclusion.identity)
        yield Event(what="exclusion", time=exclusion.time, night=night, detail=exclusion.reason)
