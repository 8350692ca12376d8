"""Runs the runner's event loop on a thread of its own, so that it works the same inside Jupyter's."""

import asyncio
import signal
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from evalkit.providers.threads import DaemonThreads

T = TypeVar("T")

_POLL_SECONDS = 0.2
"""On Windows, Ctrl-C does not end an endless wait."""
_CLEAN_UP_SECONDS = 3


def run_to_end(start: Callable[[], Coroutine[Any, Any, T]]) -> T:
    """Block until the coroutine ends. Ctrl-C or SIGTERM cancels it, and raises KeyboardInterrupt."""
    loop = asyncio.new_event_loop()
    loop.set_default_executor(DaemonThreads())
    task = loop.create_task(start())

    def turn() -> T:
        with asyncio.Runner(loop_factory=lambda: loop):
            return loop.run_until_complete(task)

    with _sigterm_as_interrupt():
        outcome = DaemonThreads().submit(turn)
        try:
            while not outcome.done():
                wait([outcome], _POLL_SECONDS)
        except BaseException:
            with suppress(RuntimeError):  # the loop has just closed
                loop.call_soon_threadsafe(task.cancel)
            wait([outcome], _CLEAN_UP_SECONDS)
            raise
    return outcome.result()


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
