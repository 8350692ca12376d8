"""The nights and cases that a plan is fitted to."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evalkit import drift
from evalkit.errors import EvalkitError, FileError
from evalkit.estimates.worlds import Ints
from evalkit.gating.rules import MIN_BASELINE_RUNS
from evalkit.plaintext import count, one_line
from evalkit.planning.scopes import Scope
from evalkit.reading import suggest
from evalkit.records import Case, History, Night, Tally

FILTERS_BY_DEFAULT = 2


@dataclass(frozen=True, kw_only=True)
class Past:
    """Today's baseline, in the cases that it graded. The counts are shaped (nights, cases)."""

    nights: tuple[Night, ...]
    cases: tuple[Case, ...]
    new_cases: tuple[str, ...]
    passes: Ints
    trials: Ints
    is_the_suites: bool
    """Whether the cases are those of the config's suite, and not just the history's own."""

    def scope(self, filter: str | None) -> Scope:
        rates = (self.passes / np.maximum(self.trials, 1)).sum(axis=0) / (self.trials > 0).sum(axis=0)
        critical = np.array([case.critical for case in self.cases])
        full = Scope(np.arange(len(self.cases)), tuple(case.kind for case in self.cases), critical, rates)
        if filter is None:
            return full
        if rows := [row for row, case in enumerate(self.cases) if filter and case.matches(filter)]:
            return full.only(rows)
        known = {label for case in self.cases for label in (case.kind, *case.suite) if label}
        cure = one_line(suggest(filter, known), 400) if known else "No case has a suite or a kind."
        raise EvalkitError(f"--filter '{one_line(filter, 80)}' matches no case that has a history. {cure}")

    def usual_filters(self) -> list[str]:
        """The first few suites that the cases name, `smoke` before the others."""
        names = {name: None for case in self.cases for name in case.suite}
        partial = [name for name in names if not all(case.matches(name) for case in self.cases)]
        return sorted(partial, key=lambda name: name != "smoke")[:FILTERS_BY_DEFAULT]


def past_of(history: History, suite: Sequence[Case], *, model: str | None, window: int) -> Past:
    """The baseline in the suite's cases; where it has none of them, in those of its newest night."""
    ours = drift.nights_of(history, model)
    nights = drift.tracked_nights(history, ours).nights[-window:]
    if len(nights) >= MIN_BASELINE_RUNS:
        past = _in_cases(nights, suite, Tally.of(suite, (), imported=False), is_the_suites=True)
        if not past.cases:
            past = _in_cases(nights, _cases_of(nights[-1]), nights[-1].cases, is_the_suites=False)
        if len(nights := past.nights) >= MIN_BASELINE_RUNS:
            return past
    whose = f" of {one_line(ours[-1].model, 80)}" if ours else ""
    raise FileError(
        history.path or "the history",
        f"has {count(len(nights), 'usable night')}{whose}, and a plan needs {MIN_BASELINE_RUNS}. "
        "Run `evalkit baseline --runs 10`, or record runs that you have: `evalkit gate RUN... --record`.",
    )


def _cases_of(night: Night) -> list[Case]:
    critical = set(night.critical)
    columns = zip(night.cases.ids, night.cases.kinds, strict=True)
    return [Case(id=case, kind=kind, critical=case in critical) for case, kind in columns]


def _in_cases(nights: Sequence[Night], cases: Sequence[Case], rows: Tally, *, is_the_suites: bool) -> Past:
    tallies = [night.cases.aligned_to(rows) for night in nights]
    passes = np.array([tally.passes for tally in tallies], dtype=np.int64)
    trials = np.array([tally.graded_by_case for tally in tallies], dtype=np.int64)
    sharing, known = trials.sum(axis=1) > 0, trials.sum(axis=0) > 0
    return Past(
        nights=tuple(night for night, shares in zip(nights, sharing, strict=True) if shares),
        cases=tuple(case for case, graded in zip(cases, known, strict=True) if graded),
        new_cases=tuple(case.id for case, graded in zip(cases, known, strict=True) if not graded),
        passes=passes[sharing][:, known],
        trials=trials[sharing][:, known],
        is_the_suites=is_the_suites,
    )
