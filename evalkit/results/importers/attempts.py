"""Turns the attempts in any table or log into trials: which scorer decides, and what a fault counts as."""

import logging
import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, Self

from evalkit.core.cases import Case
from evalkit.core.cells import Result, as_number, is_blank, number_of, result_of, word_of
from evalkit.core.errors import FileError
from evalkit.core.faults import Misbehaved, reason_of, sort_logged
from evalkit.core.plaintext import listing, one_line
from evalkit.core.scores import likely_score
from evalkit.core.spreadsheet import column_name
from evalkit.core.trials import Reply
from evalkit.results.importers.drafts import Draft, Ending, Source

log = logging.getLogger(__name__)

GRADER_ERROR = "grader error"
OVERALL = "score"
"""The name of a tool's own score for the whole attempt."""
OWN_OUTCOME = "outcome"
"""The scorer of a run whose file says pass or fail itself."""
NO_OUTCOME = "none"
"""That of a run of scores alone. Nights that had outcomes are then seen to be graded otherwise."""
WORDS_OR_NUMBERS = "Each should be pass, fail, error or skip, true or false, or a number."

_SEARCHED = 20_000
_RAISED = re.compile(r"^((?:\w{1,80}\.){0,12}\w{1,80}(?:Error|Exception|Timeout)): (.*)", re.MULTILINE)
_ERROR_BODY = re.compile(r"""["']error["']: ?\{\s*["']code["']: ?([45]\d\d)\b""")
_A_CHECKS_WORDS = re.compile(r"[^:\n]{0,60}\b(assert|expect(s|ed)?\b|should\b|must\b)", re.IGNORECASE)
"""`Expected 200, got status 503` is a failed check, and no outage."""


class Mark(NamedTuple):
    """One scorer's word on one attempt."""

    value: object
    """A number or a word. None, or any other blank, where the scorer gave no grade."""
    reason: str = ""
    explanation: str = ""


class Attempt(NamedTuple):
    """One trial as a tool logged it."""

    case: Case
    marks: dict[str, Mark]
    verdict: Ending | None = None
    """The tool's own pass or fail, where the tool gives verdicts."""
    fault: Ending | None = None
    """What kept it from being graded, which stands whatever scorer is read."""
    reply: Reply | None = None
    latency: float | None = None


def ending_of_fault(type_name: str, message: str, *, outage: str = "") -> Ending:
    """What a log's error counts as: a fail where the agent is at fault, and else an error.

    Args:
        outage: The reason of an error, if the log has a better one than the exception's type.
    """
    body = _ERROR_BODY.search(message[:_SEARCHED])
    fault = sort_logged(type_name, message, status=int(body[1]) if body else None)
    # A wrapper's own words say little. The traceback below them names the exception that was raised.
    for name, words in reversed(_RAISED.findall(message[-_SEARCHED:])[-3:]):
        if isinstance(fault, Misbehaved) and fault.reason in ("crashed", "crashed: Error"):
            fault = sort_logged(name, words)
    # Words that name no exception and no cause do not show that the agent did anything.
    if isinstance(fault, Misbehaved) and fault.reason != "crashed":
        return Ending("fail", fault.reason, message)
    named = type_name.rpartition(".")[2]
    if named in ("", "Error", "Exception"):
        named = "error" if isinstance(fault, Misbehaved) else reason_of(fault)
    return Ending("error", outage or named, message)


def is_outside_fault(type_name: str, message: str) -> bool:
    """Whether the words show an outage, or a fault of the set-up."""
    if not type_name and _A_CHECKS_WORDS.match(message):
        return False
    return not isinstance(sort_logged(type_name, message), Misbehaved)


def spelt_as(name: str, declared: Iterable[str]) -> str:
    """A file's `Answer Relevancy` is the score that was declared as `answer_relevancy`."""
    names = list(declared)
    return name if name in names else next((n for n in names if column_name(n) == column_name(name)), name)


def choose_scorer(offered: Collection[str], wanted: str | None, source: Source) -> str:
    if wanted is None and len(offered) == 1:
        return next(iter(offered))
    if wanted is not None and (chosen := spelt_as(wanted, offered)) in offered:
        return chosen
    if not offered:
        raise FileError(source.path, "has no named scores. Leave out --scorer.")
    problem = "has several scorers" if wanted is None else f"has no scorer '{one_line(wanted, 60)}'"
    raise FileError(source.path, f"{problem}. Choose one with --scorer: {listing(list(offered), most=30)}.")


