"""The command `blame`."""

from pathlib import Path
from typing import Annotated

import typer

from evalkit.cli.options import ConfigFile, Outputs, with_options
from evalkit.core.options import keywords
from evalkit.gating.options import GateOptions, LimitOptions
from evalkit.runner.options import AgentOptions, RunOptions


@with_options
def blame(
    drawing: Annotated[RunOptions, "filter", "case", "failed", "resume"],
    agent: Annotated[AgentOptions, "model", "columns"],
    judging: Annotated[GateOptions, "history"],
    limits: LimitOptions,
    outputs: Annotated[Outputs, "report", "notebook", "markdown", "json"],
    run: Annotated[
        Path | None,
        typer.Argument(metavar="[RUN]", help="The run of a failed check or night.", show_default=False),
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="REF", help="Search the commits after this one.")
    ] = None,
    max_calls: Annotated[
        int | None, typer.Option(metavar="N", help="Answer `unsure` after this many.")
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Name the edit or the commit that made some cases fall.

    Exits 0 when it has found the culprit or that there is none, and 2 when unsure.
    """
    from evalkit.analysis.blame.blaming import blame
    from evalkit.reporting.ci.publishing import publish_summary
    from evalkit.reporting.summaries.blame import blame_json, blame_summary
    from evalkit.reporting.summaries.layout import terminal
    from evalkit.results.loading import settle

    settled = settle(config, **keywords(agent), **keywords(limits))
    outputs.check([settled], run, judging.history)
    found = blame(
        run, config=settled, since=since, max_calls=max_calls, **keywords(drawing), **keywords(judging)
    )
    summary = blame_summary(found)
    outputs.show(found, lambda _: terminal(summary), blame_json)
    publish_summary(summary, markdown=outputs.markdown)
    outputs.write_report(found, settled)
    raise typer.Exit(found.exit_code)
