"""Decides, once for a whole file, which scorer gives the outcomes and which marks are kept as scores."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache

from evalkit.core.cells import as_number, is_blank, number_of, result_of, word_of
from evalkit.core.errors import FileError
from evalkit.core.plaintext import count, listing, one_line
from evalkit.core.scores import likely_score
from evalkit.core.spreadsheet import column_name, spelt_as
from evalkit.results.importers.attempts import OVERALL, Attempt, Ending
from evalkit.results.importers.sources import Source

OWN_OUTCOME = "outcome"
"""The scorer of a run whose file says pass or fail itself."""
NO_OUTCOME = "none"
"""That of a run of scores alone. Nights that had outcomes are then seen to be graded otherwise."""
WORDS_OR_NUMBERS = "Each should be pass, fail, error or skip, true or false, or a number."


class Marking:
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
        """`marking_of` works the arguments out, where the attempts fit in memory.

        Args:
            values: The distinct values that each scorer gave.
            scorer: The one whose marks are the outcomes. Without one they are the tool's verdicts, if any.
            scores: Those whose marks are kept as scores.
            is_a_table: There, `Failed` among numbers is a missing score, and no 0 unless it was declared.
        """
        self.source, self._threshold, declared = source, source.options.threshold, source.options.declared
        self.saved_as = {name: spelt_as(name, declared) for name in scores}
        self.declared = [name for name in self.saved_as if self.saved_as[name] in declared]
        self._numbers = _numbers_among(values.get(scorer or "", ()))
        # Tonight's values may happen to be all 0 and 1. A declared score must read alike on every night.
        is_only_a_score = self._threshold is None and scorer in self.declared and self._numbers
        self.scorer = None if is_only_a_score else scorer
        self._range = declared.get(self.saved_as.get(scorer or "", ""))
        self.yardstick = {"scorer": self.scorer or (OWN_OUTCOME if has_verdicts else NO_OUTCOME)}
        if self.scorer and self._threshold is not None:
            self.yardstick["threshold"] = f"{self._threshold:g}"
        is_plain = self.scorer in (OWN_OUTCOME, OVERALL) and not has_verdicts
        self._failed = "" if is_plain else f"{'low' if has_verdicts else 'failed'} {self.scorer}"
        self._ending = lru_cache(4096)(self._read)
        self._number = {
            name: lru_cache(4096)(number_of if is_a_table and name not in self.declared else as_number)
            for name in self.saved_as
        }
        if self._threshold is not None and (self.scorer or (has_verdicts and not values)):
            self._warn_if_idle(self._threshold)

    def scores(self, attempt: Attempt) -> dict[str, float]:
        return {
            saved_as: number
            for name, saved_as in self.saved_as.items()
            if (mark := attempt.marks.get(name))
            and (number := self._number[name](str(mark.value))) is not None
        }

    def ending(self, attempt: Attempt) -> Ending:
        verdict, marks = attempt.verdict, attempt.marks
        if self.scorer is None:
            was_skipped = not verdict and {word_of(mark.value) for mark in marks.values()} == {"skip"}
            return verdict or Ending("skip" if was_skipped else None)
        if (mark := marks.get(self.scorer)) is None:
            # A tool with verdicts of its own lets each test choose its metrics. One that failed before it
            # was measured has still failed.
            if verdict and verdict.result in ("fail", "error") and not marks:
                return verdict
            return Ending("skip") if verdict else Ending("error", "unscored")
        ending = self._ending(str(mark.value))
        if mark.reason or mark.explanation:
            return Ending(ending.result, mark.reason or ending.reason, mark.explanation)
        return ending

    def _read(self, value: str) -> Ending:
        """A blank is an error, as is a number off the scorer's declared range."""
        number = number_of(value)
        if is_blank(value) or (self._range and number is not None and not self._range.admits(number)):
            return Ending("error", "unscored")
        if result := result_of(value, self._threshold):
            return Ending(result, self._failed if result == "fail" else "")
        scorer = one_line(self.scorer or "", 60)
        problem = f"has '{one_line(value, 60)}' under '{scorer}', which is no pass or fail."
        if number is None:
            cure = f"{WORDS_OR_NUMBERS} If the outcome has another name, give it with --scorer."
        elif self.scorer == OWN_OUTCOME:  # these may as well be exit codes, so no figure is offered
            cure = (
                "If these are scores, give the least that passes with --threshold. Else write pass or fail."
            )
        else:
            low, high = likely_score(self._numbers).range
            cure = (
                f"If these are scores, and higher is better, give the least that passes, such as --threshold "
                f"{(low + high) / 2:g}, or gate on them with --score {column_name(scorer)}={low:g}..{high:g}."
            )
        raise FileError(self.source.path, f"{problem} {cure}")

    def _warn_if_idle(self, threshold: float) -> None:
        if not self._numbers:
            self.source.warn("has no numbers for --threshold to apply to. Name a score with --scorer.")
            return
        least, most = min(self._numbers), max(self._numbers)
        if not least <= threshold <= most:
            side = "under" if threshold < least else "over"
            scores = f"{side} every score ({least:g} to {most:g})"
            self.source.warn(f"is read with --threshold {threshold:g}, which is {scores}. Check their scale.")


