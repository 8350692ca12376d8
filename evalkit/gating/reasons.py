"""Why a run fails or cannot be judged, and which reason prevails over which."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Literal

from evalkit.core.history import MIN_BASELINE_RUNS, Night, Status

_UNSOUND = ("errors", "incomplete", "same-agent")
_ANOTHER_CONTROL = (*_UNSOUND, "new-snapshot", "new-grader")
_NO_CONTROL = (*_ANOTHER_CONTROL, "stale", "no-baseline")


class Rule(Enum):
    """In order. Each has a code, a side, and the codes of earlier rules that leave it nothing to judge by."""

    # Is enough of the run there?
    NO_TRUE_BASE = "same-agent", "inconclusive", ()
    ERRORS = "errors", "inconclusive", ()
    INCOMPLETE = "incomplete", "inconclusive", ()
    # Does it fail whatever its control says?
    FLOOR = "floor", "fail", _UNSOUND
    SCORE_FLOOR = "score", "fail", _UNSOUND
    CRITICAL = "critical", "fail", ()
    # Can the control vouch for it?
    NEW_SNAPSHOT = "new-snapshot", "inconclusive", _UNSOUND
    NEW_GRADER = "new-grader", "inconclusive", _ANOTHER_CONTROL
    STALE = "stale", "inconclusive", _ANOTHER_CONTROL
    NO_BASELINE = "no-baseline", "inconclusive", _ANOTHER_CONTROL
    # Did it get worse?
    BAND = "band", "fail", _NO_CONTROL
    EVIDENCE = "evidence", "fail", _NO_CONTROL
    BASE = "base", "fail", _NO_CONTROL
    COLLAPSED = "collapsed", "fail", _NO_CONTROL
    SCORE = "score", "fail", _NO_CONTROL
    BUDGET = "budget", "fail", _NO_CONTROL
    # Would a pass claim more than was seen?
    SAME_AGENT = "same-agent", "inconclusive", _NO_CONTROL
    NOTHING_COMPARED = "no-baseline", "inconclusive", _NO_CONTROL
    COVERAGE = "coverage", "inconclusive", _ANOTHER_CONTROL
    WIDE_BAND = "wide-band", "inconclusive", _NO_CONTROL
    LOCAL_ERRORS = "errors", "inconclusive", _ANOTHER_CONTROL

    def __init__(self, code: str, side: Literal["fail", "inconclusive"], unless: tuple[str, ...]) -> None:
        self.code, self.side, self.unless = code, side, unless

    @property
    def is_fixed_limit(self) -> bool:
        """Whether it fails a run whatever the control says, so that no acceptance can cure it."""
        return self in (Rule.FLOOR, Rule.SCORE_FLOOR, Rule.CRITICAL)


@dataclass(frozen=True, slots=True)
class Reason:
    """Made where the facts are. Its words are raw text, which each output escapes."""

    rule: Rule
    headline: str
    """A clause for the first line."""
    cause: str
    """Why, with the counts."""
    cure: str = ""
    """What to do, where it is more than reading the failures."""
    cases: tuple[str, ...] = ()
    """Those that it points at, the clearest first."""
    acceptable: tuple[str, ...] = ()
    """Those that `accept` takes, if it is intended."""
    nights: tuple[Night, ...] = ()
    """Those that it points at."""
    shared: bool = False
    """Whether main, or the base branch, fails in the same way."""

    @property
    def code(self) -> str:
        return self.rule.code


def prevailing(reasons: Iterable[Reason]) -> list[Reason]:
    """Those that decide the verdict, in order. A fail beats a doubt."""
    order, found = list(Rule), list[Reason]()
    for reason in sorted(reasons, key=lambda reason: order.index(reason.rule)):
        if not any(_makes_moot(earlier.rule, reason.rule) for earlier in found):
            found.append(reason)
    failures = [reason for reason in found if reason.rule.side == "fail"]
    return sorted(failures, key=lambda reason: reason.rule is Rule.CRITICAL) or found


def _makes_moot(earlier: Rule, later: Rule) -> bool:
    beaten = (earlier.side, later.side) == ("fail", "inconclusive")
    return earlier is not later and (beaten or earlier.code in later.unless)


def status_of(reasons: Iterable[Reason]) -> Status:
    return next((reason.rule.side for reason in prevailing(reasons)), "pass")


def is_conclusive(reasons: Iterable[Reason]) -> bool:
    """Whether enough trials were graded for the rate to be judged."""
    return not any(reason.rule in (Rule.NO_TRUE_BASE, Rule.ERRORS, Rule.INCOMPLETE) for reason in reasons)


def is_comparable(reasons: list[Reason]) -> bool:
    """Whether a fall against the control would count. It takes time to look for one."""
    fall = Reason(Rule.EVIDENCE, "", "")
    return fall in prevailing([*reasons, fall])


def too_few_nights(nights: Sequence[Night], path: object) -> str:
    there = "is 1" if len(nights) == 1 else f"are {len(nights) or 'none'}"
    return (
        f"A comparison needs {MIN_BASELINE_RUNS} earlier conclusive nights of this model and these cases, "
        f"and there {there}{f' in {path}' * bool(path)}."
    )
