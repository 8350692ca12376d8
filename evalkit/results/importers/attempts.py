"""What every importer makes of a file: attempts, with their marks, their faults and their billed tokens."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from evalkit.core.cases import Case
from evalkit.core.cells import Result
from evalkit.core.faults import Misbehaved, reason_of, sort_logged
from evalkit.core.plaintext import one_line
from evalkit.core.trials import Reply, ToolCall, billed_tokens

GRADER_ERROR = "grader error"
OVERALL = "score"
"""The name of a tool's own score for the whole attempt."""

_SEARCHED = 20_000
_RAISED = re.compile(r"^((?:\w{1,80}\.){0,12}\w{1,80}(?:Error|Exception|Timeout)): (.*)", re.MULTILINE)
_ERROR_BODY = re.compile(r"""["']error["']: ?\{\s*["']code["']: ?([45]\d\d)\b""")
_A_CHECKS_WORDS = re.compile(r"[^:\n]{0,60}\b(assert|expect(s|ed)?\b|should\b|must\b)", re.IGNORECASE)
"""`Expected 200, got status 503` is a failed check, and no outage."""


class Ending(NamedTuple):
    """How an attempt ended. A result of None leaves it with scores alone."""

    result: Result | None
    reason: str = ""
    detail: str = ""


class Mark(NamedTuple):
    """One scorer's word on one attempt."""

    value: object
    """A number or a word. None, or any other blank, where the scorer gave no grade."""
    reason: str = ""
    explanation: str = ""


@dataclass(slots=True)
class Attempt:
    """One trial as a tool logged it."""

    case: Case
    marks: dict[str, Mark]
    verdict: Ending | None = None
    """The tool's own pass or fail, where the tool gives verdicts."""
    fault: Ending | None = None
    """What kept it from being graded, which stands whatever scorer is read."""
    reply: Reply | None = None
    latency: float | None = None
    short_ids: tuple[str, ...] = ()
    """Plainer ids for its case, best first, which other cases may turn out to share."""


def with_short_ids(attempts: list[Attempt]) -> list[Attempt]:
    """Each case takes the first of its short ids that no other has."""
    shorter = {attempt.case.id: attempt.short_ids for attempt in attempts}
    uses = Counter(name for names in shorter.values() for name in names)
    ids = {long: next((name for name in shorter[long] if name and uses[name] == 1), long) for long in shorter}
    return [replace(attempt, case=replace(attempt.case, id=ids[attempt.case.id])) for attempt in attempts]


def kind_in(metadata: Mapping[str, object]) -> str:
    kinds = (metadata.get(key) for key in ("kind", "category"))
    return next((one_line(kind, 80) for kind in kinds if isinstance(kind, str)), "")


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


def calls_among(calls: Iterable[Any], name: str, *arguments: str) -> tuple[ToolCall, ...]:
    """Tool calls out of names, or of objects with these keys. Arguments are an object, or its JSON."""
    made = []
    for call in (one if isinstance(one, dict) else {name: one} for one in calls):
        given: Any = next(filter(None, map(call.get, arguments)), {})
        args = given
        with suppress(TypeError, ValueError, RecursionError):
            args = json.loads(given, parse_constant=lambda _: None)
        tool = str(call.get(name))
        made.append(ToolCall(tool, args) if isinstance(args, dict) else ToolCall(tool, malformed=str(given)))
    return tuple(made)


def billed(text: str, usage: Mapping[str, float | None], **others: Any) -> Reply:
    """A reply with the `cost` in `usage`, and every token that it shows to have been billed."""
    return Reply(text, cost=usage.get("cost"), **billed_tokens(usage), **others)
