"""The gate's rules, in order. `judge` holds a run to them, and `plan` holds simulated runs to them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from evalkit.core.history import Band, Method, Status, Thresholds
from evalkit.core.tally import is_under
from evalkit.gating.band import is_under_floor
from evalkit.gating.coverage import Coverage


@dataclass(frozen=True, slots=True, kw_only=True)
class Facts:
    """All that the rules read. A default means that nothing is wrong."""

    thresholds: Thresholds
    method: Method
    rate: float | None

    # Of the run alone.
    finished: bool = True
    error_share: float = 0
    unanswered: bool = False
    """No trial was graded, or none of a critical case."""
    failed_critical: bool = False
    has_score_floor: bool = False
    under_score_floor: bool = False

    # Of the history. A run that is being recorded is not asked these, or no history could begin.
    new_snapshot: bool = False
    new_grader: bool = False
    days_since_baseline: float = 0
    lacks_baseline: bool = False
    had_baseline: bool = False

    # Of the run beside its baseline.
    band: Band | None = None
    compared_rate: float | None = None
    collapsed: bool = False
    regressed: bool = False
    """By the evidence method."""
    worse_than_base: bool = False
    score_fell: bool = False
    over_budget: bool = False

    # Of what the comparison could not see.
    coverage: Coverage | None = None
    errors_gather: bool = False
    scores_missing: bool = False
    could_not_fail: bool = False


class Rule(NamedTuple):
    code: str
    side: Literal["fail", "inconclusive"]
    test: Callable[[Facts], bool]
    unless: tuple[str, ...] = ()
    """The codes of earlier rules that leave this one nothing to judge by."""


class Decision(NamedTuple):
    status: Status
    reasons: tuple[str, ...]


def _has_too_many_errors(facts: Facts) -> bool:
    over = is_under(facts.thresholds.max_error_share, facts.error_share)
    return over or (facts.finished and facts.unanswered)


def _lacks_a_baseline(facts: Facts) -> bool:
    """A floor alone serves only a project that has never had a baseline."""
    has_floor = facts.has_score_floor if facts.rate is None else facts.thresholds.floor is not None
    return facts.lacks_baseline and (facts.had_baseline or not has_floor)


def _is_under_the_band(facts: Facts) -> bool:
    rate, band = facts.compared_rate, facts.band
    return (
        facts.method == "band" and rate is not None and band is not None and is_under(rate, band.lower_limit)
    )


def _covers_too_little(facts: Facts) -> bool:
    coverage = facts.coverage
    return coverage is not None and bool(
        coverage.is_short(facts.thresholds) or coverage.broken_by_edit or coverage.failing_replacements
    )


_UNSOUND = ("errors", "incomplete")
_ANOTHER_BASELINE = (*_UNSOUND, "new-snapshot", "new-grader")
_NO_CONTROL = (*_ANOTHER_BASELINE, "stale", "no-baseline")
_LOCAL_ERRORS = Rule(
    "errors", "inconclusive", lambda f: f.errors_gather or f.scores_missing, _ANOTHER_BASELINE
)
"""It shares its code with an outage, but leaves the other cases and scores to be compared."""

RULES = (
    # Is enough of the run there?
    Rule("errors", "inconclusive", _has_too_many_errors),
    Rule("incomplete", "inconclusive", lambda f: not f.finished),
    # Does it fail whatever its history says?
    Rule("floor", "fail", lambda f: is_under_floor(f.rate, f.thresholds.floor), _UNSOUND),
    Rule("score", "fail", lambda f: f.under_score_floor, _UNSOUND),
    Rule("critical", "fail", lambda f: f.failed_critical),
    # Can the history vouch for it?
    Rule("new-snapshot", "inconclusive", lambda f: f.new_snapshot, _UNSOUND),
    Rule("new-grader", "inconclusive", lambda f: f.new_grader, _ANOTHER_BASELINE),
    Rule(
        "stale",
        "inconclusive",
        lambda f: 0 < f.thresholds.max_history_age_days < f.days_since_baseline,
        _ANOTHER_BASELINE,
    ),
    Rule("no-baseline", "inconclusive", _lacks_a_baseline, _ANOTHER_BASELINE),
    # Did it get worse?
    Rule("band", "fail", _is_under_the_band, _NO_CONTROL),
    Rule("evidence", "fail", lambda f: f.regressed, _NO_CONTROL),
    Rule("base", "fail", lambda f: f.worse_than_base, _NO_CONTROL),
    Rule("collapsed", "fail", lambda f: f.method == "band" and f.collapsed, _NO_CONTROL),
    Rule("score", "fail", lambda f: f.score_fell, _NO_CONTROL),
    Rule("budget", "fail", lambda f: f.over_budget, _NO_CONTROL),
    # Would a pass claim more than was seen?
    Rule("coverage", "inconclusive", _covers_too_little, _ANOTHER_BASELINE),
    Rule("wide-band", "inconclusive", lambda f: f.could_not_fail, _NO_CONTROL),
    _LOCAL_ERRORS,
)


def decide(facts: Facts) -> Decision:
    """A fail beats a doubt, and a run that meets no rule passes."""
    holding = _holding(facts)
    if failures := [rule.code for rule in holding if rule.side == "fail"]:
        return Decision("fail", tuple(sorted(dict.fromkeys(failures), key="critical".__eq__)))
    return Decision("inconclusive" if holding else "pass", tuple(rule.code for rule in holding))


def is_conclusive(facts: Facts) -> bool:
    """Whether enough trials were graded for the rate to be judged."""
    return not any(rule.test(facts) for rule in RULES[: len(_UNSOUND)])


def is_comparable(facts: Facts) -> bool:
    """Whether the rules will ask how the run stands against its baseline, which takes time to work out."""
    return not any(rule.code in _NO_CONTROL and rule is not _LOCAL_ERRORS for rule in _holding(facts))


def is_open(facts: Facts) -> bool:
    """Whether the run can be compared and nothing has failed it, so that a closer look still could."""
    return is_comparable(facts) and decide(facts).status != "fail"


def _holding(facts: Facts) -> list[Rule]:
    """The rules that hold, in order. Once one has failed the run, no further doubt is raised."""
    found: list[Rule] = []
    for rule in RULES:
        moot = any(
            one.code in rule.unless or (one.side, rule.side) == ("fail", "inconclusive") for one in found
        )
        if not moot and rule.test(facts):
            found.append(rule)
    return found
