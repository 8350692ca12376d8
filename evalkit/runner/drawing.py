"""The one loop that draws trials, round after round, on any number of sides that share their minutes."""

import asyncio
import logging
import random
import shlex
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

from evalkit.core.config import Config
from evalkit.core.errors import FileError, SetupError
from evalkit.core.faults import Misbehaved, Rejected, reason_of
from evalkit.core.plaintext import count, one_line
from evalkit.core.runs import Run
from evalkit.core.secrets import Scrubber
from evalkit.core.trials import Trial
from evalkit.core.watchdog import WATCHDOG
from evalkit.results.run_file import RunWriter, read_run, rewrite
from evalkit.runner.connecting import agent_for, running_user_code, scrubber_for
from evalkit.runner.conversations import converse
from evalkit.runner.event_loop import EventLoop, work_through
from evalkit.runner.grading import Grading
from evalkit.runner.ledger import NEXT, Draw, Ledger, outstanding
from evalkit.runner.options import RunOptions
from evalkit.runner.pacing import OUTAGE_AFTER, Caller
from evalkit.runner.preparing import default_path
from evalkit.runner.progress import Progress
from evalkit.runner.providers.agent import Agent, Provider
from evalkit.runner.wordings import as_written, next_wording, wordings_for
from evalkit.suite.template import prompted, reworded

log = logging.getLogger(__name__)

NextDraws = Callable[[list[Run]], Sequence[Draw]]
"""Given each side's run so far, the next draws in order. Nothing ends the runs."""

RESUME = "To draw the rest, repeat the command with --resume"

_REPEAT = "Then repeat the command."
_DETAIL_LENGTH, _CRASH_LINES = 8000, 25


@dataclass(frozen=True, slots=True)
class Side:
    """A prepared run, and how its agent is reached."""

    run: Run
    config: Config
    options: RunOptions
    on_base: bool = False
    """Its trials go in the first side's file."""
    environment: Mapping[str, str] | None = None
    """That of the programs that its agent starts, where it is not this process's own."""
    provider: Provider | None = None
    """Its agent, once that has been started."""
    held: ExitStack = field(default_factory=ExitStack)
    """What lasts as long as the side does: its folder, its agent and its file."""


def draw_run(
    run: Run, config: Config, options: RunOptions, next_draws: Callable[[Run], Sequence[Draw]] | None = None
) -> Run:
    """Draw a prepared run's outstanding trials, and then each round that `next_draws` asks for."""
    with Drawing(run, config, options) as drawing:
        return drawing.complete(
            [Side(run, config, options)], next_draws and (lambda runs: next_draws(runs[0]))
        )[0]


