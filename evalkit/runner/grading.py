"""The step after drawing: turns a trial that holds a reply into a graded one, fit to save."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from evalkit.core.cases import Case
from evalkit.core.config import Config
from evalkit.core.runs import Run
from evalkit.core.secrets import Scrubber
from evalkit.core.trials import Grade, Reply, Trial
from evalkit.runner.progress import Progress
from evalkit.suite.grading import Grader

NOT_GRADED = "not graded"

_DETAIL_LENGTH = 8000


def check_grading(run: Run, config: Config, *, dry: bool = False) -> None:
    """Raise now what would otherwise stop the run at its first grade."""
    Grader(run.cases, config.folder)


@asynccontextmanager
async def open_grading(
    run: Run, config: Config, scrubber: Scrubber, progress: Progress
) -> AsyncIterator["Grading"]:
    yield Grading(Grader(run.cases, config.folder), scrubber)


@dataclass
class Grading:
    grader: Grader
    scrubber: Scrubber

    async def graded(self, case: Case, trial: Trial) -> Trial:
        """The trial with its grade, and with no key left in its reply.

        Raises:
            SetupError: A grader is broken. `ungraded` keeps the reply for a later try.
        """
        assert trial.reply is not None
        saved, grade = self.scrubber.reply(trial.reply), await self._grade(case, trial.reply)
        if saved is not trial.reply and not grade.passed:
            grade = replace(grade, detail=(await self._grade(case, saved)).detail)
        return replace(
            trial,
            reply=saved,
            outcome="pass" if grade.passed else "fail",
            reason=grade.reason and self.scrubber.text(grade.reason),
            detail=grade.detail and self.scrubber.text(grade.detail)[:_DETAIL_LENGTH],
        )

    def ungraded(self, trial: Trial) -> Trial:
        """The trial as an error that keeps its reply."""
        reply = trial.reply and self.scrubber.reply(trial.reply)
        return replace(trial, reply=reply, outcome="error", reason=NOT_GRADED)

    async def _grade(self, case: Case, reply: Reply) -> Grade:
        if case.expect and "grader" in case.expect:
            return await asyncio.to_thread(self.grader.grade, case, reply)
        return self.grader.grade(case, reply)
