"""The step after drawing: turns a trial that holds a reply into a graded one, fit to save."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

from evalkit.core.cases import Case
from evalkit.core.config import Config
from evalkit.core.errors import SetupError
from evalkit.core.faults import REJECTED, Misbehaved, TimedOut
from evalkit.core.measurements import mean_of
from evalkit.core.plaintext import one_line
from evalkit.core.runs import Run
from evalkit.core.secrets import Scrubber
from evalkit.core.threads import Raised, call_user
from evalkit.core.trials import Grade, Judgement, Outcome, Reply, Spent, Trial
from evalkit.runner.judging import Judge
from evalkit.runner.pacing import Caller
from evalkit.suite.expectations.forms import UserGrader, expectations_of
from evalkit.suite.expectations.patterns import ExpectError, shorten
from evalkit.suite.grading import (
    Expectations,
    Part,
    first_fault,
    graders_fault,
    load_graders,
    named,
    parts_of,
    read_grade,
    start_grader,
)
from evalkit.suite.judge import Question

log = logging.getLogger(__name__)

NOT_GRADED = "not graded"

_HOPELESS_AFTER = 10
"""Cases whose grade hung or was refused, before any grade was given, that show a broken set-up."""
_DETAIL_LENGTH = 8000


def check_grading(run: Run, config: Config, scrubber: Scrubber, *, dry: bool = False) -> None:
    if judge := Grading(run, config, scrubber).judge:
        judge.check(dry=dry)


def without_grade(trial: Trial) -> Trial:
    """The trial as an error that keeps its reply, which a resumed run grades again."""
    return replace(
        trial,
        outcome="error",
        reason=NOT_GRADED,
        detail=None,
        scores={},
        judgements=(),
        judge_waste=(*trial.judge_waste, *_paid_for(trial.judgements)),
        turn=None,
    )


def _paid_for(calls: Iterable[Spent]) -> tuple[Spent, ...]:
    return tuple(
        Spent(input_tokens=one.input_tokens, output_tokens=one.output_tokens, cost=one.cost)
        for one in calls
        if one.input_tokens or one.output_tokens
    )


def with_mended_graders(saved: Run, fresh: Run) -> Run:
    """A run to resume, without the grades of any grader that has been edited since, as after a crash."""
    parts = [part for part in saved.graded_by if part.startswith("grader ") and part in fresh.graded_by]
    edited = {part: fresh.graded_by[part] for part in parts if fresh.graded_by[part] != saved.graded_by[part]}
    if not edited or (saved.finished and not saved.errors):
        return saved
    stale = {
        case
        for case, by_turn in _expectations(saved).items()
        if any(f"grader {one.spec}" in edited for part in by_turn.values() for one in part.graders)
    }
    trials = (without_grade(t) if t.case in stale and t.gradable else t for t in all_trials(saved))
    return with_trials(replace(saved, graded_by=saved.graded_by | edited, finished=False), trials)


def all_trials(run: Run) -> list[Trial]:
    """The base's too, since one yardstick has to measure both sides."""
    return [*run.trials, *(run.base.trials if run.base else ())]


def with_trials(run: Run, trials: Iterable[Trial]) -> Run:
    """The run with these in place of `all_trials`."""
    both = list(trials)
    base = run.base and replace(run.base, trials=tuple(trial for trial in both if trial.on_base))
    return replace(run, trials=tuple(trial for trial in both if not trial.on_base), base=base)


def _expectations(run: Run) -> dict[str, Expectations]:
    found: dict[str, Expectations] = {}
    for case in run.cases:
        try:
            found[case.id] = expectations_of(case)
        except ExpectError as error:
            raise _in_case(case, error) from None
    return found


def _in_case(case: Case, error: ExpectError) -> SetupError:
    return SetupError(f"Case '{shorten(case.id, 80)}': {error}")


class _NoGrade(Exception):
    """The grading's own fault left a reply ungraded, which says nothing about the agent."""

    def __init__(self, reason: str, detail: str, *, lasting: bool = False) -> None:
        self.reason, self.detail, self.lasting = reason, detail, lasting


@dataclass
class _Marks:
    """What one reply has earned so far."""

    decided: bool
    """Whether anything could have failed it, as against only giving it scores."""
    fault: Grade | None = None
    turn: int | None = None
    scores: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    judgements: list[Judgement] = field(default_factory=list)
    waste: tuple[Spent, ...] = ()

    def fail(self, fault: Grade, turn: int | None) -> None:
        if self.fault is None:
            self.fault, self.turn = fault, turn


