"""Naming a drop that main already shows and that this run shares."""

from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from evalkit.estimates.evidence.grid import Floats, Ints, Mask
from evalkit.estimates.evidence.stories import Story

# A drop is named only when it is this certain, so that a healthy history is hardly ever accused.
SURE = 0.98
# A case that jumped on its own is named when it lost at least this much of its rate.
CLEAR_LOSS = 0.3


@dataclass(frozen=True, slots=True)
class Inherited:
    """A drop that main's newest night still shows."""

    cases: tuple[int, ...]
    kind: str | None
    since: int
    """The index of the night on which it began."""


def find_inherited(
    stories: list[Story], chances: Floats, history: tuple[Ints, Ints], run: tuple[Ints, Ints]
) -> Inherited | None:
    """Name the drop, given each story's chance in the light of this run; counts are (passes, trials)."""
    passes, trials = history
    holding = np.array([story.nights.stop == len(trials) for story in stories]) * chances
    story = stories[int(holding.argmax())]
    grouped = (story.hurt > 0.5) & (holding.sum() > SURE)
    if grouped.any():
        pooled = [counts[..., grouped].sum(axis=-1, keepdims=True) for counts in (*history, *run)]
        grouped &= _still_down(*pooled)[0]
    # A case's fall may be its own in one story and part of a group's in another.
    moved = chances @ [s.restless + s.hurt * (s.nights.stop == len(trials)) for s in stories] > SURE
    down, loss = _still_down(*history, *run)
    alone = moved & down & (loss >= CLEAR_LOSS)
    named = np.flatnonzero(alone | (grouped & (loss > 0)))
    if not named.size:
        return None
    since, _, _ = _split(passes[:, named].sum(1, keepdims=True), trials[:, named].sum(1, keepdims=True))
    order = named[np.argsort(-loss[named], kind="stable")]
    return Inherited(tuple(order.tolist()), story.kind if grouped.any() else None, int(since[0]))


def _still_down(passes: Ints, trials: Ints, run_passes: Ints, run_trials: Ints) -> tuple[Mask, Floats]:
    """For each column: whether the newest night and the run both show its fall, and how far it fell."""
    _, before, after = _split(passes, trials)
    line = before - (before - after) / 3
    newest = len(trials) - 1 - np.argmax(trials[::-1] > 0, axis=0), np.arange(trials.shape[1])
    down = (passes[newest] < line * trials[newest]) & (run_passes < line * run_trials)
    return down & (after < before), (before - after) * (run_trials > 0)


def _split(passes: Ints, trials: Ints) -> tuple[Ints, Floats, Floats]:
    """For each column: the night on which a fall most likely began, and the rates before it and since."""
    early = passes.cumsum(axis=0)[:-1], trials.cumsum(axis=0)[:-1]
    late = passes.sum(axis=0) - early[0], trials.sum(axis=0) - early[1]
    before, after = (hits / np.maximum(total, 1) for hits, total in (early, late))
    fit = sum(xlogy(k, rate) + xlogy(n - k, 1 - rate) for (k, n), rate in ((early, before), (late, after)))
    falls = (after < before) & (trials[1:] > 0)
    best = np.where(falls, fit, -np.inf).argmax(axis=0), np.arange(trials.shape[1])
    return best[0] + 1, before[best], np.where(falls, after, before)[best]
