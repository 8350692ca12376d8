"""The commands `run` and `merge`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evalkit.cli.options import ConfigFile, Json, Scheduler, with_options
from evalkit.cli.output import emit, say
from evalkit.core.options import keywords
from evalkit.runner.options import AgentOptions, RunOptions

if TYPE_CHECKING:
    from evalkit.core.runs import Run
    from evalkit.runner.connecting import Preview


@with_options
def run(
    options: RunOptions,
    agent: AgentOptions,
    scheduler: Scheduler = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the calls and the first request, and send nothing.")
    ] = False,
    config: ConfigFile = None,
    json: Json = False,
) -> None:
    """Draw several trials of each case, and save them as a run."""
    from evalkit.runner import running

    if dry_run:
        _show_preview(running.dry_run(config, options, **keywords(agent)), json)
        return
    with running.scheduler_executor(scheduler) as executor:
        drawn = running.run(config, executor=executor, **keywords(options), **keywords(agent))
    _show(drawn, json)


def merge(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="The shards' run files.")],
    out: Annotated[Path, typer.Option("--out", metavar="FILE", help="Where to save the whole run.")],
    json: Json = False,
) -> None:
    """Join the shards of one run."""
    from evalkit.runner.shards import merge

    _show(merge(runs, out), json)


def _show(run: "Run", as_json: bool) -> None:
    from evalkit.reporting.summaries.run import run_json, run_text

    if as_json:
        emit(run_json(run))
    else:
        say(run_text(run))
        say(_next_step(run))


def _next_step(run: "Run") -> str:
    import shlex

    path = shlex.quote(str(run.path))
    if run.shard:
        return f"Saved {path}. Join it with the other shards: evalkit merge RUN... --out FILE"
    return f"Saved {path}. Judge it: evalkit gate {path}"


def _show_preview(preview: "Preview", as_json: bool) -> None:
    from dataclasses import asdict
    from json import dumps

    from evalkit.core.plaintext import count

    if as_json:
        emit(asdict(preview))
        return
    calls, cases = count(preview.calls, "call"), count(preview.cases, "case")
    say(f"Dry run: {calls} for {cases} would go to {preview.destination}. Nothing was sent.")
    if preview.request:
        say(f"The first request:\n{dumps(preview.request, indent=2, ensure_ascii=False)}")
