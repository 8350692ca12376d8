"""Which trials are still to be drawn, and the record of those that have been, in the file and in memory."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from evalkit.core.cases import Case
from evalkit.core.errors import SetupError
from evalkit.core.faults import REJECTED, TIMED_OUT
from evalkit.core.plaintext import one_line
from evalkit.core.runs import Run
from evalkit.core.tally import has_too_many_errors
from evalkit.core.trials import Trial
from evalkit.results.run_file import RunWriter

NEXT = -1
"""Stands for the first number that is free."""

_HUNG_AFTER = 3
"""Trials, all timed out, that show a case to hang."""
_REJECTED_IN_A_ROW = 10


class Draw(NamedTuple):
    """A trial that is wanted. A caller names the case and the side, and the loop fills in the rest."""

    case: Case
    number: int = NEXT
    """The trial's index within its case and side."""
    follow_up: bool = True
    side: int = 0
    """Which of the runs that are drawn together it is for."""
    round: int = NEXT
    reworded: bool = False
    wording: str | None = None


def outstanding(run: Run) -> list[Draw]:
    """The planned trials that were never started, and any that ended as errors."""
    graded = {(trial.case, trial.index) for trial in run.trials if trial.outcome != "error"}
    cases = {case.id: case for case in run.cases}
    planned = [
        Draw(case, index, follow_up=False, round=0)
        for case in run.cases
        for index in range(run.planned.get(case.id, 0))
        if (case.id, index) not in graded
    ]
    errored = [
        Draw(cases[trial.case], trial.index, round=trial.round, wording=trial.wording)
        for trial in run.trials
        if trial.follow_up and trial.outcome == "error"
    ]
    return sorted(planned + errored, key=lambda draw: draw.number)


class Ledger:
    def __init__(self, run: Run, file: RunWriter | None) -> None:
        self._run, self.file = run, file
        self._trials: dict[str, dict[int, Trial]] = {case.id: {} for case in run.cases}
        for trial in run.trials:
            self._trials[trial.case][trial.index] = trial
        self._answered = any(trial.outcome != "error" for trial in run.trials)
        self._finished = self._setup_at_fault = False
        self._held: list[Trial] = []
        self._held_cases: set[str] = set()

    def run(self) -> Run:
        trials = tuple(drawn[index] for drawn in self._trials.values() for index in sorted(drawn))
        return replace(self._run, trials=trials, finished=self._finished)

    def finish(self, *, ends_file: bool) -> None:
        if ends_file and self.file:
            self.file.finish()
        self._finished = True

    def trial_of(self, draw: Draw) -> Trial:
        return self._trials[draw.case.id][draw.number]

    def wordings_of(self, case: str) -> dict[int, str | None]:
        """The wording of each of a case's trials, by its index."""
        return {index: trial.wording for index, trial in self._trials[case].items()}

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
        if self.file:
            self.file.add(trial)
        self._trials[trial.case][trial.index] = trial
        self._finished = False

    def save_draft(self, trial: Trial) -> None:
        """A trial whose grade is on its way. The later line replaces this one."""
        if self.file:
            self.file.has_drafts = True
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
