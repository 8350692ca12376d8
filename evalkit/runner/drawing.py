"""The loop that draws trials, round after round, for one run or for several that share their minutes."""

import asyncio
import logging
import random
import shlex
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, suppress
from dataclasses import dataclass, replace
from typing import Any

from evalkit.core.config import Config
from evalkit.core.errors import FileError, SetupError
from evalkit.core.faults import Misbehaved, Rejected, reason_of
from evalkit.core.plaintext import count, one_line
from evalkit.core.runs import Run
from evalkit.core.secrets import Scrubber
from evalkit.core.threads import run_to_end
from evalkit.core.trials import Trial
from evalkit.core.watchdog import WATCHDOG
from evalkit.results.run_file import RunWriter
from evalkit.runner.connecting import loop_limit, open_provider, running_user_code, scrubber_for, setup_of
from evalkit.runner.conversations import Conversation, Provider
from evalkit.runner.grading import Grading, open_grading
from evalkit.runner.ledger import Draw, Ledger, Writer, follow_ups, outstanding
from evalkit.runner.options import RunOptions
from evalkit.runner.pacing import OUTAGE_AFTER, Caller
from evalkit.runner.preparing import default_path, rewrite
from evalkit.runner.progress import Progress
from evalkit.suite.template import prompted

log = logging.getLogger(__name__)

NextRound = Callable[[Run], Mapping[str, int]]
"""Given the run so far, how many more trials to draw of which cases. Nothing ends the run."""
NextDraws = Callable[[Sequence[Run]], Sequence[Draw]]
"""Given each side's run so far, the next draws in order. Nothing ends the runs."""

RESUME = "To draw the rest, repeat the command with --resume"

_DETAIL_LENGTH = 8000
_GRACE_SECONDS = 30
"""How long a run that has to stop waits for the replies in flight, which are paid for."""


@dataclass(frozen=True, slots=True)
class Side:
    """A prepared run, and how its agent is reached."""

    run: Run
    config: Config
    options: RunOptions
    writer: Writer | None = None
    """By default, the run's own file."""
    provider: Provider | None = None
    """By default, the one that the run names."""
    on_base: bool = False


def draw_run(run: Run, config: Config, options: RunOptions, next_round: NextRound | None = None) -> Run:
    """Draw a prepared run's outstanding trials, and then each round that `next_round` asks for."""
    next_draws: NextDraws | None = next_round and (lambda runs: follow_ups(runs[0], next_round(runs[0])))
    return draw_runs([Side(run, config, options)], next_draws)[0]


def draw_runs(sides: Sequence[Side], next_draws: NextDraws | None = None) -> list[Run]:
    """Draw from one queue, which the first side's graders, concurrency and options govern.

    After a total outage a run comes back unfinished, with its untried trials as errors.

    Raises:
        SetupError: A fault that no retry cures. Finished trials are saved.
        KeyboardInterrupt: On Ctrl-C or SIGTERM. Finished trials are saved.
    """
    sides = [replace(s, run=replace(s.run, path=s.run.path or default_path(s.run, s.config))) for s in sides]
    options, runs = sides[0].options, [side.run for side in sides]
    if all(run.finished and not run.errors for run in runs):
        log.info("%s is complete, so there is nothing to draw.", runs[0].path)
        return runs
    if options.resume:
        _check_same_command(sides, adaptive=next_draws is not None)
    advice = options.advice or f"{RESUME} --out {shlex.quote(str(runs[0].path))}"
    scrubber = scrubber_for(*((side.run, side.config) for side in sides))
    with ExitStack() as stack:
        ledgers = [Ledger(side.run, side.writer or stack.enter_context(_own_file(side))) for side in sides]
        try:
            with (
                Progress(shown=options.progress) as progress,
                running_user_code(scrubber),
                WATCHDOG.guarding(f"All replies but those in flight are saved. {advice}"),
            ):
                run_to_end(lambda: _draw_rounds(sides, ledgers, scrubber, progress, next_draws))
        except KeyboardInterrupt:
            log.warning("Interrupted. %s", _how_to_resume(ledgers, advice))
            raise
        except SetupError as error:
            raise SetupError(f"{error}\n{_how_to_resume(ledgers, advice)}") from None
    runs = [ledger.run() for ledger in ledgers]
    for side, ledger, run in zip(sides, ledgers, runs, strict=True):
        if ledger.has_drafts and not side.writer:
            with suppress(OSError):  # the file reads the same with them
                rewrite(run)
        if not run.finished and (
            errors := [t.detail for t in run.trials if t.outcome == "error" and t.detail]
        ):
            cause = one_line(errors[0], 200)
            log.warning("Gave up, as nothing answers (%s). %s", cause, _how_to_resume(ledgers, advice))
    return runs


