"""Grades a reply's tool calls against the expected ones."""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass

from evalkit.core.plaintext import count, listing
from evalkit.core.trials import PASS, Grade, ToolCall
from evalkit.suite.expectations.forms import ExpectedCall
from evalkit.suite.expectations.patterns import Difference, accepts, shorten


@dataclass(frozen=True, slots=True)
class WrongArgument:
    """The first argument that keeps a reply from passing."""

    call: int
    """Its call's position in the reply."""
    difference: Difference


def grade_calls(expected: Sequence[ExpectedCall], made: Sequence[ToolCall], *, ordered: bool) -> Grade:
    """A pass is exactly the expected calls: none missing, and none besides."""
    if not (grade := grade_tools(expected, made)).passed:
        return grade
    if ordered and all(map(_fits, expected, made)):
        return PASS
    if wrong := first_wrong_argument(expected, made):
        which = f" (call {wrong.call + 1}, {_name(made[wrong.call].tool)})" if len(made) > 1 else ""
        return Grade(False, "wrong arguments", f"{wrong.difference}{which}")
    if not ordered:
        return PASS
    early = list(map(_fits, expected, made)).index(False)
    return Grade(False, "wrong order", f"call {early + 1} should be {shorten(str(expected[early]))}")


def grade_tools(expected: Sequence[ExpectedCall], made: Sequence[ToolCall]) -> Grade:
    """Whether each tool was called as often as expected, whatever its arguments."""
    wanted_names, names = [call.tool for call in expected], [call.tool for call in made]
    if sorted(wanted_names) == sorted(names):
        return PASS
    if not made:
        return Grade(False, "no tool call", f"expected {listing(wanted_names)}")
    wanted, called = Counter(wanted_names), Counter(names)
    if strays := [name for name in called if name not in wanted]:
        return called_instead(strays[0], listing(wanted_names) or "no call")
    reason, tools = ("missing call", wanted - called) if wanted - called else ("extra call", called - wanted)
    tool = next(iter(tools))
    return Grade(
        False, reason, f"expected {count(wanted[tool], 'call')} of {_name(tool)}, got {called[tool]:,}"
    )


def called_instead(tool: str, expected: str) -> Grade:
    return Grade(False, f"called {_name(tool)}", f"expected {expected}")


def first_wrong_argument(expected: Sequence[ExpectedCall], made: Sequence[ToolCall]) -> WrongArgument | None:
    """For calls of the right tools: pair off all that fit, then hold one that is left against its nearest."""
    pairs = largest_matching([[at for at, call in enumerate(made) if _fits(one, call)] for one in expected])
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


def _fits(expected: ExpectedCall, call: ToolCall) -> bool:
    return call.tool == expected.tool and accepts(expected.args, call.args)


def _name(tool: str) -> str:
    return shorten(tool, 80) or '""'


def largest_matching(candidates: Sequence[Sequence[int]]) -> dict[int, int]:
    """Give as many seekers as possible one of their candidates each. Returns seeker: candidate.

    scipy has this algorithm, but takes longer to import than a small run takes to finish.
    """
    taken: dict[int, int] = {}
    holder: dict[int, int] = {}
    for seeker in range(len(candidates)):
        # Each seeker on the chain moves on to the next candidate, which frees the one that it held.
        for mover, candidate in _chain_to_a_free_candidate(seeker, candidates, taken, holder):
            taken[mover], holder[candidate] = candidate, mover
    return taken


def _chain_to_a_free_candidate(
    start: int, candidates: Sequence[Sequence[int]], taken: dict[int, int], holder: dict[int, int]
) -> list[tuple[int, int]]:
    reached_by: dict[int, int] = {}
    queue = deque([start])
    while queue:
        seeker = queue.popleft()
        for candidate in candidates[seeker]:
            if candidate in reached_by:
                continue
            reached_by[candidate] = seeker
            if candidate in holder:
                queue.append(holder[candidate])
                continue
            chain = [(seeker, candidate)]
            while (mover := chain[-1][0]) != start:
                chain.append((reached_by[taken[mover]], taken[mover]))
            return chain
    return []
