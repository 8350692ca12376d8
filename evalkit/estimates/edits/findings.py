"""Says where a run fell or rose: the shifts, the cases that carry them, and the net change."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import stdtrit

from evalkit.estimates.edits.comparison import FINISHED_ODDS, Comparison
from evalkit.estimates.edits.falls import Falls, Group
from evalkit.estimates.edits.records import Counts, Direction, Evidence, Floats, Level, Mask, Net, Rule, Shift

# The odds at which a change is called better. No run fails by them, so they are lower than a fall's.
RISE_ODDS = 8.0
# A case that clearly moved is named when its trials are this many times as likely for a move as for luck.
NAMING_ODDS = 25.0
# One that carries a shift needs only this z in its own test.
NAMING_Z = 2
# The model is fitted again without the cases that it has named, at most so often.
MOST_FITS = 8
# A run shares a drop of the nights' while it still lacks this much of what they lost.
SHARED_LOSS = 1 / 3


def evidence_of(now: Comparison) -> Evidence:
    falls, rises = _own_shifts(now, fell=True), _own_shifts(now, fell=False)
    # A large edit mends a case or two outright. That is no gain while as many others fell.
    mends = (now.moved & (now.gaps > 0) & ~now.wavers).sum()
    if not falls and all(shift.rule for shift in rises) and mends <= (now.moved & (now.gaps < 0)).sum():
        rises = []
    carried = _carrying(falls + rises, now)
    local = _carrying([shift for shift in falls + rises if shift.shape != "diffuse"], now)
    named = _beyond_luck(now) | (carried & (np.abs(now.falls.z) >= NAMING_Z)) | (local & now.moved)
    borderline = named & now.wavers & ~local
    broke, mended = (named & ~borderline & side for side in (now.gaps < 0, now.gaps > 0))

    direction: Direction = "better" if rises else "same"
    if falls:
        direction = "mixed" if rises or mended.sum() > broke.sum() else "worse"
    capped = now.change.calls >= now.terms.max_trials
    unasked = broke & now.terms.rewordable & ~now.as_written & ~now.fully_asked
    return Evidence(
        shifts=(*falls, *rises, *_inherited_from_nights(now), *_inherited_from_base(now)),
        direction=direction,
        broke=_ranked(broke, -now.gaps),
        mended=_ranked(mended, now.gaps),
        borderline=_ranked(borderline, np.abs(now.gaps)),
        net=_net(now),
        odds=now.falls.odds,
        threshold=now.threshold,
        undecided=now.model.adaptive and not falls and bool((capped & (unasked | now.is_suspect)).any()),
        before=now.before,
        weights=now.falls.weights,
    )


def _carrying(shifts: list[Shift], now: Comparison) -> Mask:
    return np.isin(np.arange(len(now.gaps)), [case for shift in shifts for case in shift.cases])


def _beyond_luck(now: Comparison) -> Mask:
    if not now.moved.any():
        return now.moved
    news = np.where(now.gaps < 0, now.falls.news, now.rises.news if (now.gaps > 0).any() else 0)
    # One trial a side cannot tell a flip from luck, so each flip is named.
    lone = (np.maximum(now.change.written.trials, now.before.trials) == 1) & (np.abs(now.gaps) == 1)
    return np.asarray(now.moved & ((news >= NAMING_ODDS) | lone))


def _own_shifts(now: Comparison, *, fell: bool) -> list[Shift]:
    """Kinds and the suite first, then the cases that a plain rule finds, then other scattered cases."""
    groups: list[Group] = []
    if fell and not now.is_screening:
        groups = [_narrowed(group, now) for group in _groups(now.falls, now.fit, now.threshold)]
    elif not fell and (now.gaps > 0).any():
        groups = _groups(now.rises, partial(now.fit, rises=True), RISE_ODDS * now.terms.measures)
    shift = partial(
        _shift,
        before=now.before,
        after=now.change.written,
        strength=now.falls.z * (1 if fell else -1),
        fell=fell,
    )
    shifts = [_as_rated(shift(group), group, now) for group in groups if group.shape != "cases"]
    left = now.compared
    for group in groups:
        left = left & ~group.members if group.shape != "cases" else left
    rules: dict[Rule, Mask] = {"crash": now.crashing & fell, "wordings": now.proven(fell=fell)}
    for rule, members in rules.items():
        found = replace(shift(Group("cases", None, members & left)), rule=rule)
        sides = (side.reworded[members & left] for side in (now.base, now.change) if side)
        shifts.append(replace(found, reworded=tuple(map(_level, sides))))
        left = left & ~members
    for group in groups:
        if group.shape == "cases":
            unworded = now.as_written[group.members].all() and now.model.adaptive and now.terms.allowance
            found = shift(group._replace(members=group.members & left))
            shifts.append(replace(found, rule="as-written" if unworded else None))
    return [one for one in shifts if one.cases]


def _narrowed(group: Group, now: Comparison) -> Group:
    """A few broken cases are no fall of the suite, unless the other cases fell too."""
    broken = group.members & (now.crashing | (now.moved & (now.gaps < 0) & ~now.wavers))
    is_few = group.shape == "diffuse" and 0 < broken.sum() <= group.members.sum() / 2
    return Group("cases", None, broken, group.odds) if is_few and now.fit(broken).odds < 1 else group


def _as_rated(shift: Shift, group: Group, now: Comparison) -> Shift:
    """A move of the whole suite is given in the run's own rates, unless only the follow-ups show it."""
    before, after = (_level(side[group.members]) for side in now.first_round)
    shows = after.mean < before.mean if shift.fell else after.mean > before.mean
    return replace(shift, before=before, after=after) if shows and group.shape == "diffuse" else shift


