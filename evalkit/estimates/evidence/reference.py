"""A suite's history, fitted once, against which runs are weighed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from evalkit.estimates.evidence.drawing import plan_round
from evalkit.estimates.evidence.grid import RATES, Ints
from evalkit.estimates.evidence.inherited import Inherited, find_inherited
from evalkit.estimates.evidence.shapes import WEIGHTS, Groups, Shape
from evalkit.estimates.evidence.stories import read_history
from evalkit.estimates.evidence.unseen import unseen_drop
from evalkit.estimates.evidence.weighing import Weighing, dip_priors

# Set by simulation. Looking after every round gives chance more tries, so it needs the higher bar.
SEQUENTIAL_THRESHOLD = 45.0
FIXED_THRESHOLD = 8.0
# Past a trillion to one, more digits tell a reader nothing.
LARGEST_RATIO = 1e12
FEWEST_NIGHTS = 3
# A thinner history places the rates so loosely that a bad night passes for a fall in every case.
AMPLE_NIGHTS = 10
AMPLE_TRIALS = 30


@dataclass(frozen=True, slots=True)
class Evidence:
    """What a run's counts say."""

    ratio: float
    """How many times better a regression explains the run than no change does."""
    threshold: float
    regressed: bool
    shape: Shape
    kind: str | None
    carriers: tuple[int, ...]
    """The cases that carry the evidence, strongest first; empty on a pass."""
    inherited: Inherited | None


class Reference:
    """What a suite's history expects of an unchanged run.

    Args:
        passes: Nights × cases, oldest night first, at least three nights.
        trials: The graded trials, likewise. A case with none gives no evidence and is never drawn.
        kinds: One label a case, "" for none.
        excuse_inherited: Whether a drop that main already shows counts as unchanged. Without the excuse,
            a drop counts against each run until it fills more than half of the history.
    """

    def __init__(
        self, passes: ArrayLike, trials: ArrayLike, kinds: Sequence[str], *, excuse_inherited: bool = True
    ) -> None:
        passes, trials = _counts(passes, trials, (*np.shape(trials)[:1], len(kinds)))
        if len(trials) < FEWEST_NIGHTS:
            raise ValueError(f"a reference needs at least {FEWEST_NIGHTS} nights, not {len(trials)}")
        self.cases = len(kinds)
        self._known = np.flatnonzero(trials.any(axis=0))
        self._history = passes[:, self._known], trials[:, self._known]
        if self._known.size:
            self._groups = Groups([kinds[case] for case in self._known.tolist()])
            self._stories, self._noise = read_history(*self._history, self._groups, excuse=excuse_inherited)
            self._dips = dip_priors(self._noise)

    def weigh(self, passes: ArrayLike, trials: ArrayLike, *, sequential: bool) -> Evidence:
        """Weigh a run by its final counts, one a case; `sequential` says that `next_draws` chose them."""
        threshold = SEQUENTIAL_THRESHOLD if sequential else FIXED_THRESHOLD
        run = self._known_counts(passes, trials)
        if not run[1].any():
            return Evidence(1.0, threshold, False, "diffuse", None, (), None)
        weighing = self._weighing(*run)
        ratio = self._trusted_ratio(weighing, sequential=sequential)
        regressed = ratio >= threshold
        shape, kind = self._likeliest_shape(weighing)
        carriers = self._carriers(weighing, shape, *run) if regressed else ()
        return Evidence(ratio, threshold, regressed, shape, kind, carriers, self._inherited(weighing, run))

    def next_draws(self, passes: ArrayLike, trials: ArrayLike, *, budget: int, drawable: ArrayLike) -> Ints:
        """Further trials for each case, at most `budget` in all and only where `drawable`. Zeros: stop."""
        counts = np.zeros(self.cases, dtype=np.int64)
        passes, trials = self._known_counts(passes, trials)
        if budget <= 0 or not self._known.size:
            return counts
        weighing = self._weighing(passes, trials)
        if self._trusted_ratio(weighing, sequential=True) < SEQUENTIAL_THRESHOLD:
            # The full ratio, or a thin history would stop the draws before a real fall could show.
            gains = _ratio(weighing) * weighing.gains() * np.asarray(drawable, dtype=bool)[self._known]
            counts[self._known] = plan_round(gains, trials, budget)
        return counts

    def unseen_drop(self, trials: ArrayLike) -> float | None:
        """The smallest drop in the mean rate, spread evenly over the cases, caught four times in five."""
        _, trials = self._known_counts(trials, trials)
        if not trials.any():
            return None
        rates = self._stories[0].expected @ RATES
        return unseen_drop(rates, trials, self._history[1].sum(axis=0), self._noise)

    def _known_counts(self, passes: ArrayLike, trials: ArrayLike) -> tuple[Ints, Ints]:
        passes, trials = _counts(passes, trials, (self.cases,))
        return passes[self._known], trials[self._known]

    def _weighing(self, passes: Ints, trials: Ints) -> Weighing:
        return Weighing(self._stories, self._dips, self._groups, passes, trials)

    def _trusted_ratio(self, weighing: Weighing, *, sequential: bool) -> float:
        """The ratio, less part of what a fall in every case adds to it where the history is thin."""
        trials = self._history[1]
        # Set by simulation. A long run of draws outweighs a thin history by more than a few trials do.
        by_nights = (len(trials) / AMPLE_NIGHTS) ** (2 if sequential else 1)
        trust = min(1.0, by_nights, float(trials.sum(axis=0).mean()) / AMPLE_TRIALS)
        return _ratio(weighing) * (1 - (1 - trust) * weighing.broad_share)

    def _likeliest_shape(self, weighing: Weighing) -> tuple[Shape, str | None]:
        chances = weighing.worse.hurt.sum(axis=(0, 1, 2))
        chances[-1] += weighing.worse.unhurt.sum()
        shapes = np.array(self._groups.shapes)
        shape = max(WEIGHTS, key=lambda shape: chances[shapes == shape].sum())
        return shape, self._groups.kinds[int(np.argmax(chances * (shapes == shape)))]

    def _carriers(self, weighing: Weighing, shape: Shape, passes: Ints, trials: Ints) -> tuple[int, ...]:
        hurt, strength = weighing.blame()
        likely = (hurt >= min(0.5, hurt.max() / 2)) | (shape == "diffuse")
        expected = self._stories[int(weighing.unchanged.by_story.argmax())].expected @ RATES
        carriers = np.flatnonzero(likely & (passes < expected * trials))
        return tuple(self._known[carriers[np.argsort(-strength[carriers], kind="stable")]].tolist())

    def _inherited(self, weighing: Weighing, run: tuple[Ints, Ints]) -> Inherited | None:
        account = weighing.worse if _ratio(weighing) >= FIXED_THRESHOLD else weighing.unchanged
        found = find_inherited(self._stories, account.by_story, self._history, run)
        if found is None:
            return None
        return Inherited(tuple(self._known[list(found.cases)].tolist()), found.kind, found.since)


