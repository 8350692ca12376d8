"""The command `import`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from evalkit.cli import options
from evalkit.cli.output import emit, say


def import_(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Tables, other tools' logs, or folders of them.")
    ],
    out: Annotated[Path, typer.Option("--out", metavar="DIR", help="The folder to save the runs in.")],
    model: Annotated[
        str | None,
        typer.Option("--model", metavar="ID", help="The model of a log, or of rows that name none."),
    ] = None,
    time: Annotated[
        str | None,
        typer.Option("--time", metavar="ISO", help="The time of a log, or of rows that give none."),
    ] = None,
    scorer: options.Scorer = None,
    threshold: options.Threshold = None,
    json: options.Json = False,
) -> None:
    """Turn CSV, Inspect, promptfoo or JUnit results into runs.

    Each model, prompt and run gets its own file, DIR/MODEL/RUN.jsonl. Importing again changes nothing.
    """
    from evalkit.api.importing import import_results
    from evalkit.plaintext import count
    from evalkit.reporting.summaries.run import labelled, run_facts, run_json, run_title

    runs = import_results(files, out, model=model, time=time, scorer=scorer, threshold=threshold)
    if json:
        for run in runs:
            emit(run_json(run))
        return
    for run in runs:
        facts = {"Time": f"{run.time:%Y-%m-%d %H:%M} UTC", **run_facts(run), "Saved as": str(run.path)}
        say("\n".join([run_title(run), *labelled(facts), ""]))
    say(f"Imported {count(len(runs), 'run')}. Next: `evalkit gate {shlex.quote(str(out))} --record` judges")
    say("the runs in time order and records them, as the history for later runs.")
