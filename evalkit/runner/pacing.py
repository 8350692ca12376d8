"""How long to wait after a fault: for one trial, and under a rate limit for the whole run."""

import asyncio
import random
import time
from collections import deque

LONGEST_WAIT = 120.0
"""A server that asks for a longer wait ends the trial as an error."""
FIRST_BACKOFF = 0.5
LONGEST_BACKOFF = 8.0
PATIENCE = 75.0
"""Seconds of nothing but 429s that make an outage. Providers count their limits by the minute."""


def backoff(failures: int) -> float:
    """Doubling, and jittered so that trials which failed together do not come back together."""
    return min(FIRST_BACKOFF * 2.0 ** min(failures - 1, 10), LONGEST_BACKOFF) * random.uniform(0.75, 1)


class Throttle:
    """Each 429 pauses every request and takes one off the number in flight; answers slowly win it back.

    Until the first answer, 429s may as well be an outage, so they do not narrow the run: it would only
    take longer to find that out.
    """

    def __init__(self, concurrency: int) -> None:
        self.answers = 0
        self._most = concurrency
        self._width = float(concurrency)
        self._in_flight = 0
        self._line: deque[asyncio.Future[None]] = deque()
        self._paused_until = 0.0
        self._limited_since: float | None = None
        self._fruitless_pauses = 0

    @property
    def width(self) -> int:
        return int(self._width) if self.answers else self._most

    @property
    def exhausted(self) -> bool:
        return self._limited_since is not None and time.monotonic() - self._limited_since > PATIENCE

    async def __aenter__(self) -> None:
        if not self._line and self._has_room():
            self._in_flight += 1
        else:
            self._line.append(turn := asyncio.get_running_loop().create_future())
            await turn

    async def __aexit__(self, *_: object) -> None:
        self._in_flight -= 1
        self._admit()

    def answered(self) -> None:
        self.answers += 1
        self._limited_since, self._fruitless_pauses = None, 0
        self._width = min(self._most, self._width + 1 / self._width)

    def limited(self, asked: float | None, failures: int) -> float:
        """Slow down for a 429, and return the seconds until requests go out again."""
        now = time.monotonic()
        self._width = max(1, self._width - 1)
        self._limited_since = self._limited_since or now
        if now >= self._paused_until:
            self._fruitless_pauses += 1
        elif asked is None:
            return self._paused_until - now
        pause = backoff(self._fruitless_pauses if self.answers else failures) if asked is None else asked
        self._paused_until = max(self._paused_until, now + pause)
        self._wake_after_pause()
        return self._paused_until - now

    def _wake_after_pause(self) -> None:
        if (left := self._paused_until - time.monotonic()) > 0:
            asyncio.get_running_loop().call_later(left, self._wake_after_pause)
        else:
            self._admit()

    def _has_room(self) -> bool:
        return self._in_flight < self.width and time.monotonic() >= self._paused_until

    def _admit(self) -> None:
        while self._line and self._has_room():
            if not (turn := self._line.popleft()).cancelled():
                self._in_flight += 1
                turn.set_result(None)
