"""The engine's interface. The verdict and the next draws are both functions of the counts so far."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from evalkit.estimates.edits.comparison import Comparison, Terms
from evalkit.estimates.edits.drawing import next_round
from evalkit.estimates.edits.falls import Kinds
from evalkit.estimates.edits.findings import evidence_of
from evalkit.estimates.edits.model import Model
from evalkit.estimates.edits.records import Counts, Draws, Evidence, Ints, Mask, Side
from evalkit.estimates.edits.unseen import unseen_drop

Source = Callable[..., ArrayLike]
"""`source(counts, reworded=False)` draws so many more trials of each case, and gives their passes."""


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
        self.cases = len(kinds)
        allowance = edited and not strict
        worded = self._mask(False if rewordable is None else rewordable) & allowance
        self._terms = Terms(
            model=Model(Kinds(kinds), nights, adaptive, recording, score),
            allowance=allowance,
            rewordable=worded,
            as_written=~worded & (not allowance or (adaptive and rewordable is not None)),
            max_trials=max_trials,
            measures=measures,
        )

    def weigh(self, change: Side, base: Side | None = None, *, crashes: ArrayLike = 0) -> Evidence:
        """What the trials so far say. `crashes` counts those of each case that the control is free of."""
        return evidence_of(self._compare(change, base, crashes))

    def fails(self, change: Side, base: Side | None = None, *, crashes: ArrayLike = 0) -> bool:
        """Whether `weigh` would fail the run, without the work of saying where."""
        return self._compare(change, base, crashes).fails

    def first_draws(self, min_trials: Ints | int, *, base: bool = False) -> Draws:
        """The first round. The base is drawn once where no night speaks for it."""
        none = np.zeros(self.cases, dtype=np.int64)
        return Draws(none + min_trials, none, (base & ~self._terms.model.known).astype(np.int64), none)

    def next_draws(
        self,
        change: Side,
        base: Side | None = None,
        *,
        crashes: ArrayLike = 0,
        drawable: ArrayLike = True,
    ) -> Draws:
        """The next round: none once no trial is worth its price, or a failed run has named its cases."""
        return next_round(self._compare(change, base, crashes), self._mask(drawable))

    def could_fail(self, change: Side, base: Side | None = None) -> bool:
        """Whether the run would have failed, had the change missed every trial that it drew or could draw."""
        now, terms = self._compare(change, base), self._terms
        trials = change.written.trials
        if terms.model.adaptive:
            # Wordings would then have shown every case to be broken, so there is no allowance.
            trials = np.where(trials > 0, float(terms.max_trials), 0.0)
            base = base and Side.of(now.before * (trials / np.maximum(now.before.trials, 1)))
            terms = replace(terms, as_written=self._mask(True))
        return Comparison(terms, Side.of(Counts.of(0 * trials, trials)), base, now.crashes).fails

    def unseen_drop(self, change: Side) -> float | None:
        """The even fall in the rate that the nights would show four times in five. None if there is none."""
        return unseen_drop(self._terms, change.first.trials)

    def _compare(self, change: Side, base: Side | None, crashes: ArrayLike = 0) -> Comparison:
        return Comparison(self._terms, change, base, np.broadcast_to(crashes, self.cases))

    def _mask(self, values: ArrayLike) -> Mask:
        return np.broadcast_to(np.asarray(values, dtype=bool), self.cases)


def play(
    scales: Scales,
    draw: Source,
    draw_base: Source | None = None,
    *,
    min_trials: Ints | int = 3,
    drawable: ArrayLike = True,
) -> tuple[Side, Side | None]:
    """Draw outcomes round after round, as `check` does, and give the change's side and the base's."""
    draws = scales.first_draws(min_trials, base=draw_base is not None)
    change = Side.of(_drawn(draw, draws.change))
    base = Side.of(_drawn(draw_base, draws.base)) if draw_base else None
    while draws := scales.next_draws(change, base, drawable=drawable):
        change = _extended(change, draw, draws.change, draws.change_reworded)
        if base and draw_base:
            base = _extended(base, draw_base, draws.base, draws.base_reworded)
    return change, base


def _extended(side: Side, source: Source, written: Ints, reworded: Ints) -> Side:
    more, in_words = _drawn(source, written), _drawn(source, reworded, reworded=True)
    return Side.of(side.written + more, side.reworded + in_words, first=side.first)


def _drawn(source: Source, counts: Ints, **how: bool) -> Counts:
    return Counts.of(source(counts, **how), counts) if counts.any() else Counts.none(len(counts))
