"""The `evalkit` command. Exits 1 and 2 are verdicts, so every other ending is steered to 3 or 130."""

import ctypes
import gc
import logging
import os
import sys
import threading
import traceback
from collections.abc import Sequence

from evalkit.cli.output import LogHandler, prepare_streams, say
from evalkit.core.errors import EvalkitError
from evalkit.core.watchdog import WATCHDOG

COULD_NOT = 3
INTERRUPTED = 130
EXIT_WAIT_SECONDS = 3


def main() -> int:
    """The entry point of the process."""
    _end_with(COULD_NOT)
    WATCHDOG.allowed = True
    prepare_streams()
    gc.set_threshold(200_000)  # modules and records live to the end, so frequent collections find nothing
    code = execute(sys.argv[1:])
    gc.freeze()  # nor would the last one
    # Python would wait for ever for a thread that a hung agent started.
    deadline = threading.Timer(EXIT_WAIT_SECONDS, os._exit, [code])
    deadline.daemon = True
    deadline.start()
    _end_with(code)
    return code


def _end_with(code: int) -> None:
    """Make this the process's exit code, whoever calls C's `exit`. The newest call wins.

    numpy's BLAS calls `exit(1)` when memory runs out, which would read as a failed verdict.
    """
    if os.name == "posix":
        libc = ctypes.CDLL(None)
        libc["__cxa_atexit"](libc["_exit"], ctypes.c_void_p(code), None)


def execute(args: Sequence[str]) -> int:
    """Run a command, and return its exit code."""
    log, handler = logging.getLogger("evalkit"), LogHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        from evalkit.cli.app import dispatch

        return dispatch(list(args))
    except KeyboardInterrupt:
        return INTERRUPTED
    except EvalkitError as error:
        problem = str(error)
    except MemoryError:
        problem = "memory ran out. Give this job more, or split its input."
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        problem = f"{where}{error.strerror or error}. Check the path, its rights and the disk."
    except (Exception, SystemExit) as error:
        if os.environ.get("EVALKIT_DEBUG"):
            say(traceback.format_exc(), to_stderr=True)
        cure = "Please report it, with the traceback that EVALKIT_DEBUG=1 prints."
        problem = f"a bug in evalkit ({type(error).__name__}: {error}). {cure}"
    finally:
        log.removeHandler(handler)
    say(f"error: {problem}", to_stderr=True)
    return COULD_NOT
