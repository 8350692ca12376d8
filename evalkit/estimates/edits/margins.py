"""One case: the likelihood of its trials on both sides, by a latent margin.

A trial passes with probability expit(margin / heat). An edit moves the margin, and so does each wording.
Margins are in units that give margin and trial noise together a variance of one, so that a suite's mean
margin is the probit of its pass rate. Each is held on a grid, which is finest where the rate changes.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtr, ndtri, stdtr

from evalkit.estimates.edits.records import Floats


class Temperament(NamedTuple):
    """A sort of suite. The engine averages over them all, by how well each fits the trials."""

    heat: float
    """From 0.015, where nearly every case always passes or always fails, to 0.54, where all are as flaky."""
    rate: float
    tuned: bool = False
    """Its failing cases were taken out, so an edit can only lose."""


TEMPERAMENTS = [
    *(Temperament(0.015, rate) for rate in (0.5, 0.84)),
    Temperament(0.015, 0.84, tuned=True),
    *(Temperament(0.05, rate) for rate in (0.5, 0.84)),
    Temperament(0.05, 0.84, tuned=True),
    *(Temperament(0.11, rate) for rate in (0.25, 0.6, 0.83, 0.92)),
    *(Temperament(0.27, rate) for rate in (0.3, 0.6, 0.85, 0.96)),
    *(Temperament(0.45, rate) for rate in (0.15, 0.45, 0.7, 0.87, 0.98)),
    *(Temperament(0.54, rate) for rate in (0.76, 0.84, 0.89, 0.94)),
]
# The standard deviation of what an edit does to a margin. The first stands for no edit, and the third flips
# as many cases as a polite prefix does on hosted models. The last is a prompt written anew.
EDIT_SIZES = np.array([0.0, 0.11, 0.25, 0.5])
# The same for a wording. Both are mostly small and now and then large: Student's t with five degrees.
WORDING_SIZE = 0.17
# With no edit at all, a case's log-odds still stray by this much.
LEAST_SWING = 0.15
# The chance that a failing case is mended outright. So gains are no sign of a large edit, and excuse no loss.
MENDED_SHARE = 0.02
# No case is surer than this.
LAPSE = 3e-4

# The effects of a regression on a case, after the first, which is none: it keeps a share of its passes, or
# its margin falls. A bad night is a fall in the margins too.
KEPT = np.array([1, 0.94, 0.85, 0.7, 0.5, 0.28, 0.005])
DIPS = np.array([0.03, 0.08, 0.16, 0.28, 0.5, 1.0])

HEATS = np.array([temperament.heat for temperament in TEMPERAMENTS])
_POINTS = 35
_REACH = 3.5


def _t_below(distance: Floats, deviation: Floats | float) -> Floats:
    return np.asarray(stdtr(5, distance / (deviation * np.sqrt(3 / 5))))


def _grid() -> tuple[Floats, Floats]:
    """Temperaments × points: each cell's middle, and the edges around them."""
    scale = 2.5 * HEATS[:, None]
    steps = np.linspace(-1, 1, 2 * _POINTS + 1) * np.arcsinh(_REACH / scale)
    places = scale * np.sinh(steps)
    return places[:, 1::2], places[:, ::2]


_MARGINS, _EDGES = _grid()


def _cells(below: Floats) -> Floats:
    """From the chance of lying below each edge to that of each cell. The end cells take the tails."""
    return np.diff(below[..., 1:-1], prepend=0, append=1)


def _populations() -> Floats:
    """Two × temperaments × points: the margins of a suite's cases, and of one that is known to be unusual."""
    means = ndtri([temperament.rate for temperament in TEMPERAMENTS])[:, None]
    usual = _cells(ndtr((_EDGES - means) / np.sqrt(1 - 2.9 * HEATS[:, None] ** 2)))
    vague = _cells(ndtr(_EDGES / (3 * HEATS[:, None] ** 0.7)))
    tuned = np.array([temperament.tuned for temperament in TEMPERAMENTS])[:, None]
    usual = np.where(tuned & (_MARGINS < 0), usual / 50, usual)
    usual /= usual.sum(axis=1, keepdims=True)
    return np.array([0.995 * usual + 0.005 * vague, 0.2 * usual + 0.8 * vague])


