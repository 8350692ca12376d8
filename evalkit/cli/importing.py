"""The command `import`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from evalkit.cli.options import ConfigFile, Json, with_options
from evalkit.cli.output import emit, say
from evalkit.core.options import keywords
from evalkit.gating.options import LimitOptions
from evalkit.results.options import ImportOptions


@with_options
def import_(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Tables, other tools' logs, or folders of them.")
    ],
    out: Annotated[Path, typer.Option("--out", metavar="DIR", help="The folder to save the runs in.")],
    reading: ImportOptions,
    declaring: Annotated[LimitOptions, "scores"],
    config: ConfigFile = None,
    json: Json = False,
) -> None:
    """Turn tables and other tools' results into runs.

    It reads promptfoo, Inspect, DeepEval, Ragas, ADK, lm-eval, JUnit XML and tables in CSV, Excel or JSON.
    Each model, prompt and run gets its own file, DIR/MODEL/RUN.jsonl. Importing again changes nothing.
    """
    from evalkit.core.plaintext import count
    from evalkit.reporting.summaries.run import labelled, run_facts, run_json, run_title
    from evalkit.results.importing import import_results

    runs = import_results(files, out, scores=declaring.scores, config=config, **keywords(reading))
    if json:
        for run in runs:
            emit(run_json(run))
        return
    for run in runs:
        facts = {"Time": f"{run.time:%Y-%m-%d %H:%M} UTC", **run_facts(run), "Saved as": str(run.path)}
        say("\n".join([run_title(run), *labelled(facts), ""]))
    say(f"Imported {count(len(runs), 'run')}. Next: `evalkit gate {shlex.quote(str(out))} --record` judges")
    say("the runs in time order and records them, as the history for later runs.")
