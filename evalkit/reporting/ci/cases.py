"""Which cases an output lists first, and how many it has room for."""

from collections.abc import Iterable, Iterator

from evalkit.records import CaseResult, Verdict


def blamed(verdict: Verdict) -> set[str]:
    """The cases that a failed verdict points at. Any other verdict blames none."""
    by_reason: dict[str, Iterable[CaseResult]] = {
        "critical": verdict.failed_critical,
        "collapsed": (result for result in verdict.cases if result.collapsed),
        "evidence": verdict.evidence.cases if verdict.evidence else (),
        "band": verdict.drops,
        "floor": verdict.drops,
    }
    return {result.case for reason in verdict.reasons for result in by_reason.get(reason, ())}


def worst_first(verdict: Verdict) -> list[CaseResult]:
    """The blamed cases, then the others that missed, each by how far it dropped."""
    at_fault = blamed(verdict)
    return sorted(
        verdict.cases,
        key=lambda r: (r.case not in at_fault, r.meets_pass_share, -round(r.drop or 0, 9), r.rate or 0),
    )


def marks(result: CaseResult) -> list[str]:
    return [mark for mark in ("critical", "collapsed", "flaky", "unstable", "new") if getattr(result, mark)]


def as_many_as_fit(lines: Iterable[str], room: int) -> Iterator[str]:
    """The first lines, up to `room` bytes with their line ends."""
    for line in lines:
        room -= len(line.encode()) + 1
        if room < 0:
            return
        yield line