def _edit_kernels() -> Floats:
    """Temperaments × sizes × points × points: where an edit takes each margin."""
    deviations = np.hypot(EDIT_SIZES, LEAST_SWING * HEATS[:, None])[..., None, None]
    moved = _cells(_t_below((_EDGES[:, None] - _MARGINS[..., None])[:, None], deviations))
    mended = MENDED_SHARE * (-HEATS[:, None] > _MARGINS)[:, None, :, None]
    return np.asarray((1 - mended) * moved + mended * _cells(ndtr((_EDGES - 1.2) / 0.4))[:, None, None])


def _dip_kernels() -> Floats:
    """Temperaments × dips × points × points: the share of each cell that a dip carries into each other."""
    lowest, widths = _EDGES[:, None, :-1, None] - DIPS[:, None, None], np.diff(_EDGES)[:, None, :, None]
    return _cells(np.clip((_EDGES[:, None, None] - lowest) / widths, 0, 1))


# The case as written is itself one wording, whose shift both sides share. These points stand for it.
_OWN_SHIFTS = WORDING_SIZE * np.array([-2.2, -0.85, 0, 0.85, 2.2])
_OWN_WEIGHTS = np.array([0.055, 0.245, 0.4, 0.245, 0.055])
_POPULATIONS, _EDITS, _DIPS = _populations(), _edit_kernels(), _dip_kernels()
_WRITTEN = np.clip(expit(_MARGINS / HEATS[:, None]), LAPSE, 1 - LAPSE)[:, None]
_REWORDED = np.clip(
    _t_below(_MARGINS[:, None] - _OWN_SHIFTS[:, None], np.hypot(WORDING_SIZE, 1.9 * HEATS[:, None, None])),
    LAPSE,
    1 - LAPSE,
)
"""Temperaments × own shifts × points: the share of wordings that a case passes."""

Tally = tuple[float, float, float, float]
"""One side's passes and misses as written, then reworded."""


def _log_rates(kept: Floats) -> list[Floats]:
    rates = [own[:, None] * kept[:, None, None] for own in (_WRITTEN, _REWORDED)]
    return [log for rate in rates for log in (np.log(rate), np.log1p(-rate))]


_LOG_RATES = _log_rates(KEPT)


def _fit(tally: Tally, effects: int) -> Floats:
    """Temperaments × shares kept × own shifts × points: the likelihood of one side's trials."""
    logs = tally[0] * _LOG_RATES[0][:, :effects] + tally[1] * _LOG_RATES[1][:, :effects]
    if tally[2] or tally[3]:
        logs = logs + tally[2] * _LOG_RATES[2][:, :effects] + tally[3] * _LOG_RATES[3][:, :effects]
    return np.exp(logs)


@lru_cache(maxsize=256)
def _expected(control: Tally, unusual: bool) -> Floats:
    """Temperaments × sizes × own shifts × points: the change's margin, jointly with the control's trials."""
    return (_fit(control, 1) * _POPULATIONS[int(unusual), :, None, None]) @ _EDITS


@lru_cache(maxsize=128)
def _observed(change: Tally) -> Floats:
    """Temperaments × effects × own shifts × points: the likelihood of the change's trials."""
    kept = _fit(change, len(KEPT))
    return np.concatenate([kept, kept[:, :1] @ _DIPS.swapaxes(2, 3)], axis=1)


@lru_cache(maxsize=8192)
def log_likelihood(control: Tally, change: Tally, unusual: bool) -> Floats:
    """Temperaments × edit sizes × effects (`KEPT`, then `DIPS`). Few tallies occur, so each is kept."""
    sides = [_expected(control, unusual), _observed(change)]
    if all(side.shape[2] > 1 for side in sides):
        sides[0] = sides[0] * _OWN_WEIGHTS[:, None]
    else:
        sides = [(_OWN_WEIGHTS @ side)[:, :, None] if side.shape[2] > 1 else side for side in sides]
    expected, observed = (side.reshape(*side.shape[:2], -1) for side in sides)
    return np.log(expected @ observed.swapaxes(1, 2) + 1e-250)


def rate_swings() -> Floats:
    """Temperaments × sizes: the mean square by which a case's rate moves, if it moves as under that edit."""
    rates = _WRITTEN[:, 0]
    falls = np.maximum(rates[:, :, None] - rates[:, None], 0) ** 2
    return np.asarray(2 * np.einsum("tu,teuv,tuv->te", _POPULATIONS[0], _EDITS, falls))