class Drawing(ExitStack):
    """Draws from one queue. The run that it is given has the cases, graders and seed of every side."""

    def __init__(self, run: Run, config: Config, options: RunOptions) -> None:
        super().__init__()
        self.run, self.config, self.options = run, config, options
        self.scrubber = scrubber_for((run, config))
        self._drawers: list[_Drawer] = []
        self._callers: dict[object, Caller] = {}
        self._outstanding: list[Draw] = []
        self._rounds = 0

    def __enter__(self) -> Self:
        self._loop = self.enter_context(EventLoop())
        with ExitStack() as undo, running_user_code(self.scrubber):
            undo.push(self)
            self._grading = Grading(self.run, self.config, self.scrubber)
            if self._grading.judge:
                self.enter_context(self._loop.holding(self._grading.judge.open()))
            undo.pop_all()
        return self

    @property
    def runs(self) -> list[Run]:
        """Each side's run so far."""
        return [drawer.ledger.run() for drawer in self._drawers]

    def start(self, side: Side) -> Side:
        """The side with its agent ready to answer.

        Raises:
            SetupError: It does not start.
        """
        self.push(side.held)
        self.scrubber.update(scrubber_for((side.run, side.config)))
        with running_user_code(self.scrubber):
            opened = self._loop.holding(self._agent_of(side).open())
            return replace(side, provider=side.held.enter_context(opened))

    def _agent_of(self, side: Side) -> Agent:
        return agent_for(side.run, side.config, side.options, self.scrubber, side.environment)

    def add(self, side: Side) -> int:
        """Take on a side, at any time, and give its number. Its outstanding trials join the next round."""
        side = side if side.provider else self.start(side)
        run = replace(side.run, path=side.run.path or default_path(side.run, side.config))
        file = self._drawers[0].ledger.file if side.on_base else side.held.enter_context(_file_of(run, side))
        return self._take_on(side, Ledger(run, file), self._agent_of(side), outstanding(run))

    def add_replies(self, run: Run) -> int:
        """Take on a side that has no agent and no file, and only saved replies that are to be graded."""
        cases = {case.id: case for case in run.cases}
        draws = [Draw(cases[trial.case], trial.index) for trial in run.trials if trial.gradable]
        return self._take_on(Side(run, self.config, self.options), Ledger(run, None), None, draws)

    def _take_on(self, side: Side, ledger: Ledger, agent: Agent | None, draws: list[Draw]) -> int:
        run, number = side.run, len(self._drawers)
        pace = {"concurrency": self.config.concurrency, "retries": side.config.retries}
        caller = self._callers.setdefault(
            (agent and agent.destination, run.model),  # limits are the model's
            Caller(**pace, scrubber=self.scrubber, scripted=run.scripted),
        )
        self._drawers.append(_Drawer(side, ledger, agent, caller, self._grading, self.scrubber))
        self._outstanding += [draw._replace(side=number) for draw in draws]
        self._rounds = max(self._rounds, max((trial.round for trial in run.trials), default=0))
        return number

    def close_side(self, number: int) -> None:
        """Stop a side's agent and remove its folder. Its trials stay."""
        self._drawers[number].side.held.close()
        self._outstanding = [draw for draw in self._outstanding if draw.side != number]

    def complete(self, sides: Sequence[Side], next_draws: NextDraws | None = None) -> list[Run]:
        """Draw these runs to their end, unless they have reached it."""
        first = sides[0].run
        if all(side.run.finished and not side.run.errors for side in sides):
            log.info("%s is complete, so there is nothing to draw.", first.path)
            return [side.run for side in sides]
        if self.options.resume:
            _check_same_command(sides, adaptive=next_draws is not None)
        for side in [side if side.provider else self.start(side) for side in sides]:
            self.add(side)
        Progress(shown=self.options.progress).say(_opening(sides, len(self._outstanding)))
        return self.draw(next_draws)

    def draw(self, next_draws: NextDraws | None = None) -> list[Run]:
        """Draw the outstanding trials, and then each round that `next_draws` asks for.

        After a total outage a run comes back unfinished, with its untried trials as errors.

        Raises:
            SetupError: A fault that no retry cures. Finished trials are saved.
            KeyboardInterrupt: On Ctrl-C or SIGTERM. Finished trials are saved.
        """
        with self._saving(), Progress(shown=self.options.progress) as progress:
            untried = self._play([], progress)
            while not untried and next_draws and (draws := next_draws(self.runs)):
                untried = self._play(self._numbered(draws), progress)
        cut_short = {draw.side for draw in untried}
        for number, drawer in enumerate(self._drawers):
            if not (cut_short and next_draws) and number not in cut_short:
                drawer.ledger.finish(ends_file=not drawer.side.on_base)
        runs = self.runs
        errors = (t.detail for side in cut_short for t in runs[side].trials if t.outcome == "error")
        if cause := next(filter(None, errors), None):
            log.warning("Gave up, as nothing answers (%s). %s", one_line(cause, 200), self._how_to_resume())
        for drawer, run in zip(self._drawers, runs, strict=True):
            if drawer.agent and self.options.progress:
                _tell_of_crash(run, " on the base" * drawer.side.on_base)
        return runs

    def round(self, draws: Sequence[Draw]) -> list[Trial]:
        """Draw just these, with no progress shown, and give their trials in the same order."""
        self._outstanding, numbered = [], self._numbered(draws)
        with self._saving():
            self._play(numbered, Progress(shown=False))
        return [self._drawers[draw.side].ledger.trial_of(draw) for draw in numbered]

    def _numbered(self, draws: Sequence[Draw]) -> list[Draw]:
        """Each with its round, its index and its wording."""
        self._rounds += 1
        taken: dict[tuple[int, str], dict[int, str | None]] = {}
        wordings: dict[str, list[str]] = {}
        numbered = []
        for draw in draws:
            case, key = draw.case, (draw.side, draw.case.id)
            if key not in taken:
                taken[key] = self._drawers[draw.side].ledger.wordings_of(case.id)
            if draw.reworded and case.id not in wordings:
                wordings[case.id] = wordings_for(case, self.run)
            number = max(taken[key], default=-1) + 1 if draw.number == NEXT else draw.number
            wording = next_wording(wordings[case.id], taken[key].values()) if draw.reworded else None
            taken[key][number] = wording
            in_round = self._rounds if draw.round == NEXT else draw.round
            numbered.append(draw._replace(number=number, round=in_round, wording=wording))
        return numbered

    def _play(self, draws: list[Draw], progress: Progress) -> deque[Draw]:
        """Draw one round, and return the trials that a total outage left untried."""
        if len(self._drawers) > 1:  # so that no side has the better minutes
            draws = random.Random(f"{self.run.name}/{self._rounds}").sample(draws, len(draws))
        waiting = deque(_interleaved(self._outstanding, self.run) + draws)
        self._outstanding, drawn = [], {draw.side for draw in waiting}
        progress.expect(len(waiting))
        untried = self._loop.run(self._work_through(waiting, progress))
        for draw in untried:
            self._drawers[draw.side].give_up(draw)
        for side in drawn:
            self._drawers[side].ledger.close_round(self.config.max_error_share)
        return untried

    async def _work_through(self, waiting: deque[Draw], progress: Progress) -> deque[Draw]:
        untried: deque[Draw] = deque()

        async def take_one() -> None:
            draw = self._pick(waiting)
            drawer = self._drawers[draw.side]
            if drawer.caller.down:
                untried.append(draw)
                return
            progress.advance((await drawer.draw(draw)).outcome)
            if drawer.side.run.scripted or not drawer.agent:
                await asyncio.sleep(0)  # nothing has waited, and Ctrl-C needs a turn of the loop

        # A late answer shows that it was no outage.
        while not all(self._drawers[draw.side].caller.down for draw in waiting):
            await work_through(waiting, take_one, self.config.concurrency)
            waiting, untried = untried, deque()
        return waiting

    def _pick(self, waiting: deque[Draw]) -> Draw:
        caller = self._drawers[waiting[0].side].caller
        if caller.down or caller.errors_in_a_row < OUTAGE_AFTER // 2:
            return waiting.popleft()
        # Neighbours in a suite are alike, so look further afield before calling their errors an outage.
        draw = waiting[place := random.randrange(len(waiting))]
        del waiting[place]
        return draw

    @contextmanager
    def _saving(self) -> Iterator[None]:
        saves = any(drawer.ledger.file for drawer in self._drawers)
        frozen = f"All replies but those in flight are saved. {self._advice}"
        try:
            with running_user_code(self.scrubber), WATCHDOG.guarding(frozen if saves else _REPEAT):
                yield
        except KeyboardInterrupt:
            log.warning("Interrupted.%s", f" {self._how_to_resume()}" if saves else "")
            raise
        except SetupError as error:
            raise SetupError(f"{error}\n{self._how_to_resume()}" if saves else str(error)) from None

    @property
    def _advice(self) -> str:
        path = self.run.path or default_path(self.run, self.config)
        return self.options.advice or f"{RESUME} --out {shlex.quote(str(path))}"

    def _how_to_resume(self) -> str:
        trials = [trial for run in self.runs for trial in run.trials]
        kept = count(sum(trial.outcome != "error" for trial in trials), "graded trial")
        ungraded = sum(trial.outcome == "error" and trial.gradable for trial in trials)
        others = f", and {count(ungraded, 'ungraded reply', 'ungraded replies')}" if ungraded else ""
        return f"{kept} saved{others}. {self._advice}"


