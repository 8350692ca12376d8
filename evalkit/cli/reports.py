"""The command `report`."""

from pathlib import Path
from typing import Annotated

import typer

from evalkit.cli import options
from evalkit.cli.output import emit, say


def report(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run file, or another tool's log of one run.")],
    out: Annotated[
        Path | None,
        typer.Option(
            "--out", metavar="FILE", help="The page. Default: reports/RUN_MODEL.html.", show_default=False
        ),
    ] = None,
    notebook: options.Notebook = None,
    config: options.ConfigFile = None,
    history: options.HistoryFile = None,
    floor: options.Floor = None,
    max_error_share: options.MaxErrorShare = None,
    baseline_model: options.BaselineModel = None,
    method: options.MethodName = None,
    scorer: options.Scorer = None,
    threshold: options.Threshold = None,
    json: options.Json = False,
) -> None:
    """Explain a run's verdict in one HTML file.

    The executed notebook goes beside it. A recorded run shows its stored verdict. Any verdict exits 0.
    """
    from evalkit.api import reports
    from evalkit.api.judging import explain
    from evalkit.api.loading import load_run, settle
    from evalkit.reporting.summaries.verdict import put_in_words, verdict_json

    settled = settle(config, floor=floor, max_error_share=max_error_share)
    verdict = explain(
        load_run(run, scorer=scorer, threshold=threshold),
        config=settled,
        history=history,
        method=method,
        baseline_model=baseline_model,
    )
    page = reports.report(verdict, out, notebook=notebook, config=settled)
    if json:
        emit(verdict_json(verdict) | {"report": str(page)})
    else:
        say(f"{put_in_words(verdict).headline}\nReport: {page}")
