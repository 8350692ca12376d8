"""What the score test reads, and what it answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array

from evalkit.estimates.evidence import Shape
from evalkit.estimates.scores import constants as c

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
# Keeps a quotient or a logarithm finite where there is no data.
TINY = 1e-12


@dataclass(frozen=True)
class Sample:
    """One score's trials, scaled to 0..1 with higher better. The last night is the run being judged."""

    shape: tuple[int, int]
    """Nights × cases."""
    night: Ints
    case: Ints
    value: Floats

    @classmethod
    def of(cls, nights: Sequence[Sequence[Sequence[float]]]) -> Self:
        """From each night's values for each case, oldest night first."""
        counts = np.array([[len(values) for values in night] for night in nights], dtype=np.int64)
        night, case = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), counts.shape[1])
        value = np.fromiter((v for night in nights for values in night for v in values), np.float64)
        return cls((len(nights), counts.shape[1]), night, case, value)

    def scaled(self, worst: float, best: float) -> Self:
        """From a score's own units."""
        return type(self)(self.shape, self.night, self.case, (self.value - worst) / (best - worst))

    @cached_property
    def counts(self) -> Floats:
        return self.total(np.ones_like(self.value))

    @cached_property
    def means(self) -> Floats:
        """Nights × cases; 0 where there is no trial."""
        return self.total(self.value) / np.maximum(self.counts, 1)

    @cached_property
    def usual(self) -> Floats:
        """Each case's mean, this run included: left out, it alone would meet limits not fitted to it."""
        return np.asarray((self.means * self.counts).sum(axis=0) / np.maximum(self.counts.sum(axis=0), 1))

    @cached_property
    def correlation(self) -> float:
        """The intraclass correlation of a case's trials within one past night, by analysis of variance."""
        counts, means = self.counts[:-1], self.means[:-1]
        seen = counts > 0
        between_freedom = np.maximum(seen.sum(axis=0) - 1, 0).sum()
        freedom = np.maximum(self.counts - 1, 0).sum(axis=1)
        squares = self.total((self.value - self.means[self.night, self.case]) ** 2).sum(axis=1)
        # The run's own repeats, which a fall would spread, serve only where the history has few.
        used = slice(-1 if freedom[:-1].sum() >= between_freedom / 2 else None)
        if not between_freedom or freedom[used].sum() < seen.any(axis=0).sum() / 2:
            return c.PRIOR_CORRELATION
        within = squares[used].sum() / freedom[used].sum()
        usual = (counts * means).sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
        between = (counts * (means - usual) ** 2).sum() / between_freedom
        repeats = counts[seen].mean()
        # A lasting step is no swing. The product of a night's gaps to its two neighbours is blind to one.
        peaks = ((means[1:-1] - means[:-2]) * (means[1:-1] - means[2:]))[seen[:-2] & seen[1:-1] & seen[2:]]
        if len(counts) >= c.PEAK_NIGHTS and len(peaks) >= between_freedom / 2:
            between = min(between, c.PEAK_ALLOWANCE * peaks.mean() * repeats)
        swing = max(between - within, 0) / repeats
        return float(swing / (swing + within)) if swing + within > TINY else c.PRIOR_CORRELATION

    def total(self, values: Floats | Mask) -> Floats:
        """Sums one value a trial over each night and case."""
        nights, cases = self.shape
        sums = np.bincount(self.night * cases + self.case, values, nights * cases)
        return sums.reshape(self.shape).astype(np.float64)

    def where(self, cells: Mask) -> Self:
        """Only the trials in these cells of nights × cases."""
        kept = np.broadcast_to(cells, self.shape)[self.night, self.case]
        return type(self)(self.shape, self.night[kept], self.case[kept], self.value[kept])