def _check_same_command(sides: Sequence[Side], *, adaptive: bool) -> None:
    run = sides[0].run
    if run.base and not any(side.on_base for side in sides):
        raise FileError(run.path or "", "was begun by `check --base`. Add --resume to that same command.")
    if run.adaptive and not run.finished and not adaptive:
        raise FileError(run.path or "", "was begun by `check`. Resume it with `evalkit check --resume`.")


def _own_file(side: Side) -> RunWriter:
    assert side.run.path is not None
    return (
        RunWriter.reopen(side.run.path) if side.options.resume else RunWriter.create(side.run, side.run.path)
    )


async def _draw_rounds(
    sides: Sequence[Side],
    ledgers: Sequence[Ledger],
    scrubber: Scrubber,
    progress: Progress,
    next_draws: NextDraws | None,
) -> None:
    first = sides[0]
    draws: Sequence[Draw] = _interleaved(sides)
    progress.say(_opening(sides, len(draws)))
    async with AsyncExitStack() as stack:
        grading = await stack.enter_async_context(open_grading(first.run, first.config, scrubber))
        callers: dict[object, Caller] = {}
        drawers = []
        for side, ledger in zip(sides, ledgers, strict=True):
            run, config, kind = side.run, side.config, setup_of(side.run).provider
            caller = Caller(
                concurrency=first.config.concurrency,
                retries=config.retries,
                scrubber=scrubber,
                scripted=run.scripted,
            )
            provider = side.provider or await stack.enter_async_context(
                open_provider(run, config, side.options, scrubber)
            )
            caller = callers.setdefault((kind, config.base_url, run.model), caller)  # limits are the model's
            drawers.append(_Drawer(side, ledger, provider, caller, grading, scrubber))
        while True:
            progress.expect(len(draws))
            untried = await _Round(deque(draws), drawers, progress).play(first.config.concurrency)
            for draw in untried:
                drawers[draw.side].give_up(draw)
            for ledger in ledgers:
                ledger.close_round(first.config.max_error_share)
            if untried or next_draws is None:
                break
            if not (draws := next_draws([ledger.run() for ledger in ledgers])):
                break
    cut_short = {draw.side for draw in untried}
    for number, ledger in enumerate(ledgers):
        if not (cut_short and next_draws) and number not in cut_short:
            ledger.finish()


def _interleaved(sides: Sequence[Side]) -> list[Draw]:
    """Each case goes to every side before the next does, in an order that favours none."""
    row = {case.id: row for row, case in enumerate(sides[0].run.cases)}
    coin = random.Random(sides[0].run.name)

    def place(draw: Draw) -> tuple[int, int, float]:
        return draw.number, row.get(draw.case.id, 0), coin.random()

    draws = (
        draw._replace(side=number) for number, side in enumerate(sides) for draw in outstanding(side.run)
    )
    return sorted(draws, key=place)


