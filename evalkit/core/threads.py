"""Runs code that may never return, and event loops, on threads of their own."""

import asyncio
import ctypes
import inspect
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

from evalkit.core.watchdog import WATCHDOG

T = TypeVar("T")

_PROBE_SECONDS = 1.0


class Abandoned(BaseException):
    """Raised inside an agent that has run out of time. `except Exception` does not catch it."""


class DaemonThreads(ThreadPoolExecutor):
    """A thread for each call, which Python does not wait for at exit, as it would for a pool's."""

    def submit(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        return _start(lambda: function(*args, **kwargs))[1]


@dataclass(frozen=True, slots=True)
class Raised:
    """The user's exception, carried as a value: its `TimeoutError` is not ours, nor its `SystemExit`."""

    error: BaseException


def call_user(function: Callable[[], Any], seconds: float, case_id: str, who: str) -> object:
    """What an agent or a grader returns, plain or async, or else what it `Raised`. It blocks.

    Raises:
        TimeoutError: It ran out of time, and was abandoned.
    """

    def start() -> Any:
        try:
            return function()
        except BaseException as error:
            return Raised(error)

    async def finish() -> object:
        try:
            return await (begun.pop() if begun else function())
        except BaseException as error:
            return Raised(error)

    began = time.monotonic()
    with WATCHDOG.watching(who, case_id, seconds):
        answer = _call_within(start, seconds)
        if inspect.isawaitable(answer):
            begun = [answer]
            answer = _await_within(finish, seconds - (time.monotonic() - began), case_id)
    if isinstance(answer, Raised) and isinstance(answer.error, Abandoned):
        raise TimeoutError
    return answer


def _call_within(function: Callable[[], T], seconds: float) -> T:
    """Call a function, or abandon it and raise `TimeoutError`."""
    thread, future = _start(function)
    if not wait([future], seconds).done:
        _interrupt(thread)
        raise TimeoutError
    return future.result()


def _await_within(start: Callable[[], Coroutine[Any, Any, T]], seconds: float, case_id: str) -> T:
    """As `_call_within`, for a coroutine. It starts afresh if another case froze the loop meanwhile."""

    async def named() -> T:
        if task := asyncio.current_task():
            task.set_name(case_id)
        return await start()

    while True:
        host = _AgentLoop.for_case(case_id)
        future = asyncio.run_coroutine_threadsafe(named(), host.loop)
        if wait([future], seconds).done:
            return future.result()
        future.cancel()
        culprit = host.frozen_by()
        if culprit == case_id:
            _interrupt(host.thread)
        if culprit in (None, case_id):
            raise TimeoutError


class _AgentLoop:
    """The event loop of async agents. It is not the runner's, which an agent could freeze.

    One loop serves every run of the process, since a client made at import keeps connections bound to it.
    """

    _lock = threading.Lock()
    _loops: ClassVar[dict[str | None, "_AgentLoop"]] = {}
    """The shared loop under None, and one apart for each case that has frozen a loop."""

    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self.loop.set_default_executor(DaemonThreads())
        self.thread, _ = _start(self.loop.run_forever)
        self._culprit: str | None = None

    @classmethod
    def for_case(cls, case_id: str) -> "_AgentLoop":
        with cls._lock:
            key = case_id if case_id in cls._loops else None
            host = cls._loops.get(key)
            if host is None or host._culprit is not None or not host.thread.is_alive():
                host = cls._loops[key] = cls()
            return host

    def frozen_by(self) -> str | None:
        """The case that keeps this loop from turning, if one does. The loop then takes no more work."""
        turned = threading.Event()
        self.loop.call_soon_threadsafe(turned.set)
        if self._culprit is None and not turned.wait(_PROBE_SECONDS):
            with self._lock:
                if self._culprit is None and (task := asyncio.current_task(self.loop)):
                    self._culprit = task.get_name()
                    self._loops[self._culprit] = self
        return self._culprit


def _start(function: Callable[[], T]) -> tuple[threading.Thread, Future[T]]:
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            if not future.done():
                future.set_exception(error)

    thread = threading.Thread(target=work, daemon=True, name="evalkit")
    thread.start()
    return thread, future


def _interrupt(thread: threading.Thread) -> None:
    """Stop a loop at its next line of Python. Left running, it would go on spending CPU time and money."""
    if thread.ident is not None and thread.is_alive():
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident), ctypes.py_object(Abandoned))
