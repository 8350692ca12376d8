"""The verdict on one measure, and the trials to draw next. Both are functions of the counts so far."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, stdtrit

from evalkit.estimates.edits.falls import Cases, Falls, Kinds
from evalkit.estimates.edits.margins import DIPS, HEATS, rate_swings
from evalkit.estimates.edits.nights import Nights
from evalkit.estimates.edits.records import (
    Counts,
    Direction,
    Draws,
    Evidence,
    Floats,
    Ints,
    Level,
    Mask,
    Net,
    Shape,
    Shift,
    Side,
)

# The odds that fail a run: with a live base, with the nights alone, and finished. Set by simulation.
BASE_ODDS = 20.0
NIGHTS_ODDS = 20.0
FINISHED_ODDS = 10.0
# The odds at which a change is called better.
RISE_ODDS = 5.0
# At these odds against the nights, the base is drawn on every case and takes their place.
SUSPECT_ODDS = 4.0
# The prior of `EDIT_SIZES`. With no edit, cases still swing from night to night as far as the history shows.
EDIT_PRIOR = np.array([0.35, 0.15, 0.38, 0.12])
SWING_PRIOR = np.array([0.85, 0.1, 0.04, 0.01])
# A case has clearly moved when it is this far from the control: in its rate, and in a score's range.
CLEAR_RATE = 0.6
CLEAR_SCORE = 0.2
# A case is broken when the base passes so many wordings and the change none. A few settle any other move.
WORDINGS = 24
FEW_WORDINGS = 6
# More trials than this would tell rates apart more finely than the grid of margins can.
MOST_TRIALS = 80
LEAST_DISPERSION = 0.05
PRICE = 2e-3
MOST_EAGER = 4.0
GROWTH = 0.3

_SWINGS = rate_swings()


class Scales:
    """Weighs one measure of a change against its control: a base, or else the nights.

    Args:
        kinds: One label a case, "" for none.
        nights: The history, as nights × cases, oldest first. Beside a base it only steers the draws.
        adaptive: Whether `next_draws` chose the trials. If not, the run is finished.
        edited: Whether anything may have been edited since the control. If not, there is no allowance.
        strict: Gives no allowance either, so that any case that clearly fell fails the run.
        recording: A drop that the nights show is then no excuse, until it fills more than half of them.
        rewordable: The cases that can be asked in other words. `check` judges the others as written.
            None where the trials are another tool's, which all get the allowance of a finished run.
        max_trials: The most trials of one case on one side, reworded ones included.
        score: Whether trials are scores, and not passes and fails.
        measures: How many measures share one false-alarm rate with this one, itself included.
    """

    def __init__(
        self,
        kinds: Sequence[str],
        nights: Counts | None = None,
        *,
        adaptive: bool = False,
        edited: bool = True,
        strict: bool = False,
        recording: bool = False,
        rewordable: ArrayLike | None = True,
        max_trials: int = 30,
        score: bool = False,
        measures: int = 1,
    ) -> None:
        self.cases, self._kinds = len(kinds), Kinds(kinds)
        self._adaptive, self._allowance = adaptive, edited and not strict
        self._rewordable = self._mask(False if rewordable is None else rewordable) & self._allowance
        self._literal = ~self._rewordable & (adaptive and rewordable is not None)
        self._max_trials, self._score, self._measures = max_trials, score, measures
        self._nights, self._known = None, self._mask(False)
        self._swing = np.tile(SWING_PRIOR, (len(HEATS), 1))
        if nights is not None and nights.trials.any():
            dispersion = self._dispersion([nights.pooled()])
            self._nights = fitted = Nights(nights, self._kinds, dispersion, recording=recording)
            self._known = fitted.standing.trials > 0
            errors = np.hypot(fitted.swing_error, 0.4 * _SWINGS)
            self._swing *= np.exp(-(((fitted.swing - _SWINGS) / errors) ** 2) / 2) / errors + 1e-100
            self._swing /= self._swing.sum(axis=1, keepdims=True)

    def _mask(self, values: ArrayLike) -> Mask:
        return np.broadcast_to(np.asarray(values, dtype=bool), self.cases)

    def _dispersion(self, groups: Sequence[Counts]) -> float:
        if not self._score:
            return 1.0
        if sum(np.maximum(one.trials - 1, 0).sum() for one in groups) < (groups[0].trials > 0).sum() / 2:
            groups = [sum(groups[1:], groups[0])]
        total, trials, squares = (
            np.concatenate([getattr(one, name) for one in groups]) for name in ("total", "trials", "squares")
        )
        repeated = trials > 1
        if not repeated.any():
            return 1.0
        total, trials, squares = total[repeated], trials[repeated], squares[repeated]
        share = (squares - total**2 / trials).sum() / ((total - total**2 / trials).sum() + 1e-9)
        return float(np.clip(share * trials.mean() / (trials.mean() - 1 + share), LEAST_DISPERSION, 1))

    def _tally(self, written: Counts, reworded: Counts, dispersion: float) -> Floats:
        columns = []
        for counts in (written, reworded):
            trials = np.round(np.minimum(counts.trials / dispersion, MOST_TRIALS))
            steps = np.where(self._score & (trials < 20), 4, 1)
            passes = np.round(counts.means * trials * steps) / steps
            columns += [passes, trials - passes]
        return np.array(columns).T

    def _falls(
        self,
        change: Side,
        base: Side | None,
        crashed: Mask,
        *,
        nights: bool,
        rises: bool = False,
        without: Mask | None = None,
    ) -> Falls:
        fitted = self._nights if nights else None
        control = base or Side.of(Counts.none(self.cases))
        written = control.written + fitted.effective if fitted else control.written
        groups = [control.written + fitted.standing if fitted else control.written, change.written]
        dispersion = self._dispersion(groups)
        as_written = self._crashing(change, groups[0], crashed) | self._literal | self._unworded(base)
        tallies = [
            self._tally(own, side.reworded * ~as_written, dispersion)
            for own, side in ((written, control), (change.written, change))
        ]
        # A case with no control at all says nothing.
        counted = (written.trials > 0) | (self._known & self._adaptive)
        tallies = [tally * (counted if without is None else counted & ~without)[:, None] for tally in tallies]
        if rises:
            tallies.reverse()
        swing = (
            self._swing
            if fitted
            else np.tile(SWING_PRIOR if base is None or not self._adaptive else [1, 0, 0, 0], (len(HEATS), 1))
        )
        sizes = np.diff(swing.cumsum(axis=1) * EDIT_PRIOR.cumsum(), prepend=0) if self._allowance else swing
        dips, variance = np.ones((len(HEATS), 1)), 0.0
        if fitted and base is None:
            edges = np.r_[-np.inf, (np.r_[0, DIPS[:-1]] + DIPS) / 2, np.inf]
            dips = fitted.spread_chances @ np.diff(ndtr(edges / np.outer(HEATS, fitted.spreads)[..., None]))
            variance = float(fitted.spread_chances @ fitted.spreads**2)
        prior = np.log(sizes[:, :, None] * dips[:, None] + 1e-100)
        unusual = fitted.unusual if fitted and not rises else self._mask(False)
        cases = Cases(tallies[0], tallies[1], unusual, as_written & self._allowance & (not rises))
        return Falls(cases, self._kinds, prior, (swing.cumsum(axis=1) < 0.7).sum(axis=1), variance)

    def _needed(self, side: Side) -> Floats:
        return np.clip(self._max_trials - side.calls + side.reworded.trials, 3, WORDINGS)

    def _unworded(self, base: Side | None) -> Mask:
        if base is None:
            return self._mask(False)
        return (base.reworded.trials >= self._needed(base)) & (
            base.reworded.means < 0.02 * base.written.means
        )

    def _threshold(self, base: Side | None) -> float:
        odds = FINISHED_ODDS if not self._adaptive else BASE_ODDS if base else NIGHTS_ODDS
        return odds * self._measures

    def _screening(self, change: Side, base: Side | None) -> bool:
        return bool(
            self._adaptive and base and (self._known & (change.written.trials > 0) & (base.calls == 0)).any()
        )

    def _before(self, base: Side | None) -> Counts:
        nights = self._nights.standing if self._nights else Counts.none(self.cases)
        if base is None:
            return nights
        return base.written + nights * ((base.calls == 0) & self._adaptive)

    def _gaps(self, change: Side, before: Counts) -> Floats:
        return np.asarray(
            (change.written.means - before.means) * (change.written.trials > 0) * (before.trials > 0)
        )

    def _firm(self, change: Side, base: Side | None, before: Counts) -> Mask:
        """No wording so far has shown the case's move to waver."""
        control, own = base.reworded if base else before, change.reworded
        gap = (own.means - control.means) * np.sign(self._gaps(change, before))
        spread = _deviations(own) + (_deviations(control) if base else 0)
        return np.asarray(
            (own.trials == 0) | (control.trials == 0) | ((gap >= self._clear) & (6 * spread <= gap))
        )

    @property
    def _clear(self) -> float:
        return (CLEAR_SCORE if self._score else CLEAR_RATE) - 1e-9

    def _broken(self, change: Side, base: Side | None) -> Mask:
        if base is None:
            return self._mask(False)
        fell = self._gaps(change, base.written) <= -self._clear
        asked = (change.reworded.trials >= self._needed(change)) & (
            base.reworded.trials >= self._needed(base)
        )
        broken = fell & asked & self._firm(change, base, base.written)
        excused = min((fell & ~broken).sum() // 3, (change.written.trials > 0).sum() // 60)
        return np.asarray(broken & (broken.sum() > excused))

    def _crashing(self, change: Side, before: Counts, crashed: Mask) -> Mask:
        return crashed & (self._gaps(change, before) <= -self._clear)

    def fails(self, change: Side, base: Side | None = None) -> bool:
        """Whether `weigh` would fail the run, without the work of saying where."""
        if self._broken(change, base).any():
            return True
        if not self.cases or self._screening(change, base):
            return False
        return self._falls(change, base, self._mask(False), nights=base is None).odds >= self._threshold(base)

    def could_fail(self, change: Side, base: Side | None = None) -> bool:
        """Whether these trials would have sufficed, had the change missed every one."""
        trials = change.written.trials
        if self._adaptive:
            trials = (trials > 0) * float(self._max_trials)
            if base:
                before = self._before(base)
                base = Side.of(before * (trials / np.maximum(before.trials, 1)))
        worst = Side.of(Counts.of(0 * trials, trials))
        return bool(self.cases) and self._falls(
            worst, base, self._mask(self._adaptive), nights=base is None
        ).odds >= self._threshold(base)

    def unseen_drop(self, change: Side) -> float | None:
        """The even fall in the mean that would be caught four times in five. None if there is none."""
        return None

    def weigh(self, change: Side, base: Side | None = None, *, crashed: ArrayLike = False) -> Evidence:
        """What the trials so far say. `crashed` marks the cases that crash on the change alone."""
        crashed, before, threshold = self._mask(crashed), self._before(base), self._threshold(base)
        gaps, screening = self._gaps(change, before), self._screening(change, base)
        falls = self._falls(change, base, crashed, nights=base is None or screening)

        def shift(
            shape: Shape,
            kind: str | None,
            members: Mask,
            strength: Floats,
            *,
            fell: bool,
            control: Counts = before,
            own: Counts = change.written,
        ) -> Shift:
            members = members & (control.trials > 0) & (own.trials > 0)
            moved = np.flatnonzero(
                members & ((own.means < control.means) if fell else (own.means > control.means))
            )
            order = tuple(moved[np.argsort(-strength[moved], kind="stable")].tolist())
            return Shift(
                shape=shape,
                kind=kind,
                cases=order,
                before=_level(control[members]),
                after=_level(own[members]),
                fell=fell,
            )

        def peel(first: Falls, threshold: float, refit: Callable[[Mask], Falls], **how) -> list[Shift]:
            found, taken, left = [], self._mask(False), first
            while left.odds >= threshold and len(found) < 20:
                groups = _groups(left, self._kinds, ~taken)
                found += [replace(shift(*group, left.z, **how), odds=left.odds) for group in groups]
                taken = taken | np.any([members for *_, members in groups], axis=0)
                if taken.all():
                    break
                left = refit(taken)
            return [one for one in found if one.cases]

        shifts = []
        if not screening:
            shifts += peel(
                falls,
                threshold,
                lambda taken: self._falls(change, base, crashed, nights=base is None, without=taken),
                fell=True,
            )
        for rule, members in (
            ("crash", self._crashing(change, before, crashed)),
            ("wordings", self._broken(change, base)),
        ):
            named = np.isin(np.arange(self.cases), [case for one in shifts for case in one.cases])
            if (members & ~named).any():
                shifts.append(replace(shift("cases", None, members & ~named, -gaps, fell=True), rule=rule))
        failed = bool(shifts)

        def rises(taken: Mask | None = None) -> Falls:
            return self._falls(
                change, base, self._mask(False), nights=base is None or screening, rises=True, without=taken
            )

        rose = peel(rises(), RISE_ODDS * self._measures, rises, fell=False) if (gaps > 0).any() else []
        shifts += rose
        clear = (np.abs(gaps) >= self._clear) & ((np.abs(falls.z) >= 2) | (np.abs(gaps) > 0.9))
        carried = np.isin(np.arange(self.cases), [case for one in shifts for case in one.cases])
        clear |= carried & (np.abs(falls.z) >= 2)
        borderline = clear & ~carried & ~self._firm(change, base, before)
        broke, mended = clear & ~borderline & (gaps < 0), clear & ~borderline & (gaps > 0)

        if self._nights:
            for drop in self._nights.drops:
                found = shift(
                    drop.shape,
                    drop.kind,
                    drop.members,
                    drop.before.means - self._nights.standing.means,
                    fell=True,
                    control=drop.before,
                )
                lost = found.before.mean - _level(self._nights.standing[drop.members]).mean
                if found.cases and found.before.mean - found.after.mean > lost / 3:
                    shifts.append(replace(found, inherited=True, since=drop.since))
            if base and base.calls.any():
                down = self._falls(base, None, self._mask(False), nights=True)
                how = {"fell": True, "control": self._nights.standing, "own": base.written}
                found = peel(
                    down,
                    FINISHED_ODDS,
                    lambda taken: self._falls(base, None, self._mask(False), nights=True, without=taken),
                    **how,
                )
                shifts += [replace(one, inherited=True) for one in found]

        direction: Direction = "better" if rose else "same"
        if failed:
            direction = "mixed" if rose or mended.sum() > broke.sum() else "worse"

        def ranked(mask: Mask) -> tuple[int, ...]:
            return tuple(sorted(np.flatnonzero(mask).tolist(), key=lambda case: -abs(gaps[case])))

        return Evidence(
            shifts=tuple(shifts),
            direction=direction,
            broke=ranked(broke),
            mended=ranked(mended),
            borderline=ranked(borderline),
            net=_net(
                change,
                base,
                self._nights.standing
                if (self._nights and self._adaptive) or (self._nights and not base)
                else None,
                before,
            ),
            odds=min(falls.odds, SUSPECT_ODDS) if screening else falls.odds,
            threshold=threshold,
            undecided=self._adaptive
            and not failed
            and falls.odds >= SUSPECT_ODDS
            and bool((change.calls >= self._max_trials).any()),
            before=before,
            weights=falls.weights,
        )

    def first_draws(self, min_trials: ArrayLike, *, base: bool = False) -> Draws:
        """The first round. The base is drawn once where no night speaks for it."""
        none = np.zeros(self.cases, dtype=np.int64)
        return Draws(none + np.asarray(min_trials), none, (base & ~self._known).astype(np.int64), none)

    def next_draws(
        self,
        change: Side,
        base: Side | None = None,
        *,
        crashed: ArrayLike = False,
        drawable: ArrayLike = True,
    ) -> Draws:
        """The next round. It is empty once the verdict is settled, or no trial is worth its price."""
        crashed, before = self._mask(crashed), self._before(base)
        none = np.zeros(self.cases, dtype=np.int64)
        stop = Draws(none, none, none, none)
        if not self.cases or self._broken(change, base).any():
            return stop
        screening = self._screening(change, base)
        falls = self._falls(change, base, crashed, nights=base is None or screening)
        if base and screening and falls.odds >= SUSPECT_ODDS:
            return replace(stop, base=((base.calls == 0) & (change.written.trials > 0)).astype(np.int64))
        if falls.odds >= self._threshold(base):
            return stop
        drawable = self._mask(drawable) & (change.written.trials > 0) & (before.trials > 0)
        drawable = drawable & (change.calls < 2 * (change.written.trials + change.reworded.trials))
        rewordable = drawable & self._rewordable & ~crashed & ~self._unworded(base)
        gaps = self._gaps(change, before)
        moved = np.abs(gaps) >= self._clear

        # What the rules ask for.
        pair = none
        firm = self._firm(change, base, before)
        goal = np.where((gaps < 0) & bool(base), WORDINGS, FEW_WORDINGS)
        if base:
            missed = change.written.means < (before.means - self._clear if self._score else 1)
            pair = np.maximum(
                missed & (base.calls == 0), (moved & (base.calls > 0)) * (3 - base.written.trials)
            )
            firm = firm | ((gaps < 0) & (base.reworded.total == 0))
            moved = moved & ((base.written.trials > 0) | (gaps > 0))
        had = change.reworded.trials
        asked = (moved & firm & rewordable) * np.clip(goal - had, 0, np.maximum(had, 2))

        # What the odds ask for.
        paired = bool(base) and not screening
        d = falls.divergences([4, 6, 0, 2] if base else [4, 6])
        written = (d[0] + d[2]) / 2 if paired else d[0]
        reworded = ((d[1] + d[3]) / 2 if base else d[1]) * rewordable
        room = self._max_trials - (np.maximum(change.calls, base.calls) if base else change.calls)
        values = (
            min(falls.odds / self._measures, MOST_EAGER)
            * np.array([written * drawable, reworded])
            * (room > 0)
        )
        more = _share_round(values.max(axis=0), change.calls)
        in_words = values[1] > values[0]
        reworded = np.maximum(asked, more * in_words)
        written = more * ~in_words
        base_written = np.maximum(pair * drawable, written * paired)

        def capped(side: Side, first: Floats, second: Floats) -> tuple[Ints, Ints]:
            left = np.maximum(self._max_trials - side.calls, 0)
            return np.minimum(first, left).astype(np.int64), np.clip(left - first, 0, second).astype(np.int64)

        if base is None:
            return Draws(*capped(change, written, reworded), none, none)
        return Draws(*capped(change, written, reworded), *capped(base, base_written, reworded))


def _share_round(values: Floats, calls: Ints) -> Ints:
    """Further trials for each case, from the value of its next one."""
    if values.max() < PRICE:
        return np.zeros_like(calls)
    step = np.maximum(calls // 2, 2)
    cases = np.repeat(np.arange(len(calls)), step)
    earlier = np.arange(len(cases)) - np.repeat(step.cumsum() - step, step)
    listed = values[cases] / (1 + earlier / step[cases])
    best = np.argsort(-listed, kind="stable")[: max(2, int(GROWTH * calls.sum()))]
    best = best[listed[best] >= max(0.15 * values.max(), PRICE * 0.7)]
    return np.bincount(cases[best], minlength=len(calls))


def _groups(falls: Falls, kinds: Kinds, left: Mask) -> list[tuple[Shape, str | None, Mask]]:
    if falls.shape == "diffuse":
        return [("diffuse", None, left)]
    if falls.shape == "cases":
        chance = falls.hurt_cases.sum(axis=1) * left
        return [("cases", None, chance >= min(0.5, chance.max() / 2))]
    chance = falls.hurt_kinds.sum(axis=1)
    hurt = [kind for kind in np.argsort(-chance, kind="stable") if chance[kind] >= min(0.8, chance.max())]
    return [("kind", kinds.names[kind], (kinds.of_case == kind) & left) for kind in hurt]


def _deviations(counts: Counts) -> Floats:
    return np.sqrt(np.maximum(counts.squares / np.maximum(counts.trials, 1) - counts.means**2, 0))


def _level(counts: Counts) -> Level:
    mean = float(counts.means.mean()) if counts.trials.size else 0.0
    return Level(mean, float(counts.total.sum()), round(counts.trials.sum()))


def _net(change: Side, base: Side | None, nights: Counts | None, before: Counts) -> Net | None:
    control = before
    if base and (base.first.trials > 0).any():
        control = base.first + before * (base.first.trials == 0)
    both = (change.first.trials > 0) & (control.trials > 0)
    if not both.any():
        return None
    gaps = (change.first.means - control.means)[both]
    mean, cases = float(gaps.mean()), len(gaps)
    half = float(stdtrit(cases - 1, 0.975) * gaps.std(ddof=1) / np.sqrt(cases)) if cases > 1 else 2.0
    return Net(mean, max(mean - half, -1), min(mean + half, 1), cases)


def play(
    scales: Scales,
    draw: Callable[..., ArrayLike],
    draw_base: Callable[..., ArrayLike] | None = None,
    *,
    min_trials: ArrayLike = 3,
    drawable: ArrayLike = True,
) -> tuple[Side, Side | None]:
    """Draw outcomes round after round, as `check` does. `draw(counts, reworded=False)` gives the passes."""
    none = Counts.none(scales.cases)

    def drawn(side: Side, source: Callable[..., ArrayLike], written: Ints, reworded: Ints) -> Side:
        plain = side.written + Counts.of(source(written), written) if written.any() else side.written
        worded = (
            side.reworded + Counts.of(source(reworded, reworded=True), reworded)
            if reworded.any()
            else side.reworded
        )
        return Side.of(plain, worded, first=side.first if change_started else plain)

    change, base, change_started = Side.of(none), Side.of(none) if draw_base else None, False
    draws = scales.first_draws(min_trials, base=base is not None)
    while draws:
        change = drawn(change, draw, draws.change, draws.change_reworded)
        if base and draw_base:
            base = drawn(base, draw_base, draws.base, draws.base_reworded)
        change_started = True
        draws = scales.next_draws(change, base, drawable=drawable)
    return change, base
