"""The `evalkit` command. Exits 1 and 2 are verdicts, so every other ending is steered to 3 or 130."""

import gc
import io
import logging
import os
import sys
import threading
from collections.abc import Sequence

from evalkit.cli.output import LogHandler, say
from evalkit.core.errors import EvalkitError

COULD_NOT = 3
INTERRUPTED = 130
EXIT_WAIT_SECONDS = 3


def main() -> int:
    """The entry point of the process."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)  # no encoding costs a verdict
    gc.set_threshold(50_000)  # modules and records live to the end, so frequent collections find nothing
    code = execute(sys.argv[1:])
    gc.freeze()  # nor would the last one
    # Python would wait for ever for a thread that a hung agent started.
    deadline = threading.Timer(EXIT_WAIT_SECONDS, os._exit, [code])
    deadline.daemon = True
    deadline.start()
    return code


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
        say(f"error: {error}", to_stderr=True)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        say(
            f"error: {where}{error.strerror or error}. Check the path, its rights and the disk.",
            to_stderr=True,
        )
    except (Exception, SystemExit) as error:
        if os.environ.get("EVALKIT_DEBUG"):
            import traceback

            say(traceback.format_exc(), to_stderr=True)
        say(
            f"error: a bug in evalkit ({type(error).__name__}: {error}). "
            "Please report it, with the traceback that EVALKIT_DEBUG=1 prints.",
            to_stderr=True,
        )
    finally:
        log.removeHandler(handler)
    return COULD_NOT