def _tell_of_crash(run: Run, where: str) -> None:
    """A count of crashes says nothing of their cause, so the first one's last words are shown."""
    if trial := next((one for one in run.trials if (one.reason or "").startswith("crashed")), None):
        said = "\n".join((trial.detail or "").splitlines()[-_CRASH_LINES:])
        log.info("The agent%s %s, in case '%s':\n%s", where, trial.reason, one_line(trial.case, 80), said)


def _check_same_command(sides: Sequence[Side], *, adaptive: bool) -> None:
    run = sides[0].run
    if run.base and not any(side.on_base for side in sides):
        raise FileError(run.path or "", "was begun by `check --base`. Add --resume to that same command.")
    if run.adaptive and not run.finished and not adaptive:
        raise FileError(run.path or "", "was begun by `check`. Resume it with `evalkit check --resume`.")


@contextmanager
def _file_of(run: Run, side: Side) -> Iterator[RunWriter]:
    assert run.path
    path = run.path.absolute()
    with RunWriter.resume(run, run.path) if side.options.resume else RunWriter.create(run, run.path) as file:
        yield file
    if file.has_drafts:
        with suppress(OSError):  # the file reads the same with them
            rewrite(read_run(path), path)


def _interleaved(draws: list[Draw], run: Run) -> list[Draw]:
    """Each case goes to every side before the next does, in an order that favours none."""
    row, coin = {case.id: row for row, case in enumerate(run.cases)}, random.Random(run.name)
    return sorted(draws, key=lambda draw: (draw.number, row.get(draw.case.id, 0), coin.random()))


@dataclass(slots=True)
class _Drawer:
    """Makes one side's trials: gets a reply, has it graded, and saves the trial."""

    side: Side
    ledger: Ledger
    agent: Agent | None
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
        assert self.agent
        assert self.side.provider
        case = reworded(draw.case, draw.wording)
        talk = await converse(self.agent, self.side.provider, self.caller, case, draw.number)
        if (reply := talk.reply) and draw.wording:
            template = None if self.side.run.scripted else self.agent.setup.template
            reply = as_written(reply, talk.case, prompted(draw.case, template))
        trial = self._trial(draw, reply=reply, latency=talk.latency, attempts=talk.attempts)
        if (fault := talk.fault) is None:
            return trial, False
        trial = replace(
            trial,
            reply=reply and self.scrubber.reply(reply, draw.case),
            reason=reason_of(fault),
            turn=talk.turn,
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
            wording=draw.wording,
            **known,
        )


def _opening(sides: Sequence[Side], trials: int) -> str:
    run = sides[0].run
    models = " and ".join(
        dict.fromkeys(one_line(side.run.model, 80) + " (scripted)" * side.run.scripted for side in sides)
    )
    if sides[0].options.resume:
        return f"Resuming {run.path}: {count(trials, 'trial')} left to draw from {models}."
    return f"Drawing {count(trials, 'trial')} of {count(len(run.cases), 'case')} from {models}."
