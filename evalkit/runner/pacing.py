"""Makes a call until it is answered or its retries run out, at a pace that the server allows."""

import asyncio
import logging
import math
import random
import time
from collections.abc import Awaitable, Callable
from itertools import count
from typing import Generic, NamedTuple, TypeVar

from evalkit.core.errors import ProviderError, SetupError
from evalkit.core.faults import Misbehaved
from evalkit.core.plaintext import one_line
from evalkit.core.secrets import Scrubber

T = TypeVar("T")
log = logging.getLogger(__name__)

LONGEST_WAIT = 120.0
"""A server that asks for a longer wait ends the trial as an error."""
FIRST_BACKOFF = 0.5
LONGEST_BACKOFF = 8.0
PATIENCE = 75.0
"""Seconds of nothing but 429s that make an outage. Providers count their limits by the minute."""
OUTAGE_AFTER = 10
"""Errors in a row, with no answer between, that make a total outage."""

_SPARE_ATTEMPTS = 20
_QUIET_BETWEEN_NOTICES = 10.0


class Called(NamedTuple, Generic[T]):
    outcome: T | Misbehaved | ProviderError
    attempts: int
    latency: float | None
    """Seconds taken by the last attempt."""


class Caller:
    """The calls to one model, which share its limits.

    Args:
        scripted: The stub's outages are asked for: they are neither waited out nor given up on.
    """

    def __init__(self, *, concurrency: int, retries: int, scrubber: Scrubber, scripted: bool = False) -> None:
        self.errors_in_a_row = 0
        self._throttle = Throttle(concurrency)
        self._retries, self._scrubber, self._scripted = retries, scrubber, scripted
        self._told_at, self._told_wait, self._untold_waits = -math.inf, 0.0, 0

    @property
    def down(self) -> bool:
        """Whether the provider seems to be wholly out."""
        return not self._scripted and (self.errors_in_a_row >= OUTAGE_AFTER or self._throttle.exhausted)

    async def call(self, start: Callable[[], Awaitable[T]]) -> Called[T]:
        """Start a call, and again after each `ProviderError` while retries last.

        Raises:
            SetupError: A fault that no retry cures.
        """
        answers_before, strikes = None, 0
        for attempt in count(1):
            async with self._throttle:
                began = time.perf_counter()
                outcome = await self._attempt(start)
                latency = None if self._scripted else round(time.perf_counter() - began, 4)
                wait = self._pace(outcome, attempt)
            if not isinstance(outcome, ProviderError):
                break
            # A 429 among others' answers comes of our own pace, and should not cost the run a trial.
            crowded_out = outcome.status == 429 and answers_before not in (None, self._throttle.answers)
            strikes = 0 if crowded_out else strikes + 1
            spent = strikes > self._retries or attempt > self._retries + _SPARE_ATTEMPTS
            if wait is None or spent or self.down:
                self.errors_in_a_row += 1
                break
            answers_before = self._throttle.answers
            self._tell_of(wait, outcome)
            await asyncio.sleep(0 if outcome.status == 429 else wait)  # the throttle holds a 429's pause
        return Called(outcome, attempt, latency)

    def describe(self, error: ProviderError) -> str:
        """An error's detail, fit to save."""
        message = self._scrubber.message(str(error))
        if error.retry_after and error.retry_after > LONGEST_WAIT:
            return f"{message} (Retry-After is {error.retry_after:g} s, and the limit {LONGEST_WAIT:g} s)"
        return message

    async def _attempt(self, start: Callable[[], Awaitable[T]]) -> T | Misbehaved | ProviderError:
        try:
            return await start()
        except (Misbehaved, ProviderError) as fault:
            return fault
        except SetupError as error:
            self._scrubber.read_environment()
            raise SetupError(self._scrubber.message(str(error), 1200)) from None

    def _pace(self, outcome: object, attempt: int) -> float | None:
        """Tell the throttle how an attempt went. Returns the wait before another, if another may help."""
        if not isinstance(outcome, ProviderError):
            self.errors_in_a_row = 0
            self._throttle.answered()
            return None
        if self._scripted or (outcome.retry_after or 0) > LONGEST_WAIT:
            return None
        if outcome.status == 429:
            return self._throttle.limited(outcome.retry_after, attempt)
        return backoff(attempt) if outcome.retry_after is None else outcome.retry_after

    def _tell_of(self, wait: float, error: ProviderError) -> None:
        """Unless a wait much like it was just told of."""
        now = time.monotonic()
        if now - self._told_at < _QUIET_BETWEEN_NOTICES and wait <= max(1.0, 1.5 * self._told_wait):
            self._untold_waits += 1
            return
        others = f" ({self._untold_waits:,} more since the last notice)" if self._untold_waits else ""
        log.warning(
            "Waiting %g s to retry%s: %s", round(wait, 1), others, one_line(self.describe(error), 160)
        )
        self._told_at, self._told_wait, self._untold_waits = now, wait, 0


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
        self._line, self._freed = asyncio.Lock(), asyncio.Event()
        """Whoever holds the lock is the first in line."""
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
        async with self._line:
            while (pause := self._paused_until - time.monotonic()) > 0 or self._in_flight >= self.width:
                self._freed.clear()
                await (asyncio.sleep(pause) if pause > 0 else self._freed.wait())
            self._in_flight += 1

    async def __aexit__(self, *_: object) -> None:
        self._in_flight -= 1
        self._freed.set()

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
        return self._paused_until - now