def play_sequential(
    reference: Reference,
    draw: Callable[[Ints], ArrayLike],
    *,
    min_trials: int = 3,
    max_trials: int = 30,
    critical: ArrayLike = False,
    critical_trials: int = 5,
) -> Evidence:
    """Draw round after round until the evidence decides or the budget is spent.

    Args:
        reference: The fitted history.
        draw: Runs so many more trials of each case, and returns the passes of each.
        min_trials: The first round, for each case.
        max_trials: The budget, as a mean per case.
        critical: A mask of the cases that are drawn in the first round alone.
        critical_trials: How often those are drawn.
    """
    drawable = ~np.broadcast_to(np.asarray(critical, dtype=bool), reference.cases)
    counts = np.where(drawable, min_trials, critical_trials)
    passes, trials = np.zeros_like(counts), np.zeros_like(counts)
    while counts.any():
        passes, trials = passes + np.asarray(draw(counts)), trials + counts
        budget = max_trials * reference.cases - int(trials.sum())
        counts = reference.next_draws(passes, trials, budget=budget, drawable=drawable)
    return reference.weigh(passes, trials, sequential=True)


def _ratio(weighing: Weighing) -> float:
    return float(np.exp(min(weighing.log_ratio, np.log(LARGEST_RATIO))))


def _counts(passes: ArrayLike, trials: ArrayLike, shape: tuple[int, ...]) -> tuple[Ints, Ints]:
    passes, trials = np.asarray(passes, dtype=np.int64), np.asarray(trials, dtype=np.int64)
    if passes.shape != shape or trials.shape != shape:
        raise ValueError(f"passes and trials must have shape {shape}, not {passes.shape} and {trials.shape}")
    if ((passes < 0) | (passes > trials)).any():
        raise ValueError("passes must lie between zero and trials")
    return passes, trials
