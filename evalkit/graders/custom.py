"""Calls the user's own grader, and holds it to its contract."""

import copy
import inspect
from pathlib import Path

from evalkit.errors import SetupError
from evalkit.expectations import UserGrader
from evalkit.expectations.patterns import shorten
from evalkit.graders.grade import PASS, Grade
from evalkit.records import Case, Reply
from evalkit.user_code import load_function, user_traceback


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
