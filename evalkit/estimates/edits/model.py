"""Puts two sides' counts to the model, with the priors that suit the control and the allowance for edits."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from evalkit.estimates.edits.falls import Cases, Falls, Kinds
from evalkit.estimates.edits.margins import DIPS, HEATS, rate_swings
from evalkit.estimates.edits.nights import Nights
from evalkit.estimates.edits.records import Counts, Floats, Mask, Side
from evalkit.estimates.edits.scores import Stretch, dispersion, stepped_share

# The prior of `EDIT_SIZES` at these heats. Large edits were measured where answers are nearly settled. In a
# flaky suite, one would have to swing a case's odds several times over.
EDIT_HEATS = (0.11, 0.27, 0.45)
EDIT_PRIORS = np.array([[0.3, 0.1, 0.56, 0.04], [0.45, 0.25, 0.28, 0.02], [0.55, 0.3, 0.145, 0.005]])
# With no edit, cases still swing from one day to another, by the same sizes. The nights update this prior.
SWING_PRIOR = np.array([0.85, 0.1, 0.04, 0.01])
# The sizes are coarse, so a measured swing fits one to within this share of it.
SWING_TOLERANCE = 0.4
# A case with no allowance is held to this quantile of the swing.
SWING_QUANTILE = 0.7
# In a finished run, cases that flipped up vouch for as many that flipped down, to this share of all cases.
MOST_MIRRORED = 0.04
# A rating moves by a whole step or not at all. An edit, however small, may move this share of them.
STEPPING_SHARE = 0.1
# A case has clearly moved when it is this far from the control: in its rate, or in a score's range. Each is
# a hair less, so that three trials of five reach it despite rounding.
CLEAR_RATE = 0.5999
CLEAR_SCORE = 0.1999
# More trials than this would tell rates apart more finely than the grid of margins can.
MOST_TRIALS = 80

_SWINGS = rate_swings()
_NO_SWING = np.tile(np.eye(len(SWING_PRIOR))[0], (len(HEATS), 1))


@dataclass(frozen=True)
class Model:
    """What is known before the run. `Scales` explains the fields."""

    kinds: Kinds
    history: Counts | None
    adaptive: bool
    recording: bool
    score: bool

    @cached_property
    def nights(self) -> Nights | None:
        if self.history is None or not self.history.trials.any():
            return None
        stretch = Stretch.over(self.history.pooled()) if self.score else Stretch()
        noise = dispersion([stretch(self.history.pooled())]) if self.score else 1.0
        return Nights(self.history, self.kinds, stretch, noise, recording=self.recording)

    @cached_property
    def known(self) -> Mask:
        """The cases that the nights speak for."""
        return self.nights.standing.trials > 0 if self.nights else np.zeros(self.kinds.cases, dtype=bool)

    def falls(
        self,
        change: Side,
        base: Side | None,
        *,
        by_nights: Mask | None,
        as_written: Mask,
        without: Mask | None = None,
        rises: bool = False,
    ) -> Falls:
        """The posterior of the change's falls or, with the sides swapped, of its rises.

        Args:
            change: Its trials.
            base: Its trials, if there is one.
            by_nights: The cases whose nights count towards the control. None leaves the history out.
            as_written: The cases that get no allowance for an edit, and whose wordings are ignored.
            without: Cases to leave out.
            rises: Whether to swap the sides.
        """
        nights = self.nights if by_nights is not None else None
        control = base or Side.of(Counts.none(self.kinds.cases))
        stretch = nights.stretch if nights else Stretch()
        if self.score and not nights:
            stretch = Stretch.over(control.written + change.written)
        held, worth = control.written, stretch(control.written)
        if nights and by_nights is not None:
            held += nights.standing * by_nights
            worth += nights.effective * by_nights
        before, after = stretch(held), stretch(change.written)
        noise = dispersion([before, after]) if self.score else 1.0

        counted = (before.trials > 0) & (True if without is None else ~without)
        theirs, ours = (
            np.hstack([self._tally(written, noise), self._tally(stretch(side.reworded) * ~as_written, noise)])
            * counted[:, None]
            for written, side in ((worth, control), (after, change))
        )
        edited = not as_written.all()
        lost = (held.means - change.written.means) * (-1 if rises else 1) * (counted & (after.trials > 0))
        cases = Cases(
            control=ours if rises else theirs,
            change=theirs if rises else ours,
            unusual=nights.unusual if nights and not rises else np.zeros_like(counted),
            as_written=as_written & edited,
            edited=edited,
            flipped=~as_written & (lost >= CLEAR_RATE),
            mirrored=min(((lost <= -CLEAR_RATE) & ~as_written).mean(), MOST_MIRRORED) * (not self.adaptive),
            stepping=STEPPING_SHARE * stepped_share([before, after]) if self.score and edited else 0.0,
        )
        swing = self._nightly_swing if nights else _NO_SWING
        # The larger of the swing and the edit stands for both.
        sizes = np.diff(swing.cumsum(axis=1) * _edit_prior().cumsum(axis=1), prepend=0) if edited else swing
        dips, variance = self._bad_nights if nights and not base else (np.ones((len(HEATS), 1)), 0.0)
        log_prior = np.log(sizes[:, :, None] * dips[:, None] + 1e-100)
        return Falls(
            cases, self.kinds, log_prior, (swing.cumsum(axis=1) < SWING_QUANTILE).sum(axis=1), variance
        )

    def _tally(self, counts: Counts, noise: Floats | float) -> Floats:
        """Cases × 2: passes and misses. They are rounded, so that many cases share one likelihood."""
        trials = np.round(np.minimum(counts.trials / noise, MOST_TRIALS))
        steps = np.where(trials < MOST_TRIALS / 4, 4, 1) if self.score else 1
        passes = np.round(counts.means * trials * steps) / steps
        return np.column_stack([passes, trials - passes])

    @cached_property
    def _nightly_swing(self) -> Floats:
        """Temperaments × sizes: the chance of each, given how far cases moved from night to night."""
        assert self.nights
        errors = np.hypot(self.nights.swing_error, SWING_TOLERANCE * _SWINGS)
        chances = SWING_PRIOR * (
            np.exp(-(((self.nights.swing - _SWINGS) / errors) ** 2) / 2) / errors + 1e-100
        )
        return np.asarray(chances / chances.sum(axis=1, keepdims=True))

    @cached_property
    def _bad_nights(self) -> tuple[Floats, float]:
        """Temperaments × dips, from none: the chance of each tonight. And the variance of a night's log-odds.

        A good night counts as no dip, so that cases which improved do not make up for those that broke.
        """
        assert self.nights
        spreads, chances = self.nights.spreads, self.nights.spread_chances
        edges = np.r_[-np.inf, (np.r_[0, DIPS[:-1]] + DIPS) / 2, np.inf]
        return chances @ np.diff(ndtr(edges / np.outer(HEATS, spreads)[..., None])), float(
            chances @ spreads**2
        )


def _edit_prior() -> Floats:
    return np.column_stack([np.interp(HEATS, EDIT_HEATS, size) for size in EDIT_PRIORS.T])