class Groups:
    """Who may fall together: all cases, then each kind that is neither one case nor all of them."""

    def __init__(self, kinds: Sequence[str], known: Mask) -> None:
        names, codes = np.unique(np.array(kinds, dtype=str), return_inverse=True)
        sizes = np.bincount(codes[known], minlength=len(names))
        proper = (names != "") & (sizes > 1) & (sizes < known.sum())
        self.kinds: list[str | None] = [None, *names[proper].tolist()]
        self.of_case = (proper.cumsum() * proper)[codes]
        """Each case's narrowest group."""
        everyone, in_kind = np.flatnonzero(known), np.flatnonzero(known & (self.of_case > 0))
        rows, columns = np.r_[np.zeros_like(everyone), self.of_case[in_kind]], np.r_[everyone, in_kind]
        self._members = csr_array((np.ones(len(rows)), (rows, columns)), shape=(len(self.kinds), len(kinds)))
        prior = np.r_[c.ALL_CASES_SHARE, (1 - c.ALL_CASES_SHARE) * sizes[proper] / max(len(in_kind), 1)]
        self.prior: Floats = prior / prior.sum()

    def total(self, values: Floats) -> Floats:
        """From nights × cases to nights × groups."""
        return np.asarray(self._members @ values.T).T

    def members(self, group: int) -> Mask:
        return np.asarray(self._members[[group]].toarray()[0] > 0)


@dataclass(frozen=True, slots=True)
class Fall:
    """Where a score fell, or most likely did."""

    shape: Shape
    kind: str | None
    cases: tuple[int, ...]
    """The cases that carry it, strongest first."""
    suspects: tuple[int, ...] = ()
    """Every case that it would touch, most suspect first."""
    since: int | None = None
    """For a fall that main already shows, the index of the night on which it began."""
    aside: range = range(0)
    """Low nights that main has left behind, from which the fall is not measured."""


def locate(shape: Shape, kind: str | None, members: Mask, shortfall: Floats) -> Fall:
    """A fall among these cases, ranked by how far each is under its usual score, in standard errors."""
    suspects = np.flatnonzero(members)[np.argsort(-shortfall[members], kind="stable")]
    if shape == "cases" and suspects.size:
        suspects = suspects[shortfall[suspects] >= c.NEAR_WORST * shortfall[suspects[0]]]
    return Fall(shape, kind, tuple(suspects[shortfall[suspects] > 1e-6].tolist()), tuple(suspects.tolist()))


def bayes_factor_of(log: float) -> float:
    return float(np.exp(min(log, np.log(c.LARGEST_BAYES_FACTOR))))


@dataclass(frozen=True, slots=True)
class ScoreEvidence:
    """What one score says."""

    bayes_factor: float
    """How many times better a fall explains the run than no change does."""
    fall: Fall
    trials: Floats
    """How many trials of each case the run has."""
    useful_trials: int
    """More trials of a case than this would tell little."""
    inherited: Fall | None = None


@dataclass(frozen=True, slots=True)
class ScoreTest:
    """Several scores under one false-alarm rate: the mean of their Bayes factors meets one threshold."""

    scores: tuple[ScoreEvidence, ...]
    threshold: float

    @property
    def bayes_factor(self) -> float:
        return sum(score.bayes_factor for score in self.scores) / max(len(self.scores), 1)

    @property
    def regressed(self) -> bool:
        return self.bayes_factor >= self.threshold

    @property
    def fell(self) -> tuple[bool, ...]:
        """Which scores to blame for a failed run. The strongest always reaches the threshold by itself."""
        return tuple(self.regressed and score.bayes_factor >= self.threshold for score in self.scores)

    def next_draws(self, *, budget: int, drawable: ArrayLike) -> Ints:
        """Further trials of each case, for the likeliest falls of the scores in doubt. Zeros: stop."""
        allowed = np.asarray(drawable, dtype=bool)
        draws = np.zeros(len(allowed), dtype=np.int64)
        if not c.DOUBT <= self.bayes_factor < self.threshold:
            return draws
        for score in sorted(self.scores, key=lambda score: -score.bayes_factor):
            if score.bayes_factor >= c.DOUBT:
                cases = np.array(score.fall.suspects, dtype=np.int64)
                had = score.trials[cases].astype(np.int64)
                wanted = np.minimum(np.maximum(had // 2, c.LEAST_DRAWS), score.useful_trials - had)
                added = np.maximum(wanted - draws[cases], 0) * allowed[cases]
                draws[cases] += np.diff(np.minimum(added.cumsum(), max(budget - draws.sum(), 0)), prepend=0)
        return draws
