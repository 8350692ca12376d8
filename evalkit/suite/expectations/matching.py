"""Searches with a regular expression in another process, since no thread can stop `re` once it backtracks."""

import atexit
import marshal
import os
import re
import subprocess
import sys
from collections import defaultdict
from contextlib import suppress
from contextvars import ContextVar

seconds_allowed: ContextVar[float] = ContextVar("seconds_allowed", default=1.0)
"""How long one search may take. At 0, any that is not sure to be quick is refused."""

# faulthandler's watchdog needs no interpreter lock, so it ends a search even where the parent has died.
_WORKER = """
import faulthandler, marshal, os, re, sys
while True:
    pattern, flags, text, seconds = marshal.load(sys.stdin.buffer)
    faulthandler.dump_traceback_later(seconds, exit=True)
    found = re.search(pattern, text, flags)
    faulthandler.cancel_dump_traceback_later()
    os.write(1, b"1" if found else b"0")
"""
_LONGEST_SECONDS = 1e6
_QUICK_STEPS = 2e7
_REPEATED_GROUP = re.compile(r"\)[*+{]|\(\?[a-zA-Z]*x")
"""Or verbose mode, in which a space could hide one."""
_OPEN_ENDED = re.compile(r"[*+]|\{\d*,|\\\d|\(\?P=")

_workers: set["subprocess.Popen[bytes]"] = set()
_idle: dict[int, list["subprocess.Popen[bytes]"]] = defaultdict(list)
"""By the id of the process that started them, since a fork must not share their pipes."""


def matches(pattern: re.Pattern[str], text: str) -> bool:
    """Whether `re.search` finds the pattern.

    Raises:
        TimeoutError: The search took more than `seconds_allowed`.
    """
    if _is_quick(pattern.pattern, len(text)):
        return pattern.search(text) is not None
    if not (seconds := min(seconds_allowed.get(), _LONGEST_SECONDS)):
        raise TimeoutError
    request = marshal.dumps((pattern.pattern, int(pattern.flags), str.__str__(text), seconds))
    worker, answer = _worker(), b""
    assert worker.stdin
    assert worker.stdout
    with suppress(OSError):
        worker.stdin.write(request)
        worker.stdin.flush()
        answer = worker.stdout.read(1)
    if not answer:
        _stop(worker)
        raise TimeoutError
    _idle[os.getpid()].append(worker)
    return answer == b"1"


def _is_quick(pattern: str, length: int) -> bool:
    """With no repeated group, each repeat tries at most every length, and each option both ways."""
    repeats, options = len(_OPEN_ENDED.findall(pattern)), pattern.count("?") + pattern.count("|")
    return not _REPEATED_GROUP.search(pattern) and (length + 1) ** (repeats + 1) * 2**options < _QUICK_STEPS


def _worker() -> "subprocess.Popen[bytes]":
    with suppress(IndexError):
        while (worker := _idle[os.getpid()].pop()).poll() is not None:  # Ctrl-C reaches them too
            _stop(worker)
        return worker
    command = [sys.executable, "-I", "-S", "-c", _WORKER]
    worker = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    _workers.add(worker)
    return worker


def _stop(worker: "subprocess.Popen[bytes]") -> None:
    _workers.discard(worker)
    with suppress(OSError), worker:
        worker.kill()


@atexit.register
def _stop_all() -> None:
    for worker in list(_workers):
        _stop(worker)
