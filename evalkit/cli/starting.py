"""The command `init`."""

from pathlib import Path
from typing import Annotated

import typer

from evalkit.cli.output import say


def init(folder: Annotated[Path, typer.Argument(metavar="[DIR]", show_default=False)] = Path()) -> None:
    """Start a project with an example suite. No existing file is changed."""
    from evalkit.api import starting

    started = starting.init(folder)
    for path in started.written:
        say(f"wrote {path}")
    for path in started.kept:
        say(f"kept  {path}")
    for note in started.notes:
        say(note)
    say("Next: evalkit baseline --runs 10, then evalkit check.")
