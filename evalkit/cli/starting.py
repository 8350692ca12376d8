"""The commands `init` and `demo`."""

from pathlib import Path
from typing import Annotated

import evalkit
from evalkit.cli.options import ConfigFile, argument, flag
from evalkit.cli.output import say
from evalkit.core.options import keywords
from evalkit.core.plaintext import wrapped
from evalkit.project.options import WorkflowOptions


def init(
    workflow: WorkflowOptions,
    folder: Annotated[Path, argument("[DIR]", "The project's folder. Default: this one.")] = Path(),
    github: Annotated[bool, flag(None, "Also write a GitHub workflow.", "--github")] = False,
    config: ConfigFile = None,
) -> None:
    """Start a project, or add a GitHub workflow to one.

    A folder without a config gets one for its package.json or go.mod, or else the example suite. No existing
    file is changed. The workflow judges pull requests with `check --base`, and records the nights.
    """
    from evalkit.reporting.summaries.layout import paragraphs

    started = evalkit.init(folder, github=github, config=config, **keywords(workflow))
    files = [*(f"Wrote {path}" for path in started.written), *(f"Kept  {path}" for path in started.kept)]
    steps = (wrapped(step, first=f"  {number}. ") for number, step in enumerate(started.next_steps, 1))
    say(paragraphs(files, [wrapped(note) for note in started.notes], ["Next:", *steps]))


def demo(
    folder: Annotated[Path | None, argument("[DIR]", "Where to build it. Default: ./evalkit-demo.")] = None,
) -> None:
    """Play the whole story on a scripted model, with reports."""
    say(evalkit.demo(folder).text)
