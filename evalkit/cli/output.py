"""The only ways that a command prints, so that users' and models' text is always made inert."""

import io
import json
import logging
import os
import re
import sys
from contextlib import suppress
from typing import Any, TextIO

from evalkit.core.plaintext import inert


def prepare_streams() -> None:
    """No encoding may cost a verdict, and nor may a standard error that is full or closed."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    # With none, the null device also takes its descriptor, which a run file would otherwise get.
    raw = _Lossy(sys.stderr.fileno(), "w", closefd=False) if sys.stderr else _Lossy(os.devnull, "w")
    sys.stderr = io.TextIOWrapper(raw, errors="backslashreplace", write_through=True)


class _Lossy(io.FileIO):
    def write(self, data: Any, /) -> int:
        with suppress(OSError):
            return super().write(data)
        return len(data)


def say(text: str = "", *, to_stderr: bool = False) -> None:
    _print(inert(text), sys.stderr if to_stderr else sys.stdout)


def emit(value: dict[str, Any]) -> None:
    """Print one JSON object on one line. It is ASCII, and holds nothing that a CI runner would obey."""
    line = json.dumps(value, allow_nan=False, default=str)
    _print(re.sub(r"(?<=#)#(?=\w*\[)", r"\\u0023", line), sys.stdout)


class LogHandler(logging.Handler):
    """Prints the library's warnings and progress on standard error."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        say(prefix + record.getMessage(), to_stderr=True)


def _print(text: str, stream: TextIO) -> None:
    try:
        print(text, file=stream, flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # or the last flush fails too
        # A reader such as `head` has left. The work and its exit code still matter.
        if not isinstance(error, BrokenPipeError):
            raise
