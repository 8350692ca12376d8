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

GRACE_SECONDS = 5
"""Beyond `timeout`, by when a process that is not frozen has ended the call itself."""

_COULD_NOT = 3
"""The exit code. It is also the number of SIGQUIT, and on Windows `os.kill` ends a process with it."""
_SHOW_CURSOR = "\x1b[?25h"


class Watchdog:
    def __init__(self) -> None:
        self.allowed = False
        """Only the `evalkit` command sets this: a kernel or a caller's program is not ours to end."""
        self._terms: list[str] | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._lock, self._numbers = threading.Lock(), count()

    @contextmanager
    def guarding(self, timeout: float, advice: str) -> Iterator[None]:
        """Within the block, the first call that is watched starts the other process."""
        self._terms = [str(os.getpid()), str(timeout + GRACE_SECONDS), advice] if self.allowed else None
        try:
            yield
        finally:
            with self._lock:
                process, self._process, self._terms = self._process, None, None
            if process:
                process.kill()
                process.communicate()

    @contextmanager
    def watching(self, who: str, case_id: str) -> Iterator[None]:
        number = next(self._numbers)
        self._tell(number, who, case_id)
        try:
            yield
        finally:
            self._tell(number)

    def _tell(self, *news: object) -> None:
        if not self.allowed:
            return
        with self._lock, suppress(OSError):  # a run is worth more than its watchdog
            if self._terms:
                terms, self._terms = self._terms, None
                self._process = _start(terms)
            if self._process and self._process.stdin:
                self._process.stdin.write(json.dumps(news).encode() + b"\n")


WATCHDOG = Watchdog()


def _start(terms: list[str]) -> subprocess.Popen[bytes]:
    if os.name == "posix":
        # Python's own handlers need the lock. C's `_exit` does not, and exits with the signal's number.
        libc = ctypes.CDLL(None)
        libc["signal"](_COULD_NOT, libc["_exit"])
    return subprocess.Popen([sys.executable, "-I", "-S", __file__, *terms], stdin=subprocess.PIPE, bufsize=0)


def _watch(pid: int, seconds: float, advice: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # it ends with its input
    parent, lines = os.getppid(), queue.SimpleQueue[bytes]()

    def listen() -> None:
        with os.fdopen(os.dup(0), "rb") as pipe:
            for line in pipe:
                lines.put(line)
        lines.put(b"")

    threading.Thread(target=listen, daemon=True).start()
    calls: dict[int, list[str]] = {}
    silent = 0  # counted, since a clock would run on through Ctrl-Z or a laptop's sleep
    while silent < seconds and os.getppid() == parent:
        try:
            if not (line := lines.get(timeout=1)):
                return
        except queue.Empty:
            silent += bool(calls)
            continue
        number, *call = json.loads(line)
        calls, silent = {key: one for key, one in (calls | {number: call}).items() if one}, 0
    if os.getppid() == parent:
        try:
            print(_SHOW_CURSOR * sys.stderr.isatty() + _report(calls, silent, advice), file=sys.stderr)
        finally:
            os.kill(pid, _COULD_NOT)


def _report(calls: dict[int, list[str]], seconds: int, advice: str) -> str:
    cases: dict[str, list[str]] = {}
    for who, case_id in reversed(calls.values()):
        cases.setdefault(who, []).append(repr(case_id[:80]))
    running = "; ".join(f"{who}, on {', '.join(dict.fromkeys(ids))}" for who, ids in cases.items())
    return (
        f"error: Python has been frozen for {seconds} s by code that cannot be timed out, such as an `re` "
        f"pattern that backtracks. Running, newest first: {running}. Mend that code.\n{advice}"
    )


if __name__ == "__main__":
    _watch(int(sys.argv[1]), float(sys.argv[2]), sys.argv[3])
