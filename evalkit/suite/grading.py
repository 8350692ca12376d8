"""Takes a reply through every check of its case; the first that fails gives the reason."""

import copy
import inspect
from collections.abc import Iterable
from pathlib import Path

from evalkit.core.cases import Case
from evalkit.core.errors import SetupError
from evalkit.core.trials import PASS, Grade, Reply
from evalkit.core.user_code import load_function, user_traceback
from evalkit.suite.calls import WrongArgument, called_instead, first_wrong_argument, grade_calls, grade_tools
from evalkit.suite.expectations.forms import Expectation, UserGrader, parse_expect
from evalkit.suite.expectations.patterns import ExpectError, shorten

_STOPS = {"truncated": "the answer was cut off at the token limit", "refused": "the model declined to answer"}


class Grader:
    """Grades replies to a suite's cases. Users' graders are imported from `folder` up front."""

    def __init__(self, cases: Iterable[Case], folder: Path) -> None:
        self._expectations: dict[str, Expectation] = {}
        self._custom: dict[str, CustomGrader] = {}
        for case in cases:
            try:
                expectation = self._expectations[case.id] = parse_expect(case.expect)
            except ExpectError as error:
                raise _in_case(case, error) from None
            if expectation.grader:
                self._custom[case.id] = CustomGrader(expectation.grader, case, folder)

    def grade(self, case: Case, reply: Reply) -> Grade:
        """Grade one reply.

        Raises:
            SetupError: The user's grader raised, or returned something that is not a grade.
        """
        try:
            fault = _unusable(reply) or _first_fault(self._expectations[case.id], reply)
        except ExpectError as error:
            raise _in_case(case, error) from None
        if fault:
            return fault
        return self._custom[case.id].grade(case, reply) if case.id in self._custom else PASS


def wrong_argument(case: Case, reply: Reply) -> WrongArgument | None:
    """Where a reply that is graded `wrong arguments` goes wrong, as data. None for any other reply."""
    try:
        expected = parse_expect(case.expect).calls
    except ExpectError:
        return None
    if not expected or _unusable(reply) or not grade_tools(expected, reply.calls).passed:
        return None
    return first_wrong_argument(expected, reply.calls)


def _unusable(reply: Reply) -> Grade | None:
    """Faults that fail a reply whatever the case expects."""
    if reply.stop:
        return Grade(False, reply.stop, _STOPS[reply.stop])
    for call in reply.calls:
        if call.malformed is not None:
            return Grade(False, "malformed arguments", f"{shorten(call.tool, 80)}: {shorten(call.malformed)}")
    return None


def _first_fault(expectation: Expectation, reply: Reply) -> Grade | None:
    if expectation.calls is not None:
        grade = grade_calls(expectation.calls, reply.calls, ordered=expectation.ordered)
        if not grade.passed:
            return grade
    for check in expectation.texts:
        if fault := check.fault(reply.text):
            if reply.calls and not reply.text.strip() and expectation.calls is None:
                return called_instead(reply.calls[0].tool, shorten(str(check)))
            return Grade(False, fault.reason, fault.detail)
    return None


def _in_case(case: Case, error: ExpectError) -> SetupError:
    return SetupError(f"Case '{shorten(case.id, 80)}': {error}")


class CustomGrader:
    """A function `(case, reply, **options)`. Its faults say nothing about the agent, so they stop the run."""

    def __init__(self, grader: UserGrader, case: Case, folder: Path) -> None:
        self._spec, self._options = grader.spec, grader.options
        self._named = f"The grader '{grader.spec}' of case '{shorten(case.id, 80)}'"
        self._function = load_function(grader.spec, folder)
        if inspect.iscoroutinefunction(self._function):
            raise SetupError(f"{self._named} is async. Make it a plain function.")
        try:
            inspect.signature(self._function).bind(case, Reply(), **self._options)
        except (TypeError, ValueError) as error:
            wanted = ", ".join(["case", "reply", *self._options])
            raise SetupError(f"{self._named} should take ({shorten(wanted)}): {error}.") from None

    def grade(self, case: Case, reply: Reply) -> Grade:
        try:
            # Copies, so that a grader which edits what it is given changes no record.
            result = self._function(*copy.deepcopy((case, reply)), **copy.deepcopy(self._options))
        except (Exception, SystemExit) as error:
            raise SetupError(
                f"{self._named} raised an exception. Fix it.\n{user_traceback(error)}"
            ) from error
        grade = _as_grade(result)
        if grade is None:
            cure = 'Return True, False, or (False, "a short reason").'
            raise SetupError(f"{self._named} returned {shorten(repr(result), 80)}. {cure}")
        if grade.passed:
            return PASS
        return Grade(False, shorten(grade.reason or f"failed {self._spec}", 80), grade.detail)


def _as_grade(result: object) -> Grade | None:
    if isinstance(result, Grade):
        result = (result.passed, result.reason, result.detail)
    passed, *words = result if isinstance(result, tuple) and result else (result,)
    # By name, so that numpy's booleans count. A score or a text has no sure meaning, however truthy.
    if type(passed).__name__ != "bool" or len(words) > 2 or not all(isinstance(w, str | None) for w in words):
        return None
    return Grade(bool(passed), *words)
