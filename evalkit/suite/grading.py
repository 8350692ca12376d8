"""Takes a reply through the checks of its case, and calls the user's own graders."""

import copy
import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from evalkit.core.cases import Case
from evalkit.core.config import Config
from evalkit.core.errors import SetupError
from evalkit.core.faults import Misbehaved, sort_exception
from evalkit.core.trials import Grade, Reply
from evalkit.core.user_code import load_function
from evalkit.suite.expectations.calls import (
    IncludesCalls,
    NeverCalls,
    WrongArgument,
    called_instead,
    first_wrong_argument,
)
from evalkit.suite.expectations.forms import Expectation, UserGrader, expectations_of
from evalkit.suite.expectations.matching import seconds_allowed
from evalkit.suite.expectations.patterns import ExpectError, shorten
from evalkit.suite.expectations.texts import Forbidden, TextCheck

Expectations = Mapping[int | None, Expectation]

_STOPS = {
    "truncated": "the answer was cut off at the token limit",
    "refused": "the model declined to answer",
    "too many steps": "the model was still calling tools at `max_steps`",
}
_RETURNS = 'Return True, False, (False, "a short reason"), or evalkit.Grade(scores={"name": 0.7}).'


@dataclass(frozen=True, slots=True)
class Part:
    """One turn's answer, or the whole reply, with what it has to meet."""

    turn: int | None
    reply: Reply
    expectation: Expectation


def parts_of(case: Case, reply: Reply, expectations: Expectations) -> list[Part]:
    """Each turn that was answered, in order, and then the whole."""
    turns = [
        Part(turn, replace(own, messages=_up_to(turn, case, reply)), expectations.get(turn, Expectation()))
        for turn, own in enumerate(reply.turns, 1)
    ]
    return [*turns, Part(None, reply, expectations[None])]


def _up_to(turn: int, case: Case, reply: Reply) -> tuple[dict[str, Any], ...]:
    """The transcript as it stood when a turn had been answered."""
    inputs = (earlier.input for earlier in case.turns[:turn])
    asked = sum(1 if isinstance(sent, str) else sum(m["role"] == "user" for m in sent) for sent in inputs)
    users = [at for at, message in enumerate(reply.messages) if message.get("role") == "user"]
    return reply.messages[: users[asked]] if asked < len(users) else reply.messages


def first_fault(parts: list[Part], seconds: float) -> tuple[Grade, int | None] | None:
    """The first of evalkit's own checks that fails, with its turn.

    Raises:
        TimeoutError: A regular expression took more than `seconds`.
        ExpectError: A check turns out to have no meaning.
    """
    allowed = seconds_allowed.set(seconds)
    try:
        return next(((fault, part.turn) for part in parts for fault in _faults(part, parts[-1])), None)
    finally:
        seconds_allowed.reset(allowed)


def _faults(part: Part, whole: Part) -> Iterator[Grade]:
    reply, expectation = part.reply, part.expectation
    if unusable := _unusable(reply):
        yield unusable
    # What a case forbids, it forbids in every turn.
    forbidden = [
        c for c in whole.expectation.checks if part is not whole and isinstance(c, Forbidden | NeverCalls)
    ]
    for check in (*forbidden, *expectation.checks):
        if fault := check.fault(reply):
            wordless = isinstance(check, TextCheck) and reply.calls and not reply.text.strip()
            if wordless and not expectation.of_type(IncludesCalls):
                fault = called_instead(reply.calls[-1 if reply.messages else 0].tool, shorten(str(check)))
            yield fault


def _unusable(reply: Reply) -> Grade | None:
    """Faults that fail a reply whatever the case expects."""
    if reply.stop:
        return Grade(False, reply.stop, _STOPS.get(reply.stop))
    for call in reply.calls:
        if call.malformed is not None:
            return Grade(False, "malformed arguments", f"{shorten(call.tool, 80)}: {shorten(call.malformed)}")
    return None


def wrong_argument(case: Case, reply: Reply) -> WrongArgument | None:
    """Where a reply that is graded `wrong arguments` goes wrong, as data. None for any other reply."""
    try:
        parts = parts_of(case, reply, expectations_of(case))
    except ExpectError:
        return None
    before = 0
    for part in parts:
        for check in part.expectation.of_type(IncludesCalls):
            if _unusable(part.reply) or check.wrong_tools(part.reply.calls):
                return None
            if wrong := first_wrong_argument(check.calls, part.reply.calls):
                return replace(wrong, call=wrong.call + (before if part.turn else 0))
        before += len(part.reply.calls)
    return None


def load_graders(expectations: Mapping[str, Expectations], config: Config) -> dict[str, Callable[..., Any]]:
    """Each of the user's graders by its `module:function`, once it is known to take its cases' options."""
    functions: dict[str, Callable[..., Any]] = {}
    for case_id, by_turn in expectations.items():
        for grader in (grader for expectation in by_turn.values() for grader in expectation.graders):
            if grader.spec not in functions:
                functions[grader.spec] = load_function(grader.spec, config.folders)
            try:
                inspect.signature(functions[grader.spec]).bind(None, None, **grader.options)
            except (TypeError, ValueError) as error:
                wanted = shorten(", ".join(["case", "reply", *grader.options]))
                raise SetupError(f"{named(grader, case_id)} should take ({wanted}): {error}.") from None
    return functions


def named(grader: UserGrader, case_id: str) -> str:
    return f"The grader '{grader.spec}' of case '{shorten(case_id, 80)}'"


def start_grader(function: Callable[..., Any], grader: UserGrader, case: Case, reply: Reply) -> Any:
    """Call it on copies, so that a grader which edits what it is given changes no record."""
    return function(*copy.deepcopy((case, reply)), **copy.deepcopy(grader.options))


def graders_fault(error: BaseException, grader: UserGrader, case: Case) -> Exception:
    """An outage or a rejected request stays what it is, and a crash stops the run."""
    fault = sort_exception(error)
    if isinstance(fault, Misbehaved) and fault.reason.startswith("crashed"):
        return SetupError(f"{named(grader, case.id)} raised an exception. Fix it.\n{fault.detail}")
    if isinstance(fault, SetupError):
        return SetupError(f"{named(grader, case.id)} cannot work. {fault}")
    return fault


def read_grade(result: Any, grader: UserGrader, case: Case) -> Grade:
    """What a grader returned, in plain values. A score that is None or not finite is left out."""
    with suppress(TypeError, ValueError, OverflowError):
        parts = result if isinstance(result, tuple) else (result,)
        grade = result if isinstance(result, Grade) else Grade(*parts)
        scores = dict(grade.scores)
        # By name, so that numpy's booleans count. A bare score or a text has no sure meaning, however truthy.
        decided = type(grade.passed).__name__ == "bool"
        worded = all(isinstance(words, str | None) for words in (grade.reason, grade.detail))
        numeric = all(
            isinstance(name, str) and name.strip() and not isinstance(scores[name], str | bytes)
            for name in scores
        )
        if (decided or (grade.passed is None and scores)) and worded and numeric:
            numbers = {name.strip(): float(value) for name, value in scores.items() if value is not None}
            finite = {name: value for name, value in numbers.items() if math.isfinite(value)}
            return Grade(bool(grade.passed) if decided else None, grade.reason, grade.detail, finite)
    raise SetupError(f"{named(grader, case.id)} returned {shorten(repr(result), 80)}. {_RETURNS}")