class Marking:
    """How one file's attempts are read, decided once for all of its runs."""

    def __init__(
        self,
        source: Source,
        values: Mapping[str, Collection[str]],
        scorer: str | None,
        scores: Iterable[str],
        *,
        has_verdicts: bool = False,
        is_a_table: bool = False,
    ) -> None:
        """Prefer `of` where the attempts fit in memory.

        Args:
            values: The distinct values that each scorer gave.
            scorer: The one whose marks are the outcomes. Without one they are the tool's verdicts, if any.
            scores: Those whose marks are kept as scores.
            is_a_table: There, `Failed` among numbers is a missing score, and no 0 unless it was declared.
        """
        self._source, self._threshold = source, source.options.threshold
        declared = source.options.declared
        self._names = {name: spelt_as(name, declared) for name in scores}
        self.declared = [name for name in self._names if self._names[name] in declared]
        self._numbers = _numbers_among(values.get(scorer or "", ()))
        # Tonight's values may happen to be all 0 and 1. A declared score must read alike on every night.
        is_only_a_score = self._threshold is None and scorer in self.declared and self._numbers
        self.scorer = None if is_only_a_score else scorer
        self._range = declared.get(self._names.get(scorer or "", ""))
        self.yardstick = {"scorer": self.scorer or (OWN_OUTCOME if has_verdicts else NO_OUTCOME)}
        if self.scorer and self._threshold is not None:
            self.yardstick["threshold"] = f"{self._threshold:g}"
        is_plain = self.scorer in (OWN_OUTCOME, OVERALL) and not has_verdicts
        self._failed = "" if is_plain else f"{'low' if has_verdicts else 'failed'} {self.scorer}"
        self._result = lru_cache(4096)(self._read)
        self._number = {
            name: lru_cache(4096)(number_of if is_a_table and name not in self.declared else as_number)
            for name in self._names
        }
        if self.scorer or (has_verdicts and not values):
            self._warn_of_idle_threshold()

    @classmethod
    def of(cls, attempts: Sequence[Attempt], source: Source, *, may_lack_outcomes: bool = False) -> Self:
        """A log whose scores are all graded is refused, unless one is declared or it `may_lack_outcomes`."""
        values = defaultdict[str, set[str]](set)
        for attempt in attempts:
            for name, mark in attempt.marks.items():
                values[name].update(() if attempt.fault or is_blank(mark.value) else [str(mark.value)])
        has_verdicts, options = any(attempt.verdict for attempt in attempts), source.options
        declared = [name for name in values if spelt_as(name, options.declared) in options.declared]

        def is_a_score(name: str) -> bool:
            """Not where it would only say the outcome again."""
            if name == OVERALL and has_verdicts:
                return not _numbers_among(values[name]) <= {0, 1}
            return len(values) > 1 or bool(_numbers_among(values[name]))

        scores = [name for name in values if name in declared or is_a_score(name)]
        if all(attempt.fault for attempt in attempts):
            marking = cls(source, values, None, scores, has_verdicts=has_verdicts)
            marking.yardstick = marking.yardstick if has_verdicts else {}  # nothing shows what would grade it
            return marking
        worded = [name for name, seen in values.items() if seen and all(map(word_of, seen))]
        if options.scorer:
            scorer = choose_scorer(values, options.scorer, source)
        elif has_verdicts and (options.threshold is None or not values):
            scorer = None
        elif options.threshold is not None:
            scorer = choose_scorer(values, OVERALL if has_verdicts and OVERALL in values else None, source)
        elif len(worded) == 1:
            scorer = worded[0]
        elif may_lack_outcomes or (declared and not worded):
            scorer = None
        else:
            scorer = choose_scorer(values, None, source)
        return cls(source, values, scorer, scores, has_verdicts=has_verdicts)

    def draft(self, attempts: Iterable[Attempt] = ()) -> Draft:
        draft = Draft(self._source)
        draft.graded_by |= self.yardstick
        for attempt in attempts:
            self.add(draft, attempt)
        return draft

    def add(self, draft: Draft, attempt: Attempt, reason: str = "") -> None:
        """`reason` replaces the one that the ending would have."""
        ending, scores = attempt.fault or self._ending(attempt), {}
        for name, saved_as in self._names.items():
            if (mark := attempt.marks.get(name)) and (
                number := self._number[name](str(mark.value))
            ) is not None:
                scores[saved_as] = number
        if reason:
            ending = ending._replace(reason=reason)
        draft.add(attempt.case, ending, attempt.reply, attempt.latency, scores)

    def _ending(self, attempt: Attempt) -> Ending:
        if self.scorer is None:
            if attempt.verdict:
                return attempt.verdict
            words = {word_of(mark.value) for mark in attempt.marks.values()}
            return Ending("skip" if words == {"skip"} else None)
        mark = attempt.marks.get(self.scorer)
        if mark is None:
            # A tool with verdicts of its own lets each test choose its metrics. One that failed before it
            # was measured has still failed.
            if attempt.verdict and attempt.verdict.result in ("fail", "error") and not attempt.marks:
                return attempt.verdict
            return Ending("skip") if attempt.verdict else Ending("error", "unscored")
        result = self._result(str(mark.value))
        if result is None:
            return Ending("error", mark.reason or "unscored", mark.explanation)
        return Ending(result, mark.reason or (self._failed if result == "fail" else ""), mark.explanation)

    def _read(self, value: str) -> Result | None:
        """None for a blank, or a number off the scorer's declared range."""
        number = number_of(value)
        if is_blank(value) or (self._range and number is not None and not self._range.admits(number)):
            return None
        if result := result_of(value, self._threshold):
            return result
        scorer = one_line(self.scorer or "", 60)
        problem = f"has '{one_line(value, 60)}' under '{scorer}', which is no pass or fail."
        if number is None:
            cure = f"{WORDS_OR_NUMBERS} If the outcome has another name, give it with --scorer."
        else:
            low, high = likely_score(self._numbers).range
            cure = (
                f"If these are scores, and higher is better, give the least that passes, such as --threshold "
                f"{(low + high) / 2:g}, or gate on them with --score {column_name(scorer)}={low:g}..{high:g}."
            )
        raise FileError(self._source.path, f"{problem} {cure}")

    def _warn_of_idle_threshold(self) -> None:
        path, threshold = self._source.path, self._threshold
        if threshold is None:
            return
        least, most = min(self._numbers, default=math.nan), max(self._numbers, default=math.nan)
        if not self._numbers:
            log.warning("%s has no numbers for --threshold to apply to. Name a score with --scorer.", path)
        elif not least <= threshold <= most:
            side, fate = ("under", "fails") if threshold < least else ("over", "passes")
            log.warning(
                "%s: --threshold %g is %s every score (%g to %g), so no trial %s. Check their scale.",
                *(path, threshold, side, least, most, fate),
            )


def _numbers_among(values: Iterable[str]) -> set[float]:
    return {number for number in map(number_of, values) if number is not None}