def _groups(falls: Falls, fit_without: Callable[[Mask], Falls], threshold: float) -> list[Group]:
    """Where it fell, one place after another, until what is left is no more than an edit does."""
    found: dict[tuple[str, str | None], Group] = {}
    taken = np.zeros(len(falls.z), dtype=bool)
    for _ in range(MOST_FITS):
        if falls.odds < threshold:
            break
        for group in falls.likeliest(~taken):
            earlier = found.setdefault(group[:2], group)
            found[group[:2]] = earlier._replace(members=earlier.members | group.members)
            taken = taken | group.members
        if taken.all():
            break
        falls = fit_without(taken)
    return list(found.values())


def _inherited_from_nights(now: Comparison) -> Iterator[Shift]:
    if not (nights := now.model.nights):
        return
    for drop in nights.drops:
        strength = drop.before.means - nights.standing.means
        found = _shift(drop.group, before=drop.before, after=now.change.written, strength=strength, fell=True)
        lost = strength[drop.group.members].mean()
        if found.cases and found.before.mean - found.after.mean > SHARED_LOSS * lost:
            yield replace(found, inherited=True, since=drop.since)


def _inherited_from_base(now: Comparison) -> Iterator[Shift]:
    """What the base has lost since the nights. No run fails by it, so it gets no allowance for edits."""
    model, base = now.model, now.base
    if not (model.nights and base and base.calls.any()):
        return

    def fit(without: Mask | None = None) -> Falls:
        every_case = np.ones_like(model.known)
        return model.falls(base, None, by_nights=model.known, as_written=every_case, without=without)

    falls = fit()
    for group in _groups(falls, fit, FINISHED_ODDS * now.terms.measures):
        found = _shift(group, before=model.nights.standing, after=base.written, strength=falls.z, fell=True)
        if found.cases:
            yield replace(found, inherited=True)


def _shift(group: Group, *, before: Counts, after: Counts, strength: Floats, fell: bool) -> Shift:
    members = group.members & (before.trials > 0) & (after.trials > 0)
    moved = after.means < before.means if fell else after.means > before.means
    return Shift(
        shape=group.shape,
        kind=group.kind,
        cases=_ranked(members & moved, strength),
        before=_level(before[members]),
        after=_level(after[members]),
        fell=fell,
        odds=group.odds,
    )


def _ranked(cases: Mask, strength: Floats) -> tuple[int, ...]:
    places = np.flatnonzero(cases)
    return tuple(places[np.argsort(-strength[places], kind="stable")].tolist())


def _level(counts: Counts) -> Level:
    mean = float(counts.means.mean()) if counts.trials.size else 0.0
    return Level(mean, float(counts.total.sum()), round(counts.trials.sum()))


def _net(now: Comparison) -> Net | None:
    """The paired t interval over the cases."""
    control, own = now.first_round
    both = (own.trials > 0) & (control.trials > 0)
    if not both.any():
        return None
    gaps = (own.means - control.means)[both]
    mean, cases = float(gaps.mean()), len(gaps)
    if cases == 1:
        return Net(mean, -1, 1, cases)
    # Where no outcome moved, the interval is as wide as if one had.
    least = 0 if now.model.score else 1 / own.trials[both].mean() / cases
    half = float(stdtrit(cases - 1, 0.975) * max(gaps.std(ddof=1) / np.sqrt(cases), least))
    return Net(mean, max(mean - half, -1), min(mean + half, 1), cases)
