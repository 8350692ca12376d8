"""The flags that more than one command takes."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from evalkit.errors import EvalkitError


def _option(flag: str, metavar: str | None, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, show_default=False)


ConfigFile = Annotated[Path | None, _option("--config", "FILE", "The config, if not ./evalkit.toml.")]
Json = Annotated[bool, _option("--json", None, "Print one JSON object a line, and nothing else.")]

Filter = Annotated[str | None, _option("--filter", "NAME", "Only the cases of this suite or kind.")]
Seed = Annotated[str | None, _option("--seed", "NAME", "Name the run, and seed the stub. Default: unique.")]
Model = Annotated[str | None, _option("--model", "ID", "The model, in place of the config's.")]
Trials = Annotated[int | None, _option("--trials", "N", "Trials a case, in place of the config's.")]
Outage = Annotated[
    float | None, _option("--outage", "SHARE", "Make this share of the scripted stub's trials errors.")
]
Out = Annotated[Path | None, _option("--out", "FILE", "The run file. Default: runs/MODEL/NAME.jsonl.")]
Resume = Annotated[bool, _option("--resume", None, "Draw only a saved run's unstarted and errored trials.")]
Shard = Annotated[str | None, _option("--shard", "I/N", "Draw part I of N of the cases, for `merge`.")]
Scheduler = Annotated[
    str | None, _option("--scheduler", "ADDRESS", "Run a python agent's trials on this Dask scheduler.")
]

HistoryFile = Annotated[Path | None, _option("--history", "FILE", "The history, in place of the config's.")]
Record = Annotated[bool, _option("--record", None, "Append the run and its verdict to the history.")]
Floor = Annotated[float | None, _option("--floor", "X", "Fail under this rate, such as 0.75.")]
MaxErrorShare = Annotated[
    float | None, _option("--max-error-share", "X", "Inconclusive when errors exceed this share of trials.")
]
BaselineModel = Annotated[
    str | None, _option("--baseline-model", "ID", "Read this model's nights, for a renamed snapshot.")
]
MethodName = Annotated[
    Literal["band", "evidence"] | None, _option("--method", "band|evidence", "How the history is read.")
]

LogModel = Annotated[str | None, _option("--model", "ID", "The model, for another tool's results.")]
LogTime = Annotated[str | None, _option("--time", "ISO", "The time, for another tool's results.")]
Scorer = Annotated[str | None, _option("--scorer", "NAME", "The scorer to read, in a log that has several.")]
Threshold = Annotated[
    float | None, _option("--threshold", "X", "The least score that passes, in a log with graded scores.")
]

Report = Annotated[Path | None, _option("--report", "FILE", "Also write the HTML report here.")]
Notebook = Annotated[Path | None, _option("--notebook", "FILE", "Render your own copy of the notebook.")]
Markdown = Annotated[
    Path | None, _option("--markdown", "FILE", "Write a summary for a pull request comment.")
]
Junit = Annotated[Path | None, _option("--junit", "FILE", "Write JUnit XML for a test dashboard.")]
Csv = Annotated[Path | None, _option("--csv", "FILE", "Write each case's result as CSV.")]


def check_notebook(notebook: Path | None, report: Path | None) -> None:
    if notebook and not report:
        raise EvalkitError("--notebook chooses the notebook of a report. Add --report FILE.")
