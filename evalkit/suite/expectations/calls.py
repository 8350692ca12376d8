"""Checks on the tool calls of a reply."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from evalkit.core.plaintext import count, listing
from evalkit.core.trials import Grade, Reply, ToolCall
from evalkit.suite.expectations.arguments import parse_arguments
from evalkit.suite.expectations.patterns import (
    Anything,
    Check,
    Difference,
    ExpectError,
    Fields,
    Path,
    Pattern,
    accepts,
    as_json,
    listed,
    opened,
    refuse_unknown,
    shorten,
    spell_path,
)


@dataclass(frozen=True, slots=True)
class ExpectedCall:
    tool: str
    args: Pattern

    def fits(self, call: ToolCall) -> bool:
        return call.tool == self.tool and accepts(self.args, call.args)

    def example(self) -> ToolCall:
        """One right call."""
        args = self.args.example()
        return ToolCall(self.tool, args if isinstance(args, dict) else {})

    def __str__(self) -> str:
        return f"{self.tool}({'' if str(self.args) == '{}' else self.args})"


@dataclass(frozen=True, slots=True)
class WrongArgument:
    """The first argument that keeps a reply from passing."""

    call: int
    """Its call's position in the reply."""
    difference: Difference


@dataclass(frozen=True)
class IncludesCalls(Check):
    """Each of these calls is made, whatever others there are."""

    calls: tuple[ExpectedCall, ...]
    ordered: bool

    def fault(self, reply: Reply) -> Grade | None:
        made = reply.calls
        if fault := self.wrong_tools(made):
            return fault
        early = self._out_of_order(made) if self.ordered else None
        if self.ordered and early is None:
            return None
        if wrong := first_wrong_argument(self.calls, made):
            which = f" (call {wrong.call + 1}, {_name(made[wrong.call].tool)})" if len(made) > 1 else ""
            return Grade(False, "wrong arguments", f"{wrong.difference}{which}")
        return None if early is None else Grade(False, "wrong order", early)

    def wrong_tools(self, made: Sequence[ToolCall]) -> Grade | None:
        """Whether each tool was called as often as expected, whatever its arguments."""
        if self.calls and not made:
            return Grade(False, "no tool call", f"expected {listing([call.tool for call in self.calls])}")
        wanted, called = _tools(self.calls), _tools(made)
        return _miscounted("missing call", wanted - called, wanted, called)

    def _out_of_order(self, made: Sequence[ToolCall]) -> str | None:
        left = iter(made)
        for at, expected in enumerate(self.calls):
            if not any(expected.fits(call) for call in left):
                return f"{shorten(str(expected))} should follow {shorten(str(self.calls[at - 1]))}"
        return None

    def __str__(self) -> str:
        return f"among its calls{', in this order' * self.ordered}: {', '.join(map(str, self.calls))}"


class ExactCalls(IncludesCalls):
    """These calls are made, and none besides."""

    def wrong_tools(self, made: Sequence[ToolCall]) -> Grade | None:
        names = [call.tool for call in self.calls]
        if sorted(names) == sorted(call.tool for call in made):
            return None
        wanted, called = _tools(self.calls), _tools(made)
        if strays := [name for name in called if name not in wanted]:
            return called_instead(strays[0], listing(names) or "no call")
        return super().wrong_tools(made) or _miscounted("extra call", called - wanted, wanted, called)

    def _out_of_order(self, made: Sequence[ToolCall]) -> str | None:
        early = next(
            (at for at, fits in enumerate(map(ExpectedCall.fits, self.calls, made)) if not fits), None
        )
        return None if early is None else f"call {early + 1} should be {shorten(str(self.calls[early]))}"

    def __str__(self) -> str:
        """Only a note, since a description shows these calls apart."""
        if len(self.calls) < 2:
            return "" if self.calls else "no tool call"
        return "in this order" if self.ordered else "in any order"


@dataclass(frozen=True)
class NeverCalls(Check):
    call: ExpectedCall

    def fault(self, reply: Reply) -> Grade | None:
        if (made := next(filter(self.call.fits, reply.calls), None)) is None:
            return None
        return called_instead(made.tool, f"{shorten(str(self))}, got {shorten(as_json(made.args))}")

    def __str__(self) -> str:
        return f"no call of {self.call.tool if self.call.args == Anything() else self.call}"


@dataclass(frozen=True)
class MaxCalls(Check):
    most: int

    def fault(self, reply: Reply) -> Grade | None:
        made = len(reply.calls)
        return Grade(False, "too many calls", f"expected {self}, got {made:,}") if made > self.most else None

    def __str__(self) -> str:
        return f"at most {count(self.most, 'call')}"


