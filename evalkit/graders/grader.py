"""Takes a reply through every check of its case; the first that fails gives the reason."""

from collections.abc import Iterable
from pathlib import Path

from evalkit.errors import SetupError
from evalkit.expectations import Expectation, ExpectError, parse_expect
from evalkit.expectations.patterns import shorten
from evalkit.graders.calls import (
    WrongArgument,
    called_instead,
    first_wrong_argument,
    grade_calls,
    grade_tools,
)
from evalkit.graders.custom import CustomGrader
from evalkit.graders.grade import PASS, Grade
from evalkit.records import Case, Reply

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
