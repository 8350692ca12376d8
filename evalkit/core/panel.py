"""Runs or nights side by side, in the cases of one suite. This is the only code that aligns cases."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from evalkit.core.history import Night
from evalkit.core.measurements import Measurements
from evalkit.core.runs import Price, Run
from evalkit.core.scores import CostName, Score
from evalkit.core.tally import Tally, is_same_case

Floats = NDArray[np.float64]
Counts = NDArray[np.int64]
Mask = NDArray[np.bool_]
Line = tuple[Tally, Measurements]
"""The stored form of a run or a night."""


def mean_known(values: Floats, axis: int | None = None) -> Any:
    """The mean of those that are not NaN, and NaN where all are."""
    known = (~np.isnan(values)).sum(axis)
    return np.nansum(values, axis) / np.where(known, known, np.nan)


def or_none(value: float) -> float | None:
    """Records and JSON say None where arrays say NaN."""
    return None if value != value else float(value)


@dataclass(frozen=True)
class Series:
    """One measure (the outcome, a score or a cost), shaped runs × cases. A mean of nothing is NaN."""

    total: Floats
    count: Counts

    def __getitem__(self, where: Any) -> "Series":
        """As for an array. Keep both axes: `series[-3:]`, `series[:, mask]`."""
        return Series(self.total[where], self.count[where])

    @cached_property
    def cells(self) -> Floats:
        return self.total / np.where(self.count, self.count, np.nan)

    @cached_property
    def by_case(self) -> Floats:
        """Each run weighs the same."""
        means: Floats = mean_known(self.cells, 0)
        return means

    @property
    def known(self) -> Mask:
        """The cases that any run measured."""
        return ~np.isnan(self.by_case)

    @property
    def mean(self) -> float | None:
        """Each case weighs the same."""
        return or_none(mean_known(self.by_case))

    def by_run(self, cases: Any = slice(None), *, filled: bool = True) -> Floats:
        """With `filled`, a case's own mean stands in where a run lacks it, so a new case moves nothing."""
        cells = np.where(self.count, self.cells, self.by_case) if filled else self.cells
        means: Floats = mean_known(cells[:, cases], 1)
        return means

    def pooled(self) -> "Series":
        """All the runs as one."""
        return Series(self.total.sum(0, keepdims=True), self.count.sum(0, keepdims=True))

    def shared_with(self, other: "Series") -> Mask:
        return self.known & other.known


class Values(NamedTuple):
    """A score's single values, with the run and the case of each."""

    run: Counts
    case: Counts
    value: Floats


