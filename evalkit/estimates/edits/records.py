"""What the engine reads, and what it answers. A case is its index in the arrays."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Shape = Literal["cases", "kind", "diffuse"]
Rule = Literal["wordings", "as-written", "crash"]
Direction = Literal["better", "same", "worse", "mixed"]


@dataclass(frozen=True, slots=True)
class Counts:
    """Graded trials of one measure, by case or by night and case. A trial is worth 0 to 1, and 1 is best."""

    total: Floats
    """The passes, or the sum of the scores."""
    trials: Floats
    squares: Floats
    """The sum of the trials' squares, which for outcomes is the passes again."""

    @classmethod
    def of(cls, total: ArrayLike, trials: ArrayLike, squares: ArrayLike | None = None) -> Self:
        sums, counts = np.asarray(total, dtype=float), np.asarray(trials, dtype=float)
        if sums.shape != counts.shape:
            raise ValueError(f"totals of shape {sums.shape} do not fit trials of shape {counts.shape}")
        if not ((sums >= -1e-6) & (sums <= counts + 1e-6)).all():
            raise ValueError("a total must lie between zero and its trials")
        return cls(sums, counts, sums if squares is None else np.asarray(squares, dtype=float))

    @classmethod
    def none(cls, cases: int) -> Self:
        return cls(*np.zeros((3, cases)))

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(self.total + other.total, self.trials + other.trials, self.squares + other.squares)

    def __mul__(self, weights: Floats | Mask) -> "Counts":
        return Counts(self.total * weights, self.trials * weights, self.squares * weights)

    def __getitem__(self, index: Ints | Mask | slice | int) -> "Counts":
        return Counts(self.total[index], self.trials[index], self.squares[index])

    def pooled(self) -> "Counts":
        """Summed over the nights."""
        return Counts(self.total.sum(axis=0), self.trials.sum(axis=0), self.squares.sum(axis=0))

    @property
    def means(self) -> Floats:
        """Zero where there is no trial."""
        return self.total / np.where(self.trials > 0, self.trials, 1)

    @property
    def scatter(self) -> Floats:
        """The sum of the trials' squared distances from their mean."""
        return np.maximum(self.squares - self.total * self.means, 0)

    @property
    def deviations(self) -> Floats:
        return np.sqrt(self.scatter / np.maximum(self.trials, 1))


@dataclass(frozen=True, slots=True)
class Side:
    """The trials of the change, or of the base."""

    written: Counts
    """Every trial of the cases as written, follow-ups included."""
    reworded: Counts
    first: Counts
    """The first round's part of `written`. Follow-ups go where misses were, so they would bias a rate."""
    calls: Ints
    """Each case's trials of any sort, errors included, so that one that only errs is not asked forever."""

    @classmethod
    def of(
        cls,
        written: Counts,
        reworded: Counts | None = None,
        *,
        first: Counts | None = None,
        calls: ArrayLike | None = None,
    ) -> Self:
        reworded = reworded or Counts.none(len(written.trials))
        calls = written.trials + reworded.trials if calls is None else calls
        return cls(written, reworded, first or written, np.asarray(calls, dtype=np.int64))

    @property
    def unmet(self) -> Mask:
        """The cases that it has yet to be asked as written."""
        return np.asarray(self.calls == self.reworded.trials)


@dataclass(frozen=True, slots=True)
class Draws:
    """How many more trials of each case to draw. A side's k-th reworded trial of a case takes wording k."""

    change: Ints
    change_reworded: Ints
    base: Ints
    base_reworded: Ints

    @property
    def calls(self) -> int:
        return int((self.change + self.change_reworded + self.base + self.base_reworded).sum())

    def __bool__(self) -> bool:
        return self.calls > 0

    def __or__(self, other: "Draws") -> "Draws":
        """Enough for two measures, since one trial serves both."""
        return Draws(
            np.maximum(self.change, other.change),
            np.maximum(self.change_reworded, other.change_reworded),
            np.maximum(self.base, other.base),
            np.maximum(self.base_reworded, other.base_reworded),
        )


@dataclass(frozen=True, slots=True)
class Level:
    """Some cases as written, on one side."""

    mean: float
    """Each case weighs the same."""
    total: float
    trials: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Shift:
    """A fall or a rise that is more than chance and a harmless edit explain."""

    shape: Shape
    kind: str | None = None
    cases: tuple[int, ...]
    """Those that carry it, strongest first."""
    before: Level
    after: Level
    """Both are of the whole kind or suite, where that is the shape."""
    fell: bool
    odds: float | None = None
    """How many times as likely the trials are with it as without. None where a plain rule found it."""
    rule: Rule | None = None
    """Broken in every wording; broken where wordings cannot apply; or newly crashing."""
    reworded: tuple[Level, ...] = ()
    """Where a plain rule found it: the cases in other wordings, on the base if any, and on the change."""
    inherited: bool = False
    """The control shows it too, so it is not the change's."""
    since: int | None = None
    """The index of the night on which an inherited fall began. None if only the base shows it."""

    @property
    def fails(self) -> bool:
        return self.fell and not self.inherited


@dataclass(frozen=True, slots=True)
class Net:
    """The mean over the cases of the change's level less the control's, with its 95% interval."""

    change: float
    low: float
    high: float
    cases: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Evidence:
    """What the trials so far say of one measure."""

    shifts: tuple[Shift, ...]
    """The change's falls, then its rises, then what it inherited."""
    direction: Direction
    broke: tuple[int, ...]
    """Cases that clearly fell, and that other wordings did not show to be borderline. They may not fail."""
    mended: tuple[int, ...]
    borderline: tuple[int, ...]
    """Cases that clearly moved as written, either way, and that waver in other wordings."""
    net: Net | None
    """None where no case has trials on both sides."""
    odds: float
    """The Bayes factor of "worse" to "no more than an edit does"."""
    threshold: float
    undecided: bool
    """Nothing failed, and more trials would have been drawn but for the cap."""
    before: Counts
    """What each case was held against, as written: the base, or the nights that still stand."""
    weights: Floats
    """Each case's log likelihood ratio of being hurt to being spared."""

    @property
    def fails(self) -> bool:
        return any(shift.fails for shift in self.shifts)
