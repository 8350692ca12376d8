"""Puts a run and its baseline to the evidence test. It loads numpy, so import it only to use it."""

from collections.abc import Iterable

import numpy as np

from evalkit.core.runs import Run
from evalkit.estimates.evidence.reference import Reference
from evalkit.gating.baseline import Baseline
from evalkit.gating.verdicts import CaseResult, Finding, InheritedDrop


class Scales:
    """A baseline fitted once, to weigh a run as often as it grows."""

    def __init__(self, baseline: Baseline, run: Run, *, recording: bool) -> None:
        self._nights = baseline.nights
        self._reference = Reference(
            np.array([tally.passes for tally in baseline.tallies]),
            np.array([tally.graded_by_case for tally in baseline.tallies]),
            [case.kind for case in run.cases],
            excuse_inherited=not recording,
        )

    def next_draws(self, run: Run, budget: int) -> dict[str, int]:
        """Further draws for the cases that tell most; none once the evidence decides."""
        counts = run.full_tally
        graded = np.array(counts.graded_by_case)
        # Each draw of a critical case is another chance to fail; one that mostly errors tells nothing.
        drawable = ~np.array([case.critical for case in run.cases]) & (np.array(counts.errors) < graded)
        draws = self._reference.next_draws(np.array(counts.passes), graded, budget=budget, drawable=drawable)
        return {case: int(count) for case, count in zip(counts.ids, draws, strict=True) if count}

    def weigh(self, run: Run, results: tuple[CaseResult, ...], max_trials: int) -> Finding:
        passes, graded = np.array(run.full_tally.passes), np.array(run.full_tally.graded_by_case)
        evidence = self._reference.weigh(passes, graded, sequential=run.adaptive)
        passed, inherited = not evidence.regressed, evidence.inherited

        def picked(rows: Iterable[int]) -> tuple[CaseResult, ...]:
            return tuple(results[row] for row in rows)

        return Finding(
            ratio=evidence.ratio,
            threshold=evidence.threshold,
            regressed=evidence.regressed,
            shape=evidence.shape,
            kind=evidence.kind,
            cases=() if passed else picked(evidence.carriers),
            inherited=None
            if inherited is None
            else InheritedDrop(
                cases=picked(inherited.cases), kind=inherited.kind, since=self._nights[inherited.since]
            ),
            unseen_drop=self._unseen_drop(run, max_trials) if passed else None,
            # `check` only stops short of the draws that the evidence asks for when its budget is spent.
            budget_spent=passed and run.adaptive and bool(self.next_draws(run, len(run.trials))),
            weights=evidence.weights,
        )

    def _unseen_drop(self, run: Run, max_trials: int) -> float | None:
        """`check` would have drawn on had there been a drop, so its whole budget counts."""
        planned = np.array(run.tally.graded_by_case)
        return self._reference.unseen_drop(planned, max_trials=max_trials if run.adaptive else None)
