"""The command `init`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from evalkit.cli.options import ConfigFile
from evalkit.cli.output import say


def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", show_default=False)] = Path(),
    github: Annotated[bool, typer.Option("--github", help="Also write a GitHub workflow.")] = False,
    source: Annotated[
        str | None,
        typer.Option(
            "--source",
            metavar="SPEC",
            help="Where the workflow installs evalkit from. Default: as this copy was.",
        ),
    ] = None,
    method: Annotated[
        Literal["band", "evidence"] | None,
        typer.Option(metavar="band|evidence", help="How the workflow reads the history."),
    ] = None,
    blame: Annotated[
        bool, typer.Option("--blame", help="Have the workflow name the edit that made a check fail.")
    ] = False,
    secret: Annotated[
        list[str] | None,
        typer.Option(
            "--secret", metavar="NAME", help="A further secret that the agent needs. May be repeated."
        ),
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Start a project, or add a GitHub workflow to one.

    A folder without a config gets one for its package.json or go.mod, or else the example suite. No existing
    file is changed. The workflow judges pull requests with `check --base`, and records the nights.
    """
    from evalkit.core.plaintext import wrapped
    from evalkit.project import starting

    started = starting.init(
        folder, github=github, source=source, method=method, blame=blame, secrets=secret or (), config=config
    )
    blocks = [
        [*(f"Wrote {path}" for path in started.written), *(f"Kept  {path}" for path in started.kept)],
        [wrapped(note) for note in started.notes],
        [
            "Next:",
            *(wrapped(step, first=f"  {number}. ") for number, step in enumerate(started.next_steps, 1)),
        ],
    ]
    say("\n\n".join("\n".join(block) for block in blocks if block))