class Grading:
    """Making one imports the user's graders, and raises what would stop the run at its first grade."""

    def __init__(self, run: Run, config: Config, scrubber: Scrubber) -> None:
        self._expectations, self._config, self._scrubber = _expectations(run), config, scrubber
        self._cases = {case.id: case for case in run.cases}
        self._graders = load_graders(self._expectations, config)
        judged = [
            case for case, parts in self._expectations.items() if any(p.rubrics for p in parts.values())
        ]
        if judged and not config.judge:
            raise SetupError(
                f"Case '{one_line(judged[0], 80)}' has a `judge` check, and the config names no judge. "
                'Add a [judge] table with its `provider` and `model`. To try it out, give "stub" for both.'
            )
        self.judge = Judge(config.judge, run, config, scrubber) if judged and config.judge else None
        self._callers = {
            spec: Caller(concurrency=config.concurrency, retries=config.retries, scrubber=scrubber)
            for spec in self._graders
        }
        self._warned: set[str] = set()
        self._hopeless: set[str] | None = set()

    async def graded(self, case: Case, trial: Trial) -> Trial:
        """The trial with its grade, and with no key left in its reply.

        Checks run first, then the user's graders, then the judge, and a failure spares the steps after it.
        A grade that cannot be had makes the trial an error, which keeps its reply.

        Raises:
            SetupError: A grader or the judge is broken. `ungraded` keeps the reply for a later try.
        """
        if trial.judgements:  # of an earlier try, which ended in an error
            trial = without_grade(trial)
        assert trial.reply is not None
        saved = self._scrubber.reply(trial.reply, case)
        parts = parts_of(case, trial.reply, self._expectations[case.id])
        shown = parts if saved is trial.reply else parts_of(case, saved, self._expectations[case.id])
        marks = _Marks(decided=any(part.expectation.checks for part in parts))
        try:
            await self._check(case, parts, shown, marks)
            await self._call_graders(case, parts, marks)
            await self._ask_judge(case, trial.index, shown, marks)
            if not (marks.fault or marks.decided or marks.scores):
                raise _NoGrade("no score", f"The grader of case '{shorten(case.id, 80)}' gave no number.")
        except _NoGrade as missing:
            self._note(case, missing)
            if marks.fault is None:
                marks.scores.clear()
                return self._marked(trial, saved, "error", Grade(None, missing.reason, missing.detail), marks)
        except SetupError as error:
            raise SetupError(self._scrubber.text(str(error))) from None
        if marks.scores or marks.judgements or not marks.fault:
            self._hopeless = None
        outcome: Outcome | None = "fail" if marks.fault else "pass" if marks.decided else None
        return self._marked(trial, saved, outcome, marks.fault or Grade(), marks)

    def takes_time(self, case: Case) -> bool:
        """Whether its grade waits on the user's code or on a model."""
        calls_judge = self.judge and not self.judge.scripted
        return any(
            one.graders or (one.rubrics and calls_judge) for one in self._expectations[case.id].values()
        )

    def ungraded(self, trial: Trial) -> Trial:
        """The trial as an error that keeps its reply."""
        reply = trial.reply and self._scrubber.reply(trial.reply, self._cases[trial.case])
        return without_grade(replace(trial, reply=reply))

    async def _check(self, case: Case, parts: list[Part], shown: list[Part], marks: _Marks) -> None:
        found = await self._first_fault(case, parts)
        if found and shown is not parts:  # its detail may quote a key, cut too short to be found
            scrubbed = await self._first_fault(case, shown)
            found = replace(found[0], detail=scrubbed[0].detail if scrubbed else None), found[1]
        if found:
            marks.fail(*found)
        elif len(parts) <= len(case.turns):
            raise _NoGrade(NOT_GRADED, f"The reply to '{shorten(case.id, 80)}' does not answer every turn.")

    async def _first_fault(self, case: Case, parts: list[Part]) -> tuple[Grade, int | None] | None:
        seconds = self._config.timeout
        try:
            with suppress(TimeoutError):  # most checks are sure to be quick, and need no thread
                return first_fault(parts, 0)
            check = partial(first_fault, parts, seconds)
            found: Any = await asyncio.to_thread(call_user, check, seconds, case.id, "the checks")
            if isinstance(found, Raised):
                raise found.error
            return (found[0], found[1]) if found else None
        except TimeoutError:
            problem = f"The regex or schema of case '{shorten(case.id, 80)}' did not end in {seconds:g} s."
            cure = "Rewrite any repeat that holds another, such as (a+)+."
            raise _NoGrade("check timed out", f"{problem} {cure}", lasting=True) from None
        except ExpectError as error:
            raise _in_case(case, error) from None

    async def _call_graders(self, case: Case, parts: list[Part], marks: _Marks) -> None:
        """All are called, so that one's failure leaves no gap in another's scores."""
        for part in () if marks.fault else parts:
            for grader in part.expectation.graders:
                grade = await self._call_grader(grader, case, part.reply)
                marks.decided |= grade.passed is not None
                for name, value in grade.scores.items():
                    marks.scores[self._scrubber.text(name)].append(value)
                if grade.passed is False:
                    self._scrubber.read_environment()  # the grader may have loaded a key
                    marks.fail(replace(grade, reason=grade.reason or f"failed {grader.spec}"), part.turn)

    async def _call_grader(self, grader: UserGrader, case: Case, reply: Reply) -> Grade:
        start = partial(start_grader, self._graders[grader.spec], grader, case, reply)
        seconds, name = self._config.timeout, named(grader, case.id)

        async def attempt() -> Grade | None:
            try:
                result = await asyncio.to_thread(
                    call_user, start, seconds, case.id, f"the grader {grader.spec}"
                )
            except TimeoutError:
                return None  # no outage, and so not tried again
            if isinstance(result, Raised):
                raise graders_fault(result.error, grader, case)
            return read_grade(result, grader, case)

        outcome = (await self._callers[grader.spec].call(attempt)).outcome
        if outcome is None:
            cure = "Make it quicker, or raise `timeout`."
            raise _NoGrade("grader timed out", f"{name} did not end in {seconds:g} s. {cure}", lasting=True)
        if isinstance(outcome, Exception):
            raise _no_grade("grader error", name, outcome)
        return outcome

    async def _ask_judge(self, case: Case, index: int, parts: list[Part], marks: _Marks) -> None:
        for part in () if marks.fault else parts:
            for rubric in (rubric.under(self._config.scores) for rubric in part.expectation.rubrics):
                assert self.judge is not None
                answer, spent = await self.judge.ask(Question(rubric, case, part.reply), index)
                if isinstance(answer, Exception):
                    marks.waste = _paid_for([spent])
                    raise _no_grade("judge error", f"The judge of case '{shorten(case.id, 80)}'", answer)
                said = Judgement(
                    rubric=rubric.text,
                    score=rubric.score,
                    value=answer[0],
                    reason=self._detail(answer[1]),
                    turn=part.turn,
                    **asdict(spent),
                )
                marks.judgements.append(said)
                marks.decided |= rubric.decides
                if rubric.score:
                    marks.scores[rubric.score].append(said.value)
                if fault := rubric.fault(said.value, said.reason):
                    marks.fail(fault, part.turn)

    def _note(self, case: Case, missing: _NoGrade) -> None:
        detail = one_line(self._scrubber.message(missing.detail))
        if missing.lasting and self._hopeless is not None:
            self._hopeless.add(case.id)
            if len(self._hopeless) >= _HOPELESS_AFTER:
                raise SetupError(
                    f"{detail}\nThe same befell {_HOPELESS_AFTER} cases, and none got its grade."
                )
        topic = f"{missing.reason} {case.id}" if missing.reason.endswith("timed out") else missing.reason
        if topic not in self._warned:
            self._warned.add(topic)
            log.warning("%s The reply is kept, ungraded.", detail if detail.endswith(".") else f"{detail}.")

    def _marked(
        self, trial: Trial, reply: Reply | None, outcome: Outcome | None, cause: Grade, marks: _Marks
    ) -> Trial:
        turn = f"turn {marks.turn}" if marks.turn else None
        detail = self._detail(cause.detail) if cause.detail else None
        return replace(
            trial,
            reply=reply,
            outcome=outcome,
            reason=cause.reason and shorten(self._scrubber.text(cause.reason), 90),
            detail=": ".join(filter(None, (turn, detail))) or None,
            turn=marks.turn,
            scores={name: mean_of(values) or 0.0 for name, values in marks.scores.items()},
            judgements=tuple(marks.judgements),
            judge_waste=(*trial.judge_waste, *marks.waste),
        )

    def _detail(self, text: str) -> str:
        return self._scrubber.message(text, _DETAIL_LENGTH)


def _no_grade(reason: str, who: str, fault: Exception) -> _NoGrade:
    said = fault.detail if isinstance(fault, Misbehaved) else str(fault)
    refused = isinstance(fault, Misbehaved) and fault.reason == REJECTED
    return _NoGrade(reason, f"{who} gave no grade: {said}", lasting=refused or isinstance(fault, TimedOut))
