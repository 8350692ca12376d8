"""The nights that a run is read against, and each of its cases beside its own history."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from math import fsum
from typing import TypeVar

from evalkit.core.history import (
    History,
    Night,
    changed_parts as changed_parts,
    new_grader_parts as new_grader_parts,
    split_by_grader as split_by_grader,
)
from evalkit.core.runs import Run
from evalkit.core.tally import Tally, is_under, mean_rate
from evalkit.estimates.flakiness import is_flaky
from evalkit.gating.band import DROPS_LISTED, MIN_BASELINE_RUNS, has_collapsed
from evalkit.gating.verdicts import CaseResult

T = TypeVar("T")


@dataclass(frozen=True)
class Baseline:
    """Nights, oldest first, and their counts with one row for each of the run's cases."""

    nights: tuple[Night, ...]
    tallies: tuple[Tally, ...]
    size: int
    """The number of cases."""

    @property
    def is_enough(self) -> bool:
        return len(self.nights) >= MIN_BASELINE_RUNS

    @cached_property
    def case_rates(self) -> list[list[float]]:
        """For each case, its rate on each night that graded it."""
        return [[rate for rate in case if rate is not None] for case in self._by_case(self._night_rates)]

    @cached_property
    def case_means(self) -> list[float | None]:
        return [mean_rate(rates) for rates in self.case_rates]

    @cached_property
    def case_passes(self) -> list[int]:
        return [sum(case) for case in self._by_case([tally.passes for tally in self.tallies])]

    @cached_property
    def case_fails(self) -> list[int]:
        return [sum(case) for case in self._by_case([tally.fails for tally in self.tallies])]

    @cached_property
    def case_was_drawn(self) -> list[bool]:
        """Errors count: a case that has only ever erred is not new."""
        columns = [column for tally in self.tallies for column in (tally.answered_by_case, tally.errors)]
        return [any(case) for case in self._by_case(columns)]

    def rates_over(self, rows: Sequence[int]) -> tuple[float, ...]:
        """Each night's rate over those of these cases that have a history.

        A case's own mean stands in on a night that lacks it, so changing the suite does not move the band.
        """
        means = {row: mean for row in rows if (mean := self.case_means[row]) is not None}
        if not means:
            return ()
        return tuple(
            fsum(mean if (rate := rates[row]) is None else rate for row, mean in means.items()) / len(means)
            for rates in self._night_rates
        )

    @cached_property
    def _night_rates(self) -> list[list[float | None]]:
        return [tally.rates for tally in self.tallies]

    def _by_case(self, by_night: Sequence[Sequence[T]]) -> list[tuple[T, ...]]:
        return list(zip(*by_night, strict=True)) or [()] * self.size


def baseline_for(run: Run, history: History, window: int, baseline_model: str | None = None) -> Baseline:
    """The newest `window` comparable nights that share a graded case with the run."""
    return baseline_of(run, comparable_nights(run, history, baseline_model)[0], window)


def baseline_of(run: Run, nights: Sequence[Night], window: int) -> Baseline:
    chosen = list(islice(_sharing_a_case(nights[::-1], run.tally), window))[::-1]
    return Baseline(
        nights=tuple(night for night, _ in chosen),
        tallies=tuple(tally for _, tally in chosen),
        size=len(run.cases),
    )


def comparable_nights(
    run: Run, history: History, baseline_model: str | None = None
) -> tuple[list[Night], list[Night]]:
    """The usable nights from before the run: those that were graded as it was, and the others."""
    usable = history.usable_nights(
        baseline_model or run.model,
        served_model=None if baseline_model else run.served_model,
        before=run.time,
    )
    return split_by_grader(usable, run.graded_by)


def _sharing_a_case(nights: Sequence[Night], ours: Tally) -> Iterator[tuple[Night, Tally]]:
    # Before its first trial, or in a total outage, a run is matched on all its cases.
    rows = [row for row, answered in enumerate(ours.answered_by_case) if answered] or range(len(ours.ids))
    for night in nights:
        theirs = night.cases.aligned_to(ours)
        answered = theirs.answered_by_case
        if any(answered[row] for row in rows):
            yield night, theirs


def case_results(run: Run, baseline: Baseline, pass_share: float) -> tuple[CaseResult, ...]:
    counts = run.full_tally
    results = []
    for row, (case, rate) in enumerate(zip(run.cases, run.tally.rates, strict=True)):
        usual, nightly = baseline.case_means[row], baseline.case_rates[row]
        baseline_passes = baseline.case_passes[row]
        baseline_trials = baseline_passes + baseline.case_fails[row]
        results.append(
            CaseResult(
                case=case.id,
                kind=case.kind,
                critical=case.critical,
                passes=counts.passes[row],
                fails=counts.fails[row],
                errors=counts.errors[row],
                scored=counts.scored[row] if counts.scored else 0,
                rate=rate,
                meets_pass_share=rate is not None and not is_under(rate, pass_share),
                baseline_passes=baseline_passes,
                baseline_trials=baseline_trials,
                baseline_rate=usual,
                drop=None if usual is None or rate is None else usual - rate,
                new=not baseline.case_was_drawn[row],
                flaky=is_flaky(nightly, baseline_trials),
                collapsed=has_collapsed(
                    passes=counts.passes[row],
                    fails=counts.fails[row],
                    baseline_passes=baseline_passes,
                    baseline_trials=baseline_trials,
                    baseline_runs=len(nightly),
                ),
            )
        )
    return tuple(results)


def largest_drops(results: tuple[CaseResult, ...]) -> tuple[CaseResult, ...]:
    """The cases furthest below their own history. A flaky case often is, so it is not ranked."""
    dropped = [result for result in results if is_under(0, result.drop or 0) and not result.flaky]
    # Rounded, so that equal drops keep the suite's order whatever their last bits.
    return tuple(sorted(dropped, key=lambda result: -round(result.drop or 0, 9))[:DROPS_LISTED])