@dataclass(slots=True)
class _Drawer:
    """Makes one side's trials: gets a reply, has it graded, and saves the trial."""

    side: Side
    ledger: Ledger
    provider: Provider
    caller: Caller
    grading: Grading
    scrubber: Scrubber

    async def draw(self, draw: Draw) -> Trial:
        trial, rejected = self.ledger.ungraded(draw), False
        if trial is None:
            trial, rejected = await self._ask(draw)
        if trial.gradable:
            if self.grading.takes_time(draw.case):  # a kill meanwhile must not cost the reply
                self.ledger.save_draft(self.grading.ungraded(trial))
            try:
                trial = await self.grading.graded(draw.case, trial)
            except BaseException:  # the reply is paid for
                self.ledger.save(self.grading.ungraded(trial))
                raise
        self.ledger.add(trial, rejected=rejected)
        return trial

    def give_up(self, draw: Draw) -> None:
        if self.ledger.ungraded(draw) is None:
            self.ledger.save(self._trial(draw, outcome="error", reason="not tried", attempts=0))

    async def _ask(self, draw: Draw) -> tuple[Trial, bool]:
        run, setup = self.side.run, setup_of(self.side.run)
        case = draw.case if run.scripted else prompted(draw.case, setup.template)
        talk = Conversation(provider=self.provider, caller=self.caller, case=case, index=draw.number)
        max_steps = loop_limit(case, setup, self.side.config)
        in_steps = (max_steps or case.turns) and not run.scripted  # the stub plays a whole case
        reply = await (talk.hold(max_steps) if in_steps else talk.ask())
        trial = self._trial(draw, reply=reply, latency=talk.latency, attempts=talk.attempts)
        if (fault := talk.fault) is None:
            return trial, False
        trial = replace(
            trial, reply=reply and self.scrubber.reply(reply), reason=reason_of(fault), turn=talk.turn
        )
        if isinstance(fault, Misbehaved):
            detail = self.scrubber.message(fault.detail, _DETAIL_LENGTH)
            return replace(trial, outcome="fail", detail=detail), isinstance(fault, Rejected)
        return replace(trial, outcome="error", detail=self.caller.describe(fault)), False

    def _trial(self, draw: Draw, **known: Any) -> Trial:
        return Trial(
            case=draw.case.id,
            index=draw.number,
            follow_up=draw.follow_up,
            round=draw.round,
            on_base=self.side.on_base,
            **known,
        )


@dataclass
class _Round:
    waiting: deque[Draw]
    drawers: Sequence[_Drawer]
    progress: Progress

    async def play(self, concurrency: int) -> deque[Draw]:
        """Draw the waiting trials, and return those that a total outage left untried."""
        # A late answer shows that it was no outage.
        while not all(self.drawers[draw.side].caller.down for draw in self.waiting):
            untried: deque[Draw] = deque()
            width = min(concurrency, len(self.waiting))
            workers = [asyncio.create_task(self._work(untried)) for _ in range(width)]
            try:
                await asyncio.gather(*workers)
            except SetupError:
                self.waiting.clear()
                await asyncio.wait(workers, timeout=_GRACE_SECONDS)
                raise
            finally:
                for worker in workers:
                    worker.cancel()
                await asyncio.gather(*workers, return_exceptions=True)
            self.waiting = untried
        return self.waiting

    async def _work(self, untried: deque[Draw]) -> None:
        while self.waiting:
            draw = self._next()
            drawer = self.drawers[draw.side]
            if drawer.caller.down:
                untried.append(draw)
                continue
            self.progress.advance((await drawer.draw(draw)).outcome)
            if drawer.side.run.scripted:
                await asyncio.sleep(0)  # the stub never waits, and Ctrl-C needs a turn of the loop

    def _next(self) -> Draw:
        caller = self.drawers[self.waiting[0].side].caller
        if caller.down or caller.errors_in_a_row < OUTAGE_AFTER // 2:
            return self.waiting.popleft()
        # Neighbours in a suite are alike, so look further afield before calling their errors an outage.
        draw = self.waiting[place := random.randrange(len(self.waiting))]
        del self.waiting[place]
        return draw


def _opening(sides: Sequence[Side], trials: int) -> str:
    run = sides[0].run
    models = " and ".join(
        dict.fromkeys(one_line(side.run.model, 80) + " (scripted)" * side.run.scripted for side in sides)
    )
    if sides[0].options.resume:
        return f"Resuming {run.path}: {count(trials, 'trial')} left to draw from {models}."
    return f"Drawing {count(trials, 'trial')} of {count(len(run.cases), 'case')} from {models}."


def _how_to_resume(ledgers: Sequence[Ledger], advice: str) -> str:
    trials = [trial for ledger in ledgers for trial in ledger.run().trials]
    kept = count(sum(trial.outcome != "error" for trial in trials), "graded trial")
    ungraded = sum(trial.outcome == "error" and trial.gradable for trial in trials)
    others = f", and {count(ungraded, 'ungraded reply', 'ungraded replies')}" if ungraded else ""
    return f"{kept} saved{others}. {advice}"
