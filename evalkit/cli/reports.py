"""The commands `report`, `show` and `render`."""

from pathlib import Path
from typing import Annotated

import typer

from evalkit.cli.options import ConfigFile, NotebookOptions, Printing, with_options
from evalkit.core.options import keywords
from evalkit.gating.options import GateOptions, LimitOptions
from evalkit.results.options import ImportOptions


@with_options
def report(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run file, or another tool's log of one run.")],
    judging: Annotated[GateOptions, "history", "baseline_model", "method", "base"],
    limits: LimitOptions,
    reading: ImportOptions,
    own: NotebookOptions,
    outputs: Printing,
    out: Annotated[
        Path | None,
        typer.Option(
            "--out", metavar="FILE", help="The page. Default: reports/RUN_MODEL.html.", show_default=False
        ),
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Explain a run's verdict in one HTML file.

    The executed notebook goes beside it. A recorded run shows its stored verdict. Any verdict exits 0.
    """
    from evalkit.gating.judging import explain
    from evalkit.reporting import reports
    from evalkit.reporting.summaries.verdict import verdict_summary
    from evalkit.reporting.summaries.verdict_json import verdict_json
    from evalkit.results.loading import load_run, settle

    settled = settle(config, **keywords(limits))
    verdict = explain(load_run(run, config=settled, **keywords(reading)), config=settled, **keywords(judging))
    page = reports.report(verdict, out, notebook=own.notebook, parameters=own.parameters, config=settled)
    text = f"{verdict_summary(verdict).headline}\nReport: {page}"
    outputs.show(verdict, lambda _: text, lambda _: verdict_json(verdict) | {"report": str(page)})


@with_options
def show(
    case: Annotated[str, typer.Argument(metavar="CASE", help="The case's id.")],
    judging: Annotated[GateOptions, "history", "baseline_model", "base"],
    reading: ImportOptions,
    outputs: Printing,
    run: Annotated[
        Path | None,
        typer.Argument(
            metavar="[RUN]", help="Default: the newest under runs/ that has the case.", show_default=False
        ),
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Show one case: its nights, its expected answer, and its replies then and now."""
    from evalkit.reporting.cases import card_json, card_text, cards_of, verdict_for
    from evalkit.reporting.summaries.run import run_title
    from evalkit.results.loading import load_run, settle

    settled = settle(config)
    verdict = verdict_for(case, run and load_run(run, config=settled, **keywords(reading)), settled, judging)
    (card,) = cards_of([case], verdict)
    title = run_title(verdict.run) if verdict.run.trials else "No saved run has this case."
    path = {"path": verdict.run.path and str(verdict.run.path)}
    outputs.show(card, lambda _: f"{title}\n\n{card_text(card)}", lambda _: card_json(card) | path)


@with_options
def render(
    notebook: Annotated[Path, typer.Argument(metavar="NOTEBOOK", help="An .ipynb file, executed or not.")],
    out: Annotated[Path, typer.Option("--out", metavar="FILE", help="The page.")],
    own: Annotated[NotebookOptions, "param"],
    outputs: Printing,
    execute: Annotated[bool, typer.Option("--execute", help="Execute it even if it has run.")] = False,
) -> None:
    """Turn any notebook into one HTML file that looks like a report.

    One whose cells have all run is shown as it is, unless it is given a parameter.
    """
    from evalkit.reporting import reports

    page = reports.render(notebook, out, parameters=own.parameters, execute=execute)
    outputs.show(page, lambda _: f"Report: {page}", lambda _: {"report": str(page)})
