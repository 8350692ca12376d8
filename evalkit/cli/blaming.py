"""The command `blame`."""

from pathlib import Path
from typing import Annotated

import typer

import evalkit
from evalkit.cli.options import ConfigFile, Outputs, argument, flag, settled
from evalkit.core.options import keywords
from evalkit.gating.options import GateOptions, LimitOptions
from evalkit.runner.options import AgentOptions, RunOptions


def blame(
    drawing: Annotated[RunOptions, "filter", "case", "failed", "resume"],
    agent: Annotated[AgentOptions, "model", "columns"],
    judging: Annotated[GateOptions, "history"],
    limits: LimitOptions,
    outputs: Annotated[Outputs, "report", "notebook", "markdown", "json"],
    run: Annotated[Path | None, argument("[RUN]", "The run of a failed check or night.")] = None,
    since: Annotated[str | None, flag("REF", "Search the commits after this one.")] = None,
    max_calls: Annotated[int | None, flag("N", "Answer `unsure` after this many.")] = None,
    config: ConfigFile = None,
) -> None:
    """Name the edit or the commit that made some cases fall.

    Exits 0 when it has found the culprit or that there is none, and 2 when unsure.
    """
    from evalkit.reporting.ci.publishing import publish_summary
    from evalkit.reporting.summaries.blame import blame_json, blame_summary

    settings = settled(config, agent, limits)
    outputs.check([settings], run, judging.history)
    given = keywords(drawing) | keywords(judging)
    found = evalkit.blame(run, config=settings, since=since, max_calls=max_calls, **given)
    summary = blame_summary(found)
    outputs.show(summary, lambda: blame_json(found))
    publish_summary(summary, markdown=outputs.markdown)
    outputs.write_report(found, settings)
    raise typer.Exit(found.exit_code)
