"""Turns the attempts in any tool's log into trials: which scorer decides, and what a fault counts as."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

from evalkit.core.cases import Case
from evalkit.core.errors import FileError
from evalkit.core.faults import Misbehaved, reason_of, sort_logged
from evalkit.core.plaintext import listing, one_line
from evalkit.core.trials import Reply
from evalkit.results.importers import scores
from evalkit.results.importers.drafts import Draft
from evalkit.results.importers.scores import Result
from evalkit.results.options import ImportOptions

GRADER_ERROR = "grader error"
OVERALL = "score"
"""The name of a tool's own score for the whole attempt."""

OWN_OUTCOME = "outcome"
"""The scorer of a run whose file says pass or fail itself."""
NO_OUTCOME = "none"
"""That of a run of scores alone. A baseline that had outcomes is then seen to be graded otherwise."""

_SEARCHED = 20_000
_RAISED = re.compile(r"^((?:\w{1,80}\.){0,12}\w{1,80}(?:Error|Exception|Timeout)): (.*)", re.MULTILINE)
_A_CHECKS_WORDS = re.compile(r"[^:\n]{0,60}\b(assert|expect(s|ed)?\b|should\b|must\b)", re.IGNORECASE)
"""`Expected 200, got status 503` is a failed check, and no outage."""


class Ending(NamedTuple):
    """How an attempt ended. A result of None leaves it with scores alone."""

    result: Result | None
    reason: str = ""
    detail: str = ""


@dataclass(frozen=True, slots=True)
class Mark:
    """One scorer's word on one attempt."""

    value: object
    """A number or a word. None, or any other blank, where the scorer gave no grade."""
    reason: str = ""
    explanation: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Attempt:
    """One trial as a tool logged it. Its texts are already scrubbed."""

    case: Case
    verdict: Ending | None = None
    """The tool's own pass or fail, where the tool gives verdicts."""
    fault: Ending | None = None
    """What kept it from being graded, which stands whatever scorer is read."""
    marks: dict[str, Mark] = field(default_factory=dict)
    reply: Reply | None = None
    latency: float | None = None


def ending_of_fault(type_name: str, message: str, *, outage: str = "") -> Ending:
    """What a log's error counts as: a fail where the agent is at fault, and else an error.

    Args:
        outage: The reason of an error, if the log has a better one than the exception's type.
    """
    fault = sort_logged(type_name, message)
    # A wrapper's own words say little. The traceback below them names the exception that was raised.
    for name, words in reversed(_RAISED.findall(message[-_SEARCHED:])[-3:]):
        if isinstance(fault, Misbehaved) and fault.reason in ("crashed", "crashed: Error"):
            fault = sort_logged(name, words)
    # Words that name no exception and no cause do not show that the agent did anything.
    if isinstance(fault, Misbehaved) and fault.reason != "crashed":
        return Ending("fail", one_line(fault.reason, 80), message)
    named = type_name.rpartition(".")[2]
    if named in ("", "Error", "Exception"):
        named = "error" if isinstance(fault, Misbehaved) else reason_of(fault)
    return Ending("error", outage or named, message)


def is_outside_fault(type_name: str, message: str) -> bool:
    """Whether the words show an outage, or a fault of the set-up."""
    if not type_name and _A_CHECKS_WORDS.match(message):
        return False
    return not isinstance(sort_logged(type_name, message), Misbehaved)


