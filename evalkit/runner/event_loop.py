"""An event loop that plain code drives, so that agents stay open from one round of calls to the next."""

import asyncio
import signal
import threading
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import AbstractAsyncContextManager, ExitStack, contextmanager
from typing import Self, TypeVar

from evalkit.core.errors import SetupError
from evalkit.core.threads import DaemonThreads

T = TypeVar("T")

_POLL_SECONDS = 0.2
"""On Windows, Ctrl-C does not end an endless wait."""
_CLEAN_UP_SECONDS = 3
_GRACE_SECONDS = 30
"""How long a run that has to stop waits for the replies in flight, which are paid for."""


class EventLoop(ExitStack):
    """It turns on a thread of its own, since a notebook's thread already has a loop."""

    def __enter__(self) -> Self:
        self.enter_context(_sigterm_as_interrupt())
        self._loop = loop = asyncio.new_event_loop()
        loop.set_default_executor(DaemonThreads())

        def turn() -> None:
            with asyncio.Runner(loop_factory=lambda: loop):
                loop.run_forever()

        self.callback(wait, [DaemonThreads().submit(turn)], _CLEAN_UP_SECONDS)
        self.callback(loop.call_soon_threadsafe, loop.stop)
        return self

    def run(self, work: Awaitable[T]) -> T:
        """Block until the work ends. Ctrl-C or SIGTERM cancels it, and raises KeyboardInterrupt."""
        outcome: Future[T] = Future()

        async def report() -> None:
            try:
                outcome.set_result(await work)
            except BaseException as error:
                outcome.set_exception(error)

        task = asyncio.run_coroutine_threadsafe(report(), self._loop)
        try:
            while not outcome.done():
                wait([outcome], _POLL_SECONDS)
        except BaseException:
            task.cancel()
            wait([outcome], _CLEAN_UP_SECONDS)
            raise
        return outcome.result()

    @contextmanager
    def holding(self, resource: AbstractAsyncContextManager[T]) -> Iterator[T]:
        """`async with`, for code outside the loop."""
        value = self.run(resource.__aenter__())
        try:
            yield value
        finally:
            self.run(resource.__aexit__(None, None, None))


async def work_through(waiting: deque[T], take_one: Callable[[], Awaitable[None]], width: int) -> None:
    """Empty a queue, `width` at a time. After a `SetupError` no more are begun, and the rest may end."""

    async def work() -> None:
        while waiting:
            await take_one()

    workers = [asyncio.create_task(work()) for _ in range(min(width, len(waiting)))]
    try:
        await asyncio.gather(*workers)
    except SetupError:
        waiting.clear()
        await asyncio.wait(workers, timeout=_GRACE_SECONDS)
        raise
    finally:
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*workers, return_exceptions=True)


@contextmanager
def _sigterm_as_interrupt() -> Iterator[None]:
    """CI systems cancel a job with SIGTERM. A handler that the calling program has set is left alone."""
    ours = threading.current_thread() is threading.main_thread()
    if not ours or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
