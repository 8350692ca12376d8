"""Which trials are still to be drawn, and the record of those that have been, in the file and in memory."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple, Protocol

from evalkit.core.cases import Case
from evalkit.core.errors import SetupError
from evalkit.core.faults import REJECTED, TIMED_OUT
from evalkit.core.plaintext import one_line
from evalkit.core.runs import Run
from evalkit.core.tally import has_too_many_errors
from evalkit.core.trials import Trial

_HUNG_AFTER = 3
"""Trials, all timed out, that show a case to hang."""
_REJECTED_IN_A_ROW = 10


class Draw(NamedTuple):
    case: Case
    number: int
    """The trial's index within its case."""
    follow_up: bool = False
    side: int = 0
    """Which of the runs that are drawn together it is for."""
    round: int = 0


class Writer(Protocol):
    def add(self, trial: Trial) -> None: ...
    def finish(self) -> None: ...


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
        Draw(cases[trial.case], trial.index, follow_up=True, round=trial.round)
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


class Ledger:
    def __init__(self, run: Run, writer: Writer) -> None:
        self._run, self._writer = run, writer
        self._trials: dict[str, dict[int, Trial]] = {case.id: {} for case in run.cases}
        for trial in run.trials:
            self._trials[trial.case][trial.index] = trial
        self._answered = any(trial.outcome != "error" for trial in run.trials)
        self._finished = self._setup_at_fault = False
        self.has_drafts = False
        self._held: list[Trial] = []
        self._held_cases: set[str] = set()

    def run(self) -> Run:
        trials = tuple(drawn[index] for drawn in self._trials.values() for index in sorted(drawn))
        return replace(self._run, trials=trials, finished=self._finished)

    def finish(self) -> None:
        self._writer.finish()
        self._finished = True

    def ungraded(self, draw: Draw) -> Trial | None:
        """The saved trial, if it has its reply and lacks only a grade."""
        saved = self._trials[draw.case.id].get(draw.number)
        if saved is None or saved.outcome != "error" or not saved.gradable:
            return None
        return replace(saved, outcome=None, reason=None, detail=None, turn=None)

    def add(self, trial: Trial, *, rejected: bool = False) -> None:
        """A rejected request is held back until an answer shows that the set-up is not at fault.

        Were it saved as a failure, no resume would draw it again.
        """
        if rejected:
            self._held.append(trial)
            self._held_cases.add(trial.case)
            if len(self._held) >= _REJECTED_IN_A_ROW and self._blames_setup():
                raise self._all_rejected()
            return
        if trial.outcome != "error" or trial.gradable:
            self._answered = True
            self._release()
        self.save(trial)

    def save(self, trial: Trial) -> None:
        self._writer.add(trial)
        self._trials[trial.case][trial.index] = trial

    def save_draft(self, trial: Trial) -> None:
        """A trial whose grade is on its way. The later line replaces this one."""
        self.has_drafts = True
        self.save(trial)

    def close_round(self, max_error_share: float) -> None:
        if not self._answered and self._blames_setup():
            raise self._all_rejected()
        self._release()
        self._fail_hung_cases(max_error_share)

    def _blames_setup(self) -> bool:
        """Cases that were singled out may well all be too long, or all be filtered."""
        if not self._held or len(self._held_cases) < len(self._trials):
            return False
        singled_out = len(self._trials) == 1 or bool(self._run.chosen)
        return not singled_out or any(trial.reason == REJECTED for trial in self._held)

    def _release(self) -> None:
        for trial in () if self._setup_at_fault else self._held:  # a late answer does not clear the set-up
            self.save(trial)
        self._held.clear()
        self._held_cases.clear()

    def _all_rejected(self) -> SetupError:
        self._setup_at_fault = True
        return SetupError(
            "The requests of every case were rejected, so the set-up is at fault. Check `model`, `params` "
            f"and the tools; --dry-run shows a request. {one_line(self._held[-1].detail or '', 600)}"
        )

    def _fail_hung_cases(self, max_error_share: float) -> None:
        """An agent that loops on a few cases must not pass as a small outage.

        The other cases count as answering while their errors alone would leave the run conclusive.
        """
        by_hanging: defaultdict[bool, list[Trial]] = defaultdict(list)
        for drawn in self._trials.values():
            timed_out = (trial.reason == TIMED_OUT and not trial.gradable for trial in drawn.values())
            hangs = len(drawn) >= _HUNG_AFTER and all(timed_out)
            by_hanging[hangs] += drawn.values()
        others = by_hanging[False]
        errors = sum(trial.outcome == "error" for trial in others)
        if errors < len(others) and not has_too_many_errors(errors, len(others), max_error_share):
            for trial in by_hanging[True]:
                if trial.outcome == "error":
                    self.save(replace(trial, outcome="fail"))