class Marking:
    """How one file's attempts are read, decided once for all of its runs."""

    def __init__(
        self,
        attempts: Sequence[Attempt],
        options: ImportOptions,
        path: Path,
        *,
        may_lack_outcomes: bool = False,
    ) -> None:
        """A file whose scores are all graded is refused, unless one is declared or it `may_lack_outcomes`."""
        self._options, self._path = options, path
        self._values: dict[str, set[str]] = {}
        for attempt in attempts:
            for name, mark in attempt.marks.items():
                seen = self._values.setdefault(name, set())
                if not attempt.fault and not scores.is_blank(mark.value):
                    seen.add(str(mark.value))
        self._names = {name: scores.spelt_as(name, options.declared) for name in self._values}
        self.declared = [name for name in self._values if self._names[name] in options.declared]
        self._has_verdicts = any(attempt.verdict for attempt in attempts)
        self.scorer = None if all(attempt.fault for attempt in attempts) else self._choose(may_lack_outcomes)
        """The scorer whose marks are the outcomes. Without one they are the tool's verdicts, if any."""
        self._results = self._read(self.scorer) if self.scorer else {}
        self._kept = {name for name in self._values if self._is_a_score(name)}
        self._number = cache(scores.as_number)
        if self.scorer or (self._has_verdicts and not self._values):
            scores.warn_of_idle_threshold(path, options.threshold, self._numbers(self.scorer))

    def draft(self, attempts: Sequence[Attempt]) -> Draft:
        draft = Draft()
        if self._has_verdicts or not all(attempt.fault for attempt in attempts):
            draft.graded_by["scorer"] = self.scorer or (OWN_OUTCOME if self._has_verdicts else NO_OUTCOME)
        if self.scorer and self._options.threshold is not None:
            draft.note_yardstick("threshold", [f"{self._options.threshold:g}"])
        for attempt in attempts:
            result, reason, detail = attempt.fault or self._ending(attempt)
            numbers = {
                self._names[name]: number
                for name, mark in attempt.marks.items()
                if name in self._kept and (number := self._number(str(mark.value))) is not None
            }
            draft.add(
                attempt.case,
                result,
                reason=reason,
                detail=detail,
                reply=attempt.reply,
                latency=attempt.latency,
                scores=numbers,
            )
        return draft

    def _choose(self, may_lack_outcomes: bool) -> str | None:
        wanted, threshold = self._options.scorer, self._options.threshold
        if wanted is None and threshold is None:
            if self._has_verdicts:
                return None
            worded = [name for name, seen in self._values.items() if seen and all(map(scores.word_of, seen))]
            if len(worded) == 1:
                return worded[0]
            if may_lack_outcomes or (self.declared and not worded):
                return None
        elif wanted is None and self._has_verdicts:
            if not self._values:
                return None
            wanted = OVERALL if OVERALL in self._values else None
        scorer = scores.choose_scorer(self._values, wanted, self._path)
        # Tonight's values may happen to be all 0 and 1. A declared score must read alike on every night.
        return None if threshold is None and scorer in self.declared and self._numbers(scorer) else scorer

    def _read(self, scorer: str) -> dict[str, Result]:
        seen = sorted(self._values[scorer])
        results = {one: result for one in seen if (result := scores.result_of(one, self._options.threshold))}
        if unread := [one for one in seen if one not in results]:
            graded = all(scores.number_of(one) is not None for one in unread)
            cure = (
                scores.cure_for_graded(scorer, self._numbers(scorer)) if graded else scores.WORDS_OR_NUMBERS
            )
            problem = (
                f"'{one_line(scorer, 60)}' gives scores that are not just pass or fail ({listing(seen)})."
            )
            raise FileError(self._path, f"{problem} {cure}")
        if declared := self._options.declared.get(self._names[scorer]):
            off_range = {
                one for one in seen if (n := scores.number_of(one)) is not None and not declared.admits(n)
            }
            return {one: result for one, result in results.items() if one not in off_range}
        return results

    def _numbers(self, name: str | None) -> list[float]:
        numbers = map(scores.number_of, self._values.get(name or "", ()))
        return [number for number in numbers if number is not None]

    def _is_a_score(self, name: str) -> bool:
        """Not where it would only say the outcome again."""
        if name in self.declared:
            return True
        if name == OVERALL and self._has_verdicts:
            return not set(self._numbers(name)) <= {0, 1}
        return bool(self._numbers(name)) or len(self._values) > 1

    def _ending(self, attempt: Attempt) -> Ending:
        if self.scorer is None:
            if attempt.verdict:
                return attempt.verdict
            words = {scores.word_of(mark.value) for mark in attempt.marks.values()}
            return Ending("skip" if words == {"skip"} else None)
        mark = attempt.marks.get(self.scorer)
        if mark is None:
            # A tool with verdicts of its own lets each test choose its metrics. One that failed before it
            # was measured has still failed.
            if attempt.verdict and attempt.verdict.result in ("fail", "error") and not attempt.marks:
                return attempt.verdict
            return Ending("skip") if attempt.verdict else Ending("error", "unscored")
        result = self._results.get(str(mark.value))
        if result is None:
            return Ending("error", mark.reason or "unscored", mark.explanation)
        said = f"{'low' if attempt.verdict else 'failed'} {self.scorer}"
        return Ending(result, mark.reason or one_line(said, 80), mark.explanation)
