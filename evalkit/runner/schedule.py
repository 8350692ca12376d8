"""Which trials to draw, and in what order."""

from collections.abc import Mapping
from typing import NamedTuple

from evalkit.records import Case, Run


class Draw(NamedTuple):
    case: Case
    number: int
    """The trial's index within its case."""
    follow_up: bool = False


def outstanding(run: Run) -> list[Draw]:
    """The planned trials that were never started, and any that ended as errors."""
    graded = {(trial.case, trial.index) for trial in run.trials if trial.outcome != "error"}
    cases = {case.id: case for case in run.cases}
    planned = [
        Draw(case, index)
        for case in run.cases
        for index in range(run.planned.get(case.id, 0))
        if (case.id, index) not in graded
    ]
    errored = [
        Draw(cases[trial.case], trial.index, follow_up=True)
        for trial in run.trials
        if trial.follow_up and trial.outcome == "error"
    ]
    return sorted(planned + errored, key=lambda draw: draw.number)


def follow_ups(run: Run, counts: Mapping[str, int]) -> list[Draw]:
    """Further trials of these cases, numbered after those that the run has, and round the cases in turn."""
    first = dict.fromkeys(counts, 0)
    for trial in run.trials:
        if trial.case in first:
            first[trial.case] = max(first[trial.case], trial.index + 1)
    cases = [case for case in run.cases if case.id in counts]
    return [
        Draw(case, first[case.id] + turn, follow_up=True)
        for turn in range(max(counts.values(), default=0))
        for case in cases
        if turn < counts[case.id]
    ]
