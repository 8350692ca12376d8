"""Starts the user's programs, each in a process group of its own, and leaves none of them running."""

import asyncio
import os
import signal
import subprocess
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, Self, cast

from evalkit.core import limits
from evalkit.core.secrets import Scrubber

_KEPT_BYTES = 64_000
_SHOWN_LINES = 25

# Its input ends when evalkit does, however that comes about: `kill -9`, or a terminal that is closed.
_REAPER = """
import os, sys
groups = set()
for line in sys.stdin:
    groups ^= {int(line)}
for group in groups:
    try:
        os.killpg(group, 9)
    except OSError:
        pass
"""


def kill_group(pid: int, *, gently: bool = False) -> None:
    """End a process that was started with `start_new_session`, and all that it started."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/T", "/F", "/PID", str(pid)], capture_output=True)
    else:
        with suppress(OSError):  # none is left
            os.killpg(pid, signal.SIGTERM if gently else signal.SIGKILL)


class Child(asyncio.SubprocessProtocol):
    """A running program, and what it has written.

    asyncio's own `Process` cannot tell that a program has exited while a child of it holds its pipes.
    """

    def __init__(self, processes: "Processes", *, answers: bool) -> None:
        self.output, self._log = bytearray(), bytearray()
        self.exited, self.closed = asyncio.Event(), asyncio.Event()
        """The program itself has ended; and then, all that shared its pipes have too."""
        self.gone = asyncio.Event()
        """It has failed, or has left nothing running in the background."""
        self._processes, self._answers = processes, answers

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.SubprocessTransport, transport)
        self._processes.note(self.transport.get_pid())

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        if fd == 1 and self._answers:
            self.output += data
            if len(self.output) > limits.REPLY_BYTES:
                self.kill()
        else:
            self._log += data
            del self._log[:-_KEPT_BYTES]

    def process_exited(self) -> None:
        self.exited.set()
        if self.code:
            self.gone.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()
        self.gone.set()

    def kill(self, *, gently: bool = False) -> None:
        kill_group(self.transport.get_pid(), gently=gently)

    @property
    def code(self) -> int | None:
        return self.transport.get_returncode()

    @property
    def ending(self) -> str:
        code = self.code or 0
        return f"signal {-code}" if code < 0 else f"exit {code}"

    @property
    def last_words(self) -> str:
        said = (self._log or self.output[-_KEPT_BYTES:]).decode(errors="replace")
        lines = self._processes.scrubber.text(said).strip().splitlines()  # first, since a key may span lines
        return "\n".join(lines[-_SHOWN_LINES:])[-4000:] or "(It wrote nothing.)"


class Processes:
    """The programs of one side. Whatever still runs when the block ends is killed."""

    def __init__(self, folder: Path, environment: Mapping[str, str] | None, scrubber: Scrubber) -> None:
        self.folder, self.scrubber = folder.absolute(), scrubber
        self.environment = {**(os.environ if environment is None else environment), "PWD": str(self.folder)}
        self._groups: set[int] = set()

    def __enter__(self) -> Self:
        command = [sys.executable, "-I", "-S", "-c", _REAPER]
        self._reaper = subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True)
        return self

    def __exit__(self, *_: object) -> None:
        for pid in list(self._groups):
            kill_group(pid)
            self.note(pid)
        self._reaper.communicate()

    def note(self, pid: int) -> None:
        """A group has begun or, the second time, ended."""
        self._groups ^= {pid}
        assert self._reaper.stdin
        with suppress(OSError, ValueError):  # a run is worth more than its reaper
            self._reaper.stdin.write(b"%d\n" % pid)

    @asynccontextmanager
    async def running(self, command: str | Sequence[str], given: bytes | None = None) -> AsyncIterator[Child]:
        """Start a shell's command line, whose output is a log, or a list of words, whose output answers."""
        loop = asyncio.get_running_loop()
        where: dict[str, Any] = {"cwd": self.folder, "env": self.environment, "start_new_session": True}
        transport, child = await (
            loop.subprocess_shell(lambda: Child(self, answers=False), command, **where)
            if isinstance(command, str)
            else loop.subprocess_exec(lambda: Child(self, answers=True), *command, **where)
        )
        try:
            stdin = cast(asyncio.WriteTransport, transport.get_pipe_transport(0))
            if given is not None:  # else it stays open, since some servers stop when it ends
                stdin.write(given)
                stdin.close()
            yield child
        finally:
            child.kill()
            self.note(transport.get_pid())
            try:
                await ended(child.closed, 1)  # its last output is still in the pipes
            finally:
                transport.close()


async def ended(event: asyncio.Event, seconds: float) -> bool:
    """Whether the event came in time."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()