def parse_exact_calls(expect: dict[str, Any], key: str) -> list[Check]:
    if "tool" in expect and "calls" in expect:
        raise ExpectError("'expect' has both 'tool' and 'calls'. List every call under 'calls'.")
    if key == "tool":
        return [ExactCalls((_call(expect, ("expect",), Fields({})),), ordered=False)]
    if not isinstance(calls := expect[key], list) or not all(isinstance(call, dict) for call in calls):
        raise ExpectError(
            '\'expect.calls\' should be a list of {"tool": ..., "args": ...}, or [] for no call.'
        )
    return [ExactCalls(_calls(calls, key, Fields({})), expect.get("ordered", False))]


def parse_includes_calls(expect: dict[str, Any], key: str) -> list[Check]:
    return [IncludesCalls(_named_calls(expect[key], key), expect.get("ordered", False))]


def parse_never_calls(expect: dict[str, Any], key: str) -> list[Check]:
    """A further argument does not make a forbidden call right."""
    return [NeverCalls(ExpectedCall(call.tool, opened(call.args))) for call in _named_calls(expect[key], key)]


def parse_max_calls(expect: dict[str, Any], key: str) -> list[Check]:
    if type(most := expect[key]) is not int or most < 0:
        raise ExpectError(
            f"'expect.{key}' is {shorten(as_json(most), 60)}, but should be a whole number from 0 up."
        )
    return [MaxCalls(most)]


def _named_calls(raw: object, key: str) -> tuple[ExpectedCall, ...]:
    """A tool's name alone, or a call without `args`, stands for a call with any arguments."""
    if not (calls := listed(raw)):
        raise ExpectError(f"'expect.{key}' is empty, so every reply would pass. Name a tool, or remove it.")
    return _calls([call if isinstance(call, dict) else {"tool": call} for call in calls], key, Anything())


def _calls(calls: list[dict[str, Any]], key: str, no_args: Pattern) -> tuple[ExpectedCall, ...]:
    for position, call in enumerate(calls):
        refuse_unknown(call, ("tool", "args"), ("expect", key, position))
    return tuple(_call(call, ("expect", key, position), no_args) for position, call in enumerate(calls))


def _call(raw: dict[str, Any], path: Path, no_args: Pattern) -> ExpectedCall:
    if not isinstance(tool := raw.get("tool"), str) or not tool.strip():
        cure = 'Where no call is right, expect {"calls": []}.'
        raise ExpectError(f"'{spell_path((*path, 'tool'))}' should be a tool's name. {cure}")
    args = raw.get("args")
    return ExpectedCall(tool.strip(), no_args if args is None else parse_arguments(args, (*path, "args")))


def _tools(calls: Sequence[ExpectedCall | ToolCall]) -> Counter[str]:
    return Counter(call.tool for call in calls)


def _miscounted(reason: str, tools: Counter[str], wanted: Counter[str], called: Counter[str]) -> Grade | None:
    if (tool := next(iter(tools), None)) is None:
        return None
    return Grade(
        False, reason, f"expected {count(wanted[tool], 'call')} of {_name(tool)}, got {called[tool]:,}"
    )


def called_instead(tool: str, expected: str) -> Grade:
    return Grade(False, f"called {_name(tool)}", f"expected {expected}")


def first_wrong_argument(expected: Sequence[ExpectedCall], made: Sequence[ToolCall]) -> WrongArgument | None:
    """For calls of the right tools: pair off all that fit, then hold one that is left against its nearest."""
    pairs = largest_matching([[at for at, call in enumerate(made) if one.fits(call)] for one in expected])
    unmet = next((at for at in range(len(expected)) if at not in pairs), None)
    if unmet is None:
        return None
    spare = sorted(set(range(len(made))) - set(pairs.values()))
    differences = {
        at: list(expected[unmet].args.differences(made[at].args))
        for at in spare
        if made[at].tool == expected[unmet].tool
    }
    nearest = min(differences, key=lambda at: len(differences[at]))
    return WrongArgument(nearest, differences[nearest][0])


def _name(tool: str) -> str:
    return shorten(tool, 80) or '""'


def largest_matching(candidates: Sequence[Sequence[int]]) -> dict[int, int]:
    """Give as many seekers as possible one of their candidates each. Returns seeker: candidate."""
    firsts = {seeker: own[0] for seeker, own in enumerate(candidates) if own}
    if len(set(firsts.values())) == len(firsts):  # as is usual, which spares a run scipy's slow import
        return firsts
    from scipy.optimize import linear_sum_assignment

    wanted = range(max(max(own, default=0) for own in candidates) + 1)
    fits = [[one in own for one in wanted] for own in map(set, candidates)]
    seekers, given = (side.tolist() for side in linear_sum_assignment(fits, maximize=True))
    return {seeker: one for seeker, one in zip(seekers, given, strict=True) if fits[seeker][one]}
