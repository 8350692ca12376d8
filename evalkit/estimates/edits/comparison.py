"""The trials so far, case by case: which cases moved, what wordings showed, and whether that fails a run."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evalkit.estimates.edits.falls import Falls
from evalkit.estimates.edits.model import CLEAR_RATE, CLEAR_SCORE, Model
from evalkit.estimates.edits.records import Counts, Floats, Ints, Mask, Side

# The odds of "worse" that fail a run: with a live base, with the nights alone, and finished. They were set
# by simulation, for the false alarms that docs/methods.md gives.
BASE_ODDS = 11.0
NIGHTS_ODDS = 12.0
FINISHED_ODDS = 5.0
# Where every case is about as flaky as the next, `check`'s many looks and a bad night both reach those odds
# more often. Between these heats they rise to these multiples: for `check`, and for a finished run's nights.
EVEN_HEATS, EVEN_CAUTION, FINISHED_CAUTION = (0.45, 0.53), 3.6, 1.8
# At these odds against the nights, the base is drawn on every case and takes their place.
SUSPECT_ODDS = 7.0
# A case's move holds in other words when it is this many times their standard deviations, both sides' added.
# For outcomes, that means every wording.
FIRM_DEVIATIONS = 6
# So many wordings prove a move. With 16, a harmless edit would "break" one of 40 cases in 3% of runs.
WORDINGS = 27
# Where `max_trials` allows fewer, they must still be this many, and this share of it.
FEWEST_WORDINGS = 6
WORDINGS_SHARE = 0.6
# A large suite holds so many borderline cases that a few fail every wording by chance. One is excused for
# each so many cases, but no more than this share of those that wavered: with a base, and without.
CASES_PER_EXCUSE = 60
EXCUSED_SHARE = 0.1
EXCUSED_SHARE_ALONE = 0.5
# Crashes that all fall on the change are new, if chance would put them there less often than this.
CRASH_LEVEL = 0.02
# Wordings do not apply where the base keeps no more than this share of its passes under them.
UNWORDED_SHARE = 0.08


@dataclass(frozen=True, kw_only=True)
class Terms:
    """How a run is judged. `Scales` explains the fields."""

    model: Model
    allowance: bool
    rewordable: Mask
    as_written: Mask
    """The cases that get no allowance for an edit."""
    max_trials: int
    measures: int


@dataclass(frozen=True)
class Comparison:
    """The change beside its control, at one moment."""

    terms: Terms
    change: Side
    base: Side | None
    crashes: Ints

    @property
    def model(self) -> Model:
        return self.terms.model

    @property
    def threshold(self) -> float:
        odds, caution = (BASE_ODDS if self.base else NIGHTS_ODDS), EVEN_CAUTION
        if not self.model.adaptive:
            odds, caution = FINISHED_ODDS, 1 if self.base else FINISHED_CAUTION
        return odds * self.terms.measures * float(np.interp(self.falls.heat, EVEN_HEATS, (1, caution)))

    @property
    def is_suspect(self) -> bool:
        return self.falls.odds >= SUSPECT_ODDS * self.terms.measures

    @cached_property
    def fails(self) -> bool:
        if self.crashing.any() or self.proven(fell=True).any():
            return True
        return not self.is_screening and self.falls.odds >= self.threshold

    @cached_property
    def by_nights(self) -> Mask:
        """The cases for which the nights are the control: all with no base, else those it has yet to meet."""
        unmet = self.base.unmet & self.model.adaptive if self.base else True
        return np.asarray(self.model.known & (self.change.written.trials > 0) & unmet)

    @property
    def is_screening(self) -> bool:
        """The nights still stand in for a live base. They can clear the change, and never fail it."""
        return bool(self.base and self.by_nights.any())

    @cached_property
    def before(self) -> Counts:
        base = self.base.written if self.base else Counts.none(len(self.crashes))
        return base + self.model.nights.standing * self.by_nights if self.model.nights else base

    @cached_property
    def first_round(self) -> tuple[Counts, Counts]:
        """The control and the change without their follow-ups, which go where the misses were."""
        if self.base is None:
            return self.before, self.change.first
        return self.base.first + self.before * (self.base.first.trials == 0), self.change.first

    @cached_property
    def compared(self) -> Mask:
        return (self.change.written.trials > 0) & (self.before.trials > 0)

    @cached_property
    def gaps(self) -> Floats:
        return (self.change.written.means - self.before.means) * self.compared

    @property
    def clear_gap(self) -> float:
        return CLEAR_SCORE if self.model.score else CLEAR_RATE

    @cached_property
    def moved(self) -> Mask:
        return np.abs(self.gaps) >= self.clear_gap

    @cached_property
    def crashing(self) -> Mask:
        """A new crash is never borderline. One that comes only now and then must come often enough."""
        own, control = self.change.written.trials, self.before.trials
        # A night keeps no reasons, so each of its misses may have been a crash.
        new = self.crashes - (control - self.before.total) * self.by_nights
        recurs = (own / np.maximum(own + control, 1)) ** np.maximum(new, 0) <= CRASH_LEVEL
        shown = (self.crashes > 0) & ((self.moved & (self.gaps < 0)) | recurs)
        return np.asarray(shown & ~(self.by_nights & self.is_screening))

    @cached_property
    def as_written(self) -> Mask:
        return self.terms.as_written | self.crashing | self._unworded()

    def _unworded(self) -> Mask:
        """The suite, or each kind, that the base passes as written and in hardly any other words.

        One case alone may only be borderline, so it counts where wordings have worked for no other.
        """
        if self.base is None or not self.base.reworded.trials.any():
            return np.zeros_like(self.compared)
        kinds, worded = self.model.kinds, self.base.reworded
        expected = worded.trials * self.base.written.means
        passed = worded.total * (expected > 0)
        enough = max(WORDINGS_SHARE * min(WORDINGS, self.terms.max_trials), FEWEST_WORDINGS)
        if worded.trials[expected > 0].sum() >= enough and passed.sum() <= UNWORDED_SHARE * expected.sum():
            return np.ones_like(self.compared)
        # No one case brings more than half of what a kind needs.
        asked = kinds.total(np.minimum(worded.trials * (expected > 0), enough / 2))
        lost = (asked >= enough) & (kinds.total(passed) <= UNWORDED_SHARE * kinds.total(expected))
        return np.asarray(np.append(lost, False)[kinds.of_case])

    @cached_property
    def wavers(self) -> Mask:
        """The cases whose move, if they made one, did not hold in other words."""
        own, control = self.change.reworded, self.base.reworded if self.base else self.before
        gaps = (own.means - control.means) * np.sign(self.gaps)
        spread = own.deviations + (control.deviations if self.base else 0)
        holds = (gaps >= self.clear_gap) & (FIRM_DEVIATIONS * spread <= gaps)
        return np.asarray((own.trials > 0) & (control.trials > 0) & ~holds & ~self.as_written)

    @cached_property
    def fully_asked(self) -> Mask:
        """The cases that have had enough wordings, on every side, to prove a move."""
        cap = self.terms.max_trials
        fewest = max(FEWEST_WORDINGS, WORDINGS_SHARE * min(cap, WORDINGS))
        sides = [self.change, self.base] if self.base else [self.change]
        return np.asarray(
            np.all(
                [one.reworded.trials >= np.where(one.calls < cap, WORDINGS, fewest) for one in sides], axis=0
            )
        )

    def proven(self, *, fell: bool) -> Mask:
        """The cases that fell, or rose, in every wording. None, if a harmless edit could leave as many."""
        held = self.moved & ((self.gaps < 0) == fell) & self.fully_asked & ~self.wavers & ~self.as_written
        share = EXCUSED_SHARE if self.base else EXCUSED_SHARE_ALONE
        excused = min(
            self.compared.sum() // CASES_PER_EXCUSE, math.ceil(share * (self.moved & self.wavers).sum())
        )
        # The nights were never reworded, so one case may have been borderline all along.
        return np.asarray(held & (held.sum() > excused + (self.base is None)))

    @cached_property
    def falls(self) -> Falls:
        return self.fit()

    @cached_property
    def rises(self) -> Falls:
        return self.fit(rises=True)

    def fit(self, without: Mask | None = None, *, rises: bool = False) -> Falls:
        by_nights = None
        if self.by_nights.any():
            # A gain that the base shares is not the change's. A fall is checked on the base in any case.
            by_nights = self.by_nights if rises else self.model.known
        return self.model.falls(
            self.change,
            self.base,
            by_nights=by_nights,
            as_written=self.as_written,
            without=without,
            rises=rises,
        )
