"""A case's trials as a reader wants them: each distinct reply once, with its count and its fault marked."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from evalkit.core.cases import Case
from evalkit.core.runs import Run
from evalkit.core.trials import Reply, ToolCall, Trial
from evalkit.suite.grading import wrong_argument

_PLACEHOLDER = "\0the differing argument\0"
_ORDER = ("fail", "error", "pass")


class MarkedCall(NamedTuple):
    """A call as text, cut around the argument that differs from the expected one."""

    before: str
    marked: str = ""
    after: str = ""


@dataclass(frozen=True)
class DistinctReply:
    case: Case
    trial: Trial
    """The first that gave it."""
    times: int

    @property
    def calls(self) -> list[MarkedCall]:
        reply = self.trial.reply or Reply()
        wrong = wrong_argument(self.case, reply) if self.trial.outcome == "fail" else None
        return [
            _marked(call, wrong.difference.path if wrong and wrong.call == position else None)
            for position, call in enumerate(reply.calls)
        ]


def trials_by_case(runs: Iterable[Run]) -> dict[str, list[Trial]]:
    trials = defaultdict(list)
    for run in runs:
        for trial in run.trials:
            trials[trial.case].append(trial)
    return trials


def distinct_replies(case: Case, trials: Iterable[Trial]) -> list[DistinctReply]:
    """Failures, then errors, then passes; the commonest first."""
    alike = defaultdict(list)
    for trial in trials:
        reply = trial.reply or Reply()
        calls = json.dumps([[c.tool, c.args, c.malformed] for c in reply.calls], sort_keys=True, default=str)
        alike[trial.outcome, trial.reason, trial.detail, reply.text, calls].append(trial)
    replies = [DistinctReply(case, same[0], len(same)) for same in alike.values()]
    return sorted(replies, key=lambda reply: (_ORDER.index(reply.trial.outcome), -reply.times))


def input_text(case: Case) -> str:
    if isinstance(case.input, str):
        return case.input
    return "\n".join(map(_message_text, case.input))


def _message_text(message: dict[str, Any]) -> str:
    rest = {key: value for key, value in message.items() if key != "role"}
    plain = rest.keys() == {"content"} and isinstance(rest["content"], str)
    return f"{message.get('role', 'message')}: {rest['content'] if plain else _as_json(rest)}"


def _marked(call: ToolCall, path: Sequence[str | int] | None) -> MarkedCall:
    if call.malformed is not None:
        return MarkedCall(f"{call.tool}(", call.malformed, ")")
    if path is None:
        return MarkedCall(f"{call.tool}({_as_json(call.args) if call.args else ''})")
    emptied, value = _taken_out(call.args, path)
    before, _, after = _as_json(emptied).partition(_as_json(_PLACEHOLDER))
    return MarkedCall(f"{call.tool}({before}", _as_json(value), f"{after})")


def _taken_out(value: Any, path: Sequence[str | int]) -> tuple[Any, Any]:
    """A copy with a placeholder at `path`, and what stood there. For a missing key, its object stands in."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    if not path or path[0] not in keys:
        return _PLACEHOLDER, value
    emptied = value.copy()
    emptied[path[0]], taken = _taken_out(value[path[0]], path[1:])
    return emptied, taken


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