def marking_of(attempts: Sequence[Attempt], source: Source, *, may_lack_outcomes: bool = False) -> Marking:
    """A log whose scores are all graded is refused, unless one is declared or it `may_lack_outcomes`."""
    values = defaultdict[str, set[str]](set)
    for attempt in attempts:
        for name, mark in attempt.marks.items():
            values[name].update(() if attempt.fault or is_blank(mark.value) else [str(mark.value)])
    has_verdicts, options = any(attempt.verdict for attempt in attempts), source.options
    declared = [name for name in values if spelt_as(name, options.declared) in options.declared]
    if replays := sum(attempt.reply.replayed for attempt in attempts if attempt.reply):
        cure = "A replay is no fresh trial, and hides a change. Turn the cache off (promptfoo: --no-cache)."
        source.warn(f"has {count(replays, 'reply', 'replies')} replayed from a cache. {cure}")

    def is_a_score(name: str) -> bool:
        """Not where it would only say the outcome again."""
        if name == OVERALL and has_verdicts:
            return not _numbers_among(values[name]) <= {0, 1}
        return len(values) > 1 or bool(_numbers_among(values[name]))

    scores = [name for name in values if name in declared or is_a_score(name)]
    worded = [name for name, seen in values.items() if seen and all(map(word_of, seen))]
    if none_graded := all(attempt.fault for attempt in attempts):
        scorer = None
    elif options.scorer:
        scorer = choose_scorer(values, options.scorer, source)
    elif has_verdicts and (options.threshold is None or not values):
        scorer = None
    elif options.threshold is not None:
        scorer = choose_scorer(values, OVERALL if has_verdicts and OVERALL in values else None, source)
    elif len(worded) == 1:
        scorer = worded[0]
    else:
        scorer = (
            None if may_lack_outcomes or (declared and not worded) else choose_scorer(values, None, source)
        )
    marking = Marking(source, values, scorer, scores, has_verdicts=has_verdicts)
    if none_graded and not has_verdicts:
        marking.yardstick = {}  # nothing shows what would have graded it
    return marking


def choose_scorer(offered: Collection[str], wanted: str | None, source: Source) -> str:
    if wanted is None and len(offered) == 1:
        return next(iter(offered))
    if wanted is not None and (chosen := spelt_as(wanted, offered)) in offered:
        return chosen
    if not offered:
        raise FileError(source.path, "has no named scores. Leave out --scorer.")
    problem = "has several scorers" if wanted is None else f"has no scorer '{one_line(wanted, 60)}'"
    raise FileError(source.path, f"{problem}. Choose one with --scorer: {listing(list(offered), most=30)}.")


def _numbers_among(values: Iterable[str]) -> set[float]:
    return {number for number in map(number_of, values) if number is not None}
