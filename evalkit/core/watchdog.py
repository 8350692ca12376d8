"""Ends the command when the user's code freezes Python, as a backtracking `re` pattern does.

Such code keeps the interpreter lock, so no thread of this process can time it out. Another process runs
this file, hears of each call's start and end, and takes a long silence in mid-call for a freeze.
"""

import ctypes
import json
import os
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from typing import NamedTuple

GRACE_SECONDS = 5
"""Beyond `timeout`, by when a process that is not frozen has ended the call itself."""

_COULD_NOT = 3
"""The exit code. It is also the number of SIGQUIT, and on Windows `os.kill` ends a process with it."""
_SHOW_CURSOR = "\x1b[?25h"


class Watchdog:
    def __init__(self) -> None:
        self.allowed = False
        """Only the `evalkit` command sets this: a kernel or a caller's program is not ours to end."""
        self._advice: str | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._lock, self._numbers = threading.Lock(), count()

    @contextmanager
    def guarding(self, advice: str) -> Iterator[None]:
        """Within the block, the first call that is watched starts the other process."""
        self._advice = advice
        try:
            yield
        finally:
            with self._lock:
                process, self._process, self._advice = self._process, None, None
            if process:
                process.kill()
                process.communicate()

    @contextmanager
    def watching(self, who: str, case_id: str, timeout: float) -> Iterator[None]:
        number = next(self._numbers)
        self._tell(number, who, case_id, timeout + GRACE_SECONDS)
        try:
            yield
        finally:
            self._tell(number)

    def _tell(self, *news: object) -> None:
        if not self.allowed:
            return
        with self._lock, suppress(OSError):  # a run is worth more than its watchdog
            if self._advice:
                advice, self._advice = self._advice, None
                self._process = _start(advice)
            if self._process and self._process.stdin:
                self._process.stdin.write(json.dumps(news).encode() + b"\n")


WATCHDOG = Watchdog()


def _start(advice: str) -> subprocess.Popen[bytes]:
    if os.name == "posix":
        # Python's own handlers need the lock. C's `_exit` does not, and exits with the signal's number.
        libc = ctypes.CDLL(None)
        libc["signal"](_COULD_NOT, libc["_exit"])
    command = [sys.executable, "-I", "-S", __file__, str(os.getpid()), advice]
    return subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0)


class _Call(NamedTuple):
    who: str
    case_id: str
    seconds: float


def _watch(pid: int, advice: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # it ends with its input
    parent, lines = os.getppid(), queue.SimpleQueue[bytes]()

    def listen() -> None:
        with os.fdopen(os.dup(0), "rb") as pipe:
            for line in pipe:
                lines.put(line)
        lines.put(b"")

    threading.Thread(target=listen, daemon=True).start()
    calls: dict[int, _Call] = {}
    silent = 0  # counted, since a clock would run on through Ctrl-Z or a laptop's sleep
    while not calls or silent < max(call.seconds for call in calls.values()):
        try:
            if not (line := lines.get(timeout=1)):
                return
        except queue.Empty:
            silent += 1
            continue
        number, *call = json.loads(line)
        silent = 0
        if call:
            calls[number] = _Call(*call)
        else:
            calls.pop(number, None)
    if os.getppid() == parent:  # else the pid may be another's by now
        try:
            print(_SHOW_CURSOR * sys.stderr.isatty() + _report(calls, silent, advice), file=sys.stderr)
        finally:
            os.kill(pid, _COULD_NOT)


def _report(calls: dict[int, _Call], seconds: int, advice: str) -> str:
    cases: dict[str, list[str]] = {}
    for who, case_id, _ in reversed(calls.values()):
        cases.setdefault(who, []).append(repr(case_id[:80]))
    running = "; ".join(f"{who}, on {', '.join(dict.fromkeys(ids))}" for who, ids in cases.items())
    return (
        f"error: Python has been frozen for {seconds} s by code that cannot be timed out, such as an `re` "
        f"pattern that backtracks. Running, newest first: {running}. Mend that code.\n{advice}"
    )


if __name__ == "__main__":
    _watch(int(sys.argv[1]), sys.argv[2])
