"""Pairs expected calls with the calls that were made, one to one.

scipy has this algorithm, but takes longer to import than a small run takes to finish.
"""

from collections import deque
from collections.abc import Sequence


def largest_matching(candidates: Sequence[Sequence[int]]) -> dict[int, int]:
    """Give as many seekers as possible one of their candidates each. Returns seeker: candidate."""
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
