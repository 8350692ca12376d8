"""What the two sides are compared on. Outcomes and scores all become questions with a yes or a no."""

from dataclasses import dataclass

import numpy as np

from evalkit.estimates.evidence import Shape
from evalkit.estimates.evidence.grid import Floats, Ints, Mask
from evalkit.estimates.paired import constants as c
from evalkit.estimates.paired.model import Posterior


@dataclass(frozen=True, slots=True)
class Draws:
    """Trials of the two sides, one entry for each pair or lone trial.

    `change` and `base` are entries × columns. Column 0 is the outcome, 1 for a pass. Each further column is a
    score, from 0 for its worst to 1 for its best. NaN marks what was not drawn or not graded.
    """

    rows: Ints
    """The case of each entry."""
    paired: Mask
    change: Floats
    base: Floats


@dataclass(frozen=True, slots=True)
class Measure:
    """Whether a trial reaches its case's bar in one column."""

    column: int
    bars: Floats
    share: float
    """Its part of the false-alarm rate. The shares sum to one."""

    def read(self, draws: Draws) -> tuple[Floats, Floats]:
        """1, 0 or NaN for each entry: the change's, then the base's."""
        bars = self.bars[draws.rows]
        change, base = (np.heaviside(side[:, self.column] - bars, 1) for side in (draws.change, draws.base))
        lost = draws.paired & np.isnan(change + base)  # half a pair counts for neither side
        return np.where(lost, np.nan, change), np.where(lost, np.nan, base)


def measures_of(draws: Draws, cases: int, *, usual_from: Mask) -> list[Measure]:
    """The outcome, and each score at each margin. Outcomes get half of the stake, and all scores the rest.

    A score's bars come from the entries in `usual_from`, with the two sides pooled, so they favour neither.
    """
    present = np.flatnonzero(~np.isnan(np.fmax(draws.change, draws.base)).all(axis=0)).tolist()
    scores = [column for column in present if column]
    outcome_share = (0.5 if scores else 1.0) if 0 in present else 0.0
    measures = [Measure(0, np.ones(cases), outcome_share)] if outcome_share else []
    rows = np.tile(draws.rows[usual_from], 2)
    for column in scores:
        usual = _usual(rows, np.r_[draws.change[usual_from, column], draws.base[usual_from, column]], cases)
        share = (1 - outcome_share) / len(scores) / len(c.MARGINS)
        measures += [Measure(column, usual - margin, share) for margin in c.MARGINS]
    return measures


def _usual(rows: Ints, values: Floats, cases: int) -> Floats:
    """An upper quantile of each case's values, or of all values for a case with none."""
    rows, values = rows[~np.isnan(values)], values[~np.isnan(values)]
    usual = np.full(cases, np.median(values) if values.size else 1.0)
    sizes = np.bincount(rows, minlength=cases)
    places = sizes.cumsum() - sizes + np.ceil(c.USUAL_QUANTILE * (sizes - 1)).astype(np.int64)
    usual[sizes > 0] = values[np.lexsort((values, rows))][places[sizes > 0]]
    return usual


@dataclass(frozen=True, slots=True)
class Difference:
    """Where a change is worse than its base."""

    column: int
    shape: Shape
    kind: str | None
    cases: tuple[int, ...]
    """Those that did worse than on the base and are likely to be hurt, likeliest first."""


def blame(measure: Measure, posterior: Posterior) -> Difference:
    shape, kind, hurt = posterior.blame()
    counts = posterior.counts
    gaps = counts.base_passes / np.maximum(counts.base_trials, 1) - counts.passes / np.maximum(
        counts.trials, 1
    )
    fell = (gaps > 0) & (counts.trials > 0)
    likely = np.flatnonzero(fell & (hurt >= min(0.5, hurt.max(where=fell, initial=0) / 2)))
    order = np.lexsort((-gaps[likely], -hurt[likely].round(2)))
    return Difference(measure.column, shape, kind, tuple(likely[order].tolist()))