@dataclass(frozen=True)
class Panel:
    cases: Tally
    """Names the columns."""
    lines: Sequence[Line]
    rows: Counts
    """Runs × cases: each case's row in its own line, or -1 where it is absent there or was edited since."""

    @classmethod
    def of(cls, cases: Tally, lines: Iterable[Line]) -> Self:
        lines, rows, last = list(lines), list[Sequence[int]](), None
        for tally, _ in lines:  # a suite seldom changes, so most nights have the rows of the one before
            names = tally.ids, tally.fingerprints
            rows.append(rows[-1] if names == last else _rows_in(tally, cases))
            last = names
        return cls(cases, lines, np.array(rows, np.int64).reshape(len(lines), len(cases.ids)))

    @classmethod
    def of_nights(cls, cases: Tally, nights: Iterable[Night]) -> Self:
        return cls.of(cases, ((night.cases, night.measurements) for night in nights))

    @classmethod
    def of_counts(cls, *tallies: Tally) -> Self:
        """With no scores or costs, in the cases of the first."""
        return cls.of(tallies[0], ((tally, Measurements()) for tally in tallies))

    @classmethod
    def of_run(cls, run: Run, cases: Tally | None = None, *, follow_ups: bool = False) -> Self:
        """One line, by default in the run's own cases."""
        tally = run.full_tally if follow_ups else run.tally
        return cls.of(cases or tally, [(tally, Measurements.of(run, follow_ups=follow_ups))])

    def __len__(self) -> int:
        return len(self.lines)

    def only(self, runs: Iterable[int]) -> Self:
        places = list(runs)
        return replace(self, lines=[self.lines[place] for place in places], rows=self.rows[places])

    def ids(self, cases: Any) -> tuple[str, ...]:
        """Of a mask, or of columns in their order."""
        return tuple(self.cases.ids[column] for column in np.arange(len(self.cases.ids))[cases])

    @cached_property
    def passes(self) -> Counts:
        """A trial with scores alone counts as a pass where the case can now fail. See `Tally.of`."""
        passes = self._counts("passes")
        if self.cases.is_drawn and any(tally.scored for tally, _ in self.lines):
            drawn = np.array([tally.is_drawn for tally, _ in self.lines])
            graded = np.add(self.cases.passes, self.cases.fails) > 0
            passes += self._counts("scored") * np.outer(drawn, graded)
        return passes

    @cached_property
    def fails(self) -> Counts:
        return self._counts("fails")

    @cached_property
    def errors(self) -> Counts:
        return self._counts("errors")

    @cached_property
    def answered(self) -> Counts:
        """Trials that gave an outcome or a score."""
        return self._counts("passes") + self.fails + self._counts("scored")

    def pooled(self) -> Tally:
        """The counts of all the runs, summed for each case."""
        scored = (self.answered - self.passes - self.fails).sum(0)
        passes, fails, errors = (tuple(one.sum(0).tolist()) for one in (self.passes, self.fails, self.errors))
        return replace(
            self.cases,
            passes=passes,
            fails=fails,
            errors=errors,
            scored=tuple(scored.tolist()) * scored.any().item(),
        )

    @cached_property
    def outcome(self) -> Series:
        return Series(self.passes.astype(float), self.passes + self.fails)

    @property
    def score_names(self) -> list[str]:
        return list(dict.fromkeys(name for _, own in self.lines for name in own.scores))

    def values(self, name: str, score: Score | None = None) -> Values:
        """With `score`, less those off its range and those of a run that was scored on another scale."""
        parts = [(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))]
        for run, (_, own) in enumerate(self.lines):
            if name in own.scores and not (score and own.other_scale(name, score)):
                cases = np.flatnonzero(self.rows[run] >= 0)
                cells = [own.scores[name][row] for row in self.rows[run, cases].tolist()]
                case = np.repeat(cases, np.fromiter(map(len, cells), int))
                parts.append((np.full(len(case), run), case, np.fromiter(chain.from_iterable(cells), float)))
        runs, cases, value = map(np.concatenate, zip(*parts, strict=True))
        kept = score.admits(value) if score else slice(None)
        return Values(runs[kept], cases[kept], value[kept])

    def summed(self, values: Values, weights: Floats | None = None) -> Any:
        """For each run and case, the sum of these values' weights, or their number."""
        cells = values.run * len(self.cases.ids) + values.case
        return np.bincount(cells, weights, self.rows.size).reshape(self.rows.shape)

    def score(self, name: str, score: Score | None = None) -> Series:
        values = self.values(name, score)
        return Series(self.summed(values, values.value).astype(float), self.summed(values))

    def cost(self, name: CostName, price: Price | None = None) -> Series:
        """Each case's mean for a trial, counted once. With `price`, tokens are priced anew."""
        means = self._take([own.priced_at(price).costs.get(name, ()) for _, own in self.lines], np.nan)
        return Series(np.nan_to_num(means), (~np.isnan(means)).astype(np.int64))

    def _counts(self, ending: Literal["passes", "fails", "errors", "scored"]) -> Counts:
        return self._take([getattr(tally, ending) for tally, _ in self.lines], 0).astype(np.int64)

    def _take(self, columns: Sequence[Sequence[float | None]], blank: float) -> Floats:
        taken = np.full(self.rows.shape, blank, float)
        for run, column in enumerate(columns):
            if column:
                taken[run] = np.array([*column, blank], float)[self.rows[run]]
        return taken


def _rows_in(tally: Tally, cases: Tally) -> list[int]:
    """A case with no fingerprint matches by its id alone."""
    row_of = {case: row for row, case in enumerate(tally.ids)}
    return [
        row if row is not None and is_same_case(tally.fingerprints[row], wanted) else -1
        for row, wanted in zip(map(row_of.get, cases.ids), cases.fingerprints, strict=True)
    ]
