"""Counts per case, the one definition of a rate, and how a rate is held to a limit."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import repeat
from math import fsum
from operator import add, sub
from typing import Self

from evalkit.core.cases import Case
from evalkit.core.trials import Trial

_ROUNDING = 1e-9
_IMPORTED = "#"


@cache
def case_rate(passes: int, fails: int) -> float | None:
    """Errors are no evidence, so a case with nothing else has no rate."""
    return passes / (passes + fails) if passes + fails else None


def mean_rate(rates: Iterable[float | None]) -> float | None:
    """The rate of a run or a kind: each case that has a rate weighs the same."""
    known = [rate for rate in rates if rate is not None]
    return fsum(known) / len(known) if known else None


def is_under(value: float, limit: float) -> bool:
    """A rate that equals its limit meets it, however the floats were summed."""
    return value < limit - _ROUNDING


def has_too_many_errors(errors: int, trials: int, max_error_share: float) -> bool:
    return trials > 0 and is_under(max_error_share, errors / trials)


def is_imported(fingerprint: str) -> bool:
    return not fingerprint or fingerprint.startswith(_IMPORTED)


def is_same_case(one: str, other: str) -> bool:
    """Whether the fingerprints of one id show no edit. Only two that were made alike can show one."""
    return one == other or not (one and other) or is_imported(one) != is_imported(other)


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Tally:
    """Columns with one row a case. Columns keep a year of a large suite small and quick to read."""

    ids: tuple[str, ...]
    fingerprints: tuple[str, ...]
    """An imported case has a hash of its content after a `#`, or nothing, and then matches by id alone."""
    kinds: tuple[str, ...]
    passes: tuple[int, ...]
    fails: tuple[int, ...]
    errors: tuple[int, ...]
    scored: tuple[int, ...] = ()
    """Trials that have scores and no outcome. Empty where no case has any."""

    def __post_init__(self) -> None:
        counts = (self.passes, self.fails, self.errors, *[self.scored] * bool(self.scored))
        if any(len(column) != len(self.ids) for column in (self.fingerprints, self.kinds, *counts)):
            raise ValueError("each list should have one item for each case")
        if any(min(column, default=0) < 0 for column in counts):
            raise ValueError("no count should be negative")

    def __repr__(self) -> str:
        return f"Tally({len(self.ids)} cases, {sum(self.passes)}/{self.graded} passed)"

    @classmethod
    def of(cls, cases: Sequence[Case], trials: Iterable[Trial], *, imported: bool) -> Self:
        by_ending = defaultdict[str, list[str]](list)
        for trial in trials:
            # A trial with neither an outcome nor a score is missing evidence, as an error is.
            by_ending[trial.outcome or ("scored" if trial.scores else "error")].append(trial.case)
        ids = tuple(case.id for case in cases)
        passes, fails, errors, scored = (
            tuple(map(Counter(by_ending[ending]).get, ids, repeat(0)))
            for ending in ("pass", "fail", "error", "scored")
        )
        tally = cls(
            ids=ids,
            fingerprints=tuple(
                case.content_hash and _IMPORTED + case.content_hash if imported else case.fingerprint
                for case in cases
            ),
            kinds=tuple(case.kind for case in cases),
            passes=passes,
            fails=fails,
            errors=errors,
            scored=scored if any(scored) else (),
        )
        if imported or not (tally.scored and any(tally.fails)):
            return tally
        # A case that is only scored still fails when the agent crashes. Its other trials then count as
        # passes, or one crash would read as a rate of 0%. In a suite of such cases alone, all of theirs do.
        return tally._passing_when_scored(tally.fails if any(tally.passes) else tally.scored)

    @property
    def is_drawn(self) -> bool:
        """Whether evalkit drew these trials itself."""
        return not all(map(is_imported, self.fingerprints))

    @property
    def graded(self) -> int:
        return sum(self.passes) + sum(self.fails)

    @property
    def graded_by_case(self) -> list[int]:
        return list(map(add, self.passes, self.fails))

    @property
    def answered_by_case(self) -> list[int]:
        """Trials that gave an outcome or a score."""
        return list(map(add, self.graded_by_case, self.scored)) if self.scored else self.graded_by_case

    @property
    def error_share(self) -> float:
        errors = sum(self.errors)
        return errors / (errors + self.graded + sum(self.scored)) if errors else 0

    @property
    def rates(self) -> list[float | None]:
        return list(map(case_rate, self.passes, self.fails))

    @property
    def rate(self) -> float | None:
        return mean_rate(self.rates)

    def _passing_when_scored(self, chosen: Sequence[int]) -> Self:
        moved = [scored if choice else 0 for scored, choice in zip(self.scored, chosen, strict=True)]
        left = tuple(map(sub, self.scored, moved))
        return replace(self, passes=tuple(map(add, self.passes, moved)), scored=left if any(left) else ())

    def in_rows(self, rows: Sequence[int | None], names: "Tally") -> "Tally":
        """These rows under the ids of `names`, with zeros where a row is None."""

        def pick(column: tuple[int, ...]) -> tuple[int, ...]:
            return tuple([0 if row is None else column[row] for row in rows])

        return Tally(
            ids=names.ids,
            fingerprints=names.fingerprints,
            kinds=names.kinds,
            passes=pick(self.passes),
            fails=pick(self.fails),
            errors=pick(self.errors),
            scored=self.scored and pick(self.scored),
        )
