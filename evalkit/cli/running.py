"""The commands `run` and `merge`."""

import json
import shlex
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evalkit.cli.options import ConfigFile, Outputs, Printing, Scheduler, with_options
from evalkit.core.options import keywords
from evalkit.core.plaintext import count
from evalkit.runner.options import AgentOptions, RunOptions

if TYPE_CHECKING:
    from evalkit.core.runs import Run
    from evalkit.runner.connecting import Preview


@with_options
def run(
    options: RunOptions,
    agent: Annotated[AgentOptions, "trials", "columns"],
    outputs: Printing,
    models: Annotated[
        list[str] | None,
        typer.Option(
            "--model",
            metavar="ID",
            help="The model, in place of the config's. Repeat for several; --out is then a folder.",
            show_default=False,
        ),
    ] = None,
    scheduler: Scheduler = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the calls and the first request, and send nothing.")
    ] = False,
    config: ConfigFile = None,
) -> None:
    """Draw several trials of each case, and save them as a run."""
    from evalkit.runner import running

    models, settings = models or [], keywords(agent)
    if dry_run:
        for preview in running.dry_run(config, options, model=models, **settings):
            outputs.show(preview, partial(_preview_text, with_model=len(models) > 1), asdict)
        return
    with running.scheduler_executor(scheduler) as executor:
        runs = running.run(config, model=models, executor=executor, **keywords(options), **settings)
    _show(runs, outputs, config)


@with_options
def merge(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="The shards' run files.")],
    out: Annotated[Path, typer.Option("--out", metavar="FILE", help="Where to save the whole run.")],
    outputs: Printing,
) -> None:
    """Join the shards of one run."""
    from evalkit.runner.shards import merge

    _show([merge(runs, out)], outputs)


def _show(runs: list["Run"], outputs: Outputs, config: Path | None = None) -> None:
    from evalkit.reporting.summaries.run import run_json, run_text

    text = "\n\n".join(map(run_text, runs))
    outputs.show(runs, lambda _: f"{text}\n{_next_step(runs, config)}", lambda _: map(run_json, runs))


def _next_step(runs: list["Run"], config: Path | None) -> str:
    paths = shlex.join(str(one.path) for one in runs)
    flags = f" --config {shlex.quote(str(config))}" if config else ""
    if runs[0].shard:
        whose = "each with its model's" if len(runs) > 1 else "it with the"
        return f"Saved {paths}. Join {whose} other shards: evalkit merge RUN... --out FILE"
    if len(runs) > 1:
        return f"Saved {len(runs)} runs. Compare them: evalkit compare {paths}{flags}"
    return f"Saved {paths}. Judge it: evalkit gate {paths}{flags}"


def _preview_text(preview: "Preview", *, with_model: bool) -> str:
    calls, cases = count(preview.calls, "call"), count(preview.cases, "case")
    lines = [f"\n{preview.model}"] if with_model else []
    lines.append(f"Dry run: {calls} for {cases} would go to {preview.destination}. Nothing was sent.")
    if preview.most_calls > preview.calls:
        lines.append(f"Tool loops may bring that to {count(preview.most_calls, 'call')}.")
    if preview.judge_calls:
        lines.append(f"The judge would get up to {count(preview.judge_calls, 'call')}.")
    if preview.request:
        lines.append(f"The first request:\n{json.dumps(preview.request, indent=2, ensure_ascii=False)}")
    return "\n".join(lines)
