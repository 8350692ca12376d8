"""The loop that draws a run's trials, round after round."""

import asyncio
import logging
import random
import shlex
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from evalkit.core.config import Config
from evalkit.core.errors import FileError, SetupError
from evalkit.core.plaintext import count, one_line
from evalkit.core.runs import Run
from evalkit.core.threads import run_to_end
from evalkit.core.trials import Trial
from evalkit.results.run_file import RunWriter
from evalkit.runner.attempts import OUTAGE_AFTER, Attempter
from evalkit.runner.connecting import open_provider, running_user_code, scrubber_for
from evalkit.runner.ledger import Draw, Ledger, follow_ups, outstanding
from evalkit.runner.options import RunOptions
from evalkit.runner.pacing import Throttle
from evalkit.runner.preparing import default_path
from evalkit.runner.progress import Progress
from evalkit.suite.grading import Grader

log = logging.getLogger(__name__)

NextRound = Callable[[Run], Mapping[str, int]]
"""Given the run so far, how many more trials to draw of which cases. Nothing ends the run."""


def draw_run(run: Run, config: Config, options: RunOptions, next_round: NextRound | None = None) -> Run:
    """Draw a prepared run's outstanding trials, and then each round that `next_round` asks for.

    After a total outage the run comes back unfinished, with its untried trials as errors.

    Raises:
        SetupError: A fault that no retry cures. Finished trials are saved.
        KeyboardInterrupt: On Ctrl-C or SIGTERM. Finished trials are saved.
    """
    path = run.path or default_path(run, config)
    run = replace(run, path=path)
    if run.finished and not run.errors:
        log.info("%s is complete, so there is nothing to draw.", path)
        return run
    if options.resume and run.adaptive and not run.finished and next_round is None:
        raise FileError(path, "was begun by `check`. Resume it with `evalkit check --resume`.")
    writer = RunWriter.reopen(path) if options.resume else RunWriter.create(run, path)
    ledger = Ledger(run, writer)
    try:
        with writer, Progress(shown=options.progress) as progress, running_user_code(run, config):
            finished = run_to_end(lambda: _draw_rounds(ledger, config, options, progress, next_round))
            if finished:
                writer.finish()
    except KeyboardInterrupt:
        log.warning("Interrupted. %s", _how_to_resume(ledger.run(), path))
        raise
    except SetupError as error:
        raise SetupError(f"{error}\n{_how_to_resume(ledger.run(), path)}") from None
    run = ledger.run(finished=finished)
    if not finished:
        cause = next((trial.detail for trial in run.trials if trial.outcome == "error" and trial.detail), "")
        log.warning("Gave up, as nothing answers (%s). %s", one_line(cause, 200), _how_to_resume(run, path))
    return run


async def _draw_rounds(
    ledger: Ledger, config: Config, options: RunOptions, progress: Progress, next_round: NextRound | None
) -> bool:
    """Whether the run was drawn to its end."""
    run = ledger.run()
    draws = outstanding(run)
    progress.say(_opening(run, len(draws), resumed=options.resume))
    async with open_provider(run, config, options) as provider:
        attempter = Attempter(
            provider=provider,
            grader=Grader(run.cases, config.folder),
            scrubber=scrubber_for(run, config),
            throttle=Throttle(config.concurrency),
            progress=progress,
            retries=config.retries,
            scripted=run.scripted,
        )
        while True:
            progress.expect(len(draws))
            untried = await _Round(deque(draws), attempter, ledger).play(config.concurrency)
            for draw in untried:
                ledger.save(_not_tried(draw))
            ledger.close_round(config.max_error_share)
            if untried or next_round is None:
                return not untried
            run = ledger.run()
            if not (draws := follow_ups(run, next_round(run))):
                return True


@dataclass
class _Round:
    waiting: deque[Draw]
    attempter: Attempter
    ledger: Ledger

    async def play(self, concurrency: int) -> deque[Draw]:
        """Draw the waiting trials, and return those left when a total outage ended the round."""
        while self.waiting and not self.attempter.down:  # a late answer shows that it was no outage
            workers = [asyncio.create_task(self._work()) for _ in range(min(concurrency, len(self.waiting)))]
            try:
                await asyncio.gather(*workers)
            finally:
                for worker in workers:
                    worker.cancel()
                await asyncio.wait(workers)
        return self.waiting

    async def _work(self) -> None:
        while self.waiting and not self.attempter.down:
            drawn = await self.attempter.draw(self._next())
            self.ledger.add(drawn)
            self.attempter.progress.advance(drawn.trial.outcome)
            if self.attempter.scripted:
                await asyncio.sleep(0)  # the stub never waits, and Ctrl-C needs a turn of the loop

    def _next(self) -> Draw:
        if self.attempter.errors_in_a_row < OUTAGE_AFTER // 2:
            return self.waiting.popleft()
        # Neighbours in a suite are alike, so look further afield before calling their errors an outage.
        draw = self.waiting[place := random.randrange(len(self.waiting))]
        del self.waiting[place]
        return draw


def _not_tried(draw: Draw) -> Trial:
    return Trial(
        case=draw.case.id,
        index=draw.number,
        follow_up=draw.follow_up,
        outcome="error",
        reason="not tried",
        attempts=0,
    )


def _opening(run: Run, trials: int, *, resumed: bool) -> str:
    model = one_line(run.model, 80) + (" (scripted)" if run.scripted else "")
    if resumed:
        return f"Resuming {run.path}: {count(trials, 'trial')} left to draw from {model}."
    return f"Drawing {count(trials, 'trial')} of {count(len(run.cases), 'case')} from {model}."


def _how_to_resume(run: Run, path: Path) -> str:
    kept = count(run.passes + run.fails, "graded trial")
    return f"{kept} saved. To draw the rest, repeat the command with --resume --out {shlex.quote(str(path))}"
